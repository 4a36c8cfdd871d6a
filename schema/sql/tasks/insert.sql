-- The way into _live for every new task. The tasks have been checked.

-- Overwrites the pending task that holds a key. Returns false if it is no longer pending.
create or replace function _replace_pending(target uuid, t _task_record) returns boolean
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    row_id tid;
    old_key text;
    is_reordered boolean;
    dispatches _dispatch[];
begin
    select ctid, ordering_key into row_id, old_key
    from _live where id = target and attempt_id is null for update;
    if not found then
        return false;
    end if;
    perform _unsend(array[row_id]);
    is_reordered := old_key is distinct from t.ordering_key;
    if is_reordered and old_key is not null then
        delete from _turn where task_id = target;
        perform _request_next_turn(array[old_key], array[t.queue], '0');
    end if;
    update _live l set
        queue = t.queue, payload = coalesce(t.payload, 'null'), max_attempts = t.max_attempts,
        backoff_base = t.backoff_base, backoff_cap = t.backoff_cap, jitter = t.jitter,
        timeout = t.timeout, key_ttl = t.key_ttl, on_dead = t.on_dead,
        scheduled_at = _planned_at(t.scheduled_at, t.delay, moment),
        available_at = greatest(_planned_at(t.scheduled_at, t.delay, moment), moment),
        expires_at = coalesce(t.expires_at, moment + t.expires_in),
        correlation_id = coalesce(t.correlation_id, correlation_id),
        metadata = coalesce(t.metadata, metadata),
        traceparent = t.traceparent, tracestate = t.tracestate, joins_trace = false,
        forgiven = attempt, unreadable_since = null, dispatch = dispatch + 1,
        ordering_key = t.ordering_key,
        awaits_turn = case when is_reordered then t.ordering_key is not null else awaits_turn end
    where id = target
    returning case when not awaits_turn then array[_dispatch_of(l)] end into dispatches;
    perform _send(dispatches);
    if is_reordered and t.ordering_key is not null then
        perform _await_turns(array[target]);
    end if;
    return true;
end $$;

-- Returns only the tasks that met a duplicate, by their index in `tasks`, from 1.
create or replace function _insert_tasks(tasks _task_record[])
returns table (index integer, holder uuid, replaced boolean)
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    holders uuid[] := array_fill(null::uuid, array[cardinality(tasks)]);
    keyed record;
    task _task_record;
    has_duplicates boolean := false;
    ordered_ids uuid[];
    dispatches _dispatch[];
begin
    -- In key order, so that two bulk enqueues cannot deadlock.
    for keyed in
        select t.id, t.kind, t.key, t.replaces, t.ordinality
        from unnest(tasks) with ordinality t
        where t.key is not null
        order by t.kind collate "C", t.key collate "C", t.ordinality
    loop
        holder := nullif(_take_key(keyed.kind, keyed.key, keyed.id, keyed.replaces), keyed.id);
        holders[keyed.ordinality] := holder;
        has_duplicates := has_duplicates or holder is not null;
    end loop;

    with inserted as (
        insert into _live as l (
            id, kind, queue, payload, key, key_ttl, ordering_key, awaits_turn, max_attempts,
            backoff_base, backoff_cap, jitter, timeout, on_dead, created_at, scheduled_at,
            available_at, expires_at, parent_id, correlation_id, metadata, traceparent, tracestate,
            joins_trace, shard, origin)
        select
            t.id, t.kind, t.queue, coalesce(t.payload, 'null'), t.key,
            case when t.key is not null then t.key_ttl end, t.ordering_key,
            t.ordering_key is not null, t.max_attempts, t.backoff_base, t.backoff_cap, t.jitter,
            t.timeout, t.on_dead, moment, _planned_at(t.scheduled_at, t.delay, moment),
            greatest(_planned_at(t.scheduled_at, t.delay, moment), moment),
            coalesce(t.expires_at, moment + t.expires_in), t.parent_id,
            t.correlation_id, t.metadata, t.traceparent, t.tracestate,
            t.joins_trace is true and _planned_at(t.scheduled_at, t.delay, moment) <= moment,
            t.shard, t.origin
        from unnest(tasks) with ordinality t
        where holders[t.ordinality] is null
        returning id, awaits_turn, _dispatch_of(l) as sent
    )
    select array_agg(sent) filter (where not awaits_turn), array_agg(id) filter (where awaits_turn)
    into dispatches, ordered_ids from inserted;
    perform _send(dispatches);
    if ordered_ids is not null then
        perform _await_turns(ordered_ids);
    end if;

    if has_duplicates then
        index := 0;
        foreach task in array tasks loop
            index := index + 1;
            holder := holders[index];
            continue when holder is null;
            replaced := case when task.replaces then _replace_pending(holder, task) else false end;
            return next;
        end loop;
    end if;
end $$;

-- The twin of _insert_tasks for one task that has no ordering key, and has taken its key. For one
-- task, setting up the statements above costs more than the work. A test compares their rows.
create or replace function _insert_task(t _task_record) returns void
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    due timestamptz := greatest(_planned_at(t.scheduled_at, t.delay, moment), moment);
begin
    with task as (
        insert into _live (
            id, kind, queue, payload, key, key_ttl, ordering_key, awaits_turn, max_attempts,
            backoff_base, backoff_cap, jitter, timeout, on_dead, created_at, scheduled_at,
            available_at, expires_at, parent_id, correlation_id, metadata, traceparent, tracestate,
            joins_trace, shard, origin)
        values (
            t.id, t.kind, t.queue, coalesce(t.payload, 'null'), t.key,
            case when t.key is not null then t.key_ttl end, t.ordering_key, false,
            t.max_attempts, t.backoff_base, t.backoff_cap, t.jitter, t.timeout, t.on_dead, moment,
            _planned_at(t.scheduled_at, t.delay, moment), due,
            coalesce(t.expires_at, moment + t.expires_in), t.parent_id, t.correlation_id,
            t.metadata, t.traceparent, t.tracestate, t.joins_trace is true and due = moment,
            t.shard, t.origin)
    )
    insert into _outbox (publish_at, deliver_at, dispatch, task_id, queue, traceparent)
    values (
        greatest(moment, _first_publish_at(due)), due, 1, t.id, t.queue,
        case when t.joins_trace and due = moment then t.traceparent end);
    if _try_lock_wake_ups() then
        notify postrider;
    end if;
end $$;

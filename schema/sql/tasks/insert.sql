-- The way into _live for every new task. The tasks have been checked.

-- Overwrites the pending task that holds a key. Returns false if it is no longer pending.
create or replace function _replace_pending(target uuid, t _task_record) returns boolean
language plpgsql as $$
declare
    row_id tid := _lock_if_pending(target);
    moment timestamptz := clock_timestamp();
    planned timestamptz := _planned_at(t.scheduled_at, t.delay, moment);
    was _live;
    is_reordered boolean;
    needs_ticket boolean;
    dispatches _dispatch[];
begin
    if row_id is null then
        return false;
    end if;
    select * into was from _live where ctid = row_id;
    -- Its steps were taken for the payload that it has.
    if was.has_steps then
        return false;
    elsif was.queue <> t.queue and t.parent_id is null
        and exists (select from _full_queue where name = t.queue)
    then
        perform _refuse_full(t.queue);
    end if;

    is_reordered := was.ordering_key is distinct from t.ordering_key;
    needs_ticket := is_reordered or was.queue <> t.queue
        or (t.tenant is not null and t.tenant is distinct from was.tenant)
        or coalesce(t.priority, was.priority) <> was.priority
        or not _keeps_ticket(was, greatest(planned, moment));
    if needs_ticket then
        perform _unsend(array[row_id]);
    end if;
    if is_reordered and was.ordering_key is not null then
        delete from _turn where task_id = target;
        perform _request_next_turn(array[was.ordering_key], array[t.queue], '0');
    end if;

    update _live l set
        queue = t.queue, payload = coalesce(t.payload, 'null'), max_attempts = t.max_attempts,
        backoff_base = t.backoff_base, backoff_cap = t.backoff_cap, jitter = t.jitter,
        timeout = t.timeout, key_ttl = t.key_ttl, on_dead = t.on_dead,
        scheduled_at = planned, available_at = greatest(planned, moment),
        expires_at = coalesce(t.expires_at, moment + t.expires_in),
        correlation_id = coalesce(t.correlation_id, correlation_id),
        metadata = coalesce(t.metadata, metadata), tenant = coalesce(t.tenant, tenant),
        priority = coalesce(t.priority, priority),
        traceparent = t.traceparent, tracestate = t.tracestate, joins_trace = false,
        forgiven = attempt, unreadable_since = null, dispatch = dispatch + needs_ticket::integer,
        ordering_key = t.ordering_key,
        awaits_turn = case when is_reordered then t.ordering_key is not null else awaits_turn end
    where ctid = row_id
    returning case when needs_ticket and not awaits_turn then array[_dispatch_of(l)] end
    into dispatches;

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
    repeat integer;
    has_duplicates boolean := false;
    ordered_ids uuid[];
    dispatches _dispatch[];
begin
    -- In key order, so that two bulk enqueues cannot deadlock.
    for keyed in
        select t.kind, t.key, (array_agg(t.id order by t.ordinality))[1] as first_id,
            array_agg(t.ordinality order by t.ordinality) as indexes, bool_or(t.replaces) as pins
        from unnest(tasks) with ordinality t where t.key is not null and t.debounce is null
        group by t.kind, t.key order by t.kind collate "C", t.key collate "C"
    loop
        holder := _take_key(keyed.kind, keyed.key, keyed.first_id, keyed.pins);
        foreach repeat in array keyed.indexes[1 + (holder = keyed.first_id)::integer:] loop
            holders[repeat] := holder;
            has_duplicates := true;
        end loop;
    end loop;

    with inserted as (
        insert into _live as l (
            id, kind, queue, payload, key, key_ttl, ordering_key, awaits_turn, max_attempts,
            backoff_base, backoff_cap, jitter, timeout, on_dead, created_at, scheduled_at,
            available_at, expires_at, parent_id, correlation_id, metadata, traceparent, tracestate,
            joins_trace, shard, origin, follows, tenant, priority)
        select
            t.id, t.kind, t.queue, coalesce(t.payload, 'null'), t.key,
            case when t.key is not null then t.key_ttl end, t.ordering_key,
            t.ordering_key is not null, t.max_attempts, t.backoff_base, t.backoff_cap, t.jitter,
            t.timeout, t.on_dead, moment, _planned_at(t.scheduled_at, t.delay, moment),
            greatest(_planned_at(t.scheduled_at, t.delay, moment), moment),
            coalesce(t.expires_at, moment + t.expires_in), t.parent_id,
            t.correlation_id, t.metadata, t.traceparent, t.tracestate,
            t.joins_trace is true and _planned_at(t.scheduled_at, t.delay, moment) <= moment,
            t.shard, t.origin, t.follows, t.tenant, coalesce(t.priority, 3)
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
        -- Of several tasks that replace one, only the last is written.
        return query
        with duplicate as (
            select t.ordinality::integer as index, holders[t.ordinality] as holder, t.replaces
            from unnest(tasks) with ordinality t where holders[t.ordinality] is not null
        ), replacement as materialized (
            select d.holder, _replace_pending(d.holder, last.task) as is_done
            from (
                select d.holder, max(d.index) as index from duplicate d where d.replaces group by 1
            ) d
            join (
                select unnest(tasks) as task, generate_subscripts(tasks, 1) as index
            ) last on last.index = d.index
        )
        select d.index, d.holder, d.replaces is true and r.is_done is true
        from duplicate d left join replacement r on r.holder = d.holder;
    end if;
end $$;

-- The twin of _insert_tasks for one task that is not ordered or ranked, and has taken its key. For
-- one task, setting up the statements above costs more than the work. A test compares their rows.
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
            joins_trace, shard, origin, follows, tenant, priority)
        values (
            t.id, t.kind, t.queue, coalesce(t.payload, 'null'), t.key,
            case when t.key is not null then t.key_ttl end, t.ordering_key, false,
            t.max_attempts, t.backoff_base, t.backoff_cap, t.jitter, t.timeout, t.on_dead, moment,
            _planned_at(t.scheduled_at, t.delay, moment), due,
            coalesce(t.expires_at, moment + t.expires_in), t.parent_id, t.correlation_id,
            t.metadata, t.traceparent, t.tracestate, t.joins_trace is true and due = moment,
            t.shard, t.origin, t.follows, t.tenant, coalesce(t.priority, 3))
    )
    insert into _outbox (publish_at, deliver_at, dispatch, task_id, queue, traceparent)
    values (
        greatest(moment, _first_publish_at(due)), due, 1, t.id, t.queue,
        case when t.joins_trace and due = moment then t.traceparent end);
    perform _wake_relays('tasks');
end $$;

-- Moves tasks between _live and _finished. A task's columns are copied here, and nowhere else.

create or replace function _new_transition(
    row_id tid, state text, outcome text default null, due timestamptz default null,
    error_code text default null, error text default null, result jsonb default null,
    attempt_trace text default null
) returns _transition
language sql immutable as $$
    select (row_id, state, outcome, due, error_code, error, result, attempt_trace)::_transition
$$;

create or replace function _enqueue_follow_ups(dead_ids uuid[]) returns void
language plpgsql as $$
begin
    perform from _insert_tasks(array(
        select _inherit(_task_from(to_jsonb(f.on_dead) || jsonb_build_object(
            'id', _new_id(), 'payload', f.payload, 'origin', f.origin,
            'traceparent', coalesce(f.attempt_trace, f.traceparent))), f.id)
        from _finished f where f.id = any(dead_ids)));
end $$;

-- The final task of a run is dead instead of skipped, since its run has already succeeded and
-- nothing else would tell that it never ran.
create or replace function _expiry_of(row_id tid) returns _transition language sql stable as $$
    select _new_transition(
        row_id,
        case when (shard).run_id is not null and (shard).number is null then 'dead'
            else 'skipped' end,
        error_code => 'expired', error => 'the task expired before it could start')
    from _live where ctid = row_id
$$;

-- The way out of _live, for every final state. The caller holds each row's lock.
-- It copies and then deletes, since moving rows in one statement would store each a third time.
create or replace function _archive(transitions _transition[]) returns void
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    keyed_ids uuid[];
    ordered_ids uuid[];
    follow_up_ids uuid[];
    shard_ids uuid[];
    dead_ids uuid[];
    awaited_ids uuid[];
    abandoned_ids uuid[];
begin
    with kept as (
        insert into _finished (
            id, state, kind, queue, key, ordering_key, key_ttl, payload, result, parent_id,
            correlation_id, metadata, created_at, scheduled_at, available_at, expires_at,
            finished_at, max_attempts, backoff_base, backoff_cap, jitter, timeout, on_dead,
            dispatch, attempt, attempt_id, worker_name, started_at, traceparent, tracestate,
            attempt_trace, last_error_code, last_error, shard, origin, tenant, priority,
            has_steps, is_awaited, first_scheduled_at)
        select
            l.id, e.state, l.kind, l.queue, l.key, l.ordering_key, l.key_ttl,
            case when e.state = 'succeeded'
                    and l.kind in (select * from _kinds_dropping_payloads())
                then 'null' else l.payload end,
            coalesce(l.result, e.result), l.parent_id, l.correlation_id, l.metadata, l.created_at,
            l.scheduled_at, l.available_at, l.expires_at, coalesce(l.committed_at, moment),
            l.max_attempts, l.backoff_base, l.backoff_cap, l.jitter, l.timeout, l.on_dead,
            l.dispatch, l.attempt, l.attempt_id, l.worker_name, l.started_at, l.traceparent,
            l.tracestate,
            case when l.committed_at is null then e.attempt_trace else l.attempt_trace end,
            case when e.error is null then l.last_error_code else e.error_code end,
            coalesce(e.error, l.last_error), l.shard, l.origin, l.tenant, l.priority,
            l.has_steps, l.is_awaited, l.first_scheduled_at
        from unnest(transitions) e join _live l on l.ctid = e.row_id
        where e.state <> 'pending'
        returning id, key is not null and state <> 'dead' as has_key,
            ordering_key is not null as is_ordered, state = 'dead' and (on_dead).kind is not null
                as has_follow_up, (shard).number is not null as is_shard, state = 'dead' as is_dead,
            is_awaited, has_steps and state in ('dead', 'cancelled') as is_abandoned
    )
    select array_agg(id) filter (where has_key), array_agg(id) filter (where is_ordered),
        array_agg(id) filter (where has_follow_up),
        array_agg(id) filter (where is_shard), array_agg(id) filter (where is_dead),
        array_agg(id) filter (where is_awaited), array_agg(id) filter (where is_abandoned)
    into keyed_ids, ordered_ids, follow_up_ids, shard_ids, dead_ids, awaited_ids, abandoned_ids
    from kept;

    delete from _live where ctid =
        any(array(select e.row_id from unnest(transitions) e where e.state <> 'pending'));

    if keyed_ids is not null then
        perform _release_keys(keyed_ids);
    end if;
    if ordered_ids is not null then
        perform _end_turns(ordered_ids);
    end if;
    if follow_up_ids is not null then
        perform _enqueue_follow_ups(follow_up_ids);
    end if;
    if shard_ids is not null then
        perform _record_shard_progress(shard_ids, 1);
    end if;
    if dead_ids is not null then
        perform _announce_deaths(dead_ids);
    end if;
    if awaited_ids is not null then
        perform _settle_awaited(awaited_ids);
    end if;
    if abandoned_ids is not null then
        perform _abandon_workflows(abandoned_ids);
    end if;
end $$;

-- Leaves out tasks that another transaction holds, and those that have died again since the
-- caller chose them. So two replays never take a task twice.
create or replace function _lock_dead(task_ids uuid[], died_before timestamptz)
returns table (row_id tid, is_expired boolean) language plpgsql as $$
begin
    return query
    select locked.* from unnest(task_ids) t (id), lateral (
        select f.ctid, coalesce(f.expires_at <= clock_timestamp(), false) from _finished f
        -- The || keeps the planner from walking the index of all dead tasks.
        where f.id = t.id and f.state || '' = 'dead' and f.finished_at < died_before
        for update skip locked
    ) locked;
end $$;

-- After those that `_lock_dead` gave have been changed, these are the ones that it found locked.
create or replace function _still_dead(task_ids uuid[], died_before timestamptz) returns uuid[]
language plpgsql as $$
begin
    return array(
        select t.id from unnest(task_ids) t (id)
        where (select state = 'dead' and finished_at < died_before from _finished where id = t.id));
end $$;

-- A discarded task becomes cancelled, so that its history stays for the retention.
create or replace function _discard_locked(row_ids tid[]) returns void language plpgsql as $$
declare
    task_ids uuid[] := array(select id from _finished where ctid = any(row_ids));
begin
    perform _record_shard_progress(task_ids, -1);
    update _finished set state = 'cancelled', finished_at = clock_timestamp()
    where ctid = any(row_ids);
    perform _record_shard_progress(task_ids, 1);
    perform _release_keys(task_ids);
    perform _end_turns(task_ids);
    perform _settle_awaited(task_ids);
end $$;

-- Makes locked dead tasks pending again, with their id, key and history and a fresh attempt budget.
create or replace function _revive(
    row_ids tid[], to_queue text, new_payload jsonb, out ids uuid[], out attempts integer[]
)
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    dispatches _dispatch[];
    ordered_ids uuid[];
begin
    perform _record_shard_progress(array(
        select id from _finished where ctid = any(row_ids) and (shard).number is not null), -1);
    perform _rewind_workflows(array(
        select id from _finished where ctid = any(row_ids) and has_steps));
    with dead as (
        delete from _finished where ctid = any(row_ids) returning *
    ), revived as (
        insert into _live as l (
            id, kind, queue, payload, key, key_ttl, max_attempts, backoff_base, backoff_cap, jitter,
            timeout, on_dead, created_at, scheduled_at, available_at, expires_at, dispatch, attempt,
            forgiven, ordering_key, awaits_turn, parent_id, correlation_id, metadata, traceparent,
            tracestate, attempt_trace, last_error_code, last_error, shard, origin, tenant, priority,
            has_steps, is_awaited, first_scheduled_at)
        select
            id, kind, coalesce(to_queue, queue), coalesce(new_payload, payload), key, key_ttl,
            max_attempts, backoff_base, backoff_cap, jitter, timeout, on_dead,
            created_at, least(scheduled_at, moment), moment, expires_at, dispatch + 1, attempt,
            attempt, ordering_key, ordering_key is not null,
            parent_id, correlation_id, metadata, traceparent, tracestate, attempt_trace,
            last_error_code, last_error, shard, origin, tenant, priority,
            has_steps, is_awaited, first_scheduled_at
        from dead
        returning id, attempt, awaits_turn, created_at, _dispatch_of(l) as sent
    )
    select coalesce(array_agg(id), '{}'), coalesce(array_agg(attempt), '{}'),
        array_agg(sent) filter (where not awaits_turn),
        array_agg(id order by created_at, id) filter (where awaits_turn)
    into ids, attempts, dispatches, ordered_ids from revived;
    perform _send(dispatches);
    if ordered_ids is not null then
        perform _await_turns(ordered_ids);
    end if;
end $$;

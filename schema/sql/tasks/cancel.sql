-- A cancel ends a task under its row's lock, so a running attempt can no longer commit. Its handler
-- stops a moment later. Until then a request stays open, and keeps the task's permits and its place
-- in its ordering key.

-- It takes along the children that workflows wait for. A relay sees to those that are locked.
create or replace function _cancel_locked(row_ids tid[]) returns void language plpgsql as $$
declare
    generation tid[] := row_ids;
begin
    while generation <> '{}' loop
        generation := array(
            select unnest(_lock_awaited_children(array(
                select id from _live where ctid = any(generation) and has_steps)))
            except select unnest(row_ids));
        row_ids := row_ids || generation;
    end loop;

    with running as (
        select * from _live where ctid = any(row_ids) and attempt_id is not null
    ), requested as (
        insert into _cancel_request (worker_id, attempt_id, task_id, queue)
        select worker_id, attempt_id, id, queue from running
    )
    insert into _attempt (
        id, task_id, number, outcome, kind, queue, worker_name, planned_at, available_at,
        started_at, finished_at)
    select attempt_id, id, attempt, 'cancelled', kind, queue, worker_name,
        _planned_if_first(attempt, created_at, scheduled_at, available_at), available_at,
        started_at, clock_timestamp()
    from running;
    perform _unsend(row_ids);
    perform _archive(array(
        select _new_transition(row_id, 'cancelled') from unnest(row_ids) row_id));
end $$;

-- The attempts that a worker must stop.
create or replace function _hear_cancels(lease_id uuid) returns uuid[] language plpgsql as $$
begin
    update _cancel_request set heard_at = clock_timestamp() where ctid = any(array(
        select ctid from _cancel_request where worker_id = lease_id and heard_at is null
        for update skip locked));
    return array(select attempt_id from _cancel_request where worker_id = lease_id);
end $$;

-- For tasks whose handlers have stopped.
create or replace function _close_cancels(task_ids uuid[]) returns void language plpgsql as $$
declare
    keys text[];
    queues text[];
begin
    with closed as (
        delete from _cancel_request where ctid = any(array(
            select ctid from _cancel_request where task_id = any(task_ids) for update skip locked))
        returning task_id, queue
    ), freed as (
        delete from _turn t using closed where t.task_id = closed.task_id
        returning t.ordering_key, closed.queue
    )
    select array_agg(ordering_key), array_agg(queue) into keys, queues from freed;
    perform _request_next_turn(keys, queues, '0');
end $$;

-- Closes the requests that no report will: their worker is gone, or never started the attempt.
create or replace function _close_stale_cancels() returns void language plpgsql as $$
declare
    task_ids uuid[];
    attempt_ids uuid[];
begin
    select array_agg(task_id), array_agg(attempt_id) into task_ids, attempt_ids
    from (
        select * from _cancel_request c
        where coalesce(
            (select (w.renewed_at > c.heard_at + w.lease) is true
                from _worker w where w.id = c.worker_id),
            true)
        limit 1000
    ) stale;
    if task_ids is not null then
        perform _end_transactions(attempt_ids);
        perform _close_cancels(task_ids);
    end if;
end $$;

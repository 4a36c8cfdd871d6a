-- Records a replay of these dead tasks, in this order, and takes its first step. So a few tasks
-- are replayed at once, even with no relay.
create or replace function _start_replay(
    action_id bigint, task_ids uuid[], died_before timestamptz, to_queue text, new_payload jsonb,
    rate double precision, most_in_flight integer, trial integer, tolerance double precision
) returns void
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    r _replay;
begin
    perform _refuse(coalesce(
        case when to_queue is not null then _name_problem('queue', to_queue) end,
        case when new_payload is not null
            and cardinality(task_ids) <> 1 then 'a new payload needs exactly one dead task' end,
        _payload_problem(new_payload)));

    insert into _replay_task (replay_id, place, task_id)
    select action_id, t.place, t.id from unnest(task_ids) with ordinality t (id, place);
    insert into _replay (
        id, state, began_at, to_queue, rate, most_in_flight, trial, tolerance, total, waiting,
        trial_left, allowance, stepped_at, queues)
    values (
        action_id, 'running', died_before, to_queue, rate, most_in_flight, trial, tolerance,
        cardinality(task_ids), cardinality(task_ids), trial, 1 + rate / 10, clock_timestamp(),
        case when to_queue is not null then array[to_queue] else array(
            select distinct (select f.queue from _finished f where f.id = t.id)
            from unnest(task_ids) t (id)) end)
    returning * into r;
    perform _step_replay(r, new_payload);
end $$;

-- Both return the state that they found, or null if there is no such replay.
create or replace function _stop_replay(replay bigint) returns text
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    was text := (select state from _replay where id = replay for update);
begin
    update _replay set state = 'stopped', stepped_at = clock_timestamp()
    where id = replay and state = 'running';
    return was;
end $$;

-- It begins with a new trial. Null keeps a guard as it was.
create or replace function _resume_replay(
    replay bigint, new_rate double precision, new_most_in_flight integer, new_trial integer,
    new_tolerance double precision
) returns text
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    was text := (select state from _replay where id = replay for update);
begin
    update _replay set
        state = 'running', rate = coalesce(new_rate, rate),
        most_in_flight = coalesce(new_most_in_flight, most_in_flight),
        trial = coalesce(new_trial, trial), tolerance = coalesce(new_tolerance, tolerance),
        trial_left = coalesce(new_trial, trial), ramp_from = null, judged = 0, judged_failed = 0,
        allowance = 1, stepped_at = clock_timestamp()
    where id = replay and state in ('stopped', 'halted');
    return was;
end $$;

-- `is_blocked` if it runs, but lacks a relay or any worker for one of its queues.
create or replace function _replays(last_id bigint, most integer) returns table (
    id bigint, state text, started_at timestamptz, actor text, reason text, to_queue text,
    rate_per_second double precision, total bigint, waiting bigint, replayed bigint,
    in_flight integer, succeeded bigint, failed bigint, expired bigint, last_error text,
    is_blocked boolean
)
language sql stable security definer set search_path = postrider, pg_temp as $$
    select r.id, r.state, r.began_at, a.actor, a.reason, r.to_queue, r.rate,
        r.total, r.waiting, r.replayed, cardinality(r.flying_ids), r.succeeded, r.failed, r.expired,
        r.last_error, r.state = 'running' and (not exists (select from _living_relays())
            or exists (select from unnest(r.queues) queue
                where queue is not null and _slots(queue) = 0))
    from _replay r left join _action a on a.id = r.id
    where r.id <= last_id order by r.id desc limit most
$$;

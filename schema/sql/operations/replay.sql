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

-- Puts the tasks that are dead again at the end of a replay's list. At its head, a few that can
-- never succeed would halt every new trial.
create or replace function _requeue_failures(replay bigint) returns void
language plpgsql set enable_seqscan = on set plan_cache_mode = auto as $$
declare
    r _replay;
    added bigint;
begin
    select * into r from _replay where id = replay;
    insert into _replay_task (replay_id, place, task_id, died_before)
    select r.id, r.total + r.requeued + row_number() over (order by f.finished_at), f.id,
        clock_timestamp()
    from _task_action sent join _finished f on f.id = sent.task_id
    where sent.action_id = r.id and f.state = 'dead' and f.id <> all(r.flying_ids)
        and not exists (select from _replay_task where replay_id = r.id and task_id = f.id);
    get diagnostics added = row_count;
    update _replay set
        requeued = requeued + added, waiting = waiting + added, replayed = replayed - added,
        failed = greatest(failed - added, 0),
        retried_ids = array(
            select unnest(retried_ids)
            except select task_id from _replay_task where replay_id = r.id)
    where id = r.id;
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
    if was = 'halted' then
        perform _requeue_failures(replay);
    end if;
    return was;
end $$;

-- `is_blocked` if it runs, but lacks a relay or any worker for one of its queues.
-- What has become of tasks that failed once more after their replay.
create or replace function _after_retries(
    task_ids uuid[], out recovered bigint, out retrying bigint
) language sql stable as $$
    select count(*) filter (where state in ('succeeded', 'skipped')),
        count(*) filter (where state in ('pending', 'running'))
    from (
        select (select state from tasks where id = task limit 1) from unnest(task_ids) task offset 0
    ) found (state)
$$;

-- Moves the outcomes of retried tasks that have ended into their replays' own counts.
create or replace function _settle_retries() returns void language plpgsql as $$
declare
    r record;
begin
    for r in select id, retried_ids from _replay where retried_ids <> '{}' for update skip locked
    loop
        update _replay set succeeded = succeeded + recovered, failed = failed - recovered,
            retried_ids = array(
                select task from unnest(r.retried_ids) task
                where (select committed_at is null from _live where id = task))
        from _after_retries(r.retried_ids)
        where id = r.id and retrying < cardinality(r.retried_ids);
    end loop;
end $$;

create or replace function _replays(last_id bigint, most integer) returns table (
    id bigint, state text, started_at timestamptz, actor text, reason text, to_queue text,
    rate_per_second double precision, total bigint, waiting bigint, replayed bigint,
    in_flight integer, succeeded bigint, failed bigint, expired bigint, last_error text,
    is_blocked boolean
)
language sql stable security definer set search_path = postrider, pg_temp as $$
    select r.id, r.state, r.began_at, a.actor, a.reason, r.to_queue, r.rate,
        r.total, r.waiting, r.replayed, cardinality(r.flying_ids), r.succeeded + retried.recovered,
        r.failed - retried.recovered, r.expired, r.last_error,
        r.state = 'running' and (not exists (select from _living_relays())
            or exists (select from unnest(r.queues) queue
                where queue is not null and _slots(queue) = 0))
    from (select * from _replay where id <= last_id order by id desc limit most) r
    left join _action a on a.id = r.id, _after_retries(r.retried_ids) retried
    order by r.id desc
$$;

-- How many of these dead tasks have had an `on_dead` follow-up, which a replay does not undo.
create or replace function _count_follow_ups(task_ids uuid[]) returns bigint
language sql stable security definer set search_path = postrider, pg_temp as $$
    select count(*) from unnest(task_ids) t (id), lateral (
        select (on_dead).kind from _finished where id = t.id and (on_dead).kind is not null offset 0
    ) follow_up
    -- One that has been pruned has run.
    where (
        select bool_and(state = 'cancelled') from tasks
        where parent_id = t.id and kind = follow_up.kind) is not true
$$;

-- What a replay covers, and why a running one sends nothing now.
create or replace function _replay_standing(replay bigint) returns json
language sql stable security definer set search_path = postrider, pg_temp as $$
    select json_build_object(
        'covers', (select detail from _action where id = r.id),
        'retrying', (select retrying from _after_retries(r.retried_ids)),
        'waiting_reason', case when r.state = 'running' then coalesce(
            case when not exists (select from _living_relays())
                then 'It waits for a relay, and none is running.' end,
            (select format('Task %s is in flight, and waits %s.', task, reason)
                from unnest(r.flying_ids[:1]) task, _why_waiting(task) reason
                where reason is not null and r.stepped_at < now() - interval '2 seconds'),
            case
                when r.flying_ids <> '{}' and r.ramp_from is null
                    then 'It waits for the tasks of its trial to end.'
                when r.flying_ids = '{}' and r.requeued > 0 and r.waiting > 0 and not exists (
                    select from _replay_task t, _finished f
                    where t.replay_id = r.id and t.place = r.total + r.requeued - r.waiting + 1
                        and f.id = t.task_id and f.xmax::text = '0')
                    then 'It waits for tasks that another transaction keeps locked.'
            end) end)
    from _replay r where id = replay
$$;

-- Those with a task left that is still dead.
create or replace function _halted_replays() returns table (id bigint, waiting bigint)
language sql stable security definer set search_path = postrider, pg_temp as $$
    select r.id, r.waiting from _replay r
    where r.state = 'halted' and exists (
        select from (select * from _replay_task where replay_id = r.id limit 1000) t
        where (select state = 'dead' and finished_at < coalesce(t.died_before, r.began_at)
            from _finished f where f.id = t.task_id))
    order by r.id desc limit 10
$$;

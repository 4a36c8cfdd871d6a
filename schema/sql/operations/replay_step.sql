-- One step of a guarded replay: count outcomes, judge them, and send what the guards allow. All of
-- its state is in its row, so any relay can take the next step.

-- A task is in flight until its first attempt since the replay has ended.
create or replace function _count_outcomes(r _replay, elapsed double precision) returns _replay
language plpgsql as $$
declare
    seen record;
begin
    select
        coalesce(array_agg(t.id) filter (where fate = 'flying'), '{}') as ids,
        coalesce(array_agg(t.attempt) filter (where fate = 'flying'), '{}') as attempts,
        coalesce(array_agg(t.id) filter (where fate = 'failed' and is_live), '{}') as retried_ids,
        count(*) filter (where fate = 'succeeded') as succeeded,
        count(*) filter (where fate = 'failed') as failed,
        count(*) filter (where fate = 'expired') as expired,
        max(last_error) filter (where fate = 'failed') as last_error
    into seen
    from unnest(r.flying_ids, r.flying_attempts) t (id, attempt), lateral (
        select case when l.attempt - (l.attempt_id is not null)::integer > t.attempt then 'failed'
            else 'flying' end,
            l.last_error, true
        from _live l where l.id = t.id
        union all
        select case when f.state = 'dead' then 'failed' when f.state = 'cancelled' then 'cancelled'
            when f.attempt_id is null then 'expired' else 'succeeded' end, f.last_error,
            false
        from _finished f where f.id = t.id
        offset 0
    ) task (fate, last_error, is_live);

    r.flying_ids := seen.ids;
    r.flying_attempts := seen.attempts;
    r.retried_ids := (r.retried_ids || seen.retried_ids)[:10000];
    r.succeeded := r.succeeded + seen.succeeded;
    r.failed := r.failed + seen.failed;
    r.expired := r.expired + seen.expired;
    r.last_error := coalesce(seen.last_error, r.last_error);
    r.judged := r.judged + seen.succeeded + seen.failed;
    r.judged_failed := r.judged_failed + seen.failed;
    -- A mean over about the last half second. Rounding keeps it from underflowing.
    r.pace := round(
        (r.pace * exp(-2 * least(elapsed, 10)) + 2 * (seen.succeeded + seen.failed))::numeric, 3);
    return r;
end $$;

-- Outcomes are judged in rounds: the trial, and then each hundred.
create or replace function _judge_replay(r _replay) returns _replay
language plpgsql as $$
declare
    round_size integer := case when r.ramp_from is null then r.trial else 100 end;
begin
    if r.waiting > 0 and r.judged_failed > r.tolerance * greatest(r.judged, round_size) then
        r.state := 'halted';
    elsif (case when r.ramp_from is null then r.trial_left <= 0
        and r.flying_ids = '{}' else r.judged >= round_size end) then
        r.ramp_from := coalesce(r.ramp_from, clock_timestamp());
        r.judged := 0;
        r.judged_failed := 0;
    end if;
    return r;
end $$;

-- Seconds from a tenth of the rate to all of it. Short replays must not be mostly ramp.
create or replace function _ramp_length(tasks bigint, rate double precision)
returns double precision
language sql immutable as $$
    select least(30, 0.05 * greatest(tasks, 1) / rate)
$$;

-- Half the slots stay free for fresh tasks. More may fly only if workers get through them within
-- a quarter of a second, which is then the longest that a fresh task waits behind them.
create or replace function _flight_limit(r _replay) returns integer
language plpgsql stable as $$
declare
    slots bigint := (select min(nullif(_slots(queue), 0)) from unnest(r.queues) queue);
    rivals bigint := (select count(*) from _replay other
        where other.state <> 'finished' and other.state = 'running' and other.id <> r.id
            and other.waiting > 0
            and other.queues && r.queues);
begin
    return least(r.most_in_flight,
        greatest(1, coalesce(slots / 2 / (rivals + 1), r.trial), floor(r.pace / 4)));
end $$;

create or replace function _send_more(r _replay, elapsed double precision, new_payload jsonb)
returns _replay
language plpgsql as $$
declare
    ramp double precision :=
        date_part('epoch', clock_timestamp() - r.ramp_from) / _ramp_length(r.total, r.rate);
    rate double precision :=
        r.rate * coalesce(case when ramp < 1 then 0.1 + 0.9 * greatest(ramp, 0) end, 1);
    wanted integer;
    locked record;
    put_back integer;
    revived record;
begin
    -- At most a tenth of a second that was lost is made up for, so there is never a burst.
    r.allowance := least(r.allowance + rate * elapsed, 1 + rate / 10);
    wanted := least(floor(r.allowance), _flight_limit(r) - cardinality(r.flying_ids),
        case when r.ramp_from is null then r.trial_left end);
    if wanted < 1 then
        return r;
    end if;

    with taken as (
        delete from _replay_task where replay_id = r.id
            and place > r.total + r.requeued - r.waiting
            and place <= r.total + r.requeued - r.waiting + wanted
        returning task_id, coalesce(died_before, r.began_at) as died_before
    ), chosen as (
        select array_agg(task_id) as task_ids, died_before from taken group by died_before
    )
    select array_agg(row_id) filter (where not is_expired) as row_ids,
        count(*) filter (where is_expired) as expired, (select count(*) from taken) as taken,
        (select array_agg(task_id) from taken) as task_ids,
        (select array_agg(died_before) from taken) as deadlines
    into locked from chosen, _lock_dead(chosen.task_ids, chosen.died_before);
    if new_payload is not null then
        insert into _task_action (task_id, action_id, at, old_payload)
        select id, r.id, clock_timestamp(), payload from _finished where ctid = any(locked.row_ids);
    end if;
    revived := _revive(locked.row_ids, r.to_queue, new_payload);
    perform _mark_tasks(r.id, revived.ids);

    -- A task that another transaction holds goes to the end of the list.
    insert into _replay_task (replay_id, place, task_id, died_before)
    select r.id, r.total + r.requeued + row_number() over (), t.id, t.died_before
    from unnest(locked.task_ids, locked.deadlines) t (id, died_before)
    where (select state = 'dead' and finished_at < t.died_before
        and (expires_at <= clock_timestamp()) is not true from _finished where id = t.id);
    get diagnostics put_back = row_count;
    if put_back > 0 and new_payload is not null then
        raise sqlstate 'PR409' using message =
            'postrider: another transaction keeps the task locked; try again later';
    end if;
    r.requeued := r.requeued + put_back;
    r.waiting := r.waiting - locked.taken + put_back;
    r.expired := r.expired + locked.expired;
    r.replayed := r.replayed + cardinality(revived.ids);
    r.allowance := r.allowance - cardinality(revived.ids);
    r.trial_left := greatest(r.trial_left - cardinality(revived.ids), 0);
    r.flying_ids := r.flying_ids || revived.ids;
    r.flying_attempts := r.flying_attempts || revived.attempts;
    return r;
end $$;

-- The caller holds the row's lock. A step that changes nothing writes nothing.
create or replace function _step_replay(was _replay, new_payload jsonb default null) returns void
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    elapsed double precision := greatest(date_part('epoch', moment - was.stepped_at), 0);
    r _replay := _count_outcomes(was, elapsed);
begin
    if r.state = 'running' then
        r := _judge_replay(r);
    end if;
    if r.state = 'running' and r.waiting > 0 then
        r := _send_more(r, elapsed, new_payload);
    end if;
    if r.waiting = 0 and r.flying_ids = '{}' then
        r.state := 'finished';
    end if;
    if (r.state, r.waiting, r.requeued, r.flying_ids, r.ramp_from) is distinct from (
        was.state, was.waiting, was.requeued, was.flying_ids, was.ramp_from) then
        update _replay set
            state = r.state, waiting = r.waiting, replayed = r.replayed, succeeded = r.succeeded,
            failed = r.failed, expired = r.expired, flying_ids = r.flying_ids,
            flying_attempts = r.flying_attempts, last_error = r.last_error,
            trial_left = r.trial_left, ramp_from = r.ramp_from, judged = r.judged, judged_failed =
                r.judged_failed, allowance = r.allowance, pace = r.pace, stepped_at = moment,
            requeued = r.requeued, retried_ids = r.retried_ids
        where id = r.id;
    end if;
end $$;

-- Steps each replay that no other relay is stepping. Returns whether any has moved lately.
create or replace function _step_replays() returns boolean
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    r _replay;
begin
    for r in
        select * from _replay
        where state <> 'finished' and (state = 'running' or flying_ids <> '{}')
        order by id for update skip locked
    loop
        begin
            perform _step_replay(r);
        exception when data_exception or integrity_constraint_violation or raise_exception then
            update _replay set state = 'halted', last_error = 'a step failed: ' || sqlerrm
            where id = r.id;
        end;
    end loop;
    return exists (
        select from _replay where state <> 'finished' and state = 'running'
            and stepped_at > now() - interval '5 seconds');
end $$;

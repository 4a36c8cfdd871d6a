-- A relay reads due schedules without a lock, plans a step for each, and writes all steps in one
-- statement. So a relay that dies or freezes in between holds nothing up.

-- The last row has no schedule, and gives the seconds until the next is due.
create or replace function _schedules_due_at(looked_at timestamptz, most integer)
returns table (moment timestamptz, due json, next_in double precision)
language plpgsql as $$
begin
    return query
    select looked_at, json_build_object(
        'name', s.name, 'revision', s.revision, 'weight', s.weight, 'definition', s.definition,
        'standing', json_build_object(
            'next_at', s.next_at, 'window_start', s.window_start, 'waits', s.waits,
            'is_busy', busy.answer is not null, 'ended_at',
            (select ended_at from _schedule_outcome where schedule = s.name))),
        null::float8
    from _schedule s left join lateral (
        select true as answer from _run where schedule = s.name and state = 'running' limit 1) busy
            on true
    where s.paused_at is null and s.next_at <= looked_at and (s.retry_at > looked_at) is not true
        and not (s.waits and busy.answer is not null)
        and s.definition #>> '{task,queue}' <> all(array(select name from _full_queue))
    order by s.next_at limit most;

    return query select looked_at, null::json, date_part('epoch', min(next_at) - clock_timestamp())
    from _schedule where paused_at is null and next_at > looked_at;
end $$;

create or replace function _due_schedules(most integer)
returns table (moment timestamptz, due json, next_in double precision)
language sql security definer set search_path = postrider, pg_temp as $$
    select * from _schedules_due_at(clock_timestamp(), most)
$$;

-- Advances each schedule that is still as it was read, and starts its runs. Returns how many it
-- advanced.
create or replace function _fire(steps jsonb) returns integer
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    moment timestamptz := clock_timestamp();
    advanced integer;
    runs _run[];
begin
    with step as materialized (
        select step.*
        from jsonb_to_recordset(steps) step (
            name text, revision bigint, next_at timestamptz, window_start timestamptz,
            waits boolean, replaces boolean, runs jsonb),
        lateral (select from _schedule where name = step.name and revision = step.revision
            for update skip locked) locked
    ), moved as (
        update _schedule s set
            next_at = step.next_at, window_start = step.window_start, waits = step.waits,
            revision = s.revision + 1, has_run = s.has_run or step.window_start <> s.window_start,
            problem = null, retry_at = null
        from step where s.name = step.name
    ), replaced as (
        insert into _run_news (run_id, cancels)
        select earlier.id, true from step, lateral (
            select id from _run where schedule = step.name and state = 'running'
                and cause = 'timetable' offset 0) earlier
        where step.replaces
    ), run as materialized (
        select jsonb_populate_record(null::_run, planned || jsonb_build_object(
            'id', _new_id(), 'created_at', moment, 'cause', 'timetable', 'schedule', step.name))
                as run
        from step, jsonb_array_elements(step.runs) planned
    ), skipped as (
        insert into _run (id, created_at, finished_at, instant, state, cause, schedule, reason)
        select (run).id, moment, moment, (run).instant, 'skipped', 'timetable', (run).schedule,
            (run).reason
        from run where (run).reason is not null
    )
    select (select count(*) from step), array_agg(run) into advanced, runs from run
    where (run).reason is null;
    perform _start_runs(runs);
    return advanced;
end $$;

-- Sets aside a schedule that a relay cannot read, so that it holds up no other.
create or replace function _shelve_schedule(schedule_name text, read_revision bigint, trouble text)
returns void
language sql security definer set search_path = postrider, pg_temp as $$
    update _schedule set problem = trouble, retry_at = clock_timestamp() + interval '30 seconds'
    where name = (select name from _schedule where name = schedule_name and revision = read_revision
        for update skip locked)
$$;

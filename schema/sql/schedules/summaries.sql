-- What operators see of schedules and runs.

-- `overdue` is the seconds since the first instant that has come, and that no later success covers.
create or replace function _schedule_health() returns table (
    name text, succeeded_at timestamptz, window_start timestamptz, window_end timestamptz,
    overdue double precision
)
language sql stable security definer set search_path = postrider, pg_temp as $$
    select s.name, o.succeeded_at, o.window_start, o.window_end,
        case when s.paused_at is not null then 0
            else greatest(date_part('epoch', now() - least(s.next_at, (
            select min(instant) from _run
            where schedule = s.name and instant > coalesce(o.window_end, '-infinity')
                and cause = 'timetable'))), 0) end
    from _schedule s left join _schedule_outcome o on o.schedule = s.name
$$;

create or replace function _run_summary(r _run) returns jsonb
language sql stable as $$
    select jsonb_build_object(
        'id', r.id, 'schedule', r.schedule, 'cause', r.cause, 'state', r.state, 'reason', r.reason,
        'worker', r.worker, 'instant', r.instant, 'window_start', r.window_start, 'window_end',
        case when r.window_start is not null then r.instant end, 'created_at', r.created_at,
        'finished_at', r.finished_at, 'total', r.total, 'succeeded', r.succeeded, 'dead', r.dead,
        'cancelled', r.cancelled, 'then_id', r.then_id,
        'then_state', (select state from tasks where id = r.then_id limit 1))
$$;

-- By name, from `first_name` on. With `overdue_by`, only those that are in trouble, the latest
-- first.
create or replace function _schedules(first_name text, most integer, overdue_by interval)
returns setof jsonb
language sql stable security definer set search_path = postrider, pg_temp as $$
    with health as (
        select h.*, s.problem from _schedule_health() h join _schedule s using (name)
        where h.name >= first_name
    )
    select jsonb_build_object(
        'name', s.name, 'definition', s.definition, 'next_at', s.next_at, 'waits', s.waits,
        'paused_at', s.paused_at, 'problem', s.problem, 'overdue_seconds', h.overdue,
        'last_success', case when h.succeeded_at is not null then
            jsonb_build_object('at', h.succeeded_at, 'window_start', h.window_start, 'window_end',
                h.window_end) end,
        'waiting_runs', (select count(*) from _run where schedule = s.name and state = 'waiting'),
        'last_run', (select _run_summary(r) from _run r where r.schedule = s.name
            order by instant desc, id desc limit 1))
    from (
        select * from health where overdue_by is null or problem is not null
            or overdue > date_part('epoch', overdue_by)
        order by case when overdue_by is not null then overdue end desc, name limit most
    ) h, lateral (select * from _schedule where name = h.name offset 0) s
$$;

-- Apart from the above, since viewers may not read payloads.
create or replace function _schedule_payload(schedule_name text) returns jsonb
language sql stable security definer set search_path = postrider, pg_temp as $$
    select payload from _schedule where name = schedule_name
$$;

-- One schedule's runs by their instants, or all runs by when they were made; the latest first.
create or replace function _runs(schedule_name text, after_id uuid, most integer)
returns setof jsonb
language plpgsql stable security definer set search_path = postrider, pg_temp as $$
declare
    last_id uuid := coalesce(after_id, 'ffffffff-ffff-ffff-ffff-ffffffffffff');
    last_instant timestamptz := case when after_id is null then 'infinity'
        else (select instant from _run where id = after_id) end;
begin
    if schedule_name is null then
        return query select _run_summary(r) from _run r where id < last_id order by id desc
            limit most;
    else
        return query select _run_summary(r) from _run r
            where schedule = schedule_name and (instant, id) < (last_instant, last_id)
        order by instant desc, id desc limit most;
    end if;
end $$;

-- A run, with the ids of its tasks from shard `first_shard` on.
create or replace function _run_with_tasks(run_id uuid, first_shard integer, most integer)
returns setof jsonb
language sql stable security definer set search_path = postrider, pg_temp as $$
    select _run_summary(r) || jsonb_build_object(
        'task_ids', task_ids[first_shard + 1:first_shard + most]) from _run r where id = run_id
$$;

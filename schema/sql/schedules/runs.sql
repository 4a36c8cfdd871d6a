-- Starts the runs of schedules.

-- Null for a JSON null.
create or replace function _definition_in(settings jsonb) returns _definition
language plpgsql stable as $$
begin
    return case when settings <> 'null' then jsonb_populate_record(null::_definition, settings) end;
end $$;

-- Checks the kinds of task that a schedule or a subscription enqueues.
create or replace function _tasks_problem(definition jsonb) returns text language sql stable as $$
    select coalesce(
        _definition_problem(_definition_in(definition -> 'task')),
        _tenant_problem(definition #>> '{task,tenant}'),
        _priority_problem((definition #>> '{task,priority}')::integer),
        (select part || ': ' || problem
            from unnest('{on_dead, then}'::text[]) part,
                _definition_problem(_definition_in(definition -> part)) problem
            where definition -> part <> 'null' and problem is not null limit 1),
        case when not _is_duration((definition ->> 'key_ttl')::interval) then
            'key_ttl must be between 0 and 100 years' end,
        case when (definition ->> 'shards')::integer not between 1 and 10000
            or jsonb_array_length(definition -> 'parameters') > 10000
        then 'a run has 1 to 10000 shards' end)
$$;

-- The names of the workers that may start such a task now.
create or replace function _workers_for(d _definition) returns text[]
language sql stable as $$
    select array(select distinct name from _working()
        where d.kind = any(kinds) and d.queue = any(queues) order by 1)
$$;

-- A run's shards, and its final task.
create or replace function _shards_of_run(
    r _run, out shards _task_record[], out final_task _task_record
)
language plpgsql as $$
declare
    s _schedule;
    task _task_record;
    run jsonb := jsonb_build_object(
        'run_id', r.id, 'schedule', r.schedule, 'window_start', r.window_start,
        'window_end', r.instant);
    parameters jsonb;
    workers text[];
    total integer;
begin
    select * into s from _schedule where name = r.schedule;
    parameters := s.definition -> 'parameters';
    if s.definition -> 'every_worker' = 'true' then
        workers := case
            when r.worker is null then _workers_for(_definition_in(s.definition -> 'task'))
            else array[r.worker]
        end;
    end if;
    total := coalesce(
        cardinality(workers), (s.definition ->> 'shards')::integer,
        greatest(jsonb_array_length(parameters), 1));
    task := _task_from(s.definition -> 'task' || jsonb_build_object(
        'payload', s.payload, 'on_dead', s.definition -> 'on_dead', 'shard', run,
        -- An old window must not count as a late task.
        'scheduled_at', case when r.cause = 'timetable' then r.instant end));
    shards := array(
        select jsonb_populate_record(task, jsonb_build_object(
            'id', _new_id(),
            'shard', jsonb_build_object(
                'number', n, 'total', total, 'parameter', parameters ->> n,
                'worker', coalesce(workers[n + 1], r.worker))))
        from generate_series(0, total - 1) n);
    if total > 0 and s.definition -> 'then' <> 'null' then
        final_task := _task_from(
            s.definition -> 'then' || jsonb_build_object('payload', s.payload, 'shard', run));
    end if;
end $$;

-- Records runs, and writes their tasks. The caller holds their schedules' locks.
create or replace function _start_runs(runs _run[]) returns void
language plpgsql as $$
declare
    tasks _task_record[];
begin
    with run as materialized (
        select r as run, t.shards, t.final_task, cardinality(t.shards) as total
        from unnest(runs) r, _shards_of_run(r) t
    ), recorded as (
        insert into _run (
            id, created_at, instant, window_start, cause, schedule, worker, final_task, total,
            task_ids, has_pins, state, reason, finished_at)
        select
            (run).id, (run).created_at, (run).instant, (run).window_start, (run).cause,
            (run).schedule, (run).worker, final_task, total, array(select id from unnest(shards)),
            (shards[1]).shard.worker is not null,
            case when total > 0 then 'running' else 'skipped' end,
            case when total = 0 then 'no_worker' end,
            case when total = 0 then now() end
        from run
    ), rewound as (
        -- A run that found no worker leaves its period to the next.
        update _schedule s set window_start = unserved.window_start
        from (
            select (run).schedule, min((run).window_start) from run
            where total = 0 and (run).cause = 'timetable' group by 1
        ) unserved (name, window_start)
        where s.name = unserved.name and not s.waits
    )
    select array_agg(task) into tasks from run, unnest(shards) task;
    if tasks is not null then
        perform from _insert_tasks(tasks);
    end if;
end $$;

create or replace function _is_busy(schedule_name text) returns boolean
language sql stable as $$
    select (select true from _run where schedule = schedule_name and state = 'running' limit 1)
        is not null
$$;

-- Starts the manual runs and backfills whose turn it is: one at a time, unless runs may overlap,
-- and after an instant that waits.
-- Returns how much it wrote.
create or replace function _start_waiting_runs(schedule_name text) returns integer
language plpgsql as $$
declare
    s _schedule;
    may_overlap boolean;
    runs _run[];
    bad record;
begin
    select * into s from _schedule where name = schedule_name for update skip locked;
    may_overlap := s.definition ->> 'overlap' = 'allow'
        and btrim(s.definition #>> '{timing,cron}') not ilike '@after%';
    if not found or not may_overlap
        and (s.waits and s.paused_at is null or _is_busy(schedule_name)) then
        return 0;
    end if;
    with first as (
        delete from _run r where ctid = any(array(
            select ctid from _run where schedule = schedule_name and state = 'waiting'
            order by instant
            limit case when may_overlap then greatest(5000 / s.weight, 1) else 1 end))
        returning r as run, r.instant
    )
    select array_agg(run order by instant) into runs from first;
    update _schedule set revision = revision + 1 where name = schedule_name;
    for bad in select * from _isolate('_start_runs', runs) where runs is not null loop
        insert into _run (
            id, created_at, instant, window_start, cause, schedule, state, finished_at, reason)
        select id, created_at, instant, window_start, cause, schedule, 'failed', now(),
            'its tasks cannot be enqueued: ' || bad.problem
        from unnest(runs[bad.index:bad.index]);
    end loop;
    return coalesce(cardinality(runs), 0) * s.weight;
end $$;

-- An operator's runs, one for each window. Returns their ids, or null if there is no such schedule.
create or replace function _request_runs(
    schedule_name text, why text, starts timestamptz[], ends timestamptz[], worker_name text
) returns uuid[]
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    task _definition;
    ids uuid[];
begin
    select (_definition_in(definition -> 'task')).* into task from _schedule
    where name = schedule_name for update;
    if not found then
        return null;
    elsif worker_name is not null and worker_name <> all(_workers_for(task)) then
        raise sqlstate 'PR409' using message = format(
            'no live worker named %s takes %s from queue %s; see `postrider workers list`',
            to_json(worker_name), task.kind, task.queue);
    end if;
    with requested as (
        insert into _run (id, created_at, window_start, instant, state, cause, schedule, worker)
        select _new_id(), clock_timestamp(), w.*, 'waiting', why, schedule_name, worker_name
        from unnest(starts, ends) w
        returning id
    )
    select coalesce(array_agg(id), '{}') into ids from requested;
    perform _start_waiting_runs(schedule_name);
    return ids;
end $$;

-- A tenant is charged an estimate when its task is chosen, and the difference once it is known.
-- The caller of these functions holds the queue's choice lock.

-- It gives a set, since only such a function with a subquery is inlined.
create or replace function _weight(tenant_name text) returns setof double precision
language sql stable as $$
    select coalesce((select weight from _tenant where name = tenant_name), 1)
$$;

-- Charges the tenants among `choices` for what was `taken`, and puts their spent sets to sleep.
create or replace function _charge_tenants(queue_name text, choices _choice[], taken _choice[])
returns void language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
begin
    update _ready_set s set
        usage = t.usage + t.charge, touched_at = moment,
        is_ready = own.is_ready and (own.wake_at <= moment) is true,
        wake_at = case when not own.is_ready then s.wake_at
            when own.wake_at > moment then own.wake_at end
    from (
        select tenant, priority, min(usage) as usage,
            sum(seconds) / (select * from _weight(tenant)) as charge
        from (
            select tenant, priority, usage, 0 as seconds from unnest(choices)
            union all
            select tenant, priority, usage, estimate from unnest(taken)
        ) charges
        group by tenant, priority
    ) t, lateral (
        select r.ctid as row_id, r.is_ready, (
            select greatest(h.since, (select max(until) from _tenant_holds(r.tenant, r.kind) until))
            from _held h
            where (h.queue, h.kind, h.priority, h.tenant, h.worker)
                = (r.queue, r.kind, r.priority, r.tenant, r.worker)
            order by h.since limit 1) as wake_at
        from _ready_set r where (r.tenant, r.queue, r.priority) = (t.tenant, queue_name, t.priority)
        offset 0
    ) own
    where s.ctid = own.row_id;
end $$;

-- A mean that follows the latest tasks.
create or replace function _moving_mean(mean float8, seconds float8, tasks float8) returns float8
language sql immutable as $$
    select greatest(0.00001, case when mean is null then seconds / tasks
        else (mean * 8 + seconds) / (8 + tasks) end)
$$;

-- Takes a worker's measurements. For each tenant, priority and kind they have the `tasks` that have
-- ended, their `seconds`, and the `excess` of these and of running tasks over what was charged.
create or replace function _record_usage(queue_name text, measured jsonb) returns void
language plpgsql as $$
begin
    with m as (
        select * from jsonb_to_recordset(measured) as m (
            tenant text, priority smallint, kind text, tasks integer, seconds float8, excess float8)
    ), by_kind as (
        insert into _run_time as r (queue, kind, seconds)
        select queue_name, kind, _moving_mean(
            (select seconds from _run_time where queue = queue_name and kind = m.kind),
            sum(seconds), sum(tasks))
        from m where tasks > 0 group by kind
        on conflict (queue, kind) do update set seconds = excluded.seconds
    )
    update _ready_set s set
        usage = s.usage + t.excess,
        estimate = coalesce(
            (select _moving_mean(s.estimate, sum(e.seconds), sum(e.tasks))
                from unnest(t.kinds, t.seconds, t.tasks) e (kind, seconds, tasks)
                where e.kind = s.kind having sum(e.tasks) > 0),
            s.estimate),
        -- The tenant may have been waiting for one of its own tasks to end.
        wake_at = case when s.wake_at < now() + _wake_horizon() and 0 < any(t.tasks) then now()
            else s.wake_at end
    from (
        select tenant, priority, sum(excess) / (select * from _weight(tenant)) as excess,
            array_agg(kind) as kinds,
            array_agg(seconds) as seconds, array_agg(tasks) as tasks
        from m group by tenant, priority
    ) t, lateral (
        select ctid as row_id from _ready_set r
        where (r.tenant, r.queue, r.priority) = (t.tenant, queue_name, t.priority) offset 0
    ) own
    where s.ctid = own.row_id;
end $$;

-- Starts a queue's run times from the latest tasks that have succeeded.
create or replace function _recall_run_times(queue_name text) returns void
language sql as $$
    insert into _run_time (queue, kind, seconds)
    select queue, kind,
        _moving_mean(null, sum(date_part('epoch', finished_at - started_at)), count(*))
    from (select * from _finished where state <> 'dead' order by finished_at desc limit 10000) f
    where queue = queue_name and state = 'succeeded' and started_at is not null
    group by queue, kind
    on conflict do nothing
$$;

-- The figures behind the relays' gauges and `postrider status`. Durations are in seconds.

create or replace function _dead_counts() returns table (queue text, kind text, dead bigint)
language sql stable set enable_seqscan = off as $$
    select queue, kind, count(*) from _finished where state = 'dead' group by 1, 2
$$;

-- Unfinished and dead tasks. It reads no history, and no task planned after `horizon`.
create or replace function _backlog(
    horizon timestamptz, arrived_since timestamptz, late_by interval) returns table (
    queue text, kind text, due bigint, running bigint, scheduled bigint, retrying bigint,
    dead bigint, unfinished_arrivals bigint, late bigint, oldest_age double precision,
    longest_wait double precision, longest_run double precision, timeout double precision,
    held bigint
)
language plpgsql stable security definer set search_path = postrider, pg_temp
set enable_seqscan = on set plan_cache_mode = force_custom_plan set jit = off
-- Relays call it all the time, so it must leave the other cores to tasks.
set max_parallel_workers_per_gather = 0 as $$
declare
    moment timestamptz := clock_timestamp();
    late_before timestamptz := moment - late_by;
begin
    return query
    select pair.queue, pair.kind, coalesce(l.due, 0), coalesce(l.running, 0),
        coalesce(l.total - l.due - l.running, 0),
        coalesce(l.retrying, 0), coalesce(d.dead, 0), coalesce(l.arrived, 0), coalesce(l.late, 0),
        case when l.planned <= moment then date_part('epoch', moment - l.planned) end,
        case when l.due > 0 then date_part('epoch', moment - l.due_since) end,
        date_part('epoch', moment - l.started), date_part('epoch', l.timeout),
        coalesce(l.awaiting, 0) + coalesce(ready.tasks, 0)
    from (
        select t.queue, t.kind, count(*) as total,
            count(*) filter (where t.attempt_id is null and t.available_at <= moment) as due,
            count(*) filter (where t.awaits_turn and t.available_at <= moment) as awaiting,
            count(t.attempt_id) as running,
            count(*) filter (
                where t.available_at > moment and t.scheduled_at <= moment) as retrying,
            count(*) filter (where greatest(t.created_at, t.scheduled_at) > arrived_since
                and t.scheduled_at <= moment) as arrived,
            count(*) filter (where t.scheduled_at < late_before) as late,
            min(t.scheduled_at) as planned,
            min(t.available_at) filter (where t.attempt_id is null) as due_since, min(t.started_at)
                as started, max(t.timeout) filter (where t.attempt_id is not null) as timeout
        from _live t where t.scheduled_at <= horizon and t.committed_at is null group by 1, 2
    ) l full join _dead_counts() d using (queue, kind) as pair
    left join (
        -- An entry that waits only for its turn at a slot is not held.
        select e.queue, e.kind, sum(tasks)::bigint as tasks from (
            select h.queue, h.kind, count(*) as tasks, h.worker <> '' or h.tenant in (
                select name from _tenant where paused_at is not null
                union select tenant from _tenant_hold where until > moment) as is_stopped
            from _held h where h.since <= moment group by 1, 2, 4
        ) e (queue, kind, tasks, is_stopped)
        where is_stopped or exists (select from _limits_of(e.queue, array[e.kind]))
        group by 1, 2
    ) ready
        on ready.queue = pair.queue and ready.kind = pair.kind;
end $$;

-- Outbox rows that should be in the broker by now. One that the broker refused is tried again
-- within a minute.
create or replace function _outbox_backlog()
returns table (queue text, depth bigint, oldest_age double precision)
language sql stable security definer set search_path = postrider, pg_temp as $$
    select h.queue, due.depth, date_part('epoch', now() - due.since)
    from _outbox_heads('-infinity') h, lateral (
        select count(*) as depth, min(deliver_at) as since from _outbox
        where queue = h.queue and publish_at <= now() + interval '1 minute' and deliver_at <= now()
    ) due
    where due.depth > 0
$$;

-- Where a window begins. It shrinks to hold at most 100,000 each of dead tasks, other finished
-- tasks and failed attempts.
create or replace function _window_start(length interval) returns timestamptz
language sql stable security definer set search_path = postrider, pg_temp as $$
    select greatest(now() - length,
        (select finished_at from _finished where state <> 'dead' and finished_at > now() - length
            order by finished_at desc offset 100000 limit 1),
        (select finished_at from _finished where state = 'dead' and finished_at > now() - length
            order by finished_at desc offset 100000 limit 1),
        (select finished_at from _attempt where finished_at > now() - length
            order by finished_at desc offset 100000 limit 1))
$$;

-- Tasks and attempts that have ended since then. Each spread is p50, p99 and the maximum.
create or replace function _flow(since timestamptz) returns table (
    queue text, kind text, finished_arrivals bigint, completed bigint, attempts bigint,
    failures bigint, first_start_delay double precision[], claim_delay double precision[],
    run_time double precision[], end_to_end double precision[]
)
language sql stable security definer set search_path = postrider, pg_temp
set work_mem = '64MB' as $$
    with finished as not materialized (
        select * from _finished where state <> 'dead' and finished_at > since
        union all
        select * from _finished where state = 'dead' and finished_at > since
    ), sample (queue, kind, has_arrived, is_completed, has_failed, planned_at, available_at,
    started_at, ended_at, end_to_end) as (
        select queue, kind,
            greatest(created_at, scheduled_at) > since and scheduled_at <= finished_at,
            state in ('succeeded', 'skipped') and attempt_id is not null, false,
            _planned_if_first(attempt, created_at, scheduled_at, available_at), available_at,
            -- Any other last attempt is in _attempt.
            case when state = 'succeeded' then started_at end, finished_at,
            case when state <> 'cancelled'
                and attempt_id is not null then finished_at - scheduled_at end
        from finished
        union all
        select queue, kind, false, false, outcome in ('retried', 'dead'), planned_at, available_at,
            started_at, finished_at, null
        from _attempt where finished_at > since
    )
    select queue collate "C", kind collate "C", count(*) filter (where has_arrived),
        count(*) filter (where is_completed),
        count(started_at), count(*) filter (where has_failed),
        percentile_disc('{0.5, 0.99, 1}'::float8[])
            within group (order by date_part('epoch', started_at - planned_at)),
        percentile_disc('{0.5, 0.99, 1}'::float8[])
            within group (order by date_part('epoch', started_at - available_at)),
        percentile_disc('{0.5, 0.99, 1}'::float8[])
            within group (order by date_part('epoch', ended_at - started_at)),
        percentile_disc('{0.5, 0.99, 1}'::float8[])
            within group (order by date_part('epoch', end_to_end))
    from sample group by 1, 2
$$;

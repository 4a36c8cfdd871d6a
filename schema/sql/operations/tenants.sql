-- What operators set on tenants, and what they see of them and of priorities.

-- Sets the columns that `changes` names. A null is the default. Resuming also ends a hold.
create or replace function _set_tenant(tenant_name text, changes jsonb) returns void
language plpgsql security definer set search_path = postrider, pg_temp as $$
begin
    perform _refuse(_tenant_problem(tenant_name));
    insert into _tenant (name) values (tenant_name) on conflict do nothing;
    update _tenant t set (weight, paused_at) = (
        select coalesce(new.weight, 1),
            case when new.paused_at is not null then coalesce(t.paused_at, now()) end
        from jsonb_populate_record(t, changes) new)
    where name = tenant_name;
    delete from _tenant where name = tenant_name and weight = 1 and paused_at is null;
    if changes -> 'paused_at' = 'null' then
        delete from _tenant_hold where tenant = tenant_name;
        perform _rouse_tenants(tenant_name);
    end if;
end $$;

-- The tenants that have unfinished tasks, have had run time since `since`, or have a setting. Run
-- time is that of running tasks, and of the last attempts of finished ones. There is no row in a
-- database that does not use tenants.
create or replace function _tenants(since timestamptz) returns table (
    name text, weight double precision, paused_at timestamptz, held_until timestamptz, due bigint,
    running bigint, longest_wait_seconds double precision, run_seconds double precision,
    share double precision
)
language sql stable security definer set search_path = postrider, pg_temp
set enable_seqscan = on set jit = off set work_mem = '64MB' as $$
    with part (name, due, running, due_since, ran) as (
        select tenant, count(*) filter (where attempt_id is null and available_at <= now()),
            count(attempt_id) - count(committed_at),
            min(available_at) filter (where attempt_id is null and available_at <= now()),
            sum(coalesce(committed_at, now()) - greatest(started_at, since))
                filter (where attempt_id is not null)
        from _live group by 1
        union all
        select tenant, 0, 0, null, sum(finished_at - greatest(started_at, since)) from _finished
        where state <> 'dead' and finished_at > since and started_at is not null group by 1
        union all
        select name, 0, 0, null, null from _tenant
    ), total as (
        select name, sum(due)::bigint as due, sum(running)::bigint as running,
            min(due_since) as due_since, greatest(date_part('epoch', sum(ran)), 0) as ran
        from part group by 1
    )
    select total.name, coalesce(t.weight, 1), t.paused_at, h.until, due, running,
        date_part('epoch', now() - due_since), ran, coalesce(ran / nullif(sum(ran) over (), 0), 0)
    from total
    left join _tenant t on t.name = total.name
    left join (select tenant, max(until) as until from _tenant_hold
        where until > now() group by 1) h
        on h.tenant = coalesce(total.name, '')
    where exists (select from _ready_set where tenant > '') or exists (select from _tenant)
        or exists (select from _notice where tenant > '')
$$;

-- Priorities whose due tasks have waited for longer than `max_wait` without one start, while
-- earlier priorities of their queue ran.
create or replace function _starving_priorities(max_wait interval) returns table (
    queue text, priority smallint, due bigint, longest_wait double precision, ahead smallint
)
language sql stable security definer set search_path = postrider, pg_temp
set enable_seqscan = on set jit = off as $$
    with part (queue, priority, due, due_since, is_served) as (
        select queue, priority,
            count(*) filter (where attempt_id is null and available_at <= now()),
            min(available_at) filter (where attempt_id is null), count(attempt_id) > 0
        from _live where scheduled_at <= now() and not awaits_turn group by 1, 2
        union all
        select queue, priority, 0, null, true from _finished
        where state <> 'dead' and finished_at > (select _window_start(max_wait))
            and started_at is not null
        group by 1, 2
    ), total as (
        select queue, priority, sum(due)::bigint as due, min(due_since) as due_since,
            bool_or(is_served) as is_served,
            min(case when bool_or(is_served) then priority end) over (partition by queue) as ahead
        from part group by 1, 2
    )
    select queue, priority, due, date_part('epoch', now() - due_since), ahead from total
    where exists (select from _ready_set where priority <> 3)
        and not is_served and ahead < priority and due_since < now() - max_wait
    order by 1, 2
$$;

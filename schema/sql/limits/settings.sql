-- What operators set on limits, and what they see of them.

-- Sets the columns that `changes` names or, with a `tenant` among them, that tenant's overrides.
-- `more_defaults` adds to a kind's defaults. A limit that has nothing left to do goes.
create or replace function _set_limit(limit_scope text, limit_name text, changes jsonb) returns void
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    was _gate;
    g _gate;
begin
    perform _refuse(_name_problem(limit_scope, limit_name));
    insert into _gate (scope, name, kinds)
    values (limit_scope, limit_name,
        case when limit_scope = 'kind' then array[limit_name] else '{}' end)
    on conflict (scope, name) do update set name = excluded.name returning * into was;
    if changes ? 'tenant' then
        g := was;
        g.tenant_overrides := _override(
            was.tenant_overrides, changes ->> 'tenant', changes - 'tenant');
    else
        g := jsonb_populate_record(was, changes);
    end if;
    if changes ? 'more_defaults' then
        g.defaults := coalesce(g.defaults, '{}') || (changes -> 'more_defaults');
    end if;
    if g.defaults is not null then
        perform _refuse(_kind_defaults_problem(limit_name, g.defaults));
    end if;
    if g.burst is not null and g.rate is null then
        perform _refuse('a burst needs a rate');
    elsif not (_is_duration(g.retention) and _is_duration(g.dead_retention)) then
        perform _refuse('a retention must be between 0 and 100 years');
    elsif limit_scope = 'limit' and g.kinds = '{}' and was.kinds = '{}' then
        perform _refuse(
            format('there is no limit named %s; to make one, name its kinds', limit_name));
    end if;
    update _gate set
        kinds = g.kinds, concurrency = g.concurrency, rate = g.rate, burst = g.burst,
        has_breaker = g.has_breaker, dead_holds_key = g.dead_holds_key,
        announces_dead = g.announces_dead, tenant_concurrency = g.tenant_concurrency,
        tenant_rate = g.tenant_rate, tenant_overrides = g.tenant_overrides,
        defaults = nullif(g.defaults, '{}'), retention = g.retention,
        dead_retention = g.dead_retention, drops_payload = g.drops_payload,
        paused_at = case when g.paused_at is not null then coalesce(was.paused_at, now()) end
    where id = g.id returning * into g;

    if _limits_tenants(was) then
        perform _rouse_tenants(null);
    end if;
    if changes ? 'tenant_rate' then
        delete from _tenant_bucket
        where gate_id = g.id and tenant = coalesce(changes ->> 'tenant', tenant);
    end if;
    if changes -> 'paused_at' = 'null' then
        delete from _gate_hold where gate_id = g.id;
    end if;
    if not (g.restricts or g.dead_holds_key or g.announces_dead or g.drops_payload)
            and num_nonnulls(g.defaults, g.retention, g.dead_retention) = 0
        or limit_scope = 'limit' and g.kinds = '{}'
    then
        delete from _gate where id = g.id;
        return;
    end if;

    -- Tasks that are running already count against a new limit.
    if g.concurrency is not null and (was.concurrency is null or g.kinds <> was.kinds)
        or _limits_tenants(g) and (not _limits_tenants(was) or g.kinds <> was.kinds)
    then
        insert into _permit (gate_id, attempt_id, task_id, tenant)
        select g.id, l.attempt_id, l.id, coalesce(l.tenant, '')
        from _claim_batch b, _still_running(b) l
        where l.kind = any(g.kinds) or limit_scope = 'queue' and l.queue = limit_name
        on conflict do nothing;
    end if;
    insert into _gate_state (gate_id) values (g.id) on conflict do nothing;
    update _gate_state set permits = (select count(*) from _permit where gate_id = g.id)
    where gate_id = g.id;
    if g.has_breaker <> was.has_breaker or changes -> 'paused_at' = 'null' then
        update _gate_state set breaker = default where gate_id = g.id;
    end if;
end $$;

create or replace function _paused_kinds() returns setof text
language sql stable security definer set search_path = postrider, pg_temp as $$
    select unnest(kinds) from _gate where paused_at is not null
$$;

create or replace function _breakers() returns table (kind text, state text)
language sql stable security definer set search_path = postrider, pg_temp as $$
    select g.name, (s.breaker).state from _gate g join _gate_state s on s.gate_id = g.id
    where g.has_breaker
$$;

-- `running` is known only where permits are counted.
create or replace function _limits() returns table (
    scope text, name text, kinds text[], global_concurrency integer, rate double precision,
    burst integer, paused_at timestamptz, held_until timestamptz, breaker text,
    dead_holds_key boolean, running bigint, waiting bigint, longest_wait double precision,
    announce_dead boolean, tenant_concurrency integer, tenant_rate double precision,
    tenant_overrides jsonb, defaults jsonb, retention_seconds double precision,
    dead_retention_seconds double precision, drop_payload boolean
)
language sql stable security definer set search_path = postrider, pg_temp as $$
    with ready as materialized (
        select queue, kind, count(*) as tasks, min(since) as since from _held
        where since <= now() group by 1, 2)
    select g.scope, g.name, g.kinds, g.concurrency, g.rate, g.burst, g.paused_at,
        _throttled_until(g.id),
        (select state from _breakers() where kind = g.name and g.scope = 'kind'), g.dead_holds_key,
        case when g.concurrency is not null or g.has_breaker then (
            select count(*) from _permit p
            where p.gate_id = g.id
                and p.attempt_id = (select attempt_id from _live where id = p.task_id)) end,
        coalesce(totals.tasks, 0)::bigint, date_part('epoch', now() - totals.since),
        g.announces_dead, g.tenant_concurrency, g.tenant_rate, coalesce(g.tenant_overrides, '{}'),
        coalesce(g.defaults, '{}'), date_part('epoch', g.retention),
        date_part('epoch', g.dead_retention), g.drops_payload
    from _gate g, lateral (
        select sum(tasks) as tasks, min(since) as since from ready
        where kind = any(g.kinds) or g.scope = 'queue' and queue = g.name
    ) totals
    order by g.scope, g.name
$$;

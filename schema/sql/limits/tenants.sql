-- Limits for each tenant. Tasks with no tenant count as one. The lock of a limit covers its
-- tenants.

-- Until when a pause, or a throttled handler, stops a tenant's tasks of this kind.
create or replace function _tenant_holds(tenant_name text, kind_name text) returns setof timestamptz
language sql stable as $$
    select 'infinity'::timestamptz from _tenant where name = tenant_name and paused_at is not null
    union all
    select until from _tenant_hold
    where tenant = tenant_name and kind = kind_name and until > statement_timestamp()
$$;

-- Holds a tenant's tasks of a kind, and of the kinds that share a limit with it.
create or replace function _throttle_tenant(tenant_name text, kind_name text, length interval)
returns void
language sql as $$
    insert into _tenant_hold (tenant, kind, until)
    select tenant_name, kind, clock_timestamp() + least(length, '1 hour')
    from (select unnest(kinds)
        from _limits_of(null, array[kind_name]) union select kind_name) k (kind)
    on conflict do nothing
$$;

create or replace function _limits_tenants(g _gate) returns boolean
language sql immutable as $$
    select num_nonnulls(g.tenant_concurrency, g.tenant_rate, g.tenant_overrides) > 0
$$;

-- A limit with the settings that hold for one tenant.
create or replace function _for_tenant(g _gate, tenant_name text) returns _gate
language sql stable as $$
    select jsonb_populate_record(g, coalesce(g.tenant_overrides -> tenant_name, '{}'))
$$;

-- Workers ask now and then, so a tenth of a second is made up for.
create or replace function _next_start(gate integer, tenant_name text) returns timestamptz
language sql as $$
    select greatest(
        (select next_at from _tenant_bucket where gate_id = gate and tenant = tenant_name),
        clock_timestamp() - interval '100 ms')
$$;

-- How many of a tenant's tasks its limits let start. With no room, `wake_at` is when to look again.
create or replace function _tenant_allowance(
    queue_name text, kind_name text, tenant_name text, inout room integer, out wake_at timestamptz
) language plpgsql as $$
declare
    g _gate;
    next_at timestamptz;
begin
    for g in select own.*
    from _limits_of(queue_name, array[kind_name]) l, _for_tenant(l, tenant_name) own
    loop
        if g.tenant_concurrency is not null then
            room := least(room, g.tenant_concurrency
                - (select count(*) from _permit where gate_id = g.id and tenant = tenant_name));
            -- The end of one of its tasks in this queue wakes it sooner.
            wake_at := clock_timestamp() + interval '1 second';
        end if;
        if g.tenant_rate is not null and room > 0 then
            next_at := _next_start(g.id, tenant_name);
            room := least(room, greatest(0,
                1 + floor(date_part('epoch', clock_timestamp() - next_at) * g.tenant_rate)));
            -- At most a minute, so that a changed rate takes hold.
            wake_at := least(next_at, clock_timestamp() + interval '1 minute');
        end if;
        exit when room <= 0;
    end loop;
    room := greatest(room, 0);
end $$;

-- Leaves of the choices under limits only those of one kind, as far as that kind has `room` and
-- their tenants have. A tenant that has none sleeps, so that it delays nobody.
create or replace function _within_limits(
    queue_name text, choices _choice[], limited_kinds text[], kind_name text, room integer
) returns _choice[] language plpgsql as $$
declare
    has_tenant_limits boolean :=
        exists (select from _limits_of(queue_name, array[kind_name]) g where _limits_tenants(g));
    places bigint[] := '{}';
    turn record;
    allowed record;
    share integer;
begin
    for turn in
        select c.tenant, c.priority, array_agg(c.ordinality order by c.ordinality) as places
        from unnest(choices) with ordinality c where c.kind = kind_name
        group by c.tenant, c.priority order by min(c.ordinality)
    loop
        exit when room = 0;
        share := least(room, cardinality(turn.places));
        if has_tenant_limits then
            allowed := _tenant_allowance(queue_name, kind_name, turn.tenant, share);
            share := allowed.room;
            update _ready_set s set is_ready = false, wake_at = allowed.wake_at
            where share = 0 and (s.tenant, s.queue, s.priority, s.kind)
                = (turn.tenant, queue_name, turn.priority, kind_name);
        end if;
        places := places || turn.places[:share];
        room := room - share;
    end loop;
    return array(
        select choices[c.ordinality] from unnest(choices) with ordinality c
        where (c.kind = any(limited_kinds)) is not true or c.ordinality = any(places));
end $$;

create or replace function _charge_tenant_rates(g _gate, tenants text[]) returns void
language sql as $$
    insert into _tenant_bucket (gate_id, tenant, next_at)
    select g.id, t.name,
        _next_start(g.id, t.name) + interval '1 second' * t.starts / own.tenant_rate
    from (select name, count(*) as starts from unnest(tenants) name group by name) t,
        _for_tenant(g, t.name) own
    where own.tenant_rate is not null
    on conflict (gate_id, tenant) do update set next_at = excluded.next_at
$$;

-- Has workers look again at the sleeping sets of one tenant, or of all.
create or replace function _rouse_tenants(tenant_name text) returns void
language sql as $$
    insert into _notice (since, priority, queue, tenant, kind, worker)
    select now(), priority, queue, tenant, kind, worker from _ready_set
    where tenant = tenant_name
    union all
    select now(), priority, queue, tenant, kind, worker from _ready_set
    where tenant_name is null and wake_at < now() + interval '1 minute'
$$;

-- A limit's overrides, with the changes to one tenant's. A null goes back to the limit's own.
create or replace function _override(overrides jsonb, tenant_name text, changes jsonb) returns jsonb
language plpgsql as $$
declare
    own jsonb := jsonb_strip_nulls(coalesce(overrides -> tenant_name, '{}') || changes);
begin
    perform _refuse(_tenant_problem(tenant_name));
    if own - '{tenant_concurrency, tenant_rate}'::text[] <> '{}' then
        perform _refuse(
            'only the tenant concurrency and the tenant rate can be set for one tenant');
    end if;
    overrides := coalesce(overrides, '{}') - tenant_name;
    if own <> '{}' then
        overrides[tenant_name] := own;
    end if;
    if (select count(*) from jsonb_object_keys(overrides)) > 1000 then
        perform _refuse('a limit can have overrides for at most 1,000 tenants');
    end if;
    return nullif(overrides, '{}');
end $$;

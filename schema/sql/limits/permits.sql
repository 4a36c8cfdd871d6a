-- A limit decides how many tasks may start now, across the fleet. Nothing here waits for a lock.

create or replace function _limits_of(queue_name text, kind_names text[]) returns setof _gate
language sql stable as $$
    select * from _gate
    where restricts and (kinds && kind_names or scope = 'queue' and name = queue_name)
$$;

-- Those of a worker's kinds that are under a limit in a queue.
create or replace function _limited_kinds(queue_name text, kind_names text[]) returns text[]
language plpgsql stable as $$
begin
    return array(
        select kind from _limits_of(queue_name, kind_names) g, unnest(kind_names) kind
        where g.scope = 'queue' or kind = any(g.kinds));
end $$;

create or replace function _throttled_until(gate integer) returns timestamptz
language sql stable as $$
    select nullif(greatest(max(until), now()), now()) from _gate_hold where gate_id = gate
$$;

-- Holds a kind's own and shared limits or, if it has none, its queue's.
create or replace function _throttle_limits(queue_name text, kind_name text, length interval)
returns void
language sql as $$
    insert into _gate_hold (gate_id, until)
    select id, clock_timestamp() + least(length, '1 hour')
    from _limits_of(queue_name, array[kind_name])
    order by scope = 'queue' fetch first 1 row with ties
    on conflict do nothing
$$;

-- Frees the permits of attempts that have ended, and tells the breaker how they went. Those of
-- `unclaimed` are about to start.
create or replace function _sweep_permits(g _gate, s _gate_state, queue_name text, unclaimed uuid[])
returns _gate_state
language plpgsql as $$
declare
    ended record;
begin
    with freed as (
        delete from _permit p
        where p.gate_id = g.id and p.attempt_id <> all(unclaimed)
            and (select l.attempt_id from _live l where l.id = p.task_id)
                is distinct from p.attempt_id
            and (select true from _cancel_request c where c.task_id = p.task_id limit 1) is null
        returning case when g.has_breaker then coalesce(
            (select a.outcome from _attempt a where a.id = p.attempt_id),
            (select f.state from _finished f
                where f.id = p.task_id and f.attempt_id = p.attempt_id)) end as outcome
    )
    select count(*) filter (where outcome = 'succeeded') as succeeded,
        count(*) filter (where outcome in ('retried', 'dead')) as failed
    into ended from freed;
    s.permits := (select count(*) from _permit where gate_id = g.id);
    if g.has_breaker then
        s.breaker := _step_breaker(s.breaker, ended.succeeded, ended.failed, clock_timestamp(),
            case when (s.breaker).state = 'recovering' then _slots(queue_name) end);
    end if;
    return s;
end $$;

-- A worker that frees a permit takes it again at once, which would starve other workers' ready
-- sets. So a ready set that keeps asking gets the next permit after a quarter of a second.
create or replace function _pass_permit_fairly(
    inout s _gate_state, inout room integer, ready_set text
)
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    patience constant interval := '250 ms';
begin
    if s.waiter_asked_at < moment - patience or room > 0 and s.waiter = ready_set then
        s.waiter := null;
    end if;
    if room <= 0 and s.waiter is null then
        s.waiter := ready_set;
        s.waiter_since := moment;
    end if;
    if s.waiter = ready_set then
        s.waiter_asked_at := moment;
    elsif s.waiter is not null and s.waiter_since < moment - patience then
        room := 0;
    end if;
end $$;

-- How many of a ready set's tasks its limits let start, and the seconds until it is worth asking
-- again. With room, the caller holds the limits' locks.
create or replace function _allowance(
    queue_name text, kind_name text, unclaimed uuid[], inout room integer,
    out pause double precision
)
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    g _gate;
    s _gate_state;
    max_running integer;
    share record;
begin
    pause := 0;
    for g in select * from _limits_of(queue_name, array[kind_name]) order by id loop
        pause := greatest(pause, case when g.paused_at is not null then 1
            else date_part('epoch', _throttled_until(g.id) - moment) end);
        if g.paused_at is not null or _throttled_until(g.id) is not null then
            room := 0;
        end if;
    end loop;

    for g in select * from _limits_of(queue_name, array[kind_name]) order by id loop
        exit when room = 0;
        select * into s from _gate_state where gate_id = g.id for update skip locked;
        if not found then
            room := 0;
            pause := 0.002;
            return;
        end if;
        moment := clock_timestamp();
        if g.has_breaker or s.permits + room > g.concurrency or _limits_tenants(g) then
            s := _sweep_permits(g, s, queue_name, unclaimed);
        end if;
        max_running := least(g.concurrency, case when g.has_breaker then (s.breaker).slots end);
        if max_running - s.permits <= room or s.waiter is not null then
            share := _pass_permit_fairly(
                s, least(room, max_running - s.permits), queue_name || ' ' || kind_name);
            s := share.s;
            room := greatest(share.room, 0);
            pause := greatest(pause, 0.02, date_part('epoch', case when max_running = 0
                then (s.breaker).since + (s.breaker).cooldown - moment end));
        end if;
        if g.rate is not null then
            -- Workers ask now and then, so a tenth of a second is made up for.
            s.tokens := least(s.tokens + g.rate * greatest(
                date_part('epoch', moment - s.tokens_at), 0), coalesce(g.burst, 1) + g.rate / 10);
            if s.tokens < room + 1 then
                room := floor(s.tokens);
                pause := greatest(pause, 0.02, (room + 1 - s.tokens) / g.rate);
            end if;
        end if;
        update _gate_state
        set tokens = s.tokens, tokens_at = moment, permits = s.permits, breaker = s.breaker,
            waiter = s.waiter, waiter_since = s.waiter_since, waiter_asked_at = s.waiter_asked_at
        where gate_id = g.id;
    end loop;
end $$;

-- Charges limits for the tasks of one kind among those `taken`, and returns how many there are.
create or replace function _take_permits(
    queue_name text, kind_name text, taken _choice[], spare_ids uuid[]
) returns integer
language plpgsql as $$
declare
    g _gate;
    needs_permits boolean;
    task_ids uuid[];
    attempt_ids uuid[];
    tenants text[];
begin
    select array_agg(c.task_id), array_agg(spare_ids[c.ordinality]), array_agg(c.tenant)
    into task_ids, attempt_ids, tenants
    from unnest(taken) with ordinality c where c.kind = kind_name;
    if task_ids is null then
        return 0;
    end if;
    for g in select * from _limits_of(queue_name, array[kind_name]) order by id loop
        needs_permits := g.concurrency is not null or g.has_breaker or _limits_tenants(g);
        update _gate_state set
            tokens = greatest(tokens - cardinality(task_ids), 0),
            permits = case when needs_permits then permits + cardinality(task_ids) else 0 end
        where gate_id = g.id;
        if needs_permits then
            insert into _permit (gate_id, task_id, attempt_id, tenant)
            select g.id, * from unnest(task_ids, attempt_ids, tenants);
        end if;
        if _limits_tenants(g) then
            perform _charge_tenant_rates(g, tenants);
        end if;
    end loop;
    return cardinality(task_ids);
end $$;

-- Why a pending task has not started, as the end of a sentence that begins "It waits".

create or replace function _why_limited(l _live) returns text language plpgsql as $$
declare
    g _gate;
    named text;
    tenant_name text := coalesce(l.tenant, '');
    running bigint;
    own_running bigint;
begin
    for g in select own.* from _limits_of(l.queue, array[l.kind]) k, _for_tenant(k, tenant_name) own
        order by own.paused_at, own.id
    loop
        named := format('the %s %s', g.scope, g.name);
        select count(*), count(*) filter (where p.tenant = tenant_name) into running, own_running
        from _permit p
        where p.gate_id = g.id
            and p.attempt_id = (select attempt_id from _live where id = p.task_id);
        if g.paused_at is not null then
            return format('since %s is paused', named);
        elsif _throttled_until(g.id) is not null then
            return format('since a throttled handler holds %s', named);
        elsif g.has_breaker
            and (select (breaker).state = 'open' from _gate_state where gate_id = g.id)
        then
            return format('since the breaker of %s is open', named);
        elsif own_running >= g.tenant_concurrency then
            return format('since its tenant runs %s at once, its limit in %s', own_running, named);
        elsif g.tenant_rate is not null and _next_start(g.id, tenant_name) > now() then
            return format('for its tenant''s rate in %s', named);
        elsif running >= g.concurrency then
            return format('since %s runs %s at once, which is its limit', named, running);
        elsif g.rate is not null
            and (select tokens + g.rate * date_part('epoch', now() - tokens_at) < 2
                from _gate_state where gate_id = g.id)
        then
            return format('for the rate of %s', named);
        end if;
    end loop;
    return null;
end $$;

create or replace function _why_waiting(task uuid) returns text
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    l _live;
    held_until timestamptz;
    kinds text[];
    first_priority integer;
begin
    select * into l from _live where id = task and attempt_id is null;
    if not found then
        return null;
    end if;
    held_until := (select max(until) from _tenant_holds(coalesce(l.tenant, ''), l.kind) until);
    kinds := array(select distinct unnest(w.kinds) from _working() w where l.queue = any(w.queues));
    first_priority := (
        select min((
            select min(priority) from _ready_set
            where queue = l.queue and kind = k.kind and is_ready))
        from unnest(kinds) k (kind));
    return coalesce(
        case
            when _is_waiting(l) then _describe_wait(l)
            when l.available_at > now() and l.attempt > l.forgiven
                then 'for its next attempt''s time'
            when l.available_at > now() then 'for its time'
            when l.awaits_turn then 'for an earlier task with its ordering key'
            when _may_run(l.follows) then 'for the earlier task of its debounced key'
            when (select paused_at is not null from _queue where name = l.queue)
                then 'since its queue is paused'
            when held_until = 'infinity' then 'since its tenant is paused'
            when held_until is not null then 'since a throttled handler holds its tenant'
        end,
        _why_limited(l),
        case
            when kinds = '{}' then 'since no worker serves its queue'
            when l.kind <> all(kinds) then 'since no worker on its queue has a handler for its kind'
            when (l.shard).worker is not null then format('for the worker %s', (l.shard).worker)
            when first_priority < l.priority
                then format('behind tasks of priority %s', first_priority)
            when not _is_ranked(l.tenant, l.priority) and not exists (select from _living_relays())
                then 'since no relay is running'
            when l.tenant is not null then 'for a free slot, and for its tenant''s turn'
            else 'for a free slot'
        end);
end $$;

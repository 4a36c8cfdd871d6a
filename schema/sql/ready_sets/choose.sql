-- Who goes next.

-- The kinds that have a ready set for this worker. A kind with no history is guessed to lie in the
-- middle of the others.
create or replace function _offers(
    taker _worker, queue_name text, limited_kinds text[], shortest_first boolean
) returns _offer[] language sql as $$
    select array(
        select (k.kind, e.estimate,
            -- So a kind under a limit takes turns with the others, and neither side starves.
            case when k.kind = any(limited_kinds) and not shortest_first then random() else 0.5 end,
            -- A task gives way to shorter ones for twenty times its run time, and no longer.
            interval '1 second' * case when shortest_first then least(20 * e.estimate, 3600)
                else 0 end
        )::_offer
        from unnest(taker.kinds) k (kind), lateral (
            select coalesce(
                (select seconds from _run_time where queue = queue_name and kind = k.kind),
                (select exp(avg(ln(seconds))) from _run_time where queue = queue_name),
                0.1) as estimate
            from _ready_set s
            where s.queue = queue_name and s.kind = k.kind and s.is_ready
                and s.worker in ('', taker.name)
            limit 1
        ) e)
$$;

-- Up to `wanted` entries, in the order in which they should start. It changes nothing.
--
-- Only the first priority that has a ready set counts. Its tenants go by their usage, the least
-- first, and only those within one turn of the least. Each gets one turn: as many of its tasks as
-- are expected to run for that long, and at least one. A turn is an eighth of the sync's work, so
-- that a few calls fill it.
--
-- It reads the head of one index for each kind, and only the tenants that it returns. So its cost
-- depends neither on the number of tenants nor on their backlogs.
create or replace function _choose(
    queue_name text, taker text, offers _offer[], clocks double precision[], wanted integer,
    sync_size integer
) returns setof _choice language plpgsql stable as $$
declare
    moment timestamptz := clock_timestamp();
    -- A tenant whose kind was held back has fallen behind. It may catch up by this many seconds.
    max_credit constant double precision := 1;
    head record;
begin
    select first.tenant, first.priority, clocks[first.priority] - max_credit as least_usage,
        greatest(first.usage, clocks[first.priority] - max_credit) as usage,
        greatest(0.01, coalesce(first.estimate, k.estimate) * sync_size / 8) as turn
    into head
    from unnest(offers) k, lateral (
        select s.tenant, s.priority, s.usage, s.estimate from _ready_set s
        where s.queue = queue_name and s.kind = k.kind and s.is_ready and s.worker in ('', taker)
        order by s.priority, s.usage limit 1
    ) first
    order by first.priority, first.usage limit 1;
    if not found then
        return;
    end if;
    -- A tenant that has no rival needs no turns.
    perform from unnest(offers) k, lateral (
        select from _ready_set s
        where s.queue = queue_name and s.kind = k.kind and s.is_ready and s.priority = head.priority
            and s.tenant <> head.tenant
        limit 1) rival
    limit 1;
    if not found then
        head.turn := 'infinity';
    end if;

    return query
    select t.tenant, head.priority, greatest(t.usage, head.least_usage), turn.kind, turn.row_id,
        turn.task_id, turn.dispatch, turn.estimate
    from (
        select next.tenant, min(next.usage) as usage
        from unnest(offers) k, lateral (
            select s.tenant, s.usage from _ready_set s
            where s.queue = queue_name and s.kind = k.kind and s.is_ready
                and s.worker in ('', taker) and s.priority = head.priority
                and s.usage < head.usage + head.turn
            order by s.usage limit wanted
        ) next
        group by next.tenant order by 2 offset 0
    ) t
    left join lateral (
        select * from (
            select s.kind, e.row_id, e.task_id, e.dispatch, s.estimate,
                sum(s.estimate) over (
                    order by s.rank, e.since + s.lag, e.task_id
                    rows between unbounded preceding and 1 preceding) as earlier
            from (
                select own.kind, own.worker, coalesce(own.estimate, k.estimate) as estimate,
                    k.rank, k.lag
                from unnest(offers) k, lateral (
                    select * from _ready_set r
                    where (r.tenant, r.queue, r.priority, r.kind)
                        = (t.tenant, queue_name, head.priority, k.kind)
                        -- As a plain condition, it would let the planner walk all ready sets.
                        and r.is_ready is not false and r.worker || '' in ('', taker)
                    offset 0
                ) own
                where not exists (select from _tenant_holds(t.tenant, own.kind) offset 0) offset 0
            ) s, lateral (
                select h.ctid as row_id, h.task_id, h.dispatch, h.since from _held h
                where (h.queue, h.kind, h.priority, h.tenant, h.worker)
                    = (queue_name, s.kind, head.priority, t.tenant, s.worker) and h.since <= moment
                order by h.since, h.task_id limit least(wanted, ceil(head.turn / s.estimate))
            ) e
        ) merged
        where (earlier >= head.turn) is not true
    ) turn on true
    limit wanted;
end $$;

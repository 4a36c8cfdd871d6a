-- A task under a limit gives up its ticket and joins a ready set in PostgreSQL, from which workers
-- take it. So it passes through the broker once, and holds up no other kind there.

-- Puts the entries of limited kinds in a ready set. Returns the indexes of the others, and of those
-- that another transaction holds.
create or replace function _join_ready_sets(
    task_ids uuid[], dispatches bigint[], limited_kinds text[], out unlimited integer[],
    out busy integer[]
)
language plpgsql as $$
begin
    with entry as (
        select t.index::integer, limited.id is not null as is_limited, locked.*
        from unnest(task_ids, dispatches) with ordinality t (id, dispatch, index)
        left join lateral (
            select id from _live
            where id = t.id and dispatch = t.dispatch and attempt_id is null and not awaits_turn
                and kind = any(limited_kinds)
            offset 0
        ) limited on true
        left join lateral (
            select queue, kind, available_at, id, dispatch, (shard).worker from _live
            where id = limited.id and dispatch = t.dispatch and attempt_id is null
            for update skip locked
        ) locked on true
    ), held as (
        insert into _held (queue, kind, since, task_id, dispatch, worker)
        select queue, kind, available_at, id, dispatch, worker from entry where id is not null
        on conflict do nothing
    )
    select coalesce(array_agg(index) filter (where not is_limited), '{}'),
        array_agg(index) filter (where is_limited and id is null)
    into unlimited, busy from entry;
end $$;

-- Takes back the entries of a bundle that a worker had no slot for. New tickets would send them to
-- the end of the queue, so they wait in a ready set, which workers serve first.
create or replace function _hand_back_in_order(lease_id uuid, task_ids uuid[], dispatches bigint[])
returns void language plpgsql as $$
declare
    sorted record := _join_ready_sets(
        task_ids, dispatches, (select kinds from _worker where id = lease_id));
    others integer[] := sorted.unlimited || sorted.busy;
begin
    perform _hand_back(
        array(select task_ids[index] from unnest(others) index),
        array(select dispatches[index] from unnest(others) index), '0');
end $$;

-- The kinds that have a ready set in a queue, with one index probe for each.
create or replace function _ready_sets(queue_name text) returns setof text
language sql stable as $$
    with recursive ready (kind) as (
        select min(kind) from _held where queue = queue_name
        union all
        select (select min(kind) from _held where queue = queue_name and kind > ready.kind)
        from ready where kind is not null
    )
    select kind from ready where kind is not null
$$;

-- Locks the first tasks of a ready set and removes them from it, along with stale entries on the
-- way.
create or replace function _leave_ready_set(
    taker text, queue_name text, kind_name text, wanted integer, taken integer, room _room,
    out task_ids uuid[], out dispatches bigint[], out has_more boolean
)
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    entry record;
    gone tid[];
    fits boolean;
begin
    task_ids := '{}';
    dispatches := '{}';
    for entry in
        select ctid, task_id, dispatch from _held
        where queue = queue_name and kind = kind_name and since <= moment
            and (worker <> taker) is not true
        order by since, task_id limit wanted + 1000
    loop
        select taken + cardinality(task_ids) < room.slots
            or _may_wait(l, taken + cardinality(task_ids) + 1, room)
        into fits from _live l
        where id = entry.task_id and dispatch = entry.dispatch and attempt_id is null
            and (expires_at is null or expires_at > moment)
        for update skip locked;
        if found then
            exit when not fits;
            task_ids := task_ids || entry.task_id;
            dispatches := dispatches || entry.dispatch;
        elsif exists (select from _live
            where id = entry.task_id and dispatch = entry.dispatch and attempt_id is null
            and (expires_at is null or expires_at > moment))
        then
            continue;
        end if;
        gone := gone || entry.ctid;
        exit when cardinality(task_ids) = wanted;
    end loop;
    delete from _held where ctid =
        any(array(select ctid from _held where ctid = any(gone) for update skip locked));
    has_more := exists (select from _held
        where queue = queue_name and kind = kind_name and (worker <> taker) is not true);
end $$;

-- Chooses up to one task for each attempt id from the ready sets that a worker can serve. `pause`
-- is the seconds until it should ask again, or null if those ready sets are empty.
create or replace function _take_from_ready_sets(
    worker _worker, queue_name text, attempt_ids uuid[], room _room, out task_ids uuid[],
    out dispatches bigint[], out pause double precision
)
language plpgsql as $$
declare
    kind_name text;
    wanted integer;
    allowed record;
    taken record;
    rest double precision;
begin
    task_ids := '{}';
    dispatches := '{}';
    -- In any order, so that kinds take turns at the slots and at a limit that they share.
    for kind_name in select * from _ready_sets(queue_name) ready where ready = any(worker.kinds)
        order by random() loop
        wanted := least(
            cardinality(attempt_ids),
            case when kind_name <> all(room.batch_kinds) then room.slots end
        ) - cardinality(task_ids);
        if wanted <= 0 then
            pause := 0;
            continue;
        end if;
        allowed := _allowance(queue_name, kind_name, attempt_ids[:cardinality(task_ids)], wanted);
        rest := allowed.pause;
        if allowed.room > 0 then
            taken := _leave_ready_set(
                worker.name, queue_name, kind_name, allowed.room, cardinality(task_ids), room);
            perform _take_permits(queue_name, kind_name, taken.task_ids,
                attempt_ids[cardinality(task_ids) + 1:cardinality(task_ids) + cardinality(
                    taken.task_ids)]);
            task_ids := task_ids || taken.task_ids;
            dispatches := dispatches || taken.dispatches;
            continue when not taken.has_more;
            if cardinality(taken.task_ids) < allowed.room then
                rest := 0.05;
            end if;
        else
            -- However many workers get nothing, together they ask about as often as one.
            rest := rest + least(rest, 0.02) * random()
                * 2 * (select count(*) from _working() w
                    where kind_name = any(w.kinds) and queue_name = any(w.queues));
        end if;
        pause := least(pause, rest, 1);
    end loop;
end $$;

-- `_claim` for a queue that has limits or ready sets. `spare_ids` has one attempt id for each free
-- slot. A last row, with the status 'ready_set', says that tasks went into or wait in a ready set.
-- It is 'handed_back' while they wait for nothing but a slot.
create or replace function _claim_under_limits(
    worker _worker, queue_name text, limited_kinds text[],
    task_ids uuid[], dispatches bigint[], attempt_ids uuid[], admitted boolean[], spare_ids uuid[],
    room _room
) returns table (attempt_id uuid, status text, task _live, pause double precision)
language plpgsql as $$
declare
    sorted record := _join_ready_sets(task_ids, dispatches, limited_kinds);
    has_joined boolean := cardinality(sorted.unlimited) < cardinality(task_ids);
    used integer;
    handout _handout;
    taken record;
    rest double precision := 0;
begin
    return query select attempt_ids[index], 'busy', null::_live, null::float8
        from unnest(sorted.busy) index;
    return query select claim.*, null::float8
    from (
        select array_agg(task_ids[index]) as ids, array_agg(dispatches[index]) as numbers,
            array_agg(attempt_ids[index]) as attempts, array_agg(admitted[index]) as admissions
        from unnest(sorted.unlimited) index having count(*) > 0
    ) e, _claim(worker, e.ids, e.numbers, e.attempts, e.admissions, room) claim;
    get diagnostics used = row_count;
    room.slots := greatest(room.slots - used, 0);
    room.ahead := 0;

    select * into handout from _handout h
    where h.lease_id = worker.id and h.queue = queue_name and h.attempt_ids[1] = spare_ids[1];
    if not found and cardinality(spare_ids) > used then
        taken := _take_from_ready_sets(
            worker, queue_name, spare_ids[:cardinality(spare_ids) - used], room);
        rest := taken.pause;
        if cardinality(taken.task_ids) > 0 then
            insert into _handout as h (lease_id, queue, task_ids, dispatches, attempt_ids)
            values (worker.id, queue_name, taken.task_ids, taken.dispatches,
                spare_ids[:cardinality(taken.task_ids)])
            on conflict (lease_id, queue) do update
            set task_ids = excluded.task_ids, dispatches = excluded.dispatches,
                attempt_ids = excluded.attempt_ids
            returning * into handout;
        end if;
    elsif not found and not has_joined then
        return;
    end if;

    if handout.task_ids is not null then
        -- The worker cannot know these beforehand, so it quarantines them once they are claimed.
        return query select claim.*, null::float8
            from _claim(worker, handout.task_ids, handout.dispatches, handout.attempt_ids,
                array_fill(true, array[cardinality(handout.task_ids)]), room) claim;
    end if;
    return query select null::uuid, case
            when rest = 0 and exists (
                select from _ready_sets(queue_name) ready
                where ready = any(worker.kinds) and ready <> all(limited_kinds)) then 'handed_back'
            when has_joined or rest is not null then 'ready_set'
            else 'no_ready_set'
        end,
 null::_live, rest;
end $$;

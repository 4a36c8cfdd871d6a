-- A sync's claims, in a queue that has limits or ready sets.

-- Removes chosen entries from their sets, and returns those whose task can start. It stops at one
-- that would have to wait for a slot and may not. `earlier` have been taken before.
create or replace function _leave_ready_sets(
    choices _choice[], earlier integer, room _room, limited_kinds text[],
    out taken _choice[], out needs_slot boolean
) language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    row_ids tid[];
    early _choice[];
begin
    with entry as materialized (
        select c.*, l.*
        from (select unnest(choices) as choice, generate_subscripts(choices, 1) as place) c
        left join lateral (
            select l.available_at <= moment as is_due,
                l.available_at > moment or earlier + c.place <= room.slots
                    or _may_wait(l, earlier + c.place, room)
                        and (l.kind = any(room.batch_kinds) or l.kind <> all(limited_kinds)) as fits
            from _live l
            where l.id = (c.choice).task_id and l.dispatch = (c.choice).dispatch
                and l.attempt_id is null
                and (l.expires_at is null or l.expires_at > moment)
            offset 0
        ) l on true
    ), cut as (
        select min(place) as place from entry where not fits
    )
    select array_agg((choice).row_id),
        coalesce(array_agg(choice order by place) filter (where is_due), '{}'),
        array_agg(choice) filter (where not is_due), (table cut) is not null
    into row_ids, taken, early, needs_slot
    from entry where (place >= (table cut)) is not true;

    delete from _held where ctid =
        any(array(select ctid from _held where ctid = any(row_ids) for update skip locked));
    if early is not null then
        perform _hand_back(array_agg(task_id), array_agg(dispatch), '0') from unnest(early);
    end if;
end $$;

-- Leaves out all but the first `most` choices that are of these kinds.
create or replace function _at_most(choices _choice[], kinds text[], most integer) returns _choice[]
language sql immutable as $$
    select array(
        select choice from (
            select choices[ordinality] as choice, ordinality, kind = any(kinds) as is_counted,
                count(*) filter (where kind = any(kinds)) over (order by ordinality) as so_far
            from unnest(choices) with ordinality
        ) c
        where (is_counted and so_far > most) is not true order by ordinality)
$$;

-- Chooses up to one task for each attempt id. `pause` is the seconds until the worker should ask
-- again, or null if its ready sets are empty.
create or replace function _take_from_ready_sets(
    taker _worker, queue_name text, offers _offer[], limited_kinds text[], attempt_ids uuid[],
    room _room, out taken _choice[], out pause double precision, out needs_slot boolean
) language plpgsql as $$
declare
    clocks double precision[] := _clocks(queue_name);
    wanted integer := cardinality(attempt_ids);
    choices _choice[];
    limited_kind text;
    allowed record;
    round record;
    permitted integer;
    slow_kinds text[] := array(
        select kind from unnest(offers)
        where estimate >= room.slow_seconds and room.kept_slots > 0);
    slow_slots integer := room.slots - room.kept_slots;
begin
    taken := '{}';
    needs_slot := false;
    for round_number in 1..32 loop
        if slow_kinds <> '{}' and slow_slots <= 0 then
            offers := array(select k from unnest(offers) k where kind <> all(slow_kinds));
            pause := least(pause, 0.02);
        end if;
        exit when wanted = 0 or needs_slot or offers = '{}';
        choices := array(select c from _choose(
            queue_name, taker.name, offers, clocks, wanted, cardinality(attempt_ids)) c);
        exit when choices = '{}';
        clocks[(choices[1]).priority] := greatest(
            clocks[(choices[1]).priority], (choices[1]).usage);

        if slow_kinds <> '{}' then
            choices := _at_most(choices, slow_kinds, slow_slots);
            slow_slots := slow_slots
                - (select count(*) from unnest(choices) where kind = any(slow_kinds));
        end if;
        -- Kinds may share a limit, so each round serves one of them.
        limited_kind := (select kind from unnest(choices) where kind = any(limited_kinds) limit 1);
        if limited_kind is not null then
            allowed := _allowance(
                queue_name, limited_kind, attempt_ids[:cardinality(taken)], wanted);
            choices := _within_limits(
                queue_name, choices, limited_kinds, limited_kind, allowed.room);
        end if;
        round := _leave_ready_sets(choices, cardinality(taken), room, limited_kinds);
        perform _charge_tenants(queue_name, choices, round.taken);
        if limited_kind is not null then
            permitted := _take_permits(
                queue_name, limited_kind, round.taken, attempt_ids[cardinality(taken) + 1:]);
            if permitted = allowed.room and (allowed.pause > 0 or permitted = 0) then
                offers := array(select k from unnest(offers) k where kind <> limited_kind);
                pause := least(
                    pause, _pause_for(queue_name, limited_kind, permitted, allowed.pause));
            end if;
        end if;
        taken := taken || round.taken;
        wanted := cardinality(attempt_ids) - cardinality(taken);
        needs_slot := round.needs_slot;
    end loop;

    if taken <> '{}' then
        insert into _queue_clock (queue, clocks) values (queue_name, clocks)
        on conflict (queue) do update set clocks = excluded.clocks;
    end if;
    pause := least(
        pause,
        (select 0 from unnest(offers) k, lateral (
            select from _ready_set s
            where s.queue = queue_name and s.kind = k.kind and s.is_ready
                and s.worker in ('', taker.name)
            limit 1) ready limit 1),
        (select greatest(0.002, date_part('epoch', wake_at - clock_timestamp())) from _ready_set
            where queue = queue_name and wake_at < now() + _wake_horizon()
            order by wake_at limit 1));
end $$;

-- However many workers get nothing from a limit, together they ask about as often as one.
create or replace function _pause_for(queue_name text, kind_name text, taken integer, pause float8)
returns double precision language sql as $$
    select least(1, pause + case when taken > 0 then 0 else least(pause, 0.02) * random() * 2 * (
        select count(*) from _working() w
        where kind_name = any(w.kinds) and queue_name = any(w.queues))
    end)
$$;

-- Whether a worker has a ready set that is ranked, or one that is not.
create or replace function _has_ready_set(
    taker _worker, queue_name text, kinds text[], ranked boolean)
returns boolean language sql stable as $$
    select exists (
        select from unnest(kinds) k (kind), lateral (
            select from _ready_set s
            where s.queue = queue_name and s.kind = k.kind and s.is_ready
                and s.worker in ('', taker.name)
                and case when ranked then _is_ranked(nullif(s.tenant, ''), s.priority) else true end
            limit 1) ready)
$$;

-- `_claim` for tickets and ready sets together. `spare_ids` has an attempt id for each task that
-- the worker has room for. A row without an attempt id says how to go on:
--   contested      ranked tasks wait, so tickets join the ready sets and compete with them
--   handed_back    tasks wait for nothing but a slot, and are older than any ticket
--   ready_set      tasks went into a ready set, or wait in one
--   no_ready_set   neither
--   needs_slot     beside one of those: the next task may not be claimed ahead
create or replace function _claim_with_ready_sets(
    taker _worker, queue_name text, limited_kinds text[], shortest_first boolean,
    task_ids uuid[], dispatches bigint[], attempt_ids uuid[], admitted boolean[], spare_ids uuid[],
    room _room
) returns table (
    attempt_id uuid, status text, task _live, pause double precision, estimate double precision
) language plpgsql as $$
declare
    is_contested boolean;
    joining_kinds text[];
    direct integer[];
    used integer := 0;
    handout _handout;
    chosen record;
    rest double precision := 0;
begin
    perform pg_advisory_xact_lock(_choice_lock(queue_name));
    perform _wake_ready_sets(queue_name);
    is_contested := shortest_first or _has_ready_set(taker, queue_name, taker.kinds, true);
    joining_kinds := case when is_contested then taker.kinds else limited_kinds end;

    direct := array(
        select t.index from unnest(task_ids, dispatches) with ordinality t (id, dispatch, index)
        where (select l.attempt_id is not null
                or l.kind <> all(joining_kinds) and not _is_ranked(l.tenant, l.priority)
            from _live l where l.id = t.id and l.dispatch = t.dispatch));
    if cardinality(direct) < cardinality(task_ids)
        and _enter_ready_sets(_dispatches(task_ids, dispatches), joining_kinds) <> '{}'
    then
        perform _wake_ready_sets(queue_name);
    end if;
    if direct <> '{}' then
        return query select claim.*, null::float8, null::float8
        from (
            select array_agg(task_ids[index]) as ids, array_agg(dispatches[index]) as numbers,
                array_agg(attempt_ids[index]) as attempts, array_agg(admitted[index]) as admissions
            from unnest(direct) index
        ) e, _claim(taker, e.ids, e.numbers, e.attempts, e.admissions, room) claim;
        get diagnostics used = row_count;
    end if;
    room.ahead := greatest(room.ahead - greatest(used - room.slots, 0), 0);
    room.slots := greatest(room.slots - used, 0);

    select * into handout from _handout h
    where h.lease_id = taker.id and h.queue = queue_name and h.attempt_ids[1] = spare_ids[1];
    if not found then
        if not shortest_first then
            room.kept_slots := 0;
        end if;
        chosen := _take_from_ready_sets(
            taker, queue_name, _offers(taker, queue_name, limited_kinds, shortest_first),
            limited_kinds, spare_ids[:cardinality(spare_ids) - used], room);
        rest := chosen.pause;
        if chosen.needs_slot then
            return query select null::uuid, 'needs_slot', null::_live, null::float8, null::float8;
        end if;
        if chosen.taken <> '{}' then
            insert into _handout (lease_id, queue, task_ids, dispatches, estimates, attempt_ids)
            select taker.id, queue_name, array_agg(c.task_id), array_agg(c.dispatch),
                array_agg(c.estimate), spare_ids[:count(*)]
            from unnest(chosen.taken) c
            on conflict (lease_id, queue) do update
            set task_ids = excluded.task_ids, dispatches = excluded.dispatches,
                estimates = excluded.estimates, attempt_ids = excluded.attempt_ids
            returning * into handout;
        end if;
    end if;
    if handout.task_ids is not null then
        return query select c.attempt_id, 'claimed', c.task, null::float8, c.estimate
            from _claim_chosen(taker, handout, room) c;
    end if;

    return query select null::uuid, case
            when is_contested then 'contested'
            when rest = 0 and _has_ready_set(taker, queue_name, array(
                select unnest(taker.kinds) except select unnest(limited_kinds)), false)
            then 'handed_back'
            when cardinality(direct) < cardinality(task_ids) or rest is not null then 'ready_set'
            else 'no_ready_set'
        end,
        null::_live, rest, null::float8;
end $$;

-- The worker cannot know these tasks beforehand, so it quarantines them once they are claimed.
create or replace function _claim_chosen(taker _worker, handout _handout, room _room)
returns table (attempt_id uuid, task _live, estimate double precision) language plpgsql as $$
declare
    claimed integer;
begin
    return query
    select c.attempt_id, c.task, e.estimate
    from _claim(
        taker, handout.task_ids, handout.dispatches, handout.attempt_ids,
        array_fill(true, array[cardinality(handout.task_ids)]), room, is_chosen => true) c
    join unnest(handout.attempt_ids, handout.estimates) e (attempt_id, estimate)
        on e.attempt_id = c.attempt_id
    where c.status = 'claimed';
    get diagnostics claimed = row_count;
    -- The others have left their sets, and no worker will ask for them again.
    if claimed < cardinality(handout.task_ids) then
        perform _hand_back(handout.task_ids, handout.dispatches, '0');
    end if;
end $$;

-- Sends pending tasks anew for tickets that a worker will not use. A locked row cannot change, so
-- it gets the same ticket again, a second later.
create or replace function _hand_back(task_ids uuid[], dispatches bigint[], delay interval)
returns void
language plpgsql as $$
declare
    resent _dispatch[];
begin
    with locked as (
        select row_id from unnest(task_ids, dispatches) t (id, dispatch), lateral (
            select l.ctid as row_id from _live l
            where l.id = t.id and l.dispatch = t.dispatch and l.attempt_id is null
            for update skip locked
        ) pending
    ), raised as (
        update _live l set dispatch = l.dispatch + 1 from locked where l.ctid = locked.row_id
        returning _dispatch_of(l, not_before => clock_timestamp() + delay) as sent
    )
    select array_agg(sent) into resent from raised;
    perform _send(resent || array(
        select waiting.sent from unnest(task_ids, dispatches) t (id, dispatch), lateral (
            select _dispatch_of(l, not_before => clock_timestamp() + interval '1 second') as sent
            from _live l where l.id = t.id and l.dispatch = t.dispatch and l.attempt_id is null
            offset 0
        ) waiting));
end $$;

-- Whether a task may be claimed at a position beyond the free slots. If its worker dies, such an
-- attempt is not charged and the task runs again, which a last attempt must not.
create or replace function _may_wait(l _live, place bigint, room _room) returns boolean
language sql stable as $$
    select not l.needs_slot and l.losses = 0
        and (l.kind = any(room.batch_kinds)
            or place <= room.slots + room.ahead and l.attempt - l.forgiven + 1 < l.max_attempts
                and l.ordering_key is null
                and (l.expires_at is null or l.expires_at > now() + interval '10 seconds'))
        -- A compressed payload is opened only if it might fit.
        and pg_column_size(l.payload) <= room.max_bytes
        and (pg_column_compression(l.payload) is null
            or octet_length(l.payload::text) <= room.max_bytes)
$$;

-- Starts an attempt for each ticket entry that is current and due. Repeating a call with the
-- same attempt ids gives the same tasks and charges nothing more. The statuses are:
--   claimed           the attempt has started
--   busy              another transaction holds the row; ask again
--   needs_slot        it may not wait; ask again when a slot is free
--   quarantine        it was lost twice; ask again as `admitted` once it may run here
-- Entries that are stale, early, expired, behind a running task or for another worker are dealt
-- with here, and get no status. Neither does the ticket of a ranked task, which is only a wake-up.
create or replace function _claim(
    worker _worker, task_ids uuid[], dispatches bigint[], attempt_ids uuid[], admitted boolean[],
    -- The default is for a sync of release 1 that is under way during the upgrade.
    room _room default (2147483647, 0, 0, '{}', null, 0)::_room, is_chosen boolean default false
) returns table (attempt_id uuid, status text, task _live)
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    claimed integer;
    entry record;
    early_ids uuid[];
    early_dispatches bigint[];
    expired _transition[];
    row_id tid;
begin
    return query
    with locked as (
        select ready.row_id, t.attempt_id, t.place
        from unnest(task_ids, dispatches, attempt_ids, admitted) with ordinality t (
            id, dispatch, attempt_id, admitted, place), lateral (
            select l.ctid as row_id from _live l
            where l.id = t.id and l.dispatch = t.dispatch and l.attempt_id is null
                and not l.awaits_turn and (is_chosen or not _is_ranked(l.tenant, l.priority))
                and l.available_at <= moment and (l.expires_at is null or l.expires_at > moment)
                and (l.losses < 2 or t.admitted) and ((l.shard).worker <> worker.name) is not true
                and (l.follows is null or not _may_run(l.follows))
                and (t.place <= room.slots or _may_wait(l, t.place, room))
            for update skip locked) ready
    ), started as (
        update _live l set
            attempt_id = locked.attempt_id, attempt = least(l.attempt, 2147483646) + 1,
            worker_id = worker.id, worker_name = worker.name, started_at = moment,
            is_ahead = locked.place > room.slots
                or l.kind = any(room.batch_kinds) and not l.needs_slot and l.losses = 0
        from locked where l.ctid = locked.row_id
        returning l as task
    ), recorded as (
        -- Most attempts have ended by then, so the rescuer reads each entry once.
        insert into _claim_batch (check_at, worker_id, task_ids, attempt_ids)
        select moment + interval '1 second', worker.id, array_agg((s.task).id),
            array_agg((s.task).attempt_id)
        from started s having count(*) > 0
    )
    select (s.task).attempt_id, 'claimed', s.task from started s;

    get diagnostics claimed = row_count;
    if claimed = cardinality(task_ids) then
        return;
    end if;

    -- Why the other entries were not claimed. One that started before this `moment` was claimed
    -- by an earlier try of the same sync.
    for entry in
        select t.attempt_id, t.admitted, t.place, current.task
        from unnest(task_ids, dispatches, attempt_ids, admitted) with ordinality t (
            id, dispatch, attempt_id, admitted, place), lateral (
            select l as task from _live l
            where l.id = t.id and l.dispatch = t.dispatch and not l.awaits_turn
                and (is_chosen or not _is_ranked(l.tenant, l.priority))
                and (l.attempt_id is null
                    or (l.attempt_id = t.attempt_id and l.started_at <> moment))
            offset 0
        ) current
    loop
        attempt_id := entry.attempt_id;
        task := entry.task;
        if task.attempt_id is not null then
            status := 'claimed';
            return next;
            continue;
        elsif task.expires_at <= moment then
            select l.ctid into row_id from _live l
            where l.id = task.id and l.dispatch = task.dispatch and l.attempt_id is null
            for update skip locked;
            if found then
                expired := expired || _expiry_of(row_id);
                continue;
            end if;
            status := 'busy';
        elsif task.available_at > moment then
            early_ids := early_ids || task.id;
            early_dispatches := early_dispatches || task.dispatch;
            continue;
        elsif _may_run(task.follows) then
            if not _supersede(task.follows) then
                perform _hand_back(array[task.id], array[task.dispatch], '250 ms');
                continue;
            end if;
            status := 'busy';
        elsif (task.shard).worker <> worker.name then
            perform _enter_ready_sets(array[_dispatch_of(task)]);
            continue;
        elsif entry.place > room.slots then
            status := 'needs_slot';
        elsif task.losses < 2 or entry.admitted then
            status := 'busy';
        else
            status := 'quarantine';
        end if;
        task := null;
        return next;
    end loop;

    if early_ids is not null then
        perform _hand_back(early_ids, early_dispatches, '0');
    end if;
    if expired is not null then
        perform _archive(expired);
    end if;
end $$;

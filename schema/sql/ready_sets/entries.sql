-- A task waits in a ready set if it has a tenant or a priority, is under a limit, or belongs to a
-- queue that runs the shortest first. There is a set for each queue, priority, tenant and kind.
--
-- Adding entries takes no lock, since an application's transaction may do it. It leaves a notice
-- instead, on which the next sync marks the set ready.

-- Such a task gets no ticket of its own, so nothing in the broker can be ahead of it.
create or replace function _is_ranked(tenant text, priority integer) returns boolean
language sql immutable as $$
    select tenant is not null or priority <> 3
$$;

-- Adds the tasks that are pending and of these kinds, or of any. Returns the new entries.
create or replace function _enter_ready_sets(dispatches _dispatch[], kinds text[] default null)
returns _dispatch[] language plpgsql as $$
declare
    entered _dispatch[];
    notices _notice[];
    due_sets text;
begin
    with entry as (
        insert into _held (queue, kind, priority, tenant, worker, since, task_id, dispatch)
        select l.queue, l.kind, l.priority, coalesce(l.tenant, ''), coalesce((l.shard).worker, ''),
            coalesce(d.deliver_at, l.available_at), l.id, l.dispatch
        from unnest(dispatches) d, lateral (
            select * from _live
            where id = d.task_id and dispatch = d.dispatch and attempt_id is null
                and not awaits_turn and (kinds is null or kind = any(kinds))
                -- A ticket's entry has no time. That of a ranked task is only a wake-up.
                and (d.deliver_at is not null or not _is_ranked(tenant, priority))
            offset 0
        ) l
        on conflict do nothing
        returning *
    )
    select array(select (task_id, dispatch, queue, since, null)::_dispatch from entry),
        array(select (min(since), priority, queue, tenant, kind, worker)::_notice from entry
            group by priority, queue, tenant, kind, worker)
    into entered, notices;

    -- A transaction that enqueues in a loop leaves one notice, not one for each task.
    if cardinality(notices) = 1 and (notices[1]).since <= clock_timestamp() then
        notices[1].since := now();
        due_sets := notices::text;
        if current_setting('postrider.noticed', true) = due_sets then
            return entered;
        end if;
        perform set_config('postrider.noticed', due_sets, true);
    end if;
    insert into _notice (since, priority, queue, tenant, kind, worker)
    select * from unnest(notices);
    return entered;
end $$;

-- For ticket entries, which name no queue or time.
create or replace function _dispatches(task_ids uuid[], dispatches bigint[]) returns _dispatch[]
language sql immutable as $$
    select array(
        select (id, dispatch, null, null, null)::_dispatch
        from unnest(task_ids, dispatches) t (id, dispatch))
$$;

-- How far ahead a worker keeps time for a ready set. It hears of later ones as it renews its lease.
create or replace function _wake_horizon() returns interval
language sql immutable as $$
    select interval '2 seconds'
$$;

-- Busy workers find new entries at their next sync. For idle ones, a few of the entries get a
-- ticket. A transaction sends a hundred of these at most, unless it has more workers to wake.
create or replace function _wake_workers(entered _dispatch[]) returns void
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    sent integer := coalesce(nullif(current_setting('postrider.wake_ups', true), ''), '0');
    workers integer := 1;
    added integer;
begin
    if sent >= 100 then
        return;
    elsif cardinality(entered) > 1 then
        workers := greatest((select count(*) from _working()), 1);
    end if;
    insert into _outbox (publish_at, deliver_at, dispatch, task_id, queue)
    select moment, moment, dispatch, task_id, queue
    from (
        select *, row_number() over (partition by queue) as place from unnest(entered)
        where deliver_at < moment + _wake_horizon()
    ) numbered
    where place <= workers;
    get diagnostics added = row_count;
    if added > 0 then
        perform set_config('postrider.wake_ups', (sent + added)::text, true), _wake_relays('tasks');
    end if;
end $$;

-- Marks the sets ready that have gained entries or slept long enough. The caller holds the choice
-- lock. A tenant that was idle starts level with the others: it keeps a debt, but no credit.
create or replace function _wake_ready_sets(queue_name text) returns void
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    clocks double precision[] := _clocks(queue_name);
    batch constant integer := 20000;
begin
    if (select true from _notice where queue = queue_name limit 1) then
        with taken as (
            delete from _notice where ctid =
                any(array(select ctid from _notice where queue = queue_name limit batch))
            returning *
        )
        insert into _ready_set as s (
            queue, tenant, priority, kind, worker, is_ready, wake_at, touched_at, usage)
        select queue_name, n.tenant, n.priority, n.kind, n.worker, min(n.since) <= moment,
            case when min(n.since) > moment then min(n.since) end, moment,
            greatest(clocks[n.priority], (
                select max(usage) from _ready_set
                where (tenant, queue, priority) = (n.tenant, queue_name, n.priority)))
        from taken n group by n.tenant, n.priority, n.kind, n.worker
        on conflict (tenant, queue, priority, kind, worker) do update set
            is_ready = excluded.is_ready, usage = excluded.usage,
            wake_at = case when not excluded.is_ready then least(s.wake_at, excluded.wake_at) end
        where not s.is_ready;
    end if;
    update _ready_set set is_ready = true, wake_at = null, usage = greatest(usage, clocks[priority])
    where ctid = any(array(
        select ctid from _ready_set where queue = queue_name and wake_at <= moment limit batch));
end $$;

create or replace function _clocks(queue_name text) returns double precision[]
language plpgsql stable as $$
begin
    return coalesce((select clocks from _queue_clock where queue = queue_name), '{0,0,0,0,0}');
end $$;

-- Whether a worker has reason to choose from a queue's ready sets, now or soon.
create or replace function _has_ready_sets(taker _worker, queue_name text) returns boolean
language plpgsql stable as $$
begin
    return coalesce(
        (select true from _notice where queue = queue_name limit 1),
        (select true from _ready_set
            where queue = queue_name and wake_at < now() + _wake_horizon() limit 1),
        (select true from unnest(taker.kinds) k (kind), lateral (
            select from _ready_set s
            where s.queue = queue_name and s.kind = k.kind and s.is_ready
                and s.worker in ('', taker.name)
            limit 1) ready limit 1),
        false);
end $$;

-- Takes back the entries of a bundle that a worker had no slot for. New tickets would send them to
-- the end of the queue, so they wait in a ready set, which workers serve first.
create or replace function _hand_back_in_order(lease_id uuid, task_ids uuid[], dispatches bigint[])
returns void language plpgsql as $$
declare
    known_kinds text[] := coalesce((select kinds from _worker where id = lease_id), '{}');
begin
    perform _wake_workers(_enter_ready_sets(_dispatches(task_ids, dispatches), known_kinds));
    -- No worker might ever choose a kind that this one does not know.
    perform _hand_back(array_agg(t.id), array_agg(t.dispatch), '0')
    from unnest(task_ids, dispatches) t (id, dispatch)
    where (select kind <> all(known_kinds) and not _is_ranked(tenant, priority)
        from _live where id = t.id)
    having count(*) > 0;
end $$;

-- Bounds what queues without a worker, and tenants that have left, leave behind.
create or replace function _prune_ready_sets(batch integer) returns boolean
language plpgsql as $$
declare
    queue_name text := (select min(queue) from _notice);
    pruned integer;
begin
    while queue_name is not null loop
        if _slots(queue_name) = 0 and pg_try_advisory_xact_lock(_choice_lock(queue_name)) then
            perform _wake_ready_sets(queue_name);
        end if;
        queue_name := (select min(queue) from _notice where queue > queue_name);
    end loop;
    delete from _ready_set where ctid = any(array(
        select ctid from _ready_set
        where not is_ready and wake_at is null and touched_at < now() - interval '1 hour'
        limit batch for update skip locked));
    get diagnostics pruned = row_count;
    return pruned = batch;
end $$;

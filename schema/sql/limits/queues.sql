create or replace function _expect_queue(queue_name text) returns void
language plpgsql as $$
begin
    perform _refuse(_name_problem('queue', queue_name));
    insert into _queue (name) values (queue_name) on conflict do nothing;
end $$;

-- Sets the columns that `changes` names. A null is the default.
create or replace function _set_queue(queue_name text, changes jsonb) returns void
language plpgsql security definer set search_path = postrider, pg_temp as $$
begin
    perform _expect_queue(queue_name);
    update _queue q set (bundle, has_own_bundle, worker_concurrency, max_backlog, shortest_first)
        = (
        select coalesce(bundle, 1),
            coalesce(jsonb_typeof(changes -> 'bundle') = 'number', q.has_own_bundle),
            worker_concurrency, max_backlog, shortest_first is true
        from jsonb_populate_record(q, changes))
    where name = queue_name;
    if changes -> 'shortest_first' = 'true' then
        perform _recall_run_times(queue_name);
    end if;
    if changes ? 'max_backlog' then
        perform _enforce_caps();
    end if;
end $$;

create or replace function _set_paused(queue_name text, is_paused boolean) returns void
language plpgsql security definer set search_path = postrider, pg_temp as $$
begin
    perform _expect_queue(queue_name);
    update _queue set paused_at = case when is_paused
        then coalesce(paused_at, clock_timestamp()) end
    where name = queue_name;
end $$;

-- The slots that workers give a queue.
create or replace function _slots(queue_name text) returns bigint
language sql stable as $$
    select coalesce(sum(w.slots[array_position(w.queues, queue_name)]), 0) from _working() w
$$;

-- Queues that a worker has consumed or an operator has set, with the workers on each now.
create or replace function _list_queues() returns table (
    name text, bundle integer, paused_at timestamptz, workers bigint, slots bigint,
    worker_concurrency integer, global_concurrency integer, rate double precision, burst integer,
    max_backlog integer, is_full boolean, announce_dead boolean, bundle_auto boolean,
    shortest_first boolean,
    tenant_concurrency integer, tenant_rate double precision, tenant_overrides jsonb
)
language sql stable security definer set search_path = postrider, pg_temp as $$
    select q.name, q.bundle, q.paused_at,
        (select count(*) from _working() w where q.name = any(w.queues)), _slots(q.name),
        q.worker_concurrency, g.concurrency, g.rate, g.burst, q.max_backlog,
        exists (select from _full_queue f where f.name = q.name), g.announces_dead is true,
        not q.has_own_bundle, q.shortest_first, g.tenant_concurrency, g.tenant_rate,
        coalesce(g.tenant_overrides, '{}')
    from _queue q left join _gate g on g.scope = 'queue' and g.name = q.name order by q.name
$$;

-- Forgets a queue that has no unfinished task and no worker. Returns whether it was known.
create or replace function _remove_queue(queue_name text) returns boolean
language plpgsql security definer set search_path = postrider, pg_temp
set enable_seqscan = on set jit = off as $$
declare
    obstacle text;
    was_known boolean;
begin
    -- One statement, so that it deletes nothing of a task that is enqueued meanwhile.
    with usage as (
        select coalesce(
            (select format('it has %s unfinished tasks; cancel them, or let them run', count(*))
                from _live where queue = queue_name and committed_at is null having count(*) > 0),
            (select format('worker %s serves it', min(name))
                from _worker where queue_name = any(queues) having count(*) > 0),
            (select format('schedule %s enqueues into it', min(name)) from _schedule
                where definition #>> '{task,queue}' = queue_name having count(*) > 0),
            (select format('subscription %s enqueues into it', min(name)) from _subscription
                where definition #>> '{task,queue}' = queue_name and removed_at is null
                having count(*) > 0)) as obstacle
    ),
    unsent as (delete from _outbox where queue = queue_name and ordering_key is null returning 1),
    shipped as (delete from _shipment where queue = queue_name returning 1),
    entries as (delete from _held where queue = queue_name),
    noticed as (delete from _notice where queue = queue_name),
    ready as (delete from _ready_set where queue = queue_name),
    clocked as (delete from _queue_clock where queue = queue_name),
    timed as (delete from _run_time where queue = queue_name),
    limited as (delete from _gate where scope = 'queue' and name = queue_name returning 1),
    capped as (delete from _full_queue where name = queue_name),
    known as (delete from _queue where name = queue_name returning 1)
    select usage.obstacle,
        exists (table unsent union all table shipped union all table limited union all table known)
    into obstacle, was_known from usage;

    if obstacle is not null then
        raise sqlstate 'PR409' using message =
            format('queue %s was not removed: %s', queue_name, obstacle);
    end if;
    return was_known;
end $$;

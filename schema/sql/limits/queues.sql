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
    update _queue q set (bundle, worker_concurrency, max_backlog) = (
        select coalesce(bundle, 1), worker_concurrency, max_backlog
        from jsonb_populate_record(q, changes))
    where name = queue_name;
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
create or replace function _queues() returns table (
    name text, bundle integer, paused_at timestamptz, workers bigint, slots bigint,
    worker_concurrency integer, global_concurrency integer, rate double precision, burst integer,
    max_backlog integer, is_full boolean, announce_dead boolean
)
language sql stable security definer set search_path = postrider, pg_temp as $$
    select q.name, q.bundle, q.paused_at,
        (select count(*) from _working() w where q.name = any(w.queues)), _slots(q.name),
        q.worker_concurrency, g.concurrency, g.rate, g.burst, q.max_backlog,
        exists (select from _full_queue f where f.name = q.name), g.announces_dead is true
    from _queue q left join _gate g on g.scope = 'queue' and g.name = q.name order by q.name
$$;

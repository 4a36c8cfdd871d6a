-- When a relay first looks at a row: one longest delay queue before it is due.
create or replace function _first_publish_at(deliver_at timestamptz) returns timestamptz
language sql stable as $$
    select deliver_at - interval '60 seconds'
$$;

-- The outbox row of a pending task.
create or replace function _dispatch_of(l _live, not_before timestamptz default null)
returns _dispatch
language sql immutable as $$
    select (l.id, l.dispatch, l.queue, greatest(l.available_at, not_before),
        case when l.joins_trace then l.traceparent end)::_dispatch
$$;

-- The way into the outbox for new tickets, except in _insert_task.
create or replace function _send(dispatches _dispatch[]) returns void
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
begin
    insert into _outbox (publish_at, deliver_at, dispatch, task_id, queue, traceparent)
    select greatest(moment, _first_publish_at(d.deliver_at)), greatest(moment, d.deliver_at),
        d.dispatch, d.task_id, d.queue, d.traceparent
    from unnest(dispatches) d;
    if found then
        perform _wake_relays('tasks');
    end if;
end $$;

-- Removes the far-off outbox rows and the ready-set entries of locked tasks, which are about to go
-- stale. Nearer outbox rows leave within a minute anyway.
create or replace function _unsend(row_ids tid[]) returns void
language plpgsql as $$
begin
    delete from _outbox where ctid = any(array(
        select stale.row_id from _live l, lateral (
            select o.ctid as row_id from _outbox o
            where o.queue = l.queue and o.publish_at = _first_publish_at(l.available_at)
                and o.task_id = l.id
            for update skip locked
        ) stale
        where l.ctid = any(row_ids)));
    delete from _held where ctid = any(array(
        select stale.row_id from _live l, lateral (
            select h.ctid as row_id from _held h
            where (h.queue, h.kind, h.since, h.task_id) = (l.queue, l.kind, l.available_at, l.id)
            for update skip locked
        ) stale
        where l.ctid = any(row_ids)));
end $$;

-- Whether a locked pending task can be put off to `due` with the ticket that is on its way. That
-- arrives early, and a worker hands it back. So moving a task many times piles up no tickets.
create or replace function _keeps_ticket(l _live, due timestamptz) returns boolean
language sql as $$
    select l.available_at <= due and _first_publish_at(l.available_at) <= clock_timestamp()
        and (l.expires_at <= clock_timestamp()) is not true
        and (
            select true from _held h
            where (h.queue, h.kind, h.since, h.task_id) = (l.queue, l.kind, l.available_at, l.id)
            limit 1) is null
$$;

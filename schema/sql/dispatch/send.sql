-- When a relay first looks at a row: one longest delay queue before it is due.
create or replace function _first_publish_at(deliver_at timestamptz) returns timestamptz
language sql stable as $$
    select deliver_at - interval '60 seconds'
$$;

-- The outbox row of a pending task. A ranked task gets no ticket, so it names no queue.
create or replace function _dispatch_of(l _live, not_before timestamptz default null)
returns _dispatch
language sql immutable as $$
    select (l.id, l.dispatch, case when not _is_ranked(l.tenant, l.priority) then l.queue end,
        greatest(l.available_at, not_before), case when l.joins_trace
            then l.traceparent end)::_dispatch
$$;

-- The way into the outbox and, for ranked tasks, into ready sets. Only _insert_task goes around it.
create or replace function _send(dispatches _dispatch[]) returns void
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    plain integer;
begin
    insert into _outbox (publish_at, deliver_at, dispatch, task_id, queue, traceparent)
    select greatest(moment, _first_publish_at(d.deliver_at)), greatest(moment, d.deliver_at),
        d.dispatch, d.task_id, d.queue, d.traceparent
    from unnest(dispatches) d where d.queue is not null;
    get diagnostics plain = row_count;
    if plain > 0 then
        perform _wake_relays('tasks');
    end if;
    if plain < cardinality(dispatches) then
        perform _wake_workers(
            _enter_ready_sets(array(select d from unnest(dispatches) d where d.queue is null)));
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
            where (h.queue, h.kind, h.priority, h.tenant, h.worker, h.since, h.task_id) = (
                l.queue, l.kind, l.priority, coalesce(l.tenant, ''), coalesce((l.shard).worker, ''),
                l.available_at, l.id)
            for update skip locked
        ) stale
        where l.ctid = any(row_ids)));
end $$;

-- Whether a locked pending task can be put off a little, to `due`, with the ticket or entry that it
-- has. That comes up early, and a worker hands it back. So moving a task many times piles up no
-- tickets.
create or replace function _keeps_ticket(l _live, due timestamptz) returns boolean
language sql as $$
    select l.available_at <= due and _first_publish_at(due) <= clock_timestamp()
        and (l.expires_at <= clock_timestamp()) is not true
$$;

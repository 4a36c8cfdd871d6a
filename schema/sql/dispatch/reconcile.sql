-- A queue is first in, first out. So once a worker has read a marker, every earlier ticket has
-- been delivered or is gone. A delivered ticket may still go back to the head of the queue, so
-- the status waits for a second marker, sent after workers have had time to return theirs.
create or replace function _ticket_grace() returns interval
language sql immutable as $$
    select interval '2 seconds'
$$;

create or replace function _pass_marker(queue_name text, stamp timestamptz) returns void
language plpgsql as $$
begin
    update _queue set marker_wait = null where name = queue_name and stamp = marker_sent_at;
    update _queue set drained_until = marker_passed, marker_passed = stamp,
        marker_read_at = clock_timestamp()
    where name = queue_name and stamp between marker_read_at + _ticket_grace() and marker_sent_at;
end $$;

-- Returns the stamp for a new marker, or null if none should be sent yet. While one is on its
-- way through a backlog, the wait for the next doubles.
create or replace function _next_marker(queue_name text, queue_is_empty boolean) returns timestamptz
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    moment timestamptz := clock_timestamp();
begin
    update _queue set
        marker_sent_at = moment,
        marker_wait = case when marker_wait is null or queue_is_empty then interval '15 seconds'
            else least(marker_wait * 2, '10 minutes') end
    where name = queue_name
        and moment > marker_read_at + _ticket_grace()
        and (marker_wait is null
            or moment > marker_sent_at + case when queue_is_empty then _ticket_grace()
                else marker_wait end);
    return case when found then moment end;
end $$;

create or replace function _queues_to_reconcile() returns table (queue text, is_consumed boolean)
language sql stable security definer set search_path = postrider, pg_temp as $$
    select q.name, q.paused_at is null
        and exists (select from _working() w where q.name = any(w.queues))
    from _queue q
    where (select min(s.arrives_at) from _shipment s where s.queue = q.name) < now()
        - _ticket_grace()
$$;

-- The entries of a shipment whose task still waits for that very ticket.
create or replace function _awaited(task_ids uuid[], dispatches bigint[]) returns setof _dispatch
language sql stable as $$
    select waiting.* from unnest(task_ids, dispatches) t (id, dispatch), lateral (
        select l.id, l.dispatch, l.queue, l.available_at, null::text from _live l
        where l.id = t.id and l.dispatch = t.dispatch and l.attempt_id is null
            and not _is_ranked(l.tenant, l.priority) and (
                select true from _held h
                where (h.queue, h.kind, h.priority, h.tenant, h.worker, h.since, h.task_id,
                    h.dispatch)
                    = (l.queue, l.kind, l.priority, '', coalesce((l.shard).worker, ''),
                        l.available_at, l.id, l.dispatch)) is null
        offset 0
    ) waiting
$$;

-- Works through a page of one queue's ledger, oldest first. It forgets shipments that nobody
-- waits for, re-sends those that markers have overtaken, and stops at the first that may still
-- be in the queue: then the queue is `in_doubt`, and needs a marker.
create or replace function _reconcile(
    queue_name text, out resent integer, out in_doubt boolean, out unfinished boolean
)
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    page constant integer := 200;
    resend_cap constant integer := 10000;
    drained timestamptz := (select drained_until from _queue where name = queue_name);
    shipment record;
    done tid[] := '{}';
    lost _dispatch[] := '{}';
begin
    resent := 0;
    in_doubt := false;
    unfinished := false;
    if not _try_lock_ledger(queue_name) then
        return;
    end if;

    for shipment in
        select ctid, * from _shipment
        where queue = queue_name and arrives_at < now() - _ticket_grace()
        order by arrives_at limit page
    loop
        if shipment.arrives_at < drained then
            lost := lost || array(select a from _awaited(shipment.task_ids, shipment.dispatches) a);
        else
            in_doubt := exists (select from _awaited(shipment.task_ids, shipment.dispatches));
            exit when in_doubt;
        end if;
        done := done || shipment.ctid;
        exit when cardinality(lost) >= resend_cap;
    end loop;

    delete from _shipment where ctid = any(done);
    perform _send(lost);
    resent := cardinality(lost);
    unfinished := cardinality(done) = page or resent >= resend_cap;
end $$;

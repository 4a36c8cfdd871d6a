-- Revokes the leases of workers that stayed silent for a whole lease while the database was up.
-- The caller has reached it without a break from `since` until `last_seen`; a gap longer than
-- `max_gap` starts that stretch anew.
create or replace function _revoke_leases(
    inout since timestamptz, inout last_seen timestamptz, max_gap interval, out revoked text[]
)
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    moment timestamptz := clock_timestamp();
    sync_locks bigint[];
begin
    if last_seen is null or moment - last_seen not between '0' and max_gap then
        since := moment;
    end if;
    last_seen := moment;

    with silent as (
        delete from _worker where id = any(array(
            select id from _worker where greatest(renewed_at, since) + lease < moment
            for update skip locked))
        returning id, name, queues
    )
    select array(select name from silent), array(select _sync_lock(id, unnest(queues)) from silent)
    into revoked, sync_locks;
    -- A worker that froze in the middle of a sync would keep its limits locked.
    if cardinality(sync_locks) > 0 then
        perform _end_backends(array(
            select pid from pg_locks
            where locktype = 'advisory' and objsubid = 1
                and (classid::bigint << 32 | objid::bigint) = any(sync_locks)));
    end if;
end $$;

-- Ends, as lost, attempts whose lease is gone or which ran a whole lease past their timeout.
-- Returns the queue and kind of each. `unfinished` asks for another call soon.
create or replace function _rescue(
    since timestamptz, out queues text[], out kinds text[], out unfinished boolean
)
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    page constant integer := 1000;
    moment timestamptz := clock_timestamp();
    lost _report[];
    busy integer;
begin
    lost := array(
        select _new_report(
            l.id, l.attempt_id, 'lost', error_code => 'lost',
            error => format(case
                when w.lease is null then 'worker %s stopped renewing its lease'
                else 'worker %s did not end the attempt at its timeout'
            end, l.worker_name))
        from _live l left join lateral (select lease from _worker where id = l.worker_id offset 0) w
            on true
        where l.scheduled_at <= moment and l.attempt_id is not null
            and (w.lease is null or greatest(l.started_at + l.timeout, since) + w.lease < moment)
        limit page);

    unfinished := false;
    if cardinality(lost) > 0 then
        perform _end_transactions(array(select attempt_id from unnest(lost)));
        select count(*) into busy from _record_reports(lost);
        select array_agg(a.queue), array_agg(a.kind) into queues, kinds
        from unnest(lost) s, lateral (select * from _attempt where id = s.attempt_id offset 0) a
        where a.outcome = 'lost' and a.finished_at >= moment;
        unfinished := busy > 0 or cardinality(lost) = page;
    end if;
end $$;

-- Revokes the leases of workers that stayed silent for a whole lease while the database was up.
-- The caller has reached it without a break from `since` until `last_seen`; a gap longer than
-- `max_gap` starts that stretch anew.
create or replace function _revoke_leases(
    inout since timestamptz, inout last_seen timestamptz, max_gap interval, out revoked text[]
)
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    moment timestamptz := clock_timestamp();
    lease_ids uuid[];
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
    select array(select name from silent), array(select id from silent),
        array(select _sync_lock(id, unnest(queues)) from silent)
    into revoked, lease_ids, sync_locks;
    perform _close_stale_cancels();
    -- A worker that froze in the middle of a sync would keep its limits locked.
    if cardinality(sync_locks) > 0 then
        perform _recheck_claims(lease_ids);
        perform _end_backends(array(
            select pid from pg_locks
            where locktype = 'advisory' and objsubid = 1
                and (classid::bigint << 32 | objid::bigint) = any(sync_locks)));
    end if;
end $$;

create or replace function _still_running(batch _claim_batch) returns setof _live
language sql stable as $$
    select l.* from unnest(batch.task_ids, batch.attempt_ids) t (id, attempt_id), lateral (
        select * from _live where id = t.id and attempt_id = t.attempt_id offset 0) l
$$;

-- Enters a page of release 1's claims in the ledger. Returns whether there are more.
create or replace function _find_older_claims() returns boolean language plpgsql as $$
declare
    search _claim_search;
    page_end uuid;
begin
    select * into search from _claim_search where only_row for update skip locked;
    if not found then
        return false;
    elsif search.starts_at is null then
        -- A claim that waited for the migration has yet to run, with its old body.
        update _claim_search set starts_at = now() + interval '2 seconds' where only_row;
        return false;
    elsif search.starts_at > now() then
        return false;
    end if;

    page_end := (
        select id from _live where id between search.from_id and search.last_id
        order by id offset 50000 limit 1);
    insert into _claim_batch (check_at, worker_id, task_ids, attempt_ids)
    select now(), worker_id, array_agg(id), array_agg(attempt_id) from _live
    where id between search.from_id and coalesce(page_end, search.last_id)
        and id is distinct from page_end and attempt_id is not null
    group by worker_id;
    if page_end is null then
        delete from _claim_search where only_row;
    else
        update _claim_search set from_id = page_end where only_row;
    end if;
    return page_end is not null;
end $$;

-- Drops the ended attempts from a page of the ledger, and returns those that are lost: their lease
-- is gone, or they have run a whole lease past their timeout.
create or replace function _check_claims(
    since timestamptz, out lost _report[], out unfinished boolean
) language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    -- A timeout begins when the handler does, and a batch may be gathered for a minute.
    longest_wait constant interval := '61 seconds';
    entries integer := 0;
    batch record;
    running record;
    ended tid[];
begin
    lost := '{}';
    unfinished := false;
    for batch in
        select b.ctid as row_id, b as claims, (select lease from _worker where id = b.worker_id)
        from _claim_batch b where check_at <= moment order by check_at for update skip locked
    loop
        select array_agg(id) as task_ids, array_agg(attempt_id) as attempt_ids,
            min(lost_at) as check_at,
            array_agg(_new_report(id, attempt_id, 'lost', error_code => 'lost', error => format(
                case when batch.lease is null then 'worker %s stopped renewing its lease'
                    else 'worker %s did not end the attempt at its timeout' end,
                worker_name))) filter (where lost_at <= moment) as lost
        into running
        from _still_running(batch.claims) l, coalesce(
            greatest(l.started_at + l.timeout + case when l.is_ahead then longest_wait else '0' end,
                since) + batch.lease,
            moment) lost_at;

        if running.task_ids is null then
            ended := ended || batch.row_id;
        else
            lost := lost || running.lost;
            update _claim_batch
            set task_ids = running.task_ids, attempt_ids = running.attempt_ids,
                check_at = greatest(least(running.check_at, moment + interval '10 seconds'), moment)
            where ctid = batch.row_id;
        end if;
        entries := entries + 10 + cardinality((batch.claims).task_ids);
        unfinished := entries >= 20000 or cardinality(lost) >= 1000;
        exit when unfinished;
    end loop;
    delete from _claim_batch where ctid = any(ended);
end $$;

-- Ends lost attempts, and returns the queue and kind of each. `unfinished` asks for another call
-- soon.
create or replace function _rescue(
    since timestamptz, out queues text[], out kinds text[], out unfinished boolean
) language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    moment timestamptz := clock_timestamp();
    has_more_to_find boolean := _find_older_claims();
    checked record := _check_claims(since);
    bad record;
begin
    unfinished := has_more_to_find or checked.unfinished;
    if cardinality(checked.lost) > 0 then
        perform _end_transactions(array(select attempt_id from unnest(checked.lost)));
        for bad in select * from _isolate('_record_reports', checked.lost) loop
            raise warning 'postrider: cannot rescue task %: %',
                (checked.lost[bad.index]).task_id, bad.problem;
        end loop;
        select array_agg(a.queue), array_agg(a.kind) into queues, kinds
        from unnest(checked.lost) s,
            lateral (select * from _attempt where id = s.attempt_id offset 0) a
        where a.error_code = 'lost' and a.finished_at >= moment;
    end if;
end $$;

-- Everything that a worker has to say about one queue, in one round trip and one commit.
-- A worker whose lease is gone can still report, but gets the status 'revoked' instead of claims.
-- On a paused queue, and for a drained or blocked worker, the status is 'paused'.
create or replace function _sync(
    lease_id uuid, queue_name text,
    -- Most reports are a bare success, which travels as a pair of ids. The rest are JSON.
    succeeded_tasks uuid[], succeeded_attempts uuid[], other_reports jsonb,
    task_ids uuid[], dispatches bigint[], attempt_ids uuid[], admitted boolean[],
    handed_back_ids uuid[], handed_back_dispatches bigint[], hand_back_delay interval,
    markers timestamptz[], spare_ids uuid[],
    free_slots integer, ahead integer, max_waiting_bytes integer, batch_kinds text[],
    usage jsonb default null, slow_seconds double precision default null,
    kept_slots integer default 0
) returns table (
    attempt_id uuid, status text, task _live, pause double precision, estimate double precision
)
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    room _room := (free_slots, ahead, max_waiting_bytes, batch_kinds, slow_seconds, kept_slots);
    reports _report[];
    abandoned uuid[];
    worker _worker;
    settings _queue;
    limited_kinds text[];
    stamp timestamptz;
begin
    -- A repeated call waits for the first, which may still be committing.
    perform pg_advisory_xact_lock(_sync_lock(lease_id, queue_name));

    if other_reports is not null then
        reports := array(select r from jsonb_populate_recordset(null::_report, other_reports) r);
        abandoned := array(select r.attempt_id from unnest(reports) r where r.abandons_transaction);
        if cardinality(abandoned) > 0 then
            perform _end_transactions(abandoned);
        end if;
    end if;
    if cardinality(succeeded_tasks) > 0 then
        reports := reports || array(
            select _new_report(s.task, s.attempt, 'succeeded')
            from unnest(succeeded_tasks, succeeded_attempts) s (task, attempt));
    end if;
    if cardinality(reports) > 0 then
        return query select s.attempt_id, s.status, null::_live, null::float8, null::float8
            from _record_reports(reports) s;
    end if;
    if usage is not null then
        perform pg_advisory_xact_lock(_choice_lock(queue_name));
        perform _record_usage(queue_name, usage);
    end if;
    if cardinality(task_ids) + cardinality(spare_ids) > 0 then
        select * into settings from _queue where name = queue_name;
        select * into worker from _worker where id = lease_id;
        if not found then
            return query select unnest(attempt_ids), 'revoked', null::_live, null::float8,
                null::float8;
        elsif worker.is_blocked or worker.drained_at is not null
            or settings.paused_at is not null then
            -- The first of repeated calls may have claimed some before the pause.
            return query
            select t.attempt_id, case when claimed.task is null then 'paused' else 'claimed' end,
                claimed.task, null::float8, null::float8
            from (
                select * from unnest(task_ids, attempt_ids)
                union all
                select e.* from _handout h, unnest(h.task_ids, h.attempt_ids) e
                where h.lease_id = worker.id and h.queue = queue_name
                    and h.attempt_ids[1] = spare_ids[1]
            ) t (id, attempt_id)
            left join lateral (select l as task from _live l
                where l.id = t.id and l.attempt_id = t.attempt_id offset 0) claimed on true;
        else
            limited_kinds := _limited_kinds(queue_name, worker.kinds);
            if cardinality(limited_kinds) + cardinality(spare_ids) = 0
                and settings.shortest_first is not true and not _has_ready_sets(worker, queue_name)
            then
                return query select *, null::float8, null::float8
                    from _claim(worker, task_ids, dispatches, attempt_ids, admitted, room);
            else
                return query select * from _claim_with_ready_sets(
                    worker, queue_name, limited_kinds, settings.shortest_first is true, task_ids,
                    dispatches, attempt_ids, admitted, spare_ids, room);
            end if;
        end if;
    end if;
    if cardinality(handed_back_ids) > 0 and hand_back_delay > '0' then
        perform _hand_back(handed_back_ids, handed_back_dispatches, hand_back_delay);
    elsif cardinality(handed_back_ids) > 0 then
        perform _hand_back_in_order(lease_id, handed_back_ids, handed_back_dispatches);
        return query select null::uuid, 'handed_back', null::_live, 0::float8, null::float8;
    end if;
    foreach stamp in array markers loop
        perform _pass_marker(queue_name, stamp);
    end loop;
end $$;

-- What a test worker does in place of relays, tickets and leases. No role is granted these.

-- Starts the given task or else, of these queues and kinds, the one that is due first. It waits for
-- no time, but a task that would expire first does, and so does a workflow in a wait. `skew` is how
-- far the test has moved its clock.
create or replace function _start_in_test(
    attempt_id uuid, only_task uuid, attempt_number integer, queues text[], kinds text[],
    skew interval
) returns setof _live
language plpgsql set search_path = postrider, pg_temp as $$
declare
    next record;
begin
    if exists (select from _living_relays()) then
        perform _refuse(
            'a relay serves this database, and a test worker would start its tasks early; '
            'give each test its own');
    end if;
    loop
        perform _tend_runs();
        perform _tend_workflows(array(
            select id from _finished where id in (select task_id from _outbox where dispatch = 0)
            union all select id from _live where waiting_for is not null));
        perform _send_next_turns(array(select ordering_key from _live where awaits_turn));
        select l.ctid as row_id, l.expires_at <= greatest(
            l.available_at, clock_timestamp()) as has_expired into next from _live l
        where l.attempt_id is null
            and (l.waiting_for is null or l.available_at <= clock_timestamp() + skew) and coalesce(
            l.id = only_task, l.queue = any(queues) and l.kind = any(kinds) and not l.awaits_turn)
        order by l.available_at, l.id limit 1 for update skip locked;
        exit when next.has_expired is not true;
        perform _archive(array[_expiry_of(next.row_id)]);
    end loop;
    return query
    update _live l set
        attempt_id = _start_in_test.attempt_id, attempt = coalesce(attempt_number, l.attempt + 1),
        awaits_turn = false, worker_id = _start_in_test.attempt_id, worker_name = 'test',
        started_at = clock_timestamp(), available_at = least(l.available_at, clock_timestamp())
    where l.ctid = next.row_id returning l.*;
end $$;

-- When the next of these tasks' waits ends, or the next schedule fires.
create or replace function _next_in_test(queues text[], kinds text[], after timestamptz)
returns timestamptz
language sql set search_path = postrider, pg_temp as $$
    select least(
        (select min(available_at) from _live l
            where _is_waiting(l) and queue = any(queues) and kind = any(kinds)),
        (select min(next_at) from _schedule where paused_at is null and next_at > after))
$$;

create or replace function _due_in_test(moment timestamptz) returns setof json
language sql set search_path = postrider, pg_temp as $$
    select due from _schedules_due_at(moment, 10000) where due is not null
$$;

create or replace function _report_in_test(fields jsonb) returns json
language plpgsql set search_path = postrider, pg_temp as $$
declare
    report _report := jsonb_populate_record(null::_report, fields);
begin
    if report.abandons_transaction then
        perform _end_transactions(array[report.attempt_id]);
    end if;
    perform from _live where id = report.task_id for update;
    perform _record_reports(array[report]);
    return (select json_build_object(
        'state', state, 'result', result, 'waiting_for', waiting_for,
        'retry_in', case when state = 'pending'
        then coalesce(date_part('epoch', report.delay),
            greatest(0, date_part('epoch', available_at - clock_timestamp()))) end)
        from tasks where id = report.task_id);
end $$;

-- Keeps an hour of throughput and waits in slots of 10 s, and a day in slots of 5 minutes.

-- Each class is a fifth wider than the last, so its middle is within 10% of any wait in it.
create or replace function _wait_class(wait interval) returns integer
language sql immutable as $$
    select round(ln(greatest(date_part('epoch', wait), 0.0001)) / ln(1.2::float8))::integer
$$;

create or replace function _wait_percentile(
    classes integer[], counts bigint[], share double precision
) returns double precision
language sql immutable as $$
    select power(1.2::float8, min(class)) from (
        select class, sum(n) over (order by class) as so_far, sum(n) over () as total
        from unnest(classes, counts) h (class, n)
    ) h where so_far >= share * total
$$;

create or replace function _record_short_slot(slot timestamptz) returns void
language sql as $$
    insert into _history (
        slot_seconds, queue, at, completed, failed, wait_classes, wait_counts, wait_p50, wait_p99)
    select 10, queue, slot, completed, failed, classes, counts,
        _wait_percentile(classes, counts, 0.5), _wait_percentile(classes, counts, 0.99)
    from (
        select queue, sum(completed) as completed, sum(failed) as failed,
            array_agg(class) as classes, array_agg(n) as counts
        from (
            select queue, _wait_class(started_at - available_at) as class, count(*) as n,
                count(*) filter (where outcome in ('succeeded', 'skipped')) as completed,
                count(*) filter (where outcome in ('retried', 'dead', 'lost')) as failed
            from (
                select queue, state, available_at, started_at from _finished
                where state <> 'dead' and state = 'succeeded' and finished_at >= slot
                    and finished_at < slot + interval '10 seconds'
                union all
                select queue, outcome, available_at, started_at from _attempt
                where finished_at >= slot and finished_at < slot + interval '10 seconds'
            ) ended (queue, outcome, available_at, started_at)
            group by 1, 2
        ) by_class group by queue
    ) by_queue
$$;

-- Adds up the short slots that it has so far.
create or replace function _record_long_slot(slot timestamptz) returns void
language sql as $$
    delete from _history where slot_seconds = 300 and at = slot;
    with short as (select * from _history
        where slot_seconds = 10 and at >= slot and at < slot + interval '5 minutes')
    insert into _history (
        slot_seconds, queue, at, completed, failed, wait_classes, wait_counts, wait_p50, wait_p99)
    select 300, queue, slot, completed, failed, classes, counts,
        _wait_percentile(classes, counts, 0.5), _wait_percentile(classes, counts, 0.99)
    from (select queue, sum(completed) as completed, sum(failed) as failed from short
        group by queue) totals join (
        select queue, array_agg(class) as classes, array_agg(n) as counts from (
            select queue, class, sum(n)::bigint as n
            from short, unnest(wait_classes, wait_counts) h (class, n) group by 1, 2
        ) by_class group by queue
    ) waits using (queue);
$$;

-- Records the next slot in which an attempt has ended. Returns whether another may be ready.
create or replace function _record_history() returns boolean
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    -- An attempt's end shows only once it has committed.
    horizon timestamptz := date_bin('10 seconds', now() - interval '3 seconds', 'epoch');
    mark timestamptz;
    slot timestamptz;
begin
    select greatest(recorded_until, horizon - interval '1 day') into mark from _history_mark
    where only_row and recorded_until < horizon for update skip locked;
    if not found then
        return false;
    end if;
    slot := date_bin('10 seconds', least(
        horizon,
        (select min(finished_at) from _finished where state <> 'dead' and finished_at >= mark),
        (select min(finished_at) from _attempt where finished_at >= mark)), 'epoch');
    if slot < horizon then
        perform _record_short_slot(slot);
        perform _record_long_slot(date_bin('5 minutes', slot, 'epoch'));
    end if;
    mark := least(slot + interval '10 seconds', horizon);
    update _history_mark set recorded_until = mark where only_row;
    delete from _history where slot_seconds = 10 and at < mark - interval '1 hour';
    delete from _history where slot_seconds = 300 and at < mark - interval '1 day';
    return mark < horizon;
end $$;

create or replace function _history_of(queue_name text, seconds integer, length interval)
returns json
language sql stable security definer set search_path = postrider, pg_temp as $$
    select json_build_object(
        'slot_seconds', seconds, 'since', now() - length, 'until', recorded_until, 'slots', array(
        select json_build_object(
            'at', at, 'completions_per_second', completed / covered, 'failures_per_second',
            failed / covered, 'wait_p50_seconds', wait_p50, 'wait_p99_seconds', wait_p99)
        from _history, least(seconds, date_part('epoch', recorded_until - at)) covered
        where slot_seconds = seconds and queue = queue_name and at >= now() - length order by at))
    from _history_mark where only_row
$$;

-- A report is what a worker or the rescuer says of an attempt. These functions turn reports into
-- transitions, and record each attempt's outcome.

create or replace function _new_report(
    task_id uuid, attempt_id uuid, outcome text, error_code text default null,
    error text default null
) returns _report
language sql immutable as $$
    select (task_id, attempt_id, outcome, null, error_code, error, null, null, false)::_report
$$;

create or replace function _backoff(failures integer, base interval, cap interval, jitter real)
returns interval
language sql as $$
    -- In seconds, with a capped exponent, so that no attempt count can overflow an interval.
    select interval '1 second' * (1 - jitter * random())
        * least(date_part('epoch', cap), date_part('epoch', base) * 2 ^ least(failures - 1, 64))
$$;

-- A snoozed or released task starts again as attempt 1, but is then due later than it first was.
create or replace function _planned_if_first(
    attempt integer, created_at timestamptz, scheduled_at timestamptz, available_at timestamptz
) returns timestamptz
language sql immutable as $$
    select case when attempt = 1
        and available_at <= greatest(created_at, scheduled_at) then scheduled_at end
$$;

-- Decides what a report means for a running task. Success takes a short cut in _record_reports.
create or replace function _transition_for(row_id tid, l _live, s _report) returns _transition
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    -- `forgiven` counts the attempts before the last replay or replace.
    exhausted boolean := l.attempt - l.forgiven >= l.max_attempts;
    unreadable_for interval := moment - coalesce(l.unreadable_since, moment);
    e _transition := _new_transition(
        row_id, 'pending', outcome => s.outcome, due => moment, error_code => s.error_code,
        error => s.error, attempt_trace => s.attempt_trace);
begin
    -- A connection that breaks again and again is likely to be the handler's doing.
    if s.outcome = 'interrupted' then
        s.outcome := case
            when (select count(*) from _attempt a
                where (a.task_id, a.outcome, a.error_code) = (l.id, 'released', s.error_code)) < 3
            then 'released' else 'failed'
        end;
        e.outcome := s.outcome;
    end if;

    -- Nobody knows whether it had started, or which task of its batch was to blame.
    if s.outcome = 'lost' and l.is_ahead then
        s.outcome := 'released';
        e.outcome := s.outcome;
    end if;

    case s.outcome
        when 'unstarted' then
            e.due := l.available_at;
            return e;
        when 'skipped', 'dead', 'cancelled' then
            e.state := s.outcome;
        when 'failed', 'throttled', 'tenant_throttled' then
            e.outcome := case when exhausted then 'dead' else 'retried' end;
            e.state := case when exhausted then 'dead' else 'pending' end;
            e.due := moment + coalesce(
                s.delay, _backoff(l.attempt - l.forgiven, l.backoff_base, l.backoff_cap, l.jitter));
        when 'lost' then
            -- A second loss may be another task's fault, so the quarantine gets to decide.
            e.state := case when exhausted and l.losses <> 1 then 'dead' else 'pending' end;
        when 'snoozed' then
            e.due := moment + s.delay;
        when 'released' then
            e.due := moment + coalesce(s.delay, '0');
        when 'unreadable' then
            -- A key can still be found, so its tasks wait for as long as it takes.
            if unreadable_for >= interval '24 hours' and s.error_code <> 'missing_key' then
                e.outcome := 'dead';
                e.state := 'dead';
            else
                -- No handler ran, so no attempt is recorded.
                e.outcome := null;
                e.due := moment + least(greatest(unreadable_for / 2, '1 second'), '5 minutes');
            end if;
    end case;
    -- Come back at the expiry rather than after it, so that the task is skipped on time.
    e.due := greatest(moment, least(e.due, l.expires_at));
    return e;
end $$;

-- Puts locked running tasks back to pending.
create or replace function _requeue(transitions _transition[]) returns void
language plpgsql as $$
declare
    dispatches _dispatch[];
    unstarted _dispatch[];
begin
    with pending as (
        update _live l set
            attempt_id = null, worker_id = null, worker_name = null, started_at = null,
            -- Only a failure or a loss uses up an attempt, and the task always keeps one.
            attempt = least(
                l.attempt - case when e.outcome in ('retried', 'lost') then 0 else 1 end,
                l.max_attempts::bigint + l.forgiven - 1),
            losses = case e.outcome when 'lost' then l.losses + 1 when 'retried' then 0
                else l.losses end,
            needs_slot = l.needs_slot
                or l.is_ahead and (e.outcome = 'released' and e.error_code in ('lost', 'timeout'))
                    is true,
            is_ahead = false, waiting_for = null,
            unreadable_since = case when e.outcome is null
                then coalesce(l.unreadable_since, clock_timestamp()) end,
            available_at = e.due, dispatch = l.dispatch + 1, joins_trace = false,
            attempt_trace = coalesce(e.attempt_trace, l.attempt_trace),
            last_error_code = case when e.error is null then l.last_error_code
                else e.error_code end,
            last_error = coalesce(e.error, l.last_error)
        from unnest(transitions) e
        where l.ctid = e.row_id and e.state = 'pending'
        returning _dispatch_of(l) as sent, e.outcome = 'unstarted' as is_unstarted
    )
    select array_agg(sent), array_agg(sent) filter (where is_unstarted)
    into dispatches, unstarted from pending;
    perform _send(dispatches);
    -- Their new tickets wake idle workers. A ready set keeps their place ahead of later tickets.
    if unstarted is not null then
        perform _enter_ready_sets(unstarted);
    end if;
end $$;

-- Ends attempts, each only if it is still its task's current one, so repeating a call is safe.
-- Returns those that it could not end: 'busy' if the row is locked, and 'lost' or 'cancelled' if
-- the rescuer or a cancel was first.
create or replace function _record_reports(reports _report[])
returns table (attempt_id uuid, status text)
language plpgsql as $$
declare
    transitions _transition[];
    all_succeeded boolean;
begin
    select array_agg(locked.transition), bool_and(locked.has_succeeded)
    into transitions, all_succeeded
    from unnest(reports) s, lateral (
        select case when s.outcome = 'succeeded' or l.committed_at is not null
            then _new_transition(l.ctid, 'succeeded', outcome => 'succeeded', result => s.result,
                attempt_trace => s.attempt_trace)
            else _transition_for(l.ctid, l, s)
        end as transition, s.outcome = 'succeeded' or l.committed_at is not null as has_succeeded
        from _live l where l.id = s.task_id and l.attempt_id = s.attempt_id
        for update skip locked
    ) locked;

    if not all_succeeded then
        perform case s.outcome
            when 'throttled' then _throttle_limits(l.queue, l.kind, max(s.delay))
            else _throttle_tenant(coalesce(l.tenant, ''), l.kind, max(s.delay))
        end
        from unnest(reports) s, lateral (
            select * from _live t where t.id = s.task_id and t.attempt_id = s.attempt_id offset 0) l
        where s.outcome in ('throttled', 'tenant_throttled')
        group by s.outcome, l.queue, l.kind, l.tenant;

        insert into _attempt (
            id, task_id, number, outcome, kind, queue, worker_name, error_code, error,
            attempt_trace, planned_at, available_at, started_at, finished_at)
        select
            l.attempt_id, l.id, l.attempt, e.outcome, l.kind, l.queue, l.worker_name, e.error_code,
            e.error, e.attempt_trace,
            _planned_if_first(l.attempt, l.created_at, l.scheduled_at, l.available_at),
            l.available_at, l.started_at, clock_timestamp()
        from unnest(transitions) e join _live l on l.ctid = e.row_id
        where e.outcome not in ('succeeded', 'unstarted');
        -- This takes the tasks that go on, and _archive the others.
        perform _requeue(transitions);
    end if;
    if transitions is not null then
        perform _archive(transitions);
    end if;

    if coalesce(cardinality(transitions), 0) < cardinality(reports) then
        perform _close_cancels(array(
            select c.task_id from unnest(reports) s, lateral (
                select * from _cancel_request
                where task_id = s.task_id and _cancel_request.attempt_id = s.attempt_id offset 0
            ) c));
        return query
        select * from (
            select s.attempt_id, coalesce(
                (select 'busy' from _live l where l.id = s.task_id and l.attempt_id = s.attempt_id),
                (select case when a.outcome = 'cancelled' then 'cancelled' else 'lost' end
                    from _attempt a
                    where a.id = s.attempt_id and a.outcome <> s.outcome
                        and (a.outcome in ('lost', 'cancelled')
                            or (a.outcome, a.error_code) = ('released', 'lost'))))
            from unnest(reports) s
        ) unrecorded (attempt_id, status)
        where unrecorded.status is not null;
    end if;
end $$;

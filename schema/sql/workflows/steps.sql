-- What a workflow's handler calls. Each function that writes gives no row if the attempt is no
-- longer the task's current one.

create or replace function _load_steps(task uuid) returns table (
    name text, type text, state text, number integer, times_undone integer, bytes integer,
    is_being_undone boolean, child_id uuid, error_code text, error text, result text
)
language plpgsql stable security definer set search_path = postrider, pg_temp as $$
begin
    return query
    select s.name, s.type, s.state, s.number, s.times_undone, s.bytes, s.undo_state is not null,
        s.child_id, s.error_code, s.error, s.result::text
    from _step s where s.task_id = task;
end $$;

-- Locks the task under the attempt's fence, and returns the number of its last attempt. Progress
-- renews the attempt budget. A task with steps has started, so it no longer expires.
create or replace function _fence_step(task uuid, fence uuid, is_progress boolean) returns bigint
language plpgsql as $$
declare
    last_attempt bigint;
begin
    update _live set has_steps = true, expires_at = null,
        forgiven = case when is_progress then attempt - 1 else forgiven end,
        losses = case when is_progress then 0 else losses end
    where id = task and attempt_id = fence
    returning max_attempts::bigint + forgiven into last_attempt;
    return last_attempt;
end $$;

-- Saves a step or the checkpoint. A null `new_result` saves only the undo of a step that runs on.
create or replace function _save_step(
    task uuid, fence uuid, is_in_transaction boolean, step_name text, step_number integer,
    began timestamptz, new_result jsonb, new_undo jsonb
) returns table (last_attempt bigint, result text)
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    is_progress boolean := new_result is not null;
begin
    if is_in_transaction then
        perform _expect_own_transaction(task), _expect_commit();
    end if;
    if step_name = '' then
        is_progress := new_result is distinct from
            (select s.result from _step s where task_id = task and name = '');
    end if;
    last_attempt := _fence_step(task, fence, is_progress);
    if last_attempt is null then
        return;
    end if;
    if new_undo is not null then
        new_undo := to_jsonb(_inherit(_accept_task(new_undo, 'the undo: '), task));
    end if;
    result := new_result;
    insert into _step as s (
        task_id, name, type, state, number, started_at, finished_at, result, bytes, undo)
    values (
        task, step_name, case step_name when '' then 'checkpoint' else 'step' end,
        case when new_result is null then 'started' else 'succeeded' end, step_number, began,
        case when new_result is not null then clock_timestamp() end, new_result,
        coalesce(octet_length(result), 0), new_undo)
    on conflict (task_id, name) do update set
        state = excluded.state, number = excluded.number, started_at = excluded.started_at,
        finished_at = excluded.finished_at, result = excluded.result, bytes = excluded.bytes,
        undo = coalesce(excluded.undo, s.undo), undo_id = null;
    return next;
end $$;

-- Ends a locked task's attempt, uncharged. Its worker's own report will find nothing left to do.
create or replace function _suspend(task uuid, fence uuid, what text, until timestamptz, trace text)
returns void
language plpgsql as $$
declare
    report _report := _new_report(task, fence, 'snoozed');
begin
    report.attempt_trace := trace;
    -- In seconds, since a day of an interval is not always 24 hours.
    report.delay := interval '1 second' * date_part('epoch', until - clock_timestamp());
    perform _record_reports(array[report]);
    update _live set waiting_for = what, scheduled_at = available_at,
        first_scheduled_at = coalesce(first_scheduled_at, scheduled_at)
    where id = task;
    perform _wake_workflows(array[task]);
end $$;

-- Sleeps or, with a `signal_name`, waits for a signal. The first call sets the end. `moment` is the
-- attempt's clock, which a test can move. A `state` of waiting means that the attempt has ended.
create or replace function _wait(
    task uuid, fence uuid, trace text, step_name text, step_number integer, signal_name text,
    moment timestamptz, proposed_end timestamptz, unfit_places bigint[]
) returns table (last_attempt bigint, state text, result text, place bigint)
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    ends_at timestamptz := coalesce(
        (select until from _step where task_id = task and name = step_name), proposed_end);
    step_type text := case when signal_name is null then 'sleep' else 'signal' end;
    received jsonb;
begin
    if _fence_step(task, fence, false) is null then
        return;
    end if;
    perform _expect_commit();
    if signal_name is not null then
        update _signal s set is_unfit = true where task_id = task and s.place = any(unfit_places);
        select s.place, s.payload into place, received from _signal s
        where task_id = task and name = signal_name and taken_by is null
            and s.place <> all(unfit_places) and sent_at <= ends_at
        order by s.place limit 1;
        update _signal s set taken_by = step_name, payload = null, is_unfit = false
        where task_id = task and s.place = _wait.place;
    end if;
    result := received;
    state := case
        when received is not null then 'succeeded'
        when moment < ends_at then 'waiting'
        when signal_name is null then 'succeeded'
        else 'timed_out'
    end;
    insert into _step (
        task_id, name, type, state, number, started_at, until, finished_at, result, bytes)
    values (
        task, step_name, step_type, state, step_number, clock_timestamp(), ends_at,
        case when state <> 'waiting' then clock_timestamp() end, received,
        coalesce(octet_length(result), 0))
    on conflict (task_id, name) do update set
        state = excluded.state, finished_at = excluded.finished_at, result = excluded.result,
        bytes = excluded.bytes;
    if state = 'waiting' then
        perform _suspend(
            task, fence, step_type || ':' || coalesce(signal_name, step_name), ends_at, trace);
    else
        last_attempt := _fence_step(task, fence, true);
    end if;
    return next;
end $$;

-- The end of a wait that has no timeout.
create or replace function _never() returns timestamptz language sql stable as $$
    select now() + interval '99 years'
$$;

-- Enqueues a child for each of `step_names`, and ends the attempt until all children have ended.
create or replace function _call_children(
    task uuid, fence uuid, trace text, call_name text, step_number integer, step_names text[],
    children jsonb, bytes_each integer
) returns table (is_suspended boolean)
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    child_ids uuid[] := array(select (jsonb_array_elements(children) ->> 'id')::uuid);
begin
    if _fence_step(task, fence, child_ids <> '{}') is null then
        return;
    end if;
    perform set_config('postrider.task_id', task::text, true);
    with duplicate as (select * from _enqueue_tasks(children))
    insert into _step (
        task_id, name, type, state, number, started_at, finished_at, bytes, child_id, error_code,
        error)
    select task, c.name, 'child', case when d.holder is null then 'waiting' else 'failed' end,
        step_number, clock_timestamp(), case when d.holder is not null then clock_timestamp() end,
        case when d.holder is null then bytes_each else 0 end, coalesce(d.holder, c.id),
        case when d.holder is not null then 'duplicate' end,
        case when d.holder is not null then 'another task holds its key' end
    from unnest(step_names, child_ids) with ordinality c (name, id, index)
    left join duplicate d on d.index = c.index;
    update _live set is_awaited = true where id = any(child_ids);
    perform _suspend(task, fence, 'children:' || call_name, _never(), trace);
    return query select true;
end $$;

-- A replayed workflow must not take a step again while that step is being undone.
create or replace function _await_undos(task uuid, fence uuid, trace text)
returns table (is_suspended boolean)
language plpgsql security definer set search_path = postrider, pg_temp as $$
begin
    if _fence_step(task, fence, false) is not null then
        perform _suspend(task, fence, 'undos', _never(), trace);
        return query select true;
    end if;
end $$;

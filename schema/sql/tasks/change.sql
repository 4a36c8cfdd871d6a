-- The id that a caller has given, or that of the task with this kind and key.
create or replace function _find_task(task_id uuid, task_kind text, task_key text) returns uuid
language plpgsql as $$
begin
    if num_nonnulls(task_kind, task_key) <> (case when task_id is null then 2 else 0 end) then
        perform _refuse('name the task by id, or by kind and key');
    elsif task_id is not null then
        return task_id;
    end if;
    return (
        select holder.id
        from (
            select k.task_id from _key k
            where k.kind = task_kind and k.key = task_key
                and (k.expires_at is null or k.expires_at > clock_timestamp())
            union all
            select d.task_id from _debounce d where d.kind = task_kind and d.key = task_key
        ) holder (id)
        order by (select l.committed_at is not null from _live l where l.id = holder.id) nulls last
        limit 1);
end $$;

-- Finds a task by id or by kind and key, and locks it if it is pending.
create or replace function _lock_pending(
    task_id uuid, task_kind text, task_key text, out row_id tid, out state text
) language plpgsql as $$
declare
    target uuid := _find_task(task_id, task_kind, task_key);
begin
    loop
        row_id := _lock_if_pending(target);
        if row_id is not null then
            state := 'pending';
            return;
        end if;
        -- One statement, so that a task on its way between the tables is seen in one of them.
        state := coalesce(
            (select case when l.attempt_id is null then 'pending'
                    when l.committed_at is null then 'running' else 'finished' end
                from _live l where l.id = target),
            (select 'finished' from _finished f where f.id = target),
            case when task_id is null and target is not null then 'finished' else 'not_found' end);
        exit when state <> 'pending';
    end loop;
end $$;

create or replace function _reschedule_locked(row_ids tid[], planned timestamptz) returns void
language plpgsql as $$
declare
    due timestamptz := greatest(planned, clock_timestamp());
    stale_rows tid[] := array(
        select ctid from _live l where ctid = any(row_ids) and not _keeps_ticket(l, due));
    stale_ids uuid[] := array(select id from _live where ctid = any(stale_rows));
    dispatches _dispatch[];
begin
    perform _unsend(stale_rows);
    -- A task that has been tried keeps its first planned time, so that its lateness still shows.
    with moved as (
        update _live l set
            scheduled_at = case when l.attempt = 0 then due else least(l.scheduled_at, due) end,
            available_at = due, dispatch = l.dispatch + (l.id = any(stale_ids))::integer,
            joins_trace = false, waiting_for = null
        where l.ctid = any(row_ids)
        returning _dispatch_of(l) as sent, l.id, l.awaits_turn
    )
    select array_agg(sent) into dispatches from moved where id = any(stale_ids) and not awaits_turn;
    perform _send(dispatches);
end $$;

create or replace function cancel(
    id uuid default null, kind text default null, key text default null,
    running boolean default null
) returns text language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    task record := _lock_pending(id, kind, key);
    row_ids tid[] := array[task.row_id];
    target uuid;
begin
    if task.state = 'running' and running then
        target := _find_task(id, kind, key);
        -- This waits for a handler that is committing.
        row_ids := array(
            select l.ctid from _live l where l.id = target and l.committed_at is null for update);
        if row_ids = '{}' then
            return 'finished';
        end if;
    elsif task.state <> 'pending' then
        return task.state;
    end if;
    perform _cancel_locked(row_ids);
    return 'cancelled';
end $$;

create or replace function reschedule(
    id uuid default null, kind text default null, key text default null,
    scheduled_at timestamptz default null
) returns text
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    target record;
begin
    perform _refuse(_time_problem('scheduled_at', scheduled_at));
    select * into target from _lock_pending(id, kind, key);
    if target.state <> 'pending' then
        return target.state;
    elsif (select _is_waiting(l) from _live l where ctid = target.row_id) then
        -- Only its handler says how long a workflow waits.
        return 'running';
    end if;
    perform _reschedule_locked(array[target.row_id], scheduled_at);
    return 'rescheduled';
end $$;

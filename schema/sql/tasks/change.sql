-- Finds a task by id or by kind and key, and locks it if it is pending.
create or replace function _lock_pending(
    task_id uuid, task_kind text, task_key text, out row_id tid, out state text
)
language plpgsql as $$
declare
    target uuid := task_id;
begin
    if num_nonnulls(task_kind, task_key) <> (case when task_id is null then 2 else 0 end) then
        perform _refuse('name the task by id, or by kind and key');
    end if;
    if target is null then
        target := (select k.task_id from _key k
            where k.kind = task_kind and k.key = task_key
                and (k.expires_at is null or k.expires_at > clock_timestamp()));
    end if;

    loop
        select l.ctid into row_id from _live l where l.id = target and l.attempt_id is null
        for update;
        if found then
            state := 'pending';
            return;
        end if;
        -- One statement, so that a task on its way between the tables is seen in one of them.
        state := coalesce(
            (select case when l.attempt_id is null then 'pending' else 'running' end from _live l
                where l.id = target),
            (select 'finished' from _finished f where f.id = target),
            case when task_id is null and target is not null then 'finished' else 'not_found' end);
        exit when state <> 'pending';
    end loop;
end $$;

create or replace function _cancel_locked(row_ids tid[]) returns void
language plpgsql as $$
begin
    perform _unsend(row_ids);
    perform _archive(array(
        select _new_transition(row_id, 'cancelled') from unnest(row_ids) row_id));
end $$;

create or replace function _reschedule_locked(row_ids tid[], planned timestamptz) returns void
language plpgsql as $$
declare
    due timestamptz := greatest(planned, clock_timestamp());
    dispatches _dispatch[];
begin
    perform _unsend(row_ids);
    -- A task that has been tried keeps its first planned time, so that its lateness still shows.
    with moved as (
        update _live l set
            scheduled_at = case when l.attempt = 0 then due else least(l.scheduled_at, due) end,
            available_at = due, dispatch = l.dispatch + 1, joins_trace = false
        where l.ctid = any(row_ids)
        returning _dispatch_of(l) as sent, l.awaits_turn
    )
    select array_agg(sent) into dispatches from moved where not awaits_turn;
    perform _send(dispatches);
end $$;

create or replace function cancel(
    id uuid default null, kind text default null, key text default null
) returns text
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    target record;
begin
    select * into target from _lock_pending(id, kind, key);
    if target.state <> 'pending' then
        return target.state;
    end if;
    perform _cancel_locked(array[target.row_id]);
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
    end if;
    perform _reschedule_locked(array[target.row_id], scheduled_at);
    return 'rescheduled';
end $$;

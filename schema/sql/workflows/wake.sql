-- Ends a workflow's wait. A handler decides to wait under its row's lock, and sees what has been
-- committed by then. Whoever commits news later, and cannot wake the task itself, leaves a request
-- in the outbox. The relay that takes it looks again under that lock, so no wake-up is lost.

create or replace function _is_waiting(l _live) returns boolean language sql as $$
    select l.waiting_for is not null and l.attempt_id is null and l.available_at > clock_timestamp()
$$;

-- A sleep or a timeout needs none of this: the task comes due like any other.
create or replace function _is_wait_over(task uuid, waiting_for text) returns boolean
language plpgsql stable as $$
begin
    case split_part(waiting_for, ':', 1)
        when 'signal' then
            return exists (
                select from _signal
                where task_id = task and name = substr(waiting_for, length('signal:') + 1)
                    and taken_by is null and not is_unfit);
        when 'children' then
            return not exists (
                select from _step where task_id = task and type = 'child' and state = 'waiting');
        when 'undos' then
            return not exists (select from _step where task_id = task and undo_state = 'started');
        else
            return false;
    end case;
end $$;

-- Asks a relay to call _tend_workflows. Dispatch 0 marks a row that is no ticket.
create or replace function _request_tending(task_ids uuid[], delay interval) returns void
language plpgsql as $$
declare
    due timestamptz := clock_timestamp() + delay;
begin
    insert into _outbox (publish_at, deliver_at, dispatch, task_id, queue)
    select due, due, 0, t.id, found_in.queue
    from (select distinct unnest(task_ids)) t (id), coalesce(
        (select queue from _live where id = t.id),
        (select queue from _finished where id = t.id)) found_in (queue)
    where found_in.queue is not null;
    if found then
        perform _wake_relays('tasks');
    end if;
end $$;

-- Makes the tasks due whose wait is over, unless their rows are locked. Returns those.
create or replace function _wake_workflows(task_ids uuid[]) returns uuid[]
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    row_ids tid[] := array(
        select ready.row_id from (select distinct unnest(task_ids)) t (id), lateral (
            select l.ctid as row_id from _live l
            where l.id = t.id and _is_waiting(l) and _is_wait_over(l.id, l.waiting_for)
            for update skip locked
        ) ready);
    woken uuid[];
    dispatches _dispatch[];
begin
    if row_ids = '{}' then
        return '{}';
    end if;
    perform _unsend(row_ids);
    with due as (
        update _live l
        set waiting_for = null, scheduled_at = moment, available_at = moment,
            dispatch = dispatch + 1
        where ctid = any(row_ids) returning id, _dispatch_of(l) as sent
    )
    select array_agg(id), array_agg(sent) into woken, dispatches from due;
    perform _send(dispatches);
    return woken;
end $$;

-- For whoever has just written what these tasks may be waiting for.
create or replace function _tell_workflows(task_ids uuid[]) returns void
language plpgsql as $$
declare
    woken uuid[] := _wake_workflows(task_ids);
begin
    if not task_ids <@ woken then
        perform _request_tending(array(select unnest(task_ids) except select unnest(woken)), '0');
    end if;
end $$;

-- What a relay does for requests. It waits for no lock, and asks again for what it must leave.
create or replace function _tend_workflows(task_ids uuid[]) returns void
language plpgsql as $$
declare
    locked uuid[] := array(select id from _live where id = any(task_ids) for update skip locked);
begin
    perform _wake_workflows(locked);
    perform _request_tending(
        array(select id from _live where id = any(task_ids) and id <> all(locked)), '20 ms');
    perform _request_tending(array(
        select f.id from _finished f
        where f.id = any(task_ids) and f.state in ('dead', 'cancelled') and f.has_steps
            and not _wind_up(f.id)), '200 ms');
end $$;

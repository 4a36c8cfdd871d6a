-- What follows when a workflow, or a task that it waits for, has ended.

-- Undos run one after another, as the tasks of an ordering key.
create or replace function _undo_key(workflow uuid) returns text language sql stable as $$
    select 'undo/' || workflow::text
$$;

-- Records the ends of children and undos on their steps. An undo that is dead has not ended: its
-- workflow, if replayed, waits until an operator replays or discards it.
create or replace function _settle_awaited(task_ids uuid[]) returns void
language plpgsql as $$
declare
    workflows uuid[];
begin
    with ended as (
        select id, parent_id, state, result, last_error_code, last_error,
            coalesce(octet_length(result::text), 0) as bytes,
            ordering_key = _undo_key(parent_id) as is_undo
        from _finished where id = any(task_ids) and is_awaited
    ), children as (
        update _step s set
            finished_at = clock_timestamp(),
            state = case when e.bytes > s.bytes then 'failed' else e.state end,
            result = case when e.bytes <= s.bytes then e.result end,
            bytes = case when e.bytes <= s.bytes then e.bytes else 0 end,
            error_code = case when e.bytes > s.bytes then 'result_too_large'
                when e.state in ('dead', 'skipped') then e.last_error_code end,
            error = case
                when e.bytes > s.bytes then format(
                    'its result has %s bytes, and the history had room for %s', e.bytes, s.bytes)
                when e.state in ('dead', 'skipped') then case when _is_envelope(e.last_error)
                    then e.last_error else left(e.last_error, 500) end
                end
        from ended e
        where s.task_id = e.parent_id and s.child_id = e.id and s.type = 'child'
            and s.state = 'waiting'
        returning s.task_id
    ), undone as (
        update _step s set state = 'undone', times_undone = times_undone + 1, undo_state = null,
            undo = null, result = null, bytes = 0
        from ended e
        where e.is_undo and e.state in ('succeeded', 'skipped')
            and s.task_id = e.parent_id and s.undo_id = e.id
        returning s.task_id
    ), still_in_effect as (
        update _step s set undo_state = null from ended e
        where e.is_undo and e.state = 'cancelled' and s.task_id = e.parent_id and s.undo_id = e.id
        returning s.task_id
    )
    select array_agg(task_id) into workflows
    from (table children union table undone union table still_in_effect) changed
    where (select true from _live where id = changed.task_id);
    if workflows is not null then
        perform _tell_workflows(workflows);
    end if;
end $$;

-- For workflows that have just died or been cancelled.
create or replace function _abandon_workflows(task_ids uuid[]) returns void
language plpgsql as $$
begin
    update _step set undo_state = 'due'
    where task_id = any(task_ids) and undo is not null and undo_state is null;
    perform _request_tending(task_ids, '0');
end $$;

-- Locks what it can of the children that these tasks wait for.
create or replace function _lock_awaited_children(task_ids uuid[]) returns tid[]
language plpgsql as $$
begin
    return array(
        select child.row_id from _step s, lateral (
            select ctid as row_id from _live where id = s.child_id and committed_at is null
            for update skip locked
        ) child
        where s.task_id = any(task_ids) and s.type = 'child' and s.state = 'waiting');
end $$;

-- Cancels the children of a workflow that has died or been cancelled, and then starts its undos.
-- Returns false while a handler may still be having the effect that they undo.
create or replace function _wind_up(workflow uuid) returns boolean language plpgsql as $$
declare
    undos _task_record[];
begin
    perform from _finished where id = workflow for update skip locked;
    if not found then
        return false;
    end if;
    perform _cancel_locked(_lock_awaited_children(array[workflow]));
    if _may_run(workflow) or exists (
        select from _step
        where task_id = workflow and state in ('waiting', 'cancelled') and _may_run(child_id))
    then
        return false;
    end if;

    with started as (
        update _step set undo_state = 'started', undo_id = _new_id()
        where task_id = workflow and undo_state = 'due' returning *
    )
    select array_agg(
        jsonb_populate_record(null::_task_record, undo || jsonb_build_object(
            'id', undo_id, 'ordering_key', _undo_key(workflow)))
        order by number desc)
    into undos from started;
    if undos is not null then
        perform from _insert_tasks(undos);
        update _live set is_awaited = true where id = any(array(select id from unnest(undos)));
    end if;
    return true;
end $$;

-- Readies dead workflows for a replay. A timeout or a child's failure is forgotten only if no later
-- step was built on it, since it is then what the workflow died of.
create or replace function _rewind_workflows(task_ids uuid[]) returns void
language plpgsql as $$
begin
    update _step set undo_state = null where task_id = any(task_ids) and undo_state = 'due';
    delete from _step s
    using (
        select task_id, max(number) filter (where state in ('succeeded', 'started', 'undone'))
        from _step where task_id = any(task_ids) group by task_id
    ) latest (task_id, number)
    where s.task_id = latest.task_id and s.number >= coalesce(latest.number, 0)
        and s.state in ('timed_out', 'dead', 'cancelled', 'failed');
end $$;

-- The last payload of a debounced key always runs, and never beside the one before.

-- Overwrites and puts off the key's pending task, which is then the `holder`. If there is none, it
-- adds one that follows the running task.
create or replace function _debounce_task(
    t _task_record, out holder uuid, out replaced boolean, out full_queue text
) language plpgsql as $$
declare
    latest _debounce;
    moment timestamptz;
    row_id tid;
begin
    -- The row is the key's lock.
    insert into _debounce (kind, key, prune_at) values (t.kind, t.key, now() + interval '1 hour')
    on conflict (kind, key) do update set task_id = _debounce.task_id
    returning * into latest;
    row_id := _lock_if_pending(latest.task_id);
    if (select has_steps from _live where ctid = row_id) then
        row_id := null;
    end if;
    moment := clock_timestamp();

    -- Once a task has started, the next payload is the first of a new wait.
    if (select attempt = 0 from _live where ctid = row_id) is not true then
        latest.deadline := null;
    end if;
    latest.deadline := least(latest.deadline, moment + t.debounce_max);
    t.scheduled_at := least(moment + t.debounce, latest.deadline);

    if row_id is not null then
        holder := latest.task_id;
        replaced := _replace_pending(holder, t);
    elsif t.parent_id is null and exists (select from _full_queue where name = t.queue) then
        full_queue := t.queue;
        return;
    else
        -- The latest task may have been cancelled while the one before it still runs.
        t.follows := (
            select earlier.id
            from unnest(array[
                latest.task_id, latest.follows,
                (select task_id from _key where kind = t.kind and key = t.key)]) earlier (id)
            where _may_run(earlier.id) limit 1);
        latest.task_id := t.id;
        latest.follows := t.follows;
        perform from _insert_tasks(array[t]);
    end if;
    update _debounce
    set task_id = latest.task_id, follows = latest.follows, deadline = latest.deadline
    where kind = t.kind and key = t.key;
end $$;

-- Whether a task's handler is running, or may run later.
create or replace function _may_run(task uuid) returns boolean language plpgsql stable as $$
begin
    return coalesce(
        (select committed_at is null from _live where id = task),
        (select true from _cancel_request where task_id = task limit 1),
        false);
end $$;

-- Skips a task that waits for a retry, since a newer payload is due. Returns whether it did.
create or replace function _supersede(task uuid) returns boolean language plpgsql as $$
declare
    row_id tid;
begin
    select ctid into row_id from _live where id = task and attempt_id is null and not has_steps
    for update skip locked;
    if not found then
        return false;
    end if;
    perform _unsend(array[row_id]);
    perform _archive(array[_new_transition(
        row_id, 'skipped', error_code => 'superseded',
        error => 'a newer payload of its key has taken its place')]);
    return true;
end $$;

create or replace function _prune_debounces(batch integer) returns boolean language plpgsql as $$
declare
    row_ids tid[] := array(
        select ctid from _debounce where prune_at < now()
        order by prune_at limit batch for update skip locked);
begin
    delete from _debounce
    where ctid = any(row_ids) and not (_may_run(task_id) or _may_run(follows));
    update _debounce set prune_at = now() + interval '1 hour' where ctid = any(row_ids);
    return cardinality(row_ids) = batch;
end $$;

-- How long finished and dead tasks stay, where a kind has a retention of its own.
--
-- An index of finished tasks by kind would cost every task. So there is one pass for each retention
-- in use, which follows the index by time, reads each row once, and deletes those whose kind's
-- retention is over. The pass of the longest retention deletes all that it meets.

create or replace function _kinds_dropping_payloads() returns setof text language sql stable as $$
    select name from _gate where scope = 'kind' and (drops_payload or retention = '0')
$$;

-- A client that waits for a task needs a moment to read its result.
create or replace function _kind_retentions() returns table (kind text, retention interval)
language sql stable as $$
    select name, greatest(retention, '5 seconds') from _gate
    where scope = 'kind' and retention is not null
$$;

-- A workflow stays until its undos have been enqueued.
create or replace function _has_due_undos(task uuid) returns boolean language plpgsql stable as $$
begin
    return exists (select from _step where task_id = task and undo_state = 'due');
end $$;

-- The caller holds the rows' locks.
create or replace function _delete_finished(row_ids tid[]) returns void language plpgsql as $$
declare
    task_ids uuid[];
begin
    with deleted as (delete from _finished where ctid = any(row_ids) returning id)
    select array_agg(id) into task_ids from deleted;
    if task_ids is not null then
        delete from _attempt where task_id = any(task_ids);
        delete from _note where task_id = any(task_ids);
        delete from _task_action where task_id = any(task_ids);
        delete from _step where task_id = any(task_ids);
        delete from _signal where task_id = any(task_ids);
    end if;
end $$;

-- One batch of the pass that follows `lag` behind. Returns whether there may be more.
create or replace function _prune_behind(lag interval, usual interval, batch integer)
returns boolean language plpgsql as $$
declare
    retentions jsonb := (select jsonb_object_agg(kind, retention) from _kind_retentions());
    -- A pass begins anew when any retention changes.
    name text := md5(concat_ws(' ', lag, usual, retentions));
    since timestamptz;
    until timestamptz;
    due tid[];
    locked tid[];
begin
    if not exists (select from _prune_mark where rule = name) then
        insert into _prune_mark values (name, '-infinity', now()) on conflict do nothing;
    end if;
    select pruned_until into since from _prune_mark where rule = name for update skip locked;
    if not found then
        return false;
    end if;
    until := least(now() - lag, (
        select finished_at from _finished where state <> 'dead' and finished_at > since
        order by finished_at offset batch - 1 limit 1));
    due := array(
        select ctid from _finished
        where state <> 'dead' and finished_at > since and finished_at <= until
            and finished_at <= now() - coalesce((retentions ->> kind)::interval, usual)
        limit 2 * batch);
    locked := array(
        select ctid from _finished
        where ctid = any(due) and not (has_steps and _has_due_undos(id)) for update skip locked);
    perform _delete_finished(locked);
    if cardinality(locked) < cardinality(due) or cardinality(due) = 2 * batch then
        return cardinality(locked) >= batch;
    end if;
    update _prune_mark set pruned_until = until, used_at = now() where rule = name;
    return until < now() - lag;
end $$;

create or replace function _prune_finished(usual interval, batch integer) returns boolean
language plpgsql as $$
declare
    retentions interval[] := array(select retention from _kind_retentions() union select usual);
    longest interval := (select max(retention) from unnest(retentions) retention);
    -- A variable, since a condition that calls the clock cannot bound an index scan.
    cutoff timestamptz := clock_timestamp() - longest;
    row_ids tid[] := array(
        select ctid from _finished
        where state <> 'dead' and finished_at < cutoff and not (has_steps and _has_due_undos(id))
        order by finished_at limit batch for update skip locked);
    has_more boolean := cardinality(row_ids) = batch;
    lag interval;
begin
    perform _delete_finished(row_ids);
    -- The extra pass finds the tasks whose transactions committed after an earlier one had gone by.
    if interval '10 minutes' > any(retentions) and cardinality(retentions) > 1 then
        retentions := retentions || interval '10 minutes';
    end if;
    for lag in select distinct r from unnest(retentions) r where r < longest loop
        has_more := _prune_behind(lag, usual, batch) or has_more;
    end loop;
    delete from _prune_mark where ctid = any(array(
        select ctid from _prune_mark where used_at < now() - interval '1 day'
        for update skip locked));
    return has_more;
end $$;

-- A dead task that is past its kind's retention is discarded, which frees what it holds.
create or replace function _prune_dead(batch integer) returns boolean language plpgsql as $$
declare
    rule record;
    task_ids uuid[];
    has_more boolean := false;
begin
    for rule in select name, dead_retention from _gate where dead_retention is not null loop
        task_ids := array(
            select id from _finished
            where id = any(array(
                    select id from _finished
                    where state = 'dead' and kind = rule.name
                        and finished_at < now() - greatest(rule.dead_retention, '5 seconds')
                    order by finished_at limit batch))
                and state || '' = 'dead' and finished_at < now() - rule.dead_retention
                and not (has_steps and _has_due_undos(id))
            for update skip locked);
        continue when task_ids = '{}';
        perform _discard_locked(array(select ctid from _finished where id = any(task_ids)));
        perform _delete_finished(array(select ctid from _finished where id = any(task_ids)));
        has_more := has_more or cardinality(task_ids) = batch;
    end loop;
    return has_more;
end $$;

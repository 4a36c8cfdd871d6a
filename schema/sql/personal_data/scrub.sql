-- Removes every copy of some tasks' data. A table that gains a column for users' data needs a line
-- here. What is left of a task is its kind, queue, times, counts and state.

-- Keeps keys taken, under their digests. One that an unfinished task holds gets the time that it
-- would have had after a success.
create or replace function _hide_keys(row_ids tid[]) returns void language plpgsql as $$
begin
    with readable as (delete from _key where ctid = any(row_ids) returning *)
    insert into _key (kind, key, task_id, expires_at)
    select '', _key_digest(k.kind, k.key), k.task_id, coalesce(
        k.expires_at,
        clock_timestamp() + (select key_ttl from _live where id = k.task_id),
        clock_timestamp() + (select key_ttl from _finished where id = k.task_id),
        clock_timestamp())
    from readable k
    on conflict (kind, key) do update
        set task_id = excluded.task_id, expires_at = excluded.expires_at;
end $$;

-- The fields of an action's detail that can tell of a person.
create or replace function _personal_fields() returns text[] language sql immutable as $$
    select '{tenant, key, ordering_key, correlation_id, metadata, containing, error, error_code,
        message, signal, signal_id}'::text[]
$$;

create or replace function _without_personal_fields(detail jsonb) returns jsonb
language sql immutable as $$
    select detail || coalesce(
        (select jsonb_object_agg(field, '(erased)') from unnest(_personal_fields()) field
            where detail ? field),
        '{}')
$$;

-- Who did what, when and to how many tasks stays. So does the reason for an erasure.
create or replace function _scrub_actions(action_ids bigint[]) returns void language plpgsql as $$
begin
    -- Relays pass over a locked replay, but would wait for its action.
    perform from _replay where id = any(action_ids) and state = 'running' order by id for update;
    update _action set
        detail = _without_personal_fields(detail),
        reason = case when reason is not null then '(erased)' end
    where id = any(array(
        select id from _action
        where id = any(action_ids) and action <> 'tasks erase'
            and (reason <> '(erased)' or detail <> _without_personal_fields(detail))
        order by id for update));
end $$;

-- What a handler or a signal's sender can still write while its task is being erased.
create or replace function _scrub_late_writes(task_ids uuid[]) returns void language sql as $$
    delete from _note where task_id = any(task_ids);
    delete from _signal where task_id = any(task_ids);
$$;

-- What workflows have kept of these children and undos.
create or replace function _scrub_parents_steps(task_ids uuid[]) returns void
language plpgsql as $$
declare
    workflows uuid[] := array(
        select distinct parent_id from _finished where id = any(task_ids) and is_awaited);
begin
    update _step set result = null, bytes = 0, error = null, error_code = 'erased',
        state = case state when 'succeeded' then 'failed' else state end
    where task_id = any(workflows) and child_id = any(task_ids)
        and num_nonnulls(result, error, error_code) > 0;
    update _step set undo = null, undo_state = null
    where task_id = any(workflows) and undo_id = any(task_ids);
end $$;

-- Their runs end without them.
create or replace function _drop_final_tasks(run_ids uuid[]) returns void language sql as $$
    update _run set final_task = null, then_task = null, reason = 'its final task was erased'
    where id = any(run_ids)
$$;

-- A final task that has yet to be enqueued goes with the last of its run's shards.
create or replace function _scrub_runs(task_ids uuid[]) returns void language plpgsql as $$
begin
    perform _drop_final_tasks(array(
        select r.id from _run r
        where r.id = any(array(
                select distinct (shard).run_id from _finished f
                where f.id = any(_scrub_runs.task_ids)))
            and coalesce((r.final_task).kind, (r.then_task).kind) is not null
            and not exists (
                -- Last first, since an erasure goes the other way.
                select from (select unnest(r.task_ids) order by 1 desc offset 0) shard (id)
                where (select erased_at is null from tasks t where t.id = shard.id limit 1))));
end $$;

-- The caller holds the tasks' locks. Afterwards all are finished, and none is dead.
create or replace function _end_for_erasure(task_ids uuid[]) returns void language plpgsql as $$
begin
    perform _hide_keys(array(
        select (select k.ctid from _key k where (k.kind, k.key, k.task_id) = (t.kind, t.key, t.id))
        from tasks t where t.id = any(task_ids) and t.key is not null));
    -- An enqueue that holds such a row waits for the task's, and then makes the row its own.
    delete from _debounce where ctid = any(array(
        select (select d.ctid from _debounce d
            where (d.kind, d.key, d.task_id) = (t.kind, t.key, t.id) for update skip locked)
        from tasks t where t.id = any(task_ids) and t.key is not null));
    -- Before the cancel, which would start the undos, and free the keys of awaited children.
    delete from _step where task_id = any(task_ids);

    perform _archive(array(
        select _new_transition(ctid, 'succeeded') from _live
        where id = any(task_ids) and committed_at is not null));
    perform _cancel_locked(array(select ctid from _live where id = any(task_ids)));
    perform _discard_locked(array(
        select ctid from _finished where id = any(task_ids) and state || '' = 'dead'));
end $$;

-- The caller holds the tasks' locks.
create or replace function _scrub_tasks(task_ids uuid[]) returns void language plpgsql as $$
begin
    perform _end_for_erasure(task_ids);
    perform _scrub_late_writes(task_ids), _scrub_parents_steps(task_ids);
    perform _scrub_actions(array(
        select distinct action_id from _task_action where task_id = any(task_ids)));
    update _task_action set old_payload = null
    where task_id = any(task_ids) and old_payload is not null;
    update _replay set last_error = null where last_error in (
        select last_error from _finished where id = any(task_ids)
        union all select error from _attempt where task_id = any(task_ids));
    update _attempt set error = null, error_code = null
    where task_id = any(task_ids) and num_nonnulls(error, error_code) > 0;
    update _finished set
        erased_at = clock_timestamp(), payload = 'null', result = null, key = null,
        ordering_key = null, correlation_id = null, metadata = null, tenant = null,
        tracestate = null, last_error = null, last_error_code = null, origin = null,
        shard = case when (shard).run_id is not null
            then jsonb_populate_record(shard, '{"parameter": null}') end
    where id = any(task_ids);
    perform _scrub_runs(task_ids);
end $$;

-- Deletes events wherever they are, and returns how many there were. One that waits is never
-- published. `publishers` are the tasks that have published them, which is how a log is searched
-- without a scan.
create or replace function _scrub_events(event_ids uuid[], publishers uuid[] default null)
returns bigint language plpgsql set plan_cache_mode = force_custom_plan as $$
declare
    keys text[];
begin
    if event_ids = '{}' then
        return 0;
    end if;
    -- A relay does not lock the rows of the ordered events that it is publishing.
    if exists (
        select from _event_outbox
        where ordering_key is not null and (event).id in (select unnest(event_ids))
            and (publishers is null or task_id = any(publishers)))
    then
        perform pg_advisory_xact_lock(_order_lock());
    end if;
    with deleted as (
        delete from _event_outbox
        where (event).id in (select unnest(event_ids))
            and (publishers is null or task_id = any(publishers))
        returning ordering_key
    )
    select array_agg(ordering_key) into keys from deleted where ordering_key is not null;
    perform _wake_in_order(keys);
    -- After the outbox, from which a relay may just have moved an event here.
    delete from _event_log
    where (event).id in (select unnest(event_ids))
        and (publishers is null or task_id = any(publishers));
    return cardinality(event_ids);
end $$;

-- A tenant's name, in its settings and in the state of fair queuing. A ready set that has gained
-- tasks since stays.
create or replace function _scrub_tenant(tenant_name text) returns void language plpgsql as $$
declare
    queue_name text;
begin
    for queue_name in
        select queue from _ready_set where tenant = tenant_name
        union select queue from _notice where tenant = tenant_name order by 1
    loop
        perform pg_advisory_xact_lock(_choice_lock(queue_name));
        delete from _notice n where queue = queue_name and tenant = tenant_name and not exists (
            select from _held h
            where (h.queue, h.kind, h.priority, h.tenant) = (n.queue, n.kind, n.priority, n.tenant)
            offset 0);
        delete from _ready_set s where queue = queue_name and tenant = tenant_name and not exists (
            select from _held h
            where (h.queue, h.kind, h.priority, h.tenant) = (s.queue, s.kind, s.priority, s.tenant)
            offset 0);
    end loop;
    delete from _tenant where name = tenant_name;
    delete from _tenant_hold where tenant = tenant_name;
    delete from _tenant_bucket where ctid = any(array(
        select ctid from _tenant_bucket where tenant = tenant_name for update skip locked));
    update _permit set tenant = null where ctid = any(array(
        select ctid from _permit p
        where tenant = tenant_name and not exists (select from _live where id = p.task_id)
        for update skip locked));
    perform _set_limit(scope, name, jsonb_build_object(
        'tenant', tenant_name, 'tenant_concurrency', null, 'tenant_rate', null))
    from _gate where tenant_overrides ? tenant_name;
end $$;

-- An erasure is a list of batches of tasks. Whoever began it works through them, and so do relays.
-- So it holds no lock for long, and it is finished whatever becomes of the one who asked for it.

create or replace function _queue_erasure(erasure bigint, ids uuid[], delay interval) returns void
language sql as $$
    insert into _erasure_batch (erasure_id, due_at, task_ids)
    select erasure, clock_timestamp() + delay, array_agg(id)
    from unnest(ids) with ordinality t (id, place) group by (place - 1) / 500
    order by (place - 1) / 500
$$;

create or replace function _count_erased_events(erasure bigint, events bigint) returns void
language sql as $$
    update _action
    set detail['events'] = to_jsonb(coalesce((detail ->> 'events')::bigint, 0) + events)
    where id = erasure and events > 0
$$;

-- Records the erasure without the values that were searched for, even if its reason repeats them.
create or replace function _begin_erasure(who text, why text, filter jsonb, matching_ids uuid[])
returns bigint language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    erasure bigint;
    searched text;
    event_ids uuid[] := _events_matching(filter, matching_ids);
begin
    for searched in
        select value #>> '{}'
        from unnest(_personal_fields()) field,
            jsonb_path_query(filter -> field, 'strict $.**') value
        -- A shorter one is likely to be in the reason by chance.
        where jsonb_typeof(value) in ('string', 'number') and length(value #>> '{}') >= 4
    loop
        why := replace(why, searched, '(erased)');
    end loop;
    erasure := _record_action(who, 'tasks erase', _without_personal_fields(filter), why);
    perform _mark_tasks(erasure, '{}');
    insert into _erasure (id, began_at, tenant) values (
        erasure, clock_timestamp(),
        case when _asks_only_for(filter, '{tenant}') then filter ->> 'tenant' end);
    perform _queue_erasure(erasure, matching_ids, '0');
    if event_ids <> '{}' then
        -- Now, since these events are the only way to them.
        perform _queue_erasure(erasure, _tasks_made_of(
            _events_matching(filter, '{}') || _events_published_by(matching_ids)), '0');
    end if;
    perform _count_erased_events(erasure, _scrub_events(event_ids));
    perform _scrub_matches(filter, matching_ids);
    return erasure;
end $$;

-- Erases the tasks of one batch that it can lock, and queues their offspring and the locked ones.
-- Returns false if no batch is due. The caller holds the erasure's row.
create or replace function _erase_batch(erasure bigint) returns boolean language plpgsql as $$
declare
    -- A handler that cancelled its own task could never commit the erasure.
    own_task uuid := _running_task();
    batch uuid[];
    locked uuid[];
    recent uuid[];
begin
    delete from _erasure_batch where ctid = (
        select ctid from _erasure_batch where erasure_id = erasure and due_at <= clock_timestamp()
        order by due_at limit 1)
    returning task_ids into batch;
    if not found then
        return false;
    end if;
    select coalesce(array_agg(t.id), '{}'), array_agg(t.id) filter (where is_recent)
    into locked, recent
    from (select distinct unnest(batch)) t (id), coalesce(
        (select true from _live where id = t.id and id is distinct from own_task
            for update skip locked),
        (select finished_at > now() - interval '1 minute' from _finished
            where id = t.id and erased_at is null for update skip locked)
    ) is_recent
    where is_recent is not null;

    perform _queue_erasure(erasure, _offspring(locked), '0');
    perform _count_erased_events(erasure, _scrub_events(_events_published_by(locked), locked));
    perform _scrub_tasks(locked);
    perform _mark_tasks(erasure, locked);
    perform _queue_erasure(
        erasure,
        array(
            select id from (select unnest(batch) except select unnest(locked)) t (id)
            where (select erased_at is null from tasks where id = t.id limit 1)),
        '100 ms');
    insert into _erasure_recheck (due_at, task_ids)
    select clock_timestamp() + interval '10 seconds', recent where recent is not null;
    return true;
end $$;

-- How many tasks and events an erasure has taken, and how many tasks it knows to be left.
create or replace function _erasure_progress(
    erasure bigint, out tasks bigint, out events bigint, out remaining bigint
) language sql stable as $$
    select a.tasks, coalesce((a.detail ->> 'events')::bigint, 0), (
        select coalesce(sum(cardinality(task_ids)), 0) from _erasure_batch
        where erasure_id = erasure)
    from _action a where a.id = erasure
$$;

-- One batch or, after the last, what must wait until the erased tasks are gone for everyone to see.
-- Returns whether there was anything to do.
create or replace function _advance_erasure(e _erasure) returns boolean language plpgsql as $$
begin
    if exists (select from _erasure_batch where erasure_id = e.id) then
        return _erase_batch(e.id);
    end if;
    -- Requests to send the next task of an ordering key that has none left.
    delete from _outbox where ctid = any(array(
        select ctid from _outbox o
        where ordering_key is not null
            and (select true from _turn where ordering_key = o.ordering_key limit 1) is null
        for update skip locked));
    if e.tenant is not null then
        perform _scrub_tenant(e.tenant);
    end if;
    delete from _erasure where id = e.id;
    return true;
end $$;

-- For the operator who has begun the erasure.
create or replace function _step_erasure(
    erasure bigint, out tasks bigint, out events bigint, out remaining bigint,
    out has_advanced boolean, out is_finished boolean
) language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    e _erasure;
begin
    select * into e from _erasure where id = erasure for update;
    is_finished := not found;
    has_advanced := case when found then _advance_erasure(e) else false end;
    select * into tasks, events, remaining from _erasure_progress(erasure);
end $$;

-- For relays. Returns whether there may be more to do.
create or replace function _step_erasures() returns boolean
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    e _erasure;
    recheck uuid[];
begin
    select * into e from _erasure
    where coalesce((select min(due_at) from _erasure_batch where erasure_id = id), now()) <= now()
    order by id limit 1 for update skip locked;
    if found then
        return _advance_erasure(e);
    end if;
    delete from _erasure_recheck where ctid = (
        select ctid from _erasure_recheck where due_at <= now()
        order by due_at limit 1 for update skip locked)
    returning task_ids into recheck;
    perform _scrub_late_writes(recheck);
    return recheck is not null;
end $$;

create or replace function _open_erasures()
returns table (id bigint, age double precision, remaining bigint)
language sql stable security definer set search_path = postrider, pg_temp as $$
    select id, date_part('epoch', now() - began_at), remaining
    from _erasure, _erasure_progress(id) order by id
$$;

-- Erases up to about 5,000 tasks in the caller's transaction, and leaves the rest to relays.
create or replace function erase(
    id uuid default null, ids uuid[] default null, kind text default null, queue text default null,
    state text default null, key text default null, tenant text default null,
    correlation_id text default null, ordering_key text default null, metadata jsonb default null,
    containing jsonb default null, reason text default null, actor text default null,
    out tasks bigint, out events bigint, out is_complete boolean
) language plpgsql security definer set search_path = postrider, pg_temp
set enable_seqscan = on set plan_cache_mode = force_custom_plan set jit = off as $$
declare
    chosen_ids uuid[] := case when id is null then ids else ids || id end;
    filter jsonb := jsonb_strip_nulls(jsonb_build_object(
        'id', case when cardinality(chosen_ids) > 100 then '"(over 100)"'
            else to_jsonb(chosen_ids) end,
        'kind', kind, 'queue', queue, 'state', state, 'key', key, 'tenant', tenant,
        'correlation_id', correlation_id, 'ordering_key', ordering_key, 'metadata', metadata))
        || case when containing is null then '{}' else jsonb_build_object('containing', containing)
        end;
begin
    if containing is not null
        and not has_column_privilege(_caller(), 'postrider.tasks', 'payload', 'select')
    then
        raise insufficient_privilege
            using message = 'postrider: containing needs a role that may read payloads';
    end if;
    -- So that a variable that is null or empty by mistake does not widen it to every task.
    perform _refuse(coalesce(
        case when filter - '{kind, queue, state}'::text[] = '{}' then 'erase needs an id, ids, '
            'a key, a tenant, a correlation_id, an ordering_key, metadata or containing' end,
        case when metadata = '{}' or containing in ('{}', '[]')
            then 'metadata and containing must not be empty' end,
        case when state not in ('pending', 'running', 'succeeded', 'skipped', 'cancelled', 'dead')
            then 'state must be pending, running, succeeded, skipped, cancelled or dead' end,
        case when greatest(octet_length(reason), octet_length(actor)) > 1000
            then 'reason and actor must be at most 1,000 bytes' end,
        _metadata_problem(metadata)));
    select * into tasks, events, is_complete
    from _erase_in_transaction(coalesce(actor, _caller()), reason, filter, array(
        select t.id from postrider.tasks t
        where t.erased_at is null and (chosen_ids is null or t.id = any(chosen_ids))
            and (erase.kind is null or t.kind = erase.kind)
            and (erase.queue is null or t.queue = erase.queue)
            and (erase.state is null or t.state = erase.state)
            and (erase.key is null or t.key = erase.key)
            and (erase.tenant is null or t.tenant = erase.tenant)
            and (erase.correlation_id is null or t.correlation_id = erase.correlation_id)
            and (erase.ordering_key is null or t.ordering_key = erase.ordering_key)
            and (erase.metadata is null or t.metadata @> erase.metadata)
            and (containing is null or t.payload @> containing)
        order by t.id));
end $$;

-- Apart from `erase`, whose search needs other settings of the planner.
create or replace function _erase_in_transaction(
    who text, why text, filter jsonb, matching_ids uuid[],
    out tasks bigint, out events bigint, out is_complete boolean
) language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    erasure bigint := _begin_erasure(who, why, filter, matching_ids);
begin
    for batch in 1..1000 loop
        exit when not _erase_batch(erasure);
        exit when (select p.tasks >= 5000 from _erasure_progress(erasure) p);
    end loop;
    select p.tasks, p.events, p.remaining = 0 into tasks, events, is_complete
    from _erasure_progress(erasure) p;
end $$;

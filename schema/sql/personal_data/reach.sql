-- What an erasure takes along with the tasks that match its filter. `filter` has the names of the
-- API's filter, but its metadata is an object.

-- Whether a filter asks for some of these fields and for no other. Only then can it match a thing
-- that is no task, and lacks the others.
create or replace function _asks_only_for(filter jsonb, fields text[]) returns boolean
language sql immutable as $$
    select filter ?| fields and filter - fields = '{}'
$$;

create or replace function _events_published_by(task_ids uuid[]) returns uuid[]
language plpgsql stable as $$
begin
    return array(
        select (event).id from _event_outbox where task_id = any(task_ids)
        union select (event).id from _event_log where task_id = any(task_ids));
end $$;

-- The events that match the filter, and those that the matching tasks were made from.
create or replace function _events_matching(filter jsonb, task_ids uuid[]) returns uuid[]
language plpgsql stable set enable_seqscan = on as $$
declare
    can_match boolean := _asks_only_for(filter, '{correlation_id, ordering_key, containing}');
    origins text[] := array(
        select origin.event_id from unnest(task_ids) t (id), lateral (
            select event_id from tasks where id = t.id and event_id is not null limit 1) origin);
begin
    if not can_match and origins = '{}' then
        return '{}';
    end if;
    return array(
        select distinct (event).id
        from (
            select event, ordering_key, payload from _event_outbox
            union all select event, ordering_key, payload from _event_log
        ) e
        where (event).id::text in (select unnest(origins))
            or can_match and (not filter ? 'containing' or payload @> (filter -> 'containing'))
                and jsonb_build_object(
                    'correlation_id', (event).correlation_id, 'ordering_key', ordering_key
                ) @> (filter - 'containing'));
end $$;

-- The tasks that this database's subscriptions have made of its own events.
create or replace function _tasks_made_of(event_ids uuid[]) returns uuid[]
language plpgsql stable as $$
begin
    return array(
        select distinct made.id from unnest(event_ids) e (id), _subscription s, lateral (
            select id from _finished where key = _scoped_key(s.name, e.id::text)
            union all
            select task_id from _key
            where kind = any(s.former_kinds || (s.definition #>> '{task,kind}'))
                and key = _scoped_key(s.name, e.id::text)
            offset 0) made);
end $$;

-- The tasks that these have enqueued, and those that were made of their events.
create or replace function _offspring(task_ids uuid[]) returns uuid[] language plpgsql stable as $$
begin
    return array(
        select child.id from unnest(task_ids) t (id), lateral (
            select id from _live where parent_id = t.id
            union all select id from _finished where parent_id = t.id offset 0) child
    ) || _tasks_made_of(_events_published_by(task_ids));
end $$;

-- For a preview: all that an erasure of these tasks would take now.
create or replace function _erasure_reach(
    filter jsonb, matching_ids uuid[], out task_ids uuid[], out events bigint
) language plpgsql stable security definer set search_path = postrider, pg_temp as $$
declare
    generation uuid[] := matching_ids || _tasks_made_of(_events_matching(filter, '{}'));
begin
    task_ids := generation;
    while generation <> '{}' loop
        generation := array(select unnest(_offspring(generation)) except select unnest(task_ids));
        task_ids := task_ids || generation;
    end loop;
    select count(distinct id) into events
    from unnest(_events_matching(filter, matching_ids) || _events_published_by(task_ids)) id;
end $$;

-- Scrubs what holds the filter's values, but which no task leads to: keys that have outlasted
-- their tasks, final tasks that have yet to be enqueued, and operators' earlier actions.
create or replace function _scrub_matches(filter jsonb, task_ids uuid[]) returns void
language plpgsql set enable_seqscan = on as $$
begin
    if filter ? 'key' and _asks_only_for(filter, '{kind, key}') then
        perform _hide_keys(array(
            select ctid from _key
            where key = filter ->> 'key' and kind = coalesce(filter ->> 'kind', kind)
                and expires_at is not null));
        delete from _debounce
        where key = filter ->> 'key' and kind = coalesce(filter ->> 'kind', kind)
            and not _may_run(task_id);
    end if;
    if _asks_only_for(filter, '{tenant, correlation_id, ordering_key, metadata, containing}') then
        perform _drop_final_tasks(array(
            select id from _run, lateral (
                select to_jsonb(coalesce(final_task, _task_from_release_1(then_task)))) f (task)
            where cause = 'fan_out' and coalesce((final_task).kind, (then_task).kind) is not null
                and task @> (filter - 'containing')
                and (not filter ? 'containing' or task -> 'payload' @> (filter -> 'containing'))));
    end if;
    perform _scrub_actions(array(
        select id from _action
        where action = 'enqueue' and detail ->> 'id' in (select unnest(task_ids)::text)
            or exists (
                select from unnest(_personal_fields()) field
                where detail -> field = filter -> field)
            or exists (
                select from jsonb_each(filter -> 'metadata') entry
                where detail -> 'metadata' @> jsonb_build_array(jsonb_build_array(key, value)))));
end $$;

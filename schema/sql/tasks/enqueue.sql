-- Where producers come in. An enqueue into a queue whose backlog is at its cap writes nothing, and
-- names that `full_queue`. Handlers are exempt: a refusal would use up their attempts, and keep
-- that very backlog from shrinking.

-- `holder` is null unless the task met a duplicate.
create or replace function _enqueue_task(
    fields jsonb, out holder uuid, out replaced boolean, out full_queue text
)
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    t _task_record := _accept_task(fields);
begin
    if t.debounce is not null then
        select * into holder, replaced, full_queue from _debounce_task(t);
        return;
    elsif t.key is not null then
        holder := nullif(_take_key(t.kind, t.key, t.id, t.replaces), t.id);
        if holder is not null then
            replaced := case when t.replaces then _replace_pending(holder, t) else false end;
            return;
        end if;
    end if;
    if t.parent_id is null then
        perform from _full_queue where name = t.queue;
        if found then
            delete from _key where kind = t.kind and key = t.key and task_id = t.id;
            full_queue := t.queue;
            return;
        end if;
    end if;
    if t.ordering_key is null and _is_ranked(t.tenant, t.priority) is not true then
        perform _insert_task(t);
    else
        -- Its key is taken already, so it is no duplicate of itself.
        perform from _insert_tasks(array[t]);
    end if;
end $$;

-- Takes a JSON array, and answers only for the tasks that it has not written.
create or replace function _enqueue_tasks(list jsonb)
returns table (index integer, holder uuid, replaced boolean, full_queue text)
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    tasks _task_record[] := _accept_tasks(list);
    plain_tasks _task_record[];
    plain_indexes integer[];
    repeats record;
    last_task _task_record;
    answer record;
begin
    if (tasks[1]).parent_id is null then
        select name into full_queue
        from _full_queue where name in (select queue from unnest(tasks)) limit 1;
        if found then
            return next;
            return;
        end if;
    end if;
    if not list @? '$[*].debounce' then
        return query select d.index, d.holder, d.replaced, null::text from _insert_tasks(tasks) d;
        return;
    end if;

    select array_agg(task), array_agg(place) into plain_tasks, plain_indexes
    from (select unnest(tasks) as task, generate_subscripts(tasks, 1) as place) numbered
    where (task).debounce is null;
    return query
    select plain_indexes[d.index], d.holder, d.replaced, null::text
    from _insert_tasks(coalesce(plain_tasks, '{}')) d;

    -- In key order, as above. Of one key's tasks, only the last is written, under the first's id.
    for repeats in
        select array_agg(place order by place) as indexes,
            (array_agg((task).id order by place))[1] as first_id,
            (array_agg(task order by place desc))[1] as last_task
        from (select unnest(tasks) as task, generate_subscripts(tasks, 1) as place) numbered
        where (task).debounce is not null
        group by (task).kind, (task).key order by (task).kind collate "C", (task).key collate "C"
    loop
        last_task := repeats.last_task;
        last_task.id := repeats.first_id;
        answer := _debounce_task(last_task);
        if answer.full_queue is not null then
            perform _refuse_full(answer.full_queue);
        end if;
        return query
        select repeat, coalesce(answer.holder, last_task.id), true, null::text
        from unnest(repeats.indexes[1 + (answer.holder is null)::integer:]) repeat;
    end loop;
end $$;

-- For drivers that the producer knows nothing of. Their caller may never read the answer, so a full
-- queue raises.
create or replace function _enqueue_for_driver(fields jsonb) returns text
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    answer record := _enqueue_task(fields);
begin
    if answer.full_queue is not null then
        perform _refuse_full(answer.full_queue);
    end if;
    return json_build_object(
        'id', coalesce(answer.holder::text, fields ->> 'id'),
        'duplicate', answer.holder is not null, 'replaced', answer.replaced is true);
end $$;

-- Every optional argument takes its default when null, since drivers pass null for "absent".
create or replace function enqueue(
    kind text,
    payload jsonb default null,
    queue text default null,
    scheduled_at timestamptz default null,
    key text default null,
    max_attempts integer default null,
    expires_at timestamptz default null,
    timeout interval default null,
    correlation_id text default null,
    traceparent text default null,
    backoff_base interval default null,
    backoff_cap interval default null,
    jitter double precision default null,
    key_ttl interval default null,
    replace boolean default null,
    on_dead text default null,
    ordering_key text default null,
    metadata jsonb default null,
    debounce interval default null,
    debounce_max interval default null,
    tenant text default null,
    priority integer default null
) returns uuid
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    id uuid := _new_id();
    fields jsonb := jsonb_strip_nulls(jsonb_build_object(
        'id', id, 'kind', kind, 'queue', queue, 'scheduled_at', scheduled_at, 'key', key,
        'max_attempts', max_attempts, 'expires_at', expires_at, 'timeout', timeout,
        'correlation_id', correlation_id, 'traceparent', _valid_traceparent(traceparent),
        'backoff_base', backoff_base, 'backoff_cap', backoff_cap, 'jitter', jitter,
        'key_ttl', key_ttl, 'replaces', replace, 'ordering_key', ordering_key,
        'debounce', debounce, 'debounce_max', debounce_max, 'tenant', tenant, 'priority', priority,
        'joins_trace', true, 'unset', '[]'::jsonb));
    answer record;
begin
    if on_dead is not null then
        fields['on_dead'] := jsonb_build_object('kind', on_dead);
    end if;
    -- These two keep their own nulls.
    answer := _enqueue_task(
        fields || jsonb_build_object('payload', coalesce(payload, '{}'), 'metadata', metadata));
    if answer.full_queue is not null then
        perform _refuse_full(answer.full_queue);
    end if;
    if answer.holder is not null and current_setting('postrider.duplicates', true) <> '' then
        -- Release 1's `postrider enqueue --file` counts them so.
        perform set_config(
            'postrider.duplicates', (current_setting('postrider.duplicates')::bigint + 1)::text,
            true);
    end if;
    return coalesce(answer.holder, id);
end $$;

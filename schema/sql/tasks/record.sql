-- A task on its way in: its defaults, its checks, and what it inherits. Every caller names a task's
-- fields in a JSON object, so a new field breaks none of them.

create or replace function _task_defaults() returns jsonb
language sql immutable as $$
    select '{
        "queue": "default", "max_attempts": 25, "backoff_base": "1 second", "backoff_cap": "1 hour",
        "jitter": 0.5, "timeout": "5 minutes", "key_ttl": "7 days", "payload": {}
    }'::jsonb
$$;

-- Declared immutable so that the planner works it out once, and not for each task.
create or replace function _default_task() returns _task_record
language plpgsql immutable as $$
begin
    return jsonb_populate_record(null::_task_record, _task_defaults());
end $$;

-- An absent field gets its default, and an unknown one is ignored. A payload of JSON null becomes
-- an SQL null here, which the insert turns back.
create or replace function _task_from(fields jsonb) returns _task_record
language sql stable as $$
    select jsonb_populate_record(_default_task(), fields)
$$;

-- A delay counts from the moment at which the task is inserted, as `expires_in` does.
create or replace function _planned_at(instant timestamptz, delay interval, moment timestamptz)
returns timestamptz
language sql stable as $$
    select coalesce(instant, moment + delay, moment)
$$;

create or replace function _metadata_problem(metadata jsonb) returns text
language plpgsql immutable strict as $$
begin
    if jsonb_typeof(metadata) <> 'object' or metadata @? 'strict $.* ? (@.type() != "string")' then
        return 'metadata must be an object of strings';
    elsif (select sum(octet_length(key) + octet_length(value)) from jsonb_each_text(metadata))
        > 8192
    then
        return 'metadata is larger than the limit of 8 KiB';
    end if;
    return null;
end $$;

create or replace function _debounce_problem(t _task_record) returns text
language sql immutable as $$
    select case
        when t.debounce is null then 'debounce_max needs debounce'
        when t.key is null then 'debounce needs a key'
        when not (_is_duration(t.debounce) and _is_duration(t.debounce_max)) then
            'debounce and debounce_max must be between 0 and 100 years'
        when t.scheduled_at is not null or t.delay is not null then
            'debounce sets the time, so it cannot go with a delay or scheduled_at'
    end
$$;

-- A producer's shard belongs to a fan-out that it is about to open, and to no other run.
create or replace function _shard_problem(s _shard) returns text language plpgsql stable as $$
begin
    return case
        when (s.run_id is not null and s.number >= 0 and s.number < s.total) is not true
            or num_nonnulls(s.parameter, s.schedule, s.window_start, s.window_end, s.worker) > 0
            or (select true from _run where id = s.run_id)
        then 'the shard is not one of a new fan-out'
    end;
end $$;

-- Checks the fields that most tasks leave unset.
create or replace function _options_problem(t _task_record) returns text
language plpgsql stable as $$
begin
    return coalesce(
        case when not t.on_dead is null then 'on_dead: ' || _definition_problem(t.on_dead) end,
        _time_problem('scheduled_at', t.scheduled_at),
        _time_problem('expires_at', t.expires_at),
        _metadata_problem(t.metadata),
        _tenant_problem(t.tenant),
        _priority_problem(t.priority),
        case when num_nonnulls(t.debounce, t.debounce_max) > 0 then _debounce_problem(t) end,
        case when not t.shard is null then _shard_problem(t.shard) end,
        case
            when not (_is_duration(t.delay) and _is_duration(t.expires_in)) then
                'delay and expires_in must be between 0 and 100 years'
            when octet_length(t.key) not between 1 and 512 then 'key must be 1 to 512 bytes'
            when t.key is not null and _is_duration(t.key_ttl) is not true
                then 'key_ttl must be between 0 and 100 years'
            when t.replaces and t.key is null then 'replace needs a key'
            when octet_length(t.ordering_key) not between 1 and 512
                then 'ordering_key must be 1 to 512 bytes'
            when octet_length(t.correlation_id) > 512
                then 'correlation_id must be at most 512 bytes'
        end);
end $$;

create or replace function _has_options(t _task_record) returns boolean language sql immutable as $$
    select t.replaces is true or num_nonnulls(
        t.on_dead, t.scheduled_at, t.delay, t.expires_at, t.expires_in, t.key, t.correlation_id,
        t.ordering_key, t.metadata, t.debounce, t.debounce_max, t.shard, t.tenant, t.priority) > 0
$$;

-- Checks the fields that every task has.
create or replace function _task_problem(t _task_record) returns text
language plpgsql stable as $$
begin
    return coalesce(
        _definition_problem(
            (t.kind, t.queue, t.max_attempts, t.backoff_base, t.backoff_cap, t.jitter, t.timeout)),
        _payload_problem(t.payload),
        case when length(t.traceparent) <> 55 or octet_length(t.tracestate) > 512
            then 'the trace context is malformed' end);
end $$;

-- True of nearly all tasks that _task_problem passes, and of no other. It costs a fraction, since
-- each transaction pays to set up every expression that it reaches.
create or replace function _is_plainly_valid(t _task_record) returns boolean
language sql stable as $$
    select (
        (t.kind || ' ' || t.queue) collate "C" ~ '^[A-Za-z0-9_.:-]+ [A-Za-z0-9_.:-]+$'
        and greatest(octet_length(t.kind), octet_length(t.queue)) <= 100
        and t.max_attempts > 0 and t.jitter between 0 and 1
        and t.backoff_base between '0' and '1 year' and t.backoff_cap between '0' and '1 year'
        and t.timeout between '1 ms' and '1 year'
        and date_part('year', t.timeout) = 0 and date_part('day', t.timeout) = 0
        and (t.traceparent is null or length(t.traceparent) = 55) and t.tracestate is null
        and (octet_length(t.payload::text) <= 200 or _payload_problem(t.payload) is null)
    ) is true
$$;

-- The role that has called a function with its owner's rights.
create or replace function _caller() returns name language sql stable as $$
    select coalesce(nullif(current_setting('role'), 'none'), session_user)::name
$$;

-- The task whose handler opened this transaction. A worker says so as it begins. Any role can set
-- that variable, so it counts only for those that may complete tasks.
create or replace function _running_task() returns uuid language plpgsql stable as $$
declare
    named text := current_setting('postrider.task_id', true);
begin
    if (named <> '') is not true then
        return null;
    end if;
    return case
        when has_function_privilege(
            _caller(), 'postrider._commit(uuid, uuid, jsonb, text)'::regprocedure, 'execute')
        then named::uuid
    end;
end $$;

-- What a child takes from its parent, unless it has its own.
create or replace function _inherit(t _task_record, parent uuid) returns _task_record
language plpgsql as $$
declare
    state text;
begin
    t.parent_id := parent;
    -- A program enqueues outside its task's transaction, and would keep a cancelled chain going.
    -- The lock makes a cancel either come first, or find the child.
    if not starts_with(current_setting('application_name'), 'postrider:') then
        perform from _live where id = parent for key share;
    end if;
    select coalesce(t.correlation_id, p.correlation_id), coalesce(t.metadata, p.metadata),
        coalesce(t.tenant, p.tenant), coalesce(t.priority, p.priority), p.state
    into t.correlation_id, t.metadata, t.tenant, t.priority, state
    from (select) one_row left join (
        select v.correlation_id, v.metadata, v.tenant, v.priority, v.state from tasks v
        where v.id = parent limit 1
    ) p on true;
    if state = 'cancelled' then
        raise sqlstate 'PR409' using message = 'postrider: the enqueueing task has been cancelled';
    end if;
    return t;
end $$;

-- Only Postrider says where a task comes from.
create or replace function _without_lineage(fields jsonb) returns jsonb language sql immutable as $$
    select case when fields ?| '{parent_id, origin, follows}'
        then fields - '{parent_id, origin, follows}'::text[] else fields end
$$;

-- A task with the id of a finished one could never be archived.
create or replace function _refuse_taken_id() returns void language sql as $$
    select _refuse('the id is taken')
$$;

-- A task as a producer has sent it: with defaults, checked, and a child of the running task.
create or replace function _accept_task(fields jsonb, label text default '') returns _task_record
language plpgsql as $$
declare
    t _task_record := _task_from(_without_lineage(
        case when fields ? 'unset' then _with_kind_defaults(fields) else fields end));
begin
    if not _is_plainly_valid(t) then
        perform _refuse(label || _task_problem(t));
    end if;
    if _has_options(t) then
        perform _refuse(label || _options_problem(t));
    end if;
    perform _refuse_taken_id() from _finished where id = t.id;
    if current_setting('postrider.task_id', true) <> '' then
        return case when _running_task() is null then t else _inherit(t, _running_task()) end;
    end if;
    return t;
end $$;

-- The same for a JSON array. Most tasks of a long list need no call of their own.
create or replace function _accept_tasks(list jsonb) returns _task_record[]
language plpgsql as $$
declare
    is_in_handler boolean := _running_task() is not null;
    tasks _task_record[] := array(
        select case when is_in_handler or _has_options(t) or not _is_plainly_valid(t)
            then _accept_task(fields) else t end
        from (
            select fields, _task_from(_without_lineage(fields)) as t
            from (
                select case when element ? 'unset' then _with_kind_defaults(element)
                    else element end
                from jsonb_array_elements(list) element offset 0
            ) completed (fields) offset 0
        ) sent);
begin
    perform _refuse_taken_id() from _finished where id = any(array(select id from unnest(tasks)));
    return tasks;
end $$;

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

-- In steps, since each transaction pays to set up every expression that it reaches.
create or replace function _task_problem(t _task_record) returns text
language plpgsql stable as $$
declare
    problem text := coalesce(
        _definition_problem(
            (t.kind, t.queue, t.max_attempts, t.backoff_base, t.backoff_cap, t.jitter, t.timeout)),
        _payload_problem(t.payload),
        case
            when length(t.traceparent) <> 55 or octet_length(t.tracestate) > 512 then
                'the trace context is malformed'
            when (select true from _finished where id = t.id) then 'the id is taken'
        end);
begin
    if problem is null and (t.replaces or num_nonnulls(
        t.on_dead, t.scheduled_at, t.delay, t.expires_at, t.expires_in, t.key, t.correlation_id,
        t.ordering_key, t.metadata, t.debounce, t.debounce_max, t.shard) > 0)
    then
        return _options_problem(t);
    end if;
    return problem;
end $$;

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
            coalesce(nullif(current_setting('role'), 'none'), session_user),
            'postrider._complete(uuid, uuid, jsonb, text)'::regprocedure, 'execute')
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
    select coalesce(t.correlation_id, p.correlation_id), coalesce(t.metadata, p.metadata), p.state
    into t.correlation_id, t.metadata, state
    from (select) one_row left join (
        select v.correlation_id, v.metadata, v.state from tasks v where v.id = parent limit 1
    ) p on true;
    -- A program enqueues outside its task's transaction, and would keep a cancelled chain going.
    if state = 'cancelled' then
        raise sqlstate 'PR409' using message = 'postrider: the enqueueing task has been cancelled';
    end if;
    return t;
end $$;

-- A task as a producer has sent it: with defaults, checked, and a child of the running task.
create or replace function _accept_task(fields jsonb, label text default '') returns _task_record
language plpgsql as $$
declare
    t _task_record := _task_from(fields);
    problem text := _task_problem(t);
    parent uuid := _running_task();
begin
    if problem is not null then
        perform _refuse(label || problem);
    end if;
    -- Only Postrider says where a task comes from.
    t.parent_id := null;
    t.origin := null;
    t.follows := null;
    if parent is not null then
        return _inherit(t, parent);
    end if;
    return t;
end $$;

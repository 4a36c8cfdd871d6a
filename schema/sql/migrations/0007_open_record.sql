-- A task on its way in. Callers name its fields, so a later migration can add more.
create type _task_record as (
    id uuid,
    kind text,
    queue text,
    payload jsonb,
    max_attempts integer,
    backoff_base interval,
    backoff_cap interval,
    jitter real,
    timeout interval,
    scheduled_at timestamptz,
    delay interval,
    expires_at timestamptz,
    expires_in interval,
    key text,
    key_ttl interval,
    replaces boolean,
    ordering_key text,
    on_dead _definition,
    parent_id uuid,
    correlation_id text,
    metadata jsonb,
    traceparent text,
    tracestate text,
    joins_trace boolean,
    shard _shard,
    origin _origin
);

-- What a worker or the rescuer says of an attempt.
create type _report as (
    task_id uuid,
    attempt_id uuid,
    outcome text,
    delay interval,
    error_code text,
    error text,
    result jsonb,
    attempt_trace text,
    -- The task's transaction may still be open on the server.
    abandons_transaction boolean
);

-- What becomes of a locked row of _live. `state` is the task's next state. `outcome` is the
-- attempt's, and is null when no handler ran.
create type _transition as (
    row_id tid,
    state text,
    outcome text,
    due timestamptz,
    error_code text,
    error text,
    result jsonb,
    attempt_trace text
);

alter table _live add metadata jsonb;
alter table _finished add metadata jsonb;

-- In place of then_task, which only runs of release 1 have.
alter table _run add final_task _task_record;

-- `enqueue` gains an argument. Renaming the old function, rather than dropping it, keeps what users
-- have built on it.
do $$
begin
    alter function enqueue rename to _enqueue_of_release_1;
exception when undefined_function then
    -- A new database has no functions yet.
    null;
end $$;

-- Its result has new names. Private functions that nothing calls any more stay for one release,
-- since a call that waits for this migration goes on with its old body.
drop function if exists _claim;

-- What release 1's producers call. They are compiled into applications that upgrade slowly, so
-- these wrappers stay for good.

create or replace function _enqueue_one(
    t _new_task, out holder uuid, out replaced boolean, out full_queue text
)
language sql security definer set search_path = postrider, pg_temp as $$
    select holder, replaced, full_queue from _enqueue_task(to_jsonb(t))
$$;

create or replace function _enqueue(tasks _new_task[])
returns table (place integer, holder uuid, replaced boolean, full_queue text)
language sql security definer set search_path = postrider, pg_temp as $$
    select index, holder, replaced, full_queue from _enqueue_tasks(to_jsonb(tasks))
$$;

create or replace function _open_run(run_id uuid, shard_ids uuid[], follower _new_task) returns void
language sql security definer set search_path = postrider, pg_temp as $$
    select _open_fan_out(run_id, shard_ids, to_jsonb(follower))
$$;

create or replace function _publish(e _event, key text, body jsonb) returns void
language sql security definer set search_path = postrider, pg_temp as $$
    select _publish_event(to_jsonb(e), key, body)
$$;

-- The final task of a run that release 1 stored.
create or replace function _task_from_release_1(t _new_task) returns _task_record
language sql stable as $$
    select _task_from(to_jsonb(t))
$$;

-- Release 1's `enqueue`, renamed. Users' views and functions that were built on it still call it.
create or replace function _enqueue_of_release_1(
    kind text, payload jsonb default null, queue text default null,
    scheduled_at timestamptz default null, key text default null,
    max_attempts integer default null, expires_at timestamptz default null,
    timeout interval default null, correlation_id text default null, traceparent text default null,
    backoff_base interval default null, backoff_cap interval default null,
    jitter double precision default null, key_ttl interval default null,
    replace boolean default null, on_dead text default null, ordering_key text default null
) returns uuid
language sql security definer set search_path = postrider, pg_temp as $$
    select enqueue(
        kind, payload, queue, scheduled_at, key, max_attempts, expires_at, timeout, correlation_id,
        traceparent, backoff_base, backoff_cap, jitter, key_ttl, replace, on_dead, ordering_key)
$$;

-- Release 1's `cancel`, renamed likewise.
create or replace function _cancel_of_release_1(
    id uuid default null, kind text default null, key text default null
) returns text language sql security definer set search_path = postrider, pg_temp as $$
    select cancel(id, kind, key)
$$;

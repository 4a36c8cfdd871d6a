-- One branch for each live state, so that a filter on `state` reads only the table it needs. No
-- branch has a `where`, which would keep the planner from merging them in the order of an index.
create or replace view tasks as
select
    id, kind, queue, state, key, payload, result, attempt, max_attempts,
    parent_id, correlation_id, created_at, scheduled_at, available_at, expires_at, finished_at,
    last_error, last_error_code, case when right(traceparent, 1) ~ '[13579bdf]'
        then substr(traceparent, 4, 32) end as trace_id,
    ordering_key, (shard).run_id, (shard).schedule, (shard).number as shard, (shard).parameter,
    (shard).window_start, (shard).window_end, (origin).subscription, (origin).topic,
    (origin).id as event_id, metadata, tenant, priority::integer, waiting_for, erased_at
from (
    select attempt_id is null as applies, 'pending'::text as state, null::jsonb as result,
        null::timestamptz as finished_at, id, kind, queue, key, payload, attempt, max_attempts,
        parent_id, correlation_id, created_at, scheduled_at, available_at, expires_at, last_error,
        last_error_code, traceparent, ordering_key, shard, origin, metadata, tenant, priority,
        case when available_at > statement_timestamp() then waiting_for end as waiting_for,
        null::timestamptz as erased_at
    from _live
    union all
    select attempt_id is not null and committed_at is null, 'running', null, null,
        id, kind, queue, key, payload, attempt, max_attempts, parent_id, correlation_id, created_at,
        scheduled_at, available_at, expires_at, last_error, last_error_code, traceparent,
        ordering_key, shard, origin, metadata, tenant, priority, null, null
    from _live
    union all
    select committed_at is not null, 'succeeded', result, committed_at,
        id, kind, queue, key, payload, attempt, max_attempts, parent_id, correlation_id, created_at,
        scheduled_at, available_at, expires_at, last_error, last_error_code, traceparent,
        ordering_key, shard, origin, metadata, tenant, priority, null, null
    from _live
    union all
    select true, state, result, finished_at,
        id, kind, queue, key, payload, attempt, max_attempts, parent_id, correlation_id, created_at,
        scheduled_at, available_at, expires_at, last_error, last_error_code, traceparent,
        ordering_key, shard, origin, metadata, tenant, priority, null, erased_at
    from _finished
) branches where applies;

create or replace view attempts as
select
    id, task_id, number, worker_name as worker, outcome, error_code, error,
    substr(attempt_trace, 4, 32) as trace_id, available_at, started_at, finished_at
from _attempt
union all
select attempt_id, id, attempt, worker_name,
    case when committed_at is not null then 'succeeded' end, null, null,
    case when committed_at is not null then substr(attempt_trace, 4, 32) end,
    available_at, started_at, committed_at
from _live where attempt_id is not null
union all
select attempt_id, id, attempt, worker_name, state, null, null, substr(attempt_trace, 4, 32),
    available_at, started_at, finished_at
from _finished where state = 'succeeded';

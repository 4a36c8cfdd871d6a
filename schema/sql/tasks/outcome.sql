-- What an application asks about a task of its own.

-- The result is null for a role that may not enqueue.
create or replace function _outcome_of(task uuid) returns table (
    id uuid, kind text, queue text, key text, tenant text, state text, attempt integer,
    waiting_for text, progress_done numeric, progress_total numeric, result jsonb, error text,
    error_code text, created_at timestamptz, finished_at timestamptz
)
language plpgsql stable as $$
declare
    may_read_result boolean :=
        has_function_privilege(_caller(), 'postrider.enqueue'::regproc, 'execute');
begin
    return query
    select t.id, t.kind, t.queue, t.key, t.tenant, t.state, t.attempt, t.waiting_for,
        (progress.latest ->> 'done')::numeric, (progress.latest ->> 'total')::numeric,
        case when may_read_result then t.result end,
        case when t.state <> 'succeeded' then t.last_error end,
        case when t.state <> 'succeeded' then t.last_error_code end, t.created_at, t.finished_at
    from tasks t left join (
        select n.text::jsonb from _note n where n.task_id = task and n.slot = 0
        order by n.at desc limit 1
    ) progress (latest) on true
    where t.id = task limit 1;
end $$;

-- No row if there is no such task. In SQL, since PL/pgSQL lets no argument share a column's name.
create or replace function outcome(
    id uuid default null, kind text default null, key text default null
) returns table (
    id uuid, kind text, queue text, key text, tenant text, state text, attempt integer,
    waiting_for text, progress_done numeric, progress_total numeric, result jsonb, error text,
    error_code text, created_at timestamptz, finished_at timestamptz
)
language sql stable security definer set search_path = postrider, pg_temp as $$
    select * from _outcome_of(_find_task($1, $2, $3))
$$;

-- Those of the tasks that have ended, or do not exist.
create or replace function _not_live(task_ids uuid[]) returns setof uuid
language sql stable security definer set search_path = postrider, pg_temp as $$
    select task from unnest(task_ids) task
    where (select true from _live where id = task and committed_at is null) is null
$$;

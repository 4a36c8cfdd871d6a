-- The application_name of a task's transaction, by which others can find and end it.
create or replace function _transaction_tag(attempt_id uuid) returns text
language sql stable as $$
    select 'postrider:' || attempt_id::text
$$;

-- The last statement of a task's transaction. False means that the attempt is no longer the
-- task's current one, and the transaction must roll back.
create or replace function _complete(task uuid, fence uuid, result jsonb, attempt_trace text)
returns boolean
language plpgsql security definer set search_path = postrider, pg_temp as $$
begin
    if current_setting('postrider.task_id', true) is distinct from task::text then
        raise invalid_transaction_state
            using message = 'the handler ended the task''s transaction itself';
    end if;
    if not _archive_success(task, fence, result, attempt_trace) then
        return false;
    end if;
    -- COMMIT follows at once. A worker that freezes first must not keep its locks for long.
    set local idle_in_transaction_session_timeout = '30s';
    return true;
end $$;

create or replace function _end_backends(backends integer[]) returns void
language plpgsql as $$
declare
    backend integer;
begin
    foreach backend in array backends loop
        begin
            perform pg_terminate_backend(backend);
        exception when insufficient_privilege then
            -- The transaction's own timeouts will end it.
            raise warning 'postrider: % may not end backend %; grant it pg_signal_backend',
            current_user, backend;
        end;
    end loop;
end $$;

-- Frees the locks of attempts that nobody will finish.
create or replace function _end_transactions(attempt_ids uuid[]) returns void
language plpgsql as $$
begin
    perform pg_stat_clear_snapshot();
    perform _end_backends(array(
        select pid from pg_stat_activity
        where datname = current_database()
            and application_name = any(array(select _transaction_tag(unnest(attempt_ids))))));
end $$;

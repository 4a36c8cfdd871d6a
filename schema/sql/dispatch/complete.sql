-- The application_name of a task's transaction, by which others can find and end it.
create or replace function _transaction_tag(attempt_id uuid) returns text
language sql stable as $$
    select 'postrider:' || attempt_id::text
$$;

-- Its COMMIT follows at once. A worker that freezes first must not keep its locks for long.
create or replace function _expect_commit() returns text language sql as $$
    select set_config('idle_in_transaction_session_timeout', '30s', true)
$$;

create or replace function _expect_own_transaction(task uuid) returns void language plpgsql as $$
begin
    if current_setting('postrider.task_id', true) is distinct from task::text then
        raise invalid_transaction_state
            using message = 'the handler ended the task''s transaction itself';
    end if;
end $$;

-- The last statement of a task's transaction. False means that the attempt is no longer the
-- task's current one, and the transaction must roll back.
--
-- Archiving one task costs more than most handlers' own work. So this only marks the row, which
-- every reader takes for success, and the attempt's report archives it along with others.
create or replace function _commit(task uuid, fence uuid, new_result jsonb, trace text)
returns boolean
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    row_id tid;
    archives_now boolean;
begin
    perform _expect_own_transaction(task);
    if current_setting('transaction_isolation') = 'serializable' then
        -- An update may write to index pages that other handlers have read, and so fail them.
        select ctid, true, _expect_commit() into row_id, archives_now
        from _live where id = task and attempt_id = fence for update;
    else
        update _live
        set committed_at = clock_timestamp(), result = new_result, attempt_trace = trace
        where id = task and attempt_id = fence
        -- Another task may be waiting for its turn or its key.
        returning ctid, ordering_key is not null or key_ttl < '1 hour', _expect_commit()
        into row_id, archives_now;
    end if;
    if archives_now then
        perform _archive(array[
            _new_transition(row_id, 'succeeded', result => new_result, attempt_trace => trace)]);
    end if;
    return row_id is not null;
end $$;

-- `_commit` for a handler in another process, which has a transaction of its own. `_live` has no
-- index on attempts, since every claim would pay for one, so the rescuer's ledger finds the task.
create or replace function complete(attempt_id uuid, result jsonb default null) returns void
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    task uuid := (
        select b.task_ids[array_position(b.attempt_ids, attempt_id)] from _claim_batch b
        where attempt_id = any(b.attempt_ids) order by b.check_at desc limit 1);
begin
    perform _refuse(coalesce(
        case when attempt_id is null then 'attempt_id must be given' end,
        replace(_payload_problem(result), 'payload', 'result')));
    perform from _live l
    where l.id = task and l.attempt_id = complete.attempt_id and l.committed_at is null for update;
    if not found then
        raise sqlstate 'PR409' using message = format(
            'postrider: attempt %s is not running, so this transaction must not commit',
            attempt_id);
    end if;
    perform set_config('postrider.task_id', task::text, true),
        set_config('application_name', _transaction_tag(attempt_id), true);
    perform _commit(task, attempt_id, nullif(result, 'null'), null);
end $$;

-- The last statement of a batch's transaction, which carries the tag of its first attempt. Returns
-- the attempts that are no longer current. If there are any, the transaction must roll back.
create or replace function _commit_batch(reports jsonb) returns uuid[]
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    transitions _transition[];
    fenced uuid[];
begin
    if current_setting('application_name') <> _transaction_tag((reports #>> '{0,attempt_id}')::uuid)
    then
        raise invalid_transaction_state
            using message = 'the handler ended the batch''s transaction itself';
    end if;
    select array_agg(_new_transition(
            l.row_id, 'succeeded', result => r.result, attempt_trace => r.attempt_trace)),
        coalesce(array_agg(r.attempt_id) filter (where l.row_id is null), '{}')
    into transitions, fenced
    from (select * from jsonb_populate_recordset(null::_report, reports) order by task_id) r
    left join lateral (
        select ctid as row_id from _live where id = r.task_id and attempt_id = r.attempt_id
        for update
    ) l on true;
    if fenced = '{}' then
        perform _archive(transitions), _expect_commit();
    end if;
    return fenced;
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

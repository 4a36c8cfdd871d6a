-- Runs that a producer starts.

-- Records the run and its final task. The caller has enqueued the shards, in the same transaction.
create or replace function _open_fan_out(run_id uuid, shard_ids uuid[], fields jsonb) returns void
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    final _task_record := _accept_task(fields - 'shard', 'then: ');
begin
    perform _refuse(case
        when (cardinality(shard_ids) <= 100000 and array_position(shard_ids, null) is null)
            is not true then 'a fan-out has a list of at most 100,000 shards'
        when final.key is not null then 'the tasks of a fan-out cannot have keys'
    end);
    -- With no shards, it is an enqueue like any other.
    if cardinality(shard_ids) = 0 and final.parent_id is null
        and exists (select from _full_queue where name = final.queue)
    then
        perform _refuse_full(final.queue);
    end if;

    final.joins_trace := false;
    final.shard := jsonb_populate_record(null::_shard, jsonb_build_object('run_id', run_id));
    insert into _run (id, created_at, state, cause, total, task_ids, final_task)
    values (
        run_id, clock_timestamp(), 'running', 'fan_out', cardinality(shard_ids), shard_ids, final);
    if cardinality(shard_ids) = 0 then
        insert into _run_news (run_id) values (run_id);
    end if;
end $$;

create or replace function fan_out(
    kind text,
    payloads jsonb,
    then_kind text,
    then_payload jsonb default null,
    queue text default null,
    max_attempts integer default null,
    timeout interval default null,
    correlation_id text default null
) returns uuid
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    run_id uuid := _new_id();
    total integer := case when jsonb_typeof(payloads) = 'array'
        then jsonb_array_length(payloads) end;
    shared jsonb := jsonb_strip_nulls(jsonb_build_object(
        'queue', queue, 'max_attempts', max_attempts, 'timeout', timeout,
        'correlation_id', correlation_id, 'unset', '[]'::jsonb));
    shard_ids uuid[];
    full_queue text;
begin
    if (total <= 100000) is not true then
        perform _refuse('payloads must be a JSON array of at most 100,000 elements');
    end if;
    shard_ids := array(select _new_id() from generate_series(1, total));
    select answer.full_queue into full_queue from _enqueue_tasks((
        select jsonb_agg(shared || jsonb_build_object(
            'id', shard_ids[index], 'kind', kind, 'payload', payload,
            'shard', jsonb_build_object('run_id', run_id, 'number', index - 1, 'total', total)))
        from jsonb_array_elements(payloads) with ordinality p (payload, index))) answer;
    if full_queue is not null then
        perform _refuse_full(full_queue);
    end if;
    perform _open_fan_out(run_id, shard_ids, shared || jsonb_build_object(
        'kind', then_kind, 'payload', coalesce(then_payload, '{}')));
    return run_id;
end $$;

-- Writes events, in the caller's transaction.

-- What a publisher may not ask for, though an older release may have stored it.
create or replace function _publishing_problem(e _event, body jsonb, bytes integer) returns text
language plpgsql stable as $$
begin
    if e.exchange ~ '^postrider\.[^.]+\.(work|parking|witness|delay\.[0-9]+)$'
        or e.exchange = '' and coalesce(e.routing_key, e.topic)
            ~ '^postrider\.[^.]+\.(queue\.|subscription\.|delay\.|parking$)'
    then
        return 'events cannot go to the exchanges and queues that Postrider uses itself';
    elsif bytes > 1000 then
        -- A subscriber would park it.
        perform from jsonb_path_query(body, 'strict $.** ? (@.type() == "number")') number
        where length(number::text) > 1000;
        if found then
            return 'the payload contains a number longer than the limit of 1,000 digits';
        end if;
    end if;
    return null;
end $$;

create or replace function _event_problem(e _event, ordering_key text) returns text
language sql stable as $$
    select case
        when e.id is null then 'an event needs an id'
        when e.topic is null
            or octet_length(e.topic) not between 1 and 255 then 'topic must be 1 to 255 bytes'
        when octet_length(e.exchange) > 255 then 'exchange must be at most 255 bytes'
        when octet_length(e.routing_key) > 255 then 'routing_key must be at most 255 bytes'
        when octet_length(e.source) not between 1 and 512 then 'source must be 1 to 512 bytes'
        when octet_length(ordering_key) not between 1 and 512
            then 'ordering_key must be 1 to 512 bytes'
        when octet_length(e.correlation_id) > 512 then 'correlation_id must be at most 512 bytes'
        when length(e.traceparent) <> 55
            or octet_length(e.tracestate) > 512 then 'the trace context is malformed'
    end
$$;

-- `fields` names those of _event, and the `task_id` of the task that the event tells of.
create or replace function _publish_event(fields jsonb, key text, body jsonb) returns void
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    e _event := jsonb_populate_record(null::_event, fields);
    bytes integer := octet_length(body::text);
    publisher uuid := coalesce((fields ->> 'task_id')::uuid, _running_task());
begin
    perform _refuse(coalesce(
        _event_problem(e, key), _payload_problem(body), _publishing_problem(e, body, bytes)));
    e.created_at := clock_timestamp();
    e.requires_route := e.requires_route is true;
    if e.correlation_id is null and _running_task() is not null then
        e.correlation_id := (select correlation_id from _live where id = _running_task());
    end if;
    if key is not null then
        perform _plan_key_locks(array[key]);
    end if;
    insert into _event_outbox (publish_at, bytes, ordering_key, event, payload, task_id)
    values (e.created_at, bytes, key, e, body, publisher);
    perform _wake_relays('events');
end $$;

create or replace function publish(
    topic text,
    payload jsonb default null,
    ordering_key text default null,
    require_route boolean default null,
    exchange text default null,
    routing_key text default null,
    source text default null,
    correlation_id text default null,
    traceparent text default null
) returns uuid
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    id uuid := _new_id();
begin
    perform _publish_event(
        jsonb_build_object(
            'id', id, 'topic', topic, 'requires_route', require_route, 'exchange', exchange,
            'routing_key', routing_key, 'source', source, 'correlation_id', correlation_id,
            'traceparent', _valid_traceparent(traceparent)),
        ordering_key, coalesce(payload, '{}'));
    return id;
end $$;

-- As _place_turn does for tasks.
create or replace function _place_event() returns trigger
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    sequence bigint := case when tg_op = 'UPDATE' then _next_sequence(new.ordering_key) end;
begin
    update _event_outbox set place = sequence where ctid = new.ctid;
    return null;
end $$;

do $$
begin
    create constraint trigger place_at_commit after insert or update on _event_outbox
    deferrable initially deferred for each row
        when (new.ordering_key is not null and new.place is null)
    execute function _place_event();
exception when duplicate_object then
    null;
end $$;

-- The death of a task that was itself made from such an event is not announced, or it might never
-- end.
create or replace function _announce_deaths(dead_ids uuid[]) returns void
language plpgsql as $$
begin
    perform _publish_event(
        jsonb_build_object(
            'id', _new_id(), 'topic', 'postrider.dead.' || kind, 'correlation_id', correlation_id,
            'traceparent', coalesce(attempt_trace, traceparent), 'task_id', id),
        null,
        jsonb_build_object(
            'task_id', id, 'kind', kind, 'queue', queue, 'key', key, 'attempts', attempt,
            'error_code', last_error_code, 'error', last_error))
    from _finished f
    where id = any(dead_ids) and ((origin).topic like 'postrider.dead.%') is not true and exists (
        select from _gate g
        where announces_dead and (g.scope, g.name) in (('kind', f.kind), ('queue', f.queue)));
end $$;

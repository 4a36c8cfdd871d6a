-- Keeps a checked signal until the task waits for it. The answer is sent, duplicate, finished,
-- not_found or full.
create or replace function _send_signal(
    task uuid, signal_name text, new_payload jsonb, new_signal_id text
) returns text language plpgsql as $$
declare
    -- One statement, so that a task on its way between the tables is seen in one of them.
    obstacle text := coalesce(
        (select 'duplicate' from _signal where task_id = task and signal_id = new_signal_id),
        (select case when committed_at is null then '' else 'finished' end
            from _live where id = task),
        (select 'finished' from _finished where id = task),
        'not_found');
begin
    if obstacle <> '' then
        return obstacle;
    elsif (select count(*) from _signal where task_id = task and taken_by is null) >= 1000 then
        return 'full';
    end if;
    insert into _signal (task_id, name, signal_id, payload, sent_at)
    values (task, signal_name, new_signal_id, new_payload, clock_timestamp())
    on conflict do nothing;
    if not found then
        return 'duplicate';
    end if;
    perform _tell_workflows(array[task]);
    return 'sent';
end $$;

create or replace function signal(
    id uuid default null, kind text default null, key text default null, name text default null,
    payload jsonb default null, signal_id text default null
) returns text language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    task uuid := _find_task(id, kind, key);
    answer text;
begin
    perform _refuse(coalesce(
        _name_problem('a signal''s name', name), _payload_problem(payload),
        case when octet_length(signal_id) not between 1 and 512
            then 'signal_id must be 1 to 512 bytes' end));
    if payload not in ('null', '{}') and _envelope_of(payload) is null
        and (select _envelope_of(l.payload) is not null or _kind_defaults(l.kind) ? 'encrypt'
            from _live l where l.id = task)
    then
        perform _refuse('the task is encrypted, so a signal''s payload must be too');
    end if;
    answer := _send_signal(task, name, coalesce(payload, 'null'), signal_id);
    if answer = 'full' then
        perform _refuse(
            'the task has 1,000 signals that it has not waited for, which is the limit');
    end if;
    -- A key can outlast the task that held it.
    return case when answer = 'not_found' and id is null and task is not null then 'finished'
        else answer end;
end $$;

-- Turns a subscription's messages into signals. A field of each payload has the workflow's key. An
-- encrypted payload shows no field, so its event's ordering key stands in.
create or replace function _signal_from_events(
    s _subscription, messages jsonb, payloads text[], out repeats integer, out unmatched integer
) language plpgsql as $$
declare
    key_path text[] := string_to_array(s.definition #>> '{signal,key}', '.');
begin
    select count(*) filter (where answer = 'duplicate'),
        count(*) filter (where answer not in ('sent', 'duplicate'))
    into repeats, unmatched
    from rows from (
            jsonb_to_recordset(messages) as (id text, source text, ordering_key text),
            unnest(payloads)
        ) m (id, source, ordering_key, payload),
        _send_signal(
            _find_task(null, s.definition #>> '{task,kind}', coalesce(
                case when _envelope_of(m.payload::jsonb) is null then m.payload::jsonb #>> key_path
                    else m.ordering_key end,
                '')),
            s.definition #>> '{signal,name}', m.payload::jsonb,
            _sourced_key(s.name, coalesce(m.source, ''), m.id)) answer;
end $$;

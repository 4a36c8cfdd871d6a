-- Finds envelopes, and swaps them for ones that an operator's command has encrypted anew.

-- Every column that can hold an envelope, in the order in which values move between them.
create or replace function _envelope_places()
returns table (place integer, relation text, field text, type text) language sql immutable as $$
    values
        (1, '_schedule', 'payload', 'jsonb'), (2, '_run', 'final_task', '_task_record'),
        (3, '_event_outbox', 'payload', 'jsonb'), (4, '_event_log', 'payload', 'jsonb'),
        (5, '_signal', 'payload', 'jsonb'), (6, '_step', 'undo', 'jsonb'),
        (7, '_live', 'payload', 'jsonb'), (8, '_live', 'result', 'jsonb'),
        (9, '_live', 'last_error', 'text'), (10, '_finished', 'payload', 'jsonb'),
        (11, '_finished', 'result', 'jsonb'), (12, '_finished', 'last_error', 'text'),
        (13, '_step', 'result', 'jsonb'), (14, '_step', 'error', 'text'),
        (15, '_attempt', 'error', 'text'), (16, '_note', 'text', 'text'),
        (17, '_task_action', 'old_payload', 'jsonb'), (18, '_replay', 'last_error', 'text')
$$;

-- The text from the first envelope's key on, or null.
create or replace function _from_envelope_key(value text) returns text language sql immutable as $$
    select substr(value, nullif(strpos(value, 'postrider1 '), 0) + length('postrider1 '))
$$;

create or replace function _encryption_keys()
returns table (key text, stored_values bigint, unfinished_tasks bigint)
language plpgsql stable security definer set search_path = postrider, pg_temp
set enable_seqscan = on set jit = off as $$
begin
    return query execute format(
        $query$select key, count(*), count(*) filter (where is_unfinished) from (%s) found
        where key ~ '^[A-Za-z0-9_.-]{1,64}$' group by key order by key$query$,
        (select string_agg(format(
            $part$select split_part(left(_from_envelope_key(%I::text), 65), ' ', 1) as key,
                %L::boolean as is_unfinished from %I$part$,
            field, (relation, field) = ('_live', 'payload'), relation), ' union all ')
        from _envelope_places()));
end $$;

-- Up to 50 envelopes under one of `key_ids`, from the 100 pages that follow a cursor. Each row has
-- the cursor to go on from. There is no row after the last place.
create or replace function _find_envelopes(from_place integer, after text, key_ids text[])
returns table (place integer, row_id text, envelope text)
language plpgsql stable security definer set search_path = postrider, pg_temp
set enable_seqscan = on set jit = off as $$
declare
    p record;
    next_page bigint := (after::point)[0] + 100;
begin
    select * into p from _envelope_places() e where e.place = from_place;
    if not found then
        return;
    end if;
    return query execute format(
        $query$select $1, ctid::text,
            'postrider1 ' || split_part(_from_envelope_key(%1$I::text), '"', 1)
        from %2$I where ctid = any(array(
            select ctid from %2$I where ctid > $2 and ctid < $3
                and split_part(left(_from_envelope_key(%1$I::text), 65), ' ', 1) = any($4)
            order by ctid limit 50))
        order by %2$I.ctid$query$, p.field, p.relation)
    using from_place, after::tid, format('(%s,0)', next_page)::tid, key_ids;
    if found then
        return;
    elsif next_page * current_setting('block_size')::bigint < pg_relation_size(p.relation) then
        return query select from_place, format('(%s,0)', next_page), null::text;
    else
        return query select from_place + 1, '(0,0)', null::text;
    end if;
end $$;

-- Passes over rows that are locked or have changed. A running task's row is left alone too, since
-- an update would abort a handler's REPEATABLE READ transaction.
create or replace function _replace_envelopes(
    in_place integer, row_ids text[], old_envelopes text[], new_envelopes text[]
) returns bigint language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    p record;
    replaced bigint;
begin
    select * into strict p from _envelope_places() where place = in_place;
    if p.relation = '_event_outbox' then
        perform pg_advisory_xact_lock(_order_lock());
    end if;
    execute format(
        $query$update %2$I t set %1$I = replace(t.%1$I::text, e.was, e.becomes)::%3$I
        from unnest($1::tid[], $2, $3) e (row_id, was, becomes)
        where t.ctid = e.row_id and strpos(t.%1$I::text, e.was) > 0 and t.ctid = any(array(
            select ctid from %2$I where ctid = any($1::tid[]) and %4$s for update skip locked))
        $query$,
        p.field, p.relation, p.type,
        case p.relation when '_live' then 'attempt_id is null' else 'true' end)
    using row_ids, old_envelopes, new_envelopes;
    get diagnostics replaced = row_count;
    return replaced;
end $$;

-- The keys that workers have lately lacked, and the tasks that wait for them.
create or replace function _missing_keys()
returns table (key text, kind text, queue text, tasks bigint)
language sql stable security definer set search_path = postrider, pg_temp
set enable_seqscan = on set jit = off as $$
    select substring(last_error from 'the encryption key ([A-Za-z0-9_.-]+)$'), kind, queue, count(*)
    from _live
    where last_error_code = 'missing_key' and unreadable_since is not null and attempt_id is null
    group by 1, 2, 3 order by 4 desc
$$;

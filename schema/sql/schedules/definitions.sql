-- Changes to schedules. Instants are worked out in Rust, which has checked the definition.

-- Returns added, changed or unchanged. `first_at` and `first_start` count only where the timing is
-- new: any other edit leaves the next instant as it is.
create or replace function _put_schedule(
    schedule_name text, new_definition jsonb, new_payload jsonb, first_at timestamptz,
    first_start timestamptz
) returns text
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    shards bigint := coalesce((new_definition ->> 'shards')::integer,
        greatest(jsonb_array_length(new_definition -> 'parameters'), 1));
    bytes bigint := shards * octet_length(new_payload::text);
    was _schedule;
    is_retimed boolean;
begin
    perform _refuse(coalesce(
        _name_problem('a schedule''s name', schedule_name),
        _tasks_problem(new_definition),
        case when bytes > 64 * 1048576
            then 'the payloads of one run''s shards are larger than the limit of 64 MiB' end));
    insert into _schedule (name, definition, payload, weight, next_at, window_start)
    values (schedule_name, new_definition, new_payload, shards + bytes / 4096, first_at,
        first_start)
    on conflict do nothing;
    if found then
        -- The runs of a removed namesake are not its history.
        update _run set schedule = schedule || ' (removed)' where schedule = schedule_name;
        return 'added';
    end if;

    select * into was from _schedule where name = schedule_name for update;
    if (was.definition, was.payload::text) = (new_definition, new_payload::text) then
        return 'unchanged';
    end if;
    is_retimed := was.definition -> 'timing' <> new_definition -> 'timing';
    update _schedule set
        definition = new_definition, payload = new_payload, weight = shards + bytes / 4096,
        revision = revision + 1, next_at = case when is_retimed then first_at else next_at end,
        problem = null, retry_at = null, window_start = case when is_retimed
            and not has_run then first_start else window_start end,
        waits = waits and not is_retimed and definition -> 'overlap' = new_definition -> 'overlap'
    where name = schedule_name;
    return 'changed';
end $$;

-- The same for code. Returns overridden if another version stays in effect.
create or replace function _declare_schedule(
    schedule_name text, new_definition jsonb, new_payload jsonb, first_at timestamptz,
    first_start timestamptz, revision bigint
) returns text
language plpgsql security definer set search_path = postrider, pg_temp as $$
begin
    if _is_new_declaration('schedule', schedule_name,
        concat(revision, jsonb_strip_nulls(new_definition), new_payload)) then
        return _put_schedule(schedule_name, new_definition, new_payload, first_at, first_start);
    end if;
    return (select case when (definition, payload) = (new_definition, new_payload) then 'unchanged'
        else 'overridden' end
        from _schedule where name = schedule_name);
end $$;

-- A resumed schedule goes on at `resume_at`, and makes up for nothing.
create or replace function _pause_schedule(
    schedule_name text, is_paused boolean, resume_at timestamptz
) returns void
language sql security definer set search_path = postrider, pg_temp as $$
    update _schedule set
        paused_at = case when is_paused then clock_timestamp() end, next_at = resume_at,
        waits = false, revision = revision + 1
    where name = schedule_name and (paused_at is not null) <> is_paused
$$;

-- Tasks that it has enqueued go on. Returns whether there was such a schedule.
create or replace function _remove_schedule(schedule_name text) returns boolean
language plpgsql security definer set search_path = postrider, pg_temp as $$
begin
    delete from _schedule where name = schedule_name;
    if not found then
        return false;
    end if;
    delete from _declaration where scope = 'schedule' and name = schedule_name;
    delete from _schedule_outcome where schedule = schedule_name;
    update _run set state = 'cancelled', finished_at = clock_timestamp()
    where schedule = schedule_name and state = 'waiting';
    return true;
end $$;

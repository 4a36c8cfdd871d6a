-- Checks of input. Each `_problem` function returns what is wrong with its argument, or null.

create or replace function _name_problem(what text, name text) returns text
language sql stable as $$
    select case when name is null or length(name) not between 1 and 100
        or name collate "C" ~ '[^A-Za-z0-9_.:-]'
        then what || ' must be 1 to 100 letters, digits or _ . : -, not '
            || coalesce(to_json(left(name, 110))::text, 'null')
    end
$$;

create or replace function _tenant_problem(tenant text) returns text
language sql immutable as $$
    select case when octet_length(tenant) not between 1 and 512
        then 'tenant must be 1 to 512 bytes'
    end
$$;

create or replace function _priority_problem(priority integer) returns text
language sql immutable as $$
    select case when priority not between 1 and 5
        then 'priority must be from 1 (first) to 5 (last)'
    end
$$;

create or replace function _time_problem(what text, instant timestamptz) returns text
language sql immutable as $$
    select case when instant not between '1970-01-01 00:00+00' and '9999-01-01 00:00+00'
        then what || ' must lie between the years 1970 and 9999'
    end
$$;

-- Whether an interval lies between 0 and 100 years. Its parts are checked too, since huge ones can
-- cancel out in a comparison and still overflow a time that they are added to.
create or replace function _is_duration(length interval) returns boolean
language sql immutable as $$
    select length between '0' and '36525 days'
        and abs(date_part('day', length)) <= 36525 and abs(date_part('year', length)) <= 101
$$;

create or replace function _definition_problem(d _definition) returns text
language plpgsql stable as $$
begin
    return coalesce(_name_problem('kind', d.kind), _name_problem('queue', d.queue), case
        when (d.max_attempts >= 1) is not true then 'max_attempts must be at least 1'
        when (d.timeout >= '1 ms' and _is_duration(d.timeout)) is not true
            then 'timeout must be between 1 ms and 100 years'
        when (d.backoff_base between '0' and '36525 days'
            and d.backoff_cap between '0' and '36525 days') is not true
            then 'backoff_base and backoff_cap must be between 0 and 100 years'
        when (d.jitter between 0 and 1) is not true then 'jitter must be between 0 and 1'
    end);
end $$;

create or replace function _payload_problem(payload jsonb) returns text
language plpgsql immutable as $$
declare
    mebibyte constant integer := 1048576;
    body text := payload::text;
    size integer := octet_length(body);
    structure text;
begin
    -- jsonb prints a space after each comma and colon, which the limit does not count.
    if size > mebibyte and size <= mebibyte * 3 / 2 then
        structure := regexp_replace(regexp_replace(body, '\\.', '', 'g'), '"[^"]*"', '', 'g');
        size := size - (length(structure) - length(replace(structure, ' ', '')));
    end if;
    if size > mebibyte then
        return 'the payload is larger than the limit of 1 MiB';
    elsif size > 200
        and payload @? 'strict $.**{100} ? (@.type() == "object" || @.type() == "array")' then
        return 'the payload is nested deeper than the limit of 100';
    end if;
    return null;
end $$;

-- W3C Trace Context asks receivers to ignore a malformed header rather than fail the request.
create or replace function _valid_traceparent(header text) returns text
language sql immutable strict as $$
    select substring(
        lower(btrim(header, E' \t\r\n')) from '^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$')
$$;

create or replace function _refuse_full(queue_name text) returns void
language plpgsql as $$
begin
    raise sqlstate 'PR429' using message =
        format('postrider: queue %s is full: its backlog is at its cap', queue_name);
end $$;

-- Strict, so that no problem means no refusal.
create or replace function _refuse(problem text) returns void
language plpgsql strict as $$
begin
    raise invalid_parameter_value using message = 'postrider: ' || problem;
end $$;

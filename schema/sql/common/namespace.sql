create or replace function _identity(out version integer, out namespace text)
language sql stable security definer set search_path = postrider, pg_temp as $$
    select (select max(version) from _migration), (select namespace from _setting)
$$;

-- Stops a process that would go on using the broker names of an earlier namespace.
create or replace function _expect_namespace(expected text) returns void
language plpgsql stable as $$
declare
    actual text := (select namespace from _setting);
begin
    if actual is distinct from expected then
        raise sqlstate 'PR001' using
            message = format(
                'the namespace changed from %s to %s; restart this process', expected, actual);
    end if;
end $$;

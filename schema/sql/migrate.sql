do $migrate$
declare
    callers_path text := current_setting('search_path');
    callers_lock_timeout text := current_setting('lock_timeout');
    installed integer;
    open_function regprocedure;
begin
    if current_setting('server_version_num')::integer < 150000 then
        raise 'Postrider needs PostgreSQL 15 or later, not %', current_setting('server_version');
    elsif current_setting('server_encoding') <> 'UTF8' then
        raise 'Postrider needs a database encoded in UTF8, not %',
        current_setting('server_encoding');
    end if;

    -- Wait long for another migration, but briefly for tables: enqueues would queue up behind.
    perform set_config('lock_timeout', '10min', true);
    perform pg_advisory_xact_lock(1886351988, 0);
    perform set_config('lock_timeout', '10s', true);

    if not exists (select from pg_namespace where nspname = 'postrider') then
        create schema postrider;
    end if;
    perform set_config('search_path', 'postrider, pg_temp', true);
    if not exists (
        select from pg_tables where schemaname = 'postrider' and tablename = '_migration') then
        create table _migration (version integer primary key, applied_at timestamptz not null);
    end if;
    select coalesce(max(version), 0) into installed from _migration;

    -- steps

    -- A dump that was restored without its privileges leaves every function open to every role.
    for open_function in
        select oid from pg_proc
        where pronamespace = 'postrider'::regnamespace and pg_has_role(proowner, 'usage')
            and has_function_privilege('public', oid, 'execute')
    loop
        execute format('revoke all on function %s from public', open_function);
    end loop;

    perform set_config('search_path', callers_path, true);
    perform set_config('lock_timeout', callers_lock_timeout, true);
end $migrate$;

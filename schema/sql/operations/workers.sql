-- What operators see of workers and hosts, and set on them.

-- Workers whose lease has not been revoked.
create or replace function _workers() returns setof jsonb
language sql stable security definer set search_path = postrider, pg_temp as $$
    select vitals || jsonb_build_object(
        'name', name, 'host', host, 'address', host(address), 'version', version, 'kinds', kinds,
        'started_at', started_at, 'heartbeat_at', renewed_at, 'heartbeat_age_seconds',
        date_part('epoch', now() - renewed_at), 'problem', problem,
        'is_drained', drained_at is not null, 'state', case when renewed_at
            + lease <= now() then 'silent' when _is_blocked(host, address) then 'blocked'
            when drained_at is not null then 'drained' else 'working' end)
    from _worker order by name, started_at
$$;

-- Returns how many workers have that name.
create or replace function _set_drained(worker_name text, is_drained boolean) returns bigint
language sql security definer set search_path = postrider, pg_temp as $$
    with changed as (
        update _worker set drained_at = case when is_drained then coalesce(drained_at, now()) end
        where name = worker_name
        returning id)
    select count(*) from changed
$$;

-- Returns whether that changed anything.
create or replace function _set_blocked(host_name text, is_network boolean, is_blocked boolean)
returns boolean
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    spelling text := case when is_network then abbrev(network(host_name::inet)::inet)
        else lower(host_name) end;
begin
    if is_blocked then
        insert into _blocked_host (host, network, blocked_at) values (
            spelling, case when is_network then spelling::inet end, now()) on conflict do nothing;
    else
        delete from _blocked_host where host = spelling;
    end if;
    return found;
end $$;

create or replace function _blocked_hosts() returns table (host text, blocked_at timestamptz)
language sql stable security definer set search_path = postrider, pg_temp as $$
    select host, blocked_at from _blocked_host order by host
$$;

-- Workers that are alive and may start tasks.
create or replace function _working() returns setof _worker
language sql stable as $$
    select * from _worker where renewed_at + lease > now() and drained_at is null and not is_blocked
$$;

create or replace function _is_blocked(host_name text, address inet) returns boolean
language sql stable as $$
    select exists (select from _blocked_host where host = lower(host_name) or address <<= network)
$$;

-- A drained worker stays so under its next lease.
create or replace function _take_lease(
    namespace text, lease_id uuid, worker_name text, queue_names text[], concurrencies integer[],
    kind_names text[], length interval, host_name text, release text, is_drained boolean
) returns void
language plpgsql security definer set search_path = postrider, pg_temp as $$
begin
    perform _expect_namespace(namespace);
    insert into _queue (name) select unnest(queue_names) order by 1 on conflict do nothing;
    insert into _worker (id, name, queues, slots, kinds, lease, started_at, renewed_at, host,
        address, version, drained_at, is_blocked)
    values (lease_id, worker_name, queue_names, concurrencies, kind_names, length,
        clock_timestamp(), clock_timestamp(), host_name, inet_client_addr(), release,
        case when is_drained then now() end, _is_blocked(host_name, inet_client_addr()))
    on conflict do nothing;
end $$;

-- Returns what operators want of the worker, or null once the rescuer has revoked the lease.
create or replace function _renew_lease(
    namespace text, lease_id uuid, workers_clock timestamptz, trouble text, concurrencies integer[],
    load jsonb
) returns json
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    w _worker;
begin
    perform _expect_namespace(namespace);
    update _worker set
        renewed_at = clock_timestamp(), clock_ahead = workers_clock - clock_timestamp(),
        problem = trouble, slots = concurrencies, vitals = load,
        is_blocked = _is_blocked(host, address)
    where id = lease_id returning * into w;
    return case when found then json_build_object(
        'is_drained', w.drained_at is not null,
        'is_blocked', w.is_blocked,
        'cancelled_attempts',
        _hear_cancels(lease_id), 'queues', (
            select json_object_agg(q.name, json_build_object(
                'is_paused', q.paused_at is not null, 'concurrency', q.worker_concurrency,
                'has_line', _has_ready_sets(w, q.name)))
            from _queue q where q.name = any(w.queues))) end;
end $$;

-- Has the rescuer look at once at the claims of leases that are gone.
create or replace function _recheck_claims(lease_ids uuid[]) returns void language sql as $$
    update _claim_batch set check_at = '-infinity' where ctid = any(array(
        select ctid from _claim_batch where worker_id = any(lease_ids) for update skip locked))
$$;

create or replace function _end_lease(lease_id uuid) returns void
language sql security definer set search_path = postrider, pg_temp as $$
    delete from _worker where id = lease_id;
    select _recheck_claims(array[lease_id]);
$$;

-- A relay holds nothing, so its sign of life serves only operators.
create or replace function _relay_lives(
    relay_id uuid, relay_name text, relays_clock timestamptz, trouble text
) returns void
language plpgsql security definer set search_path = postrider, pg_temp as $$
begin
    insert into _relay (id, name, seen_at, clock_ahead, problem)
    values (relay_id, relay_name, clock_timestamp(), relays_clock - clock_timestamp(), trouble)
    on conflict (id) do update set seen_at = excluded.seen_at, clock_ahead = excluded.clock_ahead,
        problem = excluded.problem;
end $$;

create or replace function _relay_leaves(relay_id uuid) returns void
language sql security definer set search_path = postrider, pg_temp as $$
    delete from _relay where id = relay_id
$$;

create or replace function _living_relays() returns setof _relay
language sql stable as $$
    select * from _relay where seen_at > now() - interval '6 seconds'
$$;

-- What `postrider doctor` needs beside the figures of measure.sql.

-- Ordering keys that a dead task holds, and those with the most tasks that have waited too long.
create or replace function _stalled_keys(max_wait interval) returns setof json
language sql stable security definer set search_path = postrider, pg_temp
set enable_seqscan = on set jit = off as $$
    select json_build_object('key', k.key, 'waiting',
        (select count(*) - 1 from _turn where ordering_key = k.key), 'first', (
        select json_build_object(
            'id', id, 'kind', kind, 'queue', queue, 'state', state, 'attempt', attempt)
        from tasks where id =
            (select task_id from _turn where ordering_key = k.key order by place limit 1)))
    from (
        (select ordering_key from _finished f
        where state = 'dead' and ordering_key is not null
            and exists (select from _turn where task_id = f.id)
        order by finished_at limit 5)
        union
        (select ordering_key from _live where awaits_turn and available_at < now() - max_wait
        group by 1 order by count(*) desc limit 3)
    ) k (key)
    where exists (select from _turn)
    order by k.key
$$;

-- What keeps vacuum from removing dead rows, beside this database's open transactions.
create or replace function _vacuum_holders(max_age interval) returns setof json
language sql stable as $$
    select json_build_object('what', what, 'name', name, 'transactions', age(horizon)) from (
        select 'prepared', gid, transaction from pg_prepared_xacts where prepared < now() - max_age
        union all
        select 'slot', slot_name::text, xmin from pg_replication_slots where age(xmin) > 100000
        union all
        select 'standby', application_name, backend_xmin from pg_stat_replication
        where age(backend_xmin) > 100000
    ) holder (what, name, horizon)
    order by age(horizon) desc limit 10
$$;

create or replace function _public_functions() returns setof regprocedure language sql stable as $$
    select oid::regprocedure from pg_proc
    where pronamespace = 'postrider'::regnamespace
        and has_function_privilege('public', oid, 'execute')
$$;

create or replace function _survey(since timestamptz, transaction_limit interval, max_wait interval)
returns json
language sql stable security definer set search_path = postrider, pg_temp as $$
    select json_build_object(
        'version', (select max(version) from _migration),
        'relays', array(
            select json_build_object(
                'name', name, 'problem', problem, 'clock_ahead', date_part('epoch', clock_ahead))
            from _living_relays() order by name),
        'workers', array(
            select json_build_object(
                'name', name, 'problem', problem, 'clock_ahead', date_part('epoch', clock_ahead),
                'queues', queues, 'kinds', kinds)
            from _working() order by name),
        'is_standby', pg_is_in_recovery(),
        'is_read_only', current_setting('default_transaction_read_only')::boolean,
        'public_functions', (select count(*) from _public_functions()),
        'connections', (select count(*) from pg_stat_activity where datname is not null),
        'max_connections', current_setting('max_connections')::integer,
        'vacuum_holders', array(select * from _vacuum_holders(transaction_limit)),
        'releases', array(
            select json_build_object(
                'worker', worker_name, 'attempts', count(*), 'example', max(left(error, 300)))
            from _attempt
            where finished_at > since and outcome = 'released' and error_code like 'connection%'
            group by worker_name order by count(*) desc limit 10),
        'keys', array(select * from _stalled_keys(max_wait)),
        'outbox', array(
            select to_jsonb(o) || jsonb_build_object('is_moving', exists (
                select from _shipment where queue = o.queue and arrives_at > now() - max_wait))
            from _outbox_backlog() o order by oldest_age desc),
        'stepped_schedules', array(
            select json_build_object(
                'name', min(name), 'cron', definition #> '{timing,cron}',
                'dialect', definition #> '{timing,dialect}')
            from _schedule where definition #>> '{timing,cron}' like '%/%'
            group by definition #> '{timing,cron}', definition #> '{timing,dialect}' limit 10000),
        'errors', array(
            select distinct on (queue, kind)
                json_build_object('queue', queue, 'kind', kind, 'code', error_code, 'example',
                    min(left(error, 300)))
            from _attempt where finished_at > since and outcome in ('retried', 'dead')
            group by queue, kind, error_code order by queue, kind, count(*) desc),
        'losses', array(
            select json_build_object('worker', worker_name, 'attempts', count(*))
            from _attempt where finished_at > since and outcome = 'lost'
            group by worker_name order by count(*) desc limit 10),
        -- Only a member of pg_read_all_stats sees when another role's transaction began.
        'transactions', array(
            select json_build_object('pid', pid, 'role', usename, 'application', application_name,
                'other_database', nullif(datname, current_database()),
                'age', date_part('epoch', now() - xact_start))
            from pg_stat_activity
            -- A transaction that has written holds back every database.
            where (backend_xid is not null
                    or backend_xmin is not null and datname = current_database())
                and backend_type is distinct from 'autovacuum worker'
                and coalesce(xact_start < now() - transaction_limit,
                    greatest(age(backend_xmin), age(backend_xid)) > 100000)
            order by xact_start limit 10))
$$;

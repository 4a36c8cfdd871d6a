-- Tasks of one ordering key get their tickets one at a time. Whoever adds or finishes one leaves a
-- request in the outbox, and the relay that takes it sends the key's first task if that still
-- waits. So no handler's transaction has to see, or lock, another task.

create or replace function _request_next_turn(keys text[], queues text[], delay interval)
returns void
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
begin
    insert into _outbox (publish_at, deliver_at, dispatch, task_id, queue, ordering_key)
    select moment + delay, moment + delay, 0, '00000000-0000-0000-0000-000000000000', min(queue),
        key
    from unnest(keys, queues) n (key, queue) group by key;
    if found then
        perform _wake_relays('tasks');
    end if;
end $$;

-- Notes the locks that this transaction will need as it commits.
create or replace function _plan_key_locks(keys text[]) returns void
language plpgsql as $$
begin
    perform set_config('postrider.key_locks', (
        coalesce(nullif(current_setting('postrider.key_locks', true), '')::bigint, 0)
        | (select bit_or(1::bigint << _key_lock(key)) from unnest(keys) key))::text, true);
end $$;

-- Under the key's lock, which lasts until the commit is visible, sequence numbers rise in commit
-- order. It is taken only as the transaction commits, and all at once, so enqueues neither wait for
-- open transactions nor deadlock.
create or replace function _next_sequence(key text) returns bigint
language plpgsql as $$
declare
    planned bigint := nullif(current_setting('postrider.key_locks', true), '');
begin
    if planned is not null then
        perform _take_key_lock(lock) from generate_series(0, 63) lock
        where (planned >> lock) & 1 = 1;
        perform set_config('postrider.key_locks', '', true);
    end if;
    perform _take_key_lock(_key_lock(key));
    return nextval('_turn_place');
end $$;

-- The first firing only queues a second, behind the application's deferred checks. Those may wait
-- for rows, which must not happen under a key's lock.
create or replace function _place_turn() returns trigger
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    sequence bigint := case when tg_op = 'UPDATE' then _next_sequence(new.ordering_key) end;
begin
    update _turn set place = sequence where ctid = new.ctid;
    return null;
end $$;

do $$
begin
    create constraint trigger place_at_commit after insert or update on _turn
    deferrable initially deferred for each row
        when (new.place is null) execute function _place_turn();
exception when duplicate_object then
    null;
end $$;

-- Puts tasks last in their keys' order. A dead task that held its key stays first.
create or replace function _await_turns(task_ids uuid[]) returns void
language plpgsql as $$
declare
    keys text[];
    queues text[];
begin
    select array_agg(l.ordering_key order by t.place), array_agg(l.queue order by t.place)
    into keys, queues
    from unnest(task_ids) with ordinality t (id, place),
        lateral (select * from _live where id = t.id offset 0) l;
    perform _plan_key_locks(keys);
    insert into _turn (task_id, ordering_key) select * from unnest(task_ids, keys) t (id, key)
    where (select true from _turn where task_id = t.id) is null;
    perform _request_next_turn(keys, queues, '0');
end $$;

-- For tasks that have just finished, or been discarded.
create or replace function _end_turns(task_ids uuid[]) returns void
language plpgsql as $$
declare
    keys text[];
    queues text[];
begin
    with ended as (
        select id, ordering_key, queue from _finished f
        where id = any(task_ids) and ordering_key is not null and not (state = 'dead' and exists (
            select from _gate g where g.scope = 'kind' and g.name = f.kind and g.dead_holds_key))
            and (select true from _cancel_request c where c.task_id = f.id limit 1) is null
    ), freed as (
        delete from _turn where task_id = any(array(select id from ended))
    )
    select array_agg(ordering_key), array_agg(queue) into keys, queues from ended;
    perform _request_next_turn(keys, queues, '0');
end $$;

-- Sends each key's first task, unless it has been sent. A locked one gets another request.
create or replace function _send_next_turns(keys text[]) returns void
language plpgsql as $$
declare
    dispatches _dispatch[];
    busy_keys text[];
    busy_queues text[];
begin
    with first as (
        select k.key, waiting.queue, locked.id as locked_id
        from (select distinct unnest(keys)) k (key),
            lateral (
                select id, queue from _live
                where id = (select task_id from _turn where ordering_key = k.key order by place
                    limit 1) and awaits_turn
                offset 0
            ) waiting
            left join lateral (select id from _live where id = waiting.id and awaits_turn
                for update skip locked) locked on true
    ), called as (
        -- By id: the locked version of a row may be newer than this statement's snapshot.
        update _live l set awaits_turn = false, dispatch = l.dispatch + 1
        where l.id = any(array(select locked_id from first where locked_id is not null))
        returning _dispatch_of(l) as sent
    )
    select (select array_agg(sent) from called), array_agg(key), array_agg(queue)
    into dispatches, busy_keys, busy_queues from first where locked_id is null;
    perform _send(dispatches);
    perform _request_next_turn(busy_keys, busy_queues, '100 ms');
end $$;

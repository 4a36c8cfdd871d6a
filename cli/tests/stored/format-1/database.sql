-- PostgreSQL database dump
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA postrider;
CREATE TYPE postrider._breaker AS (
	state text,
	succeeded numeric,
	failed numeric,
	since timestamp with time zone,
	cooldown interval,
	slots integer
);
CREATE TYPE postrider._definition AS (
	kind text,
	queue text,
	max_attempts integer,
	backoff_base interval,
	backoff_cap interval,
	jitter real,
	timeout interval
);
CREATE TYPE postrider._dispatch AS (
	task_id uuid,
	dispatch bigint,
	queue text,
	deliver_at timestamp with time zone,
	traceparent text
);
CREATE TYPE postrider._ending AS (
	row_id tid,
	state text,
	outcome text,
	due timestamp with time zone,
	error_code text,
	error text,
	result jsonb,
	attempt_trace text
);
CREATE TYPE postrider._event AS (
	id uuid,
	created_at timestamp with time zone,
	requires_route boolean,
	topic text,
	exchange text,
	routing_key text,
	source text,
	correlation_id text,
	traceparent text,
	tracestate text
);
CREATE TYPE postrider._origin AS (
	subscription text,
	id text,
	topic text,
	source text
);
CREATE TYPE postrider._shard AS (
	run_id uuid,
	number integer,
	total integer,
	parameter text,
	schedule text,
	window_start timestamp with time zone,
	window_end timestamp with time zone,
	worker text
);
CREATE TYPE postrider._new_task AS (
	id uuid,
	kind text,
	queue text,
	max_attempts integer,
	backoff_base interval,
	backoff_cap interval,
	jitter real,
	timeout interval,
	payload jsonb,
	scheduled_at timestamp with time zone,
	expires_at timestamp with time zone,
	key text,
	key_ttl interval,
	replaces boolean,
	parent_id uuid,
	correlation_id text,
	traceparent text,
	tracestate text,
	joins_trace boolean,
	on_dead postrider._definition,
	ordering_key text,
	shard postrider._shard,
	origin postrider._origin
);
CREATE TYPE postrider._settlement AS (
	task_id uuid,
	attempt_id uuid,
	report text,
	delay interval,
	error_code text,
	error text,
	result jsonb,
	attempt_trace text
);
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE postrider._action (
    id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    tasks bigint,
    actor text NOT NULL,
    database_role text NOT NULL,
    action text NOT NULL,
    detail jsonb NOT NULL,
    reason text
);
CREATE FUNCTION postrider._actions(before bigint, since timestamp with time zone, most integer) RETURNS SETOF postrider._action
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select * from _action where id < before and at >= since order by id desc limit most
$$;
CREATE FUNCTION postrider._actions_on(task uuid, most integer) RETURNS SETOF postrider._action
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select a.id, t.at, a.tasks, a.actor, a.database_role, a.action, a.detail, a.reason
    from _task_action t join _action a on a.id = t.action_id where t.task_id = task order by t.at desc limit most
$$;
CREATE FUNCTION postrider._allowance(queue_name text, kind_name text, unclaimed uuid[], INOUT room integer, OUT pause double precision) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    g _gate;
    s _gate_state;
    most integer;
    share record;
begin
    pause := 0;
    for g in select * from _gates_of(queue_name, array[kind_name]) order by id loop
        pause := greatest(pause, case when g.paused_at is not null then 1 else date_part('epoch', _held_until(g.id) - moment) end);
        if g.paused_at is not null or _held_until(g.id) is not null then
            room := 0;
        end if;
    end loop;
    for g in select * from _gates_of(queue_name, array[kind_name]) order by id loop
        exit when room = 0;
        select * into s from _gate_state where gate_id = g.id for update skip locked;
        if not found then
            room := 0;
            pause := 0.002;
            return;
        end if;
        moment := clock_timestamp();
        if g.has_breaker or s.permits + room > g.concurrency then
            s := _sweep_permits(g, s, queue_name, unclaimed);
        end if;
        most := least(g.concurrency, case when g.has_breaker then (s.breaker).slots end);
        if most - s.permits <= room or s.waiter is not null then
            share := _share_permits(s, least(room, most - s.permits), queue_name || ' ' || kind_name);
            s := share.s;
            room := greatest(share.room, 0);
            pause := greatest(pause, 0.02, date_part('epoch', case when most = 0 then (s.breaker).since + (s.breaker).cooldown - moment end));
        end if;
        if g.rate is not null then
            -- Workers ask now and then, so a tenth of a second is made up for.
            s.tokens := least(s.tokens + g.rate * greatest(date_part('epoch', moment - s.tokens_at), 0), coalesce(g.burst, 1) + g.rate / 10);
            if s.tokens < room + 1 then
                room := floor(s.tokens);
                pause := greatest(pause, 0.02, (room + 1 - s.tokens) / g.rate);
            end if;
        end if;
        update _gate_state set tokens = s.tokens, tokens_at = moment, permits = s.permits, breaker = s.breaker,
            waiter = s.waiter, waiter_since = s.waiter_since, waiter_asked_at = s.waiter_asked_at
        where gate_id = g.id;
    end loop;
end $$;
CREATE FUNCTION postrider._announce_deaths(dead_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform _publish(
        (_new_id(), null, false, 'postrider.dead.' || kind, null, null, null, correlation_id, coalesce(attempt_trace, traceparent), null),
        null,
        jsonb_build_object('task_id', id, 'kind', kind, 'queue', queue, 'key', key, 'attempts', attempt,
            'error_code', last_error_code, 'error', last_error))
    from _finished f
    where id = any(dead_ids) and ((origin).topic like 'postrider.dead.%') is not true and exists (
        select from _gate g where announces_dead and (g.scope, g.name) in (('kind', f.kind), ('queue', f.queue)));
end $$;
CREATE FUNCTION postrider._announce_events() RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    -- As in _may_notify, with a lock of its own.
    if pg_try_advisory_xact_lock(1886351988, 2) then
        notify postrider, 'events';
    end if;
end $$;
CREATE FUNCTION postrider._await_turns(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    keys text[];
    queues text[];
begin
    select array_agg(l.ordering_key order by t.place), array_agg(l.queue order by t.place) into keys, queues
    from unnest(task_ids) with ordinality t (id, place), lateral (select * from _live where id = t.id offset 0) l;
    perform _plan_key_locks(keys);
    insert into _turn (task_id, ordering_key) select * from unnest(task_ids, keys) t (id, key)
    where (select true from _turn where task_id = t.id) is null;
    perform _nudge(keys, queues, '0');
end $$;
CREATE FUNCTION postrider._awaited(task_ids uuid[], dispatches bigint[]) RETURNS SETOF postrider._dispatch
    LANGUAGE sql STABLE
    AS $$
    select waiting.* from unnest(task_ids, dispatches) t (id, dispatch), lateral (
        select l.id, l.dispatch, l.queue, l.available_at, null::text from _live l
        where l.id = t.id and l.dispatch = t.dispatch and l.attempt_id is null and (
            select true from _held h
            where (h.queue, h.kind, h.since, h.task_id, h.dispatch) = (l.queue, l.kind, l.available_at, l.id, l.dispatch)) is null
        offset 0
    ) waiting
$$;
CREATE FUNCTION postrider._backlog(horizon timestamp with time zone, arrived_since timestamp with time zone, late_by interval) RETURNS TABLE(queue text, kind text, due bigint, running bigint, scheduled bigint, retrying bigint, dead bigint, unfinished_arrivals bigint, late bigint, oldest_age double precision, longest_wait double precision, longest_run double precision, timeout double precision, held bigint)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET plan_cache_mode TO 'force_custom_plan'
    SET jit TO 'off'
    SET max_parallel_workers_per_gather TO '0'
    AS $$
declare
    moment timestamptz := clock_timestamp();
    late_before timestamptz := moment - late_by;
begin
    return query
    select pair.queue, pair.kind, coalesce(l.due, 0), coalesce(l.running, 0), coalesce(l.total - l.due - l.running, 0),
        coalesce(l.retrying, 0), coalesce(d.dead, 0), coalesce(l.arrived, 0), coalesce(l.late, 0),
        case when l.planned <= moment then date_part('epoch', moment - l.planned) end,
        case when l.due > 0 then date_part('epoch', moment - l.due_since) end,
        date_part('epoch', moment - l.started), date_part('epoch', l.timeout),
        coalesce(l.awaiting, 0) + coalesce(lines.tasks, 0)
    from (
        select t.queue, t.kind, count(*) as total,
            count(*) filter (where t.attempt_id is null and t.available_at <= moment) as due,
            count(*) filter (where t.awaits_turn and t.available_at <= moment) as awaiting,
            count(t.attempt_id) as running,
            count(*) filter (where t.available_at > moment and t.scheduled_at <= moment) as retrying,
            count(*) filter (where greatest(t.created_at, t.scheduled_at) > arrived_since and t.scheduled_at <= moment) as arrived,
            count(*) filter (where t.scheduled_at < late_before) as late,
            min(t.scheduled_at) as planned, min(t.available_at) filter (where t.attempt_id is null) as due_since,
            min(t.started_at) as started, max(t.timeout) filter (where t.attempt_id is not null) as timeout
        from _live t where t.scheduled_at <= horizon group by 1, 2
    ) l full join _dead_counts() d using (queue, kind) as pair
    left join (select h.queue, h.kind, count(*) as tasks from _held h group by 1, 2) lines
        on lines.queue = pair.queue and lines.kind = pair.kind;
end $$;
CREATE FUNCTION postrider._backoff(failures integer, base interval, cap interval, jitter real) RETURNS interval
    LANGUAGE sql
    AS $$
    -- In seconds, with a capped exponent, so that no attempt count can overflow an interval.
    select interval '1 second' * (1 - jitter * random())
        * least(date_part('epoch', cap), date_part('epoch', base) * 2 ^ least(failures - 1, 64))
$$;
CREATE FUNCTION postrider._bindings(definition jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $$
    select jsonb_agg(jsonb_build_array(definition -> 'exchange', topic)) from jsonb_array_elements(definition -> 'topics') topic
$$;
CREATE FUNCTION postrider._blocked_hosts() RETURNS TABLE(host text, blocked_at timestamp with time zone)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select host, blocked_at from _blocked_host order by host
$$;
CREATE FUNCTION postrider._breakers() RETURNS TABLE(kind text, state text)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select g.name, (s.breaker).state from _gate g join _gate_state s on s.gate_id = g.id where g.has_breaker
$$;
CREATE FUNCTION postrider._bury_unsendable(task uuid, task_dispatch bigint, reason text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    row_id tid;
begin
    select ctid into row_id from _live where id = task and dispatch = task_dispatch and attempt_id is null
    for update skip locked;
    if found then
        perform _finish(array[(row_id, 'dead', null, null, 'unsendable', reason, null, null)::_ending]);
        return true;
    end if;
    return not exists (select from _live where id = task and dispatch = task_dispatch and attempt_id is null);
end $$;
CREATE FUNCTION postrider._call_turns(keys text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
                where id = (select task_id from _turn where ordering_key = k.key order by place limit 1) and awaits_turn
                offset 0
            ) waiting
            left join lateral (select id from _live where id = waiting.id and awaits_turn for update skip locked) locked on true
    ), called as (
        -- By id: the locked version of a row may be newer than this statement's snapshot.
        update _live l set awaits_turn = false, dispatch = l.dispatch + 1
        where l.id = any(array(select locked_id from first where locked_id is not null))
        returning (l.id, l.dispatch, l.queue, l.available_at, case when l.joins_trace then l.traceparent end)::_dispatch as sent
    )
    select (select array_agg(sent) from called), array_agg(key), array_agg(queue)
    into dispatches, busy_keys, busy_queues from first where locked_id is null;
    perform _send(dispatches);
    perform _nudge(busy_keys, busy_queues, '100 ms');
end $$;
CREATE FUNCTION postrider._cancel_locked(row_ids tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform _unsend(row_ids);
    perform _finish(array(
        select (row_id, 'cancelled', null, null, null, null, null, null)::_ending from unnest(row_ids) row_id));
end $$;
CREATE TABLE postrider._run (
    id uuid NOT NULL,
    created_at timestamp with time zone NOT NULL,
    instant timestamp with time zone,
    window_start timestamp with time zone,
    finished_at timestamp with time zone,
    total integer DEFAULT 0 NOT NULL,
    succeeded integer DEFAULT 0 NOT NULL,
    dead integer DEFAULT 0 NOT NULL,
    cancelled integer DEFAULT 0 NOT NULL,
    has_pins boolean DEFAULT false NOT NULL,
    state text NOT NULL,
    cause text NOT NULL,
    schedule text,
    reason text,
    worker text,
    task_ids uuid[] DEFAULT '{}'::uuid[] NOT NULL,
    then_task postrider._new_task,
    then_id uuid,
    CONSTRAINT cause_is_known CHECK ((cause = ANY (ARRAY['timetable'::text, 'manual'::text, 'backfill'::text, 'fan_out'::text]))),
    CONSTRAINT run_state_is_known CHECK ((state = ANY (ARRAY['waiting'::text, 'running'::text, 'succeeded'::text, 'failed'::text, 'cancelled'::text, 'skipped'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_cost_delay='1');
CREATE FUNCTION postrider._cancel_run(r postrider._run) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    locked record := _lock_live(r.task_ids);
begin
    perform _cancel_locked(locked.pending);
    perform _request_cancels(locked.running);
    if cardinality(locked.busy) > 0 then
        insert into _run_news (run_id, cancels) values (r.id, true);
    end if;
end $$;
CREATE FUNCTION postrider._cancel_tasks(action_id bigint, task_ids uuid[], with_running boolean, OUT changed integer, OUT busy uuid[]) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    locked record := _lock_live(task_ids);
begin
    if not with_running then
        locked.running := '{}';
    end if;
    perform _mark_tasks(action_id, array(select id from _live where ctid = any(locked.pending || locked.running)));
    perform _cancel_locked(locked.pending);
    perform _request_cancels(locked.running);
    changed := cardinality(locked.pending) + cardinality(locked.running);
    busy := locked.busy;
end $$;
CREATE FUNCTION postrider._check_subscription(subscription_name text, read_revision bigint, messages bigint, trouble text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    update _subscription set waiting = messages, problem = trouble
    where name = subscription_name and revision = read_revision and (waiting, problem) is distinct from (messages, trouble);
    return exists (select from _subscription where name = subscription_name and revision = read_revision);
end $$;
CREATE TABLE postrider._live (
    id uuid NOT NULL,
    created_at timestamp with time zone NOT NULL,
    scheduled_at timestamp with time zone NOT NULL,
    available_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone,
    started_at timestamp with time zone,
    unreadable_since timestamp with time zone,
    dispatch bigint DEFAULT 1 NOT NULL,
    backoff_base interval NOT NULL,
    backoff_cap interval NOT NULL,
    timeout interval NOT NULL,
    key_ttl interval,
    jitter real NOT NULL,
    max_attempts integer NOT NULL,
    attempt integer DEFAULT 0 NOT NULL,
    forgiven integer DEFAULT 0 NOT NULL,
    losses integer DEFAULT 0 NOT NULL,
    attempt_id uuid,
    worker_id uuid,
    parent_id uuid,
    joins_trace boolean DEFAULT false NOT NULL,
    awaits_turn boolean DEFAULT false NOT NULL,
    kind text NOT NULL,
    queue text NOT NULL,
    key text,
    worker_name text,
    correlation_id text,
    traceparent text,
    tracestate text,
    attempt_trace text,
    last_error_code text,
    last_error text,
    on_dead postrider._definition,
    ordering_key text,
    payload jsonb NOT NULL,
    shard postrider._shard,
    origin postrider._origin,
    CONSTRAINT running_has_a_worker CHECK (((attempt_id IS NULL) = (worker_id IS NULL)))
)
WITH (fillfactor='45', autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_cost_delay='1', vacuum_truncate='false');
CREATE TABLE postrider._worker (
    id uuid NOT NULL,
    name text NOT NULL,
    queues text[] NOT NULL,
    slots integer[] NOT NULL,
    kinds text[] NOT NULL,
    lease interval NOT NULL,
    started_at timestamp with time zone NOT NULL,
    renewed_at timestamp with time zone NOT NULL,
    clock_ahead interval,
    host text NOT NULL,
    address inet,
    version text NOT NULL,
    drained_at timestamp with time zone,
    is_blocked boolean NOT NULL,
    vitals jsonb DEFAULT '{}'::jsonb NOT NULL,
    problem text
)
WITH (fillfactor='30');
CREATE FUNCTION postrider._claim(worker postrider._worker, task_ids uuid[], dispatches bigint[], attempt_ids uuid[], admitted boolean[]) RETURNS TABLE(attempt_id uuid, verdict text, task postrider._live)
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    claimed integer;
    entry record;
    early_ids uuid[];
    early_dispatches bigint[];
    expired _ending[];
    row_id tid;
begin
    return query
    with locked as (
        select ready.row_id, t.attempt_id
        from unnest(task_ids, dispatches, attempt_ids, admitted) t (id, dispatch, attempt_id, admitted), lateral (
            select l.ctid as row_id from _live l
            where l.id = t.id and l.dispatch = t.dispatch and l.attempt_id is null and not l.awaits_turn
                and l.available_at <= moment and (l.expires_at is null or l.expires_at > moment)
                and (l.losses = 0 or t.admitted) and ((l.shard).worker <> worker.name) is not true
            for update skip locked
        ) ready
    )
    update _live l set
        attempt_id = locked.attempt_id, attempt = least(l.attempt, 2147483646) + 1,
        worker_id = worker.id, worker_name = worker.name, started_at = moment
    from locked where l.ctid = locked.row_id
    returning l.attempt_id, 'claimed', l;
    get diagnostics claimed = row_count;
    if claimed = cardinality(task_ids) then
        return;
    end if;
    for entry in
        select t.attempt_id, t.admitted, current.task
        from unnest(task_ids, dispatches, attempt_ids, admitted) t (id, dispatch, attempt_id, admitted), lateral (
            select l as task from _live l
            where l.id = t.id and l.dispatch = t.dispatch and not l.awaits_turn
                and (l.attempt_id is null or (l.attempt_id = t.attempt_id and l.started_at <> moment))
            offset 0
        ) current
    loop
        attempt_id := entry.attempt_id;
        task := entry.task;
        if task.attempt_id is not null then
            verdict := 'claimed';
            return next;
            continue;
        elsif task.expires_at <= moment then
            select l.ctid into row_id from _live l
            where l.id = task.id and l.dispatch = task.dispatch and l.attempt_id is null for update skip locked;
            if found then
                expired := expired || _expiry(row_id);
                continue;
            end if;
            verdict := 'busy';
        elsif task.available_at > moment then
            early_ids := early_ids || task.id;
            early_dispatches := early_dispatches || task.dispatch;
            continue;
        elsif (task.shard).worker <> worker.name then
            continue when (_join_lines(array[task.id], array[task.dispatch], array[task.kind])).busy is null;
            verdict := 'busy';
        elsif task.losses = 0 or entry.admitted then
            verdict := 'busy';
        elsif task.losses = 1 and task.attempt - task.forgiven + 1 < task.max_attempts then
            verdict := 'suspect';
        else
            verdict := 'outcast';
        end if;
        task := null;
        return next;
    end loop;
    if early_ids is not null then
        perform _hand_back(early_ids, early_dispatches, '0');
    end if;
    if expired is not null then
        perform _finish(expired);
    end if;
end $$;
CREATE FUNCTION postrider._claim_through_gates(worker postrider._worker, queue_name text, gated_kinds text[], task_ids uuid[], dispatches bigint[], attempt_ids uuid[], admitted boolean[], spare_ids uuid[]) RETURNS TABLE(attempt_id uuid, verdict text, task postrider._live, pause double precision)
    LANGUAGE plpgsql
    AS $$
declare
    sorted record := _join_lines(task_ids, dispatches, gated_kinds);
    has_joined boolean := cardinality(sorted.ungated) < cardinality(task_ids);
    handout _handout;
    taken record;
    rest double precision := 0;
begin
    return query select attempt_ids[place], 'busy', null::_live, null::float8 from unnest(sorted.busy) place;
    return query select claim.*, null::float8
    from (
        select array_agg(task_ids[place]) as ids, array_agg(dispatches[place]) as numbers,
            array_agg(attempt_ids[place]) as attempts, array_agg(admitted[place]) as admissions
        from unnest(sorted.ungated) place having count(*) > 0
    ) e, _claim(worker, e.ids, e.numbers, e.attempts, e.admissions) claim;
    select * into handout from _handout h where h.lease_id = worker.id and h.queue = queue_name and h.attempt_ids[1] = spare_ids[1];
    if not found and cardinality(spare_ids) > cardinality(sorted.ungated) then
        taken := _take_from_lines(worker, queue_name, spare_ids[:cardinality(spare_ids) - cardinality(sorted.ungated)]);
        rest := taken.pause;
        if cardinality(taken.task_ids) > 0 then
            insert into _handout as h values (worker.id, queue_name, taken.task_ids, taken.dispatches, spare_ids[:cardinality(taken.task_ids)])
            on conflict (lease_id, queue) do update
            set task_ids = excluded.task_ids, dispatches = excluded.dispatches, attempt_ids = excluded.attempt_ids
            returning * into handout;
        end if;
    elsif not found and not has_joined then
        return;
    end if;
    if handout.task_ids is not null then
        -- The worker cannot know these beforehand, so it quarantines them once they are claimed.
        return query select claim.*, null::float8 from _claim(worker, handout.task_ids, handout.dispatches,
            handout.attempt_ids, array_fill(true, array[cardinality(handout.task_ids)])) claim;
    end if;
    return query select null::uuid, case when has_joined or rest is not null then 'line' else 'no_line' end, null::_live, rest;
end $$;
CREATE FUNCTION postrider._complete(task uuid, fence uuid, result jsonb, attempt_trace text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    has_key boolean;
    is_ordered boolean;
    is_shard boolean;
begin
    if current_setting('postrider.task_id', true) is distinct from task::text then
        raise invalid_transaction_state using message = 'the handler ended the task''s transaction itself';
    end if;
    with gone as (delete from _live where id = task and attempt_id = fence returning *)
    insert into _finished
    select
        id, created_at, scheduled_at, available_at, expires_at, started_at, clock_timestamp(), dispatch,
        backoff_base, backoff_cap, timeout, key_ttl, jitter, max_attempts, attempt, attempt_id, parent_id,
        'succeeded', kind, queue, key, worker_name, correlation_id, traceparent, tracestate, _complete.attempt_trace,
        last_error_code, last_error, on_dead, ordering_key, payload, _complete.result, shard, origin
    from gone
    returning key is not null, ordering_key is not null, (shard).number is not null into has_key, is_ordered, is_shard;
    if not found then
        return false;
    elsif has_key then
        perform _release_keys(array[task]);
    end if;
    if is_ordered then
        perform _end_turns(array[task]);
    end if;
    if is_shard then
        perform _report_shards(array[task], 1);
    end if;
    -- COMMIT follows at once. A worker that freezes first must not keep its locks for long.
    set local idle_in_transaction_session_timeout = '30s';
    return true;
end $$;
CREATE FUNCTION postrider._count_events(after timestamp with time zone, until timestamp with time zone, only_topic text) RETURNS bigint
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select count(*) from _event_log
    where published_at > after and published_at <= until and (only_topic is null or (event).topic = only_topic)
$$;
CREATE FUNCTION postrider._count_news() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    page constant integer := 1000;
    taken integer := 0;
    news record;
    r _run;
    follower _new_task;
    followers _new_task[];
begin
    for news in
        with taken as (delete from _run_news where id = any(array(select id from _run_news order by id limit page)) returning *)
        select run_id, count(*) as entries, sum(succeeded) as succeeded, sum(dead) as dead, sum(cancelled) as cancelled,
            bool_or(cancels) as cancels
        from taken group by run_id
    loop
        taken := taken + news.entries;
        select * into r from _run where id = news.run_id;
        continue when not found;
        if news.cancels then
            perform _cancel_run(r);
        end if;
        r.succeeded := r.succeeded + news.succeeded;
        r.dead := r.dead + news.dead;
        r.cancelled := r.cancelled + news.cancelled;
        r.state := case when r.succeeded + r.dead + r.cancelled < r.total then 'running'
            when r.dead > 0 then 'failed' when r.cancelled > 0 then 'cancelled' else 'succeeded' end;
        r.finished_at := case when r.state <> 'running' then clock_timestamp() end;
        if r.state = 'succeeded' and (r.then_task).kind is not null then
            follower := r.then_task;
            follower.id := _new_id();
            followers := followers || follower;
            r.then_id := follower.id;
        end if;
        update _run set succeeded = r.succeeded, dead = r.dead, cancelled = r.cancelled, state = r.state,
            finished_at = r.finished_at, then_id = r.then_id, then_task = case when r.then_id is null then then_task end
        where id = r.id;
        if r.schedule is not null and r.state <> 'running' then
            perform _record_outcome(r);
        end if;
    end loop;
    if followers is not null then
        perform from _insert_tasks(followers);
    end if;
    return taken = page;
end $$;
CREATE TABLE postrider._replay (
    id bigint NOT NULL,
    state text NOT NULL,
    began_at timestamp with time zone NOT NULL,
    queues text[] NOT NULL,
    to_queue text,
    rate double precision NOT NULL,
    most_in_flight integer NOT NULL,
    trial integer NOT NULL,
    tolerance double precision NOT NULL,
    total bigint NOT NULL,
    waiting bigint NOT NULL,
    replayed bigint DEFAULT 0 NOT NULL,
    succeeded bigint DEFAULT 0 NOT NULL,
    failed bigint DEFAULT 0 NOT NULL,
    expired bigint DEFAULT 0 NOT NULL,
    flying_ids uuid[] DEFAULT '{}'::uuid[] NOT NULL,
    flying_attempts integer[] DEFAULT '{}'::integer[] NOT NULL,
    last_error text,
    trial_left integer NOT NULL,
    ramp_from timestamp with time zone,
    judged integer DEFAULT 0 NOT NULL,
    judged_failed integer DEFAULT 0 NOT NULL,
    allowance double precision DEFAULT 0 NOT NULL,
    pace double precision DEFAULT 0 NOT NULL,
    stepped_at timestamp with time zone NOT NULL,
    CONSTRAINT flight_is_bounded CHECK (((most_in_flight >= 1) AND (most_in_flight <= 10000))),
    CONSTRAINT rate_is_positive CHECK ((rate > (0)::double precision)),
    CONSTRAINT replay_state_is_known CHECK ((state = ANY (ARRAY['running'::text, 'stopped'::text, 'halted'::text, 'finished'::text]))),
    CONSTRAINT tolerance_is_a_share CHECK (((tolerance >= (0)::double precision) AND (tolerance <= (1)::double precision))),
    CONSTRAINT trial_is_bounded CHECK (((trial >= 0) AND (trial <= 10000)))
)
WITH (fillfactor='30');
CREATE FUNCTION postrider._count_outcomes(r postrider._replay, elapsed double precision) RETURNS postrider._replay
    LANGUAGE plpgsql
    AS $$
declare
    seen record;
begin
    select
        coalesce(array_agg(t.id) filter (where fate = 'flying'), '{}') as ids,
        coalesce(array_agg(t.attempt) filter (where fate = 'flying'), '{}') as attempts,
        count(*) filter (where fate = 'succeeded') as succeeded,
        count(*) filter (where fate = 'failed') as failed,
        count(*) filter (where fate = 'expired') as expired,
        max(last_error) filter (where fate = 'failed') as last_error
    into seen
    from unnest(r.flying_ids, r.flying_attempts) t (id, attempt), lateral (
        select case when l.attempt - (l.attempt_id is not null)::integer > t.attempt then 'failed' else 'flying' end,
            l.last_error
        from _live l where l.id = t.id
        union all
        select case when f.state = 'dead' then 'failed' when f.state = 'cancelled' then 'cancelled'
            when f.attempt_id is null then 'expired' else 'succeeded' end, f.last_error
        from _finished f where f.id = t.id
        offset 0
    ) task (fate, last_error);
    r.flying_ids := seen.ids;
    r.flying_attempts := seen.attempts;
    r.succeeded := r.succeeded + seen.succeeded;
    r.failed := r.failed + seen.failed;
    r.expired := r.expired + seen.expired;
    r.last_error := coalesce(seen.last_error, r.last_error);
    r.judged := r.judged + seen.succeeded + seen.failed;
    r.judged_failed := r.judged_failed + seen.failed;
    -- A mean over about the last half second. Rounding keeps it from underflowing.
    r.pace := round((r.pace * exp(-2 * least(elapsed, 10)) + 2 * (seen.succeeded + seen.failed))::numeric, 3);
    return r;
end $$;
CREATE FUNCTION postrider._dead_counts() RETURNS TABLE(queue text, kind text, dead bigint)
    LANGUAGE sql STABLE
    SET enable_seqscan TO 'off'
    AS $$
    select queue, kind, count(*) from _finished where state = 'dead' group by 1, 2
$$;
CREATE FUNCTION postrider._declare_schedule(schedule_name text, new_definition jsonb, new_payload jsonb, first_at timestamp with time zone, first_start timestamp with time zone, revision bigint) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    if _is_new_declaration('schedule', schedule_name, concat(revision, jsonb_strip_nulls(new_definition), new_payload)) then
        return _put_schedule(schedule_name, new_definition, new_payload, first_at, first_start);
    end if;
    return (select case when (definition, payload) = (new_definition, new_payload) then 'unchanged' else 'overridden' end
        from _schedule where name = schedule_name);
end $$;
CREATE FUNCTION postrider._declare_subscription(subscription_name text, new_definition jsonb, version bigint) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    if _is_new_declaration('subscription', subscription_name, concat(version, jsonb_strip_nulls(new_definition))) then
        return _put_subscription(subscription_name, new_definition);
    end if;
    return (select case when definition = new_definition then 'unchanged' else 'overridden' end
        from _subscription where name = subscription_name);
end $$;
CREATE FUNCTION postrider._definition_in(settings jsonb) RETURNS postrider._definition
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return case when settings <> 'null' then jsonb_populate_record(null::_definition, settings) end;
end $$;
CREATE FUNCTION postrider._definition_problem(d postrider._definition) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce(_name_problem('kind', d.kind), _name_problem('queue', d.queue), case
        when (d.max_attempts >= 1) is not true then 'max_attempts must be at least 1'
        when (d.timeout between '1 ms' and '36525 days') is not true then 'timeout must be between 1 ms and 100 years'
        when (d.backoff_base between '0' and '36525 days' and d.backoff_cap between '0' and '36525 days') is not true
            then 'backoff_base and backoff_cap must be between 0 and 100 years'
        when (d.jitter between 0 and 1) is not true then 'jitter must be between 0 and 1'
    end);
end $$;
CREATE FUNCTION postrider._discard_event(event_id uuid) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    AS $$
declare
    keys text[];
begin
    perform pg_advisory_xact_lock(_order_lock());
    with discarded as (delete from _event_outbox where (event).id = event_id returning ordering_key)
    select array_agg(ordering_key) into keys from discarded;
    perform _wake_in_order(keys);
    return keys is not null;
end $$;
CREATE FUNCTION postrider._discard_tasks(action_id bigint, task_ids uuid[], died_before timestamp with time zone, OUT changed integer, OUT busy uuid[]) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    row_ids tid[] := array(select row_id from _lock_dead(task_ids, died_before));
    discarded_ids uuid[] := array(select id from _finished where ctid = any(row_ids));
begin
    perform _report_shards(discarded_ids, -1);
    update _finished set state = 'cancelled', finished_at = clock_timestamp() where ctid = any(row_ids);
    perform _report_shards(discarded_ids, 1);
    perform _release_keys(discarded_ids);
    perform _end_turns(discarded_ids);
    perform _mark_tasks(action_id, discarded_ids);
    changed := cardinality(discarded_ids);
    busy := '{}';
end $$;
CREATE FUNCTION postrider._due_schedules(most integer) RETURNS TABLE(moment timestamp with time zone, due json, next_in double precision)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    looked_at timestamptz := clock_timestamp();
begin
    return query
    select looked_at, json_build_object(
        'name', s.name, 'revision', s.revision, 'weight', s.weight, 'definition', s.definition,
        'standing', json_build_object('next_at', s.next_at, 'window_start', s.window_start, 'waits', s.waits,
            'is_busy', busy.answer is not null, 'ended_at', (select ended_at from _schedule_outcome where schedule = s.name))),
        null::float8
    from _schedule s left join lateral (
        select true as answer from _run where schedule = s.name and state = 'running' limit 1) busy on true
    where s.paused_at is null and s.next_at <= looked_at and (s.retry_at > looked_at) is not true
        and not (s.waits and busy.answer is not null)
        and s.definition #>> '{task,queue}' <> all(array(select name from _full_queue))
    order by s.next_at limit most;
    return query select looked_at, null::json, date_part('epoch', min(next_at) - clock_timestamp())
    from _schedule where paused_at is null and next_at > looked_at;
end $$;
CREATE FUNCTION postrider._end_backends(backends integer[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    backend integer;
begin
    foreach backend in array backends loop
        begin
            perform pg_terminate_backend(backend);
        exception when insufficient_privilege then
            -- The transaction's own timeouts will end it.
            raise warning 'postrider: % may not end backend %; grant it pg_signal_backend', current_user, backend;
        end;
    end loop;
end $$;
CREATE FUNCTION postrider._end_lease(lease_id uuid) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    delete from _worker where id = lease_id
$$;
CREATE FUNCTION postrider._end_orphans() RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    endings _ending[] := array(
        select (orphan.row_id, case when r.worker is null then 'skipped' else 'dead' end, null, null, 'worker_gone',
            format('worker %s is gone, and no other may run this task', orphan.worker), null, null)::_ending
        from _run r, lateral (
            select ctid as row_id, (shard).worker from _live
            where id = any(r.task_ids) and attempt_id is null and (shard).worker <> all(array(select name from _worker))
            for update skip locked
        ) orphan
        where r.state = 'running' and r.has_pins limit 1000);
begin
    if cardinality(endings) > 0 then
        perform _unsend(array(select row_id from unnest(endings)));
        perform _finish(endings);
    end if;
end $$;
CREATE FUNCTION postrider._end_transactions(attempt_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform pg_stat_clear_snapshot();
    perform _end_backends(array(
        select pid from pg_stat_activity
        where datname = current_database()
            and application_name = any(array(select _transaction_tag(unnest(attempt_ids))))));
end $$;
CREATE FUNCTION postrider._end_turns(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    keys text[];
    queues text[];
begin
    with ended as (
        select id, ordering_key, queue from _finished f
        where id = any(task_ids) and ordering_key is not null and not (state = 'dead' and exists (
            select from _gate g where g.scope = 'kind' and g.name = f.kind and g.dead_holds_key))
    ), freed as (
        delete from _turn where task_id = any(array(select id from ended))
    )
    select array_agg(ordering_key), array_agg(queue) into keys, queues from ended;
    perform _nudge(keys, queues, '0');
end $$;
CREATE FUNCTION postrider._enforce_caps() RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    moment timestamptz := clock_timestamp();
    full_names text[] := array(
        select name from _queue q
        where max_backlog is not null and exists (
            select from _live where scheduled_at <= moment and queue = q.name offset q.max_backlog - 1)
        order by name);
begin
    delete from _full_queue where name <> all(full_names);
    insert into _full_queue select unnest(full_names) on conflict do nothing;
    return exists (select from _queue where max_backlog is not null);
end $$;
CREATE FUNCTION postrider._enqueue(tasks postrider._new_task[]) RETURNS TABLE(place integer, holder uuid, replaced boolean, full_queue text)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    t _new_task;
    problem text;
begin
    foreach t in array tasks loop
        problem := _task_problem(t);
        if problem is not null then
            perform _refuse(problem);
        end if;
    end loop;
    if coalesce(current_setting('postrider.task_id', true), '') = '' then
        return query select null::integer, null::uuid, null::boolean, name from _full_queue
        where name in (select queue from unnest(tasks)) limit 1;
        if found then
            return;
        end if;
    end if;
    return query select *, null::text from _insert_tasks(tasks);
end $$;
CREATE FUNCTION postrider._enqueue_follow_ups(dead_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform from _insert_tasks(array(
        select (
            _new_id(), (f.on_dead).kind, (f.on_dead).queue, (f.on_dead).max_attempts, (f.on_dead).backoff_base,
            (f.on_dead).backoff_cap, (f.on_dead).jitter, (f.on_dead).timeout, f.payload, null, null, null, null, false,
            f.id, f.correlation_id, coalesce(f.attempt_trace, f.traceparent), null, false, null, null, null, f.origin)::_new_task
        from _finished f where f.id = any(dead_ids)));
end $$;
CREATE FUNCTION postrider._enqueue_one(t postrider._new_task, OUT holder uuid, OUT replaced boolean, OUT full_queue text) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    moment timestamptz := clock_timestamp();
    due timestamptz := greatest(t.scheduled_at, moment);
    problem text := _task_problem(t);
begin
    if problem is not null then
        perform _refuse(problem);
    end if;
    if current_setting('postrider.task_id', true) <> '' then
        t.parent_id := current_setting('postrider.task_id');
        t.correlation_id := coalesce(t.correlation_id, (select correlation_id from _live where id = t.parent_id));
    end if;
    if t.key is not null then
        holder := nullif(_take_key(t.kind, t.key, t.id, t.replaces), t.id);
        if holder is not null then
            replaced := case when t.replaces then _replace_pending(holder, t, moment) else false end;
            return;
        end if;
    end if;
    if t.parent_id is null then
        perform from _full_queue where name = t.queue;
        if found then
            delete from _key where kind = t.kind and key = t.key and task_id = t.id;
            full_queue := t.queue;
            return;
        end if;
    end if;
    if t.ordering_key is not null then
        -- Its key is taken already, so it is no duplicate of itself.
        perform from _insert_tasks(array[t]);
        return;
    end if;
    with task as (
        insert into _live (
            id, kind, queue, payload, key, key_ttl, max_attempts, backoff_base, backoff_cap, jitter, timeout, on_dead,
            created_at, scheduled_at, available_at, expires_at, parent_id, correlation_id, traceparent, tracestate, joins_trace)
        values (
            t.id, t.kind, t.queue, t.payload, t.key, t.key_ttl, t.max_attempts, t.backoff_base, t.backoff_cap, t.jitter,
            t.timeout, t.on_dead, moment, coalesce(t.scheduled_at, moment), due, t.expires_at,
            t.parent_id, t.correlation_id, t.traceparent, t.tracestate, due = moment)
    )
    insert into _outbox (publish_at, deliver_at, dispatch, task_id, queue, traceparent)
    values (greatest(moment, _first_look(due)), due, 1, t.id, t.queue, case when due = moment then t.traceparent end);
    if _may_notify() then
        notify postrider;
    end if;
end $$;
CREATE FUNCTION postrider._event_health() RETURNS TABLE(waiting bigint, stuck bigint, oldest_age double precision, lost_at timestamp with time zone)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET jit TO 'off'
    AS $$
    select count(*), count(*) filter (where failures > 0),
        coalesce(date_part('epoch', now() - min((event).created_at) filter (where not is_repeat)), 0),
        (select noticed_at from _event_loss)
    from _event_outbox
$$;
CREATE FUNCTION postrider._event_problem(e postrider._event, ordering_key text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select case
        when e.topic is null or octet_length(e.topic) not between 1 and 255 then 'topic must be 1 to 255 bytes'
        when octet_length(e.exchange) > 255 then 'exchange must be at most 255 bytes'
        when octet_length(e.routing_key) > 255 then 'routing_key must be at most 255 bytes'
        when octet_length(e.source) not between 1 and 512 then 'source must be 1 to 512 bytes'
        when octet_length(ordering_key) not between 1 and 512 then 'ordering_key must be 1 to 512 bytes'
        when octet_length(e.correlation_id) > 512 then 'correlation_id must be at most 512 bytes'
        when length(e.traceparent) <> 55 or octet_length(e.tracestate) > 512 then 'the trace context is malformed'
    end
$$;
CREATE FUNCTION postrider._events(most integer) RETURNS SETOF json
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET jit TO 'off'
    AS $$
    select json_build_object(
        'id', (event).id, 'topic', (event).topic, 'exchange', (event).exchange, 'ordering_key', ordering_key,
        'created_at', (event).created_at, 'state', state, 'failures', failures, 'error', error, 'published_at', published_at)
    from (
        (select event, ordering_key, case when failures > 0 then 'stuck' else 'waiting' end, failures, error, null::timestamptz
        from _event_outbox order by failures desc, publish_at limit most)
        union all
        (select event, ordering_key, case when was_routed then 'published' else 'unrouted' end, 0, null, published_at
        from _event_log order by published_at desc limit most)
        limit most
    ) e (event, ordering_key, state, failures, error, published_at)
$$;
CREATE FUNCTION postrider._exchange(lease_id uuid, queue_name text, settlements postrider._settlement[], abandoned uuid[], task_ids uuid[], dispatches bigint[], attempt_ids uuid[], admitted boolean[], returned_ids uuid[], returned_dispatches bigint[], return_delay interval, markers timestamp with time zone[], spare_ids uuid[]) RETURNS TABLE(attempt_id uuid, verdict text, task postrider._live, pause double precision)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    worker _worker;
    gated_kinds text[];
    stamp timestamptz;
begin
    -- A repeated call waits for the first, which may still be committing.
    perform pg_advisory_xact_lock(_exchange_lock(lease_id, queue_name));
    if cardinality(abandoned) > 0 then
        perform _end_transactions(abandoned);
    end if;
    if cardinality(settlements) > 0 then
        return query select s.attempt_id, s.verdict, null::_live, null::float8 from _settle(settlements) s;
    end if;
    if cardinality(task_ids) + cardinality(spare_ids) > 0 then
        select * into worker from _worker where id = lease_id;
        if not found then
            return query select unnest(attempt_ids), 'revoked', null::_live, null::float8;
        elsif worker.is_blocked or worker.drained_at is not null or (select paused_at is not null from _queue where name = queue_name) then
            -- The first of repeated calls may have claimed some before the pause.
            return query
            select t.attempt_id, case when claimed.task is null then 'paused' else 'claimed' end, claimed.task, null::float8
            from (
                select * from unnest(task_ids, attempt_ids)
                union all
                select e.* from _handout h, unnest(h.task_ids, h.attempt_ids) e
                where h.lease_id = worker.id and h.queue = queue_name and h.attempt_ids[1] = spare_ids[1]
            ) t (id, attempt_id)
            left join lateral (select l as task from _live l where l.id = t.id and l.attempt_id = t.attempt_id offset 0) claimed on true;
        else
            gated_kinds := array(select kind from _gates_of(queue_name, worker.kinds) g, unnest(worker.kinds) kind
                where g.scope = 'queue' or kind = any(g.kinds));
            if cardinality(gated_kinds) + cardinality(spare_ids) = 0 then
                return query select *, null::float8 from _claim(worker, task_ids, dispatches, attempt_ids, admitted);
            else
                return query select * from _claim_through_gates(
                    worker, queue_name, gated_kinds, task_ids, dispatches, attempt_ids, admitted, spare_ids);
            end if;
        end if;
    end if;
    if cardinality(returned_ids) > 0 then
        perform _hand_back(returned_ids, returned_dispatches, return_delay);
    end if;
    foreach stamp in array markers loop
        perform _pass_marker(queue_name, stamp);
    end loop;
end $$;
CREATE FUNCTION postrider._exchange_lock(lease_id uuid, queue_name text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    select hashtextextended(queue_name || lease_id::text, 0)
$$;
CREATE FUNCTION postrider._expect_namespace(expected text) RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
declare
    actual text := (select namespace from _setting);
begin
    if actual is distinct from expected then
        raise sqlstate 'PR001' using
            message = format('the namespace changed from %s to %s; restart this process', expected, actual);
    end if;
end $$;
CREATE FUNCTION postrider._expect_queue(queue_name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform _refuse(_name_problem('queue', queue_name));
    insert into _queue (name) values (queue_name) on conflict do nothing;
end $$;
CREATE FUNCTION postrider._expiry(row_id tid) RETURNS postrider._ending
    LANGUAGE sql IMMUTABLE
    AS $$
    select (row_id, 'skipped', null, null, 'expired', 'the task expired before it could start', null, null)::_ending
$$;
CREATE FUNCTION postrider._finish(endings postrider._ending[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    keyed_ids uuid[];
    ordered_ids uuid[];
    mourned_ids uuid[];
    shard_ids uuid[];
    dead_ids uuid[];
begin
    with kept as (
        insert into _finished (
            id, state, kind, queue, key, ordering_key, key_ttl, payload, result, parent_id, correlation_id,
            created_at, scheduled_at, available_at, expires_at, finished_at,
            max_attempts, backoff_base, backoff_cap, jitter, timeout, on_dead, dispatch, attempt,
            attempt_id, worker_name, started_at, traceparent, tracestate, attempt_trace, last_error_code, last_error, shard, origin)
        select
            l.id, e.state, l.kind, l.queue, l.key, l.ordering_key, l.key_ttl, l.payload, e.result, l.parent_id, l.correlation_id,
            l.created_at, l.scheduled_at, l.available_at, l.expires_at, moment,
            l.max_attempts, l.backoff_base, l.backoff_cap, l.jitter, l.timeout, l.on_dead, l.dispatch, l.attempt,
            l.attempt_id, l.worker_name, l.started_at, l.traceparent, l.tracestate, e.attempt_trace,
            case when e.error is null then l.last_error_code else e.error_code end, coalesce(e.error, l.last_error), l.shard, l.origin
        from unnest(endings) e join _live l on l.ctid = e.row_id
        where e.state <> 'pending'
        returning id, key is not null and state <> 'dead' as has_key, ordering_key is not null as is_ordered,
            state = 'dead' and (on_dead).kind is not null as has_follow_up, (shard).number is not null as is_shard, state = 'dead' as is_dead
    )
    select array_agg(id) filter (where has_key), array_agg(id) filter (where is_ordered), array_agg(id) filter (where has_follow_up),
        array_agg(id) filter (where is_shard), array_agg(id) filter (where is_dead)
    into keyed_ids, ordered_ids, mourned_ids, shard_ids, dead_ids from kept;
    delete from _live where ctid = any(array(select e.row_id from unnest(endings) e where e.state <> 'pending'));
    if keyed_ids is not null then
        perform _release_keys(keyed_ids);
    end if;
    if ordered_ids is not null then
        perform _end_turns(ordered_ids);
    end if;
    if mourned_ids is not null then
        perform _enqueue_follow_ups(mourned_ids);
    end if;
    if shard_ids is not null then
        perform _report_shards(shard_ids, 1);
    end if;
    if dead_ids is not null then
        perform _announce_deaths(dead_ids);
    end if;
end $$;
CREATE FUNCTION postrider._finished_settings(task uuid) RETURNS json
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select json_build_object(
        'timeout', extract(epoch from timeout), 'backoff_base', extract(epoch from backoff_base),
        'backoff_cap', extract(epoch from backoff_cap), 'key_ttl', extract(epoch from key_ttl),
        'jitter', jitter, 'on_dead', (on_dead).kind)
    from _finished where id = task
$$;
CREATE FUNCTION postrider._fire(steps jsonb) RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    moment timestamptz := clock_timestamp();
    advanced integer;
    runs _run[];
begin
    with step as materialized (
        select step.*
        from jsonb_to_recordset(steps) step (
            name text, revision bigint, next_at timestamptz, window_start timestamptz, waits boolean, replaces boolean, runs jsonb),
        lateral (select from _schedule where name = step.name and revision = step.revision for update skip locked) locked
    ), moved as (
        update _schedule s set
            next_at = step.next_at, window_start = step.window_start, waits = step.waits, revision = s.revision + 1,
            has_run = s.has_run or step.window_start <> s.window_start, problem = null, retry_at = null
        from step where s.name = step.name
    ), replaced as (
        insert into _run_news (run_id, cancels)
        select earlier.id, true from step, lateral (
            select id from _run where schedule = step.name and state = 'running' and cause = 'timetable' offset 0) earlier
        where step.replaces
    ), run as materialized (
        select jsonb_populate_record(null::_run, planned || jsonb_build_object(
            'id', _new_id(), 'created_at', moment, 'cause', 'timetable', 'schedule', step.name)) as run
        from step, jsonb_array_elements(step.runs) planned
    ), skipped as (
        insert into _run (id, created_at, finished_at, instant, state, cause, schedule, reason)
        select (run).id, moment, moment, (run).instant, 'skipped', 'timetable', (run).schedule, (run).reason
        from run where (run).reason is not null
    )
    select (select count(*) from step), array_agg(run) into advanced, runs from run where (run).reason is null;
    perform _start_runs(runs);
    return advanced;
end $$;
CREATE FUNCTION postrider._first_look(deliver_at timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
    select deliver_at - interval '60 seconds'
$$;
CREATE FUNCTION postrider._flight_limit(r postrider._replay) RETURNS integer
    LANGUAGE plpgsql STABLE
    AS $$
declare
    slots bigint := (select min(nullif(_slots(queue), 0)) from unnest(r.queues) queue);
    rivals bigint := (select count(*) from _replay other
        where other.state <> 'finished' and other.state = 'running' and other.id <> r.id and other.waiting > 0
            and other.queues && r.queues);
begin
    return least(r.most_in_flight, greatest(1, coalesce(slots / 2 / (rivals + 1), r.trial), floor(r.pace / 4)));
end $$;
CREATE FUNCTION postrider._flight_lock() RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    select 1886351992::bigint
$$;
CREATE FUNCTION postrider._flow(since timestamp with time zone) RETURNS TABLE(queue text, kind text, finished_arrivals bigint, completed bigint, attempts bigint, failures bigint, first_start_delay double precision[], claim_delay double precision[], run_time double precision[], end_to_end double precision[])
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET work_mem TO '64MB'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    with finished as not materialized (
        select * from _finished where state <> 'dead' and finished_at > since
        union all
        select * from _finished where state = 'dead' and finished_at > since
    ), sample (queue, kind, has_arrived, is_completed, has_failed, planned_at, available_at, started_at, ended_at, end_to_end) as (
        select queue, kind, greatest(created_at, scheduled_at) > since and scheduled_at <= finished_at,
            state in ('succeeded', 'skipped') and attempt_id is not null, false,
            _planned_if_first(attempt, created_at, scheduled_at, available_at), available_at,
            -- Any other last attempt is in _attempt.
            case when state = 'succeeded' then started_at end, finished_at,
            case when state <> 'cancelled' and attempt_id is not null then finished_at - scheduled_at end
        from finished
        union all
        select queue, kind, false, false, outcome in ('retried', 'dead'), planned_at, available_at, started_at, finished_at, null
        from _attempt where finished_at > since
    )
    select queue collate "C", kind collate "C", count(*) filter (where has_arrived), count(*) filter (where is_completed),
        count(started_at), count(*) filter (where has_failed),
        percentile_disc('{0.5, 0.99, 1}'::float8[]) within group (order by date_part('epoch', started_at - planned_at)),
        percentile_disc('{0.5, 0.99, 1}'::float8[]) within group (order by date_part('epoch', started_at - available_at)),
        percentile_disc('{0.5, 0.99, 1}'::float8[]) within group (order by date_part('epoch', ended_at - started_at)),
        percentile_disc('{0.5, 0.99, 1}'::float8[]) within group (order by date_part('epoch', end_to_end))
    from sample group by 1, 2
$$;
CREATE FUNCTION postrider._gates() RETURNS TABLE(scope text, name text, kinds text[], global_concurrency integer, rate double precision, burst integer, paused_at timestamp with time zone, held_until timestamp with time zone, breaker text, dead_holds_key boolean, running bigint, waiting bigint, longest_wait double precision, announce_dead boolean)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    with line as materialized (select queue, kind, count(*) as tasks, min(since) as since from _held group by 1, 2)
    select g.scope, g.name, g.kinds, g.concurrency, g.rate, g.burst, g.paused_at, _held_until(g.id),
        (select state from _breakers() where kind = g.name and g.scope = 'kind'), g.dead_holds_key,
        case when g.concurrency is not null or g.has_breaker then (
            select count(*) from _permit p
            where p.gate_id = g.id and p.attempt_id = (select attempt_id from _live where id = p.task_id)) end,
        coalesce(lines.tasks, 0)::bigint, date_part('epoch', now() - lines.since), g.announces_dead
    from _gate g, lateral (
        select sum(tasks) as tasks, min(since) as since from line
        where kind = any(g.kinds) or g.scope = 'queue' and queue = g.name
    ) lines
    order by g.scope, g.name
$$;
CREATE TABLE postrider._gate (
    id integer NOT NULL,
    scope text NOT NULL,
    name text NOT NULL,
    kinds text[] NOT NULL,
    concurrency integer,
    rate double precision,
    burst integer,
    paused_at timestamp with time zone,
    has_breaker boolean DEFAULT false NOT NULL,
    dead_holds_key boolean DEFAULT false NOT NULL,
    restricts boolean GENERATED ALWAYS AS (((scope = 'limit'::text) OR has_breaker OR (concurrency IS NOT NULL) OR (rate IS NOT NULL) OR (paused_at IS NOT NULL))) STORED,
    announces_dead boolean DEFAULT false NOT NULL,
    CONSTRAINT burst_is_positive CHECK ((burst > 0)),
    CONSTRAINT concurrency_is_bounded CHECK (((concurrency >= 1) AND (concurrency <= 100000))),
    CONSTRAINT rate_is_bounded CHECK (((rate >= (0.00001)::double precision) AND (rate <= ('1000000000'::numeric)::double precision))),
    CONSTRAINT scope_is_known CHECK ((scope = ANY (ARRAY['queue'::text, 'kind'::text, 'limit'::text])))
);
CREATE FUNCTION postrider._gates_of(queue_name text, kind_names text[]) RETURNS SETOF postrider._gate
    LANGUAGE sql STABLE
    AS $$
    select * from _gate where restricts and (kinds && kind_names or scope = 'queue' and name = queue_name)
$$;
CREATE FUNCTION postrider._hand_back(task_ids uuid[], dispatches bigint[], delay interval) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    resent _dispatch[];
begin
    with locked as (
        select row_id from unnest(task_ids, dispatches) t (id, dispatch), lateral (
            select l.ctid as row_id from _live l
            where l.id = t.id and l.dispatch = t.dispatch and l.attempt_id is null
            for update skip locked
        ) pending
    ), raised as (
        update _live l set dispatch = l.dispatch + 1 from locked where l.ctid = locked.row_id
        returning (l.id, l.dispatch, l.queue, greatest(l.available_at, clock_timestamp() + delay), null)::_dispatch as sent
    )
    select array_agg(sent) into resent from raised;
    perform _send(resent || array(
        select waiting.sent from unnest(task_ids, dispatches) t (id, dispatch), lateral (
            select (l.id, l.dispatch, l.queue, greatest(l.available_at, clock_timestamp() + interval '1 second'), null)::_dispatch as sent
            from _live l where l.id = t.id and l.dispatch = t.dispatch and l.attempt_id is null
            offset 0
        ) waiting));
end $$;
CREATE FUNCTION postrider._held_until(gate integer) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
    select nullif(greatest(max(until), now()), now()) from _gate_hold where gate_id = gate
$$;
CREATE FUNCTION postrider._history_of(queue_name text, seconds integer, length interval) RETURNS json
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select json_build_object('slot_seconds', seconds, 'since', now() - length, 'until', recorded_until, 'slots', array(
        select json_build_object(
            'at', at, 'completions_per_second', completed / covered, 'failures_per_second', failed / covered,
            'wait_p50_seconds', wait_p50, 'wait_p99_seconds', wait_p99)
        from _history, least(seconds, date_part('epoch', recorded_until - at)) covered
        where slot_seconds = seconds and queue = queue_name and at >= now() - length order by at))
    from _history_mark where only_row
$$;
CREATE FUNCTION postrider._hold_limits(queue_name text, kind_name text, length interval) RETURNS void
    LANGUAGE sql
    AS $$
    insert into _gate_hold (gate_id, until)
    select id, clock_timestamp() + least(length, '1 hour') from _gates_of(queue_name, array[kind_name])
    order by scope = 'queue' fetch first 1 row with ties
    on conflict do nothing
$$;
CREATE FUNCTION postrider._identity(OUT version integer, OUT namespace text) RETURNS record
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select (select max(version) from _migration), (select namespace from _setting)
$$;
CREATE FUNCTION postrider._insert_tasks(tasks postrider._new_task[]) RETURNS TABLE(place integer, holder uuid, replaced boolean)
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    -- A worker sets this in the task's transaction, so that follow-ups know their parent.
    running uuid := nullif(current_setting('postrider.task_id', true), '');
    inherited text;
    holders uuid[] := array_fill(null::uuid, array[cardinality(tasks)]);
    keyed record;
    t _new_task;
    has_keys boolean := false;
    ordered_ids uuid[];
    dispatches _dispatch[];
begin
    if running is not null then
        inherited := (select correlation_id from _live where id = running);
    end if;
    foreach t in array tasks loop
        has_keys := t.key is not null;
        exit when has_keys;
    end loop;
    if has_keys then
        -- In key order, so that two bulk enqueues cannot deadlock.
        for keyed in
            select n.id, n.kind, n.key, n.replaces, n.ordinality from unnest(tasks) with ordinality n
            where n.key is not null order by n.kind collate "C", n.key collate "C", n.ordinality
        loop
            holders[keyed.ordinality] := nullif(_take_key(keyed.kind, keyed.key, keyed.id, keyed.replaces), keyed.id);
        end loop;
    end if;
    with inserted as (
        insert into _live (
            id, kind, queue, payload, key, key_ttl, max_attempts, backoff_base, backoff_cap, jitter, timeout, on_dead,
            created_at, scheduled_at, available_at, expires_at,
            parent_id, correlation_id, traceparent, tracestate, joins_trace, ordering_key, awaits_turn, shard, origin)
        select
            n.id, n.kind, n.queue, n.payload, n.key, n.key_ttl, n.max_attempts, n.backoff_base, n.backoff_cap,
            n.jitter, n.timeout, n.on_dead,
            moment, coalesce(n.scheduled_at, moment), greatest(n.scheduled_at, moment), n.expires_at,
            coalesce(n.parent_id, running), coalesce(n.correlation_id, inherited), n.traceparent, n.tracestate,
            n.joins_trace and coalesce(n.scheduled_at, moment) <= moment, n.ordering_key, n.ordering_key is not null, n.shard, n.origin
        from unnest(tasks) with ordinality n
        where holders[n.ordinality] is null
        returning id, awaits_turn, (id, dispatch, queue, available_at, case when joins_trace then traceparent end)::_dispatch as sent
    )
    select array_agg(sent) filter (where not awaits_turn), array_agg(id) filter (where awaits_turn)
    into dispatches, ordered_ids from inserted;
    perform _send(dispatches);
    if ordered_ids is not null then
        perform _await_turns(ordered_ids);
    end if;
    if has_keys then
        place := 0;
        foreach t in array tasks loop
            place := place + 1;
            holder := holders[place];
            continue when holder is null;
            replaced := case when t.replaces then _replace_pending(holder, t, moment) else false end;
            return next;
        end loop;
    end if;
end $$;
CREATE FUNCTION postrider._is_blocked(host_name text, address inet) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    select exists (select from _blocked_host where host = lower(host_name) or address <<= network)
$$;
CREATE FUNCTION postrider._is_busy(schedule_name text) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    select (select true from _run where schedule = schedule_name and state = 'running' limit 1) is not null
$$;
CREATE FUNCTION postrider._is_new_declaration(what text, whose text, content text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    insert into _declaration values (what, whose, sha256(convert_to(content, 'UTF8')), clock_timestamp()) on conflict do nothing;
    if not found then
        return false;
    end if;
    delete from _declaration where ctid = any(array(
        select ctid from _declaration where scope = what and name = whose order by first_seen_at desc offset 100));
    return true;
end $$;
CREATE FUNCTION postrider._join_lines(task_ids uuid[], dispatches bigint[], gated_kinds text[], OUT ungated integer[], OUT busy integer[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
begin
    with entry as (
        select t.place::integer, gated.id is not null as is_gated, locked.*
        from unnest(task_ids, dispatches) with ordinality t (id, dispatch, place)
        left join lateral (
            select id from _live
            where id = t.id and dispatch = t.dispatch and attempt_id is null and not awaits_turn and kind = any(gated_kinds)
            offset 0
        ) gated on true
        left join lateral (
            select queue, kind, available_at, id, dispatch, (shard).worker from _live
            where id = gated.id and dispatch = t.dispatch and attempt_id is null for update skip locked
        ) locked on true
    ), held as (
        insert into _held (queue, kind, since, task_id, dispatch, worker)
        select queue, kind, available_at, id, dispatch, worker from entry where id is not null
        on conflict do nothing
    )
    select coalesce(array_agg(place) filter (where not is_gated), '{}'), array_agg(place) filter (where is_gated and id is null)
    into ungated, busy from entry;
end $$;
CREATE FUNCTION postrider._judge(row_id tid, l postrider._live, s postrider._settlement) RETURNS postrider._ending
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    exhausted boolean := l.attempt - l.forgiven >= l.max_attempts;
    unreadable_for interval := moment - coalesce(l.unreadable_since, moment);
    e _ending := (row_id, 'pending', s.report, moment, s.error_code, s.error, null, s.attempt_trace);
begin
    case s.report
        when 'skipped', 'dead', 'cancelled' then
            e.state := s.report;
        when 'failed', 'throttled' then
            e.outcome := case when exhausted then 'dead' else 'retried' end;
            e.state := case when exhausted then 'dead' else 'pending' end;
            e.due := moment + coalesce(s.delay, _backoff(l.attempt - l.forgiven, l.backoff_base, l.backoff_cap, l.jitter));
        when 'lost' then
            e.state := case when exhausted then 'dead' else 'pending' end;
        when 'snoozed' then
            e.due := moment + s.delay;
        when 'released' then
            null;
        when 'unreadable' then
            if unreadable_for >= interval '24 hours' then
                e.outcome := 'dead';
                e.state := 'dead';
            else
                e.outcome := null;
                e.due := moment + least(greatest(unreadable_for / 2, '1 second'), '5 minutes');
            end if;
    end case;
    -- Come back at the expiry rather than after it, so that the task is skipped on time.
    e.due := greatest(moment, least(e.due, l.expires_at));
    return e;
end $$;
CREATE FUNCTION postrider._judge_replay(r postrider._replay) RETURNS postrider._replay
    LANGUAGE plpgsql
    AS $$
declare
    round_size integer := case when r.ramp_from is null then r.trial else 100 end;
begin
    if r.waiting > 0 and r.judged_failed > r.tolerance * greatest(r.judged, round_size) then
        r.state := 'halted';
    elsif (case when r.ramp_from is null then r.trial_left <= 0 and r.flying_ids = '{}' else r.judged >= round_size end) then
        r.ramp_from := coalesce(r.ramp_from, clock_timestamp());
        r.judged := 0;
        r.judged_failed := 0;
    end if;
    return r;
end $$;
CREATE FUNCTION postrider._key_lock(key text) RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
    select hashtext(key) & 63
$$;
CREATE FUNCTION postrider._leave_line(taker text, queue_name text, kind_name text, wanted integer, OUT task_ids uuid[], OUT dispatches bigint[], OUT has_more boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    entry record;
    gone tid[];
begin
    task_ids := '{}';
    dispatches := '{}';
    for entry in
        select ctid, task_id, dispatch from _held
        where queue = queue_name and kind = kind_name and since <= moment and (worker <> taker) is not true
        order by since, task_id limit wanted + 1000
    loop
        perform from _live where id = entry.task_id and dispatch = entry.dispatch and attempt_id is null
            and (expires_at is null or expires_at > moment)
        for update skip locked;
        if found then
            task_ids := task_ids || entry.task_id;
            dispatches := dispatches || entry.dispatch;
        elsif exists (select from _live where id = entry.task_id and dispatch = entry.dispatch and attempt_id is null
            and (expires_at is null or expires_at > moment))
        then
            continue;
        end if;
        gone := gone || entry.ctid;
        exit when cardinality(task_ids) = wanted;
    end loop;
    delete from _held where ctid = any(array(select ctid from _held where ctid = any(gone) for update skip locked));
    has_more := exists (select from _held where queue = queue_name and kind = kind_name and (worker <> taker) is not true);
end $$;
CREATE FUNCTION postrider._lines(queue_name text) RETURNS SETOF text
    LANGUAGE sql STABLE
    AS $$
    with recursive line (kind) as (
        select min(kind) from _held where queue = queue_name
        union all
        select (select min(kind) from _held where queue = queue_name and kind > line.kind) from line where kind is not null
    )
    select kind from line where kind is not null
$$;
CREATE TABLE postrider._relay (
    id uuid NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    clock_ahead interval NOT NULL,
    name text NOT NULL,
    problem text
)
WITH (fillfactor='30');
CREATE FUNCTION postrider._living_relays() RETURNS SETOF postrider._relay
    LANGUAGE sql STABLE
    AS $$
    select * from _relay where seen_at > now() - interval '6 seconds'
$$;
CREATE FUNCTION postrider._lock_dead(task_ids uuid[], died_before timestamp with time zone) RETURNS TABLE(row_id tid, is_expired boolean)
    LANGUAGE plpgsql
    AS $$
begin
    return query select locked.* from unnest(task_ids) t (id), lateral (
        select f.ctid, coalesce(f.expires_at <= clock_timestamp(), false) from _finished f
        -- The || keeps the planner from walking the index of all dead tasks.
        where f.id = t.id and f.state || '' = 'dead' and f.finished_at < died_before
        for update skip locked
    ) locked;
end $$;
CREATE FUNCTION postrider._lock_live(task_ids uuid[], OUT pending tid[], OUT running tid[], OUT busy uuid[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
begin
    select
        coalesce(array_agg(l.row_id) filter (where not l.is_running), '{}'),
        coalesce(array_agg(l.row_id) filter (where l.is_running), '{}'),
        coalesce(array_agg(t.id) filter (where l.row_id is null and (select true from _live where id = t.id)), '{}')
    into pending, running, busy
    from unnest(task_ids) t (id) left join lateral (
        select ctid as row_id, attempt_id is not null as is_running from _live where id = t.id for update skip locked
    ) l on true;
end $$;
CREATE FUNCTION postrider._lock_pending(task_id uuid, task_kind text, task_key text, OUT row_id tid, OUT state text) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    target uuid := task_id;
begin
    if num_nonnulls(task_kind, task_key) <> (case when task_id is null then 2 else 0 end) then
        perform _refuse('name the task by id, or by kind and key');
    end if;
    if target is null then
        target := (select k.task_id from _key k
            where k.kind = task_kind and k.key = task_key and (k.expires_at is null or k.expires_at > clock_timestamp()));
    end if;
    loop
        select l.ctid into row_id from _live l where l.id = target and l.attempt_id is null for update;
        if found then
            state := 'pending';
            return;
        end if;
        -- One statement, so that a task on its way between the tables is seen in one of them.
        state := coalesce(
            (select case when l.attempt_id is null then 'pending' else 'running' end from _live l where l.id = target),
            (select 'finished' from _finished f where f.id = target),
            case when task_id is null and target is not null then 'finished' else 'not_found' end);
        exit when state <> 'pending';
    end loop;
end $$;
CREATE FUNCTION postrider._mark_tasks(marked_by bigint, task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    update _action set tasks = coalesce(tasks, 0) + coalesce(cardinality(task_ids), 0) where id = marked_by;
    if not found then
        perform _refuse('the action has not been recorded');
    end if;
    insert into _task_action (task_id, action_id, at) select unnest(task_ids), marked_by, clock_timestamp()
    on conflict do nothing;
end $$;
CREATE FUNCTION postrider._may_notify() RETURNS boolean
    LANGUAGE sql
    AS $$
    select pg_try_advisory_xact_lock(1886351988, 1)
$$;
CREATE FUNCTION postrider._name_problem(what text, name text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select case when name is null or length(name) not between 1 and 100 or name collate "C" ~ '[^A-Za-z0-9_.:-]'
        then what || ' must be 1 to 100 letters, digits or _ . : -, not ' || coalesce(to_json(left(name, 110))::text, 'null')
    end
$$;
CREATE FUNCTION postrider._new_id() RETURNS uuid
    LANGUAGE plpgsql
    AS $$
declare
    micros bigint := date_part('epoch', clock_timestamp()) * 1000000;
begin
    return lpad(to_hex(micros / 1000), 12, '0')
        || to_hex(x'7000'::integer + micros % 1000 * 4096 / 1000)
        || right(gen_random_uuid()::text, 17);
end $$;
CREATE FUNCTION postrider._next_in_order(moment timestamp with time zone, batch integer) RETURNS tid[]
    LANGUAGE plpgsql
    AS $$
declare
    most_of_a_key constant integer := 50;
    ready_keys text[];
    blocked tid[];
begin
    select array_agg(ordering_key) filter (where head.publish_at <= moment),
        array_agg(row_id) filter (where head.publish_at > moment or nth > most_of_a_key and row_id <> head.ctid)
    into ready_keys, blocked
    from (
        select *, row_number() over (partition by ordering_key) as nth from (
            select ctid as row_id, ordering_key from _event_outbox where ordering_key is not null and publish_at <= moment
            order by publish_at limit batch) oldest
    ) due, lateral (select ctid, publish_at from _event_outbox where ordering_key = due.ordering_key order by place, is_repeat limit 1) head;
    update _event_outbox set publish_at = 'infinity' where ctid = any(blocked);
    ready_keys := array(select distinct unnest(ready_keys));
    return array(select first.row_id from unnest(ready_keys) key, lateral (
        select ctid as row_id from _event_outbox where ordering_key = key order by place, is_repeat
        limit least(batch / greatest(cardinality(ready_keys), 1), most_of_a_key)) first);
end $$;
CREATE FUNCTION postrider._next_marker(queue_name text, queue_is_empty boolean) RETURNS timestamp with time zone
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    moment timestamptz := clock_timestamp();
begin
    update _queue set
        marker_sent_at = moment,
        marker_wait = case when marker_wait is null or queue_is_empty then interval '15 seconds'
            else least(marker_wait * 2, '10 minutes') end
    where name = queue_name
        and moment > marker_read_at + _ticket_grace()
        and (marker_wait is null
            or moment > marker_sent_at + case when queue_is_empty then _ticket_grace() else marker_wait end);
    return case when found then moment end;
end $$;
CREATE FUNCTION postrider._next_place(key text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
declare
    planned bigint := nullif(current_setting('postrider.key_locks', true), '');
begin
    if planned is not null then
        perform pg_advisory_xact_lock(1886351990, lock) from generate_series(0, 63) lock where (planned >> lock) & 1 = 1;
        perform set_config('postrider.key_locks', '', true);
    end if;
    perform pg_advisory_xact_lock(1886351990, _key_lock(key));
    return nextval('_turn_place');
end $$;
CREATE FUNCTION postrider._note_broker_loss(period interval) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    latest timestamptz := (select max(published_at) from _event_log);
begin
    insert into _event_loss as loss (noticed_at, resume_at, resend_after)
    select now(), case when period is not null then now() + interval '30 seconds' end, latest - period where latest is not null
    on conflict (only_row) do update set
        noticed_at = excluded.noticed_at, resume_at = greatest(loss.resume_at, excluded.resume_at),
        resend_after = least(loss.resend_after, excluded.resend_after);
    return found;
end $$;
CREATE TABLE postrider._note (
    task_id uuid NOT NULL,
    attempt_id uuid NOT NULL,
    at timestamp with time zone NOT NULL,
    slot integer NOT NULL,
    text text NOT NULL
);
CREATE FUNCTION postrider._notes(task uuid, attempt uuid) RETURNS SETOF postrider._note
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select * from _note where task_id = task and attempt_id = attempt
$$;
CREATE FUNCTION postrider._nudge(keys text[], queues text[], delay interval) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
begin
    insert into _outbox (publish_at, deliver_at, dispatch, task_id, queue, ordering_key)
    select moment + delay, moment + delay, 0, '00000000-0000-0000-0000-000000000000', min(queue), key
    from unnest(keys, queues) n (key, queue) group by key;
    if found and _may_notify() then
        notify postrider;
    end if;
end $$;
CREATE FUNCTION postrider._old_payload(task uuid, replaced_by bigint) RETURNS jsonb
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select old_payload from _task_action where task_id = task and action_id = replaced_by
$$;
CREATE FUNCTION postrider._open_run(run_id uuid, shard_ids uuid[], follower postrider._new_task) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    perform _refuse('then: ' || _task_problem(follower));
    follower.parent_id := nullif(current_setting('postrider.task_id', true), '');
    follower.correlation_id := coalesce(follower.correlation_id, (select correlation_id from _live where id = follower.parent_id));
    follower.joins_trace := false;
    follower.shard := (run_id, null, null, null, null, null, null, null);
    insert into _run (id, created_at, state, cause, total, task_ids, then_task)
    values (run_id, clock_timestamp(), 'running', 'fan_out', cardinality(shard_ids), shard_ids, follower);
    if cardinality(shard_ids) = 0 then
        insert into _run_news (run_id) values (run_id);
    end if;
end $$;
CREATE FUNCTION postrider._order_lock() RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    select 1886351991::bigint
$$;
CREATE FUNCTION postrider._outbox_backlog() RETURNS TABLE(queue text, depth bigint, oldest_age double precision)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select h.queue, due.depth, date_part('epoch', now() - due.since) from _outbox_heads('-infinity') h, lateral (
        select count(*) as depth, min(deliver_at) as since from _outbox
        where queue = h.queue and publish_at <= now() + interval '1 minute' and deliver_at <= now()
    ) due
    where due.depth > 0
$$;
CREATE FUNCTION postrider._outbox_heads(since timestamp with time zone) RETURNS TABLE(queue text, publish_at timestamp with time zone)
    LANGUAGE sql STABLE
    AS $$
    with recursive head as (
        (select queue, publish_at from _outbox where publish_at >= since order by queue, publish_at limit 1)
        union all
        select next.* from head, lateral (
            select queue, publish_at from _outbox where queue > head.queue and publish_at >= since
            order by queue, publish_at limit 1) next
    )
    table head
$$;
CREATE FUNCTION postrider._pass_gates(queue_name text, kind_name text, task_ids uuid[], attempt_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    g _gate;
    needs_permits boolean;
begin
    for g in select * from _gates_of(queue_name, array[kind_name]) order by id loop
        needs_permits := g.concurrency is not null or g.has_breaker;
        update _gate_state set
            tokens = greatest(tokens - cardinality(task_ids), 0),
            permits = case when needs_permits then permits + cardinality(task_ids) else 0 end
        where gate_id = g.id;
        if needs_permits then
            insert into _permit (gate_id, task_id, attempt_id) select g.id, * from unnest(task_ids, attempt_ids);
        end if;
    end loop;
end $$;
CREATE FUNCTION postrider._pass_marker(queue_name text, stamp timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    update _queue set marker_wait = null where name = queue_name and stamp = marker_sent_at;
    update _queue set drained_until = marker_passed, marker_passed = stamp, marker_read_at = clock_timestamp()
    where name = queue_name and stamp between marker_read_at + _ticket_grace() and marker_sent_at;
end $$;
CREATE FUNCTION postrider._pause_schedule(schedule_name text, is_paused boolean, resume_at timestamp with time zone) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    update _schedule set
        paused_at = case when is_paused then clock_timestamp() end, next_at = resume_at, waits = false, revision = revision + 1
    where name = schedule_name and (paused_at is not null) <> is_paused
$$;
CREATE FUNCTION postrider._paused_kinds() RETURNS SETOF text
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select unnest(kinds) from _gate where paused_at is not null
$$;
CREATE FUNCTION postrider._payload_problem(payload jsonb) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    AS $_$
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
    elsif size > 200 and payload @? 'strict $.**{100} ? (@.type() == "object" || @.type() == "array")' then
        return 'the payload is nested deeper than the limit of 100';
    end if;
    return null;
end $_$;
CREATE FUNCTION postrider._peek_events(OUT has_due boolean, OUT has_history boolean, OUT must_resend boolean) RETURNS record
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select least(
            (select min(publish_at) from _event_outbox where ordering_key is null),
            (select min(publish_at) from _event_outbox where ordering_key is not null), 'infinity') <= now(),
        (select max(published_at) from _event_log) is not null,
        exists (select from _event_loss where only_row and resume_at <= now())
$$;
CREATE FUNCTION postrider._peek_outbox(skipped_queues text[], reach interval, OUT has_due boolean, OUT next_in double precision) RETURNS record
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    moment timestamptz := clock_timestamp();
    since timestamptz := coalesce(moment - reach, '-infinity');
begin
    select coalesce(bool_or(publish_at <= moment), false), date_part('epoch', min(publish_at) filter (where publish_at > moment) - moment)
    into has_due, next_in from _outbox_heads(since) where queue <> all(skipped_queues);
end $$;
CREATE FUNCTION postrider._place_event() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    next_place bigint := case when tg_op = 'UPDATE' then _next_place(new.ordering_key) end;
begin
    update _event_outbox set place = next_place where ctid = new.ctid;
    return null;
end $$;
CREATE FUNCTION postrider._place_turn() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    next_place bigint := case when tg_op = 'UPDATE' then _next_place(new.ordering_key) end;
begin
    update _turn set place = next_place where ctid = new.ctid;
    return null;
end $$;
CREATE FUNCTION postrider._plan_key_locks(keys text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform set_config('postrider.key_locks', (
        coalesce(nullif(current_setting('postrider.key_locks', true), '')::bigint, 0)
        | (select bit_or(1::bigint << _key_lock(key)) from unnest(keys) key))::text, true);
end $$;
CREATE FUNCTION postrider._planned_if_first(attempt integer, created_at timestamp with time zone, scheduled_at timestamp with time zone, available_at timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE
    AS $$
    select case when attempt = 1 and available_at <= greatest(created_at, scheduled_at) then scheduled_at end
$$;
CREATE FUNCTION postrider._prune(retention interval) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    cutoff timestamptz := clock_timestamp() - retention;
    has_more_tasks boolean := _prune_tasks(cutoff, 5000);
    has_more_runs boolean := _prune_runs(cutoff, 5000);
begin
    perform _prune_flow();
    return _prune_operations(cutoff, 5000) or has_more_tasks or has_more_runs;
end $$;
CREATE FUNCTION postrider._prune_events(retention interval) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    batch constant integer := 5000;
    pruned integer;
begin
    delete from _subscription where name = any(array(
        select name from _subscription where removed_at < now() - interval '1 day' order by name for update skip locked));
    delete from _event_loss where only_row and resume_at is null and noticed_at < now() - retention;
    delete from _event_log where ctid = any(array(
        select ctid from _event_log where published_at < now() - retention order by published_at limit batch for update skip locked));
    get diagnostics pruned = row_count;
    return pruned = batch;
end $$;
CREATE FUNCTION postrider._prune_flow() RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    gone integer;
begin
    for gone in delete from _gate_state where ctid = any(array(
        select ctid from _gate_state s where not exists (select from _gate where id = s.gate_id) for update skip locked))
        returning gate_id
    loop
        delete from _permit where gate_id = gone;
    end loop;
    delete from _gate_hold where ctid = any(array(select ctid from _gate_hold where until < now() for update skip locked));
    delete from _handout where ctid = any(array(
        select ctid from _handout h where not exists (select from _worker where id = h.lease_id) for update skip locked));
end $$;
CREATE FUNCTION postrider._prune_operations(cutoff timestamp with time zone, batch integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    forgotten bigint;
begin
    delete from _relay where id = any(array(
        select id from _relay where seen_at < now() - interval '1 day' limit batch for update skip locked));
    delete from _cancel_request where ctid = any(array(
        select c.ctid from _cancel_request c
        where (select l.attempt_id from _live l where l.id = c.task_id) is distinct from c.attempt_id
        limit batch for update skip locked));
    delete from _action where id = any(array(
        select id from _action where at < least(cutoff, now() - interval '400 days') limit batch for update skip locked));
    -- The replay is marked first, so that nobody resumes one whose list is half gone.
    select id into forgotten from _replay
    where state <> 'running' and stepped_at < least(cutoff, now() - interval '7 days')
    order by id limit 1 for update skip locked;
    if not found then
        return false;
    end if;
    update _replay set state = 'finished' where id = forgotten;
    delete from _replay_task where ctid = any(array(select ctid from _replay_task where replay_id = forgotten limit batch));
    if not found then
        delete from _replay where id = forgotten;
    end if;
    return true;
end $$;
CREATE FUNCTION postrider._prune_runs(cutoff timestamp with time zone, batch integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    pruned integer;
begin
    delete from _run where ctid = any(array(
        select ctid from _run where state in ('succeeded', 'cancelled', 'skipped') and finished_at < cutoff
        order by finished_at limit batch for update skip locked));
    get diagnostics pruned = row_count;
    return pruned = batch;
end $$;
CREATE FUNCTION postrider._prune_tasks(cutoff timestamp with time zone, batch integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    task_ids uuid[];
    keys integer;
    uncharged integer;
begin
    with pruned as (
        delete from _finished where ctid = any(array(
            select ctid from _finished where state <> 'dead' and finished_at < cutoff
            order by finished_at limit batch for update skip locked))
        returning id
    )
    select coalesce(array_agg(id), '{}') into task_ids from pruned;
    delete from _attempt where task_id = any(task_ids);
    delete from _note where task_id = any(task_ids);
    delete from _task_action where task_id = any(task_ids);
    -- No attempt limit bounds these, since a task may snooze for ever.
    with pruned as (
        delete from _attempt where ctid = any(array(
            select ctid from _attempt where outcome in ('snoozed', 'released') and finished_at < cutoff
            order by finished_at limit batch for update skip locked))
        returning task_id, id
    ), notes as (
        delete from _note where ctid = any(array(
            select n.row_id from pruned, lateral (
                select ctid as row_id from _note where task_id = pruned.task_id and attempt_id = pruned.id offset 0) n))
    )
    select count(*) into uncharged from pruned;
    delete from _key where ctid = any(array(
        select ctid from _key where expires_at < now() order by expires_at limit batch for update skip locked));
    get diagnostics keys = row_count;
    return batch in (cardinality(task_ids), uncharged, keys);
end $$;
CREATE FUNCTION postrider._publish(e postrider._event, key text, body jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    perform _refuse(_event_problem(e, key));
    e.created_at := clock_timestamp();
    if e.correlation_id is null and current_setting('postrider.task_id', true) <> '' then
        e.correlation_id := (select correlation_id from _live where id = current_setting('postrider.task_id')::uuid);
    end if;
    if key is not null then
        perform _plan_key_locks(array[key]);
    end if;
    insert into _event_outbox (publish_at, bytes, ordering_key, event, payload)
    values (e.created_at, octet_length(body::text), key, e, body);
    perform _announce_events();
end $$;
CREATE FUNCTION postrider._put_back(task_ids uuid[], dispatches bigint[], queues text[], deliver_ats timestamp with time zone[], publish_ats timestamp with time zone[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    insert into _outbox (task_id, dispatch, queue, deliver_at, publish_at)
    select * from unnest(task_ids, dispatches, queues, deliver_ats, publish_ats);
end $$;
CREATE FUNCTION postrider._put_schedule(schedule_name text, new_definition jsonb, new_payload jsonb, first_at timestamp with time zone, first_start timestamp with time zone) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    shards bigint := coalesce((new_definition ->> 'shards')::integer, greatest(jsonb_array_length(new_definition -> 'parameters'), 1));
    bytes bigint := shards * octet_length(new_payload::text);
    was _schedule;
    is_retimed boolean;
begin
    perform _refuse(coalesce(
        _name_problem('a schedule''s name', schedule_name),
        _definition_problem(_definition_in(new_definition -> 'task')),
        case when bytes > 64 * 1048576 then 'the payloads of one run''s shards are larger than the limit of 64 MiB' end));
    insert into _schedule (name, definition, payload, weight, next_at, window_start)
    values (schedule_name, new_definition, new_payload, shards + bytes / 4096, first_at, first_start)
    on conflict do nothing;
    if found then
        return 'added';
    end if;
    select * into was from _schedule where name = schedule_name for update;
    if (was.definition, was.payload::text) = (new_definition, new_payload::text) then
        return 'unchanged';
    end if;
    is_retimed := was.definition -> 'timing' <> new_definition -> 'timing';
    update _schedule set
        definition = new_definition, payload = new_payload, weight = shards + bytes / 4096, revision = revision + 1,
        next_at = case when is_retimed then first_at else next_at end, problem = null, retry_at = null,
        window_start = case when is_retimed and not has_run then first_start else window_start end,
        waits = waits and not is_retimed and definition -> 'overlap' = new_definition -> 'overlap'
    where name = schedule_name;
    return 'changed';
end $$;
CREATE FUNCTION postrider._put_subscription(subscription_name text, new_definition jsonb) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    was _subscription;
begin
    perform _refuse(coalesce(
        _name_problem('a subscription''s name', subscription_name), _definition_problem(_definition_in(new_definition -> 'task'))));
    insert into _subscription (name, definition) values (subscription_name, new_definition) on conflict do nothing;
    if found then
        if (select count(*) from _subscription where removed_at is null) > 200 then
            perform _refuse('a database can have at most 200 subscriptions');
        end if;
        return 'added';
    end if;
    select * into was from _subscription where name = subscription_name for update;
    if was.definition = new_definition and was.removed_at is null then
        return 'unchanged';
    end if;
    update _subscription set definition = new_definition, revision = revision + 1, removed_at = null, problem = null,
        former_kinds = array(
            select distinct kind from unnest(was.former_kinds || (was.definition #>> '{task,kind}')) kind
            where kind <> new_definition #>> '{task,kind}'),
        retired = to_jsonb(array(
            select binding from jsonb_array_elements(_bindings(was.definition) || was.retired) binding
            where binding not in (select jsonb_array_elements(_bindings(new_definition))) limit 200))
    where name = subscription_name;
    return case when was.removed_at is null then 'changed' else 'added' end;
end $$;
CREATE FUNCTION postrider._queues() RETURNS TABLE(name text, bundle integer, paused_at timestamp with time zone, workers bigint, slots bigint, worker_concurrency integer, global_concurrency integer, rate double precision, burst integer, max_backlog integer, is_full boolean, announce_dead boolean)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select q.name, q.bundle, q.paused_at, (select count(*) from _working() w where q.name = any(w.queues)),
        _slots(q.name), q.worker_concurrency, g.concurrency, g.rate, g.burst, q.max_backlog,
        exists (select from _full_queue f where f.name = q.name), g.announces_dead is true
    from _queue q left join _gate g on g.scope = 'queue' and g.name = q.name order by q.name
$$;
CREATE FUNCTION postrider._queues_to_reconcile() RETURNS TABLE(queue text, is_consumed boolean)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select q.name, q.paused_at is null and exists (select from _working() w where q.name = any(w.queues))
    from _queue q
    where (select min(s.arrives_at) from _shipment s where s.queue = q.name) < now() - _ticket_grace()
$$;
CREATE FUNCTION postrider._ramp_length(tasks bigint, rate double precision) RETURNS double precision
    LANGUAGE sql IMMUTABLE
    AS $$
    select least(30, 0.05 * greatest(tasks, 1) / rate)
$$;
CREATE FUNCTION postrider._receive(subscription_name text, messages jsonb, payloads text[], newly_parked integer, retention interval, OUT verdict text, OUT repeats integer, OUT keeps_keys_briefly boolean) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    s _subscription;
    task _definition;
    on_dead _definition;
    key_ttl interval;
    tasks _new_task[];
begin
    -- The lock keeps the batches of two relays apart, and so in order.
    select * into s from _subscription where name = subscription_name and removed_at is null for update;
    task := _definition_in(s.definition -> 'task');
    verdict := case when not found then 'removed' when exists (select from _full_queue where name = task.queue) then 'full' else 'taken' end;
    repeats := 0;
    if verdict <> 'taken' then
        return;
    end if;
    on_dead := _definition_in(s.definition -> 'on_dead');
    key_ttl := s.definition ->> 'key_ttl';
    keeps_keys_briefly := key_ttl < retention;
    tasks := array(
        select (
            _new_id(), task.kind, task.queue, task.max_attempts, task.backoff_base, task.backoff_cap, task.jitter, task.timeout,
            m.payload::jsonb, null, null, _scoped_key(s.name, m.id), case when m.id is not null then key_ttl end, false, null,
            m.correlation_id, _valid_traceparent(m.traceparent), m.tracestate, true, on_dead, _scoped_key(s.name, m.ordering_key),
            null, (s.name, m.id, m.topic, m.source))::_new_task
        from rows from (
            jsonb_to_recordset(messages) as (
                id text, topic text, source text, ordering_key text, correlation_id text, traceparent text, tracestate text),
            unnest(payloads)
        ) m (id, topic, source, ordering_key, correlation_id, traceparent, tracestate, payload)
        where s.former_kinds = '{}' or (
            select true from _key k where k.kind = any(s.former_kinds) and k.key = _scoped_key(s.name, m.id)
                and (k.expires_at < now()) is not true limit 1) is null);
    if cardinality(tasks) > 0 then
        select count(*) into repeats from _insert_tasks(tasks);
    end if;
    repeats := repeats + cardinality(payloads) - cardinality(tasks);
    update _subscription set
        received = received + cardinality(payloads) - repeats, duplicates = duplicates + repeats, parked = parked + newly_parked,
        without_id = without_id + (select count(*) from unnest(tasks) where key is null),
        received_at = clock_timestamp(), publisher_retention = coalesce(retention, publisher_retention)
    where name = s.name;
end $$;
CREATE FUNCTION postrider._reconcile(queue_name text, OUT resent integer, OUT in_doubt boolean, OUT unfinished boolean) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    page constant integer := 200;
    resend_cap constant integer := 10000;
    drained timestamptz := (select drained_until from _queue where name = queue_name);
    shipment record;
    done tid[] := '{}';
    lost _dispatch[] := '{}';
begin
    resent := 0;
    in_doubt := false;
    unfinished := false;
    if not pg_try_advisory_xact_lock(1886351989, hashtext(queue_name)) then
        return;
    end if;
    for shipment in
        select ctid, * from _shipment
        where queue = queue_name and arrives_at < now() - _ticket_grace()
        order by arrives_at limit page
    loop
        if shipment.arrives_at < drained then
            lost := lost || array(select a from _awaited(shipment.task_ids, shipment.dispatches) a);
        else
            in_doubt := exists (select from _awaited(shipment.task_ids, shipment.dispatches));
            exit when in_doubt;
        end if;
        done := done || shipment.ctid;
        exit when cardinality(lost) >= resend_cap;
    end loop;
    delete from _shipment where ctid = any(done);
    perform _send(lost);
    resent := cardinality(lost);
    unfinished := cardinality(done) = page or resent >= resend_cap;
end $$;
CREATE FUNCTION postrider._record_action(who text, what text, particulars jsonb, why text) RETURNS bigint
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    insert into _action (at, actor, database_role, action, detail, reason)
    values (clock_timestamp(), who, session_user, what, jsonb_strip_nulls(particulars), why)
    returning id
$$;
CREATE FUNCTION postrider._record_events(routed text[], unrouted text[], failed text[], errors text[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    moment timestamptz := clock_timestamp();
    keys text[];
begin
    update _event_outbox o set
        failures = least(failures, 1000000) + 1, error = f.error,
        publish_at = moment + _backoff(failures + 1, '1 second', '30 seconds', 0.5)
    from unnest(failed::tid[], errors) f (row_id, error) where o.ctid = f.row_id;
    with sent as (
        delete from _event_outbox where ctid = any((routed || unrouted)::tid[]) returning ctid as row_id, *
    ), logged as (
        insert into _event_log (published_at, place, bytes, was_routed, ordering_key, event, payload)
        select moment, place, bytes, row_id not in (select unnest(unrouted::tid[])), ordering_key, event, payload
        from sent where not is_repeat
    )
    select array_agg(ordering_key) into keys from sent where ordering_key is not null;
    if keys is not null then
        perform _wake_in_order(keys);
    end if;
end $$;
CREATE FUNCTION postrider._record_history() RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    -- An attempt's end shows only once it has committed.
    horizon timestamptz := date_bin('10 seconds', now() - interval '3 seconds', 'epoch');
    mark timestamptz;
    slot timestamptz;
begin
    select greatest(recorded_until, horizon - interval '1 day') into mark from _history_mark
    where only_row and recorded_until < horizon for update skip locked;
    if not found then
        return false;
    end if;
    slot := date_bin('10 seconds', least(
        horizon,
        (select min(finished_at) from _finished where state <> 'dead' and finished_at >= mark),
        (select min(finished_at) from _attempt where finished_at >= mark)), 'epoch');
    if slot < horizon then
        perform _record_short_slot(slot);
        perform _record_long_slot(date_bin('5 minutes', slot, 'epoch'));
    end if;
    mark := least(slot + interval '10 seconds', horizon);
    update _history_mark set recorded_until = mark where only_row;
    delete from _history where slot_seconds = 10 and at < mark - interval '1 hour';
    delete from _history where slot_seconds = 300 and at < mark - interval '1 day';
    return mark < horizon;
end $$;
CREATE FUNCTION postrider._record_long_slot(slot timestamp with time zone) RETURNS void
    LANGUAGE sql
    AS $$
    delete from _history where slot_seconds = 300 and at = slot;
    with short as (select * from _history where slot_seconds = 10 and at >= slot and at < slot + interval '5 minutes')
    insert into _history
    select 300, queue, slot, completed, failed, classes, counts, _wait_percentile(classes, counts, 0.5), _wait_percentile(classes, counts, 0.99)
    from (select queue, sum(completed) as completed, sum(failed) as failed from short group by queue) totals join (
        select queue, array_agg(class) as classes, array_agg(n) as counts from (
            select queue, class, sum(n)::bigint as n from short, unnest(wait_classes, wait_counts) h (class, n) group by 1, 2
        ) by_class group by queue
    ) waits using (queue);
$$;
CREATE FUNCTION postrider._record_outcome(r postrider._run) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into _schedule_outcome (schedule, ended_at) select name, r.finished_at from _schedule where name = r.schedule
    on conflict (schedule) do update set ended_at = excluded.ended_at;
    if r.state = 'succeeded' then
        update _schedule_outcome set succeeded_at = r.finished_at, window_start = r.window_start, window_end = r.instant
        where schedule = r.schedule and (window_end > r.instant) is not true;
    end if;
end $$;
CREATE FUNCTION postrider._record_shipment(queue_name text, transit interval, task_ids uuid[], dispatches bigint[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    insert into _shipment (arrives_at, queue, task_ids, dispatches)
    values (clock_timestamp() + transit, queue_name, task_ids, dispatches);
end $$;
CREATE FUNCTION postrider._record_short_slot(slot timestamp with time zone) RETURNS void
    LANGUAGE sql
    AS $$
    insert into _history
    select 10, queue, slot, completed, failed, classes, counts, _wait_percentile(classes, counts, 0.5), _wait_percentile(classes, counts, 0.99)
    from (
        select queue, sum(completed) as completed, sum(failed) as failed, array_agg(class) as classes, array_agg(n) as counts
        from (
            select queue, _wait_class(started_at - available_at) as class, count(*) as n,
                count(*) filter (where outcome in ('succeeded', 'skipped')) as completed,
                count(*) filter (where outcome in ('retried', 'dead', 'lost')) as failed
            from (
                select queue, state, available_at, started_at from _finished
                where state <> 'dead' and state = 'succeeded' and finished_at >= slot and finished_at < slot + interval '10 seconds'
                union all
                select queue, outcome, available_at, started_at from _attempt
                where finished_at >= slot and finished_at < slot + interval '10 seconds'
            ) ended (queue, outcome, available_at, started_at)
            group by 1, 2
        ) by_class group by queue
    ) by_queue
$$;
CREATE FUNCTION postrider._refuse(problem text) RETURNS void
    LANGUAGE plpgsql STRICT
    AS $$
begin
    raise invalid_parameter_value using message = 'postrider: ' || problem;
end $$;
CREATE FUNCTION postrider._refuse_full(queue_name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    raise sqlstate 'PR429' using message = format('postrider: queue %s is full: its backlog is at its cap', queue_name);
end $$;
CREATE FUNCTION postrider._relay_leaves(relay_id uuid) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    delete from _relay where id = relay_id
$$;
CREATE FUNCTION postrider._relay_lives(relay_id uuid, relay_name text, relays_clock timestamp with time zone, trouble text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    insert into _relay (id, name, seen_at, clock_ahead, problem)
    values (relay_id, relay_name, clock_timestamp(), relays_clock - clock_timestamp(), trouble)
    on conflict (id) do update set seen_at = excluded.seen_at, clock_ahead = excluded.clock_ahead, problem = excluded.problem;
end $$;
CREATE FUNCTION postrider._release_keys(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    with held as (
        select
            (select k.ctid from _key k where k.kind = f.kind and k.key = f.key and k.task_id = f.id) as row_id,
            case when (f.state <> 'cancelled' or (f.origin).id is not null) and f.key_ttl > '0' then f.finished_at + f.key_ttl end as expires_at
        from _finished f where f.id = any(task_ids)
    ), freed as (
        delete from _key k using held where k.ctid = held.row_id and held.expires_at is null
    )
    update _key k set expires_at = held.expires_at from held where k.ctid = held.row_id and held.expires_at is not null;
end $$;
CREATE FUNCTION postrider._remove_schedule(schedule_name text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    delete from _schedule where name = schedule_name;
    if not found then
        return false;
    end if;
    delete from _declaration where scope = 'schedule' and name = schedule_name;
    delete from _schedule_outcome where schedule = schedule_name;
    update _run set state = 'cancelled', finished_at = clock_timestamp() where schedule = schedule_name and state = 'waiting';
    return true;
end $$;
CREATE FUNCTION postrider._remove_subscription(subscription_name text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    delete from _declaration where scope = 'subscription' and name = subscription_name;
    update _subscription set removed_at = now(), revision = revision + 1 where name = subscription_name and removed_at is null;
    return found;
end $$;
CREATE FUNCTION postrider._renew_lease(namespace text, lease_id uuid, workers_clock timestamp with time zone, trouble text, concurrencies integer[], load jsonb) RETURNS json
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    w _worker;
begin
    perform _expect_namespace(namespace);
    update _worker set
        renewed_at = clock_timestamp(), clock_ahead = workers_clock - clock_timestamp(), problem = trouble,
        slots = concurrencies, vitals = load, is_blocked = _is_blocked(host, address)
    where id = lease_id returning * into w;
    return case when found then json_build_object(
        'is_drained', w.drained_at is not null,
        'is_blocked', w.is_blocked,
        'cancelled_attempts', array(select attempt_id from _cancel_request where worker_id = lease_id),
        'queues', (
            select json_object_agg(q.name, json_build_object(
                'is_paused', q.paused_at is not null, 'concurrency', q.worker_concurrency,
                'has_line', (select min(kind) from _held where queue = q.name) is not null))
            from _queue q where q.name = any(w.queues))) end;
end $$;
CREATE FUNCTION postrider._replace_pending(target uuid, t postrider._new_task, moment timestamp with time zone) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    row_id tid;
    old_key text;
    is_reordered boolean;
    dispatches _dispatch[];
begin
    select ctid, ordering_key into row_id, old_key from _live where id = target and attempt_id is null for update;
    if not found then
        return false;
    end if;
    perform _unsend(array[row_id]);
    is_reordered := old_key is distinct from t.ordering_key;
    if is_reordered and old_key is not null then
        delete from _turn where task_id = target;
        perform _nudge(array[old_key], array[t.queue], '0');
    end if;
    update _live set
        queue = t.queue, payload = t.payload, max_attempts = t.max_attempts, backoff_base = t.backoff_base,
        backoff_cap = t.backoff_cap, jitter = t.jitter, timeout = t.timeout, key_ttl = t.key_ttl, on_dead = t.on_dead,
        scheduled_at = coalesce(t.scheduled_at, moment), available_at = greatest(t.scheduled_at, moment),
        expires_at = t.expires_at, correlation_id = coalesce(t.correlation_id, correlation_id),
        traceparent = t.traceparent, tracestate = t.tracestate, joins_trace = false,
        forgiven = attempt, unreadable_since = null, dispatch = dispatch + 1, ordering_key = t.ordering_key,
        awaits_turn = case when is_reordered then t.ordering_key is not null else awaits_turn end
    where id = target
    returning case when not awaits_turn then array[(id, dispatch, queue, available_at, null)::_dispatch] end into dispatches;
    perform _send(dispatches);
    if is_reordered and t.ordering_key is not null then
        perform _await_turns(array[target]);
    end if;
    return true;
end $$;
CREATE FUNCTION postrider._replays(last_id bigint, most integer) RETURNS TABLE(id bigint, state text, started_at timestamp with time zone, actor text, reason text, to_queue text, rate_per_second double precision, total bigint, waiting bigint, replayed bigint, in_flight integer, succeeded bigint, failed bigint, expired bigint, last_error text, is_blocked boolean)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select r.id, r.state, r.began_at, a.actor, a.reason, r.to_queue, r.rate,
        r.total, r.waiting, r.replayed, cardinality(r.flying_ids), r.succeeded, r.failed, r.expired, r.last_error,
        r.state = 'running' and (not exists (select from _living_relays())
            or exists (select from unnest(r.queues) queue where queue is not null and _slots(queue) = 0))
    from _replay r left join _action a on a.id = r.id
    where r.id <= last_id order by r.id desc limit most
$$;
CREATE FUNCTION postrider._report_shards(task_ids uuid[], sign integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into _run_news (run_id, succeeded, dead, cancelled)
    select run_id, sign * count(*) filter (where outcome = 'succeeded'), sign * count(*) filter (where outcome = 'dead'),
        sign * count(*) filter (where outcome = 'cancelled')
    from (
        select (shard).run_id,
            case when state <> 'skipped' then state
                when last_error_code in ('expired', 'worker_gone') then 'cancelled' else 'succeeded' end
        from _finished where id = any(task_ids) and (shard).number is not null
    ) shards (run_id, outcome)
    group by run_id;
end $$;
CREATE FUNCTION postrider._republish(INOUT after timestamp with time zone, until timestamp with time zone, only_topic text, OUT events integer) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    page_end timestamptz := (
        select published_at from _event_log where published_at > after and published_at <= until
        order by published_at offset 10000 limit 1);
begin
    insert into _event_outbox (publish_at, place, bytes, is_repeat, ordering_key, event, payload)
    select clock_timestamp(), place, bytes, true, ordering_key, event, payload from _event_log
    where published_at > after and published_at <= coalesce(page_end, until) and (only_topic is null or (event).topic = only_topic)
    order by published_at;
    get diagnostics events = row_count;
    after := page_end;
    if after is null and only_topic is null then
        delete from _event_loss where only_row and resume_at is null and noticed_at <= until;
    end if;
    perform _announce_events();
end $$;
CREATE FUNCTION postrider._request_cancels(row_ids tid[]) RETURNS void
    LANGUAGE sql
    AS $$
    insert into _cancel_request (worker_id, attempt_id, task_id)
    select worker_id, attempt_id, id from _live where ctid = any(row_ids)
    on conflict do nothing
$$;
CREATE FUNCTION postrider._request_runs(schedule_name text, why text, starts timestamp with time zone[], ends timestamp with time zone[], worker_name text) RETURNS uuid[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    task _definition;
    ids uuid[];
begin
    select (_definition_in(definition -> 'task')).* into task from _schedule where name = schedule_name for update;
    if not found then
        return null;
    elsif worker_name is not null and worker_name <> all(_workers_for(task)) then
        raise sqlstate 'PR409' using message = format(
            'no live worker named %s takes %s from queue %s; see `postrider workers list`', to_json(worker_name), task.kind, task.queue);
    end if;
    with requested as (
        insert into _run (id, created_at, window_start, instant, state, cause, schedule, worker)
        select _new_id(), clock_timestamp(), w.*, 'waiting', why, schedule_name, worker_name from unnest(starts, ends) w
        returning id
    )
    select coalesce(array_agg(id), '{}') into ids from requested;
    perform _start_waiting_runs(schedule_name);
    return ids;
end $$;
CREATE FUNCTION postrider._requeue(endings postrider._ending[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    dispatches _dispatch[];
begin
    with pending as (
        update _live l set
            attempt_id = null, worker_id = null, worker_name = null, started_at = null,
            attempt = l.attempt - case when e.outcome in ('retried', 'lost') then 0 else 1 end,
            losses = case e.outcome when 'lost' then l.losses + 1 when 'retried' then 0 else l.losses end,
            unreadable_since = case when e.outcome is null then coalesce(l.unreadable_since, clock_timestamp()) end,
            available_at = e.due, dispatch = l.dispatch + 1, joins_trace = false,
            attempt_trace = coalesce(e.attempt_trace, l.attempt_trace),
            last_error_code = case when e.error is null then l.last_error_code else e.error_code end,
            last_error = coalesce(e.error, l.last_error)
        from unnest(endings) e
        where l.ctid = e.row_id and e.state = 'pending'
        returning (l.id, l.dispatch, l.queue, l.available_at, null)::_dispatch as sent
    )
    select array_agg(sent) into dispatches from pending;
    perform _send(dispatches);
end $$;
CREATE FUNCTION postrider._reschedule_locked(row_ids tid[], planned timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    due timestamptz := greatest(planned, clock_timestamp());
    dispatches _dispatch[];
begin
    perform _unsend(row_ids);
    -- A task that has been tried keeps its first planned time, so that its lateness still shows.
    with moved as (
        update _live l set
            scheduled_at = case when l.attempt = 0 then due else least(l.scheduled_at, due) end,
            available_at = due, dispatch = l.dispatch + 1, joins_trace = false
        where l.ctid = any(row_ids)
        returning (l.id, l.dispatch, l.queue, l.available_at, null)::_dispatch as sent, l.awaits_turn
    )
    select array_agg(sent) into dispatches from moved where not awaits_turn;
    perform _send(dispatches);
end $$;
CREATE FUNCTION postrider._reschedule_tasks(action_id bigint, task_ids uuid[], planned timestamp with time zone, OUT changed integer, OUT busy uuid[]) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    locked record := _lock_live(task_ids);
begin
    perform _refuse(_time_problem('the time', planned));
    perform _mark_tasks(action_id, array(select id from _live where ctid = any(locked.pending)));
    perform _reschedule_locked(locked.pending, planned);
    changed := cardinality(locked.pending);
    busy := locked.busy;
end $$;
CREATE FUNCTION postrider._rescue(since timestamp with time zone, OUT queues text[], OUT kinds text[], OUT unfinished boolean) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    page constant integer := 1000;
    moment timestamptz := clock_timestamp();
    lost _settlement[];
    busy integer;
begin
    lost := array(
        select (l.id, l.attempt_id, 'lost', null, 'lost',
            format(case when w.lease is null then 'worker %s stopped renewing its lease'
                else 'worker %s did not end the attempt at its timeout' end, l.worker_name),
            null, null)::_settlement
        from _live l left join lateral (select lease from _worker where id = l.worker_id offset 0) w on true
        where l.scheduled_at <= moment and l.attempt_id is not null
            and (w.lease is null or greatest(l.started_at + l.timeout, since) + w.lease < moment)
        limit page);
    unfinished := false;
    if cardinality(lost) > 0 then
        perform _end_transactions(array(select attempt_id from unnest(lost)));
        select count(*) into busy from _settle(lost);
        select array_agg(a.queue), array_agg(a.kind) into queues, kinds
        from unnest(lost) s, lateral (select * from _attempt where id = s.attempt_id offset 0) a
        where a.outcome = 'lost' and a.finished_at >= moment;
        unfinished := busy > 0 or cardinality(lost) = page;
    end if;
end $$;
CREATE FUNCTION postrider._resend_after_loss() RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    page record;
    cursor_at timestamptz;
begin
    if not pg_try_advisory_xact_lock(_flight_lock()) then
        return 0;
    end if;
    select resend_after into cursor_at from _event_loss where only_row and resume_at <= now() for update;
    if not found then
        return 0;
    end if;
    page := _republish(cursor_at, 'infinity', null);
    update _event_loss set resend_after = page.after where only_row;
    delete from _event_loss where only_row and resend_after is null;
    return page.events;
end $$;
CREATE FUNCTION postrider._resume_replay(replay bigint, new_rate double precision, new_most_in_flight integer, new_trial integer, new_tolerance double precision) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    was text := (select state from _replay where id = replay for update);
begin
    update _replay set
        state = 'running', rate = coalesce(new_rate, rate), most_in_flight = coalesce(new_most_in_flight, most_in_flight),
        trial = coalesce(new_trial, trial), tolerance = coalesce(new_tolerance, tolerance),
        trial_left = coalesce(new_trial, trial), ramp_from = null, judged = 0, judged_failed = 0,
        allowance = 1, stepped_at = clock_timestamp()
    where id = replay and state in ('stopped', 'halted');
    return was;
end $$;
CREATE FUNCTION postrider._revive(row_ids tid[], to_queue text, new_payload jsonb, OUT ids uuid[], OUT attempts integer[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    dispatches _dispatch[];
    ordered_ids uuid[];
begin
    perform _report_shards(array(select id from _finished where ctid = any(row_ids) and (shard).number is not null), -1);
    with dead as (
        delete from _finished where ctid = any(row_ids) returning *
    ), revived as (
        insert into _live (
            id, kind, queue, payload, key, key_ttl, max_attempts, backoff_base, backoff_cap, jitter, timeout, on_dead,
            created_at, scheduled_at, available_at, expires_at, dispatch, attempt, forgiven, ordering_key, awaits_turn,
            parent_id, correlation_id, traceparent, tracestate, attempt_trace, last_error_code, last_error, shard, origin)
        select
            id, kind, coalesce(to_queue, queue), coalesce(new_payload, payload), key, key_ttl,
            max_attempts, backoff_base, backoff_cap, jitter, timeout, on_dead,
            created_at, least(scheduled_at, moment), moment, expires_at, dispatch + 1, attempt, attempt,
            ordering_key, ordering_key is not null,
            parent_id, correlation_id, traceparent, tracestate, attempt_trace, last_error_code, last_error, shard, origin
        from dead
        returning id, attempt, awaits_turn, created_at, (id, dispatch, queue, available_at, null)::_dispatch as sent
    )
    select coalesce(array_agg(id), '{}'), coalesce(array_agg(attempt), '{}'), array_agg(sent) filter (where not awaits_turn),
        array_agg(id order by created_at, id) filter (where awaits_turn)
    into ids, attempts, dispatches, ordered_ids from revived;
    perform _send(dispatches);
    if ordered_ids is not null then
        perform _await_turns(ordered_ids);
    end if;
end $$;
CREATE FUNCTION postrider._revoke_leases(INOUT since timestamp with time zone, INOUT last_seen timestamp with time zone, max_gap interval, OUT revoked text[]) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    moment timestamptz := clock_timestamp();
    exchanges bigint[];
begin
    if last_seen is null or moment - last_seen not between '0' and max_gap then
        since := moment;
    end if;
    last_seen := moment;
    with silent as (
        delete from _worker where id = any(array(
            select id from _worker where greatest(renewed_at, since) + lease < moment for update skip locked))
        returning id, name, queues
    )
    select array(select name from silent), array(select _exchange_lock(id, unnest(queues)) from silent) into revoked, exchanges;
    -- A worker that froze in the middle of an exchange would keep its gates locked.
    if cardinality(exchanges) > 0 then
        perform _end_backends(array(
            select pid from pg_locks
            where locktype = 'advisory' and objsubid = 1 and (classid::bigint << 32 | objid::bigint) = any(exchanges)));
    end if;
end $$;
CREATE FUNCTION postrider._run_report(r postrider._run) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    select jsonb_build_object(
        'id', r.id, 'schedule', r.schedule, 'cause', r.cause, 'state', r.state, 'reason', r.reason, 'worker', r.worker,
        'instant', r.instant, 'window_start', r.window_start, 'window_end', case when r.window_start is not null then r.instant end,
        'created_at', r.created_at, 'finished_at', r.finished_at,
        'total', r.total, 'succeeded', r.succeeded, 'dead', r.dead, 'cancelled', r.cancelled, 'then_id', r.then_id)
$$;
CREATE FUNCTION postrider._run_with_tasks(run_id uuid, first_shard integer, most integer) RETURNS SETOF jsonb
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select _run_report(r) || jsonb_build_object('task_ids', task_ids[first_shard + 1:first_shard + most]) from _run r where id = run_id
$$;
CREATE FUNCTION postrider._runs(schedule_name text, after_id uuid, most integer) RETURNS SETOF jsonb
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    last_id uuid := coalesce(after_id, 'ffffffff-ffff-ffff-ffff-ffffffffffff');
    last_instant timestamptz := case when after_id is null then 'infinity' else (select instant from _run where id = after_id) end;
begin
    if schedule_name is null then
        return query select _run_report(r) from _run r where id < last_id order by id desc limit most;
    else
        return query select _run_report(r) from _run r where schedule = schedule_name and (instant, id) < (last_instant, last_id)
        order by instant desc, id desc limit most;
    end if;
end $$;
CREATE FUNCTION postrider._schedule_health() RETURNS TABLE(name text, succeeded_at timestamp with time zone, window_start timestamp with time zone, window_end timestamp with time zone, overdue double precision)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select s.name, o.succeeded_at, o.window_start, o.window_end,
        case when s.paused_at is not null then 0 else greatest(date_part('epoch', now() - least(s.next_at, (
            select min(instant) from _run
            where schedule = s.name and instant > coalesce(o.window_end, '-infinity') and cause = 'timetable'))), 0) end
    from _schedule s left join _schedule_outcome o on o.schedule = s.name
$$;
CREATE FUNCTION postrider._schedule_payload(schedule_name text) RETURNS jsonb
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select payload from _schedule where name = schedule_name
$$;
CREATE FUNCTION postrider._schedules(first_name text, most integer, overdue_by interval) RETURNS SETOF jsonb
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    with health as (
        select h.*, s.problem from _schedule_health() h join _schedule s using (name) where h.name >= first_name
    )
    select jsonb_build_object(
        'name', s.name, 'definition', s.definition, 'next_at', s.next_at, 'waits', s.waits, 'paused_at', s.paused_at,
        'problem', s.problem, 'overdue_seconds', h.overdue,
        'last_success', case when h.succeeded_at is not null then
            jsonb_build_object('at', h.succeeded_at, 'window_start', h.window_start, 'window_end', h.window_end) end,
        'last_run', (select _run_report(r) from _run r where r.schedule = s.name order by instant desc, id desc limit 1))
    from (
        select * from health where overdue_by is null or problem is not null or overdue > date_part('epoch', overdue_by)
        order by case when overdue_by is not null then overdue end desc, name limit most
    ) h, lateral (select * from _schedule where name = h.name offset 0) s
$$;
CREATE FUNCTION postrider._scoped_key(subscription_name text, key text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select subscription_name || '/'
        || case when octet_length(key) <= 400 then key else encode(sha256(convert_to(key, 'UTF8')), 'hex') end
$$;
CREATE FUNCTION postrider._send(dispatches postrider._dispatch[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
begin
    insert into _outbox (publish_at, deliver_at, dispatch, task_id, queue, traceparent)
    select greatest(moment, _first_look(d.deliver_at)), greatest(moment, d.deliver_at), d.dispatch, d.task_id,
        d.queue, d.traceparent
    from unnest(dispatches) d;
    if found and _may_notify() then
        notify postrider;
    end if;
end $$;
CREATE FUNCTION postrider._send_more(r postrider._replay, elapsed double precision, new_payload jsonb) RETURNS postrider._replay
    LANGUAGE plpgsql
    AS $$
declare
    ramp double precision := date_part('epoch', clock_timestamp() - r.ramp_from) / _ramp_length(r.total, r.rate);
    rate double precision := r.rate * coalesce(case when ramp < 1 then 0.1 + 0.9 * greatest(ramp, 0) end, 1);
    wanted integer;
    task_ids uuid[];
    locked record;
    revived record;
begin
    -- At most a tenth of a second that was lost is made up for, so there is never a burst.
    r.allowance := least(r.allowance + rate * elapsed, 1 + rate / 10);
    wanted := least(floor(r.allowance), _flight_limit(r) - cardinality(r.flying_ids),
        case when r.ramp_from is null then r.trial_left end);
    if wanted < 1 then
        return r;
    end if;
    with taken as (
        delete from _replay_task
        where replay_id = r.id and place between r.total - r.waiting + 1 and r.total - r.waiting + wanted
        returning task_id
    )
    select coalesce(array_agg(task_id), '{}') into task_ids from taken;
    select array_agg(row_id) filter (where not is_expired) as row_ids, count(*) filter (where is_expired) as expired
    into locked from _lock_dead(task_ids, r.began_at);
    if new_payload is not null then
        insert into _task_action (task_id, action_id, at, old_payload)
        select id, r.id, clock_timestamp(), payload from _finished where ctid = any(locked.row_ids);
    end if;
    revived := _revive(locked.row_ids, r.to_queue, new_payload);
    perform _mark_tasks(r.id, revived.ids);
    r.waiting := r.waiting - cardinality(task_ids);
    r.expired := r.expired + locked.expired;
    r.replayed := r.replayed + cardinality(revived.ids);
    r.allowance := r.allowance - cardinality(revived.ids);
    r.trial_left := greatest(r.trial_left - cardinality(revived.ids), 0);
    r.flying_ids := r.flying_ids || revived.ids;
    r.flying_attempts := r.flying_attempts || revived.attempts;
    return r;
end $$;
CREATE FUNCTION postrider._set_blocked(host_name text, is_network boolean, is_blocked boolean) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    spelling text := case when is_network then abbrev(network(host_name::inet)::inet) else lower(host_name) end;
begin
    if is_blocked then
        insert into _blocked_host values (spelling, case when is_network then spelling::inet end, now()) on conflict do nothing;
    else
        delete from _blocked_host where host = spelling;
    end if;
    return found;
end $$;
CREATE FUNCTION postrider._set_drained(worker_name text, is_drained boolean) RETURNS bigint
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    with changed as (
        update _worker set drained_at = case when is_drained then coalesce(drained_at, now()) end where name = worker_name
        returning id)
    select count(*) from changed
$$;
CREATE FUNCTION postrider._set_gate(gate_scope text, gate_name text, changes jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    was _gate;
    g _gate;
begin
    perform _refuse(_name_problem(gate_scope, gate_name));
    insert into _gate (scope, name, kinds)
    values (gate_scope, gate_name, case when gate_scope = 'kind' then array[gate_name] else '{}' end)
    on conflict (scope, name) do update set name = excluded.name returning * into was;
    g := jsonb_populate_record(was, changes);
    if g.burst is not null and g.rate is null then
        perform _refuse('a burst needs a rate');
    elsif gate_scope = 'limit' and g.kinds = '{}' and was.kinds = '{}' then
        perform _refuse(format('there is no limit named %s; to make one, name its kinds', gate_name));
    end if;
    update _gate set
        kinds = g.kinds, concurrency = g.concurrency, rate = g.rate, burst = g.burst, has_breaker = g.has_breaker,
        dead_holds_key = g.dead_holds_key, announces_dead = g.announces_dead,
        paused_at = case when g.paused_at is not null then coalesce(was.paused_at, now()) end
    where id = g.id returning * into g;
    if changes -> 'paused_at' = 'null' then
        delete from _gate_hold where gate_id = g.id;
    end if;
    if not (g.restricts or g.dead_holds_key or g.announces_dead) or gate_scope = 'limit' and g.kinds = '{}' then
        delete from _gate where id = g.id;
        return;
    end if;
    -- Tasks that are running already count against a new limit.
    if g.concurrency is not null and (was.concurrency is null or g.kinds <> was.kinds) then
        insert into _permit (gate_id, attempt_id, task_id)
        select g.id, attempt_id, id from _live
        where scheduled_at <= now() and attempt_id is not null and (kind = any(g.kinds) or gate_scope = 'queue' and queue = gate_name)
        on conflict do nothing;
    end if;
    insert into _gate_state (gate_id) values (g.id) on conflict do nothing;
    update _gate_state set permits = (select count(*) from _permit where gate_id = g.id) where gate_id = g.id;
    if g.has_breaker <> was.has_breaker or changes -> 'paused_at' = 'null' then
        update _gate_state set breaker = default where gate_id = g.id;
    end if;
end $$;
CREATE FUNCTION postrider._set_paused(queue_name text, is_paused boolean) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    perform _expect_queue(queue_name);
    update _queue set paused_at = case when is_paused then coalesce(paused_at, clock_timestamp()) end
    where name = queue_name;
end $$;
CREATE FUNCTION postrider._set_queue(queue_name text, changes jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    perform _expect_queue(queue_name);
    update _queue q set (bundle, worker_concurrency, max_backlog) = (
        select coalesce(bundle, 1), worker_concurrency, max_backlog from jsonb_populate_record(q, changes))
    where name = queue_name;
    if changes ? 'max_backlog' then
        perform _enforce_caps();
    end if;
end $$;
CREATE FUNCTION postrider._settle(settlements postrider._settlement[]) RETURNS TABLE(attempt_id uuid, verdict text)
    LANGUAGE plpgsql
    AS $$
declare
    endings _ending[];
    all_succeeded boolean;
begin
    select array_agg(locked.ending), bool_and(s.report = 'succeeded') into endings, all_succeeded
    from unnest(settlements) s, lateral (
        select case when s.report = 'succeeded'
            then (l.ctid, 'succeeded', 'succeeded', null, null, null, s.result, s.attempt_trace)::_ending
            else _judge(l.ctid, l, s)
        end as ending
        from _live l where l.id = s.task_id and l.attempt_id = s.attempt_id
        for update skip locked
    ) locked;
    if not all_succeeded then
        -- An attempt may end before its worker hears of a cancel. Requests are made under the
        -- row's lock, so only a statement after the one above is sure to see them all.
        endings := array(
            select case when e.state = 'pending' and (select true from _live l, lateral (
                    select from _cancel_request c where c.worker_id = l.worker_id and c.attempt_id = l.attempt_id offset 0
                ) request where l.ctid = e.row_id)
                then (e.row_id, 'cancelled', e.outcome, null, e.error_code, e.error, null, e.attempt_trace)::_ending
                else e end
            from unnest(endings) e);
        perform _hold_limits(l.queue, l.kind, max(s.delay))
        from unnest(settlements) s, lateral (select * from _live t where t.id = s.task_id and t.attempt_id = s.attempt_id offset 0) l
        where s.report = 'throttled' group by l.queue, l.kind;
        insert into _attempt (
            id, task_id, number, outcome, kind, queue, worker_name, error_code, error, attempt_trace,
            planned_at, available_at, started_at, finished_at)
        select
            l.attempt_id, l.id, l.attempt, e.outcome, l.kind, l.queue, l.worker_name, e.error_code, e.error, e.attempt_trace,
            _planned_if_first(l.attempt, l.created_at, l.scheduled_at, l.available_at),
            l.available_at, l.started_at, clock_timestamp()
        from unnest(endings) e join _live l on l.ctid = e.row_id
        where e.outcome <> 'succeeded';
        perform _requeue(endings);
    end if;
    if endings is not null then
        perform _finish(endings);
    end if;
    if coalesce(cardinality(endings), 0) < cardinality(settlements) then
        return query
        select * from (
            select s.attempt_id, coalesce(
                (select 'busy' from _live l where l.id = s.task_id and l.attempt_id = s.attempt_id),
                (select 'lost' from _attempt a where a.id = s.attempt_id and a.outcome = 'lost' and s.report <> 'lost'))
            from unnest(settlements) s
        ) unsettled (attempt_id, verdict)
        where unsettled.verdict is not null;
    end if;
end $$;
CREATE FUNCTION postrider._settle_in_test(settlement postrider._settlement, is_abandoned boolean) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'postrider', 'pg_temp'
    AS $$
begin
    if is_abandoned then
        perform _end_transactions(array[settlement.attempt_id]);
    end if;
    perform from _live where id = settlement.task_id for update;
    perform _settle(array[settlement]);
    return (select json_build_object('state', state, 'result', result, 'retry_in', case when state = 'pending'
        then coalesce(date_part('epoch', settlement.delay), greatest(0, date_part('epoch', available_at - clock_timestamp()))) end)
        from tasks where id = settlement.task_id);
end $$;
CREATE TABLE postrider._gate_state (
    gate_id integer NOT NULL,
    tokens double precision DEFAULT 'Infinity'::double precision NOT NULL,
    tokens_at timestamp with time zone DEFAULT now() NOT NULL,
    permits integer DEFAULT 0 NOT NULL,
    breaker postrider._breaker DEFAULT ROW('closed'::text, (0)::numeric, (0)::numeric, NULL::timestamp with time zone, NULL::interval, NULL::integer) NOT NULL,
    waiter text,
    waiter_since timestamp with time zone,
    waiter_asked_at timestamp with time zone
)
WITH (fillfactor='10');
CREATE FUNCTION postrider._share_permits(INOUT s postrider._gate_state, INOUT room integer, line text) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    patience constant interval := '250 ms';
begin
    if s.waiter_asked_at < moment - patience or room > 0 and s.waiter = line then
        s.waiter := null;
    end if;
    if room <= 0 and s.waiter is null then
        s.waiter := line;
        s.waiter_since := moment;
    end if;
    if s.waiter = line then
        s.waiter_asked_at := moment;
    elsif s.waiter is not null and s.waiter_since < moment - patience then
        room := 0;
    end if;
end $$;
CREATE FUNCTION postrider._shelve_schedule(schedule_name text, read_revision bigint, trouble text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    update _schedule set problem = trouble, retry_at = clock_timestamp() + interval '30 seconds'
    where name = (select name from _schedule where name = schedule_name and revision = read_revision for update skip locked)
$$;
CREATE FUNCTION postrider._skip_expired() RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    batch constant integer := 5000;
    moment timestamptz := clock_timestamp();
    row_ids tid[] := array(
        select ctid from _live where expires_at <= moment and attempt_id is null
        order by expires_at limit batch for update skip locked);
begin
    if cardinality(row_ids) > 0 then
        perform _unsend(row_ids);
        perform _finish(array(select _expiry(row_id) from unnest(row_ids) row_id));
    end if;
    return cardinality(row_ids) = batch;
end $$;
CREATE FUNCTION postrider._slots(queue_name text) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    select coalesce(sum(w.slots[array_position(w.queues, queue_name)]), 0) from _working() w
$$;
CREATE FUNCTION postrider._stalled_keys(max_wait interval) RETURNS SETOF json
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET jit TO 'off'
    AS $$
    select json_build_object('key', k.key, 'waiting', (select count(*) - 1 from _turn where ordering_key = k.key), 'first', (
        select json_build_object('id', id, 'kind', kind, 'queue', queue, 'state', state, 'attempt', attempt)
        from tasks where id = (select task_id from _turn where ordering_key = k.key order by place limit 1)))
    from (
        (select ordering_key from _finished f
        where state = 'dead' and ordering_key is not null and exists (select from _turn where task_id = f.id)
        order by finished_at limit 5)
        union
        (select ordering_key from _live where awaits_turn and available_at < now() - max_wait
        group by 1 order by count(*) desc limit 3)
    ) k (key)
    where exists (select from _turn)
    order by k.key
$$;
CREATE FUNCTION postrider._start_in_test(attempt_id uuid, only_task uuid, attempt_number integer, queues text[], kinds text[]) RETURNS SETOF postrider._live
    LANGUAGE plpgsql
    SET search_path TO 'postrider', 'pg_temp'
    AS $$
declare
    next record;
begin
    if exists (select from _living_relays()) then
        perform _refuse('a relay serves this database, and a test worker would start its tasks early; give each test its own');
    end if;
    loop
        perform _tend_runs();
        perform _call_turns(array(select ordering_key from _live where awaits_turn));
        select l.ctid as row_id, l.expires_at <= greatest(l.available_at, clock_timestamp()) as has_expired into next from _live l
        where l.attempt_id is null and coalesce(l.id = only_task, l.queue = any(queues) and l.kind = any(kinds) and not l.awaits_turn)
        order by l.available_at, l.id limit 1 for update skip locked;
        exit when next.has_expired is not true;
        perform _finish(array[_expiry(next.row_id)]);
    end loop;
    return query
    update _live l set
        attempt_id = _start_in_test.attempt_id, attempt = coalesce(attempt_number, l.attempt + 1), awaits_turn = false,
        worker_id = _start_in_test.attempt_id, worker_name = 'test', started_at = clock_timestamp(),
        available_at = least(l.available_at, clock_timestamp())
    where l.ctid = next.row_id returning l.*;
end $$;
CREATE FUNCTION postrider._start_replay(action_id bigint, task_ids uuid[], died_before timestamp with time zone, to_queue text, new_payload jsonb, rate double precision, most_in_flight integer, trial integer, tolerance double precision) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    r _replay;
begin
    perform _refuse(coalesce(
        case when to_queue is not null then _name_problem('queue', to_queue) end,
        case when new_payload is not null and cardinality(task_ids) <> 1 then 'a new payload needs exactly one dead task' end,
        _payload_problem(new_payload)));
    insert into _replay_task (replay_id, place, task_id)
    select action_id, t.place, t.id from unnest(task_ids) with ordinality t (id, place);
    insert into _replay (
        id, state, began_at, to_queue, rate, most_in_flight, trial, tolerance, total, waiting, trial_left,
        allowance, stepped_at, queues)
    values (
        action_id, 'running', died_before, to_queue, rate, most_in_flight, trial, tolerance,
        cardinality(task_ids), cardinality(task_ids), trial, 1 + rate / 10, clock_timestamp(),
        case when to_queue is not null then array[to_queue] else array(
            select distinct (select f.queue from _finished f where f.id = t.id) from unnest(task_ids) t (id)) end)
    returning * into r;
    perform _step_replay(r, new_payload);
end $$;
CREATE FUNCTION postrider._start_runs(runs postrider._run[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    tasks _new_task[];
begin
    with run as materialized (
        select r as run, t.shards, t.then_task, cardinality(t.shards) as total from unnest(runs) r, _tasks_of_run(r) t
    ), recorded as (
        insert into _run (
            id, created_at, instant, window_start, cause, schedule, worker, then_task, total, task_ids, has_pins,
            state, reason, finished_at)
        select
            (run).id, (run).created_at, (run).instant, (run).window_start, (run).cause, (run).schedule, (run).worker,
            then_task, total, array(select id from unnest(shards)), (shards[1]).shard.worker is not null,
            case when total > 0 then 'running' else 'skipped' end, case when total = 0 then 'no_worker' end,
            case when total = 0 then now() end
        from run
    ), rewound as (
        -- A run that found no worker leaves its period to the next.
        update _schedule s set window_start = unserved.window_start
        from (
            select (run).schedule, min((run).window_start) from run where total = 0 and (run).cause = 'timetable' group by 1
        ) unserved (name, window_start)
        where s.name = unserved.name and not s.waits
    )
    select array_agg(task) into tasks from run, unnest(shards) task;
    if tasks is not null then
        perform from _insert_tasks(tasks);
    end if;
end $$;
CREATE FUNCTION postrider._start_waiting_runs(schedule_name text) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    s _schedule;
    may_overlap boolean;
    runs _run[];
begin
    select * into s from _schedule where name = schedule_name for update skip locked;
    may_overlap := s.definition ->> 'overlap' = 'allow' and btrim(s.definition #>> '{timing,cron}') not ilike '@after%';
    if not found or not may_overlap and (s.waits and s.paused_at is null or _is_busy(schedule_name)) then
        return 0;
    end if;
    with first as (
        delete from _run r where ctid = any(array(
            select ctid from _run where schedule = schedule_name and state = 'waiting' order by instant
            limit case when may_overlap then greatest(5000 / s.weight, 1) else 1 end))
        returning r as run, r.instant
    )
    select array_agg(run order by instant) into runs from first;
    update _schedule set revision = revision + 1 where name = schedule_name;
    perform _start_runs(runs);
    return coalesce(cardinality(runs), 0) * s.weight;
end $$;
CREATE FUNCTION postrider._step_breaker(b postrider._breaker, succeeded bigint, failed bigint, moment timestamp with time zone, fleet_slots bigint) RETURNS postrider._breaker
    LANGUAGE plpgsql IMMUTABLE
    AS $$
declare
    kept numeric := 1;
begin
    if b.state = 'open' then
        return case when moment < b.since + b.cooldown then b else ('recovering', 0, 0, moment, b.cooldown, 1)::_breaker end;
    elsif b.state = 'closed' then
        kept := least(1, greatest(0, 20 - succeeded - failed) / greatest(b.succeeded + b.failed, 1));
    end if;
    b.succeeded := round(b.succeeded * kept, 3) + succeeded;
    b.failed := round(b.failed * kept, 3) + failed;
    if b.failed > b.succeeded and b.succeeded + b.failed >= 10
        or b.state = 'recovering' and b.failed > b.succeeded and b.failed >= b.slots
    then
        -- A success shows that the provider is up, and that some tasks fail for their own reasons.
        if b.slots > 1 or b.succeeded > 0 then
            b.cooldown := null;
        end if;
        return ('open', 0, 0, moment, least(coalesce(b.cooldown * 2, '1 second'), '30 seconds'), 0)::_breaker;
    elsif b.state = 'recovering' and b.succeeded > b.failed and moment >= b.since + interval '1 second' then
        return case when b.slots * 2 >= fleet_slots then ('closed', 0, 0, null, null, null)::_breaker
            else ('recovering', 0, 0, moment, b.cooldown, b.slots * 2)::_breaker end;
    end if;
    return b;
end $$;
CREATE FUNCTION postrider._step_replay(was postrider._replay, new_payload jsonb DEFAULT NULL::jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    elapsed double precision := greatest(date_part('epoch', moment - was.stepped_at), 0);
    r _replay := _count_outcomes(was, elapsed);
begin
    if r.state = 'running' then
        r := _judge_replay(r);
    end if;
    if r.state = 'running' and r.waiting > 0 then
        r := _send_more(r, elapsed, new_payload);
    end if;
    if r.waiting = 0 and r.flying_ids = '{}' then
        r.state := 'finished';
    end if;
    if (r.state, r.waiting, r.flying_ids, r.ramp_from) is distinct from (was.state, was.waiting, was.flying_ids, was.ramp_from) then
        update _replay set
            state = r.state, waiting = r.waiting, replayed = r.replayed, succeeded = r.succeeded, failed = r.failed,
            expired = r.expired, flying_ids = r.flying_ids, flying_attempts = r.flying_attempts, last_error = r.last_error,
            trial_left = r.trial_left, ramp_from = r.ramp_from, judged = r.judged, judged_failed = r.judged_failed,
            allowance = r.allowance, pace = r.pace, stepped_at = moment
        where id = r.id;
    end if;
end $$;
CREATE FUNCTION postrider._step_replays() RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    r _replay;
begin
    for r in
        select * from _replay where state <> 'finished' and (state = 'running' or flying_ids <> '{}')
        order by id for update skip locked
    loop
        perform _step_replay(r);
    end loop;
    return exists (
        select from _replay where state <> 'finished' and state = 'running' and stepped_at > now() - interval '5 seconds');
end $$;
CREATE FUNCTION postrider._stop_replay(replay bigint) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    was text := (select state from _replay where id = replay for update);
begin
    update _replay set state = 'stopped', stepped_at = clock_timestamp() where id = replay and state = 'running';
    return was;
end $$;
CREATE FUNCTION postrider._subscription_queues(only_name text) RETURNS SETOF json
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select json_build_object(
        'name', name, 'revision', revision, 'is_removed', removed_at is not null, 'bindings', _bindings(definition), 'retired', retired)
    from _subscription where only_name is null or name = only_name order by name
$$;
CREATE FUNCTION postrider._subscriptions() RETURNS TABLE(name text, definition jsonb, waiting bigint, received bigint, duplicates bigint, without_id bigint, parked bigint, received_at timestamp with time zone, publisher_retention_seconds double precision, problem text)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select name, definition, waiting, received, duplicates, without_id, parked, received_at,
        date_part('epoch', publisher_retention), problem
    from _subscription where removed_at is null order by name
$$;
CREATE FUNCTION postrider._survey(since timestamp with time zone, transaction_limit interval, max_wait interval) RETURNS json
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select json_build_object(
        'version', (select max(version) from _migration),
        'relays', array(
            select json_build_object('name', name, 'problem', problem, 'clock_ahead', date_part('epoch', clock_ahead))
            from _living_relays() order by name),
        'workers', array(
            select json_build_object('name', name, 'problem', problem, 'clock_ahead', date_part('epoch', clock_ahead),
                'queues', queues, 'kinds', kinds)
            from _working() order by name),
        'keys', array(select * from _stalled_keys(max_wait)),
        'outbox', array(select to_json(o) from _outbox_backlog() o order by oldest_age desc),
        'errors', array(
            select distinct on (queue, kind)
                json_build_object('queue', queue, 'kind', kind, 'code', error_code, 'example', min(left(error, 300)))
            from _attempt where finished_at > since and outcome in ('retried', 'dead')
            group by queue, kind, error_code order by queue, kind, count(*) desc),
        'losses', array(
            select json_build_object('worker', worker_name, 'attempts', count(*))
            from _attempt where finished_at > since and outcome = 'lost'
            group by worker_name order by count(*) desc limit 10),
        -- Only a member of pg_read_all_stats sees when another role's transaction began.
        'transactions', array(
            select json_build_object('pid', pid, 'role', usename, 'application', application_name,
                'age', date_part('epoch', now() - xact_start))
            from pg_stat_activity
            where datname = current_database() and backend_type is distinct from 'autovacuum worker'
                and (backend_xmin is not null or backend_xid is not null)
                and coalesce(xact_start < now() - transaction_limit, greatest(age(backend_xmin), age(backend_xid)) > 100000)
            order by xact_start limit 10))
$$;
CREATE FUNCTION postrider._sweep_permits(g postrider._gate, s postrider._gate_state, queue_name text, unclaimed uuid[]) RETURNS postrider._gate_state
    LANGUAGE plpgsql
    AS $$
declare
    ended record;
begin
    with freed as (
        delete from _permit p
        where p.gate_id = g.id and p.attempt_id <> all(unclaimed)
            and (select l.attempt_id from _live l where l.id = p.task_id) is distinct from p.attempt_id
        returning case when g.has_breaker then coalesce(
            (select a.outcome from _attempt a where a.id = p.attempt_id),
            (select f.state from _finished f where f.id = p.task_id and f.attempt_id = p.attempt_id)) end as outcome
    )
    select count(*) filter (where outcome = 'succeeded') as succeeded, count(*) filter (where outcome in ('retried', 'dead')) as failed
    into ended from freed;
    s.permits := (select count(*) from _permit where gate_id = g.id);
    if g.has_breaker then
        s.breaker := _step_breaker(s.breaker, ended.succeeded, ended.failed, clock_timestamp(),
            case when (s.breaker).state = 'recovering' then _slots(queue_name) end);
    end if;
    return s;
end $$;
CREATE FUNCTION postrider._take_events(namespace text, batch integer) RETURNS TABLE(row_id text, ordering_key text, event postrider._event, payload text)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    moment timestamptz := clock_timestamp();
    row_ids tid[];
begin
    perform _expect_namespace(namespace);
    perform pg_advisory_xact_lock_shared(_flight_lock());
    if exists (select from _event_loss where only_row and resume_at is not null) then
        return;
    end if;
    row_ids := array(
        select ctid from _event_outbox o where o.ordering_key is null and publish_at <= moment
        order by publish_at limit batch for update skip locked);
    if (select min(publish_at) from _event_outbox o where o.ordering_key is not null) <= moment then
        if pg_try_advisory_xact_lock(_order_lock()) then
            row_ids := row_ids || _next_in_order(moment, batch);
        end if;
    end if;
    return query select t.row_id::text, t.ordering_key collate "default", t.event, t.payload::text from (
        select ctid as row_id, o.*,
            sum(bytes) over (partition by o.ordering_key is null order by place, publish_at rows unbounded preceding) as so_far
        from _event_outbox o where ctid = any(row_ids)
    ) t where so_far <= 8 * 1048576 order by place, publish_at;
end $$;
CREATE FUNCTION postrider._take_from_lines(worker postrider._worker, queue_name text, attempt_ids uuid[], OUT task_ids uuid[], OUT dispatches bigint[], OUT pause double precision) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    kind_name text;
    allowed record;
    taken record;
    rest double precision;
begin
    task_ids := '{}';
    dispatches := '{}';
    -- In any order, so that kinds take turns at the slots and at a gate that they share.
    for kind_name in select * from _lines(queue_name) line where line = any(worker.kinds) order by random() loop
        if cardinality(task_ids) = cardinality(attempt_ids) then
            pause := 0;
            exit;
        end if;
        allowed := _allowance(queue_name, kind_name, attempt_ids[:cardinality(task_ids)], cardinality(attempt_ids) - cardinality(task_ids));
        rest := allowed.pause;
        if allowed.room > 0 then
            taken := _leave_line(worker.name, queue_name, kind_name, allowed.room);
            perform _pass_gates(queue_name, kind_name, taken.task_ids,
                attempt_ids[cardinality(task_ids) + 1:cardinality(task_ids) + cardinality(taken.task_ids)]);
            task_ids := task_ids || taken.task_ids;
            dispatches := dispatches || taken.dispatches;
            continue when not taken.has_more;
            if cardinality(taken.task_ids) < allowed.room then
                rest := 0.05;
            end if;
        else
            -- However many workers get nothing, together they ask about as often as one.
            rest := rest + least(rest, 0.02) * random()
                * 2 * (select count(*) from _working() w where kind_name = any(w.kinds) and queue_name = any(w.queues));
        end if;
        pause := least(pause, rest, 1);
    end loop;
end $$;
CREATE FUNCTION postrider._take_key(task_kind text, task_key text, candidate uuid, pin boolean) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
declare
    holder uuid;
begin
    -- Each step can find that another transaction has just freed or taken the key.
    for try in 1..1000 loop
        insert into _key (kind, key, task_id) values (task_kind, task_key, candidate) on conflict do nothing;
        if found then
            return candidate;
        end if;
        select task_id into holder from _key
        where kind = task_kind and key = task_key and (expires_at is null or expires_at > clock_timestamp());
        if not found then
            delete from _key where kind = task_kind and key = task_key and expires_at <= clock_timestamp();
            continue;
        end if;
        if pin then
            perform from _live where id = holder and attempt_id is null for update;
            continue when not exists (select from _key where kind = task_kind and key = task_key and task_id = holder);
        end if;
        return holder;
    end loop;
    raise serialization_failure using message = 'postrider: the key keeps changing hands; retry the transaction';
end $$;
CREATE FUNCTION postrider._take_lease(namespace text, lease_id uuid, worker_name text, queue_names text[], concurrencies integer[], kind_names text[], length interval, host_name text, release text, is_drained boolean) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    perform _expect_namespace(namespace);
    insert into _queue (name) select unnest(queue_names) order by 1 on conflict do nothing;
    insert into _worker (id, name, queues, slots, kinds, lease, started_at, renewed_at, host, address, version, drained_at, is_blocked)
    values (lease_id, worker_name, queue_names, concurrencies, kind_names, length, clock_timestamp(), clock_timestamp(),
        host_name, inet_client_addr(), release, case when is_drained then now() end, _is_blocked(host_name, inet_client_addr()))
    on conflict do nothing;
end $$;
CREATE FUNCTION postrider._take_outbox(namespace text, batch integer, share integer, only_queue text, skipped_queues text[], reach interval) RETURNS TABLE(task_id uuid, dispatch bigint, queue text, deliver_at timestamp with time zone, traceparent text, bundle integer, taken_at timestamp with time zone)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    moment timestamptz := clock_timestamp();
    since timestamptz := coalesce(moment - reach, '-infinity');
    bundles jsonb := (select jsonb_object_agg(q.name, q.bundle) from _queue q where q.bundle > 1);
    rows_taken _outbox[];
    keys text[];
    queues text[] := case when only_queue is not null then array[only_queue] else array(
        select h.queue from _outbox_heads(since) h where h.publish_at <= moment and h.queue <> all(skipped_queues) order by h.publish_at) end;
begin
    perform _expect_namespace(namespace);
    with taken as (
        delete from _outbox o where o.ctid = any(array(
            select first.row_id from unnest(queues) q (name), lateral (
                select due.ctid as row_id from _outbox due where due.queue = q.name and due.publish_at between since and moment
                order by due.publish_at, due.task_id limit share for update skip locked
            ) first
            limit batch))
        returning o as entry, o.ordering_key
    )
    select array_agg(entry) filter (where ordering_key is null), array_agg(ordering_key) filter (where ordering_key is not null)
    into rows_taken, keys from taken;
    -- What this sends leaves with the next batch, since a ticket must not arrive before the commit.
    if keys is not null then
        perform _call_turns(keys);
    end if;
    return query
    select t.task_id, t.dispatch, t.queue, t.deliver_at, t.traceparent, coalesce((bundles -> t.queue)::integer, 1), moment
    from unnest(rows_taken) t order by t.publish_at, t.task_id;
end $$;
CREATE FUNCTION postrider._task_of(d postrider._definition, on_dead postrider._definition, payload jsonb, planned timestamp with time zone, shard postrider._shard) RETURNS postrider._new_task
    LANGUAGE sql
    AS $$
    select (
        _new_id(), d.kind, d.queue, d.max_attempts, d.backoff_base, d.backoff_cap, d.jitter, d.timeout, payload, planned,
        null, null, null, false, null, null, null, null, false, on_dead, null, shard, null)::_new_task
$$;
CREATE FUNCTION postrider._task_problem(t postrider._new_task) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
declare
    problem text := _definition_problem((t.kind, t.queue, t.max_attempts, t.backoff_base, t.backoff_cap, t.jitter, t.timeout));
begin
    if num_nonnulls(t.on_dead, t.scheduled_at, t.expires_at, t.key, t.correlation_id, t.ordering_key) > 0 or t.replaces then
        problem := coalesce(
            problem,
            case when not t.on_dead is null then 'on_dead: ' || _definition_problem(t.on_dead) end,
            _time_problem('scheduled_at', t.scheduled_at),
            _time_problem('expires_at', t.expires_at),
            case
                when octet_length(t.key) not between 1 and 512 then 'key must be 1 to 512 bytes'
                when t.key is not null and (t.key_ttl between '0' and '36525 days') is not true
                    then 'key_ttl must be between 0 and 100 years'
                when t.replaces and t.key is null then 'replace needs a key'
                when octet_length(t.ordering_key) not between 1 and 512 then 'ordering_key must be 1 to 512 bytes'
                when octet_length(t.correlation_id) > 512 then 'correlation_id must be at most 512 bytes'
            end);
    end if;
    return coalesce(problem,
        case when length(t.traceparent) <> 55 or octet_length(t.tracestate) > 512 then 'the trace context is malformed' end);
end $$;
CREATE FUNCTION postrider._tasks_of_run(r postrider._run, OUT shards postrider._new_task[], OUT then_task postrider._new_task) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    s _schedule;
    task _definition;
    on_dead _definition;
    workers text[];
    total integer;
    -- An old window must not count as a late task.
    planned timestamptz := case when r.cause = 'timetable' then r.instant end;
begin
    select * into s from _schedule where name = r.schedule;
    task := _definition_in(s.definition -> 'task');
    if s.definition -> 'on_dead' <> 'null' then
        on_dead := _definition_in(s.definition -> 'on_dead');
    end if;
    if s.definition -> 'every_worker' = 'true' then
        workers := case when r.worker is null then _workers_for(task) else array[r.worker] end;
    end if;
    total := coalesce(cardinality(workers), (s.definition ->> 'shards')::integer, greatest(jsonb_array_length(s.definition -> 'parameters'), 1));
    shards := array(
        select _task_of(task, on_dead, s.payload, planned,
            (r.id, n, total, parameters ->> n, r.schedule, r.window_start, r.instant, coalesce(workers[n + 1], r.worker)))
        from (select s.definition -> 'parameters' as parameters offset 0) once, generate_series(0, total - 1) n);
    if total > 0 and s.definition -> 'then' <> 'null' then
        then_task := _task_of(_definition_in(s.definition -> 'then'), null, s.payload, null,
            (r.id, null, null, null, r.schedule, r.window_start, r.instant, null));
    end if;
end $$;
CREATE FUNCTION postrider._tend_runs() RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    has_more boolean;
    written integer := 0;
    schedule_name text := '';
begin
    if not pg_try_advisory_xact_lock(1886351988, 3) then
        return false;
    end if;
    perform _end_orphans();
    has_more := _count_news();
    while written < 5000 loop
        schedule_name := (select min(schedule) from _run where state = 'waiting' and schedule > schedule_name);
        exit when schedule_name is null;
        written := written + _start_waiting_runs(schedule_name);
    end loop;
    return has_more or written >= 5000;
end $$;
CREATE FUNCTION postrider._ticket_grace() RETURNS interval
    LANGUAGE sql IMMUTABLE
    AS $$
    select interval '2 seconds'
$$;
CREATE FUNCTION postrider._time_problem(what text, instant timestamp with time zone) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    select case when instant not between '1970-01-01 00:00+00' and '9999-01-01 00:00+00'
        then what || ' must lie between the years 1970 and 9999'
    end
$$;
CREATE FUNCTION postrider._transaction_tag(attempt_id uuid) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select 'postrider:' || attempt_id::text
$$;
CREATE FUNCTION postrider._unsend(row_ids tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    delete from _outbox where ctid = any(array(
        select stale.row_id from _live l, lateral (
            select o.ctid as row_id from _outbox o
            where o.queue = l.queue and o.publish_at = _first_look(l.available_at) and o.task_id = l.id
            for update skip locked
        ) stale
        where l.ctid = any(row_ids)));
    delete from _held where ctid = any(array(
        select stale.row_id from _live l, lateral (
            select h.ctid as row_id from _held h
            where (h.queue, h.kind, h.since, h.task_id) = (l.queue, l.kind, l.available_at, l.id)
            for update skip locked
        ) stale
        where l.ctid = any(row_ids)));
end $$;
CREATE FUNCTION postrider._valid_traceparent(header text) RETURNS text
    LANGUAGE sql IMMUTABLE STRICT
    AS $_$
    select substring(lower(btrim(header, E' \t\r\n')) from '^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$')
$_$;
CREATE FUNCTION postrider._wait_class(wait interval) RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
    select round(ln(greatest(date_part('epoch', wait), 0.0001)) / ln(1.2::float8))::integer
$$;
CREATE FUNCTION postrider._wait_percentile(classes integer[], counts bigint[], share double precision) RETURNS double precision
    LANGUAGE sql IMMUTABLE
    AS $$
    select power(1.2::float8, min(class)) from (
        select class, sum(n) over (order by class) as so_far, sum(n) over () as total from unnest(classes, counts) h (class, n)
    ) h where so_far >= share * total
$$;
CREATE FUNCTION postrider._wake_in_order(keys text[]) RETURNS void
    LANGUAGE sql
    AS $$
    update _event_outbox set publish_at = clock_timestamp()
    where publish_at = 'infinity' and ctid = any(array(
        select (select ctid from _event_outbox where ordering_key = key order by place, is_repeat limit 1)
        from (select distinct unnest(keys)) k (key)))
$$;
CREATE FUNCTION postrider._window_start(length interval) RETURNS timestamp with time zone
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select greatest(now() - length,
        (select finished_at from _finished where state <> 'dead' and finished_at > now() - length
            order by finished_at desc offset 100000 limit 1),
        (select finished_at from _finished where state = 'dead' and finished_at > now() - length
            order by finished_at desc offset 100000 limit 1),
        (select finished_at from _attempt where finished_at > now() - length
            order by finished_at desc offset 100000 limit 1))
$$;
CREATE FUNCTION postrider._workers() RETURNS SETOF jsonb
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select vitals || jsonb_build_object(
        'name', name, 'host', host, 'address', host(address), 'version', version, 'kinds', kinds, 'started_at', started_at,
        'heartbeat_at', renewed_at, 'heartbeat_age_seconds', date_part('epoch', now() - renewed_at), 'problem', problem,
        'state', case when renewed_at + lease <= now() then 'silent' when _is_blocked(host, address) then 'blocked'
            when drained_at is not null then 'drained' else 'working' end)
    from _worker order by name, started_at
$$;
CREATE FUNCTION postrider._workers_for(d postrider._definition) RETURNS text[]
    LANGUAGE sql STABLE
    AS $$
    select array(select distinct name from _working() where d.kind = any(kinds) and d.queue = any(queues) order by 1)
$$;
CREATE FUNCTION postrider._working() RETURNS SETOF postrider._worker
    LANGUAGE sql STABLE
    AS $$
    select * from _worker where renewed_at + lease > now() and drained_at is null and not is_blocked
$$;
CREATE FUNCTION postrider._write_notes(task_ids uuid[], attempt_ids uuid[], slots integer[], ats timestamp with time zone[], texts text[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    insert into _note (task_id, attempt_id, slot, at, text)
    select * from unnest(task_ids, attempt_ids, slots, ats, texts) n (task_id)
    -- Nothing would prune the notes of a task that is gone already.
    where coalesce((select true from _live where id = n.task_id), (select true from _finished where id = n.task_id))
    on conflict (task_id, attempt_id, slot) do update set at = excluded.at, text = excluded.text;
end $$;
CREATE FUNCTION postrider.cancel(id uuid DEFAULT NULL::uuid, kind text DEFAULT NULL::text, key text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    target record;
begin
    select * into target from _lock_pending(id, kind, key);
    if target.state <> 'pending' then
        return target.state;
    end if;
    perform _cancel_locked(array[target.row_id]);
    return 'cancelled';
end $$;
CREATE FUNCTION postrider.enqueue(kind text, payload jsonb DEFAULT NULL::jsonb, queue text DEFAULT NULL::text, scheduled_at timestamp with time zone DEFAULT NULL::timestamp with time zone, key text DEFAULT NULL::text, max_attempts integer DEFAULT NULL::integer, expires_at timestamp with time zone DEFAULT NULL::timestamp with time zone, timeout interval DEFAULT NULL::interval, correlation_id text DEFAULT NULL::text, traceparent text DEFAULT NULL::text, backoff_base interval DEFAULT NULL::interval, backoff_cap interval DEFAULT NULL::interval, jitter double precision DEFAULT NULL::double precision, key_ttl interval DEFAULT NULL::interval, replace boolean DEFAULT NULL::boolean, on_dead text DEFAULT NULL::text, ordering_key text DEFAULT NULL::text) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    t _new_task := (
        _new_id(), kind, coalesce(queue, 'default'), coalesce(max_attempts, 25),
        coalesce(backoff_base, '1 second'), coalesce(backoff_cap, '1 hour'), coalesce(jitter, 0.5),
        coalesce(timeout, '5 minutes'), coalesce(payload, '{}'), scheduled_at, expires_at,
        key, case when key is not null then coalesce(key_ttl, '7 days') end, coalesce(replace, false),
        null, correlation_id, _valid_traceparent(traceparent), null, true, null, ordering_key, null, null);
    problem text;
    answer record;
begin
    if on_dead is not null then
        t.on_dead := (on_dead, t.queue, 25, '1 second', '1 hour', 0.5, '5 minutes');
    end if;
    problem := _payload_problem(t.payload);
    if problem is not null then
        perform _refuse(problem);
    end if;
    answer := _enqueue_one(t);
    if answer.full_queue is not null then
        perform _refuse_full(t.queue);
    end if;
    if answer.holder is not null and current_setting('postrider.duplicates', true) <> '' then
        -- `postrider enqueue --file` counts them so.
        perform set_config('postrider.duplicates', (current_setting('postrider.duplicates')::bigint + 1)::text, true);
    end if;
    return coalesce(answer.holder, t.id);
end $$;
CREATE FUNCTION postrider.fan_out(kind text, payloads jsonb, then_kind text, then_payload jsonb DEFAULT NULL::jsonb, queue text DEFAULT NULL::text, max_attempts integer DEFAULT NULL::integer, timeout interval DEFAULT NULL::interval, correlation_id text DEFAULT NULL::text) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    run_id uuid := _new_id();
    task _definition := (
        kind, coalesce(queue, 'default'), coalesce(max_attempts, 25), '1 second', '1 hour', 0.5, coalesce(timeout, '5 minutes'));
    shards _new_task[] := '{}';
    total integer := case when jsonb_typeof(payloads) = 'array' then jsonb_array_length(payloads) end;
    payload jsonb;
    t _new_task;
begin
    if (total <= 100000) is not true then
        perform _refuse('payloads must be a JSON array of at most 100,000 elements');
    end if;
    for payload in select jsonb_array_elements(payloads) loop
        perform _refuse(_payload_problem(payload));
        t := _task_of(task, null, payload, null, (run_id, cardinality(shards), total, null, null, null, null, null));
        t.correlation_id := correlation_id;
        shards := shards || t;
    end loop;
    if exists (select from _enqueue(shards) answer where answer.full_queue is not null) then
        perform _refuse_full(task.queue);
    end if;
    task.kind := then_kind;
    t := _task_of(task, null, coalesce(then_payload, '{}'), null, null);
    t.correlation_id := correlation_id;
    perform _refuse(_payload_problem(t.payload));
    perform _open_run(run_id, array(select id from unnest(shards)), t);
    return run_id;
end $$;
CREATE FUNCTION postrider.publish(topic text, payload jsonb DEFAULT NULL::jsonb, ordering_key text DEFAULT NULL::text, require_route boolean DEFAULT NULL::boolean, exchange text DEFAULT NULL::text, routing_key text DEFAULT NULL::text, source text DEFAULT NULL::text, correlation_id text DEFAULT NULL::text, traceparent text DEFAULT NULL::text) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    e _event := (
        _new_id(), null, coalesce(require_route, false), topic, exchange, routing_key, source, correlation_id,
        _valid_traceparent(traceparent), null);
begin
    perform _refuse(_payload_problem(payload));
    perform _publish(e, ordering_key, coalesce(payload, '{}'));
    return e.id;
end $$;
CREATE FUNCTION postrider.reschedule(id uuid DEFAULT NULL::uuid, kind text DEFAULT NULL::text, key text DEFAULT NULL::text, scheduled_at timestamp with time zone DEFAULT NULL::timestamp with time zone) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    target record;
begin
    perform _refuse(_time_problem('scheduled_at', scheduled_at));
    select * into target from _lock_pending(id, kind, key);
    if target.state <> 'pending' then
        return target.state;
    end if;
    perform _reschedule_locked(array[target.row_id], scheduled_at);
    return 'rescheduled';
end $$;
ALTER TABLE postrider._action ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME postrider._action_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE postrider._attempt (
    id uuid NOT NULL,
    task_id uuid NOT NULL,
    available_at timestamp with time zone NOT NULL,
    started_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone NOT NULL,
    planned_at timestamp with time zone,
    number integer NOT NULL,
    outcome text NOT NULL,
    kind text NOT NULL,
    queue text NOT NULL,
    worker_name text NOT NULL,
    error_code text,
    error text,
    attempt_trace text
);
CREATE TABLE postrider._blocked_host (
    host text NOT NULL,
    network inet,
    blocked_at timestamp with time zone NOT NULL
);
CREATE TABLE postrider._cancel_request (
    worker_id uuid NOT NULL,
    attempt_id uuid NOT NULL,
    task_id uuid NOT NULL
);
CREATE TABLE postrider._declaration (
    scope text NOT NULL,
    name text NOT NULL,
    fingerprint bytea NOT NULL,
    first_seen_at timestamp with time zone NOT NULL
);
CREATE TABLE postrider._event_log (
    published_at timestamp with time zone NOT NULL,
    place bigint,
    bytes integer NOT NULL,
    was_routed boolean NOT NULL,
    ordering_key text COLLATE pg_catalog."C",
    event postrider._event NOT NULL,
    payload jsonb NOT NULL
);
ALTER TABLE ONLY postrider._event_log REPLICA IDENTITY FULL;
CREATE TABLE postrider._event_loss (
    only_row boolean DEFAULT true NOT NULL,
    noticed_at timestamp with time zone NOT NULL,
    resume_at timestamp with time zone,
    resend_after timestamp with time zone,
    CONSTRAINT one_row CHECK (only_row)
);
CREATE TABLE postrider._event_outbox (
    publish_at timestamp with time zone NOT NULL,
    place bigint,
    failures integer DEFAULT 0 NOT NULL,
    bytes integer NOT NULL,
    is_repeat boolean DEFAULT false NOT NULL,
    ordering_key text COLLATE pg_catalog."C",
    error text,
    event postrider._event NOT NULL,
    payload jsonb NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_delay='1', vacuum_truncate='false');
ALTER TABLE ONLY postrider._event_outbox REPLICA IDENTITY FULL;
CREATE TABLE postrider._finished (
    id uuid NOT NULL,
    created_at timestamp with time zone NOT NULL,
    scheduled_at timestamp with time zone NOT NULL,
    available_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone,
    started_at timestamp with time zone,
    finished_at timestamp with time zone NOT NULL,
    dispatch bigint NOT NULL,
    backoff_base interval NOT NULL,
    backoff_cap interval NOT NULL,
    timeout interval NOT NULL,
    key_ttl interval,
    jitter real NOT NULL,
    max_attempts integer NOT NULL,
    attempt integer NOT NULL,
    attempt_id uuid,
    parent_id uuid,
    state text NOT NULL,
    kind text NOT NULL,
    queue text NOT NULL,
    key text,
    worker_name text,
    correlation_id text,
    traceparent text,
    tracestate text,
    attempt_trace text,
    last_error_code text,
    last_error text,
    on_dead postrider._definition,
    ordering_key text,
    payload jsonb NOT NULL,
    result jsonb,
    shard postrider._shard,
    origin postrider._origin
);
CREATE TABLE postrider._full_queue (
    name text NOT NULL
);
CREATE TABLE postrider._gate_hold (
    gate_id integer NOT NULL,
    until timestamp with time zone NOT NULL
);
ALTER TABLE postrider._gate ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME postrider._gate_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE postrider._handout (
    lease_id uuid NOT NULL,
    queue text NOT NULL,
    task_ids uuid[] NOT NULL,
    dispatches bigint[] NOT NULL,
    attempt_ids uuid[] NOT NULL
)
WITH (fillfactor='10');
CREATE TABLE postrider._held (
    queue text NOT NULL,
    kind text NOT NULL,
    since timestamp with time zone NOT NULL,
    task_id uuid NOT NULL,
    dispatch bigint NOT NULL,
    worker text
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_delay='1', vacuum_truncate='false');
CREATE TABLE postrider._history (
    slot_seconds integer NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    at timestamp with time zone NOT NULL,
    completed bigint NOT NULL,
    failed bigint NOT NULL,
    wait_classes integer[] NOT NULL,
    wait_counts bigint[] NOT NULL,
    wait_p50 double precision NOT NULL,
    wait_p99 double precision NOT NULL
);
CREATE TABLE postrider._history_mark (
    only_row boolean DEFAULT true NOT NULL,
    recorded_until timestamp with time zone NOT NULL,
    CONSTRAINT one_row CHECK (only_row)
);
CREATE TABLE postrider._key (
    kind text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    task_id uuid NOT NULL,
    expires_at timestamp with time zone
);
CREATE TABLE postrider._migration (
    version integer NOT NULL,
    applied_at timestamp with time zone NOT NULL
);
CREATE TABLE postrider._outbox (
    publish_at timestamp with time zone NOT NULL,
    deliver_at timestamp with time zone NOT NULL,
    dispatch bigint NOT NULL,
    task_id uuid NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    traceparent text,
    ordering_key text
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_delay='1', vacuum_truncate='false');
ALTER TABLE ONLY postrider._outbox REPLICA IDENTITY FULL;
CREATE TABLE postrider._permit (
    gate_id integer NOT NULL,
    attempt_id uuid NOT NULL,
    task_id uuid NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate='false');
CREATE TABLE postrider._queue (
    name text NOT NULL,
    bundle integer DEFAULT 1 NOT NULL,
    paused_at timestamp with time zone,
    worker_concurrency integer,
    max_backlog integer,
    marker_sent_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    marker_wait interval,
    marker_passed timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    marker_read_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    drained_until timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    CONSTRAINT bundle_fits_a_ticket CHECK (((bundle >= 1) AND (bundle <= 1000))),
    CONSTRAINT max_backlog_is_positive CHECK ((max_backlog > 0)),
    CONSTRAINT worker_concurrency_is_bounded CHECK (((worker_concurrency >= 1) AND (worker_concurrency <= 100000)))
);
CREATE TABLE postrider._replay_task (
    replay_id bigint NOT NULL,
    place bigint NOT NULL,
    task_id uuid NOT NULL
);
CREATE TABLE postrider._run_news (
    id bigint NOT NULL,
    run_id uuid NOT NULL,
    succeeded integer DEFAULT 0 NOT NULL,
    dead integer DEFAULT 0 NOT NULL,
    cancelled integer DEFAULT 0 NOT NULL,
    cancels boolean DEFAULT false NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate='false');
ALTER TABLE postrider._run_news ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME postrider._run_news_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE postrider._schedule (
    name text NOT NULL,
    revision bigint DEFAULT 1 NOT NULL,
    next_at timestamp with time zone,
    window_start timestamp with time zone NOT NULL,
    paused_at timestamp with time zone,
    retry_at timestamp with time zone,
    weight integer NOT NULL,
    waits boolean DEFAULT false NOT NULL,
    has_run boolean DEFAULT false NOT NULL,
    problem text,
    definition jsonb NOT NULL,
    payload jsonb NOT NULL
)
WITH (fillfactor='70', autovacuum_vacuum_cost_delay='1');
CREATE TABLE postrider._schedule_outcome (
    schedule text NOT NULL,
    ended_at timestamp with time zone NOT NULL,
    succeeded_at timestamp with time zone,
    window_start timestamp with time zone,
    window_end timestamp with time zone
)
WITH (fillfactor='50');
CREATE TABLE postrider._setting (
    only_row boolean DEFAULT true NOT NULL,
    namespace text NOT NULL,
    CONSTRAINT namespace_is_a_name CHECK ((namespace ~ '^[A-Za-z0-9_-]{1,63}$'::text)),
    CONSTRAINT one_row CHECK (only_row)
);
CREATE TABLE postrider._shipment (
    arrives_at timestamp with time zone NOT NULL,
    queue text NOT NULL,
    task_ids uuid[] NOT NULL,
    dispatches bigint[] NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate='false');
ALTER TABLE ONLY postrider._shipment ALTER COLUMN task_ids SET STORAGE EXTERNAL;
ALTER TABLE ONLY postrider._shipment REPLICA IDENTITY FULL;
CREATE TABLE postrider._subscription (
    name text NOT NULL,
    revision bigint DEFAULT 1 NOT NULL,
    removed_at timestamp with time zone,
    received bigint DEFAULT 0 NOT NULL,
    duplicates bigint DEFAULT 0 NOT NULL,
    without_id bigint DEFAULT 0 NOT NULL,
    parked bigint DEFAULT 0 NOT NULL,
    received_at timestamp with time zone,
    waiting bigint,
    publisher_retention interval,
    problem text,
    definition jsonb NOT NULL,
    retired jsonb DEFAULT '[]'::jsonb NOT NULL,
    former_kinds text[] DEFAULT '{}'::text[] NOT NULL
)
WITH (fillfactor='30');
CREATE TABLE postrider._task_action (
    task_id uuid NOT NULL,
    action_id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    old_payload jsonb
);
CREATE TABLE postrider._turn (
    task_id uuid NOT NULL,
    place bigint,
    ordering_key text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_cost_delay='1', vacuum_truncate='false');
CREATE SEQUENCE postrider._turn_place
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE VIEW postrider.attempts AS
 SELECT _attempt.id,
    _attempt.task_id,
    _attempt.number,
    _attempt.worker_name AS worker,
    _attempt.outcome,
    _attempt.error_code,
    _attempt.error,
    substr(_attempt.attempt_trace, 4, 32) AS trace_id,
    _attempt.available_at,
    _attempt.started_at,
    _attempt.finished_at
   FROM postrider._attempt
UNION ALL
 SELECT _live.attempt_id AS id,
    _live.id AS task_id,
    _live.attempt AS number,
    _live.worker_name AS worker,
    NULL::text AS outcome,
    NULL::text AS error_code,
    NULL::text AS error,
    NULL::text AS trace_id,
    _live.available_at,
    _live.started_at,
    NULL::timestamp with time zone AS finished_at
   FROM postrider._live
  WHERE (_live.attempt_id IS NOT NULL)
UNION ALL
 SELECT _finished.attempt_id AS id,
    _finished.id AS task_id,
    _finished.attempt AS number,
    _finished.worker_name AS worker,
    _finished.state AS outcome,
    NULL::text AS error_code,
    NULL::text AS error,
    substr(_finished.attempt_trace, 4, 32) AS trace_id,
    _finished.available_at,
    _finished.started_at,
    _finished.finished_at
   FROM postrider._finished
  WHERE (_finished.state = 'succeeded'::text);
CREATE VIEW postrider.tasks AS
 SELECT branches.id,
    branches.kind,
    branches.queue,
    branches.state,
    branches.key,
    branches.payload,
    branches.result,
    branches.attempt,
    branches.max_attempts,
    branches.parent_id,
    branches.correlation_id,
    branches.created_at,
    branches.scheduled_at,
    branches.available_at,
    branches.expires_at,
    branches.finished_at,
    branches.last_error,
    branches.last_error_code,
        CASE
            WHEN ("right"(branches.traceparent, 1) ~ '[13579bdf]'::text) THEN substr(branches.traceparent, 4, 32)
            ELSE NULL::text
        END AS trace_id,
    branches.ordering_key,
    (branches.shard).run_id AS run_id,
    (branches.shard).schedule AS schedule,
    (branches.shard).number AS shard,
    (branches.shard).parameter AS parameter,
    (branches.shard).window_start AS window_start,
    (branches.shard).window_end AS window_end,
    (branches.origin).subscription AS subscription,
    (branches.origin).topic AS topic,
    (branches.origin).id AS event_id
   FROM ( SELECT (_live.attempt_id IS NULL) AS applies,
            'pending'::text AS state,
            NULL::jsonb AS result,
            NULL::timestamp with time zone AS finished_at,
            _live.id,
            _live.kind,
            _live.queue,
            _live.key,
            _live.payload,
            _live.attempt,
            _live.max_attempts,
            _live.parent_id,
            _live.correlation_id,
            _live.created_at,
            _live.scheduled_at,
            _live.available_at,
            _live.expires_at,
            _live.last_error,
            _live.last_error_code,
            _live.traceparent,
            _live.ordering_key,
            _live.shard,
            _live.origin
           FROM postrider._live
        UNION ALL
         SELECT (_live.attempt_id IS NOT NULL),
            'running'::text,
            NULL::jsonb,
            NULL::timestamp with time zone,
            _live.id,
            _live.kind,
            _live.queue,
            _live.key,
            _live.payload,
            _live.attempt,
            _live.max_attempts,
            _live.parent_id,
            _live.correlation_id,
            _live.created_at,
            _live.scheduled_at,
            _live.available_at,
            _live.expires_at,
            _live.last_error,
            _live.last_error_code,
            _live.traceparent,
            _live.ordering_key,
            _live.shard,
            _live.origin
           FROM postrider._live
        UNION ALL
         SELECT true,
            _finished.state,
            _finished.result,
            _finished.finished_at,
            _finished.id,
            _finished.kind,
            _finished.queue,
            _finished.key,
            _finished.payload,
            _finished.attempt,
            _finished.max_attempts,
            _finished.parent_id,
            _finished.correlation_id,
            _finished.created_at,
            _finished.scheduled_at,
            _finished.available_at,
            _finished.expires_at,
            _finished.last_error,
            _finished.last_error_code,
            _finished.traceparent,
            _finished.ordering_key,
            _finished.shard,
            _finished.origin
           FROM postrider._finished) branches
  WHERE branches.applies;
INSERT INTO postrider._action OVERRIDING SYSTEM VALUE VALUES
	(1, '2026-12-27 10:55:16.57429+00', NULL, 'operator', 'postrider', 'subscriptions add', '{"kind": "invoice", "topics": ["format-1.paid"], "subscription": "billing"}', NULL),
	(2, '2026-12-27 10:55:17.538564+00', 2, 'operator', 'postrider', 'dead replay', '{"limit": 4, "trial": 2}', NULL),
	(3, '2026-12-27 10:55:17.615661+00', NULL, 'operator', 'postrider', 'queues set', '{"queue": "default", "bundle": 3}', NULL),
	(4, '2026-12-27 10:55:18.331624+00', NULL, 'operator', 'postrider', 'schedules add', '{"cron": "@daily", "kind": "shard", "schedule": "nightly"}', NULL),
	(5, '2026-12-27 10:55:18.394963+00', NULL, 'operator', 'postrider', 'schedules run', '{"schedule": "nightly"}', NULL),
	(6, '2026-12-27 10:55:18.474013+00', NULL, 'operator', 'postrider', 'limits set', '{"rate": 50.0, "kinds": ["shard", "plain"], "limit": "provider"}', NULL),
	(7, '2026-12-27 10:55:18.661024+00', NULL, 'operator', 'postrider', 'queues pause', '{"queue": "paused"}', NULL);
INSERT INTO postrider._attempt VALUES
	('01a2b723-f6b4-7646-812c-c6f9e69d6435', '01a2b723-f63f-7358-8c50-5085095f7d22', '2026-12-27 10:55:17.055231+00', '2026-12-27 10:55:17.172829+00', '2026-12-27 10:55:17.225103+00', '2026-12-27 10:55:17.055231+00', 1, 'dead', 'doomed', 'default', 'worker', 'exit_65', 'the program ended with exit status: 65', NULL),
	('01a2b723-f6b4-7646-812c-c6fa78e272e5', '01a2b723-f63f-7502-aec3-3d8be6c55db7', '2026-12-27 10:55:17.055332+00', '2026-12-27 10:55:17.172829+00', '2026-12-27 10:55:17.225709+00', '2026-12-27 10:55:17.055332+00', 1, 'dead', 'doomed', 'default', 'worker', 'exit_65', 'the program ended with exit status: 65', NULL),
	('01a2b723-f6bd-72e9-92e4-fafe29238265', '01a2b723-f63f-7dd2-8e76-f000be6bba37', '2026-12-27 10:55:17.055893+00', '2026-12-27 10:55:17.182181+00', '2026-12-27 10:55:17.225721+00', '2026-12-27 10:55:17.055893+00', 1, 'retried', 'flaky', 'default', 'worker', 'exit_1', 'the program ended with exit status: 1', NULL),
	('01a2b723-f6b4-7646-812c-c6f7269778a7', '01a2b723-f63e-7d89-a193-72dca9ba4bc5', '2026-12-27 10:55:17.0549+00', '2026-12-27 10:55:17.172829+00', '2026-12-27 10:55:17.225728+00', '2026-12-27 10:55:17.0549+00', 1, 'dead', 'doomed', 'default', 'worker', 'exit_65', 'the program ended with exit status: 65', NULL),
	('01a2b723-f6b4-7646-812c-c6f8dec9e473', '01a2b723-f63f-7106-a3c3-fd74347ddfab', '2026-12-27 10:55:17.055092+00', '2026-12-27 10:55:17.172829+00', '2026-12-27 10:55:17.225733+00', '2026-12-27 10:55:17.055092+00', 1, 'dead', 'doomed', 'default', 'worker', 'exit_65', 'the program ended with exit status: 65', NULL),
	('01a2b723-f6b4-7646-812c-c6fb67fbf0f7', '01a2b723-f63f-7683-abde-fa7b72d7cd48', '2026-12-27 10:55:17.055423+00', '2026-12-27 10:55:17.172829+00', '2026-12-27 10:55:17.225738+00', '2026-12-27 10:55:17.055423+00', 1, 'dead', 'doomed', 'default', 'worker', 'exit_65', 'the program ended with exit status: 65', NULL);
INSERT INTO postrider._event_log VALUES
	('2026-12-27 10:55:17.147759+00', NULL, 2, true, NULL, '(01a2b723-f64a-7441-a3de-66b75fe80fad,"2026-12-27 10:55:17.066672+00",f,format-1.paid,,,,,,)', '{}'),
	('2026-12-27 10:55:17.905905+00', 3, 7, true, 'account', '(01a2b723-f97d-701c-b9b1-2dc71a9e1466,"2026-12-27 10:55:17.886493+00",f,format-1.paid,,sample,,,,)', '[19.90]');
INSERT INTO postrider._event_outbox VALUES
	('2026-12-27 10:55:18.794297+00', 4, 0, 2, false, 'account', NULL, '(01a2b723-fd08-7a0c-8981-51d7f0491761,"2026-12-27 10:55:18.794297+00",f,format-1.paid,,,,,,)', '{}');
INSERT INTO postrider._finished VALUES
	('01a2b723-f637-7a62-a82b-457116ef007c', '2026-12-27 10:55:17.047739+00', '2099-01-01 00:00:00+00', '2099-01-01 00:00:00+00', NULL, NULL, '2026-12-27 10:55:17.05045+00', 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, NULL, NULL, 'cancelled', 'plain', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL, NULL),
	('01a2b723-f63e-7493-a592-9730afab3804', '2026-12-27 10:55:17.054382+00', '2026-12-27 10:55:17.054382+00', '2026-12-27 10:55:17.054382+00', '2026-12-27 10:55:17.029766+00', NULL, '2026-12-27 10:55:17.178507+00', 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, NULL, NULL, 'skipped', 'plain', 'default', NULL, NULL, NULL, NULL, NULL, NULL, 'expired', 'the task expired before it could start', NULL, NULL, '{}', NULL, NULL, NULL),
	('01a2b723-f6a4-78bc-90d0-5f03361269e0', '2026-12-27 10:55:17.157361+00', '2026-12-27 10:55:17.157361+00', '2026-12-27 10:55:17.157361+00', NULL, '2026-12-27 10:55:17.191447+00', '2026-12-27 10:55:17.214681+00', 1, '00:00:01', '01:00:00', '00:05:00', '168:00:00', 0.5, 25, 1, '01a2b723-f6c6-74c5-82d5-c6c643ec5418', NULL, 'succeeded', 'invoice', 'default', 'billing/01a2b723-f64a-7441-a3de-66b75fe80fad', 'worker', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL, '(billing,01a2b723-f64a-7441-a3de-66b75fe80fad,format-1.paid,/postrider/format-1)'),
	('01a2b723-f63f-7358-8c50-5085095f7d22', '2026-12-27 10:55:17.055231+00', '2026-12-27 10:55:17.055231+00', '2026-12-27 10:55:17.055231+00', NULL, '2026-12-27 10:55:17.172829+00', '2026-12-27 10:55:17.226874+00', 1, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 1, '01a2b723-f6b4-7646-812c-c6f9e69d6435', NULL, 'dead', 'doomed', 'default', '3', 'worker', NULL, NULL, NULL, NULL, 'exit_65', 'the program ended with exit status: 65', NULL, NULL, '{}', NULL, NULL, NULL),
	('01a2b723-f63f-7502-aec3-3d8be6c55db7', '2026-12-27 10:55:17.055332+00', '2026-12-27 10:55:17.055332+00', '2026-12-27 10:55:17.055332+00', NULL, '2026-12-27 10:55:17.172829+00', '2026-12-27 10:55:17.226874+00', 1, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 1, '01a2b723-f6b4-7646-812c-c6fa78e272e5', NULL, 'dead', 'doomed', 'default', '4', 'worker', NULL, NULL, NULL, NULL, 'exit_65', 'the program ended with exit status: 65', NULL, NULL, '{}', NULL, NULL, NULL),
	('01a2b723-f628-7e62-bc43-d0c6316ecf2e', '2026-12-27 10:55:17.038591+00', '2026-12-27 10:55:17.038591+00', '2026-12-27 10:55:17.038591+00', NULL, '2026-12-27 10:55:17.172829+00', '2026-12-27 10:55:17.226874+00', 1, '00:00:01', '01:00:00', '00:05:00', '99 years', 0.5, 25, 1, '01a2b723-f6b4-7646-812c-c6f5fa1a6939', NULL, 'succeeded', 'plain', 'default', 'done', 'worker', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"cents": 19.90}', NULL, NULL, NULL),
	('01a2b723-f63f-7683-abde-fa7b72d7cd48', '2026-12-27 10:55:17.055423+00', '2026-12-27 10:55:17.055423+00', '2026-12-27 10:55:17.055423+00', NULL, '2026-12-27 10:55:17.172829+00', '2026-12-27 10:55:17.226874+00', 1, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 1, '01a2b723-f6b4-7646-812c-c6fb67fbf0f7', NULL, 'dead', 'doomed', 'default', '5', 'worker', NULL, NULL, NULL, NULL, 'exit_65', 'the program ended with exit status: 65', NULL, NULL, '{}', NULL, NULL, NULL);
INSERT INTO postrider._gate OVERRIDING SYSTEM VALUE VALUES
	(2, 'limit', 'provider', '{shard,plain}', NULL, 50, NULL, NULL, false, false, DEFAULT, false);
INSERT INTO postrider._gate_state VALUES
	(2, 'Infinity', '2026-12-27 10:55:18.473019+00', 0, '(closed,0,0,,,)', NULL, NULL, NULL);
INSERT INTO postrider._history_mark VALUES
	(true, '2026-12-27 10:55:10+00');
INSERT INTO postrider._key VALUES
	('doomed', '1', '01a2b723-f63e-7d89-a193-72dca9ba4bc5', NULL),
	('doomed', '2', '01a2b723-f63f-7106-a3c3-fd74347ddfab', NULL),
	('doomed', '3', '01a2b723-f63f-7358-8c50-5085095f7d22', NULL),
	('doomed', '4', '01a2b723-f63f-7502-aec3-3d8be6c55db7', NULL),
	('doomed', '5', '01a2b723-f63f-7683-abde-fa7b72d7cd48', NULL),
	('invoice', 'billing/01a2b723-f64a-7441-a3de-66b75fe80fad', '01a2b723-f6a4-78bc-90d0-5f03361269e0', '2027-01-03 10:55:17.214681+00'),
	('plain', 'done', '01a2b723-f628-7e62-bc43-d0c6316ecf2e', '2125-12-27 10:55:17.226874+00'),
	('plain', 'far', '01a2b723-fc04-710a-ab6a-9b137932b448', NULL);
INSERT INTO postrider._live VALUES
	('01a2b723-f649-75ca-abe3-a198f47a379a', '2026-12-27 10:55:17.065578+00', '2026-12-27 10:55:17.065578+00', '2026-12-27 10:55:17.065578+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, true, true, 'plain', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'account', '{}', NULL, NULL),
	('01a2b723-f640-7014-be24-206a9ebc0b26', '2026-12-27 10:55:17.056361+00', '2026-12-27 10:55:17.056361+00', '2026-12-27 10:55:17.056361+00', NULL, '2026-12-27 10:55:17.191447+00', NULL, 2, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 1, 0, 0, '01a2b723-f6c6-74c5-82d5-c6c53df865f9', '01a2b723-f54f-7459-8f5e-caee30c7718f', NULL, true, false, 'slow', 'default', NULL, 'worker', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'account', '{}', NULL, NULL),
	('01a2b723-f63f-7dd2-8e76-f000be6bba37', '2026-12-27 10:55:17.055893+00', '2026-12-27 10:55:17.055893+00', '2026-12-27 10:55:27.222966+00', NULL, NULL, NULL, 2, '00:00:10', '01:00:00', '00:05:00', NULL, 0, 25, 1, 0, 0, NULL, NULL, NULL, false, false, 'flaky', 'default', NULL, NULL, NULL, NULL, NULL, NULL, 'exit_1', 'the program ended with exit status: 1', NULL, NULL, '{}', NULL, NULL),
	('01a2b723-f63e-7d89-a193-72dca9ba4bc5', '2026-12-27 10:55:17.0549+00', '2026-12-27 10:55:17.0549+00', '2026-12-27 10:55:17.556298+00', NULL, NULL, NULL, 2, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 1, 1, 0, NULL, NULL, NULL, false, false, 'doomed', 'default', '1', NULL, NULL, NULL, NULL, NULL, 'exit_65', 'the program ended with exit status: 65', NULL, NULL, '{}', NULL, NULL),
	('01a2b723-f63f-7106-a3c3-fd74347ddfab', '2026-12-27 10:55:17.055092+00', '2026-12-27 10:55:17.055092+00', '2026-12-27 10:55:17.556298+00', NULL, NULL, NULL, 2, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 1, 1, 0, NULL, NULL, NULL, false, false, 'doomed', 'default', '2', NULL, NULL, NULL, NULL, NULL, 'exit_65', 'the program ended with exit status: 65', NULL, NULL, '{}', NULL, NULL),
	('01a2b723-f915-714f-ace4-003fcba4164b', '2026-12-27 10:55:17.782461+00', '2026-12-27 10:55:17.782461+00', '2026-12-27 10:55:17.782461+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, true, false, 'ticketed', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL),
	('01a2b723-f919-7c49-817a-94c4792c0117', '2026-12-27 10:55:17.785852+00', '2026-12-27 10:55:17.785852+00', '2026-12-27 10:55:17.785852+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, true, false, 'ticketed', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL),
	('01a2b723-f919-7ffb-af31-944a3341e24e', '2026-12-27 10:55:17.786031+00', '2026-12-27 10:55:17.786031+00', '2026-12-27 10:55:17.786031+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, true, false, 'ticketed', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL),
	('01a2b723-f91a-71df-903d-53cb39e8f1ff', '2026-12-27 10:55:17.786138+00', '2026-12-27 10:55:17.786138+00', '2026-12-27 10:55:17.786138+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, true, false, 'ticketed', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL),
	('01a2b723-fb92-7631-8fbc-85557011f598', '2026-12-27 10:55:18.419294+00', '2026-12-27 10:55:18.419294+00', '2026-12-27 10:55:18.419294+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, false, false, 'shard', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', '(01a2b723-fb80-771e-a5c7-6c0338908876,0,2,,nightly,"2026-12-25 23:00:00+00","2026-12-26 23:00:00+00",)', NULL),
	('01a2b723-fb92-7743-86f6-bc89342a9397', '2026-12-27 10:55:18.419294+00', '2026-12-27 10:55:18.419294+00', '2026-12-27 10:55:18.419294+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, false, false, 'shard', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', '(01a2b723-fb80-771e-a5c7-6c0338908876,1,2,,nightly,"2026-12-25 23:00:00+00","2026-12-26 23:00:00+00",)', NULL),
	('01a2b723-fc04-710a-ab6a-9b137932b448', '2026-12-27 10:55:18.536598+00', '2099-01-01 00:00:00+00', '2099-01-01 00:00:00+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', '168:00:00', 0.5, 25, 0, 0, 0, NULL, NULL, NULL, false, false, 'plain', 'default', 'far', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL),
	('01a2b723-fc3d-70c2-be8f-012eead1eb4f', '2026-12-27 10:55:18.592808+00', '2026-12-27 10:55:18.592808+00', '2026-12-27 10:55:18.592808+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, true, false, 'plain', 'paused', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL);
INSERT INTO postrider._migration VALUES
	(1, '2026-12-27 10:55:16.305652+00'),
	(2, '2026-12-27 10:55:16.305652+00'),
	(3, '2026-12-27 10:55:16.305652+00'),
	(4, '2026-12-27 10:55:16.305652+00'),
	(5, '2026-12-27 10:55:16.305652+00'),
	(6, '2026-12-27 10:55:16.305652+00');
INSERT INTO postrider._outbox VALUES
	('2026-12-27 10:55:18.420401+00', '2026-12-27 10:55:18.420401+00', 1, '01a2b723-fb92-7631-8fbc-85557011f598', 'default', NULL, NULL),
	('2026-12-27 10:55:18.420401+00', '2026-12-27 10:55:18.420401+00', 1, '01a2b723-fb92-7743-86f6-bc89342a9397', 'default', NULL, NULL),
	('2098-12-31 23:59:00+00', '2099-01-01 00:00:00+00', 1, '01a2b723-fc04-710a-ab6a-9b137932b448', 'default', NULL, NULL),
	('2026-12-27 10:55:18.592808+00', '2026-12-27 10:55:18.592808+00', 1, '01a2b723-fc3d-70c2-be8f-012eead1eb4f', 'paused', NULL, NULL);
INSERT INTO postrider._queue VALUES
	('default', 3, NULL, NULL, NULL, '-infinity', NULL, '-infinity', '-infinity', '-infinity'),
	('paused', 1, '2026-12-27 10:55:18.664796+00', NULL, NULL, '-infinity', NULL, '-infinity', '-infinity', '-infinity');
INSERT INTO postrider._replay VALUES
	(2, 'running', '2026-12-27 10:55:17.531038+00', '{default}', NULL, 100, 1000, 2, 0.2, 4, 2, 2, 0, 0, 0, '{01a2b723-f63e-7d89-a193-72dca9ba4bc5,01a2b723-f63f-7106-a3c3-fd74347ddfab}', '{1,1}', NULL, 0, NULL, 0, 0, 9, 0, '2026-12-27 10:55:17.547488+00');
INSERT INTO postrider._replay_task VALUES
	(2, 3, '01a2b723-f63f-7358-8c50-5085095f7d22'),
	(2, 4, '01a2b723-f63f-7502-aec3-3d8be6c55db7');
INSERT INTO postrider._run VALUES
	('01a2b723-fb80-771e-a5c7-6c0338908876', '2026-12-27 10:55:18.400805+00', '2026-12-26 23:00:00+00', '2026-12-25 23:00:00+00', NULL, 2, 0, 0, 0, false, 'running', 'manual', 'nightly', NULL, NULL, '{01a2b723-fb92-7631-8fbc-85557011f598,01a2b723-fb92-7743-86f6-bc89342a9397}', '(01a2b723-fb92-7a51-8262-80e5e29a9c42,summary,default,25,00:00:01,01:00:00,0.5,00:05:00,{},,,,,f,,,,,f,,,"(01a2b723-fb80-771e-a5c7-6c0338908876,,,,nightly,""2026-12-25 23:00:00+00"",""2026-12-26 23:00:00+00"",)",)', NULL);
INSERT INTO postrider._schedule VALUES
	('nightly', 2, '2026-12-27 23:00:00+00', '2026-12-26 23:00:00+00', NULL, NULL, 2, false, false, NULL, '{"task": {"kind": "shard", "queue": "default", "jitter": 0.5, "timeout": "300000 ms", "backoff_cap": "3600000 ms", "backoff_base": "1000 ms", "max_attempts": 25}, "then": {"kind": "summary", "queue": "default", "jitter": 0.5, "timeout": "300000 ms", "backoff_cap": "3600000 ms", "backoff_base": "1000 ms", "max_attempts": 25}, "shards": 2, "timing": {"tz": "Europe/Berlin", "cron": "@daily", "except": [], "dialect": null}, "misfire": "once", "on_dead": null, "overlap": "allow", "parameters": [], "misfire_cap": 100, "every_worker": false, "misfire_grace": "5000 ms"}', '{}');
INSERT INTO postrider._setting VALUES
	(true, 'format-1');
INSERT INTO postrider._shipment VALUES
	('2026-12-27 10:55:17.172919+00', 'default', '{01a2b723-f628-7e62-bc43-d0c6316ecf2e,01a2b723-f63e-7493-a592-9730afab3804,01a2b723-f63e-7d89-a193-72dca9ba4bc5,01a2b723-f63f-7106-a3c3-fd74347ddfab,01a2b723-f63f-7358-8c50-5085095f7d22,01a2b723-f63f-7502-aec3-3d8be6c55db7,01a2b723-f63f-7683-abde-fa7b72d7cd48,01a2b723-f63f-7dd2-8e76-f000be6bba37}', '{1,1,1,1,1,1,1,1}'),
	('2026-12-27 10:55:17.19228+00', 'default', '{01a2b723-f640-7014-be24-206a9ebc0b26,01a2b723-f6a4-78bc-90d0-5f03361269e0}', '{2,1}'),
	('2026-12-27 10:55:27.252098+00', 'default', '{01a2b723-f63f-7dd2-8e76-f000be6bba37}', '{2}'),
	('2026-12-27 10:55:17.573573+00', 'default', '{01a2b723-f63e-7d89-a193-72dca9ba4bc5,01a2b723-f63f-7106-a3c3-fd74347ddfab}', '{2,2}'),
	('2026-12-27 10:55:17.798031+00', 'default', '{01a2b723-f915-714f-ace4-003fcba4164b,01a2b723-f919-7c49-817a-94c4792c0117,01a2b723-f919-7ffb-af31-944a3341e24e,01a2b723-f91a-71df-903d-53cb39e8f1ff}', '{1,1,1,1}');
INSERT INTO postrider._subscription VALUES
	('billing', 1, NULL, 1, 0, 0, 0, '2026-12-27 10:55:17.163569+00', 0, '24:00:00', NULL, '{"task": {"kind": "invoice", "queue": "default", "jitter": 0.5, "timeout": "300000 ms", "backoff_cap": "3600000 ms", "backoff_base": "1000 ms", "max_attempts": 25}, "topics": ["format-1.paid"], "key_ttl": "604800000 ms", "on_dead": null, "exchange": "postrider.events"}', '[]', '{}');
INSERT INTO postrider._task_action VALUES
	('01a2b723-f63e-7d89-a193-72dca9ba4bc5', 2, '2026-12-27 10:55:17.559203+00', NULL),
	('01a2b723-f63f-7106-a3c3-fd74347ddfab', 2, '2026-12-27 10:55:17.559382+00', NULL);
INSERT INTO postrider._turn VALUES
	('01a2b723-f640-7014-be24-206a9ebc0b26', 1, 'account'),
	('01a2b723-f649-75ca-abe3-a198f47a379a', 2, 'account');
INSERT INTO postrider._worker VALUES
	('01a2b723-f54f-7459-8f5e-caee30c7718f', 'worker', '{default}', '{16}', '{plain,slow,flaky,invoice,doomed}', '00:00:15', '2026-12-27 10:55:16.819489+00', '2026-12-27 10:55:16.843227+00', '-00:00:00.000438', 'host', '127.0.0.1', '0.1.0', NULL, false, '{"cores": 2, "queues": [{"name": "default", "kinds": {}, "slots": 16, "busy_slots": 0, "self_sizing": false, "fitting_concurrency": null}], "host_load": 4.93, "cores_used": 0.00878, "memory_bytes": 17698816}', NULL);
SELECT pg_catalog.setval('postrider._action_id_seq', 7, true);
SELECT pg_catalog.setval('postrider._gate_id_seq', 2, true);
SELECT pg_catalog.setval('postrider._run_news_id_seq', 1, false);
SELECT pg_catalog.setval('postrider._turn_place', 4, true);
ALTER TABLE ONLY postrider._action
    ADD CONSTRAINT _action_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._attempt
    ADD CONSTRAINT _attempt_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._blocked_host
    ADD CONSTRAINT _blocked_host_pkey PRIMARY KEY (host);
ALTER TABLE ONLY postrider._cancel_request
    ADD CONSTRAINT _cancel_request_pkey PRIMARY KEY (worker_id, attempt_id);
ALTER TABLE ONLY postrider._declaration
    ADD CONSTRAINT _declaration_pkey PRIMARY KEY (scope, name, fingerprint);
ALTER TABLE ONLY postrider._event_loss
    ADD CONSTRAINT _event_loss_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY postrider._finished
    ADD CONSTRAINT _finished_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._full_queue
    ADD CONSTRAINT _full_queue_pkey PRIMARY KEY (name);
ALTER TABLE ONLY postrider._gate_hold
    ADD CONSTRAINT _gate_hold_pkey PRIMARY KEY (gate_id, until);
ALTER TABLE ONLY postrider._gate
    ADD CONSTRAINT _gate_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._gate_state
    ADD CONSTRAINT _gate_state_pkey PRIMARY KEY (gate_id);
ALTER TABLE ONLY postrider._handout
    ADD CONSTRAINT _handout_pkey PRIMARY KEY (lease_id, queue);
ALTER TABLE ONLY postrider._held
    ADD CONSTRAINT _held_pkey PRIMARY KEY (queue, kind, since, task_id, dispatch);
ALTER TABLE ONLY postrider._history_mark
    ADD CONSTRAINT _history_mark_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY postrider._history
    ADD CONSTRAINT _history_pkey PRIMARY KEY (slot_seconds, at, queue);
ALTER TABLE ONLY postrider._key
    ADD CONSTRAINT _key_pkey PRIMARY KEY (kind, key);
ALTER TABLE ONLY postrider._live
    ADD CONSTRAINT _live_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._migration
    ADD CONSTRAINT _migration_pkey PRIMARY KEY (version);
ALTER TABLE ONLY postrider._note
    ADD CONSTRAINT _note_pkey PRIMARY KEY (task_id, attempt_id, slot);
ALTER TABLE ONLY postrider._permit
    ADD CONSTRAINT _permit_pkey PRIMARY KEY (gate_id, attempt_id);
ALTER TABLE ONLY postrider._queue
    ADD CONSTRAINT _queue_pkey PRIMARY KEY (name);
ALTER TABLE ONLY postrider._relay
    ADD CONSTRAINT _relay_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._replay
    ADD CONSTRAINT _replay_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._replay_task
    ADD CONSTRAINT _replay_task_pkey PRIMARY KEY (replay_id, place);
ALTER TABLE ONLY postrider._run_news
    ADD CONSTRAINT _run_news_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._run
    ADD CONSTRAINT _run_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._schedule_outcome
    ADD CONSTRAINT _schedule_outcome_pkey PRIMARY KEY (schedule);
ALTER TABLE ONLY postrider._schedule
    ADD CONSTRAINT _schedule_pkey PRIMARY KEY (name);
ALTER TABLE ONLY postrider._setting
    ADD CONSTRAINT _setting_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY postrider._subscription
    ADD CONSTRAINT _subscription_pkey PRIMARY KEY (name);
ALTER TABLE ONLY postrider._task_action
    ADD CONSTRAINT _task_action_pkey PRIMARY KEY (task_id, action_id);
ALTER TABLE ONLY postrider._turn
    ADD CONSTRAINT _turn_pkey PRIMARY KEY (task_id);
ALTER TABLE ONLY postrider._worker
    ADD CONSTRAINT _worker_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._gate
    ADD CONSTRAINT gate_is_named_once UNIQUE (scope, name);
CREATE INDEX _action_age ON postrider._action USING btree (at);
CREATE INDEX _attempt_ended ON postrider._attempt USING btree (finished_at);
CREATE INDEX _attempt_task ON postrider._attempt USING btree (task_id);
CREATE INDEX _attempt_uncharged ON postrider._attempt USING btree (finished_at) WHERE (outcome = ANY (ARRAY['snoozed'::text, 'released'::text]));
CREATE INDEX _event_due ON postrider._event_outbox USING btree (publish_at) WHERE (ordering_key IS NULL);
CREATE INDEX _event_log_age ON postrider._event_log USING btree (published_at);
CREATE INDEX _event_order ON postrider._event_outbox USING btree (ordering_key, place) WHERE (ordering_key IS NOT NULL);
CREATE INDEX _finished_dead ON postrider._finished USING btree (finished_at, id) INCLUDE (queue, kind) WHERE (state = 'dead'::text);
CREATE INDEX _finished_key ON postrider._finished USING btree (key) WHERE (key IS NOT NULL);
CREATE INDEX _finished_parent ON postrider._finished USING btree (parent_id) WHERE (parent_id IS NOT NULL);
CREATE INDEX _finished_prunable ON postrider._finished USING btree (finished_at) WHERE (state <> 'dead'::text);
CREATE INDEX _key_expiry ON postrider._key USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX _live_expiry ON postrider._live USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX _live_parent ON postrider._live USING btree (parent_id) WHERE (parent_id IS NOT NULL);
CREATE INDEX _live_planned ON postrider._live USING btree (scheduled_at);
CREATE INDEX _ordered_event_due ON postrider._event_outbox USING btree (publish_at) WHERE (ordering_key IS NOT NULL);
CREATE INDEX _outbox_due ON postrider._outbox USING btree (queue, publish_at, task_id);
CREATE INDEX _replay_unfinished ON postrider._replay USING btree (id) WHERE (state <> 'finished'::text);
CREATE INDEX _run_history ON postrider._run USING btree (schedule, instant, id) WHERE (schedule IS NOT NULL);
CREATE INDEX _run_open ON postrider._run USING btree (schedule) WHERE (state = 'running'::text);
CREATE INDEX _run_pinned ON postrider._run USING btree (id) WHERE ((state = 'running'::text) AND has_pins);
CREATE INDEX _run_prunable ON postrider._run USING btree (finished_at) WHERE (state = ANY (ARRAY['succeeded'::text, 'cancelled'::text, 'skipped'::text]));
CREATE INDEX _run_waiting ON postrider._run USING btree (schedule, instant) WHERE (state = 'waiting'::text);
CREATE INDEX _schedule_due ON postrider._schedule USING btree (next_at) WHERE (paused_at IS NULL);
CREATE INDEX _shipment_arrival ON postrider._shipment USING btree (queue, arrives_at);
CREATE INDEX _turn_order ON postrider._turn USING btree (ordering_key, place);
CREATE CONSTRAINT TRIGGER place_at_commit AFTER INSERT OR UPDATE ON postrider._event_outbox DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (((new.ordering_key IS NOT NULL) AND (new.place IS NULL))) EXECUTE FUNCTION postrider._place_event();
CREATE CONSTRAINT TRIGGER place_at_commit AFTER INSERT OR UPDATE ON postrider._turn DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN ((new.place IS NULL)) EXECUTE FUNCTION postrider._place_turn();
-- PostgreSQL database dump complete

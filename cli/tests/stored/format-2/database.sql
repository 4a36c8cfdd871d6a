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
CREATE TYPE postrider._choice AS (
	tenant text,
	priority smallint,
	usage double precision,
	kind text,
	row_id tid,
	task_id uuid,
	dispatch bigint,
	estimate double precision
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
CREATE TYPE postrider._offer AS (
	kind text,
	estimate double precision,
	rank double precision,
	lag interval
);
CREATE TYPE postrider._report AS (
	task_id uuid,
	attempt_id uuid,
	outcome text,
	delay interval,
	error_code text,
	error text,
	result jsonb,
	attempt_trace text,
	abandons_transaction boolean
);
CREATE TYPE postrider._room AS (
	slots integer,
	ahead integer,
	max_bytes integer,
	batch_kinds text[],
	slow_seconds double precision,
	kept_slots integer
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
CREATE TYPE postrider._task_record AS (
	id uuid,
	kind text,
	queue text,
	payload jsonb,
	max_attempts integer,
	backoff_base interval,
	backoff_cap interval,
	jitter real,
	timeout interval,
	scheduled_at timestamp with time zone,
	delay interval,
	expires_at timestamp with time zone,
	expires_in interval,
	key text,
	key_ttl interval,
	replaces boolean,
	ordering_key text,
	on_dead postrider._definition,
	parent_id uuid,
	correlation_id text,
	metadata jsonb,
	traceparent text,
	tracestate text,
	joins_trace boolean,
	shard postrider._shard,
	origin postrider._origin,
	debounce interval,
	debounce_max interval,
	follows uuid,
	tenant text,
	priority integer
);
CREATE TYPE postrider._transition AS (
	row_id tid,
	state text,
	outcome text,
	due timestamp with time zone,
	error_code text,
	error text,
	result jsonb,
	attempt_trace text
);
CREATE FUNCTION postrider._abandon_workflows(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    update _step set undo_state = 'due'
    where task_id = any(task_ids) and undo is not null and undo_state is null;
    perform _request_tending(task_ids, '0');
end $$;
CREATE FUNCTION postrider._accept_task(fields jsonb, label text DEFAULT ''::text) RETURNS postrider._task_record
    LANGUAGE plpgsql
    AS $$
declare
    t _task_record := _task_from(_without_lineage(
        case when fields ? 'unset' then _with_kind_defaults(fields) else fields end));
begin
    if not _is_plainly_valid(t) then
        perform _refuse(label || _task_problem(t));
    end if;
    if _has_options(t) then
        perform _refuse(label || _options_problem(t));
    end if;
    perform _refuse_taken_id() from _finished where id = t.id;
    if current_setting('postrider.task_id', true) <> '' then
        return case when _running_task() is null then t else _inherit(t, _running_task()) end;
    end if;
    return t;
end $$;
CREATE FUNCTION postrider._accept_tasks(list jsonb) RETURNS postrider._task_record[]
    LANGUAGE plpgsql
    AS $$
declare
    is_in_handler boolean := _running_task() is not null;
    tasks _task_record[] := array(
        select case when is_in_handler or _has_options(t) or not _is_plainly_valid(t)
            then _accept_task(fields) else t end
        from (
            select fields, _task_from(_without_lineage(fields)) as t
            from (
                select case when element ? 'unset' then _with_kind_defaults(element)
                    else element end
                from jsonb_array_elements(list) element offset 0
            ) completed (fields) offset 0
        ) sent);
begin
    perform _refuse_taken_id() from _finished where id = any(array(select id from unnest(tasks)));
    return tasks;
end $$;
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
COMMENT ON TABLE postrider._action IS 'The audit trail: what operators did.';
CREATE FUNCTION postrider._actions(before bigint, since timestamp with time zone, most integer) RETURNS SETOF postrider._action
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select * from _find_actions(before, jsonb_build_object('since', since), most)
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
    from _task_action t join _action a on a.id = t.action_id where t.task_id = task
    order by t.at desc limit most
$$;
CREATE FUNCTION postrider._add_up_tallies(subscription_name text) RETURNS void
    LANGUAGE sql
    AS $$
    with tally as (delete from _subscription_tally where name = subscription_name returning *)
    update _subscription s set
        received = s.received + t.received, duplicates = s.duplicates + t.duplicates,
        without_id = s.without_id + t.without_id, parked = s.parked + t.parked,
        unmatched = s.unmatched + t.unmatched, received_at = t.received_at
    from (
        select sum(received) as received, sum(duplicates) as duplicates,
            sum(without_id) as without_id, sum(parked) as parked, sum(unmatched) as unmatched,
            max(received_at) as received_at
        from tally having count(*) > 0) t
    where s.name = subscription_name
$$;
CREATE TABLE postrider._erasure (
    id bigint NOT NULL,
    began_at timestamp with time zone NOT NULL,
    tenant text
);
COMMENT ON TABLE postrider._erasure IS 'Erasures that have begun and are not finished.';
CREATE FUNCTION postrider._advance_erasure(e postrider._erasure) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    if exists (select from _erasure_batch where erasure_id = e.id) then
        return _erase_batch(e.id);
    end if;
    -- Requests to send the next task of an ordering key that has none left.
    delete from _outbox where ctid = any(array(
        select ctid from _outbox o
        where ordering_key is not null
            and (select true from _turn where ordering_key = o.ordering_key limit 1) is null
        for update skip locked));
    if e.tenant is not null then
        perform _scrub_tenant(e.tenant);
    end if;
    delete from _erasure where id = e.id;
    return true;
end $$;
CREATE FUNCTION postrider._after_retries(task_ids uuid[], OUT recovered bigint, OUT retrying bigint) RETURNS record
    LANGUAGE sql STABLE
    AS $$
    select count(*) filter (where state in ('succeeded', 'skipped')),
        count(*) filter (where state in ('pending', 'running'))
    from (
        select (select state from tasks where id = task limit 1) from unnest(task_ids) task offset 0
    ) found (state)
$$;
CREATE FUNCTION postrider._allowance(queue_name text, kind_name text, unclaimed uuid[], INOUT room integer, OUT pause double precision) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    g _gate;
    s _gate_state;
    max_running integer;
    share record;
begin
    pause := 0;
    for g in select * from _limits_of(queue_name, array[kind_name]) order by id loop
        pause := greatest(pause, case when g.paused_at is not null then 1
            else date_part('epoch', _throttled_until(g.id) - moment) end);
        if g.paused_at is not null or _throttled_until(g.id) is not null then
            room := 0;
        end if;
    end loop;
    for g in select * from _limits_of(queue_name, array[kind_name]) order by id loop
        exit when room = 0;
        select * into s from _gate_state where gate_id = g.id for update skip locked;
        if not found then
            room := 0;
            pause := 0.002;
            return;
        end if;
        moment := clock_timestamp();
        if g.has_breaker or s.permits + room > g.concurrency or _limits_tenants(g) then
            s := _sweep_permits(g, s, queue_name, unclaimed);
        end if;
        max_running := least(g.concurrency, case when g.has_breaker then (s.breaker).slots end);
        if max_running - s.permits <= room or s.waiter is not null then
            share := _pass_permit_fairly(
                s, least(room, max_running - s.permits), queue_name || ' ' || kind_name);
            s := share.s;
            room := greatest(share.room, 0);
            pause := greatest(pause, 0.02, date_part('epoch', case when max_running = 0
                then (s.breaker).since + (s.breaker).cooldown - moment end));
        end if;
        if g.rate is not null then
            -- Workers ask now and then, so a tenth of a second is made up for.
            s.tokens := least(s.tokens + g.rate * greatest(
                date_part('epoch', moment - s.tokens_at), 0), coalesce(g.burst, 1) + g.rate / 10);
            if s.tokens < room + 1 then
                room := floor(s.tokens);
                pause := greatest(pause, 0.02, (room + 1 - s.tokens) / g.rate);
            end if;
        end if;
        update _gate_state
        set tokens = s.tokens, tokens_at = moment, permits = s.permits, breaker = s.breaker,
            waiter = s.waiter, waiter_since = s.waiter_since, waiter_asked_at = s.waiter_asked_at
        where gate_id = g.id;
    end loop;
end $$;
CREATE FUNCTION postrider._announce_deaths(dead_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform _publish_event(
        jsonb_build_object(
            'id', _new_id(), 'topic', 'postrider.dead.' || kind, 'correlation_id', correlation_id,
            'traceparent', coalesce(attempt_trace, traceparent), 'task_id', id),
        null,
        jsonb_build_object(
            'task_id', id, 'kind', kind, 'queue', queue, 'key', key, 'attempts', attempt,
            'error_code', last_error_code, 'error', last_error))
    from _finished f
    where id = any(dead_ids) and ((origin).topic like 'postrider.dead.%') is not true and exists (
        select from _gate g
        where announces_dead and (g.scope, g.name) in (('kind', f.kind), ('queue', f.queue)));
end $$;
CREATE FUNCTION postrider._apply_run_progress() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    page constant integer := 1000;
    taken integer := 0;
    progress record;
    r _run;
    final _task_record;
    finals _task_record[];
    final_runs uuid[];
    bad record;
begin
    for progress in
        with taken as (delete from _run_news
            where id = any(array(select id from _run_news order by id limit page)) returning *)
        select run_id, count(*) as entries, sum(succeeded) as succeeded, sum(dead) as dead,
            sum(cancelled) as cancelled, bool_or(cancels) as cancels
        from taken group by run_id
    loop
        taken := taken + progress.entries;
        select * into r from _run where id = progress.run_id;
        continue when not found;
        if progress.cancels then
            perform _cancel_run(r);
        end if;
        r.succeeded := r.succeeded + progress.succeeded;
        r.dead := r.dead + progress.dead;
        r.cancelled := r.cancelled + progress.cancelled;
        r.state := case when r.succeeded + r.dead + r.cancelled < r.total then 'running'
            when r.dead > 0 then 'failed' when r.cancelled > 0 then 'cancelled'
                else 'succeeded' end;
        r.finished_at := case when r.state <> 'running' then clock_timestamp() end;
        final := coalesce(r.final_task, _task_from_release_1(r.then_task));
        if r.state = 'succeeded' and r.then_id is null and final.kind is not null then
            final.id := _new_id();
            finals := finals || final;
            final_runs := final_runs || r.id;
            r.then_id := final.id;
        end if;
        update _run set succeeded = r.succeeded, dead = r.dead, cancelled = r.cancelled,
            state = r.state, finished_at = r.finished_at, then_id = r.then_id,
            then_task = case when r.then_id is null then then_task end,
            final_task = case when r.then_id is null then final_task end
        where id = r.id;
        if r.schedule is not null and r.state <> 'running' then
            perform _record_run_end(r);
        end if;
    end loop;
    if finals is not null then
        for bad in select * from _isolate('_insert_tasks', finals) loop
            update _run set
                state = 'failed', then_id = null, final_task = finals[bad.index],
                reason = 'its final task cannot be enqueued: ' || bad.problem
            where id = final_runs[bad.index];
        end loop;
    end if;
    return taken = page;
end $$;
CREATE FUNCTION postrider._archive(transitions postrider._transition[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    keyed_ids uuid[];
    ordered_ids uuid[];
    follow_up_ids uuid[];
    shard_ids uuid[];
    dead_ids uuid[];
    awaited_ids uuid[];
    abandoned_ids uuid[];
begin
    with kept as (
        insert into _finished (
            id, state, kind, queue, key, ordering_key, key_ttl, payload, result, parent_id,
            correlation_id, metadata, created_at, scheduled_at, available_at, expires_at,
            finished_at, max_attempts, backoff_base, backoff_cap, jitter, timeout, on_dead,
            dispatch, attempt, attempt_id, worker_name, started_at, traceparent, tracestate,
            attempt_trace, last_error_code, last_error, shard, origin, tenant, priority,
            has_steps, is_awaited, first_scheduled_at)
        select
            l.id, e.state, l.kind, l.queue, l.key, l.ordering_key, l.key_ttl,
            case when e.state = 'succeeded'
                    and l.kind in (select * from _kinds_dropping_payloads())
                then 'null' else l.payload end,
            coalesce(l.result, e.result), l.parent_id, l.correlation_id, l.metadata, l.created_at,
            l.scheduled_at, l.available_at, l.expires_at, coalesce(l.committed_at, moment),
            l.max_attempts, l.backoff_base, l.backoff_cap, l.jitter, l.timeout, l.on_dead,
            l.dispatch, l.attempt, l.attempt_id, l.worker_name, l.started_at, l.traceparent,
            l.tracestate,
            case when l.committed_at is null then e.attempt_trace else l.attempt_trace end,
            case when e.error is null then l.last_error_code else e.error_code end,
            coalesce(e.error, l.last_error), l.shard, l.origin, l.tenant, l.priority,
            l.has_steps, l.is_awaited, l.first_scheduled_at
        from unnest(transitions) e join _live l on l.ctid = e.row_id
        where e.state <> 'pending'
        returning id, key is not null and state <> 'dead' as has_key,
            ordering_key is not null as is_ordered, state = 'dead' and (on_dead).kind is not null
                as has_follow_up, (shard).number is not null as is_shard, state = 'dead' as is_dead,
            is_awaited, has_steps and state in ('dead', 'cancelled') as is_abandoned
    )
    select array_agg(id) filter (where has_key), array_agg(id) filter (where is_ordered),
        array_agg(id) filter (where has_follow_up),
        array_agg(id) filter (where is_shard), array_agg(id) filter (where is_dead),
        array_agg(id) filter (where is_awaited), array_agg(id) filter (where is_abandoned)
    into keyed_ids, ordered_ids, follow_up_ids, shard_ids, dead_ids, awaited_ids, abandoned_ids
    from kept;
    delete from _live where ctid =
        any(array(select e.row_id from unnest(transitions) e where e.state <> 'pending'));
    if keyed_ids is not null then
        perform _release_keys(keyed_ids);
    end if;
    if ordered_ids is not null then
        perform _end_turns(ordered_ids);
    end if;
    if follow_up_ids is not null then
        perform _enqueue_follow_ups(follow_up_ids);
    end if;
    if shard_ids is not null then
        perform _record_shard_progress(shard_ids, 1);
    end if;
    if dead_ids is not null then
        perform _announce_deaths(dead_ids);
    end if;
    if awaited_ids is not null then
        perform _settle_awaited(awaited_ids);
    end if;
    if abandoned_ids is not null then
        perform _abandon_workflows(abandoned_ids);
    end if;
end $$;
CREATE FUNCTION postrider._asks_only_for(filter jsonb, fields text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    select filter ?| fields and filter - fields = '{}'
$$;
CREATE FUNCTION postrider._at_most(choices postrider._choice[], kinds text[], most integer) RETURNS postrider._choice[]
    LANGUAGE sql IMMUTABLE
    AS $$
    select array(
        select choice from (
            select choices[ordinality] as choice, ordinality, kind = any(kinds) as is_counted,
                count(*) filter (where kind = any(kinds)) over (order by ordinality) as so_far
            from unnest(choices) with ordinality
        ) c
        where (is_counted and so_far > most) is not true order by ordinality)
$$;
CREATE FUNCTION postrider._await_turns(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION postrider._await_undos(task uuid, fence uuid, trace text) RETURNS TABLE(is_suspended boolean)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    if _fence_step(task, fence, false) is not null then
        perform _suspend(task, fence, 'undos', _never(), trace);
        return query select true;
    end if;
end $$;
CREATE FUNCTION postrider._awaited(task_ids uuid[], dispatches bigint[]) RETURNS SETOF postrider._dispatch
    LANGUAGE sql STABLE
    AS $$
    select waiting.* from unnest(task_ids, dispatches) t (id, dispatch), lateral (
        select l.id, l.dispatch, l.queue, l.available_at, null::text from _live l
        where l.id = t.id and l.dispatch = t.dispatch and l.attempt_id is null
            and not _is_ranked(l.tenant, l.priority) and (
                select true from _held h
                where (h.queue, h.kind, h.priority, h.tenant, h.worker, h.since, h.task_id,
                    h.dispatch)
                    = (l.queue, l.kind, l.priority, '', coalesce((l.shard).worker, ''),
                        l.available_at, l.id, l.dispatch)) is null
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
    select pair.queue, pair.kind, coalesce(l.due, 0), coalesce(l.running, 0),
        coalesce(l.total - l.due - l.running, 0),
        coalesce(l.retrying, 0), coalesce(d.dead, 0), coalesce(l.arrived, 0), coalesce(l.late, 0),
        case when l.planned <= moment then date_part('epoch', moment - l.planned) end,
        case when l.due > 0 then date_part('epoch', moment - l.due_since) end,
        date_part('epoch', moment - l.started), date_part('epoch', l.timeout),
        coalesce(l.awaiting, 0) + coalesce(ready.tasks, 0)
    from (
        select t.queue, t.kind, count(*) as total,
            count(*) filter (where t.attempt_id is null and t.available_at <= moment) as due,
            count(*) filter (where t.awaits_turn and t.available_at <= moment) as awaiting,
            count(t.attempt_id) as running,
            count(*) filter (
                where t.available_at > moment and t.scheduled_at <= moment) as retrying,
            count(*) filter (where greatest(t.created_at, t.scheduled_at) > arrived_since
                and t.scheduled_at <= moment) as arrived,
            count(*) filter (where t.scheduled_at < late_before) as late,
            min(t.scheduled_at) as planned,
            min(t.available_at) filter (where t.attempt_id is null) as due_since, min(t.started_at)
                as started, max(t.timeout) filter (where t.attempt_id is not null) as timeout
        from _live t where t.scheduled_at <= horizon and t.committed_at is null group by 1, 2
    ) l full join _dead_counts() d using (queue, kind) as pair
    left join (
        -- An entry that waits only for its turn at a slot is not held.
        select e.queue, e.kind, sum(tasks)::bigint as tasks from (
            select h.queue, h.kind, count(*) as tasks, h.worker <> '' or h.tenant in (
                select name from _tenant where paused_at is not null
                union select tenant from _tenant_hold where until > moment) as is_stopped
            from _held h where h.since <= moment group by 1, 2, 4
        ) e (queue, kind, tasks, is_stopped)
        where is_stopped or exists (select from _limits_of(e.queue, array[e.kind]))
        group by 1, 2
    ) ready
        on ready.queue = pair.queue and ready.kind = pair.kind;
end $$;
CREATE FUNCTION postrider._backoff(failures integer, base interval, cap interval, jitter real) RETURNS interval
    LANGUAGE sql
    AS $$
    -- In seconds, with a capped exponent, so that no attempt count can overflow an interval.
    select interval '1 second' * (1 - jitter * random())
        * least(date_part('epoch', cap), date_part('epoch', base) * 2 ^ least(failures - 1, 64))
$$;
CREATE FUNCTION postrider._begin_erasure(who text, why text, filter jsonb, matching_ids uuid[]) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $_$
declare
    erasure bigint;
    searched text;
    event_ids uuid[] := _events_matching(filter, matching_ids);
begin
    for searched in
        select value #>> '{}'
        from unnest(_personal_fields()) field,
            jsonb_path_query(filter -> field, 'strict $.**') value
        -- A shorter one is likely to be in the reason by chance.
        where jsonb_typeof(value) in ('string', 'number') and length(value #>> '{}') >= 4
    loop
        why := replace(why, searched, '(erased)');
    end loop;
    erasure := _record_action(who, 'tasks erase', _without_personal_fields(filter), why);
    perform _mark_tasks(erasure, '{}');
    insert into _erasure (id, began_at, tenant) values (
        erasure, clock_timestamp(),
        case when _asks_only_for(filter, '{tenant}') then filter ->> 'tenant' end);
    perform _queue_erasure(erasure, matching_ids, '0');
    if event_ids <> '{}' then
        -- Now, since these events are the only way to them.
        perform _queue_erasure(erasure, _tasks_made_of(
            _events_matching(filter, '{}') || _events_published_by(matching_ids)), '0');
    end if;
    perform _count_erased_events(erasure, _scrub_events(event_ids));
    perform _scrub_matches(filter, matching_ids);
    return erasure;
end $_$;
CREATE FUNCTION postrider._bindings(definition jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $$
    select jsonb_agg(jsonb_build_array(definition -> 'exchange', topic))
    from jsonb_array_elements(definition -> 'topics') topic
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
    select g.name, (s.breaker).state from _gate g join _gate_state s on s.gate_id = g.id
    where g.has_breaker
$$;
CREATE FUNCTION postrider._bundle_size(queue_name text, tasks bigint) RETURNS integer
    LANGUAGE plpgsql STABLE
    AS $_$
declare
    workers bigint;
    slowest double precision;
begin
    select count(*), min(jsonb_path_query_first(
        w.vitals, '$.queues[*] ? (@.name == $name).tasks_per_second ? (@.type() == "number")',
        jsonb_build_object('name', queue_name))::float8)
    into workers, slowest from _working() w where queue_name = any(w.queues);
    return greatest(1, least(
        100, tasks / (4 * greatest(workers, 1)),
        coalesce(floor(slowest * 0.004), case when tasks < 100 then 1 end)));
end $_$;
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
    select ctid into row_id from _live
    where id = task and dispatch = task_dispatch and attempt_id is null
    for update skip locked;
    if found then
        perform _archive(
            array[_new_transition(row_id, 'dead', error_code => 'unsendable', error => reason)]);
        return true;
    end if;
    return not exists (
        select from _live where id = task and dispatch = task_dispatch and attempt_id is null);
end $$;
CREATE FUNCTION postrider._call_children(task uuid, fence uuid, trace text, call_name text, step_number integer, step_names text[], children jsonb, bytes_each integer) RETURNS TABLE(is_suspended boolean)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    child_ids uuid[] := array(select (jsonb_array_elements(children) ->> 'id')::uuid);
begin
    if _fence_step(task, fence, child_ids <> '{}') is null then
        return;
    end if;
    perform set_config('postrider.task_id', task::text, true);
    with duplicate as (select * from _enqueue_tasks(children))
    insert into _step (
        task_id, name, type, state, number, started_at, finished_at, bytes, child_id, error_code,
        error)
    select task, c.name, 'child', case when d.holder is null then 'waiting' else 'failed' end,
        step_number, clock_timestamp(), case when d.holder is not null then clock_timestamp() end,
        case when d.holder is null then bytes_each else 0 end, coalesce(d.holder, c.id),
        case when d.holder is not null then 'duplicate' end,
        case when d.holder is not null then 'another task holds its key' end
    from unnest(step_names, child_ids) with ordinality c (name, id, index)
    left join duplicate d on d.index = c.index;
    update _live set is_awaited = true where id = any(child_ids);
    perform _suspend(task, fence, 'children:' || call_name, _never(), trace);
    return query select true;
end $$;
CREATE FUNCTION postrider._caller() RETURNS name
    LANGUAGE sql STABLE
    AS $$
    select coalesce(nullif(current_setting('role'), 'none'), session_user)::name
$$;
CREATE FUNCTION postrider._cancel_locked(row_ids tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    generation tid[] := row_ids;
begin
    while generation <> '{}' loop
        generation := array(
            select unnest(_lock_awaited_children(array(
                select id from _live where ctid = any(generation) and has_steps)))
            except select unnest(row_ids));
        row_ids := row_ids || generation;
    end loop;
    with running as (
        select * from _live where ctid = any(row_ids) and attempt_id is not null
    ), requested as (
        insert into _cancel_request (worker_id, attempt_id, task_id, queue)
        select worker_id, attempt_id, id, queue from running
    )
    insert into _attempt (
        id, task_id, number, outcome, kind, queue, worker_name, planned_at, available_at,
        started_at, finished_at)
    select attempt_id, id, attempt, 'cancelled', kind, queue, worker_name,
        _planned_if_first(attempt, created_at, scheduled_at, available_at), available_at,
        started_at, clock_timestamp()
    from running;
    perform _unsend(row_ids);
    perform _archive(array(
        select _new_transition(row_id, 'cancelled') from unnest(row_ids) row_id));
end $$;
CREATE FUNCTION postrider._cancel_of_release_1(id uuid DEFAULT NULL::uuid, kind text DEFAULT NULL::text, key text DEFAULT NULL::text) RETURNS text
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select cancel(id, kind, key)
$$;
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
    final_task postrider._task_record,
    CONSTRAINT cause_is_known CHECK ((cause = ANY (ARRAY['timetable'::text, 'manual'::text, 'backfill'::text, 'fan_out'::text]))),
    CONSTRAINT run_state_is_known CHECK ((state = ANY (ARRAY['waiting'::text, 'running'::text, 'succeeded'::text, 'failed'::text, 'cancelled'::text, 'skipped'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_cost_delay='1');
COMMENT ON TABLE postrider._run IS 'Runs: the tasks of one instant of a schedule, or of one fan-out.';
CREATE FUNCTION postrider._cancel_run(r postrider._run) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    locked record := _lock_live(r.task_ids);
begin
    perform _cancel_locked(locked.pending || locked.running);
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
    perform _mark_tasks(
        action_id, array(select id from _live where ctid = any(locked.pending || locked.running)));
    perform _cancel_locked(locked.pending || locked.running);
    changed := cardinality(locked.pending) + cardinality(locked.running);
    busy := locked.busy;
end $$;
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
    announces_dead boolean DEFAULT false NOT NULL,
    tenant_concurrency integer,
    tenant_rate double precision,
    tenant_overrides jsonb,
    restricts boolean GENERATED ALWAYS AS (((scope = 'limit'::text) OR has_breaker OR (num_nonnulls(concurrency, rate, paused_at, tenant_concurrency, tenant_rate, tenant_overrides) > 0))) STORED,
    defaults jsonb,
    retention interval,
    dead_retention interval,
    drops_payload boolean DEFAULT false NOT NULL,
    CONSTRAINT burst_is_positive CHECK ((burst > 0)),
    CONSTRAINT concurrency_is_bounded CHECK (((concurrency >= 1) AND (concurrency <= 100000))),
    CONSTRAINT rate_is_bounded CHECK (((rate >= (0.00001)::double precision) AND (rate <= ('1000000000'::numeric)::double precision))),
    CONSTRAINT scope_is_known CHECK ((scope = ANY (ARRAY['queue'::text, 'kind'::text, 'limit'::text]))),
    CONSTRAINT tenant_concurrency_is_bounded CHECK (((tenant_concurrency >= 1) AND (tenant_concurrency <= 100000))),
    CONSTRAINT tenant_rate_is_bounded CHECK (((tenant_rate >= (0.00001)::double precision) AND (tenant_rate <= ('1000000000'::numeric)::double precision)))
);
COMMENT ON TABLE postrider._gate IS 'Limits: the concurrency, rate, pause and breaker of a queue or of kinds.';
CREATE FUNCTION postrider._charge_tenant_rates(g postrider._gate, tenants text[]) RETURNS void
    LANGUAGE sql
    AS $$
    insert into _tenant_bucket (gate_id, tenant, next_at)
    select g.id, t.name,
        _next_start(g.id, t.name) + interval '1 second' * t.starts / own.tenant_rate
    from (select name, count(*) as starts from unnest(tenants) name group by name) t,
        _for_tenant(g, t.name) own
    where own.tenant_rate is not null
    on conflict (gate_id, tenant) do update set next_at = excluded.next_at
$$;
CREATE FUNCTION postrider._charge_tenants(queue_name text, choices postrider._choice[], taken postrider._choice[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
begin
    update _ready_set s set
        usage = t.usage + t.charge, touched_at = moment,
        is_ready = own.is_ready and (own.wake_at <= moment) is true,
        wake_at = case when not own.is_ready then s.wake_at
            when own.wake_at > moment then own.wake_at end
    from (
        select tenant, priority, min(usage) as usage,
            sum(seconds) / (select * from _weight(tenant)) as charge
        from (
            select tenant, priority, usage, 0 as seconds from unnest(choices)
            union all
            select tenant, priority, usage, estimate from unnest(taken)
        ) charges
        group by tenant, priority
    ) t, lateral (
        select r.ctid as row_id, r.is_ready, (
            select greatest(h.since, (select max(until) from _tenant_holds(r.tenant, r.kind) until))
            from _held h
            where (h.queue, h.kind, h.priority, h.tenant, h.worker)
                = (r.queue, r.kind, r.priority, r.tenant, r.worker)
            order by h.since limit 1) as wake_at
        from _ready_set r where (r.tenant, r.queue, r.priority) = (t.tenant, queue_name, t.priority)
        offset 0
    ) own
    where s.ctid = own.row_id;
end $$;
CREATE FUNCTION postrider._check_claims(since timestamp with time zone, OUT lost postrider._report[], OUT unfinished boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    -- A timeout begins when the handler does, and a batch may be gathered for a minute.
    longest_wait constant interval := '61 seconds';
    entries integer := 0;
    batch record;
    running record;
    ended tid[];
begin
    lost := '{}';
    unfinished := false;
    for batch in
        select b.ctid as row_id, b as claims, (select lease from _worker where id = b.worker_id)
        from _claim_batch b where check_at <= moment order by check_at for update skip locked
    loop
        select array_agg(id) as task_ids, array_agg(attempt_id) as attempt_ids,
            min(lost_at) as check_at,
            array_agg(_new_report(id, attempt_id, 'lost', error_code => 'lost', error => format(
                case when batch.lease is null then 'worker %s stopped renewing its lease'
                    else 'worker %s did not end the attempt at its timeout' end,
                worker_name))) filter (where lost_at <= moment) as lost
        into running
        from _still_running(batch.claims) l, coalesce(
            greatest(l.started_at + l.timeout + case when l.is_ahead then longest_wait else '0' end,
                since) + batch.lease,
            moment) lost_at;
        if running.task_ids is null then
            ended := ended || batch.row_id;
        else
            lost := lost || running.lost;
            update _claim_batch
            set task_ids = running.task_ids, attempt_ids = running.attempt_ids,
                check_at = greatest(least(running.check_at, moment + interval '10 seconds'), moment)
            where ctid = batch.row_id;
        end if;
        entries := entries + 10 + cardinality((batch.claims).task_ids);
        unfinished := entries >= 20000 or cardinality(lost) >= 1000;
        exit when unfinished;
    end loop;
    delete from _claim_batch where ctid = any(ended);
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
    perform _add_up_tallies(subscription_name);
    update _subscription set waiting = messages, problem = trouble
    where name = subscription_name and revision = read_revision
        and (waiting, problem) is distinct from (messages, trouble);
    return exists (
        select from _subscription where name = subscription_name and revision = read_revision);
end $$;
CREATE FUNCTION postrider._choice_lock(queue_name text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    select hashtextextended(queue_name, 1886351995)
$$;
CREATE FUNCTION postrider._choose(queue_name text, taker text, offers postrider._offer[], clocks double precision[], wanted integer, sync_size integer) RETURNS SETOF postrider._choice
    LANGUAGE plpgsql STABLE
    AS $$
declare
    moment timestamptz := clock_timestamp();
    -- A tenant whose kind was held back has fallen behind. It may catch up by this many seconds.
    max_credit constant double precision := 1;
    head record;
begin
    select first.tenant, first.priority, clocks[first.priority] - max_credit as least_usage,
        greatest(first.usage, clocks[first.priority] - max_credit) as usage,
        greatest(0.01, coalesce(first.estimate, k.estimate) * sync_size / 8) as turn
    into head
    from unnest(offers) k, lateral (
        select s.tenant, s.priority, s.usage, s.estimate from _ready_set s
        where s.queue = queue_name and s.kind = k.kind and s.is_ready and s.worker in ('', taker)
        order by s.priority, s.usage limit 1
    ) first
    order by first.priority, first.usage limit 1;
    if not found then
        return;
    end if;
    -- A tenant that has no rival needs no turns.
    perform from unnest(offers) k, lateral (
        select from _ready_set s
        where s.queue = queue_name and s.kind = k.kind and s.is_ready and s.priority = head.priority
            and s.tenant <> head.tenant
        limit 1) rival
    limit 1;
    if not found then
        head.turn := 'infinity';
    end if;
    return query
    select t.tenant, head.priority, greatest(t.usage, head.least_usage), turn.kind, turn.row_id,
        turn.task_id, turn.dispatch, turn.estimate
    from (
        select next.tenant, min(next.usage) as usage
        from unnest(offers) k, lateral (
            select s.tenant, s.usage from _ready_set s
            where s.queue = queue_name and s.kind = k.kind and s.is_ready
                and s.worker in ('', taker) and s.priority = head.priority
                and s.usage < head.usage + head.turn
            order by s.usage limit wanted
        ) next
        group by next.tenant order by 2 offset 0
    ) t
    left join lateral (
        select * from (
            select s.kind, e.row_id, e.task_id, e.dispatch, s.estimate,
                sum(s.estimate) over (
                    order by s.rank, e.since + s.lag, e.task_id
                    rows between unbounded preceding and 1 preceding) as earlier
            from (
                select own.kind, own.worker, coalesce(own.estimate, k.estimate) as estimate,
                    k.rank, k.lag
                from unnest(offers) k, lateral (
                    select * from _ready_set r
                    where (r.tenant, r.queue, r.priority, r.kind)
                        = (t.tenant, queue_name, head.priority, k.kind)
                        -- As a plain condition, it would let the planner walk all ready sets.
                        and r.is_ready is not false and r.worker || '' in ('', taker)
                    offset 0
                ) own
                where not exists (select from _tenant_holds(t.tenant, own.kind) offset 0) offset 0
            ) s, lateral (
                select h.ctid as row_id, h.task_id, h.dispatch, h.since from _held h
                where (h.queue, h.kind, h.priority, h.tenant, h.worker)
                    = (queue_name, s.kind, head.priority, t.tenant, s.worker) and h.since <= moment
                order by h.since, h.task_id limit least(wanted, ceil(head.turn / s.estimate))
            ) e
        ) merged
        where (earlier >= head.turn) is not true
    ) turn on true
    limit wanted;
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
    metadata jsonb,
    follows uuid,
    is_ahead boolean DEFAULT false NOT NULL,
    needs_slot boolean DEFAULT false NOT NULL,
    committed_at timestamp with time zone,
    result jsonb,
    tenant text,
    priority smallint DEFAULT 3 NOT NULL,
    has_steps boolean DEFAULT false NOT NULL,
    is_awaited boolean DEFAULT false NOT NULL,
    waiting_for text,
    first_scheduled_at timestamp with time zone
)
WITH (fillfactor='45', autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_cost_delay='1', vacuum_truncate='false');
COMMENT ON TABLE postrider._live IS 'Pending and running tasks. A task runs while it has an attempt id.';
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
COMMENT ON TABLE postrider._worker IS 'One row for each worker''s lease.';
CREATE FUNCTION postrider._claim(worker postrider._worker, task_ids uuid[], dispatches bigint[], attempt_ids uuid[], admitted boolean[], room postrider._room DEFAULT ROW(2147483647, 0, 0, '{}'::text[], NULL::double precision, 0)::postrider._room, is_chosen boolean DEFAULT false) RETURNS TABLE(attempt_id uuid, status text, task postrider._live)
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    claimed integer;
    entry record;
    early_ids uuid[];
    early_dispatches bigint[];
    expired _transition[];
    row_id tid;
begin
    return query
    with locked as (
        select ready.row_id, t.attempt_id, t.place
        from unnest(task_ids, dispatches, attempt_ids, admitted) with ordinality t (
            id, dispatch, attempt_id, admitted, place), lateral (
            select l.ctid as row_id from _live l
            where l.id = t.id and l.dispatch = t.dispatch and l.attempt_id is null
                and not l.awaits_turn and (is_chosen or not _is_ranked(l.tenant, l.priority))
                and l.available_at <= moment and (l.expires_at is null or l.expires_at > moment)
                and (l.losses < 2 or t.admitted) and ((l.shard).worker <> worker.name) is not true
                and (l.follows is null or not _may_run(l.follows))
                and (t.place <= room.slots or _may_wait(l, t.place, room))
            for update skip locked) ready
    ), started as (
        update _live l set
            attempt_id = locked.attempt_id, attempt = least(l.attempt, 2147483646) + 1,
            worker_id = worker.id, worker_name = worker.name, started_at = moment,
            is_ahead = locked.place > room.slots
                or l.kind = any(room.batch_kinds) and not l.needs_slot and l.losses = 0
        from locked where l.ctid = locked.row_id
        returning l as task
    ), recorded as (
        -- Most attempts have ended by then, so the rescuer reads each entry once.
        insert into _claim_batch (check_at, worker_id, task_ids, attempt_ids)
        select moment + interval '1 second', worker.id, array_agg((s.task).id),
            array_agg((s.task).attempt_id)
        from started s having count(*) > 0
    )
    select (s.task).attempt_id, 'claimed', s.task from started s;
    get diagnostics claimed = row_count;
    if claimed = cardinality(task_ids) then
        return;
    end if;
    -- Why the other entries were not claimed. One that started before this `moment` was claimed
    -- by an earlier try of the same sync.
    for entry in
        select t.attempt_id, t.admitted, t.place, current.task
        from unnest(task_ids, dispatches, attempt_ids, admitted) with ordinality t (
            id, dispatch, attempt_id, admitted, place), lateral (
            select l as task from _live l
            where l.id = t.id and l.dispatch = t.dispatch and not l.awaits_turn
                and (is_chosen or not _is_ranked(l.tenant, l.priority))
                and (l.attempt_id is null
                    or (l.attempt_id = t.attempt_id and l.started_at <> moment))
            offset 0
        ) current
    loop
        attempt_id := entry.attempt_id;
        task := entry.task;
        if task.attempt_id is not null then
            status := 'claimed';
            return next;
            continue;
        elsif task.expires_at <= moment then
            select l.ctid into row_id from _live l
            where l.id = task.id and l.dispatch = task.dispatch and l.attempt_id is null
            for update skip locked;
            if found then
                expired := expired || _expiry_of(row_id);
                continue;
            end if;
            status := 'busy';
        elsif task.available_at > moment then
            early_ids := early_ids || task.id;
            early_dispatches := early_dispatches || task.dispatch;
            continue;
        elsif _may_run(task.follows) then
            if not _supersede(task.follows) then
                perform _hand_back(array[task.id], array[task.dispatch], '250 ms');
                continue;
            end if;
            status := 'busy';
        elsif (task.shard).worker <> worker.name then
            perform _enter_ready_sets(array[_dispatch_of(task)]);
            continue;
        elsif entry.place > room.slots then
            status := 'needs_slot';
        elsif task.losses < 2 or entry.admitted then
            status := 'busy';
        else
            status := 'quarantine';
        end if;
        task := null;
        return next;
    end loop;
    if early_ids is not null then
        perform _hand_back(early_ids, early_dispatches, '0');
    end if;
    if expired is not null then
        perform _archive(expired);
    end if;
end $$;
CREATE TABLE postrider._handout (
    lease_id uuid NOT NULL,
    queue text NOT NULL,
    task_ids uuid[] NOT NULL,
    dispatches bigint[] NOT NULL,
    attempt_ids uuid[] NOT NULL,
    estimates double precision[]
)
WITH (fillfactor='10');
ALTER TABLE ONLY postrider._handout ALTER COLUMN task_ids SET STORAGE EXTERNAL;
ALTER TABLE ONLY postrider._handout ALTER COLUMN attempt_ids SET STORAGE EXTERNAL;
COMMENT ON TABLE postrider._handout IS 'What a worker last took from a queue''s ready sets, if it asks again.';
CREATE FUNCTION postrider._claim_chosen(taker postrider._worker, handout postrider._handout, room postrider._room) RETURNS TABLE(attempt_id uuid, task postrider._live, estimate double precision)
    LANGUAGE plpgsql
    AS $$
declare
    claimed integer;
begin
    return query
    select c.attempt_id, c.task, e.estimate
    from _claim(
        taker, handout.task_ids, handout.dispatches, handout.attempt_ids,
        array_fill(true, array[cardinality(handout.task_ids)]), room, is_chosen => true) c
    join unnest(handout.attempt_ids, handout.estimates) e (attempt_id, estimate)
        on e.attempt_id = c.attempt_id
    where c.status = 'claimed';
    get diagnostics claimed = row_count;
    -- The others have left their sets, and no worker will ask for them again.
    if claimed < cardinality(handout.task_ids) then
        perform _hand_back(handout.task_ids, handout.dispatches, '0');
    end if;
end $$;
CREATE FUNCTION postrider._claim_request(request_id text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    insert into _request (id, at) values (request_id, clock_timestamp()) on conflict do nothing;
    if not found then
        raise sqlstate 'PR208' using message =
            'postrider: this change has been made already, and was not made again';
    end if;
end $$;
CREATE FUNCTION postrider._claim_with_ready_sets(taker postrider._worker, queue_name text, limited_kinds text[], shortest_first boolean, task_ids uuid[], dispatches bigint[], attempt_ids uuid[], admitted boolean[], spare_ids uuid[], room postrider._room) RETURNS TABLE(attempt_id uuid, status text, task postrider._live, pause double precision, estimate double precision)
    LANGUAGE plpgsql
    AS $$
declare
    is_contested boolean;
    joining_kinds text[];
    direct integer[];
    used integer := 0;
    handout _handout;
    chosen record;
    rest double precision := 0;
begin
    perform pg_advisory_xact_lock(_choice_lock(queue_name));
    perform _wake_ready_sets(queue_name);
    is_contested := shortest_first or _has_ready_set(taker, queue_name, taker.kinds, true);
    joining_kinds := case when is_contested then taker.kinds else limited_kinds end;
    direct := array(
        select t.index from unnest(task_ids, dispatches) with ordinality t (id, dispatch, index)
        where (select l.attempt_id is not null
                or l.kind <> all(joining_kinds) and not _is_ranked(l.tenant, l.priority)
            from _live l where l.id = t.id and l.dispatch = t.dispatch));
    if cardinality(direct) < cardinality(task_ids)
        and _enter_ready_sets(_dispatches(task_ids, dispatches), joining_kinds) <> '{}'
    then
        perform _wake_ready_sets(queue_name);
    end if;
    if direct <> '{}' then
        return query select claim.*, null::float8, null::float8
        from (
            select array_agg(task_ids[index]) as ids, array_agg(dispatches[index]) as numbers,
                array_agg(attempt_ids[index]) as attempts, array_agg(admitted[index]) as admissions
            from unnest(direct) index
        ) e, _claim(taker, e.ids, e.numbers, e.attempts, e.admissions, room) claim;
        get diagnostics used = row_count;
    end if;
    room.ahead := greatest(room.ahead - greatest(used - room.slots, 0), 0);
    room.slots := greatest(room.slots - used, 0);
    select * into handout from _handout h
    where h.lease_id = taker.id and h.queue = queue_name and h.attempt_ids[1] = spare_ids[1];
    if not found then
        if not shortest_first then
            room.kept_slots := 0;
        end if;
        chosen := _take_from_ready_sets(
            taker, queue_name, _offers(taker, queue_name, limited_kinds, shortest_first),
            limited_kinds, spare_ids[:cardinality(spare_ids) - used], room);
        rest := chosen.pause;
        if chosen.needs_slot then
            return query select null::uuid, 'needs_slot', null::_live, null::float8, null::float8;
        end if;
        if chosen.taken <> '{}' then
            insert into _handout (lease_id, queue, task_ids, dispatches, estimates, attempt_ids)
            select taker.id, queue_name, array_agg(c.task_id), array_agg(c.dispatch),
                array_agg(c.estimate), spare_ids[:count(*)]
            from unnest(chosen.taken) c
            on conflict (lease_id, queue) do update
            set task_ids = excluded.task_ids, dispatches = excluded.dispatches,
                estimates = excluded.estimates, attempt_ids = excluded.attempt_ids
            returning * into handout;
        end if;
    end if;
    if handout.task_ids is not null then
        return query select c.attempt_id, 'claimed', c.task, null::float8, c.estimate
            from _claim_chosen(taker, handout, room) c;
    end if;
    return query select null::uuid, case
            when is_contested then 'contested'
            when rest = 0 and _has_ready_set(taker, queue_name, array(
                select unnest(taker.kinds) except select unnest(limited_kinds)), false)
            then 'handed_back'
            when cardinality(direct) < cardinality(task_ids) or rest is not null then 'ready_set'
            else 'no_ready_set'
        end,
        null::_live, rest, null::float8;
end $$;
CREATE FUNCTION postrider._clocks(queue_name text) RETURNS double precision[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce((select clocks from _queue_clock where queue = queue_name), '{0,0,0,0,0}');
end $$;
CREATE FUNCTION postrider._close_cancels(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    keys text[];
    queues text[];
begin
    with closed as (
        delete from _cancel_request where ctid = any(array(
            select ctid from _cancel_request where task_id = any(task_ids) for update skip locked))
        returning task_id, queue
    ), freed as (
        delete from _turn t using closed where t.task_id = closed.task_id
        returning t.ordering_key, closed.queue
    )
    select array_agg(ordering_key), array_agg(queue) into keys, queues from freed;
    perform _request_next_turn(keys, queues, '0');
end $$;
CREATE FUNCTION postrider._close_stale_cancels() RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    task_ids uuid[];
    attempt_ids uuid[];
begin
    select array_agg(task_id), array_agg(attempt_id) into task_ids, attempt_ids
    from (
        select * from _cancel_request c
        where coalesce(
            (select (w.renewed_at > c.heard_at + w.lease) is true
                from _worker w where w.id = c.worker_id),
            true)
        limit 1000
    ) stale;
    if task_ids is not null then
        perform _end_transactions(attempt_ids);
        perform _close_cancels(task_ids);
    end if;
end $$;
CREATE FUNCTION postrider._commit(task uuid, fence uuid, new_result jsonb, trace text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    row_id tid;
    archives_now boolean;
begin
    perform _expect_own_transaction(task);
    if current_setting('transaction_isolation') = 'serializable' then
        -- An update may write to index pages that other handlers have read, and so fail them.
        select ctid, true, _expect_commit() into row_id, archives_now
        from _live where id = task and attempt_id = fence for update;
    else
        update _live
        set committed_at = clock_timestamp(), result = new_result, attempt_trace = trace
        where id = task and attempt_id = fence
        -- Another task may be waiting for its turn or its key.
        returning ctid, ordering_key is not null or key_ttl < '1 hour', _expect_commit()
        into row_id, archives_now;
    end if;
    if archives_now then
        perform _archive(array[
            _new_transition(row_id, 'succeeded', result => new_result, attempt_trace => trace)]);
    end if;
    return row_id is not null;
end $$;
CREATE FUNCTION postrider._commit_batch(reports jsonb) RETURNS uuid[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    transitions _transition[];
    fenced uuid[];
begin
    if current_setting('application_name') <> _transaction_tag((reports #>> '{0,attempt_id}')::uuid)
    then
        raise invalid_transaction_state
            using message = 'the handler ended the batch''s transaction itself';
    end if;
    select array_agg(_new_transition(
            l.row_id, 'succeeded', result => r.result, attempt_trace => r.attempt_trace)),
        coalesce(array_agg(r.attempt_id) filter (where l.row_id is null), '{}')
    into transitions, fenced
    from (select * from jsonb_populate_recordset(null::_report, reports) order by task_id) r
    left join lateral (
        select ctid as row_id from _live where id = r.task_id and attempt_id = r.attempt_id
        for update
    ) l on true;
    if fenced = '{}' then
        perform _archive(transitions), _expect_commit();
    end if;
    return fenced;
end $$;
CREATE FUNCTION postrider._complete(task uuid, fence uuid, result jsonb, attempt_trace text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    if not _commit(task, fence, result, attempt_trace) then
        return false;
    end if;
    perform _record_reports(array[_new_report(task, fence, 'succeeded')]);
    return true;
end $$;
CREATE FUNCTION postrider._count_erased_events(erasure bigint, events bigint) RETURNS void
    LANGUAGE sql
    AS $$
    update _action
    set detail['events'] = to_jsonb(coalesce((detail ->> 'events')::bigint, 0) + events)
    where id = erasure and events > 0
$$;
CREATE FUNCTION postrider._count_events(after timestamp with time zone, until timestamp with time zone, only_topic text) RETURNS bigint
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select count(*) from _event_log
    where published_at > after and published_at <= until
        and (only_topic is null or (event).topic = only_topic)
$$;
CREATE FUNCTION postrider._count_follow_ups(task_ids uuid[]) RETURNS bigint
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select count(*) from unnest(task_ids) t (id), lateral (
        select (on_dead).kind from _finished where id = t.id and (on_dead).kind is not null offset 0
    ) follow_up
    -- One that has been pruned has run.
    where (
        select bool_and(state = 'cancelled') from tasks
        where parent_id = t.id and kind = follow_up.kind) is not true
$$;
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
    requeued bigint DEFAULT 0 NOT NULL,
    retried_ids uuid[] DEFAULT '{}'::uuid[] NOT NULL,
    CONSTRAINT flight_is_bounded CHECK (((most_in_flight >= 1) AND (most_in_flight <= 10000))),
    CONSTRAINT rate_is_positive CHECK ((rate > (0)::double precision)),
    CONSTRAINT replay_state_is_known CHECK ((state = ANY (ARRAY['running'::text, 'stopped'::text, 'halted'::text, 'finished'::text]))),
    CONSTRAINT tolerance_is_a_share CHECK (((tolerance >= (0)::double precision) AND (tolerance <= (1)::double precision))),
    CONSTRAINT trial_is_bounded CHECK (((trial >= 0) AND (trial <= 10000)))
)
WITH (fillfactor='30');
COMMENT ON TABLE postrider._replay IS 'Replays of dead tasks, with the state of their guards.';
CREATE FUNCTION postrider._count_outcomes(r postrider._replay, elapsed double precision) RETURNS postrider._replay
    LANGUAGE plpgsql
    AS $$
declare
    seen record;
begin
    select
        coalesce(array_agg(t.id) filter (where fate = 'flying'), '{}') as ids,
        coalesce(array_agg(t.attempt) filter (where fate = 'flying'), '{}') as attempts,
        coalesce(array_agg(t.id) filter (where fate = 'failed' and is_live), '{}') as retried_ids,
        count(*) filter (where fate = 'succeeded') as succeeded,
        count(*) filter (where fate = 'failed') as failed,
        count(*) filter (where fate = 'expired') as expired,
        max(last_error) filter (where fate = 'failed') as last_error
    into seen
    from unnest(r.flying_ids, r.flying_attempts) t (id, attempt), lateral (
        select case when l.attempt - (l.attempt_id is not null)::integer > t.attempt then 'failed'
            else 'flying' end,
            l.last_error, true
        from _live l where l.id = t.id
        union all
        select case when f.state = 'dead' then 'failed' when f.state = 'cancelled' then 'cancelled'
            when f.attempt_id is null then 'expired' else 'succeeded' end, f.last_error,
            false
        from _finished f where f.id = t.id
        offset 0
    ) task (fate, last_error, is_live);
    r.flying_ids := seen.ids;
    r.flying_attempts := seen.attempts;
    r.retried_ids := (r.retried_ids || seen.retried_ids)[:10000];
    r.succeeded := r.succeeded + seen.succeeded;
    r.failed := r.failed + seen.failed;
    r.expired := r.expired + seen.expired;
    r.last_error := coalesce(seen.last_error, r.last_error);
    r.judged := r.judged + seen.succeeded + seen.failed;
    r.judged_failed := r.judged_failed + seen.failed;
    -- A mean over about the last half second. Rounding keeps it from underflowing.
    r.pace := round(
        (r.pace * exp(-2 * least(elapsed, 10)) + 2 * (seen.succeeded + seen.failed))::numeric, 3);
    return r;
end $$;
CREATE FUNCTION postrider._dead_counts() RETURNS TABLE(queue text, kind text, dead bigint)
    LANGUAGE sql STABLE
    SET enable_seqscan TO 'off'
    AS $$
    select queue, kind, count(*) from _finished where state = 'dead' group by 1, 2
$$;
CREATE FUNCTION postrider._dead_undos() RETURNS TABLE(queue text, kind text, undos bigint, example uuid, workflow uuid)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select queue, kind, count(*), min(id::text)::uuid, (array_agg(parent_id order by id))[1]
    from _finished where state = 'dead' and is_awaited and ordering_key = _undo_key(parent_id)
    group by queue, kind
$$;
CREATE FUNCTION postrider._debounce_problem(t postrider._task_record) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    select case
        when t.debounce is null then 'debounce_max needs debounce'
        when t.key is null then 'debounce needs a key'
        when not (_is_duration(t.debounce) and _is_duration(t.debounce_max)) then
            'debounce and debounce_max must be between 0 and 100 years'
        when t.scheduled_at is not null or t.delay is not null then
            'debounce sets the time, so it cannot go with a delay or scheduled_at'
    end
$$;
CREATE FUNCTION postrider._debounce_task(t postrider._task_record, OUT holder uuid, OUT replaced boolean, OUT full_queue text) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    latest _debounce;
    moment timestamptz;
    row_id tid;
begin
    -- The row is the key's lock.
    insert into _debounce (kind, key, prune_at) values (t.kind, t.key, now() + interval '1 hour')
    on conflict (kind, key) do update set task_id = _debounce.task_id
    returning * into latest;
    row_id := _lock_if_pending(latest.task_id);
    if (select has_steps from _live where ctid = row_id) then
        row_id := null;
    end if;
    moment := clock_timestamp();
    -- Once a task has started, the next payload is the first of a new wait.
    if (select attempt = 0 from _live where ctid = row_id) is not true then
        latest.deadline := null;
    end if;
    latest.deadline := least(latest.deadline, moment + t.debounce_max);
    t.scheduled_at := least(moment + t.debounce, latest.deadline);
    if row_id is not null then
        holder := latest.task_id;
        replaced := _replace_pending(holder, t);
    elsif t.parent_id is null and exists (select from _full_queue where name = t.queue) then
        full_queue := t.queue;
        return;
    else
        -- The latest task may have been cancelled while the one before it still runs.
        t.follows := (
            select earlier.id
            from unnest(array[
                latest.task_id, latest.follows,
                (select task_id from _key where kind = t.kind and key = t.key)]) earlier (id)
            where _may_run(earlier.id) limit 1);
        latest.task_id := t.id;
        latest.follows := t.follows;
        perform from _insert_tasks(array[t]);
    end if;
    update _debounce
    set task_id = latest.task_id, follows = latest.follows, deadline = latest.deadline
    where kind = t.kind and key = t.key;
end $$;
CREATE FUNCTION postrider._declare_kind(task_kind text, declared jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    if _is_new_declaration('kind', task_kind, declared::text) then
        -- Only an operator turns encryption off.
        declared := jsonb_strip_nulls(
            jsonb_build_object('encrypt', _kind_defaults(task_kind) -> 'encrypt')) || declared;
        -- A type is a whole definition, and names its kind. Without one, only the queue is known.
        perform _set_limit('kind', task_kind, jsonb_build_object(
            case when declared ? 'kind' then 'defaults' else 'more_defaults' end, declared));
    end if;
end $$;
CREATE FUNCTION postrider._declare_schedule(schedule_name text, new_definition jsonb, new_payload jsonb, first_at timestamp with time zone, first_start timestamp with time zone, revision bigint) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    if _is_new_declaration('schedule', schedule_name,
        concat(revision, jsonb_strip_nulls(new_definition), new_payload)) then
        return _put_schedule(schedule_name, new_definition, new_payload, first_at, first_start);
    end if;
    return (select case when (definition, payload) = (new_definition, new_payload) then 'unchanged'
        else 'overridden' end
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
    if _is_new_declaration(
        'subscription', subscription_name, concat(version, jsonb_strip_nulls(new_definition))) then
        return _put_subscription(subscription_name, new_definition);
    end if;
    return (select case when definition = new_definition then 'unchanged' else 'overridden' end
        from _subscription where name = subscription_name);
end $$;
CREATE FUNCTION postrider._default_task() RETURNS postrider._task_record
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
    return jsonb_populate_record(null::_task_record, _task_defaults());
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
        when (d.timeout >= '1 ms' and _is_duration(d.timeout)) is not true
            then 'timeout must be between 1 ms and 100 years'
        when (d.backoff_base between '0' and '36525 days'
            and d.backoff_cap between '0' and '36525 days') is not true
            then 'backoff_base and backoff_cap must be between 0 and 100 years'
        when (d.jitter between 0 and 1) is not true then 'jitter must be between 0 and 1'
    end);
end $$;
CREATE FUNCTION postrider._delete_finished(row_ids tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    task_ids uuid[];
begin
    with deleted as (delete from _finished where ctid = any(row_ids) returning id)
    select array_agg(id) into task_ids from deleted;
    if task_ids is not null then
        delete from _attempt where task_id = any(task_ids);
        delete from _note where task_id = any(task_ids);
        delete from _task_action where task_id = any(task_ids);
        delete from _step where task_id = any(task_ids);
        delete from _signal where task_id = any(task_ids);
    end if;
end $$;
CREATE FUNCTION postrider._describe_wait(l postrider._live) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select case what
        when 'sleep' then format('for the end of its sleep %s', name)
        when 'signal' then format('for the signal %s', name)
        when 'undos' then 'for the undos of its earlier run'
        else format('for the children of its call %s, of which %s to end', name, (
            select count(*) || case count(*) when 1 then ' has yet' else ' have yet' end
            from _step where task_id = l.id and type = 'child' and state = 'waiting'))
    end
    from split_part(l.waiting_for, ':', 1) what,
        to_json(substr(l.waiting_for, length(what) + 2)) name
$$;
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
CREATE FUNCTION postrider._discard_locked(row_ids tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    task_ids uuid[] := array(select id from _finished where ctid = any(row_ids));
begin
    perform _record_shard_progress(task_ids, -1);
    update _finished set state = 'cancelled', finished_at = clock_timestamp()
    where ctid = any(row_ids);
    perform _record_shard_progress(task_ids, 1);
    perform _release_keys(task_ids);
    perform _end_turns(task_ids);
    perform _settle_awaited(task_ids);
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
    perform _discard_locked(row_ids);
    perform _mark_tasks(action_id, discarded_ids);
    changed := cardinality(discarded_ids);
    busy := _still_dead(task_ids, died_before);
end $$;
CREATE FUNCTION postrider._dispatch_of(l postrider._live, not_before timestamp with time zone DEFAULT NULL::timestamp with time zone) RETURNS postrider._dispatch
    LANGUAGE sql IMMUTABLE
    AS $$
    select (l.id, l.dispatch, case when not _is_ranked(l.tenant, l.priority) then l.queue end,
        greatest(l.available_at, not_before), case when l.joins_trace
            then l.traceparent end)::_dispatch
$$;
CREATE FUNCTION postrider._dispatches(task_ids uuid[], dispatches bigint[]) RETURNS postrider._dispatch[]
    LANGUAGE sql IMMUTABLE
    AS $$
    select array(
        select (id, dispatch, null, null, null)::_dispatch
        from unnest(task_ids, dispatches) t (id, dispatch))
$$;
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
COMMENT ON TABLE postrider._outbox IS 'Tickets to dispatch, and requests to send the next task of an ordering key.';
CREATE FUNCTION postrider._divert_to_ready_sets(taken postrider._outbox[]) RETURNS postrider._outbox[]
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    q record;
    kinds text[];
    entered _dispatch[] := '{}';
begin
    for q in
        select t.queue collate "default" as name, count(*) as tasks, exists (
            select from _queue where name = t.queue collate "default" and shortest_first)
                as is_whole
        from unnest(taken) t group by t.queue
    loop
        continue when not q.is_whole and q.tasks < 100;
        kinds := array(
            select distinct unnest(_limited_kinds(q.name, w.kinds)) from _working() w
            where q.name = any(w.queues));
        continue when not q.is_whole and kinds = '{}';
        entered := entered || _enter_ready_sets(
            array(select (task_id, dispatch, null, null, null)::_dispatch from unnest(taken)
                where queue = q.name and deliver_at <= moment),
            case when not q.is_whole then kinds end);
    end loop;
    if entered = '{}' then
        return taken;
    end if;
    -- These leave with the next batch, and find their entries there already.
    perform _wake_workers(entered);
    return array(
        select t from unnest(taken) t
        where (t.task_id, t.dispatch) not in (select task_id, dispatch from unnest(entered)));
end $$;
CREATE FUNCTION postrider._drop_final_tasks(run_ids uuid[]) RETURNS void
    LANGUAGE sql
    AS $$
    update _run set final_task = null, then_task = null, reason = 'its final task was erased'
    where id = any(run_ids)
$$;
CREATE FUNCTION postrider._due_in_test(moment timestamp with time zone) RETURNS SETOF json
    LANGUAGE sql
    SET search_path TO 'postrider', 'pg_temp'
    AS $$
    select due from _schedules_due_at(moment, 10000) where due is not null
$$;
CREATE FUNCTION postrider._due_schedules(most integer) RETURNS TABLE(moment timestamp with time zone, due json, next_in double precision)
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select * from _schedules_due_at(clock_timestamp(), most)
$$;
CREATE FUNCTION postrider._edit_lock(noun text, name text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    select hashtextextended('postrider edit ' || noun || ' ' || name, 0)
$$;
CREATE FUNCTION postrider._encryption_keys() RETURNS TABLE(key text, stored_values bigint, unfinished_tasks bigint)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET jit TO 'off'
    AS $_$
begin
    return query execute format(
        $query$select key, count(*), count(*) filter (where is_unfinished) from (%s) found
        where key ~ '^[A-Za-z0-9_.-]{1,64}$' group by key order by key$query$,
        (select string_agg(format(
            $part$select split_part(left(_from_envelope_key(%I::text), 65), ' ', 1) as key,
                %L::boolean as is_unfinished from %I$part$,
            field, (relation, field) = ('_live', 'payload'), relation), ' union all ')
        from _envelope_places()));
end $_$;
CREATE FUNCTION postrider._encryption_of_kind(task_kind text, OUT encrypt text, OUT on_dead text) RETURNS record
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select declared ->> 'encrypt', declared #>> '{on_dead,kind}'
    from _kind_defaults(task_kind) declared
$$;
CREATE FUNCTION postrider._encryption_problem(fields jsonb) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    AS $$
declare
    envelope text := _envelope_of(fields -> 'payload');
    follow_up text := fields #>> '{on_dead,kind}';
begin
    return case
        when envelope is null and fields ? 'encrypt' then format(
            'this task of kind %s must be encrypted, by a sender that has %s', fields ->> 'kind',
            'POSTRIDER_ENCRYPTION_KEYS')
        when split_part(envelope, ' ', 4) <> '*'
            and follow_up <> all(string_to_array(split_part(envelope, ' ', 4), ','))
        then format('the payload is not encrypted for its follow-up, %s', follow_up)
    end;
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
            raise warning 'postrider: % may not end backend %; grant it pg_signal_backend',
            current_user, backend;
        end;
    end loop;
end $$;
CREATE FUNCTION postrider._end_for_erasure(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform _hide_keys(array(
        select (select k.ctid from _key k where (k.kind, k.key, k.task_id) = (t.kind, t.key, t.id))
        from tasks t where t.id = any(task_ids) and t.key is not null));
    -- An enqueue that holds such a row waits for the task's, and then makes the row its own.
    delete from _debounce where ctid = any(array(
        select (select d.ctid from _debounce d
            where (d.kind, d.key, d.task_id) = (t.kind, t.key, t.id) for update skip locked)
        from tasks t where t.id = any(task_ids) and t.key is not null));
    -- Before the cancel, which would start the undos, and free the keys of awaited children.
    delete from _step where task_id = any(task_ids);
    perform _archive(array(
        select _new_transition(ctid, 'succeeded') from _live
        where id = any(task_ids) and committed_at is not null));
    perform _cancel_locked(array(select ctid from _live where id = any(task_ids)));
    perform _discard_locked(array(
        select ctid from _finished where id = any(task_ids) and state || '' = 'dead'));
end $$;
CREATE FUNCTION postrider._end_lease(lease_id uuid) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    delete from _worker where id = lease_id;
    select _recheck_claims(array[lease_id]);
$$;
CREATE FUNCTION postrider._end_orphans() RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    transitions _transition[] := array(
        select _new_transition(orphan.row_id, case when r.worker is null then 'skipped'
            else 'dead' end, error_code => 'worker_gone', error => format(
                'worker %s is gone, and no other may run this task', orphan.worker))
        from _run r, lateral (
            select ctid as row_id, (shard).worker from _live
            where id = any(r.task_ids) and attempt_id is null
                and (shard).worker <> all(array(select name from _worker))
            for update skip locked
        ) orphan
        where r.state = 'running' and r.has_pins limit 1000);
begin
    if cardinality(transitions) > 0 then
        perform _unsend(array(select row_id from unnest(transitions)));
        perform _archive(transitions);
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
            and (select true from _cancel_request c where c.task_id = f.id limit 1) is null
    ), freed as (
        delete from _turn where task_id = any(array(select id from ended))
    )
    select array_agg(ordering_key), array_agg(queue) into keys, queues from ended;
    perform _request_next_turn(keys, queues, '0');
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
            select from _live
            where scheduled_at <= moment and queue = q.name offset q.max_backlog - 1)
        order by name);
begin
    delete from _full_queue where name <> all(full_names);
    insert into _full_queue (name) select unnest(full_names) on conflict do nothing;
    return exists (select from _queue where max_backlog is not null);
end $$;
CREATE FUNCTION postrider._enqueue(tasks postrider._new_task[]) RETURNS TABLE(place integer, holder uuid, replaced boolean, full_queue text)
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select index, holder, replaced, full_queue from _enqueue_tasks(to_jsonb(tasks))
$$;
CREATE FUNCTION postrider._enqueue_follow_ups(dead_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform from _insert_tasks(array(
        select _inherit(_task_from(to_jsonb(f.on_dead) || jsonb_build_object(
            'id', _new_id(), 'payload', f.payload, 'origin', f.origin,
            'traceparent', coalesce(f.attempt_trace, f.traceparent))), f.id)
        from _finished f where f.id = any(dead_ids)));
end $$;
CREATE FUNCTION postrider._enqueue_for_driver(fields jsonb) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    answer record := _enqueue_task(fields);
begin
    if answer.full_queue is not null then
        perform _refuse_full(answer.full_queue);
    end if;
    return json_build_object(
        'id', coalesce(answer.holder::text, fields ->> 'id'),
        'duplicate', answer.holder is not null, 'replaced', answer.replaced is true);
end $$;
CREATE FUNCTION postrider._enqueue_of_release_1(kind text, payload jsonb DEFAULT NULL::jsonb, queue text DEFAULT NULL::text, scheduled_at timestamp with time zone DEFAULT NULL::timestamp with time zone, key text DEFAULT NULL::text, max_attempts integer DEFAULT NULL::integer, expires_at timestamp with time zone DEFAULT NULL::timestamp with time zone, timeout interval DEFAULT NULL::interval, correlation_id text DEFAULT NULL::text, traceparent text DEFAULT NULL::text, backoff_base interval DEFAULT NULL::interval, backoff_cap interval DEFAULT NULL::interval, jitter double precision DEFAULT NULL::double precision, key_ttl interval DEFAULT NULL::interval, replace boolean DEFAULT NULL::boolean, on_dead text DEFAULT NULL::text, ordering_key text DEFAULT NULL::text) RETURNS uuid
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select enqueue(
        kind, payload, queue, scheduled_at, key, max_attempts, expires_at, timeout, correlation_id,
        traceparent, backoff_base, backoff_cap, jitter, key_ttl, replace, on_dead, ordering_key)
$$;
CREATE FUNCTION postrider._enqueue_one(t postrider._new_task, OUT holder uuid, OUT replaced boolean, OUT full_queue text) RETURNS record
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select holder, replaced, full_queue from _enqueue_task(to_jsonb(t))
$$;
CREATE FUNCTION postrider._enqueue_task(fields jsonb, OUT holder uuid, OUT replaced boolean, OUT full_queue text) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    t _task_record := _accept_task(fields);
begin
    if t.debounce is not null then
        select * into holder, replaced, full_queue from _debounce_task(t);
        return;
    elsif t.key is not null then
        holder := nullif(_take_key(t.kind, t.key, t.id, t.replaces), t.id);
        if holder is not null then
            replaced := case when t.replaces then _replace_pending(holder, t) else false end;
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
    if t.ordering_key is null and _is_ranked(t.tenant, t.priority) is not true then
        perform _insert_task(t);
    else
        -- Its key is taken already, so it is no duplicate of itself.
        perform from _insert_tasks(array[t]);
    end if;
end $$;
CREATE FUNCTION postrider._enqueue_tasks(list jsonb) RETURNS TABLE(index integer, holder uuid, replaced boolean, full_queue text)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $_$
declare
    tasks _task_record[] := _accept_tasks(list);
    plain_tasks _task_record[];
    plain_indexes integer[];
    repeats record;
    last_task _task_record;
    answer record;
begin
    if (tasks[1]).parent_id is null then
        select name into full_queue
        from _full_queue where name in (select queue from unnest(tasks)) limit 1;
        if found then
            return next;
            return;
        end if;
    end if;
    if not list @? '$[*].debounce' then
        return query select d.index, d.holder, d.replaced, null::text from _insert_tasks(tasks) d;
        return;
    end if;
    select array_agg(task), array_agg(place) into plain_tasks, plain_indexes
    from (select unnest(tasks) as task, generate_subscripts(tasks, 1) as place) numbered
    where (task).debounce is null;
    return query
    select plain_indexes[d.index], d.holder, d.replaced, null::text
    from _insert_tasks(coalesce(plain_tasks, '{}')) d;
    -- In key order, as above. Of one key's tasks, only the last is written, under the first's id.
    for repeats in
        select array_agg(place order by place) as indexes,
            (array_agg((task).id order by place))[1] as first_id,
            (array_agg(task order by place desc))[1] as last_task
        from (select unnest(tasks) as task, generate_subscripts(tasks, 1) as place) numbered
        where (task).debounce is not null
        group by (task).kind, (task).key order by (task).kind collate "C", (task).key collate "C"
    loop
        last_task := repeats.last_task;
        last_task.id := repeats.first_id;
        answer := _debounce_task(last_task);
        if answer.full_queue is not null then
            perform _refuse_full(answer.full_queue);
        end if;
        return query
        select repeat, coalesce(answer.holder, last_task.id), true, null::text
        from unnest(repeats.indexes[1 + (answer.holder is null)::integer:]) repeat;
    end loop;
end $_$;
CREATE FUNCTION postrider._enter_ready_sets(dispatches postrider._dispatch[], kinds text[] DEFAULT NULL::text[]) RETURNS postrider._dispatch[]
    LANGUAGE plpgsql
    AS $$
declare
    entered _dispatch[];
    notices _notice[];
    due_sets text;
begin
    with entry as (
        insert into _held (queue, kind, priority, tenant, worker, since, task_id, dispatch)
        select l.queue, l.kind, l.priority, coalesce(l.tenant, ''), coalesce((l.shard).worker, ''),
            coalesce(d.deliver_at, l.available_at), l.id, l.dispatch
        from unnest(dispatches) d, lateral (
            select * from _live
            where id = d.task_id and dispatch = d.dispatch and attempt_id is null
                and not awaits_turn and (kinds is null or kind = any(kinds))
                -- A ticket's entry has no time. That of a ranked task is only a wake-up.
                and (d.deliver_at is not null or not _is_ranked(tenant, priority))
            offset 0
        ) l
        on conflict do nothing
        returning *
    )
    select array(select (task_id, dispatch, queue, since, null)::_dispatch from entry),
        array(select (min(since), priority, queue, tenant, kind, worker)::_notice from entry
            group by priority, queue, tenant, kind, worker)
    into entered, notices;
    -- A transaction that enqueues in a loop leaves one notice, not one for each task.
    if cardinality(notices) = 1 and (notices[1]).since <= clock_timestamp() then
        notices[1].since := now();
        due_sets := notices::text;
        if current_setting('postrider.noticed', true) = due_sets then
            return entered;
        end if;
        perform set_config('postrider.noticed', due_sets, true);
    end if;
    insert into _notice (since, priority, queue, tenant, kind, worker)
    select * from unnest(notices);
    return entered;
end $$;
CREATE FUNCTION postrider._envelope_of(value jsonb) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $_$
    select case when starts_with(value ->> '$encrypted', 'postrider1 ') then value ->> '$encrypted'
    end
$_$;
CREATE FUNCTION postrider._envelope_places() RETURNS TABLE(place integer, relation text, field text, type text)
    LANGUAGE sql IMMUTABLE
    AS $$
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
CREATE FUNCTION postrider._erase_batch(erasure bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    -- A handler that cancelled its own task could never commit the erasure.
    own_task uuid := _running_task();
    batch uuid[];
    locked uuid[];
    recent uuid[];
begin
    delete from _erasure_batch where ctid = (
        select ctid from _erasure_batch where erasure_id = erasure and due_at <= clock_timestamp()
        order by due_at limit 1)
    returning task_ids into batch;
    if not found then
        return false;
    end if;
    select coalesce(array_agg(t.id), '{}'), array_agg(t.id) filter (where is_recent)
    into locked, recent
    from (select distinct unnest(batch)) t (id), coalesce(
        (select true from _live where id = t.id and id is distinct from own_task
            for update skip locked),
        (select finished_at > now() - interval '1 minute' from _finished
            where id = t.id and erased_at is null for update skip locked)
    ) is_recent
    where is_recent is not null;
    perform _queue_erasure(erasure, _offspring(locked), '0');
    perform _count_erased_events(erasure, _scrub_events(_events_published_by(locked), locked));
    perform _scrub_tasks(locked);
    perform _mark_tasks(erasure, locked);
    perform _queue_erasure(
        erasure,
        array(
            select id from (select unnest(batch) except select unnest(locked)) t (id)
            where (select erased_at is null from tasks where id = t.id limit 1)),
        '100 ms');
    insert into _erasure_recheck (due_at, task_ids)
    select clock_timestamp() + interval '10 seconds', recent where recent is not null;
    return true;
end $$;
CREATE FUNCTION postrider._erase_in_transaction(who text, why text, filter jsonb, matching_ids uuid[], OUT tasks bigint, OUT events bigint, OUT is_complete boolean) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    erasure bigint := _begin_erasure(who, why, filter, matching_ids);
begin
    for batch in 1..1000 loop
        exit when not _erase_batch(erasure);
        exit when (select p.tasks >= 5000 from _erasure_progress(erasure) p);
    end loop;
    select p.tasks, p.events, p.remaining = 0 into tasks, events, is_complete
    from _erasure_progress(erasure) p;
end $$;
CREATE FUNCTION postrider._erasure_progress(erasure bigint, OUT tasks bigint, OUT events bigint, OUT remaining bigint) RETURNS record
    LANGUAGE sql STABLE
    AS $$
    select a.tasks, coalesce((a.detail ->> 'events')::bigint, 0), (
        select coalesce(sum(cardinality(task_ids)), 0) from _erasure_batch
        where erasure_id = erasure)
    from _action a where a.id = erasure
$$;
CREATE FUNCTION postrider._erasure_reach(filter jsonb, matching_ids uuid[], OUT task_ids uuid[], OUT events bigint) RETURNS record
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    generation uuid[] := matching_ids || _tasks_made_of(_events_matching(filter, '{}'));
begin
    task_ids := generation;
    while generation <> '{}' loop
        generation := array(select unnest(_offspring(generation)) except select unnest(task_ids));
        task_ids := task_ids || generation;
    end loop;
    select count(distinct id) into events
    from unnest(_events_matching(filter, matching_ids) || _events_published_by(task_ids)) id;
end $$;
CREATE FUNCTION postrider._event_health() RETURNS TABLE(waiting bigint, stuck bigint, oldest_age double precision, lost_at timestamp with time zone)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET jit TO 'off'
    AS $$
    select count(*), count(*) filter (where failures > 0),
        coalesce(date_part('epoch', now() - min((event).created_at) filter (where not is_repeat)),
            0),
        (select noticed_at from _event_loss)
    from _event_outbox
$$;
CREATE FUNCTION postrider._event_outbox_age() RETURNS double precision
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select greatest(0, date_part('epoch', now()) - date_part('epoch', least(
        (select min(publish_at) from _event_outbox where ordering_key is null),
        (select min(publish_at) from _event_outbox where num_nulls(ordering_key) = 0))))
$$;
CREATE FUNCTION postrider._event_problem(e postrider._event, ordering_key text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select case
        when e.id is null then 'an event needs an id'
        when e.topic is null
            or octet_length(e.topic) not between 1 and 255 then 'topic must be 1 to 255 bytes'
        when octet_length(e.exchange) > 255 then 'exchange must be at most 255 bytes'
        when octet_length(e.routing_key) > 255 then 'routing_key must be at most 255 bytes'
        when octet_length(e.source) not between 1 and 512 then 'source must be 1 to 512 bytes'
        when octet_length(ordering_key) not between 1 and 512
            then 'ordering_key must be 1 to 512 bytes'
        when octet_length(e.correlation_id) > 512 then 'correlation_id must be at most 512 bytes'
        when length(e.traceparent) <> 55
            or octet_length(e.tracestate) > 512 then 'the trace context is malformed'
    end
$$;
CREATE FUNCTION postrider._events(most integer) RETURNS SETOF json
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET jit TO 'off'
    AS $$
    select json_build_object(
        'id', (event).id, 'topic', (event).topic, 'exchange', (event).exchange, 'ordering_key',
        ordering_key, 'created_at', (event).created_at, 'state', state, 'failures', failures,
        'error', error, 'published_at', published_at)
    from (
        (select event, ordering_key, case when failures > 0 then 'stuck' else 'waiting' end,
            failures, error, null::timestamptz
        from _event_outbox order by failures desc, publish_at limit most)
        union all
        (select event, ordering_key, case when was_routed then 'published' else 'unrouted' end, 0,
            null, published_at
        from _event_log order by published_at desc limit most)
        limit most
    ) e (event, ordering_key, state, failures, error, published_at)
$$;
CREATE FUNCTION postrider._events_matching(filter jsonb, task_ids uuid[]) RETURNS uuid[]
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'on'
    AS $$
declare
    can_match boolean := _asks_only_for(filter, '{correlation_id, ordering_key, containing}');
    origins text[] := array(
        select origin.event_id from unnest(task_ids) t (id), lateral (
            select event_id from tasks where id = t.id and event_id is not null limit 1) origin);
begin
    if not can_match and origins = '{}' then
        return '{}';
    end if;
    return array(
        select distinct (event).id
        from (
            select event, ordering_key, payload from _event_outbox
            union all select event, ordering_key, payload from _event_log
        ) e
        where (event).id::text in (select unnest(origins))
            or can_match and (not filter ? 'containing' or payload @> (filter -> 'containing'))
                and jsonb_build_object(
                    'correlation_id', (event).correlation_id, 'ordering_key', ordering_key
                ) @> (filter - 'containing'));
end $$;
CREATE FUNCTION postrider._events_published_by(task_ids uuid[]) RETURNS uuid[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(
        select (event).id from _event_outbox where task_id = any(task_ids)
        union select (event).id from _event_log where task_id = any(task_ids));
end $$;
CREATE FUNCTION postrider._exchange(lease_id uuid, queue_name text, settlements postrider._settlement[], abandoned uuid[], task_ids uuid[], dispatches bigint[], attempt_ids uuid[], admitted boolean[], returned_ids uuid[], returned_dispatches bigint[], return_delay interval, markers timestamp with time zone[], spare_ids uuid[]) RETURNS TABLE(attempt_id uuid, verdict text, task postrider._live, pause double precision)
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select s.attempt_id,
        case s.status
            when 'quarantine' then 'outcast'
            when 'ready_set' then 'line'
            when 'handed_back' then 'line'
            when 'contested' then 'line'
            when 'cancelled' then 'lost'
            when 'no_ready_set' then 'no_line'
            else s.status
        end,
        s.task, s.pause
    from _sync(
        lease_id, queue_name, succeeded_tasks => '{}', succeeded_attempts => '{}',
        other_reports => (
            select jsonb_agg(_report_of_release_1(r, r.attempt_id = any(abandoned)))
            from unnest(settlements) r),
        task_ids => task_ids, dispatches => dispatches, attempt_ids => attempt_ids,
        admitted => admitted, handed_back_ids => returned_ids,
        handed_back_dispatches => returned_dispatches, hand_back_delay => return_delay,
        markers => markers, spare_ids => spare_ids,
        free_slots => greatest(cardinality(task_ids), cardinality(spare_ids)), ahead => 0,
        max_waiting_bytes => 0, batch_kinds => '{}') s
    where case when s.status = 'claimed' then not _put_back_encrypted(s.task) else true end
$$;
CREATE FUNCTION postrider._expect_commit() RETURNS text
    LANGUAGE sql
    AS $$
    select set_config('idle_in_transaction_session_timeout', '30s', true)
$$;
CREATE FUNCTION postrider._expect_namespace(expected text) RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
declare
    actual text := (select namespace from _setting);
begin
    if actual is distinct from expected then
        raise sqlstate 'PR001' using
            message = format(
                'the namespace changed from %s to %s; restart this process', expected, actual);
    end if;
end $$;
CREATE FUNCTION postrider._expect_own_transaction(task uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if current_setting('postrider.task_id', true) is distinct from task::text then
        raise invalid_transaction_state
            using message = 'the handler ended the task''s transaction itself';
    end if;
end $$;
CREATE FUNCTION postrider._expect_queue(queue_name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform _refuse(_name_problem('queue', queue_name));
    insert into _queue (name) values (queue_name) on conflict do nothing;
end $$;
CREATE FUNCTION postrider._expect_version(noun text, its_name text, expected text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    perform pg_advisory_xact_lock(_edit_lock(noun, its_name));
    perform from _schedule where noun = 'schedule' and name = its_name for update;
    perform from _gate where (scope, name) = (noun, its_name) for update;
    if _version_of(noun, its_name) is distinct from expected then
        raise sqlstate 'PR409' using message = 'postrider: ' || case
            when expected is null and noun <> 'kind'
                then format('name: there is a %s named %s already', noun, its_name)
            else format(
                'someone has changed the %s %s meanwhile; load it again to see how', noun, its_name)
        end;
    end if;
end $$;
CREATE FUNCTION postrider._expiry_of(row_id tid) RETURNS postrider._transition
    LANGUAGE sql STABLE
    AS $$
    select _new_transition(
        row_id,
        case when (shard).run_id is not null and (shard).number is null then 'dead'
            else 'skipped' end,
        error_code => 'expired', error => 'the task expired before it could start')
    from _live where ctid = row_id
$$;
CREATE FUNCTION postrider._fence_step(task uuid, fence uuid, is_progress boolean) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
declare
    last_attempt bigint;
begin
    update _live set has_steps = true, expires_at = null,
        forgiven = case when is_progress then attempt - 1 else forgiven end,
        losses = case when is_progress then 0 else losses end
    where id = task and attempt_id = fence
    returning max_attempts::bigint + forgiven into last_attempt;
    return last_attempt;
end $$;
CREATE FUNCTION postrider._find_actions(before bigint, filter jsonb, most integer) RETURNS SETOF postrider._action
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select * from _action
    where id < before and at >= coalesce((filter ->> 'since')::timestamptz, '-infinity')
        and at < coalesce((filter ->> 'until')::timestamptz, 'infinity')
        and strpos(lower(actor), lower(coalesce(filter ->> 'actor', ''))) > 0
        and strpos(action, lower(coalesce(filter ->> 'action', ''))) > 0
        and strpos(lower(concat(reason, ' ', detail)), lower(coalesce(filter ->> 'text', ''))) > 0
    order by id desc limit most
$$;
CREATE FUNCTION postrider._find_envelopes(from_place integer, after text, key_ids text[]) RETURNS TABLE(place integer, row_id text, envelope text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET jit TO 'off'
    AS $_$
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
end $_$;
CREATE FUNCTION postrider._find_older_claims() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    search _claim_search;
    page_end uuid;
begin
    select * into search from _claim_search where only_row for update skip locked;
    if not found then
        return false;
    elsif search.starts_at is null then
        -- A claim that waited for the migration has yet to run, with its old body.
        update _claim_search set starts_at = now() + interval '2 seconds' where only_row;
        return false;
    elsif search.starts_at > now() then
        return false;
    end if;
    page_end := (
        select id from _live where id between search.from_id and search.last_id
        order by id offset 50000 limit 1);
    insert into _claim_batch (check_at, worker_id, task_ids, attempt_ids)
    select now(), worker_id, array_agg(id), array_agg(attempt_id) from _live
    where id between search.from_id and coalesce(page_end, search.last_id)
        and id is distinct from page_end and attempt_id is not null
    group by worker_id;
    if page_end is null then
        delete from _claim_search where only_row;
    else
        update _claim_search set from_id = page_end where only_row;
    end if;
    return page_end is not null;
end $$;
CREATE FUNCTION postrider._find_task(task_id uuid, task_kind text, task_key text) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
begin
    if num_nonnulls(task_kind, task_key) <> (case when task_id is null then 2 else 0 end) then
        perform _refuse('name the task by id, or by kind and key');
    elsif task_id is not null then
        return task_id;
    end if;
    return (
        select holder.id
        from (
            select k.task_id from _key k
            where k.kind = task_kind and k.key = task_key
                and (k.expires_at is null or k.expires_at > clock_timestamp())
            union all
            select d.task_id from _debounce d where d.kind = task_kind and d.key = task_key
        ) holder (id)
        order by (select l.committed_at is not null from _live l where l.id = holder.id) nulls last
        limit 1);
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
            name text, revision bigint, next_at timestamptz, window_start timestamptz,
            waits boolean, replaces boolean, runs jsonb),
        lateral (select from _schedule where name = step.name and revision = step.revision
            for update skip locked) locked
    ), moved as (
        update _schedule s set
            next_at = step.next_at, window_start = step.window_start, waits = step.waits,
            revision = s.revision + 1, has_run = s.has_run or step.window_start <> s.window_start,
            problem = null, retry_at = null
        from step where s.name = step.name
    ), replaced as (
        insert into _run_news (run_id, cancels)
        select earlier.id, true from step, lateral (
            select id from _run where schedule = step.name and state = 'running'
                and cause = 'timetable' offset 0) earlier
        where step.replaces
    ), run as materialized (
        select jsonb_populate_record(null::_run, planned || jsonb_build_object(
            'id', _new_id(), 'created_at', moment, 'cause', 'timetable', 'schedule', step.name))
                as run
        from step, jsonb_array_elements(step.runs) planned
    ), skipped as (
        insert into _run (id, created_at, finished_at, instant, state, cause, schedule, reason)
        select (run).id, moment, moment, (run).instant, 'skipped', 'timetable', (run).schedule,
            (run).reason
        from run where (run).reason is not null
    )
    select (select count(*) from step), array_agg(run) into advanced, runs from run
    where (run).reason is null;
    perform _start_runs(runs);
    return advanced;
end $$;
CREATE FUNCTION postrider._first_publish_at(deliver_at timestamp with time zone) RETURNS timestamp with time zone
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
        where other.state <> 'finished' and other.state = 'running' and other.id <> r.id
            and other.waiting > 0
            and other.queues && r.queues);
begin
    return least(r.most_in_flight,
        greatest(1, coalesce(slots / 2 / (rivals + 1), r.trial), floor(r.pace / 4)));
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
    ), sample (queue, kind, has_arrived, is_completed, has_failed, planned_at, available_at,
    started_at, ended_at, end_to_end) as (
        select queue, kind,
            greatest(created_at, scheduled_at) > since and scheduled_at <= finished_at,
            state in ('succeeded', 'skipped') and attempt_id is not null, false,
            _planned_if_first(attempt, created_at, scheduled_at, available_at), available_at,
            -- Any other last attempt is in _attempt.
            case when state = 'succeeded' then started_at end, finished_at,
            case when state <> 'cancelled'
                and attempt_id is not null then finished_at - scheduled_at end
        from finished
        union all
        select queue, kind, false, false, outcome in ('retried', 'dead'), planned_at, available_at,
            started_at, finished_at, null
        from _attempt where finished_at > since
    )
    select queue collate "C", kind collate "C", count(*) filter (where has_arrived),
        count(*) filter (where is_completed),
        count(started_at), count(*) filter (where has_failed),
        percentile_disc('{0.5, 0.99, 1}'::float8[])
            within group (order by date_part('epoch', started_at - planned_at)),
        percentile_disc('{0.5, 0.99, 1}'::float8[])
            within group (order by date_part('epoch', started_at - available_at)),
        percentile_disc('{0.5, 0.99, 1}'::float8[])
            within group (order by date_part('epoch', ended_at - started_at)),
        percentile_disc('{0.5, 0.99, 1}'::float8[])
            within group (order by date_part('epoch', end_to_end))
    from sample group by 1, 2
$$;
CREATE FUNCTION postrider._for_tenant(g postrider._gate, tenant_name text) RETURNS postrider._gate
    LANGUAGE sql STABLE
    AS $$
    select jsonb_populate_record(g, coalesce(g.tenant_overrides -> tenant_name, '{}'))
$$;
CREATE FUNCTION postrider._from_envelope_key(value text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    select substr(value, nullif(strpos(value, 'postrider1 '), 0) + length('postrider1 '))
$$;
CREATE FUNCTION postrider._gates() RETURNS TABLE(scope text, name text, kinds text[], global_concurrency integer, rate double precision, burst integer, paused_at timestamp with time zone, held_until timestamp with time zone, breaker text, dead_holds_key boolean, running bigint, waiting bigint, longest_wait double precision, announce_dead boolean)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select scope, name, kinds, global_concurrency, rate, burst, paused_at, held_until, breaker,
        dead_holds_key, running, waiting, longest_wait, announce_dead
    from _limits()
$$;
CREATE FUNCTION postrider._halted_replays() RETURNS TABLE(id bigint, waiting bigint)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select r.id, r.waiting from _replay r
    where r.state = 'halted' and exists (
        select from (select * from _replay_task where replay_id = r.id limit 1000) t
        where (select state = 'dead' and finished_at < coalesce(t.died_before, r.began_at)
            from _finished f where f.id = t.task_id))
    order by r.id desc limit 10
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
        returning _dispatch_of(l, not_before => clock_timestamp() + delay) as sent
    )
    select array_agg(sent) into resent from raised;
    perform _send(resent || array(
        select waiting.sent from unnest(task_ids, dispatches) t (id, dispatch), lateral (
            select _dispatch_of(l, not_before => clock_timestamp() + interval '1 second') as sent
            from _live l where l.id = t.id and l.dispatch = t.dispatch and l.attempt_id is null
            offset 0
        ) waiting));
end $$;
CREATE FUNCTION postrider._hand_back_in_order(lease_id uuid, task_ids uuid[], dispatches bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    known_kinds text[] := coalesce((select kinds from _worker where id = lease_id), '{}');
begin
    perform _wake_workers(_enter_ready_sets(_dispatches(task_ids, dispatches), known_kinds));
    -- No worker might ever choose a kind that this one does not know.
    perform _hand_back(array_agg(t.id), array_agg(t.dispatch), '0')
    from unnest(task_ids, dispatches) t (id, dispatch)
    where (select kind <> all(known_kinds) and not _is_ranked(tenant, priority)
        from _live where id = t.id)
    having count(*) > 0;
end $$;
CREATE FUNCTION postrider._has_due_undos(task uuid) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from _step where task_id = task and undo_state = 'due');
end $$;
CREATE FUNCTION postrider._has_options(t postrider._task_record) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    select t.replaces is true or num_nonnulls(
        t.on_dead, t.scheduled_at, t.delay, t.expires_at, t.expires_in, t.key, t.correlation_id,
        t.ordering_key, t.metadata, t.debounce, t.debounce_max, t.shard, t.tenant, t.priority) > 0
$$;
CREATE FUNCTION postrider._has_ready_set(taker postrider._worker, queue_name text, kinds text[], ranked boolean) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    select exists (
        select from unnest(kinds) k (kind), lateral (
            select from _ready_set s
            where s.queue = queue_name and s.kind = k.kind and s.is_ready
                and s.worker in ('', taker.name)
                and case when ranked then _is_ranked(nullif(s.tenant, ''), s.priority) else true end
            limit 1) ready)
$$;
CREATE FUNCTION postrider._has_ready_sets(taker postrider._worker, queue_name text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce(
        (select true from _notice where queue = queue_name limit 1),
        (select true from _ready_set
            where queue = queue_name and wake_at < now() + _wake_horizon() limit 1),
        (select true from unnest(taker.kinds) k (kind), lateral (
            select from _ready_set s
            where s.queue = queue_name and s.kind = k.kind and s.is_ready
                and s.worker in ('', taker.name)
            limit 1) ready limit 1),
        false);
end $$;
CREATE FUNCTION postrider._hear_cancels(lease_id uuid) RETURNS uuid[]
    LANGUAGE plpgsql
    AS $$
begin
    update _cancel_request set heard_at = clock_timestamp() where ctid = any(array(
        select ctid from _cancel_request where worker_id = lease_id and heard_at is null
        for update skip locked));
    return array(select attempt_id from _cancel_request where worker_id = lease_id);
end $$;
CREATE FUNCTION postrider._hide_keys(row_ids tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    with readable as (delete from _key where ctid = any(row_ids) returning *)
    insert into _key (kind, key, task_id, expires_at)
    select '', _key_digest(k.kind, k.key), k.task_id, coalesce(
        k.expires_at,
        clock_timestamp() + (select key_ttl from _live where id = k.task_id),
        clock_timestamp() + (select key_ttl from _finished where id = k.task_id),
        clock_timestamp())
    from readable k
    on conflict (kind, key) do update
        set task_id = excluded.task_id, expires_at = excluded.expires_at;
end $$;
CREATE FUNCTION postrider._history_of(queue_name text, seconds integer, length interval) RETURNS json
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select json_build_object(
        'slot_seconds', seconds, 'since', now() - length, 'until', recorded_until, 'slots', array(
        select json_build_object(
            'at', at, 'completions_per_second', completed / covered, 'failures_per_second',
            failed / covered, 'wait_p50_seconds', wait_p50, 'wait_p99_seconds', wait_p99)
        from _history, least(seconds, date_part('epoch', recorded_until - at)) covered
        where slot_seconds = seconds and queue = queue_name and at >= now() - length order by at))
    from _history_mark where only_row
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
CREATE FUNCTION postrider._ids_ending_with(ending bytea) RETURNS SETOF uuid
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET jit TO 'off'
    AS $$
    select id from (select id from _live union all select id from _finished) every_task
    where substring(uuid_send(id) from 13) = ending limit 50
$$;
CREATE FUNCTION postrider._inherit(t postrider._task_record, parent uuid) RETURNS postrider._task_record
    LANGUAGE plpgsql
    AS $$
declare
    state text;
begin
    t.parent_id := parent;
    -- A program enqueues outside its task's transaction, and would keep a cancelled chain going.
    -- The lock makes a cancel either come first, or find the child.
    if not starts_with(current_setting('application_name'), 'postrider:') then
        perform from _live where id = parent for key share;
    end if;
    select coalesce(t.correlation_id, p.correlation_id), coalesce(t.metadata, p.metadata),
        coalesce(t.tenant, p.tenant), coalesce(t.priority, p.priority), p.state
    into t.correlation_id, t.metadata, t.tenant, t.priority, state
    from (select) one_row left join (
        select v.correlation_id, v.metadata, v.tenant, v.priority, v.state from tasks v
        where v.id = parent limit 1
    ) p on true;
    if state = 'cancelled' then
        raise sqlstate 'PR409' using message = 'postrider: the enqueueing task has been cancelled';
    end if;
    return t;
end $$;
CREATE FUNCTION postrider._insert_task(t postrider._task_record) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    due timestamptz := greatest(_planned_at(t.scheduled_at, t.delay, moment), moment);
begin
    with task as (
        insert into _live (
            id, kind, queue, payload, key, key_ttl, ordering_key, awaits_turn, max_attempts,
            backoff_base, backoff_cap, jitter, timeout, on_dead, created_at, scheduled_at,
            available_at, expires_at, parent_id, correlation_id, metadata, traceparent, tracestate,
            joins_trace, shard, origin, follows, tenant, priority)
        values (
            t.id, t.kind, t.queue, coalesce(t.payload, 'null'), t.key,
            case when t.key is not null then t.key_ttl end, t.ordering_key, false,
            t.max_attempts, t.backoff_base, t.backoff_cap, t.jitter, t.timeout, t.on_dead, moment,
            _planned_at(t.scheduled_at, t.delay, moment), due,
            coalesce(t.expires_at, moment + t.expires_in), t.parent_id, t.correlation_id,
            t.metadata, t.traceparent, t.tracestate, t.joins_trace is true and due = moment,
            t.shard, t.origin, t.follows, t.tenant, coalesce(t.priority, 3))
    )
    insert into _outbox (publish_at, deliver_at, dispatch, task_id, queue, traceparent)
    values (
        greatest(moment, _first_publish_at(due)), due, 1, t.id, t.queue,
        case when t.joins_trace and due = moment then t.traceparent end);
    perform _wake_relays('tasks');
end $$;
CREATE FUNCTION postrider._insert_tasks(tasks postrider._task_record[]) RETURNS TABLE(index integer, holder uuid, replaced boolean)
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    holders uuid[] := array_fill(null::uuid, array[cardinality(tasks)]);
    keyed record;
    repeat integer;
    has_duplicates boolean := false;
    ordered_ids uuid[];
    dispatches _dispatch[];
begin
    -- In key order, so that two bulk enqueues cannot deadlock.
    for keyed in
        select t.kind, t.key, (array_agg(t.id order by t.ordinality))[1] as first_id,
            array_agg(t.ordinality order by t.ordinality) as indexes, bool_or(t.replaces) as pins
        from unnest(tasks) with ordinality t where t.key is not null and t.debounce is null
        group by t.kind, t.key order by t.kind collate "C", t.key collate "C"
    loop
        holder := _take_key(keyed.kind, keyed.key, keyed.first_id, keyed.pins);
        foreach repeat in array keyed.indexes[1 + (holder = keyed.first_id)::integer:] loop
            holders[repeat] := holder;
            has_duplicates := true;
        end loop;
    end loop;
    with inserted as (
        insert into _live as l (
            id, kind, queue, payload, key, key_ttl, ordering_key, awaits_turn, max_attempts,
            backoff_base, backoff_cap, jitter, timeout, on_dead, created_at, scheduled_at,
            available_at, expires_at, parent_id, correlation_id, metadata, traceparent, tracestate,
            joins_trace, shard, origin, follows, tenant, priority)
        select
            t.id, t.kind, t.queue, coalesce(t.payload, 'null'), t.key,
            case when t.key is not null then t.key_ttl end, t.ordering_key,
            t.ordering_key is not null, t.max_attempts, t.backoff_base, t.backoff_cap, t.jitter,
            t.timeout, t.on_dead, moment, _planned_at(t.scheduled_at, t.delay, moment),
            greatest(_planned_at(t.scheduled_at, t.delay, moment), moment),
            coalesce(t.expires_at, moment + t.expires_in), t.parent_id,
            t.correlation_id, t.metadata, t.traceparent, t.tracestate,
            t.joins_trace is true and _planned_at(t.scheduled_at, t.delay, moment) <= moment,
            t.shard, t.origin, t.follows, t.tenant, coalesce(t.priority, 3)
        from unnest(tasks) with ordinality t
        where holders[t.ordinality] is null
        returning id, awaits_turn, _dispatch_of(l) as sent
    )
    select array_agg(sent) filter (where not awaits_turn), array_agg(id) filter (where awaits_turn)
    into dispatches, ordered_ids from inserted;
    perform _send(dispatches);
    if ordered_ids is not null then
        perform _await_turns(ordered_ids);
    end if;
    if has_duplicates then
        -- Of several tasks that replace one, only the last is written.
        return query
        with duplicate as (
            select t.ordinality::integer as index, holders[t.ordinality] as holder, t.replaces
            from unnest(tasks) with ordinality t where holders[t.ordinality] is not null
        ), replacement as materialized (
            select d.holder, _replace_pending(d.holder, last.task) as is_done
            from (
                select d.holder, max(d.index) as index from duplicate d where d.replaces group by 1
            ) d
            join (
                select unnest(tasks) as task, generate_subscripts(tasks, 1) as index
            ) last on last.index = d.index
        )
        select d.index, d.holder, d.replaces is true and r.is_done is true
        from duplicate d left join replacement r on r.holder = d.holder;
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
    select (select true from _run where schedule = schedule_name and state = 'running' limit 1)
        is not null
$$;
CREATE FUNCTION postrider._is_duration(length interval) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    select length between '0' and '36525 days'
        and abs(date_part('day', length)) <= 36525 and abs(date_part('year', length)) <= 101
$$;
CREATE FUNCTION postrider._is_envelope(value text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    select starts_with(value, 'postrider1 ')
$$;
CREATE FUNCTION postrider._is_new_declaration(what text, whose text, content text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    insert into _declaration (scope, name, fingerprint, first_seen_at) values (
        what, whose, sha256(convert_to(content, 'UTF8')), clock_timestamp()) on conflict do nothing;
    if not found then
        return false;
    end if;
    delete from _declaration where ctid = any(array(
        select ctid from _declaration where scope = what and name = whose
        order by first_seen_at desc offset 100));
    return true;
end $$;
CREATE FUNCTION postrider._is_plainly_valid(t postrider._task_record) RETURNS boolean
    LANGUAGE sql STABLE
    AS $_$
    select (
        (t.kind || ' ' || t.queue) collate "C" ~ '^[A-Za-z0-9_.:-]+ [A-Za-z0-9_.:-]+$'
        and greatest(octet_length(t.kind), octet_length(t.queue)) <= 100
        and t.max_attempts > 0 and t.jitter between 0 and 1
        and t.backoff_base between '0' and '1 year' and t.backoff_cap between '0' and '1 year'
        and t.timeout between '1 ms' and '1 year'
        and date_part('year', t.timeout) = 0 and date_part('day', t.timeout) = 0
        and (t.traceparent is null or length(t.traceparent) = 55) and t.tracestate is null
        and (octet_length(t.payload::text) <= 200 or _payload_problem(t.payload) is null)
    ) is true
$_$;
CREATE FUNCTION postrider._is_ranked(tenant text, priority integer) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    select tenant is not null or priority <> 3
$$;
CREATE FUNCTION postrider._is_repeat(subscription_name text, kinds text[], event_source text, event_id text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (
        select from unnest(kinds) erased_kind, lateral (
            select from _key
            where kind = '' and expires_at > now() and key in (
                _key_digest(erased_kind, _sourced_key(subscription_name, event_source, event_id)),
                _key_digest(erased_kind, _scoped_key(subscription_name, event_id)))
            offset 0) erased
    ) or exists (
        select from _key k
        where k.kind = any(kinds) and (k.expires_at < now()) is not true
            and k.key in (
                _sourced_key(subscription_name, event_source, event_id),
                _scoped_key(subscription_name, event_id))
            and (event_source <> coalesce(
                (select (l.origin).source from _live l where l.id = k.task_id),
                (select (f.origin).source from _finished f where f.id = k.task_id))) is not true);
end $$;
CREATE FUNCTION postrider._is_wait_over(task uuid, waiting_for text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    case split_part(waiting_for, ':', 1)
        when 'signal' then
            return exists (
                select from _signal
                where task_id = task and name = substr(waiting_for, length('signal:') + 1)
                    and taken_by is null and not is_unfit);
        when 'children' then
            return not exists (
                select from _step where task_id = task and type = 'child' and state = 'waiting');
        when 'undos' then
            return not exists (select from _step where task_id = task and undo_state = 'started');
        else
            return false;
    end case;
end $$;
CREATE FUNCTION postrider._is_waiting(l postrider._live) RETURNS boolean
    LANGUAGE sql
    AS $$
    select l.waiting_for is not null and l.attempt_id is null and l.available_at > clock_timestamp()
$$;
CREATE FUNCTION postrider._isolate(step text, batch anyarray) RETURNS TABLE(index integer, problem text)
    LANGUAGE plpgsql
    AS $_$
declare
    half integer := cardinality(batch) / 2;
begin
    execute format('select from %I($1)', step) using batch;
exception
    when data_exception or integrity_constraint_violation or program_limit_exceeded
        or raise_exception
    then
        if half = 0 then
            return query select 1, sqlerrm;
        else
            return query select * from _isolate(step, batch[:half]);
            return query select half + i.index, i.problem from _isolate(step, batch[half + 1:]) i;
        end if;
end $_$;
CREATE FUNCTION postrider._judge_replay(r postrider._replay) RETURNS postrider._replay
    LANGUAGE plpgsql
    AS $$
declare
    round_size integer := case when r.ramp_from is null then r.trial else 100 end;
begin
    if r.waiting > 0 and r.judged_failed > r.tolerance * greatest(r.judged, round_size) then
        r.state := 'halted';
    elsif (case when r.ramp_from is null then r.trial_left <= 0
        and r.flying_ids = '{}' else r.judged >= round_size end) then
        r.ramp_from := coalesce(r.ramp_from, clock_timestamp());
        r.judged := 0;
        r.judged_failed := 0;
    end if;
    return r;
end $$;
CREATE FUNCTION postrider._keep_preview(moment timestamp with time zone, ids uuid[]) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    insert into _preview (as_of, task_ids) values (moment, ids) on conflict do nothing;
    update _preview set task_ids = null where as_of = any(array(
        select as_of from _preview
        where task_ids is not null and as_of < (
            select as_of from _preview where task_ids is not null
            order by as_of desc offset 999 limit 1)
        for update skip locked));
$$;
CREATE FUNCTION postrider._keeps_ticket(l postrider._live, due timestamp with time zone) RETURNS boolean
    LANGUAGE sql
    AS $$
    select l.available_at <= due and _first_publish_at(due) <= clock_timestamp()
        and (l.expires_at <= clock_timestamp()) is not true
$$;
CREATE FUNCTION postrider._key_digest(task_kind text, task_key text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select encode(sha256(convert_to(task_kind || ' ' || task_key, 'UTF8')), 'hex')
$$;
CREATE FUNCTION postrider._key_lock(key text) RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
    select hashtext(key) & 63
$$;
CREATE FUNCTION postrider._kind_defaults(task_kind text) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    select coalesce((select defaults from _gate where scope = 'kind' and name = task_kind), '{}')
$$;
CREATE FUNCTION postrider._kind_defaults_problem(task_kind text, declared jsonb) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
declare
    t _task_record := _task_from(declared || jsonb_build_object('kind', task_kind));
begin
    return coalesce(
        _task_problem(t), _priority_problem(t.priority),
        case when declared ? 'on_dead' then _name_problem('on_dead', (t.on_dead).kind) end);
end $$;
CREATE FUNCTION postrider._kind_retentions() RETURNS TABLE(kind text, retention interval)
    LANGUAGE sql STABLE
    AS $$
    select name, greatest(retention, '5 seconds') from _gate
    where scope = 'kind' and retention is not null
$$;
CREATE FUNCTION postrider._kinds_dropping_payloads() RETURNS SETOF text
    LANGUAGE sql STABLE
    AS $$
    select name from _gate where scope = 'kind' and (drops_payload or retention = '0')
$$;
CREATE FUNCTION postrider._leave_ready_sets(choices postrider._choice[], earlier integer, room postrider._room, limited_kinds text[], OUT taken postrider._choice[], OUT needs_slot boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    row_ids tid[];
    early _choice[];
begin
    with entry as materialized (
        select c.*, l.*
        from (select unnest(choices) as choice, generate_subscripts(choices, 1) as place) c
        left join lateral (
            select l.available_at <= moment as is_due,
                l.available_at > moment or earlier + c.place <= room.slots
                    or _may_wait(l, earlier + c.place, room)
                        and (l.kind = any(room.batch_kinds) or l.kind <> all(limited_kinds)) as fits
            from _live l
            where l.id = (c.choice).task_id and l.dispatch = (c.choice).dispatch
                and l.attempt_id is null
                and (l.expires_at is null or l.expires_at > moment)
            offset 0
        ) l on true
    ), cut as (
        select min(place) as place from entry where not fits
    )
    select array_agg((choice).row_id),
        coalesce(array_agg(choice order by place) filter (where is_due), '{}'),
        array_agg(choice) filter (where not is_due), (table cut) is not null
    into row_ids, taken, early, needs_slot
    from entry where (place >= (table cut)) is not true;
    delete from _held where ctid =
        any(array(select ctid from _held where ctid = any(row_ids) for update skip locked));
    if early is not null then
        perform _hand_back(array_agg(task_id), array_agg(dispatch), '0') from unnest(early);
    end if;
end $$;
CREATE FUNCTION postrider._limited_kinds(queue_name text, kind_names text[]) RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(
        select kind from _limits_of(queue_name, kind_names) g, unnest(kind_names) kind
        where g.scope = 'queue' or kind = any(g.kinds));
end $$;
CREATE FUNCTION postrider._limits() RETURNS TABLE(scope text, name text, kinds text[], global_concurrency integer, rate double precision, burst integer, paused_at timestamp with time zone, held_until timestamp with time zone, breaker text, dead_holds_key boolean, running bigint, waiting bigint, longest_wait double precision, announce_dead boolean, tenant_concurrency integer, tenant_rate double precision, tenant_overrides jsonb, defaults jsonb, retention_seconds double precision, dead_retention_seconds double precision, drop_payload boolean)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    with ready as materialized (
        select queue, kind, count(*) as tasks, min(since) as since from _held
        where since <= now() group by 1, 2)
    select g.scope, g.name, g.kinds, g.concurrency, g.rate, g.burst, g.paused_at,
        _throttled_until(g.id),
        (select state from _breakers() where kind = g.name and g.scope = 'kind'), g.dead_holds_key,
        case when g.concurrency is not null or g.has_breaker then (
            select count(*) from _permit p
            where p.gate_id = g.id
                and p.attempt_id = (select attempt_id from _live where id = p.task_id)) end,
        coalesce(totals.tasks, 0)::bigint, date_part('epoch', now() - totals.since),
        g.announces_dead, g.tenant_concurrency, g.tenant_rate, coalesce(g.tenant_overrides, '{}'),
        coalesce(g.defaults, '{}'), date_part('epoch', g.retention),
        date_part('epoch', g.dead_retention), g.drops_payload
    from _gate g, lateral (
        select sum(tasks) as tasks, min(since) as since from ready
        where kind = any(g.kinds) or g.scope = 'queue' and queue = g.name
    ) totals
    order by g.scope, g.name
$$;
CREATE FUNCTION postrider._limits_of(queue_name text, kind_names text[]) RETURNS SETOF postrider._gate
    LANGUAGE sql STABLE
    AS $$
    select * from _gate
    where restricts and (kinds && kind_names or scope = 'queue' and name = queue_name)
$$;
CREATE FUNCTION postrider._limits_tenants(g postrider._gate) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    select num_nonnulls(g.tenant_concurrency, g.tenant_rate, g.tenant_overrides) > 0
$$;
CREATE FUNCTION postrider._list_queues() RETURNS TABLE(name text, bundle integer, paused_at timestamp with time zone, workers bigint, slots bigint, worker_concurrency integer, global_concurrency integer, rate double precision, burst integer, max_backlog integer, is_full boolean, announce_dead boolean, bundle_auto boolean, shortest_first boolean, tenant_concurrency integer, tenant_rate double precision, tenant_overrides jsonb)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select q.name, q.bundle, q.paused_at,
        (select count(*) from _working() w where q.name = any(w.queues)), _slots(q.name),
        q.worker_concurrency, g.concurrency, g.rate, g.burst, q.max_backlog,
        exists (select from _full_queue f where f.name = q.name), g.announces_dead is true,
        not q.has_own_bundle, q.shortest_first, g.tenant_concurrency, g.tenant_rate,
        coalesce(g.tenant_overrides, '{}')
    from _queue q left join _gate g on g.scope = 'queue' and g.name = q.name order by q.name
$$;
CREATE TABLE postrider._relay (
    id uuid NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    clock_ahead interval NOT NULL,
    name text NOT NULL,
    problem text
)
WITH (fillfactor='30');
COMMENT ON TABLE postrider._relay IS 'Each relay, as it last reported itself.';
CREATE FUNCTION postrider._living_relays() RETURNS SETOF postrider._relay
    LANGUAGE sql STABLE
    AS $$
    select * from _relay where seen_at > now() - interval '6 seconds'
$$;
CREATE FUNCTION postrider._load_steps(task uuid) RETURNS TABLE(name text, type text, state text, number integer, times_undone integer, bytes integer, is_being_undone boolean, child_id uuid, error_code text, error text, result text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    return query
    select s.name, s.type, s.state, s.number, s.times_undone, s.bytes, s.undo_state is not null,
        s.child_id, s.error_code, s.error, s.result::text
    from _step s where s.task_id = task;
end $$;
CREATE FUNCTION postrider._lock_awaited_children(task_ids uuid[]) RETURNS tid[]
    LANGUAGE plpgsql
    AS $$
begin
    return array(
        select child.row_id from _step s, lateral (
            select ctid as row_id from _live where id = s.child_id and committed_at is null
            for update skip locked
        ) child
        where s.task_id = any(task_ids) and s.type = 'child' and s.state = 'waiting');
end $$;
CREATE FUNCTION postrider._lock_dead(task_ids uuid[], died_before timestamp with time zone) RETURNS TABLE(row_id tid, is_expired boolean)
    LANGUAGE plpgsql
    AS $$
begin
    return query
    select locked.* from unnest(task_ids) t (id), lateral (
        select f.ctid, coalesce(f.expires_at <= clock_timestamp(), false) from _finished f
        -- The || keeps the planner from walking the index of all dead tasks.
        where f.id = t.id and f.state || '' = 'dead' and f.finished_at < died_before
        for update skip locked
    ) locked;
end $$;
CREATE FUNCTION postrider._lock_if_pending(task uuid) RETURNS tid
    LANGUAGE plpgsql
    AS $$
declare
    row_id tid;
begin
    -- If the task starts meanwhile, PostgreSQL locks its row and only then finds that it no longer
    -- matches. Rolling back this block gives the lock back, so that the task can finish.
    select ctid into strict row_id from _live where id = task and attempt_id is null for update;
    return row_id;
exception when no_data_found then
    return null;
end $$;
CREATE FUNCTION postrider._lock_live(task_ids uuid[], OUT pending tid[], OUT running tid[], OUT busy uuid[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
begin
    select
        coalesce(array_agg(l.row_id) filter (where not l.is_running), '{}'),
        coalesce(array_agg(l.row_id) filter (where l.is_running), '{}'),
        coalesce(array_agg(t.id) filter (
            where l.row_id is null and (select committed_at is null from _live where id = t.id)),
            '{}')
    into pending, running, busy
    from unnest(task_ids) t (id) left join lateral (
        select ctid as row_id, attempt_id is not null as is_running from _live
        where id = t.id and committed_at is null
        for update skip locked
    ) l on true;
end $$;
CREATE FUNCTION postrider._lock_pending(task_id uuid, task_kind text, task_key text, OUT row_id tid, OUT state text) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    target uuid := _find_task(task_id, task_kind, task_key);
begin
    loop
        row_id := _lock_if_pending(target);
        if row_id is not null then
            state := 'pending';
            return;
        end if;
        -- One statement, so that a task on its way between the tables is seen in one of them.
        state := coalesce(
            (select case when l.attempt_id is null then 'pending'
                    when l.committed_at is null then 'running' else 'finished' end
                from _live l where l.id = target),
            (select 'finished' from _finished f where f.id = target),
            case when task_id is null and target is not null then 'finished' else 'not_found' end);
        exit when state <> 'pending';
    end loop;
end $$;
CREATE FUNCTION postrider._mark_tasks(marked_by bigint, task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    -- A resumed replay sends some tasks twice.
    update _action set tasks = coalesce(tasks, 0) + (
        select count(*) from unnest(task_ids) t (id)
        where (select old_payload is null from _task_action
            where task_id = t.id and action_id = marked_by) is not true)
    where id = marked_by;
    if not found then
        perform _refuse('the action has not been recorded');
    end if;
    insert into _task_action (task_id, action_id, at)
    select unnest(task_ids), marked_by, clock_timestamp() on conflict do nothing;
end $$;
CREATE FUNCTION postrider._may_run(task uuid) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce(
        (select committed_at is null from _live where id = task),
        (select true from _cancel_request where task_id = task limit 1),
        false);
end $$;
CREATE FUNCTION postrider._may_wait(l postrider._live, place bigint, room postrider._room) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    select not l.needs_slot and l.losses = 0
        and (l.kind = any(room.batch_kinds)
            or place <= room.slots + room.ahead and l.attempt - l.forgiven + 1 < l.max_attempts
                and l.ordering_key is null
                and (l.expires_at is null or l.expires_at > now() + interval '10 seconds'))
        -- A compressed payload is opened only if it might fit.
        and pg_column_size(l.payload) <= room.max_bytes
        and (pg_column_compression(l.payload) is null
            or octet_length(l.payload::text) <= room.max_bytes)
$$;
CREATE FUNCTION postrider._metadata_problem(metadata jsonb) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT
    AS $_$
begin
    if jsonb_typeof(metadata) <> 'object' or metadata @? 'strict $.* ? (@.type() != "string")' then
        return 'metadata must be an object of strings';
    elsif (select sum(octet_length(key) + octet_length(value)) from jsonb_each_text(metadata))
        > 8192
    then
        return 'metadata is larger than the limit of 8 KiB';
    end if;
    return null;
end $_$;
CREATE FUNCTION postrider._missing_keys() RETURNS TABLE(key text, kind text, queue text, tasks bigint)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET jit TO 'off'
    AS $_$
    select substring(last_error from 'the encryption key ([A-Za-z0-9_.-]+)$'), kind, queue, count(*)
    from _live
    where last_error_code = 'missing_key' and unreadable_since is not null and attempt_id is null
    group by 1, 2, 3 order by 4 desc
$_$;
CREATE FUNCTION postrider._moving_mean(mean double precision, seconds double precision, tasks double precision) RETURNS double precision
    LANGUAGE sql IMMUTABLE
    AS $$
    select greatest(0.00001, case when mean is null then seconds / tasks
        else (mean * 8 + seconds) / (8 + tasks) end)
$$;
CREATE FUNCTION postrider._name_problem(what text, name text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select case when name is null or length(name) not between 1 and 100
        or name collate "C" ~ '[^A-Za-z0-9_.:-]'
        then what || ' must be 1 to 100 letters, digits or _ . : -, not '
            || coalesce(to_json(left(name, 110))::text, 'null')
    end
$$;
CREATE FUNCTION postrider._never() RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
    select now() + interval '99 years'
$$;
CREATE FUNCTION postrider._new_breaker(state text, since timestamp with time zone DEFAULT NULL::timestamp with time zone, cooldown interval DEFAULT NULL::interval, slots integer DEFAULT NULL::integer) RETURNS postrider._breaker
    LANGUAGE sql IMMUTABLE
    AS $$
    select (state, 0, 0, since, cooldown, slots)::_breaker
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
CREATE FUNCTION postrider._new_report(task_id uuid, attempt_id uuid, outcome text, error_code text DEFAULT NULL::text, error text DEFAULT NULL::text) RETURNS postrider._report
    LANGUAGE sql IMMUTABLE
    AS $$
    select (task_id, attempt_id, outcome, null, error_code, error, null, null, false)::_report
$$;
CREATE FUNCTION postrider._new_transition(row_id tid, state text, outcome text DEFAULT NULL::text, due timestamp with time zone DEFAULT NULL::timestamp with time zone, error_code text DEFAULT NULL::text, error text DEFAULT NULL::text, result jsonb DEFAULT NULL::jsonb, attempt_trace text DEFAULT NULL::text) RETURNS postrider._transition
    LANGUAGE sql IMMUTABLE
    AS $$
    select (row_id, state, outcome, due, error_code, error, result, attempt_trace)::_transition
$$;
CREATE FUNCTION postrider._next_in_order(since timestamp with time zone, moment timestamp with time zone, batch integer) RETURNS tid[]
    LANGUAGE plpgsql
    AS $$
declare
    max_per_key constant integer := 50;
    ready_keys text[];
    blocked tid[];
begin
    select array_agg(ordering_key) filter (where head.publish_at <= moment),
        array_agg(row_id)
            filter (where head.publish_at > moment or nth > max_per_key and row_id <> head.ctid)
    into ready_keys, blocked
    from (
        select *, row_number() over (partition by ordering_key) as nth from (
            select ctid as row_id, ordering_key from _event_outbox
            where num_nulls(ordering_key) = 0 and publish_at between since and moment
            order by publish_at limit batch) oldest
    ) due, lateral (select ctid, publish_at from _event_outbox where ordering_key = due.ordering_key
        order by place, is_repeat limit 1) head;
    update _event_outbox set publish_at = 'infinity' where ctid = any(blocked);
    ready_keys := array(select distinct unnest(ready_keys));
    return array(select first.row_id from unnest(ready_keys) key, lateral (
        select ctid as row_id from _event_outbox where ordering_key = key order by place, is_repeat
        limit least(batch / greatest(cardinality(ready_keys), 1), max_per_key)) first);
end $$;
CREATE FUNCTION postrider._next_in_test(queues text[], kinds text[], after timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE sql
    SET search_path TO 'postrider', 'pg_temp'
    AS $$
    select least(
        (select min(available_at) from _live l
            where _is_waiting(l) and queue = any(queues) and kind = any(kinds)),
        (select min(next_at) from _schedule where paused_at is null and next_at > after))
$$;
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
            or moment > marker_sent_at + case when queue_is_empty then _ticket_grace()
                else marker_wait end);
    return case when found then moment end;
end $$;
CREATE FUNCTION postrider._next_sequence(key text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION postrider._next_start(gate integer, tenant_name text) RETURNS timestamp with time zone
    LANGUAGE sql
    AS $$
    select greatest(
        (select next_at from _tenant_bucket where gate_id = gate and tenant = tenant_name),
        clock_timestamp() - interval '100 ms')
$$;
CREATE FUNCTION postrider._not_live(task_ids uuid[]) RETURNS SETOF uuid
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select task from unnest(task_ids) task
    where (select true from _live where id = task and committed_at is null) is null
$$;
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
    select now(), case when period is not null then now() + interval '30 seconds' end,
        latest - period where latest is not null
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
COMMENT ON TABLE postrider._note IS 'Handlers'' log lines and progress.';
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
CREATE FUNCTION postrider._offers(taker postrider._worker, queue_name text, limited_kinds text[], shortest_first boolean) RETURNS postrider._offer[]
    LANGUAGE sql
    AS $$
    select array(
        select (k.kind, e.estimate,
            -- So a kind under a limit takes turns with the others, and neither side starves.
            case when k.kind = any(limited_kinds) and not shortest_first then random() else 0.5 end,
            -- A task gives way to shorter ones for twenty times its run time, and no longer.
            interval '1 second' * case when shortest_first then least(20 * e.estimate, 3600)
                else 0 end
        )::_offer
        from unnest(taker.kinds) k (kind), lateral (
            select coalesce(
                (select seconds from _run_time where queue = queue_name and kind = k.kind),
                (select exp(avg(ln(seconds))) from _run_time where queue = queue_name),
                0.1) as estimate
            from _ready_set s
            where s.queue = queue_name and s.kind = k.kind and s.is_ready
                and s.worker in ('', taker.name)
            limit 1
        ) e)
$$;
CREATE FUNCTION postrider._offspring(task_ids uuid[]) RETURNS uuid[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(
        select child.id from unnest(task_ids) t (id), lateral (
            select id from _live where parent_id = t.id
            union all select id from _finished where parent_id = t.id offset 0) child
    ) || _tasks_made_of(_events_published_by(task_ids));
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
CREATE FUNCTION postrider._open_erasures() RETURNS TABLE(id bigint, age double precision, remaining bigint)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select id, date_part('epoch', now() - began_at), remaining
    from _erasure, _erasure_progress(id) order by id
$$;
CREATE FUNCTION postrider._open_fan_out(run_id uuid, shard_ids uuid[], fields jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    final _task_record := _accept_task(fields - 'shard', 'then: ');
begin
    perform _refuse(case
        when (cardinality(shard_ids) <= 100000 and array_position(shard_ids, null) is null)
            is not true then 'a fan-out has a list of at most 100,000 shards'
        when final.key is not null then 'the tasks of a fan-out cannot have keys'
    end);
    -- With no shards, it is an enqueue like any other.
    if cardinality(shard_ids) = 0 and final.parent_id is null
        and exists (select from _full_queue where name = final.queue)
    then
        perform _refuse_full(final.queue);
    end if;
    final.joins_trace := false;
    final.shard := jsonb_populate_record(null::_shard, jsonb_build_object('run_id', run_id));
    insert into _run (id, created_at, state, cause, total, task_ids, final_task)
    values (
        run_id, clock_timestamp(), 'running', 'fan_out', cardinality(shard_ids), shard_ids, final);
    if cardinality(shard_ids) = 0 then
        insert into _run_news (run_id) values (run_id);
    end if;
end $$;
CREATE FUNCTION postrider._open_run(run_id uuid, shard_ids uuid[], follower postrider._new_task) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select _open_fan_out(run_id, shard_ids, to_jsonb(follower))
$$;
CREATE FUNCTION postrider._options_problem(t postrider._task_record) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce(
        case when not t.on_dead is null then 'on_dead: ' || _definition_problem(t.on_dead) end,
        _time_problem('scheduled_at', t.scheduled_at),
        _time_problem('expires_at', t.expires_at),
        _metadata_problem(t.metadata),
        _tenant_problem(t.tenant),
        _priority_problem(t.priority),
        case when num_nonnulls(t.debounce, t.debounce_max) > 0 then _debounce_problem(t) end,
        case when not t.shard is null then _shard_problem(t.shard) end,
        case
            when not (_is_duration(t.delay) and _is_duration(t.expires_in)) then
                'delay and expires_in must be between 0 and 100 years'
            when octet_length(t.key) not between 1 and 512 then 'key must be 1 to 512 bytes'
            when t.key is not null and _is_duration(t.key_ttl) is not true
                then 'key_ttl must be between 0 and 100 years'
            when t.replaces and t.key is null then 'replace needs a key'
            when octet_length(t.ordering_key) not between 1 and 512
                then 'ordering_key must be 1 to 512 bytes'
            when octet_length(t.correlation_id) > 512
                then 'correlation_id must be at most 512 bytes'
        end);
end $$;
CREATE FUNCTION postrider._order_lock() RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    select 1886351991::bigint
$$;
CREATE FUNCTION postrider._outbox_age() RETURNS double precision
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select greatest(0, date_part('epoch', now()) - date_part('epoch', min(publish_at)))
    from _outbox_heads('-infinity')
$$;
CREATE FUNCTION postrider._outbox_backlog() RETURNS TABLE(queue text, depth bigint, oldest_age double precision)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select h.queue, due.depth, date_part('epoch', now() - due.since)
    from _outbox_heads('-infinity') h, lateral (
        select count(*) as depth, min(deliver_at) as since from _outbox
        where queue = h.queue and publish_at <= now() + interval '1 minute' and deliver_at <= now()
    ) due
    where due.depth > 0
$$;
CREATE FUNCTION postrider._outbox_heads(since timestamp with time zone) RETURNS TABLE(queue text, publish_at timestamp with time zone)
    LANGUAGE sql STABLE
    AS $$
    with recursive head as (
        (select queue, publish_at from _outbox where publish_at >= since order by queue, publish_at
            limit 1)
        union all
        select next.* from head, lateral (
            select queue, publish_at from _outbox where queue > head.queue and publish_at >= since
            order by queue, publish_at limit 1) next
    )
    table head
$$;
CREATE FUNCTION postrider._outcome_of(task uuid) RETURNS TABLE(id uuid, kind text, queue text, key text, tenant text, state text, attempt integer, waiting_for text, progress_done numeric, progress_total numeric, result jsonb, error text, error_code text, created_at timestamp with time zone, finished_at timestamp with time zone)
    LANGUAGE plpgsql STABLE
    AS $$
declare
    may_read_result boolean :=
        has_function_privilege(_caller(), 'postrider.enqueue'::regproc, 'execute');
begin
    return query
    select t.id, t.kind, t.queue, t.key, t.tenant, t.state, t.attempt, t.waiting_for,
        (progress.latest ->> 'done')::numeric, (progress.latest ->> 'total')::numeric,
        case when may_read_result then t.result end,
        case when t.state <> 'succeeded' then t.last_error end,
        case when t.state <> 'succeeded' then t.last_error_code end, t.created_at, t.finished_at
    from tasks t left join (
        select n.text::jsonb from _note n where n.task_id = task and n.slot = 0
        order by n.at desc limit 1
    ) progress (latest) on true
    where t.id = task limit 1;
end $$;
CREATE FUNCTION postrider._override(overrides jsonb, tenant_name text, changes jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
declare
    own jsonb := jsonb_strip_nulls(coalesce(overrides -> tenant_name, '{}') || changes);
begin
    perform _refuse(_tenant_problem(tenant_name));
    if own - '{tenant_concurrency, tenant_rate}'::text[] <> '{}' then
        perform _refuse(
            'only the tenant concurrency and the tenant rate can be set for one tenant');
    end if;
    overrides := coalesce(overrides, '{}') - tenant_name;
    if own <> '{}' then
        overrides[tenant_name] := own;
    end if;
    if (select count(*) from jsonb_object_keys(overrides)) > 1000 then
        perform _refuse('a limit can have overrides for at most 1,000 tenants');
    end if;
    return nullif(overrides, '{}');
end $$;
CREATE FUNCTION postrider._pass_marker(queue_name text, stamp timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    update _queue set marker_wait = null where name = queue_name and stamp = marker_sent_at;
    update _queue set drained_until = marker_passed, marker_passed = stamp,
        marker_read_at = clock_timestamp()
    where name = queue_name and stamp between marker_read_at + _ticket_grace() and marker_sent_at;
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
COMMENT ON TABLE postrider._gate_state IS 'Each limit''s token bucket, permit count and breaker. The row is its lock.';
CREATE FUNCTION postrider._pass_permit_fairly(INOUT s postrider._gate_state, INOUT room integer, ready_set text) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    patience constant interval := '250 ms';
begin
    if s.waiter_asked_at < moment - patience or room > 0 and s.waiter = ready_set then
        s.waiter := null;
    end if;
    if room <= 0 and s.waiter is null then
        s.waiter := ready_set;
        s.waiter_since := moment;
    end if;
    if s.waiter = ready_set then
        s.waiter_asked_at := moment;
    elsif s.waiter is not null and s.waiter_since < moment - patience then
        room := 0;
    end if;
end $$;
CREATE FUNCTION postrider._pause_for(queue_name text, kind_name text, taken integer, pause double precision) RETURNS double precision
    LANGUAGE sql
    AS $$
    select least(1, pause + case when taken > 0 then 0 else least(pause, 0.02) * random() * 2 * (
        select count(*) from _working() w
        where kind_name = any(w.kinds) and queue_name = any(w.queues))
    end)
$$;
CREATE FUNCTION postrider._pause_schedule(schedule_name text, is_paused boolean, resume_at timestamp with time zone) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    update _schedule set
        paused_at = case when is_paused then clock_timestamp() end, next_at = resume_at,
        waits = false, revision = revision + 1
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
    elsif size > 200
        and payload @? 'strict $.**{100} ? (@.type() == "object" || @.type() == "array")' then
        return 'the payload is nested deeper than the limit of 100';
    end if;
    return null;
end $_$;
CREATE FUNCTION postrider._peek_event_outbox(reach interval, OUT has_due boolean, OUT has_history boolean, OUT must_resend boolean) RETURNS record
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select least(
            (select min(publish_at) from _event_outbox
                where ordering_key is null and publish_at >= coalesce(now() - reach, '-infinity')),
            (select min(publish_at) from _event_outbox where num_nulls(ordering_key) = 0
                and publish_at >= coalesce(now() - reach, '-infinity')),
            'infinity') <= now(),
        (select max(published_at) from _event_log) is not null,
        exists (select from _event_loss where only_row and resume_at <= now())
$$;
CREATE FUNCTION postrider._peek_events(OUT has_due boolean, OUT has_history boolean, OUT must_resend boolean) RETURNS record
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select * from _peek_event_outbox(null)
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
    select coalesce(bool_or(publish_at <= moment), false),
        date_part('epoch', min(publish_at) filter (where publish_at > moment) - moment)
    into has_due, next_in from _outbox_heads(since) where queue <> all(skipped_queues);
end $$;
CREATE FUNCTION postrider._personal_fields() RETURNS text[]
    LANGUAGE sql IMMUTABLE
    AS $$
    select '{tenant, key, ordering_key, correlation_id, metadata, containing, error, error_code,
        message, signal, signal_id}'::text[]
$$;
CREATE FUNCTION postrider._place_event() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    sequence bigint := case when tg_op = 'UPDATE' then _next_sequence(new.ordering_key) end;
begin
    update _event_outbox set place = sequence where ctid = new.ctid;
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
    sequence bigint := case when tg_op = 'UPDATE' then _next_sequence(new.ordering_key) end;
begin
    update _turn set place = sequence where ctid = new.ctid;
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
CREATE FUNCTION postrider._planned_at(instant timestamp with time zone, delay interval, moment timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
    select coalesce(instant, moment + delay, moment)
$$;
CREATE FUNCTION postrider._planned_if_first(attempt integer, created_at timestamp with time zone, scheduled_at timestamp with time zone, available_at timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE
    AS $$
    select case when attempt = 1
        and available_at <= greatest(created_at, scheduled_at) then scheduled_at end
$$;
CREATE FUNCTION postrider._previewed(moment timestamp with time zone) RETURNS uuid[]
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    ids uuid[];
begin
    select task_ids into ids from _preview where as_of = moment;
    if found and ids is null then
        raise sqlstate 'PR409' using message = 'postrider: that preview is too old; preview again';
    end if;
    return ids;
end $$;
CREATE FUNCTION postrider._prioritize_tasks(action_id bigint, task_ids uuid[], new_priority integer, OUT changed integer, OUT busy uuid[]) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    locked record := _lock_live(task_ids);
    row_ids tid[] := array(
        select ctid from _live where ctid = any(locked.pending) and priority <> new_priority);
    dispatches _dispatch[];
begin
    perform _refuse(_priority_problem(new_priority));
    perform _mark_tasks(action_id, array(select id from _live where ctid = any(row_ids)));
    perform _unsend(row_ids);
    with moved as (
        update _live l set priority = new_priority, dispatch = dispatch + 1
        where ctid = any(row_ids) returning _dispatch_of(l) as sent, awaits_turn
    )
    select array_agg(sent) into dispatches from moved where not awaits_turn;
    perform _send(dispatches);
    changed := cardinality(row_ids);
    busy := locked.busy;
end $$;
CREATE FUNCTION postrider._priority_problem(priority integer) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    select case when priority not between 1 and 5
        then 'priority must be from 1 (first) to 5 (last)'
    end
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
    has_more boolean;
begin
    -- Before the tasks that they count are gone.
    perform _settle_retries();
    perform _prune_flow();
    select bool_or(more) into has_more from unnest(array[
        _prune_finished(retention, 5000), _prune_dead(1000), _prune_attempts_and_keys(cutoff, 5000),
        _prune_runs(cutoff, 5000), _prune_debounces(5000), _prune_ready_sets(5000),
        _prune_operations(cutoff, 5000)]) more;
    return has_more;
end $$;
CREATE FUNCTION postrider._prune_attempts_and_keys(cutoff timestamp with time zone, batch integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    keys integer;
    uncharged integer;
begin
    -- No attempt limit bounds these, since a task may snooze for ever.
    with pruned as (
        delete from _attempt where ctid = any(array(
            select ctid from _attempt
            where outcome in ('snoozed', 'released') and finished_at < cutoff
            order by finished_at limit batch for update skip locked))
        returning task_id, id
    ), notes as (
        delete from _note where ctid = any(array(
            select n.row_id from pruned, lateral (
                select ctid as row_id from _note
                where task_id = pruned.task_id and attempt_id = pruned.id offset 0) n))
    )
    select count(*) into uncharged from pruned;
    delete from _key where ctid = any(array(
        select ctid from _key where expires_at < now() order by expires_at limit batch
        for update skip locked));
    get diagnostics keys = row_count;
    return batch in (uncharged, keys);
end $$;
CREATE FUNCTION postrider._prune_behind(lag interval, usual interval, batch integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    retentions jsonb := (select jsonb_object_agg(kind, retention) from _kind_retentions());
    -- A pass begins anew when any retention changes.
    name text := md5(concat_ws(' ', lag, usual, retentions));
    since timestamptz;
    until timestamptz;
    due tid[];
    locked tid[];
begin
    if not exists (select from _prune_mark where rule = name) then
        insert into _prune_mark values (name, '-infinity', now()) on conflict do nothing;
    end if;
    select pruned_until into since from _prune_mark where rule = name for update skip locked;
    if not found then
        return false;
    end if;
    until := least(now() - lag, (
        select finished_at from _finished where state <> 'dead' and finished_at > since
        order by finished_at offset batch - 1 limit 1));
    due := array(
        select ctid from _finished
        where state <> 'dead' and finished_at > since and finished_at <= until
            and finished_at <= now() - coalesce((retentions ->> kind)::interval, usual)
        limit 2 * batch);
    locked := array(
        select ctid from _finished
        where ctid = any(due) and not (has_steps and _has_due_undos(id)) for update skip locked);
    perform _delete_finished(locked);
    if cardinality(locked) < cardinality(due) or cardinality(due) = 2 * batch then
        return cardinality(locked) >= batch;
    end if;
    update _prune_mark set pruned_until = until, used_at = now() where rule = name;
    return until < now() - lag;
end $$;
CREATE FUNCTION postrider._prune_dead(batch integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    rule record;
    task_ids uuid[];
    has_more boolean := false;
begin
    for rule in select name, dead_retention from _gate where dead_retention is not null loop
        task_ids := array(
            select id from _finished
            where id = any(array(
                    select id from _finished
                    where state = 'dead' and kind = rule.name
                        and finished_at < now() - greatest(rule.dead_retention, '5 seconds')
                    order by finished_at limit batch))
                and state || '' = 'dead' and finished_at < now() - rule.dead_retention
                and not (has_steps and _has_due_undos(id))
            for update skip locked);
        continue when task_ids = '{}';
        perform _discard_locked(array(select ctid from _finished where id = any(task_ids)));
        perform _delete_finished(array(select ctid from _finished where id = any(task_ids)));
        has_more := has_more or cardinality(task_ids) = batch;
    end loop;
    return has_more;
end $$;
CREATE FUNCTION postrider._prune_debounces(batch integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    row_ids tid[] := array(
        select ctid from _debounce where prune_at < now()
        order by prune_at limit batch for update skip locked);
begin
    delete from _debounce
    where ctid = any(row_ids) and not (_may_run(task_id) or _may_run(follows));
    update _debounce set prune_at = now() + interval '1 hour' where ctid = any(row_ids);
    return cardinality(row_ids) = batch;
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
        select name from _subscription where removed_at < now() - interval '1 day' order by name
        for update skip locked));
    delete from _event_loss where only_row and resume_at is null and noticed_at < now() - retention;
    delete from _event_log where ctid = any(array(
        select ctid from _event_log where published_at < now() - retention order by published_at
        limit batch for update skip locked));
    get diagnostics pruned = row_count;
    return pruned = batch;
end $$;
CREATE FUNCTION postrider._prune_finished(usual interval, batch integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    retentions interval[] := array(select retention from _kind_retentions() union select usual);
    longest interval := (select max(retention) from unnest(retentions) retention);
    -- A variable, since a condition that calls the clock cannot bound an index scan.
    cutoff timestamptz := clock_timestamp() - longest;
    row_ids tid[] := array(
        select ctid from _finished
        where state <> 'dead' and finished_at < cutoff and not (has_steps and _has_due_undos(id))
        order by finished_at limit batch for update skip locked);
    has_more boolean := cardinality(row_ids) = batch;
    lag interval;
begin
    perform _delete_finished(row_ids);
    -- The extra pass finds the tasks whose transactions committed after an earlier one had gone by.
    if interval '10 minutes' > any(retentions) and cardinality(retentions) > 1 then
        retentions := retentions || interval '10 minutes';
    end if;
    for lag in select distinct r from unnest(retentions) r where r < longest loop
        has_more := _prune_behind(lag, usual, batch) or has_more;
    end loop;
    delete from _prune_mark where ctid = any(array(
        select ctid from _prune_mark where used_at < now() - interval '1 day'
        for update skip locked));
    return has_more;
end $$;
CREATE FUNCTION postrider._prune_flow() RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    gone integer;
begin
    for gone in delete from _gate_state where ctid = any(array(
        select ctid from _gate_state s where not exists (select from _gate where id = s.gate_id)
        for update skip locked))
        returning gate_id
    loop
        delete from _permit where gate_id = gone;
        delete from _tenant_bucket where gate_id = gone;
    end loop;
    delete from _gate_hold where ctid =
        any(array(select ctid from _gate_hold where until < now() for update skip locked));
    delete from _tenant_hold where ctid =
        any(array(select ctid from _tenant_hold where until < now() for update skip locked));
    delete from _tenant_bucket where ctid = any(array(
        select ctid from _tenant_bucket where next_at < now() - interval '1 minute'
        for update skip locked));
    delete from _handout where ctid = any(array(
        select ctid from _handout h where not exists (select from _worker where id = h.lease_id)
        for update skip locked));
end $$;
CREATE FUNCTION postrider._prune_operations(cutoff timestamp with time zone, batch integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    forgotten bigint;
begin
    delete from _relay where id = any(array(
        select id from _relay where seen_at < now() - interval '1 day' limit batch
        for update skip locked));
    delete from _action where id = any(array(
        select id from _action where at < least(cutoff, now() - interval '400 days') limit batch
        for update skip locked));
    perform _prune_requests(batch);
    -- The replay is marked first, so that nobody resumes one whose list is half gone.
    select id into forgotten from _replay
    where state <> 'running' and stepped_at < least(cutoff, now() - interval '7 days')
    order by id limit 1 for update skip locked;
    if not found then
        return false;
    end if;
    update _replay set state = 'finished' where id = forgotten;
    delete from _replay_task where ctid =
        any(array(select ctid from _replay_task where replay_id = forgotten limit batch));
    if not found then
        delete from _replay where id = forgotten;
    end if;
    return true;
end $$;
CREATE FUNCTION postrider._prune_ready_sets(batch integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    queue_name text := (select min(queue) from _notice);
    pruned integer;
begin
    while queue_name is not null loop
        if _slots(queue_name) = 0 and pg_try_advisory_xact_lock(_choice_lock(queue_name)) then
            perform _wake_ready_sets(queue_name);
        end if;
        queue_name := (select min(queue) from _notice where queue > queue_name);
    end loop;
    delete from _ready_set where ctid = any(array(
        select ctid from _ready_set
        where not is_ready and wake_at is null and touched_at < now() - interval '1 hour'
        limit batch for update skip locked));
    get diagnostics pruned = row_count;
    return pruned = batch;
end $$;
CREATE FUNCTION postrider._prune_requests(batch integer) RETURNS void
    LANGUAGE sql
    AS $$
    delete from _request where id = any(array(
        select id from _request where at < now() - interval '1 day' limit batch
        for update skip locked));
    update _preview set task_ids = null where as_of = any(array(
        select as_of from _preview where task_ids is not null and as_of < now() - interval '1 day'
        for update skip locked));
    delete from _preview where as_of = any(array(
        select as_of from _preview where as_of < now() - interval '30 days' limit batch
        for update skip locked));
$$;
CREATE FUNCTION postrider._prune_runs(cutoff timestamp with time zone, batch integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    pruned integer;
begin
    delete from _run where ctid = any(array(
        select ctid from _run
        where state in ('succeeded', 'cancelled', 'skipped') and finished_at < cutoff
        order by finished_at limit batch for update skip locked));
    get diagnostics pruned = row_count;
    return pruned = batch;
end $$;
CREATE FUNCTION postrider._public_functions() RETURNS SETOF regprocedure
    LANGUAGE sql STABLE
    AS $$
    select oid::regprocedure from pg_proc
    where pronamespace = 'postrider'::regnamespace
        and has_function_privilege('public', oid, 'execute')
$$;
CREATE FUNCTION postrider._publish(e postrider._event, key text, body jsonb) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select _publish_event(to_jsonb(e), key, body)
$$;
CREATE FUNCTION postrider._publish_event(fields jsonb, key text, body jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    e _event := jsonb_populate_record(null::_event, fields);
    bytes integer := octet_length(body::text);
    publisher uuid := coalesce((fields ->> 'task_id')::uuid, _running_task());
begin
    perform _refuse(coalesce(
        _event_problem(e, key), _payload_problem(body), _publishing_problem(e, body, bytes)));
    e.created_at := clock_timestamp();
    e.requires_route := e.requires_route is true;
    if e.correlation_id is null and _running_task() is not null then
        e.correlation_id := (select correlation_id from _live where id = _running_task());
    end if;
    if key is not null then
        perform _plan_key_locks(array[key]);
    end if;
    insert into _event_outbox (publish_at, bytes, ordering_key, event, payload, task_id)
    values (e.created_at, bytes, key, e, body, publisher);
    perform _wake_relays('events');
end $$;
CREATE FUNCTION postrider._publishing_problem(e postrider._event, body jsonb, bytes integer) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $_$
begin
    if e.exchange ~ '^postrider\.[^.]+\.(work|parking|witness|delay\.[0-9]+)$'
        or e.exchange = '' and coalesce(e.routing_key, e.topic)
            ~ '^postrider\.[^.]+\.(queue\.|subscription\.|delay\.|parking$)'
    then
        return 'events cannot go to the exchanges and queues that Postrider uses itself';
    elsif bytes > 1000 then
        -- A subscriber would park it.
        perform from jsonb_path_query(body, 'strict $.** ? (@.type() == "number")') number
        where length(number::text) > 1000;
        if found then
            return 'the payload contains a number longer than the limit of 1,000 digits';
        end if;
    end if;
    return null;
end $_$;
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
CREATE FUNCTION postrider._put_back_encrypted(l postrider._live) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    if _envelope_of(l.payload) is null then
        return false;
    end if;
    perform _record_reports(array[_new_report(
        l.id, l.attempt_id, 'unreadable', 'missing_key',
        format('worker %s is of release 1, which cannot use the encryption key %s',
            l.worker_name, split_part(_envelope_of(l.payload), ' ', 2)))]);
    return true;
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
        _name_problem('a subscription''s name', subscription_name),
        _tasks_problem(new_definition)));
    insert into _subscription (name, definition) values (subscription_name, new_definition)
    on conflict do nothing;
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
    update _subscription set definition = new_definition, revision = revision + 1,
        removed_at = null, problem = null, former_kinds = array(
            select distinct kind
            from unnest(was.former_kinds || (was.definition #>> '{task,kind}')) kind
            where kind <> new_definition #>> '{task,kind}'),
        retired = to_jsonb(array(
            select binding from jsonb_array_elements(
                _bindings(was.definition) || was.retired) binding
            where binding not in (select jsonb_array_elements(_bindings(new_definition)))
            limit 200))
    where name = subscription_name;
    return case when was.removed_at is null then 'changed' else 'added' end;
end $$;
CREATE FUNCTION postrider._queue_erasure(erasure bigint, ids uuid[], delay interval) RETURNS void
    LANGUAGE sql
    AS $$
    insert into _erasure_batch (erasure_id, due_at, task_ids)
    select erasure, clock_timestamp() + delay, array_agg(id)
    from unnest(ids) with ordinality t (id, place) group by (place - 1) / 500
    order by (place - 1) / 500
$$;
CREATE FUNCTION postrider._queues() RETURNS TABLE(name text, bundle integer, paused_at timestamp with time zone, workers bigint, slots bigint, worker_concurrency integer, global_concurrency integer, rate double precision, burst integer, max_backlog integer, is_full boolean, announce_dead boolean)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select name, bundle, paused_at, workers, slots, worker_concurrency, global_concurrency, rate,
        burst, max_backlog, is_full, announce_dead
    from _list_queues()
$$;
CREATE FUNCTION postrider._queues_to_reconcile() RETURNS TABLE(queue text, is_consumed boolean)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select q.name, q.paused_at is null
        and exists (select from _working() w where q.name = any(w.queues))
    from _queue q
    where (select min(s.arrives_at) from _shipment s where s.queue = q.name) < now()
        - _ticket_grace()
$$;
CREATE FUNCTION postrider._ramp_length(tasks bigint, rate double precision) RETURNS double precision
    LANGUAGE sql IMMUTABLE
    AS $$
    select least(30, 0.05 * greatest(tasks, 1) / rate)
$$;
CREATE FUNCTION postrider._recall_run_times(queue_name text) RETURNS void
    LANGUAGE sql
    AS $$
    insert into _run_time (queue, kind, seconds)
    select queue, kind,
        _moving_mean(null, sum(date_part('epoch', finished_at - started_at)), count(*))
    from (select * from _finished where state <> 'dead' order by finished_at desc limit 10000) f
    where queue = queue_name and state = 'succeeded' and started_at is not null
    group by queue, kind
    on conflict do nothing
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
    template _task_record;
    tasks _task_record[];
    strays integer := 0;
begin
    -- The lock keeps the batches of two relays apart, and so in order.
    select * into s from _subscription where name = subscription_name and removed_at is null
    for update;
    template := _task_from(s.definition -> 'task' || jsonb_build_object(
        'on_dead', s.definition -> 'on_dead', 'key_ttl', s.definition -> 'key_ttl',
        'joins_trace', true));
    verdict := case
        when not found then 'removed'
        when s.definition ? 'signal' then 'taken'
        when exists (select from _full_queue where name = template.queue) then 'full'
        else 'taken'
    end;
    repeats := 0;
    if verdict <> 'taken' then
        return;
    end if;
    keeps_keys_briefly := template.key_ttl < retention;
    if s.definition ? 'signal' then
        select * into repeats, strays from _signal_from_events(s, messages, payloads);
    else
        tasks := _tasks_from_events(s, template, messages, payloads);
        if cardinality(tasks) > 0 then
            select count(*) into repeats from _insert_tasks(tasks);
        end if;
        repeats := repeats + cardinality(payloads) - cardinality(tasks);
    end if;
    -- While an old snapshot keeps a row's dead versions, each update of it is slower than the last.
    -- So a batch only appends its counts.
    insert into _subscription_tally (
        name, received, duplicates, without_id, parked, unmatched, received_at)
    values (
        s.name, cardinality(payloads) - repeats, repeats,
        (select count(*) from unnest(tasks) where key is null), newly_parked, strays,
        clock_timestamp());
    if retention is not null and retention is distinct from s.publisher_retention then
        update _subscription set publisher_retention = retention where name = s.name;
    end if;
end $$;
CREATE FUNCTION postrider._recheck_claims(lease_ids uuid[]) RETURNS void
    LANGUAGE sql
    AS $$
    update _claim_batch set check_at = '-infinity' where ctid = any(array(
        select ctid from _claim_batch where worker_id = any(lease_ids) for update skip locked))
$$;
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
    if not _try_lock_ledger(queue_name) then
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
        delete from _event_outbox where ctid = any((routed || unrouted)::tid[])
        returning ctid as row_id, *
    ), logged as (
        insert into _event_log (
            published_at, place, bytes, was_routed, ordering_key, event, payload, task_id)
        select moment, place, bytes, row_id not in (select unnest(unrouted::tid[])), ordering_key,
            event, payload, task_id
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
    with short as (select * from _history
        where slot_seconds = 10 and at >= slot and at < slot + interval '5 minutes')
    insert into _history (
        slot_seconds, queue, at, completed, failed, wait_classes, wait_counts, wait_p50, wait_p99)
    select 300, queue, slot, completed, failed, classes, counts,
        _wait_percentile(classes, counts, 0.5), _wait_percentile(classes, counts, 0.99)
    from (select queue, sum(completed) as completed, sum(failed) as failed from short
        group by queue) totals join (
        select queue, array_agg(class) as classes, array_agg(n) as counts from (
            select queue, class, sum(n)::bigint as n
            from short, unnest(wait_classes, wait_counts) h (class, n) group by 1, 2
        ) by_class group by queue
    ) waits using (queue);
$$;
CREATE FUNCTION postrider._record_reports(reports postrider._report[]) RETURNS TABLE(attempt_id uuid, status text)
    LANGUAGE plpgsql
    AS $$
declare
    transitions _transition[];
    all_succeeded boolean;
begin
    select array_agg(locked.transition), bool_and(locked.has_succeeded)
    into transitions, all_succeeded
    from unnest(reports) s, lateral (
        select case when s.outcome = 'succeeded' or l.committed_at is not null
            then _new_transition(l.ctid, 'succeeded', outcome => 'succeeded', result => s.result,
                attempt_trace => s.attempt_trace)
            else _transition_for(l.ctid, l, s)
        end as transition, s.outcome = 'succeeded' or l.committed_at is not null as has_succeeded
        from _live l where l.id = s.task_id and l.attempt_id = s.attempt_id
        for update skip locked
    ) locked;
    if not all_succeeded then
        perform case s.outcome
            when 'throttled' then _throttle_limits(l.queue, l.kind, max(s.delay))
            else _throttle_tenant(coalesce(l.tenant, ''), l.kind, max(s.delay))
        end
        from unnest(reports) s, lateral (
            select * from _live t where t.id = s.task_id and t.attempt_id = s.attempt_id offset 0) l
        where s.outcome in ('throttled', 'tenant_throttled')
        group by s.outcome, l.queue, l.kind, l.tenant;
        insert into _attempt (
            id, task_id, number, outcome, kind, queue, worker_name, error_code, error,
            attempt_trace, planned_at, available_at, started_at, finished_at)
        select
            l.attempt_id, l.id, l.attempt, e.outcome, l.kind, l.queue, l.worker_name, e.error_code,
            e.error, e.attempt_trace,
            _planned_if_first(l.attempt, l.created_at, l.scheduled_at, l.available_at),
            l.available_at, l.started_at, clock_timestamp()
        from unnest(transitions) e join _live l on l.ctid = e.row_id
        where e.outcome not in ('succeeded', 'unstarted');
        -- This takes the tasks that go on, and _archive the others.
        perform _requeue(transitions);
    end if;
    if transitions is not null then
        perform _archive(transitions);
    end if;
    if coalesce(cardinality(transitions), 0) < cardinality(reports) then
        perform _close_cancels(array(
            select c.task_id from unnest(reports) s, lateral (
                select * from _cancel_request
                where task_id = s.task_id and _cancel_request.attempt_id = s.attempt_id offset 0
            ) c));
        return query
        select * from (
            select s.attempt_id, coalesce(
                (select 'busy' from _live l where l.id = s.task_id and l.attempt_id = s.attempt_id),
                (select case when a.outcome = 'cancelled' then 'cancelled' else 'lost' end
                    from _attempt a
                    where a.id = s.attempt_id and a.outcome <> s.outcome
                        and (a.outcome in ('lost', 'cancelled')
                            or (a.outcome, a.error_code) = ('released', 'lost'))))
            from unnest(reports) s
        ) unrecorded (attempt_id, status)
        where unrecorded.status is not null;
    end if;
end $$;
CREATE FUNCTION postrider._record_run_end(r postrider._run) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into _schedule_outcome (schedule, ended_at) select name, r.finished_at from _schedule
    where name = r.schedule
    on conflict (schedule) do update set ended_at = excluded.ended_at;
    if r.state = 'succeeded' then
        update _schedule_outcome
        set succeeded_at = r.finished_at, window_start = r.window_start, window_end = r.instant
        where schedule = r.schedule and (window_end > r.instant) is not true;
    end if;
end $$;
CREATE FUNCTION postrider._record_shard_progress(task_ids uuid[], sign integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into _run_news (run_id, succeeded, dead, cancelled)
    select run_id, sign * count(*) filter (where outcome = 'succeeded'),
        sign * count(*) filter (where outcome = 'dead'),
        sign * count(*) filter (where outcome = 'cancelled')
    from (
        select (shard).run_id,
            case when state <> 'skipped' then state
                when attempt_id is null then 'cancelled'
                    else 'succeeded' end
        from _finished where id = any(task_ids) and (shard).number is not null
    ) shards (run_id, outcome)
    group by run_id;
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
    -- If a crash loses this commit, the rows are back in the outbox, and their tickets are doubled.
    set local synchronous_commit = off;
end $$;
CREATE FUNCTION postrider._record_short_slot(slot timestamp with time zone) RETURNS void
    LANGUAGE sql
    AS $$
    insert into _history (
        slot_seconds, queue, at, completed, failed, wait_classes, wait_counts, wait_p50, wait_p99)
    select 10, queue, slot, completed, failed, classes, counts,
        _wait_percentile(classes, counts, 0.5), _wait_percentile(classes, counts, 0.99)
    from (
        select queue, sum(completed) as completed, sum(failed) as failed,
            array_agg(class) as classes, array_agg(n) as counts
        from (
            select queue, _wait_class(started_at - available_at) as class, count(*) as n,
                count(*) filter (where outcome in ('succeeded', 'skipped')) as completed,
                count(*) filter (where outcome in ('retried', 'dead', 'lost')) as failed
            from (
                select queue, state, available_at, started_at from _finished
                where state <> 'dead' and state = 'succeeded' and finished_at >= slot
                    and finished_at < slot + interval '10 seconds'
                union all
                select queue, outcome, available_at, started_at from _attempt
                where finished_at >= slot and finished_at < slot + interval '10 seconds'
            ) ended (queue, outcome, available_at, started_at)
            group by 1, 2
        ) by_class group by queue
    ) by_queue
$$;
CREATE FUNCTION postrider._record_usage(queue_name text, measured jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    with m as (
        select * from jsonb_to_recordset(measured) as m (
            tenant text, priority smallint, kind text, tasks integer, seconds float8, excess float8)
    ), by_kind as (
        insert into _run_time as r (queue, kind, seconds)
        select queue_name, kind, _moving_mean(
            (select seconds from _run_time where queue = queue_name and kind = m.kind),
            sum(seconds), sum(tasks))
        from m where tasks > 0 group by kind
        on conflict (queue, kind) do update set seconds = excluded.seconds
    )
    update _ready_set s set
        usage = s.usage + t.excess,
        estimate = coalesce(
            (select _moving_mean(s.estimate, sum(e.seconds), sum(e.tasks))
                from unnest(t.kinds, t.seconds, t.tasks) e (kind, seconds, tasks)
                where e.kind = s.kind having sum(e.tasks) > 0),
            s.estimate),
        -- The tenant may have been waiting for one of its own tasks to end.
        wake_at = case when s.wake_at < now() + _wake_horizon() and 0 < any(t.tasks) then now()
            else s.wake_at end
    from (
        select tenant, priority, sum(excess) / (select * from _weight(tenant)) as excess,
            array_agg(kind) as kinds,
            array_agg(seconds) as seconds, array_agg(tasks) as tasks
        from m group by tenant, priority
    ) t, lateral (
        select ctid as row_id from _ready_set r
        where (r.tenant, r.queue, r.priority) = (t.tenant, queue_name, t.priority) offset 0
    ) own
    where s.ctid = own.row_id;
end $$;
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
    raise sqlstate 'PR429' using message =
        format('postrider: queue %s is full: its backlog is at its cap', queue_name);
end $$;
CREATE FUNCTION postrider._refuse_taken_id() RETURNS void
    LANGUAGE sql
    AS $$
    select _refuse('the id is taken')
$$;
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
    on conflict (id) do update set seen_at = excluded.seen_at, clock_ahead = excluded.clock_ahead,
        problem = excluded.problem;
end $$;
CREATE FUNCTION postrider._release_keys(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    with held as (
        select
            (select k.ctid from _key k where k.kind = f.kind and k.key = f.key and k.task_id = f.id)
                as row_id,
            case when (f.state <> 'cancelled' or (f.origin).id is not null)
                and f.key_ttl > '0' then f.finished_at + f.key_ttl end as expires_at
        from _finished f where f.id = any(task_ids)
    ), freed as (
        delete from _key k using held where k.ctid = held.row_id and held.expires_at is null
    )
    update _key k set expires_at = held.expires_at from held
    where k.ctid = held.row_id and held.expires_at is not null;
end $$;
CREATE FUNCTION postrider._remove_queue(queue_name text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET jit TO 'off'
    AS $$
declare
    obstacle text;
    was_known boolean;
begin
    -- One statement, so that it deletes nothing of a task that is enqueued meanwhile.
    with usage as (
        select coalesce(
            (select format('it has %s unfinished tasks; cancel them, or let them run', count(*))
                from _live where queue = queue_name and committed_at is null having count(*) > 0),
            (select format('worker %s serves it', min(name))
                from _worker where queue_name = any(queues) having count(*) > 0),
            (select format('schedule %s enqueues into it', min(name)) from _schedule
                where definition #>> '{task,queue}' = queue_name having count(*) > 0),
            (select format('subscription %s enqueues into it', min(name)) from _subscription
                where definition #>> '{task,queue}' = queue_name and removed_at is null
                having count(*) > 0)) as obstacle
    ),
    unsent as (delete from _outbox where queue = queue_name and ordering_key is null returning 1),
    shipped as (delete from _shipment where queue = queue_name returning 1),
    entries as (delete from _held where queue = queue_name),
    noticed as (delete from _notice where queue = queue_name),
    ready as (delete from _ready_set where queue = queue_name),
    clocked as (delete from _queue_clock where queue = queue_name),
    timed as (delete from _run_time where queue = queue_name),
    limited as (delete from _gate where scope = 'queue' and name = queue_name returning 1),
    capped as (delete from _full_queue where name = queue_name),
    known as (delete from _queue where name = queue_name returning 1)
    select usage.obstacle,
        exists (table unsent union all table shipped union all table limited union all table known)
    into obstacle, was_known from usage;
    if obstacle is not null then
        raise sqlstate 'PR409' using message =
            format('queue %s was not removed: %s', queue_name, obstacle);
    end if;
    return was_known;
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
    update _run set state = 'cancelled', finished_at = clock_timestamp()
    where schedule = schedule_name and state = 'waiting';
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
    update _subscription set removed_at = now(), revision = revision + 1
    where name = subscription_name and removed_at is null;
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
CREATE FUNCTION postrider._replace_envelopes(in_place integer, row_ids text[], old_envelopes text[], new_envelopes text[]) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $_$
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
end $_$;
CREATE FUNCTION postrider._replace_pending(target uuid, t postrider._task_record) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    row_id tid := _lock_if_pending(target);
    moment timestamptz := clock_timestamp();
    planned timestamptz := _planned_at(t.scheduled_at, t.delay, moment);
    was _live;
    is_reordered boolean;
    needs_ticket boolean;
    dispatches _dispatch[];
begin
    if row_id is null then
        return false;
    end if;
    select * into was from _live where ctid = row_id;
    -- Its steps were taken for the payload that it has.
    if was.has_steps then
        return false;
    elsif was.queue <> t.queue and t.parent_id is null
        and exists (select from _full_queue where name = t.queue)
    then
        perform _refuse_full(t.queue);
    end if;
    is_reordered := was.ordering_key is distinct from t.ordering_key;
    needs_ticket := is_reordered or was.queue <> t.queue
        or (t.tenant is not null and t.tenant is distinct from was.tenant)
        or coalesce(t.priority, was.priority) <> was.priority
        or not _keeps_ticket(was, greatest(planned, moment));
    if needs_ticket then
        perform _unsend(array[row_id]);
    end if;
    if is_reordered and was.ordering_key is not null then
        delete from _turn where task_id = target;
        perform _request_next_turn(array[was.ordering_key], array[t.queue], '0');
    end if;
    update _live l set
        queue = t.queue, payload = coalesce(t.payload, 'null'), max_attempts = t.max_attempts,
        backoff_base = t.backoff_base, backoff_cap = t.backoff_cap, jitter = t.jitter,
        timeout = t.timeout, key_ttl = t.key_ttl, on_dead = t.on_dead,
        scheduled_at = planned, available_at = greatest(planned, moment),
        expires_at = coalesce(t.expires_at, moment + t.expires_in),
        correlation_id = coalesce(t.correlation_id, correlation_id),
        metadata = coalesce(t.metadata, metadata), tenant = coalesce(t.tenant, tenant),
        priority = coalesce(t.priority, priority),
        traceparent = t.traceparent, tracestate = t.tracestate, joins_trace = false,
        forgiven = attempt, unreadable_since = null, dispatch = dispatch + needs_ticket::integer,
        ordering_key = t.ordering_key,
        awaits_turn = case when is_reordered then t.ordering_key is not null else awaits_turn end
    where ctid = row_id
    returning case when needs_ticket and not awaits_turn then array[_dispatch_of(l)] end
    into dispatches;
    perform _send(dispatches);
    if is_reordered and t.ordering_key is not null then
        perform _await_turns(array[target]);
    end if;
    return true;
end $$;
CREATE FUNCTION postrider._replay_standing(replay bigint) RETURNS json
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select json_build_object(
        'covers', (select detail from _action where id = r.id),
        'retrying', (select retrying from _after_retries(r.retried_ids)),
        'waiting_reason', case when r.state = 'running' then coalesce(
            case when not exists (select from _living_relays())
                then 'It waits for a relay, and none is running.' end,
            (select format('Task %s is in flight, and waits %s.', task, reason)
                from unnest(r.flying_ids[:1]) task, _why_waiting(task) reason
                where reason is not null and r.stepped_at < now() - interval '2 seconds'),
            case
                when r.flying_ids <> '{}' and r.ramp_from is null
                    then 'It waits for the tasks of its trial to end.'
                when r.flying_ids = '{}' and r.requeued > 0 and r.waiting > 0 and not exists (
                    select from _replay_task t, _finished f
                    where t.replay_id = r.id and t.place = r.total + r.requeued - r.waiting + 1
                        and f.id = t.task_id and f.xmax::text = '0')
                    then 'It waits for tasks that another transaction keeps locked.'
            end) end)
    from _replay r where id = replay
$$;
CREATE FUNCTION postrider._replays(last_id bigint, most integer) RETURNS TABLE(id bigint, state text, started_at timestamp with time zone, actor text, reason text, to_queue text, rate_per_second double precision, total bigint, waiting bigint, replayed bigint, in_flight integer, succeeded bigint, failed bigint, expired bigint, last_error text, is_blocked boolean)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select r.id, r.state, r.began_at, a.actor, a.reason, r.to_queue, r.rate,
        r.total, r.waiting, r.replayed, cardinality(r.flying_ids), r.succeeded + retried.recovered,
        r.failed - retried.recovered, r.expired, r.last_error,
        r.state = 'running' and (not exists (select from _living_relays())
            or exists (select from unnest(r.queues) queue
                where queue is not null and _slots(queue) = 0))
    from (select * from _replay where id <= last_id order by id desc limit most) r
    left join _action a on a.id = r.id, _after_retries(r.retried_ids) retried
    order by r.id desc
$$;
CREATE FUNCTION postrider._report_in_test(fields jsonb) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'postrider', 'pg_temp'
    AS $$
declare
    report _report := jsonb_populate_record(null::_report, fields);
begin
    if report.abandons_transaction then
        perform _end_transactions(array[report.attempt_id]);
    end if;
    perform from _live where id = report.task_id for update;
    perform _record_reports(array[report]);
    return (select json_build_object(
        'state', state, 'result', result, 'waiting_for', waiting_for,
        'retry_in', case when state = 'pending'
        then coalesce(date_part('epoch', report.delay),
            greatest(0, date_part('epoch', available_at - clock_timestamp()))) end)
        from tasks where id = report.task_id);
end $$;
CREATE FUNCTION postrider._report_of_release_1(s postrider._settlement, is_abandoned boolean) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    select to_jsonb(s)
        || jsonb_build_object('outcome', s.report, 'abandons_transaction', is_abandoned)
$$;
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
    insert into _event_outbox (
        publish_at, place, bytes, is_repeat, ordering_key, event, payload, task_id)
    select clock_timestamp(), place, bytes, true, ordering_key, event, payload, task_id
    from _event_log
    where published_at > after and published_at <= coalesce(page_end, until)
        and (only_topic is null or (event).topic = only_topic)
    order by published_at;
    get diagnostics events = row_count;
    -- A loss is made good only by a period that takes in the last event before it.
    delete from _event_loss
    where only_row and resume_at is null and only_topic is null and coalesce((
        select max(published_at) > after and max(published_at) <= coalesce(page_end, until)
        from _event_log where published_at <= noticed_at), true);
    after := page_end;
    perform _wake_relays('events');
end $$;
CREATE FUNCTION postrider._request_next_turn(keys text[], queues text[], delay interval) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
    select (_definition_in(definition -> 'task')).* into task from _schedule
    where name = schedule_name for update;
    if not found then
        return null;
    elsif worker_name is not null and worker_name <> all(_workers_for(task)) then
        raise sqlstate 'PR409' using message = format(
            'no live worker named %s takes %s from queue %s; see `postrider workers list`',
            to_json(worker_name), task.kind, task.queue);
    end if;
    with requested as (
        insert into _run (id, created_at, window_start, instant, state, cause, schedule, worker)
        select _new_id(), clock_timestamp(), w.*, 'waiting', why, schedule_name, worker_name
        from unnest(starts, ends) w
        returning id
    )
    select coalesce(array_agg(id), '{}') into ids from requested;
    perform _start_waiting_runs(schedule_name);
    return ids;
end $$;
CREATE FUNCTION postrider._request_tending(task_ids uuid[], delay interval) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    due timestamptz := clock_timestamp() + delay;
begin
    insert into _outbox (publish_at, deliver_at, dispatch, task_id, queue)
    select due, due, 0, t.id, found_in.queue
    from (select distinct unnest(task_ids)) t (id), coalesce(
        (select queue from _live where id = t.id),
        (select queue from _finished where id = t.id)) found_in (queue)
    where found_in.queue is not null;
    if found then
        perform _wake_relays('tasks');
    end if;
end $$;
CREATE FUNCTION postrider._requeue(transitions postrider._transition[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    dispatches _dispatch[];
    unstarted _dispatch[];
begin
    with pending as (
        update _live l set
            attempt_id = null, worker_id = null, worker_name = null, started_at = null,
            -- Only a failure or a loss uses up an attempt, and the task always keeps one.
            attempt = least(
                l.attempt - case when e.outcome in ('retried', 'lost') then 0 else 1 end,
                l.max_attempts::bigint + l.forgiven - 1),
            losses = case e.outcome when 'lost' then l.losses + 1 when 'retried' then 0
                else l.losses end,
            needs_slot = l.needs_slot
                or l.is_ahead and (e.outcome = 'released' and e.error_code in ('lost', 'timeout'))
                    is true,
            is_ahead = false, waiting_for = null,
            unreadable_since = case when e.outcome is null
                then coalesce(l.unreadable_since, clock_timestamp()) end,
            available_at = e.due, dispatch = l.dispatch + 1, joins_trace = false,
            attempt_trace = coalesce(e.attempt_trace, l.attempt_trace),
            last_error_code = case when e.error is null then l.last_error_code
                else e.error_code end,
            last_error = coalesce(e.error, l.last_error)
        from unnest(transitions) e
        where l.ctid = e.row_id and e.state = 'pending'
        returning _dispatch_of(l) as sent, e.outcome = 'unstarted' as is_unstarted
    )
    select array_agg(sent), array_agg(sent) filter (where is_unstarted)
    into dispatches, unstarted from pending;
    perform _send(dispatches);
    -- Their new tickets wake idle workers. A ready set keeps their place ahead of later tickets.
    if unstarted is not null then
        perform _enter_ready_sets(unstarted);
    end if;
end $$;
CREATE FUNCTION postrider._requeue_failures(replay bigint) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'on'
    SET plan_cache_mode TO 'auto'
    AS $$
declare
    r _replay;
    added bigint;
begin
    select * into r from _replay where id = replay;
    insert into _replay_task (replay_id, place, task_id, died_before)
    select r.id, r.total + r.requeued + row_number() over (order by f.finished_at), f.id,
        clock_timestamp()
    from _task_action sent join _finished f on f.id = sent.task_id
    where sent.action_id = r.id and f.state = 'dead' and f.id <> all(r.flying_ids)
        and not exists (select from _replay_task where replay_id = r.id and task_id = f.id);
    get diagnostics added = row_count;
    update _replay set
        requeued = requeued + added, waiting = waiting + added, replayed = replayed - added,
        failed = greatest(failed - added, 0),
        retried_ids = array(
            select unnest(retried_ids)
            except select task_id from _replay_task where replay_id = r.id)
    where id = r.id;
end $$;
CREATE FUNCTION postrider._reschedule_locked(row_ids tid[], planned timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    due timestamptz := greatest(planned, clock_timestamp());
    stale_rows tid[] := array(
        select ctid from _live l where ctid = any(row_ids) and not _keeps_ticket(l, due));
    stale_ids uuid[] := array(select id from _live where ctid = any(stale_rows));
    dispatches _dispatch[];
begin
    perform _unsend(stale_rows);
    -- A task that has been tried keeps its first planned time, so that its lateness still shows.
    with moved as (
        update _live l set
            scheduled_at = case when l.attempt = 0 then due else least(l.scheduled_at, due) end,
            available_at = due, dispatch = l.dispatch + (l.id = any(stale_ids))::integer,
            joins_trace = false, waiting_for = null
        where l.ctid = any(row_ids)
        returning _dispatch_of(l) as sent, l.id, l.awaits_turn
    )
    select array_agg(sent) into dispatches from moved where id = any(stale_ids) and not awaits_turn;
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
    locked.pending := array(
        select ctid from _live l where ctid = any(locked.pending) and not _is_waiting(l));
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
    moment timestamptz := clock_timestamp();
    has_more_to_find boolean := _find_older_claims();
    checked record := _check_claims(since);
    bad record;
begin
    unfinished := has_more_to_find or checked.unfinished;
    if cardinality(checked.lost) > 0 then
        perform _end_transactions(array(select attempt_id from unnest(checked.lost)));
        for bad in select * from _isolate('_record_reports', checked.lost) loop
            raise warning 'postrider: cannot rescue task %: %',
                (checked.lost[bad.index]).task_id, bad.problem;
        end loop;
        select array_agg(a.queue), array_agg(a.kind) into queues, kinds
        from unnest(checked.lost) s,
            lateral (select * from _attempt where id = s.attempt_id offset 0) a
        where a.error_code = 'lost' and a.finished_at >= moment;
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
    select resend_after into cursor_at from _event_loss where only_row and resume_at <= now()
    for update;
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
        state = 'running', rate = coalesce(new_rate, rate),
        most_in_flight = coalesce(new_most_in_flight, most_in_flight),
        trial = coalesce(new_trial, trial), tolerance = coalesce(new_tolerance, tolerance),
        trial_left = coalesce(new_trial, trial), ramp_from = null, judged = 0, judged_failed = 0,
        allowance = 1, stepped_at = clock_timestamp()
    where id = replay and state in ('stopped', 'halted');
    if was = 'halted' then
        perform _requeue_failures(replay);
    end if;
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
    perform _record_shard_progress(array(
        select id from _finished where ctid = any(row_ids) and (shard).number is not null), -1);
    perform _rewind_workflows(array(
        select id from _finished where ctid = any(row_ids) and has_steps));
    with dead as (
        delete from _finished where ctid = any(row_ids) returning *
    ), revived as (
        insert into _live as l (
            id, kind, queue, payload, key, key_ttl, max_attempts, backoff_base, backoff_cap, jitter,
            timeout, on_dead, created_at, scheduled_at, available_at, expires_at, dispatch, attempt,
            forgiven, ordering_key, awaits_turn, parent_id, correlation_id, metadata, traceparent,
            tracestate, attempt_trace, last_error_code, last_error, shard, origin, tenant, priority,
            has_steps, is_awaited, first_scheduled_at)
        select
            id, kind, coalesce(to_queue, queue), coalesce(new_payload, payload), key, key_ttl,
            max_attempts, backoff_base, backoff_cap, jitter, timeout, on_dead,
            created_at, least(scheduled_at, moment), moment, expires_at, dispatch + 1, attempt,
            attempt, ordering_key, ordering_key is not null,
            parent_id, correlation_id, metadata, traceparent, tracestate, attempt_trace,
            last_error_code, last_error, shard, origin, tenant, priority,
            has_steps, is_awaited, first_scheduled_at
        from dead
        returning id, attempt, awaits_turn, created_at, _dispatch_of(l) as sent
    )
    select coalesce(array_agg(id), '{}'), coalesce(array_agg(attempt), '{}'),
        array_agg(sent) filter (where not awaits_turn),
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
    lease_ids uuid[];
    sync_locks bigint[];
begin
    if last_seen is null or moment - last_seen not between '0' and max_gap then
        since := moment;
    end if;
    last_seen := moment;
    with silent as (
        delete from _worker where id = any(array(
            select id from _worker where greatest(renewed_at, since) + lease < moment
            for update skip locked))
        returning id, name, queues
    )
    select array(select name from silent), array(select id from silent),
        array(select _sync_lock(id, unnest(queues)) from silent)
    into revoked, lease_ids, sync_locks;
    perform _close_stale_cancels();
    -- A worker that froze in the middle of a sync would keep its limits locked.
    if cardinality(sync_locks) > 0 then
        perform _recheck_claims(lease_ids);
        perform _end_backends(array(
            select pid from pg_locks
            where locktype = 'advisory' and objsubid = 1
                and (classid::bigint << 32 | objid::bigint) = any(sync_locks)));
    end if;
end $$;
CREATE FUNCTION postrider._rewind_workflows(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    update _step set undo_state = null where task_id = any(task_ids) and undo_state = 'due';
    delete from _step s
    using (
        select task_id, max(number) filter (where state in ('succeeded', 'started', 'undone'))
        from _step where task_id = any(task_ids) group by task_id
    ) latest (task_id, number)
    where s.task_id = latest.task_id and s.number >= coalesce(latest.number, 0)
        and s.state in ('timed_out', 'dead', 'cancelled', 'failed');
end $$;
CREATE FUNCTION postrider._rouse_tenants(tenant_name text) RETURNS void
    LANGUAGE sql
    AS $$
    insert into _notice (since, priority, queue, tenant, kind, worker)
    select now(), priority, queue, tenant, kind, worker from _ready_set
    where tenant = tenant_name
    union all
    select now(), priority, queue, tenant, kind, worker from _ready_set
    where tenant_name is null and wake_at < now() + interval '1 minute'
$$;
CREATE FUNCTION postrider._run_summary(r postrider._run) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    select jsonb_build_object(
        'id', r.id, 'schedule', r.schedule, 'cause', r.cause, 'state', r.state, 'reason', r.reason,
        'worker', r.worker, 'instant', r.instant, 'window_start', r.window_start, 'window_end',
        case when r.window_start is not null then r.instant end, 'created_at', r.created_at,
        'finished_at', r.finished_at, 'total', r.total, 'succeeded', r.succeeded, 'dead', r.dead,
        'cancelled', r.cancelled, 'then_id', r.then_id,
        'then_state', (select state from tasks where id = r.then_id limit 1))
$$;
CREATE FUNCTION postrider._run_with_tasks(run_id uuid, first_shard integer, most integer) RETURNS SETOF jsonb
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select _run_summary(r) || jsonb_build_object(
        'task_ids', task_ids[first_shard + 1:first_shard + most]) from _run r where id = run_id
$$;
CREATE FUNCTION postrider._running_task() RETURNS uuid
    LANGUAGE plpgsql STABLE
    AS $$
declare
    named text := current_setting('postrider.task_id', true);
begin
    if (named <> '') is not true then
        return null;
    end if;
    return case
        when has_function_privilege(
            _caller(), 'postrider._commit(uuid, uuid, jsonb, text)'::regprocedure, 'execute')
        then named::uuid
    end;
end $$;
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
    last_instant timestamptz := case when after_id is null then 'infinity'
        else (select instant from _run where id = after_id) end;
begin
    if schedule_name is null then
        return query select _run_summary(r) from _run r where id < last_id order by id desc
            limit most;
    else
        return query select _run_summary(r) from _run r
            where schedule = schedule_name and (instant, id) < (last_instant, last_id)
        order by instant desc, id desc limit most;
    end if;
end $$;
CREATE FUNCTION postrider._save_step(task uuid, fence uuid, is_in_transaction boolean, step_name text, step_number integer, began timestamp with time zone, new_result jsonb, new_undo jsonb) RETURNS TABLE(last_attempt bigint, result text)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    is_progress boolean := new_result is not null;
begin
    if is_in_transaction then
        perform _expect_own_transaction(task), _expect_commit();
    end if;
    if step_name = '' then
        is_progress := new_result is distinct from
            (select s.result from _step s where task_id = task and name = '');
    end if;
    last_attempt := _fence_step(task, fence, is_progress);
    if last_attempt is null then
        return;
    end if;
    if new_undo is not null then
        new_undo := to_jsonb(_inherit(_accept_task(new_undo, 'the undo: '), task));
    end if;
    result := new_result;
    insert into _step as s (
        task_id, name, type, state, number, started_at, finished_at, result, bytes, undo)
    values (
        task, step_name, case step_name when '' then 'checkpoint' else 'step' end,
        case when new_result is null then 'started' else 'succeeded' end, step_number, began,
        case when new_result is not null then clock_timestamp() end, new_result,
        coalesce(octet_length(result), 0), new_undo)
    on conflict (task_id, name) do update set
        state = excluded.state, number = excluded.number, started_at = excluded.started_at,
        finished_at = excluded.finished_at, result = excluded.result, bytes = excluded.bytes,
        undo = coalesce(excluded.undo, s.undo), undo_id = null;
    return next;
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
        case when s.paused_at is not null then 0
            else greatest(date_part('epoch', now() - least(s.next_at, (
            select min(instant) from _run
            where schedule = s.name and instant > coalesce(o.window_end, '-infinity')
                and cause = 'timetable'))), 0) end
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
        select h.*, s.problem from _schedule_health() h join _schedule s using (name)
        where h.name >= first_name
    )
    select jsonb_build_object(
        'name', s.name, 'definition', s.definition, 'next_at', s.next_at, 'waits', s.waits,
        'paused_at', s.paused_at, 'problem', s.problem, 'overdue_seconds', h.overdue,
        'last_success', case when h.succeeded_at is not null then
            jsonb_build_object('at', h.succeeded_at, 'window_start', h.window_start, 'window_end',
                h.window_end) end,
        'waiting_runs', (select count(*) from _run where schedule = s.name and state = 'waiting'),
        'last_run', (select _run_summary(r) from _run r where r.schedule = s.name
            order by instant desc, id desc limit 1))
    from (
        select * from health where overdue_by is null or problem is not null
            or overdue > date_part('epoch', overdue_by)
        order by case when overdue_by is not null then overdue end desc, name limit most
    ) h, lateral (select * from _schedule where name = h.name offset 0) s
$$;
CREATE FUNCTION postrider._schedules_due_at(looked_at timestamp with time zone, most integer) RETURNS TABLE(moment timestamp with time zone, due json, next_in double precision)
    LANGUAGE plpgsql
    AS $$
begin
    return query
    select looked_at, json_build_object(
        'name', s.name, 'revision', s.revision, 'weight', s.weight, 'definition', s.definition,
        'standing', json_build_object(
            'next_at', s.next_at, 'window_start', s.window_start, 'waits', s.waits,
            'is_busy', busy.answer is not null, 'ended_at',
            (select ended_at from _schedule_outcome where schedule = s.name))),
        null::float8
    from _schedule s left join lateral (
        select true as answer from _run where schedule = s.name and state = 'running' limit 1) busy
            on true
    where s.paused_at is null and s.next_at <= looked_at and (s.retry_at > looked_at) is not true
        and not (s.waits and busy.answer is not null)
        and s.definition #>> '{task,queue}' <> all(array(select name from _full_queue))
    order by s.next_at limit most;
    return query select looked_at, null::json, date_part('epoch', min(next_at) - clock_timestamp())
    from _schedule where paused_at is null and next_at > looked_at;
end $$;
CREATE FUNCTION postrider._scoped_key(subscription_name text, key text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select subscription_name || '/'
        || case when octet_length(key) <= 400 then key
            else encode(sha256(convert_to(key, 'UTF8')), 'hex') end
$$;
CREATE FUNCTION postrider._scrub_actions(action_ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    -- Relays pass over a locked replay, but would wait for its action.
    perform from _replay where id = any(action_ids) and state = 'running' order by id for update;
    update _action set
        detail = _without_personal_fields(detail),
        reason = case when reason is not null then '(erased)' end
    where id = any(array(
        select id from _action
        where id = any(action_ids) and action <> 'tasks erase'
            and (reason <> '(erased)' or detail <> _without_personal_fields(detail))
        order by id for update));
end $$;
CREATE FUNCTION postrider._scrub_events(event_ids uuid[], publishers uuid[] DEFAULT NULL::uuid[]) RETURNS bigint
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_custom_plan'
    AS $$
declare
    keys text[];
begin
    if event_ids = '{}' then
        return 0;
    end if;
    -- A relay does not lock the rows of the ordered events that it is publishing.
    if exists (
        select from _event_outbox
        where ordering_key is not null and (event).id in (select unnest(event_ids))
            and (publishers is null or task_id = any(publishers)))
    then
        perform pg_advisory_xact_lock(_order_lock());
    end if;
    with deleted as (
        delete from _event_outbox
        where (event).id in (select unnest(event_ids))
            and (publishers is null or task_id = any(publishers))
        returning ordering_key
    )
    select array_agg(ordering_key) into keys from deleted where ordering_key is not null;
    perform _wake_in_order(keys);
    -- After the outbox, from which a relay may just have moved an event here.
    delete from _event_log
    where (event).id in (select unnest(event_ids))
        and (publishers is null or task_id = any(publishers));
    return cardinality(event_ids);
end $$;
CREATE FUNCTION postrider._scrub_late_writes(task_ids uuid[]) RETURNS void
    LANGUAGE sql
    AS $$
    delete from _note where task_id = any(task_ids);
    delete from _signal where task_id = any(task_ids);
$$;
CREATE FUNCTION postrider._scrub_matches(filter jsonb, task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'on'
    AS $$
begin
    if filter ? 'key' and _asks_only_for(filter, '{kind, key}') then
        perform _hide_keys(array(
            select ctid from _key
            where key = filter ->> 'key' and kind = coalesce(filter ->> 'kind', kind)
                and expires_at is not null));
        delete from _debounce
        where key = filter ->> 'key' and kind = coalesce(filter ->> 'kind', kind)
            and not _may_run(task_id);
    end if;
    if _asks_only_for(filter, '{tenant, correlation_id, ordering_key, metadata, containing}') then
        perform _drop_final_tasks(array(
            select id from _run, lateral (
                select to_jsonb(coalesce(final_task, _task_from_release_1(then_task)))) f (task)
            where cause = 'fan_out' and coalesce((final_task).kind, (then_task).kind) is not null
                and task @> (filter - 'containing')
                and (not filter ? 'containing' or task -> 'payload' @> (filter -> 'containing'))));
    end if;
    perform _scrub_actions(array(
        select id from _action
        where action = 'enqueue' and detail ->> 'id' in (select unnest(task_ids)::text)
            or exists (
                select from unnest(_personal_fields()) field
                where detail -> field = filter -> field)
            or exists (
                select from jsonb_each(filter -> 'metadata') entry
                where detail -> 'metadata' @> jsonb_build_array(jsonb_build_array(key, value)))));
end $$;
CREATE FUNCTION postrider._scrub_parents_steps(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    workflows uuid[] := array(
        select distinct parent_id from _finished where id = any(task_ids) and is_awaited);
begin
    update _step set result = null, bytes = 0, error = null, error_code = 'erased',
        state = case state when 'succeeded' then 'failed' else state end
    where task_id = any(workflows) and child_id = any(task_ids)
        and num_nonnulls(result, error, error_code) > 0;
    update _step set undo = null, undo_state = null
    where task_id = any(workflows) and undo_id = any(task_ids);
end $$;
CREATE FUNCTION postrider._scrub_runs(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform _drop_final_tasks(array(
        select r.id from _run r
        where r.id = any(array(
                select distinct (shard).run_id from _finished f
                where f.id = any(_scrub_runs.task_ids)))
            and coalesce((r.final_task).kind, (r.then_task).kind) is not null
            and not exists (
                -- Last first, since an erasure goes the other way.
                select from (select unnest(r.task_ids) order by 1 desc offset 0) shard (id)
                where (select erased_at is null from tasks t where t.id = shard.id limit 1))));
end $$;
CREATE FUNCTION postrider._scrub_tasks(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform _end_for_erasure(task_ids);
    perform _scrub_late_writes(task_ids), _scrub_parents_steps(task_ids);
    perform _scrub_actions(array(
        select distinct action_id from _task_action where task_id = any(task_ids)));
    update _task_action set old_payload = null
    where task_id = any(task_ids) and old_payload is not null;
    update _replay set last_error = null where last_error in (
        select last_error from _finished where id = any(task_ids)
        union all select error from _attempt where task_id = any(task_ids));
    update _attempt set error = null, error_code = null
    where task_id = any(task_ids) and num_nonnulls(error, error_code) > 0;
    update _finished set
        erased_at = clock_timestamp(), payload = 'null', result = null, key = null,
        ordering_key = null, correlation_id = null, metadata = null, tenant = null,
        tracestate = null, last_error = null, last_error_code = null, origin = null,
        shard = case when (shard).run_id is not null
            then jsonb_populate_record(shard, '{"parameter": null}') end
    where id = any(task_ids);
    perform _scrub_runs(task_ids);
end $$;
CREATE FUNCTION postrider._scrub_tenant(tenant_name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    queue_name text;
begin
    for queue_name in
        select queue from _ready_set where tenant = tenant_name
        union select queue from _notice where tenant = tenant_name order by 1
    loop
        perform pg_advisory_xact_lock(_choice_lock(queue_name));
        delete from _notice n where queue = queue_name and tenant = tenant_name and not exists (
            select from _held h
            where (h.queue, h.kind, h.priority, h.tenant) = (n.queue, n.kind, n.priority, n.tenant)
            offset 0);
        delete from _ready_set s where queue = queue_name and tenant = tenant_name and not exists (
            select from _held h
            where (h.queue, h.kind, h.priority, h.tenant) = (s.queue, s.kind, s.priority, s.tenant)
            offset 0);
    end loop;
    delete from _tenant where name = tenant_name;
    delete from _tenant_hold where tenant = tenant_name;
    delete from _tenant_bucket where ctid = any(array(
        select ctid from _tenant_bucket where tenant = tenant_name for update skip locked));
    update _permit set tenant = null where ctid = any(array(
        select ctid from _permit p
        where tenant = tenant_name and not exists (select from _live where id = p.task_id)
        for update skip locked));
    perform _set_limit(scope, name, jsonb_build_object(
        'tenant', tenant_name, 'tenant_concurrency', null, 'tenant_rate', null))
    from _gate where tenant_overrides ? tenant_name;
end $$;
CREATE FUNCTION postrider._send(dispatches postrider._dispatch[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    plain integer;
begin
    insert into _outbox (publish_at, deliver_at, dispatch, task_id, queue, traceparent)
    select greatest(moment, _first_publish_at(d.deliver_at)), greatest(moment, d.deliver_at),
        d.dispatch, d.task_id, d.queue, d.traceparent
    from unnest(dispatches) d where d.queue is not null;
    get diagnostics plain = row_count;
    if plain > 0 then
        perform _wake_relays('tasks');
    end if;
    if plain < cardinality(dispatches) then
        perform _wake_workers(
            _enter_ready_sets(array(select d from unnest(dispatches) d where d.queue is null)));
    end if;
end $$;
CREATE FUNCTION postrider._send_more(r postrider._replay, elapsed double precision, new_payload jsonb) RETURNS postrider._replay
    LANGUAGE plpgsql
    AS $$
declare
    ramp double precision :=
        date_part('epoch', clock_timestamp() - r.ramp_from) / _ramp_length(r.total, r.rate);
    rate double precision :=
        r.rate * coalesce(case when ramp < 1 then 0.1 + 0.9 * greatest(ramp, 0) end, 1);
    wanted integer;
    locked record;
    put_back integer;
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
        delete from _replay_task where replay_id = r.id
            and place > r.total + r.requeued - r.waiting
            and place <= r.total + r.requeued - r.waiting + wanted
        returning task_id, coalesce(died_before, r.began_at) as died_before
    ), chosen as (
        select array_agg(task_id) as task_ids, died_before from taken group by died_before
    )
    select array_agg(row_id) filter (where not is_expired) as row_ids,
        count(*) filter (where is_expired) as expired, (select count(*) from taken) as taken,
        (select array_agg(task_id) from taken) as task_ids,
        (select array_agg(died_before) from taken) as deadlines
    into locked from chosen, _lock_dead(chosen.task_ids, chosen.died_before);
    if new_payload is not null then
        insert into _task_action (task_id, action_id, at, old_payload)
        select id, r.id, clock_timestamp(), payload from _finished where ctid = any(locked.row_ids);
    end if;
    revived := _revive(locked.row_ids, r.to_queue, new_payload);
    perform _mark_tasks(r.id, revived.ids);
    -- A task that another transaction holds goes to the end of the list.
    insert into _replay_task (replay_id, place, task_id, died_before)
    select r.id, r.total + r.requeued + row_number() over (), t.id, t.died_before
    from unnest(locked.task_ids, locked.deadlines) t (id, died_before)
    where (select state = 'dead' and finished_at < t.died_before
        and (expires_at <= clock_timestamp()) is not true from _finished where id = t.id);
    get diagnostics put_back = row_count;
    if put_back > 0 and new_payload is not null then
        raise sqlstate 'PR409' using message =
            'postrider: another transaction keeps the task locked; try again later';
    end if;
    r.requeued := r.requeued + put_back;
    r.waiting := r.waiting - locked.taken + put_back;
    r.expired := r.expired + locked.expired;
    r.replayed := r.replayed + cardinality(revived.ids);
    r.allowance := r.allowance - cardinality(revived.ids);
    r.trial_left := greatest(r.trial_left - cardinality(revived.ids), 0);
    r.flying_ids := r.flying_ids || revived.ids;
    r.flying_attempts := r.flying_attempts || revived.attempts;
    return r;
end $$;
CREATE FUNCTION postrider._send_next_turns(keys text[]) RETURNS void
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
CREATE FUNCTION postrider._send_signal(task uuid, signal_name text, new_payload jsonb, new_signal_id text) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
    -- One statement, so that a task on its way between the tables is seen in one of them.
    obstacle text := coalesce(
        (select 'duplicate' from _signal where task_id = task and signal_id = new_signal_id),
        (select case when committed_at is null then '' else 'finished' end
            from _live where id = task),
        (select 'finished' from _finished where id = task),
        'not_found');
begin
    if obstacle <> '' then
        return obstacle;
    elsif (select count(*) from _signal where task_id = task and taken_by is null) >= 1000 then
        return 'full';
    end if;
    insert into _signal (task_id, name, signal_id, payload, sent_at)
    values (task, signal_name, new_signal_id, new_payload, clock_timestamp())
    on conflict do nothing;
    if not found then
        return 'duplicate';
    end if;
    perform _tell_workflows(array[task]);
    return 'sent';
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
CREATE FUNCTION postrider._set_drained(worker_name text, is_drained boolean) RETURNS bigint
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    with changed as (
        update _worker set drained_at = case when is_drained then coalesce(drained_at, now()) end
        where name = worker_name
        returning id)
    select count(*) from changed
$$;
CREATE FUNCTION postrider._set_gate(gate_scope text, gate_name text, changes jsonb) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select _set_limit(gate_scope, gate_name, changes)
$$;
CREATE FUNCTION postrider._set_limit(limit_scope text, limit_name text, changes jsonb) RETURNS void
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
    perform _refuse(_name_problem(limit_scope, limit_name));
    insert into _gate (scope, name, kinds)
    values (limit_scope, limit_name,
        case when limit_scope = 'kind' then array[limit_name] else '{}' end)
    on conflict (scope, name) do update set name = excluded.name returning * into was;
    if changes ? 'tenant' then
        g := was;
        g.tenant_overrides := _override(
            was.tenant_overrides, changes ->> 'tenant', changes - 'tenant');
    else
        g := jsonb_populate_record(was, changes);
    end if;
    if changes ? 'more_defaults' then
        g.defaults := coalesce(g.defaults, '{}') || (changes -> 'more_defaults');
    end if;
    if g.defaults is not null then
        perform _refuse(_kind_defaults_problem(limit_name, g.defaults));
    end if;
    if g.burst is not null and g.rate is null then
        perform _refuse('a burst needs a rate');
    elsif not (_is_duration(g.retention) and _is_duration(g.dead_retention)) then
        perform _refuse('a retention must be between 0 and 100 years');
    elsif limit_scope = 'limit' and g.kinds = '{}' and was.kinds = '{}' then
        perform _refuse(
            format('there is no limit named %s; to make one, name its kinds', limit_name));
    end if;
    update _gate set
        kinds = g.kinds, concurrency = g.concurrency, rate = g.rate, burst = g.burst,
        has_breaker = g.has_breaker, dead_holds_key = g.dead_holds_key,
        announces_dead = g.announces_dead, tenant_concurrency = g.tenant_concurrency,
        tenant_rate = g.tenant_rate, tenant_overrides = g.tenant_overrides,
        defaults = nullif(g.defaults, '{}'), retention = g.retention,
        dead_retention = g.dead_retention, drops_payload = g.drops_payload,
        paused_at = case when g.paused_at is not null then coalesce(was.paused_at, now()) end
    where id = g.id returning * into g;
    if _limits_tenants(was) then
        perform _rouse_tenants(null);
    end if;
    if changes ? 'tenant_rate' then
        delete from _tenant_bucket
        where gate_id = g.id and tenant = coalesce(changes ->> 'tenant', tenant);
    end if;
    if changes -> 'paused_at' = 'null' then
        delete from _gate_hold where gate_id = g.id;
    end if;
    if not (g.restricts or g.dead_holds_key or g.announces_dead or g.drops_payload)
            and num_nonnulls(g.defaults, g.retention, g.dead_retention) = 0
        or limit_scope = 'limit' and g.kinds = '{}'
    then
        delete from _gate where id = g.id;
        return;
    end if;
    -- Tasks that are running already count against a new limit.
    if g.concurrency is not null and (was.concurrency is null or g.kinds <> was.kinds)
        or _limits_tenants(g) and (not _limits_tenants(was) or g.kinds <> was.kinds)
    then
        insert into _permit (gate_id, attempt_id, task_id, tenant)
        select g.id, l.attempt_id, l.id, coalesce(l.tenant, '')
        from _claim_batch b, _still_running(b) l
        where l.kind = any(g.kinds) or limit_scope = 'queue' and l.queue = limit_name
        on conflict do nothing;
    end if;
    insert into _gate_state (gate_id) values (g.id) on conflict do nothing;
    update _gate_state set permits = (select count(*) from _permit where gate_id = g.id)
    where gate_id = g.id;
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
    update _queue set paused_at = case when is_paused
        then coalesce(paused_at, clock_timestamp()) end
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
    update _queue q set (bundle, has_own_bundle, worker_concurrency, max_backlog, shortest_first)
        = (
        select coalesce(bundle, 1),
            coalesce(jsonb_typeof(changes -> 'bundle') = 'number', q.has_own_bundle),
            worker_concurrency, max_backlog, shortest_first is true
        from jsonb_populate_record(q, changes))
    where name = queue_name;
    if changes -> 'shortest_first' = 'true' then
        perform _recall_run_times(queue_name);
    end if;
    if changes ? 'max_backlog' then
        perform _enforce_caps();
    end if;
end $$;
CREATE FUNCTION postrider._set_tenant(tenant_name text, changes jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    perform _refuse(_tenant_problem(tenant_name));
    insert into _tenant (name) values (tenant_name) on conflict do nothing;
    update _tenant t set (weight, paused_at) = (
        select coalesce(new.weight, 1),
            case when new.paused_at is not null then coalesce(t.paused_at, now()) end
        from jsonb_populate_record(t, changes) new)
    where name = tenant_name;
    delete from _tenant where name = tenant_name and weight = 1 and paused_at is null;
    if changes -> 'paused_at' = 'null' then
        delete from _tenant_hold where tenant = tenant_name;
        perform _rouse_tenants(tenant_name);
    end if;
end $$;
CREATE FUNCTION postrider._settle_awaited(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    workflows uuid[];
begin
    with ended as (
        select id, parent_id, state, result, last_error_code, last_error,
            coalesce(octet_length(result::text), 0) as bytes,
            ordering_key = _undo_key(parent_id) as is_undo
        from _finished where id = any(task_ids) and is_awaited
    ), children as (
        update _step s set
            finished_at = clock_timestamp(),
            state = case when e.bytes > s.bytes then 'failed' else e.state end,
            result = case when e.bytes <= s.bytes then e.result end,
            bytes = case when e.bytes <= s.bytes then e.bytes else 0 end,
            error_code = case when e.bytes > s.bytes then 'result_too_large'
                when e.state in ('dead', 'skipped') then e.last_error_code end,
            error = case
                when e.bytes > s.bytes then format(
                    'its result has %s bytes, and the history had room for %s', e.bytes, s.bytes)
                when e.state in ('dead', 'skipped') then case when _is_envelope(e.last_error)
                    then e.last_error else left(e.last_error, 500) end
                end
        from ended e
        where s.task_id = e.parent_id and s.child_id = e.id and s.type = 'child'
            and s.state = 'waiting'
        returning s.task_id
    ), undone as (
        update _step s set state = 'undone', times_undone = times_undone + 1, undo_state = null,
            undo = null, result = null, bytes = 0
        from ended e
        where e.is_undo and e.state in ('succeeded', 'skipped')
            and s.task_id = e.parent_id and s.undo_id = e.id
        returning s.task_id
    ), still_in_effect as (
        update _step s set undo_state = null from ended e
        where e.is_undo and e.state = 'cancelled' and s.task_id = e.parent_id and s.undo_id = e.id
        returning s.task_id
    )
    select array_agg(task_id) into workflows
    from (table children union table undone union table still_in_effect) changed
    where (select true from _live where id = changed.task_id);
    if workflows is not null then
        perform _tell_workflows(workflows);
    end if;
end $$;
CREATE FUNCTION postrider._settle_in_test(settlement postrider._settlement, is_abandoned boolean) RETURNS json
    LANGUAGE sql
    SET search_path TO 'postrider', 'pg_temp'
    AS $$
    select _report_in_test(_report_of_release_1(settlement, is_abandoned))
$$;
CREATE FUNCTION postrider._settle_retries() RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    r record;
begin
    for r in select id, retried_ids from _replay where retried_ids <> '{}' for update skip locked
    loop
        update _replay set succeeded = succeeded + recovered, failed = failed - recovered,
            retried_ids = array(
                select task from unnest(r.retried_ids) task
                where (select committed_at is null from _live where id = task))
        from _after_retries(r.retried_ids)
        where id = r.id and retrying < cardinality(r.retried_ids);
    end loop;
end $$;
CREATE FUNCTION postrider._shard_problem(s postrider._shard) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return case
        when (s.run_id is not null and s.number >= 0 and s.number < s.total) is not true
            or num_nonnulls(s.parameter, s.schedule, s.window_start, s.window_end, s.worker) > 0
            or (select true from _run where id = s.run_id)
        then 'the shard is not one of a new fan-out'
    end;
end $$;
CREATE FUNCTION postrider._shards_of_run(r postrider._run, OUT shards postrider._task_record[], OUT final_task postrider._task_record) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    s _schedule;
    task _task_record;
    run jsonb := jsonb_build_object(
        'run_id', r.id, 'schedule', r.schedule, 'window_start', r.window_start,
        'window_end', r.instant);
    parameters jsonb;
    workers text[];
    total integer;
begin
    select * into s from _schedule where name = r.schedule;
    parameters := s.definition -> 'parameters';
    if s.definition -> 'every_worker' = 'true' then
        workers := case
            when r.worker is null then _workers_for(_definition_in(s.definition -> 'task'))
            else array[r.worker]
        end;
    end if;
    total := coalesce(
        cardinality(workers), (s.definition ->> 'shards')::integer,
        greatest(jsonb_array_length(parameters), 1));
    task := _task_from(s.definition -> 'task' || jsonb_build_object(
        'payload', s.payload, 'on_dead', s.definition -> 'on_dead', 'shard', run,
        -- An old window must not count as a late task.
        'scheduled_at', case when r.cause = 'timetable' then r.instant end));
    shards := array(
        select jsonb_populate_record(task, jsonb_build_object(
            'id', _new_id(),
            'shard', jsonb_build_object(
                'number', n, 'total', total, 'parameter', parameters ->> n,
                'worker', coalesce(workers[n + 1], r.worker))))
        from generate_series(0, total - 1) n);
    if total > 0 and s.definition -> 'then' <> 'null' then
        final_task := _task_from(
            s.definition -> 'then' || jsonb_build_object('payload', s.payload, 'shard', run));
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
    where name = (select name from _schedule where name = schedule_name and revision = read_revision
        for update skip locked)
$$;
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
    former_kinds text[] DEFAULT '{}'::text[] NOT NULL,
    unmatched bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='30');
COMMENT ON TABLE postrider._subscription IS 'Subscriptions, with counts of what they have received.';
CREATE FUNCTION postrider._signal_from_events(s postrider._subscription, messages jsonb, payloads text[], OUT repeats integer, OUT unmatched integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    key_path text[] := string_to_array(s.definition #>> '{signal,key}', '.');
begin
    select count(*) filter (where answer = 'duplicate'),
        count(*) filter (where answer not in ('sent', 'duplicate'))
    into repeats, unmatched
    from rows from (
            jsonb_to_recordset(messages) as (id text, source text, ordering_key text),
            unnest(payloads)
        ) m (id, source, ordering_key, payload),
        _send_signal(
            _find_task(null, s.definition #>> '{task,kind}', coalesce(
                case when _envelope_of(m.payload::jsonb) is null then m.payload::jsonb #>> key_path
                    else m.ordering_key end,
                '')),
            s.definition #>> '{signal,name}', m.payload::jsonb,
            _sourced_key(s.name, coalesce(m.source, ''), m.id)) answer;
end $$;
CREATE FUNCTION postrider._signal_task(action_id bigint, task uuid, signal_name text, payload jsonb, signal_id text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    answer text := signal(task, name => signal_name, payload => payload, signal_id => signal_id);
begin
    perform _mark_tasks(action_id, case answer when 'sent' then array[task] else '{}' end);
    return answer;
end $$;
CREATE FUNCTION postrider._signals_of(task uuid, most integer) RETURNS SETOF json
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select json_build_object(
        'name', name, 'signal_id', signal_id, 'sent_at', sent_at, 'taken_by', taken_by,
        'is_unfit', is_unfit)
    from _signal where task_id = task order by place desc limit most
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
    bad record;
begin
    if cardinality(row_ids) > 0 then
        perform _unsend(row_ids);
        for bad in
            select * from _isolate('_archive', array(select _expiry_of(r) from unnest(row_ids) r))
        loop
            raise warning 'postrider: cannot skip an expired task: %', bad.problem;
        end loop;
    end if;
    return cardinality(row_ids) = batch;
end $$;
CREATE FUNCTION postrider._slots(queue_name text) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    select coalesce(sum(w.slots[array_position(w.queues, queue_name)]), 0) from _working() w
$$;
CREATE FUNCTION postrider._sourced_key(subscription_name text, source text, id text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select _scoped_key(subscription_name, source || ' ' || id)
$$;
CREATE FUNCTION postrider._stalled_keys(max_wait interval) RETURNS SETOF json
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET jit TO 'off'
    AS $$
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
CREATE FUNCTION postrider._start_in_test(attempt_id uuid, only_task uuid, attempt_number integer, queues text[], kinds text[]) RETURNS SETOF postrider._live
    LANGUAGE sql
    SET search_path TO 'postrider', 'pg_temp'
    AS $$
    select * from _start_in_test(attempt_id, only_task, attempt_number, queues, kinds, '0')
$$;
CREATE FUNCTION postrider._start_in_test(attempt_id uuid, only_task uuid, attempt_number integer, queues text[], kinds text[], skew interval) RETURNS SETOF postrider._live
    LANGUAGE plpgsql
    SET search_path TO 'postrider', 'pg_temp'
    AS $$
declare
    next record;
begin
    if exists (select from _living_relays()) then
        perform _refuse(
            'a relay serves this database, and a test worker would start its tasks early; '
            'give each test its own');
    end if;
    loop
        perform _tend_runs();
        perform _tend_workflows(array(
            select id from _finished where id in (select task_id from _outbox where dispatch = 0)
            union all select id from _live where waiting_for is not null));
        perform _send_next_turns(array(select ordering_key from _live where awaits_turn));
        select l.ctid as row_id, l.expires_at <= greatest(
            l.available_at, clock_timestamp()) as has_expired into next from _live l
        where l.attempt_id is null
            and (l.waiting_for is null or l.available_at <= clock_timestamp() + skew) and coalesce(
            l.id = only_task, l.queue = any(queues) and l.kind = any(kinds) and not l.awaits_turn)
        order by l.available_at, l.id limit 1 for update skip locked;
        exit when next.has_expired is not true;
        perform _archive(array[_expiry_of(next.row_id)]);
    end loop;
    return query
    update _live l set
        attempt_id = _start_in_test.attempt_id, attempt = coalesce(attempt_number, l.attempt + 1),
        awaits_turn = false, worker_id = _start_in_test.attempt_id, worker_name = 'test',
        started_at = clock_timestamp(), available_at = least(l.available_at, clock_timestamp())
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
        case when new_payload is not null
            and cardinality(task_ids) <> 1 then 'a new payload needs exactly one dead task' end,
        _payload_problem(new_payload)));
    insert into _replay_task (replay_id, place, task_id)
    select action_id, t.place, t.id from unnest(task_ids) with ordinality t (id, place);
    insert into _replay (
        id, state, began_at, to_queue, rate, most_in_flight, trial, tolerance, total, waiting,
        trial_left, allowance, stepped_at, queues)
    values (
        action_id, 'running', died_before, to_queue, rate, most_in_flight, trial, tolerance,
        cardinality(task_ids), cardinality(task_ids), trial, 1 + rate / 10, clock_timestamp(),
        case when to_queue is not null then array[to_queue] else array(
            select distinct (select f.queue from _finished f where f.id = t.id)
            from unnest(task_ids) t (id)) end)
    returning * into r;
    perform _step_replay(r, new_payload);
end $$;
CREATE FUNCTION postrider._start_runs(runs postrider._run[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    tasks _task_record[];
begin
    with run as materialized (
        select r as run, t.shards, t.final_task, cardinality(t.shards) as total
        from unnest(runs) r, _shards_of_run(r) t
    ), recorded as (
        insert into _run (
            id, created_at, instant, window_start, cause, schedule, worker, final_task, total,
            task_ids, has_pins, state, reason, finished_at)
        select
            (run).id, (run).created_at, (run).instant, (run).window_start, (run).cause,
            (run).schedule, (run).worker, final_task, total, array(select id from unnest(shards)),
            (shards[1]).shard.worker is not null,
            case when total > 0 then 'running' else 'skipped' end,
            case when total = 0 then 'no_worker' end,
            case when total = 0 then now() end
        from run
    ), rewound as (
        -- A run that found no worker leaves its period to the next.
        update _schedule s set window_start = unserved.window_start
        from (
            select (run).schedule, min((run).window_start) from run
            where total = 0 and (run).cause = 'timetable' group by 1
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
    bad record;
begin
    select * into s from _schedule where name = schedule_name for update skip locked;
    may_overlap := s.definition ->> 'overlap' = 'allow'
        and btrim(s.definition #>> '{timing,cron}') not ilike '@after%';
    if not found or not may_overlap
        and (s.waits and s.paused_at is null or _is_busy(schedule_name)) then
        return 0;
    end if;
    with first as (
        delete from _run r where ctid = any(array(
            select ctid from _run where schedule = schedule_name and state = 'waiting'
            order by instant
            limit case when may_overlap then greatest(5000 / s.weight, 1) else 1 end))
        returning r as run, r.instant
    )
    select array_agg(run order by instant) into runs from first;
    update _schedule set revision = revision + 1 where name = schedule_name;
    for bad in select * from _isolate('_start_runs', runs) where runs is not null loop
        insert into _run (
            id, created_at, instant, window_start, cause, schedule, state, finished_at, reason)
        select id, created_at, instant, window_start, cause, schedule, 'failed', now(),
            'its tasks cannot be enqueued: ' || bad.problem
        from unnest(runs[bad.index:bad.index]);
    end loop;
    return coalesce(cardinality(runs), 0) * s.weight;
end $$;
CREATE FUNCTION postrider._starving_priorities(max_wait interval) RETURNS TABLE(queue text, priority smallint, due bigint, longest_wait double precision, ahead smallint)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET jit TO 'off'
    AS $$
    with part (queue, priority, due, due_since, is_served) as (
        select queue, priority,
            count(*) filter (where attempt_id is null and available_at <= now()),
            min(available_at) filter (where attempt_id is null), count(attempt_id) > 0
        from _live where scheduled_at <= now() and not awaits_turn group by 1, 2
        union all
        select queue, priority, 0, null, true from _finished
        where state <> 'dead' and finished_at > (select _window_start(max_wait))
            and started_at is not null
        group by 1, 2
    ), total as (
        select queue, priority, sum(due)::bigint as due, min(due_since) as due_since,
            bool_or(is_served) as is_served,
            min(case when bool_or(is_served) then priority end) over (partition by queue) as ahead
        from part group by 1, 2
    )
    select queue, priority, due, date_part('epoch', now() - due_since), ahead from total
    where exists (select from _ready_set where priority <> 3)
        and not is_served and ahead < priority and due_since < now() - max_wait
    order by 1, 2
$$;
CREATE FUNCTION postrider._step_breaker(b postrider._breaker, succeeded bigint, failed bigint, moment timestamp with time zone, fleet_slots bigint) RETURNS postrider._breaker
    LANGUAGE plpgsql IMMUTABLE
    AS $$
declare
    kept numeric := 1;
begin
    if b.state = 'open' then
        return case when moment < b.since + b.cooldown then b else _new_breaker(
            'recovering', since => moment, cooldown => b.cooldown, slots => 1) end;
    elsif b.state = 'closed' then
        kept := least(1,
            greatest(0, 20 - succeeded - failed) / greatest(b.succeeded + b.failed, 1));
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
        return _new_breaker('open', since => moment,
            cooldown => least(coalesce(b.cooldown * 2, '1 second'), '30 seconds'), slots => 0);
    elsif b.state = 'recovering' and b.succeeded > b.failed
        and moment >= b.since + interval '1 second' then
        return case when b.slots * 2 >= fleet_slots then _new_breaker('closed')
            else _new_breaker(
                'recovering', since => moment, cooldown => b.cooldown, slots => b.slots * 2) end;
    end if;
    return b;
end $$;
CREATE FUNCTION postrider._step_erasure(erasure bigint, OUT tasks bigint, OUT events bigint, OUT remaining bigint, OUT has_advanced boolean, OUT is_finished boolean) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    e _erasure;
begin
    select * into e from _erasure where id = erasure for update;
    is_finished := not found;
    has_advanced := case when found then _advance_erasure(e) else false end;
    select * into tasks, events, remaining from _erasure_progress(erasure);
end $$;
CREATE FUNCTION postrider._step_erasures() RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    e _erasure;
    recheck uuid[];
begin
    select * into e from _erasure
    where coalesce((select min(due_at) from _erasure_batch where erasure_id = id), now()) <= now()
    order by id limit 1 for update skip locked;
    if found then
        return _advance_erasure(e);
    end if;
    delete from _erasure_recheck where ctid = (
        select ctid from _erasure_recheck where due_at <= now()
        order by due_at limit 1 for update skip locked)
    returning task_ids into recheck;
    perform _scrub_late_writes(recheck);
    return recheck is not null;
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
    if (r.state, r.waiting, r.requeued, r.flying_ids, r.ramp_from) is distinct from (
        was.state, was.waiting, was.requeued, was.flying_ids, was.ramp_from) then
        update _replay set
            state = r.state, waiting = r.waiting, replayed = r.replayed, succeeded = r.succeeded,
            failed = r.failed, expired = r.expired, flying_ids = r.flying_ids,
            flying_attempts = r.flying_attempts, last_error = r.last_error,
            trial_left = r.trial_left, ramp_from = r.ramp_from, judged = r.judged, judged_failed =
                r.judged_failed, allowance = r.allowance, pace = r.pace, stepped_at = moment,
            requeued = r.requeued, retried_ids = r.retried_ids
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
        select * from _replay
        where state <> 'finished' and (state = 'running' or flying_ids <> '{}')
        order by id for update skip locked
    loop
        begin
            perform _step_replay(r);
        exception when data_exception or integrity_constraint_violation or raise_exception then
            update _replay set state = 'halted', last_error = 'a step failed: ' || sqlerrm
            where id = r.id;
        end;
    end loop;
    return exists (
        select from _replay where state <> 'finished' and state = 'running'
            and stepped_at > now() - interval '5 seconds');
end $$;
CREATE FUNCTION postrider._steps_of(task uuid, most integer) RETURNS SETOF json
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select json_build_object(
        'name', name, 'type', type, 'state', state, 'error_code', error_code, 'error', error,
        'started_at', started_at, 'until', until, 'finished_at', finished_at, 'child_id', child_id,
        'has_undo', undo is not null, 'undo_id', undo_id,
        'undo_state', (select t.state from tasks t where t.id = undo_id limit 1))
    from _step where task_id = task order by number desc, started_at desc limit most
$$;
CREATE FUNCTION postrider._still_dead(task_ids uuid[], died_before timestamp with time zone) RETURNS uuid[]
    LANGUAGE plpgsql
    AS $$
begin
    return array(
        select t.id from unnest(task_ids) t (id)
        where (select state = 'dead' and finished_at < died_before from _finished where id = t.id));
end $$;
CREATE TABLE postrider._claim_batch (
    check_at timestamp with time zone NOT NULL,
    worker_id uuid NOT NULL,
    task_ids uuid[] NOT NULL,
    attempt_ids uuid[] NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate='false');
ALTER TABLE ONLY postrider._claim_batch ALTER COLUMN task_ids SET STORAGE EXTERNAL;
ALTER TABLE ONLY postrider._claim_batch ALTER COLUMN attempt_ids SET STORAGE EXTERNAL;
ALTER TABLE ONLY postrider._claim_batch REPLICA IDENTITY FULL;
COMMENT ON TABLE postrider._claim_batch IS 'The rescuer''s ledger: the attempts that one sync has started.';
CREATE FUNCTION postrider._still_running(batch postrider._claim_batch) RETURNS SETOF postrider._live
    LANGUAGE sql STABLE
    AS $$
    select l.* from unnest(batch.task_ids, batch.attempt_ids) t (id, attempt_id), lateral (
        select * from _live where id = t.id and attempt_id = t.attempt_id offset 0) l
$$;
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
    update _replay set state = 'stopped', stepped_at = clock_timestamp()
    where id = replay and state = 'running';
    return was;
end $$;
CREATE TABLE postrider._event_outbox (
    publish_at timestamp with time zone NOT NULL,
    place bigint,
    failures integer DEFAULT 0 NOT NULL,
    bytes integer NOT NULL,
    is_repeat boolean DEFAULT false NOT NULL,
    ordering_key text COLLATE pg_catalog."C",
    error text,
    event postrider._event NOT NULL,
    payload jsonb NOT NULL,
    task_id uuid
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_delay='1', vacuum_truncate='false');
ALTER TABLE ONLY postrider._event_outbox REPLICA IDENTITY FULL;
COMMENT ON TABLE postrider._event_outbox IS 'Events that wait to be published.';
CREATE FUNCTION postrider._stored_event_problem(o postrider._event_outbox) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select case
        when o.bytes > 8 * 1048576 then 'the payload is larger than the limit of 1 MiB'
        else _event_problem(o.event, o.ordering_key)
    end
$$;
CREATE FUNCTION postrider._subscription_queues(only_name text) RETURNS SETOF json
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select json_build_object(
        'name', name, 'revision', revision, 'is_removed', removed_at is not null, 'bindings',
        _bindings(definition), 'retired', retired)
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
    select s.name, s.definition, s.waiting, s.received + coalesce(sum(t.received), 0),
        s.duplicates + coalesce(sum(t.duplicates), 0),
        s.without_id + coalesce(sum(t.without_id), 0), s.parked + coalesce(sum(t.parked), 0),
        greatest(s.received_at, max(t.received_at)), date_part('epoch', s.publisher_retention),
        s.problem
    from _subscription s left join _subscription_tally t on t.name = s.name
    where s.removed_at is null group by s.name order by s.name
$$;
CREATE FUNCTION postrider._supersede(task uuid) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    row_id tid;
begin
    select ctid into row_id from _live where id = task and attempt_id is null and not has_steps
    for update skip locked;
    if not found then
        return false;
    end if;
    perform _unsend(array[row_id]);
    perform _archive(array[_new_transition(
        row_id, 'skipped', error_code => 'superseded',
        error => 'a newer payload of its key has taken its place')]);
    return true;
end $$;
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
CREATE FUNCTION postrider._suspend(task uuid, fence uuid, what text, until timestamp with time zone, trace text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    report _report := _new_report(task, fence, 'snoozed');
begin
    report.attempt_trace := trace;
    -- In seconds, since a day of an interval is not always 24 hours.
    report.delay := interval '1 second' * date_part('epoch', until - clock_timestamp());
    perform _record_reports(array[report]);
    update _live set waiting_for = what, scheduled_at = available_at,
        first_scheduled_at = coalesce(first_scheduled_at, scheduled_at)
    where id = task;
    perform _wake_workflows(array[task]);
end $$;
CREATE FUNCTION postrider._sweep_permits(g postrider._gate, s postrider._gate_state, queue_name text, unclaimed uuid[]) RETURNS postrider._gate_state
    LANGUAGE plpgsql
    AS $$
declare
    ended record;
begin
    with freed as (
        delete from _permit p
        where p.gate_id = g.id and p.attempt_id <> all(unclaimed)
            and (select l.attempt_id from _live l where l.id = p.task_id)
                is distinct from p.attempt_id
            and (select true from _cancel_request c where c.task_id = p.task_id limit 1) is null
        returning case when g.has_breaker then coalesce(
            (select a.outcome from _attempt a where a.id = p.attempt_id),
            (select f.state from _finished f
                where f.id = p.task_id and f.attempt_id = p.attempt_id)) end as outcome
    )
    select count(*) filter (where outcome = 'succeeded') as succeeded,
        count(*) filter (where outcome in ('retried', 'dead')) as failed
    into ended from freed;
    s.permits := (select count(*) from _permit where gate_id = g.id);
    if g.has_breaker then
        s.breaker := _step_breaker(s.breaker, ended.succeeded, ended.failed, clock_timestamp(),
            case when (s.breaker).state = 'recovering' then _slots(queue_name) end);
    end if;
    return s;
end $$;
CREATE FUNCTION postrider._sync(lease_id uuid, queue_name text, succeeded_tasks uuid[], succeeded_attempts uuid[], other_reports jsonb, task_ids uuid[], dispatches bigint[], attempt_ids uuid[], admitted boolean[], handed_back_ids uuid[], handed_back_dispatches bigint[], hand_back_delay interval, markers timestamp with time zone[], spare_ids uuid[], free_slots integer, ahead integer, max_waiting_bytes integer, batch_kinds text[], usage jsonb DEFAULT NULL::jsonb, slow_seconds double precision DEFAULT NULL::double precision, kept_slots integer DEFAULT 0) RETURNS TABLE(attempt_id uuid, status text, task postrider._live, pause double precision, estimate double precision)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    room _room := (free_slots, ahead, max_waiting_bytes, batch_kinds, slow_seconds, kept_slots);
    reports _report[];
    abandoned uuid[];
    worker _worker;
    settings _queue;
    limited_kinds text[];
    stamp timestamptz;
begin
    -- A repeated call waits for the first, which may still be committing.
    perform pg_advisory_xact_lock(_sync_lock(lease_id, queue_name));
    if other_reports is not null then
        reports := array(select r from jsonb_populate_recordset(null::_report, other_reports) r);
        abandoned := array(select r.attempt_id from unnest(reports) r where r.abandons_transaction);
        if cardinality(abandoned) > 0 then
            perform _end_transactions(abandoned);
        end if;
    end if;
    if cardinality(succeeded_tasks) > 0 then
        reports := reports || array(
            select _new_report(s.task, s.attempt, 'succeeded')
            from unnest(succeeded_tasks, succeeded_attempts) s (task, attempt));
    end if;
    if cardinality(reports) > 0 then
        return query select s.attempt_id, s.status, null::_live, null::float8, null::float8
            from _record_reports(reports) s;
    end if;
    if usage is not null then
        perform pg_advisory_xact_lock(_choice_lock(queue_name));
        perform _record_usage(queue_name, usage);
    end if;
    if cardinality(task_ids) + cardinality(spare_ids) > 0 then
        select * into settings from _queue where name = queue_name;
        select * into worker from _worker where id = lease_id;
        if not found then
            return query select unnest(attempt_ids), 'revoked', null::_live, null::float8,
                null::float8;
        elsif worker.is_blocked or worker.drained_at is not null
            or settings.paused_at is not null then
            -- The first of repeated calls may have claimed some before the pause.
            return query
            select t.attempt_id, case when claimed.task is null then 'paused' else 'claimed' end,
                claimed.task, null::float8, null::float8
            from (
                select * from unnest(task_ids, attempt_ids)
                union all
                select e.* from _handout h, unnest(h.task_ids, h.attempt_ids) e
                where h.lease_id = worker.id and h.queue = queue_name
                    and h.attempt_ids[1] = spare_ids[1]
            ) t (id, attempt_id)
            left join lateral (select l as task from _live l
                where l.id = t.id and l.attempt_id = t.attempt_id offset 0) claimed on true;
        else
            limited_kinds := _limited_kinds(queue_name, worker.kinds);
            if cardinality(limited_kinds) + cardinality(spare_ids) = 0
                and settings.shortest_first is not true and not _has_ready_sets(worker, queue_name)
            then
                return query select *, null::float8, null::float8
                    from _claim(worker, task_ids, dispatches, attempt_ids, admitted, room);
            else
                return query select * from _claim_with_ready_sets(
                    worker, queue_name, limited_kinds, settings.shortest_first is true, task_ids,
                    dispatches, attempt_ids, admitted, spare_ids, room);
            end if;
        end if;
    end if;
    if cardinality(handed_back_ids) > 0 and hand_back_delay > '0' then
        perform _hand_back(handed_back_ids, handed_back_dispatches, hand_back_delay);
    elsif cardinality(handed_back_ids) > 0 then
        perform _hand_back_in_order(lease_id, handed_back_ids, handed_back_dispatches);
        return query select null::uuid, 'handed_back', null::_live, 0::float8, null::float8;
    end if;
    foreach stamp in array markers loop
        perform _pass_marker(queue_name, stamp);
    end loop;
end $$;
CREATE FUNCTION postrider._sync_lock(lease_id uuid, queue_name text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    select hashtextextended(queue_name || lease_id::text, 0)
$$;
CREATE FUNCTION postrider._take_event_outbox(namespace text, batch integer, reach interval) RETURNS TABLE(row_id text, ordering_key text, event postrider._event, payload text)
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
    row_ids tid[];
begin
    perform _expect_namespace(namespace);
    perform pg_advisory_xact_lock_shared(_flight_lock());
    if exists (select from _event_loss where only_row and resume_at is not null) then
        return;
    end if;
    row_ids := array(
        select ctid from _event_outbox o
        where o.ordering_key is null and publish_at between since and moment
        order by publish_at limit batch for update skip locked);
    if (select min(publish_at) from _event_outbox o
        where num_nulls(o.ordering_key) = 0 and publish_at >= since) <= moment
    then
        if pg_try_advisory_xact_lock(_order_lock()) then
            row_ids := row_ids || _next_in_order(since, moment, batch);
        end if;
    end if;
    -- Release 1 let producers write events that no batch can carry. They stay, as stuck events.
    with unsendable as (
        update _event_outbox o set
            failures = least(failures, 1000000) + 1, error = _stored_event_problem(o),
            publish_at = moment + interval '10 minutes'
        where ctid = any(row_ids) and _stored_event_problem(o) is not null
        returning o.ordering_key, o.place
    )
    select array(
        select ctid from _event_outbox o
        where ctid = any(row_ids) and _stored_event_problem(o) is null and not exists (
            select from unsendable u where u.ordering_key = o.ordering_key and u.place < o.place))
    into row_ids;
    return query select t.row_id::text, t.ordering_key collate "default", t.event, t.payload::text
        from (
        select ctid as row_id, o.*,
            sum(bytes) over (partition by o.ordering_key is null
                order by place, publish_at rows unbounded preceding) as so_far
        from _event_outbox o where ctid = any(row_ids)
    ) t where so_far <= 8 * 1048576 order by place, publish_at;
end $$;
CREATE FUNCTION postrider._take_events(namespace text, batch integer) RETURNS TABLE(row_id text, ordering_key text, event postrider._event, payload text)
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select * from _take_event_outbox(namespace, batch, null)
$$;
CREATE FUNCTION postrider._take_from_ready_sets(taker postrider._worker, queue_name text, offers postrider._offer[], limited_kinds text[], attempt_ids uuid[], room postrider._room, OUT taken postrider._choice[], OUT pause double precision, OUT needs_slot boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    clocks double precision[] := _clocks(queue_name);
    wanted integer := cardinality(attempt_ids);
    choices _choice[];
    limited_kind text;
    allowed record;
    round record;
    permitted integer;
    slow_kinds text[] := array(
        select kind from unnest(offers)
        where estimate >= room.slow_seconds and room.kept_slots > 0);
    slow_slots integer := room.slots - room.kept_slots;
begin
    taken := '{}';
    needs_slot := false;
    for round_number in 1..32 loop
        if slow_kinds <> '{}' and slow_slots <= 0 then
            offers := array(select k from unnest(offers) k where kind <> all(slow_kinds));
            pause := least(pause, 0.02);
        end if;
        exit when wanted = 0 or needs_slot or offers = '{}';
        choices := array(select c from _choose(
            queue_name, taker.name, offers, clocks, wanted, cardinality(attempt_ids)) c);
        exit when choices = '{}';
        clocks[(choices[1]).priority] := greatest(
            clocks[(choices[1]).priority], (choices[1]).usage);
        if slow_kinds <> '{}' then
            choices := _at_most(choices, slow_kinds, slow_slots);
            slow_slots := slow_slots
                - (select count(*) from unnest(choices) where kind = any(slow_kinds));
        end if;
        -- Kinds may share a limit, so each round serves one of them.
        limited_kind := (select kind from unnest(choices) where kind = any(limited_kinds) limit 1);
        if limited_kind is not null then
            allowed := _allowance(
                queue_name, limited_kind, attempt_ids[:cardinality(taken)], wanted);
            choices := _within_limits(
                queue_name, choices, limited_kinds, limited_kind, allowed.room);
        end if;
        round := _leave_ready_sets(choices, cardinality(taken), room, limited_kinds);
        perform _charge_tenants(queue_name, choices, round.taken);
        if limited_kind is not null then
            permitted := _take_permits(
                queue_name, limited_kind, round.taken, attempt_ids[cardinality(taken) + 1:]);
            if permitted = allowed.room and (allowed.pause > 0 or permitted = 0) then
                offers := array(select k from unnest(offers) k where kind <> limited_kind);
                pause := least(
                    pause, _pause_for(queue_name, limited_kind, permitted, allowed.pause));
            end if;
        end if;
        taken := taken || round.taken;
        wanted := cardinality(attempt_ids) - cardinality(taken);
        needs_slot := round.needs_slot;
    end loop;
    if taken <> '{}' then
        insert into _queue_clock (queue, clocks) values (queue_name, clocks)
        on conflict (queue) do update set clocks = excluded.clocks;
    end if;
    pause := least(
        pause,
        (select 0 from unnest(offers) k, lateral (
            select from _ready_set s
            where s.queue = queue_name and s.kind = k.kind and s.is_ready
                and s.worker in ('', taker.name)
            limit 1) ready limit 1),
        (select greatest(0.002, date_part('epoch', wake_at - clock_timestamp())) from _ready_set
            where queue = queue_name and wake_at < now() + _wake_horizon()
            order by wake_at limit 1));
end $$;
CREATE FUNCTION postrider._take_key(task_kind text, task_key text, candidate uuid, pin boolean) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
declare
    holder uuid;
begin
    -- Each step can find that another transaction has just freed or taken the key.
    for try in 1..1000 loop
        insert into _key (kind, key, task_id) values (task_kind, task_key, candidate)
        on conflict do nothing;
        if found then
            -- After the insert, which waits for an erasure that is hiding this very key.
            select task_id into holder from _key
            where kind = '' and key = _key_digest(task_kind, task_key)
                and expires_at > clock_timestamp();
            if found then
                delete from _key where kind = task_kind and key = task_key;
            end if;
            return coalesce(holder, candidate);
        end if;
        select task_id into holder from _key
        where kind = task_kind and key = task_key
            and (expires_at is null or expires_at > clock_timestamp());
        if not found then
            delete from _key
            where kind = task_kind and key = task_key and expires_at <= clock_timestamp();
            continue;
        end if;
        if pin then
            perform _lock_if_pending(holder);
            continue when not exists (
                select from _key where kind = task_kind and key = task_key and task_id = holder);
        end if;
        return holder;
    end loop;
    raise serialization_failure
        using message = 'postrider: the key keeps changing hands; retry the transaction';
end $$;
CREATE FUNCTION postrider._take_key_lock(number integer) RETURNS void
    LANGUAGE sql
    AS $$
    select pg_advisory_xact_lock(1886351990, number)
$$;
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
    insert into _worker (id, name, queues, slots, kinds, lease, started_at, renewed_at, host,
        address, version, drained_at, is_blocked)
    values (lease_id, worker_name, queue_names, concurrencies, kind_names, length,
        clock_timestamp(), clock_timestamp(), host_name, inet_client_addr(), release,
        case when is_drained then now() end, _is_blocked(host_name, inet_client_addr()))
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
    rows_taken _outbox[];
    keys text[];
    workflows uuid[];
    queues text[] := case when only_queue is not null then array[only_queue] else array(
        select h.queue from _outbox_heads(since) h where h.publish_at <= moment
            and h.queue <> all(skipped_queues) order by h.publish_at) end;
begin
    perform _expect_namespace(namespace);
    with taken as (
        delete from _outbox o where o.ctid = any(array(
            select first.row_id from unnest(queues) q (name), lateral (
                select due.ctid as row_id from _outbox due
                where due.queue = q.name and due.publish_at between since and moment
                order by due.publish_at, due.task_id limit share for update skip locked
            ) first
            limit batch))
        returning o as entry, o.ordering_key, o.dispatch as sending, o.task_id as id
    )
    select array_agg(entry) filter (where sending > 0),
        array_agg(ordering_key) filter (where ordering_key is not null),
        array_agg(id) filter (where sending = 0 and ordering_key is null)
    into rows_taken, keys, workflows from taken;
    -- What these send leaves with the next batch, since a ticket must not arrive before the commit.
    if keys is not null then
        perform _send_next_turns(keys);
    end if;
    if workflows is not null then
        perform _tend_workflows(workflows);
    end if;
    if cardinality(rows_taken) >= 100 or (select true from _queue where shortest_first limit 1) then
        rows_taken := _divert_to_ready_sets(rows_taken);
    end if;
    return query
    with size as materialized (
        select t.queue, coalesce(
            (select q.bundle from _queue q where q.name = t.queue collate "default"
                and q.has_own_bundle),
            case when count(*) >= 8 then _bundle_size(t.queue collate "default", count(*)) end,
            1) as bundle
        from unnest(rows_taken) t group by t.queue
    )
    select t.task_id, t.dispatch, t.queue, t.deliver_at, t.traceparent, size.bundle, moment
    from unnest(rows_taken) t join size on size.queue = t.queue order by t.publish_at, t.task_id;
end $$;
CREATE FUNCTION postrider._take_permits(queue_name text, kind_name text, taken postrider._choice[], spare_ids uuid[]) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    g _gate;
    needs_permits boolean;
    task_ids uuid[];
    attempt_ids uuid[];
    tenants text[];
begin
    select array_agg(c.task_id), array_agg(spare_ids[c.ordinality]), array_agg(c.tenant)
    into task_ids, attempt_ids, tenants
    from unnest(taken) with ordinality c where c.kind = kind_name;
    if task_ids is null then
        return 0;
    end if;
    for g in select * from _limits_of(queue_name, array[kind_name]) order by id loop
        needs_permits := g.concurrency is not null or g.has_breaker or _limits_tenants(g);
        update _gate_state set
            tokens = greatest(tokens - cardinality(task_ids), 0),
            permits = case when needs_permits then permits + cardinality(task_ids) else 0 end
        where gate_id = g.id;
        if needs_permits then
            insert into _permit (gate_id, task_id, attempt_id, tenant)
            select g.id, * from unnest(task_ids, attempt_ids, tenants);
        end if;
        if _limits_tenants(g) then
            perform _charge_tenant_rates(g, tenants);
        end if;
    end loop;
    return cardinality(task_ids);
end $$;
CREATE FUNCTION postrider._task_defaults() RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $$
    select '{
        "queue": "default", "max_attempts": 25, "backoff_base": "1 second", "backoff_cap": "1 hour",
        "jitter": 0.5, "timeout": "5 minutes", "key_ttl": "7 days", "payload": {}
    }'::jsonb
$$;
CREATE FUNCTION postrider._task_from(fields jsonb) RETURNS postrider._task_record
    LANGUAGE sql STABLE
    AS $$
    select jsonb_populate_record(_default_task(), fields)
$$;
CREATE FUNCTION postrider._task_from_release_1(t postrider._new_task) RETURNS postrider._task_record
    LANGUAGE sql STABLE
    AS $$
    select _task_from(to_jsonb(t))
$$;
CREATE FUNCTION postrider._task_problem(t postrider._task_record) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce(
        _definition_problem(
            (t.kind, t.queue, t.max_attempts, t.backoff_base, t.backoff_cap, t.jitter, t.timeout)),
        _payload_problem(t.payload),
        case when length(t.traceparent) <> 55 or octet_length(t.tracestate) > 512
            then 'the trace context is malformed' end);
end $$;
CREATE FUNCTION postrider._tasks_from_events(s postrider._subscription, template postrider._task_record, messages jsonb, payloads text[]) RETURNS postrider._task_record[]
    LANGUAGE plpgsql
    AS $$
begin
    return array(
        select jsonb_populate_record(template, jsonb_build_object(
            'id', _new_id(), 'payload', m.payload::jsonb,
            'key', case when m.is_foreign then _sourced_key(s.name, m.source, m.id)
                else _scoped_key(s.name, m.id) end,
            'ordering_key', _scoped_key(s.name, m.ordering_key), 'correlation_id', m.correlation_id,
            'traceparent', _valid_traceparent(m.traceparent), 'tracestate', m.tracestate,
            'origin', jsonb_build_object(
                'subscription', s.name, 'id', m.id, 'topic', m.topic, 'source', m.source)))
        from rows from (
            jsonb_to_recordset(messages) as (
                id text, topic text, source text, ordering_key text, correlation_id text,
                traceparent text, tracestate text, is_foreign boolean),
            unnest(payloads)
        ) m (
            id, topic, source, ordering_key, correlation_id, traceparent, tracestate, is_foreign,
            payload)
        where s.former_kinds = '{}' and m.is_foreign is false
            or not _is_repeat(s.name, s.former_kinds || template.kind, m.source, m.id));
end $$;
CREATE FUNCTION postrider._tasks_made_of(event_ids uuid[]) RETURNS uuid[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(
        select distinct made.id from unnest(event_ids) e (id), _subscription s, lateral (
            select id from _finished where key = _scoped_key(s.name, e.id::text)
            union all
            select task_id from _key
            where kind = any(s.former_kinds || (s.definition #>> '{task,kind}'))
                and key = _scoped_key(s.name, e.id::text)
            offset 0) made);
end $$;
CREATE FUNCTION postrider._tasks_problem(definition jsonb) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select coalesce(
        _definition_problem(_definition_in(definition -> 'task')),
        _tenant_problem(definition #>> '{task,tenant}'),
        _priority_problem((definition #>> '{task,priority}')::integer),
        (select part || ': ' || problem
            from unnest('{on_dead, then}'::text[]) part,
                _definition_problem(_definition_in(definition -> part)) problem
            where definition -> part <> 'null' and problem is not null limit 1),
        case when not _is_duration((definition ->> 'key_ttl')::interval) then
            'key_ttl must be between 0 and 100 years' end,
        case when (definition ->> 'shards')::integer not between 1 and 10000
            or jsonb_array_length(definition -> 'parameters') > 10000
        then 'a run has 1 to 10000 shards' end)
$$;
CREATE FUNCTION postrider._tell_workflows(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    woken uuid[] := _wake_workflows(task_ids);
begin
    if not task_ids <@ woken then
        perform _request_tending(array(select unnest(task_ids) except select unnest(woken)), '0');
    end if;
end $$;
CREATE FUNCTION postrider._tenant_allowance(queue_name text, kind_name text, tenant_name text, INOUT room integer, OUT wake_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    g _gate;
    next_at timestamptz;
begin
    for g in select own.*
    from _limits_of(queue_name, array[kind_name]) l, _for_tenant(l, tenant_name) own
    loop
        if g.tenant_concurrency is not null then
            room := least(room, g.tenant_concurrency
                - (select count(*) from _permit where gate_id = g.id and tenant = tenant_name));
            -- The end of one of its tasks in this queue wakes it sooner.
            wake_at := clock_timestamp() + interval '1 second';
        end if;
        if g.tenant_rate is not null and room > 0 then
            next_at := _next_start(g.id, tenant_name);
            room := least(room, greatest(0,
                1 + floor(date_part('epoch', clock_timestamp() - next_at) * g.tenant_rate)));
            -- At most a minute, so that a changed rate takes hold.
            wake_at := least(next_at, clock_timestamp() + interval '1 minute');
        end if;
        exit when room <= 0;
    end loop;
    room := greatest(room, 0);
end $$;
CREATE FUNCTION postrider._tenant_holds(tenant_name text, kind_name text) RETURNS SETOF timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
    select 'infinity'::timestamptz from _tenant where name = tenant_name and paused_at is not null
    union all
    select until from _tenant_hold
    where tenant = tenant_name and kind = kind_name and until > statement_timestamp()
$$;
CREATE FUNCTION postrider._tenant_problem(tenant text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    select case when octet_length(tenant) not between 1 and 512
        then 'tenant must be 1 to 512 bytes'
    end
$$;
CREATE FUNCTION postrider._tenants(since timestamp with time zone) RETURNS TABLE(name text, weight double precision, paused_at timestamp with time zone, held_until timestamp with time zone, due bigint, running bigint, longest_wait_seconds double precision, run_seconds double precision, share double precision)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET jit TO 'off'
    SET work_mem TO '64MB'
    AS $$
    with part (name, due, running, due_since, ran) as (
        select tenant, count(*) filter (where attempt_id is null and available_at <= now()),
            count(attempt_id) - count(committed_at),
            min(available_at) filter (where attempt_id is null and available_at <= now()),
            sum(coalesce(committed_at, now()) - greatest(started_at, since))
                filter (where attempt_id is not null)
        from _live group by 1
        union all
        select tenant, 0, 0, null, sum(finished_at - greatest(started_at, since)) from _finished
        where state <> 'dead' and finished_at > since and started_at is not null group by 1
        union all
        select name, 0, 0, null, null from _tenant
    ), total as (
        select name, sum(due)::bigint as due, sum(running)::bigint as running,
            min(due_since) as due_since, greatest(date_part('epoch', sum(ran)), 0) as ran
        from part group by 1
    )
    select total.name, coalesce(t.weight, 1), t.paused_at, h.until, due, running,
        date_part('epoch', now() - due_since), ran, coalesce(ran / nullif(sum(ran) over (), 0), 0)
    from total
    left join _tenant t on t.name = total.name
    left join (select tenant, max(until) as until from _tenant_hold
        where until > now() group by 1) h
        on h.tenant = coalesce(total.name, '')
    where exists (select from _ready_set where tenant > '') or exists (select from _tenant)
        or exists (select from _notice where tenant > '')
$$;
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
    if not _try_lock_runs() then
        return false;
    end if;
    perform _end_orphans();
    has_more := _apply_run_progress();
    while written < 5000 loop
        schedule_name :=
            (select min(schedule) from _run where state = 'waiting' and schedule > schedule_name);
        exit when schedule_name is null;
        written := written + _start_waiting_runs(schedule_name);
    end loop;
    return has_more or written >= 5000;
end $$;
CREATE FUNCTION postrider._tend_workflows(task_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    locked uuid[] := array(select id from _live where id = any(task_ids) for update skip locked);
begin
    perform _wake_workflows(locked);
    perform _request_tending(
        array(select id from _live where id = any(task_ids) and id <> all(locked)), '20 ms');
    perform _request_tending(array(
        select f.id from _finished f
        where f.id = any(task_ids) and f.state in ('dead', 'cancelled') and f.has_steps
            and not _wind_up(f.id)), '200 ms');
end $$;
CREATE FUNCTION postrider._throttle_limits(queue_name text, kind_name text, length interval) RETURNS void
    LANGUAGE sql
    AS $$
    insert into _gate_hold (gate_id, until)
    select id, clock_timestamp() + least(length, '1 hour')
    from _limits_of(queue_name, array[kind_name])
    order by scope = 'queue' fetch first 1 row with ties
    on conflict do nothing
$$;
CREATE FUNCTION postrider._throttle_tenant(tenant_name text, kind_name text, length interval) RETURNS void
    LANGUAGE sql
    AS $$
    insert into _tenant_hold (tenant, kind, until)
    select tenant_name, kind, clock_timestamp() + least(length, '1 hour')
    from (select unnest(kinds)
        from _limits_of(null, array[kind_name]) union select kind_name) k (kind)
    on conflict do nothing
$$;
CREATE FUNCTION postrider._throttled_until(gate integer) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
    select nullif(greatest(max(until), now()), now()) from _gate_hold where gate_id = gate
$$;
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
CREATE FUNCTION postrider._transition_for(row_id tid, l postrider._live, s postrider._report) RETURNS postrider._transition
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    -- `forgiven` counts the attempts before the last replay or replace.
    exhausted boolean := l.attempt - l.forgiven >= l.max_attempts;
    unreadable_for interval := moment - coalesce(l.unreadable_since, moment);
    e _transition := _new_transition(
        row_id, 'pending', outcome => s.outcome, due => moment, error_code => s.error_code,
        error => s.error, attempt_trace => s.attempt_trace);
begin
    -- A connection that breaks again and again is likely to be the handler's doing.
    if s.outcome = 'interrupted' then
        s.outcome := case
            when (select count(*) from _attempt a
                where (a.task_id, a.outcome, a.error_code) = (l.id, 'released', s.error_code)) < 3
            then 'released' else 'failed'
        end;
        e.outcome := s.outcome;
    end if;
    -- Nobody knows whether it had started, or which task of its batch was to blame.
    if s.outcome = 'lost' and l.is_ahead then
        s.outcome := 'released';
        e.outcome := s.outcome;
    end if;
    case s.outcome
        when 'unstarted' then
            e.due := l.available_at;
            return e;
        when 'skipped', 'dead', 'cancelled' then
            e.state := s.outcome;
        when 'failed', 'throttled', 'tenant_throttled' then
            e.outcome := case when exhausted then 'dead' else 'retried' end;
            e.state := case when exhausted then 'dead' else 'pending' end;
            e.due := moment + coalesce(
                s.delay, _backoff(l.attempt - l.forgiven, l.backoff_base, l.backoff_cap, l.jitter));
        when 'lost' then
            -- A second loss may be another task's fault, so the quarantine gets to decide.
            e.state := case when exhausted and l.losses <> 1 then 'dead' else 'pending' end;
        when 'snoozed' then
            e.due := moment + s.delay;
        when 'released' then
            e.due := moment + coalesce(s.delay, '0');
        when 'unreadable' then
            -- A key can still be found, so its tasks wait for as long as it takes.
            if unreadable_for >= interval '24 hours' and s.error_code <> 'missing_key' then
                e.outcome := 'dead';
                e.state := 'dead';
            else
                -- No handler ran, so no attempt is recorded.
                e.outcome := null;
                e.due := moment + least(greatest(unreadable_for / 2, '1 second'), '5 minutes');
            end if;
    end case;
    -- Come back at the expiry rather than after it, so that the task is skipped on time.
    e.due := greatest(moment, least(e.due, l.expires_at));
    return e;
end $$;
CREATE FUNCTION postrider._try_lock_ledger(queue_name text) RETURNS boolean
    LANGUAGE sql
    AS $$
    select pg_try_advisory_xact_lock(1886351989, hashtext(queue_name))
$$;
CREATE FUNCTION postrider._try_lock_runs() RETURNS boolean
    LANGUAGE sql
    AS $$
    select pg_try_advisory_xact_lock(1886351988, 3)
$$;
CREATE FUNCTION postrider._try_lock_wake_up(subject text) RETURNS boolean
    LANGUAGE sql
    AS $$
    select pg_try_advisory_xact_lock(
        case subject when 'events' then 1886351994 else 1886351993 end,
        ((date_part('epoch', clock_timestamp()) * 100)::bigint & 2147483647)::integer)
$$;
CREATE FUNCTION postrider._undo_key(workflow uuid) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select 'undo/' || workflow::text
$$;
CREATE FUNCTION postrider._unmatched_signals() RETURNS TABLE(name text, unmatched bigint)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select s.name, s.unmatched + coalesce(sum(t.unmatched), 0)
    from _subscription s left join _subscription_tally t on t.name = s.name
    where s.definition ? 'signal' group by s.name
$$;
CREATE FUNCTION postrider._unsend(row_ids tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    delete from _outbox where ctid = any(array(
        select stale.row_id from _live l, lateral (
            select o.ctid as row_id from _outbox o
            where o.queue = l.queue and o.publish_at = _first_publish_at(l.available_at)
                and o.task_id = l.id
            for update skip locked
        ) stale
        where l.ctid = any(row_ids)));
    delete from _held where ctid = any(array(
        select stale.row_id from _live l, lateral (
            select h.ctid as row_id from _held h
            where (h.queue, h.kind, h.priority, h.tenant, h.worker, h.since, h.task_id) = (
                l.queue, l.kind, l.priority, coalesce(l.tenant, ''), coalesce((l.shard).worker, ''),
                l.available_at, l.id)
            for update skip locked
        ) stale
        where l.ctid = any(row_ids)));
end $$;
CREATE FUNCTION postrider._vacuum_holders(max_age interval) RETURNS SETOF json
    LANGUAGE sql STABLE
    AS $$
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
CREATE FUNCTION postrider._valid_traceparent(header text) RETURNS text
    LANGUAGE sql IMMUTABLE STRICT
    AS $_$
    select substring(
        lower(btrim(header, E' \t\r\n')) from '^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$')
$_$;
CREATE FUNCTION postrider._version_of(noun text, its_name text) RETURNS text
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    select md5(case noun
        when 'schedule' then
            (select definition::text || payload::text from _schedule where name = its_name)
        when 'subscription' then
            (select definition::text from _subscription
                where name = its_name and removed_at is null)
        when 'limit' then (select kinds::text from _gate where (scope, name) = (noun, its_name))
        when 'kind' then (select defaults::text from _gate where (scope, name) = (noun, its_name))
    end)
$$;
CREATE FUNCTION postrider._wait(task uuid, fence uuid, trace text, step_name text, step_number integer, signal_name text, moment timestamp with time zone, proposed_end timestamp with time zone, unfit_places bigint[]) RETURNS TABLE(last_attempt bigint, state text, result text, place bigint)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    ends_at timestamptz := coalesce(
        (select until from _step where task_id = task and name = step_name), proposed_end);
    step_type text := case when signal_name is null then 'sleep' else 'signal' end;
    received jsonb;
begin
    if _fence_step(task, fence, false) is null then
        return;
    end if;
    perform _expect_commit();
    if signal_name is not null then
        update _signal s set is_unfit = true where task_id = task and s.place = any(unfit_places);
        select s.place, s.payload into place, received from _signal s
        where task_id = task and name = signal_name and taken_by is null
            and s.place <> all(unfit_places) and sent_at <= ends_at
        order by s.place limit 1;
        update _signal s set taken_by = step_name, payload = null, is_unfit = false
        where task_id = task and s.place = _wait.place;
    end if;
    result := received;
    state := case
        when received is not null then 'succeeded'
        when moment < ends_at then 'waiting'
        when signal_name is null then 'succeeded'
        else 'timed_out'
    end;
    insert into _step (
        task_id, name, type, state, number, started_at, until, finished_at, result, bytes)
    values (
        task, step_name, step_type, state, step_number, clock_timestamp(), ends_at,
        case when state <> 'waiting' then clock_timestamp() end, received,
        coalesce(octet_length(result), 0))
    on conflict (task_id, name) do update set
        state = excluded.state, finished_at = excluded.finished_at, result = excluded.result,
        bytes = excluded.bytes;
    if state = 'waiting' then
        perform _suspend(
            task, fence, step_type || ':' || coalesce(signal_name, step_name), ends_at, trace);
    else
        last_attempt := _fence_step(task, fence, true);
    end if;
    return next;
end $$;
CREATE FUNCTION postrider._wait_class(wait interval) RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
    select round(ln(greatest(date_part('epoch', wait), 0.0001)) / ln(1.2::float8))::integer
$$;
CREATE FUNCTION postrider._wait_percentile(classes integer[], counts bigint[], share double precision) RETURNS double precision
    LANGUAGE sql IMMUTABLE
    AS $$
    select power(1.2::float8, min(class)) from (
        select class, sum(n) over (order by class) as so_far, sum(n) over () as total
        from unnest(classes, counts) h (class, n)
    ) h where so_far >= share * total
$$;
CREATE FUNCTION postrider._wake_at_commit() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    delete from _wake_up where ctid = new.ctid;
    if current_query() !~* '\m(prepare\s+transaction|set\s+constraints)\M' then
        perform pg_notify('postrider', new.subject);
    end if;
    return null;
end $$;
CREATE FUNCTION postrider._wake_horizon() RETURNS interval
    LANGUAGE sql IMMUTABLE
    AS $$
    select interval '2 seconds'
$$;
CREATE FUNCTION postrider._wake_in_order(keys text[]) RETURNS void
    LANGUAGE sql
    AS $$
    update _event_outbox set publish_at = clock_timestamp()
    where publish_at = 'infinity' and ctid = any(array(
        select (select ctid from _event_outbox where ordering_key = key order by place, is_repeat
            limit 1)
        from (select distinct unnest(keys)) k (key)))
$$;
CREATE FUNCTION postrider._wake_ready_sets(queue_name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    clocks double precision[] := _clocks(queue_name);
    batch constant integer := 20000;
begin
    if (select true from _notice where queue = queue_name limit 1) then
        with taken as (
            delete from _notice where ctid =
                any(array(select ctid from _notice where queue = queue_name limit batch))
            returning *
        )
        insert into _ready_set as s (
            queue, tenant, priority, kind, worker, is_ready, wake_at, touched_at, usage)
        select queue_name, n.tenant, n.priority, n.kind, n.worker, min(n.since) <= moment,
            case when min(n.since) > moment then min(n.since) end, moment,
            greatest(clocks[n.priority], (
                select max(usage) from _ready_set
                where (tenant, queue, priority) = (n.tenant, queue_name, n.priority)))
        from taken n group by n.tenant, n.priority, n.kind, n.worker
        on conflict (tenant, queue, priority, kind, worker) do update set
            is_ready = excluded.is_ready, usage = excluded.usage,
            wake_at = case when not excluded.is_ready then least(s.wake_at, excluded.wake_at) end
        where not s.is_ready;
    end if;
    update _ready_set set is_ready = true, wake_at = null, usage = greatest(usage, clocks[priority])
    where ctid = any(array(
        select ctid from _ready_set where queue = queue_name and wake_at <= moment limit batch));
end $$;
CREATE FUNCTION postrider._wake_relays(subject text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if current_setting('postrider.wakes_' || subject, true) = 'on'
        or not _try_lock_wake_up(subject)
    then
        return;
    end if;
    perform set_config('postrider.wakes_' || subject, 'on', true);
    if current_setting('max_prepared_transactions') = '0' then
        perform pg_notify('postrider', subject);
    else
        insert into _wake_up values (subject);
    end if;
end $$;
CREATE FUNCTION postrider._wake_workers(entered postrider._dispatch[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    sent integer := coalesce(nullif(current_setting('postrider.wake_ups', true), ''), '0');
    workers integer := 1;
    added integer;
begin
    if sent >= 100 then
        return;
    elsif cardinality(entered) > 1 then
        workers := greatest((select count(*) from _working()), 1);
    end if;
    insert into _outbox (publish_at, deliver_at, dispatch, task_id, queue)
    select moment, moment, dispatch, task_id, queue
    from (
        select *, row_number() over (partition by queue) as place from unnest(entered)
        where deliver_at < moment + _wake_horizon()
    ) numbered
    where place <= workers;
    get diagnostics added = row_count;
    if added > 0 then
        perform set_config('postrider.wake_ups', (sent + added)::text, true), _wake_relays('tasks');
    end if;
end $$;
CREATE FUNCTION postrider._wake_workflows(task_ids uuid[]) RETURNS uuid[]
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    row_ids tid[] := array(
        select ready.row_id from (select distinct unnest(task_ids)) t (id), lateral (
            select l.ctid as row_id from _live l
            where l.id = t.id and _is_waiting(l) and _is_wait_over(l.id, l.waiting_for)
            for update skip locked
        ) ready);
    woken uuid[];
    dispatches _dispatch[];
begin
    if row_ids = '{}' then
        return '{}';
    end if;
    perform _unsend(row_ids);
    with due as (
        update _live l
        set waiting_for = null, scheduled_at = moment, available_at = moment,
            dispatch = dispatch + 1
        where ctid = any(row_ids) returning id, _dispatch_of(l) as sent
    )
    select array_agg(id), array_agg(sent) into woken, dispatches from due;
    perform _send(dispatches);
    return woken;
end $$;
CREATE FUNCTION postrider._weight(tenant_name text) RETURNS SETOF double precision
    LANGUAGE sql STABLE
    AS $$
    select coalesce((select weight from _tenant where name = tenant_name), 1)
$$;
CREATE FUNCTION postrider._why_limited(l postrider._live) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
    g _gate;
    named text;
    tenant_name text := coalesce(l.tenant, '');
    running bigint;
    own_running bigint;
begin
    for g in select own.* from _limits_of(l.queue, array[l.kind]) k, _for_tenant(k, tenant_name) own
        order by own.paused_at, own.id
    loop
        named := format('the %s %s', g.scope, g.name);
        select count(*), count(*) filter (where p.tenant = tenant_name) into running, own_running
        from _permit p
        where p.gate_id = g.id
            and p.attempt_id = (select attempt_id from _live where id = p.task_id);
        if g.paused_at is not null then
            return format('since %s is paused', named);
        elsif _throttled_until(g.id) is not null then
            return format('since a throttled handler holds %s', named);
        elsif g.has_breaker
            and (select (breaker).state = 'open' from _gate_state where gate_id = g.id)
        then
            return format('since the breaker of %s is open', named);
        elsif own_running >= g.tenant_concurrency then
            return format('since its tenant runs %s at once, its limit in %s', own_running, named);
        elsif g.tenant_rate is not null and _next_start(g.id, tenant_name) > now() then
            return format('for its tenant''s rate in %s', named);
        elsif running >= g.concurrency then
            return format('since %s runs %s at once, which is its limit', named, running);
        elsif g.rate is not null
            and (select tokens + g.rate * date_part('epoch', now() - tokens_at) < 2
                from _gate_state where gate_id = g.id)
        then
            return format('for the rate of %s', named);
        end if;
    end loop;
    return null;
end $$;
CREATE FUNCTION postrider._why_waiting(task uuid) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    l _live;
    held_until timestamptz;
    kinds text[];
    first_priority integer;
begin
    select * into l from _live where id = task and attempt_id is null;
    if not found then
        return null;
    end if;
    held_until := (select max(until) from _tenant_holds(coalesce(l.tenant, ''), l.kind) until);
    kinds := array(select distinct unnest(w.kinds) from _working() w where l.queue = any(w.queues));
    first_priority := (
        select min((
            select min(priority) from _ready_set
            where queue = l.queue and kind = k.kind and is_ready))
        from unnest(kinds) k (kind));
    return coalesce(
        case
            when _is_waiting(l) then _describe_wait(l)
            when l.available_at > now() and l.attempt > l.forgiven
                then 'for its next attempt''s time'
            when l.available_at > now() then 'for its time'
            when l.awaits_turn then 'for an earlier task with its ordering key'
            when _may_run(l.follows) then 'for the earlier task of its debounced key'
            when (select paused_at is not null from _queue where name = l.queue)
                then 'since its queue is paused'
            when held_until = 'infinity' then 'since its tenant is paused'
            when held_until is not null then 'since a throttled handler holds its tenant'
        end,
        _why_limited(l),
        case
            when kinds = '{}' then 'since no worker serves its queue'
            when l.kind <> all(kinds) then 'since no worker on its queue has a handler for its kind'
            when (l.shard).worker is not null then format('for the worker %s', (l.shard).worker)
            when first_priority < l.priority
                then format('behind tasks of priority %s', first_priority)
            when not _is_ranked(l.tenant, l.priority) and not exists (select from _living_relays())
                then 'since no relay is running'
            when l.tenant is not null then 'for a free slot, and for its tenant''s turn'
            else 'for a free slot'
        end);
end $$;
CREATE FUNCTION postrider._wind_up(workflow uuid) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    undos _task_record[];
begin
    perform from _finished where id = workflow for update skip locked;
    if not found then
        return false;
    end if;
    perform _cancel_locked(_lock_awaited_children(array[workflow]));
    if _may_run(workflow) or exists (
        select from _step
        where task_id = workflow and state in ('waiting', 'cancelled') and _may_run(child_id))
    then
        return false;
    end if;
    with started as (
        update _step set undo_state = 'started', undo_id = _new_id()
        where task_id = workflow and undo_state = 'due' returning *
    )
    select array_agg(
        jsonb_populate_record(null::_task_record, undo || jsonb_build_object(
            'id', undo_id, 'ordering_key', _undo_key(workflow)))
        order by number desc)
    into undos from started;
    if undos is not null then
        perform from _insert_tasks(undos);
        update _live set is_awaited = true where id = any(array(select id from unnest(undos)));
    end if;
    return true;
end $$;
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
CREATE FUNCTION postrider._with_kind_defaults(fields jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
declare
    declared jsonb;
begin
    select defaults into declared from _gate where scope = 'kind' and name = fields ->> 'kind';
    if declared is not null then
        fields := declared || (fields - array(select jsonb_array_elements_text(fields -> 'unset')));
    end if;
    if fields ? 'on_dead' then
        fields['on_dead'] := _task_defaults()
            || jsonb_strip_nulls(jsonb_build_object('queue', fields -> 'queue'))
            || _kind_defaults(fields #>> '{on_dead,kind}') || (fields -> 'on_dead');
    end if;
    if fields ?| '{encrypt, on_dead}' then
        perform _refuse(_encryption_problem(fields));
    end if;
    return fields;
end $$;
CREATE FUNCTION postrider._within_limits(queue_name text, choices postrider._choice[], limited_kinds text[], kind_name text, room integer) RETURNS postrider._choice[]
    LANGUAGE plpgsql
    AS $$
declare
    has_tenant_limits boolean :=
        exists (select from _limits_of(queue_name, array[kind_name]) g where _limits_tenants(g));
    places bigint[] := '{}';
    turn record;
    allowed record;
    share integer;
begin
    for turn in
        select c.tenant, c.priority, array_agg(c.ordinality order by c.ordinality) as places
        from unnest(choices) with ordinality c where c.kind = kind_name
        group by c.tenant, c.priority order by min(c.ordinality)
    loop
        exit when room = 0;
        share := least(room, cardinality(turn.places));
        if has_tenant_limits then
            allowed := _tenant_allowance(queue_name, kind_name, turn.tenant, share);
            share := allowed.room;
            update _ready_set s set is_ready = false, wake_at = allowed.wake_at
            where share = 0 and (s.tenant, s.queue, s.priority, s.kind)
                = (turn.tenant, queue_name, turn.priority, kind_name);
        end if;
        places := places || turn.places[:share];
        room := room - share;
    end loop;
    return array(
        select choices[c.ordinality] from unnest(choices) with ordinality c
        where (c.kind = any(limited_kinds)) is not true or c.ordinality = any(places));
end $$;
CREATE FUNCTION postrider._without_lineage(fields jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $$
    select case when fields ?| '{parent_id, origin, follows}'
        then fields - '{parent_id, origin, follows}'::text[] else fields end
$$;
CREATE FUNCTION postrider._without_personal_fields(detail jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $$
    select detail || coalesce(
        (select jsonb_object_agg(field, '(erased)') from unnest(_personal_fields()) field
            where detail ? field),
        '{}')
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
        'name', name, 'host', host, 'address', host(address), 'version', version, 'kinds', kinds,
        'started_at', started_at, 'heartbeat_at', renewed_at, 'heartbeat_age_seconds',
        date_part('epoch', now() - renewed_at), 'problem', problem,
        'is_drained', drained_at is not null, 'state', case when renewed_at
            + lease <= now() then 'silent' when _is_blocked(host, address) then 'blocked'
            when drained_at is not null then 'drained' else 'working' end)
    from _worker order by name, started_at
$$;
CREATE FUNCTION postrider._workers_for(d postrider._definition) RETURNS text[]
    LANGUAGE sql STABLE
    AS $$
    select array(select distinct name from _working()
        where d.kind = any(kinds) and d.queue = any(queues) order by 1)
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
    where coalesce((select true from _live where id = n.task_id),
        (select erased_at is null from _finished where id = n.task_id))
    on conflict (task_id, attempt_id, slot) do update set at = excluded.at, text = excluded.text;
end $$;
CREATE FUNCTION postrider.cancel(id uuid DEFAULT NULL::uuid, kind text DEFAULT NULL::text, key text DEFAULT NULL::text, running boolean DEFAULT NULL::boolean) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    task record := _lock_pending(id, kind, key);
    row_ids tid[] := array[task.row_id];
    target uuid;
begin
    if task.state = 'running' and running then
        target := _find_task(id, kind, key);
        -- This waits for a handler that is committing.
        row_ids := array(
            select l.ctid from _live l where l.id = target and l.committed_at is null for update);
        if row_ids = '{}' then
            return 'finished';
        end if;
    elsif task.state <> 'pending' then
        return task.state;
    end if;
    perform _cancel_locked(row_ids);
    return 'cancelled';
end $$;
CREATE FUNCTION postrider.complete(attempt_id uuid, result jsonb DEFAULT NULL::jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    task uuid := (
        select b.task_ids[array_position(b.attempt_ids, attempt_id)] from _claim_batch b
        where attempt_id = any(b.attempt_ids) order by b.check_at desc limit 1);
begin
    perform _refuse(coalesce(
        case when attempt_id is null then 'attempt_id must be given' end,
        replace(_payload_problem(result), 'payload', 'result')));
    perform from _live l
    where l.id = task and l.attempt_id = complete.attempt_id and l.committed_at is null for update;
    if not found then
        raise sqlstate 'PR409' using message = format(
            'postrider: attempt %s is not running, so this transaction must not commit',
            attempt_id);
    end if;
    perform set_config('postrider.task_id', task::text, true),
        set_config('application_name', _transaction_tag(attempt_id), true);
    perform _commit(task, attempt_id, nullif(result, 'null'), null);
end $$;
CREATE FUNCTION postrider.enqueue(kind text, payload jsonb DEFAULT NULL::jsonb, queue text DEFAULT NULL::text, scheduled_at timestamp with time zone DEFAULT NULL::timestamp with time zone, key text DEFAULT NULL::text, max_attempts integer DEFAULT NULL::integer, expires_at timestamp with time zone DEFAULT NULL::timestamp with time zone, timeout interval DEFAULT NULL::interval, correlation_id text DEFAULT NULL::text, traceparent text DEFAULT NULL::text, backoff_base interval DEFAULT NULL::interval, backoff_cap interval DEFAULT NULL::interval, jitter double precision DEFAULT NULL::double precision, key_ttl interval DEFAULT NULL::interval, replace boolean DEFAULT NULL::boolean, on_dead text DEFAULT NULL::text, ordering_key text DEFAULT NULL::text, metadata jsonb DEFAULT NULL::jsonb, debounce interval DEFAULT NULL::interval, debounce_max interval DEFAULT NULL::interval, tenant text DEFAULT NULL::text, priority integer DEFAULT NULL::integer) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    id uuid := _new_id();
    fields jsonb := jsonb_strip_nulls(jsonb_build_object(
        'id', id, 'kind', kind, 'queue', queue, 'scheduled_at', scheduled_at, 'key', key,
        'max_attempts', max_attempts, 'expires_at', expires_at, 'timeout', timeout,
        'correlation_id', correlation_id, 'traceparent', _valid_traceparent(traceparent),
        'backoff_base', backoff_base, 'backoff_cap', backoff_cap, 'jitter', jitter,
        'key_ttl', key_ttl, 'replaces', replace, 'ordering_key', ordering_key,
        'debounce', debounce, 'debounce_max', debounce_max, 'tenant', tenant, 'priority', priority,
        'joins_trace', true, 'unset', '[]'::jsonb));
    answer record;
begin
    if on_dead is not null then
        fields['on_dead'] := jsonb_build_object('kind', on_dead);
    end if;
    -- These two keep their own nulls.
    answer := _enqueue_task(
        fields || jsonb_build_object('payload', coalesce(payload, '{}'), 'metadata', metadata));
    if answer.full_queue is not null then
        perform _refuse_full(answer.full_queue);
    end if;
    if answer.holder is not null and current_setting('postrider.duplicates', true) <> '' then
        -- Release 1's `postrider enqueue --file` counts them so.
        perform set_config(
            'postrider.duplicates', (current_setting('postrider.duplicates')::bigint + 1)::text,
            true);
    end if;
    return coalesce(answer.holder, id);
end $$;
CREATE FUNCTION postrider.erase(id uuid DEFAULT NULL::uuid, ids uuid[] DEFAULT NULL::uuid[], kind text DEFAULT NULL::text, queue text DEFAULT NULL::text, state text DEFAULT NULL::text, key text DEFAULT NULL::text, tenant text DEFAULT NULL::text, correlation_id text DEFAULT NULL::text, ordering_key text DEFAULT NULL::text, metadata jsonb DEFAULT NULL::jsonb, containing jsonb DEFAULT NULL::jsonb, reason text DEFAULT NULL::text, actor text DEFAULT NULL::text, OUT tasks bigint, OUT events bigint, OUT is_complete boolean) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET plan_cache_mode TO 'force_custom_plan'
    SET jit TO 'off'
    AS $$
declare
    chosen_ids uuid[] := case when id is null then ids else ids || id end;
    filter jsonb := jsonb_strip_nulls(jsonb_build_object(
        'id', case when cardinality(chosen_ids) > 100 then '"(over 100)"'
            else to_jsonb(chosen_ids) end,
        'kind', kind, 'queue', queue, 'state', state, 'key', key, 'tenant', tenant,
        'correlation_id', correlation_id, 'ordering_key', ordering_key, 'metadata', metadata))
        || case when containing is null then '{}' else jsonb_build_object('containing', containing)
        end;
begin
    if containing is not null
        and not has_column_privilege(_caller(), 'postrider.tasks', 'payload', 'select')
    then
        raise insufficient_privilege
            using message = 'postrider: containing needs a role that may read payloads';
    end if;
    -- So that a variable that is null or empty by mistake does not widen it to every task.
    perform _refuse(coalesce(
        case when filter - '{kind, queue, state}'::text[] = '{}' then 'erase needs an id, ids, '
            'a key, a tenant, a correlation_id, an ordering_key, metadata or containing' end,
        case when metadata = '{}' or containing in ('{}', '[]')
            then 'metadata and containing must not be empty' end,
        case when state not in ('pending', 'running', 'succeeded', 'skipped', 'cancelled', 'dead')
            then 'state must be pending, running, succeeded, skipped, cancelled or dead' end,
        case when greatest(octet_length(reason), octet_length(actor)) > 1000
            then 'reason and actor must be at most 1,000 bytes' end,
        _metadata_problem(metadata)));
    select * into tasks, events, is_complete
    from _erase_in_transaction(coalesce(actor, _caller()), reason, filter, array(
        select t.id from postrider.tasks t
        where t.erased_at is null and (chosen_ids is null or t.id = any(chosen_ids))
            and (erase.kind is null or t.kind = erase.kind)
            and (erase.queue is null or t.queue = erase.queue)
            and (erase.state is null or t.state = erase.state)
            and (erase.key is null or t.key = erase.key)
            and (erase.tenant is null or t.tenant = erase.tenant)
            and (erase.correlation_id is null or t.correlation_id = erase.correlation_id)
            and (erase.ordering_key is null or t.ordering_key = erase.ordering_key)
            and (erase.metadata is null or t.metadata @> erase.metadata)
            and (containing is null or t.payload @> containing)
        order by t.id));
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
    total integer := case when jsonb_typeof(payloads) = 'array'
        then jsonb_array_length(payloads) end;
    shared jsonb := jsonb_strip_nulls(jsonb_build_object(
        'queue', queue, 'max_attempts', max_attempts, 'timeout', timeout,
        'correlation_id', correlation_id, 'unset', '[]'::jsonb));
    shard_ids uuid[];
    full_queue text;
begin
    if (total <= 100000) is not true then
        perform _refuse('payloads must be a JSON array of at most 100,000 elements');
    end if;
    shard_ids := array(select _new_id() from generate_series(1, total));
    select answer.full_queue into full_queue from _enqueue_tasks((
        select jsonb_agg(shared || jsonb_build_object(
            'id', shard_ids[index], 'kind', kind, 'payload', payload,
            'shard', jsonb_build_object('run_id', run_id, 'number', index - 1, 'total', total)))
        from jsonb_array_elements(payloads) with ordinality p (payload, index))) answer;
    if full_queue is not null then
        perform _refuse_full(full_queue);
    end if;
    perform _open_fan_out(run_id, shard_ids, shared || jsonb_build_object(
        'kind', then_kind, 'payload', coalesce(then_payload, '{}')));
    return run_id;
end $$;
CREATE FUNCTION postrider.outcome(id uuid DEFAULT NULL::uuid, kind text DEFAULT NULL::text, key text DEFAULT NULL::text) RETURNS TABLE(id uuid, kind text, queue text, key text, tenant text, state text, attempt integer, waiting_for text, progress_done numeric, progress_total numeric, result jsonb, error text, error_code text, created_at timestamp with time zone, finished_at timestamp with time zone)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $_$
    select * from _outcome_of(_find_task($1, $2, $3))
$_$;
CREATE FUNCTION postrider.publish(topic text, payload jsonb DEFAULT NULL::jsonb, ordering_key text DEFAULT NULL::text, require_route boolean DEFAULT NULL::boolean, exchange text DEFAULT NULL::text, routing_key text DEFAULT NULL::text, source text DEFAULT NULL::text, correlation_id text DEFAULT NULL::text, traceparent text DEFAULT NULL::text) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    id uuid := _new_id();
begin
    perform _publish_event(
        jsonb_build_object(
            'id', id, 'topic', topic, 'requires_route', require_route, 'exchange', exchange,
            'routing_key', routing_key, 'source', source, 'correlation_id', correlation_id,
            'traceparent', _valid_traceparent(traceparent)),
        ordering_key, coalesce(payload, '{}'));
    return id;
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
    elsif (select _is_waiting(l) from _live l where ctid = target.row_id) then
        -- Only its handler says how long a workflow waits.
        return 'running';
    end if;
    perform _reschedule_locked(array[target.row_id], scheduled_at);
    return 'rescheduled';
end $$;
CREATE FUNCTION postrider.signal(id uuid DEFAULT NULL::uuid, kind text DEFAULT NULL::text, key text DEFAULT NULL::text, name text DEFAULT NULL::text, payload jsonb DEFAULT NULL::jsonb, signal_id text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'postrider', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    task uuid := _find_task(id, kind, key);
    answer text;
begin
    perform _refuse(coalesce(
        _name_problem('a signal''s name', name), _payload_problem(payload),
        case when octet_length(signal_id) not between 1 and 512
            then 'signal_id must be 1 to 512 bytes' end));
    if payload not in ('null', '{}') and _envelope_of(payload) is null
        and (select _envelope_of(l.payload) is not null or _kind_defaults(l.kind) ? 'encrypt'
            from _live l where l.id = task)
    then
        perform _refuse('the task is encrypted, so a signal''s payload must be too');
    end if;
    answer := _send_signal(task, name, coalesce(payload, 'null'), signal_id);
    if answer = 'full' then
        perform _refuse(
            'the task has 1,000 signals that it has not waited for, which is the limit');
    end if;
    -- A key can outlast the task that held it.
    return case when answer = 'not_found' and id is null and task is not null then 'finished'
        else answer end;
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
COMMENT ON TABLE postrider._attempt IS 'Attempts that ended without success. A success is kept in _finished.';
CREATE TABLE postrider._blocked_host (
    host text NOT NULL,
    network inet,
    blocked_at timestamp with time zone NOT NULL
);
COMMENT ON TABLE postrider._blocked_host IS 'Hosts and networks whose workers may start no task.';
CREATE TABLE postrider._cancel_request (
    worker_id uuid NOT NULL,
    attempt_id uuid NOT NULL,
    task_id uuid NOT NULL,
    queue text,
    heard_at timestamp with time zone
);
COMMENT ON TABLE postrider._cancel_request IS 'Cancelled attempts whose handler may not have stopped yet.';
CREATE TABLE postrider._claim_search (
    only_row boolean DEFAULT true NOT NULL,
    starts_at timestamp with time zone,
    from_id uuid NOT NULL,
    last_id uuid NOT NULL,
    CONSTRAINT one_row CHECK (only_row)
);
COMMENT ON TABLE postrider._claim_search IS 'Tasks among which the rescuer has yet to find older claims.';
CREATE TABLE postrider._debounce (
    kind text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    task_id uuid,
    follows uuid,
    deadline timestamp with time zone,
    prune_at timestamp with time zone NOT NULL
)
WITH (fillfactor='50');
COMMENT ON TABLE postrider._debounce IS 'The latest task of each debounced key.';
CREATE TABLE postrider._declaration (
    scope text NOT NULL,
    name text NOT NULL,
    fingerprint bytea NOT NULL,
    first_seen_at timestamp with time zone NOT NULL
);
COMMENT ON TABLE postrider._declaration IS 'The versions of schedules, subscriptions and kinds that code has declared.';
CREATE TABLE postrider._erasure_batch (
    erasure_id bigint NOT NULL,
    due_at timestamp with time zone NOT NULL,
    task_ids uuid[] NOT NULL
);
ALTER TABLE ONLY postrider._erasure_batch REPLICA IDENTITY FULL;
COMMENT ON TABLE postrider._erasure_batch IS 'The tasks that an erasure has yet to take.';
CREATE TABLE postrider._erasure_recheck (
    due_at timestamp with time zone NOT NULL,
    task_ids uuid[] NOT NULL
);
ALTER TABLE ONLY postrider._erasure_recheck REPLICA IDENTITY FULL;
COMMENT ON TABLE postrider._erasure_recheck IS 'Erased tasks for which a log line or a signal may still have been on its way.';
CREATE TABLE postrider._event_log (
    published_at timestamp with time zone NOT NULL,
    place bigint,
    bytes integer NOT NULL,
    was_routed boolean NOT NULL,
    ordering_key text COLLATE pg_catalog."C",
    event postrider._event NOT NULL,
    payload jsonb NOT NULL,
    task_id uuid
);
ALTER TABLE ONLY postrider._event_log REPLICA IDENTITY FULL;
COMMENT ON TABLE postrider._event_log IS 'Published events, kept so that they can be sent again.';
CREATE TABLE postrider._event_loss (
    only_row boolean DEFAULT true NOT NULL,
    noticed_at timestamp with time zone NOT NULL,
    resume_at timestamp with time zone,
    resend_after timestamp with time zone,
    CONSTRAINT one_row CHECK (only_row)
);
COMMENT ON TABLE postrider._event_loss IS 'A row means that RabbitMQ lost its data, and events were not sent again.';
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
    origin postrider._origin,
    metadata jsonb,
    tenant text,
    priority smallint DEFAULT 3 NOT NULL,
    has_steps boolean DEFAULT false NOT NULL,
    is_awaited boolean DEFAULT false NOT NULL,
    first_scheduled_at timestamp with time zone,
    erased_at timestamp with time zone
);
COMMENT ON TABLE postrider._finished IS 'Tasks in a final state, until they are pruned. Dead tasks stay.';
CREATE TABLE postrider._full_queue (
    name text NOT NULL
);
COMMENT ON TABLE postrider._full_queue IS 'Queues whose backlog is at its cap.';
CREATE TABLE postrider._gate_hold (
    gate_id integer NOT NULL,
    until timestamp with time zone NOT NULL
);
COMMENT ON TABLE postrider._gate_hold IS 'Until when a throttled handler has stopped a limit.';
ALTER TABLE postrider._gate ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME postrider._gate_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE postrider._held (
    queue text NOT NULL,
    kind text NOT NULL,
    since timestamp with time zone NOT NULL,
    task_id uuid NOT NULL,
    dispatch bigint NOT NULL,
    worker text NOT NULL,
    priority smallint NOT NULL,
    tenant text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_delay='1', vacuum_truncate='false');
COMMENT ON TABLE postrider._held IS 'The entries of ready sets: tasks that wait in PostgreSQL until a worker chooses them.';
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
COMMENT ON TABLE postrider._history IS 'Throughput and waits in slots of time, for the console''s charts.';
CREATE TABLE postrider._history_mark (
    only_row boolean DEFAULT true NOT NULL,
    recorded_until timestamp with time zone NOT NULL,
    CONSTRAINT one_row CHECK (only_row)
);
COMMENT ON TABLE postrider._history_mark IS 'One row: until when _history is complete.';
CREATE TABLE postrider._key (
    kind text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    task_id uuid NOT NULL,
    expires_at timestamp with time zone
);
COMMENT ON TABLE postrider._key IS 'Which task holds each key, and until when.';
CREATE TABLE postrider._migration (
    version integer NOT NULL,
    applied_at timestamp with time zone NOT NULL
);
COMMENT ON TABLE postrider._migration IS 'The migrations that have been applied.';
CREATE TABLE postrider._notice (
    since timestamp with time zone NOT NULL,
    priority smallint NOT NULL,
    queue text NOT NULL,
    tenant text NOT NULL,
    kind text NOT NULL,
    worker text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate='false');
ALTER TABLE ONLY postrider._notice REPLICA IDENTITY FULL;
COMMENT ON TABLE postrider._notice IS 'Ready sets that have gained entries, until a sync marks them ready.';
CREATE TABLE postrider._permit (
    gate_id integer NOT NULL,
    attempt_id uuid NOT NULL,
    task_id uuid NOT NULL,
    tenant text
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate='false');
COMMENT ON TABLE postrider._permit IS 'Semaphore permits of limits. Each is in use while its attempt runs.';
CREATE TABLE postrider._preview (
    as_of timestamp with time zone NOT NULL,
    task_ids uuid[]
);
COMMENT ON TABLE postrider._preview IS 'The tasks that the API''s recent dry runs have shown.';
CREATE TABLE postrider._prune_mark (
    rule text NOT NULL,
    pruned_until timestamp with time zone NOT NULL,
    used_at timestamp with time zone NOT NULL
)
WITH (fillfactor='10');
COMMENT ON TABLE postrider._prune_mark IS 'How far the pruning pass of each retention has come.';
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
    has_own_bundle boolean DEFAULT false NOT NULL,
    shortest_first boolean DEFAULT false NOT NULL,
    CONSTRAINT bundle_fits_a_ticket CHECK (((bundle >= 1) AND (bundle <= 1000))),
    CONSTRAINT max_backlog_is_positive CHECK ((max_backlog > 0)),
    CONSTRAINT worker_concurrency_is_bounded CHECK (((worker_concurrency >= 1) AND (worker_concurrency <= 100000)))
);
COMMENT ON TABLE postrider._queue IS 'Each queue''s settings, and how far the reconciler''s markers have come.';
CREATE TABLE postrider._queue_clock (
    queue text NOT NULL,
    clocks double precision[] NOT NULL
)
WITH (fillfactor='10');
COMMENT ON TABLE postrider._queue_clock IS 'For each priority of a queue, the usage at which a tenant that was idle starts.';
CREATE TABLE postrider._ready_set (
    usage double precision NOT NULL,
    estimate double precision,
    wake_at timestamp with time zone,
    touched_at timestamp with time zone NOT NULL,
    priority smallint NOT NULL,
    is_ready boolean NOT NULL,
    queue text NOT NULL,
    tenant text NOT NULL,
    kind text NOT NULL,
    worker text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate='false');
COMMENT ON TABLE postrider._ready_set IS 'Each ready set''s state, and how much run time its tenant has had.';
CREATE TABLE postrider._replay_task (
    replay_id bigint NOT NULL,
    place bigint NOT NULL,
    task_id uuid NOT NULL,
    died_before timestamp with time zone
);
COMMENT ON TABLE postrider._replay_task IS 'The tasks that a replay has yet to take, in order.';
CREATE TABLE postrider._request (
    id text NOT NULL,
    at timestamp with time zone NOT NULL
);
COMMENT ON TABLE postrider._request IS 'The idempotency keys of the changes that the API has lately made.';
CREATE TABLE postrider._run_news (
    id bigint NOT NULL,
    run_id uuid NOT NULL,
    succeeded integer DEFAULT 0 NOT NULL,
    dead integer DEFAULT 0 NOT NULL,
    cancelled integer DEFAULT 0 NOT NULL,
    cancels boolean DEFAULT false NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate='false');
COMMENT ON TABLE postrider._run_news IS 'Changes to runs'' counts, which a relay adds up.';
ALTER TABLE postrider._run_news ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME postrider._run_news_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE postrider._run_time (
    queue text NOT NULL,
    kind text NOT NULL,
    seconds double precision NOT NULL
)
WITH (fillfactor='30');
COMMENT ON TABLE postrider._run_time IS 'How long the tasks of a kind have run lately, if they came from ready sets.';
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
COMMENT ON TABLE postrider._schedule IS 'Schedules, each with its next instant.';
CREATE TABLE postrider._schedule_outcome (
    schedule text NOT NULL,
    ended_at timestamp with time zone NOT NULL,
    succeeded_at timestamp with time zone,
    window_start timestamp with time zone,
    window_end timestamp with time zone
)
WITH (fillfactor='50');
COMMENT ON TABLE postrider._schedule_outcome IS 'When each schedule''s last run ended, and its last success.';
CREATE TABLE postrider._setting (
    only_row boolean DEFAULT true NOT NULL,
    namespace text NOT NULL,
    CONSTRAINT namespace_is_a_name CHECK ((namespace ~ '^[A-Za-z0-9_-]{1,63}$'::text)),
    CONSTRAINT one_row CHECK (only_row)
);
COMMENT ON TABLE postrider._setting IS 'One row: the namespace that sets this database apart in RabbitMQ.';
CREATE TABLE postrider._shipment (
    arrives_at timestamp with time zone NOT NULL,
    queue text NOT NULL,
    task_ids uuid[] NOT NULL,
    dispatches bigint[] NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate='false');
ALTER TABLE ONLY postrider._shipment ALTER COLUMN task_ids SET STORAGE EXTERNAL;
ALTER TABLE ONLY postrider._shipment REPLICA IDENTITY FULL;
COMMENT ON TABLE postrider._shipment IS 'The reconciler''s ledger: one row for each batch of confirmed tickets.';
CREATE TABLE postrider._signal (
    task_id uuid NOT NULL,
    place bigint NOT NULL,
    sent_at timestamp with time zone NOT NULL,
    is_unfit boolean DEFAULT false NOT NULL,
    name text NOT NULL,
    signal_id text,
    taken_by text,
    payload jsonb
);
COMMENT ON TABLE postrider._signal IS 'The signals that tasks have been sent, whether a wait has taken them or not.';
ALTER TABLE postrider._signal ALTER COLUMN place ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME postrider._signal_place_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE postrider._step (
    task_id uuid NOT NULL,
    started_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone,
    until timestamp with time zone,
    number integer NOT NULL,
    times_undone integer DEFAULT 0 NOT NULL,
    bytes integer DEFAULT 0 NOT NULL,
    child_id uuid,
    undo_id uuid,
    name text NOT NULL,
    type text NOT NULL,
    state text NOT NULL,
    undo_state text,
    error_code text,
    error text,
    undo jsonb,
    result jsonb
)
WITH (fillfactor='80');
COMMENT ON TABLE postrider._step IS 'The history of workflows: steps, waits, children, undos and checkpoints.';
CREATE TABLE postrider._subscription_tally (
    name text NOT NULL,
    received integer NOT NULL,
    duplicates integer NOT NULL,
    without_id integer NOT NULL,
    parked integer NOT NULL,
    unmatched integer NOT NULL,
    received_at timestamp with time zone NOT NULL
);
ALTER TABLE ONLY postrider._subscription_tally REPLICA IDENTITY FULL;
COMMENT ON TABLE postrider._subscription_tally IS 'The counts of received batches, until a relay adds them to their subscription''s.';
CREATE TABLE postrider._task_action (
    task_id uuid NOT NULL,
    action_id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    old_payload jsonb
);
COMMENT ON TABLE postrider._task_action IS 'Which tasks an action changed.';
CREATE TABLE postrider._tenant (
    name text NOT NULL,
    weight double precision DEFAULT 1 NOT NULL,
    paused_at timestamp with time zone,
    CONSTRAINT weight_is_bounded CHECK (((weight >= (0.001)::double precision) AND (weight <= (1000000)::double precision)))
);
COMMENT ON TABLE postrider._tenant IS 'The tenants that an operator has given a weight or paused.';
CREATE TABLE postrider._tenant_bucket (
    gate_id integer NOT NULL,
    tenant text NOT NULL,
    next_at timestamp with time zone NOT NULL
)
WITH (fillfactor='50');
COMMENT ON TABLE postrider._tenant_bucket IS 'Where each tenant stands under a limit''s rate for tenants.';
CREATE TABLE postrider._tenant_hold (
    tenant text NOT NULL,
    kind text NOT NULL,
    until timestamp with time zone NOT NULL
);
COMMENT ON TABLE postrider._tenant_hold IS 'Until when a throttled handler has stopped a tenant''s tasks of a kind.';
CREATE TABLE postrider._turn (
    task_id uuid NOT NULL,
    place bigint,
    ordering_key text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_cost_delay='1', vacuum_truncate='false');
COMMENT ON TABLE postrider._turn IS 'The unfinished tasks of each ordering key, in commit order.';
CREATE SEQUENCE postrider._turn_place
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE UNLOGGED TABLE postrider._wake_up (
    subject text NOT NULL
);
COMMENT ON TABLE postrider._wake_up IS 'Wake-ups that wait for their transaction to end. It stays empty.';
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
        CASE
            WHEN (_live.committed_at IS NOT NULL) THEN 'succeeded'::text
            ELSE NULL::text
        END AS outcome,
    NULL::text AS error_code,
    NULL::text AS error,
        CASE
            WHEN (_live.committed_at IS NOT NULL) THEN substr(_live.attempt_trace, 4, 32)
            ELSE NULL::text
        END AS trace_id,
    _live.available_at,
    _live.started_at,
    _live.committed_at AS finished_at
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
CREATE VIEW postrider.steps AS
 SELECT _step.task_id,
    _step.name,
    _step.number,
    _step.type,
    _step.state,
    _step.result,
    _step.error_code,
    _step.error,
    _step.started_at,
    _step.until,
    _step.finished_at,
    _step.child_id,
    _step.undo_id
   FROM postrider._step
  WHERE (_step.type <> 'checkpoint'::text);
CREATE TABLE postrider.stock (
    item text,
    available integer
);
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
    (branches.origin).id AS event_id,
    branches.metadata,
    branches.tenant,
    (branches.priority)::integer AS priority,
    branches.waiting_for,
    branches.erased_at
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
            _live.origin,
            _live.metadata,
            _live.tenant,
            _live.priority,
                CASE
                    WHEN (_live.available_at > statement_timestamp()) THEN _live.waiting_for
                    ELSE NULL::text
                END AS waiting_for,
            NULL::timestamp with time zone AS erased_at
           FROM postrider._live
        UNION ALL
         SELECT ((_live.attempt_id IS NOT NULL) AND (_live.committed_at IS NULL)),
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
            _live.origin,
            _live.metadata,
            _live.tenant,
            _live.priority,
            NULL::text,
            NULL::timestamp with time zone
           FROM postrider._live
        UNION ALL
         SELECT (_live.committed_at IS NOT NULL),
            'succeeded'::text,
            _live.result,
            _live.committed_at,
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
            _live.origin,
            _live.metadata,
            _live.tenant,
            _live.priority,
            NULL::text,
            NULL::timestamp with time zone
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
            _finished.origin,
            _finished.metadata,
            _finished.tenant,
            _finished.priority,
            NULL::text,
            _finished.erased_at
           FROM postrider._finished) branches
  WHERE branches.applies;
INSERT INTO postrider._action OVERRIDING SYSTEM VALUE VALUES
	(1, '2027-01-02 18:36:11.438675+00', NULL, 'operator', 'postrider', 'subscriptions add', '{"kind": "invoice", "topics": ["format-2.paid"], "subscription": "billing"}', NULL),
	(2, '2027-01-02 18:36:13.291955+00', 2, 'operator', 'postrider', 'dead replay', '{"limit": 4, "trial": 2}', NULL),
	(3, '2027-01-02 18:36:13.462545+00', NULL, 'operator', 'postrider', 'queues set', '{"queue": "default", "bundle": 3}', NULL),
	(4, '2027-01-02 18:36:13.885116+00', NULL, 'operator', 'postrider', 'schedules add', '{"cron": "@daily", "kind": "shard", "schedule": "nightly"}', NULL),
	(5, '2027-01-02 18:36:14.069099+00', NULL, 'operator', 'postrider', 'schedules run', '{"schedule": "nightly"}', NULL),
	(6, '2027-01-02 18:36:14.242138+00', NULL, 'operator', 'postrider', 'limits set', '{"rate": 50.0, "kinds": ["shard", "plain"], "limit": "provider"}', NULL),
	(7, '2027-01-02 18:36:14.750451+00', NULL, 'operator', 'postrider', 'queues pause', '{"queue": "paused"}', NULL),
	(8, '2027-01-02 18:36:14.937913+00', NULL, 'operator', 'postrider', 'tenants set', '{"tenant": "acme", "weight": 3.0}', NULL),
	(9, '2027-01-02 18:36:15.100136+00', NULL, 'operator', 'postrider', 'kinds set', '{"kind": "card.charge", "more_defaults": {"queue": "ranked", "encrypt": "data"}, "tenant_concurrency": 2}', NULL),
	(10, '2027-01-02 18:36:15.810437+00', 1, 'operator', 'postrider', 'tasks erase', '{"tenant": "(erased)"}', NULL);
INSERT INTO postrider._attempt VALUES
	('01a2d7b0-193e-734b-8986-a61bf10e11c9', '01a2d7b0-17bc-74d4-b34b-f0470dfb39d6', '2027-01-02 18:36:11.580467+00', '2027-01-02 18:36:11.978637+00', '2027-01-02 18:36:12.290698+00', '2027-01-02 18:36:11.580467+00', 1, 'snoozed', 'order.fulfil', 'default', 'workflow-worker', NULL, NULL, NULL),
	('01a2d7b0-193e-734b-8986-a619e86c4548', '01a2d7b0-17ae-71a9-898c-602bc53078b2', '2027-01-02 18:36:11.573045+00', '2027-01-02 18:36:11.978637+00', '2027-01-02 18:36:12.30532+00', '2027-01-02 18:36:11.573045+00', 1, 'snoozed', 'order.fulfil', 'default', 'workflow-worker', NULL, NULL, NULL),
	('01a2d7b0-193e-734b-8986-a61ac31f7f1e', '01a2d7b0-17bb-78f1-8e8d-744cc6c574d5', '2027-01-02 18:36:11.579822+00', '2027-01-02 18:36:11.978637+00', '2027-01-02 18:36:12.320599+00', '2027-01-02 18:36:11.579822+00', 1, 'snoozed', 'order.fulfil', 'default', 'workflow-worker', NULL, NULL, NULL),
	('01a2d7b0-1af8-7113-a351-ef25dfd9c8ec', '01a2d7b0-17ae-71a9-898c-602bc53078b2', '2027-01-02 18:36:12.387921+00', '2027-01-02 18:36:12.410897+00', '2027-01-02 18:36:12.426439+00', '2027-01-02 18:36:12.387921+00', 1, 'snoozed', 'order.fulfil', 'default', 'workflow-worker', NULL, NULL, NULL),
	('01a2d7b0-1c9a-71da-911c-f8b971d49226', '01a2d7b0-1bc9-7d60-98e1-eb4f279147be', '2027-01-02 18:36:12.617977+00', '2027-01-02 18:36:12.827296+00', '2027-01-02 18:36:12.95695+00', '2027-01-02 18:36:12.617977+00', 1, 'dead', 'doomed', 'default', 'worker', 'exit_65', 'the program ended with exit status: 65', NULL),
	('01a2d7b0-1c9a-71da-911c-f8ba8948f1af', '01a2d7b0-1bca-70c0-ba48-b9b1d5937755', '2027-01-02 18:36:12.618185+00', '2027-01-02 18:36:12.827296+00', '2027-01-02 18:36:12.961997+00', '2027-01-02 18:36:12.618185+00', 1, 'dead', 'doomed', 'default', 'worker', 'exit_65', 'the program ended with exit status: 65', NULL),
	('01a2d7b0-1c9a-71da-911c-f8bb96f5b1b4', '01a2d7b0-1bca-740c-bbe4-67dc2d355a1f', '2027-01-02 18:36:12.61839+00', '2027-01-02 18:36:12.827296+00', '2027-01-02 18:36:12.962019+00', '2027-01-02 18:36:12.61839+00', 1, 'dead', 'doomed', 'default', 'worker', 'exit_65', 'the program ended with exit status: 65', NULL),
	('01a2d7b0-1c9a-71da-911c-f8b8dff72fdd', '01a2d7b0-1bc9-798d-be85-d7706b373594', '2027-01-02 18:36:12.617743+00', '2027-01-02 18:36:12.827296+00', '2027-01-02 18:36:12.962026+00', '2027-01-02 18:36:12.617743+00', 1, 'dead', 'doomed', 'default', 'worker', 'exit_65', 'the program ended with exit status: 65', NULL),
	('01a2d7b0-1c9a-71da-911c-f8bcfdf692a6', '01a2d7b0-1bca-787a-a4c7-75fe6aee77c1', '2027-01-02 18:36:12.618635+00', '2027-01-02 18:36:12.827296+00', '2027-01-02 18:36:12.962033+00', '2027-01-02 18:36:12.618635+00', 1, 'retried', 'flaky', 'default', 'worker', 'exit_1', 'the program ended with exit status: 1', NULL),
	('01a2d7b0-1c9a-71da-911c-f8b7efc2454b', '01a2d7b0-1bc9-752f-a7b9-4be190bc7dd9', '2027-01-02 18:36:12.61752+00', '2027-01-02 18:36:12.827296+00', '2027-01-02 18:36:12.96204+00', '2027-01-02 18:36:12.61752+00', 1, 'dead', 'doomed', 'default', 'worker', 'exit_65', 'the program ended with exit status: 65', NULL);
INSERT INTO postrider._claim_batch VALUES
	('2027-01-02 18:36:13.825203+00', '01a2d7b0-1c15-7699-b495-2e2b608defc6', '{01a2d7b0-1bb9-7d53-9dd6-940f60d7dfa3}', '{01a2d7b0-1c98-717c-bc7a-cd1d209f1110}'),
	('2027-01-02 18:36:13.827296+00', '01a2d7b0-1c15-7699-b495-2e2b608defc6', '{01a2d7b0-1bc9-752f-a7b9-4be190bc7dd9,01a2d7b0-1bc9-798d-be85-d7706b373594,01a2d7b0-1bc9-7d60-98e1-eb4f279147be,01a2d7b0-1bca-70c0-ba48-b9b1d5937755,01a2d7b0-1bca-740c-bbe4-67dc2d355a1f,01a2d7b0-1bca-787a-a4c7-75fe6aee77c1,01a2d7b0-1bca-7c5a-a3bc-0499607495ce}', '{01a2d7b0-1c9a-71da-911c-f8b7efc2454b,01a2d7b0-1c9a-71da-911c-f8b8dff72fdd,01a2d7b0-1c9a-71da-911c-f8b971d49226,01a2d7b0-1c9a-71da-911c-f8ba8948f1af,01a2d7b0-1c9a-71da-911c-f8bb96f5b1b4,01a2d7b0-1c9a-71da-911c-f8bcfdf692a6,01a2d7b0-1c9a-71da-911c-f8bd4380a0d7}'),
	('2027-01-02 18:36:13.835301+00', '01a2d7b0-1c15-7699-b495-2e2b608defc6', '{01a2d7b0-1c8b-7774-94d9-d78d83b4089e}', '{01a2d7b0-1ca1-71cf-947d-64b9a940d672}');
INSERT INTO postrider._debounce VALUES
	('doc.index', '7', '01a2d7b0-287d-7e62-9817-08946b45f12e', NULL, NULL, '2027-01-02 19:36:15.867813+00');
INSERT INTO postrider._erasure_recheck VALUES
	('2027-01-02 18:36:25.835043+00', '{01a2d7b0-278b-721f-8002-f461426083bc}');
INSERT INTO postrider._event_log VALUES
	('2027-01-02 18:36:12.80683+00', NULL, 2, true, NULL, '(01a2d7b0-1bcf-7960-b9be-49dfb9b13acb,"2027-01-02 18:36:12.624807+00",f,format-2.paid,,,,,,)', '{}', NULL),
	('2027-01-02 18:36:13.552113+00', 3, 7, true, 'account', '(01a2d7b0-1f64-70c4-bf34-5a28d5cdb18e,"2027-01-02 18:36:13.542058+00",f,format-2.paid,,sample,,,,)', '[19.90]', NULL);
INSERT INTO postrider._event_outbox VALUES
	('2027-01-02 18:36:14.787789+00', 4, 0, 2, false, 'account', NULL, '(01a2d7b0-2441-7c87-8f05-82fd1c306415,"2027-01-02 18:36:14.787789+00",f,format-2.paid,,,,,,)', '{}', NULL);
INSERT INTO postrider._finished VALUES
	('01a2d7b0-1b00-705c-886a-603e7849c935', '2027-01-02 18:36:12.423598+00', '2027-01-02 18:36:12.423598+00', '2027-01-02 18:36:12.423598+00', NULL, '2027-01-02 18:36:12.438293+00', '2027-01-02 18:36:12.442108+00', 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 1, '01a2d7b0-1b13-75f1-8f4c-51f8873874a3', '01a2d7b0-17ae-71a9-898c-602bc53078b2', 'succeeded', 'label.print', 'default', NULL, 'workflow-worker', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"parcel": 1}', '"label 1"', NULL, NULL, NULL, 'acme', 3, false, true, NULL, NULL),
	('01a2d7b0-17ae-71a9-898c-602bc53078b2', '2027-01-02 18:36:11.573045+00', '2027-01-02 18:36:12.446932+00', '2027-01-02 18:36:12.446932+00', NULL, '2027-01-02 18:36:12.46055+00', '2027-01-02 18:36:12.465049+00', 5, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 1, '01a2d7b0-1b29-72ce-96f9-1f0cf9e5d5e9', NULL, 'succeeded', 'order.fulfil', 'default', '41', 'workflow-worker', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"item": "lamp"}', '"label 1"', NULL, NULL, NULL, 'acme', 3, true, false, '2027-01-02 18:36:11.573045+00', NULL),
	('01a2d7b0-1bc2-710e-9bcb-c5042167aac4', '2027-01-02 18:36:12.610221+00', '2099-01-01 00:00:00+00', '2099-01-01 00:00:00+00', NULL, NULL, '2027-01-02 18:36:12.615272+00', 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, NULL, NULL, 'cancelled', 'plain', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-1bc8-7e6a-83bd-76d5ba22b0f8', '2027-01-02 18:36:12.617058+00', '2027-01-02 18:36:12.617058+00', '2027-01-02 18:36:12.617058+00', '2027-01-02 18:36:12.599739+00', NULL, '2027-01-02 18:36:12.828877+00', 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, NULL, NULL, 'skipped', 'plain', 'default', NULL, NULL, NULL, NULL, NULL, NULL, 'expired', 'the task expired before it could start', NULL, NULL, '{}', NULL, NULL, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-1bb9-7d53-9dd6-940f60d7dfa3', '2027-01-02 18:36:12.60818+00', '2027-01-02 18:36:12.60818+00', '2027-01-02 18:36:12.60818+00', NULL, '2027-01-02 18:36:12.825203+00', '2027-01-02 18:36:12.840431+00', 1, '00:00:01', '01:00:00', '00:05:00', '99 years', 0.5, 25, 1, '01a2d7b0-1c98-717c-bc7a-cd1d209f1110', NULL, 'succeeded', 'plain', 'default', 'done', 'worker', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"cents": 19.90}', NULL, NULL, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-1c8b-7774-94d9-d78d83b4089e', '2027-01-02 18:36:12.814332+00', '2027-01-02 18:36:12.814332+00', '2027-01-02 18:36:12.814332+00', NULL, '2027-01-02 18:36:12.835301+00', '2027-01-02 18:36:12.851063+00', 1, '00:00:01', '01:00:00', '00:05:00', '168:00:00', 0.5, 25, 1, '01a2d7b0-1ca1-71cf-947d-64b9a940d672', NULL, 'succeeded', 'invoice', 'default', 'billing/01a2d7b0-1bcf-7960-b9be-49dfb9b13acb', 'worker', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL, '(billing,01a2d7b0-1bcf-7960-b9be-49dfb9b13acb,format-2.paid,/postrider/format-2)', NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-1bca-70c0-ba48-b9b1d5937755', '2027-01-02 18:36:12.618185+00', '2027-01-02 18:36:12.618185+00', '2027-01-02 18:36:12.618185+00', NULL, '2027-01-02 18:36:12.827296+00', '2027-01-02 18:36:12.962852+00', 1, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 1, '01a2d7b0-1c9a-71da-911c-f8ba8948f1af', NULL, 'dead', 'doomed', 'default', '4', 'worker', NULL, NULL, NULL, NULL, 'exit_65', 'the program ended with exit status: 65', NULL, NULL, '{}', NULL, NULL, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-1bca-740c-bbe4-67dc2d355a1f', '2027-01-02 18:36:12.61839+00', '2027-01-02 18:36:12.61839+00', '2027-01-02 18:36:12.61839+00', NULL, '2027-01-02 18:36:12.827296+00', '2027-01-02 18:36:12.962852+00', 1, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 1, '01a2d7b0-1c9a-71da-911c-f8bb96f5b1b4', NULL, 'dead', 'doomed', 'default', '5', 'worker', NULL, NULL, NULL, NULL, 'exit_65', 'the program ended with exit status: 65', NULL, NULL, '{}', NULL, NULL, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-1bc9-798d-be85-d7706b373594', '2027-01-02 18:36:12.617743+00', '2027-01-02 18:36:12.617743+00', '2027-01-02 18:36:12.617743+00', NULL, '2027-01-02 18:36:12.827296+00', '2027-01-02 18:36:12.962852+00', 1, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 1, '01a2d7b0-1c9a-71da-911c-f8b8dff72fdd', NULL, 'dead', 'doomed', 'default', '2', 'worker', NULL, NULL, NULL, NULL, 'exit_65', 'the program ended with exit status: 65', NULL, NULL, '{}', NULL, NULL, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-278b-721f-8002-f461426083bc', '2027-01-02 18:36:15.635077+00', '2027-01-02 18:36:15.635077+00', '2027-01-02 18:36:15.635077+00', NULL, NULL, '2027-01-02 18:36:15.826124+00', 1, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 0, NULL, NULL, 'cancelled', 'card.charge', 'ranked', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'null', NULL, NULL, NULL, NULL, NULL, 3, false, false, NULL, '2027-01-02 18:36:15.832297+00');
INSERT INTO postrider._gate OVERRIDING SYSTEM VALUE VALUES
	(2, 'limit', 'provider', '{shard,plain}', NULL, 50, NULL, NULL, false, false, false, NULL, NULL, NULL, DEFAULT, NULL, NULL, NULL, false),
	(3, 'kind', 'card.charge', '{card.charge}', NULL, NULL, NULL, NULL, false, false, false, 2, NULL, NULL, DEFAULT, '{"queue": "ranked", "encrypt": "data"}', NULL, NULL, false);
INSERT INTO postrider._gate_state VALUES
	(2, 'Infinity', '2027-01-02 18:36:14.241032+00', 0, '(closed,0,0,,,)', NULL, NULL, NULL),
	(3, 'Infinity', '2027-01-02 18:36:15.099027+00', 0, '(closed,0,0,,,)', NULL, NULL, NULL);
INSERT INTO postrider._handout VALUES
	('01a2d7b0-18af-740f-91d3-68849fec8e74', 'default', '{01a2d7b0-17ae-71a9-898c-602bc53078b2}', '{5}', '{01a2d7b0-1b29-72ce-96f9-1f0cf9e5d5e9}', '{0.2970402153786008}');
INSERT INTO postrider._held VALUES
	('default', 'order.fulfil', '2027-01-05 18:36:12.270579+00', '01a2d7b0-17bc-74d4-b34b-f0470dfb39d6', 2, '', 3, 'acme'),
	('ranked', 'card.charge', '2027-01-02 18:36:15.286487+00', '01a2d7b0-262f-77e4-bd85-b1a6201d4e60', 1, '', 3, 'acme'),
	('ranked', 'card.charge', '2027-01-02 18:36:15.460561+00', '01a2d7b0-26de-7448-8d46-0eb81ca0a1ae', 1, '', 1, 'globex'),
	('default', 'order.fulfil', '2027-01-02 18:36:15.885099+00', '01a2d7b0-17bb-78f1-8e8d-744cc6c574d5', 3, '', 3, 'acme');
INSERT INTO postrider._history_mark VALUES
	(true, '2027-01-02 18:36:00+00');
INSERT INTO postrider._key VALUES
	('order.fulfil', '42', '01a2d7b0-17bb-78f1-8e8d-744cc6c574d5', NULL),
	('order.fulfil', '43', '01a2d7b0-17bc-74d4-b34b-f0470dfb39d6', NULL),
	('order.fulfil', '41', '01a2d7b0-17ae-71a9-898c-602bc53078b2', '2027-01-09 18:36:12.465049+00'),
	('doomed', '1', '01a2d7b0-1bc9-752f-a7b9-4be190bc7dd9', NULL),
	('doomed', '2', '01a2d7b0-1bc9-798d-be85-d7706b373594', NULL),
	('doomed', '3', '01a2d7b0-1bc9-7d60-98e1-eb4f279147be', NULL),
	('doomed', '4', '01a2d7b0-1bca-70c0-ba48-b9b1d5937755', NULL),
	('doomed', '5', '01a2d7b0-1bca-740c-bbe4-67dc2d355a1f', NULL),
	('plain', 'done', '01a2d7b0-1bb9-7d53-9dd6-940f60d7dfa3', '2126-01-02 18:36:12.840431+00'),
	('invoice', 'billing/01a2d7b0-1bcf-7960-b9be-49dfb9b13acb', '01a2d7b0-1c8b-7774-94d9-d78d83b4089e', '2027-01-09 18:36:12.851063+00'),
	('plain', 'far', '01a2d7b0-22d6-7254-ba2f-73743df14974', NULL),
	('card.charge', 'sealed', '01a2d7b0-262f-77e4-bd85-b1a6201d4e60', NULL),
	('', 'd96f04331422656001b2603a89ffeefa7c92357ccc5743267fdbdf38df032a85', '01a2d7b0-278b-721f-8002-f461426083bc', '2027-01-09 18:36:15.820339+00');
INSERT INTO postrider._live VALUES
	('01a2d7b0-17bb-78f1-8e8d-744cc6c574d5', '2027-01-02 18:36:11.579822+00', '2027-01-02 18:36:15.885099+00', '2027-01-02 18:36:15.885099+00', NULL, NULL, NULL, 3, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 0, 0, 0, NULL, NULL, NULL, false, false, 'order.fulfil', 'default', '42', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"item": "lamp"}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, 'acme', 3, true, false, NULL, '2027-01-02 18:36:11.579822+00'),
	('01a2d7b0-17bc-74d4-b34b-f0470dfb39d6', '2027-01-02 18:36:11.580467+00', '2027-01-05 18:36:12.270579+00', '2027-01-05 18:36:12.270579+00', NULL, NULL, NULL, 2, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 0, 0, 0, NULL, NULL, NULL, false, false, 'order.fulfil', 'default', '43', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"item": "lamp"}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, 'acme', 3, true, false, 'signal:packed', '2027-01-02 18:36:11.580467+00'),
	('01a2d7b0-1bce-7f16-9c97-3f904ecb6c6f', '2027-01-02 18:36:12.623111+00', '2027-01-02 18:36:12.623111+00', '2027-01-02 18:36:12.623111+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, true, true, 'plain', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'account', '{}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-1bca-7c5a-a3bc-0499607495ce', '2027-01-02 18:36:12.619149+00', '2027-01-02 18:36:12.619149+00', '2027-01-02 18:36:12.619149+00', NULL, '2027-01-02 18:36:12.827296+00', NULL, 2, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 1, 0, 0, '01a2d7b0-1c9a-71da-911c-f8bd4380a0d7', '01a2d7b0-1c15-7699-b495-2e2b608defc6', NULL, true, false, 'slow', 'default', NULL, 'worker', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'account', '{}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-1bca-787a-a4c7-75fe6aee77c1', '2027-01-02 18:36:12.618635+00', '2027-01-02 18:36:12.618635+00', '2027-01-02 18:36:22.96131+00', NULL, NULL, NULL, 2, '00:00:10', '01:00:00', '00:05:00', NULL, 0, 25, 1, 0, 0, NULL, NULL, NULL, false, false, 'flaky', 'default', NULL, NULL, NULL, NULL, NULL, NULL, 'exit_1', 'the program ended with exit status: 1', NULL, NULL, '{}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-1bc9-7d60-98e1-eb4f279147be', '2027-01-02 18:36:12.617977+00', '2027-01-02 18:36:12.617977+00', '2027-01-02 18:36:13.301697+00', NULL, NULL, NULL, 2, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 1, 1, 0, NULL, NULL, NULL, false, false, 'doomed', 'default', '3', NULL, NULL, NULL, NULL, NULL, 'exit_65', 'the program ended with exit status: 65', NULL, NULL, '{}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-1bc9-752f-a7b9-4be190bc7dd9', '2027-01-02 18:36:12.61752+00', '2027-01-02 18:36:12.61752+00', '2027-01-02 18:36:13.301697+00', NULL, NULL, NULL, 2, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 1, 1, 0, NULL, NULL, NULL, false, false, 'doomed', 'default', '1', NULL, NULL, NULL, NULL, NULL, 'exit_65', 'the program ended with exit status: 65', NULL, NULL, '{}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-1f3e-71ae-bc39-ca7324ed14ca', '2027-01-02 18:36:13.506496+00', '2027-01-02 18:36:13.506496+00', '2027-01-02 18:36:13.506496+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, true, false, 'ticketed', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-1f44-70d4-9f90-f8810b818781', '2027-01-02 18:36:13.508175+00', '2027-01-02 18:36:13.508175+00', '2027-01-02 18:36:13.508175+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, true, false, 'ticketed', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-1f44-7589-8101-94814f2ff723', '2027-01-02 18:36:13.508445+00', '2027-01-02 18:36:13.508445+00', '2027-01-02 18:36:13.508445+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, true, false, 'ticketed', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-1f44-7856-8199-27d323bd89c9', '2027-01-02 18:36:13.508611+00', '2027-01-02 18:36:13.508611+00', '2027-01-02 18:36:13.508611+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, true, false, 'ticketed', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-217d-7fae-a1d2-c25c1d18051d', '2027-01-02 18:36:14.078669+00', '2027-01-02 18:36:14.078669+00', '2027-01-02 18:36:14.078669+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, false, false, 'shard', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', '(01a2d7b0-2178-7841-9960-1b175fdc815f,0,2,,nightly,"2026-12-31 23:00:00+00","2027-01-01 23:00:00+00",)', NULL, NULL, NULL, false, false, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-217e-7076-bb48-b10e15ee0623', '2027-01-02 18:36:14.078669+00', '2027-01-02 18:36:14.078669+00', '2027-01-02 18:36:14.078669+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, false, false, 'shard', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', '(01a2d7b0-2178-7841-9960-1b175fdc815f,1,2,,nightly,"2026-12-31 23:00:00+00","2027-01-01 23:00:00+00",)', NULL, NULL, NULL, false, false, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-22d6-7254-ba2f-73743df14974', '2027-01-02 18:36:14.428685+00', '2099-01-01 00:00:00+00', '2099-01-01 00:00:00+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 0, 0, 0, NULL, NULL, NULL, false, false, 'plain', 'default', 'far', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-2380-71cc-a892-2219b08f1200', '2027-01-02 18:36:14.597602+00', '2027-01-02 18:36:14.597602+00', '2027-01-02 18:36:14.597602+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, true, false, 'plain', 'paused', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, NULL, 3, false, false, NULL, NULL),
	('01a2d7b0-262f-77e4-bd85-b1a6201d4e60', '2027-01-02 18:36:15.286487+00', '2027-01-02 18:36:15.286487+00', '2027-01-02 18:36:15.286487+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 0, 0, 0, NULL, NULL, NULL, true, false, 'card.charge', 'ranked', 'sealed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"$encrypted": "postrider1 stored payload card.charge ooOOcZkhz0RiitBLQ5UN9rAk7RtIJfyMHpfI8vvlZ2edXUZ6yO+iS9jqZXBatVfUoHf9fi+SRg=="}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, 'acme', 3, false, false, NULL, NULL),
	('01a2d7b0-26de-7448-8d46-0eb81ca0a1ae', '2027-01-02 18:36:15.460561+00', '2027-01-02 18:36:15.460561+00', '2027-01-02 18:36:15.460561+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', NULL, 0.5, 25, 0, 0, 0, NULL, NULL, NULL, true, false, 'card.charge', 'ranked', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"$encrypted": "postrider1 stored payload card.charge iMfHlXl/akT/KWyvn1MGUXg4ldCDaisoFp0K/gmRhi7wtpgXpCcsQVuGHVniK6M58sLKimXqzg=="}', NULL, NULL, NULL, NULL, false, false, NULL, NULL, 'globex', 1, false, false, NULL, NULL),
	('01a2d7b0-287d-7e62-9817-08946b45f12e', '2027-01-02 18:36:15.87785+00', '2027-01-02 18:36:16.880822+00', '2027-01-02 18:36:16.880822+00', NULL, NULL, NULL, 1, '00:00:01', '01:00:00', '00:05:00', '7 days', 0.5, 25, 0, 0, 0, NULL, NULL, NULL, false, false, 'doc.index', 'ranked', '7', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2', NULL, NULL, NULL, NULL, false, false, NULL, NULL, NULL, 3, false, false, NULL, NULL);
INSERT INTO postrider._migration VALUES
	(1, '2027-01-02 18:36:10.956146+00'),
	(2, '2027-01-02 18:36:10.956146+00'),
	(3, '2027-01-02 18:36:10.956146+00'),
	(4, '2027-01-02 18:36:10.956146+00'),
	(5, '2027-01-02 18:36:10.956146+00'),
	(6, '2027-01-02 18:36:10.956146+00'),
	(7, '2027-01-02 18:36:10.956146+00'),
	(8, '2027-01-02 18:36:10.956146+00'),
	(9, '2027-01-02 18:36:10.956146+00'),
	(10, '2027-01-02 18:36:10.956146+00'),
	(11, '2027-01-02 18:36:10.956146+00'),
	(12, '2027-01-02 18:36:10.956146+00'),
	(13, '2027-01-02 18:36:10.956146+00'),
	(14, '2027-01-02 18:36:10.956146+00'),
	(15, '2027-01-02 18:36:10.956146+00');
INSERT INTO postrider._notice VALUES
	('2027-01-02 18:36:15.277106+00', 3, 'ranked', 'acme', 'card.charge', ''),
	('2027-01-02 18:36:15.451721+00', 1, 'ranked', 'globex', 'card.charge', ''),
	('2027-01-02 18:36:15.867813+00', 3, 'default', 'acme', 'order.fulfil', '');
INSERT INTO postrider._outbox VALUES
	('2027-01-02 18:36:14.080218+00', '2027-01-02 18:36:14.080218+00', 1, '01a2d7b0-217d-7fae-a1d2-c25c1d18051d', 'default', NULL, NULL),
	('2027-01-02 18:36:14.080218+00', '2027-01-02 18:36:14.080218+00', 1, '01a2d7b0-217e-7076-bb48-b10e15ee0623', 'default', NULL, NULL),
	('2098-12-31 23:59:00+00', '2099-01-01 00:00:00+00', 1, '01a2d7b0-22d6-7254-ba2f-73743df14974', 'default', NULL, NULL),
	('2027-01-02 18:36:14.597602+00', '2027-01-02 18:36:14.597602+00', 1, '01a2d7b0-2380-71cc-a892-2219b08f1200', 'paused', NULL, NULL),
	('2027-01-02 18:36:15.291451+00', '2027-01-02 18:36:15.291451+00', 1, '01a2d7b0-262f-77e4-bd85-b1a6201d4e60', 'ranked', NULL, NULL),
	('2027-01-02 18:36:15.465277+00', '2027-01-02 18:36:15.465277+00', 1, '01a2d7b0-26de-7448-8d46-0eb81ca0a1ae', 'ranked', NULL, NULL),
	('2027-01-02 18:36:15.640078+00', '2027-01-02 18:36:15.640078+00', 1, '01a2d7b0-278b-721f-8002-f461426083bc', 'ranked', NULL, NULL),
	('2027-01-02 18:36:15.879475+00', '2027-01-02 18:36:16.876275+00', 1, '01a2d7b0-287d-7e62-9817-08946b45f12e', 'ranked', NULL, NULL),
	('2027-01-02 18:36:15.889618+00', '2027-01-02 18:36:15.889618+00', 3, '01a2d7b0-17bb-78f1-8e8d-744cc6c574d5', 'default', NULL, NULL);
INSERT INTO postrider._queue VALUES
	('default', 3, NULL, NULL, NULL, '-infinity', NULL, '-infinity', '-infinity', '-infinity', true, false),
	('paused', 1, '2027-01-02 18:36:14.753237+00', NULL, NULL, '-infinity', NULL, '-infinity', '-infinity', '-infinity', false, false);
INSERT INTO postrider._queue_clock VALUES
	('default', '{0,0,1.0290525509999997,0,0}');
INSERT INTO postrider._ready_set VALUES
	(1.0312015209999998, 0.000834245, NULL, '2027-01-02 18:36:12.460112+00', 3, false, 'default', 'acme', 'label.print', ''),
	(1.0312015209999998, 0.2642745214476452, '2027-01-05 18:36:12.270579+00', '2027-01-02 18:36:12.460112+00', 3, false, 'default', 'acme', 'order.fulfil', '');
INSERT INTO postrider._replay VALUES
	(2, 'running', '2027-01-02 18:36:13.274141+00', '{default}', NULL, 100, 1000, 2, 0.2, 4, 2, 2, 0, 0, 0, '{01a2d7b0-1bc9-7d60-98e1-eb4f279147be,01a2d7b0-1bc9-752f-a7b9-4be190bc7dd9}', '{1,1}', NULL, 0, NULL, 0, 0, 9, 0, '2027-01-02 18:36:13.296833+00', 0, '{}');
INSERT INTO postrider._replay_task VALUES
	(2, 3, '01a2d7b0-1bc9-798d-be85-d7706b373594', NULL),
	(2, 4, '01a2d7b0-1bca-70c0-ba48-b9b1d5937755', NULL);
INSERT INTO postrider._run VALUES
	('01a2d7b0-2178-7841-9960-1b175fdc815f', '2027-01-02 18:36:14.072862+00', '2027-01-01 23:00:00+00', '2026-12-31 23:00:00+00', NULL, 2, 0, 0, 0, false, 'running', 'manual', 'nightly', NULL, NULL, '{01a2d7b0-217d-7fae-a1d2-c25c1d18051d,01a2d7b0-217e-7076-bb48-b10e15ee0623}', NULL, NULL, '(,summary,default,{},25,00:00:01,01:00:00,0.5,00:05:00,,,,,,"7 days",,,,,,,,,,"(01a2d7b0-2178-7841-9960-1b175fdc815f,,,,nightly,""2026-12-31 23:00:00+00"",""2027-01-01 23:00:00+00"",)",,,,,,)');
INSERT INTO postrider._run_time VALUES
	('default', 'label.print', 0.000834245),
	('default', 'order.fulfil', 0.2642745214476452);
INSERT INTO postrider._schedule VALUES
	('nightly', 2, '2027-01-02 23:00:00+00', '2027-01-01 23:00:00+00', NULL, NULL, 2, false, false, NULL, '{"task": {"kind": "shard", "queue": "default", "jitter": 0.5, "timeout": "300000 ms", "backoff_cap": "3600000 ms", "backoff_base": "1000 ms", "max_attempts": 25}, "then": {"kind": "summary", "queue": "default", "jitter": 0.5, "timeout": "300000 ms", "backoff_cap": "3600000 ms", "backoff_base": "1000 ms", "max_attempts": 25}, "shards": 2, "timing": {"tz": "Europe/Berlin", "cron": "@daily", "except": [], "dialect": null}, "misfire": "once", "on_dead": null, "overlap": "allow", "parameters": [], "misfire_cap": 100, "every_worker": false, "misfire_grace": "5000 ms"}', '{}');
INSERT INTO postrider._setting VALUES
	(true, 'format-2');
INSERT INTO postrider._shipment VALUES
	('2027-01-02 18:36:11.807518+00', 'default', '{01a2d7b0-17ae-71a9-898c-602bc53078b2,01a2d7b0-17bb-78f1-8e8d-744cc6c574d5,01a2d7b0-17bc-74d4-b34b-f0470dfb39d6}', '{1,1,1}'),
	('2027-01-02 18:36:12.401344+00', 'default', '{01a2d7b0-17ae-71a9-898c-602bc53078b2}', '{3}'),
	('2027-01-02 18:36:12.434544+00', 'default', '{01a2d7b0-1b00-705c-886a-603e7849c935}', '{1}'),
	('2027-01-02 18:36:12.45757+00', 'default', '{01a2d7b0-17ae-71a9-898c-602bc53078b2}', '{5}'),
	('2027-01-02 18:36:12.656877+00', 'default', '{01a2d7b0-1bb9-7d53-9dd6-940f60d7dfa3,01a2d7b0-1bc8-7e6a-83bd-76d5ba22b0f8,01a2d7b0-1bc9-752f-a7b9-4be190bc7dd9,01a2d7b0-1bc9-798d-be85-d7706b373594,01a2d7b0-1bc9-7d60-98e1-eb4f279147be,01a2d7b0-1bca-70c0-ba48-b9b1d5937755,01a2d7b0-1bca-740c-bbe4-67dc2d355a1f,01a2d7b0-1bca-787a-a4c7-75fe6aee77c1}', '{1,1,1,1,1,1,1,1}'),
	('2027-01-02 18:36:12.661849+00', 'default', '{01a2d7b0-1bca-7c5a-a3bc-0499607495ce}', '{2}'),
	('2027-01-02 18:36:12.826855+00', 'default', '{01a2d7b0-1c8b-7774-94d9-d78d83b4089e}', '{1}'),
	('2027-01-02 18:36:22.967713+00', 'default', '{01a2d7b0-1bca-787a-a4c7-75fe6aee77c1}', '{2}'),
	('2027-01-02 18:36:13.313356+00', 'default', '{01a2d7b0-1bc9-752f-a7b9-4be190bc7dd9,01a2d7b0-1bc9-7d60-98e1-eb4f279147be}', '{2,2}'),
	('2027-01-02 18:36:13.515677+00', 'default', '{01a2d7b0-1f3e-71ae-bc39-ca7324ed14ca,01a2d7b0-1f44-70d4-9f90-f8810b818781,01a2d7b0-1f44-7589-8101-94814f2ff723,01a2d7b0-1f44-7856-8199-27d323bd89c9}', '{1,1,1,1}');
INSERT INTO postrider._signal OVERRIDING SYSTEM VALUE VALUES
	('01a2d7b0-17ae-71a9-898c-602bc53078b2', 1, '2027-01-02 18:36:12.38749+00', false, 'packed', NULL, 'packed', NULL),
	('01a2d7b0-17bb-78f1-8e8d-744cc6c574d5', 2, '2027-01-02 18:36:15.884854+00', false, 'packed', NULL, NULL, '2');
INSERT INTO postrider._step VALUES
	('01a2d7b0-17ae-71a9-898c-602bc53078b2', '2027-01-02 18:36:11.979909+00', '2027-01-02 18:36:12.003463+00', NULL, 1, 0, 4, NULL, NULL, 'reserve', 'step', 'succeeded', NULL, NULL, NULL, '{"id": "01a2d7b0-1951-70da-8b7f-b5e1b6c4cc54", "key": null, "kind": "stock.return", "delay": null, "queue": "default", "shard": null, "jitter": 0.5, "origin": null, "tenant": "acme", "follows": null, "key_ttl": "7 days", "on_dead": null, "payload": {"item": "lamp"}, "timeout": "00:05:00", "debounce": null, "metadata": null, "priority": 3, "replaces": null, "parent_id": "01a2d7b0-17ae-71a9-898c-602bc53078b2", "expires_at": null, "expires_in": null, "tracestate": null, "backoff_cap": "01:00:00", "joins_trace": false, "traceparent": null, "backoff_base": "00:00:01", "debounce_max": null, "max_attempts": 25, "ordering_key": null, "scheduled_at": null, "correlation_id": null}', 'null'),
	('01a2d7b0-17bc-74d4-b34b-f0470dfb39d6', '2027-01-02 18:36:11.980276+00', '2027-01-02 18:36:12.269066+00', NULL, 1, 0, 4, NULL, NULL, 'reserve', 'step', 'succeeded', NULL, NULL, NULL, '{"id": "01a2d7b0-1951-70da-8b7f-b5f2846962f6", "key": null, "kind": "stock.return", "delay": null, "queue": "default", "shard": null, "jitter": 0.5, "origin": null, "tenant": "acme", "follows": null, "key_ttl": "7 days", "on_dead": null, "payload": {"item": "lamp"}, "timeout": "00:05:00", "debounce": null, "metadata": null, "priority": 3, "replaces": null, "parent_id": "01a2d7b0-17bc-74d4-b34b-f0470dfb39d6", "expires_at": null, "expires_in": null, "tracestate": null, "backoff_cap": "01:00:00", "joins_trace": false, "traceparent": null, "backoff_base": "00:00:01", "debounce_max": null, "max_attempts": 25, "ordering_key": null, "scheduled_at": null, "correlation_id": null}', 'null'),
	('01a2d7b0-17bc-74d4-b34b-f0470dfb39d6', '2027-01-02 18:36:12.276748+00', NULL, '2027-01-05 18:36:12.268932+00', 2, 0, 0, NULL, NULL, 'packed', 'signal', 'waiting', NULL, NULL, NULL, NULL, NULL),
	('01a2d7b0-17bb-78f1-8e8d-744cc6c574d5', '2027-01-02 18:36:11.980813+00', '2027-01-02 18:36:12.295514+00', NULL, 1, 0, 4, NULL, NULL, 'reserve', 'step', 'succeeded', NULL, NULL, NULL, '{"id": "01a2d7b0-1952-7088-ad7c-0480fc5de5ed", "key": null, "kind": "stock.return", "delay": null, "queue": "default", "shard": null, "jitter": 0.5, "origin": null, "tenant": "acme", "follows": null, "key_ttl": "7 days", "on_dead": null, "payload": {"item": "lamp"}, "timeout": "00:05:00", "debounce": null, "metadata": null, "priority": 3, "replaces": null, "parent_id": "01a2d7b0-17bb-78f1-8e8d-744cc6c574d5", "expires_at": null, "expires_in": null, "tracestate": null, "backoff_cap": "01:00:00", "joins_trace": false, "traceparent": null, "backoff_base": "00:00:01", "debounce_max": null, "max_attempts": 25, "ordering_key": null, "scheduled_at": null, "correlation_id": null}', 'null'),
	('01a2d7b0-17bb-78f1-8e8d-744cc6c574d5', '2027-01-02 18:36:12.310141+00', NULL, '2027-01-05 18:36:12.302722+00', 2, 0, 0, NULL, NULL, 'packed', 'signal', 'waiting', NULL, NULL, NULL, NULL, NULL),
	('01a2d7b0-17ae-71a9-898c-602bc53078b2', '2027-01-02 18:36:12.29632+00', '2027-01-02 18:36:12.414855+00', '2027-01-05 18:36:12.280846+00', 2, 0, 1, NULL, NULL, 'packed', 'signal', 'succeeded', NULL, NULL, NULL, NULL, '1'),
	('01a2d7b0-17ae-71a9-898c-602bc53078b2', '2027-01-02 18:36:12.425886+00', '2027-01-02 18:36:12.446544+00', NULL, 4, 0, 9, '01a2d7b0-1b00-705c-886a-603e7849c935', NULL, 'label', 'child', 'succeeded', NULL, NULL, NULL, NULL, '"label 1"');
INSERT INTO postrider._subscription VALUES
	('billing', 1, NULL, 0, 0, 0, 0, NULL, 0, '24:00:00', NULL, '{"task": {"kind": "invoice", "queue": "default", "jitter": 0.5, "timeout": "300000 ms", "backoff_cap": "3600000 ms", "backoff_base": "1000 ms", "max_attempts": 25}, "topics": ["format-2.paid"], "key_ttl": "604800000 ms", "on_dead": null, "exchange": "postrider.events"}', '[]', '{}', 0);
INSERT INTO postrider._subscription_tally VALUES
	('billing', 1, 0, 0, 0, 0, '2027-01-02 18:36:12.819093+00');
INSERT INTO postrider._task_action VALUES
	('01a2d7b0-1bc9-7d60-98e1-eb4f279147be', 2, '2027-01-02 18:36:13.305563+00', NULL),
	('01a2d7b0-1bc9-752f-a7b9-4be190bc7dd9', 2, '2027-01-02 18:36:13.30567+00', NULL),
	('01a2d7b0-278b-721f-8002-f461426083bc', 10, '2027-01-02 18:36:15.834055+00', NULL);
INSERT INTO postrider._tenant VALUES
	('acme', 3, NULL);
INSERT INTO postrider._turn VALUES
	('01a2d7b0-1bca-7c5a-a3bc-0499607495ce', 1, 'account'),
	('01a2d7b0-1bce-7f16-9c97-3f904ecb6c6f', 2, 'account');
INSERT INTO postrider._worker VALUES
	('01a2d7b0-1c15-7699-b495-2e2b608defc6', 'worker', '{default}', '{16}', '{doomed,slow,invoice,flaky,plain}', '00:00:15', '2027-01-02 18:36:12.697477+00', '2027-01-02 18:36:12.7054+00', '-00:00:00.000436', 'host', '127.0.0.1', '0.1.0', NULL, false, '{"cores": 2, "queues": [{"name": "default", "kinds": {}, "slots": 16, "busy_slots": 0, "self_sizing": false, "tasks_per_second": null, "fitting_concurrency": null}], "host_load": 10.72, "cores_used": 0.02251, "memory_bytes": 38809600}', NULL);
INSERT INTO postrider.stock VALUES
	('lamp', 2);
SELECT pg_catalog.setval('postrider._action_id_seq', 10, true);
SELECT pg_catalog.setval('postrider._gate_id_seq', 3, true);
SELECT pg_catalog.setval('postrider._run_news_id_seq', 1, false);
SELECT pg_catalog.setval('postrider._signal_place_seq', 2, true);
SELECT pg_catalog.setval('postrider._turn_place', 4, true);
ALTER TABLE ONLY postrider._action
    ADD CONSTRAINT _action_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._attempt
    ADD CONSTRAINT _attempt_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._blocked_host
    ADD CONSTRAINT _blocked_host_pkey PRIMARY KEY (host);
ALTER TABLE ONLY postrider._cancel_request
    ADD CONSTRAINT _cancel_request_pkey PRIMARY KEY (worker_id, attempt_id);
ALTER TABLE ONLY postrider._claim_search
    ADD CONSTRAINT _claim_search_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY postrider._debounce
    ADD CONSTRAINT _debounce_pkey PRIMARY KEY (kind, key);
ALTER TABLE ONLY postrider._declaration
    ADD CONSTRAINT _declaration_pkey PRIMARY KEY (scope, name, fingerprint);
ALTER TABLE ONLY postrider._erasure
    ADD CONSTRAINT _erasure_pkey PRIMARY KEY (id);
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
    ADD CONSTRAINT _held_pkey PRIMARY KEY (queue, kind, priority, tenant, worker, since, task_id, dispatch);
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
ALTER TABLE ONLY postrider._preview
    ADD CONSTRAINT _preview_pkey PRIMARY KEY (as_of);
ALTER TABLE ONLY postrider._prune_mark
    ADD CONSTRAINT _prune_mark_pkey PRIMARY KEY (rule);
ALTER TABLE ONLY postrider._queue_clock
    ADD CONSTRAINT _queue_clock_pkey PRIMARY KEY (queue);
ALTER TABLE ONLY postrider._queue
    ADD CONSTRAINT _queue_pkey PRIMARY KEY (name);
ALTER TABLE ONLY postrider._ready_set
    ADD CONSTRAINT _ready_set_pkey PRIMARY KEY (tenant, queue, priority, kind, worker);
ALTER TABLE ONLY postrider._relay
    ADD CONSTRAINT _relay_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._replay
    ADD CONSTRAINT _replay_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._replay_task
    ADD CONSTRAINT _replay_task_pkey PRIMARY KEY (replay_id, place);
ALTER TABLE ONLY postrider._request
    ADD CONSTRAINT _request_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._run_news
    ADD CONSTRAINT _run_news_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._run
    ADD CONSTRAINT _run_pkey PRIMARY KEY (id);
ALTER TABLE ONLY postrider._run_time
    ADD CONSTRAINT _run_time_pkey PRIMARY KEY (queue, kind);
ALTER TABLE ONLY postrider._schedule_outcome
    ADD CONSTRAINT _schedule_outcome_pkey PRIMARY KEY (schedule);
ALTER TABLE ONLY postrider._schedule
    ADD CONSTRAINT _schedule_pkey PRIMARY KEY (name);
ALTER TABLE ONLY postrider._setting
    ADD CONSTRAINT _setting_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY postrider._signal
    ADD CONSTRAINT _signal_pkey PRIMARY KEY (task_id, place);
ALTER TABLE ONLY postrider._step
    ADD CONSTRAINT _step_pkey PRIMARY KEY (task_id, name);
ALTER TABLE ONLY postrider._subscription
    ADD CONSTRAINT _subscription_pkey PRIMARY KEY (name);
ALTER TABLE ONLY postrider._task_action
    ADD CONSTRAINT _task_action_pkey PRIMARY KEY (task_id, action_id);
ALTER TABLE ONLY postrider._tenant_bucket
    ADD CONSTRAINT _tenant_bucket_pkey PRIMARY KEY (gate_id, tenant);
ALTER TABLE ONLY postrider._tenant_hold
    ADD CONSTRAINT _tenant_hold_pkey PRIMARY KEY (tenant, kind, until);
ALTER TABLE ONLY postrider._tenant
    ADD CONSTRAINT _tenant_pkey PRIMARY KEY (name);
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
CREATE INDEX _cancel_request_task ON postrider._cancel_request USING btree (task_id);
CREATE INDEX _claim_batch_due ON postrider._claim_batch USING btree (check_at);
CREATE INDEX _debounce_prunable ON postrider._debounce USING btree (prune_at);
CREATE INDEX _erasure_batch_due ON postrider._erasure_batch USING btree (erasure_id, due_at);
CREATE INDEX _erasure_recheck_due ON postrider._erasure_recheck USING btree (due_at);
CREATE INDEX _event_due ON postrider._event_outbox USING btree (publish_at) WHERE (ordering_key IS NULL);
CREATE INDEX _event_log_age ON postrider._event_log USING btree (published_at);
CREATE INDEX _event_log_task ON postrider._event_log USING btree (task_id) WHERE (task_id IS NOT NULL);
CREATE INDEX _event_order ON postrider._event_outbox USING btree (ordering_key, place) WHERE (ordering_key IS NOT NULL);
CREATE INDEX _event_outbox_task ON postrider._event_outbox USING btree (task_id) WHERE (task_id IS NOT NULL);
CREATE INDEX _finished_dead ON postrider._finished USING btree (finished_at, id) INCLUDE (queue, kind) WHERE (state = 'dead'::text);
CREATE INDEX _finished_key ON postrider._finished USING btree (key) WHERE (key IS NOT NULL);
CREATE INDEX _finished_parent ON postrider._finished USING btree (parent_id) WHERE (parent_id IS NOT NULL);
CREATE INDEX _finished_prunable ON postrider._finished USING btree (finished_at) WHERE (state <> 'dead'::text);
CREATE INDEX _key_expiry ON postrider._key USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX _live_expiry ON postrider._live USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX _live_parent ON postrider._live USING btree (parent_id) WHERE (parent_id IS NOT NULL);
CREATE INDEX _live_planned ON postrider._live USING btree (scheduled_at);
CREATE INDEX _notice_queue ON postrider._notice USING btree (queue);
CREATE INDEX _ordered_event_due ON postrider._event_outbox USING btree (publish_at) WHERE (num_nulls(ordering_key) = 0);
CREATE INDEX _outbox_due ON postrider._outbox USING btree (queue, publish_at, task_id);
CREATE INDEX _permit_tenant ON postrider._permit USING btree (gate_id, tenant) WHERE (tenant IS NOT NULL);
CREATE INDEX _preview_kept ON postrider._preview USING btree (as_of) WHERE (task_ids IS NOT NULL);
CREATE INDEX _ready_set_empty ON postrider._ready_set USING btree (touched_at) WHERE ((NOT is_ready) AND (wake_at IS NULL));
CREATE INDEX _ready_set_next ON postrider._ready_set USING btree (queue, kind, priority, usage) WHERE is_ready;
CREATE INDEX _ready_set_waking ON postrider._ready_set USING btree (queue, wake_at) WHERE (wake_at IS NOT NULL);
CREATE INDEX _replay_unfinished ON postrider._replay USING btree (id) WHERE (state <> 'finished'::text);
CREATE INDEX _request_age ON postrider._request USING btree (at);
CREATE INDEX _run_history ON postrider._run USING btree (schedule, instant, id) WHERE (schedule IS NOT NULL);
CREATE INDEX _run_open ON postrider._run USING btree (schedule) WHERE (state = 'running'::text);
CREATE INDEX _run_pinned ON postrider._run USING btree (id) WHERE ((state = 'running'::text) AND has_pins);
CREATE INDEX _run_prunable ON postrider._run USING btree (finished_at) WHERE (state = ANY (ARRAY['succeeded'::text, 'cancelled'::text, 'skipped'::text]));
CREATE INDEX _run_waiting ON postrider._run USING btree (schedule, instant) WHERE (state = 'waiting'::text);
CREATE INDEX _schedule_due ON postrider._schedule USING btree (next_at) WHERE (paused_at IS NULL);
CREATE INDEX _shipment_arrival ON postrider._shipment USING btree (queue, arrives_at);
CREATE UNIQUE INDEX _signal_id ON postrider._signal USING btree (task_id, signal_id) WHERE (signal_id IS NOT NULL);
CREATE INDEX _step_running_child ON postrider._step USING btree (task_id, child_id) WHERE ((type = 'child'::text) AND (state = 'waiting'::text));
CREATE INDEX _subscription_tally_name ON postrider._subscription_tally USING btree (name);
CREATE INDEX _turn_order ON postrider._turn USING btree (ordering_key, place);
CREATE CONSTRAINT TRIGGER place_at_commit AFTER INSERT OR UPDATE ON postrider._event_outbox DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (((new.ordering_key IS NOT NULL) AND (new.place IS NULL))) EXECUTE FUNCTION postrider._place_event();
CREATE CONSTRAINT TRIGGER place_at_commit AFTER INSERT OR UPDATE ON postrider._turn DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN ((new.place IS NULL)) EXECUTE FUNCTION postrider._place_turn();
CREATE CONSTRAINT TRIGGER wake_at_commit AFTER INSERT ON postrider._wake_up DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION postrider._wake_at_commit();
ALTER TABLE ONLY postrider._subscription_tally
    ADD CONSTRAINT _subscription_tally_name_fkey FOREIGN KEY (name) REFERENCES postrider._subscription(name) ON DELETE CASCADE;
-- PostgreSQL database dump complete

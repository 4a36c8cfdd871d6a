-- An operator's changes to one batch of tasks. None waits for a lock: each returns how many tasks
-- it changed, and the `busy` ones, which another transaction holds.

-- Locks what it can of these unfinished tasks.
create or replace function _lock_live(
    task_ids uuid[], out pending tid[], out running tid[], out busy uuid[]
)
language plpgsql as $$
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

create or replace function _cancel_tasks(
    action_id bigint, task_ids uuid[], with_running boolean, out changed integer, out busy uuid[]
)
language plpgsql security definer set search_path = postrider, pg_temp as $$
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

create or replace function _prioritize_tasks(
    action_id bigint, task_ids uuid[], new_priority integer, out changed integer, out busy uuid[]
)
language plpgsql security definer set search_path = postrider, pg_temp as $$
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

create or replace function _reschedule_tasks(
    action_id bigint, task_ids uuid[], planned timestamptz, out changed integer, out busy uuid[]
)
language plpgsql security definer set search_path = postrider, pg_temp as $$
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

-- Signals a task for an operator, and answers as `signal` does.
create or replace function _signal_task(
    action_id bigint, task uuid, signal_name text, payload jsonb, signal_id text
) returns text language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    answer text := signal(task, name => signal_name, payload => payload, signal_id => signal_id);
begin
    perform _mark_tasks(action_id, case answer when 'sent' then array[task] else '{}' end);
    return answer;
end $$;

create or replace function _discard_tasks(
    action_id bigint, task_ids uuid[], died_before timestamptz, out changed integer, out busy uuid[]
)
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    row_ids tid[] := array(select row_id from _lock_dead(task_ids, died_before));
    discarded_ids uuid[] := array(select id from _finished where ctid = any(row_ids));
begin
    perform _discard_locked(row_ids);
    perform _mark_tasks(action_id, discarded_ids);
    changed := cardinality(discarded_ids);
    busy := _still_dead(task_ids, died_before);
end $$;

-- The arguments of `enqueue` that the view lacks.
create or replace function _finished_settings(task uuid) returns json
language sql stable security definer set search_path = postrider, pg_temp as $$
    select json_build_object(
        'timeout', extract(epoch from timeout), 'backoff_base', extract(epoch from backoff_base),
        'backoff_cap', extract(epoch from backoff_cap), 'key_ttl', extract(epoch from key_ttl),
        'jitter', jitter, 'on_dead', (on_dead).kind)
    from _finished where id = task
$$;

-- A dry run's time is its name. The latest thousand are kept.
create or replace function _keep_preview(moment timestamptz, ids uuid[]) returns void
language sql security definer set search_path = postrider, pg_temp as $$
    insert into _preview (as_of, task_ids) values (moment, ids) on conflict do nothing;
    update _preview set task_ids = null where as_of = any(array(
        select as_of from _preview
        where task_ids is not null and as_of < (
            select as_of from _preview where task_ids is not null
            order by as_of desc offset 999 limit 1)
        for update skip locked));
$$;

-- Null if no dry run had that time.
create or replace function _previewed(moment timestamptz) returns uuid[]
language plpgsql stable security definer set search_path = postrider, pg_temp as $$
declare
    ids uuid[];
begin
    select task_ids into ids from _preview where as_of = moment;
    if found and ids is null then
        raise sqlstate 'PR409' using message = 'postrider: that preview is too old; preview again';
    end if;
    return ids;
end $$;

-- What the API keeps between requests. That a preview was made is remembered for longer than its
-- tasks, so that a late confirmation is refused.
create or replace function _prune_requests(batch integer) returns void language sql as $$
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

-- Returns the action's id, which functions that change tasks for an operator ask for.
create or replace function _record_action(who text, what text, particulars jsonb, why text)
returns bigint
language sql security definer set search_path = postrider, pg_temp as $$
    insert into _action (at, actor, database_role, action, detail, reason)
    values (clock_timestamp(), who, session_user, what, jsonb_strip_nulls(particulars), why)
    returning id
$$;

create or replace function _mark_tasks(marked_by bigint, task_ids uuid[]) returns void
language plpgsql as $$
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

-- `filter` has the fields of the API's.
create or replace function _find_actions(before bigint, filter jsonb, most integer)
returns setof _action
language sql stable security definer set search_path = postrider, pg_temp as $$
    select * from _action
    where id < before and at >= coalesce((filter ->> 'since')::timestamptz, '-infinity')
        and at < coalesce((filter ->> 'until')::timestamptz, 'infinity')
        and strpos(lower(actor), lower(coalesce(filter ->> 'actor', ''))) > 0
        and strpos(action, lower(coalesce(filter ->> 'action', ''))) > 0
        and strpos(lower(concat(reason, ' ', detail)), lower(coalesce(filter ->> 'text', ''))) > 0
    order by id desc limit most
$$;

-- `at` is when the action reached this task.
create or replace function _actions_on(task uuid, most integer) returns setof _action
language sql stable security definer set search_path = postrider, pg_temp as $$
    select a.id, t.at, a.tasks, a.actor, a.database_role, a.action, a.detail, a.reason
    from _task_action t join _action a on a.id = t.action_id where t.task_id = task
    order by t.at desc limit most
$$;

-- Apart from the above, since viewers may not read payloads.
create or replace function _old_payload(task uuid, replaced_by bigint) returns jsonb
language sql stable security definer set search_path = postrider, pg_temp as $$
    select old_payload from _task_action where task_id = task and action_id = replaced_by
$$;

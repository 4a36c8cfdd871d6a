-- The settings that an operator or a worker has declared for a kind. A sender that has no type for
-- its task asks for them with the field `unset`, which lists the settings that it has sent only as
-- placeholders. A typed task has no such field, and so costs no look-up.

create or replace function _kind_defaults(task_kind text) returns jsonb language sql stable as $$
    select coalesce((select defaults from _gate where scope = 'kind' and name = task_kind), '{}')
$$;

create or replace function _with_kind_defaults(fields jsonb) returns jsonb
language plpgsql as $$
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

create or replace function _kind_defaults_problem(task_kind text, declared jsonb) returns text
language plpgsql stable as $$
declare
    t _task_record := _task_from(declared || jsonb_build_object('kind', task_kind));
begin
    return coalesce(
        _task_problem(t), _priority_problem(t.priority),
        case when declared ? 'on_dead' then _name_problem('on_dead', (t.on_dead).kind) end);
end $$;

create or replace function _declare_kind(task_kind text, declared jsonb) returns void
language plpgsql security definer set search_path = postrider, pg_temp as $$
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

-- Repeating a call is safe. No slot may be given twice.
create or replace function _write_notes(
    task_ids uuid[], attempt_ids uuid[], slots integer[], ats timestamptz[], texts text[]
) returns void
language plpgsql security definer set search_path = postrider, pg_temp as $$
begin
    insert into _note (task_id, attempt_id, slot, at, text)
    select * from unnest(task_ids, attempt_ids, slots, ats, texts) n (task_id)
    -- Nothing would prune the notes of a task that is gone already.
    where coalesce((select true from _live where id = n.task_id),
        (select erased_at is null from _finished where id = n.task_id))
    on conflict (task_id, attempt_id, slot) do update set at = excluded.at, text = excluded.text;
end $$;

create or replace function _notes(task uuid, attempt uuid) returns setof _note
language sql stable security definer set search_path = postrider, pg_temp as $$
    select * from _note where task_id = task and attempt_id = attempt
$$;

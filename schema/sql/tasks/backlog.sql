-- Keeps backlogs within bounds.

-- Skips one batch of expired tasks, wherever they wait, and says whether there may be more.
create or replace function _skip_expired() returns boolean
language plpgsql security definer set search_path = postrider, pg_temp as $$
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

-- Marks the queues whose due and running tasks have reached their cap. Returns whether any has a
-- cap.
create or replace function _enforce_caps() returns boolean
language plpgsql security definer set search_path = postrider, pg_temp as $$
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

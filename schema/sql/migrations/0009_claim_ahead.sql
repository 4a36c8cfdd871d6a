alter table _live
    -- The attempt was claimed with no slot of its own, so it may not have started.
    add is_ahead boolean not null default false,
    -- Such an attempt was lost or timed out, so the task is never again claimed that way.
    add needs_slot boolean not null default false,
    -- The attempt's transaction has committed. The task has succeeded, and a sync will archive it.
    add committed_at timestamptz,
    add result jsonb,
    -- PostgreSQL parses a check anew for each statement that writes the table.
    drop constraint running_has_a_worker;

-- What a worker has room for in one sync. The first `slots` claims start at once. The next `ahead`
-- may wait for a slot, and any further task of a batch kind may wait for its batch. No payload that
-- waits is larger than `max_bytes`.
create type _room as (slots integer, ahead integer, max_bytes integer, batch_kinds text[]);

alter table _queue add has_own_bundle boolean not null default false;
update _queue set has_own_bundle = true where bundle > 1;

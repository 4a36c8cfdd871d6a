alter table _live
    add has_steps boolean not null default false,
    -- It is a workflow's child or undo, and its end is recorded on a step.
    add is_awaited boolean not null default false,
    add waiting_for text,
    -- A wait moves `scheduled_at` to its end, so that the task is neither backlog nor late.
    add first_scheduled_at timestamptz;
alter table _finished
    add has_steps boolean not null default false,
    add is_awaited boolean not null default false,
    add first_scheduled_at timestamptz;

create table _step (
    task_id uuid not null,
    started_at timestamptz not null,
    finished_at timestamptz,
    -- When a sleep ends, or a wait for a signal times out.
    until timestamptz,
    -- The order in which steps began. The children of one call share theirs.
    number integer not null,
    -- It is part of the idempotency key, so that a step that was undone takes effect again.
    times_undone integer not null default 0,
    -- The size of the result or, while a child runs, the largest that it may have.
    bytes integer not null default 0,
    child_id uuid,
    undo_id uuid,
    -- Empty for the checkpoint.
    name text not null,
    -- step, sleep, signal, child or checkpoint
    type text not null,
    state text not null,
    -- due once the workflow has died or been cancelled, and started once the undo is a task.
    undo_state text,
    error_code text,
    error text,
    -- A checked `_task_record`.
    undo jsonb,
    result jsonb,
    primary key (task_id, name)
) with (fillfactor = 80);
create index _step_running_child on _step (task_id, child_id)
where type = 'child' and state = 'waiting';

create table _signal (
    task_id uuid not null,
    place bigint generated always as identity,
    sent_at timestamptz not null,
    -- The handler could not read its payload, so it wakes nobody.
    is_unfit boolean not null default false,
    name text not null,
    signal_id text,
    -- The step that has taken it, and has its payload now.
    taken_by text,
    payload jsonb,
    primary key (task_id, place)
);
create unique index _signal_id on _signal (task_id, signal_id) where signal_id is not null;

alter table _subscription add unmatched bigint not null default 0;

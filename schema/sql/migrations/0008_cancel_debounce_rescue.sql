-- A cancel now ends a running task at once. Its request stays until the handler has stopped.
alter table _cancel_request
    -- Null in a request of release 1, whose task still runs.
    add queue text,
    add heard_at timestamptz;
create index _cancel_request_task on _cancel_request (task_id);

alter type _task_record
    add attribute debounce interval,
    add attribute debounce_max interval,
    add attribute follows uuid;

-- The earlier task of a debounced key, which was running when this one was enqueued.
alter table _live add follows uuid;

-- Apart from _key, whose rows a completion changes. So no completion waits for an enqueue.
create table _debounce (
    kind text collate "C" not null,
    key text collate "C" not null,
    task_id uuid,
    follows uuid,
    -- The latest time to which enqueues may put the task off.
    deadline timestamptz,
    prune_at timestamptz not null,
    primary key (kind, key)
) with (fillfactor = 50);
create index _debounce_prunable on _debounce (prune_at);

-- An index on running tasks would cost every claim several index entries. This costs each sync one.
create table _claim_batch (
    check_at timestamptz not null,
    worker_id uuid not null,
    task_ids uuid[] not null,
    attempt_ids uuid[] not null
) with (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000,
    vacuum_truncate = false);
create index _claim_batch_due on _claim_batch (check_at);
alter table _claim_batch
    alter task_ids set storage external,
    alter attempt_ids set storage external,
    replica identity full;

-- Release 1 recorded no claims. The rescuer looks for them later, so that this migration is quick.
create table _claim_search (
    only_row boolean primary key default true constraint one_row check (only_row),
    starts_at timestamptz,
    from_id uuid not null,
    last_id uuid not null
);
insert into _claim_search (from_id, last_id)
select '00000000-0000-0000-0000-000000000000', id from _live order by id desc limit 1;

create unlogged table _wake_up (subject text not null);

-- How many tasks a resume has put on the list again, and when it did so.
alter table _replay add requeued bigint not null default 0;
alter table _replay_task add died_before timestamptz;

drop function if exists _request_cancels;

-- `cancel` gains an argument, as `enqueue` did.
do $$
begin
    alter function cancel rename to _cancel_of_release_1;
exception when undefined_function then
    null;
end $$;

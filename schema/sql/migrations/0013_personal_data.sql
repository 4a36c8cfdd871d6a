alter table _finished add column erased_at timestamptz;

-- The task whose handler published the event, or whose death it announces.
alter table _event_outbox add column task_id uuid;
alter table _event_log add column task_id uuid;
create index _event_outbox_task on _event_outbox (task_id) where task_id is not null;
create index _event_log_task on _event_log (task_id) where task_id is not null;

alter table _gate
    add column retention interval,
    add column dead_retention interval,
    add column drops_payload boolean not null default false;

create table _prune_mark (
    rule text primary key,
    pruned_until timestamptz not null,
    used_at timestamptz not null
) with (fillfactor = 10);

create table _erasure (
    -- That of its action in the audit trail.
    id bigint primary key,
    began_at timestamptz not null,
    -- Set if a whole tenant is erased, whose name then goes too.
    tenant text
);

create table _erasure_batch (
    erasure_id bigint not null,
    due_at timestamptz not null,
    task_ids uuid[] not null
);
create index _erasure_batch_due on _erasure_batch (erasure_id, due_at);

create table _erasure_recheck (
    due_at timestamptz not null,
    task_ids uuid[] not null
);
create index _erasure_recheck_due on _erasure_recheck (due_at);

-- Without a key, a publication of all tables would refuse their deletes.
alter table _erasure_batch replica identity full;
alter table _erasure_recheck replica identity full;

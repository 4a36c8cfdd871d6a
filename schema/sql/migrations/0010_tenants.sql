alter type _task_record add attribute tenant text, add attribute priority integer;
alter table _live add tenant text, add priority smallint not null default 3;
alter table _finished add tenant text, add priority smallint not null default 3;
alter table _queue add shortest_first boolean not null default false;

-- In ready sets, an empty text stands for no tenant and for any worker.
alter table _held
    drop constraint _held_pkey,
    add priority smallint not null default 3,
    add tenant text not null default '',
    alter worker type text using coalesce(worker, ''),
    add primary key (queue, kind, priority, tenant, worker, since, task_id, dispatch);
-- A call of release 1 that has waited for this migration would leave no notice. So it must fail.
alter table _held alter priority drop default, alter tenant drop default;

create table _ready_set (
    -- The tenant's run time in seconds over its weight, on the clock of its queue and priority.
    usage double precision not null,
    -- How long its tasks have run lately, in seconds.
    estimate double precision,
    -- When one that is not ready is worth a look. Null if it is empty.
    wake_at timestamptz,
    touched_at timestamptz not null,
    priority smallint not null,
    is_ready boolean not null,
    queue text not null,
    tenant text not null,
    kind text not null,
    worker text not null,
    primary key (tenant, queue, priority, kind, worker)
) with (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000,
    vacuum_truncate = false);
create index _ready_set_next on _ready_set (queue, kind, priority, usage) where is_ready;
create index _ready_set_waking on _ready_set (queue, wake_at) where wake_at is not null;
create index _ready_set_empty on _ready_set (touched_at) where not is_ready and wake_at is null;

create table _notice (
    since timestamptz not null,
    priority smallint not null,
    queue text not null,
    tenant text not null,
    kind text not null,
    worker text not null
) with (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000,
    vacuum_truncate = false);
create index _notice_queue on _notice (queue);
alter table _notice replica identity full;
insert into _notice (since, priority, queue, tenant, kind, worker)
select min(since), 3, queue, '', kind, worker from _held group by queue, kind, worker;

create table _queue_clock (queue text primary key, clocks double precision[] not null)
with (fillfactor = 10);

create table _run_time (
    queue text not null,
    kind text not null,
    seconds double precision not null,
    primary key (queue, kind)
) with (fillfactor = 30);

-- Compressing its arrays would cost more than writing them.
alter table _handout add estimates double precision[], alter task_ids set storage external,
    alter attempt_ids set storage external;

-- In a queue that runs the shortest first, kinds that take `slow_seconds` or more leave
-- `kept_slots` free for the others.
alter type _room add attribute slow_seconds double precision, add attribute kept_slots integer;

-- A kind that a worker can run. Within a tenant, tasks go by `rank`, then by due time plus `lag`.
create type _offer as (
    kind text, estimate double precision, rank double precision, lag interval);

-- An entry of a ready set. A tenant that has none to give is a choice without one.
create type _choice as (
    tenant text, priority smallint, usage double precision, kind text, row_id tid, task_id uuid,
    dispatch bigint, estimate double precision);

create table _tenant (
    name text primary key,
    weight double precision not null default 1
        constraint weight_is_bounded check (weight between 0.001 and 1000000),
    paused_at timestamptz
);

create table _tenant_hold (
    tenant text not null,
    kind text not null,
    until timestamptz not null,
    primary key (tenant, kind, until)
);

alter table _gate
    add tenant_concurrency integer
        constraint tenant_concurrency_is_bounded check (tenant_concurrency between 1 and 100000),
    add tenant_rate double precision
        constraint tenant_rate_is_bounded check (tenant_rate between 0.00001 and 1e9),
    -- By tenant: an object with a `tenant_concurrency`, a `tenant_rate` or both.
    add tenant_overrides jsonb,
    drop restricts;
alter table _gate add restricts boolean generated always as (
    scope = 'limit' or has_breaker
    or num_nonnulls(concurrency, rate, paused_at, tenant_concurrency, tenant_rate, tenant_overrides)
        > 0) stored;

alter table _permit add tenant text;
create index _permit_tenant on _permit (gate_id, tenant) where tenant is not null;

create table _tenant_bucket (
    gate_id integer not null,
    tenant text not null,
    -- When the tenant's next task may start under its rate.
    next_at timestamptz not null,
    primary key (gate_id, tenant)
) with (fillfactor = 50);

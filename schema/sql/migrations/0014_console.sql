create table _preview (
    as_of timestamptz primary key,
    -- Null once it has been forgotten.
    task_ids uuid[]
);
create index _preview_kept on _preview (as_of) where task_ids is not null;

create table _request (
    id text primary key,
    at timestamptz not null
);
create index _request_age on _request (at);

-- Tasks whose first attempt after the replay failed, and that were then still to be retried.
alter table _replay add column retried_ids uuid[] not null default '{}';

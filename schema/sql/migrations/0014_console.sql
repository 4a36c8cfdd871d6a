create table _preview (
    as_of timestamptz primary key,
    task_ids uuid[] not null
);

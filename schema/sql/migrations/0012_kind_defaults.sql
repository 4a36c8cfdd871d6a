-- Of a kind: fields of `_task_record`, for the enqueues that leave them out.
alter table _gate add defaults jsonb;

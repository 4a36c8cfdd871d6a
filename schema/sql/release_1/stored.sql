-- Brings what release 1 stored up to date, where that takes today's functions.

-- Its cancels of running tasks were only requests.
do $$
declare
    row_ids tid[] := array(
        select l.ctid from _cancel_request c join _live l on l.id = c.task_id
        where c.queue is null and l.attempt_id = c.attempt_id);
begin
    delete from _cancel_request where queue is null;
    perform _cancel_locked(row_ids);
end $$;

-- Follows runs to their end.

-- For tasks of _finished that have just entered (1) or are about to leave (-1) their state. A shard
-- that had nothing to do counts as succeeded, but not one that expired or lost its worker.
create or replace function _record_shard_progress(task_ids uuid[], sign integer) returns void
language plpgsql as $$
begin
    insert into _run_news (run_id, succeeded, dead, cancelled)
    select run_id, sign * count(*) filter (where outcome = 'succeeded'),
        sign * count(*) filter (where outcome = 'dead'),
        sign * count(*) filter (where outcome = 'cancelled')
    from (
        select (shard).run_id,
            case when state <> 'skipped' then state
                when attempt_id is null then 'cancelled'
                    else 'succeeded' end
        from _finished where id = any(task_ids) and (shard).number is not null
    ) shards (run_id, outcome)
    group by run_id;
end $$;

-- Ends tasks that wait for a worker that is gone. That is a failure only if an operator named it.
create or replace function _end_orphans() returns void
language plpgsql as $$
declare
    transitions _transition[] := array(
        select _new_transition(orphan.row_id, case when r.worker is null then 'skipped'
            else 'dead' end, error_code => 'worker_gone', error => format(
                'worker %s is gone, and no other may run this task', orphan.worker))
        from _run r, lateral (
            select ctid as row_id, (shard).worker from _live
            where id = any(r.task_ids) and attempt_id is null
                and (shard).worker <> all(array(select name from _worker))
            for update skip locked
        ) orphan
        where r.state = 'running' and r.has_pins limit 1000);
begin
    if cardinality(transitions) > 0 then
        perform _unsend(array(select row_id from unnest(transitions)));
        perform _archive(transitions);
    end if;
end $$;

create or replace function _cancel_run(r _run) returns void
language plpgsql as $$
declare
    locked record := _lock_live(r.task_ids);
begin
    perform _cancel_locked(locked.pending || locked.running);
    if cardinality(locked.busy) > 0 then
        insert into _run_news (run_id, cancels) values (r.id, true);
    end if;
end $$;

create or replace function _record_run_end(r _run) returns void
language plpgsql as $$
begin
    insert into _schedule_outcome (schedule, ended_at) select name, r.finished_at from _schedule
    where name = r.schedule
    on conflict (schedule) do update set ended_at = excluded.ended_at;
    if r.state = 'succeeded' then
        update _schedule_outcome
        set succeeded_at = r.finished_at, window_start = r.window_start, window_end = r.instant
        where schedule = r.schedule and (window_end > r.instant) is not true;
    end if;
end $$;

-- Adds up a page of progress, in the order it was written, and enqueues what follows the runs that
-- have succeeded. Returns whether there may be more.
create or replace function _apply_run_progress() returns boolean
language plpgsql as $$
declare
    page constant integer := 1000;
    taken integer := 0;
    progress record;
    r _run;
    final _task_record;
    finals _task_record[];
    final_runs uuid[];
    bad record;
begin
    for progress in
        with taken as (delete from _run_news
            where id = any(array(select id from _run_news order by id limit page)) returning *)
        select run_id, count(*) as entries, sum(succeeded) as succeeded, sum(dead) as dead,
            sum(cancelled) as cancelled, bool_or(cancels) as cancels
        from taken group by run_id
    loop
        taken := taken + progress.entries;
        select * into r from _run where id = progress.run_id;
        continue when not found;
        if progress.cancels then
            perform _cancel_run(r);
        end if;
        r.succeeded := r.succeeded + progress.succeeded;
        r.dead := r.dead + progress.dead;
        r.cancelled := r.cancelled + progress.cancelled;
        r.state := case when r.succeeded + r.dead + r.cancelled < r.total then 'running'
            when r.dead > 0 then 'failed' when r.cancelled > 0 then 'cancelled'
                else 'succeeded' end;
        r.finished_at := case when r.state <> 'running' then clock_timestamp() end;
        final := coalesce(r.final_task, _task_from_release_1(r.then_task));
        if r.state = 'succeeded' and r.then_id is null and final.kind is not null then
            final.id := _new_id();
            finals := finals || final;
            final_runs := final_runs || r.id;
            r.then_id := final.id;
        end if;
        update _run set succeeded = r.succeeded, dead = r.dead, cancelled = r.cancelled,
            state = r.state, finished_at = r.finished_at, then_id = r.then_id,
            then_task = case when r.then_id is null then then_task end,
            final_task = case when r.then_id is null then final_task end
        where id = r.id;
        if r.schedule is not null and r.state <> 'running' then
            perform _record_run_end(r);
        end if;
    end loop;
    if finals is not null then
        for bad in select * from _isolate('_insert_tasks', finals) loop
            update _run set
                state = 'failed', then_id = null, final_task = finals[bad.index],
                reason = 'its final task cannot be enqueued: ' || bad.problem
            where id = final_runs[bad.index];
        end loop;
    end if;
    return taken = page;
end $$;

-- One relay at a time does this. Returns whether it should be called again at once.
create or replace function _tend_runs() returns boolean
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    has_more boolean;
    written integer := 0;
    schedule_name text := '';
begin
    if not _try_lock_runs() then
        return false;
    end if;
    perform _end_orphans();
    has_more := _apply_run_progress();
    while written < 5000 loop
        schedule_name :=
            (select min(schedule) from _run where state = 'waiting' and schedule > schedule_name);
        exit when schedule_name is null;
        written := written + _start_waiting_runs(schedule_name);
    end loop;
    return has_more or written >= 5000;
end $$;

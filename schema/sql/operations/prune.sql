-- Each function deletes one bounded batch, and says whether there may be more.

create or replace function _prune_attempts_and_keys(cutoff timestamptz, batch integer)
returns boolean language plpgsql as $$
declare
    keys integer;
    uncharged integer;
begin
    -- No attempt limit bounds these, since a task may snooze for ever.
    with pruned as (
        delete from _attempt where ctid = any(array(
            select ctid from _attempt
            where outcome in ('snoozed', 'released') and finished_at < cutoff
            order by finished_at limit batch for update skip locked))
        returning task_id, id
    ), notes as (
        delete from _note where ctid = any(array(
            select n.row_id from pruned, lateral (
                select ctid as row_id from _note
                where task_id = pruned.task_id and attempt_id = pruned.id offset 0) n))
    )
    select count(*) into uncharged from pruned;

    delete from _key where ctid = any(array(
        select ctid from _key where expires_at < now() order by expires_at limit batch
        for update skip locked));
    get diagnostics keys = row_count;

    return batch in (uncharged, keys);
end $$;

create or replace function _prune_operations(cutoff timestamptz, batch integer) returns boolean
language plpgsql as $$
declare
    forgotten bigint;
begin
    delete from _relay where id = any(array(
        select id from _relay where seen_at < now() - interval '1 day' limit batch
        for update skip locked));
    delete from _action where id = any(array(
        select id from _action where at < least(cutoff, now() - interval '400 days') limit batch
        for update skip locked));

    perform _prune_requests(batch);

    -- The replay is marked first, so that nobody resumes one whose list is half gone.
    select id into forgotten from _replay
    where state <> 'running' and stepped_at < least(cutoff, now() - interval '7 days')
    order by id limit 1 for update skip locked;
    if not found then
        return false;
    end if;
    update _replay set state = 'finished' where id = forgotten;
    delete from _replay_task where ctid =
        any(array(select ctid from _replay_task where replay_id = forgotten limit batch));
    if not found then
        delete from _replay where id = forgotten;
    end if;
    return true;
end $$;

-- What limits and leases that are gone have left behind. Limits bound each of these.
create or replace function _prune_flow() returns void
language plpgsql as $$
declare
    gone integer;
begin
    for gone in delete from _gate_state where ctid = any(array(
        select ctid from _gate_state s where not exists (select from _gate where id = s.gate_id)
        for update skip locked))
        returning gate_id
    loop
        delete from _permit where gate_id = gone;
        delete from _tenant_bucket where gate_id = gone;
    end loop;
    delete from _gate_hold where ctid =
        any(array(select ctid from _gate_hold where until < now() for update skip locked));
    delete from _tenant_hold where ctid =
        any(array(select ctid from _tenant_hold where until < now() for update skip locked));
    delete from _tenant_bucket where ctid = any(array(
        select ctid from _tenant_bucket where next_at < now() - interval '1 minute'
        for update skip locked));
    delete from _handout where ctid = any(array(
        select ctid from _handout h where not exists (select from _worker where id = h.lease_id)
        for update skip locked));
end $$;

-- A failed run stays as long as its dead tasks do.
create or replace function _prune_runs(cutoff timestamptz, batch integer) returns boolean
language plpgsql as $$
declare
    pruned integer;
begin
    delete from _run where ctid = any(array(
        select ctid from _run
        where state in ('succeeded', 'cancelled', 'skipped') and finished_at < cutoff
        order by finished_at limit batch for update skip locked));
    get diagnostics pruned = row_count;
    return pruned = batch;
end $$;

create or replace function _prune(retention interval) returns boolean
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    cutoff timestamptz := clock_timestamp() - retention;
    has_more boolean;
begin
    -- Before the tasks that they count are gone.
    perform _settle_retries();
    perform _prune_flow();
    select bool_or(more) into has_more from unnest(array[
        _prune_finished(retention, 5000), _prune_dead(1000), _prune_attempts_and_keys(cutoff, 5000),
        _prune_runs(cutoff, 5000), _prune_debounces(5000), _prune_ready_sets(5000),
        _prune_operations(cutoff, 5000)]) more;
    return has_more;
end $$;

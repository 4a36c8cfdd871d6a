-- Sends published events again. They keep their ids, and their sequence numbers before later
-- events.

create or replace function _count_events(after timestamptz, until timestamptz, only_topic text)
returns bigint
language sql stable security definer set search_path = postrider, pg_temp as $$
    select count(*) from _event_log
    where published_at > after and published_at <= until
        and (only_topic is null or (event).topic = only_topic)
$$;

-- Puts a page of events back in the outbox, and moves `after` past it; to null after the last.
create or replace function _republish(
    inout after timestamptz, until timestamptz, only_topic text, out events integer
)
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    page_end timestamptz := (
        select published_at from _event_log where published_at > after and published_at <= until
        order by published_at offset 10000 limit 1);
begin
    insert into _event_outbox (
        publish_at, place, bytes, is_repeat, ordering_key, event, payload, task_id)
    select clock_timestamp(), place, bytes, true, ordering_key, event, payload, task_id
    from _event_log
    where published_at > after and published_at <= coalesce(page_end, until)
        and (only_topic is null or (event).topic = only_topic)
    order by published_at;
    get diagnostics events = row_count;
    -- A loss is made good only by a period that takes in the last event before it.
    delete from _event_loss
    where only_row and resume_at is null and only_topic is null and coalesce((
        select max(published_at) > after and max(published_at) <= coalesce(page_end, until)
        from _event_log where published_at <= noticed_at), true);
    after := page_end;
    perform _wake_relays('events');
end $$;

-- With a `period`, publishing rests while subscribers declare their queues again. Returns whether
-- any event can have been lost.
create or replace function _note_broker_loss(period interval) returns boolean
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    latest timestamptz := (select max(published_at) from _event_log);
begin
    insert into _event_loss as loss (noticed_at, resume_at, resend_after)
    select now(), case when period is not null then now() + interval '30 seconds' end,
        latest - period where latest is not null
    on conflict (only_row) do update set
        noticed_at = excluded.noticed_at, resume_at = greatest(loss.resume_at, excluded.resume_at),
        resend_after = least(loss.resend_after, excluded.resend_after);
    return found;
end $$;

-- Returns how many events it has put back.
create or replace function _resend_after_loss() returns integer
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    page record;
    cursor_at timestamptz;
begin
    if not pg_try_advisory_xact_lock(_flight_lock()) then
        return 0;
    end if;
    select resend_after into cursor_at from _event_loss where only_row and resume_at <= now()
    for update;
    if not found then
        return 0;
    end if;
    page := _republish(cursor_at, 'infinity', null);
    update _event_loss set resend_after = page.after where only_row;
    delete from _event_loss where only_row and resend_after is null;
    return page.events;
end $$;

create or replace function _prune_events(retention interval) returns boolean
language plpgsql security definer set search_path = postrider, pg_temp as $$
declare
    batch constant integer := 5000;
    pruned integer;
begin
    delete from _subscription where name = any(array(
        select name from _subscription where removed_at < now() - interval '1 day' order by name
        for update skip locked));
    delete from _event_loss where only_row and resume_at is null and noticed_at < now() - retention;
    delete from _event_log where ctid = any(array(
        select ctid from _event_log where published_at < now() - retention order by published_at
        limit batch for update skip locked));
    get diagnostics pruned = row_count;
    return pruned = batch;
end $$;

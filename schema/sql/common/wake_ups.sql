-- Wakes relays when this transaction commits. `subject` is 'tasks' or 'events'.
--
-- NOTIFY makes commits queue for a global lock, so of those that overlap only one sends it. The
-- others lose little: a relay that has just been woken polls quickly.
create or replace function _wake_relays(subject text) returns void language plpgsql as $$
begin
    if current_setting('postrider.wakes_' || subject, true) = 'on'
        or not _try_lock_wake_up(subject)
    then
        return;
    end if;
    perform set_config('postrider.wakes_' || subject, 'on', true);
    if current_setting('max_prepared_transactions') = '0' then
        perform pg_notify('postrider', subject);
    else
        insert into _wake_up values (subject);
    end if;
end $$;

-- A transaction that has sent NOTIFY cannot be prepared. So where the server allows that, the
-- choice waits for the statement that ends it. Polling finds what a prepared transaction wrote.
create or replace function _wake_at_commit() returns trigger
language plpgsql security definer set search_path = postrider, pg_temp as $$
begin
    delete from _wake_up where ctid = new.ctid;
    if current_query() !~* '\m(prepare\s+transaction|set\s+constraints)\M' then
        perform pg_notify('postrider', new.subject);
    end if;
    return null;
end $$;

do $$
begin
    create constraint trigger wake_at_commit after insert on _wake_up
        deferrable initially deferred for each row execute function _wake_at_commit();
exception when duplicate_object then
    null;
end $$;

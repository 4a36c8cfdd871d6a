-- Every advisory lock, by name. schema/sql/README.md gives the order in which locks are taken.
-- The numbers never change, since transactions of two releases overlap during an upgrade.
-- 1886351988 is "post" in ASCII. migrate.sql takes (1886351988, 0).

-- There is one for each 10 ms, so a transaction that stays open silences no others for long.
create or replace function _try_lock_wake_up(subject text) returns boolean language sql as $$
    select pg_try_advisory_xact_lock(
        case subject when 'events' then 1886351994 else 1886351993 end,
        ((date_part('epoch', clock_timestamp()) * 100)::bigint & 2147483647)::integer)
$$;

-- One relay at a time adds up the progress of runs.
create or replace function _try_lock_runs() returns boolean
language sql as $$
    select pg_try_advisory_xact_lock(1886351988, 3)
$$;

-- One relay at a time reconciles a queue's ledger.
create or replace function _try_lock_ledger(queue_name text) returns boolean
language sql as $$
    select pg_try_advisory_xact_lock(1886351989, hashtext(queue_name))
$$;

-- Keys share 64 locks, so that a transaction with many keys cannot exhaust PostgreSQL's.
create or replace function _key_lock(key text) returns integer
language sql immutable as $$
    select hashtext(key) & 63
$$;

create or replace function _take_key_lock(number integer) returns void
language sql as $$
    select pg_advisory_xact_lock(1886351990, number)
$$;

-- Whoever holds this lock is the only one to change ordered events.
create or replace function _order_lock() returns bigint
language sql immutable as $$
    select 1886351991::bigint
$$;

-- Shared by batches of events in flight, which a resend after a loss must not miss.
create or replace function _flight_lock() returns bigint
language sql immutable as $$
    select 1886351992::bigint
$$;

-- Makes a repeated sync wait for the first, and lets the rescuer find a frozen worker's backend.
create or replace function _sync_lock(lease_id uuid, queue_name text) returns bigint
language sql immutable as $$
    select hashtextextended(queue_name || lease_id::text, 0)
$$;

-- Whoever holds this lock is the only one to choose from a queue's ready sets, or to change them.
create or replace function _choice_lock(queue_name text) returns bigint
language sql immutable as $$
    select hashtextextended(queue_name, 1886351995)
$$;

-- Held by an edit that depends on what it overwrites, also while that has no row.
create or replace function _edit_lock(noun text, name text) returns bigint
language sql immutable as $$
    select hashtextextended('postrider edit ' || noun || ' ' || name, 0)
$$;

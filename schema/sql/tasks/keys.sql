-- Locks a task's row and returns its id, or else returns null and holds no lock.
create or replace function _lock_if_pending(task uuid) returns tid language plpgsql as $$
declare
    row_id tid;
begin
    -- If the task starts meanwhile, PostgreSQL locks its row and only then finds that it no longer
    -- matches. Rolling back this block gives the lock back, so that the task can finish.
    select ctid into strict row_id from _live where id = task and attempt_id is null for update;
    return row_id;
exception when no_data_found then
    return null;
end $$;

-- An erased task's key is kept as this, under the kind ''.
create or replace function _key_digest(task_kind text, task_key text) returns text
language sql stable as $$
    select encode(sha256(convert_to(task_kind || ' ' || task_key, 'UTF8')), 'hex')
$$;

-- Gives a key to a new task unless another holds it, and returns the holder. With `pin`, a
-- pending holder stays locked, so that the caller can overwrite it.
create or replace function _take_key(task_kind text, task_key text, candidate uuid, pin boolean)
returns uuid
language plpgsql as $$
declare
    holder uuid;
begin
    -- Each step can find that another transaction has just freed or taken the key.
    for try in 1..1000 loop
        insert into _key (kind, key, task_id) values (task_kind, task_key, candidate)
        on conflict do nothing;
        if found then
            -- After the insert, which waits for an erasure that is hiding this very key.
            select task_id into holder from _key
            where kind = '' and key = _key_digest(task_kind, task_key)
                and expires_at > clock_timestamp();
            if found then
                delete from _key where kind = task_kind and key = task_key;
            end if;
            return coalesce(holder, candidate);
        end if;

        select task_id into holder from _key
        where kind = task_kind and key = task_key
            and (expires_at is null or expires_at > clock_timestamp());
        if not found then
            delete from _key
            where kind = task_kind and key = task_key and expires_at <= clock_timestamp();
            continue;
        end if;

        if pin then
            perform _lock_if_pending(holder);
            continue when not exists (
                select from _key where kind = task_kind and key = task_key and task_id = holder);
        end if;
        return holder;
    end loop;
    raise serialization_failure
        using message = 'postrider: the key keeps changing hands; retry the transaction';
end $$;

-- A cancelled task frees its key at once, unless a repeat of its event would then bring it back.
-- Any other keeps it for a while.
create or replace function _release_keys(task_ids uuid[]) returns void
language plpgsql as $$
begin
    with held as (
        select
            (select k.ctid from _key k where k.kind = f.kind and k.key = f.key and k.task_id = f.id)
                as row_id,
            case when (f.state <> 'cancelled' or (f.origin).id is not null)
                and f.key_ttl > '0' then f.finished_at + f.key_ttl end as expires_at
        from _finished f where f.id = any(task_ids)
    ), freed as (
        delete from _key k using held where k.ctid = held.row_id and held.expires_at is null
    )
    update _key k set expires_at = held.expires_at from held
    where k.ctid = held.row_id and held.expires_at is not null;
end $$;

-- Keeps an operator's change from being made twice, or over one that its author has not seen. Each
-- runs in the change's own transaction.

create or replace function _claim_request(request_id text) returns void
language plpgsql security definer set search_path = postrider, pg_temp as $$
begin
    insert into _request (id, at) values (request_id, clock_timestamp()) on conflict do nothing;
    if not found then
        raise sqlstate 'PR208' using message =
            'postrider: this change has been made already, and was not made again';
    end if;
end $$;

-- Differs whenever the part that an edit would overwrite does. Null if there is none.
create or replace function _version_of(noun text, its_name text) returns text
language sql security definer set search_path = postrider, pg_temp as $$
    select md5(case noun
        when 'schedule' then
            (select definition::text || payload::text from _schedule where name = its_name)
        when 'subscription' then
            (select definition::text from _subscription
                where name = its_name and removed_at is null)
        when 'limit' then (select kinds::text from _gate where (scope, name) = (noun, its_name))
        when 'kind' then (select defaults::text from _gate where (scope, name) = (noun, its_name))
    end)
$$;

-- A null `expected` means that there must be none yet.
create or replace function _expect_version(noun text, its_name text, expected text) returns void
language plpgsql security definer set search_path = postrider, pg_temp as $$
begin
    perform pg_advisory_xact_lock(_edit_lock(noun, its_name));
    perform from _schedule where noun = 'schedule' and name = its_name for update;
    perform from _gate where (scope, name) = (noun, its_name) for update;
    if _version_of(noun, its_name) is distinct from expected then
        raise sqlstate 'PR409' using message = 'postrider: ' || case
            when expected is null and noun <> 'kind'
                then format('name: there is a %s named %s already', noun, its_name)
            else format(
                'someone has changed the %s %s meanwhile; load it again to see how', noun, its_name)
        end;
    end if;
end $$;

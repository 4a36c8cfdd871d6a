-- The tasks whose ids end with these four bytes. The view `tasks` would read _live three times.
create or replace function _ids_ending_with(ending bytea) returns setof uuid
language sql stable security definer set search_path = postrider, pg_temp
set enable_seqscan = on set jit = off as $$
    select id from (select id from _live union all select id from _finished) every_task
    where substring(uuid_send(id) from 13) = ending limit 50
$$;

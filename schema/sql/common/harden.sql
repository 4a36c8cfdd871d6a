-- Applied last, to every function.

-- PostgreSQL lets PUBLIC execute a new function.
revoke all on all functions in schema postrider from public;

-- Queue tables swing between empty and huge faster than their statistics follow, and a plan made
-- for an empty table would scan a huge one. Every query here has an index or a row id to use,
-- unless its function asks for scans.
do $$
declare
    entry_point regprocedure;
begin
    for entry_point in
        select oid from pg_proc
        where pronamespace = 'postrider'::regnamespace and prosecdef
            and 'enable_seqscan=on' <> all(proconfig)
    loop
        execute format('alter function %s set enable_seqscan = off set enable_bitmapscan = off
            set jit = off set plan_cache_mode = force_generic_plan', entry_point);
    end loop;
end $$;

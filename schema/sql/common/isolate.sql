-- Calls a function with a batch of rows. A batch that fails is split until the bad rows are found,
-- and the others go through. Returns the bad ones, by their index from 1.
create or replace function _isolate(step text, batch anyarray)
returns table (index integer, problem text) language plpgsql as $$
declare
    half integer := cardinality(batch) / 2;
begin
    execute format('select from %I($1)', step) using batch;
exception
    when data_exception or integrity_constraint_violation or program_limit_exceeded
        or raise_exception
    then
        if half = 0 then
            return query select 1, sqlerrm;
        else
            return query select * from _isolate(step, batch[:half]);
            return query select half + i.index, i.problem from _isolate(step, batch[half + 1:]) i;
        end if;
end $$;

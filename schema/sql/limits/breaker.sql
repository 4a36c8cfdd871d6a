create or replace function _new_breaker(
    state text, since timestamptz default null, cooldown interval default null,
    slots integer default null
) returns _breaker
language sql immutable as $$
    select (state, 0, 0, since, cooldown, slots)::_breaker
$$;

-- A circuit breaker after some more attempts have ended. It opens when most of about the last 20
-- have failed. After a cooldown it lets one run, and doubles that each second while most succeed.
create or replace function _step_breaker(
    b _breaker, succeeded bigint, failed bigint, moment timestamptz, fleet_slots bigint
) returns _breaker
language plpgsql immutable as $$
declare
    kept numeric := 1;
begin
    if b.state = 'open' then
        return case when moment < b.since + b.cooldown then b else _new_breaker(
            'recovering', since => moment, cooldown => b.cooldown, slots => 1) end;
    elsif b.state = 'closed' then
        kept := least(1,
            greatest(0, 20 - succeeded - failed) / greatest(b.succeeded + b.failed, 1));
    end if;
    b.succeeded := round(b.succeeded * kept, 3) + succeeded;
    b.failed := round(b.failed * kept, 3) + failed;

    if b.failed > b.succeeded and b.succeeded + b.failed >= 10
        or b.state = 'recovering' and b.failed > b.succeeded and b.failed >= b.slots
    then
        -- A success shows that the provider is up, and that some tasks fail for their own reasons.
        if b.slots > 1 or b.succeeded > 0 then
            b.cooldown := null;
        end if;
        return _new_breaker('open', since => moment,
            cooldown => least(coalesce(b.cooldown * 2, '1 second'), '30 seconds'), slots => 0);
    elsif b.state = 'recovering' and b.succeeded > b.failed
        and moment >= b.since + interval '1 second' then
        return case when b.slots * 2 >= fleet_slots then _new_breaker('closed')
            else _new_breaker(
                'recovering', since => moment, cooldown => b.cooldown, slots => b.slots * 2) end;
    end if;
    return b;
end $$;

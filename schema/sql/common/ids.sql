-- A UUIDv7, which PostgreSQL only has from version 18. Twelve bits hold the fraction of the
-- millisecond, so that ids sort in the order they were made.
create or replace function _new_id() returns uuid
language plpgsql as $$
declare
    micros bigint := date_part('epoch', clock_timestamp()) * 1000000;
begin
    return lpad(to_hex(micros / 1000), 12, '0')
        || to_hex(x'7000'::integer + micros % 1000 * 4096 / 1000)
        || right(gen_random_uuid()::text, 17);
end $$;

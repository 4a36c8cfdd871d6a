-- Whether code declares this version for the first time. Only then does it take effect, so an old
-- release that restarts undoes neither a new release's version nor an operator's edit.
create or replace function _is_new_declaration(what text, whose text, content text) returns boolean
language plpgsql as $$
begin
    insert into _declaration (scope, name, fingerprint, first_seen_at) values (
        what, whose, sha256(convert_to(content, 'UTF8')), clock_timestamp()) on conflict do nothing;
    if not found then
        return false;
    end if;
    delete from _declaration where ctid = any(array(
        select ctid from _declaration where scope = what and name = whose
        order by first_seen_at desc offset 100));
    return true;
end $$;

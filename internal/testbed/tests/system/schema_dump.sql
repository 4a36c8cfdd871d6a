-- The types, tables and indexes of the schema, as statements. pg_dump's text differs by version.
with relation as (
    select oid, relname as name, relkind as kind, reloptions, obj_description(oid) as comment
    from pg_class where relnamespace = 'postrider'::regnamespace and relkind in ('c', 'r')
), line (relation, section, position, text) as (
    select attrelid, 1, lpad(attnum::text, 3), concat_ws(' ',
        quote_ident(attname), format_type(atttypid, atttypmod),
        (select 'collate "C"' from pg_collation where oid = attcollation and collname = 'C'),
        case when attnotnull then 'not null' end,
        case when attidentity <> '' then 'generated always as identity' end,
        case when attgenerated = '' then 'default ' || pg_get_expr(adbin, adrelid, true)
             else 'generated always as (' || pg_get_expr(adbin, adrelid, true) || ') stored' end)
    from pg_attribute left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
    where attnum > 0 and not attisdropped
    union all
    select conrelid, 2, conname, 'constraint ' || conname || ' ' || pg_get_constraintdef(oid, true)
    from pg_constraint where contype in ('c', 'p', 'u')
)
select concat(
    case when kind = 'c' then format('create type %s as', name) else 'create table ' || name end,
    E' (\n    ',
    (select string_agg(text, E',\n    ' order by section, position collate "C")
     from line where line.relation = r.oid),
    E'\n)', ' with (' || array_to_string(reloptions, ', ') || ')', E';\n',
    'comment on table ' || name || ' is ' || quote_literal(comment) || E';\n',
    (select string_agg(pg_get_indexdef(indexrelid, 0, true) || E';\n', ''
                       order by indexrelid::regclass::text collate "C")
     from pg_index where indrelid = r.oid and not indisunique))
from relation r order by kind, case when kind = 'c' then oid end, name

select pg_advisory_xact_lock(hashtext('shop schema'));
create schema if not exists shop;

create table if not exists shop.stock (
    item text primary key, available integer not null check (available >= 0));
insert into shop.stock values ('kettle', 1000), ('teapot', 0) on conflict do nothing;

create table if not exists shop.orders (
    id bigint generated always as identity primary key,
    item text not null references shop.stock,
    card text,
    state text not null default 'open' check (state in ('open', 'paid', 'closed')),
    needs_attention boolean not null default false
);

-- These two stand in for a payment provider's own records.
create table if not exists shop.provider_calls (
    idempotency_key uuid primary key, calls integer not null, charge_id uuid);
create table if not exists shop.provider_outages (card text primary key);

create table public.sales (tenant text not null, region text not null, cents bigint not null);
alter table public.sales enable row level security;
create policy own_rows on public.sales using (tenant = current_setting('app.tenant'));

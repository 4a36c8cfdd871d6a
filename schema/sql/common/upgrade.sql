-- Runs before an upgrade's migrations, and locks all that they alter. Taking these locks one by one
-- could deadlock with an application's transaction, and PostgreSQL might pick that as the victim.
-- So only the first lock is waited for long. If another is not free at once, all are given back,
-- and the next try begins with that one.
do $$
declare
    relations text[] :=
        '{_live, _finished, _run, _cancel_request, _replay, _replay_task, _queue, _held, _handout,
        _gate, _permit, _subscription, _event_outbox, _event_log, tasks, attempts}';
    relation text;
    give_up_at timestamptz := clock_timestamp() + interval '1 minute';
begin
    -- This lock blocks no application, and waiting for it makes autovacuum give way.
    for relation in select tablename from pg_tables where schemaname = 'postrider' loop
        execute format('lock table %I in share update exclusive mode', relation);
    end loop;
    loop
        begin
            set local lock_timeout = '3s';
            foreach relation in array relations loop
                if relation in ('tasks', 'attempts') then
                    -- It changes nothing. LOCK would take the view's tables too.
                    execute format('alter view %I reset (check_option)', relation);
                else
                    execute format('lock table %I', relation);
                end if;
                set local lock_timeout = '50ms';
            end loop;
            exit;
        exception when lock_not_available or deadlock_detected then
            if clock_timestamp() > give_up_at then
                raise lock_not_available using message = format(
                    'postrider: an open transaction keeps %s locked; nothing was migrated',
                    relation);
            end if;
            relations := relation || array_remove(relations, relation);
        end;
        -- Lets the transactions that queued up behind the locks go through.
        perform pg_sleep(0.1 + random() / 2);
    end loop;
    set local lock_timeout = '10s';
end $$;

//! Release 1 beside this release. `compose/release-1` builds it from git history.

use std::{
    fs,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Result, ensure};
use postrider_admin::grants::{Role, statements};
use postrider_testbed::{
    Servers, Signal, Stack, eventually,
    script::{self, Script},
};
use sqlx::{Connection, PgConnection, PgPool};

use crate::*;

const WRITE: &str = r#"{"runs":[["Write"]]}"#;
const FLAKY: &str = r#"{"runs":[["Write",{"Fail":"once"}],["Write"]]}"#;
const ROLES: [(&str, Role); 5] = [
    ("producer", Role::Producer),
    ("worker", Role::Worker),
    ("relay", Role::Relay),
    ("operator", Role::Operator),
    ("viewer", Role::Viewer),
];

fn release_1() -> Result<PathBuf> {
    Ok(Servers::variable("POSTRIDER_RELEASE_1")?.into())
}

struct Upgrade {
    bed: Bed,
    is_restricted: bool,
}

impl Upgrade {
    fn url_of(&self, role: &str) -> String {
        match self.bed.database_url.rsplit_once('@') {
            Some((_, server)) if self.is_restricted => format!("postgres://{role}:pass@{server}"),
            _ => self.bed.database_url.clone(),
        }
    }

    fn old(&self, program: &str, role: &str, arguments: &str) -> Result<Command> {
        let mut command = self.bed.command(release_1()?.join(program));
        command.args(arguments.split_whitespace()).env("DATABASE_URL", self.url_of(role));
        Ok(command)
    }

    async fn run_old(&self, program: &str, role: &str, arguments: &str) -> Result<()> {
        let mut process = Process::spawn(&mut self.old(program, role, arguments)?)?.quiet();
        ensure!(process.exit().await?.success(), "{arguments}: {}", process.log());
        Ok(())
    }

    async fn start_new(&self, role: &str, arguments: &str) -> Result<Process> {
        start(node(&self.bed, arguments).env("DATABASE_URL", self.url_of(role))).await
    }

    async fn install_release_1(&self) -> Result<()> {
        let bed = &self.bed;
        bed.run("create role owner login password 'pass' in role pg_signal_backend").await?;
        bed.run(format!("grant create on database {} to owner", bed.name)).await?;
        self.run_old("postrider", "owner", "migrate").await?;
        for (role, _) in ROLES {
            bed.run(format!("create role {role} login password 'pass'")).await?;
            let grant = format!("grants --role {role} --to {role} --apply");
            self.run_old("postrider", "owner", &grant).await?;
        }
        bed.run(format!("set local search_path = public; {}", script::TABLES)).await?;
        // Users may have built on a function that gains an argument.
        bed.run(format!(
            "create view public.users_own as select postrider.enqueue('script', '{WRITE}');
             grant select on users_own to producer;
             grant insert on effects to worker"
        ))
        .await?;
        self.run_old("postrider", "operator", "kinds set script --global-concurrency 3").await
    }

    /// Every way in that release 1 has. Returns how many tasks that makes.
    async fn produce(&self, is_done: &AtomicBool) -> Result<i64> {
        // One connection throughout, so that its statements are prepared before the migration.
        let mut connection = PgConnection::connect(&self.url_of("producer")).await?;
        let mut rounds = 0;
        while !is_done.load(Ordering::Relaxed) {
            rounds += 1;
            let keyed = format!("enqueue script {FLAKY} --key {rounds} --ordering-key account");
            self.run_old("postrider", "producer", &keyed).await?;
            self.run_old("postrider", "producer", &keyed).await?;
            let bulk = format!("producer {WRITE} --bulk");
            self.run_old("testbed-node", "producer", &bulk).await?;
            let event = format!("producer {WRITE} --topic {}", self.bed.name);
            self.run_old("testbed-node", "producer", &event).await?;
            let from_sql = "select postrider.enqueue('script', $1::jsonb),
                postrider.fan_out('script', jsonb_build_array($1::jsonb), 'script', $1::jsonb)
                from users_own";
            sqlx::query(from_sql).bind(WRITE).execute(&mut connection).await?;
        }
        Ok(rounds * 7)
    }

    async fn until_more_succeed(&self, condition: &str) -> Result<()> {
        let rows = format!("postrider.attempts where outcome = 'succeeded' and {condition}");
        let before = self.bed.count(&rows).await?;
        eventually(&rows, async || Ok(self.bed.count(&rows).await? >= before + 15)).await
    }

    async fn rights(&self) -> Result<Vec<String>> {
        self.bed
            .column(
                "select proname || ' ' || unnest(proacl)::text from pg_proc
                 where pronamespace = 'postrider'::regnamespace
                 union select attname || ' ' || unnest(attacl)::text from pg_attribute
                 where attrelid = 'postrider.tasks'::regclass order by 1",
            )
            .await
    }
}

async fn upgrade_under_load(is_restricted: bool) -> Result<()> {
    /// Tasks with a tenant and a priority, which only release 1 is there to run.
    const RANKED: u8 = 5;
    // Roles belong to a whole server.
    let stack = Stack::start(&["postgres"]).await?;
    let upgrade = Upgrade { bed: Bed::empty(stack.servers()?, None).await?, is_restricted };
    let bed = &upgrade.bed;
    upgrade.install_release_1().await?;
    let work = format!("worker --name old --subscribe {} --schedule", bed.name);
    let mut old_processes = [
        start(&mut upgrade.old("testbed-node", "relay", "relay")?).await?,
        start(upgrade.old("testbed-node", "worker", &work)?.arg("@every 1s")).await?,
    ];

    let is_done = AtomicBool::new(false);
    let roll_out = async {
        upgrade.until_more_succeed("true").await?;
        let owner = PgPool::connect(&upgrade.url_of("owner")).await?;
        assert_eq!(postrider_schema::migrate(&owner).await?.previous_version, 6);
        upgrade.until_more_succeed("true").await?;
        let ranked = |n: u8| Script::writing().task().tenant(n % 2).priority(n);
        for task in bed.enqueue_all((1..=RANKED).map(ranked)).await? {
            bed.until_state(task, "succeeded").await?;
        }
        let new_relay = upgrade.start_new("relay", "relay").await?;
        let new_worker = upgrade.start_new("worker", "worker --name new").await?;
        upgrade.until_more_succeed("worker = 'new'").await?;
        upgrade.until_more_succeed("worker = 'old'").await?;
        for command in ["status", "kinds list", "tasks list"] {
            upgrade.run_old("postrider", "viewer", command).await?;
        }
        for process in &mut old_processes {
            assert!(process.end(Signal::TERM).await?.success());
        }
        upgrade.until_more_succeed("worker = 'new'").await?;
        is_done.store(true, Ordering::Relaxed);
        anyhow::Ok([new_relay, new_worker])
    };
    let (produced, new_processes) = tokio::try_join!(upgrade.produce(&is_done), roll_out)?;
    let produced = produced + i64::from(RANKED);

    upgrade.run_old("postrider", "operator", "schedules pause declared").await?;
    bed.until_count("postrider.tasks where schedule is null and state = 'succeeded'", produced)
        .await?;
    bed.until_count("postrider.tasks where state <> 'succeeded'", 0).await?;
    let scheduled = bed.count("postrider.tasks where schedule is not null").await?;
    assert!(scheduled > 0);
    expect_one_effect_each(bed, produced + scheduled).await?;
    let runs = "(select distinct window_end, shard from postrider.tasks where schedule <> '') s";
    assert_eq!(bed.count(runs).await?, scheduled);
    let in_order = "select key::int from postrider.tasks where ordering_key = 'account'
        order by finished_at";
    assert!(bed.column::<i32>(in_order).await?.is_sorted());
    let at_once = "select max((select count(*) from postrider.attempts b
        where b.started_at <= a.started_at and a.started_at < b.finished_at))
        from postrider.attempts a";
    assert!(bed.get::<i64>(at_once).await? <= 3);
    for process in old_processes.iter().chain(&new_processes) {
        let log = process.log();
        // A call that has waited for the migration is refused on purpose, once, and asked again.
        let is_refused_once =
            |line: &str| line.contains("\"_held\"") && line.ends_with("failures=1");
        let has_retried =
            log.lines().any(|line| line.contains("retrying") && !is_refused_once(line));
        assert!(!has_retried && !log.contains("ERROR"), "{log}");
    }

    // Running `grants` again would add nothing.
    let carried_over = upgrade.rights().await?;
    for (name, role) in ROLES {
        bed.run(statements(role, name).concat()).await?;
    }
    assert_eq!(upgrade.rights().await?, carried_over);
    Ok(())
}

#[tokio::test]
async fn an_upgrade_under_load_loses_and_doubles_nothing() -> Result<()> {
    upgrade_under_load(false).await
}

#[tokio::test]
async fn an_upgrade_under_restricted_roles_needs_no_new_grants() -> Result<()> {
    upgrade_under_load(true).await
}

#[tokio::test]
async fn its_workers_never_get_an_encrypted_task() -> Result<()> {
    crate::encryption::install_keys()?;
    let upgrade = Upgrade { bed: Bed::new().await?, is_restricted: false };
    let bed = &upgrade.bed;
    let _relay = upgrade.start_new("relay", "relay").await?;
    let _worker = start(&mut upgrade.old("postrider", "worker", "work --handler k=true")?).await?;
    let task = || postrider_producer::NewTask::untyped("k", &());
    let encrypted = || task().encrypt(postrider_producer::Encrypt::Data);
    // A tenant's task comes from a ready set, and any other by its ticket.
    bed.enqueue_all([encrypted(), encrypted().tenant("ann"), task(), task().tenant("ann")]).await?;
    bed.until_succeeded(2).await?;
    bed.until_count("postrider.tasks where state = 'pending' and last_error_code = 'missing_key' and attempt = 0", 2).await?;
    assert_eq!(bed.count("postrider.attempts").await?, 2);
    Ok(())
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Whether the new line has all words of the old, in their order.
fn extends(new: &str, old: &str) -> bool {
    let mut new_words = words(new);
    words(new).next() == words(old).next()
        && words(old).all(|word| new_words.any(|candidate| candidate == word))
}

#[test]
fn the_public_surface_has_only_gained() -> Result<()> {
    let current = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../surface");
    // A caller cannot tell whether a method changes the `self` that it owns.
    let read = |path| fs::read_to_string(path).map(|text| text.replace("(mut self", "(self"));
    for file in fs::read_dir(release_1()?.join("surface"))? {
        let file = file?;
        let new = read(current.join(file.file_name()))?;
        let mut unmatched: Vec<_> = new.lines().collect();
        for old in read(file.path())?.lines() {
            // A Rust signature breaks by gaining words too, so only lists of exports may grow.
            let may_grow = file.file_name() != "rust.txt" || old.starts_with("//");
            let same = unmatched.iter().position(|line| *line == old);
            let grown = || unmatched.iter().position(|line| may_grow && extends(line, old));
            let Some(index) = same.or_else(grown) else {
                panic!("{} has lost: {old}", file.file_name().display());
            };
            unmatched.remove(index);
        }
    }
    Ok(())
}

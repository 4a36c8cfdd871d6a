//! Other task systems, installed on request. Each has a small program in `peers/` with two verbs:
//! `fill N` inserts in bulk and prints the seconds it took; `work N` prints `loaded`, waits for a
//! line, and runs tasks as our own probe does. `SLOTS`, `LOCAL_QUEUE` and `POOL` tune it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use postrider_testbed::{Bed, Process, Signal};

use crate::rig::servers::await_line;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Peer {
    River,
    Graphile,
    Celery,
    /// It runs workflows of three steps.
    Dbos,
}

/// How a peer's workers are set up. A zero leaves the choice to its program.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    pub(crate) processes: u64,
    /// Of each process.
    pub(crate) slots: u32,
    /// How many tasks Graphile Worker fetches ahead.
    pub(crate) local_queue: u32,
    /// The connections of DBOS.
    pub(crate) pool: u32,
}

impl Peer {
    /// Those that run plain tasks.
    pub(crate) const ALL: [Self; 3] = [Self::River, Self::Graphile, Self::Celery];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::River => "river",
            Self::Graphile => "graphile",
            Self::Celery => "celery",
            Self::Dbos => "dbos",
        }
    }

    /// The settings worth trying. The first is what its own docs or benchmark use, in one process.
    pub(crate) fn tunings(self) -> Vec<Tuning> {
        let tunings: &[_] = match self {
            Self::River => &[(1, 2000, 0), (2, 2000, 0), (1, 10_000, 0), (2, 500, 0)],
            Self::Graphile => {
                &[(1, 24, 500), (2, 24, 500), (4, 24, 500), (1, 24, 2000), (2, 24, 2000)]
            }
            Self::Celery => &[(1, 0, 0)],
            Self::Dbos => {
                let tuning =
                    |(processes, slots, pool)| Tuning { processes, slots, local_queue: 0, pool };
                return [(1, 100, 10), (1, 500, 16), (1, 500, 64), (2, 250, 32)]
                    .map(tuning)
                    .to_vec();
            }
        };
        let tuning =
            |&(processes, slots, local_queue)| Tuning { processes, slots, local_queue, pool: 0 };
        tunings.iter().map(tuning).collect()
    }

    /// Beside this program, so that `cargo clean` removes it.
    fn home(self) -> Result<PathBuf> {
        Ok(std::env::current_exe()?.with_file_name("peers").join(self.name()))
    }

    fn source(self, file: &str) -> PathBuf {
        Path::new(SOURCES).join(self.name()).join(file)
    }

    pub(crate) async fn install(self) -> Result<()> {
        eprintln!("installing {}", self.name());
        let home = self.home()?;
        fs::create_dir_all(&home)?;
        let script = match self {
            Self::River => {
                r#"cargo build --release --locked --quiet --manifest-path "$1" --target-dir ."#
            }
            // It needs a later compiler than Postrider does.
            Self::Dbos => {
                r#"cargo +1.95.0 build --release --locked --quiet --manifest-path "$1" --target-dir ."#
            }
            Self::Graphile => "npm install --silent --prefix . graphile-worker@0.17.3",
            Self::Celery => {
                "python3 -m venv . && bin/pip install --quiet --disable-pip-version-check celery==5.7.0"
            }
        };
        let mut install = tokio::process::Command::new("sh");
        install
            .args(["-c", script, "sh"])
            .arg(self.source("Cargo.toml"))
            .current_dir(home)
            .stdout(std::io::stderr());
        ensure!(install.kill_on_drop(true).status().await?.success(), "this failed: {script}");
        Ok(())
    }

    fn spawn(self, bed: &Bed, verb: &str, tasks: u64, tuning: Tuning) -> Result<Process> {
        let home = self.home()?;
        let (program, script) = match self {
            Self::River | Self::Dbos => (home.join(format!("release/{}-peer", self.name())), None),
            Self::Graphile => ("node".into(), Some(self.source("peer.mjs"))),
            Self::Celery => (home.join("bin/python"), Some(self.source("peer.py"))),
        };
        let mut command: Command = bed.command(program);
        command
            .args(script)
            .args([verb, &tasks.to_string()])
            .current_dir(home)
            .env("QUEUE", &bed.name)
            .env("SLOTS", tuning.slots.to_string())
            .env("POOL", tuning.pool.to_string())
            .env("LOCAL_QUEUE", tuning.local_queue.to_string());
        Ok(Process::spawn(&mut command)?.quiet())
    }

    /// Sets up the peer's tables, inserts tasks, and returns how many seconds the inserts took.
    pub(crate) async fn fill(self, bed: &Bed, tasks: u64) -> Result<f64> {
        let mut process = self.spawn(bed, "fill", tasks, self.tunings()[0])?;
        await_line(&mut process, "filled in ").await?;
        process.exit().await?;
        let log = process.log();
        Ok(log
            .split("filled in ")
            .nth(1)
            .and_then(|rest| rest.lines().next())
            .context("no time")?
            .parse()?)
    }

    /// Starts a worker that waits for a line, so that loading its language is not timed.
    pub(crate) async fn load(self, bed: &Bed, expected: u64, tuning: Tuning) -> Result<Process> {
        let mut process = self.spawn(bed, "work", expected, tuning)?;
        await_line(&mut process, "loaded").await?;
        Ok(process)
    }

    /// Celery's children would outlive a kill.
    pub(crate) async fn stop(mut worker: Process) -> Result<()> {
        worker.end(Signal::TERM).await.map(drop)
    }

    /// The rows of tasks that have yet to be recorded as finished.
    pub(crate) fn unfinished(self) -> Option<&'static str> {
        match self {
            Self::River => Some("river_job where state in ('available', 'running')"),
            Self::Graphile => Some("graphile_worker._private_jobs"),
            Self::Dbos => Some("dbos.workflow_status where status <> 'SUCCESS'"),
            Self::Celery => None,
        }
    }

    /// A statement that enqueues a probe that is due at `$1`, and wakes the workers.
    pub(crate) fn enqueue_statement(self) -> Option<&'static str> {
        match self {
            Self::River => Some(
                r#"with job as (insert into river_job (kind, args, max_attempts)
                    values ('probe', jsonb_build_object('number', 0, 'due', $1), 25))
                select pg_notify('public.river_insert', '{"queue": "default"}')"#,
            ),
            Self::Graphile => {
                Some("select from graphile_worker.add_job('probe', json_build_object('due', $1))")
            }
            Self::Celery | Self::Dbos => None,
        }
    }
}

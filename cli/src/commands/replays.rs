use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use clap::{Subcommand, value_parser};
use postrider_admin::{
    Admin,
    audit::Signature,
    format::{count, instant},
    replay::{Guards, Replay, State},
};

use crate::{
    output::{note, print_json, print_line, print_table, progress},
    settings::Settings,
};

const REFRESH: Duration = Duration::from_millis(200);
/// How long a replay that stands still is followed: once all is sent, while it lacks a relay or
/// a worker, and otherwise.
const LAST_OUTCOMES_PATIENCE: Duration = Duration::from_secs(3);
const BLOCKED_PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List replays, newest first
    #[command(after_help = "Example:\n  postrider replays list")]
    List {
        /// The most replays to list
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..=100_000))]
        limit: u32,
    },
    /// Follow a replay's progress
    #[command(after_help = "Example:\n  postrider replays watch 12")]
    Watch {
        /// The replay
        id: i64,
    },
    /// Send no more of a replay's tasks; those in flight go on
    #[command(
        after_help = "Example:\n  postrider replays stop 12 --reason 'the bank is slow again'"
    )]
    Stop {
        /// The replay
        id: i64,
        #[command(flatten)]
        signature: Signature,
    },
    /// Go on with a stopped or halted replay, from a new trial; guards not given stay as they were
    #[command(after_help = "Example:\n  postrider replays resume 12 --rate 20/s")]
    Resume {
        /// The replay
        id: i64,
        /// Resume the replay and leave, rather than follow it
        #[arg(long)]
        detach: bool,
        #[command(flatten)]
        guards: Guards,
        #[command(flatten)]
        signature: Signature,
    },
}

impl Command {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let mut admin = settings.admin().await?;
        let (mut replay, follows) = match self {
            Self::List { limit } => return list(&admin.replays(None, limit).await?, settings),
            Self::Stop { id, signature } => {
                let replay = admin.stop_replay(id, &signature).await?;
                return if settings.json {
                    print_json(&replay)
                } else {
                    print_line(describe(&replay))
                };
            }
            Self::Watch { id } => (admin.replay(id).await?, true),
            Self::Resume { id, detach, guards, signature } => {
                (admin.resume_replay(id, &guards, &signature).await?, !detach)
            }
        };
        if follows {
            replay = follow(&mut admin, replay).await?;
        }
        if settings.json {
            print_json(&replay)?;
        }
        conclude(&replay, settings)
    }
}

/// Shows progress until the replay ends or stands still.
pub(super) async fn follow(admin: &mut Admin, mut replay: Replay) -> Result<Replay> {
    let (id, progress, mut moved_at) = (replay.id, progress(Some(replay.total)), Instant::now());
    progress.set_position(replay.total - replay.waiting);
    progress.reset_eta();
    while replay.state == State::Running {
        let patience = match replay {
            Replay { waiting: 0, .. } => LAST_OUTCOMES_PATIENCE,
            Replay { is_blocked: true, .. } => BLOCKED_PATIENCE,
            _ => PATIENCE + Duration::from_secs_f64(10.0 / replay.rate_per_second),
        };
        if moved_at.elapsed() > patience {
            break;
        }
        tokio::time::sleep(REFRESH).await;
        let latest = admin.replay(id).await;
        let latest = latest.map_err(|error| {
            anyhow!("{error}; the replay goes on: postrider replays watch {id}")
        })?;
        if (latest.waiting, latest.in_flight) != (replay.waiting, replay.in_flight) {
            moved_at = Instant::now();
        }
        replay = latest;
        progress.set_position(replay.total - replay.waiting);
        progress.set_message(format!("({} failed again)", replay.failed));
    }
    progress.finish_and_clear();
    if replay.state == State::Running && (replay.is_blocked || replay.waiting > 0) {
        note(
            "The replay is waiting for a relay or for its tasks to end; `postrider doctor` says why.",
        );
    }
    Ok(replay)
}

/// Fails if the replay has ended early.
pub(super) fn conclude(replay: &Replay, settings: &Settings) -> Result<()> {
    if !settings.json {
        print_line(describe(replay))?;
    }
    let id = replay.id;
    match replay.state {
        State::Halted => bail!(
            "replay {id} halted, since too many tasks failed again, with: {}. Mend that, then run `postrider replays resume {id}`",
            replay.last_error.as_deref().unwrap_or("no error")
        ),
        State::Stopped => bail!("replay {id} was stopped; `postrider replays resume {id}` goes on"),
        State::Running | State::Finished => Ok(()),
    }
}

fn describe(replay: &Replay) -> String {
    let outcomes = [
        (replay.succeeded, "succeeded"),
        (replay.failed, "failed again"),
        (replay.in_flight, "in flight"),
        (replay.expired, "expired"),
        (replay.skipped, "skipped"),
        (replay.waiting, "to go"),
    ];
    let outcomes = outcomes
        .iter()
        .filter(|(tasks, _)| *tasks > 0)
        .map(|(tasks, outcome)| format!(", {tasks} {outcome}"));
    let (id, state, replayed) = (replay.id, replay.state.as_str(), count(replay.replayed, "task"));
    format!("Replay {id} is {state}. Replayed {replayed}{}.", outcomes.collect::<String>())
}

fn list(replays: &[Replay], settings: &Settings) -> Result<()> {
    let row = |replay: &Replay| {
        let counts =
            [replay.total, replay.waiting, replay.in_flight, replay.succeeded, replay.failed];
        let start =
            [replay.id.to_string(), replay.state.as_str().to_owned(), instant(replay.started_at)];
        let signature =
            [&replay.actor, &replay.reason].map(|text| text.clone().unwrap_or_default());
        start.into_iter().chain(counts.map(|tasks| tasks.to_string())).chain(signature).collect()
    };
    if settings.json {
        print_json(&replays)
    } else if replays.is_empty() {
        note("There is no replay.");
        Ok(())
    } else {
        let header = [
            "ID",
            "STATE",
            "BEGAN",
            "TASKS",
            "TO GO",
            "IN FLIGHT",
            "SUCCEEDED",
            "FAILED",
            "BY",
            "REASON",
        ];
        print_table(&header, replays.iter().map(row))
    }
}

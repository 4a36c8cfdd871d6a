use std::{
    io::{IsTerminal, stdout},
    path::PathBuf,
};

use anyhow::{Result, anyhow};
use chrono::{DateTime, Utc};
use clap::{Args, Subcommand, value_parser};
use postrider_admin::{
    Usage,
    audit::Signature,
    format::{count, or_dash, plain_instant, window},
    schedule_input::ScheduleInput,
    schedules::{Put, Schedule},
    values,
};
use serde_json::{json, value::RawValue};

use super::{Target, runs};
use crate::{
    output::{note, print_json, print_line, print_table, progress},
    schedule_file,
    settings::Settings,
    text_file,
};

const MAX_FILE_MEBIBYTES: u64 = 16;

const APPLY_HELP: &str = r#"Schedules that the file does not name stay as they are. The fields are the flags of `schedules add`.

Example:
  postrider schedules apply schedules.toml

  [calendars]
  holidays = ["*-12-25", "2027-03-26"]

  [[schedule]]
  name = "reconcile"
  cron = "30 2 * * *"
  tz = "Europe/Berlin"
  calendar = "holidays"
  kind = "ledger.reconcile"
  payload = { currency = "EUR" }
  shards = 8"#;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Add a schedule, or overwrite the one of that name
    #[command(
        after_help = "Example:\n  postrider schedules add reconcile --cron '30 2 * * *' --tz Europe/Berlin \\\n    --kind ledger.reconcile --shards 8 --then ledger.report"
    )]
    Add {
        #[command(flatten)]
        input: Box<ScheduleInput>,
        /// The tasks' payload [default: {}]
        #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
        payload: Option<String>,
        #[command(flatten)]
        signature: Signature,
    },
    /// Add or overwrite all schedules of a TOML file, or none
    #[command(after_help = APPLY_HELP)]
    Apply {
        /// The file; - is standard input
        file: PathBuf,
        /// Show what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        signature: Signature,
    },
    /// List schedules, with their next instant and last success
    #[command(after_help = "Example:\n  postrider schedules list")]
    List,
    /// Print the next instants of an expression; needs no database
    #[command(
        after_help = "Example:\n  postrider schedules preview --cron '0 0 9 LW * ?' --tz America/New_York"
    )]
    Preview(Preview),
    /// List runs, or show one run's shards with their attempts and traces
    #[command(
        after_help = "Examples:\n  postrider schedules runs reconcile\n  postrider schedules runs --id 0193f1c2-7a4e-7c3b-9d2a-5b8e1f0a6c47"
    )]
    Runs(runs::List),
    /// Start an extra run now, for the latest complete window
    #[command(after_help = "Example:\n  postrider schedules run reconcile --worker canary")]
    Run(runs::RunNow),
    /// Run past windows
    #[command(
        after_help = "Example:\n  postrider schedules backfill reconcile --since 2027-03-01 --until 2027-03-08"
    )]
    Backfill(runs::Backfill),
    /// Fire no more; runs that have begun go on
    #[command(after_help = "Example:\n  postrider schedules pause reconcile")]
    Pause(Target),
    /// Fire again from the next instant on
    #[command(after_help = "Example:\n  postrider schedules resume reconcile")]
    Resume(Target),
    /// Delete a schedule; tasks that it has enqueued go on
    #[command(after_help = "Example:\n  postrider schedules remove reconcile")]
    Remove(Target),
}

impl Command {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let is_pause = matches!(self, Self::Pause(_));
        match self {
            Self::Add { mut input, payload, signature } => {
                let payload = payload.as_deref().map(values::json).transpose();
                let payload = payload.map_err(|problem| Usage(format!("--payload: {problem}")))?;
                input.payload = payload.map(RawValue::from_string).transpose()?;
                let schedules = [input.check().map_err(Usage)?];
                let mut admin = settings.admin().await?;
                for applied in admin.put_schedules(&schedules, Put::Add, &signature, || ()).await? {
                    note(format!("Schedule {}: {}.", applied.name, applied.change));
                }
                show(admin.schedule(&schedules[0].name).await?, settings)
            }
            Self::Apply { file, dry_run, signature } => {
                apply(file, dry_run, &signature, settings).await
            }
            Self::List => {
                let schedules = settings.admin().await?.schedules("", i32::MAX as u32).await?;
                if settings.json { print_json(&schedules) } else { print(&schedules) }
            }
            Self::Preview(preview) => preview.run(settings),
            Self::Runs(list) => list.run(settings).await,
            Self::Run(run) => run.run(settings).await,
            Self::Backfill(backfill) => backfill.run(settings).await,
            Self::Pause(Target { name, signature }) | Self::Resume(Target { name, signature }) => {
                show(
                    settings.admin().await?.pause_schedule(&name, is_pause, &signature).await?,
                    settings,
                )
            }
            Self::Remove(Target { name, signature }) => {
                settings.admin().await?.remove_schedule(&name, &signature).await?;
                if settings.json {
                    print_json(&json!({ "removed": name }))
                } else {
                    print_line(format!("Removed {name}."))
                }
            }
        }
    }
}

async fn apply(
    file: PathBuf,
    is_dry_run: bool,
    signature: &Signature,
    settings: &Settings,
) -> Result<()> {
    let refused = |problem: String| anyhow!("{}: {problem}; nothing was changed", file.display());
    let schedules =
        schedule_file::read(&text_file::read(&file, MAX_FILE_MEBIBYTES)?).map_err(refused)?;
    let (mut admin, progress) = (settings.admin().await?, progress(Some(schedules.len() as u64)));
    let applied = admin
        .put_schedules(&schedules, Put::Apply { is_dry_run }, signature, || progress.inc(1))
        .await;
    progress.finish_and_clear();
    let applied = applied?;
    if settings.json {
        return print_json(&applied);
    }
    let (unchanged, changed): (Vec<_>, Vec<_>) =
        applied.iter().partition(|one| one.change == "unchanged");
    for one in changed {
        print_line(format!(
            "{}{} {}",
            if is_dry_run { "would be " } else { "" },
            one.change,
            one.name
        ))?;
    }
    print_line(format!("{} unchanged.", count(unchanged.len() as u64, "schedule")))
}

fn show(schedule: Schedule, settings: &Settings) -> Result<()> {
    if settings.json { print_json(&schedule) } else { print(&[schedule]) }
}

fn print(schedules: &[Schedule]) -> Result<()> {
    let row = |Schedule { settings, state, record, .. }: &Schedule| {
        let success = record.last_success.as_ref();
        vec![
            settings.name.clone(),
            settings.cron.clone(),
            or_dash(settings.tz.as_ref()),
            settings.kind.clone(),
            record.next_at.map_or((*state).to_owned(), plain_instant),
            or_dash(record.last_run.as_ref().map(|run| run.overall_state())),
            or_dash(success.map(|success| plain_instant(success.at))),
            or_dash(success.map(|success| window((success.window_start, success.window_end)))),
        ]
    };
    print_table(
        &["NAME", "CRON", "ZONE", "KIND", "NEXT", "LAST RUN", "LAST SUCCESS", "ITS WINDOW"],
        schedules.iter().map(row),
    )
}

#[derive(Args)]
pub(crate) struct Preview {
    /// The expression, as for `schedules add`
    #[arg(long, value_name = "EXPR")]
    cron: String,
    /// quartz or spring, where a weekday's number needs it
    #[arg(long)]
    dialect: Option<String>,
    /// The time zone [default: UTC]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// Dates to leave out
    #[arg(long, value_name = "DATES", value_delimiter = ',')]
    except: Vec<String>,
    /// Start after this time [default: now]
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    from: Option<DateTime<Utc>>,
    /// How many instants
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..=100_000))]
    count: u32,
}

impl Preview {
    fn run(self, settings: &Settings) -> Result<()> {
        let Self { cron, dialect, tz, except, from, count } = self;
        let (input, from) = (
            ScheduleInput { cron, dialect, tz, except, ..Default::default() },
            from.unwrap_or_else(Utc::now),
        );
        let timetable =
            input.timing().and_then(|timing| timing.firing_after(from)).map_err(Usage)?;
        let mut instants = timetable.after(from).take(count as usize);
        if settings.json {
            return print_json(&instants.collect::<Vec<_>>());
        }
        let is_read_by_a_person = stdout().is_terminal();
        instants.try_for_each(|instant| match is_read_by_a_person {
            true => print_line(format!("{}  {}", plain_instant(instant), timetable.local(instant))),
            false => print_line(plain_instant(instant)),
        })
    }
}

//! `dead replay`.

use std::path::Path;

use anyhow::{Result, bail};
use clap::Args;
use postrider_admin::{
    Usage,
    format::{count, seconds},
    replay::{Correction, Guards},
    values,
};
use serde_json::json;

use super::{bulk::Bulk, replays};
use crate::{
    output::{note, print_json},
    settings::Settings,
    text_file,
};

pub(super) const AFTER_HELP: &str = r#"Relays carry the replay out, so it goes on if you leave. See `postrider replays`.

Examples:
  postrider dead replay --kind payment.charge --since 2h --rate 50/s --reason 'the bank is back'
  postrider dead replay 0193f1c2-7a4e-7c3b-9d2a-5b8e1f0a6c47 --payload '{"order_id": 7}'"#;

/// Room for the indentation of a payload at its limit.
const MAX_FILE_MEBIBYTES: u64 = 8;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Run the tasks in this queue, rather than their own
    #[arg(long, value_name = "QUEUE", value_parser = values::name)]
    to_queue: Option<String>,
    /// A corrected payload for one task, or @FILE; the old one is kept
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    payload: Option<String>,
    /// Start the replay and leave, rather than follow it
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    bulk: Bulk,
    #[command(flatten)]
    guards: Guards,
}

/// Read here rather than by clap, which would repeat a bad payload in its error.
fn payload(argument: &str) -> Result<String> {
    let text = argument.strip_prefix('@').map_or(Ok(argument.to_owned()), |path| {
        text_file::read(Path::new(path), MAX_FILE_MEBIBYTES)
    })?;
    Ok(values::json(&text).map_err(|problem| Usage(format!("--payload: {problem}")))?)
}

impl Arguments {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let Self { bulk, guards, .. } = &self;
        let correction = Correction {
            queue: self.to_queue.clone(),
            payload: self.payload.as_deref().map(payload).transpose()?,
        };
        if correction.payload.is_some() && bulk.filter().id.len() != 1 {
            bail!(Usage("--payload corrects one task; name it by its id".to_owned()));
        }
        let mut admin = settings.admin().await?;
        let mut selection = admin.select(bulk.filter().dead(), bulk.limit).await?.without_expired();
        let preview = admin.preview(&mut selection).await?;
        let duration = guards.duration(preview.count).as_secs_f64();
        let deed = format!(
            "replay {} in about {}",
            count(preview.count, "task"),
            seconds(duration.max(1.0))
        );

        let mut replay = None;
        for warning in admin.replay_warnings(&preview.groups, correction.queue.as_deref()).await? {
            note(format!("Warning: {warning}"));
        }
        if bulk.agree(&preview, "dead", &deed, settings)? {
            let started =
                admin.start_replay(&selection, &correction, guards, &bulk.signature).await?;
            let id = started.id;
            note(format!(
                "Replay {id} has started. It goes on if you leave; `postrider replays stop {id}` stops it."
            ));
            replay = Some(if self.detach {
                started
            } else {
                replays::follow(&mut admin, started).await?
            });
        }
        if settings.json {
            let mut answer = bulk.describe(&preview);
            answer["followed_up"] = json!(preview.followed_up);
            answer["duration_seconds"] = json!(duration as u64);
            answer["expired"] =
                json!(preview.expired + replay.as_ref().map_or(0, |replay| replay.expired));
            answer["replayed"] = json!(replay.as_ref().map_or(0, |replay| replay.replayed));
            answer["replay"] = json!(replay);
            print_json(&answer)?;
        }
        replay.map_or(Ok(()), |replay| replays::conclude(&replay, settings))
    }
}

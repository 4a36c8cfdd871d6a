use anyhow::Result;

use clap::{Args, value_parser};
use postrider_admin::{audit::Action, audit::ActionFilter, cut_page, format::instant};

use crate::{
    output::{note, print_json, print_table},
    settings::Settings,
};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    filter: ActionFilter,
    /// The most actions to list
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..=100_000))]
    limit: u32,
    /// Go on after this action, the last of the previous page
    #[arg(long, value_name = "ID")]
    after: Option<i64>,
}

impl Arguments {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let mut actions =
            settings.admin().await?.actions(self.after, &self.filter, self.limit + 1).await?;
        let has_more = cut_page(&mut actions, self.limit);
        if settings.json {
            print_json(&actions)?;
        } else if actions.is_empty() {
            note("No action is recorded.");
        } else {
            print_table(
                &["ID", "WHEN", "WHO", "WHAT", "TASKS", "REASON", "DETAIL"],
                actions.iter().map(row),
            )?;
        }
        if let Some(last) = actions.last().filter(|_| has_more) {
            note(format!("There are more; add --after {} or raise --limit.", last.id));
        }
        Ok(())
    }
}

fn row(action: &Action) -> Vec<String> {
    vec![
        action.id.to_string(),
        instant(action.at),
        action.actor.clone(),
        action.action.clone(),
        action.tasks.map(|tasks| tasks.to_string()).unwrap_or_default(),
        action.reason.clone().unwrap_or_default(),
        action.particulars(),
    ]
}

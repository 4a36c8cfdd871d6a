use anyhow::Result;
use clap::{Args, Subcommand};
use postrider_admin::{
    audit::Signature,
    format::{instant, or_dash, seconds},
    limits::Changes,
    tenants::{Tenant, TenantQuery},
    values,
};

use crate::{
    output::{print_json, print_line, print_table},
    settings::Settings,
};

#[derive(Args)]
pub(crate) struct Target {
    /// The tenant
    #[arg(value_parser = values::tenant)]
    name: String,
    #[command(flatten)]
    signature: Signature,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the tenants with the largest backlog, wait or share of run time
    #[command(after_help = "Example:\n  postrider tenants list --sort share --window 5m")]
    List(TenantQuery),
    /// Change a tenant's share of the workers' time
    #[command(after_help = "Example:\n  postrider tenants set acme --weight 3")]
    Set {
        /// Its share against that of other tenants with waiting tasks, which have 1 unless set
        #[arg(long, value_name = "W", value_parser = values::weight)]
        weight: f64,
        #[command(flatten)]
        target: Target,
    },
    /// Start no more of a tenant's tasks; running ones finish, and enqueues go on
    #[command(after_help = "Example:\n  postrider tenants pause acme")]
    Pause(Target),
    /// Let a tenant's tasks start again, after a pause or a hold
    #[command(after_help = "Example:\n  postrider tenants resume acme")]
    Resume(Target),
}

impl Command {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let mut admin = settings.admin().await?;
        let (verb, Target { name, signature }, changes) = match self {
            Self::List(query) => {
                let tenants = admin.tenants(&query).await?;
                return match tenants.is_empty() {
                    _ if settings.json => print_json(&tenants),
                    true => {
                        print_line("No tenant has a task that waits, runs or has just finished.")
                    }
                    false => print(&tenants),
                };
            }
            Self::Set { weight, target } => {
                ("set", target, Changes::default().with("weight", Some(weight)))
            }
            Self::Pause(target) => ("pause", target, Changes::pausing(true)),
            Self::Resume(target) => ("resume", target, Changes::pausing(false)),
        };
        admin.change_tenant(&name, verb, &changes, &signature).await?;
        let tenants =
            admin.tenants(&TenantQuery { tenant: Some(name), ..TenantQuery::default() }).await?;
        match tenants.first() {
            tenant if settings.json => print_json(&tenant),
            Some(_) => print(&tenants),
            None => print_line("The tenant has no setting left, and no task."),
        }
    }
}

pub(super) fn print(tenants: &[Tenant]) -> Result<()> {
    let row = |tenant: &Tenant| {
        let paused = tenant.paused_at.map(|time| format!("paused since {}", instant(time)));
        let held = tenant.held_until.map(|time| format!("held until {}", instant(time)));
        vec![
            tenant.name.clone().unwrap_or("(no tenant)".to_owned()),
            tenant.due.to_string(),
            tenant.running.to_string(),
            or_dash(tenant.longest_wait_seconds.map(seconds)),
            format!("{:.0}%", tenant.share * 100.0),
            tenant.weight.to_string(),
            paused.or(held).unwrap_or_default(),
        ]
    };
    let header = ["TENANT", "DUE", "RUNNING", "LONGEST WAIT", "RUN TIME", "WEIGHT", "STATE"];
    print_table(&header, tenants.iter().map(row))
}

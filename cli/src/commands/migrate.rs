use std::time::Duration;

use anyhow::Result;
use clap::Args;
use postrider_admin::{Admin, Usage, format::count, reach, values};
use postrider_schema::{
    Migrator,
    internal::{Session, namespace_of},
};
use serde_json::json;

use crate::{
    output::{note, print_json, print_line},
    settings::Settings,
};

#[derive(Args)]
pub(crate) struct Arguments {
    /// What sets this database's names apart in RabbitMQ; a clone needs its own
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Move the events that wait under this earlier namespace, and delete its subscriptions' queues
    #[arg(long, value_name = "NAME", value_parser = values::name, conflicts_with = "print")]
    retire_namespace: Option<String>,
    /// Print the SQL instead of running it; needs no database
    #[arg(long)]
    print: bool,
}

impl Arguments {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let mut migrator = Migrator::new();
        if let Some(namespace) = self.namespace {
            migrator = migrator.namespace(namespace);
        }
        let sql = migrator.sql().map_err(|error| Usage(error.to_string()))?;
        if self.print {
            return if settings.json {
                print_json(&json!({ "sql": sql }))
            } else {
                print_line(sql)
            };
        }
        let pool = settings.direct_pool().await?;
        reach(&pool).await?;
        let earlier = namespace_of(&mut Session::new(&pool, Duration::from_secs(10))).await.ok();
        let migrated = migrator.run(&pool).await?;
        if let Some(name) = &self.retire_namespace {
            let moved =
                Admin::connect(pool).await?.retire_namespace(name, &settings.broker()?).await?;
            let (queues, events) = (moved.len() as u64, moved.into_iter().map(u64::from).sum());
            note(format!(
                "Deleted {} of {name}, and moved {}.",
                count(queues, "subscription queue"),
                count(events, "event")
            ));
        } else if let Some(earlier) = earlier.filter(|earlier| *earlier != migrated.namespace) {
            note(format!(
                "Any subscription queues of {earlier} still fill. Unless another database uses them, stop its relays and run: postrider migrate --retire-namespace {earlier}"
            ));
        }
        let (previous, version, namespace) =
            (migrated.previous_version, migrated.version, migrated.namespace);
        if settings.json {
            print_json(
                &json!({ "previous_version": previous, "version": version, "namespace": namespace }),
            )
        } else if previous == version {
            print_line(format!(
                "The schema is up to date: version {version}, namespace {namespace}."
            ))
        } else {
            print_line(format!(
                "Migrated the schema to version {version}; the namespace is {namespace}."
            ))
        }
    }
}

use anyhow::Result;
use clap::Args;
use postrider_admin::{Usage, reach};
use postrider_schema::Migrator;
use serde_json::json;

use crate::{
    output::{print_json, print_line},
    settings::Settings,
};

#[derive(Args)]
pub(crate) struct Arguments {
    /// What sets this database's names apart in RabbitMQ; a clone needs its own
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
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
        let pool = settings.direct_pool()?;
        reach(&pool).await?;
        let migrated = migrator.run(&pool).await?;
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

use sqlx::{AssertSqlSafe, PgPool, Row};

use crate::{
    Error,
    sources::{FUNCTIONS, MIGRATIONS, UPGRADE, VERSION},
};

/// Creates or upgrades the schema `postrider`.
///
/// It is safe to run twice, and from several processes at once. It applies all or nothing, and
/// leaves the schema of a later release as it is.
pub async fn migrate(pool: &PgPool) -> Result<Migrated, Error> {
    Migrator::new().run(pool).await
}

/// What a migration found and left.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Migrated {
    /// The schema's version before; 0 if there was none.
    pub previous_version: i32,
    /// The schema's version now.
    pub version: i32,
    /// What sets this database's names apart in RabbitMQ.
    pub namespace: String,
}

/// [`migrate`] with options.
#[derive(Clone, Debug, Default)]
pub struct Migrator {
    namespace: Option<String>,
}

impl Migrator {
    /// Keeps the database's namespace, or makes one up from its name.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the namespace. A clone of a database needs one of its own.
    ///
    /// After a change, relays and workers stop with an error and must be started again.
    #[must_use]
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Migrates the database.
    pub async fn run(&self, pool: &PgPool) -> Result<Migrated, Error> {
        let script = self.sql()?;
        let mut transaction = pool.begin_with("begin isolation level read committed").await?;
        sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut *transaction).await?;
        let summary = "select (select coalesce(max(version), 0) from postrider._migration where applied_at <> now()),
            version, namespace from postrider._identity()";
        let row = sqlx::raw_sql(summary).fetch_one(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(Migrated {
            previous_version: row.try_get(0)?,
            version: row.try_get(1)?,
            namespace: row.try_get(2)?,
        })
    }

    /// The one SQL statement that [`run`](Self::run) sends, for review or for another migration
    /// tool.
    pub fn sql(&self) -> Result<String, Error> {
        let mut steps = step(&format!("between 1 and {}", VERSION - 1), UPGRADE);
        for (version, migration) in (1..).zip(MIGRATIONS) {
            steps += &step(
                &format!("< {version}"),
                &format!(
                    "{migration}\ninsert into _migration (version, applied_at) values ({version}, now());"
                ),
            );
        }
        steps += &step(&format!("< {VERSION}"), &FUNCTIONS.join("\n"));
        if let Some(namespace) = &self.namespace {
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            if !(1..=63).contains(&namespace.len()) || !namespace.bytes().all(allowed) {
                return Err(Error::InvalidNamespace(namespace.clone()));
            }
            steps += &format!("    update _setting set namespace = '{namespace}';\n");
        }
        Ok(assemble(include_str!("../sql/migrate.sql"), &steps))
    }
}

/// Runs `statements` if the installed version meets `condition`.
fn step(condition: &str, statements: &str) -> String {
    format!("    if installed {condition} then execute $step$\n{statements}\n$step$; end if;\n")
}

/// A checkout may have CRLF line ends, which must not reach the functions' bodies either.
fn assemble(frame: &str, steps: &str) -> String {
    frame.replace("-- steps", steps.trim()).replace("\r\n", "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkout_with_crlf_line_ends_gives_the_same_script() {
        let (frame, steps) = (include_str!("../sql/migrate.sql"), step("< 1", MIGRATIONS[0]));
        let crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
        let script = assemble(&crlf(frame), &crlf(&steps));
        assert!(script.contains("create table _live"));
        assert_eq!(script, assemble(frame, &steps));
    }
}

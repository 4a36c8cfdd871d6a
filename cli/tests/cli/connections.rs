//! Connection strings, passwords and certificates, as libpq takes them.

use std::{fs, os::unix::fs::PermissionsExt};

use postrider_testbed::Stack;
use url::Url;

use crate::*;

async fn end_other_backends(bed: &Bed) -> Result<()> {
    bed.run(
        "select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'renewed'",
    )
    .await
}

#[tokio::test]
async fn a_socket_several_hosts_and_a_renewed_password_work() -> Result<()> {
    let stack = Stack::start(&["postgres"]).await?;
    let folder = stack.path("postgres");
    let setting = format!("alter system set unix_socket_directories = '{}'", folder.display());
    Bed::empty(stack.servers()?, None).await?.run(setting).await?;
    stack.run(&["stop", "postgres"]).await?;
    stack.run(&["up", "postgres"]).await?;
    let bed = Bed::on(stack.servers()?).await?;
    let (port, name) = (Url::parse(&bed.database_url)?.port().unwrap(), &bed.name);
    bed.run("create role ann superuser login password 'a#b?c@d,e'").await?;

    let mut by_socket = postrider(&bed, "enqueue k");
    by_socket
        .env("DATABASE_URL", format!("postgres:///{name}"))
        .env("PGHOST", &folder)
        .env("PGPORT", port.to_string());
    by_socket.env("PGUSER", "ann").env("PGPASSWORD", "a#b?c@d,e").text().await?;

    // The first host is a server that has nothing to offer this user.
    let other = Url::parse(&postrider_testbed::Servers::shared()?.database_url)?.port().unwrap();
    let hosts = format!(
        "postgres://ann:a#b?c@d,e@127.0.0.1:{other},127.0.0.1:{port}/{name}?target_session_attrs=read-write"
    );
    postrider(&bed, "enqueue k").env("DATABASE_URL", hosts).text().await?;

    let passwords = stack.path("pgpass");
    fs::write(&passwords, "*:*:*:ann:a#b?c@d,e\n")?;
    fs::set_permissions(&passwords, fs::Permissions::from_mode(0o600))?;
    let url = format!("host=127.0.0.1 port={port} user=ann dbname={name} application_name=renewed");
    let mut work = postrider(&bed, "work --handler k=true");
    let _fleet = (
        relay(&bed).await?,
        start(work.env("DATABASE_URL", url).env("PGPASSFILE", &passwords)).await?,
    );
    bed.until_succeeded(2).await?;
    bed.run("alter role ann password 'second'").await?;
    fs::write(&passwords, "*:*:*:ann:second\n")?;
    end_other_backends(&bed).await?;
    enqueue(&bed, "k").await?;
    bed.until_succeeded(3).await
}

#[tokio::test]
async fn a_root_certificate_counts_as_in_libpq_and_a_renewed_one_is_read() -> Result<()> {
    let stack = Stack::start_with(&["postgres"], &[("POSTRIDER_STACK_TLS", "1")]).await?;
    let bed = Bed::on(stack.servers()?).await?;
    let file = |name: &str| stack.path(&format!("certificates/{name}"));
    let status = |url: String| {
        let mut command = postrider(&bed, "status");
        command.env("DATABASE_URL", url);
        command
    };

    let required = bed.database_url.replace("verify-full", "require");
    status(required.replace("@localhost", "@127.0.0.1")).text().await?;
    status(required.replace("/ca.crt", "/stranger-ca.crt")).fails(1, "UnknownIssuer").await?;
    let system = bed.database_url.replace(&file("ca.crt").display().to_string(), "system");
    status(system.clone()).fails(1, "UnknownIssuer").await?;
    status(system).env("SSL_CERT_FILE", file("ca.crt")).text().await?;

    let use_certificate = |name: &str| {
        ["crt", "key"].iter().try_for_each(|end| {
            fs::copy(file(&format!("{name}.{end}")), file(&format!("mine.{end}"))).map(drop)
        })
    };
    use_certificate("client")?;
    let url = bed.database_url.replace("/client.", "/mine.") + "&application_name=renewed";
    let worker = start(postrider(&bed, "work --handler k=true").env("DATABASE_URL", url)).await?;
    use_certificate("stranger")?;
    postrider_testbed::eventually("the new certificate to be refused", async || {
        end_other_backends(&bed).await?;
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        let is_connected =
            bed.count("pg_stat_activity where application_name = 'renewed'").await? > 0;
        Ok(!is_connected && worker.log().contains("retrying"))
    })
    .await?;
    use_certificate("client")?;
    bed.until_count("postrider._worker where renewed_at > now() - interval '2 s'", 1).await
}

#[tokio::test]
async fn a_pgbouncer_with_stock_settings_works() -> Result<()> {
    let stack = Stack::start(&["postgres", "pgbouncer"]).await?;
    let mut bed = Bed::on(stack.servers()?).await?;
    let mut pooled = Url::parse(&stack.variable("PGBOUNCER_URL")?)?;
    pooled.set_path(&bed.name);
    pooled.set_query(Some("statement-cache-capacity=0"));
    let direct = std::mem::replace(&mut bed.database_url, pooled.into());
    let _fleet = fleet(&bed, "k=true").await?;
    enqueue(&bed, "k").await?;
    bed.database_url = direct;
    bed.until_succeeded(1).await
}

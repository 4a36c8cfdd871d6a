//! Passwords, certificates and RabbitMQ's permissions.

use anyhow::Result;
use postrider_testbed::{Bed, Process, Stack, script::Script};
use url::Url;

use crate::*;

/// Both roles must stop by themselves, name the cause and the variable, and keep the password
/// quiet.
async fn expect_refusal(bed: &Bed, variable: &str, url: &str, cause: &str) -> Result<()> {
    for role in ["relay", "worker"] {
        let mut process = Process::spawn(node(bed, role).env(variable, url))?;
        assert!(!process.exit().await?.success());
        let (log, parsed) = (process.log(), Url::parse(url)?);
        assert!(
            log.contains(variable) && log.to_lowercase().contains(cause),
            "{role} does not say {cause:?}"
        );
        assert!(!log.contains(parsed.password().unwrap_or_default()), "{role} shows the password");
    }
    Ok(())
}

fn with_login(url: &str, user: &str, password: &str) -> Result<String> {
    let mut url = Url::parse(url)?;
    url.set_username(user)
        .and(url.set_password(Some(password)))
        .map_err(|()| anyhow::anyhow!("no host"))?;
    Ok(url.into())
}

#[tokio::test]
async fn a_wrong_password_is_a_clear_error() -> Result<()> {
    let bed = Bed::new().await?;
    expect_refusal(
        &bed,
        "DATABASE_URL",
        &with_login(&bed.database_url, "postrider", "hunter2")?,
        "password",
    )
    .await?;
    expect_refusal(
        &bed,
        "AMQP_URL",
        &with_login(&bed.amqp_url, "postrider", "hunter2")?,
        "login was refused",
    )
    .await
}

#[tokio::test]
async fn tls_with_client_certificates_works_and_a_wrong_certificate_is_refused() -> Result<()> {
    let stack =
        Stack::start_with(&["postgres", "rabbitmq"], &[("POSTRIDER_STACK_TLS", "1")]).await?;
    let bed = Bed::on(stack.servers()?).await?;
    let _fleet = fleet(&bed).await?;
    bed.enqueue_copies(Script::writing(), 20).await?;
    expect_one_effect_each(&bed, 20).await?;
    assert_eq!(bed.count("pg_stat_ssl where not ssl or client_dn is null").await?, 0);

    for (variable, url) in [("DATABASE_URL", &bed.database_url), ("AMQP_URL", &bed.amqp_url)] {
        expect_refusal(
            &bed,
            variable,
            &url.replace("/ca.crt", "/stranger-ca.crt"),
            "unknownissuer",
        )
        .await?;
        expect_refusal(
            &bed,
            variable,
            &url.replace("@localhost", "@127.0.0.1"),
            "not valid for name",
        )
        .await?;
        expect_refusal(&bed, variable, &url.replace("/client.", "/stranger."), "unknownca").await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_documented_broker_permissions_suffice_and_keep_namespaces_apart() -> Result<()> {
    let stack = Stack::start(&["rabbitmq"]).await?;
    let (bed, neighbour) = (Bed::on(stack.servers()?).await?, Bed::on(stack.servers()?).await?);
    let pattern = format!(r"^postrider\.{}\.", bed.namespace().await?);
    stack.run(&["rabbitmqctl", "add_user", "shop", "hunter2"]).await?;
    stack.run(&["rabbitmqctl", "set_permissions", "shop", &pattern, &pattern, &pattern]).await?;
    let url = with_login(&bed.amqp_url, "shop", "hunter2")?;

    let _relay = start(node(&bed, "relay").env("AMQP_URL", &url)).await?;
    let _worker = start(node(&bed, "worker").env("AMQP_URL", &url)).await?;
    bed.enqueue(Script::writing().task().delay(millis(1200))).await?;
    expect_one_effect_each(&bed, 1).await?;

    let mut intruder = Process::spawn(node(&neighbour, "worker").env("AMQP_URL", &url))?;
    assert!(!intruder.exit().await?.success());
    assert!(intruder.log().contains("ACCESS_REFUSED"));
    Ok(())
}

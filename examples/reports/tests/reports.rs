//! The service works under the restricted roles, and keeps its tenants apart.

use anyhow::{Context, Result};
use postrider::serde_json::{self, Value, json};
use postrider_admin::grants::{Role, statements};
use postrider_relay::Relay;
use postrider_testbed::{Bed, Process, http};

/// Runs a part of the service as a new database role that has only these rights.
async fn start(bed: &Bed, part: &str, rights: Role) -> Result<Process> {
    let role = format!("{}_{part}", bed.name);
    bed.run(format!("create role {role} login password 'pass'")).await?;
    bed.run(statements(rights, &role).concat() + &format!("grant select on sales to {role}"))
        .await?;
    let server = bed.database_url.rsplit('@').next().unwrap_or_default();
    let mut command = bed.command(env!("CARGO_BIN_EXE_reports"));
    command.env("DATABASE_URL", format!("postgres://{role}:pass@{server}"));
    Process::spawn(command.env("LISTEN", "127.0.0.1:0").arg(part))
}

#[tokio::test]
async fn each_tenant_gets_its_own_sum_and_sees_only_its_own_reports() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run(include_str!("../schema.sql")).await?;
    bed.run("insert into sales values ('a', 'north', 1), ('a', 'north', 2), ('b', 'north', 40), ('b', 'south', 5)").await?;
    tokio::spawn(
        Relay::builder(bed.pool.clone(), &bed.amqp_url).build()?.run(std::future::pending::<()>()),
    );
    let _worker = start(&bed, "worker", Role::Worker).await?.started().await?;
    let web = start(&bed, "web", Role::Producer).await?;
    web.logged("listening on").await?;
    let log = web.log();
    let address = log
        .split("http://")
        .nth(1)
        .and_then(|rest| rest.split(['"', '\n']).next())
        .context("no address")?;

    let ask = async |tenant: &str, method: &str, path: &str, body: Value| {
        let request = http().request(method.parse()?, format!("http://{address}/reports{path}"));
        let request =
            request.header("x-tenant", tenant).header("x-request-id", format!("r-{tenant}"));
        let response = request
            .header("content-type", "application/json")
            .body(body.to_string())
            .send()
            .await?;
        let status = response.status().as_u16();
        anyhow::Ok((
            status,
            serde_json::from_str::<Value>(&response.text().await?).unwrap_or_default(),
        ))
    };
    for (tenant, cents) in [("a", 3), ("b", 40)] {
        let report = json!({ "cents": cents, "request_id": format!("r-{tenant}") });
        assert_eq!(ask(tenant, "POST", "", json!({ "region": "north" })).await?, (200, report));
    }
    let (status, failed) = ask("a", "POST", "", json!({ "region": "south" })).await?;
    assert_eq!((status, &failed["error"]), (422, &json!("nothing was sold there")));

    let (_, of_b) = ask("b", "GET", "", Value::Null).await?;
    assert_eq!(of_b.as_array().map(Vec::len), Some(1));
    let path = format!("/{}", of_b[0]["id"].as_str().context("no id")?);
    assert_eq!(ask("b", "GET", &path, Value::Null).await?.1["report"]["cents"], 40);
    assert_eq!(ask("a", "GET", &path, Value::Null).await?.0, 404);

    let later: String = bed.get("select postrider.enqueue('report.build', tenant => 'a', scheduled_at => now() + '1 h')::text").await?;
    assert_eq!(
        ask("a", "DELETE", &format!("/{later}"), Value::Null).await?.1["state"],
        "cancelled"
    );
    Ok(())
}

//! Who is let in, and to do what.

use postrider_testbed::eventually;
use serde_json::json;

use super::*;

const ID: &str = "01900000-0000-7000-8000-000000000000";

/// Every page and file, read from the source, so that none is forgotten.
fn pages() -> Vec<String> {
    let source = include_str!("../../../../internal/console/src/pages.rs");
    let paths = source.split(".route(\"/").skip(1).filter_map(|rest| rest.split('"').next());
    paths
        .chain(["assets/forms.js", "api/v1/openapi.json", "nowhere"])
        .map(|path| format!("GET {path}"))
        .collect()
}

fn filled(call: &str) -> String {
    call.replace("{id}", ID).replace("{number}", "1").replace("{name}", "n")
}

#[tokio::test]
async fn each_route_refuses_a_missing_credential_and_each_change_refuses_a_viewer() -> Result<()> {
    let bed = Bed::new().await?;
    let web = Web::start(&bed, "").await?;
    let mut changes = 0;
    for (path, operations) in web.get("openapi.json").await?["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let call = filled(&format!("{} {}", method.to_uppercase(), &path[1..]));
            web.anonymous(&call).refused(401, "unauthorized").await?;
            if method == "get" {
                assert!(
                    [200, 400, 404].contains(&web.by("viewer", &call).ask().await?.0),
                    "{call}"
                );
            } else {
                web.by("viewer", &call).refused(403, "forbidden").await?;
                changes += 1;
            }
        }
    }
    assert!(changes > 30 && pages().len() > 15);
    for call in pages() {
        let response = web.anonymous(&filled(&call)).send().await?;
        assert!(
            response.status() == 401 && response.headers().contains_key("www-authenticate"),
            "{call}"
        );
    }
    assert_eq!(bed.count("postrider._action").await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_viewer_sees_no_payload_and_no_form() -> Result<()> {
    let bed = Bed::new().await?;
    let web = Web::start(&bed, "").await?;
    bed.add_dead("k", 1).await?;
    bed.run(r#"update postrider._finished set payload = '"private"'"#).await?;
    let id: uuid::Uuid = bed.get("select id from postrider.tasks").await?;
    web.api("POST dead/replay", json!({ "filter": { "id": [id] }, "payload": "private too" }))
        .answer()
        .await?;
    web.api(
        "POST schedules",
        json!({ "name": "s", "cron": "@daily", "kind": "k", "payload": "private" }),
    )
    .answer()
    .await?;

    let task = format!("tasks/{id}");
    for path in [&task, "tasks", "schedules", "schedules/s", "audit", "replays"] {
        let page = web.by("viewer", &format!("GET {path}")).page().await?;
        let answer = web.by("viewer", &format!("GET api/v1/{path}")).page().await?;
        assert!(
            !page.contains("private") && !answer.contains("private") && !page.contains("data-call"),
            "{path}"
        );
    }
    for path in [
        task.as_str(),
        "schedules/s/edit",
        &format!("api/v1/{task}?payload=true"),
        "api/v1/tasks?payload=true",
        "api/v1/schedules/s?payload=true",
    ] {
        let call = format!("GET {path}");
        assert!(web.by("operator", &call).page().await?.contains("private"), "{path}");
        assert!(!web.by("viewer", &call).ask().await?.1.contains("private"), "{path}");
    }
    // A search would tell what a payload holds.
    for path in ["tasks", "dead", "api/v1/tasks", "api/v1/dead/summary"] {
        assert_eq!(
            web.by("viewer", &format!("GET {path}?containing=1")).ask().await?.0,
            403,
            "{path}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn repeated_failures_must_wait_and_hold_up_nobody_else() -> Result<()> {
    let bed = Bed::new().await?;
    let web = Web::start(&bed, "").await?;
    let guess = || {
        web.anonymous("GET api/v1/queues")
            .basic_auth("viewer", Some(format!("guess {}", uuid::Uuid::now_v7())))
    };
    for _ in 0..5 {
        guess().refused(401, "unauthorized").await?;
    }
    eventually("a wait", async || Ok(guess().send().await?.headers().contains_key("retry-after")))
        .await?;
    assert!(
        web.process.log().contains("repeated failures") && !web.process.log().contains("guess")
    );
    web.get("queues").await?;
    eventually("its end", async || Ok(web.by("viewer", "GET api/v1/queues").ask().await?.0 == 200))
        .await
}

#[tokio::test]
async fn other_sites_and_hosts_are_refused_on_loopback_too() -> Result<()> {
    let bed = Bed::new().await?;
    let web = Web::of(&mut postrider(&bed, "console --listen 127.0.0.1:0")).await?;
    let pause = || web.anonymous("POST api/v1/queues/q/pause");
    pause().header("host", "other.example").refused(403, "foreign_host").await?;
    web.anonymous("GET api/v1/tasks")
        .header("host", "localhost.example")
        .refused(403, "foreign_host")
        .await?;
    for origin in ["http://other.example", "null", "http://127.0.0.1:1"] {
        pause().header("origin", origin).refused(403, "cross_site").await?;
    }
    for site in ["cross-site", "same-site"] {
        pause().header("sec-fetch-site", site).refused(403, "cross_site").await?;
    }
    assert_eq!(bed.count("postrider._action").await?, 0);
    pause().header("origin", web.url.trim_end_matches('/')).answer().await?;

    let from_a_chat = |kind| {
        web.anonymous("GET tasks")
            .header("sec-fetch-site", "cross-site")
            .header("sec-fetch-dest", kind)
    };
    assert_eq!(from_a_chat("iframe").ask().await?.0, 403);
    let response = from_a_chat("document").send().await?.error_for_status()?;
    let policy = response.headers()["content-security-policy"].to_str()?;
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));

    let proxied = Web::start(&bed, "--allow-host Ops.Example.com").await?;
    proxied.by("viewer", "GET tasks").header("host", "ops.example.com:8443").page().await.map(drop)
}

#[tokio::test]
async fn it_serves_no_other_machine_without_users_and_reads_their_file_as_saved() -> Result<()> {
    let bed = Bed::new().await?;
    for flags in ["--listen 0.0.0.0:0", "--listen 127.0.0.1:0 --allow-host ops.example.com"] {
        postrider(&bed, &format!("console {flags}")).fails(2, "needs --users").await?;
    }
    let file = tempfile::NamedTempFile::new()?;
    let console = || {
        postrider(&bed, &format!("console --listen 127.0.0.1:0 --users {}", file.path().display()))
    };
    for (text, cause) in [
        ("\n# nobody\n", "names no user"),
        ("\nnight:operator:brief", "line 2: a secret has at least 16"),
        ("night:brief, but a secret:operator", "viewer or operator"),
    ] {
        std::fs::write(&file, text)?;
        assert!(!console().fails(2, cause).await?.stderr.contains("brief"));
    }
    std::fs::write(&file, format!("\u{FEFF}# shifts\r\n\r\nnight : Operator : {SECRET} \r\n"))?;
    Web::of(&mut console())
        .await?
        .by("night", "POST api/v1/queues/q/pause?reason=a+drill")
        .answer()
        .await?;
    let action = &json(&bed, "audit").await?[0];
    assert_eq!([&action["actor"], &action["reason"]], ["night", "a drill"]);
    Ok(())
}

#[tokio::test]
async fn the_health_path_needs_no_user() -> Result<()> {
    let bed = Bed::new().await?;
    let web = Web::start(&bed, "").await?;
    assert_eq!(web.anonymous("GET healthz").page().await?, "ok\n");
    Ok(())
}

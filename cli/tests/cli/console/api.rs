//! What the API's operations do.

use postrider_testbed::eventually;
use serde_json::json;

use super::*;

#[tokio::test]
async fn tasks_are_enqueued_paged_rescheduled_and_cancelled() -> Result<()> {
    let bed = Bed::new().await?;
    let web = Web::start(&bed, "").await?;
    let body = r#"{"kind": "k", "key": 0, "payload": {"amount": 12345678901234567890.10}, "scheduled_at": "2099-01-01"}"#;
    let id = web.by("operator", "POST api/v1/tasks").body(body).answer().await?["id"]
        .as_str()
        .unwrap()
        .to_owned();
    for path in [format!("GET tasks/{id}"), format!("GET api/v1/tasks/{id}?payload=true")] {
        assert!(web.by("operator", &path).page().await?.contains("12345678901234567890.10"));
    }
    bed.run("select postrider.enqueue('k', key => n::text) from generate_series(1, 4) n").await?;

    let (mut pages, mut after) = (Vec::new(), Some(String::new()));
    while let Some(last) = after {
        let page = web.get(&format!("tasks?kind=k&limit=2&after={last}")).await?;
        pages.push(pluck(&page["items"], "key"));
        after = page["next"].as_str().map(str::to_owned);
    }
    assert_eq!(json!(pages), json!([["4", "3"], ["2", "1"], ["0"]]));

    let moved = web
        .api("POST tasks/reschedule", json!({ "filter": { "id": [id] }, "to": "now" }))
        .answer()
        .await?;
    assert!(
        moved["changed"] == 1
            && bed.count("postrider.tasks where available_at > now()").await? == 0
    );
    let preview =
        web.api("POST tasks/cancel", json!({ "filter": {}, "dry_run": true })).answer().await?;
    assert_eq!([&preview["count"], &preview["changed"]], [5, 0]);
    let later = enqueue(&bed, "k").await?;
    let done = web
        .api("POST tasks/cancel", json!({ "filter": {}, "as_of": preview["as_of"] }))
        .answer()
        .await?;
    assert_eq!(done["changed"], 5);
    bed.until_state(later, "pending").await?;
    let actions = web.get("audit").await?;
    assert_eq!(
        pluck(&actions["items"], "action"),
        json!(["tasks cancel", "tasks reschedule", "enqueue"])
    );
    assert_eq!(pluck(&actions["items"], "actor"), json!(["operator", "operator", "operator"]));
    Ok(())
}

#[tokio::test]
async fn a_mistyped_request_changes_nothing_and_is_told_why() -> Result<()> {
    let bed = Bed::new().await?;
    let web = Web::start(&bed, "").await?;
    enqueue(&bed, "k").await?;
    for (call, body, cause) in [
        ("POST tasks/cancel", json!({}), "filter"),
        ("POST tasks/cancel", json!({ "filter": { "knd": "other" } }), "knd"),
        ("POST tasks/cancel", json!({ "filter": { "id": [] } }), "at least one id"),
        ("POST tasks/cancel", json!({ "filter": { "error": "" } }), "error is empty"),
        ("POST tasks/cancel", json!({ "filter": { "kind": null } }), "kind is empty"),
        ("POST tasks/cancel", json!({ "filter": [] }), "filter"),
        ("POST tasks/cancel", json!({ "filter": {}, "dryrun": true }), "dryrun"),
        ("POST tasks/cancel?dry_run=true", json!({ "filter": {} }), "dry_run"),
        ("POST tasks", json!({ "kind": "no spaces" }), "kind"),
        ("PATCH queues/q", json!({ "rate": "fast" }), "rate"),
        ("POST schedules", json!({ "name": "s", "kind": "k", "cron": "0 0 30 2 *" }), "never"),
        ("GET tasks?limit=501", json!({}), "500"),
        ("GET tasks?since=whenever", json!({}), "since"),
    ] {
        let message = web.api(call, body).refused(400, "invalid").await?;
        assert!(message.contains(cause), "{call}: {message}");
    }
    web.api("POST tasks", json!("x".repeat(2 << 20))).refused(413, "too_large").await?;
    web.api("GET schedules/none", json!({})).refused(404, "not_found").await?;
    web.api("DELETE tasks", json!({})).refused(405, "method_not_allowed").await?;
    assert_eq!(
        (
            bed.count("postrider.tasks where state = 'pending'").await?,
            bed.count("postrider._action").await?
        ),
        (1, 0)
    );
    Ok(())
}

#[tokio::test]
async fn it_changes_what_the_command_shows() -> Result<()> {
    let bed = Bed::new().await?;
    let (web, _fleet) = (Web::start(&bed, "").await?, fleet(&bed, "k=true").await?);
    web.api("PATCH queues/default", json!({ "rate": "120/m", "bundle": 5 })).answer().await?;
    web.api("PATCH queues/default", json!({ "bundle": null })).answer().await?;
    let queue = &json(&bed, "queues list").await?[0];
    assert!(queue["rate_per_second"] == 2.0 && queue["bundle"] == 1, "{queue}");
    web.api("PATCH limits/bank", json!({ "kinds": ["a", "b"], "global_concurrency": 3 }))
        .answer()
        .await?;
    assert_eq!(web.get("limits").await?["items"], json(&bed, "limits list").await?);
    assert_eq!(web.get("limits").await?["items"][0]["kinds"], json!(["a", "b"]));

    let schedule = json!({ "name": "s", "kind": "k", "cron": "@daily", "shards": 3 });
    web.api("POST schedules", schedule.clone()).answer().await?;
    web.api("POST schedules", schedule).refused(409, "conflict").await?;
    web.api(
        "PUT schedules/s",
        json!({ "kind": "k", "cron": "@hourly", "shards": 3, "payload": null }),
    )
    .answer()
    .await?;
    assert_eq!(json(&bed, "schedules list").await?[0]["cron"], "@hourly");
    let run = web.api("POST schedules/s/run", json!({})).answer().await?["id"]
        .as_str()
        .unwrap()
        .to_owned();
    bed.until_count(
        format!(
            "postrider.tasks where run_id = '{run}' and state = 'succeeded' and payload = 'null'"
        ),
        3,
    )
    .await?;
    assert_eq!(
        pluck(&web.get(&format!("runs/{run}?after=0&limit=1")).await?["tasks"], "shard"),
        json!([1])
    );

    web.api("PUT subscriptions/s", json!({ "kind": "k", "topics": [format!("{}.#", bed.name)] }))
        .answer()
        .await?;
    bed.publish("paid", 1..=1, "").await?;
    bed.until_count("postrider.tasks where subscription = 's'", 1).await?;
    web.api("DELETE subscriptions/s", json!({})).answer().await?;

    let name = web.get("workers").await?["items"][0]["name"].clone();
    web.api("POST workers/drain", json!({ "name": name })).answer().await?;
    eventually(
        "the drain",
        async || Ok(json(&bed, "workers list").await?[0]["state"] == "drained"),
    )
    .await?;
    assert_eq!(bed.count("postrider._action where actor = 'operator'").await?, 9);
    Ok(())
}

#[tokio::test]
async fn relays_record_throughput_and_waits_once() -> Result<()> {
    let bed = Bed::new().await?;
    let web = Web::start(&bed, "").await?;
    bed.add_dead("k", 100).await?;
    // They ended in one slot, after waits of 1 to 100 s.
    bed.run(
        "update postrider._finished set state = 'succeeded', attempt = 1, attempt_id = id, worker_name = 'w',
            finished_at = ended, started_at = ended, available_at = ended - make_interval(secs => key::int)
        from date_bin('5 minutes', now() - interval '10 minutes', 'epoch') ended;
        update postrider._history_mark set recorded_until = now() - interval '1 hour'",
    )
    .await?;
    let _relays = (relay(&bed).await?, relay(&bed).await?);
    bed.until_count(
        "postrider._history_mark where recorded_until > now() - interval '1 minute'",
        1,
    )
    .await?;
    for (period, seconds) in [("hour", 10.0), ("day", 300.0)] {
        let history = web.get(&format!("queues/default/history?period={period}")).await?;
        let [slot] = &history["slots"].as_array().unwrap()[..] else { panic!("{history}") };
        let figure = |name: &str| slot[name].as_f64().unwrap();
        assert_eq!(
            ((figure("completions_per_second") * seconds).round(), figure("failures_per_second")),
            (100.0, 0.0)
        );
        assert!((45.0..55.0).contains(&figure("wait_p50_seconds")), "{slot}");
        assert!((89.0..109.0).contains(&figure("wait_p99_seconds")), "{slot}");
    }
    Ok(())
}

#[tokio::test]
async fn a_request_waits_for_a_task_that_has_its_kinds_defaults() -> Result<()> {
    let bed = Bed::new().await?;
    let web = Web::start(&bed, "").await?;
    web.api("PUT kinds/k/defaults", json!({"queue": "mail"})).answer().await?;
    web.api("PUT kinds/k/defaults", json!({"timeout": "soon"})).refused(400, "invalid").await?;
    let task = web.api("POST tasks", json!({"kind": "k"})).answer().await?;
    let path = format!("tasks/{}/outcome", task["id"].as_str().unwrap_or_default());
    assert_eq!(web.get(&format!("{path}?wait=20ms")).await?["state"], "pending");
    web.api(&format!("GET {path}?wait=2m"), json!({})).refused(400, "invalid").await?;

    let mut work = postrider(&bed, "work --queue mail --handler");
    let work = start(work.arg("k=echo postrider:result 7 >&2"));
    let wait = format!("{path}?wait=25s&payload=true");
    let (outcome, _relay, _worker) = tokio::try_join!(web.get(&wait), relay(&bed), work)?;
    assert_eq!((&outcome["state"], &outcome["result"]), (&json!("succeeded"), &json!(7)));
    assert_eq!(
        web.by("viewer", &format!("GET api/v1/{path}")).answer().await?["result"],
        json!(null)
    );
    web.by("viewer", &format!("GET api/v1/{wait}")).refused(403, "forbidden").await.map(drop)
}

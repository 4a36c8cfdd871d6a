use std::{
    process::Command,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use axum::{Router, body::Bytes, routing::post};
use postrider_producer::{Encrypt, Keys, NewEvent};
use postrider_testbed::{Bed, Process, Signal, eventually};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use uuid::Uuid;

use crate::{
    Run, dump, json, lines_with, pluck, postrider, relay, script, start, subscribe, until_some,
};

const MARKER: &str = "card-marker";
const VARIABLE: &str = "POSTRIDER_ENCRYPTION_KEYS";
const OLD: &str = "old:b2xkb2xkb2xkb2xkb2xkb2xkb2xkb2xkb2xkb2xkMTI=";
const NEW: &str = "new:bmV3bmV3bmV3bmV3bmV3bmV3bmV3bmV3bmV3bmV3MTI=";
/// Repeats its payload in every way that a program can, and succeeds once the payload says so.
const PARROT: &str = r#"p=$(cat); for note in log checkpoint result; do echo "postrider:$note $p" >&2; done
    case $p in *good*) ;; *) echo "declined $p" >&2; exit 1; esac"#;

fn keyed(bed: &Bed, keys: &str, arguments: &str) -> Command {
    let mut command = postrider(bed, arguments);
    command.env(VARIABLE, keys);
    command
}

async fn keyed_json(bed: &Bed, keys: &str, arguments: &str) -> Result<Value> {
    Ok(serde_json::from_str(&keyed(bed, keys, arguments).arg("--json").text().await?)?)
}

async fn keyed_enqueue(bed: &Bed, keys: &str, arguments: &str) -> Result<Uuid> {
    Ok(keyed(bed, keys, &format!("enqueue {arguments}")).text().await?.trim().parse()?)
}

fn parrots(bed: &Bed, keys: &str) -> Command {
    let mut command = keyed(bed, keys, "work --log debug");
    for kind in ["k", "after"] {
        command.arg("--handler").arg(format!("{kind}={PARROT}"));
    }
    command
}

/// Returns its URL, and all that it has been sent.
async fn collector() -> Result<(String, Arc<Mutex<String>>)> {
    let (listener, traces) =
        (TcpListener::bind("127.0.0.1:0").await?, Arc::<Mutex<String>>::default());
    let (url, kept) = (format!("http://{}", listener.local_addr()?), Arc::clone(&traces));
    let keep = async move |body: Bytes| {
        kept.lock().into_iter().for_each(|mut kept| kept.push_str(&String::from_utf8_lossy(&body)))
    };
    tokio::spawn(
        axum::serve(listener, Router::new().route("/v1/traces", post(keep))).into_future(),
    );
    Ok((url, traces))
}

#[tokio::test]
async fn no_marker_shows_through_a_retry_a_death_a_replay_and_a_rotation() -> Result<()> {
    let bed = Bed::new().await?;
    let (otlp, traces) = collector().await?;
    let traced = async |keys: &str| {
        start(parrots(&bed, keys).env("OTEL_EXPORTER_OTLP_ENDPOINT", &otlp)).await
    };
    let both = &format!("{NEW},{OLD}");
    let broker = bed.broker().await?;
    json(
        &bed,
        "kinds set k --encrypt=data-and-errors --on-dead after --backoff-base 1ms --announce-dead",
    )
    .await?;
    subscribe(&bed, "cards", &bed, "card").await?;
    let (relay, mut first) = (relay(&bed).await?, traced(OLD).await?);
    broker.spy_on("default").await?;
    broker.spy_on_events(&format!("{}.card", bed.name)).await?;

    let dead = keyed_enqueue(&bed, OLD, &format!(r#"k "{MARKER}" --max-attempts 2"#)).await?;
    let waiting = keyed_enqueue(&bed, OLD, &format!(r#"k "good-{MARKER}" --delay 1h"#)).await?;
    // No other test of this program has keys in its own process.
    OLD.parse::<Keys>()?.install();
    let event = NewEvent::untyped(format!("{}.card", bed.name), &format!("good-{MARKER}"));
    event.encrypt(Encrypt::DataAndErrors).publish(&mut *bed.pool.acquire().await?).await?;
    bed.until_state(dead, "dead").await?;
    bed.until_succeeded(1).await?;
    until_some(&bed, "postrider.attempts a, postrider.tasks t where t.id = task_id and kind = 'after' and error_code <> 'undecryptable'", 1).await?;
    first.end(Signal::TERM).await?;
    let mut seen = dump(&bed).await?;

    let before = keyed_json(&bed, NEW, "encryption keys").await?;
    assert_eq!(
        (pluck(&before, "key"), pluck(&before, "is_held")),
        (json!(["new", "old"]), json!([true, false]))
    );
    let rotated = keyed_json(&bed, both, "encryption rotate").await?;
    assert_eq!(pluck(&rotated["keys"], "stored_values"), json!([before[1]["stored_values"], 0]));
    assert_eq!(lines_with(&dump(&bed).await?, "postrider1 old"), [""; 0]);

    let mut second = traced(NEW).await?;
    json(&bed, &format!("tasks reschedule {waiting} --to now --yes")).await?;
    postrider(&bed, &format!("dead replay {dead} --yes")).run().await?;
    bed.until_count(format!("postrider.attempts where task_id = '{dead}' and outcome = 'dead'"), 2)
        .await?;
    let correct = format!(r#"dead replay {dead} --payload "good-{MARKER}" --yes"#);
    postrider(&bed, &correct).fails(2, VARIABLE).await?;
    keyed(&bed, NEW, &correct).text().await?;
    bed.until_succeeded(3).await?;
    second.end(Signal::TERM).await?;

    let show = format!("tasks show {dead} --payload");
    let opened = keyed_json(&bed, NEW, &show).await?;
    assert_eq!(opened["result"], format!("good-{MARKER}"));
    let attempt = &opened["attempts"][0];
    assert!(
        [&attempt["error"], &attempt["log"][0]["text"]]
            .iter()
            .all(|text| text.to_string().contains(MARKER))
    );
    assert_eq!(json(&bed, &show).await?["attempts"][0]["error"], "(encrypted with the key new)");
    seen += &postrider(&bed, &show).text().await?;
    seen += &keyed(&bed, NEW, &format!("tasks show {dead}")).text().await?;

    let messages = broker.take_all("spy").await?;
    assert!(messages.iter().any(|message| message.data.starts_with(br#"{"$encrypted""#)));
    seen.extend(messages.iter().map(|message| {
        format!("{:?} {}\n", message.properties, String::from_utf8_lossy(&message.data))
    }));
    let traces = traces.lock().ok().context("the collector failed")?.clone();
    assert!(traces.contains("process k") && first.log().contains("task is dead"));
    seen +=
        &[dump(&bed).await?, traces, [relay, first, second].each_ref().map(Process::log).concat()]
            .concat();
    assert_eq!(lines_with(&seen, MARKER), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_missing_key_puts_the_task_back_uncharged_and_doctor_names_it() -> Result<()> {
    let bed = Bed::new().await?;
    let (_relay, mut worker) = (relay(&bed).await?, start(&mut parrots(&bed, OLD)).await?);
    let id = keyed_enqueue(&bed, NEW, r#"k "good" --encrypt --max-attempts 1"#).await?;
    until_some(&bed, "postrider.tasks where last_error_code = 'missing_key'", 1).await?;
    // Any other task that no worker can read is dead after a day.
    let dispatch: i64 = bed.get("update postrider._live set unreadable_since = now() - interval '2 days' returning dispatch").await?;
    until_some(&bed, &format!("postrider._live where dispatch > {dispatch}"), 1).await?;
    worker.end(Signal::TERM).await?;
    eventually("doctor to name the key", async || {
        Ok(postrider(&bed, "doctor").run().await?.stdout.contains("the encryption key new"))
    })
    .await?;

    let _worker = start(&mut parrots(&bed, &format!("{OLD},{NEW}"))).await?;
    json(&bed, &format!("tasks reschedule {id} --to now --yes")).await?;
    bed.until_state(id, "succeeded").await?;
    assert_eq!(bed.outcomes(id).await?.last().map(String::as_str), Some("succeeded"));
    assert_eq!(json(&bed, &format!("tasks show {id}")).await?["attempt"], 1);
    Ok(())
}

#[tokio::test]
async fn a_changed_or_misplaced_payload_makes_a_dead_task() -> Result<()> {
    let bed = Bed::new().await?;
    let changed = keyed_enqueue(&bed, OLD, r#"k "good" --encrypt"#).await?;
    bed.run(
        "select postrider.enqueue('after', payload) from postrider.tasks;
        update postrider._live set payload = replace(payload::text, ' k ', ' k AAAA')::jsonb where kind = 'k'",
    )
    .await?;
    let _fleet = (relay(&bed).await?, start(&mut parrots(&bed, OLD)).await?);
    bed.until_count(
        "postrider.tasks where state = 'dead' and last_error_code = 'undecryptable'",
        2,
    )
    .await?;
    assert!(
        postrider(&bed, &format!("tasks show {changed}"))
            .text()
            .await?
            .contains("fails to authenticate")
    );
    Ok(())
}

#[tokio::test]
async fn export_and_import_need_no_key_and_other_languages_can_use_the_format() -> Result<()> {
    let bed = Bed::new().await?;
    let python = async |arguments: &[&str]| {
        script(&bed, "python", "envelope.py").env(VARIABLE, OLD).args(arguments).text().await
    };
    json(&bed, "kinds set k --encrypt").await?;
    let sealed = python(&["seal", "k", r#""good é""#]).await?;
    bed.run(format!(
        "select postrider.enqueue('k', '{sealed}'); {}",
        Bed::finishing("dead", "true")
    ))
    .await?;

    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, keyed(&bed, OLD, "dead export").text().await?)?;
    assert!(!std::fs::read_to_string(&file)?.contains("good"));
    postrider(&bed, "enqueue --file").arg(file.path()).text().await?;
    std::fs::write(&file, r#"{"kind": "after", "payload": "good é", "encrypt": true}"#)?;
    postrider(&bed, "enqueue --file").arg(file.path()).fails(1, VARIABLE).await?;
    keyed(&bed, OLD, "enqueue --file").arg(file.path()).text().await?;

    let _fleet = (relay(&bed).await?, start(&mut parrots(&bed, OLD)).await?);
    bed.until_succeeded(2).await?;
    for result in bed
        .column::<String>("select result::text from postrider.tasks where state = 'succeeded'")
        .await?
    {
        assert_eq!(python(&["open", &result]).await?.trim(), r#""good é""#);
    }
    Ok(())
}

#[tokio::test]
async fn nothing_plain_gets_into_an_encrypted_kind_and_a_bad_key_is_never_printed() -> Result<()> {
    let bed = Bed::new().await?;
    json(&bed, "kinds set k --encrypt").await?;
    postrider(&bed, "enqueue k").fails(1, "must be encrypted").await?;
    postrider(&bed, "enqueue other --encrypt").fails(2, VARIABLE).await?;
    assert!(bed.run("select postrider.enqueue('k')").await.is_err());
    assert_eq!(bed.count("postrider.tasks").await?, 0);

    let id = keyed_enqueue(&bed, OLD, "k --key 7").await?;
    assert!(
        bed.run(format!("select postrider.signal('{id}', name => 's', payload => '1')"))
            .await
            .is_err()
    );
    let signal = format!(r#"tasks signal {id} s "{MARKER}""#);
    postrider(&bed, &signal).fails(2, VARIABLE).await?;
    keyed(&bed, OLD, &signal).text().await?;
    // An encrypted event names its workflow by its ordering key.
    let (_relay, topic) = (relay(&bed).await?, format!("{}.t", bed.name));
    json(&bed, &format!("subscriptions add s --kind k --topic {topic} --signal s --signal-key n"))
        .await?;
    bed.run(format!("select postrider.publish('{topic}', payload, key) from postrider.tasks"))
        .await?;
    bed.until_count("postrider._signal", 2).await?;
    assert_eq!(lines_with(&dump(&bed).await?, MARKER), [""; 0]);

    for arguments in ["work --handler k=true", "console", "enqueue k"] {
        let ran = keyed(&bed, &OLD[..30], arguments).fails(2, VARIABLE).await?;
        assert!(!format!("{ran:?}").contains(&OLD[4..12]), "{ran:?}");
    }
    Ok(())
}

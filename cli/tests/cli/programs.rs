//! `work`: tasks that run as programs.

use std::{fs, path::Path, process::Stdio};

use anyhow::Result;
use postrider_testbed::{Bed, Signal, Usage, eventually};
use tempfile::TempDir;

use crate::*;

#[tokio::test]
async fn a_program_gets_its_payload_as_input_and_its_ids_as_variables() -> Result<()> {
    let (bed, folder) = (Bed::new().await?, TempDir::new()?);
    let variables = "$POSTRIDER_TASK_ID $POSTRIDER_KIND $POSTRIDER_ATTEMPT $POSTRIDER_ATTEMPT_ID ${#TRACEPARENT}";
    let _fleet = fleet(
        &bed,
        &format!("k=cd {}; cat >input; echo {variables} >variables", folder.path().display()),
    )
    .await?;
    let payload = r#""$(touch injected); `touch injected` é""#;
    postrider(&bed, "enqueue k").arg(payload).text().await?;
    bed.until_succeeded(1).await?;

    let expected: String =
        bed.get("select concat_ws(' ', task_id, 'k 1', id, 55) from postrider.attempts").await?;
    assert_eq!(fs::read_to_string(folder.path().join("variables"))?.trim(), expected);
    assert_eq!(fs::read_to_string(folder.path().join("input"))?.trim(), payload);
    assert!(!folder.path().join("injected").exists());
    Ok(())
}

#[tokio::test]
async fn the_exit_status_decides_and_the_end_of_standard_error_is_kept() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet =
        fleet(&bed, r"k=seq 100000 >&2; printf 'last\0\377words' >&2; exit $(cat)").await?;
    let (permanent, retried) =
        (enqueue(&bed, "k 65").await?, enqueue(&bed, "k 3 --max-attempts 2").await?);
    bed.until_count("postrider.tasks where state = 'dead'", 2).await?;

    assert_eq!(bed.outcomes(permanent).await?, ["dead:exit_65"]);
    assert_eq!(bed.outcomes(retried).await?, ["retried:exit_3", "dead:exit_3"]);
    let error: String = bed.get("select error from postrider.attempts").await?;
    assert!(error.ends_with("100000\nlast\u{FFFD}\u{FFFD}words") && error.len() <= 8192);
    Ok(())
}

async fn grandchild_in(folder: &Path) -> Result<u32> {
    let read = || anyhow::Ok(fs::read_to_string(folder.join("pid"))?.trim().parse()?);
    eventually("a process id", async || Ok(Usage::of(read()?).is_ok())).await?;
    read()
}

#[tokio::test]
async fn a_timeout_or_the_workers_death_kills_the_whole_process_group() -> Result<()> {
    let (bed, folder) = (Bed::new().await?, TempDir::new()?);
    let handler =
        format!("k=trap '' TERM; sleep 600 & echo $! >{}/pid; wait", folder.path().display());
    let (_relay, mut worker) = fleet(&bed, &handler).await?;

    let task = enqueue(&bed, "k --timeout 3s --max-attempts 1").await?;
    let grandchild = grandchild_in(folder.path()).await?;
    bed.until_state(task, "dead").await?;
    assert_eq!(bed.outcomes(task).await?, ["dead:timeout"]);
    eventually("the end of the first", async || Ok(Usage::of(grandchild).is_err())).await?;

    enqueue(&bed, "k").await?;
    let grandchild = grandchild_in(folder.path()).await?;
    worker.end(Signal::KILL).await?;
    eventually("the end of the second", async || Ok(Usage::of(grandchild).is_err())).await
}

#[tokio::test]
async fn a_program_that_times_out_is_asked_to_stop_and_its_last_words_are_kept() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(
        &bed,
        "k=trap 'echo cleaned up >&2; exit 0' TERM; echo halfway >&2; sleep 600 & wait",
    )
    .await?;
    let task = enqueue(&bed, "k --timeout 2s --max-attempts 1").await?;
    bed.until_state(task, "dead").await?;
    assert_eq!(bed.outcomes(task).await?, ["dead:timeout"]);
    assert!(
        bed.get::<String>("select error from postrider.attempts")
            .await?
            .ends_with("2s: halfway\ncleaned up")
    );
    Ok(())
}

#[tokio::test]
async fn a_program_that_is_stopped_together_with_its_worker_is_released() -> Result<()> {
    let bed = Bed::new().await?;
    let (_relay, mut worker) = fleet(&bed, "k=kill -TERM $PPID $$").await?;
    let task = enqueue(&bed, "k --max-attempts 1").await?;
    assert!(worker.exit().await?.success());
    assert_eq!(bed.outcomes(task).await?, ["released"]);
    Ok(())
}

#[tokio::test]
async fn tasks_go_on_when_nothing_reads_the_output() -> Result<()> {
    for is_closed in [false, true] {
        let bed = Bed::new().await?;
        let _relay = relay(&bed).await?;
        let address = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut work = tokio::process::Command::from(postrider(
            &bed,
            &format!("work --listen {address} --handler"),
        ));
        work.arg("k=head -c 600000 /dev/zero | tr '\\0' x | fold -w 999").kill_on_drop(true);
        let mut worker = work.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let _pipes = (!is_closed).then_some((worker.stdout.take(), worker.stderr.take()));
        // The key makes each log line long, so that they fill the pipe.
        bed.run("select postrider.enqueue('k', key => n || repeat('x', 500), max_attempts => 1) from generate_series(1, 120) n").await?;
        bed.until_succeeded(120).await?;

        let (_, metrics) = postrider_testbed::get(format!("http://{address}/metrics")).await?;
        assert!(
            metrics.contains("postrider_log_lines_dropped_total")
                && !metrics.contains("dropped_total 0\n")
        );
        Command::new("sh").args(["-c", &format!("kill {}", worker.id().unwrap())]).text().await?;
        eventually("the worker to end", async || Ok(worker.try_wait()?.is_some())).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_worker_that_inherits_orphans_reaps_them() -> Result<()> {
    let (bed, folder) = (Bed::new().await?, TempDir::new()?);
    // A subreaper inherits orphans as process 1 does, and needs no privilege.
    let as_subreaper = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0); os.execv(sys.argv[1], sys.argv[1:])";
    let mut work = bed.command("python3");
    work.args(["-c", as_subreaper, PROGRAM, "work", "--handler"])
        .arg(format!("k=sleep 600 & echo $! >{}/pid", folder.path().display()));
    let (_relay, mut worker) = (relay(&bed).await?, start(&mut work).await?);
    enqueue(&bed, "k").await?;
    bed.until_succeeded(1).await?;
    let orphan = format!("/proc/{}", fs::read_to_string(folder.path().join("pid"))?.trim());
    let reaped = eventually("no zombie", async || Ok(!Path::new(&orphan).exists())).await;
    assert!(worker.end(Signal::TERM).await?.success());
    reaped
}

#[tokio::test]
async fn a_running_task_costs_little_more_than_its_payload() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let worker = start(
        postrider(&bed, "work --concurrency 60 --handler")
            .arg("k=echo postrider:log here >&2; sleep 600"),
    )
    .await?;
    let before = worker.usage()?.memory;
    bed.run(
        "select postrider.enqueue('k', to_jsonb(repeat('x', 1000000))) from generate_series(1, 60)",
    )
    .await?;
    eventually("sixty programs", async || Ok(bed.count("postrider._note").await? == 60)).await?;
    assert!(worker.usage()?.peak_memory - before < 150 << 20);
    Ok(())
}

//! A worker that sizes itself, against the same worker at each of a range of fixed sizes.

use std::time::Duration;

use anyhow::{Result, ensure};
use postrider_producer::NewTask;
use postrider_testbed::Bed;
use tokio::time::sleep;

use crate::{
    rig::{
        report::Report,
        servers::{Rig, start_node},
    },
    workloads::flow::Workload,
};

const MOST: u32 = 256;
const TO_FIND_SIZE: Duration = Duration::from_secs(12);
/// A renewal brings the size, and the slots then fill.
const TO_OBEY: Duration = Duration::from_millis(1500);
const AT_FIXED_SIZE: Duration = Duration::from_secs(3);
/// Long enough to include its trials.
const SELF_SIZED: Duration = Duration::from_secs(15);

pub(super) async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let workloads: [(_, _, _, &[u32]); 3] = [
        ("waiting", Workload::Waiting, 110_000, &[64, 128, MOST]),
        ("computing", Workload::Computing, 60_000, &[2, 4, 8, 32, MOST]),
        ("saturating", Workload::Saturating, 70_000, &[16, 24, 28, 32, 48, MOST]),
    ];
    for (row, workload, tasks, sizes) in workloads {
        let bed = rig.bed().await?;
        let _relay = start_node(&bed, "relay").await?;
        bed.enqueue_copies(NewTask::new(&workload), tasks).await?;
        bed.until_published().await?;
        let _worker =
            start_node(&bed, &format!("worker --concurrency 1 --max-concurrency {MOST}")).await?;
        sleep(TO_FIND_SIZE).await;
        let self_sized = throughput(&bed, SELF_SIZED).await?;
        let found: i64 = bed.get("select slots from postrider._list_queues()").await?;
        eprintln!("  {row}: {self_sized:.0}/s, at {found} by itself");

        let mut best = (0.0, 0);
        for &size in sizes {
            bed.run(format!(
                r#"select postrider._set_queue('default', '{{"worker_concurrency": {size}}}')"#
            ))
            .await?;
            sleep(TO_OBEY).await;
            let fixed = throughput(&bed, AT_FIXED_SIZE).await?;
            eprintln!("  {row}: {fixed:.0}/s at {size}");
            best = if fixed > best.0 { (fixed, size) } else { best };
        }
        ensure!(
            bed.count("postrider.tasks where state = 'pending'").await? > 0,
            "the backlog ended early"
        );
        report.add(row, "per_second", self_sized);
        report.add(row, "size", found as f64);
        report.add(row, "best_fixed_per_second", best.0);
        report.add(row, "best_fixed_size", best.1.into());
    }
    Ok(())
}

async fn throughput(bed: &Bed, length: Duration) -> Result<f64> {
    sleep(length).await;
    let recent = format!(
        "postrider.tasks where state = 'succeeded' and finished_at between now() - interval '{length:?}' and now()"
    );
    Ok(bed.count(recent).await? as f64 / length.as_secs_f64())
}

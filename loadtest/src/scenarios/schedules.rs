//! Many schedules that come due in the same second.

use anyhow::{Result, ensure};
use clap::Args;
use futures_util::future::try_join_all;
use postrider_schema::internal::TaskSettings;
use postrider_timetable::{Definition, Timing};
use sqlx::types::Json;

use crate::rig::{
    report::Report,
    servers::{Rig, await_none, expect_finished_once, start_node},
};

#[derive(Args)]
pub(crate) struct Options {
    /// Schedules of one task each
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(i32).range(1..=200_000))]
    schedules: i32,
    /// Rounds, of which the median is shown
    #[arg(long, default_value_t = 3)]
    rounds: u8,
}

pub(crate) async fn run(rig: &Rig, options: &Options) -> Result<Report> {
    let mut report =
        Report::new(format!("Seconds after their instant, for {} schedules", options.schedules));
    for (row, relays) in (0..options.rounds).flat_map(|_| [("one_relay", 1), ("three_relays", 3)]) {
        let bed = rig.bed().await?;
        let _relays = try_join_all((0..relays).map(|_| start_node(&bed, "relay"))).await?;
        let _worker = start_node(&bed, "worker --concurrency 100").await?;

        let soon = format!(
            "select (date_trunc('second', now()) + '{} s')::text",
            3 + options.schedules / 2000
        );
        let instant: String = bed.get(soon).await?;
        let cron = bed
            .get(format!("select to_char('{instant}'::timestamptz at time zone 'Europe/Berlin', 'SS MI HH24 * * ?')"));
        let timing = Timing { tz: "Europe/Berlin".to_owned(), ..Timing::new(cron.await?) };
        let add = sqlx::query(
            "select count(postrider._put_schedule('s' || n, $1, jsonb_build_object('number', n), instant, instant - interval '1 day'))
            from generate_series(1, $2) n, cast($3::text as timestamptz) instant",
        );
        let definition = Definition::new(timing, TaskSettings::of_kind("probe".to_owned()));
        add.bind(Json(definition))
            .bind(options.schedules)
            .bind(&instant)
            .execute(&bed.pool)
            .await?;
        let since = async |moment: &str| {
            bed.get::<f64>(format!("select date_part('epoch', {moment} - '{instant}')")).await
        };
        ensure!(since("now()").await? < 0.0, "adding the schedules took until after their instant");

        // A schedule advances in the commit of its tasks.
        await_none(
            &bed,
            &format!(
                "(select min(next_at) from postrider._schedule where paused_at is null) s where min <= '{instant}'"
            ),
        )
        .await?;
        report.add(row, "all_enqueued", since("now()").await?);
        expect_finished_once(&bed, options.schedules as u64).await?;
        report.add(
            row,
            "all_finished",
            since("(select max(finished_at) from postrider.tasks)").await?,
        );
    }
    Ok(report)
}

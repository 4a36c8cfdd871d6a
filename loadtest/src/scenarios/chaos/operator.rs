//! An operator who changes a setting, waits a little, and changes it back, all through the run.

use std::time::Duration;

use anyhow::Result;
use postrider_testbed::{Bed, eventually_within};
use tokio::time::sleep;

use super::{PATIENCE, load::Load};

/// A setting is certain to be in force from `began` to `ended`.
pub(super) const TABLES: &str = "create table settings (
    number bigint primary key, name text, began timestamptz default clock_timestamp(),
    ended timestamptz)";

/// The transfers that were ordered and started during a pause that covers them. A claim that was
/// under way when the pause began gets a second to end.
pub(super) const STARTED_WHILE_PAUSED: &str = "settings
    join transfers t on ordered_at > began + interval '1 s' and ordered_at < ended
    join sightings s on s.transfer_id = t.id and s.at < ended
    where name = 'pause queue' or name = 'pause kind' and is_wire
        or name = 'pause tenant' and tenant = 0";

const LENGTH: Duration = Duration::from_secs(3);
const REST: Duration = Duration::from_secs(5);

struct Setting {
    name: &'static str,
    set: &'static str,
    unset: &'static str,
}

const SETTINGS: [Setting; 5] = [
    Setting {
        name: "pause kind",
        set: "_set_limit('kind', 'wire', jsonb_build_object('paused_at', now()))",
        unset: "_set_limit('kind', 'wire', jsonb_build_object('paused_at', null))",
    },
    Setting {
        name: "shortest first",
        set: "_set_queue('default', jsonb_build_object('shortest_first', true))",
        unset: "_set_queue('default', jsonb_build_object('shortest_first', false))",
    },
    Setting {
        name: "pause queue",
        set: "_set_paused('default', true)",
        unset: "_set_paused('default', false)",
    },
    Setting {
        name: "cap",
        set: "_set_queue('default', jsonb_build_object('max_backlog', 100))",
        unset: "_set_queue('default', jsonb_build_object('max_backlog', null))",
    },
    Setting {
        name: "pause tenant",
        set: "_set_tenant('0', jsonb_build_object('paused_at', now()))",
        unset: "_set_tenant('0', jsonb_build_object('paused_at', null))",
    },
];

/// Leaves no setting in force when the load ends.
pub(super) async fn change_settings(bank: &Bed, load: &Load<'_>) -> Result<()> {
    let turns = SETTINGS.iter().cycle().enumerate().take_while(|_| !load.is_done());
    for (number, Setting { name, set, unset }) in turns {
        insist(bank, format!("select postrider.{set}")).await?;
        let began = format!("insert into settings values ({number}, '{name}')");
        insist(bank, format!("{began} on conflict do nothing")).await?;
        sleep(LENGTH).await;
        let ended = "update settings set ended = clock_timestamp() where ended is null";
        insist(bank, format!("{ended}; select postrider.{unset}")).await?;
        sleep(REST).await;
    }
    Ok(())
}

/// Runs statements in one transaction, again and again until PostgreSQL acknowledges it.
async fn insist(bank: &Bed, sql: String) -> Result<()> {
    eventually_within(PATIENCE, &sql, async || bank.run(&sql).await.map(|()| true)).await
}

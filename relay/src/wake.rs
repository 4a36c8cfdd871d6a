//! Hears `NOTIFY`. It only shortens a wait: polling finds every row anyway.

use std::{convert::Infallible, time::Duration};

use postrider_schema::internal::without_extras;
use postrider_telemetry::internal::{Health, Outage};
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use tokio::{sync::Notify, time::timeout};

use crate::settings::Settings;

const DEADLINE: Duration = Duration::from_secs(10);
/// After this much silence the connection is tested.
const SILENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Wakes {
    pub(crate) tasks: Notify,
    pub(crate) events: Notify,
}

pub(crate) async fn listen(settings: &Settings, woken: &Wakes, health: &Health) -> Infallible {
    // A relay is ready without wake-ups.
    let mut outage = Outage::new(&health.optional(), "wake-ups");
    loop {
        let options = match &settings.direct {
            Some(options) => options(),
            None => PgConnectOptions::clone(&settings.pool.connect_options()),
        };
        let Err(error) = listen_once(without_extras(options), woken, &mut outage).await;
        let error = postrider_schema::Error::from(error);
        let problem = format!("cannot LISTEN, so new tasks are found by polling ({error})");
        outage.wait_after(error.unreachable_server(), problem).await;
    }
}

async fn listen_once(
    options: PgConnectOptions,
    woken: &Wakes,
    outage: &mut Outage,
) -> Result<Infallible, sqlx::Error> {
    let pool = PgPoolOptions::new()
        .max_connections(1)
        .acquire_timeout(DEADLINE)
        .max_lifetime(None)
        .idle_timeout(None);
    let mut listener = PgListener::connect_with(&pool.connect_lazy_with(options)).await?;
    listener.eager_reconnect(false);
    in_time(listener.listen("postrider")).await?;
    outage.end();
    loop {
        match timeout(SILENCE, listener.try_recv()).await {
            Ok(heard) => {
                let heard = heard?
                    .ok_or_else(|| std::io::Error::from(std::io::ErrorKind::ConnectionReset))?;
                match heard.payload() {
                    "events" => woken.events.notify_one(),
                    _ => woken.tasks.notify_one(),
                }
            }
            Err(_) => {
                in_time(sqlx::raw_sql("select").execute(&mut listener)).await?;
            }
        }
    }
}

async fn in_time<T>(call: impl Future<Output = Result<T, sqlx::Error>>) -> Result<T, sqlx::Error> {
    timeout(DEADLINE, call).await.map_err(std::io::Error::from)?
}

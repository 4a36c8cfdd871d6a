//! Runs the example of the manual that its argument names. `tests/manual.rs` checks their effects.

use std::env;

/// How each example starts. It expands in the example's own module.
macro_rules! start {
    (events_1) => {
        start!(|pool| pay(&pool, 1, 1990).await);
    };
    (producing_1) => {
        start!(|pool| place(&pool, 1).await.and(pay(&pool, 1).await));
    };
    (services_1) => {
        start!(|pool| {
            let worker = ::postrider::Worker::builder(pool.clone(), std::env::var("AMQP_URL")?, ());
            tokio::spawn(register(worker).build()?.run(std::future::pending::<()>()));
            let client = client(pool.clone());
            let report: String = TENANT.scope("acme".to_owned(), answer_request(&pool, &client)).await?;
            println!("{report}");
            Ok(())
        });
    };
(workers_2) => {
        start!(with register);
    };
    (workflows_1) => {
 start!(with register);
 };
(workflows_2) => {
 start!(with register);
 };
(workers_3) => {
        start!(|pool| Ok(relay(pool, &std::env::var("AMQP_URL")?).await?));
    };
    // Its examples are tests themselves.
    (testing_1) => {};
    (with $register:ident) => {
        start!(|pool| {
            let worker = ::postrider::Worker::builder(pool, std::env::var("AMQP_URL")?, ());
            Ok($register(worker).build()?.run(::postrider::shutdown_signal()).await?)
        });
    };
    (|$pool:ident| $body:expr) => {
        #[tokio::main]
        pub(crate) async fn start() -> anyhow::Result<()> {
            let $pool = ::sqlx::PgPool::connect(&std::env::var("DATABASE_URL")?).await?;
            $body
        }
    };
    ($has_main:ident) => {
        pub(crate) fn start() -> anyhow::Result<()> {
            main()
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/examples.rs"));

fn main() -> anyhow::Result<()> {
    match env::args().nth(1).as_deref() {
        Some("publish") => events_1::start(),
        Some("subscribe") => events_2::start(),
        Some("produce") => producing_1::start(),
        Some("readme") => readme_1::start(),
        Some("shards") => shards_1::start(),
        Some("worker") => workers_1::start(),
        Some("batches") => workers_2::start(),
        Some("relay") => workers_3::start(),
        Some("workflow") => workflows_1::start(),
        Some("export") => workflows_2::start(),
        Some("service") => services_1::start(),
        other => anyhow::bail!("there is no example {other:?}"),
    }
}

//! Checks the delivery model at a larger bound than the tests do.

use clap::{Parser, value_parser};
use postrider_model::{check, delivery::Delivery};
use stateright::Checker;

#[derive(Parser)]
struct Bounds {
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..=5))]
    workers: u8,
    #[arg(long, default_value_t = 6, value_parser = value_parser!(u8).range(1..=10))]
    faults: u8,
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(2..=5))]
    max_attempts: u8,
}

fn main() {
    let Bounds { workers, faults, max_attempts } = Bounds::parse();
    let checker = check(Delivery { workers: workers.into(), faults, max_attempts, without: None });
    checker.assert_properties();
    println!("Every property holds in all {} states.", checker.unique_state_count());
}

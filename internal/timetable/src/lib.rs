//! When a Postrider schedule fires, and what it does about instants that it has missed. Nothing
//! here does I/O.
//!
//! It serves Postrider's own crates, and is free to change in any release, but for the three
//! enums that `postrider-worker` exports.
#![doc(hidden)]

mod calendar;
mod cron;
mod definition;
mod due;
mod duration;
mod plan;
mod timetable;
mod timing;

pub use definition::{Definition, Misfire, Overlap};
pub use due::{Advance, Due};
pub use duration::parse_duration;
pub use plan::{Position, Run, Step, plan};
pub use timetable::Timetable;
pub use timing::{Dialect, Timing};

//! Durable steps. A workflow is an ordinary task whose handler runs again from the top, and skips
//! what it has saved. `schema/sql/workflows` is the other half.

mod checkpoint;
mod children;
mod crashes;
mod history;
mod step;
mod waits;

pub use children::ChildFailure;
pub(crate) use children::permanent_if_of_child;
pub(crate) use crashes::Crashes;
pub(crate) use history::History;
pub use step::Step;

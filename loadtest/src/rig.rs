//! What scenarios run on and measure with: servers, processes, peers, paced load and reports.

pub(crate) mod bare;
pub(crate) mod chart;
pub(crate) mod node;
pub(crate) mod pace;
pub(crate) mod peers;
pub(crate) mod program;
pub(crate) mod report;
pub(crate) mod servers;

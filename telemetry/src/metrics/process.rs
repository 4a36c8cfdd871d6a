use std::fmt;

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::{TimeVal, TimeValLike},
};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter},
};

/// CPU time and context switches of all of this process's threads.
#[derive(Debug)]
pub(super) struct ProcessUsage;

impl Collector for ProcessUsage {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let Ok(usage) = getrusage(UsageWho::RUSAGE_SELF) else { return Ok(()) };
        let seconds = |time: TimeVal| time.num_microseconds() as f64 / 1e6;
        let (waits, preemptions) =
            (usage.voluntary_context_switches(), usage.involuntary_context_switches());
        for (name, help, value) in [
            (
                "process_cpu_user_seconds",
                "CPU time in this process's own code",
                seconds(usage.user_time()),
            ),
            ("process_cpu_system_seconds", "CPU time in the kernel", seconds(usage.system_time())),
            ("process_voluntary_context_switches", "Times that a thread waited", waits as f64),
            (
                "process_involuntary_context_switches",
                "Times that a thread lost its core",
                preemptions as f64,
            ),
        ] {
            ConstCounter::new(value).encode(encoder.encode_descriptor(
                name,
                help,
                None,
                MetricType::Counter,
            )?)?;
        }
        Ok(())
    }
}

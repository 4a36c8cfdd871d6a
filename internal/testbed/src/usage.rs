//! What processes have used, read from Linux's `/proc`.

use std::{fs, time::Duration};

use anyhow::{Context, Result};
use rustix::param::clock_ticks_per_second;

/// One process's use of the machine so far.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// User and system time, with that of the children that it has reaped.
    pub cpu: Duration,
    /// Resident memory now, in bytes.
    pub memory: u64,
    /// The most resident memory so far, in bytes.
    pub peak_memory: u64,
    /// Open file descriptors.
    pub descriptors: usize,
}

impl Usage {
    /// Reads a process's figures.
    pub fn of(pid: u32) -> Result<Self> {
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let bytes = |name: &str| -> Result<u64> {
            let line = status
                .lines()
                .find_map(|line| line.strip_prefix(name))
                .context("the process has ended")?;
            Ok(line.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
        };
        Ok(Self {
            cpu: parent_and_cpu(pid)?.1,
            memory: bytes("VmRSS:")?,
            peak_memory: bytes("VmHWM:")?,
            descriptors: fs::read_dir(format!("/proc/{pid}/fd"))?.count(),
        })
    }

    /// The CPU time of a process and all its descendants, such as a server's backends.
    pub fn cpu_of_family(root: u32) -> Result<Duration> {
        let pids = fs::read_dir("/proc")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let processes: Vec<_> =
            pids.filter_map(|pid: u32| Some((pid, parent_and_cpu(pid).ok()?))).collect();
        let (mut total, mut unvisited) = (parent_and_cpu(root)?.1, vec![root]);
        while let Some(ancestor) = unvisited.pop() {
            for (pid, (_, cpu)) in processes.iter().filter(|(_, (parent, _))| *parent == ancestor) {
                total += *cpu;
                unvisited.push(*pid);
            }
        }
        Ok(total)
    }
}

fn parent_and_cpu(pid: u32) -> Result<(u32, Duration)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    // The name before these fields may have spaces and brackets.
    let fields: Vec<_> = stat.rsplit(')').next().unwrap_or_default().split_whitespace().collect();
    let times = fields.get(11..15).context("a short stat line")?;
    let ticks = times.iter().map(|field| field.parse::<u64>()).sum::<Result<u64, _>>()?;
    Ok((
        fields[1].parse()?,
        Duration::from_secs_f64(ticks as f64 / clock_ticks_per_second() as f64),
    ))
}

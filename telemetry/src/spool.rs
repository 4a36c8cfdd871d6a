//! Writes output from a bounded buffer, on a thread of its own. So a reader that stalls or has gone
//! costs lines, but holds up no task.

use std::{
    io::{self, Write},
    sync::{Condvar, LazyLock, Mutex, MutexGuard, Once, PoisonError},
    thread,
    time::Duration,
};

use prometheus_client::metrics::counter::Counter;

use crate::metrics::register;

const MAX_BYTES: usize = 4 << 20;
const FLUSH_DEADLINE: Duration = Duration::from_secs(1);

/// For logs.
pub(crate) static STDERR: Spool = Spool::new(|bytes| io::stderr().write_all(bytes));
/// For what program handlers print.
pub static STDOUT: Spool = Spool::new(|bytes| {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes)?;
    stdout.flush()
});

pub(crate) static DROPPED_LINES: LazyLock<Counter> = LazyLock::new(|| {
    register("log_lines_dropped", "Lines of output that nothing read in time", Counter::default())
});

/// Output on its way to one stream.
#[derive(Debug)]
pub struct Spool {
    write: fn(&[u8]) -> io::Result<()>,
    start: Once,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug)]
struct State {
    waiting: Vec<u8>,
    is_writing: bool,
}

impl Spool {
    const fn new(write: fn(&[u8]) -> io::Result<()>) -> Self {
        let state = Mutex::new(State { waiting: Vec::new(), is_writing: false });
        Self { write, start: Once::new(), state, changed: Condvar::new() }
    }

    /// Takes whole lines, or drops them. It never waits for the reader.
    pub fn push(&'static self, lines: &[u8]) {
        // Without the thread, the buffer fills, and the counter tells.
        self.start.call_once(|| drop(thread::Builder::new().spawn(|| self.write_forever())));
        let mut state = self.state();
        if state.waiting.len() > MAX_BYTES {
            drop(state);
            return count_dropped(lines);
        }
        let is_idle = state.waiting.is_empty() && !state.is_writing;
        state.waiting.extend(lines);
        if is_idle {
            self.changed.notify_all();
        }
    }

    /// Waits a second at most for all to be written.
    pub fn flush(&self) {
        let is_busy = |state: &mut State| state.is_writing || !state.waiting.is_empty();
        drop(self.changed.wait_timeout_while(self.state(), FLUSH_DEADLINE, is_busy));
    }

    fn write_forever(&self) {
        let mut lines = Vec::new();
        loop {
            let mut state = self.state();
            state.is_writing = false;
            self.changed.notify_all();
            state = self
                .changed
                .wait_while(state, |state| state.waiting.is_empty())
                .unwrap_or_else(PoisonError::into_inner);
            state.is_writing = true;
            std::mem::swap(&mut lines, &mut state.waiting);
            drop(state);

            if (self.write)(&lines).is_err() {
                count_dropped(&lines);
            }
            lines.clear();
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn count_dropped(lines: &[u8]) {
    DROPPED_LINES.inc_by(lines.iter().filter(|byte| **byte == b'\n').count() as u64);
}

impl Write for &'static Spool {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

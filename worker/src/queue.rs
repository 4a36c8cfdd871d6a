use postrider_broker::MAX_PREFETCH;
use postrider_schema::internal::check_name;

const DEFAULT_CONCURRENCY: u32 = 16;
pub(crate) const MAX_CONCURRENCY: u32 = 100_000;

/// How a worker consumes one queue. Each queue has its own slots, so none starves another.
#[derive(Clone, Debug)]
#[must_use]
pub struct Queue {
    pub(crate) name: String,
    /// The bounds of the concurrency, which are equal unless it sizes itself.
    pub(crate) min: u32,
    pub(crate) max: u32,
    pub(crate) prefetch: Option<u32>,
}

impl Queue {
    /// A queue with a concurrency of 16.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            min: DEFAULT_CONCURRENCY,
            max: DEFAULT_CONCURRENCY,
            prefetch: None,
        }
    }

    /// The most tasks of this queue that the worker runs at once.
    pub fn concurrency(self, tasks: u32) -> Self {
        self.concurrency_between(tasks, tasks)
    }

    /// Lets the worker find its concurrency: under a backlog it adds slots as long as throughput
    /// rises, and removes slots as long as throughput does not fall.
    pub fn concurrency_between(mut self, least: u32, most: u32) -> Self {
        (self.min, self.max) = (least, most);
        self
    }

    /// The most tickets that the worker holds before it has claimed their tasks, up to 2,000.
    /// The default is twice the concurrency, and more while fast tasks come in small tickets.
    pub fn prefetch(mut self, tickets: u32) -> Self {
        self.prefetch = Some(tickets);
        self
    }

    pub(crate) fn prefetch_for(&self, concurrency: usize) -> u16 {
        self.prefetch.map_or(concurrency * 2, |tickets| tickets as usize).min(MAX_PREFETCH.into())
            as u16
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        check_name("queue", &self.name)?;
        if self.min > self.max {
            Err(format!("the minimum concurrency of queue {} is above its maximum", self.name))
        } else if self.min == 0 || self.max > MAX_CONCURRENCY {
            Err(format!(
                "the concurrency of queue {} must be between 1 and {MAX_CONCURRENCY}",
                self.name
            ))
        } else if self.prefetch.is_some_and(|tickets| !(1..=MAX_PREFETCH.into()).contains(&tickets))
        {
            Err(format!("the prefetch of queue {} must be between 1 and {MAX_PREFETCH}", self.name))
        } else {
            Ok(())
        }
    }
}

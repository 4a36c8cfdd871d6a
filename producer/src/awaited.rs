//! The tasks that a workflow enqueues through its steps. Only the worker calls these.

use tracing::Span;

use crate::{NewTask, record::Record, trace::TraceContext};

impl NewTask {
    /// The JSON of a task whose result a workflow waits for.
    #[doc(hidden)]
    pub fn into_child(self, joins_trace: bool) -> Result<String, String> {
        if self.options.replaces || self.options.debounce.is_some() {
            return Err("a child cannot replace or debounce another task".to_owned());
        }
        let mut record = Record::check(self)?;
        record.joins_trace = joins_trace;
        record.to_json(&TraceContext::of(&Span::current())).map_err(|error| error.to_string())
    }

    /// The JSON of a task that undoes a step.
    #[doc(hidden)]
    pub fn into_undo(self) -> Result<String, String> {
        if self.options.key.is_some()
            || self.options.ordering_key.is_some()
            || self.expiry.is_some()
        {
            return Err("an undo always runs, and in its own order, so it can have no key, ordering key or expiry".to_owned());
        }
        self.into_child(false)
    }
}

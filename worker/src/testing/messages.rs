//! Signals and events from a test.

use postrider_producer::{NewEvent, NewSignal, Signalled, TaskRef};
use sqlx::types::Json;

use super::{Ran, TestWorker, worker::database};
use crate::Error;

impl TestWorker {
    /// Sends a signal, and drains. It fails if the task has finished or does not exist.
    pub async fn signal(
        &self,
        task: impl Into<TaskRef>,
        signal: NewSignal,
    ) -> Result<Vec<Ran>, Error> {
        let mut connection = self.settings.pool.acquire().await.map_err(database)?;
        let answer = signal.send(&mut connection, task).await;
        drop(connection);
        match answer.map_err(|error| Error::Invalid(error.to_string()))? {
            Signalled::Sent | Signalled::Duplicate => self.drain().await,
            Signalled::Finished => Err(Error::Invalid("the task has finished".to_owned())),
            _ => Err(Error::Invalid("there is no such task".to_owned())),
        }
    }

    /// Gives an event to each of the worker's subscriptions that matches it, and drains. It fails if
    /// none does.
    pub async fn deliver(&self, event: NewEvent) -> Result<Vec<Ran>, Error> {
        let (exchange, routing_key, message, payload) =
            event.as_received().map_err(Error::Invalid)?;
        let mut attempts = self.drain().await?;
        let declarations = &self.settings.declarations;
        declarations.store_definitions(&mut *self.session.lock().await).await?;
        let takers: Vec<_> = declarations
            .subscriptions()
            .filter(|subscription| subscription.settings.exchange == exchange)
            .filter(|subscription| {
                subscription.settings.topics.iter().any(|topic| matches(topic, routing_key))
            })
            .collect();
        if takers.is_empty() {
            return Err(Error::Invalid(format!(
                "no subscription of this worker takes {routing_key}"
            )));
        }
        for subscription in takers {
            let receive = sqlx::query("select from postrider._receive($1, $2, $3, 0, null)");
            self.ask(receive.bind(&subscription.name).bind(Json([&message])).bind([&payload]))
                .await?;
        }
        attempts.extend(self.drain().await?);
        Ok(attempts)
    }
}

/// As a topic exchange matches a routing key.
fn matches(pattern: &str, routing_key: &str) -> bool {
    let words: Vec<_> = routing_key.split('.').collect();
    // For each number of leading words, whether the pattern so far covers just those.
    let mut covers: Vec<_> = (0..=words.len()).map(|count| count == 0).collect();
    for part in pattern.split('.') {
        let covers_now = |count: usize| match part {
            "#" => covers[..=count].contains(&true),
            _ => count > 0 && covers[count - 1] && (part == "*" || part == words[count - 1]),
        };
        covers = (0..=words.len()).map(covers_now).collect();
    }
    covers[words.len()]
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_takes_one_word_and_a_hash_any_number() {
        for pattern in ["order.paid", "order.*", "#", "order.#", "#.paid.#", "*.#.*"] {
            assert!(matches(pattern, "order.paid"), "{pattern}");
        }
        for pattern in ["order", "*", "order.*.*", "#.order", "order.paid.late"] {
            assert!(!matches(pattern, "order.paid"), "{pattern}");
        }
    }
}

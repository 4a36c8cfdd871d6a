use std::fmt;

use postrider_schema::internal::{check_key, check_short, defaults, to_checked_json};
use serde::Serialize;
use serde_json::json;
use sqlx::PgConnection;
use tracing::Instrument;
use uuid::Uuid;

use crate::{
    Encrypt, Error, Statement,
    encryption::envelope::{ANY_KIND, Part, seal_json},
    trace::{self, TraceContext},
};

const PUBLISH: &str = "select postrider._publish_event($1, $2, $3::jsonb)";
const PUBLISH_FOR_DRIVER: &str = "select fields ->> 'id' as answer
    from (select $1::text::jsonb) sent (fields),
        postrider._publish_event(fields, fields ->> 'ordering_key', (fields ->> 'body')::jsonb)";

/// Something that has happened, for any number of other services to act on.
pub trait Event: Serialize {
    /// Its CloudEvents type and routing key: words with dots between, such as `order.paid`.
    const TOPIC: &'static str;
    /// Whether its payload is encrypted. The tasks that subscriptions make of it are then too.
    const ENCRYPT: Encrypt = Encrypt::Nothing;
}

/// An event that is about to be published.
///
/// ```
/// use postrider_producer::{Event, NewEvent};
///
/// #[derive(serde::Serialize)]
/// struct OrderPaid {
///     order_id: i64,
/// }
///
/// impl Event for OrderPaid {
///     const TOPIC: &'static str = "order.paid";
/// }
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// # let bed = postrider_testbed::Bed::new().await?;
/// # let (pool, order_id) = (bed.pool.clone(), 7);
/// let mut tx = pool.begin().await?;
/// NewEvent::new(&OrderPaid { order_id }).ordering_key(order_id).publish(&mut tx).await?;
/// tx.commit().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use = "an event does nothing until it is published"]
pub struct NewEvent {
    topic: String,
    payload: Result<String, String>,
    ordering_key: Option<String>,
    requires_route: bool,
    exchange: Option<String>,
    routing_key: Option<String>,
    source: Option<String>,
    correlation_id: Option<String>,
    encrypt: Encrypt,
}

impl NewEvent {
    /// An event with the topic of its type, for the exchange `postrider.events`.
    pub fn new<E: Event>(payload: &E) -> Self {
        Self::untyped(E::TOPIC, payload).encrypt(E::ENCRYPT)
    }

    /// An event of a topic that has no Rust type here.
    pub fn untyped(topic: impl Into<String>, payload: &(impl Serialize + ?Sized)) -> Self {
        Self {
            topic: topic.into(),
            payload: to_checked_json("payload", payload),
            ordering_key: None,
            requires_route: false,
            exchange: None,
            routing_key: None,
            source: None,
            correlation_id: None,
            encrypt: Encrypt::Nothing,
        }
    }

    /// Events with the same key, of up to 512 bytes, reach each subscription's handler in commit
    /// order.
    pub fn ordering_key(mut self, key: impl fmt::Display) -> Self {
        self.ordering_key = Some(key.to_string());
        self
    }

    /// Keeps trying until a queue takes the event. Without this, one that nobody subscribes to is
    /// only counted.
    pub fn require_route(mut self) -> Self {
        self.requires_route = true;
        self
    }

    /// Uses another exchange, which must exist.
    pub fn exchange(mut self, exchange: impl Into<String>) -> Self {
        self.exchange = Some(exchange.into());
        self
    }

    /// Uses another routing key than the topic.
    pub fn routing_key(mut self, key: impl Into<String>) -> Self {
        self.routing_key = Some(key.into());
        self
    }

    /// Its CloudEvents source; `/postrider/` and the database's namespace by default.
    pub fn source(mut self, source: impl Into<String>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// Labels the tasks that subscriptions make of it. In a handler, the default is the task's
    /// label.
    pub fn correlation_id(mut self, id: impl fmt::Display) -> Self {
        self.correlation_id = Some(id.to_string());
        self
    }

    /// Encrypts this event's payload, if its type does not ask for as much already.
    pub fn encrypt(mut self, what: Encrypt) -> Self {
        self.encrypt = self.encrypt.max(what);
        self
    }

    /// Writes the event, with the current trace context, and returns its id. Pass your open
    /// transaction.
    pub async fn publish(self, connection: &mut PgConnection) -> Result<Uuid, Error> {
        let payload = self.check().map_err(Error::Invalid)?;
        let id = Uuid::now_v7();
        let span = trace::span_for_event(id, &self.topic);
        let fields = self.fields(id, &span);
        let publish = sqlx::query(PUBLISH).bind(fields).bind(&self.ordering_key).bind(payload);
        publish.execute(connection).instrument(span).await?;
        Ok(id)
    }

    /// [`publish`](Self::publish) for another driver than sqlx.
    pub fn statement(self) -> Result<Statement<Uuid>, Error> {
        let payload = self.check().map_err(Error::Invalid)?;
        let id = Uuid::now_v7();
        let mut fields = self.fields(id, &trace::span_for_event(id, &self.topic));
        fields["ordering_key"] = json!(self.ordering_key);
        fields["body"] = json!(payload);
        Ok(Statement {
            sql: PUBLISH_FOR_DRIVER,
            parameter: fields.to_string(),
            read: |id| id.parse().ok(),
        })
    }

    fn fields(&self, id: Uuid, span: &tracing::Span) -> serde_json::Value {
        let context = TraceContext::of(span);
        let mut fields = json!(context);
        fields["id"] = json!(id);
        fields["topic"] = json!(self.topic);
        fields["requires_route"] = json!(self.requires_route);
        fields["exchange"] = json!(self.exchange);
        fields["routing_key"] = json!(self.routing_key);
        fields["source"] = json!(self.source);
        fields["correlation_id"] = json!(self.correlation_id);
        fields
    }

    /// Its exchange, its routing key, and the message and body that a subscription would get.
    #[doc(hidden)]
    pub fn as_received(&self) -> Result<(&str, &str, serde_json::Value, String), String> {
        let message = json!({
            "id": Uuid::now_v7(), "topic": self.topic, "source": self.source, "is_foreign": false,
            "ordering_key": self.ordering_key, "correlation_id": self.correlation_id,
        });
        let exchange = self.exchange.as_deref().unwrap_or(defaults::EXCHANGE);
        Ok((exchange, self.routing_key.as_deref().unwrap_or(&self.topic), message, self.check()?))
    }

    /// Returns the payload as it is stored.
    fn check(&self) -> Result<String, String> {
        check_short("topic", &self.topic).and(check_key("topic", &self.topic))?;
        for (what, text) in [("exchange", &self.exchange), ("routing_key", &self.routing_key)] {
            text.iter().try_for_each(|text| check_short(what, text))?;
        }
        let labels = [
            ("ordering_key", &self.ordering_key),
            ("source", &self.source),
            ("correlation_id", &self.correlation_id),
        ];
        for (what, text) in labels {
            text.iter().try_for_each(|text| check_key(what, text))?;
        }
        seal_json(self.payload.clone()?, self.encrypt, Part::Event, ANY_KIND)
            .map_err(|problem| format!("the payload: {problem}"))
    }
}

// By hand, to keep the payload out of logs.
impl fmt::Debug for NewEvent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("NewEvent");
        fields
            .field("topic", &self.topic)
            .field("ordering_key", &self.ordering_key)
            .finish_non_exhaustive()
    }
}

use std::time::Duration;

use postrider_admin::doctor::Patience;
use postrider_broker::Endpoints;
use sqlx::PgPool;

use crate::{access::Users, hosts::Hosts};

/// What `postrider console` was started with.
pub struct Options {
    pub pool: PgPool,
    pub broker: Option<Endpoints>,
    pub jaeger_url: Option<String>,
    pub users: Option<Users>,
    pub hosts: Hosts,
    /// Empty, or such as /postrider.
    pub prefix: String,
    pub query_timeout: Duration,
    pub patience: Patience,
}

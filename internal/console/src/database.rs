//! Bounds the console's connections to PostgreSQL.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Duration,
};

use axum::http::StatusCode;
use postrider_admin::Admin;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::{failure::Failure, options::Options};

const READING_CONNECTIONS: usize = 8;
/// Apart, so that slow searches cannot keep an operator from stopping something.
const CHANGING_CONNECTIONS: usize = 4;
const CONNECTION_WAIT: Duration = Duration::from_secs(10);

/// A connection of the request's own.
pub(crate) struct Database {
    admin: Admin,
    _permit: OwnedSemaphorePermit,
}

#[derive(Clone)]
pub(crate) struct Connections {
    options: Arc<Options>,
    reading: Arc<Semaphore>,
    changing: Arc<Semaphore>,
}

impl Connections {
    pub(crate) fn new(options: Arc<Options>) -> Self {
        let reading = Arc::new(Semaphore::new(READING_CONNECTIONS));
        let changing = Arc::new(Semaphore::new(CHANGING_CONNECTIONS));
        Self { options, reading, changing }
    }

    pub(crate) async fn for_reading(&self) -> Result<Database, Failure> {
        self.connect(&self.reading).await
    }

    pub(crate) async fn for_change(&self) -> Result<Database, Failure> {
        self.connect(&self.changing).await
    }

    async fn connect(&self, permits: &Arc<Semaphore>) -> Result<Database, Failure> {
        let Ok(Ok(permit)) = timeout(CONNECTION_WAIT, Arc::clone(permits).acquire_owned()).await
        else {
            let message = "all of the console's connections to PostgreSQL are in use; try again";
            return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "busy", message));
        };
        Ok(Database {
            admin: Admin::connect_within(&self.options.pool, self.options.query_timeout).await?,
            _permit: permit,
        })
    }
}

impl Deref for Database {
    type Target = Admin;

    fn deref(&self) -> &Admin {
        &self.admin
    }
}

impl DerefMut for Database {
    fn deref_mut(&mut self) -> &mut Admin {
        &mut self.admin
    }
}

//! The one error format, and which status each cause gets.

use axum::{
    Extension, Json,
    http::{
        HeaderMap, HeaderValue, StatusCode,
        header::{RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use postrider_admin::{Conflict, Missing, Usage, enqueue::QueueFull};
use postrider_schema::Error;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Clone, Serialize, ToSchema)]
pub(crate) struct Failure {
    #[serde(skip)]
    pub(crate) status: StatusCode,
    /// A name that stays the same between releases.
    pub(crate) code: &'static str,
    /// For people.
    pub(crate) message: String,
    #[serde(skip)]
    retry_after_seconds: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ErrorAnswer {
    error: Failure,
}

impl Failure {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), retry_after_seconds: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid", message)
    }

    pub(crate) fn too_many_failures(seconds: u64) -> Self {
        let message = format!("too many failures to sign in; try again in {seconds} s");
        Self {
            retry_after_seconds: Some(seconds),
            ..Self::new(StatusCode::TOO_MANY_REQUESTS, "too_many_failures", message)
        }
    }

    pub(crate) fn headers(&self) -> HeaderMap {
        let challenge = HeaderValue::from_static(r#"Basic realm="Postrider", charset="UTF-8""#);
        let challenge =
            (self.status == StatusCode::UNAUTHORIZED).then_some((WWW_AUTHENTICATE, challenge));
        let wait = self.retry_after_seconds.map(|seconds| (RETRY_AFTER, seconds.into()));
        challenge.into_iter().chain(wait).collect()
    }

    fn of_database(error: &Error) -> Option<Self> {
        let unavailable = || {
            Self::new(StatusCode::SERVICE_UNAVAILABLE, "database_unavailable", error.to_string())
        };
        let refusal = match error {
            Error::Database(sqlx::Error::Database(refusal)) => refusal,
            Error::Database(sqlx::Error::Io(_)) => return Some(unavailable()),
            Error::Database(_) => return None,
            _ => return Some(unavailable()),
        };
        let (state, message) =
            (refusal.code()?, refusal.message().trim_start_matches("postrider: "));
        Some(match (&*state, state.get(..2)?) {
            ("PR409", _) | (_, "40") => Self::new(StatusCode::CONFLICT, "conflict", message),
            ("PR208", _) => Self::new(StatusCode::CONFLICT, "repeated", message),
            ("PR429", _) => Self::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", message),
            ("42501", _) => Self::new(StatusCode::FORBIDDEN, "forbidden", error.to_string()),
            ("57014", _) => Self::new(
                StatusCode::GATEWAY_TIMEOUT,
                "query_timeout",
                "the query took too long; narrow it, or see --query-timeout",
            ),
            // Its own message names a table.
            ("23514", _) if refusal.constraint().is_some() => {
                let setting = refusal.constraint()?.split('_').take_while(|word| *word != "is");
                Self::invalid(format!(
                    "{}: that is out of range",
                    setting.collect::<Vec<_>>().join("_")
                ))
            }
            // Bad data, or a limit of PostgreSQL's.
            (_, "22" | "23" | "54") => Self::invalid(message),
            (_, "08" | "53" | "57") => unavailable(),
            _ => return None,
        })
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let message = error.to_string();
        if error.is::<Usage>() {
            Self::invalid(message)
        } else if error.is::<Missing>() {
            Self::new(StatusCode::NOT_FOUND, "not_found", message)
        } else if error.is::<Conflict>() || error.is::<postrider_broker::Error>() {
            Self::new(StatusCode::CONFLICT, "conflict", message)
        } else if error.is::<QueueFull>() {
            Self::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", message)
        } else if let Some(failure) = error.downcast_ref().and_then(Self::of_database) {
            failure
        } else {
            tracing::error!("a request failed: {message}");
            Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", message)
        }
    }
}

impl IntoResponse for Failure {
    /// The guard finds the extension, and makes a page of it where a page was asked for.
    fn into_response(self) -> Response {
        (self.status, self.headers(), Extension(self.clone()), Json(ErrorAnswer { error: self }))
            .into_response()
    }
}

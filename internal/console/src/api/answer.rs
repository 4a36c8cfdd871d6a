//! The shapes of all routes and their answers.

use axum::{Json, http::StatusCode};
use utoipa_axum::router::OpenApiRouter;

use crate::{failure::Failure, state::Console};

pub(crate) type Answer<T> = Result<Json<T>, Failure>;
pub(super) type Done = Result<StatusCode, Failure>;
pub(super) type Routes = OpenApiRouter<Console>;

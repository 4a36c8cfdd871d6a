//! What every request passes through, whatever its route.

use std::{net::SocketAddr, time::Duration};

use axum::{
    Extension,
    body::{Body, to_bytes},
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header::CACHE_CONTROL},
    middleware::Next,
    response::{IntoResponse, Response},
};
use tokio::time::timeout;

use crate::{access::Caller, failure::Failure, pages::View, request::BODY_BYTES, state::Console};

const BODY_DEADLINE: Duration = Duration::from_secs(20);

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
        base-uri 'self'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub(crate) async fn guard(
    State(console): State<Console>,
    Extension(peer): Extension<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let (uri, is_api) = (request.uri().clone(), request.uri().path().starts_with("/api/"));
    let caller = admit(&console, &request, peer, is_api);
    let view = View::new(&console, caller.as_ref().ok().cloned(), &uri);
    let mut response = async { answer(caller?, request, next).await }.await.into_response();

    if let Some(failure) = response.extensions_mut().remove::<Failure>().filter(|_| !is_api) {
        response = (failure.status, failure.headers(), view.failure(&failure)).into_response();
    }
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

fn admit(
    console: &Console,
    request: &Request,
    peer: SocketAddr,
    is_api: bool,
) -> Result<Caller, Failure> {
    let (options, headers) = (&console.options, request.headers());
    options.hosts.check(request.method(), headers, is_api)?;
    let caller = options
        .users
        .as_ref()
        .map_or(Ok(Caller::LOCAL), |users| users.identify(headers, peer.ip()))?;
    if !request.method().is_safe() {
        caller.expect_operator("a change")?;
    }
    Ok(caller)
}

async fn answer(caller: Caller, request: Request, next: Next) -> Result<Response, Failure> {
    let (mut head, body) = request.into_parts();
    let body = timeout(BODY_DEADLINE, to_bytes(body, BODY_BYTES))
        .await
        .map_err(|_| {
            Failure::new(
                StatusCode::REQUEST_TIMEOUT,
                "slow_request",
                "the body did not arrive in time",
            )
        })?
        .map_err(|_| {
            Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", "a body has at most 2 MiB")
        })?;
    head.extensions.insert(caller);
    // On a task of its own, so that a client that leaves stops no change halfway.
    let answering = tokio::spawn(next.run(Request::from_parts(head, Body::from(body))));
    Ok(answering.await.map_err(anyhow::Error::from)?)
}

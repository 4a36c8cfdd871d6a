//! What handlers take from a request. Each refusal is a [`Failure`].

use std::{fmt::Display, str::FromStr};

use axum::http::HeaderValue;
use axum::{
    body::to_bytes,
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{Method, Uri, request::Parts},
};
use postrider_admin::audit::{Conditions, Expected};
use postrider_admin::{audit::Signature, cut_page, fields, filter::Filter, values};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use utoipa::ToSchema;
use uuid::Uuid;

pub(crate) use super::database::Database;
use crate::{access::Caller, failure::Failure, state::Console};

/// Room for the largest payload, with indentation.
pub(crate) const BODY_BYTES: usize = 2 << 20;
const MAX_HEADER_BYTES: usize = 200;
const DEFAULT_LIMIT: i32 = 50;

/// Implements an extractor as an expression of the request's head and the console.
macro_rules! from_head {
    ($(impl $(<$generic:ident: $bound:path>)? for $type:ty = |$head:pat_param, $console:pat_param| $body:expr;)*) => {$(
        impl$(<$generic: $bound>)? FromRequestParts<Console> for $type {
            type Rejection = Failure;

            async fn from_request_parts($head: &mut Parts, $console: &Console) -> Result<Self, Failure> {
                $body
            }
        }
    )*};
}

/// A query string's names and values. A form sends its empty fields too, which mean nothing.
pub(crate) fn query_pairs(uri: &Uri) -> Vec<(String, String)> {
    let pairs: Vec<(String, String)> =
        serde_html_form::from_str(uri.query().unwrap_or_default()).unwrap_or_default();
    pairs.into_iter().filter(|(_, value)| !value.trim().is_empty()).collect()
}

/// Query parameters that have extractors of their own.
pub(crate) const SHARED: [&str; 5] = ["after", "limit", "payload", "reason", "by"];

fn read_query<T: DeserializeOwned>(uri: &Uri, is_shared: bool) -> Result<T, Failure> {
    let mut pairs = query_pairs(uri);
    pairs.retain(|(name, _)| SHARED.contains(&name.as_str()) == is_shared);
    let query = serde_html_form::to_string(pairs).unwrap_or_default();
    serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(query.as_bytes()))
        .map_err(|error| Failure::invalid(error.to_string()))
}

/// A route's own query parameters.
pub(crate) struct Params<T>(pub(crate) T);

/// Query parameters that several routes have.
pub(crate) struct Shared<T>(pub(crate) T);

/// A [`Filter`] that the caller may use.
pub(crate) struct Matching(pub(crate) Filter);

/// Whether the caller asks for payloads, and may.
pub(crate) struct WithPayload(pub(crate) bool);

/// The one variable segment of a path.
pub(crate) struct Name(pub(crate) String);
pub(crate) struct Id(pub(crate) Uuid);
pub(crate) struct Number(pub(crate) i64);

#[derive(Deserialize, ToSchema)]
pub(crate) struct Paging {
    /// The `next` of the previous page.
    after: Option<String>,
    /// From 1 to 500; 50 by default.
    #[serde(default, deserialize_with = "fields::between::<1, 500, _>")]
    limit: Option<i32>,
}

#[derive(Deserialize, ToSchema)]
pub(crate) struct Disclosure {
    /// Also give payloads and results; only for operators.
    #[serde(default)]
    payload: bool,
}

#[derive(Deserialize, ToSchema)]
pub(crate) struct Reason {
    /// Why you do this, for the audit trail.
    #[serde(default, deserialize_with = "fields::remark")]
    reason: Option<String>,
}

async fn segment<T>(
    head: &mut Parts,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T, Failure> {
    let text =
        Path::<String>::from_request_parts(head, &()).await.map_err(|error| error.body_text());
    text.and_then(|text| parse(&text)).map_err(Failure::invalid)
}

pub(crate) fn caller(head: &Parts) -> Result<Caller, Failure> {
    Ok(head
        .extensions
        .get()
        .cloned()
        .ok_or(anyhow::anyhow!("the request has not passed the guard"))?)
}

/// A `dry_run` or a filter in the query of a change must not be overlooked.
fn signature(head: &Parts) -> Result<Signature, Failure> {
    let is_known =
        |name: &str| name == "reason" || (name == "force" && head.method == Method::DELETE);
    match query_pairs(&head.uri).into_iter().find(|(name, _)| !is_known(name)) {
        Some((name, _)) => {
            Err(Failure::invalid(format!("{name}: a change takes its arguments in the body")))
        }
        None => {
            let reason = read_query::<Reason>(&head.uri, true)?.reason;
            Ok(Signature::new(caller(head)?.name, reason).only_if(conditions(head)?))
        }
    }
}

fn conditions(head: &Parts) -> Result<Conditions, Failure> {
    let header = |name: &str| {
        let read = |value: &HeaderValue| match value
            .to_str()
            .map(|text| text.trim().trim_start_matches("W/").trim_matches('"'))
        {
            Ok(text) if (1..=MAX_HEADER_BYTES).contains(&text.len()) => Ok(text.to_owned()),
            _ => Err(Failure::invalid(format!(
                "{name} must be 1 to {MAX_HEADER_BYTES} characters of ASCII"
            ))),
        };
        head.headers.get(name).map(read).transpose()
    };
    let expected = match (header("If-Match")?, header("If-None-Match")?.as_deref()) {
        (version, None) => version.map(Expected::Version),
        (None, Some("*")) => Some(Expected::Nothing),
        _ => return Err(Failure::invalid("If-None-Match must be *, and cannot go with If-Match")),
    };
    Ok(Conditions { request_id: header("Idempotency-Key")?, expected })
}

from_head! {
    impl for Database = |head, console| match head.method.is_safe() {
        true => console.connections.for_reading().await,
        false => console.connections.for_change().await,
    };
    impl<T: DeserializeOwned> for Params<T> = |head, _| read_query(&head.uri, false).map(Self);
    impl<T: DeserializeOwned> for Shared<T> = |head, _| read_query(&head.uri, true).map(Self);
    impl for Paging = |head, _| read_query(&head.uri, true);
    impl for Name = |head, _| segment(head, values::name).await.map(Self);
    impl for Id = |head, _| segment(head, values::id).await.map(Self);
    impl for Number = |head, _| segment(head, |text| text.parse().map_err(|_| "this id is a number".to_owned())).await.map(Self);
    impl for Signature = |head, _| signature(head);
    impl for Matching = |head, _| match read_query::<Filter>(&head.uri, false)? {
        filter if filter.reads_payloads() => caller(head)?.expect_operator("a search of payloads").map(|()| Self(filter)),
        filter => Ok(Self(filter)),
    };
    impl for WithPayload = |head, _| match read_query::<Disclosure>(&head.uri, true)?.payload {
        true => caller(head)?.expect_operator("a payload").map(|()| Self(true)),
        false => Ok(Self(false)),
    };
}

/// A JSON body. None at all stands for `{}`.
pub(crate) struct Input<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequest<Console> for Input<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &Console) -> Result<Self, Failure> {
        let bytes = to_bytes(request.into_body(), BODY_BYTES).await.map_err(anyhow::Error::from)?;
        let text = str::from_utf8(&bytes).map_err(|_| Failure::invalid("the body is not UTF-8"))?;
        let text = Some(text.trim_start_matches('\u{FEFF}').trim())
            .filter(|text| !text.is_empty())
            .unwrap_or("{}");
        // serde would also read an array, field by field.
        if !text.starts_with('{') {
            return Err(Failure::invalid("the body is not a JSON object"));
        }
        let mut json = serde_json::Deserializer::from_str(text);
        let value = serde_path_to_error::deserialize(&mut json).map_err(|error| {
            match error.path().iter().next() {
                Some(_) => format!("{}: {}", error.path(), values::cause_of(error.inner())),
                None => values::cause_of(error.inner()),
            }
        });
        value
            .and_then(|value| json.end().map(|()| Self(value)).map_err(|error| error.to_string()))
            .map_err(Failure::invalid)
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct List<T> {
    pub(crate) items: Vec<T>,
    /// Pass it as `after` for the next page. Null on the last.
    pub(crate) next: Option<String>,
}

impl<T> From<Vec<T>> for List<T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, next: None }
    }
}

impl Paging {
    pub(crate) fn after<T: FromStr>(&self) -> Result<Option<T>, Failure> {
        let after = self.after.as_deref().map(str::parse).transpose();
        after.map_err(|_| Failure::invalid("after: pass the `next` of the previous page"))
    }

    pub(crate) fn limit(&self) -> u32 {
        self.limit.unwrap_or(DEFAULT_LIMIT) as u32
    }

    /// One more than a page, which tells whether there is another.
    pub(crate) fn to_fetch(&self) -> u32 {
        self.limit() + 1
    }

    pub(crate) fn page<T, K: Display>(&self, mut items: Vec<T>, key: impl Fn(&T) -> K) -> List<T> {
        let has_more = cut_page(&mut items, self.limit());
        List { next: items.last().filter(|_| has_more).map(|last| key(last).to_string()), items }
    }
}

/// The name in a path, which a body may repeat but not change.
pub(crate) fn named(in_path: &str, in_body: &str) -> Result<String, Failure> {
    let agrees = in_body.is_empty() || in_body == in_path;
    agrees
        .then(|| in_path.to_owned())
        .ok_or(Failure::invalid("name: it differs from the one in the path"))
}

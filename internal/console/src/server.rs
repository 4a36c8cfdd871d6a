//! Accepts connections, and bounds their number and their length.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use axum::{Extension, Router, http::StatusCode, middleware, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, sync::Semaphore, time::timeout};

use crate::{api, assets, failure::Failure, guard, options::Options, pages, state::Console};

const CONNECTIONS: u32 = 512;
const HEADER_DEADLINE: Duration = Duration::from_secs(10);
/// A connection carries one request, which may change 100,000 tasks.
const CONNECTION_DEADLINE: Duration = Duration::from_mins(10);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

fn router(console: &Console) -> Router {
    let routes = Router::new()
        .merge(pages::routes())
        .merge(api::routes(&console.options.prefix))
        .merge(assets::routes())
        .fallback(async || {
            Failure::new(StatusCode::NOT_FOUND, "not_found", "there is nothing at this address")
        })
        .method_not_allowed_fallback(async || {
            Failure::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method_not_allowed",
                "this address takes another method",
            )
        })
        .layer(middleware::from_fn_with_state(console.clone(), guard::guard))
        // After the guard, since probes cannot sign in. It tells nothing of the database.
        .route("/healthz", axum::routing::get(async || "ok\n"))
        .with_state(console.clone());
    match console.options.prefix.as_str() {
        "" => routes,
        // Some proxies pass the prefix on, and some take it off.
        prefix => Router::new().nest_service(prefix, routes.clone()).fallback_service(routes),
    }
}

/// Serves until `shutdown` completes and the open requests have ended.
pub async fn serve(options: Options, address: SocketAddr, shutdown: impl Future) -> Result<()> {
    let console = Console::new(options);
    let mut listener = TcpListener::bind(address)
        .await
        .map_err(|error| anyhow!("cannot listen on {address}: {error}"))?;
    let url = format!("http://{}{}/", listener.local_addr()?, console.options.prefix);
    tracing::info!(%url, "console started");

    let (routes, permits) = (router(&console), Arc::new(Semaphore::new(CONNECTIONS as usize)));
    let accepting = async {
        while let Ok(permit) = Arc::clone(&permits).acquire_owned().await {
            let (stream, peer) = Listener::accept(&mut listener).await;
            let service = TowerToHyperService::new(
                Router::new().fallback_service(routes.clone()).layer(Extension(peer)),
            );
            let mut http = http1::Builder::new();
            http.keep_alive(false).timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE);
            let connection =
                timeout(CONNECTION_DEADLINE, http.serve_connection(TokioIo::new(stream), service));
            tokio::spawn(async move {
                // A client that goes away is routine.
                let _ = connection.await;
                drop(permit);
            });
        }
    };
    tokio::select! {
        () = accepting => {}
        _ = shutdown => {}
    }
    drop(listener);
    let _ = timeout(SHUTDOWN_GRACE, permits.acquire_many(CONNECTIONS)).await;
    tracing::info!("console stopped");
    Ok(())
}

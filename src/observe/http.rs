//! The read-only HTTP endpoints.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::{Json, Router};
use tokio::net::TcpListener;

use super::{Health, metrics};

/// Starts recording metrics, and serves them and the daemon's health in the background.
pub async fn serve(address: SocketAddr, health: Health) -> Result<()> {
    let listener = TcpListener::bind(address).await.with_context(|| {
        format!("cannot listen on {address}; set http.listen to a free address")
    })?;
    let recorder = metrics::install()?;
    let metrics = async move || {
        let text = [(header::CONTENT_TYPE, "text/plain; version=0.0.4")];
        (text, recorder.render())
    };
    let status = {
        let health = health.clone();
        async move || Json(health.report())
    };
    let ready = async move || match health.report().unready() {
        reasons if reasons.is_empty() => (StatusCode::OK, "ready\n".into()),
        reasons => (StatusCode::SERVICE_UNAVAILABLE, reasons),
    };
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "alive\n"))
        .route("/readyz", get(ready))
        .route("/status", get(status));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

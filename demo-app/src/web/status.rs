//! How the cache is doing, for the pages and for Prometheus.

use axum::{Json, extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use cache_runtime::ConnectionState;
use serde::Serialize;

use super::App;
use crate::activity::Reads;

#[derive(Serialize)]
pub struct Status {
    redis: Redis,
    reads: Reads,
    reads_by_second: Vec<Reads>,
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
enum Redis {
    Connected,
    Connecting,
    Away { reason: String },
}

pub async fn show(State(app): State<App>) -> Json<Status> {
    let redis = match app.shop.cache.connection_state() {
        ConnectionState::Connected => Redis::Connected,
        ConnectionState::Disconnected(error) => Redis::Away {
            reason: error.to_string(),
        },
        _ => Redis::Connecting,
    };
    let reads = Reads::so_far(&app.shop.cache);
    Json(Status {
        redis,
        reads,
        reads_by_second: app.activity.by_second(reads),
    })
}

/// The library's counts arrive by themselves, through its `metrics` feature.
pub async fn metrics(State(app): State<App>) -> impl IntoResponse {
    let state = app.shop.cache.connection_state();
    let is_up = matches!(state, ConnectionState::Connected);
    metrics::gauge!("shop_redis_up").set(u8::from(is_up));
    let kind = "text/plain; version=0.0.4; charset=utf-8";
    ([(CONTENT_TYPE, kind)], app.metrics.render())
}

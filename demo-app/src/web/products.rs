//! The catalogue's JSON routes.

use axum::{Json, extract::State, http::StatusCode, response::IntoResponse};
use serde::{Deserialize, Serialize};

use super::{App, extract::Body, problem::Reply};
use crate::{
    catalogue::{Edit, ProductId},
    cost::Cost,
};

#[derive(Serialize, Deserialize)]
pub struct Fields {
    name: String,
    price_cents: i64,
}

pub async fn show(State(app): State<App>, id: ProductId) -> Reply<impl IntoResponse> {
    let (product, cost) = Cost::of(app.shop.products.existing(id)).await?;
    let source = if cost.read_database() {
        "database"
    } else {
        "cache"
    };
    let timing = format!("{source};dur={:.3}", cost.millis());
    let fields = Fields {
        name: product.name,
        price_cents: product.price.0.into(),
    };
    Ok(([("server-timing", timing)], Json(fields)))
}

pub async fn update(
    State(app): State<App>,
    id: ProductId,
    Body(fields): Body<Fields>,
) -> Reply<Json<Fields>> {
    let edit = Edit::new(&fields.name, fields.price_cents)?;
    app.shop.products.update(id, &edit).await?;
    Ok(Json(Fields {
        name: edit.name().to_owned(),
        ..fields
    }))
}

pub async fn forget(State(app): State<App>) -> StatusCode {
    app.shop.products.forget().await;
    StatusCode::NO_CONTENT
}

//! The JSON routes for order and document numbers.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};

use super::{App, extract::Body, problem::Reply};
use crate::{
    documents::{Document, Numbered, Process, Region},
    error::Error,
};

#[derive(Serialize)]
pub struct OrderNumber {
    serial: String,
}

pub async fn next_order(State(app): State<App>) -> Reply<Json<OrderNumber>> {
    let serial = app.shop.serials.orders.next().await.map_err(Error::Redis)?;
    Ok(Json(OrderNumber { serial }))
}

#[derive(Deserialize)]
pub struct NewDocument {
    process: Process,
    region: Region,
    business_id: String,
}

pub async fn number_document(
    State(app): State<App>,
    Body(new): Body<NewDocument>,
) -> Reply<Json<Numbered>> {
    let documents = &app.shop.documents;
    let numbered = documents.number(new.process, new.region, &new.business_id);
    Ok(Json(numbered.await?))
}

pub async fn documents(State(app): State<App>) -> Reply<Json<Vec<Document>>> {
    Ok(Json(app.shop.documents.latest().await?))
}

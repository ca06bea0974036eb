//! `_acpd/search` as one request.

use super::{Answer, Body};
use crate::App;
use crate::access::Grant;
use acpd_wire::search::{Found, Search};
use axum::Json;
use axum::extract::State;

pub async fn search(State(app): State<App>, grant: Grant, Body(search): Body<Search>) -> Answer<Json<Found>> {
    Ok(Json(app.bridge.search(&grant.caller, search).await?))
}

//! The directories that sessions may work in. Each route answers with the whole list.

use super::{Answer, Body};
use crate::App;
use crate::access::{Grant, Problem};
use acpd_bridge::Action;
use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::json;
use std::path::PathBuf;

#[derive(Deserialize)]
pub struct Workspace {
    path: PathBuf,
}

pub fn paths(app: &App) -> Vec<String> {
    app.bridge.workspaces().iter().map(|path| path.to_string_lossy().into_owned()).collect()
}

pub async fn list(State(app): State<App>, grant: Grant) -> Answer {
    app.bridge.authorize(&grant.caller, Action::Watch)?;
    Ok(Json(json!({"workspaces": paths(&app)})))
}

pub async fn add(State(app): State<App>, grant: Grant, Body(workspace): Body<Workspace>) -> Answer {
    app.bridge.add_workspace(&grant.caller, &workspace.path).await?;
    list(State(app), grant).await
}

pub async fn remove(State(app): State<App>, grant: Grant, Body(workspace): Body<Workspace>) -> Answer {
    if !app.bridge.remove_workspace(&grant.caller, &workspace.path).await? {
        return Err(Problem::not_found(format!("{} is not a workspace", workspace.path.display())));
    }
    list(State(app), grant).await
}

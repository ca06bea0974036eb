//! The directories that sessions may work in. A route that changes them answers with the whole list.

use super::{Answer, Body};
use crate::App;
use crate::access::{Grant, Problem, read_body};
use acpd_bridge::agent::Environment;
use acpd_bridge::{Action, Via};
use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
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

#[derive(Deserialize)]
struct GivenEnvironment {
    path: PathBuf,
    variables: Environment,
    replace: bool,
}

pub async fn set_environment(State(app): State<App>, grant: Grant, request: Request) -> Answer<StatusCode> {
    app.bridge.authorize(&grant.caller, Action::ManageAgent)?;
    if grant.caller.via != Some(Via::Socket) {
        let message = "An environment is taken only from the daemon's owner, at its Unix socket";
        return Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", message));
    }
    // The parser's own complaint might quote a secret.
    let wrong = |_| Problem::invalid("The body must be {path, variables, replace}, with a string for each variable");
    let given: GivenEnvironment = serde_json::from_str(&read_body(&app, request).await?).map_err(wrong)?;
    app.bridge.set_environment(&grant.caller, &given.path, given.variables, given.replace).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn remove(State(app): State<App>, grant: Grant, Body(workspace): Body<Workspace>) -> Answer {
    if !app.bridge.remove_workspace(&grant.caller, &workspace.path).await? {
        return Err(Problem::not_found(format!("{} is not a workspace", workspace.path.display())));
    }
    list(State(app), grant).await
}

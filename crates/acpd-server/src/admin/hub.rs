//! Joining a hub, and leaving it.

use super::{Admin, Answer, Body};
use crate::access::{Grant, Problem, Tunnelled};
use crate::uplink::Invitation;
use acpd_bridge::catalog::AuditKind;
use acpd_bridge::{Action, Error};
use axum::extract::State;
use axum::{Extension, Json};
use serde_json::json;

pub async fn join(
    State(admin): State<Admin>,
    grant: Grant,
    tunnelled: Option<Extension<Tunnelled>>,
    body: Answer<Body<Invitation>>,
) -> Answer {
    check(&admin, &grant, tunnelled.is_some())?;
    let Body(invitation) = body?;
    to_the_end(admin, grant, "join", async |admin| admin.uplink.join(invitation).await).await
}

pub async fn leave(State(admin): State<Admin>, grant: Grant, tunnelled: Option<Extension<Tunnelled>>) -> Answer {
    check(&admin, &grant, tunnelled.is_some())?;
    to_the_end(admin, grant, "leave", async |admin| admin.uplink.leave().await).await
}

fn check(admin: &Admin, grant: &Grant, is_tunnelled: bool) -> Answer<()> {
    admin.app.bridge.authorize(&grant.caller, Action::ManageDaemon)?;
    match is_tunnelled {
        true => Err(Problem::forbidden("A host cannot join or leave through its hub; use `acpd hub revoke` there")),
        false => Ok(()),
    }
}

/// A caller that hangs up must not leave a code used and its credential lost.
async fn to_the_end<F: Future<Output = Answer<serde_json::Value>> + Send>(
    admin: Admin,
    grant: Grant,
    action: &'static str,
    work: impl FnOnce(Admin) -> F + Send + 'static,
) -> Answer {
    let app = admin.app.clone();
    let done = app.tasks.clone().spawn(async move {
        let link = work(admin).await?;
        app.bridge.audit(&grant.caller, AuditKind::Hub, None, json!({"action": action, "hub": link}));
        Ok(Json(link))
    });
    done.await.map_err(|_| Error::ShuttingDown)?
}

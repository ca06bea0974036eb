//! A browser's subscription to Web Push.

use super::{Admin, Answer, Body};
use crate::access::{Grant, Problem};
use crate::notify::{Push, Subscription};
use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde_json::json;
use std::sync::Arc;

/// Where a browser subscribes.
pub const PUSH_PATH: &str = "/acpd/push";

/// The routes of `/acpd/push` for one caller, at a daemon or at a hub.
pub struct PushRoutes {
    /// There is none without HTTPS.
    pub push: Option<Arc<Push>>,
    /// The caller's credential, if they are a browser.
    pub browser: Option<String>,
}

impl FromRequestParts<Admin> for PushRoutes {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, admin: &Admin) -> Answer<Self> {
        let Grant { held, .. } = Grant::from_request_parts(parts, admin).await?;
        Ok(PushRoutes { push: admin.push.clone(), browser: held.browser.as_ref().map(|_| held.id.clone()) })
    }
}

impl PushRoutes {
    /// The key is `null` if this caller cannot subscribe.
    pub async fn key(self) -> Answer {
        Ok(Json(match self.offered() {
            Ok((push, _)) => json!({"key": push.public_key().await?}),
            Err(_) => json!({"key": null}),
        }))
    }

    /// It replaces the browser's earlier one.
    pub async fn subscribe(self, new: Subscription) -> Answer<StatusCode> {
        let (push, browser) = self.offered()?;
        push.subscribe(browser, &new).await?;
        Ok(StatusCode::NO_CONTENT)
    }

    /// It succeeds also if there was none.
    pub async fn unsubscribe(self) -> Answer<StatusCode> {
        if let Ok((push, browser)) = self.offered() {
            push.unsubscribe(browser).await?;
        }
        Ok(StatusCode::NO_CONTENT)
    }

    fn offered(&self) -> Answer<(&Push, &str)> {
        match (&self.push, &self.browser) {
            (Some(push), Some(browser)) => Ok((push, browser)),
            (None, _) => Err(Problem::invalid("Web Push needs the console on HTTPS; behind a proxy, set --public-url")),
            (_, None) => Err(Problem::invalid("Only a browser that has signed in can subscribe; see `acpd web`")),
        }
    }
}

pub(super) async fn subscribe(routes: PushRoutes, Body(new): Body<Subscription>) -> Answer<StatusCode> {
    routes.subscribe(new).await
}

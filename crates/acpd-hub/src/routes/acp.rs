//! The hub's own `/acp`, a WebSocket that lists, watches and searches the sessions of all a person's hosts.

use super::{Answer, Shared};
use crate::hub::{Change, Hub};
use crate::person::Person;
use acpd_server::parts::{Problem, websocket_response};
use acpd_wire::extension::{
    ChangesMissed, Empty, GetStatus, ListSessions, Method, Notification, Status, WatchSessions,
};
use acpd_wire::search::Search;
use acpd_wire::{Json, Message, RpcError, method};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::stream::FuturesUnordered;
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use serde_json::json;
use std::time::Duration;
use tokio::sync::broadcast;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

const MAX_MESSAGE_BYTES: usize = 64 * 1024;
/// While this many searches of a connection wait for hosts, it is not read.
const MAX_SEARCHES: usize = 16;
/// When many hosts come at once, a watcher is asked to list again no more often than this.
const MISSED_EVERY: Duration = Duration::from_millis(250);

pub async fn upgrade(State(hub): Shared, person: Person, mut request: Request) -> Answer<Response> {
    let response = websocket_response(&request)?;
    let upgrade = hyper::upgrade::on(&mut request);
    hub.site.tasks.clone().spawn(async move {
        let serving = person.ended.run_until_cancelled(serve(&hub, &person, upgrade));
        hub.site.shutdown.run_until_cancelled(serving).await;
    });
    Ok(response)
}

async fn serve(hub: &Hub, person: &Person, upgrade: OnUpgrade) -> Option<()> {
    let limit = Some(MAX_MESSAGE_BYTES);
    let config = WebSocketConfig::default().read_buffer_size(4096).max_message_size(limit).max_frame_size(limit);
    let mut socket =
        WebSocketStream::from_raw_socket(TokioIo::new(upgrade.await.ok()?), Role::Server, Some(config)).await;
    let period = hub.site.options.stall_timeout / 2;
    let mut pings = interval_at(Instant::now() + period, period);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut watch, mut is_alive) = (Watch { changes: None, has_missed: false, quiet_until: Instant::now() }, true);
    let mut searches = FuturesUnordered::new();
    loop {
        let message = tokio::select! {
            Some(answered) = searches.next() => answered,
            frame = socket.next(), if searches.len() < MAX_SEARCHES => {
                is_alive = true;
                let Frame::Text(text) = frame?.ok()? else { continue };
                match Message::parse(&acpd_wire::clean(text.as_bytes())) {
                    Ok(Message::Request { id, method, params }) if &*method == Search::NAME => {
                        searches.push(async move { Message::Response { id, outcome: search(hub, person, &params).await } });
                        continue;
                    }
                    Ok(Message::Request { id, method, params }) => {
                        Message::Response { id, outcome: answer(hub, person, &mut watch, &method, &params).await }
                    }
                    Ok(_) => continue,
                    Err(malformed) => malformed.into(),
                }
            }
            news = watch.next(person) => news,
            _ = pings.tick() => {
                std::mem::take(&mut is_alive).then_some(())?;
                socket.send(Frame::Ping(Default::default())).await.ok()?;
                continue;
            }
        };
        socket.send(Frame::text(message.to_string())).await.ok()?;
    }
}

async fn answer(hub: &Hub, person: &Person, watch: &mut Watch, name: &str, params: &Json) -> Result<Json, RpcError> {
    let version = env!("CARGO_PKG_VERSION");
    match name {
        method::INITIALIZE => {
            let (name, role, policy) = (&person.holder.name, person.holder.role, acpd_wire::Policy::default());
            let own = json!({"version": version, "isHub": true, "name": name, "role": role, "policy": policy, "clientId": null});
            Ok(json!({"protocolVersion": 1, "agentCapabilities": {}, "authMethods": [], "_meta": {"acpd": own}}).into())
        }
        GetStatus::NAME => {
            let (workspaces, policy, agents) = Default::default();
            Ok(Json::of(&Status { version: version.into(), workspaces, policy, agents }))
        }
        ListSessions::NAME => {
            let query = if params.is_null() { Ok(ListSessions::default()) } else { params.parse() };
            Ok(Json::of(&hub.store.list(query.map_err(wrong_params)?, person.hosts()).await.map_err(refusal)?))
        }
        WatchSessions::NAME => {
            watch.changes.get_or_insert_with(|| hub.changes.subscribe());
            Ok(Json::of(&Empty {}))
        }
        other => Err(RpcError::new(
            RpcError::METHOD_NOT_FOUND,
            format!(
                "A hub only lists and searches sessions. For {other}, name a host: with --host NAME, or at {}/hosts/NAME",
                hub.site.url
            ),
        )),
    }
}

async fn search(hub: &Hub, person: &Person, params: &Json) -> Result<Json, RpcError> {
    let found = crate::search::search(hub, person, params.parse().map_err(wrong_params)?).await;
    Ok(Json::of(&found.map_err(refusal)?))
}

fn wrong_params(cause: impl std::fmt::Display) -> RpcError {
    refusal(Problem::invalid(format!("The params are wrong: {cause}")))
}

fn refusal(problem: Problem) -> RpcError {
    let code = if problem.status == StatusCode::BAD_REQUEST { RpcError::INVALID_PARAMS } else { RpcError::INTERNAL };
    RpcError::new(code, problem.message).with_data(json!({"errorKind": problem.code}))
}

struct Watch {
    changes: Option<broadcast::Receiver<Change>>,
    has_missed: bool,
    quiet_until: Instant,
}

impl Watch {
    /// Cancel safe.
    async fn next(&mut self, person: &Person) -> Message {
        let Some(changes) = &mut self.changes else { return std::future::pending().await };
        loop {
            tokio::select! {
                change = changes.recv() => match change.unwrap_or(Change::Many(None)) {
                    Change::Session(news) if person.may_use(&news.0) => return news.1.clone(),
                    Change::Session(_) => {}
                    Change::Many(host) => self.has_missed |= host.is_none_or(|host| person.may_use(&host)),
                },
                () = sleep_until(self.quiet_until), if self.has_missed => {
                    (self.has_missed, self.quiet_until) = (false, Instant::now() + MISSED_EVERY);
                    return ChangesMissed {}.to_message();
                }
            }
        }
    }
}

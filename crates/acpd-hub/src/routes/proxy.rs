//! `/hosts/NAME`, which is that host's whole API.

use super::{Answer, Shared};
use crate::door::Guest;
use crate::person::Person;
use crate::relay::{self, Ticket};
use crate::tunnel::Call;
use crate::{dispatch, headers};
use acpd_server::parts::{Problem, websocket_response};
use acpd_wire::hub::Through;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio_util::sync::CancellationToken;

pub async fn to_host(State(hub): Shared, mut request: Request) -> Answer<Response> {
    let uri = request.uri().clone();
    let rest = uri.path().strip_prefix("/hosts/").unwrap_or_default();
    let (name, path) = rest.split_once('/').unwrap_or((rest, ""));
    let path = uri.query().map_or_else(|| format!("/{path}"), |query| format!("/{path}?{query}"));
    let extensions = request.extensions_mut();
    let (host, through, ended) = match (extensions.remove::<Person>(), extensions.remove::<Guest>()) {
        (Some(person), _) if person.may_use(name) => (hub.store.route(name).await?, person.through(), person.ended),
        (_, Some(guest)) if guest.host.name == name => (Some(guest.host), Through::Linked(guest.digest), guest.ended),
        _ => return Err(dispatch::unknown(name)),
    };
    let (host, is_visitor) = (host.ok_or_else(|| dispatch::unknown(name))?, matches!(through, Through::Visitor(_)));
    let (call, handshake) = call_of(request, through, path, ended)?;
    let response = dispatch::call(&hub, host, call).await?;
    // Only the hub may tell one of its people that their token has ended, since a console then forgets it.
    if is_visitor && response.status() == StatusCode::UNAUTHORIZED {
        return Err(Problem::new(
            StatusCode::BAD_GATEWAY,
            "host_refused",
            format!("The host {name} did not let you in"),
        ));
    }
    Ok(finish(response, handshake))
}

/// The replica that took the call has checked the caller, and ends the call with their token.
pub async fn for_replica(State(hub): Shared, mut request: Request) -> Answer<Response> {
    let ticket = request.extensions_mut().remove::<Ticket>().ok_or_else(Problem::unauthorized)?;
    let proof = ticket.proof(&hub).ok_or_else(Problem::unauthorized)?;
    let mut response = match hub.roster.tunnel(&ticket.host_id) {
        None => (StatusCode::MISDIRECTED_REQUEST, [(relay::NOT_HERE, "true")]).into_response(),
        Some(tunnel) => {
            let (call, handshake) = call_of(request, ticket.through, ticket.path, CancellationToken::new())?;
            tunnel.send(call).await.map(|response| finish(response, handshake)).into_response()
        }
    };
    response.headers_mut().insert(relay::PROOF, proof);
    Ok(response)
}

/// For a WebSocket it also gives the answer that accepts it.
fn call_of(
    mut request: Request,
    through: Through,
    path: String,
    ended: CancellationToken,
) -> Answer<(Call, Option<Response>)> {
    if request.method() == Method::CONNECT {
        return Err(Problem::invalid("A WebSocket through the hub takes HTTP/1.1"));
    }
    let is_websocket = |kind: &HeaderValue| kind.as_bytes().eq_ignore_ascii_case(b"websocket");
    let wants_socket = request.headers().get(header::UPGRADE).is_some_and(is_websocket);
    let handshake = wants_socket.then(|| websocket_response(&request)).transpose()?;
    let upgrade = wants_socket.then(|| hyper::upgrade::on(&mut request));
    let (head, body) = request.into_parts();
    let headers = headers::to_host(&head.headers);
    Ok((Call { through, method: head.method, path, headers, body, upgrade, ended }, handshake))
}

fn finish(mut response: Response, handshake: Option<Response>) -> Response {
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    let Some(mut handshake) = handshake.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) else {
        return response;
    };
    handshake.headers_mut().extend(headers::of_protocol(response.headers()));
    handshake
}

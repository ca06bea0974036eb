//! What a hub and its hosts say to each other, and what the hub says of its hosts. `docs/hub.md` has the whole picture.
//!
//! A host holds one WebSocket to [`TUNNEL_PATH`], and serves HTTP/2 inside it. Each request there says in [`CALLER`]
//! whom it is for.

use crate::{BallotId, Role, SessionId, Summary};
use serde::{Deserialize, Serialize};

/// On the hub. It trades an invitation for a host's credential.
pub const JOIN_PATH: &str = "/acpd/join";
/// On the hub. `GET` opens a host's tunnel, and `DELETE` takes the host off the hub.
pub const TUNNEL_PATH: &str = "/acpd/tunnel";
/// Inside the tunnel. It gives one [`Report`] a line, without end.
pub const REPORTS_PATH: &str = "/acpd/hub/reports";
/// Inside the tunnel. It takes the ids of the [`Visitor`]s whose tokens have ended.
pub const ENDED_PATH: &str = "/acpd/hub/ended";
/// Inside the tunnel. It takes an [`Occasion`], and gives a [`Briefing`].
pub const BRIEFING_PATH: &str = "/acpd/hub/briefing";
/// The header that holds a [`Through`]. It means nothing outside a tunnel.
pub const CALLER: &str = "acpd-caller";
/// The requests and streams that one tunnel carries at once.
pub const MAX_STREAMS: u32 = 4096;
/// What one of them may have on its way. The tunnel has room for all of them at once, so none can hold up another.
pub const STREAM_WINDOW: u32 = 256 * 1024;
/// A hub keeps this many summaries of one host, the latest.
pub const MAX_SUMMARIES: usize = 10_000;
/// It keeps no summary that is longer.
pub const MAX_SUMMARY_BYTES: usize = 16 * 1024;

/// Whom a request in a tunnel is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Through {
    /// The hub itself.
    Hub,
    /// Someone who brings the code of a link that the host made.
    Stranger,
    /// The browser that such a link signed in, by the digest of its secret.
    Linked(String),
    /// The holder of one of the hub's tokens.
    Visitor(Visitor),
}

/// One of the hub's people, as a host sees them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Visitor {
    /// The id of their token, which is no secret.
    pub id: String,
    /// The name of their token.
    pub name: String,
    /// Their role at the hub.
    pub role: Role,
    /// When their token ends by itself.
    pub expires_ms: Option<u64>,
    /// They come as a browser that the token signed in.
    pub is_browser: bool,
}

/// What a host tells its hub.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Report {
    /// A session is new or has changed, or is a part of the first list.
    Session(Box<Summary>),
    /// The first list is complete, so any session that it lacks is gone.
    Listed,
    /// A session is gone.
    Deleted(SessionId),
    /// The digests of all browsers that the host's links have signed in through the hub.
    Linked(Vec<String>),
    /// The ids of all visitors that the host remembers.
    Visitors(Vec<String>),
}

/// What a hub is about to notify people of.
#[derive(Debug, Serialize, Deserialize)]
pub struct Occasion {
    /// Where it happened.
    pub session: SessionId,
    /// The request that waits, if it is about one.
    pub request: Option<BallotId>,
}

/// What only the host knows of an [`Occasion`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Briefing {
    /// What the request asks.
    pub asked: Option<String>,
    /// Of the browsers that its links have signed in, the digests of those that may hear of it.
    pub guests: Vec<String>,
}

/// The body of [`JOIN_PATH`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Join {
    /// From `acpd hub invite`.
    pub code: String,
    /// The most that the hub's people may do on this host.
    pub role: Role,
}

/// The answer to a [`Join`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Joined {
    /// The host's name at the hub.
    pub name: String,
    /// It opens the host's tunnel, and nothing else.
    pub credential: String,
}

/// The answer of `GET /acpd/hosts`.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct HostList {
    /// In the order of their names.
    pub hosts: Vec<Host>,
}

/// A daemon that has joined a hub.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Host {
    /// Its API is at `/hosts/NAME`.
    pub name: String,
    /// The most that the hub's people may do there.
    pub role: Role,
    /// It has a tunnel.
    pub online: bool,
    /// When it last connected or went away, in milliseconds since 1970.
    pub last_seen_at: u64,
}

/// Whether a host may have this name.
pub fn is_host_name(name: &str) -> bool {
    let fits = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&name.len()) && name.bytes().all(fits)
}

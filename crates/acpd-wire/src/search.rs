//! The search of what was said in sessions. `docs/search.md` says what it finds.

use crate::SessionId;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::path::PathBuf;

const DEFAULT_HITS: usize = 20;
const MAX_HITS: usize = 1000;
const MAX_QUERY_BYTES: usize = 1024;

/// The params of `_acpd/search`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
pub struct Search {
    /// Words in any order, and phrases in quotes.
    pub query: String,
    /// Only in this agent's sessions.
    pub agent: Option<String>,
    /// Only in sessions in this directory or below it.
    pub cwd: Option<PathBuf>,
    /// 20 by default, and 1,000 at most. 0 means the most.
    pub limit: Option<usize>,
}

impl Search {
    /// Says why it is refused, if it is.
    pub fn check(&self) -> Result<(), String> {
        if self.query.len() > MAX_QUERY_BYTES {
            Err(format!("A search has at most {MAX_QUERY_BYTES} bytes"))
        } else {
            Ok(())
        }
    }

    /// How many hits it gets at most.
    pub fn most_hits(&self) -> usize {
        self.limit.map_or(DEFAULT_HITS, |limit| if limit == 0 { MAX_HITS } else { limit.min(MAX_HITS) })
    }
}

/// What a search found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Found {
    /// The best first.
    pub hits: Vec<Hit>,
    /// How many sessions are still being indexed, so that their hits may be missing.
    pub indexing: usize,
    /// The search gave up before it had looked at the oldest messages.
    pub timed_out: bool,
    /// The hosts that gave no answer, if a hub was asked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(as = "Option<Vec<Unsearched>>", optional))]
    pub unsearched: Vec<Unsearched>,
}

/// A host whose hits are missing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Unsearched {
    /// Its name at the hub.
    pub host: String,
    /// It follows the name in a sentence, as `is offline` does.
    pub reason: String,
}

impl Found {
    /// Puts the best hits first, and the latest of equal ones, and keeps `limit` of them.
    pub fn keep_best(&mut self, limit: usize) {
        self.hits.sort_by_key(|hit| Reverse((hit.score, hit.at, hit.event_id)));
        self.hits.truncate(limit);
    }
}

/// One message, tool call or title that has all the words.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Hit {
    /// Its session.
    pub session_id: SessionId,
    /// The last event of its message or tool call. For a title, the session's last.
    pub event_id: u64,
    /// Where the words are.
    pub kind: HitKind,
    /// Milliseconds since 1970.
    pub at: u64,
    /// The words in their context, on one line.
    pub snippet: String,
    /// The snippet in pieces. The second, the fourth and so on are what matched.
    pub pieces: Vec<String>,
    /// A higher one is better. Those of different daemons can be compared.
    pub score: u32,
    /// The session's title.
    pub title: Option<String>,
    /// The session's agent.
    pub agent: String,
    /// The session's directory.
    pub cwd: PathBuf,
    /// The host that has the session, if a hub was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

/// What a hit is in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum HitKind {
    /// A session's title.
    Title,
    /// What a person wrote.
    Prompt,
    /// What the agent wrote.
    Reply,
    /// The title, command or paths of a tool call, or a person's shell command.
    Tool,
}

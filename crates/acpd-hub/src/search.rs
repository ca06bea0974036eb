//! Searches all of a person's hosts at once. Whatever one of them answers, the others keep their share of the hits.

use crate::dispatch;
use crate::hub::Hub;
use crate::person::Person;
use crate::reports::is_fit;
use crate::store::Route;
use crate::tunnel::Call;
use acpd_bridge::catalog::now_ms;
use acpd_server::parts::Problem;
use acpd_wire::Json;
use acpd_wire::search::{Found, Hit, Search, Unsearched};
use axum::http::Method;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::json;
use std::cmp::Reverse;
use std::time::Duration;

/// A host may wait a second for its index, and then search for two. The rest is for the network.
const PATIENCE: Duration = Duration::from_secs(4);
/// An answer may have this much for each hit that was asked for, and no hit may have more.
const HIT_BYTES: usize = 4096;

pub async fn search(hub: &Hub, person: &Person, search: Search) -> Result<Found, Problem> {
    search.check().map_err(Problem::invalid)?;
    let (search, limit) = (&search, search.most_hits());
    let hosts = hub.store.routes().await?.into_iter().filter(|host| person.may_use(&host.name));
    let mut answers = FuturesUnordered::from_iter(hosts.map(|host| async move {
        let name = host.name.clone();
        let answer = tokio::time::timeout(PATIENCE, ask(hub, person, host, search)).await;
        (name, answer.unwrap_or(Err("did not answer in time")))
    }));
    let (mut all, mut ranked) = (Found::default(), Vec::new());
    while let Some((host, answer)) = answers.next().await {
        match answer {
            Ok(Found { hits, indexing, timed_out, .. }) => {
                all.indexing += indexing.min(u32::MAX as usize);
                all.timed_out |= timed_out;
                ranked.extend(hits.into_iter().filter_map(|hit| vet(hit, &host)).enumerate());
                // Each host's best hit comes before any host's second, since a score is only that host's claim.
                ranked.sort_by_key(|(rank, hit)| (*rank, Reverse((hit.score, hit.at))));
                ranked.truncate(limit);
            }
            Err(reason) => all.unsearched.push(Unsearched { host, reason: reason.into() }),
        }
    }
    all.hits = ranked.into_iter().map(|(_, hit)| hit).collect();
    all.keep_best(limit);
    all.unsearched.sort_by(|a, b| a.host.cmp(&b.host));
    Ok(all)
}

/// The error is the hub's own words, and never the host's.
async fn ask(hub: &Hub, person: &Person, host: Route, search: &Search) -> Result<Found, &'static str> {
    if host.replica.is_none() {
        return Err("is offline");
    }
    let call = Call::own(person.through(), Method::POST, "/acpd/search", Some(&json!(search)));
    let response = dispatch::call(hub, host, call).await.map_err(|_| "cannot be reached")?;
    if !response.status().is_success() {
        return Err("could not search");
    }
    let body = axum::body::to_bytes(response.into_body(), (search.most_hits() + 1) * HIT_BYTES).await;
    body.ok().and_then(|body| serde_json::from_slice(&body).ok()).ok_or("gave an answer that cannot be used")
}

fn vet(hit: Hit, host: &str) -> Option<Hit> {
    let hit = Hit { host: Some(host.into()), at: hit.at.min(now_ms()), ..hit };
    (is_fit(&hit.session_id) && Json::of(&hit).text().len() <= HIT_BYTES).then_some(hit)
}

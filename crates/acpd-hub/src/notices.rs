//! Brings one notice of a host to those who may hear of it: once, and no faster than that host may.

use crate::hub::Hub;
use crate::store::{Holder, Result, guest_id};
use crate::tunnel::{Call, Tunnel};
use acpd_bridge::Person;
use acpd_bridge::catalog::{hex, now_ms, token_digest};
use acpd_server::parts::{Notice, Subscriber, is_for};
use acpd_wire::hub::{BRIEFING_PATH, Briefing, Occasion, Through};
use axum::http::Method;
use serde_json::json;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// A host may have so many notices sent at once, and then one in each `STEP_MS`.
const BURST: u64 = 20;
const STEP_MS: u64 = 15_000;
const REMEMBERED_REQUESTS: usize = 512;
/// After a notice that went to nobody, so that a host cannot keep the store busy with those.
const REST: Duration = Duration::from_millis(50);
const TRY_AGAIN: Duration = Duration::from_secs(1);
const HOSTS_TIME: Duration = Duration::from_secs(5);
/// The digests of as many browsers as a host can have fit in this.
const MAX_BRIEFING_BYTES: usize = 256 * 1024;

/// It waits for as long as the store is away.
pub async fn tell(hub: &Hub, tunnel: &Tunnel, mut notice: Notice) {
    if is_settled(&notice) {
        return;
    }
    loop {
        match attempt(hub, tunnel, &mut notice).await {
            Ok(true) => return,
            Ok(false) => return sleep(REST).await,
            Err(_) => sleep(TRY_AGAIN).await,
        }
    }
}

fn is_settled(notice: &Notice) -> bool {
    notice.is_request() && notice.open_request().is_none()
}

/// Says whether anybody was told. The store has it first, so a crash may lose a notice but never doubles one.
async fn attempt(hub: &Hub, tunnel: &Tunnel, notice: &mut Notice) -> Result<bool> {
    let mut told = hub.store.told(&tunnel.host).await?;
    let new = Vec::from_iter(marks(notice).filter(|mark| !told.requests.contains(mark)));
    if notice.is_request() && new.is_empty() {
        return Ok(false);
    }
    let wait_ms = told.rested_ms.saturating_sub(now_ms() + (BURST - 1) * STEP_MS);
    sleep(Duration::from_millis(wait_ms.min(STEP_MS))).await;
    let audience = audience(hub, tunnel, notice).await?;
    if audience.is_empty() || is_settled(notice) {
        return Ok(false);
    }
    told.requests.extend(new);
    told.requests.drain(..told.requests.len().saturating_sub(REMEMBERED_REQUESTS));
    // The upper bound undoes a clock that was set back.
    let now = now_ms();
    told.rested_ms = told.rested_ms.clamp(now, now + (BURST - 1) * STEP_MS) + STEP_MS;
    let is_current = hub.store.set_told(&tunnel.host, &told).await?;
    if let Some(push) = hub.push.as_ref().filter(|_| is_current) {
        audience.into_iter().for_each(|subscriber| push.tell(notice, subscriber));
    }
    Ok(is_current)
}

/// One for each request that the notice covers.
fn marks(notice: &Notice) -> impl Iterator<Item = String> {
    let requests = notice.session.request_ids.iter().filter(|_| notice.is_request());
    requests.map(|request| hex(&token_digest(&format!("{}\n{request}", notice.session.session_id))).split_off(48))
}

/// It also adds what is asked to the notice, if anybody wants that.
async fn audience(hub: &Hub, tunnel: &Tunnel, notice: &mut Notice) -> Result<Vec<Subscriber>> {
    let host = &tunnel.host;
    let may_hear = |holder: &Holder| {
        let person = Person::new(None, holder.role.min(host.role));
        // A token that is revoked takes its browsers along, but the shared one can only be replaced.
        let is_orphan = holder.name.is_none() && !holder.maker.iter().all(|id| hub.is_root(id));
        !is_orphan && is_for(&person, &notice.session.session_id, notice.is_request())
    };
    let people = hub.store.subscribed_people(host).await?.into_iter().filter(|(holder, _)| may_hear(holder));
    let mut audience = Vec::from_iter(people.map(|(Holder { id, name, .. }, subscription)| Subscriber {
        credential: id,
        name: name.unwrap_or("an admin".into()),
        subscription,
    }));
    let guests = hub.store.subscribed_guests(host).await?;
    if guests.is_empty() && !(notice.is_request() && audience.iter().any(|it| it.subscription.details)) {
        return Ok(audience);
    }
    let briefing = timeout(HOSTS_TIME, ask(tunnel, notice)).await.ok().flatten().unwrap_or_default();
    notice.detail = notice.detail.take().or(briefing.asked);
    let named = guests.into_iter().filter(|(digest, _)| briefing.guests.contains(digest));
    audience.extend(named.map(|(digest, subscription)| Subscriber {
        credential: guest_id(host, &digest),
        name: format!("a guest of {}", host.name),
        subscription,
    }));
    Ok(audience)
}

async fn ask(tunnel: &Tunnel, notice: &Notice) -> Option<Briefing> {
    let occasion = Occasion { session: notice.session.session_id.clone(), request: notice.open_request() };
    let response =
        tunnel.send(Call::own(Through::Hub, Method::POST, BRIEFING_PATH, Some(&json!(occasion)))).await.ok()?;
    serde_json::from_slice(&axum::body::to_bytes(response.into_body(), MAX_BRIEFING_BYTES).await.ok()?).ok()
}

//! Tells the hub what a notification needs beyond a summary.

use super::Uplink;
use crate::notify::{is_for, what_is_asked};
use acpd_wire::Role;
use acpd_wire::hub::{Briefing, Occasion};

/// Being named here is no use of a credential, so notifications keep none alive.
pub(super) fn on(Occasion { session, request }: &Occasion, uplink: &Uplink, cap: Role) -> Briefing {
    let linked = uplink.keys.tokens.list().into_iter().filter(|held| held.is_live());
    let guests = linked.filter_map(|held| {
        let (digest, grant) = (held.linked_digest()?, uplink.keys.admit_from_hub(held, cap)?);
        is_for(&grant.caller.person, session, request.is_some()).then_some(digest)
    });
    let asked = request.as_ref().and_then(|request| what_is_asked(&uplink.app, session, request));
    Briefing { asked, guests: guests.collect() }
}

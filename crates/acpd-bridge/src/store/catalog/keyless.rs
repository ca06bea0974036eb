//! The admins who show no secret. Each has a credential all the same, under which its browsers and links are kept.

use super::credential::{Credential, Digest};
use super::tokens::Tokens;
use crate::{Person, Role, Via};
use std::sync::Arc;

/// An admin who shows no secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keyless {
    /// The daemon's owner.
    Owner = 0,
    /// Whoever comes to a daemon that asks for no token.
    Anyone = 1,
}

impl Keyless {
    pub(super) const ALL: [Keyless; 2] = [Keyless::Owner, Keyless::Anyone];

    /// No secret can be found that has this digest.
    fn digest(self) -> Digest {
        [self as u8; 32]
    }

    /// What its browsers and links are made with.
    pub fn credential(self) -> Credential {
        Credential::token(format!("{self:?}"), self.digest(), Person::new(None, Role::Admin), 0, None)
    }
}

impl Credential {
    /// Who this is, or whom it comes from, if they showed no secret.
    pub fn keyless(&self) -> Option<Keyless> {
        let own = || Keyless::ALL.into_iter().find(|kind| kind.digest() == self.digest);
        self.maker.as_ref().map_or_else(own, |maker| maker.keyless())
    }

    /// How its holder is let in.
    pub fn via(&self) -> Via {
        match self.keyless().filter(|_| !self.is_link()) {
            None => Via::Token,
            Some(Keyless::Anyone) => Via::NoAuth,
            Some(Keyless::Owner) if self.maker.is_some() => Via::SocketLink,
            Some(Keyless::Owner) => Via::Socket,
        }
    }
}

impl Tokens {
    /// The credential of an admin who shows no secret.
    pub fn keyless(&self, kind: Keyless) -> Option<Arc<Credential>> {
        self.catalog.credentials.read().iter().find(|held| held.digest == kind.digest()).cloned()
    }
}

//! Sign-ins that an agent keeps only in the process that was told. They are never written anywhere.

use crate::Gates;
use crate::agent::instance::{Call, Instance};
use acpd_wire::{Json, method};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

struct SignIn {
    params: Json,
    told: Vec<Weak<Instance>>,
}

#[derive(Default)]
pub(crate) struct SignIns {
    /// The latest one, by agent and person.
    latest: Mutex<HashMap<(String, Option<String>), SignIn>>,
    /// A process is told once, and nobody uses it until it has answered.
    gates: Gates,
}

impl SignIns {
    /// Notes a call that has signed `instance` in or out. It replaces any earlier sign-in.
    pub fn note(&self, instance: &Arc<Instance>, method: &str, params: Json) {
        let known = instance.hello().and_then(|hello| hello.known).filter(|_| method == method::AUTHENTICATE);
        let (key, mut latest) = (instance.key(), self.latest.lock());
        if known.is_some_and(|known| known.keeps_in_one_process(&params)) {
            latest.insert((key.agent, key.owner), SignIn { params, told: vec![Arc::downgrade(instance)] });
        } else {
            latest.remove(&(key.agent, key.owner));
        }
    }

    /// Repeats its owner's latest sign-in to a process that has not had it.
    pub async fn repeat_to(&self, instance: &Arc<Instance>, timeout: Duration) {
        let _gate = self.gates.enter(instance.id.clone()).await;
        let (key, this) = (instance.key(), Arc::downgrade(instance));
        let whose = (key.agent, key.owner);
        let is_news = |sign_in: &&SignIn| !sign_in.told.iter().any(|told| told.ptr_eq(&this));
        let Some(params) = self.latest.lock().get(&whose).filter(is_news).map(|sign_in| sign_in.params.clone()) else {
            return;
        };
        // The caller goes on after a failure, since it may be bringing a better key. A session's error says the rest.
        if let Err(error) = instance.call(Call::new(method::AUTHENTICATE, params.clone(), timeout)).await {
            tracing::warn!(agent = whose.0, code = error.code(), "a process did not take an earlier sign-in");
        }
        if let Some(sign_in) = self.latest.lock().get_mut(&whose).filter(|sign_in| sign_in.params == params) {
            sign_in.told.retain(|told| told.strong_count() > 0);
            sign_in.told.push(this);
        }
    }
}

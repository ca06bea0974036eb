//! Web Push (RFC 8030): notifications for browsers that are not open.

mod payload;
mod signer;
mod subscription;

pub use subscription::Subscription;

use super::courier::{Courier, Parcel};
use super::decider::{Notice, Reason};
use crate::Options;
use crate::outbound::{Reach, check_public};
use crate::vault::Vault;
use acpd_bridge::{Action, Caller, Error, Person};
use futures_util::future::BoxFuture;
use reqwest::{Client, RequestBuilder, StatusCode, Url, header};
use signer::Signer;
use std::sync::Arc;
use tokio::sync::{Notify, OnceCell};
use tokio_util::sync::CancellationToken;

/// How long a push service keeps a message for a device that is off.
const KEEP_SECONDS: u32 = 12 * 60 * 60;

/// A browser that has asked for notifications.
pub struct Subscriber {
    /// What [`Subscribers`] knows it by.
    pub credential: String,
    /// Whose it is, for the log. Those of one name share a limit on undelivered messages.
    pub name: String,
    /// Where it takes them.
    pub subscription: Subscription,
}

/// Where subscriptions are kept: one for each credential, for as long as that is live.
pub trait Subscribers: Send + Sync {
    /// It is asked before each attempt to post.
    fn get<'a>(&'a self, credential: &'a str) -> BoxFuture<'a, Result<Option<Subscription>, Error>>;
    /// Replaces or ends it.
    fn set<'a>(&'a self, credential: &'a str, new: Option<&'a Subscription>) -> BoxFuture<'a, Result<(), Error>>;
}

/// A person hears of the sessions that they may see, and of a request only if their role may answer.
pub fn is_for(person: &Person, session: &str, is_request: bool) -> bool {
    let caller = Caller { person: person.clone(), ..Caller::owner() };
    caller.sees(session) && (!is_request || caller.may(Action::Vote))
}

/// Posts to browsers' push services.
pub struct Push {
    console: String,
    /// `--allow-push-origin`.
    allowed: Vec<String>,
    vault: Arc<dyn Vault>,
    subscribers: Arc<dyn Subscribers>,
    pub(super) subscribed: Notify,
    signer: OnceCell<Signer>,
    /// One for each `Reach`.
    clients: [OnceCell<Client>; 3],
    courier: Courier,
}

impl Push {
    /// There is none unless the console is served over HTTPS.
    pub fn new(
        console: &str,
        options: &Options,
        vault: Arc<dyn Vault>,
        subscribers: Arc<dyn Subscribers>,
        shutdown: CancellationToken,
    ) -> Option<Arc<Push>> {
        (options.web && console.starts_with("https:")).then(|| {
            let (console, allowed) = (console.to_owned(), options.allow_push_origins.clone());
            let ((subscribed, signer, clients), courier) = (Default::default(), Courier::new(shutdown));
            Arc::new(Push { console, allowed, vault, subscribers, subscribed, signer, clients, courier })
        })
    }

    /// What a browser subscribes with. Its push service then takes messages from this server only.
    pub(crate) async fn public_key(&self) -> Result<String, Error> {
        Ok(self.signer().await?.public_key())
    }

    pub(crate) async fn subscribe(&self, credential: &str, subscription: &Subscription) -> Result<(), Error> {
        self.reach(&subscription.check().map_err(Error::Invalid)?).await.map_err(Error::Invalid)?;
        self.subscribers.set(credential, Some(subscription)).await?;
        self.subscribed.notify_one();
        Ok(())
    }

    pub(crate) async fn unsubscribe(&self, credential: &str) -> Result<(), Error> {
        self.subscribers.set(credential, None).await
    }

    /// The caller has checked that the notice [`is_for`] this subscriber.
    pub fn tell(self: &Arc<Self>, notice: &Notice, Subscriber { credential, name, subscription }: Subscriber) {
        let payload = payload::of(&self.console, notice, subscription.details);
        let (push, topic, reason) = (self.clone(), subscription.topic(&payload.tag), notice.reason);
        let post = Post { push, credential, subscription, text: payload.text, topic, reason };
        self.courier.send(format!("the push service of {name}"), notice.waiting.clone(), post);
    }

    async fn signer(&self) -> Result<&Signer, Error> {
        self.signer.get_or_try_init(|| Signer::load(&*self.vault)).await
    }

    async fn reach(&self, endpoint: &Url) -> Result<Reach, String> {
        let origin = endpoint.origin().ascii_serialization();
        if self.allowed.contains(&origin) {
            return Ok(Reach::of_chosen(&origin));
        }
        let refusal =
            |cause| format!("The push service {origin} is refused: {cause}, nor named by --allow-push-origin");
        check_public(endpoint).await.map(|()| Reach::Public).map_err(refusal)
    }
}

struct Post {
    push: Arc<Push>,
    credential: String,
    subscription: Subscription,
    text: String,
    topic: String,
    reason: Reason,
}

impl Post {
    /// The credential may have ended since, or its browser may have changed its mind.
    async fn is_wanted(&self) -> Result<bool, Error> {
        Ok(self.push.subscribers.get(&self.credential).await?.as_ref() == Some(&self.subscription))
    }
}

impl Parcel for Post {
    async fn request(&self) -> Result<Option<RequestBuilder>, String> {
        let (push, endpoint) = (&self.push, self.subscription.check()?);
        let reach = push.reach(&endpoint).await?;
        let client = push.clients[reach as usize].get_or_try_init(|| reach.client()).await?;
        let signer = push.signer().await.map_err(|cause| cause.to_string())?;
        if !self.is_wanted().await.map_err(|cause| cause.to_string())? {
            return Ok(None);
        }
        let request = client
            .post(endpoint.clone())
            .header(header::AUTHORIZATION, signer.authorization(&endpoint, &push.console)?)
            .header(header::CONTENT_ENCODING, "aes128gcm")
            .header(header::CONTENT_TYPE, "application/octet-stream")
            .header("TTL", KEEP_SECONDS)
            .header("Topic", &self.topic)
            .header("Urgency", if self.reason == Reason::Waiting { "high" } else { "normal" });
        Ok(Some(request.body(self.subscription.seal(self.text.as_bytes())?)))
    }

    async fn refused(&self, status: StatusCode) {
        if matches!(status, StatusCode::NOT_FOUND | StatusCode::GONE) && self.is_wanted().await.unwrap_or(false) {
            // After a failure the next message gets the same answer, and tries again.
            let _ = self.push.unsubscribe(&self.credential).await;
        }
    }
}

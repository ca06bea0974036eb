//! The talk with an ACME authority (RFC 8555).

use crate::outbound::{Reach, root_cause};
use crate::vault::Vault;
use axum::http::{Request, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Limited};
use instant_acme::{
    Account, AuthorizationStatus, BodyWrapper, BytesResponse, ChallengeType, HttpClient, Identifier, Key, NewOrder,
    OrderStatus, RetryPolicy,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use std::time::Duration;

const KEY_NAME: &str = "acme account";
const MAX_ANSWER_BYTES: usize = 1024 * 1024;
const POLLING: RetryPolicy = RetryPolicy::new().backoff(1.5).timeout(Duration::from_secs(60));

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Only the key is kept. The authority finds the account by it, or opens one, which agrees to its terms.
pub(super) async fn account(directory: &str, vault: &dyn Vault) -> Result<Account, Failure> {
    if vault.read(KEY_NAME).await?.is_none() {
        vault.swap(KEY_NAME, None, &BASE64.encode(Key::generate_pkcs8()?.1.secret_pkcs8_der())).await?;
    }
    let key = PrivatePkcs8KeyDer::from(BASE64.decode(vault.read(KEY_NAME).await?.unwrap_or_default())?);
    let builder = Account::builder_with_http(Box::new(Http(Reach::of_chosen(directory).client().await?)));
    Ok(builder.create_from_key((Key::from_pkcs8_der(key.clone_key())?, key.into()), directory.into()).await?.0)
}

/// Gives a new key and its chain, as PEM. `offer` makes the server answer a check with this digest.
pub(super) async fn certificate<Offered: Future<Output = Result<(), Failure>>>(
    account: &Account,
    domain: &str,
    offer: impl Fn(Vec<u8>) -> Offered,
) -> Result<String, Failure> {
    let mut order = account.new_order(&NewOrder::new(&[Identifier::Dns(domain.into())])).await?;
    let mut authorizations = order.authorizations();
    let mut authorization = authorizations.next().await.ok_or("it did not say how to prove the name")??;
    if authorization.status == AuthorizationStatus::Pending {
        let mut challenge =
            authorization.challenge(ChallengeType::TlsAlpn01).ok_or("it offers no check by TLS-ALPN")?;
        let digest = challenge.key_authorization().digest().as_ref().to_vec();
        offer(digest).await?;
        challenge.set_ready().await?;
    }
    let status = order.poll_ready(&POLLING).await;
    if !matches!(status, Ok(OrderStatus::Ready)) {
        // Only the challenge says what the authority met.
        if let Some(Ok(mut failed)) = order.authorizations().next().await
            && let Some(problem) = failed.refresh().await?.challenges.iter().find_map(|it| it.error.clone())
        {
            return Err(problem.into());
        }
        return Err(format!("the order is {:?}", status?).into());
    }
    let key = order.finalize().await?;
    Ok(key + &order.poll_certificate(&POLLING).await?)
}

/// The crate's own client would pass by `HTTPS_PROXY`.
struct Http(reqwest::Client);

impl HttpClient for Http {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> BoxFuture<'static, Result<BytesResponse, instant_acme::Error>> {
        let (client, (head, body)) = (self.0.clone(), request.into_parts());
        let answer = async move {
            let request = Request::from_parts(head, body.collect().await?.to_bytes());
            let response = Response::from(client.execute(request.try_into()?).await?);
            let (parts, body) = response.into_parts();
            let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes();
            Ok::<_, Failure>(BytesResponse { parts, body: Box::new(body) })
        };
        Box::pin(async move { answer.await.map_err(|cause| instant_acme::Error::Other(root_cause(&*cause).into())) })
    }
}

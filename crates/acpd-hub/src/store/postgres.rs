//! The store on a PostgreSQL server, which also carries the hints between replicas.

use super::{Error, Hint, Result, Row, Statement, Value, is_urgent};
use bytes::BytesMut;
use deadpool_postgres::{Client, GenericClient, Manager, Pool};
use futures_util::future::try_join_all;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use std::future::poll_fn;
use std::net::IpAddr;
use std::time::Duration;
use tokio::sync::broadcast;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{AsyncMessage, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

const CONNECTIONS: usize = 8;
/// A server that takes longer counts as away.
const PATIENCE: Duration = Duration::from_secs(5);
const LISTEN_AGAIN: Duration = Duration::from_millis(250);
const CHANNEL: &str = "acpd_hub";

pub struct Postgres {
    pool: Pool,
    reserved: Pool,
    _listener: AbortOnDropHandle<()>,
}

/// A connection whose work was broken off may be stuck, so it does not go back to the pool.
struct Lent(Option<Client>);

impl Drop for Lent {
    fn drop(&mut self) {
        drop(self.0.take().map(Client::take));
    }
}

impl Postgres {
    pub fn open(url: &str, hints: broadcast::Sender<Hint>) -> Result<Self> {
        let mut config: Config = url.parse()?;
        config.connect_timeout(PATIENCE);
        // A server on this machine has a certificate that nobody vouches for, if any.
        if config.get_ssl_mode() == SslMode::Prefer && config.get_hosts().iter().all(is_here) {
            config.ssl_mode(SslMode::Disable);
        }
        let tls = tls(config.get_ssl_mode()).map_err(|cause| explain(&cause))?;
        let pool = |size| Pool::builder(Manager::new(config.clone(), tls.clone())).max_size(size).build();
        let (pool, reserved) =
            pool(CONNECTIONS).and_then(|all| Ok((all, pool(1)?))).map_err(|cause| explain(&cause))?;
        let listener = tokio::spawn(async move {
            loop {
                let _ = listen(&config, tls.clone(), &hints).await;
                sleep(LISTEN_AGAIN).await;
            }
        });
        Ok(Postgres { pool, reserved, _listener: AbortOnDropHandle::new(listener) })
    }

    pub async fn read(&self, query: Statement) -> Result<Vec<Row>> {
        let (mut lent, deadline) = self.lend().await?;
        let client = lent.0.as_ref().ok_or_else(silent)?;
        let rows = timeout_at(deadline, run(client, &query)).await.map_err(|_| silent())??;
        drop(lent.0.take());
        Ok(rows)
    }

    pub async fn write(&self, statements: Vec<Statement>, hints: &[Hint]) -> Result<Vec<Row>> {
        let (mut lent, deadline) = self.lend().await?;
        let client = lent.0.as_mut().ok_or_else(silent)?;
        let work = async {
            let (transaction, mut rows) = (client.transaction().await?, Vec::new());
            // Statements of one shape need no order, so they travel together.
            for alike in statements.chunk_by(|one, other| one.0 == other.0) {
                transaction.prepare_cached(&alike[0].0).await?;
                let results = try_join_all(alike.iter().map(|statement| run(&transaction, statement))).await?;
                rows.extend(results.into_iter().flatten());
            }
            if !hints.is_empty() {
                let texts = Vec::from_iter(hints.iter().filter_map(|hint| serde_json::to_string(hint).ok()));
                let sql = "SELECT pg_notify($1, hint) FROM unnest($2::text[]) AS hint";
                transaction.execute(&transaction.prepare_cached(sql).await?, &[&CHANNEL, &texts]).await?;
            }
            transaction.commit().await?;
            Result::Ok(rows)
        };
        let rows = timeout_at(deadline, work).await.map_err(|_| silent())??;
        drop(lent.0.take());
        Ok(rows)
    }

    async fn lend(&self) -> Result<(Lent, Instant)> {
        let deadline = Instant::now() + PATIENCE;
        let pool = if is_urgent() { &self.reserved } else { &self.pool };
        let client = timeout_at(deadline, pool.get()).await.map_err(|_| silent())?;
        Ok((Lent(Some(client.map_err(|cause| explain(&cause))?)), deadline))
    }
}

async fn run(client: &impl GenericClient, Statement(sql, values): &Statement) -> Result<Vec<Row>> {
    let values = Vec::from_iter(values.iter().map(|value| value as &(dyn ToSql + Sync)));
    let rows = client.query(&client.prepare_cached(sql).await?, &values).await?;
    let cell = |row: &tokio_postgres::Row, at: usize| match *row.columns()[at].type_() {
        Type::INT8 => row.try_get(at).map_or(Value::Null, Value::Number),
        _ => row.try_get(at).map_or(Value::Null, Value::Text),
    };
    Ok(rows.iter().map(|row| Row((0..row.len()).map(|at| cell(row, at)).collect())).collect())
}

/// Passes hints on until the connection fails.
async fn listen(config: &Config, tls: MakeRustlsConnect, hints: &broadcast::Sender<Hint>) -> Option<()> {
    let (client, mut connection) = timeout(PATIENCE, config.connect(tls)).await.ok()?.ok()?;
    let passing = async {
        while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(note) = message {
                let _ = hints.send(serde_json::from_str(note.payload()).unwrap_or(Hint::Everything));
            }
        }
    };
    let asking = async {
        timeout(PATIENCE, client.batch_execute(&format!("LISTEN {CHANNEL}"))).await.ok()?.ok()?;
        let _ = hints.send(Hint::Everything);
        loop {
            sleep(PATIENCE).await;
            timeout(PATIENCE, client.batch_execute("")).await.ok()?.ok()?;
        }
    };
    tokio::select! {
        () = passing => None,
        failed = asking => failed,
    }
}

fn is_here(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    }
}

fn tls(mode: SslMode) -> std::result::Result<MakeRustlsConnect, rustls::Error> {
    #[allow(deprecated, reason = "the provider that the listener uses")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
    let builder = match mode {
        SslMode::Disable => builder.with_root_certificates(RootCertStore::empty()),
        _ => builder.with_platform_verifier()?,
    };
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
}

impl ToSql for Value {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> std::result::Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self {
            Value::Null => Ok(IsNull::Yes),
            Value::Number(number) => number.to_sql_checked(kind, out),
            Value::Text(text) => text.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl From<tokio_postgres::Error> for Error {
    fn from(cause: tokio_postgres::Error) -> Self {
        explain(&cause)
    }
}

/// The outer errors say only that something failed.
fn explain(error: &(dyn std::error::Error + 'static)) -> Error {
    Error(std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string())
}

fn silent() -> Error {
    Error(format!("no answer came for {PATIENCE:?}"))
}

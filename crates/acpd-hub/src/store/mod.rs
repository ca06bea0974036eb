//! What replicas share. Each statement is written once, in the SQL that SQLite and PostgreSQL both speak.

mod audit;
mod codes;
mod credentials;
mod hosts;
mod keys;
mod postgres;
mod push;
mod schema;
mod sqlite;
mod summaries;

pub use codes::Purpose;
pub use credentials::Holder;
pub use hosts::Route;
pub use push::guest_id;
pub use summaries::{Entry, Stored};

use acpd_server::parts::Problem;
use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use tokio::sync::{Semaphore, broadcast};

/// A reader that falls further behind is told that it has lost some.
const HINTS: usize = 4096;
/// The connections that hosts' lists may take at once. The others stay free for people.
const BULK_CONNECTIONS: usize = 2;

tokio::task_local! {
    static IS_URGENT: ();
}

/// Gives `work` a connection that is kept for it, so that it waits for no crowd of calls.
pub async fn urgently<T>(work: impl Future<Output = T>) -> T {
    IS_URGENT.scope((), work).await
}

fn is_urgent() -> bool {
    IS_URGENT.try_get().is_ok()
}

/// Where a hub keeps its state.
pub enum Database {
    /// A file, for one process alone.
    Sqlite(PathBuf),
    /// A `postgres://` URL, which any number of replicas share.
    Postgres(String),
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T> = std::result::Result<T, Error>;

/// The cause may name the database's address, so only the log has it.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        static REPORTS: acpd_bridge::Seldom = acpd_bridge::Seldom::new();
        if let Some(times) = REPORTS.count() {
            tracing::error!(times, "The database failed: {error}");
        }
        let message = "The hub cannot use its database; try again shortly. Open streams go on";
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "database_unavailable", message)
    }
}

/// Tells every replica what to read again. A hint can be lost, so nothing's safety depends on one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Hint {
    /// A session of a host has changed, or is gone.
    Session(String, String),
    /// A host has come or gone, or many of its sessions have changed.
    Host(String),
    /// Anything may have changed.
    Everything,
}

pub struct Store {
    engine: Engine,
    hints: broadcast::Sender<Hint>,
    bulk: Semaphore,
}

enum Engine {
    Sqlite(sqlite::Sqlite),
    Postgres(postgres::Postgres),
}

#[derive(Clone, Debug)]
enum Value {
    Null,
    Number(i64),
    Text(String),
}

/// SQL whose parameters are `$1`, `$2` and so on.
struct Statement(String, Vec<Value>);

struct Row(Vec<Value>);

/// Whether a write has to survive a power cut. Hosts tell their routes and lists again.
#[derive(Clone, Copy, PartialEq)]
enum Worth {
    Lasting,
    Replaceable,
}

macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => { $crate::store::Statement($text.into(), vec![$($value.into()),*]) };
}
use sql;

impl Store {
    pub async fn open(database: &Database) -> Result<Store> {
        let hints = broadcast::Sender::new(HINTS);
        let engine = match database {
            Database::Sqlite(path) => Engine::Sqlite(sqlite::Sqlite::open(path)?),
            Database::Postgres(url) => Engine::Postgres(postgres::Postgres::open(url, hints.clone())?),
        };
        let store = Store { engine, hints, bulk: Semaphore::new(BULK_CONNECTIONS) };
        store.migrate().await?;
        Ok(store)
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.engine, Engine::Postgres(_))
    }

    pub fn hints(&self) -> broadcast::Receiver<Hint> {
        self.hints.subscribe()
    }

    async fn read(&self, query: Statement) -> Result<Vec<Row>> {
        match &self.engine {
            Engine::Sqlite(file) => file.read(query).await,
            Engine::Postgres(server) => server.read(query).await,
        }
    }

    /// One transaction. It gives the rows that all its statements return.
    async fn write(&self, worth: Worth, statements: Vec<Statement>, hints: Vec<Hint>) -> Result<Vec<Row>> {
        match &self.engine {
            Engine::Sqlite(file) => {
                let sender = self.hints.clone();
                file.write(worth, statements, move || hints.into_iter().for_each(|hint| drop(sender.send(hint)))).await
            }
            Engine::Postgres(server) => server.write(statements, &hints).await,
        }
    }

    async fn keep(&self, statements: impl Into<Vec<Statement>>) -> Result<Vec<Row>> {
        self.write(Worth::Lasting, statements.into(), Vec::new()).await
    }
}

impl Row {
    fn maybe_text(&self, column: usize) -> Option<&str> {
        match self.0.get(column) {
            Some(Value::Text(text)) => Some(text),
            _ => None,
        }
    }

    fn maybe_number(&self, column: usize) -> Option<u64> {
        match self.0.get(column) {
            Some(Value::Number(number)) => u64::try_from(*number).ok(),
            _ => None,
        }
    }

    fn text(&self, column: usize) -> String {
        self.maybe_text(column).unwrap_or_default().to_owned()
    }

    fn number(&self, column: usize) -> u64 {
        self.maybe_number(column).unwrap_or_default()
    }

    fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        serde_json::from_str(self.maybe_text(column).unwrap_or("null"))
            .map_err(|cause| Error(format!("a stored value cannot be read: {cause}")))
    }
}

fn json(value: &impl Serialize) -> Value {
    serde_json::to_string(value).ok().into()
}

/// PostgreSQL refuses a NUL in text.
impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Value::Text(text.replace('\0', "\u{fffd}"))
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        if text.contains('\0') { text.as_str().into() } else { Value::Text(text) }
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Value::Number(number.try_into().unwrap_or(i64::MAX))
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Null, Into::into)
    }
}

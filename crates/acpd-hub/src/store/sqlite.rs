//! The store in a file: one connection that writes, and a few that read beside it.

use super::{Error, Result, Row, Statement, Value, Worth, is_urgent};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, params_from_iter};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tokio::sync::{Mutex, OwnedMutexGuard};

/// More than lists can take at once, so that the check of a token waits for none of them.
const READERS: usize = 4;

pub struct Sqlite {
    writer: Arc<Mutex<Connection>>,
    readers: Vec<Arc<Mutex<Connection>>>,
    reserved: Arc<Mutex<Connection>>,
    turn: AtomicUsize,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let connect = || {
            let db = Connection::open(path)?;
            db.pragma_update(None, "journal_mode", "WAL")?;
            db.pragma_update(None, "foreign_keys", true)?;
            db.set_prepared_statement_cache_capacity(64);
            Ok(Arc::new(Mutex::new(db)))
        };
        let (writer, readers) = (connect()?, (0..READERS).map(|_| connect()).collect::<Result<_>>()?);
        Ok(Sqlite { writer, readers, reserved: connect()?, turn: AtomicUsize::new(0) })
    }

    pub async fn read(&self, query: Statement) -> Result<Vec<Row>> {
        let reader = match self.readers.iter().find_map(|reader| reader.clone().try_lock_owned().ok()) {
            Some(free) => free,
            None if is_urgent() => self.reserved.clone().lock_owned().await,
            None => self.readers[self.turn.fetch_add(1, Relaxed) % READERS].clone().lock_owned().await,
        };
        aside(reader, move |db| run(db, &query)).await
    }

    /// `committed` is called even if the caller has gone by then.
    pub async fn write(
        &self,
        worth: Worth,
        statements: Vec<Statement>,
        committed: impl FnOnce() + Send + 'static,
    ) -> Result<Vec<Row>> {
        aside(self.writer.clone().lock_owned().await, move |db| {
            db.pragma_update(None, "synchronous", if worth == Worth::Lasting { "FULL" } else { "NORMAL" })?;
            let (transaction, mut rows) = (db.transaction()?, Vec::new());
            for statement in &statements {
                rows.extend(run(&transaction, statement)?);
            }
            transaction.commit()?;
            committed();
            Ok(rows)
        })
        .await
    }
}

async fn aside(
    mut db: OwnedMutexGuard<Connection>,
    work: impl FnOnce(&mut Connection) -> rusqlite::Result<Vec<Row>> + Send + 'static,
) -> Result<Vec<Row>> {
    Ok(tokio::task::spawn_blocking(move || work(&mut db)).await.map_err(|cause| Error(cause.to_string()))??)
}

fn run(db: &Connection, Statement(sql, values): &Statement) -> rusqlite::Result<Vec<Row>> {
    let mut statement = db.prepare_cached(&sql.replace('$', "?"))?;
    let columns = statement.column_count();
    let cell = |value: ValueRef| match value {
        ValueRef::Integer(number) => Value::Number(number),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned()),
        _ => Value::Null,
    };
    let row = |row: &rusqlite::Row| (0..columns).map(|at| row.get_ref(at).map(cell)).collect::<rusqlite::Result<_>>();
    statement.query_map(params_from_iter(values.iter().map(bound)), row)?.map(|cells| cells.map(Row)).collect()
}

fn bound(value: &Value) -> rusqlite::types::Value {
    match value {
        Value::Null => rusqlite::types::Value::Null,
        Value::Number(number) => (*number).into(),
        Value::Text(text) => text.clone().into(),
    }
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        Error(cause.to_string())
    }
}

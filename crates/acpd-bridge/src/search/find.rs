//! Answers a query. The index offers passages, the latest first, and each one's text is tested and rated.
//!
//! Only the first matches are rated, so a common word costs no more than a rare one.

use super::block::{Passage, SLOTS, Unpacker};
use super::index::{Fault, Index, Result, unpack};
use super::query::{Asked, Query};
use super::snippet::Snippet;
use super::words::Words;
use acpd_wire::search::HitKind;
use acpd_wire::{Json, SessionId};
use rusqlite::{Connection, params};
use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Searches take turns, so none may take long.
const PATIENCE: Duration = Duration::from_secs(2);
/// The best hits are chosen from at least this many passages, however few are asked for.
const RATED: usize = 40;
/// A word that this many passages have is common.
const COMMON: usize = 1000;

/// Which sessions to search. Every filter that is given must hold.
#[derive(Clone, Default)]
pub struct Scope {
    pub session: Option<SessionId>,
    pub agent: Option<String>,
    /// Their directory or project is this one, or below it.
    pub under: Option<PathBuf>,
    /// These are deleted, and may still be in the index.
    pub except: Vec<SessionId>,
}

pub struct Match {
    pub session: SessionId,
    pub kind: HitKind,
    pub event_id: u64,
    pub at_ms: u64,
    pub pieces: Vec<String>,
    pub score: u32,
}

#[derive(Default)]
pub struct Matches {
    /// In no order. There may be more than were asked for.
    pub list: Vec<Match>,
    pub timed_out: bool,
}

impl Index {
    pub fn find(&self, query: &Query, scope: &Scope, limit: usize) -> Result<Matches> {
        self.read(|db| {
            let (db, asked) = (db.transaction()?, query.asked());
            let mut search = Search {
                db: &db,
                query,
                limit,
                deadline: Instant::now() + PATIENCE,
                blocks: Blocks::of(&db, scope)?,
                tested: HashSet::new(),
                matches: Matches::default(),
            };
            search.test_all(asked.iter().map(|word| &*word.whole))?;
            if search.matches.list.len() < limit && asked.iter().any(|word| word.start != word.whole) {
                search.test_all(narrowest(&db, &asked)?.into_iter().map(|word| &*word.start))?;
            }
            Ok(search.matches)
        })
    }
}

/// FTS5 reads all rows of all words with a given start before it gives one. So if some words are rare, the common
/// ones are left to the test of the text.
fn narrowest<'a>(db: &Connection, asked: &'a [Asked]) -> Result<Vec<&'a Asked>> {
    let mut is_common = db.prepare_cached("SELECT 1 FROM words WHERE words MATCH ? LIMIT 1 OFFSET ?")?;
    let (mut rare, mut whole) = (Vec::new(), Vec::new());
    for word in asked {
        match is_common.exists(params![word.whole, COMMON])? {
            false => rare.push(word),
            true if word.start == word.whole => whole.push(word),
            true => {}
        }
    }
    Ok(if rare.is_empty() { asked.iter().collect() } else { [rare, whole].concat() })
}

/// The ids of the blocks that are in a scope, or of those that are not, in order.
enum Blocks {
    Only(Vec<i64>),
    Except(Vec<i64>),
}

impl Blocks {
    fn of(db: &Connection, Scope { session, agent, under, except }: &Scope) -> Result<Blocks> {
        const FROM: &str = "SELECT blocks.id FROM sessions CROSS JOIN blocks ON session = number WHERE";
        const DELETED: &str = "sessions.id IN (SELECT value FROM json_each(?1))";
        let ids = |condition: &str, values: &[&dyn rusqlite::ToSql]| {
            let mut select = db.prepare_cached(&format!("{FROM} {condition}"))?;
            let mut ids = select.query_map(values, |row| row.get(0))?.collect::<rusqlite::Result<Vec<i64>>>()?;
            ids.sort_unstable();
            Result::Ok(ids)
        };
        let deleted = Json::of(except).to_string();
        let under = under.as_ref().map(|path| format!("{}/", path.to_string_lossy().trim_end_matches('/')));
        let wanted = format!(
            "NOT {DELETED} AND ifnull(sessions.id = ?2, true) AND ifnull(agent = ?3, true)
             AND ifnull(instr(cwd || '/', ?4) = 1 OR instr(project || '/', ?4) = 1, true)"
        );
        Ok(match (session, agent, &under) {
            (None, None, None) if except.is_empty() => Blocks::Except(Vec::new()),
            (None, None, None) => Blocks::Except(ids(DELETED, params![deleted])?),
            _ => Blocks::Only(ids(&wanted, params![deleted, session.as_deref(), agent, under])?),
        })
    }

    fn has(&self, id: i64) -> bool {
        match self {
            Blocks::Only(ids) => ids.binary_search(&id).is_ok(),
            Blocks::Except(ids) => ids.binary_search(&id).is_err(),
        }
    }

    /// The first and the last row that may be wanted.
    fn bounds(&self) -> (i64, i64) {
        match self {
            Blocks::Only(ids) => ids.first().zip(ids.last()).map_or((0, 0), |(a, z)| (a * SLOTS, (z + 1) * SLOTS)),
            Blocks::Except(_) => (0, i64::MAX),
        }
    }
}

struct Search<'a> {
    db: &'a Connection,
    query: &'a Query,
    limit: usize,
    deadline: Instant,
    blocks: Blocks,
    tested: HashSet<i64>,
    matches: Matches,
}

impl Search<'_> {
    /// Tests passages that have all these words, until there are enough matches to choose the best from.
    fn test_all<'w>(&mut self, words: impl Iterator<Item = &'w str>) -> Result<()> {
        let sql = "SELECT rowid FROM words WHERE words MATCH ? AND rowid BETWEEN ? AND ? ORDER BY rowid DESC";
        let (mut select, (first, last)) = (self.db.prepare_cached(sql)?, self.blocks.bounds());
        let mut rows = select.query(params![Vec::from_iter(words).join(" AND "), first, last])?;
        let (mut unpacker, mut unpacked, mut words) = (Unpacker::new()?, None, Words::default());
        while (self.matches.list.len() < self.limit || self.tested.len() < RATED.max(2 * self.limit))
            && let Some(row) = rows.next()?
        {
            let row: i64 = row.get(0)?;
            let block = row / SLOTS;
            if !self.blocks.has(block) || !self.tested.insert(row) {
                continue;
            }
            if Instant::now() > self.deadline {
                self.matches.timed_out = true;
                break;
            }
            let session = match unpacked {
                Some((id, session)) if id == block => session,
                _ => {
                    unpack(self.db, &mut unpacker, block)?.ok_or_else(|| Fault::Damaged("a block is missing".into()))?
                }
            };
            unpacked = Some((block, session));
            self.test(session, unpacker.passage(row % SLOTS)?, &mut words)?;
        }
        Ok(())
    }

    fn test(
        &mut self,
        session: i64,
        Passage { kind, event_id, at_ms, text }: Passage,
        words: &mut Words,
    ) -> Result<()> {
        words.read(&text);
        let Some(places) = self.query.places(words) else { return Ok(()) };
        let Snippet { pieces, closeness } = Snippet::of(&text, &places, self.query.needles());
        let is_whole = |needle| places.iter().any(|place| place.needle == needle && place.is_whole);
        let are_whole = (0..self.query.needles()).all(is_whole);
        let score = 100 * u32::from(are_whole) + 10 * u32::from(kind == HitKind::Title) + closeness;
        let mut id = self.db.prepare_cached("SELECT id FROM sessions WHERE number = ?")?;
        let session = id.query_row([session], |row| row.get::<_, String>(0))?.into();
        self.matches.list.push(Match { session, kind, event_id, at_ms, pieces, score });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::SessionRow;
    use crate::search::Update;
    use serde_json::json;

    #[test]
    fn a_new_message_in_an_old_session_is_rated_before_any_number_of_earlier_matches() {
        let directory = tempfile::tempdir().unwrap();
        let index = Index::new(directory.path());
        let say = |session: &str, hour: u64, count| {
            let passage = json!({"kind": "reply", "event_id": 1, "at_ms": hour * 3_600_000, "text": "gannet"});
            let open = vec![json!({"passage": passage, "is_announced": false}); count];
            let progress = serde_json::from_value(json!({"until": 1, "open": open})).unwrap();
            let row = SessionRow { id: session.into(), ..SessionRow::default() };
            index.store(vec![Update { row, progress, stamp: None }], 0).unwrap();
        };
        say("old", 0, 1);
        say("busy", 1, 999);
        say("old", 2, 1);
        let found = index.find(&Query::parse("gannet"), &Scope::default(), 1).unwrap();
        assert_eq!(found.list[0].session, "old");
    }
}

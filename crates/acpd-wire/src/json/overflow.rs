//! The fields of an object past those in its table. They stay text, which is searched for the few that are asked for.

use crate::structure::{key_text, members};
use crate::{Chunks, Json, SharedText, aside};
use indexmap::IndexMap;
use std::sync::OnceLock;

type Table = IndexMap<String, Json>;

/// A field in the object's table hides those of its key here.
#[derive(Default)]
pub(super) struct Overflow {
    /// Each is a list of fields with no braces.
    runs: Vec<SharedText>,
    removed: Vec<String>,
    searched: OnceLock<Box<Search>>,
    all: OnceLock<Table>,
}

/// The result of a search is kept, so that it can be borrowed.
struct Search {
    key: String,
    found: Option<Json>,
    next: OnceLock<Box<Search>>,
}

impl Clone for Overflow {
    fn clone(&self) -> Self {
        Overflow { runs: self.runs.clone(), removed: self.removed.clone(), ..Overflow::default() }
    }
}

impl Overflow {
    pub fn push(&mut self, run: SharedText) {
        self.runs.push(run);
        (self.searched, self.all) = Default::default();
    }

    pub fn size(&self) -> usize {
        self.runs.iter().map(|run| run.len()).sum()
    }

    pub fn is_removed(&self, key: &str) -> bool {
        self.removed.iter().any(|removed| removed == key)
    }

    pub fn find(&self, key: &str) -> Option<&Json> {
        let mut link = Some(&self.searched).filter(|_| !self.is_removed(key))?;
        loop {
            let search = link
                .get_or_init(|| Box::new(Search { key: key.into(), found: self.search(key), next: OnceLock::new() }));
            if search.key == key {
                return search.found.as_ref();
            }
            link = &search.next;
        }
    }

    fn search(&self, key: &str) -> Option<Json> {
        let quoted = Json::of(key);
        let may_hold = |run: &&SharedText| {
            [quoted.text(), r"\u", r"\/"]
                .iter()
                .any(|text| memchr::memmem::find(run.as_bytes(), text.as_bytes()).is_some())
        };
        let last_in = |run: &SharedText| {
            let (_, value) = members(run).filter(|(other, _)| key_text(other) == key).last()?;
            Some(Json::within(run, value))
        };
        aside::run(self.size(), || self.runs.iter().rev().filter(may_hold).find_map(last_in))
    }

    pub fn remove(&mut self, key: &str) -> Option<Json> {
        let found = self.find(key).cloned()?;
        self.removed.push(key.into());
        Some(found)
    }

    pub fn all(&self) -> impl Iterator<Item = (&String, &Json)> {
        let of_run = |run: &SharedText| {
            Vec::from_iter(members(run).map(|(key, value)| (key_text(key).into_owned(), Json::within(run, value))))
        };
        let parse = || aside::run(aside::LONG_BYTES, || self.runs.iter().flat_map(of_run).collect());
        self.all.get_or_init(parse).iter().filter(|(key, _)| !self.is_removed(key))
    }

    /// The whole object.
    pub fn after(&self, table: &Table) -> Json {
        let mut out = Chunks::default();
        out.push(["{"]);
        for (n, (key, value)) in table.iter().enumerate() {
            out.push([if n > 0 { "," } else { "" }, Json::of(key).text(), ":"]);
            out.push_json(value);
        }
        self.finish(out, table)
    }

    /// An object of the fields that `table` does not hide.
    pub fn without(&self, table: &Table) -> Json {
        let mut out = Chunks::default();
        out.push(["{"]);
        self.finish(out, table)
    }

    fn finish(&self, mut out: Chunks, table: &Table) -> Json {
        aside::run(self.size(), || self.runs.iter().for_each(|run| self.write(&mut out, run, table)));
        out.push(["}"]);
        out.into_json()
    }

    /// Writes the stretches between the hidden fields.
    fn write(&self, out: &mut Chunks, run: &SharedText, table: &Table) {
        let offset = |part: &str| part.as_ptr().addr() - run.as_ptr().addr();
        let shown = members(run).map(|(quoted, value)| {
            let key = key_text(quoted);
            (!table.contains_key(&*key) && !self.is_removed(&key)).then(|| offset(quoted)..offset(value) + value.len())
        });
        let mut stretch = None::<std::ops::Range<usize>>;
        for field in shown.chain([None]) {
            match (field, stretch.take()) {
                (Some(field), earlier) => stretch = Some(earlier.map_or(field.start, |range| range.start)..field.end),
                (None, Some(range)) => {
                    out.push([if out.len() > 1 { "," } else { "" }]);
                    run.part(&run[range]).into_iter().for_each(|part| out.push_shared(part));
                }
                (None, None) => {}
            }
        }
    }
}

//! The index's own copy of the text, so that a search opens no log. Neighbouring passages of one session are
//! compressed together, since one message alone hardly shrinks.

use super::index::{Fault, Result};
use acpd_wire::search::HitKind;
use serde::{Deserialize, Serialize};
use std::fmt::Write;
use zstd::bulk::{Compressor, Decompressor};

/// A passage's row in the index is its block's id times this, plus its place there.
pub const SLOTS: i64 = 64;
/// A search unpacks a block for each text that it tests, so a block takes no further passage once it has this much.
const FULL_BYTES: usize = 6 * 1024;
/// It is above any block that was written here, and bounds what a damaged one can ask for.
const MAX_BYTES: usize = 16 * 1024 * 1024;
const KINDS: [HitKind; 4] = [HitKind::Title, HitKind::Prompt, HitKind::Reply, HitKind::Tool];

/// One text that a search can find.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Passage {
    pub kind: HitKind,
    pub event_id: u64,
    pub at_ms: u64,
    /// It holds no NUL.
    pub text: String,
}

impl Passage {
    fn parse(record: &str) -> Option<Passage> {
        let mut fields = record.splitn(4, ' ');
        let mut number = || fields.next()?.parse::<u64>().ok();
        let (kind, event_id, at_ms) = (*KINDS.get(number()? as usize)?, number()?, number()?);
        Some(Passage { kind, event_id, at_ms, text: fields.next()?.into() })
    }
}

pub fn is_full(block: &[Passage]) -> bool {
    block.len() >= SLOTS as usize || block.iter().map(|passage| passage.text.len()).sum::<usize>() >= FULL_BYTES
}

pub struct Packer(Compressor<'static>);

impl Packer {
    pub fn new() -> Result<Packer> {
        let mut compressor = Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
        compressor.include_checksum(true)?;
        Ok(Packer(compressor))
    }

    pub fn pack(&mut self, block: &[Passage]) -> Result<Vec<u8>> {
        let mut records = String::new();
        for Passage { kind, event_id, at_ms, text } in block {
            let kind = KINDS.iter().position(|known| known == kind).unwrap_or_default();
            let _ = write!(records, "{kind} {event_id} {at_ms} {text}\0");
        }
        Ok(self.0.compress(records.as_bytes())?)
    }
}

/// It holds one block at a time.
pub struct Unpacker(Decompressor<'static>, Vec<u8>);

impl Unpacker {
    pub fn new() -> Result<Unpacker> {
        Ok(Unpacker(Decompressor::new()?, Vec::new()))
    }

    pub fn unpack(&mut self, packed: &[u8]) -> Result<()> {
        let size = zstd::zstd_safe::get_frame_content_size(packed).ok().flatten().ok_or_else(damaged)?;
        self.1.clear();
        self.1.reserve(MAX_BYTES.min(size as usize));
        self.0.decompress_to_buffer(packed, &mut self.1).map(drop).map_err(|_| damaged())
    }

    pub fn passage(&self, slot: i64) -> Result<Passage> {
        self.records().nth(slot as usize).and_then(parse).ok_or_else(damaged)
    }

    pub fn passages(&self) -> Result<Vec<Passage>> {
        self.records().map(|record| parse(record).ok_or_else(damaged)).collect()
    }

    fn records(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        memchr::memchr_iter(0, &self.1).map(move |end| &self.1[std::mem::replace(&mut start, end + 1)..end])
    }
}

fn parse(record: &[u8]) -> Option<Passage> {
    Passage::parse(str::from_utf8(record).ok()?)
}

fn damaged() -> Fault {
    Fault::Damaged("a block of text cannot be read".into())
}

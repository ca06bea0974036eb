//! The packed part of a log. It gives back the bytes that were packed, and zeroes for a damaged block.
//!
//! A *frame* is a block of lines and those that were compressed against it. It can be read without any other.

mod block;
mod cache;
mod columns;
mod packer;
mod shared;

pub use packer::{Packing, Staged};
pub use shared::release as release_shared;

use block::{HEADER_BYTES, Header, Kind, MAGIC};
use cache::{Cache, Unpacked};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempPath;

/// A log with a longer line stays plain.
pub const MAX_LINE_BYTES: u64 = 256 * 1024 * 1024;
/// Reading a block may mean decompressing all those before it in its frame.
const MAX_FRAME_BLOCKS: usize = 128;

struct Block {
    header: Header,
    /// Where it lies in the file.
    position: u64,
    /// Where its text starts.
    offset: u64,
}

#[derive(Default)]
pub struct Packed {
    blocks: Vec<Block>,
    /// The id and offset of one event in each block that has any.
    landmarks: Vec<(u64, u64)>,
    pub text_bytes: u64,
    pub stored_bytes: u64,
    /// The position of the block that ends the others, and the last event's id.
    end: Option<(u64, u64)>,
    path: PathBuf,
    cache: Cache,
}

impl Packed {
    /// Blocks to read the header of each block.
    pub fn find(file: &File, path: &Path) -> io::Result<Packed> {
        let (mut packed, mut start) = (Packed::default(), [0; 2]);
        if file.read_at(&mut start, 0)? < start.len() || start == *b"{\"" {
            return Ok(packed);
        }
        packed.path = path.into();
        let length = file.metadata()?.len();
        while let Some((position, header)) = next_header(file, packed.stored_bytes, length)? {
            if position > packed.stored_bytes {
                packed.add(Header::of(Kind::Lost, b"\0\0\0"), packed.stored_bytes);
            }
            packed.stored_bytes = position + HEADER_BYTES as u64 + u64::from(header.stored_bytes);
            if header.kind == Kind::End {
                packed.end = Some((position, header.id));
                break;
            }
            packed.add(header, position);
        }
        Ok(packed)
    }

    fn add(&mut self, header: Header, position: u64) {
        let offset = self.text_bytes;
        self.landmarks.extend((header.id > 0).then_some((header.id, offset + u64::from(header.id_offset))));
        self.blocks.push(Block { header, position, offset });
        self.text_bytes += u64::from(header.text_bytes);
    }

    pub fn last_id(&self) -> u64 {
        self.end.map_or(0, |(_, id)| id)
    }

    /// Whether the file has lost the end of its blocks.
    pub fn is_cut_short(&self) -> bool {
        !self.blocks.is_empty() && self.end.is_none()
    }

    /// The start of a run at or before the event `id`, and an offset after that event's start.
    pub fn around(&self, id: u64, end: u64) -> (u64, u64) {
        let (before, after) = self.landmarks.split_at(self.landmarks.partition_point(|(found, _)| *found <= id));
        (
            before.last().map_or(0, |(_, offset)| end.min(*offset)),
            after.first().map_or(end, |(_, offset)| end.min(*offset)),
        )
    }

    /// Fills `out`, which holds zeroes, with the text at `from`. A damaged block becomes a line of its own.
    pub fn read(&self, file: &File, from: u64, out: &mut [u8]) -> io::Result<()> {
        let mut filled = 0;
        while filled < out.len() {
            let offset = from + filled as u64;
            let index = self.blocks.partition_point(|block| block.offset <= offset) - 1;
            let (start, length) = ((offset - self.blocks[index].offset) as usize, self.blocks[index].header.text_bytes);
            let part = (length as usize - start).min(out.len() - filled);
            let out = &mut out[filled..filled + part];
            match &self.unpack(file, index)?.text {
                Some(text) => out.copy_from_slice(&text[start..start + part]),
                None if start + part == length as usize => out[part - 1] = b'\n',
                None => {}
            }
            filled += part;
        }
        Ok(())
    }

    fn unpack(&self, file: &File, index: usize) -> io::Result<Arc<Unpacked>> {
        if let Some(unpacked) = self.cache.get(index) {
            return Ok(unpacked);
        }
        let Block { header, position, .. } = self.blocks[index];
        let mut columns = Vec::new();
        let text = match header.kind {
            Kind::Lines | Kind::MoreLines => {
                columns = self.columns(file, index)?;
                columns::join(&columns, header.text_bytes as usize)
            }
            Kind::Value => block::read_value(file, position)?,
            Kind::Repeat => match header.payload(file, position)?.try_into().map(u64::from_le_bytes) {
                Ok(original) if original < position => block::read_value(file, original)?,
                _ => None,
            },
            Kind::Shared => shared::read(&self.path, &header.payload(file, position)?)?,
            Kind::End | Kind::Lost => None,
        };
        let unpacked = Arc::new(Unpacked { text: text.filter(|text| header.fits(text)), columns });
        self.cache.put(index, unpacked.clone());
        Ok(unpacked)
    }

    /// Decompresses a frame up to this block, from its start or from a block that is in the cache.
    fn columns(&self, file: &File, index: usize) -> io::Result<Vec<u8>> {
        let has_lines = |index: &usize| matches!(self.blocks[*index].header.kind, Kind::Lines | Kind::MoreLines);
        let (mut wanted, mut known) = (Vec::new(), None);
        for earlier in (0..=index).rev().filter(has_lines).take(MAX_FRAME_BLOCKS) {
            known = self.cache.get(earlier).filter(|_| earlier < index);
            wanted.extend(known.is_none().then_some(&self.blocks[earlier]));
            if known.is_some() || self.blocks[earlier].header.kind == Kind::Lines {
                break;
            }
        }
        let mut columns = None;
        for Block { header, position, .. } in wanted.into_iter().rev() {
            let before = columns.as_ref().or(known.as_ref().map(|known| &known.columns));
            let payload = header.payload(file, *position)?;
            columns = Some(block::decompress(&payload, before.map_or(&[], Vec::as_slice)).unwrap_or_default());
        }
        Ok(columns.unwrap_or_default())
    }
}

/// The first sound header at or after `from` whose block is whole.
fn next_header(file: &File, mut from: u64, length: u64) -> io::Result<Option<(u64, Header)>> {
    let whole = |position: u64| {
        let is_whole = |header: &Header| position + HEADER_BYTES as u64 + u64::from(header.stored_bytes) <= length;
        io::Result::Ok(Header::read(file, position)?.filter(is_whole).map(|header| (position, header)))
    };
    if let Some(found) = whole(from)? {
        return Ok(Some(found));
    }
    let mut probe = vec![0; 64 * 1024];
    while from + HEADER_BYTES as u64 <= length {
        let filled = file.read_at(&mut probe, from)?;
        for at in memchr::memmem::find_iter(&probe[..filled], MAGIC) {
            if let Some(found) = whole(from + at as u64)? {
                return Ok(Some(found));
            }
        }
        from += filled.saturating_sub(MAGIC.len()).max(1) as u64;
    }
    Ok(None)
}

/// Makes a private file. Dropping the second value removes it.
fn create(path: &Path) -> io::Result<(File, TempPath)> {
    let staged = TempPath::try_from_path(path)?;
    Ok((File::options().read(true).write(true).create_new(true).mode(0o600).open(path)?, staged))
}

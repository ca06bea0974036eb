//! One block of a packed log: a header that has a checksum of its own, and a payload.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use zstd::zstd_safe::DCtx;

/// No UTF-8 has the first byte, so no line looks like a block.
pub const MAGIC: &[u8; 4] = b"\xffap2";
pub const HEADER_BYTES: usize = 34;
/// The most text in a block.
pub const MAX_TEXT_BYTES: usize = 1024 * 1024;
/// Neither columns nor compression make a block this much larger.
pub const MAX_STORED_BYTES: usize = 3 * MAX_TEXT_BYTES;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Lines, as compressed columns. It begins a frame.
    Lines,
    /// The same, compressed against the lines before it.
    MoreLines,
    /// A compressed piece of a long string.
    Value,
    /// Its payload is the position of a `Value` with the same text.
    Repeat,
    /// Its payload is the name of a text that logs share.
    Shared,
    /// It has no text, and its `id` is the last event's. Plain lines follow it.
    End,
    /// It stands for bytes in which no header was found, and is never written.
    Lost,
}

const KINDS: [Kind; 6] = [Kind::Lines, Kind::MoreLines, Kind::Value, Kind::Repeat, Kind::Shared, Kind::End];

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub kind: Kind,
    pub starts_line: bool,
    pub text_bytes: u32,
    pub stored_bytes: u32,
    /// The CRC-32 of the text.
    pub sum: u32,
    /// The first event that begins a run in it, or 0.
    pub id: u64,
    /// Where that event starts in the text.
    pub id_offset: u32,
}

impl Header {
    pub fn of(kind: Kind, text: &[u8]) -> Header {
        let (text_bytes, sum) = (text.len() as u32, crc32fast::hash(text));
        Header { kind, starts_line: false, text_bytes, stored_bytes: 0, sum, id: 0, id_offset: 0 }
    }

    pub fn fits(&self, text: &[u8]) -> bool {
        text.len() == self.text_bytes as usize && crc32fast::hash(text) == self.sum
    }

    pub fn with_payload(&self, payload: &[u8]) -> Vec<u8> {
        let mut block = [&MAGIC[..], &[self.kind as u8, self.starts_line.into()], &self.id.to_le_bytes()].concat();
        let numbers = [self.id_offset, self.text_bytes, payload.len() as u32, self.sum];
        block.extend(numbers.into_iter().flat_map(u32::to_le_bytes));
        block.extend(crc32fast::hash(&block).to_le_bytes());
        block.extend_from_slice(payload);
        block
    }

    /// It is `None` if there is no sound header at `position`.
    pub fn read(file: &File, position: u64) -> io::Result<Option<Header>> {
        let Some(bytes) = read_exactly(file, position, HEADER_BYTES)? else { return Ok(None) };
        let number = |at: usize| u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]);
        if !bytes.starts_with(MAGIC) || number(30) != crc32fast::hash(&bytes[..30]) {
            return Ok(None);
        }
        let newer = || io::Error::other("it holds a block that only a newer acpd can read");
        let kind = *KINDS.get(usize::from(bytes[4])).ok_or_else(newer)?;
        let id = u64::from(number(6)) | u64::from(number(10)) << 32;
        let [id_offset, text_bytes, stored_bytes, sum] = [14, 18, 22, 26].map(number);
        let is_bounded = text_bytes as usize <= MAX_TEXT_BYTES && stored_bytes as usize <= MAX_STORED_BYTES;
        let header = Header { kind, starts_line: bytes[5] != 0, text_bytes, stored_bytes, sum, id, id_offset };
        Ok((is_bounded && id_offset <= text_bytes && (text_bytes == 0) == (kind == Kind::End)).then_some(header))
    }

    /// The payload of the block at `position`. It is empty if the file ends too soon.
    pub fn payload(&self, file: &File, position: u64) -> io::Result<Vec<u8>> {
        Ok(read_exactly(file, position + HEADER_BYTES as u64, self.stored_bytes as usize)?.unwrap_or_default())
    }
}

fn read_exactly(file: &File, position: u64, length: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = vec![0; length];
    match file.read_exact_at(&mut bytes, position) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        read => read.map(|()| Some(bytes)),
    }
}

/// The text of the `Value` at `position`, if it is sound.
pub fn read_value(file: &File, position: u64) -> io::Result<Option<Vec<u8>>> {
    let Some(header) = Header::read(file, position)?.filter(|header| header.kind == Kind::Value) else {
        return Ok(None);
    };
    Ok(decompress(&header.payload(file, position)?, &[]).filter(|text| header.fits(text)))
}

pub fn value(text: &[u8]) -> io::Result<Vec<u8>> {
    Ok(Header::of(Kind::Value, text).with_payload(&compress(&[text], &[])?))
}

/// Makes one zstd frame of the parts, which may refer to what came `before` them.
pub fn compress(parts: &[&[u8]], before: &[u8]) -> io::Result<Vec<u8>> {
    const LEVEL: i32 = 5;
    /// A part of this size gains from codes of its own.
    const OWN_CODES_BYTES: usize = 256;
    let mut encoder = zstd::Encoder::with_ref_prefix(Vec::new(), LEVEL, before)?;
    encoder.set_pledged_src_size(Some(parts.iter().map(|part| part.len() as u64).sum()))?;
    encoder.window_log(MAX_STORED_BYTES.ilog2() + 1)?;
    for part in parts {
        encoder.write_all(part)?;
        if part.len() >= OWN_CODES_BYTES {
            encoder.flush()?;
        }
    }
    encoder.finish()
}

pub fn decompress(payload: &[u8], before: &[u8]) -> Option<Vec<u8>> {
    let length = zstd::zstd_safe::get_frame_content_size(payload).ok()??;
    let mut bytes = Vec::with_capacity(usize::try_from(length).ok().filter(|&length| length <= MAX_STORED_BYTES)?);
    let mut context = DCtx::try_create()?;
    context.ref_prefix(before).ok()?;
    context.decompress(&mut bytes, payload).ok()?;
    Some(bytes)
}

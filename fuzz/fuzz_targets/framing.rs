//! However a stream is cut into reads, its lines are those of a plain split, up to the first that is too long.

#![no_main]

use acpd_wire::{LineBuffer, clean, clean_lines};

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<u8>, &[u8])| {
    let (limit, reads, stream) = input;
    let fits = |line: &&[u8]| line.strip_suffix(b"\n").unwrap_or(line).len() <= limit.into();
    let all: Vec<_> = stream.split_inclusive(|&byte| byte == b'\n').collect();
    let expected: Vec<_> = all.iter().copied().take_while(fits).collect();

    let (mut buffer, mut unread, mut lines) = (LineBuffer::new(limit.into()), stream, Vec::new());
    let mut sizes = reads.iter().map(|&size| usize::from(size) + 1).cycle();
    let refused = loop {
        let read = unread.split_off(..unread.len().min(sizes.next().unwrap_or(usize::MAX))).unwrap();
        buffer.space(read.len()).extend_from_slice(read);
        match buffer.take_lines() {
            Ok(whole) if whole.is_empty() && read.is_empty() => break false,
            Ok(whole) => lines.extend(LineBuffer::split(&whole).map(<[u8]>::to_vec)),
            Err(_) => break true,
        }
    };
    lines.extend(Some(buffer.take_rest().to_vec()).filter(|rest| !refused && !rest.is_empty()));
    assert_eq!(lines, expected);
    assert_eq!(refused, expected.len() < all.len());

    let (cleaned, mut end) = (clean_lines(stream), 0);
    assert_eq!(cleaned.len(), all.len());
    for (line, cleaned) in all.iter().zip(cleaned) {
        end += line.len();
        assert_eq!(cleaned, (end, clean(line.trim_ascii())));
    }
});

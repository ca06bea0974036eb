//! Checks the `~SEQ:NS:xxx;` marks that script-agent puts in its chunks.

use memchr::{memchr, memchr2, memmem};

/// What one subscriber received of one turn.
#[derive(Default)]
pub struct Tally {
    seen: Vec<bool>,
    next: usize,
    chunk_bytes: usize,
    pub unique: u64,
    pub dup: u64,
    pub reorder: u64,
    /// Marks cut short, of the wrong length, or out of range.
    pub corrupt: u64,
    /// Messages that carried marks; fewer than `unique` if the server merges chunks.
    pub frames: u64,
    pub last_ns: u64,
    pub latencies_ns: Vec<u64>,
}

fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    let len = text.iter().take(19).take_while(|b| b.is_ascii_digit()).count();
    let value = text[..len].iter().fold(0, |n, b| n * 10 + u64::from(b - b'0'));
    (len > 0 && text.get(len) == Some(&b':')).then(|| (value, &text[len + 1..]))
}

impl Tally {
    pub fn expecting(count: u64, chunk_bytes: u64) -> Self {
        Tally { seen: vec![false; count as usize], chunk_bytes: chunk_bytes as usize, ..Self::default() }
    }

    pub fn missing(&self) -> u64 {
        self.seen.len() as u64 - self.unique
    }

    pub fn is_perfect(&self) -> bool {
        self.missing() + self.dup + self.reorder + self.corrupt == 0
    }

    /// Whether it has every mark from some point on, and nothing else.
    pub fn is_a_perfect_tail(&self) -> bool {
        let tail = self.seen.iter().rev().take_while(|seen| **seen).count() as u64;
        tail > 0 && tail == self.unique && self.dup + self.reorder + self.corrupt == 0
    }

    /// Whether `message` needs no parsing: it has marks, which are counted, or is another update among them.
    pub fn takes(&mut self, message: &[u8], now: u64) -> bool {
        self.scan(message, now) || !self.seen.is_empty() && memmem::find(message, br#""sessionUpdate""#).is_some()
    }

    /// Counts the marks in `message`; false if it has none.
    pub fn scan(&mut self, mut message: &[u8], now: u64) -> bool {
        let mut found = false;
        while let Some(at) = memchr(b'~', message) {
            let mark = &message[at..];
            message = &mark[1..];
            let Some((seq, rest)) = number(message) else { continue };
            let Some((sent, rest)) = number(rest) else { continue };
            found = true;
            message = &rest[memchr2(b';', b'"', rest).unwrap_or(rest.len())..];
            let whole = message.first() == Some(&b';') && mark.len() - message.len() + 1 == self.chunk_bytes;
            let seq = seq as usize;
            match self.seen.get_mut(seq).filter(|_| whole) {
                None => self.corrupt += 1,
                Some(true) => self.dup += 1,
                Some(seen) => {
                    *seen = true;
                    self.unique += 1;
                    self.reorder += u64::from(seq < self.next);
                    self.next = self.next.max(seq + 1);
                    self.last_ns = now;
                    if sent != 0 {
                        self.latencies_ns.push(now.saturating_sub(sent));
                    }
                }
            }
        }
        self.frames += u64::from(found);
        found
    }
}

#[test]
fn counts_merged_lost_duplicated_reordered_and_cut_chunks() {
    let mut t = Tally::expecting(5, 8);
    for message in [r#""~0:0:xx;~2:0:xx;""#, r#""~1:0:xx;""#, r#""~2:0:xx;""#, r#""~3:0:x""#] {
        assert!(t.scan(message.as_bytes(), 1));
    }
    assert!(!t.scan(b"~/home", 1));
    assert_eq!((t.unique, t.missing(), t.dup, t.reorder, t.corrupt, t.frames), (3, 2, 1, 1, 1, 4));
}

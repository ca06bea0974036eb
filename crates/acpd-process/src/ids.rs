//! Names for runs of programs, and numbers that stand for names.

pub fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// A number that stands for `text`, the same in every version of acpd.
pub fn digest(text: &str) -> u64 {
    use sha2::{Digest, Sha256};
    bytes::Buf::get_u64(&mut &Sha256::digest(text)[..])
}

//! Hides what this process was started with from the other processes of its user.

use crate::os;
use std::ffi::{CStr, CString, c_char};
use std::ops::Range;

/// Each concealed byte is replaced by this one.
pub const MASK: u8 = b'*';

pub use os::close_memory;

/// Overwrites some bytes of the argument with this number, both for `ps` and for [`std::env::args`].
pub fn mask_argument(number: usize, bytes: Range<usize>) {
    let mut at = os::first_argument();
    for (index, argument) in std::env::args_os().enumerate().take(number + 1) {
        // SAFETY: the system lays the arguments out one after another, and each is checked before the next is read.
        #[allow(unsafe_code)]
        unsafe {
            if at.is_null() || CStr::from_ptr(at).to_bytes() != argument.as_encoded_bytes() {
                return;
            }
            if index == number {
                mask(at, bytes.clone());
            }
            at = at.add(argument.len() + 1);
        }
    }
}

/// Overwrites a variable's value where the system put it, since removing the variable would leave that in place.
/// Call it while no other thread reads the variable.
pub fn mask_variable(name: &std::ffi::OsStr) {
    let Ok(name) = CString::new(name.as_encoded_bytes()) else { return };
    // SAFETY: `getenv` gives null or a string of the environment, which this process may write.
    #[allow(unsafe_code)]
    unsafe {
        let value = libc::getenv(name.as_ptr());
        if !value.is_null() {
            mask(value, 0..usize::MAX);
        }
    }
}

/// `text` must be a C string that can be written.
#[allow(unsafe_code)]
unsafe fn mask(text: *mut c_char, bytes: Range<usize>) {
    // SAFETY: only bytes before the string's end are written.
    unsafe {
        let end = bytes.end.min(libc::strlen(text));
        let start = bytes.start.min(end);
        text.add(start).write_bytes(MASK, end - start);
    }
}

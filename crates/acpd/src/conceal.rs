//! Takes a token that was given by flag or variable out of what `ps` and `/proc` show.

use acpd_process::conceal::{MASK, close_memory, mask_argument, mask_variable};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

const FLAG: &str = "--token";
const JOINED_FLAG: &str = "--token=";
const VARIABLES: [&str; 2] = ["ACPD_TOKEN", "QWEN_SERVER_TOKEN"];
/// A shorter token may equal another variable's value by chance.
const DISTINCT_BYTES: usize = 16;

/// Masks each token in place, so the settings keep their order of precedence. Gives the variables as they were.
pub fn mask_tokens() -> Vec<(OsString, OsString)> {
    let arguments = Vec::from_iter(std::env::args_os());
    let mut tokens = Vec::from_iter(VARIABLES.iter().filter_map(std::env::var_os).map(OsString::into_encoded_bytes));
    for (number, start) in places(&arguments) {
        tokens.push(arguments[number].as_encoded_bytes()[start..].into());
        mask_argument(number, start..arguments[number].len());
    }
    // As in `--token "$SECRET"`, the token may have come from a variable of any name.
    let is_token = |value: &[u8]| value.len() >= DISTINCT_BYTES && tokens.iter().any(|token| token == value);
    let is_secret = |(name, value): &(OsString, OsString)| {
        let is_blank = value.as_encoded_bytes().trim_ascii().is_empty();
        !is_blank && (VARIABLES.iter().any(|known| name == known) || is_token(value.as_encoded_bytes()))
    };
    let variables = Vec::from_iter(std::env::vars_os().filter(is_secret));
    variables.iter().for_each(|(name, _)| mask_variable(name));
    variables
}

/// For a command whose arguments are parsed. It reads its variables later, so those stay, out of others' reach.
pub fn hide_commands_token() {
    let places = places(&Vec::from_iter(std::env::args_os()));
    if !places.is_empty() || VARIABLES.iter().any(|name| std::env::var_os(name).is_some()) {
        close_memory();
    }
    places.into_iter().for_each(|(number, start)| mask_argument(number, start..usize::MAX));
}

/// Masks each token in a copy of the arguments.
pub fn mask_copy(arguments: &mut [OsString]) {
    for (number, start) in places(arguments) {
        let mut bytes = std::mem::take(&mut arguments[number]).into_vec();
        bytes[start..].fill(MASK);
        arguments[number] = OsString::from_vec(bytes);
    }
}

/// The number of each argument that ends in a token, and the byte at which that starts.
fn places(arguments: &[OsString]) -> Vec<(usize, usize)> {
    let pairs = (1..).zip(arguments.iter().zip(arguments.iter().skip(1)));
    let place = |(number, (before, argument)): (usize, (&OsString, &OsString))| {
        let is_joined = argument.as_encoded_bytes().starts_with(JOINED_FLAG.as_bytes());
        is_joined.then_some((number, JOINED_FLAG.len())).or((before == FLAG).then_some((number, 0)))
    };
    pairs.take_while(|(_, (_, argument))| *argument != "--").filter_map(place).collect()
}

/// Whether this is what masking has left of a token.
pub fn is_masked(token: &str) -> bool {
    !token.is_empty() && token.bytes().all(|byte| byte == MASK)
}

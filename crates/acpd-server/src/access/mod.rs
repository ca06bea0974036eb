//! Decides who gets in: the size of the request's head, Host, Origin, and then the token.

mod body;
mod brake;
mod confined;
mod gate;
mod grant;
mod head;
mod hosts;
mod origins;
mod place;
mod problem;
mod revocation;

pub(crate) use body::{read_body, read_small_body};
pub(crate) use gate::{Gate, SIGN_IN_PATH};
pub(crate) use grant::{Grant, Keys};
pub(crate) use head::MAX_HEAD_BYTES;
pub use problem::INSIDER_REFUSAL;
pub(crate) use problem::{Code, Problem};

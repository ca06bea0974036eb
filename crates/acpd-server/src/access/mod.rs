//! Decides who gets in: the size of the request's head, Host, Origin, and then the token.

mod body;
mod brake;
mod confined;
mod door;
mod gate;
mod grant;
mod head;
mod hosts;
mod origins;
mod place;
mod problem;
mod revocation;

pub(crate) use body::read_body;
pub use body::{read_json, read_small_body};
pub use door::Door;
pub(crate) use door::{DaemonDoor, Tunnelled};
pub use gate::{Gate, SIGN_IN_PATH};
pub(crate) use grant::{Grant, Keys};
pub(crate) use head::MAX_HEAD_BYTES;
pub use place::Place;
pub(crate) use problem::Code;
pub use problem::{INSIDER_REFUSAL, Problem};

//! One session. A handle takes a caller's commands, the driver runs them through the machine's rules and stores the
//! result, and readers follow the log.

pub(crate) mod driver;
mod handle;
pub(crate) mod machine;
pub(crate) mod options;
pub(crate) mod params;

pub use driver::ListChange;
pub use handle::{Reader, Session, forwarding_needs};
pub use machine::{Admission, Amendment, Cancel, Choose, Counted, NewPrompt, Steers, View};
pub use options::{Choice, Offer, Options, with_boolean_options};

pub(crate) use handle::check_forwarded;

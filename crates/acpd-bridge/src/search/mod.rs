//! The search of what was said. Its index is made from folded history, and can be thrown away. It knows nothing of
//! rights or of loading sessions: the directory feeds it and asks it. `docs/search.md` says what it finds.

mod block;
mod find;
mod index;
mod passages;
mod query;
mod queue;
mod snippet;
mod words;

pub use find::{Matches, Scope};
pub use index::{Fault, Index, Update};
pub use passages::Progress;
pub use query::Query;
pub use queue::{Due, Queue, Stamp};

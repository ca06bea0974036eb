//! Clears away the files of sandboxes that no session has.

use super::Directory;
use std::collections::HashSet;

impl Directory {
    /// It goes on in the background, since the agent must stop first. The next start does what is left.
    pub(super) fn end_sandbox(&self, id: String) {
        let (pool, closing) = (self.resources.pool.clone(), self.resources.authority.closing.clone());
        self.resources
            .tasks
            .spawn(async move { closing.run_until_cancelled(pool.end_sandbox(&id)).await.unwrap_or(()) });
    }

    /// Call it before any session is made.
    pub async fn find_unused_sandboxes(&self) -> Vec<String> {
        let pool = &self.resources.pool;
        let stored = std::fs::read_dir(&pool.sandboxes.root).into_iter().flatten().flatten();
        let mut unused = Vec::from_iter(stored.filter_map(|entry| entry.file_name().into_string().ok()));
        if !unused.is_empty() {
            let Ok(used) = self.resources.store.catalog.sandboxes().await else { return Vec::new() };
            let running = pool.instances().into_iter().filter_map(|instance| Some(instance.key().sandbox?.id));
            let used: HashSet<_> = used.into_iter().chain(running).collect();
            unused.retain(|id| !used.contains(id));
        }
        unused
    }
}

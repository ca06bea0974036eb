//! Glob patterns, as searches and rules read them.

use globset::{GlobBuilder, GlobMatcher, GlobSet};

/// Whether this name in a pattern is more than its own text.
pub fn has_wildcard(name: &str) -> bool {
    name.contains(['*', '?', '[', '{', '\\'])
}

/// With `within_names`, only `**` crosses a `/`. The error says what is wrong with the pattern.
pub fn compile(pattern: &str, within_names: bool) -> Result<GlobMatcher, String> {
    let glob = GlobBuilder::new(pattern).literal_separator(within_names).empty_alternates(within_names).build();
    let glob = glob.map_err(|error| error.kind().to_string())?;
    // `compile_matcher` panics on such a pattern, where a set gives an error.
    GlobSet::new([&glob]).map_err(|_| "it is too long or nested too deeply")?;
    Ok(glob.compile_matcher())
}

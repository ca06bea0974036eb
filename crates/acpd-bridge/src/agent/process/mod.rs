//! Agents as child processes, plain or under a keeper.

//! What is queried: the session list, tokens, workspaces and the audit trail.

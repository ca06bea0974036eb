//! Puts any ACP coding agent on the network.

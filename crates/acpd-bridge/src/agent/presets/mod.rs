//! What acpd knows of each well-known agent.

//! The directories that sessions work in, and what acpd does in them for agents and clients.

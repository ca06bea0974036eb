//! A client of acpd that reconnects and resumes without losing or doubling anything.

//! The scripted agent, the test daemon and the end-to-end tests of acpd.

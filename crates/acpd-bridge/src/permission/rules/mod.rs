//! The operator's standing answers to permission requests.

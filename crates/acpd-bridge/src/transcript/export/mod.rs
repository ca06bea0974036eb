//! A history as a document.

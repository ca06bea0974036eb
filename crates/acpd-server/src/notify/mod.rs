//! Tells people who are not watching that a session needs them.

use crate::App;

pub(crate) fn start(_app: &App) {}

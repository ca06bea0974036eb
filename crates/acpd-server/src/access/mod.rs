//! Decides who gets in: Host, then Origin, then the token.

mod body;
mod grant;
mod problem;

#[allow(unused_imports)]
pub(crate) use {body::read_body, grant::Grant, problem::Problem};

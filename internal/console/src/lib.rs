//! The web console and the HTTP API. Pages only read; their forms call the API.
//!
//! It serves the `postrider` command, and is free to change in any release.

#![doc(hidden)]
#![allow(missing_docs, reason = "doc comments here become the API's document")]
#![allow(missing_debug_implementations, reason = "secrets must stay out of logs")]

mod access;
mod api;
mod assets;
mod database;
mod failure;
mod guard;
mod hosts;
mod options;
mod pages;
mod request;
mod server;
mod snapshot;
mod state;

pub use access::Users;
pub use hosts::Hosts;
pub use options::Options;
pub use server::serve;

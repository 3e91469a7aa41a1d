//! The core of tokguard: how many tokens an LLM request is, and whether it fits.

pub mod error;
pub mod family;
pub mod guard;
pub mod media;
pub mod models;
pub mod text;
pub mod usage;

#[cfg(feature = "python")]
mod python;

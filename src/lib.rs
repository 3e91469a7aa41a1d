//! The core of tokguard: how many tokens an LLM request is, and whether it fits.

pub mod api;
pub mod bills;
pub mod error;
pub mod estimate;
pub mod family;
pub mod guard;
pub mod media;
pub mod method;
pub mod models;
mod once;
mod scratch;
mod simd;
pub mod source;
pub mod target;
pub mod text;
pub mod usage;
pub mod wire;

#[cfg(feature = "python")]
mod python;

//! The core of tokguard: how many tokens an LLM request is, and whether it fits.
//!
//! ```
//! let body = br#"{"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}"#;
//! let verdict = tokguard::check(body, None)?;
//! assert!(verdict.fits && verdict.tokens < 20);
//! # Ok::<(), tokguard::Error>(())
//! ```
//!
//! The product is the Python package, and the rest of this crate is private to it.

// Much of the crate is reached only through the Python binding.
#![cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]

#[cfg(not(target_pointer_width = "64"))]
compile_error!(
    "tokguard needs a 64-bit target: a tape keeps tags in the low three bits of an object's address"
);

mod conversation;
mod count;
mod display;
mod error;
mod estimate;
mod file;
mod gateway;
mod huge_pages;
mod input;
mod models;
mod once;
mod outline;
mod prefixes;
#[cfg(feature = "python")]
mod python;
mod scratch;
mod shapes;
mod simd;
mod thousands;
mod trim;
mod window;

pub use error::{Error, ErrorKind};

/// The size of a request, and how it fits its model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// Whether the request fits, with room left for the reply.
    pub fits: bool,
    /// The best figure for the input bill.
    pub tokens: u64,
    /// That figure with its margin, which the verdict goes by.
    pub upper: u64,
    /// How many more input tokens would fit; negative when over.
    pub headroom: i64,
}

/// Checks a request body, as JSON in any supported shape. `model` overrides the body's own.
pub fn check(body: &[u8], model: Option<&str>) -> Result<Verdict, Error> {
    let json = input::Json::parse(body)?;
    let tree = json.tree();
    let request = estimate::Request::new(tree.root(), model.map(Into::into), None, None)?;
    let (counted, fit) = request.check(count::Method::Auto, None, None)?;
    Ok(Verdict {
        fits: fit.fits(),
        tokens: counted.estimate.totals.tokens(),
        upper: counted.estimate.totals.upper,
        headroom: fit.headroom,
    })
}

/// What the fuzzers and `tests/media` reach into. None of it is stable.
#[doc(hidden)]
pub mod internal {
    pub use crate::count::ModelSpec;
    pub use crate::count::{Method, Totals, media};
    pub use crate::error::Result;
    pub use crate::estimate::{Options, Request};
    pub use crate::gateway::reply::{Scanner, Usage, read_http_overflow};
    pub use crate::gateway::{assessment, dialect, learnt};
    pub use crate::input::{Json, Kind, Number, Text, Value, compact};
    pub use crate::prefixes::Bills;
    pub use crate::shapes::Api;
    pub use crate::trim::{Steps, Trimmer, Wishes};
}

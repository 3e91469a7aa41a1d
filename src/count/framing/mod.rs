//! What a family of models adds around a request's own text.
//!
//! A model's family says how tools and data are written into the prompt. [`estimator`] turns a
//! request's parts into amounts of each [`Feature`], and [`accumulator`] prices them with weights
//! that `tools/framing` fits to real bills.

mod accumulator;
mod allowance;
mod data;
mod estimator;
mod feature;
mod itemised;
mod reasoning;
mod schema;
mod setup;
mod templates;
mod turns;
mod weights;

pub use data::Notation;
pub use estimator::{FramingEstimator, State};
pub use feature::{Amounts, Feature};
pub use itemised::{Itemised, Itemiser};
pub use reasoning::{Ciphertext, KeepsReasoning, ciphertexts};
pub use schema::Style;
pub use weights::Weights;

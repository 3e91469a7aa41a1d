//! What a call costs, and the most that it can cost.
//!
//! ```text
//! published, loaded and registered prices -> catalog -> PriceList -> Rates -> Dollars
//! ```

mod catalog;
#[rustfmt::skip]
mod facts;
mod list;
mod rates;
mod surcharges;

pub use catalog::{Catalog, Cost, Found, Published, Query, Requested, has_registered, register};
pub use list::{Price, PriceList};
pub use rates::{Dollars, Rate};
pub use surcharges::Surcharges;

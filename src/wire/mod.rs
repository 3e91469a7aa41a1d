//! The wire formula: a quarter of the bytes of compact JSON.

mod json;

pub use json::{Length, Output, literal, number, utf8_len, write, write_members, write_sorted};

pub const MARGIN_NUM: u64 = 5;
pub const MARGIN_DEN: u64 = 4;

#[inline]
pub fn tokens(bytes: u64) -> u64 {
    bytes.div_ceil(4)
}

#[inline]
pub fn with_margin(tokens: u64) -> u64 {
    (tokens * MARGIN_NUM).div_ceil(MARGIN_DEN)
}

/// `21,904`
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `~21,904 tok`
pub fn approximate(tokens: u64) -> String {
    format!("~{} tok", grouped(tokens))
}

//! Raw bodies that begin as an earlier one did, as each call of a conversation does.
//!
//! A hash shows that the start is the same. Its values are then not parsed again ([`prefix`]), and
//! its messages are not counted again ([`checkpoint`]). Both keep only hashes, offsets and sums,
//! and give the answer that reading the whole body would.

mod checkpoint;
mod prefix;
mod recent;
#[cfg(test)]
mod tests;

pub use checkpoint::Resuming;
pub use prefix::parse;

/// The start of an item in a body's longest list.
#[derive(Clone, Copy)]
struct ResumePoint {
    /// The item's position in the tree.
    position: usize,
    /// Of the body up to the item.
    hash: u128,
}

/// Where a body can be taken up, now and the next time.
#[derive(Clone, Copy)]
pub struct ResumePoints {
    /// The position of the list.
    list: usize,
    /// The end of what an earlier body had too.
    known: Option<ResumePoint>,
    /// The end of what the next body is likely to have too.
    next: ResumePoint,
}

//! The size of any run of messages, in constant time.

use std::ops::Range;

use super::Trimmer;
use super::clear::Clearing;
use super::rounds::Rounds;
use crate::outline::BlockKind;

pub struct Sums {
    /// The tools, the system prompt and all else that is not in a message.
    pub fixed: i64,
    pinned: Vec<Sum>,
    droppable: Vec<Sum>,
    /// For each message, what its results cost and what clearing them saves.
    results: Vec<Sum>,
}

/// Of the messages before an index.
#[derive(Clone, Copy, Default)]
struct Sum {
    lasting: i64,
    current_turn: i64,
    clearable: i64,
}

/// What a message's size depends on.
#[derive(Clone, Copy)]
pub struct View {
    /// The messages before this one are cleared.
    pub cleared: usize,
    /// Those before this one have lost the reasoning that lasts only for a turn.
    pub turn: usize,
}

impl Sums {
    /// `sizes` has each block's lasting size once results are shortened.
    pub fn new(trimmer: &Trimmer, rounds: &Rounds, sizes: &[i64], clearings: &[Clearing]) -> Self {
        let outline = trimmer.outline;
        let mut clearable = vec![0; sizes.len()];
        for clearing in clearings {
            let block = &outline.blocks[clearing.block];
            let shortened_by = block.lasting.upper - sizes[clearing.block];
            clearable[clearing.block] = clearing.edit.saved.upper - shortened_by;
        }
        let mut sums = Sums {
            fixed: sizes.iter().sum(),
            pinned: vec![Sum::default()],
            droppable: vec![Sum::default()],
            results: Vec::with_capacity(outline.messages.len()),
        };
        for (index, message) in outline.messages.iter().enumerate() {
            let (mut pinned, mut droppable) = (sums.pinned[index], sums.droppable[index]);
            let mut results = Sum::default();
            for block in message.blocks.clone() {
                let add_to = |sum: &mut Sum| {
                    sum.lasting += sizes[block];
                    sum.current_turn += outline.blocks[block].current_turn.upper;
                    sum.clearable += clearable[block];
                };
                add_to(if rounds.pinned[index] {
                    &mut pinned
                } else {
                    &mut droppable
                });
                if outline.blocks[block].kind == BlockKind::Result {
                    add_to(&mut results);
                }
                sums.fixed -= sizes[block];
            }
            sums.pinned.push(pinned);
            sums.droppable.push(droppable);
            sums.results.push(results);
        }
        sums
    }

    pub fn pinned(&self, messages: Range<usize>, view: View) -> i64 {
        size(&self.pinned, messages, view)
    }

    pub fn droppable(&self, messages: Range<usize>, view: View) -> i64 {
        size(&self.droppable, messages, view)
    }

    pub fn results(&self, message: usize, view: View) -> i64 {
        let results = self.results[message];
        results.lasting
            - if message < view.cleared {
                results.clearable
            } else {
                0
            }
    }
}

fn size(sums: &[Sum], Range { start, end }: Range<usize>, view: View) -> i64 {
    let at = |index: usize| sums[index.clamp(start, end)];
    (sums[end].lasting - sums[start].lasting)
        + (sums[end].current_turn - at(view.turn).current_turn)
        - (at(view.cleared).clearable - sums[start].clearable)
}

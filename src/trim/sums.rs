//! The size of any run of messages, in constant time.

use std::ops::{Add, AddAssign, Range, Sub};

use super::clear::{Clearing, Target};
use super::rounds::Rounds;
use super::shorten::Sizes;
use super::{Trimmer, reasoning};
use crate::input::Value;
use crate::outline::{Block, BlockKind, MessageKind};

/// What a provider limits. `tokens` is an `upper`, and `bytes` are those of files.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub tokens: i64,
    pub bytes: i64,
    pub images: i64,
}

pub struct Sums {
    /// The tools, the system prompt and all else that is not in a message.
    pub fixed: Size,
    pinned: Vec<Sum>,
    droppable: Vec<Sum>,
    /// The totals of the results alone, in the messages that can be dropped.
    results: Vec<Sum>,
}

/// The running totals of the messages before an index.
#[derive(Clone, Copy, Default)]
struct Sum {
    lasting: Size,
    /// What clearing saves, after shortening.
    clearable: Size,
    shortenable: i64,
    /// Reasoning that lasts only for its turn.
    current_turn: i64,
    /// The parts of `lasting` and of `current_turn` that are reasoning which may go.
    lasting_reasoning: i64,
    current_reasoning: i64,
    /// The number of messages, not counting those that belong to no turn, such as system messages.
    spoken: i64,
}

/// How far each kind of edit has reached, which decides each message's size. Each field is the
/// index of the first message that it does not affect.
#[derive(Clone, Copy, Default)]
pub struct View {
    pub cleared: usize,
    pub shortened: usize,
    pub without_reasoning: usize,
    /// Before this message, the provider itself drops the reasoning that lasts only for a turn.
    pub turn: usize,
}

impl Sums {
    /// `reasoning` has, for each message, the values in it that are reasoning which may go.
    pub fn new(
        trimmer: &Trimmer,
        rounds: &Rounds,
        sizes: &Sizes,
        clearings: &[Option<Clearing>],
        reasoning: &[Vec<Value>],
    ) -> Self {
        let outline = trimmer.outline;
        let size_of = |index: usize| Size::of(&outline.blocks[index], sizes.recent[index]);
        let from_zero = || {
            let mut sums = Vec::with_capacity(outline.messages.len() + 1);
            sums.push(Sum::default());
            sums
        };
        let mut sums = Sums {
            fixed: (0..outline.blocks.len())
                .map(size_of)
                .fold(Size::default(), Size::add),
            pinned: from_zero(),
            droppable: from_zero(),
            results: from_zero(),
        };
        for (number, message) in outline.messages.iter().enumerate() {
            let (mut pinned, mut droppable) = (sums.pinned[number], sums.droppable[number]);
            let mut results = sums.results[number];
            let own = if rounds.pinned[number] {
                &mut pinned
            } else {
                &mut droppable
            };
            own.spoken += i64::from(message.kind != MessageKind::Standing);
            for (index, block) in message.blocks.clone().zip(outline.blocks_of(message)) {
                let old = sizes.old[index].min(sizes.recent[index]);
                let clearable = clearings[index]
                    .as_ref()
                    .map_or(Size::default(), |clearing| {
                        let tokens = clearing.saved.upper - (block.lasting.upper - old);
                        match clearing.target {
                            Target::Result | Target::Attachment => Size::of(block, tokens),
                            _ => Size::tokens(tokens),
                        }
                    });
                let add_to = |sum: &mut Sum| {
                    sum.lasting += size_of(index);
                    sum.clearable += clearable;
                    sum.shortenable += sizes.recent[index] - old;
                    sum.current_turn += block.current_turn.upper;
                };
                add_to(own);
                if reasoning::is_within(&reasoning[number], block.place) {
                    own.lasting_reasoning += block.lasting.upper;
                    own.current_reasoning += block.current_turn.upper;
                }
                if block.kind == BlockKind::Result && !rounds.pinned[number] {
                    add_to(&mut results);
                }
                sums.fixed = sums.fixed - size_of(index);
            }
            sums.pinned.push(pinned);
            sums.droppable.push(droppable);
            sums.results.push(results);
        }
        sums
    }

    pub fn pinned(&self, messages: Range<usize>, view: View) -> Size {
        size(&self.pinned, messages, view)
    }

    pub fn droppable(&self, messages: Range<usize>, view: View) -> Size {
        size(&self.droppable, messages, view)
    }

    /// A message that can be dropped, less its results.
    pub fn words(&self, message: usize, view: View) -> Size {
        self.droppable(message..message + 1, view) - size(&self.results, message..message + 1, view)
    }

    /// How many of the messages are pinned, and part of a turn.
    pub fn pinned_count(&self, messages: Range<usize>) -> i64 {
        self.pinned[messages.end].spoken - self.pinned[messages.start].spoken
    }
}

fn size(sums: &[Sum], Range { start, end }: Range<usize>, view: View) -> Size {
    let at = |index: usize| &sums[index.clamp(start, end)];
    let (first, last, turn) = (&sums[start], &sums[end], at(view.turn));
    let tokens = (last.current_turn - turn.current_turn)
        - (at(view.shortened).shortenable - first.shortenable)
        - (at(view.without_reasoning).lasting_reasoning - first.lasting_reasoning)
        - (at(view.without_reasoning.max(view.turn)).current_reasoning - turn.current_reasoning);
    (last.lasting - first.lasting) - (at(view.cleared).clearable - first.clearable)
        + Size::tokens(tokens)
}

impl Size {
    pub fn tokens(tokens: i64) -> Self {
        Size {
            tokens,
            ..Size::default()
        }
    }

    /// `tokens`, and the files in `block`.
    pub fn of(block: &Block, tokens: i64) -> Self {
        Size {
            tokens,
            bytes: block.files.bytes as i64,
            images: block.files.images as i64,
        }
    }
}

impl Add for Size {
    type Output = Size;

    fn add(self, other: Size) -> Size {
        Size {
            tokens: self.tokens + other.tokens,
            bytes: self.bytes + other.bytes,
            images: self.images + other.images,
        }
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Size) {
        *self = *self + other;
    }
}

impl Sub for Size {
    type Output = Size;

    fn sub(self, other: Size) -> Size {
        Size {
            tokens: self.tokens - other.tokens,
            bytes: self.bytes - other.bytes,
            images: self.images - other.images,
        }
    }
}

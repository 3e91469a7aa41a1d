//! Where a history may be cut, and what must stay wherever it is cut.
//!
//! A round is a reply with its reasoning, its calls, their results and the user's message after
//! them. Whichever rounds go, a reply then follows a user's message or a result, as it did before.

use std::ops::Range;

use super::Trimmer;
use crate::outline::{BlockKind, Message, MessageKind, Outline};
use crate::shapes::ReplyForm;

/// A message is short if it takes one part in this many of the room.
const SHORT_SHARE: i64 = 16;

pub struct Rounds {
    /// In order. Messages before the first belong to none.
    pub all: Vec<Round>,
    /// For each message, whether it is never dropped.
    pub pinned: Vec<bool>,
}

pub struct Round {
    pub messages: Range<usize>,
    /// It has no reasoning of its own, and goes on from that of this earlier round in its turn.
    pub reasoned_in: Option<usize>,
    pub has_calls: bool,
}

impl Rounds {
    pub fn new(trimmer: &Trimmer) -> Self {
        let messages = &trimmer.outline.messages;
        let task = trimmer.task();
        let mut rounds = Rounds {
            all: split(trimmer),
            pinned: vec![false; messages.len()],
        };
        let mut has_replied = false;
        for (index, message) in messages.iter().enumerate() {
            has_replied |= message.kind == MessageKind::Reply;
            rounds.pinned[index] = match message.kind {
                MessageKind::Standing => true,
                // A result ahead of every reply answers a call that the provider has stored.
                MessageKind::Result if !has_replied => true,
                _ => Some(index) == task || message.compacts || trimmer.is_kept(index),
            };
        }
        // Backwards, since a round pins the earlier one that has its reasoning.
        for round in rounds.all.iter().rev() {
            let is_paired = |index: usize| {
                matches!(
                    messages[index].kind,
                    MessageKind::Reply | MessageKind::Result
                )
            };
            if round
                .messages
                .clone()
                .any(|index| rounds.pinned[index] && is_paired(index))
            {
                // The user's next message stays too if it is short, so that roles still alternate.
                for index in round.messages.clone() {
                    let size = trimmer.outline.cost_of(&messages[index]).upper;
                    rounds.pinned[index] |= is_paired(index) || size <= trimmer.room / SHORT_SHARE;
                }
                if let Some(earlier) = round.reasoned_in {
                    rounds.pinned[rounds.all[earlier].messages.start] = true;
                }
            }
        }
        rounds
    }

    /// The index of the round that holds a message, if one does.
    pub fn holding(&self, message: usize) -> Option<usize> {
        self.all
            .partition_point(|round| round.messages.start <= message)
            .checked_sub(1)
    }
}

fn split(trimmer: &Trimmer) -> Vec<Round> {
    let outline = trimmer.outline;
    let can_begin = parts_no_pair(outline);
    let mut starts = Vec::new();
    let mut before = MessageKind::Standing;
    for (index, message) in outline.messages.iter().enumerate() {
        let begins = match (before, message.kind) {
            (_, MessageKind::Standing) => continue,
            (MessageKind::User, MessageKind::User) => true,
            (MessageKind::Reply, _) => false,
            (_, kind) => kind == MessageKind::Reply,
        };
        if begins && can_begin[index] {
            starts.push(index);
        }
        before = message.kind;
    }
    starts.push(outline.messages.len());

    let mut rounds = Vec::with_capacity(starts.len());
    let mut reasoned_in = None;
    for pair in starts.windows(2) {
        let messages = &outline.messages[pair[0]..pair[1]];
        let any = |test: &dyn Fn(&Message) -> bool| messages.iter().any(test);
        let reasons = any(&|message| outline.holds(message, BlockKind::Reasoning));
        let has_calls = any(&|message| message.kind == MessageKind::Result);
        let round = |messages| Round {
            messages,
            reasoned_in: reasoned_in.filter(|_| !reasons),
            has_calls,
        };
        // A text-only agent adds reply after reply, and each is a round.
        let mut start = pair[0];
        if !(reasons || has_calls || trimmer.history.reply_form == ReplyForm::Chunks) {
            for index in (start + 1..pair[1]).filter(|&index| can_begin[index]) {
                if outline.messages[index].kind == MessageKind::Reply {
                    rounds.push(round(std::mem::replace(&mut start, index)..index));
                }
            }
        }
        rounds.push(round(start..pair[1]));
        if any(&|message| message.kind == MessageKind::User) {
            reasoned_in = None;
        } else if reasons {
            reasoned_in = Some(rounds.len() - 1);
        }
    }
    rounds
}

/// For each message, whether nothing from it on answers a call made before it.
fn parts_no_pair(outline: &Outline) -> Vec<bool> {
    let mut earliest_call = usize::MAX;
    let mut free = vec![false; outline.messages.len()];
    for (index, message) in outline.messages.iter().enumerate().rev() {
        let calls = outline
            .blocks_of(message)
            .iter()
            .filter_map(|block| block.answers);
        earliest_call = calls.fold(earliest_call, usize::min);
        free[index] = earliest_call >= index;
    }
    free
}

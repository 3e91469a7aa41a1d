//! Where a history may be cut, and what must stay wherever it is cut.
//!
//! A round is a reply with its reasoning, its calls, their results and the user's message after
//! them. A turn is a user's message and all the rounds that answer it.

use std::ops::Range;

use super::Trimmer;
use crate::outline::{BlockKind, Message, MessageKind, Outline};
use crate::shapes::ReplyForm;

/// A message is short if it takes at most `1 / SHORT_SHARE` of the room.
const SHORT_SHARE: i64 = 16;
/// The replies on either side of the user's messages that the caller keeps may take up to
/// `1 / BESIDE_KEPT_SHARE` of the room.
const BESIDE_KEPT_SHARE: i64 = 6;

pub struct Rounds {
    /// In order. Messages before the first belong to none.
    pub all: Vec<Round>,
    /// For each message, whether it is never dropped.
    pub pinned: Vec<bool>,
}

pub struct Round {
    pub messages: Range<usize>,
    /// If this round has no reasoning, the latest round of the same turn that has some.
    pub reasoned_in: Option<usize>,
    pub has_calls: bool,
}

impl Rounds {
    pub fn new(trimmer: &Trimmer) -> Self {
        let messages = &trimmer.outline.messages;
        let task = trimmer.task;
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
        if let Some(task) = task {
            rounds.pin_rest_of_task(trimmer, task);
        }
        if trimmer.must_alternate {
            rounds.pin_beside_kept_questions(trimmer);
        }
        let surroundings = surroundings(trimmer);
        let is_short = |&index: &usize| {
            trimmer.outline.cost_of(&messages[index]).upper <= trimmer.room / SHORT_SHARE
        };
        let is_paired = |&index: &usize| {
            matches!(
                messages[index].kind,
                MessageKind::Reply | MessageKind::Result
            )
        };
        // Backwards, since a round pins the earlier one that has its reasoning.
        for round in rounds.all.iter().rev() {
            let paired = round.messages.clone().filter(is_paired);
            if !paired.clone().any(|index| rounds.pinned[index]) {
                continue;
            }
            let Surroundings { question, answer } = surroundings[round.messages.start];
            // Some templates refuse a user's message straight after a result.
            let answer = answer.filter(|_| trimmer.must_alternate && round.has_calls);
            let reasoning = round
                .reasoned_in
                .map(|earlier| rounds.all[earlier].messages.start);
            let context = question.into_iter().chain(answer).filter(is_short);
            for index in paired.chain(context).chain(reasoning) {
                rounds.pinned[index] = true;
            }
        }
        rounds
    }

    /// Coding agents open with messages about the environment, and state the task in the last one
    /// before the first reply.
    fn pin_rest_of_task(&mut self, trimmer: &Trimmer, task: usize) {
        let messages = &trimmer.outline.messages;
        let end = (task..messages.len()).find(|&index| !trimmer.is_question(index));
        if let Some(reply) = end.filter(|&index| messages[index].kind == MessageKind::Reply) {
            let size = trimmer.outline.cost_of(&messages[reply - 1]).upper;
            self.pinned[reply - 1] |= size <= trimmer.room / SHORT_SHARE;
        }
    }

    /// Where roles must alternate, a user's message that the caller keeps can stay untouched only if
    /// the replies on both sides of it stay too. They are pinned as long as they take little room.
    /// Otherwise the message is joined to the user's messages that it then meets.
    fn pin_beside_kept_questions(&mut self, trimmer: &Trimmer) {
        let messages = &trimmer.outline.messages;
        let mut left = trimmer.room / BESIDE_KEPT_SHARE;
        let kept = (0..messages.len()).filter(|&at| trimmer.is_kept(at) && trimmer.is_question(at));
        for index in kept.flat_map(|at| [at.saturating_sub(1), at + 1]) {
            let reply = messages
                .get(index)
                .filter(|each| each.kind == MessageKind::Reply);
            let size = reply.map(|reply| trimmer.outline.cost_of(reply).upper);
            if let Some(size) = size.filter(|&size| size <= left && !self.pinned[index]) {
                left -= size;
                self.pinned[index] = true;
            }
        }
    }

    /// The index of the round that holds a message, if one does.
    pub fn holding(&self, message: usize) -> Option<usize> {
        self.all
            .partition_point(|round| round.messages.start <= message)
            .checked_sub(1)
    }
}

/// The two ends of the turn that a message is in.
#[derive(Clone, Copy, Default)]
struct Surroundings {
    question: Option<usize>,
    /// The reply that ends the turn, if it is only text.
    answer: Option<usize>,
}

fn surroundings(trimmer: &Trimmer) -> Vec<Surroundings> {
    let (outline, count) = (trimmer.outline, trimmer.outline.messages.len());
    let mut found = vec![Surroundings::default(); count];
    let mut question = None;
    for (index, each) in found.iter_mut().enumerate() {
        each.question = question;
        if trimmer.is_question(index) {
            question = Some(index);
        }
    }
    let mut answer = None;
    for index in (1..count).rev() {
        if trimmer.is_question(index) {
            let before = &outline.messages[index - 1];
            let is_text =
                before.kind == MessageKind::Reply && !outline.holds(before, BlockKind::Call);
            answer = is_text.then_some(index - 1);
        }
        found[index].answer = answer;
    }
    found
}

fn split(trimmer: &Trimmer) -> Vec<Round> {
    let outline = trimmer.outline;
    let can_begin = clean_cuts(outline);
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
                let [before, message] = [index - 1, index].map(|at| &outline.messages[at]);
                // A tool search that the provider ran may have no id to pair it with what it loaded.
                let is_paired = outline.holds(before, BlockKind::Call)
                    || outline.blocks_of(message).iter().any(|it| it.loads_tools);
                if message.kind == MessageKind::Reply && !is_paired {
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

/// For each message, whether the history can be cut just before it without separating a result from
/// its call.
fn clean_cuts(outline: &Outline) -> Vec<bool> {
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

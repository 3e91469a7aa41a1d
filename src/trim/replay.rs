//! How much to clear and to drop.
//!
//! A provider's cache holds a prefix, so edits that changed on every turn would make every turn a
//! miss. The history is therefore replayed as it grew. Each time that it passed the room, two marks
//! moved forward, far enough to leave space for several more rounds. A longer history replays the
//! same beginning, so the marks stay put until the room is full again, with no state to keep.

use std::ops::Range;

use super::rounds::Rounds;
use super::sums::{Sums, View};
use super::{Trimmer, clear};
use crate::outline::{BlockKind, MessageKind};

/// A move of the marks frees the space that this many recent rounds took, within the shares below.
const ROUNDS_A_MOVE: usize = 9;
/// In percent of the room for messages.
const LEAST_FREED: i64 = 25;
const MOST_FREED_BY_CLEARING: i64 = 50;
const MOST_FREED_BY_DROPPING: i64 = 66;
/// The rest of the round that holds the user's latest words stays with them up to this share.
const MOST_FOR_CONTEXT: i64 = 25;

#[derive(Clone, Copy, Default)]
pub struct Marks {
    /// The messages before this one are cleared.
    pub cleared: usize,
    /// This many rounds are dropped, but for what is pinned or [`Carried`].
    pub dropped: usize,
}

/// The history as it stood when one request was sent: up to the end of a round.
#[derive(Clone, Copy, Default)]
struct Moment {
    rounds: usize,
    messages: usize,
    /// The latest message that is only the user's.
    question: Option<usize>,
    /// The first of the user's messages in a row that end with that one.
    opening: Option<usize>,
    /// The latest message with words from the user, which may stand beside results.
    latest_words: Option<usize>,
    /// The latest message at which the provider dropped earlier reasoning.
    turn: usize,
}

impl Moment {
    fn view(self, cleared: usize) -> View {
        View {
            cleared,
            turn: self.turn,
        }
    }
}

/// What stays of the dropped rounds, because the model cannot go on without it.
#[derive(Default)]
pub struct Carried {
    pub rounds: [Option<usize>; 3],
    /// Messages that stay without the rest of their round, and so without their results.
    pub messages: [Option<usize>; 3],
}

pub struct Outcome {
    pub marks: Marks,
    pub carried: Carried,
    /// Over the room only when the marks can go no further.
    pub size: i64,
    /// The first message of the round that the model has yet to answer.
    pub newest_round: usize,
}

pub struct Replay<'r> {
    trimmer: &'r Trimmer<'r>,
    rounds: &'r Rounds,
    sums: Sums,
    moments: Vec<Moment>,
    /// The last message that an earlier trim cleared, if the history is what that gave with more
    /// added. Such a history no longer shows whether turns were dropped, and to wait until clearing
    /// fails would move the marks on nearly every turn.
    last_cleared: Option<usize>,
}

/// What one replay may do.
#[derive(Clone, Copy)]
struct Policy {
    may_drop: bool,
    /// What a summary adds once anything is dropped.
    summary: i64,
    /// Only what must stay is carried.
    carries_least: bool,
    keeps_results: bool,
}

impl<'r> Replay<'r> {
    pub fn new(trimmer: &'r Trimmer<'r>, rounds: &'r Rounds, sums: Sums) -> Self {
        let outline = trimmer.outline;
        let mut now = Moment::default();
        let mut moments = Vec::with_capacity(rounds.all.len() + 1);
        let starts = rounds.all.iter().map(|round| round.messages.start);
        for (count, end) in starts.chain([outline.messages.len()]).enumerate() {
            for index in now.messages..end {
                let message = &outline.messages[index];
                if message.kind == MessageKind::User {
                    if now.question.is_none_or(|question| question + 1 < index) {
                        now.opening = Some(index);
                    }
                    (now.question, now.latest_words) = (Some(index), Some(index));
                } else if !message.is_from_model
                    && message.kind == MessageKind::Result
                    && outline.holds(message, BlockKind::Text)
                {
                    now.latest_words = Some(index);
                }
                if message.drops_reasoning {
                    now.turn = index;
                }
            }
            (now.rounds, now.messages) = (count, end);
            moments.push(now);
        }
        Replay {
            trimmer,
            rounds,
            sums,
            moments,
            last_cleared: clear::last_cleared(outline),
        }
    }

    /// `summary` is its size. `keeps_results` spares the newest round, though the user has spoken
    /// after it, because it holds results that the model has not read.
    pub fn run(&self, summary: i64, keeps_results: bool) -> Outcome {
        let (end, room) = (self.moments[self.rounds.all.len()], self.trimmer.room);
        let mut policy = Policy {
            may_drop: false,
            summary: 0,
            carries_least: false,
            keeps_results,
        };
        // Nothing is dropped while clearing is enough.
        policy.may_drop = self.trimmer.steps.drop
            && (self.last_cleared.is_some()
                || self.size(end, self.furthest(end, policy), policy) > room);
        let (mut marks, moved) = self.replay(Marks::default(), 0, policy);
        if summary > 0 && policy.may_drop {
            // An app trims once to learn what to summarise, and again with the summary. Going on
            // from the last move makes both drop the same, whenever the summary fits in what is left.
            policy.summary = summary;
            (marks, _) = self.replay(marks, moved, policy);
        }
        if self.size(end, marks, policy) > room {
            marks = self.furthest(end, policy);
            policy.carries_least = self.size(end, marks, policy) > room;
        }
        Outcome {
            marks,
            carried: self.carried(end, marks, policy),
            size: self.size(end, marks, policy),
            newest_round: self.newest_round(end),
        }
    }

    /// The marks at the end, and the index of the last moment at which they moved.
    fn replay(&self, mut marks: Marks, from: usize, policy: Policy) -> (Marks, usize) {
        let (room, mut moved) = (self.trimmer.room, from);
        for (index, &now) in self.moments.iter().enumerate().skip(from) {
            marks.dropped = self.valid_cut(now, marks.dropped);
            // A round that is too large whatever goes is cut down by itself, and costs no history.
            if self.size(now, marks, policy) > room
                && self.size(now, self.furthest(now, policy), policy) <= room
            {
                (marks, moved) = (self.moved(now, marks, policy), index);
            }
        }
        (marks, moved)
    }

    fn moved(&self, now: Moment, mut marks: Marks, policy: Policy) -> Marks {
        let (room, furthest) = (self.trimmer.room, self.furthest(now, policy));
        let size = |cleared, dropped| self.size(now, Marks { cleared, dropped }, policy);
        let goal = self.goal(now);
        let is_nearer = |from: i64, to: i64| from > room || from + to > 2 * goal;

        let all_cleared = |dropped| size(furthest.cleared, dropped);
        if marks.dropped > 0 || self.last_cleared.is_some() || all_cleared(0) > room {
            // The turn under way is cut into only if it must be.
            let asked_in = now.opening.and_then(|opening| self.rounds.holding(opening));
            let turn_begins = asked_in.map_or(0, |round| round + 1);
            while marks.dropped < furthest.dropped {
                let next = self.valid_cut(now, marks.dropped + 1);
                let (from, to) = (all_cleared(marks.dropped), all_cleared(next));
                let reaches_turn =
                    (marks.dropped..=next).contains(&turn_begins) && self.last_cleared.is_none();
                if !is_nearer(from, to) || (reaches_turn && from <= room) {
                    break;
                }
                marks.dropped = next;
            }
        }
        while marks.cleared < furthest.cleared
            && is_nearer(
                size(marks.cleared, marks.dropped),
                size(marks.cleared + 1, marks.dropped),
            )
        {
            marks.cleared += 1;
        }
        marks
    }

    /// The size that a move aims for.
    fn goal(&self, now: Moment) -> i64 {
        let view = now.view(0);
        // Rounds that an earlier trim cleared say nothing of how fast the history grows.
        let whole_from = self
            .last_cleared
            .and_then(|message| self.rounds.holding(message))
            .map_or(0, |round| round + 1);
        let count = now
            .rounds
            .saturating_sub(whole_from)
            .clamp(1, ROUNDS_A_MOVE);
        let first = self.moments[now.rounds.saturating_sub(count)].messages;
        let recent =
            self.sums.droppable(first..now.messages, view) / count as i64 * ROUNDS_A_MOVE as i64;
        let most = if self.trimmer.steps.clear {
            MOST_FREED_BY_CLEARING
        } else {
            MOST_FREED_BY_DROPPING
        };
        let freed = recent
            .min(self.share(now, most))
            .max(self.share(now, LEAST_FREED));
        self.trimmer.room - freed
    }

    /// A percentage of the room that pinned messages, tools and the system prompt leave.
    fn share(&self, now: Moment, percent: i64) -> i64 {
        let view = now.view(0);
        let taken = self.sums.fixed + self.sums.pinned(0..now.messages, view);
        (self.trimmer.room - taken).max(0).saturating_mul(percent) / 100
    }

    fn newest_round(&self, now: Moment) -> usize {
        self.rounds.all[..now.rounds]
            .last()
            .map_or(0, |round| round.messages.start)
    }

    fn furthest(&self, now: Moment, policy: Policy) -> Marks {
        let newest = self.newest_round(now);
        // The newest round may go only when the user has spoken after it.
        let is_spared = policy.keeps_results && now.rounds == self.rounds.all.len();
        let may_go = !is_spared && now.question.is_some_and(|question| question >= newest);
        let rounds = now.rounds.saturating_sub(usize::from(!may_go));
        Marks {
            cleared: if self.trimmer.steps.clear { newest } else { 0 },
            dropped: if policy.may_drop { rounds } else { 0 },
        }
    }

    /// The first number of rounds, from `dropped` on, whose loss leaves a valid history.
    fn valid_cut(&self, now: Moment, dropped: usize) -> usize {
        let lacks_reasoning = |round: usize| {
            let round = &self.rounds.all[round];
            let turn_is_over = now
                .question
                .is_some_and(|question| question > round.messages.start);
            round.has_calls && round.reasoned_in.is_some() && turn_is_over
        };
        if !self.trimmer.history.old_calls_need_reasoning {
            return dropped;
        }
        (dropped..now.rounds)
            .find(|&round| !lacks_reasoning(round))
            .unwrap_or(now.rounds)
    }

    fn carried(&self, now: Moment, marks: Marks, policy: Policy) -> Carried {
        let mut carried = Carried::default();
        let view = now.view(marks.cleared);
        let is_cheap = |messages| {
            !policy.carries_least
                && self.sums.droppable(messages, view) <= self.share(now, MOST_FOR_CONTEXT)
        };
        // A model that reasons once, at the start of its turn, must be shown that round again.
        let first_kept = self.rounds.all[..now.rounds].get(marks.dropped);
        let in_turn = first_kept.filter(|round| {
            now.question
                .is_none_or(|question| question < round.messages.start)
        });
        carried.rounds[2] = in_turn.and_then(|round| round.reasoned_in);

        let question = now.question.filter(|_| now.question != now.latest_words);
        for (slot, message) in [now.latest_words, question].into_iter().enumerate() {
            let round = message.and_then(|message| self.rounds.holding(message));
            let Some((message, round)) = message.zip(round.filter(|&round| round < marks.dropped))
            else {
                continue;
            };
            if self.rounds.pinned[message] || carried.rounds.contains(&Some(round)) {
                continue;
            }
            // To carry the last round that was dropped would be to drop none of it.
            let whole = &self.rounds.all[round];
            let needs_earlier = whole.reasoned_in.is_some()
                && whole.has_calls
                && self.trimmer.history.old_calls_need_reasoning;
            if round + 1 < marks.dropped && !needs_earlier && is_cheap(whole.messages.clone()) {
                carried.rounds[slot] = Some(round);
            } else if Some(message) == now.latest_words || is_cheap(message..message + 1) {
                carried.messages[slot] = Some(message);
            }
        }
        // A question may be followed by a reminder. The reply before it goes sooner than it does.
        let opening = now
            .opening
            .filter(|&opening| Some(opening) != now.question && !self.rounds.pinned[opening]);
        carried.messages[2] = opening.filter(|&opening| {
            self.rounds.holding(opening).is_some_and(|round| {
                let went_last = round + 1 == marks.dropped && !policy.carries_least;
                round < marks.dropped
                    && !carried.rounds.contains(&Some(round))
                    && (went_last || is_cheap(opening..opening + 1))
            })
        });
        carried
    }

    fn size(&self, now: Moment, marks: Marks, policy: Policy) -> i64 {
        let view = now.view(marks.cleared);
        let droppable = |messages: Range<usize>| self.sums.droppable(messages, view);
        let whole =
            self.sums.fixed + self.sums.pinned(0..now.messages, view) + droppable(0..now.messages);
        let Some(last) = marks.dropped.checked_sub(1) else {
            return whole;
        };
        let dropped =
            droppable(self.rounds.all[0].messages.start..self.rounds.all[last].messages.end);
        let carried = self.carried(now, marks, policy);
        let rounds = carried.rounds.into_iter().flatten();
        let messages = carried.messages.into_iter().flatten();
        whole - dropped
            + policy.summary
            + rounds
                .map(|round| droppable(self.rounds.all[round].messages.clone()))
                .sum::<i64>()
            + messages
                .map(|index| droppable(index..index + 1) - self.sums.results(index, view))
                .sum::<i64>()
    }
}

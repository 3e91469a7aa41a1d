//! How far each step goes.
//!
//! A provider's cache holds a prefix, so edits that changed on every turn would make every turn a
//! miss. The history is therefore replayed as it grew. Each time that it outgrows the room, the
//! replay makes a "move": it advances the [`Cuts`] far enough to leave space for several more
//! rounds. A longer history replays the same beginning, so the cuts stay put until the room is full
//! again, with no state to keep.

use std::ops::Range;

use super::Trimmer;
use super::moments::Moment;
use super::reasoning::ReasoningRule;
use super::rounds::Rounds;
use super::sums::{Size, Sums, View};
use crate::outline::MessageKind;

/// This many of the newest rounds are edited only if they would not fit with all else gone.
const RECENT_ROUNDS: usize = 3;
/// If the recent rounds take more than this percentage of the room, one fewer counts as recent.
/// Otherwise so little would be left that the cuts would move on every step.
const MOST_FOR_RECENT_ROUNDS: i64 = 70;
/// Dropping stops, and the dropped rounds come back, once clearing alone has been enough at this
/// many of the latest moments.
const MOMENTS_TO_STOP_DROPPING: usize = 6;
/// How much a move frees: the space that this many rounds take at the recent rate of growth, but at
/// most this percentage of the room for messages. Clearing loses less than dropping does, so it may
/// reach more rounds ahead.
const MOVE_WITH_CLEARING: (usize, i64) = (16, 50);
const MOVE_BY_DROPPING: (usize, i64) = (9, 66);
/// A move frees at least this percentage of the room for messages.
const LEAST_FREED: i64 = 25;
/// A move lets the old rounds keep at least this percentage of the room that the recent rounds leave.
const LEFT_TO_OLD_ROUNDS: i64 = 10;
/// A user's message that only gives context stays if it takes at most `1 / CONTEXT_SHARE` of the
/// room.
const CONTEXT_SHARE: i64 = 8;
/// The `upper` of a gap's mark, with the framing of a message.
const MARK_TOKENS: i64 = 22;

/// How many rounds, from the oldest, each step has reached.
#[derive(Clone, Copy, Default)]
pub struct Cuts {
    /// These have lost their reasoning, and their very large results are shortened.
    thinned: usize,
    cleared: usize,
    /// These are dropped, but for what is pinned or [`Carried`].
    pub dropped: usize,
    /// The first round of the turn that was under way at the last move. `None` before any move.
    turn: Option<usize>,
    /// Whether the instruction of an earlier turn is carried too. It is only if there is room to spare.
    carries_instruction: bool,
}

/// What stays of the dropped rounds, because the rest would mislead without it.
#[derive(Default)]
pub struct Carried {
    /// The round with the reasoning that the turn under way goes on from.
    pub round: Option<usize>,
    /// The user's words. They stay without the rest of their round, and so without any results.
    pub messages: [Option<usize>; 4],
}

pub struct Outcome {
    pub cuts: Cuts,
    pub view: View,
    pub carried: Carried,
    /// These messages keep their reasoning, even where `view` says that older reasoning is gone.
    pub turn_opener: Range<usize>,
    /// Over the limit only when the cuts can go no further.
    pub size: Size,
}

pub struct Replay<'r> {
    pub trimmer: &'r Trimmer<'r>,
    pub rounds: &'r Rounds,
    pub moments: &'r [Moment],
    pub sums: Sums,
    /// If the history is an earlier trim's result with more added, how many rounds that trim edited.
    pub trimmed_before: Option<usize>,
}

/// What one replay may do.
#[derive(Clone, Copy)]
struct Policy {
    may_drop: bool,
    /// What a summary adds once anything is dropped.
    summary: i64,
    /// Of the dropped rounds, only the user's latest words are carried, to save all that can be.
    carries_least: bool,
    /// A newest round with results stays, though the user has spoken after it.
    keeps_results: bool,
}

impl Replay<'_> {
    /// `summary` is the room to make for one. `keeps_results` spares results that the model has not
    /// read, even when the user has spoken after them.
    pub fn run(&self, summary: i64, keeps_results: bool) -> Outcome {
        let (trimmer, end) = (self.trimmer, self.moments[self.rounds.all.len()]);
        let mut policy = Policy {
            may_drop: false,
            summary: 0,
            carries_least: false,
            keeps_results,
        };
        // Nothing is dropped while clearing the old rounds is enough. This is tested at the last
        // few moments and not only the last. Otherwise rounds would come and go with the size of
        // the newest.
        let needs_dropping = |&now: &Moment| {
            let old_cleared = self.with_old_gone(now, Cuts::default(), policy);
            !self.has_room(now, old_cleared, policy)
        };
        let mut latest = self.moments.iter().rev().take(MOMENTS_TO_STOP_DROPPING);
        policy.may_drop =
            trimmer.steps.drop && (self.trimmed_before.is_some() || latest.any(needs_dropping));
        let (mut cuts, last_move) = self.replay(Cuts::default(), 0, policy);
        if summary > 0 && policy.may_drop {
            policy.summary = summary;
            (cuts, _) = self.replay(cuts, last_move, policy);
        }
        let is_allowed = |cuts, policy| trimmer.is_within_limits(self.size(end, cuts, policy));
        // If the newest round alone is over the target, dropping all the rest would not meet it.
        let before = self.moments[end.rounds.saturating_sub(1)];
        let only_newest_is_over = is_allowed(cuts, policy)
            && cuts.dropped <= before.rounds
            && self.has_room(before, cuts, policy);
        if !self.has_room(end, cuts, policy) && !only_newest_is_over {
            cuts = self.furthest(end, policy);
            policy.carries_least = !is_allowed(cuts, policy);
        }
        let carried = self.carried(end, cuts, policy);
        Outcome {
            cuts,
            view: self.view(end, cuts),
            turn_opener: self.turn_opener(end, cuts, &carried),
            carried,
            size: self.size(end, cuts, policy),
        }
    }

    /// The size of the request at a moment, with its newest round whole and all else gone.
    pub fn least_size(&self, now: Moment) -> Size {
        let policy = Policy {
            may_drop: self.trimmer.steps.drop,
            summary: 0,
            carries_least: false,
            keeps_results: true,
        };
        let mut cuts = self.furthest(now, policy);
        cuts.dropped = cuts.dropped.min(now.rounds.saturating_sub(1));
        self.size(now, cuts, policy)
    }

    /// The cuts at the end, and the index of the last moment at which they moved.
    fn replay(&self, mut cuts: Cuts, from: usize, policy: Policy) -> (Cuts, usize) {
        let mut last_move = from;
        for (index, &now) in self.moments.iter().enumerate().skip(from) {
            cuts.dropped = self.valid_cut(now, cuts.dropped);
            // A round that is too large whatever goes is cut down by itself, and costs no history.
            if !self.has_room(now, cuts, policy)
                && self.has_room(now, self.furthest(now, policy), policy)
            {
                (cuts, last_move) = (self.moved(now, cuts, policy), index);
            }
        }
        (cuts, last_move)
    }

    /// The cuts after one move. The least useful goes first: old reasoning, then old results, then
    /// old rounds, and only then anything recent.
    fn moved(&self, now: Moment, before: Cuts, policy: Policy) -> Cuts {
        let room = self.trimmer.room;
        let load = |cuts| self.trimmer.load(self.size(now, cuts, policy));
        let old_gone = self.with_old_gone(now, before, policy);
        let most = self.with_recent_cut(now, old_gone, policy);
        let goal = self
            .goal(now)
            .max(load(most) + (room - load(most)) * LEFT_TO_OLD_ROUNDS / 100);
        // Whether to take one more round: the load is still over the room, or ends nearer the goal.
        let is_nearer = |from: i64, to: i64| from > room || from + to > 2 * goal;

        let mut cuts = Cuts {
            dropped: before.dropped,
            ..most
        };
        // If removing old reasoning frees a fair share of the room, the move stops there. Results
        // and rounds are not given up only to make the move last longer.
        let thinned = Cuts {
            cleared: before.cleared,
            ..cuts
        };
        if load(thinned) <= room - self.share(now, LEAST_FREED) {
            return self.with_instruction(now, thinned, policy);
        }
        // A summary describes the rounds that are dropped, so adding it must not cause more to be
        // dropped.
        let has_begun =
            (before.dropped > 0 || self.trimmed_before.is_some()) && policy.summary == 0;
        if has_begun || load(cuts) > room {
            // The turn under way is cut into only if it must be.
            let turn_begins = self.turn_begins(now);
            while cuts.dropped < most.dropped {
                let dropped = self.valid_cut(now, cuts.dropped + 1);
                let (from, to) = (load(cuts), load(Cuts { dropped, ..cuts }));
                let reaches_turn = (cuts.dropped..=dropped).contains(&turn_begins)
                    && self.trimmed_before.is_none();
                if !is_nearer(from, to) || (reaches_turn && from <= room) {
                    break;
                }
                cuts.dropped = dropped;
            }
        }
        if most.cleared == old_gone.cleared {
            cuts.cleared = before.cleared;
        }
        while cuts.cleared < most.cleared {
            let cleared = cuts.cleared + 1;
            if !is_nearer(load(cuts), load(Cuts { cleared, ..cuts })) {
                break;
            }
            cuts.cleared = cleared;
        }
        self.with_instruction(now, cuts, policy)
    }

    /// `cuts`, also carrying an earlier turn's instruction if there is room for it.
    fn with_instruction(&self, now: Moment, cuts: Cuts, policy: Policy) -> Cuts {
        let with = Cuts {
            carries_instruction: true,
            ..cuts
        };
        if self.has_room(now, with, policy) {
            with
        } else {
            cuts
        }
    }

    /// How many rounds are edited only if they would not fit with all else gone.
    fn recent_rounds(&self, now: Moment) -> usize {
        let first = self.moments[now.rounds.saturating_sub(RECENT_ROUNDS)].messages;
        let view = self.view(now, Cuts::default());
        let load = self
            .trimmer
            .load(self.sums.droppable(first..now.messages, view));
        match self.trimmer.steps.clear {
            // Where rounds can only be dropped, the oldest go first in any case.
            false => 1,
            true if load > self.share(now, MOST_FOR_RECENT_ROUNDS) => RECENT_ROUNDS - 1,
            true => RECENT_ROUNDS,
        }
    }

    /// `cuts`, moved past all but the recent rounds.
    fn with_old_gone(&self, now: Moment, cuts: Cuts, policy: Policy) -> Cuts {
        let old = now.rounds.saturating_sub(self.recent_rounds(now));
        let furthest = self.furthest(now, policy);
        Cuts {
            thinned: cuts.thinned.max(old),
            cleared: cuts.cleared.max(old.min(furthest.cleared)),
            dropped: self.valid_cut(now, cuts.dropped.max(old.min(furthest.dropped))),
            ..furthest
        }
    }

    /// `cuts`, moved into the recent rounds no further than they must be.
    fn with_recent_cut(&self, now: Moment, mut cuts: Cuts, policy: Policy) -> Cuts {
        let (furthest, clears) = (self.furthest(now, policy), self.trimmer.steps.clear);
        while !self.has_room(now, cuts, policy) {
            if cuts.thinned < furthest.thinned && (cuts.thinned <= cuts.cleared || !clears) {
                cuts.thinned += 1;
            } else if cuts.cleared < furthest.cleared {
                cuts.cleared += 1;
            } else if cuts.dropped < furthest.dropped {
                cuts.dropped = self.valid_cut(now, cuts.dropped + 1);
            } else {
                break;
            }
        }
        cuts
    }

    /// The load that a move aims for.
    fn goal(&self, now: Moment) -> i64 {
        let view = self.view(now, Cuts::default());
        let trimmer = self.trimmer;
        let (rounds, most) = match trimmer.steps.clear {
            true => MOVE_WITH_CLEARING,
            false => MOVE_BY_DROPPING,
        };
        // Rounds that an earlier trim cleared say nothing of how fast the history grows.
        let whole_rounds = now.rounds.saturating_sub(self.trimmed_before.unwrap_or(0));
        let count = whole_rounds.clamp(1, rounds);
        let first = self.moments[now.rounds.saturating_sub(count)].messages;
        let recent = trimmer.load(self.sums.droppable(first..now.messages, view));
        let freed = (recent / count as i64).saturating_mul(rounds as i64);
        trimmer.room
            - freed
                .min(self.share(now, most))
                .max(self.share(now, LEAST_FREED))
    }

    /// A percentage of the room that pinned messages, tools and the system prompt leave.
    fn share(&self, now: Moment, percent: i64) -> i64 {
        let pinned = self
            .sums
            .pinned(0..now.messages, self.view(now, Cuts::default()));
        let left = self.trimmer.room - self.trimmer.load(self.sums.fixed + pinned);
        left.max(0).saturating_mul(percent) / 100
    }

    /// The first round of the turn under way.
    fn turn_begins(&self, now: Moment) -> usize {
        let asked_in = now.opening.and_then(|opening| self.rounds.holding(opening));
        asked_in.map_or(0, |round| round + 1)
    }

    /// The cuts that take all that `policy` allows.
    fn furthest(&self, now: Moment, policy: Policy) -> Cuts {
        let newest = now.rounds.saturating_sub(1);
        // The newest round may go only when the user has spoken after it.
        let may_go = self.rounds.all[..now.rounds].last().is_some_and(|round| {
            !(policy.keeps_results && round.has_calls) && now.question >= Some(round.messages.start)
        });
        let asked_in = now
            .question
            .and_then(|question| self.rounds.holding(question));
        Cuts {
            thinned: newest,
            cleared: if self.trimmer.steps.clear { newest } else { 0 },
            dropped: if policy.may_drop {
                newest + usize::from(may_go)
            } else {
                0
            },
            turn: Some(asked_in.map_or(0, |round| round + 1)),
            carries_instruction: false,
        }
    }

    /// The first number of rounds, from `dropped` on, whose loss leaves a valid history.
    fn valid_cut(&self, now: Moment, dropped: usize) -> usize {
        let lacks_reasoning = |round: usize| {
            let round = &self.rounds.all[round];
            let turn_is_over = now.question > Some(round.messages.start);
            round.has_calls && round.reasoned_in.is_some() && turn_is_over
        };
        if !self.trimmer.history.old_calls_need_reasoning {
            return dropped;
        }
        (dropped..now.rounds)
            .find(|&round| !lacks_reasoning(round))
            .unwrap_or(now.rounds)
    }

    fn carried(&self, now: Moment, cuts: Cuts, policy: Policy) -> Carried {
        if cuts.dropped == 0 {
            return Carried::default();
        }
        let first_kept = self.rounds.all[..now.rounds].get(cuts.dropped);
        // A model that reasons once, at the start of its turn, must be shown that round again.
        let in_turn = first_kept.filter(|round| now.question < Some(round.messages.start));
        let round = in_turn
            .and_then(|round| round.reasoned_in)
            .filter(|_| self.trimmer.reasoning != ReasoningRule::Bound);

        let at_cut = self.moments[cuts.dropped];
        let is_answered = first_kept.is_some_and(|round| {
            self.trimmer.outline.messages[round.messages.start].kind != MessageKind::User
        });
        let is_cheap = |&message: &usize| {
            let size = self.sums.words(message, View::default());
            !policy.carries_least && self.trimmer.load(size) <= self.trimmer.room / CONTEXT_SHARE
        };
        // The user's question may be followed by a reminder from the application. The question is
        // kept even after the round that holds it is dropped.
        let went_last = |message: &usize| {
            !policy.carries_least && self.rounds.holding(*message) == Some(cuts.dropped - 1)
        };
        let mut messages = [
            at_cut
                .latest_words
                .filter(|words| at_cut.latest_words == now.latest_words || is_cheap(words)),
            at_cut
                .question
                .filter(|question| (is_answered && !policy.carries_least) || is_cheap(question)),
            at_cut
                .opening
                .filter(|opening| (!is_answered && went_last(opening)) || is_cheap(opening)),
            at_cut
                .instruction
                .filter(|it| cuts.carries_instruction && is_cheap(it)),
        ];
        for slot in 0..messages.len() {
            let is_there = messages[slot].is_some_and(|message| {
                let held_by = self.rounds.holding(message);
                self.rounds.pinned[message] || held_by.is_none() || held_by == round
            });
            if is_there || messages[..slot].contains(&messages[slot]) {
                messages[slot] = None;
            }
        }
        Carried { round, messages }
    }

    /// The first round that is left of the turn under way. Claude refuses a turn with calls that
    /// does not open with its thinking, unless the model binds its thinking.
    fn turn_opener(&self, now: Moment, cuts: Cuts, carried: &Carried) -> Range<usize> {
        let first = cuts.turn.map(|turn| turn.max(cuts.dropped));
        let round = carried.round.or(first);
        let round = round.and_then(|round| self.rounds.all[..now.rounds].get(round));
        match round {
            Some(round) if self.trimmer.reasoning != ReasoningRule::Bound => round.messages.clone(),
            _ => 0..0,
        }
    }

    /// `cuts`, as indices of messages.
    fn view(&self, now: Moment, cuts: Cuts) -> View {
        let first_after = |rounds: usize| {
            if rounds == 0 {
                0
            } else {
                self.moments[rounds].messages
            }
        };
        let is_bound = self.trimmer.reasoning == ReasoningRule::Bound;
        View {
            cleared: first_after(cuts.cleared),
            shortened: first_after(cuts.thinned),
            without_reasoning: match cuts.turn {
                Some(_) if is_bound => usize::MAX,
                _ => first_after(cuts.thinned),
            },
            turn: now.turn,
        }
    }

    fn has_room(&self, now: Moment, cuts: Cuts, policy: Policy) -> bool {
        self.trimmer.load(self.size(now, cuts, policy)) <= self.trimmer.room
    }

    /// The size of the request at a moment, once `cuts` are made.
    fn size(&self, now: Moment, cuts: Cuts, policy: Policy) -> Size {
        let (sums, view) = (&self.sums, self.view(now, cuts));
        let all = |messages: Range<usize>, view| {
            sums.pinned(messages.clone(), view) + sums.droppable(messages, view)
        };
        let carried = self.carried(now, cuts, policy);
        let mut size = sums.fixed + all(0..now.messages, view);
        let opener = self.turn_opener(now, cuts, &carried);
        if opener.start < view.without_reasoning {
            let without_reasoning = 0;
            size += all(
                opener.clone(),
                View {
                    without_reasoning,
                    ..view
                },
            ) - all(opener, view);
        }
        if cuts.dropped == 0 {
            return size;
        }
        let dropped = self.moments[0].messages..self.moments[cuts.dropped].messages;
        // A mark may be needed beside each message that stays among them.
        let mut marks = 1 + sums.pinned_count(dropped.clone());
        if let Some(round) = carried.round {
            size += sums.droppable(self.rounds.all[round].messages.clone(), view);
        }
        for message in carried.messages.into_iter().flatten() {
            size += sums.words(message, view);
            marks += i64::from(message + 1 < dropped.end);
        }
        size - sums.droppable(dropped, view) + Size::tokens(policy.summary + marks * MARK_TOKENS)
    }
}

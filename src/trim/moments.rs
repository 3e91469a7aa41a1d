//! The history as it stood each time that a request was sent, and who had last said what.

use super::Trimmer;
use super::rounds::Rounds;
use crate::outline::{BlockKind, MessageKind};

/// A user's message of at most this many tokens, with its framing, is like "Go on": it states no
/// task.
const BRIEF_TOKENS: i64 = 20;

/// The history up to the end of a round. The other fields are indices of messages.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub rounds: usize,
    pub messages: usize,
    /// The latest message from the user that holds no result.
    pub question: Option<usize>,
    /// If `question` ends a run of such messages, the first of them. Otherwise it is `question`.
    pub opening: Option<usize>,
    /// The latest message with words from the user, which may stand beside results.
    pub latest_words: Option<usize>,
    /// The latest message that stated a task and led to tool calls, if the user has only been brief
    /// since.
    pub instruction: Option<usize>,
    /// The latest message at which the provider dropped earlier reasoning.
    pub turn: usize,
}

/// The moment before each round, and the one at the end.
pub fn of(trimmer: &Trimmer, rounds: &Rounds) -> Vec<Moment> {
    let outline = trimmer.outline;
    let (mut now, mut stated) = (Moment::default(), None);
    let mut moments = Vec::with_capacity(rounds.all.len() + 1);
    let starts = rounds.all.iter().map(|round| round.messages.start);
    for (count, end) in starts.chain([outline.messages.len()]).enumerate() {
        for index in now.messages..end {
            let message = &outline.messages[index];
            if trimmer.is_question(index) {
                if now.question.is_none_or(|question| question + 1 < index) {
                    now.opening = Some(index);
                }
                (now.question, now.latest_words) = (Some(index), Some(index));
                if !is_brief(trimmer, index) {
                    (stated, now.instruction) = (Some(index), None);
                }
            } else if message.kind == MessageKind::Result {
                now.instruction = stated;
                if !message.is_from_model && outline.holds(message, BlockKind::Text) {
                    now.latest_words = Some(index);
                }
            }
            if message.drops_reasoning {
                now.turn = index;
            }
        }
        (now.rounds, now.messages) = (count, end);
        moments.push(now);
    }
    moments
}

pub fn is_brief(trimmer: &Trimmer, message: usize) -> bool {
    trimmer
        .outline
        .cost_of(&trimmer.outline.messages[message])
        .tokens
        <= BRIEF_TOKENS
}

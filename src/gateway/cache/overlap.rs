//! Whether one request is an edit of another, and how much of it is sent again.
//!
//! Two requests that only begin alike are two conversations, and nothing is lost between them. An
//! edit needs evidence: what comes after the difference is the same too, or the two share a history
//! that is too long to be a template.

use super::prompt::{Chain, replies_in};
use super::rules::Level;
use crate::prefixes::ByHash;

/// Fewer tokens than this prove nothing, and are not worth a report.
pub const MUCH: u64 = 512;

pub struct Overlap {
    /// The tokens of the earlier request that the later one could have read from the cache.
    pub again: u64,
    /// The estimate of the blocks that the two have in common.
    pub identical: u64,
    /// How many calls other workers made between the two, judging by the number of new replies.
    pub unseen: usize,
    /// `None` if the later request begins with the whole of the earlier one.
    pub change: Option<Change>,
}

pub struct Change {
    /// How many blocks the two begin with in common.
    pub shared: usize,
    /// False if the two share their tools or system prompt, but not their history.
    pub same_conversation: bool,
    /// The history was cut down, as a trim does it.
    pub shrank: bool,
}

/// What two requests have in common after their first difference.
#[derive(Default)]
struct Matches {
    setup_tokens: u64,
    history_tokens: u64,
    history_blocks: usize,
    has_reply: bool,
    /// The positions of the last match in the later request and in the earlier one.
    last: Option<(usize, usize)>,
}

impl Overlap {
    /// For a `chain` that begins with the whole of `earlier`.
    pub fn extension(chain: &Chain, earlier: &Chain) -> Overlap {
        // The caller cannot keep the part of the cache that the provider itself rewrites.
        let readable = match chain.rewrites_end_of(earlier) {
            true => (chain.last_read_alike(earlier)).map_or(0, |it| earlier.tokens_to(it)),
            false => earlier.input,
        };
        Overlap {
            again: readable.min(chain.input),
            identical: earlier.last().tokens.into(),
            unseen: chain.replies_from(earlier.blocks.len()).saturating_sub(1),
            change: None,
        }
    }

    /// `None` unless `chain` is an edit of `earlier`.
    pub fn edit(chain: &Chain, earlier: &Chain) -> Option<Overlap> {
        let shared = chain.shared_with(earlier);
        if shared == earlier.blocks.len() || shared == chain.blocks.len() {
            return None;
        }
        let tokens_before =
            |chain: &Chain, end: usize| end.checked_sub(1).map_or(0, |it| chain.blocks[it].tokens);
        let shared_tokens = u64::from(tokens_before(chain, shared));
        let matches = Matches::of(chain, earlier, shared);
        let (end, earlier_end) = match matches.last {
            Some((new, old)) => (new + 1, old + 1),
            None => (shared, shared),
        };
        let new_replies = chain.replies_from(end);
        let same_conversation = is_same_conversation(earlier, shared, &matches, earlier_end);
        let (end, earlier_end) = match earlier.blocks[shared].level {
            // The same prompt for a second model is that model's first request.
            Level::Model if !same_conversation || new_replies == 0 => return None,
            _ if same_conversation => (end, earlier_end),
            Level::Messages => return None,
            _ => {
                let setup = u64::from(tokens_before(earlier, earlier.history));
                let changed = setup - shared_tokens.min(setup);
                if matches.setup_tokens < MUCH.max(changed / 2) {
                    return None;
                }
                (chain.history, earlier.history)
            }
        };
        let [span, earlier_span] = [
            tokens_before(chain, end),
            tokens_before(earlier, earlier_end),
        ];
        let edits_history = earlier.blocks[shared].level == Level::Messages;
        Some(Overlap {
            again: earlier
                .scaled(span.min(earlier_span).into())
                .min(chain.input),
            identical: shared_tokens + matches.setup_tokens + matches.history_tokens,
            unseen: new_replies.saturating_sub(1),
            change: Some(Change {
                shared,
                same_conversation,
                shrank: edits_history && span < earlier_span - earlier_span / 8,
            }),
        })
    }
}

/// `end` is where the last block that the two requests have in common ends in `earlier`.
fn is_same_conversation(earlier: &Chain, shared: usize, matches: &Matches, end: usize) -> bool {
    let history = earlier.blocks.len() - earlier.history;
    let shared_history = earlier
        .blocks
        .get(earlier.history..shared)
        .unwrap_or_default();
    let is_mostly_kept = 2 * (shared_history.len() + matches.history_blocks) > history;
    let ends_alike = end == earlier.blocks.len();
    let shared_tokens = match shared_history {
        [] => 0,
        [.., last] => last.tokens - earlier.blocks[earlier.history - 1].tokens,
    };
    let begins_at_length = replies_in(shared_history) >= 2 && u64::from(shared_tokens) >= MUCH;
    (is_mostly_kept && (ends_alike || begins_at_length))
        || (matches.has_reply && matches.history_tokens >= MUCH)
}

impl Matches {
    fn of(chain: &Chain, earlier: &Chain, shared: usize) -> Matches {
        // Each earlier block matches once, and the last of several that are equal matches first.
        let mut unmatched = ByHash::<Vec<usize>>::default();
        for (position, block) in earlier.blocks.iter().enumerate().skip(shared) {
            unmatched.entry(block.hash).or_default().push(position);
        }
        let mut matches = Matches::default();
        for (position, block) in chain.blocks.iter().enumerate().skip(shared) {
            let Some(old) = unmatched.get_mut(&block.hash).and_then(Vec::pop) else {
                continue;
            };
            let furthest = matches.last.map_or(old, |(_, before)| before.max(old));
            matches.last = Some((position, furthest));
            if block.level == Level::Messages {
                matches.history_tokens += chain.own_tokens(position);
                matches.history_blocks += 1;
                matches.has_reply |= block.is_reply();
            } else {
                matches.setup_tokens += chain.own_tokens(position);
            }
        }
        matches
    }
}

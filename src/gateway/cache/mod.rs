//! A provider's prompt cache, as one holder's own calls show it: what the next request will read
//! and write, and why one paid again for what had been sent before. Only hashes are kept.

mod conversations;
mod entries;
mod miss;
mod overlap;
mod prompt;
mod quote;
mod rules;
mod settings;
#[cfg(test)]
mod tests;

pub use miss::{Cause, Miss};
pub use prompt::Prompt;
pub use quote::{PricedMiss, PricedQuote};

use super::reply::Tokens;
use crate::prefixes::{ForkSafe, Marker};
use conversations::{Conversations, Earlier, Latest};
use entries::Entries;
use miss::Case;
use prompt::Chain;
use rules::{Hits, Rules};

/// A smaller request that shows no sign of a cache is not kept, so that a short chat pays nothing.
const SMALLEST_KEPT: u64 = 512;
/// After this many unexplained misses in a row, a conversation is expected to go on missing.
const PATIENCE: u32 = 2;

/// What a request is expected to do with the cache.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forecast {
    /// The input, with what is read from the cache and written to it. There is no output.
    pub tokens: Tokens,
    pub miss: Option<Miss>,
}

/// A call whose bill is in.
pub struct Billed<'a> {
    /// The counts of the last prompt that the model read.
    pub tokens: Tokens,
    /// The Unix time at which the call began.
    pub at: f64,
    /// The id of the response, if the provider stores it for a later request to continue.
    pub stored_response: Option<&'a str>,
    /// The guard trimmed the request.
    pub trimmed: bool,
}

/// One holder's view of the cache.
#[derive(Default)]
pub struct PromptCache(ForkSafe<Option<Box<Known>>>);

#[derive(Default)]
struct Known {
    entries: Entries,
    conversations: Conversations,
}

impl PromptCache {
    /// What `prompt` would do if it were sent at the Unix time `at`.
    pub fn forecast(&self, prompt: &Prompt, at: f64) -> Forecast {
        let chain = Chain::new(prompt, Rules::of(&prompt.model), prompt.tokens);
        match self.0.lock().as_deref() {
            Some(Some(known)) => known.forecast(&chain, prompt.hides_content, at),
            _ => Known::default().forecast(&chain, prompt.hides_content, at),
        }
    }

    /// Learns from a bill, and says why it missed if it did.
    pub fn record(&self, prompt: &Prompt, billed: &Billed) -> Option<Miss> {
        let tokens = &billed.tokens;
        let shows_cache = tokens.cached + tokens.cache_write > 0;
        if !shows_cache && tokens.input < SMALLEST_KEPT {
            return None;
        }
        let rules = Rules::of(&prompt.model);
        if !shows_cache && rules.cacheable(tokens.input) == 0 {
            return None;
        }
        let chain = Chain::new(prompt, rules, tokens.input);
        self.0.lock()?.get_or_insert_default().record(chain, billed)
    }
}

impl Known {
    fn forecast(&self, chain: &Chain, hides_content: bool, at: f64) -> Forecast {
        let earlier = self.conversations.before(chain);
        let mut expected = self.expected_read(chain, earlier.as_ref(), at);
        if hides_content && let Some(hit) = self.entries.hit(chain, at) {
            // The bill behind the entry may exceed the whole estimate, but what is new is not read.
            expected = expected.min(chain.tokens_to(hit.position));
        }
        let keeps_missing = earlier
            .as_ref()
            .is_some_and(|earlier| earlier.latest.unexplained >= PATIENCE);
        let cached = if keeps_missing { 0 } else { expected };
        let written = |marker| match chain.last_marker(marker) {
            Some(end) if chain.rules.bills_writes => {
                // A bill gives the size of an entry more exactly than the estimate does.
                let billed = self.entries.size(chain.blocks[end].prefix);
                let size = billed.unwrap_or_else(|| chain.marked_tokens(marker));
                size.min(chain.input).saturating_sub(cached)
            }
            _ => 0,
        };
        let tokens = Tokens {
            input: chain.input,
            cached,
            cache_write: written(Marker::Short),
            long_cache_write: written(Marker::Long).min(written(Marker::Short)),
            ..Tokens::default()
        };
        let miss = earlier.and_then(|it| self.case(chain, &it, at, expected, tokens).miss());
        Forecast { tokens, miss }
    }

    /// The tokens that the provider's rules let `chain` read.
    fn expected_read(&self, chain: &Chain, earlier: Option<&Earlier>, at: f64) -> u64 {
        let mut read = self
            .entries
            .hit(chain, at)
            .map_or(0, |hit| hit.entry.tokens);
        // The entry of the request that this one extends is the longest, if it can still be read.
        let extends = earlier.is_some_and(|earlier| {
            earlier.overlap.change.is_none() && !chain.rewrites_end_of(&earlier.latest.chain)
        });
        if chain.rules.hits == Hits::AtAnyPrefix && !extends {
            for other in self.conversations.similar_to(chain) {
                if let Some(position) = chain.last_read_alike(&other.chain)
                    && at - other.at <= other.lifetime.into()
                {
                    read = read.max(chain.rules.cacheable(other.chain.tokens_to(position)));
                }
            }
        }
        read.min(chain.input)
    }

    fn case<'a>(
        &self,
        chain: &'a Chain,
        earlier: &'a Earlier,
        at: f64,
        expected: u64,
        paid: Tokens,
    ) -> Case<'a> {
        // Another conversation that begins with the same blocks may have renewed their entry.
        let blocks = &earlier.latest.chain.blocks;
        let marked = blocks.iter().rfind(|block| block.marker.is_some());
        let entry = marked.and_then(|block| self.entries.get(block.prefix));
        Case {
            chain,
            earlier,
            at,
            last_used: entry.map_or(earlier.latest.at, |entry| entry.used_at),
            expected,
            paid,
            is_billed: false,
        }
    }

    fn record(&mut self, chain: Chain, billed: &Billed) -> Option<Miss> {
        let (at, tokens) = (billed.at, billed.tokens);
        let earlier = self.conversations.before(&chain);
        let mut miss = earlier.as_ref().and_then(|earlier| {
            let expected = self.expected_read(&chain, Some(earlier), at);
            let case = self.case(&chain, earlier, at, expected, tokens);
            Case {
                is_billed: true,
                ..case
            }
            .miss()
        });
        if let Some(Miss {
            path: Some(path),
            trimmed,
            ..
        }) = &mut miss
        {
            *trimmed |= billed.trimmed && chain.names_message(path);
        }
        let lifetime = lifetime(&chain, earlier.as_ref(), billed);
        let is_unexplained = miss
            .as_ref()
            .is_some_and(|it| it.cause == Cause::Unexplained);
        let in_a_row = earlier.as_ref().map_or(0, |it| it.latest.unexplained + 1);
        let changed = earlier.as_ref().is_some_and(Earlier::is_edited);
        let replaces = earlier
            .filter(Earlier::is_superseded)
            .map(|it| it.latest.key());
        let latest = Latest {
            stored: self.entries.note(&chain, billed, lifetime),
            chain,
            at,
            lifetime,
            unexplained: if is_unexplained { in_a_row } else { 0 },
            changed,
        };
        if !latest.chain.continues {
            self.conversations.keep(latest, replaces);
        }
        miss
    }
}

/// The seconds for which the provider keeps what a call wrote.
fn lifetime(chain: &Chain, earlier: Option<&Earlier>, billed: &Billed) -> u32 {
    let (rules, tokens) = (&chain.rules, &billed.tokens);
    let asked = chain.blocks.iter().rev().find_map(|block| block.marker);
    let shown = (tokens.long_cache_write > 0).then_some(Marker::Long);
    let stated = rules.lifetime_of(asked.or(shown).unwrap_or(Marker::Short));
    // A provider that caches unasked may keep an entry longer than it says, which a late hit shows.
    let hit = earlier.filter(|Earlier { overlap, .. }| {
        !rules.needs_markers() && overlap.unseen == 0 && tokens.cached > overlap.again / 2
    });
    hit.map_or(stated, |Earlier { latest, .. }| {
        let idle = (billed.at - latest.at).min(rules.longest_lifetime.into()) as u32;
        stated.max(latest.lifetime).max(idle)
    })
}

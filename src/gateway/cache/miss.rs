//! Why tokens that were sent before are paid for again.

use super::conversations::Earlier;
use super::overlap::MUCH;
use super::prompt::Chain;
use crate::gateway::reply::Tokens;
use crate::prefixes::Marker;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Changed,
    Expired,
    Unmarked,
    Unexplained,
}

impl Cause {
    pub const ALL: [Cause; 4] = [
        Cause::Changed,
        Cause::Expired,
        Cause::Unmarked,
        Cause::Unexplained,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Cause::Changed => "changed",
            Cause::Expired => "expired",
            Cause::Unmarked => "unmarked",
            Cause::Unexplained => "unexplained",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Miss {
    pub cause: Cause,
    /// For [`Cause::Changed`], the first part that differs.
    pub path: Option<String>,
    /// The change is a trim of the history.
    pub trimmed: bool,
    pub tokens: u64,
    /// The request's input, as it is billed.
    pub paid: Tokens,
}

impl Miss {
    /// The request's input, had the lost tokens been read from the cache.
    pub fn if_hit(&self) -> Tokens {
        // The lost tokens come before the new ones, so they are taken off the writes first.
        Tokens {
            cached: self.paid.cached + self.tokens,
            cache_write: self.paid.cache_write.saturating_sub(self.tokens),
            long_cache_write: self.paid.long_cache_write.saturating_sub(self.tokens),
            ..self.paid
        }
    }
}

/// All that is known of one call when its miss is judged.
pub struct Case<'a> {
    pub chain: &'a Chain,
    pub earlier: &'a Earlier<'a>,
    /// The Unix time at which the call began.
    pub at: f64,
    /// When the provider last wrote or read the earlier request.
    pub last_used: f64,
    /// What the provider's rules say that it reads.
    pub expected: u64,
    /// The request's input, split by how it is billed.
    pub paid: Tokens,
    /// Whether `paid` is a bill, and not a forecast.
    pub is_billed: bool,
}

impl Case<'_> {
    pub fn miss(&self) -> Option<Miss> {
        let (latest, overlap) = (self.earlier.latest, &self.earlier.overlap);
        // Calls can end out of order. A call cannot have read what one that began after it wrote.
        if self.at < latest.at {
            return None;
        }
        let (rules, read) = (&self.chain.rules, self.paid.cached);
        let storable = overlap.again.min(latest.stored);
        let lost = rules.cacheable(storable).saturating_sub(read);
        let never_stored = match latest.chain.last().marker {
            Some(_) => 0,
            None => rules
                .cacheable(overlap.again)
                .saturating_sub(storable.max(read)),
        };
        let change = overlap.change.as_ref();
        let same_conversation = change.is_none_or(|change| change.same_conversation);
        // Providers do not cache to the token, so only a good share of the prompt counts.
        let least = (2 * MUCH).max(overlap.again / 10);
        let is_notable = |tokens| tokens >= least && tokens > rules.step.into();

        let wants_markers = rules.needs_markers() || self.chain.settings.only_markers;
        if wants_markers && same_conversation && never_stored > lost {
            let tokens = never_stored + lost;
            return is_notable(tokens).then(|| self.because(Cause::Unmarked, tokens));
        }
        if lost < MUCH {
            return None;
        }
        let (idle, lifetime) = (self.at - self.last_used, f64::from(latest.lifetime));
        // Each call that another worker made may have renewed the entry.
        if idle > lifetime * (overlap.unseen + 1) as f64 {
            return same_conversation.then(|| self.because(Cause::Expired, lost));
        }
        let foreseen = storable.saturating_sub(self.expected.max(read)) >= MUCH;
        if let Some(change) = change.filter(|_| foreseen) {
            return Some(Miss {
                path: Some(self.chain.path_of_difference(&latest.chain, change.shared)),
                trimmed: change.shrank,
                ..self.because(Cause::Changed, lost)
            });
        }
        if !same_conversation || !is_notable(lost) {
            return None;
        }
        if wants_markers && self.lacks_marker() {
            return Some(self.because(Cause::Unmarked, lost));
        }
        if !self.is_billed {
            return None;
        }
        // A setting that the provider's rules do not name is blamed only once the bill agrees.
        let setting = self.chain.settings.difference(&latest.chain.settings);
        Some(match setting.filter(|_| overlap.unseen == 0) {
            Some(path) => Miss {
                path: Some(path.into()),
                ..self.because(Cause::Changed, lost)
            },
            None => self.because(Cause::Unexplained, lost),
        })
    }

    /// Whether the request has no marker from which the provider would find the earlier one's entry.
    fn lacks_marker(&self) -> bool {
        let Earlier { latest, overlap } = self.earlier;
        let Some(written) = latest.chain.last_marker(Marker::Short) else {
            return false;
        };
        let prefix = latest.chain.blocks[written].prefix;
        let mut searched = self.chain.searched();
        let is_too_far = searched
            .any(|(at, is_searched)| self.chain.blocks[at].prefix == prefix && !is_searched);
        // A call that was not seen here may have left an entry that is nearer.
        let ends_early = self.chain.last_marker(Marker::Short) < Some(written);
        is_too_far && (ends_early || overlap.unseen == 0)
    }

    fn because(&self, cause: Cause, tokens: u64) -> Miss {
        Miss {
            cause,
            path: None,
            trimmed: false,
            tokens,
            paid: self.paid,
        }
    }
}

//! The terms in which `data/cache-rules.rs` describes a provider's cache.

#[path = "../../../data/cache-rules.rs"]
mod table;

use crate::models::Model;
use crate::models::pattern::Identity;
use crate::prefixes::Marker;

#[derive(Clone, Copy)]
pub struct Rules {
    pub hits: Hits,
    /// A prefix of fewer tokens is not cached.
    pub least: u32,
    /// A read is rounded down to a multiple of this.
    pub step: u32,
    /// Whether the bill counts the tokens that are written.
    pub bills_writes: bool,
    /// Whether a turn is billed as new input once its reasoning has been dropped.
    pub rereads_turns: bool,
    /// The seconds that an entry lasts after it was last written or read.
    pub lifetime: u32,
    /// The same, when the request asks for longer.
    pub long_lifetime: u32,
    /// Which of the two applies when the provider caches unasked and the request names neither.
    pub default_marker: Marker,
    /// The longest lifetime that a late hit can lead the guard to expect.
    pub longest_lifetime: u32,
    /// The settings that are part of the cached prompt, and where each stands in it.
    pub settings: &'static [(Setting, Level)],
}

/// Where a request can read what an earlier one wrote.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hits {
    /// Where the earlier one had a marker, at most `lookback` blocks before a marker of this one.
    /// A run of calls counts as one block, and so does a run of results.
    AtMarkers {
        lookback: usize,
    },
    /// Where the earlier one ended, or had a marker.
    AtEnds,
    AtAnyPrefix,
    /// The rules are not known, so a prefix is cached as far as its bill said.
    AsBilled,
}

/// The order of a cached prompt. A change loses its own level and all after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Model,
    First,
    Tools,
    AfterTools,
    System,
    AfterSystem,
    Messages,
}

/// A kind of setting, however an API spells it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    CacheKey,
    Format,
    Reasoning,
    Speed,
    StoredContent,
    Tier,
    ToolChoice,
    Verbosity,
}

impl Rules {
    pub fn of(model: &Model) -> Rules {
        let identity = Identity::new(model.host.as_deref(), &model.basis);
        identity.look_up(table::RULES).unwrap_or(table::UNKNOWN)
    }

    pub fn needs_markers(&self) -> bool {
        matches!(self.hits, Hits::AtMarkers { .. })
    }

    /// How many blocks before a marker the provider looks for an entry.
    pub fn lookback(&self) -> usize {
        match self.hits {
            Hits::AtMarkers { lookback } => lookback,
            _ => usize::MAX,
        }
    }

    pub fn lifetime_of(&self, marker: Marker) -> u32 {
        match marker {
            Marker::Short => self.lifetime,
            Marker::Long => self.long_lifetime,
        }
    }

    /// How much of a prefix of `tokens` the provider keeps.
    pub fn cacheable(&self, tokens: u64) -> u64 {
        if tokens < self.least.into() {
            return 0;
        }
        tokens - tokens % u64::from(self.step)
    }
}

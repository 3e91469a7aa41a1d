//! What the provider is believed to hold for one holder, by the hash of each prefix.

use super::Billed;
use super::prompt::Chain;
use crate::prefixes::{Marker, Recent, chained, hash_of_texts};

#[derive(Clone, Copy)]
pub struct Entry {
    pub tokens: u64,
    /// The Unix time at which the request that last wrote or read it began.
    pub used_at: f64,
    /// In seconds.
    pub lifetime: u32,
    /// It was cached though the request had no marker, as when a gateway further on adds them.
    pub without_marker: bool,
}

impl Entry {
    pub fn is_live(&self, at: f64) -> bool {
        at - self.used_at <= self.lifetime.into()
    }
}

/// An entry that a request can read.
#[derive(Clone, Copy)]
pub struct Hit {
    /// The position of the request's block at which the entry ends.
    pub position: usize,
    pub entry: Entry,
}

#[derive(Default)]
pub struct Entries(Recent<Entry>);

impl Entries {
    pub fn get(&self, prefix: u64) -> Option<Entry> {
        self.0.get(prefix)
    }

    /// An entry's life is never shortened, either by a call that ends out of order or by one that
    /// asks for a shorter lifetime.
    fn put(&mut self, prefix: u64, mut entry: Entry) {
        if let Some(earlier) = self.get(prefix).filter(|earlier| earlier.tokens > 0) {
            entry.used_at = entry.used_at.max(earlier.used_at);
            let left = f64::from(earlier.lifetime) - (entry.used_at - earlier.used_at);
            entry.lifetime = entry.lifetime.max(left as u32);
        }
        self.0.put(prefix, entry);
    }

    /// Notes what a call read and wrote, with the `lifetime` of its last entry. Returns how much of
    /// the request is cached, or should be.
    pub fn note(&mut self, chain: &Chain, billed: &Billed, lifetime: u32) -> u64 {
        let (tokens, rules) = (&billed.tokens, &chain.rules);
        let shown = (tokens.cached + tokens.cache_write).min(tokens.input);
        let marked = chain.marked_tokens(Marker::Short);
        let last_marker = chain.last_marker(Marker::Short);
        let whole = Entry {
            // A provider that needs markers always says what it wrote. The others may not.
            tokens: if rules.needs_markers() {
                shown
            } else {
                shown.max(marked)
            },
            used_at: billed.at,
            lifetime,
            without_marker: last_marker.is_none(),
        };
        self.note_read(chain, billed);
        let end = last_marker.unwrap_or(chain.blocks.len() - 1);
        for position in 0..last_marker.unwrap_or(0) {
            if let Some(marker) = chain.blocks[position].marker {
                let prefix = chain.blocks[position].prefix;
                let estimated = rules.cacheable(chain.tokens_to(position));
                let entry = Entry {
                    tokens: self.size(prefix).unwrap_or(estimated).min(whole.tokens),
                    lifetime: lifetime.max(rules.lifetime_of(marker)),
                    ..whole
                };
                self.put(prefix, entry);
            }
        }
        if whole.tokens > 0 {
            self.put(chain.blocks[end].prefix, whole);
        }
        self.note_shared_setup(chain, tokens.cached, whole);
        if let Some(id) = billed.stored_response {
            // A request that continues the response has its id as the first block of its history.
            let setup = chain.blocks[chain.history - 1].prefix;
            self.put(chained(setup, hash_of_texts(&[id.into()])), whole);
        }
        if whole.tokens > 0 {
            whole.tokens
        } else {
            marked
        }
    }

    /// A read renews an entry. A provider that needs markers never passes over an entry that it
    /// has, so one that it did not read is gone.
    fn note_read(&mut self, chain: &Chain, billed: &Billed) {
        let Some(Hit { position, entry }) = self.hit(chain, billed.at) else {
            return;
        };
        let prefix = chain.blocks[position].prefix;
        if billed.tokens.cached > entry.tokens / 2 {
            self.put(
                prefix,
                Entry {
                    used_at: billed.at,
                    ..entry
                },
            );
        } else if chain.rules.needs_markers() {
            self.put(prefix, Entry { tokens: 0, ..entry });
        }
    }

    /// If a bill shows a read of just the tools and system prompt, and they have no marker, the
    /// provider caches them by itself. Other conversations that begin with them will read them too.
    fn note_shared_setup(&mut self, chain: &Chain, read: u64, whole: Entry) {
        let end = chain.history - 1;
        let setup = chain.tokens_to(end);
        let is_unmarked = || chain.blocks[..=end].iter().all(|it| it.marker.is_none());
        if read > 0 && read.abs_diff(setup) <= setup / 8 && is_unmarked() {
            let entry = Entry {
                tokens: read,
                without_marker: true,
                ..whole
            };
            self.put(chain.blocks[end].prefix, entry);
        }
    }

    /// The size of the entry for `prefix`, even if it has expired.
    pub fn size(&self, prefix: u64) -> Option<u64> {
        let entry = self.get(prefix).filter(|entry| entry.tokens > 0);
        entry.map(|entry| entry.tokens)
    }

    /// The longest live entry that the provider will find for `chain`.
    pub fn hit(&self, chain: &Chain, at: f64) -> Option<Hit> {
        chain.searched().find_map(|(position, is_searched)| {
            let block = &chain.blocks[position];
            let entry = self.get(block.prefix)?;
            let is_found = (is_searched || entry.without_marker) && !block.is_rewritten;
            (is_found && entry.tokens > 0 && entry.is_live(at)).then_some(Hit { position, entry })
        })
    }
}

//! The latest request of each of a holder's conversations, and which of them a new request follows.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::overlap::Overlap;
use super::prompt::{Block, Chain};
use crate::prefixes::ByHash;

/// The most blocks that one holder keeps, at 32 bytes each.
const MAX_BLOCKS: usize = 128 << 10;
/// Once the holders of a process keep this many blocks, none grows past `MIN_BLOCKS` any more.
const MAX_IN_PROCESS: usize = 4 << 20;
const MIN_BLOCKS: usize = 512;
/// What a conversation takes besides its blocks and paths, in blocks.
const OVERHEAD: usize = 16;
/// A request is compared with this many conversations that share one of its first blocks, and with
/// as many that share one of its last.
const MAX_CANDIDATES: usize = 4;

static IN_PROCESS: AtomicUsize = AtomicUsize::new(0);

/// The latest request of a conversation.
pub struct Latest {
    pub chain: Chain,
    /// The Unix time at which it began.
    pub at: f64,
    /// How much of it the provider has cached, or should have.
    pub stored: u64,
    /// The seconds for which that lasts.
    pub lifetime: u32,
    /// How many calls in a row have missed for no reason that could be seen.
    pub unexplained: u32,
    /// Whether it changed the request before it, and did not just extend it.
    pub changed: bool,
}

impl Latest {
    /// The hash of the whole request.
    pub fn key(&self) -> u64 {
        self.chain.last().prefix
    }

    fn weight(&self) -> usize {
        // Each block of the set-up has a path, which takes about as much as two more blocks.
        self.chain.blocks.len() + 2 * self.chain.history + OVERHEAD
    }

    /// The hashes of the blocks by which an edited form of this request is recognised.
    fn anchors(&self) -> impl Iterator<Item = u64> + use<> {
        let Chain {
            blocks, history, ..
        } = &self.chain;
        let largest = |range: std::ops::Range<usize>| {
            range.max_by_key(|&position| self.chain.own_tokens(position))
        };
        let last = blocks.len() - 1;
        let positions = [
            largest(0..*history),
            Some(*history),
            largest(*history..blocks.len()),
            last.checked_sub(1).filter(|position| position >= history),
            Some(last),
        ];
        let hashes = positions.map(|position| Some(blocks.get(position?)?.hash));
        hashes.into_iter().flatten()
    }
}

/// An earlier request, and what a new one has in common with it.
pub struct Earlier<'a> {
    pub latest: &'a Latest,
    pub overlap: Overlap,
}

impl Earlier<'_> {
    /// Whether the new request is the same conversation, edited.
    pub fn is_edited(&self) -> bool {
        let change = self.overlap.change.as_ref();
        change.is_some_and(|change| change.same_conversation)
    }

    /// Whether the earlier request can be forgotten. After one edit it is kept, since the edit may
    /// be a fork whose two sides both go on. After a second edit in a row it is not.
    pub fn is_superseded(&self) -> bool {
        self.overlap.change.is_none() || (self.is_edited() && self.latest.changed)
    }
}

#[derive(Default)]
pub struct Conversations {
    /// The key is the hash of the whole request. The number gives the order in which they came.
    latest: ByHash<(u64, Box<Latest>)>,
    /// From the hash of a block to the newest request that has it as an anchor.
    anchors: ByHash<u64>,
    /// How many requests have been kept so far.
    kept: u64,
    /// The memory in use, in blocks.
    weight: usize,
}

impl Conversations {
    fn get(&self, key: u64) -> Option<&Latest> {
        self.latest.get(&key).map(|(_, latest)| &**latest)
    }

    /// The longest earlier request that `chain` begins with.
    fn extended_by(&self, chain: &Chain) -> Option<&Latest> {
        let mut history = chain.blocks[chain.history..].iter().rev();
        history.find_map(|block| self.get(block.prefix))
    }

    /// The requests that share an anchor with `chain`.
    pub fn similar_to<'a>(&'a self, chain: &Chain) -> Vec<&'a Latest> {
        let anchored = |block: &Block| self.anchors.get(&block.hash).copied();
        let from_end = chain.blocks.iter().rev().filter_map(anchored);
        let from_start = chain.blocks.iter().filter_map(anchored);
        let mut keys: Vec<u64> = from_end.take(MAX_CANDIDATES).collect();
        keys.extend(from_start.take(MAX_CANDIDATES));
        keys.sort_unstable();
        keys.dedup();
        keys.into_iter().filter_map(|key| self.get(key)).collect()
    }

    /// The earlier request that `chain` follows, as its next turn or as an edit of it.
    pub fn before(&self, chain: &Chain) -> Option<Earlier<'_>> {
        if chain.continues {
            return None;
        }
        let extended = self.extended_by(chain).map(|latest| Earlier {
            latest,
            overlap: Overlap::extension(chain, &latest.chain),
        });
        // With more than one new reply, a later request may exist. It would have had an edit that
        // this request undoes, so it is looked for among the edited ones.
        if extended.as_ref().is_some_and(|it| it.overlap.unseen == 0) {
            return extended;
        }
        let edited = self.similar_to(chain).into_iter().filter_map(|latest| {
            let overlap = Overlap::edit(chain, &latest.chain)?;
            Some(Earlier { latest, overlap })
        });
        edited.chain(extended).max_by(|a, b| {
            let by_size = a.overlap.identical.cmp(&b.overlap.identical);
            by_size.then(a.latest.at.total_cmp(&b.latest.at))
        })
    }

    /// Keeps `latest`, in place of the request whose hash is `replaces`.
    pub fn keep(&mut self, latest: Latest, replaces: Option<u64>) {
        let limit = match IN_PROCESS.load(Relaxed) < MAX_IN_PROCESS {
            true => MAX_BLOCKS,
            false => self.weight.max(MIN_BLOCKS),
        };
        let (key, weight) = (latest.key(), latest.weight());
        if weight > limit {
            return;
        }
        replaces
            .into_iter()
            .chain([key])
            .for_each(|key| self.forget(key));
        if self.weight + weight > limit {
            // A quarter goes at once, so that the sorting is rare.
            self.shrink_to((limit - weight).min(limit / 4 * 3));
        }
        self.anchors
            .extend(latest.anchors().map(|hash| (hash, key)));
        self.kept += 1;
        self.weight += weight;
        IN_PROCESS.fetch_add(weight, Relaxed);
        self.latest.insert(key, (self.kept, Box::new(latest)));
    }

    /// Forgets the conversations that have been idle longest.
    fn shrink_to(&mut self, weight: usize) {
        let numbered = self.latest.iter().map(|(&key, &(number, _))| (number, key));
        let mut by_age: Vec<_> = numbered.collect();
        by_age.sort_unstable();
        for (_, key) in by_age {
            if self.weight <= weight {
                break;
            }
            self.forget(key);
        }
    }

    fn forget(&mut self, key: u64) {
        let Some((_, latest)) = self.latest.remove(&key) else {
            return;
        };
        for hash in latest.anchors() {
            if self.anchors.get(&hash) == Some(&key) {
                self.anchors.remove(&hash);
            }
        }
        self.weight -= latest.weight();
        IN_PROCESS.fetch_sub(latest.weight(), Relaxed);
    }

    #[cfg(test)]
    pub fn is_within_bounds(&self) -> bool {
        self.weight <= MAX_BLOCKS && self.anchors.len() <= 5 * self.latest.len()
    }
}

impl Drop for Conversations {
    fn drop(&mut self) {
        IN_PROCESS.fetch_sub(self.weight, Relaxed);
    }
}

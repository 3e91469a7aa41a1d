//! What the counter looks up, built from a vocabulary's list of merges.

use std::collections::HashSet;

use super::characters::Characters;
use super::index::{Index, SLOTS, filled, mix};
use super::key::Key;
use crate::count::text::words::WordCache;
use crate::huge_pages::HugeSlice;
use crate::simd::{self, prefetch};

/// A token's id: a byte's own value, or 256 plus the rank of the merge that makes it.
pub type Token = u32;

const TOKEN_BITS: u32 = 18;
/// No token. It ranks after every real one and merges with none.
pub const NONE: Token = (1 << TOKEN_BITS) - 1;

const SKETCHES: usize = 1 << 16;
/// These take 2 MiB.
const CACHED_PIECES: usize = 256 << 10;

pub struct Tables {
    pub characters: Characters,
    /// The counts of recent pieces that are not short tokens.
    pub recent: WordCache,
    /// The merge of each two bytes.
    byte_pairs: Box<[[Token; 256]; 256]>,
    pair_index: Index,
    /// The left, the right and the merged token, packed.
    pairs: HugeSlice<u64>,
    short_index: Index,
    short_tokens: HugeSlice<Key>,
    long_tokens: HashSet<Box<[u8]>>,
    /// Which values of [`sketch`] some long token has. It turns most long pieces away cheaply.
    long_sketches: Box<[u64; SKETCHES / 64]>,
}

/// A pair of tokens and its slot, packed.
#[derive(Clone, Copy)]
pub struct PairProbe(u64);

const _: () = assert!(SLOTS == 1 << TOKEN_BITS, "a slot takes a token's bits");

impl Tables {
    pub fn new(file: &[u8]) -> Self {
        let merges = read_merges(file);
        let spellings = Spellings::new(merges.clone());

        let mut hashes: Vec<u64> = merges
            .clone()
            .map(|(left, right, _)| hash_pair(pack(left, right)))
            .collect();
        let pair_index = Index::new(&hashes);
        let mut pairs = HugeSlice::new(SLOTS, || u64::MAX);
        let mut byte_pairs = filled([NONE; 256]);
        for ((left, right, merged), &hash) in merges.clone().zip(&hashes) {
            pairs[pair_index.slot(hash)] = pack(left, right) << TOKEN_BITS | u64::from(merged);
            if left | right < 256 {
                byte_pairs[left as usize][right as usize] = merged;
            }
        }

        hashes.clear();
        hashes.extend(spellings.short().map(Key::hash));
        let short_index = Index::new(&hashes);
        let mut short_tokens = HugeSlice::new(SLOTS, || Key::VACANT);
        for (key, &hash) in spellings.short().zip(&hashes) {
            short_tokens[short_index.slot(hash)] = key;
        }

        let mut long_sketches = filled(0);
        for sketch in spellings.long().map(sketch) {
            long_sketches[sketch / 64] |= 1 << (sketch % 64);
        }

        Self {
            characters: Characters::new(merges, &spellings),
            recent: WordCache::new(CACHED_PIECES),
            byte_pairs,
            pair_index,
            pairs,
            short_index,
            short_tokens,
            long_tokens: spellings.long().map(Box::from).collect(),
            long_sketches,
        }
    }

    /// Brings into the processor's cache the small tables that a long text will read most of.
    pub fn warm(&self) {
        self.short_index.warm();
        self.pair_index.warm();
        let printable = usize::from(b' ')..0x80;
        for row in &self.byte_pairs[printable.clone()] {
            simd::warm(&row[printable.clone()], Token::clone);
        }
    }

    /// Starts to look up two neighbouring tokens.
    #[inline(always)]
    pub fn probe_pair(&self, [left, right]: [Token; 2]) -> PairProbe {
        let pair = pack(left, right);
        let slot = self.pair_index.slot(hash_pair(pair));
        prefetch(&self.pairs[slot]);
        PairProbe(pair << TOKEN_BITS | slot as u64)
    }

    /// The token that the pair merges into, or [`NONE`].
    #[inline(always)]
    pub fn merged(&self, probe: PairProbe) -> Token {
        let entry = self.pairs[probe.0 as usize % SLOTS];
        let found = (entry ^ probe.0) >> TOKEN_BITS == 0;
        std::hint::select_unpredictable(found, entry as Token & NONE, NONE)
    }

    /// [`Self::merged`] for two bytes, from a table that stays in cache.
    #[inline(always)]
    pub fn merge_bytes(&self, left: u8, right: u8) -> Token {
        self.byte_pairs[usize::from(left)][usize::from(right)]
    }

    /// A function that starts to look up a piece. It returns the only short token that the piece
    /// could be, without reading it.
    #[inline(always)]
    pub fn short_prober<'a>(&'a self) -> impl Fn(Key) -> &'a Key {
        let (slot, tokens) = (self.short_index.finder(), &self.short_tokens[..SLOTS]);
        #[inline(always)]
        move |key| {
            let token = &tokens[slot(key.hash())];
            prefetch(token);
            token
        }
    }

    /// Whether a piece too long for a [`Key`] is one token.
    pub fn is_long_token(&self, piece: &[u8]) -> bool {
        let sketch = sketch(piece);
        self.long_sketches[sketch / 64] >> (sketch % 64) & 1 == 1
            && self.long_tokens.contains(piece)
    }
}

/// The bytes of every token.
pub struct Spellings {
    bytes: Vec<u8>,
    /// Token `n` is `bytes[starts[n]..starts[n + 1]]`.
    starts: Vec<u32>,
}

impl Spellings {
    fn new(merges: impl Iterator<Item = (Token, Token, Token)>) -> Self {
        let mut all = Self {
            bytes: (0..=u8::MAX).collect(),
            starts: (0..=256).collect(),
        };
        for (left, right, _) in merges {
            all.bytes.extend_from_within(all.range(left));
            all.bytes.extend_from_within(all.range(right));
            all.starts.push(all.bytes.len() as u32);
        }
        all
    }

    pub fn get(&self, token: Token) -> &[u8] {
        &self.bytes[self.range(token)]
    }

    fn range(&self, token: Token) -> std::ops::Range<usize> {
        self.starts[token as usize] as usize..self.starts[token as usize + 1] as usize
    }

    fn ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.starts
            .array_windows()
            .map(|&[start, end]| start as usize..end as usize)
    }

    fn short(&self) -> impl Iterator<Item = Key> {
        self.ranges()
            .filter(|range| range.len() <= Key::BYTES && self.bytes[range.end - 1] != 0xFF)
            .map(|range| Key::new(&self.bytes, range.start, range.end))
    }

    fn long(&self) -> impl Iterator<Item = &[u8]> {
        self.ranges()
            .filter(|range| range.len() > Key::BYTES)
            .map(|range| &self.bytes[range])
    }
}

/// The left, the right and the merged token of each merge, in rank order.
pub fn read_merges(file: &[u8]) -> impl Iterator<Item = (Token, Token, Token)> + Clone {
    let pairs = records(file).iter().map(read_pair);
    pairs
        .zip(256..)
        .map(|((left, right), merged)| (left, right, merged))
}

/// The left and the right token of the merge that makes `merged`.
pub fn merge_at(file: &[u8], merged: Token) -> (Token, Token) {
    read_pair(&records(file)[merged as usize - 256])
}

fn records(file: &[u8]) -> &[[u8; 5]] {
    let records = file.strip_prefix(b"merges1\n");
    records
        .expect("a shipped vocabulary has a known format")
        .as_chunks()
        .0
}

fn read_pair(&[a, b, c, d, e]: &[u8; 5]) -> (Token, Token) {
    let pair = u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]);
    ((pair >> TOKEN_BITS) as Token, pair as Token & NONE)
}

#[inline(always)]
fn pack(left: Token, right: Token) -> u64 {
    u64::from(left) << TOKEN_BITS | u64::from(right)
}

#[inline(always)]
fn hash_pair(pair: u64) -> u64 {
    mix(pair, 0)
}

/// A few bits that depend on both ends of a long piece.
fn sketch(piece: &[u8]) -> usize {
    let word = |bytes: Option<&[u8; 8]>| bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes));
    mix(word(piece.first_chunk()), word(piece.last_chunk())) as usize % SKETCHES
}

//! What the counter looks up, built from a vocabulary's list of merges.

use super::characters::Characters;
use super::index::{Index, filled};

/// A token's id: a byte's own value, or 256 plus the rank of the merge that makes it.
pub type Token = u32;

const TOKEN_BITS: u32 = 18;
/// No token. It ranks after every real one and merges with none.
pub const NONE: Token = (1 << TOKEN_BITS) - 1;

const SLOTS: usize = 1 << TOKEN_BITS;
const LONG_SLOTS: usize = 1 << 13;

pub struct Tables {
    pub characters: Characters,
    /// The merge of each two bytes.
    byte_pairs: Box<[[Token; 256]; 256]>,
    pair_index: Index<SLOTS>,
    /// The left, the right and the merged token, packed.
    pairs: Box<[u64; SLOTS]>,
    short_index: Index<SLOTS>,
    short_tokens: Box<[u128; SLOTS]>,
    long_index: Index<LONG_SLOTS>,
    long_tokens: Box<[Box<[u8]>; LONG_SLOTS]>,
}

impl Tables {
    pub fn new(file: &[u8]) -> Self {
        let merges = read_merges(file);
        let spellings = Spellings::new(merges.clone());

        let mut hashes: Vec<u64> = merges
            .clone()
            .map(|(left, right, _)| hash_pair(pack(left, right)))
            .collect();
        let pair_index = Index::new(&hashes);
        let mut pairs = filled(u64::MAX);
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
        let mut short_tokens = filled(0);
        for (key, &hash) in spellings.short().zip(&hashes) {
            short_tokens[short_index.slot(hash)] = key.0;
        }

        hashes.clear();
        hashes.extend(spellings.long().map(hash_long));
        let long_index = Index::new(&hashes);
        let mut long_tokens = filled(Box::default());
        for (token, &hash) in spellings.long().zip(&hashes) {
            long_tokens[long_index.slot(hash)] = token.into();
        }

        Self {
            characters: Characters::new(merges, &spellings),
            byte_pairs,
            pair_index,
            pairs,
            short_index,
            short_tokens,
            long_index,
            long_tokens,
        }
    }

    /// The token that `left` and `right` merge into, or [`NONE`].
    #[inline(always)]
    pub fn merge(&self, left: Token, right: Token) -> Token {
        let pair = pack(left, right);
        let entry = self.pairs[self.pair_index.slot(hash_pair(pair))];
        std::hint::select_unpredictable(entry >> TOKEN_BITS == pair, entry as Token & NONE, NONE)
    }

    /// [`Self::merge`] for two bytes, from a table that stays in cache.
    #[inline(always)]
    pub fn merge_bytes(&self, left: u8, right: u8) -> Token {
        self.byte_pairs[usize::from(left)][usize::from(right)]
    }

    #[inline(always)]
    pub fn is_short_token(&self, key: Key) -> bool {
        self.short_tokens[self.short_index.slot(key.hash())] == key.0
    }

    /// Whether a piece too long for a [`Key`] is one token.
    pub fn is_long_token(&self, piece: &[u8]) -> bool {
        *self.long_tokens[self.long_index.slot(hash_long(piece))] == *piece
    }
}

/// A short piece as a number. Its bytes are inverted and padded with zeros, which is unambiguous
/// because UTF-8 has no byte 0xFF.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key(u128);

impl Key {
    pub const BYTES: usize = 16;

    /// The key of `text[start..end]`, or of as much of it as fits.
    #[inline(always)]
    pub fn new(text: &[u8], start: usize, end: usize) -> Self {
        const MASKS: [u128; Key::BYTES + 1] = {
            let mut masks = [0; Key::BYTES + 1];
            let mut len = 1;
            while len <= Key::BYTES {
                masks[len] = masks[len - 1] << 8 | 0xFF;
                len += 1;
            }
            masks
        };
        let rest = &text[start..];
        let bytes = match (rest.first_chunk(), text.last_chunk()) {
            (Some(bytes), _) => u128::from_le_bytes(*bytes),
            (_, Some(bytes)) => u128::from_le_bytes(*bytes) >> (8 * (Self::BYTES - rest.len())),
            _ => text[start..end]
                .iter()
                .rfold(0, |bytes, &byte| bytes << 8 | u128::from(byte)),
        };
        Self(!bytes & MASKS[(end - start).min(Self::BYTES)])
    }

    /// How many of the piece's bytes are ASCII.
    #[inline(always)]
    pub fn ascii_len(self) -> usize {
        (self.0 & u128::from_le_bytes([0x80; Self::BYTES])).count_ones() as usize
    }

    /// The piece, padded with 0xFF.
    #[inline(always)]
    pub fn bytes(self) -> [u8; Self::BYTES] {
        (!self.0).to_le_bytes()
    }

    #[inline(always)]
    pub fn hash(self) -> u64 {
        mix(self.0 as u64, (self.0 >> 64) as u64)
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
fn read_merges(file: &[u8]) -> impl Iterator<Item = (Token, Token, Token)> + Clone {
    let records = file
        .strip_prefix(b"merges1\n")
        .expect("a shipped vocabulary has a known format");
    records
        .as_chunks()
        .0
        .iter()
        .zip(256..)
        .map(|(&[a, b, c, d, e], merged)| {
            let pair = u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]);
            ((pair >> TOKEN_BITS) as Token, pair as Token & NONE, merged)
        })
}

#[inline(always)]
fn pack(left: Token, right: Token) -> u64 {
    u64::from(left) << TOKEN_BITS | u64::from(right)
}

#[inline(always)]
fn hash_pair(pair: u64) -> u64 {
    mix(pair, 0)
}

fn hash_long(piece: &[u8]) -> u64 {
    twox_hash::XxHash3_128::oneshot(piece) as u64
}

#[inline(always)]
fn mix(low: u64, high: u64) -> u64 {
    let product =
        u128::from(low ^ 0x243F_6A88_85A3_08D3) * u128::from(high ^ 0x9E37_79B9_7F4A_7C15);
    product as u64 ^ (product >> 64) as u64
}

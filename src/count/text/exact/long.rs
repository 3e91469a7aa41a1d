//! Byte-pair merging of a piece of any length, a stretch at a time.
//!
//! A list of tokens is right if, for each two neighbours in it, merging their bytes alone gives
//! those same two tokens. So the bytes of the last few tokens are merged afresh together with the
//! next stretch. If the first of those tokens comes out the same, it still agrees with the one
//! before it, and the whole list is right. Otherwise the stretch reaches further back.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::tables::{NONE, Tables, Token};

const STRETCH: usize = 1024;
/// How many tokens a stretch reaches back at first. A cut inside a long run of one character leaves
/// a few short tokens, and this is enough to pass them.
const REDO: usize = 8;

/// What two neighbours merge into, or [`NONE`].
pub trait Merges {
    fn of_tokens(&self, left: Token, right: Token) -> Token;

    fn of_bytes(&self, left: u8, right: u8) -> Token {
        self.of_tokens(left.into(), right.into())
    }
}

impl Merges for Tables {
    #[inline]
    fn of_tokens(&self, left: Token, right: Token) -> Token {
        self.merged(self.probe_pair([left, right]))
    }

    #[inline]
    fn of_bytes(&self, left: u8, right: u8) -> Token {
        self.merge_bytes(left, right)
    }
}

pub fn count(merges: &impl Merges, piece: &[u8]) -> u64 {
    token_lengths(merges, piece, STRETCH).len() as u64
}

pub fn token_lengths(merges: &impl Merges, piece: &[u8], stretch: usize) -> Vec<u8> {
    let mut lengths: Vec<u8> = Vec::new();
    // A long run of one character repeats the same stretch.
    let (mut last_bytes, mut fresh): (&[u8], _) = (&[], Vec::new());
    for done in (0..piece.len()).step_by(stretch) {
        let end = piece.len().min(done + stretch);
        let mut redo = REDO;
        loop {
            let keep = lengths.len().saturating_sub(redo);
            let start = done
                - lengths[keep..]
                    .iter()
                    .map(|&len| usize::from(len))
                    .sum::<usize>();
            if piece[start..end] != *last_bytes {
                last_bytes = &piece[start..end];
                fresh = merge(merges, last_bytes);
            }
            if keep == 0 || fresh[0] == lengths[keep] {
                lengths.truncate(keep);
                lengths.extend(&fresh);
                break;
            }
            redo *= 2;
        }
    }
    lengths
}

/// The token that starts at some byte.
struct Part {
    token: Token,
    /// What it would merge into with the next token.
    merged: Token,
    len: u8,
    previous_len: u8,
}

/// Plain BPE: the length of each token of `bytes`.
pub fn merge(merges: &impl Merges, bytes: &[u8]) -> Vec<u8> {
    let entry = |merged: Token, at: usize| Reverse(u64::from(merged) << 40 | at as u64);
    let mut parts: Vec<Part> = (0..bytes.len())
        .map(|at| Part {
            token: bytes[at].into(),
            merged: bytes
                .get(at + 1)
                .map_or(NONE, |&next| merges.of_bytes(bytes[at], next)),
            len: 1,
            previous_len: 1,
        })
        .collect();
    let mergeable = parts
        .iter()
        .enumerate()
        .filter(|(_, part)| part.merged != NONE);
    let mut queue: BinaryHeap<_> = mergeable.map(|(at, part)| entry(part.merged, at)).collect();

    while let Some(Reverse(least)) = queue.pop() {
        let (token, at) = ((least >> 40) as Token, (least % (1 << 40)) as usize);
        if parts[at].merged != token {
            continue;
        }
        let right = at + usize::from(parts[at].len);
        let len = parts[at].len + std::mem::take(&mut parts[right].len);
        (parts[right].merged, parts[at].merged) = (NONE, NONE);
        (parts[at].token, parts[at].len) = (token, len);

        let previous = at.checked_sub(parts[at].previous_len.into());
        let next = Some(at + usize::from(len)).filter(|&next| next < parts.len());
        for (left, right) in previous.zip(Some(at)).into_iter().chain(Some(at).zip(next)) {
            let merged = merges.of_tokens(parts[left].token, parts[right].token);
            (parts[left].merged, parts[right].previous_len) = (merged, parts[left].len);
            if merged != NONE {
                queue.push(entry(merged, left));
            }
        }
    }
    parts
        .iter()
        .map(|part| part.len)
        .filter(|&len| len > 0)
        .collect()
}

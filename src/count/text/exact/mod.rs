//! Exact counts from a real vocabulary: what tiktoken's `encode_ordinary` gives, without the tokens.
//!
//! A vocabulary's regex first cuts text into pieces, which no token crosses. [`split`] is that
//! regex written out by hand, and [`ascii`] finds the same cuts 64 bytes at a time with bit
//! arithmetic. Most pieces of English or code are one token, which a single probe of a perfect
//! hash table shows. Pieces are probed in batches with no branch on the outcome, so that the cache
//! misses overlap.
//!
//! The counts of other pieces are cached, since words recur. New ones go through byte-pair merging
//! ([`merger`]). One merge must wait for the one before, so [`batch`] takes many pieces a step at a
//! time, side by side. Outside ASCII, merging starts from whole characters wherever the
//! neighbouring bytes cannot change the result ([`characters`]). A piece that is too long for a
//! batch is merged a stretch at a time ([`long`]), which keeps time linear and memory at a byte a
//! token.
//!
//! Only the list of merges is shipped; [`tables`] builds the rest on first use. All of the above
//! rests on a property that `tools/vocab/generate.py` checks: every token is the merge of two
//! earlier ones, so merges happen in rank order and a token's own bytes merge to that token.

mod ascii;
mod batch;
mod characters;
mod class;
mod counter;
mod index;
mod key;
mod lean;
mod long;
mod merger;
mod simd;
mod split;
mod tables;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use crate::once;
use lean::LeanTables;
pub use split::safe_cut;
use tables::Tables;

/// A vocabulary that ships with tokguard.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Vocabulary {
    O200k,
    Cl100k,
}

impl Vocabulary {
    /// The number of tokens in `text`. What looks like a special token is plain text.
    pub fn count(self, text: &str) -> u64 {
        simd::count(self, self.tables(), text)
    }

    /// The same count, of a short text, without building the full tables.
    pub fn count_sample(self, text: &str) -> u64 {
        static O200K: OnceLock<LeanTables> = OnceLock::new();
        static CL100K: OnceLock<LeanTables> = OnceLock::new();
        let cell = match self {
            Self::O200k => &O200K,
            Self::Cl100k => &CL100K,
        };
        once::made(cell, || LeanTables::new(self.merges())).count(self, text)
    }

    fn tables(self) -> &'static Tables {
        static O200K: OnceLock<Tables> = OnceLock::new();
        static CL100K: OnceLock<Tables> = OnceLock::new();
        let cell = match self {
            Self::O200k => &O200K,
            Self::Cl100k => &CL100K,
        };
        once::made(cell, || Tables::new(self.merges()))
    }

    fn merges(self) -> &'static [u8] {
        static O200K: &[u8] = include_bytes!("../../../../data/vocab/o200k.bin");
        static CL100K: &[u8] = include_bytes!("../../../../data/vocab/cl100k.bin");
        match self {
            Self::O200k => O200K,
            Self::Cl100k => CL100K,
        }
    }
}

//! Estimates tokens from a small fitted table. `docs/maintainers/fitting.md` describes the model.
//! A wide character is one outside ASCII, and a gram is a byte together with its neighbours.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod features;
mod format;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod groups;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg_attr(
    target_arch = "aarch64",
    allow(dead_code, reason = "`neon` replaces it")
)]
mod scalar;
#[cfg(test)]
mod tests;
mod weights;
mod wide;

use crate::{once, simd};
pub use format::UNIT;
use format::{GRAMS, SINGLES};
use scalar::Sums;
use std::sync::OnceLock;
use weights::{File, Weights, sum};

/// The least that each byte costs, in units, and the least that each ASCII byte adds when it
/// differs from the one before. Ordinary text costs more than this. The floors are for text that is
/// built from the table's cheapest grams.
const BYTE_FLOOR: i64 = 1;
const CHANGE_FLOOR: i64 = 9;
/// A wide character costs at least its own weight divided by this, whatever its neighbours.
const WIDE_FLOOR_DIVISOR: i64 = 4;

/// The tokenizer family that a table was fitted to.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Table {
    O200k,
    Cl100k,
    Gemini,
    ClaudeOld,
    ClaudeNew,
    Qwen,
    DeepSeek,
    Mistral,
    Llama,
    Generic,
    Qwen35,
    Kimi,
}

/// In the order of [`Table`].
static FILES: [&File; 12] = [
    include_bytes!("../../../../data/text/o200k.bin"),
    include_bytes!("../../../../data/text/cl100k.bin"),
    include_bytes!("../../../../data/text/gemini.bin"),
    include_bytes!("../../../../data/text/claude_old.bin"),
    include_bytes!("../../../../data/text/claude_new.bin"),
    include_bytes!("../../../../data/text/qwen.bin"),
    include_bytes!("../../../../data/text/deepseek.bin"),
    include_bytes!("../../../../data/text/mistral.bin"),
    include_bytes!("../../../../data/text/llama.bin"),
    include_bytes!("../../../../data/text/generic.bin"),
    include_bytes!("../../../../data/text/qwen35.bin"),
    include_bytes!("../../../../data/text/kimi.bin"),
];

/// An estimate in [`UNIT`]s, and how many of them are for characters outside ASCII.
#[derive(Clone, Copy)]
pub struct Cost {
    pub units: u64,
    pub wide: u64,
}

impl Table {
    /// The estimated tokens in `utf8`, in [`UNIT`]s: none if it is empty, else at least one token.
    #[inline]
    pub fn cost(self, utf8: &[u8]) -> u64 {
        self.detailed_cost(utf8).units
    }

    pub fn detailed_cost(self, utf8: &[u8]) -> Cost {
        if utf8.len() <= 1 {
            let units = UNIT * utf8.len() as u64;
            return Cost { units, wide: 0 };
        }
        let weights = self.weights();
        let sums = sums(weights, utf8);
        let (wide, wide_floor) = if sums.has_wide {
            wide_cost(weights, utf8)
        } else {
            (0, 0)
        };
        let digits = weights.digit_group * sums.digit_groups as i64;
        let fitted = weights.start + sum(GRAMS, sums.weights, utf8.len()) + digits + wide;
        let mut floor = BYTE_FLOOR * utf8.len() as i64 + wide_floor;
        // One long word can be a single token, so a string's first few changes are free.
        let change_floor = |changes: i64| (CHANGE_FLOOR * changes - UNIT as i64).max(0);
        if fitted < floor + change_floor(utf8.len() as i64) {
            floor += change_floor(ascii_changes(utf8));
        }
        // No vocabulary joins two words, bar the odd contraction.
        let words = sums.words + u64::from(utf8.last().is_some_and(u8::is_ascii_alphabetic));
        Cost {
            units: (fitted.max(floor) as u64).max(UNIT * words.max(1)),
            wide: wide as u64,
        }
    }

    #[inline]
    fn weights(self) -> &'static Weights {
        static LOADED: [OnceLock<Weights>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];
        once::made(&LOADED[self as usize], || {
            Weights::new(FILES[self as usize])
        })
    }
}

#[inline]
fn sums(weights: &Weights, text: &[u8]) -> Sums {
    #[cfg(target_arch = "x86_64")]
    if text.len() >= avx512::SHORTEST
        && let Some(cpu) = avx512::Cpu::found()
    {
        return cpu.sums(weights, text);
    } else if let Some(cpu) = avx2::Cpu::found() {
        return cpu.sums(weights, text);
    }
    #[cfg(target_arch = "aarch64")]
    return neon::sums(weights, text);
    #[cfg(not(target_arch = "aarch64"))]
    scalar::sums(weights, text)
}

fn ascii_changes(text: &[u8]) -> i64 {
    // Counting in bytes, which 224 changes cannot overflow, lets the compiler use whole vectors.
    let count = |(before, after): (&[u8], &[u8])| {
        let changes = before
            .iter()
            .zip(after)
            .map(|(a, b)| u8::from((a != b) & b.is_ascii()));
        i64::from(changes.sum::<u8>())
    };
    text.chunks(224).zip(text[1..].chunks(224)).map(count).sum()
}

/// What the characters outside ASCII add to the fitted cost, and to the floor.
#[inline(never)]
fn wide_cost(weights: &Weights, text: &[u8]) -> (i64, i64) {
    let wide::WideSums { alone, joined } = if wide::is_dense(text) {
        simd::vectorised(
            #[inline(always)]
            || wide::batched(weights, text),
        )
    } else {
        wide::scalar(weights, text)
    };
    let alone = SINGLES.step * alone as i64;
    // The sum is never negative, or crafted characters could cancel the cost of the ASCII near them.
    ((alone + joined).max(0), alone / WIDE_FLOOR_DIVISOR)
}

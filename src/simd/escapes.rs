//! JSON's escapes as bit masks and look-up tables, which the vector routines share.

use super::scalar::Run;
use super::{portable, rarely};

/// The backslashes that begin an escape: in each run of them, every other one from its start.
/// `pending` marks a byte that is known to be the second of an escape.
#[inline]
pub fn escape_starts(backslashes: u64, pending: u64) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    // This is a branch, so that the usual block need not wait for the one before.
    if backslashes & (backslashes << 1 | pending) == 0 {
        return backslashes;
    }
    rarely();
    let backslashes = backslashes & !pending;
    let run_starts = backslashes & !(backslashes << 1);
    // Adding a run's first bit clears the whole run.
    let even_runs = backslashes & !backslashes.wrapping_add(run_starts & EVEN);
    (even_runs & EVEN) | (backslashes & !even_runs & !EVEN)
}

/// Indexed by a letter's high four bits: the bits to flip in its low four, so that the letters of
/// no two escapes have the same low bits. The result is the letter's slot.
pub const FLIPS: [u8; 16] = {
    let mut flips = [0; 16];
    (flips[6], flips[7]) = (3, 4);
    flips
};

/// For each slot: the letter of an escape, and the byte that it stands for.
pub const SLOTS: [[u8; 16]; 2] = {
    let (letters, meanings) = (b"\"\\/btnfr", b"\"\\/\x08\t\n\x0C\r");
    let mut slots = [[0xFF; 16], [0; 16]];
    let mut index = 0;
    while index < letters.len() {
        let letter = letters[index];
        let at = ((letter ^ FLIPS[letter as usize >> 4]) & 0x0F) as usize;
        assert!(slots[1][at] == 0, "two letters share a slot");
        (slots[0][at], slots[1][at]) = (letter, meanings[index]);
        index += 1;
    }
    slots
};

/// For each set of bytes to drop from eight: the shuffle that closes the gaps, and how many stay.
pub static SQUEEZES: ([u64; 256], [u8; 256]) = {
    let mut squeezes = ([0; 256], [0; 256]);
    let mut step = 0;
    while step < 256 * 8 {
        let (dropped, byte) = (step / 8, step % 8);
        if dropped >> byte & 1 == 0 {
            squeezes.0[dropped] |= (byte as u64) << (8 * squeezes.1[dropped]);
            squeezes.1[dropped] += 1;
        }
        step += 1;
    }
    squeezes
};

/// A mask for each class of byte in a block of 64. Bit `n` stands for byte `n`.
pub struct StringMasks {
    /// Quotes and control bytes.
    pub ends: u64,
    pub backslashes: u64,
    /// Those that could be the second byte of a two-byte escape.
    pub letters: u64,
    /// Those outside ASCII.
    pub wide: u64,
}

/// See [`super::string_run`].
#[inline(always)]
pub fn string_run(bytes: &[u8], masks: impl Fn(&[u8; 64]) -> StringMasks) -> Run {
    // `pending` is 1 when the first byte of a block is the second of an escape.
    let (mut at, mut pending, mut escapes, mut wide) = (0, 0, 0, 0);
    for block in bytes.as_chunks().0 {
        let block = masks(block);
        let starts = escape_starts(block.backslashes, pending);
        let seconds = starts << 1 | pending;
        let stops = (block.ends & !seconds) | (seconds & !block.letters);
        if stops != 0 {
            let (stop, before) = (stops.trailing_zeros(), !stops & (stops - 1));
            return Run {
                len: at + stop as usize - (seconds >> stop & 1) as usize,
                escapes: escapes | (seconds & before) != 0,
                wide: wide | (block.wide & before) != 0,
            };
        }
        (at, pending) = (at + 64, starts >> 63);
        (escapes, wide) = (escapes | seconds, wide | block.wide);
    }
    at -= pending as usize;
    let run = Run {
        len: at,
        escapes: escapes != 0,
        wide: wide != 0,
    };
    run.then(portable::string_run(&bytes[at..]))
}

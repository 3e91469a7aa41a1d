//! The counting loop: cut a batch of pieces, look each up whole, merge those that are not tokens.

use super::ascii::{Masks, WIDTH};
use super::key::Key;
use super::merger::Merger;
use super::tables::Tables;
use super::{Vocabulary, split};

/// The most pieces in a batch.
const BATCH: usize = 256;
/// A text of so many bytes will read most of the indexes.
const WORTH_WARMING: usize = 8192;

#[inline(always)]
pub fn count(
    vocabulary: Vocabulary,
    tables: &Tables,
    text: &str,
    masks: impl Fn(&[u8; WIDTH]) -> Masks,
) -> u64 {
    let text = text.as_bytes();
    if text.len() >= WORTH_WARMING {
        tables.warm();
    }
    let mut merger = Merger::new(tables, text.len());
    let mut whole = 0;
    // Piece `n` of a batch is `text[cuts[n]..cuts[n + 1]]`.
    let mut cuts = [0; BATCH + 1];
    let mut probes = Vec::with_capacity(text.len().min(BATCH));
    let mut missed = [0; BATCH];
    while cuts[0] < text.len() {
        let pieces = cut(vocabulary, text, &mut cuts, &masks);
        probes.clear();
        probes.extend(cuts[..=pieces].array_windows().map(|&[start, end]| {
            let key = Key::new(text, start, end);
            (key, tables.probe_short(key))
        }));
        let mut misses = 0;
        for (n, &(key, token)) in probes.iter().enumerate() {
            missed[misses % BATCH] = n as u8;
            misses += usize::from(key != *token);
        }
        whole += (pieces - misses) as u64;
        for n in missed[..misses].iter().map(|&n| usize::from(n)) {
            merger.push(&text[cuts[n]..cuts[n + 1]], probes[n].0);
        }
        cuts[0] = cuts[pieces];
    }
    whole + merger.finish()
}

/// Writes the ends of the pieces that follow `cuts[0]`, and returns how many.
#[inline(always)]
fn cut(
    vocabulary: Vocabulary,
    text: &[u8],
    cuts: &mut [usize; BATCH + 1],
    masks: impl Fn(&[u8; WIDTH]) -> Masks,
) -> usize {
    let (mut at, mut pieces) = (cuts[0], 0);
    while at < text.len() && pieces + WIDTH <= BATCH {
        let rest = &text[at..];
        let mut ends = 0;
        if rest.first_chunk::<8>().is_some_and(|head| head.is_ascii()) {
            let mut padded;
            let block = if let Some(block) = rest.first_chunk() {
                block
            } else {
                // The masks stop short of the padding, which is not ASCII.
                padded = [0xFF; WIDTH];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            };
            ends = masks(block).piece_ends(vocabulary);
        }
        if ends == 0 {
            at = split::piece_end(vocabulary, text, at);
            pieces += 1;
            cuts[pieces] = at;
            continue;
        }
        let (found, last) = (ends.count_ones() as usize, ends.ilog2() as usize);
        // Writing too many is cheaper than a loop whose length cannot be predicted.
        for group in cuts[pieces + 1..][..WIDTH].as_chunks_mut::<16>().0 {
            for cut in group {
                *cut = at + ends.trailing_zeros() as usize;
                ends &= ends.wrapping_sub(1);
            }
            if ends == 0 {
                break;
            }
        }
        (at, pieces) = (at + last, pieces + found);
    }
    pieces
}

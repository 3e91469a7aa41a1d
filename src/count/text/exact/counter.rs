//! The counting loop: cut a batch of pieces, look each up whole, and merge those that are neither
//! tokens nor recent.

use super::ascii::{Masks, WIDTH};
use super::key::Key;
use super::merger::Merger;
use super::tables::Tables;
use super::{Vocabulary, split};

/// The most pieces in a batch.
const BATCH: usize = 1024;
/// A text of so many bytes will read most of the indexes.
const WORTH_WARMING: usize = 8192;
/// A block, and enough after it to read a key at any of its bytes.
const VIEW: usize = WIDTH + Key::BYTES;

/// A piece that is being looked up.
#[derive(Clone)]
struct Probe<'a> {
    key: Key,
    /// The only short token that the piece could be.
    token: &'a Key,
    start: usize,
}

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
    let mut merger = Merger::new(tables);
    let recent = tables.recent.scoped();
    let probe = tables.short_prober();
    let blank = Probe {
        key: Key::VACANT,
        token: &Key::VACANT,
        start: 0,
    };
    // A short text takes smaller batches, since it would not repay the time to fill more room.
    let enough = (text.len() / 8).min(BATCH - WIDTH);
    let mut room = vec![blank; text.len().min(enough + WIDTH)];
    let (mut missed, mut words) = ([0; BATCH], Vec::new());
    let (mut at, mut tokens) = (0, 0);
    while at < text.len() {
        let mut pieces = 0;
        while at < text.len() && pieces <= enough {
            at = cut(vocabulary, text, at, &masks, |key, start| {
                let token = probe(key);
                room[pieces] = Probe { key, token, start };
                pieces += 1;
            });
        }
        let probes = &room[..pieces];
        let mut misses = 0;
        for (n, probe) in probes.iter().enumerate() {
            missed[misses % BATCH] = n as u16;
            misses += usize::from(probe.key != *probe.token);
        }
        tokens += (pieces - misses) as u64;
        let missed = missed[..misses].iter().map(|&n| {
            let (probe, next) = (&probes[usize::from(n)], probes.get(usize::from(n) + 1));
            (
                &text[probe.start..next.map_or(at, |next| next.start)],
                probe.key,
            )
        });
        words.clear();
        for (piece, key) in missed.clone() {
            let word = match piece.len() {
                ..=Key::BYTES => recent.short(key.number()),
                _ => recent.long(piece),
            };
            word.prefetch();
            words.push(word);
        }
        for ((piece, key), &word) in missed.zip(&words) {
            match word.get() {
                Some(known) => tokens += known,
                None => merger.push(piece, key, word),
            }
        }
    }
    tokens + merger.finish()
}

/// Visits the key and start of the next pieces, at least one and fewer than [`WIDTH`].
/// Returns their end.
#[inline(always)]
fn cut(
    vocabulary: Vocabulary,
    text: &[u8],
    at: usize,
    masks: impl Fn(&[u8; WIDTH]) -> Masks,
    mut visit: impl FnMut(Key, usize),
) -> usize {
    let rest = &text[at..];
    if rest.first_chunk::<8>().is_some_and(|head| head.is_ascii()) {
        let mut padded;
        let view = if let Some(view) = rest.first_chunk::<VIEW>() {
            view
        } else {
            // The masks stop short of the padding, which is not ASCII.
            padded = [0xFF; VIEW];
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        };
        let mut ends = masks(&view.as_chunks().0[0]).piece_ends(vocabulary);
        let mut start = 0;
        while ends != 0 {
            let end = ends.trailing_zeros() as usize;
            // The remainder changes nothing, but spares the bounds checks.
            visit(Key::new(view, start % WIDTH, end), at + start);
            (start, ends) = (end, ends & (ends - 1));
        }
        if start > 0 {
            return at + start;
        }
    }
    let end = split::piece_end(vocabulary, text, at);
    visit(Key::new(text, at, end), at);
    end
}

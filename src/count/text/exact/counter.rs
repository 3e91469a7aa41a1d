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
/// A block, and enough after it to read a key at any of its bytes.
const WINDOW: usize = WIDTH + Key::BYTES;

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
    let mut merger = Merger::new(tables, text.len());
    let blank = Probe {
        key: Key::VACANT,
        token: &Key::VACANT,
        start: 0,
    };
    let mut room = vec![blank; text.len().min(BATCH)];
    let mut missed = [0; BATCH];
    let (mut at, mut whole) = (0, 0);
    while at < text.len() {
        let mut pieces = 0;
        while at < text.len() && pieces + WIDTH <= BATCH {
            at = cut(vocabulary, text, at, &masks, |key, start| {
                let token = tables.probe_short(key);
                room[pieces] = Probe { key, token, start };
                pieces += 1;
            });
        }
        let probes = &room[..pieces];
        let mut misses = 0;
        for (n, probe) in probes.iter().enumerate() {
            missed[misses % BATCH] = n as u8;
            misses += usize::from(probe.key != *probe.token);
        }
        whole += (pieces - misses) as u64;
        for n in missed[..misses].iter().map(|&n| usize::from(n)) {
            let end = probes.get(n + 1).map_or(at, |next| next.start);
            merger.push(&text[probes[n].start..end], probes[n].key);
        }
    }
    whole + merger.finish()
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
        let window = if let Some(window) = rest.first_chunk::<WINDOW>() {
            window
        } else {
            // The masks stop short of the padding, which is not ASCII.
            padded = [0xFF; WINDOW];
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        };
        let mut ends = masks(&window.as_chunks().0[0]).piece_ends(vocabulary);
        let mut start = 0;
        while ends != 0 {
            let end = ends.trailing_zeros() as usize;
            // The remainder changes nothing, but spares the bounds checks.
            visit(Key::new(window, start % WIDTH, end), at + start);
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

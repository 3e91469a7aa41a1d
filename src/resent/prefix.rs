//! Parsing a body without the start that an earlier one shares.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::recent::Recent;
use super::{ResumePoint, ResumePoints};
use crate::count::text::memo::{self, Memo};
use crate::error::{MAX_BYTES, Result};
use crate::input::{Json, ParsedItems};
use crate::once;

/// The bytes by which a body is recognised. They lie past most system prompts, which many
/// conversations share. A shorter body is read quickly enough.
const SAMPLE: Range<usize> = (32 << 10) - 256..32 << 10;
/// Clients move a cache marker along the last few messages, so those are left out.
const UNSETTLED_ITEMS: usize = 4;
/// The nodes of all prefixes take at most 4 MiB, and those of one a quarter of that.
const ALL_NODES: usize = 256 << 10;
const MOST_NODES: usize = ALL_NODES / 4;

struct ParsedPrefix {
    sample: u128,
    hash: u128,
    items: ParsedItems,
}

static PREFIXES: Recent<Arc<ParsedPrefix>> = Recent::new();

/// As [`Json::parse`]. There are resume points only for a long body that may have been sent before.
#[inline]
pub fn parse(bytes: &[u8]) -> Result<(Json<'_>, Option<ResumePoints>)> {
    match bytes.get(SAMPLE).map(memo::hash) {
        Some(sample) if bytes.len() <= MAX_BYTES && was_seen(sample) => parse_again(bytes, sample),
        _ => Ok((Json::parse(bytes)?, None)),
    }
}

/// Keeping a prefix takes a pass over it, which is spent only on a body that has come back.
fn was_seen(sample: u128) -> bool {
    static SAMPLES: OnceLock<Memo> = OnceLock::new();
    let samples = once::made(&SAMPLES, || Memo::new(1024));
    let seen = samples.get(sample).is_some();
    if !seen {
        samples.put(sample, 0);
    }
    seen
}

fn parse_again(bytes: &[u8], sample: u128) -> Result<(Json<'_>, Option<ResumePoints>)> {
    let bytes_read = Json::without_byte_order_mark(bytes);
    let mut hashes = PrefixHashes::of(bytes_read);
    let known = PREFIXES
        .find(|prefix| prefix.sample == sample && prefix.items.end() < bytes_read.len())
        .filter(|prefix| hashes.up_to(prefix.items.end()) == prefix.hash);
    let json = Json::parse_with(bytes, known.as_ref().map(|prefix| &prefix.items))?;
    let Some(items) = json.parsed_items(UNSETTLED_ITEMS, MOST_NODES) else {
        return Ok((json, None));
    };
    let next = ParsedPrefix {
        sample,
        hash: hashes.up_to(items.end()),
        items,
    };
    let point = |prefix: &ParsedPrefix| ResumePoint {
        position: prefix.items.positions().end,
        hash: prefix.hash,
    };
    let resume_points = ResumePoints {
        list: next.items.positions().start - 1,
        known: known.as_deref().map(point),
        next: point(&next),
    };
    let replaces = |old: &Arc<ParsedPrefix>| old.sample == sample;
    let size = |prefix: &Arc<ParsedPrefix>| prefix.items.positions().len();
    PREFIXES.keep(Arc::new(next), replaces, size, ALL_NODES);
    Ok((json, Some(resume_points)))
}

/// The hashes of a body's prefixes, for about one pass over the longest.
struct PrefixHashes<'a> {
    bytes: &'a [u8],
    blocks: Vec<[u8; 16]>,
}

impl<'a> PrefixHashes<'a> {
    const BLOCK: usize = 16 << 10;

    fn of(bytes: &'a [u8]) -> Self {
        let blocks = Vec::with_capacity(bytes.len() / Self::BLOCK);
        PrefixHashes { bytes, blocks }
    }

    fn up_to(&mut self, end: usize) -> u128 {
        let blocks = self.bytes[..end].chunks_exact(Self::BLOCK);
        let (count, tail) = (blocks.len(), memo::hash(blocks.remainder()));
        let new = blocks.skip(self.blocks.len());
        self.blocks
            .extend(new.map(|block| memo::hash(block).to_le_bytes()));
        let whole = memo::hash(self.blocks[..count].as_flattened());
        memo::hash([whole, tail].map(u128::to_le_bytes).as_flattened())
    }
}

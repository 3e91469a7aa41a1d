//! The step that cuts the middle out of large tool results.
//!
//! It first decides on a size for each block, and cuts only those that the other steps leave.

use std::ops::Range;

use super::{Trimmer, middle, server_output};
use crate::error::Result;
use crate::input::{Kind, NewValue, Value, compact};
use crate::outline::{Block, Content};

/// A result that is cut may take up to `1 / SHARE` of the room.
const SHARE: i64 = 4;
/// A result is cut to no less than this, which holds the mark and its framing.
const LEAST_SIZE: i64 = 48;

/// The `upper` that each block is to have.
pub struct Sizes {
    /// While its round is recent. This is its full size, unless it is a result that can never fit
    /// whole.
    pub recent: Vec<i64>,
    /// Once its round is old.
    pub old: Vec<i64>,
}

impl Sizes {
    pub fn new(trimmer: &Trimmer) -> Result<Self> {
        let blocks = &trimmer.outline.blocks;
        let recent: Vec<i64> = blocks.iter().map(|block| block.lasting.upper).collect();
        let mut old = recent.clone();
        let all = 0..trimmer.outline.messages.len();
        for index in results(trimmer, all, trimmer.room / SHARE) {
            old[index] = share_of(trimmer, index, trimmer.room)?;
        }
        Ok(Sizes { recent, old })
    }

    /// Cuts the large results among `messages` even while they are recent, the largest first, until
    /// `excess` is saved. Returns whether there were any.
    pub fn cut_on_arrival(
        &mut self,
        trimmer: &Trimmer,
        messages: Range<usize>,
        mut excess: i64,
    ) -> Result<bool> {
        let mut large: Vec<_> = results(trimmer, messages, trimmer.limit / SHARE).collect();
        large.sort_by_key(|&index| -self.recent[index]);
        for &index in &large {
            if excess > 0 {
                let size = share_of(trimmer, index, trimmer.limit)?;
                excess -= std::mem::replace(&mut self.recent[index], size) - size;
            }
        }
        Ok(!large.is_empty())
    }

    /// The most that [`Sizes::level`] could save.
    pub fn most_saved(&self, trimmer: &Trimmer, messages: Range<usize>) -> i64 {
        let saved = |index: usize| (self.recent[index] - LEAST_SIZE).max(0);
        results(trimmer, messages, 0).map(saved).sum()
    }

    /// The last resort: takes `excess` off the results among `messages`, the largest first.
    pub fn level(&mut self, trimmer: &Trimmer, messages: Range<usize>, excess: i64) {
        let newest: Vec<_> = results(trimmer, messages, 0).collect();
        let now: Vec<_> = newest.iter().map(|&index| self.recent[index]).collect();
        let most = level(&now, now.iter().sum::<i64>() - excess).max(LEAST_SIZE);
        for index in newest {
            self.recent[index] = self.recent[index].min(most);
        }
    }
}

/// The size of a result once its text is cut to its share of `room`.
fn share_of(trimmer: &Trimmer, index: usize, room: i64) -> Result<i64> {
    let block = &trimmer.outline.blocks[index];
    // The share is for the text that can be cut, which a picture cannot.
    let stays = match server_output::of(trimmer, block)? {
        outputs if outputs.is_empty() => block.media_tokens,
        outputs => server_output::rest(block, &outputs),
    };
    let share = (room / SHARE).max(LEAST_SIZE);
    Ok(block
        .lasting
        .upper
        .min(block.lasting.scaled_to(stays).upper + share))
}

/// The results among `messages` that are larger than `size`, and that this step may cut.
fn results<'t>(
    trimmer: &'t Trimmer,
    messages: Range<usize>,
    size: i64,
) -> impl Iterator<Item = usize> + 't {
    let outline = trimmer.outline;
    let can_cut = move |&index: &usize| {
        let block = &outline.blocks[index];
        !block.loads_tools
            && block.lasting.upper > size.max(LEAST_SIZE)
            && (trimmer.is_replaceable(block) || server_output::is_in(trimmer, block))
    };
    messages
        .filter(|&message| trimmer.steps.shorten && !trimmer.is_kept(message))
        .flat_map(|message| outline.messages[message].blocks.clone())
        .filter(can_cut)
}

/// The highest cap such that `sizes`, each cut to that cap, sum to at most `total`.
fn level(sizes: &[i64], mut total: i64) -> i64 {
    let mut sorted = sizes.to_vec();
    sorted.sort_unstable();
    for (&size, remaining) in sorted.iter().zip((1..=sorted.len() as i64).rev()) {
        if size > total / remaining {
            return total / remaining;
        }
        total -= size;
    }
    i64::MAX
}

/// Changes to a result, and its tokens after them.
type Cut<'a> = (Vec<(Value<'a>, NewValue<'a>)>, i64);

/// The tokens of a block whose `upper` is brought down to `size`.
fn tokens_at(block: &Block, size: i64) -> i64 {
    (block.lasting.tokens as f64 * size as f64 / block.lasting.upper.max(1) as f64) as i64
}

/// What brings a block down to `size`, if it is larger and can be cut.
pub fn cut_to<'a>(
    trimmer: &Trimmer<'a>,
    block: &Block<'a>,
    size: i64,
    is_last_resort: bool,
) -> Result<Option<Cut<'a>>> {
    if size >= block.lasting.upper {
        return Ok(None);
    }
    let limit = tokens_at(block, size);
    if server_output::is_in(trimmer, block) {
        let cut = cut_server_output(trimmer, block, limit)?;
        return Ok((!cut.0.is_empty()).then_some(cut));
    }
    match cut_strings(trimmer, block, limit)? {
        // A result keeps its pictures, unless a text file is what makes it large.
        None if block.media_tokens == 0 || is_last_resort || has_file(trimmer, block) => {
            let (text, tokens) = as_text(trimmer, block, size)?;
            let changes = (trimmer.history.replace_result)(block.place, text);
            Ok(Some((changes, tokens)))
        }
        cut => Ok(cut),
    }
}

fn has_file(trimmer: &Trimmer, block: &Block) -> bool {
    let mut contents = trimmer.outline.contents[block.contents.clone()].iter();
    contents.any(|content| matches!(content, Content::Decoded(_)))
}

/// Cuts the long strings of a result where they stand, so that its structure and its media stay.
/// `None` if the bulk is elsewhere.
fn cut_strings<'a>(
    trimmer: &Trimmer<'a>,
    block: &Block<'a>,
    limit: i64,
) -> Result<Option<Cut<'a>>> {
    let contents = trimmer.outline.contents[block.contents.clone()].iter();
    let strings: Vec<_> = contents
        .flat_map(|content| match *content {
            Content::Value(value) => strings_in(value),
            Content::Decoded(_) => Vec::new(),
        })
        .filter_map(|place| Some((place, place.as_text()?)))
        .filter(|(_, text)| text.decoded_len() > LEAST_SIZE as u64)
        .collect();
    let sizes = strings
        .iter()
        .map(|&(_, text)| trimmer.tokens(text))
        .collect::<Result<Vec<_>>>()?;
    let total: i64 = sizes.iter().sum();
    let mut tokens = block.lasting.tokens.max(total);
    let rest = tokens - total;
    let most = level(&sizes, limit - rest);
    if rest - block.media_tokens > (limit - block.media_tokens) / 2
        || most < LEAST_SIZE / 2
        || strings.is_empty()
    {
        return Ok(None);
    }
    let mut changes = Vec::new();
    for ((place, text), size) in strings
        .into_iter()
        .zip(sizes)
        .filter(|&(_, size)| size > most)
    {
        let (shorter, left) = cut(
            trimmer,
            &String::from_utf8_lossy(&text.to_utf8()),
            size,
            most,
        )?;
        tokens -= size - left;
        changes.push((place, NewValue::Text(shorter)));
    }
    Ok(Some((changes, tokens)))
}

fn cut_server_output<'a>(trimmer: &Trimmer<'a>, block: &Block<'a>, limit: i64) -> Result<Cut<'a>> {
    let outputs = server_output::of(trimmer, block)?;
    let sizes: Vec<_> = outputs.iter().map(|output| output.tokens).collect();
    let rest = server_output::rest(block, &outputs);
    let most = level(&sizes, limit - rest).max(LEAST_SIZE / 2);
    let (mut changes, mut tokens) = (Vec::new(), block.lasting.tokens);
    for output in outputs.into_iter().filter(|output| output.tokens > most) {
        // `output.tokens` may include JSON's escapes. They are assumed to shrink with the text.
        let plain = trimmer.tokens(output.text)?.max(1);
        let utf8 = output.text.to_utf8();
        let text = String::from_utf8_lossy(&utf8);
        let (shorter, left) = cut(trimmer, &text, plain, most * plain / output.tokens)?;
        tokens -= output.tokens - left * output.tokens / plain;
        changes.push((output.place, NewValue::Text(shorter)));
    }
    Ok((changes, tokens.max(0)))
}

/// Every string in a value, at any depth.
pub fn strings_in(value: Value<'_>) -> Vec<Value<'_>> {
    let all = value.span().map(|position| value.at(position));
    all.filter(|each| each.kind() == Kind::Text).collect()
}

/// A result written out as one text and cut to `size`, and its tokens then. It is for long lists,
/// many small blocks and encoded text files.
pub fn as_text(trimmer: &Trimmer, block: &Block, size: i64) -> Result<(String, i64)> {
    let mut utf8 = Vec::new();
    for content in &trimmer.outline.contents[block.contents.clone()] {
        if !utf8.is_empty() {
            utf8.push(b'\n');
        }
        match *content {
            Content::Decoded(ref text) => utf8.extend(text.as_bytes()),
            Content::Value(value) => match value.as_text() {
                Some(text) => text.append_to(&mut utf8),
                None => compact::write(value, &mut utf8),
            },
        }
    }
    if block.media_tokens > 0 {
        utf8.extend(b"\n[attachments cut]");
    }
    let mut text = String::from_utf8_lossy(&utf8).into_owned();
    let mut tokens = trimmer.tokens(text.as_str().into())?;
    let most = (tokens_at(block, size) - block.framing_tokens).max(LEAST_SIZE / 2);
    if size < block.lasting.upper && tokens > most {
        (text, tokens) = cut(trimmer, &text, tokens, most)?;
    }
    Ok((text, tokens + block.framing_tokens))
}

fn cut(trimmer: &Trimmer, text: &str, tokens: i64, most: i64) -> Result<(String, i64)> {
    let count = |text: &str| trimmer.tokens(text.into());
    let shorter = middle::cut(text, tokens as u64, most as u64, |text| {
        Ok(count(text)? as u64)
    })?;
    let left = count(&shorter)?;
    Ok((shorter, left))
}

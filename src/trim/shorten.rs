//! The step that cuts the middle out of large tool results.
//!
//! It first decides on a size for each block, and cuts only those that the other steps leave.

use super::{Action, Edit, Trimmer, middle, server_output};
use crate::error::Result;
use crate::input::{Kind, NewValue, Value, compact};
use crate::outline::{Block, BlockKind};

/// A result may take one part in this many of the room.
const SHARE: i64 = 4;
/// A result is cut to no less than this, which holds the mark and its framing.
const LEAST_SIZE: i64 = 48;

/// The size that each block is to have: its own, but for results that take too much of the room.
pub fn oversized_results(trimmer: &Trimmer) -> Result<Vec<i64>> {
    let blocks = &trimmer.outline.blocks;
    let mut sizes: Vec<i64> = blocks.iter().map(|block| block.lasting.upper).collect();
    let share = (trimmer.room / SHARE).max(LEAST_SIZE);
    for index in results(trimmer, 0) {
        let block = &blocks[index];
        if sizes[index] <= share {
            continue;
        }
        // The share is for the text that can be cut, which a picture cannot.
        let stays = match server_output::of(trimmer, block)? {
            outputs if outputs.is_empty() => block.media_tokens,
            outputs => server_output::rest(block, &outputs),
        };
        sizes[index] = sizes[index].min(block.lasting.scaled_to(stays).upper + share);
    }
    Ok(sizes)
}

/// The most that [`newest_results`] could save.
pub fn most_saved(trimmer: &Trimmer, first_message: usize, sizes: &[i64]) -> i64 {
    results(trimmer, first_message)
        .map(|index| (sizes[index] - LEAST_SIZE).max(0))
        .sum()
}

/// The last resort: takes `excess` off the results from `first_message` on, the largest first.
pub fn newest_results(trimmer: &Trimmer, first_message: usize, excess: i64, sizes: &mut [i64]) {
    let newest: Vec<_> = results(trimmer, first_message).collect();
    let now: Vec<_> = newest.iter().map(|&index| sizes[index]).collect();
    let most = level(&now, now.iter().sum::<i64>() - excess).max(LEAST_SIZE);
    for index in newest {
        sizes[index] = sizes[index].min(most);
    }
}

/// The results from a message on that this step may cut.
fn results<'t>(trimmer: &'t Trimmer, first_message: usize) -> impl Iterator<Item = usize> + 't {
    let outline = trimmer.outline;
    let can_cut = move |&index: &usize| {
        let block = &outline.blocks[index];
        let is_replaceable = || {
            block.kind == BlockKind::Result
                && !(trimmer.history.replace_result)(block.place, String::new()).is_empty()
        };
        !block.loads_tools
            && block.lasting.upper > LEAST_SIZE
            && (is_replaceable() || server_output::is_in(block))
    };
    (first_message..outline.messages.len())
        .filter(|&message| trimmer.steps.shorten && !trimmer.is_kept(message))
        .flat_map(|message| outline.messages[message].blocks.clone())
        .filter(can_cut)
}

/// The largest bound on each of `sizes` under which they sum to at most `total`.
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

/// The edit that brings a block down to `size`, if it is larger.
pub fn edit<'a>(
    trimmer: &Trimmer<'a>,
    index: usize,
    size: i64,
    is_last_resort: bool,
) -> Result<Option<Edit<'a>>> {
    let block = &trimmer.outline.blocks[index];
    if size >= block.lasting.upper {
        return Ok(None);
    }
    let share = size as f64 / block.lasting.upper as f64;
    let limit = (block.lasting.tokens as f64 * share) as i64;
    let in_place = match server_output::is_in(block) {
        true => Some(cut_server_output(trimmer, block, limit)?),
        false => cut_strings(trimmer, block, limit)?,
    };
    let (changes, tokens) = match in_place {
        Some((changes, _)) if changes.is_empty() && server_output::is_in(block) => return Ok(None),
        Some(cut) => cut,
        None if block.media_tokens == 0 || is_last_resort => cut_as_text(trimmer, block, limit)?,
        None => return Ok(None),
    };
    Ok(Some(Edit {
        place: block.place,
        action: Action::Shortened,
        saved: block.lasting.scaled_to(block.lasting.tokens - tokens),
        changes,
    }))
}

/// Changes to a result, and its tokens after them.
type Cut<'a> = (Vec<(Value<'a>, NewValue<'a>)>, i64);

/// Cuts the long strings of a result where they stand, so that its structure and its media stay.
/// `None` if the bulk is elsewhere.
fn cut_strings<'a>(
    trimmer: &Trimmer<'a>,
    block: &Block<'a>,
    limit: i64,
) -> Result<Option<Cut<'a>>> {
    let contents = trimmer.outline.contents[block.contents.clone()].iter();
    let strings: Vec<_> = contents
        .flat_map(|&content| strings_in(content))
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
        // Escapes take the same share of what is left as of the whole.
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

/// Writes a result out as one text, and cuts that. It is for long lists and many small blocks.
fn cut_as_text<'a>(trimmer: &Trimmer<'a>, block: &Block<'a>, limit: i64) -> Result<Cut<'a>> {
    let mut utf8 = Vec::new();
    for &content in &trimmer.outline.contents[block.contents.clone()] {
        match content.as_text() {
            Some(text) => text.append_to(&mut utf8),
            None => compact::write(content, &mut utf8),
        }
        utf8.push(b'\n');
    }
    if block.media_tokens > 0 || utf8.is_empty() {
        utf8.extend(b"[attachments cut]");
    }
    let mut text = String::from_utf8_lossy(&utf8).into_owned();
    let mut tokens = trimmer.tokens(text.as_str().into())?;
    let most = (limit - block.framing_tokens).max(LEAST_SIZE / 2);
    if tokens > most {
        (text, tokens) = cut(trimmer, &text, tokens, most)?;
    }
    Ok((
        (trimmer.history.replace_result)(block.place, text),
        tokens + block.framing_tokens,
    ))
}

fn cut(trimmer: &Trimmer, text: &str, tokens: i64, most: i64) -> Result<(String, i64)> {
    let count = |text: &str| trimmer.tokens(text.into());
    let shorter = middle::cut(text, tokens as u64, most as u64, |text| {
        Ok(count(text)? as u64)
    })?;
    let left = count(&shorter)?;
    Ok((shorter, left))
}

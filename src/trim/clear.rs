//! The step that puts a short note in place of old results and old media, and takes the bulky
//! arguments out of old calls.

use super::shorten::Sizes;
use super::{Change, Trimmer, arguments, notes, server_output};
use crate::count::Method;
use crate::error::Result;
use crate::input::{Kind, Locator, NewValue, Value};
use crate::outline::{Block, BlockKind, Content, Cost, MessageKind};
use crate::shapes::{ReplyForm, Role};
use crate::window::Attachments;

/// A block is cleared only if that saves this many tokens, or a file.
const LEAST_SAVED: i64 = 16;
/// What Gemini's `{"output": ...}` adds to a note.
const OBJECT_FRAMING: i64 = 6;
/// The framing of a block of text, at the most.
const BLOCK_FRAMING: i64 = 8;

/// How a block would be cleared.
pub struct Clearing<'a> {
    pub saved: Cost,
    pub note: String,
    pub target: Target<'a>,
}

pub enum Target<'a> {
    Result,
    Attachment,
    /// These strings, in the result of a tool that the provider ran.
    ServerOutput(Vec<Value<'a>>),
    /// A call's arguments, by these changes. The note goes in its result.
    Arguments(Vec<(Value<'a>, Change<'a>)>),
}

/// For each block, how it could be cleared.
pub fn candidates<'a>(trimmer: &Trimmer<'a>, sizes: &Sizes) -> Result<Vec<Option<Clearing<'a>>>> {
    let outline = trimmer.outline;
    let mut found: Vec<_> = outline.blocks.iter().map(|_| None).collect();
    if !trimmer.steps.clear {
        return Ok(found);
    }
    let task = trimmer.task;
    let mut locator = Locator::new(outline.root);
    let (mut calls, mut takes_note) = (Vec::new(), vec![false; found.len()]);
    for (number, message) in outline.messages.iter().enumerate() {
        if message.kind == MessageKind::Standing || Some(number) == task || trimmer.is_kept(number)
        {
            continue;
        }
        for (index, block) in message.blocks.clone().zip(outline.blocks_of(message)) {
            let has_files = block.files != Attachments::default();
            takes_note[index] = !block.loads_tools && !message.is_from_model;
            let clearing = match block.kind {
                _ if block.loads_tools => None,
                _ if block.lasting.tokens < 2 * LEAST_SAVED && !has_files => None,
                _ if server_output::is_in(trimmer, block) => server_result(trimmer, index)?,
                BlockKind::Result => result(trimmer, index)?,
                BlockKind::Media if !message.is_from_model => {
                    attachment(trimmer, index, &mut locator)?
                }
                BlockKind::Call => {
                    calls.push(index);
                    None
                }
                _ => None,
            };
            let shortened_by = block.lasting.upper - sizes.old[index];
            found[index] = clearing.filter(|Clearing { saved, .. }| {
                has_files || (saved.tokens >= LEAST_SAVED && saved.upper > shortened_by)
            });
        }
    }
    for call in calls {
        // The note is added to the result, which must be text or be about to become text.
        let has_place = outline.blocks[call].result.is_some_and(|index| {
            let result = &outline.blocks[index];
            takes_note[index]
                && (result.media_tokens == 0 || found[index].is_some())
                && result.place.get(b"type").tag() != b"computer_call_output"
                && trimmer.is_replaceable(result)
        });
        if has_place {
            found[call] = bulky_arguments(trimmer, call)?;
        }
    }
    Ok(found)
}

impl<'a> Clearing<'a> {
    /// The changes to `block`. A result also gets `remark`, the note about its call's arguments.
    pub fn changes(
        self,
        trimmer: &Trimmer<'a>,
        block: &Block<'a>,
        remark: Option<String>,
    ) -> Vec<(Value<'a>, Change<'a>)> {
        let note = self.note;
        let new = match self.target {
            Target::Arguments(changes) => return changes,
            Target::Result => (trimmer.history.replace_result)(block.place, with(note, remark)),
            Target::Attachment => {
                let text = (trimmer.history.text_block)(Role::User, NewValue::Text(note));
                vec![(block.place, text)]
            }
            Target::ServerOutput(places) => {
                let noted = |place| (place, note.as_str().into());
                places.into_iter().map(noted).collect()
            }
        };
        Change::setting(new).collect()
    }
}

/// A result's text, and after it any remark.
pub fn with(text: String, remark: Option<String>) -> String {
    match remark {
        Some(remark) if text.is_empty() => remark,
        Some(remark) => format!("{text}\n{remark}"),
        None => text,
    }
}

/// Whether an earlier trim has cleared this result.
pub fn is_cleared(trimmer: &Trimmer, block: &Block) -> bool {
    let first = trimmer.outline.contents[block.contents.clone()].first();
    let Some(&Content::Value(content)) = first else {
        return false;
    };
    // Gemini's results are objects.
    let text = content
        .as_text()
        .or_else(|| content.children().next()?.as_text());
    text.is_some_and(|text| notes::is_note(&text.head(64)))
}

/// The margin on a note of so many tokens. A note has figures and brackets, for which a fast count
/// has a wider margin.
fn note_margin(trimmer: &Trimmer, tokens: i64) -> i64 {
    match trimmer.method {
        Method::Exact => 0,
        _ => 2 + tokens / 8,
    }
}

fn result<'a>(trimmer: &Trimmer<'a>, index: usize) -> Result<Option<Clearing<'a>>> {
    let block = &trimmer.outline.blocks[index];
    if !trimmer.is_replaceable(block) || is_cleared(trimmer, block) {
        return Ok(None);
    }
    let (note, tokens) = trimmer.note(index, || notes::for_result(block))?;
    let is_object = trimmer.history.reply_form == ReplyForm::Chunks;
    let stays = block.framing_tokens + tokens + OBJECT_FRAMING * i64::from(is_object);
    let mut saved = block.lasting.scaled_to(block.lasting.tokens - stays);
    // What stays is framing and a short note, whose margins are wider than that of the long text
    // that goes. So `upper` falls by less than in proportion.
    let most = block.lasting.upper - (stays + block.framing_margin + note_margin(trimmer, tokens));
    saved.upper = saved.upper.min(most);
    let target = Target::Result;
    Ok(Some(Clearing {
        saved,
        note,
        target,
    }))
}

fn server_result<'a>(trimmer: &Trimmer<'a>, index: usize) -> Result<Option<Clearing<'a>>> {
    let block = &trimmer.outline.blocks[index];
    let (note, note_tokens) = trimmer.note(index, || notes::for_result(block))?;
    let mut outputs = server_output::of(trimmer, block)?;
    outputs.retain(|output| output.tokens > 2 * note_tokens);
    let saved: i64 = outputs.iter().map(|each| each.tokens - note_tokens).sum();
    let saved = saved.min(block.lasting.tokens - note_tokens);
    Ok((!outputs.is_empty()).then(|| Clearing {
        saved: block.lasting.scaled_to(saved),
        note,
        target: Target::ServerOutput(outputs.iter().map(|output| output.place).collect()),
    }))
}

fn attachment<'a>(
    trimmer: &Trimmer<'a>,
    index: usize,
    locator: &mut Locator<'a>,
) -> Result<Option<Clearing<'a>>> {
    let block = &trimmer.outline.blocks[index];
    let is_among_blocks = locator.parent(block.place).is_some_and(|list| {
        list.kind() == Kind::Array && list.keyword() == trimmer.history.content_key.as_bytes()
    });
    if !is_among_blocks {
        return Ok(None);
    }
    let (note, tokens) = trimmer.note(index, || notes::for_attachment(block))?;
    Ok(Some(Clearing {
        saved: block
            .lasting
            .scaled_to(block.lasting.tokens - tokens - BLOCK_FRAMING),
        note,
        target: Target::Attachment,
    }))
}

fn bulky_arguments<'a>(trimmer: &Trimmer<'a>, index: usize) -> Result<Option<Clearing<'a>>> {
    let block = &trimmer.outline.blocks[index];
    let Some(bulk) = arguments::bulk(trimmer, block)? else {
        return Ok(None);
    };
    let tokens = bulk.tokens.min(block.lasting.tokens);
    let (note, note_tokens) = trimmer.note(index, || notes::for_arguments(&bulk.names, tokens))?;
    let saved = tokens - note_tokens - note_margin(trimmer, note_tokens);
    Ok((saved >= LEAST_SAVED).then(|| Clearing {
        saved: block.lasting.scaled_to(saved),
        note,
        target: Target::Arguments(bulk.changes),
    }))
}

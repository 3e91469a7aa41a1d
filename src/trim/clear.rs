//! The step that puts a short note in place of old results, bulky arguments and old media.

use super::shorten::strings_in;
use super::{Action, Edit, Trimmer, server_output};
use crate::count::Method;
use crate::error::Result;
use crate::input::{Kind, Locator, NewValue, Text, Value, compact, with_json_object};
use crate::outline::{Block, BlockKind, MessageKind, Outline};
use crate::shapes::Role;

const RESULT_NOTE: &str = "[result cleared to save space]";
const MEDIA_NOTE: &str = "[attachment cleared to save space]";
const ARGUMENT_NOTE: &str = "[cleared to save space]";
/// What stays of a cleared result or file at the most: the note, and the framing around it.
const NOTE_TOKENS: i64 = 16;
/// The margin of a fast count of the note for a result, rounded up.
const FAST_NOTE_MARGIN: i64 = 3;
/// An argument of more tokens is content, such as a file to write. A shorter one says what was done.
const BULKY_TOKENS: i64 = 48;

/// An edit that clearing would make.
pub struct Clearing<'a> {
    pub message: usize,
    pub block: usize,
    pub edit: Edit<'a>,
}

/// Every block that could be cleared, oldest first. `sizes` has the blocks' sizes when shortened.
pub fn candidates<'a>(trimmer: &Trimmer<'a>, sizes: &[i64]) -> Result<Vec<Clearing<'a>>> {
    let (outline, mut found) = (trimmer.outline, Vec::new());
    if !trimmer.steps.clear {
        return Ok(found);
    }
    let task = trimmer.task();
    let mut locator = Locator::new(outline.root);
    for (index, message) in outline.messages.iter().enumerate() {
        if message.kind == MessageKind::Standing || Some(index) == task || trimmer.is_kept(index) {
            continue;
        }
        for number in message.blocks.clone() {
            let block = &outline.blocks[number];
            let edit = match block.kind {
                _ if block.lasting.tokens < 2 * NOTE_TOKENS || block.loads_tools => None,
                _ if server_output::is_in(block) => server_result(trimmer, block)?,
                BlockKind::Result => result(trimmer, block)?,
                BlockKind::Call => arguments(trimmer, block)?,
                BlockKind::Media => {
                    let role = if message.is_from_model {
                        Role::Assistant
                    } else {
                        Role::User
                    };
                    media(trimmer, block, role, &mut locator)
                }
                _ => None,
            };
            let shortened_by = block.lasting.upper - sizes[number];
            found.extend(
                edit.filter(|edit| edit.saved.upper > shortened_by)
                    .map(|edit| Clearing {
                        message: index,
                        block: number,
                        edit,
                    }),
            );
        }
    }
    Ok(found)
}

/// The last message with a result that has been cleared before.
pub fn last_cleared(outline: &Outline) -> Option<usize> {
    let is_note = |value: Value| value.word() == RESULT_NOTE.as_bytes();
    let holds_note = |&content: &Value| is_note(content) || content.children().take(1).any(is_note);
    outline.messages.iter().rposition(|message| {
        let mut blocks = outline.blocks_of(message).iter();
        blocks.any(|block| {
            outline.contents[block.contents.clone()]
                .iter()
                .any(holds_note)
        })
    })
}

/// Whether this clears the arguments of a call that has been run, which the model wrote itself.
pub fn is_answered_call(trimmer: &Trimmer, clearing: &Clearing) -> bool {
    let last = trimmer.outline.messages.last();
    trimmer.outline.blocks[clearing.block].kind == BlockKind::Call
        && last.is_some_and(|message| message.kind != MessageKind::Reply)
}

fn cleared<'a>(block: &Block<'a>, saved: i64, changes: Vec<(Value<'a>, NewValue<'a>)>) -> Edit<'a> {
    Edit {
        place: block.place,
        action: Action::Cleared,
        saved: block.lasting.scaled_to(saved),
        changes,
    }
}

fn result<'a>(trimmer: &Trimmer<'a>, block: &Block<'a>) -> Result<Option<Edit<'a>>> {
    let changes = (trimmer.history.replace_result)(block.place, RESULT_NOTE.into());
    let stays = block.framing_tokens + trimmer.tokens(RESULT_NOTE.into())?;
    let saved = block.lasting.tokens - stays;
    if changes.is_empty() || saved < NOTE_TOKENS {
        return Ok(None);
    }
    // Framing and a short string have wider margins than the long text that goes.
    let note_margin = FAST_NOTE_MARGIN * i64::from(trimmer.method == Method::Fast);
    let most = block.lasting.upper - (stays + block.framing_margin + note_margin);
    let mut edit = cleared(block, saved, changes);
    edit.saved.upper = edit.saved.upper.min(most);
    Ok(Some(edit))
}

fn server_result<'a>(trimmer: &Trimmer<'a>, block: &Block<'a>) -> Result<Option<Edit<'a>>> {
    let note_tokens = trimmer.tokens(RESULT_NOTE.into())?;
    let (mut saved, mut changes) = (0, Vec::new());
    for output in server_output::of(trimmer, block)? {
        if output.tokens > 2 * note_tokens {
            saved += output.tokens - note_tokens;
            changes.push((output.place, RESULT_NOTE.into()));
        }
    }
    let saved = saved.min(block.lasting.tokens - note_tokens);
    Ok((saved >= NOTE_TOKENS).then(|| cleared(block, saved, changes)))
}

fn media<'a>(
    trimmer: &Trimmer<'a>,
    block: &Block<'a>,
    role: Role,
    locator: &mut Locator<'a>,
) -> Option<Edit<'a>> {
    let list = locator.parent(block.place)?;
    let among_blocks =
        list.kind() == Kind::Array && list.keyword() == trimmer.history.content_key.as_bytes();
    let note = (trimmer.history.text_block)(role, MEDIA_NOTE.into());
    among_blocks.then(|| {
        cleared(
            block,
            block.lasting.tokens - NOTE_TOKENS,
            vec![(block.place, note)],
        )
    })
}

fn arguments<'a>(trimmer: &Trimmer<'a>, block: &Block<'a>) -> Result<Option<Edit<'a>>> {
    let Some(arguments) = block
        .arguments
        .filter(|_| block.lasting.tokens > BULKY_TOKENS)
    else {
        return Ok(None);
    };
    let note_tokens = trimmer.tokens(ARGUMENT_NOTE.into())?;
    let (mut saved, mut changes) = (0, Vec::new());
    if let Some(text) = arguments.as_text() {
        let shorter = with_json_object(text, |object| without_bulk(trimmer, object))?;
        let tokens = trimmer.tokens(text)?;
        if tokens > BULKY_TOKENS {
            saved = tokens - trimmer.tokens(shorter.as_str().into())?;
            changes.push((arguments, NewValue::Text(shorter)));
        }
    } else if arguments.kind() == Kind::Object {
        // The provider checks the form of a call to a tool that it defines, so only strings go.
        let is_built_in = block.place.get(b"type").tag().ends_with(b"_call")
            && !block.place.get(b"name").is_set();
        let members = match is_built_in {
            true => strings_in(arguments),
            false => arguments.children().collect(),
        };
        for member in members {
            let tokens = value_tokens(trimmer, member)?;
            if tokens > BULKY_TOKENS {
                saved += tokens - note_tokens;
                changes.push((member, ARGUMENT_NOTE.into()));
            }
        }
    }
    let saved = saved.min(block.lasting.tokens - note_tokens);
    Ok((saved >= NOTE_TOKENS).then(|| cleared(block, saved, changes)))
}

/// Arguments that are a string of JSON stay that, with the note for each bulky one.
fn without_bulk(trimmer: &Trimmer, object: Option<Value>) -> Result<String> {
    use compact::Output;

    let Some(object) = object else {
        return Ok(ARGUMENT_NOTE.into());
    };
    let mut out = b"{".to_vec();
    for (index, member) in object.children().enumerate() {
        out.raw(if index == 0 { b"" } else { b"," });
        out.string(member.key());
        out.raw(b":");
        if value_tokens(trimmer, member)? > BULKY_TOKENS {
            out.string(ARGUMENT_NOTE.into());
        } else {
            compact::write(member, &mut out);
        }
    }
    out.raw(b"}");
    Ok(String::from_utf8_lossy(&out).into_owned())
}

fn value_tokens(trimmer: &Trimmer, value: Value) -> Result<i64> {
    match value.as_text() {
        Some(text) => trimmer.tokens(text),
        None => {
            let mut json = Vec::new();
            compact::write(value, &mut json);
            trimmer.tokens(Text::Utf8(&json))
        }
    }
}

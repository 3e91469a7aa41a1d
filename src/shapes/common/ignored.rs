//! History that is in the body but that the model will not read: all before a compaction, system
//! messages that have expired, and what a context edit clears.
//!
//! Each depends on later messages, so finding it takes a look ahead. Few requests have any, so a
//! [`ReadMode::Quick`] only notes that there may be some.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use super::{Reader, output};
use crate::error::Result;
use crate::input::{Field, Text, Value, pick};

/// The defaults of Anthropic's `clear_tool_uses` edit.
const TRIGGER_TOKENS: u64 = 100_000;
const KEPT_TOOL_USES: u64 = 3;

/// How a request is read.
#[derive(Clone, Copy)]
pub enum ReadMode<'a> {
    /// Without looking at later messages. If the reader sets `looks_ahead`, the result may be wrong
    /// and the request must be read again.
    Quick,
    /// To learn the request's size, with or without the tool results that an edit would clear.
    Measure { cleared: bool },
    /// As the model will read it. The function runs a `Measure` pass and gives its tokens, since an
    /// edit applies only above a certain size.
    Full(&'a dyn Fn(bool) -> Result<u64>),
}

/// The positions of the values that are ignored, in sorted ranges that do not overlap.
#[derive(Default)]
pub struct Ignored(Vec<Range<usize>>);

impl Ignored {
    #[inline]
    pub fn contains(&self, value: Value) -> bool {
        !self.0.is_empty() && self.search(value.position())
    }

    #[cold]
    fn search(&self, position: usize) -> bool {
        let next = self.0.partition_point(|range| range.end <= position);
        (self.0.get(next)).is_some_and(|range| range.contains(&position))
    }

    fn extend(&mut self, ranges: impl IntoIterator<Item = Range<usize>>) {
        self.0.extend(ranges);
        self.0.sort_by_key(|range| range.start);
        self.0.dedup_by(|next, last| {
            let overlaps = next.start <= last.end;
            if overlaps {
                last.end = last.end.max(next.end);
            }
            overlaps
        });
    }
}

fn blocks(message: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    message.get(b"content").each().flat_map(Value::children)
}

/// Ignores the items of `list` before the last compaction item.
pub fn before_compaction_item(reader: &mut Reader, list: Value) {
    let compactions = list.children().filter(|item| {
        let [kind, content] = pick!(item, b"type", b"encrypted_content");
        kind.tag() == b"compaction" && content.is_set()
    });
    if let Some(last) = compactions.last() {
        let earlier = list.position() + 1..last.position();
        reader.ignored.extend([earlier]);
    }
}

/// Ignores everything in `messages` before the last compaction block. A block with no content is
/// from a compaction that failed, and changes nothing.
pub fn before_compaction_block(reader: &mut Reader, messages: Value) {
    let is_compaction = |block: &Value| {
        let [kind, summary] = pick!(block, b"type", b"content");
        kind.tag() == b"compaction" && summary.is_set()
    };
    let holders = messages.children().filter_map(|message| {
        let last = blocks(message).filter(is_compaction).last()?;
        Some((message, last))
    });
    if let Some((message, last)) = holders.last() {
        let earlier_blocks = blocks(message).take_while(|block| block.position() < last.position());
        let earlier_messages = messages.position() + 1..message.position();
        let ranges = earlier_blocks.map(Value::span).chain([earlier_messages]);
        reader.ignored.extend(ranges);
    }
}

/// Ignores each system message whose `clear_at` has come.
pub fn expired_system_messages(reader: &mut Reader, messages: Value) {
    let (mut waiting, mut expired) = (Vec::new(), Vec::new());
    for message in messages.children() {
        let [role, clear_at] = pick!(message, b"role", b"clear_at");
        match (role.tag(), clear_at.tag()) {
            (b"system", b"next_user_message") => waiting.push(message.span()),
            (b"user", _) => expired.append(&mut waiting),
            _ => {}
        }
    }
    reader.ignored.extend(expired);
}

/// Ignores what the edits in Anthropic's `context_management` clear from `messages`.
#[inline]
pub fn cleared_by_edits(reader: &mut Reader, context: Field, messages: Value) -> Result<()> {
    if !context.is_set() {
        return Ok(());
    }
    let edits = context.get(b"edits").each().flat_map(Value::children);
    let edit = |name: &[u8]| {
        let mut edits = edits.clone();
        edits.find(|edit| edit.get(b"type").tag().starts_with(name))
    };
    if let Some(edit) = edit(b"clear_thinking") {
        clear_thinking(reader, edit, messages)?;
    }
    edit(b"clear_tool_uses").map_or(Ok(()), |edit| clear_tool_uses(reader, edit, messages))
}

/// The `value` of a setting such as `{"type": "tool_uses", "value": 3}`.
fn amount(setting: Field) -> Result<Option<u64>> {
    let value = setting.get(b"value").value();
    value.map_or(Ok(None), output::count)
}

/// Keeps the thinking of the last few turns that have any. A turn runs from one thing that the user
/// says to the next, through any tool calls.
fn clear_thinking(reader: &mut Reader, edit: Value, messages: Value) -> Result<()> {
    let keep = edit.get(b"keep");
    let kept = if keep.is_set() {
        amount(keep)?
    } else {
        Some(1)
    };
    let Some(kept) = kept else {
        return Ok(());
    };
    if !reader.look_ahead() {
        return Ok(());
    }
    let is_thinking = |block: &Value| {
        let [kind, converse] = pick!(block, b"type", b"reasoningContent");
        converse.is_set() || matches!(kind.tag(), b"thinking" | b"redacted_thinking")
    };
    let (mut turns, mut turn) = (Vec::new(), Vec::new());
    for message in messages.children() {
        let is_user = message.get(b"role").tag() == b"user";
        if is_user && !turn.is_empty() && !blocks(message).any(|block| result(block).is_some()) {
            turns.push(std::mem::take(&mut turn));
        }
        turn.extend(blocks(message).filter(is_thinking).map(Value::span));
    }
    turns.extend((!turn.is_empty()).then_some(turn));
    turns.truncate(turns.len().saturating_sub(kept as usize));
    reader.ignored.extend(turns.into_iter().flatten());
    Ok(())
}

/// The id, name and input of a call, in Messages or in Converse.
fn call(block: Value<'_>) -> Option<[Field<'_>; 3]> {
    let [kind, converse] = pick!(block, b"type", b"toolUse");
    let typed = matches!(kind.tag(), b"tool_use" | b"mcp_tool_use").then_some(block);
    let call = typed.or(converse.value())?;
    Some(pick!(call, b"id" | b"toolUseId", b"name", b"input"))
}

/// The call's id and the content of a result, in Messages or in Converse.
fn result(block: Value<'_>) -> Option<[Field<'_>; 2]> {
    let [kind, converse] = pick!(block, b"type", b"toolResult");
    let typed = matches!(kind.tag(), b"tool_result" | b"mcp_tool_result").then_some(block);
    let result = typed.or(converse.value())?;
    Some(pick!(result, b"tool_use_id" | b"toolUseId", b"content"))
}

fn clear_tool_uses(reader: &mut Reader, edit: Value, messages: Value) -> Result<()> {
    if !reader.look_ahead() {
        return Ok(());
    }
    let [trigger, keep, at_least, excluded, inputs] = pick!(
        edit,
        b"trigger",
        b"keep",
        b"clear_at_least",
        b"exclude_tools",
        b"clear_tool_inputs"
    );
    let live = || {
        let all = messages.children().flat_map(blocks);
        all.filter(|&block| !reader.ignored.contains(block))
    };
    let mut calls: Vec<_> = live().filter_map(call).collect();
    let threshold = amount(trigger)?.unwrap_or(TRIGGER_TOKENS);
    let at_least = amount(at_least)?.unwrap_or(0);
    let applies = match reader.pass {
        ReadMode::Quick => false,
        ReadMode::Measure { cleared } => cleared,
        ReadMode::Full(tokens) => {
            let size = match trigger.get(b"type").tag() {
                b"tool_uses" => calls.len() as u64,
                _ => tokens(false)?,
            };
            size > threshold && (at_least == 0 || tokens(false)? >= tokens(true)? + at_least)
        }
    };
    if !applies {
        return Ok(());
    }

    let kept = amount(keep)?.unwrap_or(KEPT_TOOL_USES);
    calls.truncate(calls.len().saturating_sub(kept as usize));
    let (excluded, named_inputs) = (names(excluded), names(inputs));
    let (mut ids, mut cleared) = (HashSet::new(), Vec::new());
    for [id, name, input] in calls {
        let name = name.text()?.to_utf8();
        if !excluded.contains(&name) {
            ids.insert(id.text()?.to_utf8());
            if inputs.is_true() || named_inputs.contains(&name) {
                cleared.extend(input.each().map(Value::span));
            }
        }
    }
    for [id, content] in live().filter_map(result) {
        if ids.contains(&id.text()?.to_utf8()) {
            cleared.extend(content.each().map(Value::span));
        }
    }
    reader.ignored.extend(cleared);
    Ok(())
}

fn names(list: Field<'_>) -> HashSet<Cow<'_, [u8]>> {
    let names = list.each().flat_map(Value::children);
    names
        .filter_map(Value::as_text)
        .map(Text::to_utf8)
        .collect()
}

//! Messages with a `role` and a `content`, as Chat, Responses and Messages have them. Gateways mix
//! the fields of these APIs, so all are read everywhere.

use super::reader::Reader;
use super::{Part, Role, Unseen, blocks, unknown};
use crate::error::Result;
use crate::input::{Field, Text, Value, pick};

/// A system prompt and lists of messages.
pub fn read<'a>(
    reader: &mut Reader<'a, '_>,
    system: Field<'a>,
    lists: impl Iterator<Item = Value<'a>>,
) -> Result<()> {
    for prompt in system.each() {
        reader.emit(prompt, Part::System(prompt))?;
        blocks::content(reader, prompt)?;
    }
    for list in lists {
        list.items()?
            .try_for_each(|each| one(reader, each.object()?))?;
    }
    Ok(())
}

pub fn one<'a>(reader: &mut Reader<'a, '_>, message: Value<'a>) -> Result<()> {
    let [role, content, calls, call_id, name, rare] = pick!(
        message,
        b"role",
        b"content",
        b"tool_calls",
        b"tool_call_id",
        b"name",
        b"function_call"
            | b"refusal"
            | b"reasoning"
            | b"reasoning_content"
            | b"reasoning_details"
            | b"thinking_blocks"
            | b"audio"
            | b"parts"
            | b"text"
            | b"thinking"
            | b"images"
            | b"tool_plan"
            | b"tools",
    );
    match reader.begin_as(message, role)? {
        Role::Tool => reader.result(message, call_id, name)?,
        Role::Assistant => author(reader, name)?,
        _ if content.is_set() => author(reader, name)?,
        // A system message of Anthropic's may do no more than change a setting.
        Role::System if message.get(b"output_config").is_set() => {}
        _ => return Err(message.missing("content")),
    }
    if rare.is_set() || !(content.is_set() || calls.is_set()) {
        rare_fields(reader, message)?;
    }
    content
        .each()
        .try_for_each(|each| blocks::content(reader, each))?;
    for list in calls.each() {
        list.items()?
            .try_for_each(|each| call(reader, each.object()?))?;
    }
    Ok(())
}

fn author(reader: &mut Reader, name: Field) -> Result<()> {
    name.each()
        .try_for_each(|name| reader.emit(name, Part::Name(name.text()?)))
}

#[inline(never)]
fn call(reader: &mut Reader, call: Value) -> Result<()> {
    let [id, function, custom, extra] =
        pick!(call, b"id", b"function", b"custom", b"extra_content");
    if !function.is_set() && !custom.is_set() {
        return unknown::block(reader, call);
    }
    let id = id.text()?;
    reader.label(call, id)?;
    if extra.is_set() {
        reader.encrypted_reasoning(extra.get(b"google").get(b"thought_signature"))?;
    }
    function
        .each()
        .chain(custom.each())
        .try_for_each(|each| invocation(reader, id, each))
}

fn invocation(reader: &mut Reader, id: Text, function: Value) -> Result<()> {
    let [name, arguments, input] = pick!(function.object()?, b"name", b"arguments", b"input");
    let arguments = arguments.value().or(input.value());
    reader.emit(
        function,
        Part::Call {
            id,
            name: name.text()?,
            arguments,
        },
    )
}

#[inline(never)]
fn rare_fields<'a>(reader: &mut Reader<'a, '_>, message: Value<'a>) -> Result<()> {
    let [
        function,
        refusal,
        reasoning,
        thought,
        details,
        thinking,
        audio,
        said,
    ] = pick!(
        message,
        b"function_call",
        b"refusal",
        b"reasoning",
        b"reasoning_content",
        b"reasoning_details",
        b"thinking_blocks",
        b"audio",
        b"content" | b"tool_calls",
    );
    let any_rare = [
        function, refusal, reasoning, thought, details, thinking, audio,
    ]
    .iter()
    .any(|field| field.is_set());
    let lists = details.each().chain(thinking.each());
    lists
        .clone()
        .try_for_each(|list| blocks::content(reader, list))?;
    // Hosts echo the same reasoning in several of these fields, and read one.
    let mut echoed: u64 = lists.flat_map(Value::children).map(reasoning_len).sum();
    for value in thought.each().chain(reasoning.each()) {
        match value.as_text().map(|text| (text, text.decoded_len())) {
            Some((_, len)) if len <= echoed => {}
            Some((text, len)) => {
                reader.emit(value, Part::Reasoning(text))?;
                echoed = len;
            }
            None => unknown::block(reader, value)?,
        }
    }
    reader.texts(refusal)?;
    reader.unseen_fields(audio, Unseen::ServerState)?;
    unknown::members(reader, message, |key| match key {
        b"parts" | b"text" | b"thinking" | b"images" | b"tool_plan" | b"tools" => true,
        b"role" | b"name" | b"tool_call_id" | b"type" | b"id" | b"status" | b"output_config"
        | b"clear_at" | b"cache_control" => false,
        // With nothing else to say, a message may have its content under a key of its own.
        _ => !said.is_set() && !any_rare,
    })?;
    function
        .each()
        .try_for_each(|each| invocation(reader, Text::EMPTY, each))
}

fn reasoning_len(block: Value) -> u64 {
    let [kind, text, summary, thinking] = pick!(block, b"type", b"text", b"summary", b"thinking");
    let field = match kind.tag() {
        b"reasoning.text" => text,
        b"reasoning.summary" => summary,
        b"thinking" => thinking,
        _ => return 0,
    };
    field
        .each()
        .filter_map(Value::as_text)
        .map(Text::decoded_len)
        .sum()
}

//! Messages with a `role` and a `content`, as Chat, Responses and Messages have them. Gateways mix
//! the fields of these APIs, so all are read everywhere.

use super::files::File;
use super::reader::Reader;
use super::{BillingLine, EncryptedReasoning, Part, Role, Unseen, blocks, unknown};
use crate::error::Result;
use crate::file;
use crate::input::{Field, Kind, Text, Value, pick};

/// A system prompt and lists of messages.
pub fn read<'a>(
    reader: &mut Reader<'a, '_>,
    system: Field<'a>,
    lists: impl Iterator<Item = Value<'a>>,
) -> Result<()> {
    for prompt in system.each() {
        reader.emit(prompt, Part::System(prompt))?;
        system_content(reader, prompt)?;
    }
    for list in lists {
        reader.messages(list, one)?;
    }
    Ok(())
}

#[inline]
fn system_content(reader: &mut Reader, prompt: Value) -> Result<()> {
    let Some(line) = BillingLine::of(prompt) else {
        return blocks::content(reader, prompt);
    };
    reader.emit(
        line.at,
        Part::Volatile(Text::Utf8(&line.without_checksum())),
    )?;
    reader.emit(line.at, Part::Text(line.rest()))?;
    let mut others = prompt.children().skip(1);
    others.try_for_each(|block| blocks::content(reader, block))
}

pub fn one<'a>(reader: &mut Reader<'a, '_>, message: Value<'a>) -> Result<()> {
    let [role, content, calls, call_id, name, _unread, rare] = pick!(
        message,
        b"role",
        b"content",
        b"tool_calls",
        b"tool_call_id",
        b"name" | b"tool_name",
        b"type" | b"id" | b"status" | b"phase" | b"annotations" | b"cache_control",
        _,
    );
    let role = reader.begin_as(message, role)?;
    match role {
        Role::Tool => reader.result(message, call_id, name)?,
        Role::Assistant => author(reader, name)?,
        _ if content.is_set() => author(reader, name)?,
        // Anthropic's system message may hold nothing but a change of setting.
        _ if reader.is_ollama || pick!(message, b"output_config" | b"images")[0].is_set() => {}
        _ => return Err(message.missing("content")),
    }
    if rare.is_set() {
        rare_fields(reader, message, content.is_set() || calls.is_set())?;
    }
    content.each().try_for_each(|each| match role {
        Role::System => system_content(reader, each),
        _ => blocks::content(reader, each),
    })?;
    let mut signed = false;
    for list in calls.each() {
        for each in list.items()? {
            signed |= call(reader, each.object()?)?;
        }
    }
    if rare.is_set() && !signed {
        signatures(reader, message)?;
    }
    Ok(())
}

/// Files given as base64 or bytes, as Ollama has them. Other hosts put blocks here.
pub fn images(reader: &mut Reader, lists: Field) -> Result<()> {
    for image in lists.each().flat_map(super::parts::one_or_many) {
        // Ollama's SDK holds each in an object of its own.
        match image.get(b"value").value().unwrap_or(image) {
            block if block.kind() == Kind::Object => unknown::block(reader, block)?,
            data => File::of(file::Kind::Image).given(reader, image, data, false)?,
        }
    }
    Ok(())
}

#[inline]
fn author(reader: &mut Reader, name: Field) -> Result<()> {
    name.each()
        .try_for_each(|name| reader.emit(name, Part::Name(name.text()?)))
}

/// Reads a call, and says whether it carries a signature.
#[inline(never)]
fn call(reader: &mut Reader, call: Value) -> Result<bool> {
    let [id, function, extra] = pick!(
        call,
        b"id",
        b"function" | b"custom",
        b"extra_content" | b"provider_specific_fields"
    );
    if !function.is_set() {
        return unknown::block(reader, call).map(|()| false);
    }
    let id = id.text()?;
    reader.label(call, id)?;
    let mut signed = extra.is_set() && signatures(reader, call)?;
    for function in function.each() {
        if !signed && reads_gateway_signatures(reader) {
            signed = signatures(reader, function)? || reader.signature_in_id(call, id)?;
        }
        invocation(reader, id, function)?;
    }
    Ok(signed)
}

/// LiteLLM keeps Gemini's signatures in places of its own, and drops them for any other model.
#[inline]
fn reads_gateway_signatures(reader: &Reader) -> bool {
    reader.model.family == "gemini"
}

/// Reads the signatures on a message, a call or its function, and says whether there are any. Where
/// several places are filled, they hold copies.
fn signatures(reader: &mut Reader, holder: Value) -> Result<bool> {
    let [google, gateway] = pick!(holder, b"extra_content", b"provider_specific_fields");
    let mut found = google.get(b"google").get(b"thought_signature").value();
    if let Some(fields) = gateway.value().filter(|_| reads_gateway_signatures(reader)) {
        found = found.or(pick!(fields, b"thought_signature" | b"thought_signatures")[0].value());
    }
    for signature in found.into_iter().flat_map(super::parts::one_or_many) {
        reader.emit(
            signature,
            Part::EncryptedReasoning(EncryptedReasoning::of(signature)?),
        )?;
    }
    Ok(found.is_some())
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

/// Reads a message's less common fields. `has_content` says whether the message has content or
/// calls.
#[inline(never)]
fn rare_fields<'a>(
    reader: &mut Reader<'a, '_>,
    message: Value<'a>,
    has_content: bool,
) -> Result<()> {
    let [
        function,
        refusal,
        thought,
        thought_blocks,
        audio,
        pictures,
        clear_at,
    ] = pick!(
        message,
        b"function_call",
        b"refusal",
        b"reasoning" | b"reasoning_content",
        b"reasoning_details" | b"thinking_blocks",
        b"audio",
        b"images",
        b"clear_at",
    );
    if clear_at.is_set() {
        reader.look_ahead();
    }
    reasoning(reader, thought, thought_blocks)?;
    let is_ollama = reader.is_ollama;
    if is_ollama {
        reader.reasoning(message.get(b"thinking"))?;
    }
    reader.texts(refusal)?;
    reader.unseen_fields(audio, Unseen::ServerState)?;
    images(reader, pictures)?;
    let read = [function, refusal, thought, thought_blocks, audio, pictures];
    let is_empty = !has_content && !read.iter().any(|field| field.is_set());
    unknown::members(reader, message, |key| match key {
        b"thinking" => !is_ollama,
        b"parts" | b"text" | b"tool_plan" | b"tools" => true,
        b"role" | b"name" | b"tool_name" | b"tool_call_id" | b"type" | b"id" | b"status"
        | b"output_config" | b"clear_at" | b"cache_control" => false,
        // A message with no content or calls may have its text under a key that no reader knows.
        _ => is_empty,
    })?;
    function
        .each()
        .try_for_each(|each| invocation(reader, Text::EMPTY, each))
}

/// Hosts repeat the same reasoning in several fields of a message, but the model reads it once.
fn reasoning(reader: &mut Reader, texts: Field, lists: Field) -> Result<()> {
    let mut sorted: Vec<_> = lists.each().collect();
    sorted.sort_by_key(|list| list.keyword());
    sorted
        .into_iter()
        .try_for_each(|list| blocks::content(reader, list))?;
    let echoed: u64 = lists
        .each()
        .flat_map(Value::children)
        .map(reasoning_len)
        .sum();
    let len = |value: &Value| value.as_text().map_or(0, Text::decoded_len);
    let longest = texts
        .each()
        .max_by_key(|value| (len(value), value.keyword()));
    if let Some(value) = longest.filter(|value| len(value) > echoed) {
        reader.emit(value, Part::Reasoning(value.text()?))?;
    }
    let mut others = texts.each().filter(|value| value.kind() != Kind::Text);
    others.try_for_each(|value| unknown::block(reader, value))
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

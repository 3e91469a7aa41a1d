//! OpenAI's Chat Completions, and the many hosts that copy it.

use super::reader::Reader;
use super::{Part, Role, Unseen, blocks, settings, tools};
use crate::error::Result;
use crate::source::{Field, Text, Value, pick};

pub fn read<'a>(reader: &mut Reader<'a, '_>, body: Value<'a>) -> Result<()> {
    let [
        messages,
        system,
        listed,
        functions,
        choice,
        format,
        cap,
        old_cap,
        choices,
        hosted,
        parallel,
        thinking,
        reasoning,
        effort,
        preset,
    ] = pick!(
        body,
        b"messages",
        b"system",
        b"tools",
        b"functions",
        b"tool_choice" | b"function_call",
        b"response_format",
        b"max_completion_tokens",
        b"max_tokens",
        b"n",
        b"web_search_options" | b"search_parameters" | b"plugins",
        b"parallel_tool_calls",
        b"thinking",
        b"reasoning",
        b"reasoning_effort",
        b"preset",
    );
    let lists = reader.lists(messages, "messages")?;
    reader.cap(cap)?;
    reader.cap(old_cap)?;
    reader.choices(choices)?;
    settings::thinking(
        reader,
        [thinking, reasoning]
            .into_iter()
            .find(|field| field.is_set())
            .unwrap_or(effort),
    )?;
    reader.unseen_fields(preset, Unseen::ServerState)?;
    settings::parallel(reader, parallel)?;
    settings::choice(reader, choice)?;
    if hosted.is_set() {
        body.sorted()
            .filter(|member| is_hosted(member.keyword()))
            .try_for_each(|member| reader.hosted_field(member))?;
    }
    tools::define(reader, listed.each().chain(functions.each()), tools::typed)?;
    settings::format(reader, format)?;
    conversation(reader, system, lists)
}

fn is_hosted(key: &[u8]) -> bool {
    matches!(
        key,
        b"web_search_options" | b"search_parameters" | b"plugins"
    )
}

/// A system prompt and lists of messages. Gateways mix this API's fields with Anthropic's, so both
/// are read here.
pub fn conversation<'a>(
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
            .try_for_each(|each| message(reader, each.object()?))?;
    }
    Ok(())
}

pub fn message<'a>(reader: &mut Reader<'a, '_>, message: Value<'a>) -> Result<()> {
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
            | b"text",
    );
    match reader.begin_as(message, role)? {
        Role::Tool => reader.result(message, call_id, name)?,
        Role::Assistant => author(reader, name)?,
        _ if content.is_set() => author(reader, name)?,
        _ => return Err(message.missing("content")),
    }
    if rare.is_set() {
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
    let [id, function, custom] = pick!(call, b"id", b"function", b"custom");
    if !function.is_set() && !custom.is_set() {
        return blocks::unknown(reader, call);
    }
    let id = id.text()?;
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
        parts,
        text,
    ] = pick!(
        message,
        b"function_call",
        b"refusal",
        b"reasoning",
        b"reasoning_content",
        b"reasoning_details",
        b"thinking_blocks",
        b"audio",
        b"parts",
        b"text",
    );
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
            None => blocks::unknown(reader, value)?,
        }
    }
    reader.texts(refusal)?;
    reader.unseen_fields(audio, Unseen::ServerState)?;
    parts
        .each()
        .chain(text.each())
        .try_for_each(|each| blocks::unknown(reader, each))?;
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

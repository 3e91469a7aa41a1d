//! OpenAI's Chat Completions, and the many hosts that copy it.

use super::reader::Reader;
use super::{Unseen, messages, settings, tools, unknown};
use crate::error::Result;
use crate::input::{Value, pick};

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
        foreign,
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
        b"instructions"
            | b"systemInstruction"
            | b"system_instruction"
            | b"toolConfig"
            | b"documents"
            | b"extra_body",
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
    if foreign.is_set() {
        unknown::foreign(reader, body, &[b"system", b"tools", b"functions"])?;
    }
    messages::read(reader, system, lists)
}

fn is_hosted(key: &[u8]) -> bool {
    matches!(
        key,
        b"web_search_options" | b"search_parameters" | b"plugins"
    )
}

//! OpenAI's Chat Completions, and the many hosts that copy it.

use super::common::{
    Dialect, Endpoint, Reader, Shape, Sign, Signs, Unseen, has_block, has_tool_key, messages,
    settings, tools, unknown,
};
use crate::error::Result;
use crate::input::{Value, pick};

pub static SHAPE: Shape = Shape {
    name: "openai-chat",
    read,
    signs: Signs {
        member: member_sign,
        message: message_sign,
        model: |_| Sign::Weak,
    },
    endpoints: &[
        Endpoint::Path("chat/completions"),
        // Cohere's.
        Endpoint::CommonPath("v2/chat"),
    ],
    dialect: Dialect::OpenAi,
};

fn member_sign(key: &[u8], value: Value) -> Sign {
    match key {
        b"messages" => Sign::Prompt,
        b"response_format"
        | b"max_completion_tokens"
        | b"functions"
        | b"stream_options"
        | b"n"
        | b"web_search_options"
        | b"search_parameters"
        | b"plugins"
        | b"preset"
        | b"parallel_tool_calls"
        | b"reasoning_effort" => Sign::Strong,
        b"tools" => Sign::strong_if(has_tool_key(value, b"function")),
        _ => Sign::None,
    }
}

fn message_sign(message: Value) -> Sign {
    let [role, calls] = pick!(message, b"role", b"tool_calls" | b"function_call");
    let is_own = |kind: &[u8]| matches!(kind, b"image_url" | b"input_audio" | b"file");
    match role.tag() {
        b"tool" | b"function" => Sign::Strong,
        _ if calls.is_set() || has_block(message, is_own) => Sign::Strong,
        b"system" | b"developer" => Sign::Weak,
        _ => Sign::None,
    }
}

fn read<'a>(reader: &mut Reader<'a, '_>, body: Value<'a>) -> Result<()> {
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

//! OpenAI's Chat Completions, and the many hosts that copy it.

use super::common::history::{HistoryRules, Members, members};
use super::common::{
    Behaviour, Dialect, Endpoint, Reader, Shape, Sign, Signs, extras, has_block, has_tool_key,
    messages, settings, tools,
};
use crate::error::Result;
use crate::input::{NewValue, Value, pick};

pub static SHAPE: Shape = Shape {
    name: "openai-chat",
    read,
    signs: Signs {
        member: member_sign,
        message: message_sign,
        model: |_| Sign::Weak,
    },
    history: Some(HistoryRules {
        body,
        ..HistoryRules::TYPED_BLOCKS
    }),
    endpoints: &[
        Endpoint::Path("chat/completions"),
        // The first of these is Mistral's, and the second Cohere's.
        Endpoint::Path("agents/completions"),
        Endpoint::CommonPath("v2/chat"),
    ],
    dialect: Dialect::OpenAi,
    behaviour: Behaviour {
        streams_usage_on_request: true,
        ..Behaviour::USUAL
    },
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
        choices,
        parallel,
        thinking,
        reasoning,
        effort,
        _sampling,
        others,
    ] = pick!(
        body,
        b"messages",
        b"system",
        b"tools",
        b"functions",
        b"tool_choice" | b"function_call",
        b"response_format",
        b"max_completion_tokens" | b"max_tokens",
        b"n",
        b"parallel_tool_calls",
        b"thinking",
        b"reasoning",
        b"reasoning_effort",
        b"model" | b"temperature" | b"top_p" | b"stream" | b"stream_options",
        _,
    );
    let lists = reader.lists(messages, "messages")?;
    reader.cap(cap)?;
    reader.choices(choices)?;
    settings::thinking(
        reader,
        [thinking, reasoning]
            .into_iter()
            .find(|field| field.is_set())
            .unwrap_or(effort),
    )?;
    settings::parallel(reader, parallel)?;
    settings::choice(reader, choice)?;
    tools::define(reader, listed.each().chain(functions.each()), tools::typed)?;
    settings::format(reader, format)?;
    if others.is_set() {
        extras::read(reader, body, &[b"system", b"tools", b"functions"])?;
    }
    messages::read(reader, system, lists)
}

/// The system prompt is the first message.
fn body<'a>(system: Option<NewValue<'a>>, tools: Option<NewValue<'a>>) -> Members<'a> {
    let mut body = members([("tools", tools)]);
    body.extend(system.map(|system| {
        let message = [("role", "system".into()), ("content", system)];
        ("messages", NewValue::list_of(NewValue::object(message)))
    }));
    body
}

//! Ollama's own `/api/chat`, and `/api/generate`, which is the same with one prompt.

use super::common::{
    Behaviour, Dialect, Endpoint, Format, HistoryRules, Part, Reader, Role, Setting, Shape, Sign,
    Signs, Unseen, extras, messages, output, settings, tools,
};
use crate::error::Result;
use crate::input::{Kind, Value, pick};

pub static SHAPE: Shape = Shape {
    name: "ollama-chat",
    read,
    signs: Signs {
        member: member_sign,
        message: message_sign,
        model: |_| Sign::None,
    },
    history: Some(HistoryRules::TYPED_BLOCKS),
    endpoints: &[
        Endpoint::CommonPath("api/chat"),
        Endpoint::CommonPath("api/generate"),
    ],
    dialect: Dialect::Ollama,
    behaviour: Behaviour {
        streams_by_default: true,
        lowers_cap: true,
        window: Some(num_ctx),
        ..Behaviour::USUAL
    },
};

fn member_sign(key: &[u8], value: Value) -> Sign {
    match key {
        b"messages" => Sign::Prompt,
        b"prompt" if value.kind() == Kind::Text => Sign::FallbackPrompt,
        b"options" => Sign::strong_if(value.kind() == Kind::Object),
        b"keep_alive" | b"think" | b"format" => Sign::Strong,
        _ => Sign::None,
    }
}

fn message_sign(message: Value) -> Sign {
    let [images, tool_name] = pick!(message, b"images", b"tool_name");
    let mut images = images.each().flat_map(Value::children);
    Sign::strong_if(tool_name.is_set() || images.any(|image| image.kind() != Kind::Object))
}

fn num_ctx(body: Value) -> Option<u64> {
    let options = body.get(b"options").each();
    let given = options.flat_map(|options| options.get(b"num_ctx").each());
    let sizes = given.filter_map(|size| output::count(size).ok().flatten());
    sizes.filter(|&size| size > 0).max()
}

fn read<'a>(reader: &mut Reader<'a, '_>, body: Value<'a>) -> Result<()> {
    let [
        messages,
        prompt,
        system,
        listed,
        options,
        format,
        think,
        truncate,
    ] = pick!(
        body,
        b"messages",
        b"prompt",
        b"system",
        b"tools",
        b"options",
        b"format",
        b"think",
        b"truncate",
    );
    let generates = prompt.is_set() && !messages.is_set();
    let lists = (!generates).then(|| reader.lists(messages, "messages"));
    let lists = lists.transpose()?.into_iter().flatten();
    reader.cap(options.get(b"num_predict"))?;
    reader.is_ollama = true;
    chat_settings(reader, body)?;
    if truncate.each().all(|switch| switch.kind() != Kind::False) {
        reader.truncates_by_default()?;
    }
    for switch in think.each() {
        let setting = match switch.kind() {
            Kind::False => Setting::NoThinking,
            _ => Setting::Thinking,
        };
        reader.emit(switch, Part::Setting(setting))?;
    }
    tools::define(reader, listed.each(), tools::typed)?;
    for schema in format.each().filter(|format| format.kind() == Kind::Object) {
        reader.emit(schema, Part::Format(Format::of(schema)))?;
    }
    extras::read(reader, body, &[b"system", b"tools", b"prompt", b"truncate"])?;
    messages::read(reader, system, lists)?;
    prompt
        .each()
        .try_for_each(|prompt| one_prompt(reader, body, prompt))
}

/// Ollama also serves Chat, and callers mix the keys of the two.
fn chat_settings(reader: &mut Reader, body: Value) -> Result<()> {
    let [cap, choices, format] = pick!(
        body,
        b"max_tokens" | b"max_completion_tokens",
        b"n",
        b"response_format"
    );
    reader.cap(cap)?;
    reader.choices(choices)?;
    settings::format(reader, format)
}

fn one_prompt(reader: &mut Reader, body: Value, prompt: Value) -> Result<()> {
    let [suffix, images, context, template] =
        pick!(body, b"suffix", b"images", b"context", b"template");
    reader.begin(prompt, Role::User, "user".into())?;
    reader.data(prompt)?;
    reader.texts(suffix)?;
    messages::images(reader, images)?;
    // The token ids of the conversation so far.
    for ids in context.each() {
        reader.emit(ids, Part::TokenIds(ids))?;
    }
    reader.unseen_fields(template, Unseen::Template)?;
    reader.texts(template)
}

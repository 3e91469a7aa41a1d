//! Anthropic's Messages, also as Bedrock and Vertex host it.

use super::reader::Reader;
use super::{Unseen, chat, settings, tools};
use crate::error::Result;
use crate::source::{Value, pick};

pub fn read<'a>(reader: &mut Reader<'a, '_>, body: Value<'a>) -> Result<()> {
    let [
        messages,
        system,
        listed,
        choice,
        config,
        format,
        thinking,
        cap,
        servers,
        container,
        context,
    ] = pick!(
        body,
        b"messages",
        b"system",
        b"tools",
        b"tool_choice",
        b"output_config",
        b"output_format",
        b"thinking",
        b"max_tokens",
        b"mcp_servers",
        b"container",
        b"context_management",
    );
    let lists = reader.lists(messages, "messages")?;
    reader.cap(cap)?;
    reader.unseen_fields(container, Unseen::ServerState)?;
    settings::context(reader, context)?;
    settings::thinking(reader, thinking)?;
    settings::choice(reader, choice)?;
    servers
        .each()
        .try_for_each(|each| reader.hosted_field(each))?;
    tools::define(reader, listed.each(), tools::typed)?;
    settings::format(reader, format)?;
    settings::format(reader, config.get(b"format"))?;
    chat::conversation(reader, system, lists)
}

//! An MCP server's reply to `tools/list`, read as the tools that it would add to a request.

use super::common::{Behaviour, Dialect, Reader, Shape, Sign, Signs, tools};
use crate::error::Result;
use crate::input::{Value, pick};

pub static SHAPE: Shape = Shape {
    name: "mcp-tools",
    read,
    signs: Signs {
        member: member_sign,
        message: |_| Sign::None,
        model: |_| Sign::None,
    },
    history: None,
    endpoints: &[],
    dialect: Dialect::OpenAi,
    behaviour: Behaviour::USUAL,
};

fn member_sign(key: &[u8], value: Value) -> Sign {
    let has_schema = |tool: Value| tool.get(b"inputSchema").is_set();
    match key {
        b"tools" if value.children().next().is_some_and(has_schema) => Sign::FallbackPrompt,
        b"result" if value.get(b"tools").is_set() => Sign::FallbackPrompt,
        _ => Sign::None,
    }
}

/// The whole JSON-RPC reply, or only its `result`.
fn read<'a>(reader: &mut Reader<'a, '_>, reply: Value<'a>) -> Result<()> {
    let result = reply.object()?.get(b"result").value().unwrap_or(reply);
    let listed = result.get(b"tools");
    if !listed.is_set() {
        return Err(result.missing("tools"));
    }
    tools::define(reader, listed.each(), tool)
}

/// Clients pass on these three members, and keep the title, the icons and the rest to themselves.
fn tool<'a>(reader: &mut Reader<'a, '_>, tool: Value<'a>) -> Result<()> {
    let [name, description, schema] = pick!(
        tool,
        b"name",
        b"description",
        b"inputSchema" | b"input_schema"
    );
    tools::push(reader, tool, [name, description], &[schema], false)
}

//! Which API a request is for, from its shape.

use super::{Api, converse};
use crate::error::Result;
use crate::input::{Kind, Value, pick};

/// A set of APIs that the request shows signs of.
type Signs = u8;

const CHAT: Signs = 1 << Api::Chat as u8;
const RESPONSES: Signs = 1 << Api::Responses as u8;
const MESSAGES: Signs = 1 << Api::Messages as u8;
const GEMINI: Signs = 1 << Api::Gemini as u8;
const CONVERSE: Signs = 1 << Api::Converse as u8;

impl Api {
    /// `usual` settles a list of messages that Chat and Messages would both take.
    pub fn detect(request: Value, usual: Api) -> Result<Api> {
        let signs = match request.kind() {
            Kind::Array => in_messages(request),
            Kind::Object => in_body(request, usual)?,
            _ => return Err(request.expected("a request or a list of messages")),
        };
        // A mixed body is one that a gateway translates, and those are sent as Chat.
        let by_priority = [
            Api::Gemini,
            Api::Responses,
            Api::Converse,
            Api::Chat,
            Api::Messages,
        ];
        Ok(by_priority
            .into_iter()
            .find(|&api| signs >> api as u8 & 1 == 1)
            .unwrap_or(usual))
    }
}

fn in_body(body: Value, usual: Api) -> Result<Signs> {
    let (mut lists, mut signs, mut stored, mut nested) = (0, 0, 0, false);
    for member in body.members() {
        match member.keyword() {
            b"messages" => (lists, nested) = (lists | CHAT, nested || member.holds_list()),
            b"input" => lists |= RESPONSES,
            b"contents" | b"generateContentRequest" | b"generate_content_request" => {
                lists |= GEMINI
            }
            b"previous_response_id" | b"conversation" => stored |= RESPONSES,
            b"prompt" if member.kind() == Kind::Object => stored |= RESPONSES,
            b"promptVariables" => stored |= CONVERSE,
            b"modelId"
            | b"toolConfig"
            | b"inferenceConfig"
            | b"outputConfig"
            | b"guardrailConfig"
            | b"additionalModelRequestFields" => signs |= CONVERSE,
            b"system" => {
                signs |= member
                    .children()
                    .map(in_block)
                    .fold(MESSAGES, |all, one| all | one)
            }
            b"anthropic_version" | b"mcp_servers" | b"output_config" | b"stop_sequences" => {
                signs |= MESSAGES
            }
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
            | b"reasoning_effort" => signs |= CHAT,
            b"tools" => signs |= first(member, in_tool),
            _ => {}
        }
    }
    let in_lists = || {
        let messages = body.get(b"messages").each();
        messages.fold(0, |all, list| all | in_messages(list))
    };
    match lists {
        0 if converse::names_prompt(body) => Ok(CONVERSE),
        0 if stored == 0 => {
            Err(body.invalid("no known shape: expected `messages`, `input` or `contents`"))
        }
        0 => Ok(stored),
        RESPONSES | GEMINI => Ok(lists),
        // Messages with no list in them can only be a sign of Chat.
        CHAT if signs == 0 && (usual != Api::Chat || nested) => {
            Ok(in_lists() & !(GEMINI | RESPONSES))
        }
        // Gateways take Converse's settings beside Chat's messages and tools.
        CHAT if signs & CONVERSE != 0 => match in_lists() {
            CHAT => Ok(CHAT),
            0 if signs & CHAT != 0 => Ok(CHAT),
            _ => Ok(CONVERSE),
        },
        CHAT => Ok(signs & !RESPONSES),
        _ => Err(body.invalid(
            "more than one of `messages`, `input` and `contents`; pass `api` to say which counts",
        )),
    }
}

fn first(list: Value, signs: impl FnMut(Value) -> Signs) -> Signs {
    list.children()
        .map(signs)
        .find(|&signs| signs != 0)
        .unwrap_or(0)
}

fn in_tool(tool: Value) -> Signs {
    let [function, schema] = pick!(tool, b"function", b"input_schema");
    if function.is_set() {
        CHAT
    } else if schema.is_set() {
        MESSAGES
    } else {
        0
    }
}

fn in_messages(list: Value) -> Signs {
    // A system message is a weak sign: Responses has them too.
    let mut system = 0;
    let signs = first(list, |message| {
        let [role, kind, content, parts, calls] = pick!(
            message,
            b"role",
            b"type",
            b"content",
            b"parts",
            b"tool_calls" | b"function_call"
        );
        match role.tag() {
            _ if parts.is_set() => return GEMINI,
            b"" if kind.is_set() => return RESPONSES,
            _ if calls.is_set() => return CHAT,
            b"tool" | b"function" => return CHAT,
            b"system" | b"developer" if kind.is_set() && !content.is_set() => return RESPONSES,
            b"system" | b"developer" => system = CHAT,
            _ => {}
        }
        content
            .each()
            .fold(0, |all, blocks| all | first(blocks, in_block))
    });
    if signs == 0 { system } else { signs }
}

fn in_block(block: Value) -> Signs {
    match block.get(b"type").tag() {
        b"" if block.kind() == Kind::Object => CONVERSE,
        b"image_url" | b"input_audio" | b"file" => CHAT,
        b"input_text" | b"output_text" | b"input_image" | b"input_file" => RESPONSES,
        b"tool_use" | b"tool_result" | b"image" | b"document" | b"thinking"
        | b"redacted_thinking" | b"server_tool_use" | b"search_result" => MESSAGES,
        _ => 0,
    }
}

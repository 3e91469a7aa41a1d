//! OpenAI's Responses.

use super::common::history::{
    BilledReasoning, Changes, HistoryRules, ReplyForm, members, replace_member, typed_text,
};
use super::common::{
    Behaviour, Dialect, Endpoint, Part, Reader, Role, Shape, Sign, Signs, Unseen, blocks, extras,
    has_block, ignored, messages, settings, tools, unknown,
};
use crate::error::Result;
use crate::input::{Kind, NewValue, Text, Value, pick};

/// OpenAI refuses a lower `max_output_tokens`.
const LEAST_CAP: u64 = 16;

pub static SHAPE: Shape = Shape {
    name: "openai-responses",
    read,
    signs: Signs {
        member: member_sign,
        message: message_sign,
        model: |_| Sign::Weak,
    },
    history: Some(HistoryRules {
        messages_key: "input",
        text_block: |role, text| match role {
            Role::Assistant => typed_text("output_text", text),
            _ => typed_text("input_text", text),
        },
        replace_result,
        body: |system, tools| members([("instructions", system), ("tools", tools)]),
        old_calls_need_reasoning: true,
        reply_form: ReplyForm::Items,
        billed_reasoning: BilledReasoning::Listed,
        ..HistoryRules::TYPED_BLOCKS
    }),
    endpoints: &[
        Endpoint::CommonPath("responses"),
        Endpoint::Path("responses/compact"),
    ],
    dialect: Dialect::OpenAi,
    behaviour: Behaviour {
        stores_responses: true,
        ..Behaviour::USUAL
    },
};

fn member_sign(key: &[u8], value: Value) -> Sign {
    match key {
        b"input" => Sign::Prompt,
        b"previous_response_id" | b"conversation" => Sign::StoredPrompt,
        b"prompt" if value.kind() == Kind::Object => Sign::StoredPrompt,
        b"instructions"
        | b"max_output_tokens"
        | b"text"
        | b"reasoning"
        | b"include"
        | b"tool_choice"
        | b"parallel_tool_calls"
        | b"prompt_cache_key"
        | b"truncation" => Sign::Strong,
        b"tools" => tools::sign_of_flat(value),
        _ => Sign::None,
    }
}

fn message_sign(item: Value) -> Sign {
    let [role, kind, content] = pick!(item, b"role", b"type", b"content");
    let is_message = match role.tag() {
        b"" => false,
        b"system" | b"developer" => content.is_set(),
        _ => true,
    };
    let is_own = |kind: &[u8]| {
        matches!(
            kind,
            b"input_text" | b"output_text" | b"input_image" | b"input_file"
        )
    };
    let is_item = kind.is_set() && !is_message && !blocks::is_plain_content(kind.tag());
    // Interactions has a `function_call` too, with no `call_id`.
    let is_shared = kind.tag() == b"function_call"
        && item.get(b"id").is_set()
        && !item.get(b"call_id").is_set();
    Sign::strong_if((is_item && !is_shared) || has_block(item, is_own))
}

fn read<'a>(reader: &mut Reader<'a, '_>, body: Value<'a>) -> Result<()> {
    let [
        input,
        instructions,
        listed,
        choice,
        text,
        cap,
        previous,
        conversation,
        prompt,
        parallel,
        reasoning,
        context,
        parsed,
    ] = pick!(
        body,
        b"input",
        b"instructions",
        b"tools",
        b"tool_choice",
        b"text",
        b"max_output_tokens",
        b"previous_response_id",
        b"conversation",
        b"prompt",
        b"parallel_tool_calls",
        b"reasoning",
        b"context_management",
        b"text_format",
    );
    let stored = [previous, conversation, prompt];
    let only_stored = !input.is_set() && stored.iter().any(|field| field.is_set());
    let lists = if only_stored {
        None
    } else {
        Some(reader.lists(input, "input")?)
    };
    reader.cap(cap)?;
    reader.least_cap(LEAST_CAP);
    stored
        .into_iter()
        .try_for_each(|field| reader.unseen_fields(field, Unseen::ServerState))?;
    settings::context(reader, context)?;
    settings::thinking(reader, reasoning)?;
    settings::parallel(reader, parallel)?;
    settings::choice(reader, choice)?;
    tools::define(reader, listed.each(), tools::typed)?;
    settings::format(reader, text.get(b"format"))?;
    settings::format(reader, parsed)?;
    let own: [&[u8]; 5] = [
        b"instructions",
        b"tools",
        b"prompt",
        b"previous_response_id",
        b"max_output_tokens",
    ];
    extras::read(reader, body, &own)?;
    for prompt in instructions.each() {
        reader.emit(prompt, Part::System(prompt))?;
        blocks::content(reader, prompt)?;
    }
    for variable in prompt.get(b"variables").each().flat_map(Value::sorted) {
        blocks::content(reader, variable)?;
    }
    for list in lists.into_iter().flatten() {
        match list.kind() {
            Kind::Text => {
                reader.begin(list, Role::User, "user".into())?;
                reader.data(list)?;
            }
            Kind::Array => {
                if !reader.is_quick() {
                    ignored::before_compaction_item(reader, list);
                }
                reader.messages(list, item)?;
            }
            _ => return Err(list.expected("a string or a list")),
        }
    }
    Ok(())
}

fn item<'a>(reader: &mut Reader<'a, '_>, item: Value<'a>) -> Result<()> {
    let [
        kind,
        role,
        id,
        name,
        arguments,
        input,
        output,
        summary,
        content,
        encrypted,
        listed,
        namespace,
        execution,
    ] = pick!(
        item,
        b"type",
        b"role",
        b"call_id",
        b"name",
        b"arguments",
        b"input",
        b"output",
        b"summary",
        b"content",
        b"encrypted_content",
        b"tools",
        b"namespace",
        b"execution",
    );
    let kind = match kind.tag() {
        b"" if !role.is_set() && !content.is_set() && item.get(b"id").is_set() => b"item_reference",
        b"" | b"message" => return messages::one(reader, item),
        kind => kind,
    };
    let answers = kind.ends_with(b"_output") || kind.ends_with(b"_response");
    let from_caller = answers && execution.tag() != b"server";
    let role = if from_caller {
        Role::Tool
    } else {
        Role::Assistant
    };
    reader.begin(item, role, Text::EMPTY)?;
    reader.labels(namespace)?;
    match kind {
        b"function_call" | b"tool_search_call" => reader.call(item, id, name, arguments),
        b"custom_tool_call" => reader.call(item, id, name, input),
        // The caller runs these tools, which OpenAI defines, so all that they add is in the body.
        b"shell_call" | b"local_shell_call" | b"apply_patch_call" | b"computer_call" => {
            let [action] = pick!(item, b"action" | b"actions" | b"operation");
            let (id, arguments) = (id.text()?, action.value());
            let name = Text::Utf8(kind.strip_suffix(b"_call").unwrap_or(kind));
            reader.label(item, id)?;
            reader.emit(
                item,
                Part::Call {
                    id,
                    name,
                    arguments,
                },
            )?;
            let checks = item.get(b"pending_safety_checks").each();
            (checks.flat_map(Value::children)).try_for_each(|check| reader.data(check))
        }
        b"function_call_output"
        | b"custom_tool_call_output"
        | b"computer_call_output"
        | b"shell_call_output"
        | b"local_shell_call_output"
        | b"apply_patch_call_output" => {
            // A local shell's output names its call by `id`.
            let id = if id.is_set() { id } else { item.get(b"id") };
            reader.result(item, id, name)?;
            output
                .each()
                .try_for_each(|each| blocks::result_content(reader, each))
        }
        b"reasoning" => {
            for block in summary
                .each()
                .chain(content.each())
                .flat_map(Value::children)
            {
                reader.reasoning(block.get(b"text"))?;
            }
            let shown = content
                .each()
                .any(|blocks| blocks.children().next().is_some());
            if !shown && !encrypted.is_set() {
                reader.unseen(item, Unseen::StoredReasoning)?;
            }
            reader.encrypted_reasoning(encrypted)
        }
        b"compaction" => {
            reader.look_ahead();
            reader.emit(item, Part::Compaction)?;
            reader.flag(item, "the summary is encrypted, so its size is a guess");
            reader.encrypted(encrypted)
        }
        b"mcp_approval_request"
        | b"mcp_approval_response"
        | b"video_metadata_call"
        | b"video_read_call"
        | b"clock_call"
        | b"clock_call_output"
        | b"current_time_reminder" => unknown::without_files(reader, item),
        b"item_reference" => reader.unseen(item, Unseen::ServerState),
        b"additional_tools" | b"tool_search_output" => tools::load(reader, listed),
        _ => unknown::block(reader, item),
    }
}

fn replace_result(item: Value<'_>, text: String) -> Changes<'_> {
    /// A computer call must be answered with a picture. This one is a single pixel.
    const BLANK: &str = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==";
    let output = match item.get(b"type").tag() {
        b"function_call_output"
        | b"custom_tool_call_output"
        | b"local_shell_call_output"
        | b"apply_patch_call_output" => NewValue::Text(text),
        b"computer_call_output" => NewValue::object([
            ("type", "computer_screenshot".into()),
            ("image_url", BLANK.into()),
        ]),
        b"shell_call_output" => {
            let last = item.get(b"output").each().flat_map(Value::children).last();
            let mut command = vec![("stdout", NewValue::Text(text)), ("stderr", "".into())];
            command.extend(members([(
                "outcome",
                last.and_then(|last| last.get(b"outcome").value())
                    .map(NewValue::Existing),
            )]));
            NewValue::list_of(NewValue::Object(command))
        }
        _ => return Vec::new(),
    };
    replace_member(item, b"output", output)
}

//! What a valid history is in a conversational shape, and how to write one.

use super::Role;
use crate::input::{NewValue, Value, pick};

/// Values to replace, each with what to put in its place.
pub type Changes<'a> = Vec<(Value<'a>, NewValue<'a>)>;

pub struct HistoryRules {
    /// The key of a body's list of messages, and that of a message's blocks.
    pub messages_key: &'static str,
    pub content_key: &'static str,
    /// Whether a plain string may stand for a list of blocks.
    pub content_may_be_text: bool,
    /// The key that says who speaks in a message, and its two values.
    pub role_key: &'static str,
    pub user_role: &'static str,
    pub model_role: &'static str,
    pub text_block: for<'a> fn(Role, NewValue<'a>) -> NewValue<'a>,
    /// The changes that leave a tool's result with nothing in it but this text. There are none
    /// for a result whose form the provider checks.
    pub replace_result: for<'a> fn(Value<'a>, String) -> Changes<'a>,
    /// The members of a body with this system prompt and this list of tools.
    pub body: for<'a> fn(Option<NewValue<'a>>, Option<NewValue<'a>>) -> Members<'a>,

    /// Two messages of one role may not stand side by side, whatever the model.
    pub roles_alternate: bool,
    /// A system message inside the history must come last, or just before a reply.
    pub system_precedes_reply: bool,
    /// A call from an earlier turn is refused without the reasoning that led to it.
    pub old_calls_need_reasoning: bool,
    /// One reply may be several entries of the list, which belong together.
    pub reply_form: ReplyForm,
    pub billed_reasoning: BilledReasoning,
}

pub type Members<'a> = Vec<(&'static str, NewValue<'a>)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReplyForm {
    OneMessage,
    /// An item for its reasoning, one for its text and one for each call.
    Items,
    /// A message for each chunk of a stream, as Gemini's SDK keeps it.
    Chunks,
}

/// What a reply's usage says of its reasoning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BilledReasoning {
    /// It may be left inside the output's figure, so a zero says nothing.
    MaybeListed,
    /// It always has a figure of its own.
    Listed,
    /// It has a figure, but the model may read only a summary of it again, or nothing.
    ListedButSummarised,
}

impl HistoryRules {
    /// What Chat, Responses and Messages have in common.
    pub const TYPED_BLOCKS: HistoryRules = HistoryRules {
        messages_key: "messages",
        content_key: "content",
        content_may_be_text: true,
        role_key: "role",
        user_role: "user",
        model_role: "assistant",
        text_block: |_, text| typed_text("text", text),
        replace_result: |result, text| match result.get(b"type").tag() {
            b"" | b"tool_result" | b"mcp_tool_result" => {
                replace_member(result, b"content", NewValue::Text(text))
            }
            _ => Vec::new(),
        },
        body: |system, tools| members([("system", system), ("tools", tools)]),
        roles_alternate: false,
        system_precedes_reply: false,
        old_calls_need_reasoning: false,
        reply_form: ReplyForm::OneMessage,
        billed_reasoning: BilledReasoning::MaybeListed,
    };

    /// A message of plain text from the user or the model.
    pub fn text_message<'a>(&self, role: Role, text: NewValue<'a>, as_block: bool) -> NewValue<'a> {
        let label = if role == Role::Assistant {
            self.model_role
        } else {
            self.user_role
        };
        let content = if self.content_may_be_text && !as_block {
            text
        } else {
            NewValue::list_of((self.text_block)(role, text))
        };
        NewValue::object([(self.role_key, label.into()), (self.content_key, content)])
    }
}

pub fn typed_text<'a>(kind: &str, text: NewValue<'a>) -> NewValue<'a> {
    NewValue::object([("type", kind.into()), ("text", text)])
}

pub fn untyped_text(_: Role, text: NewValue<'_>) -> NewValue<'_> {
    NewValue::object([("text", text)])
}

/// The change that puts `new` under `key`, if `holder` has that key.
pub fn replace_member<'a>(holder: Value<'a>, key: &[u8], new: NewValue<'a>) -> Changes<'a> {
    let old = holder.get(key).each().last();
    old.map(|old| (old, new)).into_iter().collect()
}

/// The members that have a value.
pub fn members<'a, const N: usize>(all: [(&'static str, Option<NewValue<'a>>); N]) -> Members<'a> {
    let given = all
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)));
    given.collect()
}

/// The id that pairs a block of an unknown kind with its call or its result.
pub fn call_id(block: Value<'_>) -> Option<crate::input::Text<'_>> {
    let [paired, own, kind] = pick!(
        block,
        b"call_id" | b"tool_use_id" | b"approval_request_id",
        b"id",
        b"type"
    );
    let id = if kind.tag() == b"mcp_approval_request" {
        own
    } else {
        paired
    };
    id.each().find_map(Value::as_text)
}

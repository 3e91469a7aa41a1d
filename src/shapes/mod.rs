//! One reader for each request shape. A reader says what each part is, never what it costs.

mod anthropic;
mod blocks;
mod chat;
mod converse;
mod detect;
mod encrypted;
mod files;
mod gemini;
mod messages;
mod part;
mod reader;
mod responses;
mod settings;
mod tools;
mod unknown;

pub use converse::is_prompt_arn;
pub use encrypted::EncryptedReasoning;
pub use part::{Choice, Format, Part, Role, Setting, Sink, Tool, Unseen};
pub use reader::{Output, Reading};

use crate::error::Result;
use crate::input::{Text, Value, pick};
use reader::Reader;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Api {
    Chat,
    Responses,
    Messages,
    Gemini,
    Converse,
}

impl Api {
    pub const ALL: [Api; 5] = [
        Api::Chat,
        Api::Responses,
        Api::Messages,
        Api::Gemini,
        Api::Converse,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Api::Chat => "openai-chat",
            Api::Responses => "openai-responses",
            Api::Messages => "anthropic-messages",
            Api::Gemini => "gemini",
            Api::Converse => "bedrock-converse",
        }
    }

    /// Gives `sink` the parts of `request`, which is a body or a bare list of messages. Whatever
    /// the order of keys, the messages come last.
    pub fn read(self, request: Value, sink: &mut dyn Sink) -> Result<Reading> {
        let mut reader = Reader::new(request, sink);
        reader.start()?;
        match self {
            Api::Chat => chat::read(&mut reader, request),
            Api::Responses => responses::read(&mut reader, request),
            Api::Messages => anthropic::read(&mut reader, request),
            Api::Gemini => gemini::read(&mut reader, request),
            Api::Converse => converse::read(&mut reader, request),
        }?;
        reader.finish()
    }
}

/// The model that the body names.
pub fn model_of(request: Value<'_>) -> Result<Option<Text<'_>>> {
    let name = model_member(request).map(Value::text).transpose()?;
    Ok(name.filter(|name| !name.is_empty()))
}

#[inline(always)]
fn model_member(request: Value<'_>) -> Option<Value<'_>> {
    let [model, id] = pick!(request, b"model", b"modelId");
    model.each().last().or(id.each().last())
}

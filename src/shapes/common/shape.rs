//! All that the crate knows about one API.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use super::{HistoryRules, ReadMode, Reader, ReaderNotes, Signs, Sink};
use crate::error::Result;
use crate::input::{Text, Value, pick};
use crate::shapes::ModelHints;

pub struct Shape {
    /// What users pass as `api`.
    pub name: &'static str,
    /// Reports the parts of a body or of a bare list of messages. The messages come last.
    pub read: for<'a> fn(&mut Reader<'a, '_>, Value<'a>) -> Result<()>,
    pub signs: Signs,
    /// `None` if its requests are not conversations.
    pub history: Option<HistoryRules>,
    pub endpoints: &'static [Endpoint],
    pub dialect: Dialect,
    pub behaviour: Behaviour,
}

/// Where an API is served, under any prefix.
pub enum Endpoint {
    /// A path with this ending is always this API.
    Path(&'static str),
    /// An ending that any application might use, as in `/surveys/7/responses`. It is this API when it
    /// follows a root such as `/v1`, or when the body calls a model.
    CommonPath(&'static str),
    /// An action that follows the model's name: `/converse` or `:generateContent`.
    ModelAction(&'static str),
}

/// The ways in which an API's server differs from most.
pub struct Behaviour {
    /// Each message is a prompt of its own: it has no chat template, and the limit is for each.
    pub separate_inputs: bool,
    /// The window that a body sets for itself.
    pub window: Option<fn(Value) -> Option<u64>>,
    /// No output cap is too large: the reply stops when it must.
    pub lowers_cap: bool,
    /// A response is kept for a later request to continue, unless `store` is false.
    pub stores_responses: bool,
    pub streams_by_default: bool,
    /// A stream reports its usage only with `stream_options.include_usage`.
    pub streams_usage_on_request: bool,
}

impl Behaviour {
    pub const USUAL: Behaviour = Behaviour {
        separate_inputs: false,
        window: None,
        lowers_cap: false,
        stores_responses: false,
        streams_by_default: false,
        streams_usage_on_request: false,
    };
}

/// Whose form of error a client of an API can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    OpenAi,
    Anthropic,
    Google,
    Aws,
    Ollama,
}

impl Dialect {
    pub fn name(self) -> &'static str {
        match self {
            Dialect::OpenAi => "openai",
            Dialect::Anthropic => "anthropic",
            Dialect::Google => "google",
            Dialect::Aws => "aws",
            Dialect::Ollama => "ollama",
        }
    }
}

/// One of the shapes in [`Api::ALL`].
#[derive(Clone, Copy)]
pub struct Api(&'static Shape);

impl Api {
    pub(in crate::shapes) const fn of(shape: &'static Shape) -> Self {
        Api(shape)
    }

    pub fn name(self) -> &'static str {
        self.0.name
    }

    pub fn history(self) -> Option<&'static HistoryRules> {
        self.0.history.as_ref()
    }

    /// Gives `sink` the parts of `request`.
    #[inline]
    pub fn read(
        self,
        request: Value,
        model: &ModelHints,
        pass: ReadMode,
        sink: &mut dyn Sink,
    ) -> Result<ReaderNotes> {
        let mut reader = Reader::new(request, model, pass, sink);
        reader.start()?;
        (self.0.read)(&mut reader, request)?;
        reader.finish()
    }
}

impl Deref for Api {
    type Target = Shape;

    fn deref(&self) -> &Shape {
        self.0
    }
}

impl PartialEq for Api {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Api {}

impl Hash for Api {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Api {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name)
    }
}

/// The model that the body names.
pub fn model_of(request: Value<'_>) -> Result<Option<Text<'_>>> {
    let name = model_member(request).map(Value::text).transpose()?;
    Ok(name.filter(|name| !name.is_empty()))
}

#[inline]
pub(super) fn model_member(request: Value<'_>) -> Option<Value<'_>> {
    let [model, id] = pick!(request, b"model", b"modelId");
    model.each().last().or(id.each().last())
}

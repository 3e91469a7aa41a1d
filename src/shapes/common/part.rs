//! What a request is made of, in the same terms for every API.

use super::encrypted::EncryptedReasoning;
use crate::error::Result;
use crate::file;
use crate::input::{Text, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Role::System => "system",
            Role::User => "user",
            Role::Assistant => "assistant",
            Role::Tool => "tool",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Tool<'a> {
    /// The tool's own object in the request.
    pub at: Value<'a>,
    pub name: Text<'a>,
    pub description: Text<'a>,
    pub schema: Option<Value<'a>>,
    /// Left out of the prompt until a search loads it.
    pub deferred: bool,
    /// This entry is not a tool, but belongs to the one before it: examples of its input, or the
    /// schema of its result.
    pub annex: bool,
}

#[derive(Clone, Copy)]
pub enum Choice<'a> {
    Auto,
    None,
    Required,
    Named(Text<'a>),
}

/// A switch that adds to the prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Thinking,
    /// The model decides whether to think.
    AdaptiveThinking,
    NoThinking,
    /// Reasoning from earlier turns stays in the prompt.
    KeepReasoning,
    /// The model may make only one call a turn. This comes before any tool.
    SerialCalls,
    /// The reply is JSON, with no schema.
    JsonMode,
    Citations,
    /// Reasoning from earlier turns is left out, even by a model that would keep it.
    DropReasoning,
}

/// The schema that the reply must follow.
#[derive(Clone, Copy)]
pub struct Format<'a> {
    pub name: Text<'a>,
    pub description: Text<'a>,
    /// An object, or a string of JSON.
    pub schema: Value<'a>,
}

impl<'a> Format<'a> {
    pub fn of(schema: Value<'a>) -> Self {
        Format {
            name: Text::EMPTY,
            description: Text::EMPTY,
            schema,
        }
    }
}

/// Why the body does not show all that will be billed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unseen {
    ServerTool,
    ServerState,
    /// Reasoning that is given by its id.
    StoredReasoning,
    /// The provider may shorten the history before the model reads it.
    Compaction,
    /// The provider may cut a prompt that is too long.
    Truncation,
    /// The model runs several times, with a prompt of the provider's.
    ProMode,
    /// The caller's own chat template writes the prompt.
    Template,
    /// A block of a kind that no reader knows. Its JSON follows as text.
    Block,
}

#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// Comes first, once.
    Start,
    /// Comes before any tool.
    Choice(Choice<'a>),
    /// The body's list of tools as it was sent. `Tools` says what is in it.
    ToolList(Value<'a>),
    Tools(&'a [Tool<'a>]),
    Format(Format<'a>),
    Setting(Setting),
    /// A tool of this type that the provider defines.
    Hosted(Text<'a>),
    /// Begins a system prompt that is given apart from the messages.
    System(Value<'a>),
    /// Begins an entry of the list of messages. `label` is the role as written.
    Message {
        whole: Value<'a>,
        role: Role,
        label: Text<'a>,
        /// The SDK sends it as more of the message before it.
        joins_previous: bool,
    },
    /// The message's author.
    Name(Text<'a>),
    Text(Text<'a>),
    /// Text that differs in every request, such as a client's billing line. It is no part of what
    /// makes two requests the same.
    Volatile(Text<'a>),
    /// A list of token ids, given in place of text.
    TokenIds(Value<'a>),
    /// Data that the model reads as JSON.
    Json(Value<'a>),
    /// `arguments` is an object, or a string of JSON.
    Call {
        id: Text<'a>,
        name: Text<'a>,
        arguments: Option<Value<'a>>,
    },
    /// Begins a tool's result, whose content follows.
    Result {
        id: Text<'a>,
        name: Text<'a>,
    },
    /// Deferred tools that enter the prompt here.
    Loaded(&'a [Tool<'a>]),
    Reasoning(Text<'a>),
    EncryptedReasoning(EncryptedReasoning),
    /// Other content that only the provider can read, of this many base64 characters.
    Encrypted(u64),
    /// Begins a summary that the provider made, and that stands for all that came before.
    Compaction,
    /// Marks a file that is given as text. The text itself is a part of its own, just before or
    /// after this one.
    Document,
    Media(file::Item<'a>),
    Unseen(Unseen),
}

pub trait Sink {
    /// Takes the next part, which was found at `at`. Returns a reason if its cost is only an
    /// allowance.
    fn take(&mut self, at: Value, part: &Part) -> Result<Option<&'static str>>;

    /// Takes a part that is in the body but that the model will not read.
    fn ignored(&mut self, _at: Value, _part: &Part) {}
}

impl Unseen {
    pub(super) fn reason(self) -> &'static str {
        match self {
            Unseen::ServerTool => "a tool that the provider runs adds its own prompt and results",
            Unseen::ServerState => "it refers to content that the provider stores",
            Unseen::StoredReasoning => "the provider stores this reasoning, so its size is a guess",
            Unseen::Compaction => "the provider may summarise or clear part of the history",
            Unseen::Truncation => "the provider may cut the prompt, which is counted whole",
            Unseen::ProMode => "pro mode runs the model several times, with a prompt of its own",
            Unseen::Template => "the request's own chat template decides what the model reads",
            Unseen::Block => "a block of an unknown kind, counted as its JSON",
        }
    }
}

//! The features of a request. A bill is estimated as a weighted sum of their amounts.

macro_rules! features {
    ($($(#[$doc:meta])* $name:ident,)+) => {
        /// An amount of tokens, or a number of occurrences.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Feature {
            $($(#[$doc])* $name,)+
        }

        impl Feature {
            pub const NAMES: &[&str] = &[$(stringify!($name)),+];
            pub const COUNT: usize = Self::NAMES.len();
        }
    };
}

features! {
    /// The text of the messages and of the arguments of calls.
    Text,
    /// What every request costs once, such as the opening of the reply.
    Request,
    /// A system message that the provider adds to hold the tools or the output schema.
    Header,
    /// A message that holds more than calls, results and reasoning.
    Message,
    /// A `Message` from the system.
    System,
    /// A `Message` from the assistant.
    Assistant,
    /// A `Message` with the same role as the one before it.
    Repeat,
    /// Each block of text in a message but the first.
    Block,
    /// A message's author.
    Name,
    /// A file that is given as text.
    Document,
    /// A document, such as a PDF, that is not given as text.
    File,
    /// The tokens of a `File` in a tool's result, for a host that bills them a second time.
    ResultFileText,
    /// The tokens of a `File` that the reply may cite. Citations add markup to it.
    CitedFileText,
    Citations,
    Thinking,
    AdaptiveThinking,
    NoThinking,

    /// The preamble that comes with any tool.
    Tools,
    /// Some tool, or a named one, must be called.
    Forced,
    /// A named tool must be called.
    Named,
    /// That tool's name.
    NamedText,
    /// Parallel calls are switched off, and the model may answer without a call.
    Serial,
    /// Parallel calls are switched off, and a call is forced.
    ForcedSerial,
    Tool,
    /// Tools as the family writes them.
    ToolText,
    /// Some tools wait for a search.
    Deferred,
    DeferredText,
    /// Tools that `tool_choice: none` hides.
    HiddenText,
    /// A place in the conversation where deferred tools are loaded.
    Load,
    // The parts of a schema, where its punctuation is not known and only its words are written.
    Property,
    Description,
    Type,
    /// An entry of `enum` or `required`.
    Entry,
    /// An object with properties inside another.
    Object,

    /// The preamble that comes with an output schema.
    Schema,
    SchemaText,
    /// A reply in JSON, with no schema.
    JsonMode,

    /// A run of calls.
    Round,
    /// A run of more than one call.
    Parallel,
    /// A run of calls that follows text in the same message.
    CallAfterText,
    Call,
    Result,
    ResultText,
    /// The name of a called tool, which some families repeat over the result.
    CallNameText,
    /// A tool's name where a result gives it.
    ResultNameText,
    /// A member or an item in a call's arguments or a result, unless they are written as JSON.
    Argument,
    /// An `Argument` that is a string, for a family that writes only keys and leaves.
    Quoted,

    /// A message with reasoning since the last user turn.
    Reasoning,
    ReasoningText,
    /// What encrypted reasoning holds beyond the text that comes with it.
    EncryptedText,
    /// The same, when it is the signature of a streamed Gemini reply.
    StreamedText,
    // The four features of reasoning above, for reasoning from before the last user turn.
    OldReasoning,
    OldReasoningText,
    OldEncryptedText,
    OldStreamedText,
}

/// An amount of each feature, in `UNIT`s.
pub type Amounts = [i64; Feature::COUNT];

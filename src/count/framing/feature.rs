//! The things that a bill is a weighted sum of, and the fitted weights.

/// Weights are fixed-point numbers with this many steps to a token.
pub const ONE: i64 = 256;

macro_rules! features {
    ($($(#[$doc:meta])* $name:ident,)+) => {
        /// A name that ends in `Text` is an amount of tokens; any other is a number of occurrences.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Feature {
            $($(#[$doc])* $name,)+
        }

        impl Feature {
            pub const NAMES: &[&str] = &[$(stringify!($name)),+];
        }
    };
}

features! {
    /// What the messages say. Its margin is the fast table's, and applies to all counted text.
    Text,
    Request,
    /// A system message that the provider makes to hold the tools or the output schema.
    Header,
    /// A message that holds more than calls, results and reasoning.
    Message,
    /// Such a message from the system.
    System,
    /// Such a message from the assistant.
    Assistant,
    /// Such a message with the role of the one before.
    Repeat,
    /// Each block of text in a message but the first.
    Block,
    /// A message's author.
    Name,
    /// A file that is given as text.
    Document,
    /// A file that is not text, a picture or a recording.
    File,
    /// The tokens of such a file in a tool's result, over again.
    ResultFileText,
    /// The tokens of such a file that the reply may cite, over again.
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
    /// They are switched off, and a call is forced.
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
    Call,
    Result,
    /// The name of a called tool, which some families repeat over the result.
    CalleeText,
    /// A tool's name where a result gives it.
    AnswererText,
    /// A member or an item in a call's arguments or a result, unless they are written as JSON.
    Argument,
    /// Such a member or item that is a string, where only keys and leaves are written.
    Quoted,

    /// A message with reasoning since the last user turn.
    Thought,
    ThoughtText,
    /// What encrypted reasoning holds beyond the text that comes with it.
    SealedText,
    /// That of a streamed Gemini reply, over again.
    StreamedText,
    // The same four, from before the last user turn.
    OldThought,
    OldThoughtText,
    OldSealedText,
    OldStreamedText,
}

const COUNT: usize = Feature::NAMES.len();

/// An amount of each feature, in `UNIT`s.
pub type Amounts = [i64; COUNT];

impl Feature {
    #[inline(always)]
    pub fn is_text(self) -> bool {
        Self::NAMES[self as usize].ends_with("Text")
    }
}

/// What one unit of a feature adds to `tokens`, and to `upper` beyond that.
#[derive(Clone, Copy)]
pub struct Weight {
    pub tokens: i32,
    pub margin: i32,
}

#[derive(Clone, Copy)]
pub struct Weights {
    name: &'static str,
    each: [Weight; COUNT],
}

/// A name, the place of an earlier profile to start from, and the features whose tokens or margin
/// differ from that one's. The first profile starts from nothing.
type Listed = (&'static str, usize, &'static [(Feature, f64, f64)]);

const LISTED: &[Listed] = {
    use Feature::*;
    &include!("../../../data/framing.rs")
};

static FITTED: [Weights; LISTED.len()] = {
    const fn fixed(tokens: f64) -> i32 {
        (tokens * ONE as f64).round() as i32
    }
    let nothing = Weights {
        name: "",
        each: [Weight {
            tokens: 0,
            margin: 0,
        }; COUNT],
    };
    let (mut all, mut place) = ([nothing; LISTED.len()], 0);
    while place < LISTED.len() {
        let (name, parent, mut changes) = LISTED[place];
        all[place] = Weights {
            name,
            ..all[parent]
        };
        while let [(feature, tokens, margin), rest @ ..] = changes {
            all[place].each[*feature as usize] = Weight {
                tokens: fixed(*tokens),
                margin: fixed(*margin),
            };
            changes = rest;
        }
        place += 1;
    }
    all
};

impl Weights {
    pub fn named(name: &str) -> Option<&'static Weights> {
        FITTED.iter().find(|weights| weights.name == name)
    }

    /// The first of `names` that has weights, else the generic ones.
    pub fn first_of(names: &[String]) -> &'static Weights {
        names
            .iter()
            .find_map(|name| Self::named(name))
            .unwrap_or(&FITTED[0])
    }

    #[inline(always)]
    pub fn of(&self, feature: Feature) -> Weight {
        self.each[feature as usize]
    }
}

//! A request's tools, messages and blocks, each with its place and its cost.
//!
//! The outline is a second sink for the shape readers. It passes each part on to the estimator and
//! notes how the totals move, so it cannot disagree with an estimate. `check` never builds one.

mod builder;
#[path = "../../data/trim-facts.rs"]
pub mod facts;
mod growth;
mod pairs;
pub mod size_limits;
mod tools;

use std::ops::{Add, AddAssign, Range, Sub};

pub use builder::{Builder, name_of};

use crate::count::wire;
use crate::input::Value;
use crate::input::compact::{self, Length};
use crate::window::Attachments;

pub struct Outline<'a> {
    pub root: Value<'a>,
    /// In the order that the model reads them: settings and tools, the system prompt, the messages.
    pub blocks: Vec<Block<'a>>,
    pub messages: Vec<Message<'a>>,
    /// What the model reads as text in all the results. See [`Block::contents`].
    pub contents: Vec<Content<'a>>,
}

pub enum Content<'a> {
    /// A string, or data that is read as JSON.
    Value(Value<'a>),
    /// Text that the request holds in another form: an encoded file, or a block of an unknown kind.
    Decoded(String),
}

/// A piece of a request that could be taken out by itself.
pub struct Block<'a> {
    pub place: Value<'a>,
    pub kind: BlockKind,
    /// The tool's name, for a tool, a call or a result. Otherwise it is the role, or empty.
    pub name: String,
    /// The message that holds the call which this block answers.
    pub answers: Option<usize>,
    /// For a call, the block that holds its result.
    pub result: Option<usize>,
    /// What it costs once the user's next turn has begun.
    pub lasting: Cost,
    /// What it costs on top of that until then: reasoning that the model will not read again.
    pub current_turn: Cost,
    /// Whether that turn has begun.
    pub turn_is_over: bool,
    /// The tokens of the pictures, recordings and files in it.
    pub media_tokens: i64,
    pub files: Attachments,
    /// For a result, the tokens that it costs with nothing in it.
    pub framing_tokens: i64,
    /// The margin on `framing_tokens`.
    pub framing_margin: i64,
    /// For a result, its range of [`Outline::contents`].
    pub contents: Range<usize>,
    /// For a call, its arguments: an object, or a string of JSON.
    pub arguments: Option<Value<'a>>,
    /// It brings deferred tools into the prompt, and later calls depend on them.
    pub loads_tools: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    System,
    /// One tool's definition.
    Tool,
    /// The schema of the output.
    Schema,
    Text,
    Call,
    Result,
    Reasoning,
    Media,
    Unknown,
    /// What is paid once for the request, such as the preamble of the tools.
    Framing,
}

pub struct Message<'a> {
    pub place: Value<'a>,
    pub kind: MessageKind,
    pub blocks: Range<usize>,
    /// The model wrote it, though it may hold the results of tools that the provider ran.
    pub is_from_model: bool,
    /// It holds a summary that stands for the history before it.
    pub compacts: bool,
    /// The provider drops earlier reasoning when it reads this message.
    pub drops_reasoning: bool,
}

/// The part that a message plays, whatever its role is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKind {
    /// It is no turn of the conversation: a system message, or a value that an SDK will merge into
    /// the user's message.
    Standing,
    User,
    /// Text, reasoning or calls from the model.
    Reply,
    /// It holds a tool's result, and perhaps words from the user beside that.
    Result,
}

/// Tokens, and the same with their margin. A difference of two totals, so it is signed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub tokens: i64,
    pub upper: i64,
}

impl<'a> Outline<'a> {
    pub fn blocks_of(&self, message: &Message) -> &[Block<'a>] {
        &self.blocks[message.blocks.clone()]
    }

    pub fn cost_of(&self, message: &Message) -> Cost {
        let blocks = self.blocks_of(message).iter();
        blocks.fold(Cost::default(), |sum, block| sum + block.now())
    }

    pub fn holds(&self, message: &Message, kind: BlockKind) -> bool {
        self.blocks_of(message)
            .iter()
            .any(|block| block.kind == kind)
    }

    /// Shares each message's cost out among its blocks by their length as JSON, for a method that
    /// counts a message as a whole.
    pub fn spread_by_length(&mut self) {
        for message in &self.messages {
            let blocks = &mut self.blocks[message.blocks.clone()];
            let mut left = blocks
                .iter()
                .fold(Cost::default(), |sum, block| sum + block.lasting);
            let whole = left;
            for block in blocks.iter_mut().skip(1) {
                block.lasting = whole.scaled_to(wire_tokens(block.place).min(left.tokens));
                left = left - block.lasting;
            }
            if let Some(first) = blocks.first_mut() {
                first.lasting = left;
            }
            for result in blocks.iter_mut().filter(|it| it.kind == BlockKind::Result) {
                let tokens = |content: &Content| match *content {
                    Content::Value(value) => wire_tokens(value),
                    Content::Decoded(_) => 0,
                };
                let inside: i64 = self.contents[result.contents.clone()]
                    .iter()
                    .map(tokens)
                    .sum();
                result.framing_tokens = result
                    .framing_tokens
                    .min(result.lasting.tokens - inside)
                    .max(0);
            }
        }
    }

    /// Each block's tokens. None is negative, and they sum to the estimate.
    pub fn shares(&self) -> Vec<u64> {
        let mut shares: Vec<i64> = self.blocks.iter().map(|block| block.now().tokens).collect();
        // A fitted weight can make a share negative. That share becomes zero, and the difference is
        // taken from the blocks after it, and then from those before it.
        let mut deficit = 0;
        for index in (0..shares.len()).chain(0..shares.len()) {
            let left = shares[index] - deficit;
            (shares[index], deficit) = (left.max(0), (-left).max(0));
        }
        shares.into_iter().map(i64::unsigned_abs).collect()
    }
}

fn wire_tokens(value: Value) -> i64 {
    let mut length = Length::default();
    compact::write(value, &mut length);
    wire::tokens(length.0) as i64
}

impl Block<'_> {
    /// What it costs in the request as that stands.
    pub fn now(&self) -> Cost {
        if self.turn_is_over {
            self.lasting
        } else {
            self.lasting + self.current_turn
        }
    }
}

impl BlockKind {
    pub fn name(self) -> &'static str {
        match self {
            BlockKind::System => "system",
            BlockKind::Tool => "tool",
            BlockKind::Schema => "schema",
            BlockKind::Text => "text",
            BlockKind::Call => "call",
            BlockKind::Result => "result",
            BlockKind::Reasoning => "reasoning",
            BlockKind::Media => "media",
            BlockKind::Unknown => "unknown",
            BlockKind::Framing => "framing",
        }
    }
}

impl Cost {
    /// A cost of `tokens`, with a margin in the same proportion as this one's.
    pub fn scaled_to(self, tokens: i64) -> Cost {
        let upper = i128::from(self.upper) * i128::from(tokens) / i128::from(self.tokens.max(1));
        Cost {
            tokens,
            upper: upper as i64,
        }
    }
}

impl Add for Cost {
    type Output = Cost;

    fn add(self, other: Cost) -> Cost {
        Cost {
            tokens: self.tokens + other.tokens,
            upper: self.upper + other.upper,
        }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Cost) {
        *self = *self + other;
    }
}

impl Sub for Cost {
    type Output = Cost;

    fn sub(self, other: Cost) -> Cost {
        Cost {
            tokens: self.tokens - other.tokens,
            upper: self.upper - other.upper,
        }
    }
}

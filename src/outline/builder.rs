//! Groups a reader's parts into blocks and messages.

use super::growth::{Growth, GrowthTracker};
use super::pairs::OpenCalls;
use super::{Block, BlockKind, Content, Cost, Message, MessageKind, Outline};
use crate::count::Estimator;
use crate::error::Result;
use crate::input::{Kind, Locator, Text, Value};
use crate::shapes::{HistoryRules, Part, Role, Sink, Unseen};
use crate::window::Attachments;

/// Names are cut to this many bytes. No real name or role is longer, so the rest may be prompt text.
const LONGEST_NAME: usize = 128;

/// No provider's framing of a result takes more tokens than this.
const MOST_RESULT_FRAMING: i64 = 32;

pub struct Builder<'a, 'e> {
    pub(super) outline: Outline<'a>,
    pub(super) tracker: GrowthTracker<'e>,
    pub(super) locator: Locator<'a>,
    history: Option<&'static HistoryRules>,
    /// The block that holds what the tools cost together, beyond their own definitions.
    pub(super) tool_preamble: Option<usize>,
    /// The message or the system prompt that is being read.
    container: Option<Container<'a>>,
    /// The framing of that container, until its first block takes it.
    header: Cost,
    open_calls: OpenCalls,
    /// The blocks before this one belong to turns that are over.
    current_turn: usize,
}

#[derive(Clone, Copy)]
struct Container<'a> {
    place: Value<'a>,
    /// How many containers are around it.
    depth: usize,
    role: Role,
    /// It has no list of blocks, as a Responses item has none, and so is one block itself.
    is_one_block: bool,
    is_message: bool,
    first_block: usize,
}

impl<'a, 'e> Builder<'a, 'e> {
    pub fn new(
        root: Value<'a>,
        history: Option<&'static HistoryRules>,
        estimator: &'e mut dyn Estimator,
    ) -> Self {
        estimator.itemise_tools();
        Builder {
            outline: Outline {
                root,
                blocks: Vec::new(),
                messages: Vec::new(),
                contents: Vec::new(),
            },
            tracker: GrowthTracker::new(estimator),
            locator: Locator::new(root),
            history,
            tool_preamble: None,
            container: None,
            header: Cost::default(),
            open_calls: OpenCalls::default(),
            current_turn: 0,
        }
    }

    pub fn finish(mut self) -> Outline<'a> {
        self.close_container();
        // The request's own framing has no path of its own, so it is shown at the list of messages.
        let root = self.outline.root;
        let first = self.outline.messages.first().map(|message| message.place);
        let list = first.and_then(|first| self.locator.parent(first));
        let place = [list, first, root.members().next()]
            .into_iter()
            .flatten()
            .find(|place| place.position() != root.position());
        for block in &mut self.outline.blocks {
            if block.place.position() == root.position() {
                block.place = place.unwrap_or(root);
            }
        }
        self.outline
    }

    fn note(&mut self, at: Value, part: &Part, growth: Growth) {
        let at = self.outline.root.at(at.position());
        if growth.dropped_reasoning {
            self.end_turn();
        }
        match *part {
            Part::System(_) => self.open_container(at, Role::System, None),
            Part::Message { role, label, .. } => self.open_container(at, role, Some(label)),
            Part::Name(_) if self.container.is_some() => {}
            Part::ToolList(_) => return self.tool_list(at, growth),
            Part::Tools(tools) => return self.tools(at, tools, growth),
            _ => return self.content(at, part, growth),
        }
        self.header += growth.lasting;
    }

    fn end_turn(&mut self) {
        for block in &mut self.outline.blocks[self.current_turn..] {
            block.turn_is_over = true;
        }
        self.current_turn = self.outline.blocks.len();
        if let Some(message) = self.outline.messages.last_mut() {
            message.drops_reasoning = true;
        }
    }

    /// `label` is the role as a message has it, and `None` for a system prompt given apart.
    fn open_container(&mut self, place: Value<'a>, role: Role, label: Option<Text>) {
        self.close_container();
        let has_blocks = || {
            self.history
                .is_some_and(|history| place.get(history.content_key.as_bytes()).is_set())
        };
        let is_one_block =
            label.is_some_and(Text::is_empty) && (role != Role::User || !has_blocks());
        let first_block = self.outline.blocks.len();
        self.container = Some(Container {
            place,
            depth: self.locator.way_to(place).len() - 1,
            role,
            is_one_block,
            is_message: label.is_some(),
            first_block,
        });
        if label.is_some() {
            self.outline.messages.push(Message {
                place,
                kind: MessageKind::Standing,
                blocks: first_block..first_block,
                is_from_model: role == Role::Assistant,
                compacts: false,
                drops_reasoning: false,
            });
        }
    }

    fn close_container(&mut self) {
        let Some(container) = self.container.take() else {
            return;
        };
        let header = std::mem::take(&mut self.header);
        if header != Cost::default() {
            if self.outline.blocks.len() == container.first_block {
                self.push(container.place, BlockKind::Framing, String::new());
            }
            self.last_block().lasting += header;
        }
        let blocks = &self.outline.blocks[container.first_block..];
        if let Some(message) = self
            .outline
            .messages
            .last_mut()
            .filter(|_| container.is_message)
        {
            message.blocks.end = self.outline.blocks.len();
            message.kind = container.message_kind(blocks, message.compacts);
        }
    }

    fn content(&mut self, at: Value<'a>, part: &Part, growth: Growth) {
        let inside = self.container.filter(|container| {
            let way = self.locator.way_to(at);
            way.get(container.depth).map(|level| level.value.position())
                == Some(container.place.position())
        });
        let kind = kind_of(part, inside.map(|container| container.role));
        if kind == BlockKind::Framing {
            // A setting inside a block, such as citations, must not split that block in two.
            let first = &mut self.outline.blocks;
            match first
                .first_mut()
                .filter(|block| inside.is_some() && block.kind == kind)
            {
                Some(request) => request.lasting += growth.lasting,
                None => self.push(at, kind, String::new()).lasting = growth.lasting,
            }
            return;
        }
        if inside.is_none() {
            self.close_container();
        }
        if !self.continues_last_block(at, kind) {
            let place = inside.map_or(at, |container| self.block_place(container, at, kind));
            let role = inside.map_or("", |container| container.role.name());
            self.push(place, kind, role.into());
        }
        let header = std::mem::take(&mut self.header);
        let block = self.last_block();
        block.lasting += growth.lasting + header;
        block.current_turn += growth.current_turn;
        block.media_tokens += growth.media_tokens;
        // A block's first part may not show its kind. A document's title comes before its bytes,
        // and a provider's tool is reported as unknown before its type is.
        if matches!(
            (block.kind, kind),
            (BlockKind::Text, BlockKind::Media | BlockKind::Unknown)
                | (BlockKind::Unknown, BlockKind::Tool)
        ) {
            block.kind = kind;
        }
        self.describe(at, part);
    }

    /// Whether a part belongs to the block of the one before. A signature that sits on a call or
    /// on text is a block of its own.
    fn continues_last_block(&mut self, at: Value, kind: BlockKind) -> bool {
        let first = self.container.map_or(0, |container| container.first_block);
        self.outline.blocks[first..].last().is_some_and(|last| {
            let is_apart = last.kind == BlockKind::Framing
                || (last.kind == BlockKind::Reasoning) != (kind == BlockKind::Reasoning)
                || (last.kind, kind) == (BlockKind::Call, BlockKind::Call);
            let mut way = self.locator.way_to(at).iter();
            !is_apart && way.any(|level| level.value.position() == last.place.position())
        })
    }

    /// The entry of a list of blocks that holds `at`, else the member of the message that does.
    fn block_place(
        &mut self,
        container: Container<'a>,
        at: Value<'a>,
        kind: BlockKind,
    ) -> Value<'a> {
        let way = &self.locator.way_to(at)[container.depth..];
        let is_list = |index: usize| {
            way.get(index)
                .is_some_and(|level| level.value.kind() == Kind::Array)
        };
        let index = match container {
            Container {
                is_one_block: true, ..
            } => 0,
            _ if is_list(1) => 2,
            _ => 1,
        };
        let place = way.get(index).map_or(at, |level| level.value);
        let taken = self.outline.blocks.last().map(|last| last.place.position());
        if kind == BlockKind::Reasoning && taken == Some(place.position()) {
            at
        } else {
            place
        }
    }

    /// Notes on the last block what trimming and `explain` need to know of a part in it.
    fn describe(&mut self, at: Value<'a>, part: &Part) {
        let index = self.outline.blocks.len() - 1;
        let message = self.outline.messages.len().saturating_sub(1);
        let (earlier, rest) = self.outline.blocks.split_at_mut(index);
        let block = &mut rest[0];
        match *part {
            Part::Hosted(kind) if block.kind == BlockKind::Tool => block.name = name_of(kind),
            Part::Call {
                id,
                name,
                arguments,
            } if block.kind == BlockKind::Call => {
                // A tool that the provider defines is named by the type of its calls.
                let kind = at.get(b"type").tag();
                let built_in = Text::Utf8(kind.strip_suffix(b"_call").unwrap_or_default());
                block.name = name_of(if name.is_empty() { built_in } else { name });
                block.arguments = arguments.map(|value| at.at(value.position()));
                self.open_calls.open(id, name, (message, index));
            }
            Part::Result { id, name } if block.kind == BlockKind::Result => {
                // The cap is for a method that counts a message as a whole, which has already added
                // the result's content to this block.
                block.framing_tokens = block.lasting.tokens.min(MOST_RESULT_FRAMING);
                let framing = block.lasting.scaled_to(block.framing_tokens);
                block.framing_margin = framing.upper - framing.tokens;
                let call = self.open_calls.close(id, name);
                block.answers = call.map(|(message, _)| message);
                block.name = match call {
                    Some((_, call)) => {
                        earlier[call].result = Some(index);
                        earlier[call].name.clone()
                    }
                    None => name_of(name),
                };
            }
            Part::Unseen(Unseen::Block) if block.kind == BlockKind::Unknown => {
                if let Some(id) = crate::shapes::call_id(at) {
                    block.answers = self
                        .open_calls
                        .close(id, Text::EMPTY)
                        .map(|(message, _)| message);
                    if block.answers.is_none() {
                        self.open_calls.open(id, Text::EMPTY, (message, index));
                    }
                }
            }
            Part::Media(ref item) => block.files.add(item),
            Part::Text(_) | Part::Json(_) if block.kind == BlockKind::Result => {
                self.outline.contents.push(match *part {
                    Part::Text(text) if at.kind() != Kind::Text => {
                        Content::Decoded(String::from_utf8_lossy(&text.to_utf8()).into_owned())
                    }
                    _ => Content::Value(at),
                });
                block.contents.end = self.outline.contents.len();
            }
            Part::Loaded(tools) => {
                block.loads_tools = true;
                if block.kind == BlockKind::Tool {
                    // A block that loads several tools has no one name.
                    let mut named = tools.iter().filter(|tool| !tool.name.is_empty());
                    block.name = match (named.next(), named.next()) {
                        (Some(only), None) => name_of(only.name),
                        _ => String::new(),
                    };
                }
            }
            Part::Compaction => {
                if let Some(message) = self.outline.messages.last_mut() {
                    message.compacts = true;
                }
            }
            _ => {}
        }
    }

    pub(super) fn push(
        &mut self,
        place: Value<'a>,
        kind: BlockKind,
        name: String,
    ) -> &mut Block<'a> {
        let contents = self.outline.contents.len();
        self.outline.blocks.push(Block {
            place,
            kind,
            name,
            answers: None,
            result: None,
            lasting: Cost::default(),
            current_turn: Cost::default(),
            turn_is_over: false,
            media_tokens: 0,
            files: Attachments::default(),
            framing_tokens: 0,
            framing_margin: 0,
            contents: contents..contents,
            arguments: None,
            loads_tools: false,
        });
        self.last_block()
    }

    fn last_block(&mut self) -> &mut Block<'a> {
        self.outline.blocks.last_mut().expect("a block was pushed")
    }
}

impl Sink for Builder<'_, '_> {
    fn take(&mut self, at: Value, part: &Part) -> Result<Option<&'static str>> {
        if matches!(part, Part::Hosted(_)) && self.container.is_none() {
            self.pay_tool_preamble(at)?;
        }
        let (growth, doubt) = self.tracker.take(at, part)?;
        self.note(at, part, growth);
        Ok(doubt)
    }

    fn ignored(&mut self, at: Value, part: &Part) {
        self.note(at, part, Growth::default());
    }
}

impl Container<'_> {
    fn message_kind(self, blocks: &[Block], compacts: bool) -> MessageKind {
        let is = |kind| move |block: &Block| block.kind == kind;
        let answers = blocks.iter().any(is(BlockKind::Result));
        match self.role {
            Role::System => MessageKind::Standing,
            Role::Tool => MessageKind::Result,
            // Gemini takes a result in any role. One in the model's own message is from a tool that
            // the provider ran.
            Role::Assistant
                if answers && !self.is_one_block && blocks.iter().all(is(BlockKind::Result)) =>
            {
                MessageKind::Result
            }
            Role::Assistant if compacts && self.is_one_block => MessageKind::Standing,
            Role::Assistant => MessageKind::Reply,
            Role::User if answers => MessageKind::Result,
            Role::User if !self.is_one_block => MessageKind::User,
            Role::User if blocks.iter().any(is(BlockKind::Call)) => MessageKind::Reply,
            Role::User => MessageKind::Standing,
        }
    }
}

/// The kind of block that a part would begin. `role` is that of the message that it is in.
fn kind_of(part: &Part, role: Option<Role>) -> BlockKind {
    match (part, role) {
        (Part::Start | Part::Setting(_) | Part::Choice(_), _) => BlockKind::Framing,
        (Part::Format(_), _) => BlockKind::Schema,
        (Part::Hosted(_) | Part::Loaded(_), _) => BlockKind::Tool,
        (Part::Call { .. }, _) => BlockKind::Call,
        (Part::Result { .. }, _) => BlockKind::Result,
        (
            Part::Reasoning(_)
            | Part::EncryptedReasoning(_)
            | Part::Unseen(Unseen::StoredReasoning),
            _,
        ) => BlockKind::Reasoning,
        (Part::Media(_) | Part::Document, _) => BlockKind::Media,
        (Part::Unseen(_) | Part::Encrypted(_), _) | (_, None) => BlockKind::Unknown,
        (_, Some(Role::System)) => BlockKind::System,
        _ => BlockKind::Text,
    }
}

/// A name, cut to a length that cannot hold much of a prompt.
pub fn name_of(text: Text) -> String {
    String::from_utf8_lossy(&text.head(LONGEST_NAME)).into_owned()
}

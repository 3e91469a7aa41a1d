//! Plans the edits that make a request fit. Python applies them to the caller's objects.
//!
//! Each step turns the outline into edits: [`shorten`], [`clear`] and [`drop`]. How far they go is
//! decided for all together, in [`replay`], so that the edits stay the same for many turns. Then
//! [`reasoning`], [`citations`] and [`seams`] mend what the edits would leave invalid or misleading.
//! All sizes are `upper`, which a verdict goes by.

mod arguments;
mod citations;
mod clear;
mod drop;
pub mod middle;
mod moments;
pub mod notes;
mod planner;
mod reasoning;
mod replay;
mod rounds;
mod seams;
mod server_output;
mod shorten;
mod sums;

use std::collections::{HashMap, HashSet};

use crate::count::{Method, ModelSpec};
use crate::error::Result;
use crate::estimate::{self, Request};
use crate::input::{NewValue, Text, Value, pick};
use crate::outline::size_limits::{BYTES_PER_TOKEN, SizeLimits};
use crate::outline::{Block, BlockKind, Cost, MessageKind, Outline, facts};
use crate::shapes::HistoryRules;
use reasoning::ReasoningRule;
use sums::Size;

#[derive(Clone, Copy)]
pub struct Steps {
    pub shorten: bool,
    pub clear: bool,
    pub drop: bool,
}

/// What the caller asks for.
pub struct Wishes<'a> {
    /// The `upper` to trim to. It is under `limit` when the caller has a target.
    pub room: i64,
    /// The most that `upper` may be. The newest round may be cut to stay under this limit, but is
    /// never cut only to reach `room`.
    pub limit: i64,
    pub steps: Steps,
    /// The indices of the messages to leave untouched.
    pub keep: HashSet<usize>,
    pub summary: Option<Text<'a>>,
    /// Whether to drop more so that the summary fits. If false, the plan drops just what it would
    /// with no summary.
    pub makes_room_for_summary: bool,
    /// The caller's own notes, by the index of the block that each would stand for.
    pub notes: &'a HashMap<usize, String>,
}

/// One request, what is wanted of it, and what its provider demands.
pub struct Trimmer<'a> {
    wishes: Wishes<'a>,
    outline: &'a Outline<'a>,
    history: &'static HistoryRules,
    /// Two messages of one role may not stand side by side.
    must_alternate: bool,
    reasoning: ReasoningRule,
    reads_stored_items: bool,
    size_limits: SizeLimits,
    /// The first message from the user, which usually states the task.
    task: Option<usize>,
    spec: &'a ModelSpec,
    method: Method,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Shortened,
    Cleared,
    Dropped,
    /// A result gained the note about its call's arguments, and lost nothing.
    Noted,
}

/// One block or message that a step changes.
pub struct Edit<'a> {
    pub place: Value<'a>,
    pub action: Action,
    pub saved: Cost,
}

/// What becomes of one value in the request.
pub enum Change<'a> {
    Set(NewValue<'a>),
    Number(usize),
    Remove,
}

#[derive(Default)]
pub struct Plan<'a> {
    pub edits: Vec<Edit<'a>>,
    pub changes: Vec<(Value<'a>, Change<'a>)>,
    /// New contents for messages that take in another one, or lose their results. They refer to
    /// blocks as the changes leave them.
    pub repairs: Vec<(Value<'a>, NewValue<'a>)>,
    /// The new list of messages, if any are dropped.
    pub messages: Option<Vec<Entry<'a>>>,
    /// The indices of the messages that are dropped.
    pub dropped: Vec<usize>,
    /// The largest message that stays, and its tokens, to name when nothing fits.
    pub largest: Option<(Value<'a>, i64)>,
}

pub enum Entry<'a> {
    /// The message at this index.
    Kept(usize),
    New(NewValue<'a>),
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Action::Shortened => "shortened",
            Action::Cleared => "cleared",
            Action::Dropped => "dropped",
            Action::Noted => "noted",
        }
    }
}

impl<'a> Change<'a> {
    fn setting(new: Vec<(Value<'a>, NewValue<'a>)>) -> impl Iterator<Item = (Value<'a>, Self)> {
        new.into_iter().map(|(old, new)| (old, Change::Set(new)))
    }
}

impl<'a> std::ops::Deref for Trimmer<'a> {
    type Target = Wishes<'a>;

    fn deref(&self) -> &Wishes<'a> {
        &self.wishes
    }
}

impl<'a> Trimmer<'a> {
    /// `None` if the request is no conversation.
    pub fn new(
        request: &'a Request,
        outline: &'a Outline<'a>,
        method: Method,
        wishes: Wishes<'a>,
    ) -> Option<Self> {
        let (history, spec) = (request.api.history()?, &*request.spec);
        // A history that alternates is valid everywhere, and an unknown model may have any template.
        let is_unknown = spec.family.name == "generic";
        let [store] = pick!(outline.root, b"store");
        let may_store = !store.is_set() || store.is_true();
        let mut trimmer = Trimmer {
            wishes,
            outline,
            history,
            must_alternate: history.roles_alternate || spec.strict_alternation || is_unknown,
            reasoning: ReasoningRule::of(spec, history, outline.root),
            reads_stored_items: may_store && spec.matches(&facts::READS_STORED_ITEMS),
            size_limits: SizeLimits::of(spec),
            task: None,
            spec,
            method,
        };
        trimmer.task = (0..outline.messages.len()).find(|&index| trimmer.is_question(index));
        Some(trimmer)
    }

    pub fn plan(&self) -> Result<Plan<'a>> {
        planner::plan(self)
    }

    /// The indices of the blocks that a plan may clear, and for which the caller may write a note.
    pub fn clearable(&self) -> Result<Vec<usize>> {
        let found = clear::candidates(self, &shorten::Sizes::new(self)?)?;
        Ok((0..found.len())
            .filter(|&index| found[index].is_some())
            .collect())
    }

    /// Whether a message is from the user, holds no result, and is not an earlier trim's mark.
    fn is_question(&self, index: usize) -> bool {
        let message = &self.outline.messages[index];
        message.kind == MessageKind::User
            && !matches!(self.outline.blocks_of(message), [only] if notes::is_gap(only.place))
    }

    fn is_kept(&self, message: usize) -> bool {
        self.keep.contains(&message)
    }

    /// Whether the provider would read its own copy of a block, so that an edit would save nothing.
    /// Taking the id away instead is no remedy: the reasoning before the block is then refused.
    fn is_stored(&self, block: &Block) -> bool {
        if !self.reads_stored_items {
            return false;
        }
        let [item_id, id, call_id] = pick!(block.place, b"item_id", b"id", b"call_id");
        // Outside Responses, the `id` of a call only pairs it with its result. The frameworks'
        // translations therefore have the item's id under `item_id`.
        let names_item = block.kind != BlockKind::Call || call_id.is_set();
        // The Agents SDK makes an id up for what it got from Chat Completions.
        item_id.is_set() || (names_item && id.is_set() && id.tag() != b"__fake_id__")
    }

    /// Whether a block is a result whose content may be any text.
    fn is_replaceable(&self, block: &Block) -> bool {
        block.kind == BlockKind::Result
            && !(self.history.replace_result)(block.place, String::new()).is_empty()
    }

    fn tokens(&self, text: Text) -> Result<i64> {
        Ok(estimate::count(text, self.spec, self.method)? as i64)
    }

    /// The note for a block, which is the caller's or else the `usual` one, and its tokens.
    fn note(&self, block: usize, usual: impl FnOnce() -> String) -> Result<(String, i64)> {
        let note = self.notes.get(&block).cloned().unwrap_or_else(usual);
        let tokens = self.tokens(note.as_str().into())?;
        Ok((note, tokens))
    }

    /// The share that `size` takes of the provider's limit on bytes or of that on images, whichever
    /// share is larger.
    fn share_of_size_limits(&self, size: Size) -> f64 {
        if size.bytes == 0 && size.images == 0 {
            return 0.0;
        }
        let share = |used: i64, limit: Option<u64>| limit.map_or(0.0, |it| used as f64 / it as f64);
        let bytes = size.bytes + size.tokens * BYTES_PER_TOKEN as i64;
        share(bytes, self.size_limits.bytes).max(share(size.images, self.size_limits.images))
    }

    /// A size as one figure, to compare with the room. Files that take half of their limit weigh as
    /// much as tokens that take half of the room.
    fn load(&self, size: Size) -> i64 {
        size.tokens
            .max((self.share_of_size_limits(size) * self.room as f64).ceil() as i64)
    }

    fn is_within_limits(&self, size: Size) -> bool {
        size.tokens <= self.limit && self.share_of_size_limits(size) <= 1.0
    }
}

//! A request as the blocks that a provider can cache: its tools, and each block of its system prompt
//! and of its messages.

use std::ops::Range;
use std::sync::Arc;

use super::fingerprint::{Digest, Fingerprint, chained};
use super::markers::Marker;
use crate::count::Estimator;
use crate::input::{Kind, Value, pick};
use crate::shapes::{Part, Role, Tool, Unseen};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SegmentKind {
    Tool,
    /// A block of a system prompt that is given apart from the messages.
    System,
    Message(Role),
}

impl SegmentKind {
    pub fn role(self) -> Option<Role> {
        match self {
            SegmentKind::Message(role) => Some(role),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Segment {
    /// Of the parts of this block alone.
    pub hash: u64,
    /// Its estimate.
    pub tokens: u32,
    /// The number of its message, or else its place in [`Segments::paths`].
    pub index: u32,
    pub kind: SegmentKind,
    pub marker: Option<Marker>,
    pub tool_step: Option<ToolStep>,
}

/// What a block of a message is in a round of tools.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ToolStep {
    Call,
    Result,
}

pub struct Segments {
    /// The tools, then the system prompt, then the messages.
    pub list: Vec<Segment>,
    /// Of the tools and the blocks of the system prompt.
    pub paths: Option<Arc<[String]>>,
    /// The name of the list of messages.
    pub history_key: &'static str,
    /// The hash of the id of the stored response that the request continues.
    pub continues: Option<u64>,
    /// The latest turn whose reasoning the provider drops, from the first message that has any. The
    /// model reads these segments differently now than it did during that turn.
    pub rewritten: Range<usize>,
}

/// What has been cut so far. It holds nothing of the tape, so it can be kept for a later request.
#[derive(Clone, Default)]
pub(super) struct Cut {
    pub list: Vec<Segment>,
    pub paths: Option<Arc<[String]>>,
    /// The hash of all the parts so far, those of no segment included.
    hash: u64,
    /// The estimate at the end of the last segment.
    tokens: u64,
    messages: u32,
    pub has_long_marker: bool,
}

impl Cut {
    /// Becomes a copy of `saved`, in the memory that it has.
    pub fn resume(&mut self, saved: &Cut) {
        let mut list = std::mem::take(&mut self.list);
        list.extend_from_slice(&saved.list);
        let paths = saved.paths.clone();
        *self = Cut {
            list,
            paths,
            ..*saved
        };
    }
}

/// The segment whose parts are being read.
struct Open {
    kind: SegmentKind,
    index: u32,
    marker: Option<Marker>,
}

#[derive(Clone, Copy)]
struct Ahead {
    position: usize,
    marker: Option<Marker>,
}

/// Cuts a request's parts into segments, and hashes them.
pub(super) struct Cutter {
    pub cut: Cut,
    digest: Digest,
    open: Option<Open>,
    tool_step: Option<ToolStep>,
    /// The positions on the tape of the open message, system prompt or hosted tool.
    entry: Range<usize>,
    /// The blocks of that entry which have not begun, the last first.
    blocks: Vec<Ahead>,
    /// Where the list of those blocks ends.
    blocks_end: usize,
    /// A marker on the entry itself, which belongs to its last block.
    entry_marker: Option<Marker>,
    /// Where the list of tools that is being read ends.
    tools_end: usize,
    /// The position of each tool and system block, until they are turned into paths.
    positions: Vec<usize>,
}

impl Cutter {
    /// `seed` stands for what the request's parts are read under: the model and the API.
    pub fn new(seed: u64) -> Self {
        Cutter {
            cut: Cut {
                hash: seed,
                ..Cut::default()
            },
            digest: Digest::new(),
            open: None,
            tool_step: None,
            entry: 0..0,
            blocks: Vec::new(),
            blocks_end: 0,
            entry_marker: None,
            tools_end: 0,
            positions: Vec::new(),
        }
    }

    /// Ends the message or the set-up that is being read, when the estimate stands at `tokens`.
    pub fn end_entry(&mut self, tape: Value, tokens: u64) -> Fingerprint {
        self.close_entry(tokens);
        if !self.positions.is_empty() {
            self.name_setup(tape);
        }
        Fingerprint(self.cut.hash)
    }

    /// Begins a message, after [`Cutter::end_entry`].
    pub fn begin_message(&mut self, whole: Value, role: Role) {
        let [content, marker, calls] = pick!(
            whole,
            b"content" | b"parts" | b"output",
            b"cache_control",
            b"tool_calls"
        );
        let last_call = calls.each().flat_map(Value::children).last();
        let marker = marker.each().last().map(Marker::of);
        self.entry_marker = marker.or_else(|| Marker::on(last_call?));
        let index = self.cut.messages;
        self.skip_message();
        self.begin(
            whole,
            content.each().last(),
            SegmentKind::Message(role),
            index,
        );
    }

    /// Counts a message that the model will not read, so that those after it keep their numbers.
    pub fn skip_message(&mut self) {
        self.cut.messages = self.cut.messages.saturating_add(1);
    }

    /// Whether no message has begun.
    pub fn in_setup(&self) -> bool {
        self.cut.messages == 0
    }

    /// Takes a part, before `estimator` does.
    #[inline]
    pub fn take(&mut self, at: Value, part: &Part, estimator: &dyn Estimator) {
        let position = at.position();
        if self.in_setup() {
            self.place_in_setup(at, part, estimator);
        }
        while let Some(&next) = self.blocks.last()
            && (next.position..self.blocks_end).contains(&position)
        {
            self.blocks.pop();
            self.next_block(next, estimator);
        }
        match part {
            Part::Call { .. } => self.tool_step = Some(ToolStep::Call),
            Part::Result { .. } => self.tool_step = Some(ToolStep::Result),
            _ => {}
        }
        self.digest.part(part);
    }

    /// Takes a list of tools, which has brought the estimate from `before` to `after`.
    pub fn take_tools(&mut self, tools: &[Tool], before: u64, after: u64) {
        self.close_entry(before);
        // The estimator counts them together, so each gets a share by its size.
        let size = |tool: &Tool| {
            let schema = tool.schema.map_or(0, |schema| schema.span().len());
            (8 + 4 * schema + tool.description.storage().0.len() / 4) as u64
        };
        let read = || tools.iter().filter(|tool| !tool.deferred);
        let whole = read().map(size).sum::<u64>().max(1);
        let (added, mut so_far) = (u128::from(after.saturating_sub(before)), 0);
        for group in tools.chunk_by(|a, b| a.at.position() == b.at.position()) {
            let Tool { at, deferred, .. } = group[0];
            // A deferred tool is not in the prompt, so a change to it leaves the cache alone.
            if !deferred {
                so_far += group.iter().map(size).sum::<u64>();
                self.open_tool(at);
            }
            self.digest.part(&Part::Tools(group));
            self.close(before + (added * u128::from(so_far) / u128::from(whole)) as u64);
        }
    }

    fn place_in_setup(&mut self, at: Value, part: &Part, estimator: &dyn Estimator) {
        match *part {
            Part::ToolList(list) => self.tools_end = list.span().end,
            Part::System(prompt) => {
                self.close_entry(estimator.totals().tokens());
                let parts = prompt.get(b"parts").each().last().unwrap_or(prompt);
                let first = parts
                    .children()
                    .next()
                    .filter(|_| parts.kind() == Kind::Array);
                let index = self.place(first.unwrap_or(prompt).position());
                self.begin(prompt, Some(parts), SegmentKind::System, index);
            }
            _ if self.entry.contains(&at.position()) => {}
            Part::Unseen(Unseen::ServerTool) => {
                self.close_entry(estimator.totals().tokens());
                self.open_tool(at);
                self.entry = at.span();
            }
            // A setting, which is in the request's hash but is no segment.
            _ if self.open.is_some() => self.close_entry(estimator.totals().tokens()),
            _ => {}
        }
    }

    fn open_tool(&mut self, tool: Value) {
        let next = tool.span().end;
        let behind = || Marker::standing_alone((next < self.tools_end).then(|| tool.at(next))?);
        let marker = Marker::on(tool).or_else(behind);
        let index = self.place(tool.position());
        self.open = Some(Open {
            kind: SegmentKind::Tool,
            index,
            marker,
        });
    }

    fn place(&mut self, position: usize) -> u32 {
        self.positions.push(position);
        (self.positions.len() - 1) as u32
    }

    /// Opens the first segment of `entry`, and notes where the others begin.
    fn begin(&mut self, entry: Value, content: Option<Value>, kind: SegmentKind, index: u32) {
        self.entry = entry.span();
        let mut first_marker = None;
        if let Some(list) = content.filter(|content| content.kind() == Kind::Array) {
            self.blocks_end = list.span().end;
            for (number, block) in list.children().enumerate() {
                let marker = Marker::on(block);
                let is_only_a_marker = marker.is_some() && Marker::standing_alone(block).is_some();
                match self.blocks.last_mut() {
                    _ if number > 0 && !is_only_a_marker => {
                        let position = block.position();
                        self.blocks.push(Ahead { position, marker });
                    }
                    Some(before) => before.marker = marker,
                    None => first_marker = marker,
                }
            }
            self.blocks.reverse();
        }
        self.open = Some(Open {
            kind,
            index,
            marker: first_marker,
        });
    }

    fn next_block(&mut self, Ahead { position, marker }: Ahead, estimator: &dyn Estimator) {
        let Some(Open { kind, index, .. }) = self.open else {
            return;
        };
        self.close(estimator.totals().tokens());
        let index = match kind {
            SegmentKind::System => self.place(position),
            _ => index,
        };
        self.open = Some(Open {
            kind,
            index,
            marker,
        });
    }

    fn close_entry(&mut self, tokens: u64) {
        // A block that gave no part still has its marker.
        let unread = self.blocks.drain(..).filter_map(|block| block.marker);
        let marker = unread.max().max(self.entry_marker.take());
        if let Some(open) = &mut self.open {
            open.marker = open.marker.max(marker);
        }
        self.entry = 0..0;
        self.close(tokens);
    }

    fn close(&mut self, tokens: u64) {
        let (cut, open, tool_step) = (&mut self.cut, self.open.take(), self.tool_step.take());
        let Some(hash) = self.digest.finish_segment() else {
            // With no parts it is no segment, and its marker falls on the one before.
            if let Some((last, open)) = cut.list.last_mut().zip(open) {
                last.marker = last.marker.max(open.marker);
            }
            return;
        };
        cut.hash = chained(cut.hash, hash);
        if let Some(open) = open {
            cut.list.push(Segment {
                hash,
                tokens: u32::try_from(tokens.saturating_sub(cut.tokens)).unwrap_or(u32::MAX),
                index: open.index,
                kind: open.kind,
                marker: open.marker,
                tool_step,
            });
            cut.tokens = tokens;
            cut.has_long_marker |= open.marker == Some(Marker::Long);
        }
    }

    /// Turns the set-up's positions into paths, and puts its segments in the provider's order.
    fn name_setup(&mut self, tape: Value) {
        let positions = std::mem::take(&mut self.positions);
        let mut ascending = positions.clone();
        ascending.sort_unstable();
        ascending.dedup();
        for segment in &mut self.cut.list {
            let position = positions[segment.index as usize];
            segment.index = ascending.partition_point(|&other| other < position) as u32;
        }
        // A hosted tool is read before the others of its list.
        let order = |segment: &Segment| (segment.kind != SegmentKind::Tool, segment.index);
        self.cut.list.sort_by_key(order);
        self.cut.paths = Some(tape.paths(&ascending).into());
    }
}

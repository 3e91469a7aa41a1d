//! The messages: their headers, content, calls, results and reasoning.

use super::accumulator::TokenAccumulator;
use super::data::{Data, whole};
use super::{Feature, FramingEstimator};
use crate::count::Section;
use crate::count::media;
use crate::count::text::UNIT;
use crate::error::Result;
use crate::input::{Text, Value};
use crate::shapes::{EncryptedReasoning, Role, Setting};

/// Ciphertext of English is about this many base64 characters to two tokens.
const SEALED_CHARS: u64 = 11;
/// The tokens allowed for reasoning that is given by its id.
const STORED_REASONING: u64 = 150;

#[derive(Clone, Default)]
pub struct Turns {
    /// `None` before the first message.
    message: Option<Message>,
    /// The calls since the last result or user turn.
    calls: u32,
    has_media: bool,
}

/// The message that is being read.
#[derive(Clone, Copy)]
struct Message {
    role: Role,
    /// It has the role of the message before.
    repeats: bool,
    /// Its own header is charged. Calls, results and reasoning bring theirs.
    framed: bool,
    /// Its blocks of content so far.
    blocks: u32,
    /// What follows is a tool's result.
    in_result: bool,
    /// Its reasoning text that no ciphertext has been set against; `None` if it has no reasoning.
    thought: Option<u64>,
}

impl Message {
    #[inline(always)]
    fn set_framed(&mut self, framed: bool, accumulator: &mut TokenAccumulator) {
        let times = i64::from(framed) - i64::from(std::mem::replace(&mut self.framed, framed));
        if times != 0 {
            accumulator.count(Section::Framing, Feature::Message, times);
            match self.role {
                Role::System => accumulator.count(Section::Framing, Feature::System, times),
                Role::Assistant => accumulator.count(Section::Framing, Feature::Assistant, times),
                Role::User | Role::Tool => {}
            }
            if self.repeats {
                accumulator.count(Section::Framing, Feature::Repeat, times);
            }
        }
    }
}

/// The `UNIT`s of text in this many base64 characters of ciphertext.
fn plaintext(chars: u64) -> u64 {
    2 * UNIT * chars / SEALED_CHARS
}

impl FramingEstimator<'_> {
    #[inline]
    pub(super) fn begin(&mut self, role: Role) {
        self.accumulator.round();
        let last = self.turns.message;
        if last.is_none() && role == Role::System && self.setup.has_header {
            self.accumulator
                .count(Section::Framing, Feature::Header, -1);
        }
        let repeats =
            role != Role::System && last.is_some_and(|last| last.role == role && last.framed);
        let mut message = Message {
            role,
            repeats,
            // Without a template there is no header, so it counts as paid.
            framed: !self.templated,
            blocks: 0,
            in_result: false,
            thought: None,
        };
        message.set_framed(true, &mut self.accumulator);
        self.turns.message = Some(message);
    }

    /// Notes a block of content, and returns the section that it belongs to.
    #[inline]
    fn content(&mut self) -> Section {
        let Some(message) = &mut self.turns.message else {
            return Section::Tools;
        };
        if !message.in_result {
            message.set_framed(true, &mut self.accumulator);
            message.blocks += 1;
            if message.role == Role::User {
                self.turns.calls = 0;
                if !self.setup.keeps_reasoning {
                    self.accumulator.age_reasoning();
                }
            }
        }
        if message.role == Role::System {
            Section::System
        } else {
            Section::Messages
        }
    }

    /// Notes a part that brings its own header.
    #[inline]
    pub(super) fn aside(&mut self) {
        if let Some(message) = &mut self.turns.message {
            message.set_framed(message.blocks > 0, &mut self.accumulator);
        }
    }

    fn message_is(&self, test: impl FnOnce(Message) -> bool) -> bool {
        self.turns.message.is_some_and(test)
    }

    #[inline]
    pub(super) fn said(&mut self, text: Text) -> Result<()> {
        if self.spec.family.think_tags && self.message_is(|message| message.role == Role::Assistant)
        {
            return self.said_after_thinking(text);
        }
        self.block(text)
    }

    fn said_after_thinking(&mut self, text: Text) -> Result<()> {
        const CLOSE: &[u8] = b"</think>";
        if *text.head(7) != *b"<think>" {
            return self.block(text);
        }
        let utf8 = text.to_utf8();
        let end = memchr::memmem::find(&utf8, CLOSE).map_or(0, |at| at + CLOSE.len());
        self.thought(Text::Utf8(&utf8[..end]))?;
        self.block(Text::Utf8(&utf8[end..]))
    }

    #[inline]
    fn block(&mut self, text: Text) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        let section = self.content();
        if self.message_is(|message| message.blocks > 1 && !message.in_result) {
            self.accumulator.frame(Feature::Block);
        }
        self.text(section, Feature::Text, text)
    }

    pub(super) fn json(&mut self, value: Value) -> Result<()> {
        let section = self.content();
        let data = self.spec.family.data.result(value, self.counter)?;
        self.data(section, data);
        Ok(())
    }

    #[inline]
    fn data(&mut self, section: Section, data: Data) {
        self.accumulator
            .text(section, Feature::Text, data.text.units);
        self.accumulator.widen(data.text.margin);
        self.accumulator
            .count(Section::Framing, Feature::Argument, data.members);
        self.accumulator
            .count(Section::Framing, Feature::Quoted, data.quoted);
    }

    pub(super) fn media(&mut self, item: &media::Item) -> Result<Option<&'static str>> {
        self.content();
        let cost = if std::mem::replace(&mut self.turns.has_media, true) {
            self.spec.media.after_first().cost(item, self.counter)?
        } else {
            self.spec.media.cost(item, self.counter)?
        };
        let units = UNIT
            * self
                .accumulator
                .allow(Section::Media, cost.tokens, cost.upper);
        if item.kind == media::Kind::Document {
            self.accumulator.count(Section::Media, Feature::File, 1);
            if self.message_is(|message| message.in_result) {
                self.accumulator
                    .text(Section::Media, Feature::ResultFileText, units);
            }
            if self.setup.is_set(Setting::Citations) {
                self.accumulator
                    .text(Section::Media, Feature::CitedFileText, units);
            }
        }
        Ok(cost.unknown)
    }

    pub(super) fn encrypted(&mut self, chars: u64) {
        let tokens = plaintext(chars) / UNIT;
        self.accumulator
            .allow(Section::Messages, tokens, 2 * tokens);
    }

    #[inline]
    pub(super) fn call(&mut self, name: Text, arguments: Option<Value>) -> Result<()> {
        self.aside();
        self.turns.calls += 1;
        match self.turns.calls {
            1 => self.accumulator.frame(Feature::Round),
            2 => self.accumulator.frame(Feature::Parallel),
            _ => {}
        }
        self.accumulator.frame(Feature::Call);
        self.name(Feature::CalleeText, name)?;
        if let Some(arguments) = arguments {
            let data = self.spec.family.data.arguments(arguments, self.counter)?;
            self.data(Section::Messages, data);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn result(&mut self, name: Text) -> Result<()> {
        self.aside();
        if let Some(message) = &mut self.turns.message {
            message.in_result = true;
        }
        self.turns.calls = 0;
        self.accumulator.frame(Feature::Result);
        self.name(Feature::AnswererText, name)
    }

    #[inline]
    fn name(&mut self, feature: Feature, name: Text) -> Result<()> {
        self.accumulator
            .text(Section::Messages, feature, whole(self.counter.units(name)?));
        Ok(())
    }

    pub(super) fn thought(&mut self, text: Text) -> Result<()> {
        if !text.is_empty() {
            self.reasoning(self.counter.units(text)?, None);
        }
        Ok(())
    }

    pub(super) fn sealed(&mut self, sealed: EncryptedReasoning) {
        let inside = sealed.chars.saturating_sub(self.spec.family.envelope);
        let hidden = self.reasoning(0, Some(plaintext(inside)));
        if sealed.streamed {
            self.accumulator.reason(Feature::StreamedText, hidden);
        }
    }

    pub(super) fn stored_reasoning(&mut self) {
        self.reasoning(0, Some(STORED_REASONING * UNIT));
    }

    /// Ciphertext holds the whole reasoning, of which any text beside it is a copy or a summary.
    /// Returns what the ciphertext holds beyond that text.
    fn reasoning(&mut self, shown: u64, sealed: Option<u64>) -> u64 {
        self.aside();
        let mut unmatched = shown;
        if let Some(message) = &mut self.turns.message {
            self.accumulator.reason(
                Feature::Thought,
                if message.thought.is_none() { UNIT } else { 0 },
            );
            unmatched += message.thought.unwrap_or(0);
            message.thought = Some(if sealed.is_some() { 0 } else { unmatched });
        }
        self.accumulator.reason(Feature::ThoughtText, shown);
        let hidden = sealed.unwrap_or(0).saturating_sub(unmatched);
        self.accumulator.reason(Feature::SealedText, hidden);
        hidden
    }
}

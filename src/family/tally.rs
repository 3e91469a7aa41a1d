//! A request's parts to amounts of each feature.

use super::data::{self, Data};
use super::ledger::Ledger;
use super::schema::{Effort, Page};
use super::{Amounts, Feature, Profile, hosted};
use crate::api::{Api, Choice, Format, Part, Role, Setting, Sink, Tool};
use crate::error::Result;
use crate::media;
use crate::method::{Section, Tally, Totals};
use crate::source::{Text, Value};
use crate::text::{Counter, UNIT};

/// Ciphertext of English is about this many base64 characters to two tokens.
const SEALED_CHARS: u64 = 11;

const SEARCHES: &str = "the model searches the web, and reads what it finds";
const TANGLED: &str = "the schemas' references expand too far to be followed to the end";

/// The message that is being read.
#[derive(Clone, Copy)]
struct Message {
    role: Role,
    /// It has the role of the last message with content.
    repeats: bool,
    /// Its own header is charged. A message of calls, results or reasoning alone has theirs.
    framed: bool,
    /// Its blocks of content so far.
    blocks: u32,
    /// What follows is a tool's result.
    in_result: bool,
    /// Its reasoning text that no ciphertext has been set against; `None` if it has no reasoning.
    thought: Option<u64>,
}

pub struct Framed<'a> {
    profile: &'a Profile,
    counter: Counter<'a>,
    ledger: Ledger<'a>,
    effort: Effort,
    /// `None` before the first message.
    message: Option<Message>,
    /// The settings so far, a bit each.
    settings: u8,
    /// What `tool_choice` says, without its name.
    choice: Choice<'static>,
    has_tools: bool,
    has_header: bool,
    /// The calls since the last result or user turn.
    calls: u32,
}

impl<'a> Framed<'a> {
    #[inline]
    pub fn new(profile: &'a Profile, api: Api, counter: Counter<'a>) -> Self {
        Framed {
            profile,
            counter,
            ledger: Ledger::new(
                profile.weights[api as usize],
                counter.is_exact(),
                !profile.known,
            ),
            effort: Effort::default(),
            message: None,
            settings: 0,
            choice: Choice::Auto,
            has_tools: false,
            has_header: false,
            calls: 0,
        }
    }

    /// For the fit: has the amount of each feature noted in `amounts`, in [`UNIT`]s.
    pub fn itemise(&mut self, amounts: &'a mut Amounts) {
        self.ledger.itemise(amounts);
    }

    /// The tokens and the margin that come from media rules and allowances.
    pub fn allowances(&self) -> [u64; 2] {
        self.ledger.allowed
    }

    #[inline(always)]
    fn text(&mut self, section: Section, feature: Feature, text: Text) -> Result<()> {
        self.ledger
            .text(section, feature, self.counter.units(text)?);
        Ok(())
    }

    fn data(&mut self, section: Section, data: Data) {
        self.ledger.text(section, Feature::Text, data.units);
        self.ledger
            .count(Section::Framing, Feature::Argument, data.members);
    }

    /// Counts what `write` writes as `feature`.
    fn page(
        &mut self,
        feature: Feature,
        write: impl FnOnce(&mut Page),
    ) -> Result<Option<&'static str>> {
        let mut page = Page::new(&mut self.effort);
        write(&mut page);
        self.ledger.text(
            Section::Tools,
            feature,
            self.counter.units(Text::Utf8(&page.text))?,
        );
        for (mark, times) in Page::MARKS.into_iter().zip(page.marks) {
            self.ledger.count(Section::Tools, mark, times);
        }
        drop(page);
        Ok(self.effort.is_spent().then_some(TANGLED))
    }

    fn write_tools<'t>(
        &mut self,
        feature: Feature,
        tools: impl Iterator<Item = &'t Tool<'t>> + Clone,
    ) -> Result<Option<&'static str>> {
        let (style, count) = (self.profile.rule.family.tools, tools.clone().count());
        if count == 0 {
            return Ok(None);
        }
        if feature == Feature::ToolText {
            self.ledger
                .count(Section::Tools, Feature::Tool, count as i64);
        }
        self.page(feature, |page| page.tools(style, tools))
    }

    fn tools(&mut self, tools: &[Tool]) -> Result<Option<&'static str>> {
        if self.profile.hides_tools && matches!(self.choice, Choice::None) {
            return self.write_tools(Feature::HiddenText, tools.iter());
        }
        self.tool_preamble();
        let deferred = self.write_tools(
            Feature::DeferredText,
            tools.iter().filter(|tool| tool.deferred),
        )?;
        Ok(self
            .write_tools(
                Feature::ToolText,
                tools.iter().filter(|tool| !tool.deferred),
            )?
            .or(deferred))
    }

    fn tool_preamble(&mut self) {
        if std::mem::replace(&mut self.has_tools, true) {
            return;
        }
        self.header();
        for (feature, applies) in [
            (Feature::Tools, true),
            (
                Feature::Forced,
                matches!(self.choice, Choice::Required | Choice::Named(_)),
            ),
            (Feature::Named, matches!(self.choice, Choice::Named(_))),
            (
                Feature::Serial,
                self.settings >> Setting::SerialCalls as u8 & 1 == 1,
            ),
        ] {
            self.ledger.count(Section::Framing, feature, applies.into());
        }
    }

    fn header(&mut self) {
        if !std::mem::replace(&mut self.has_header, true) {
            self.ledger.frame(Feature::Header);
        }
    }

    fn format(&mut self, format: Format) -> Result<Option<&'static str>> {
        let style = self.profile.rule.family.output_schema;
        self.header();
        self.ledger.frame(Feature::Schema);
        self.page(Feature::SchemaText, |page| {
            page.line(format.name);
            page.line(format.description);
            match format.schema.as_text() {
                Some(text) => data::parsed(text, |schema| {
                    page.json(style, schema.unwrap_or(format.schema))
                }),
                None => page.json(style, format.schema),
            }
        })
    }

    fn setting(&mut self, setting: Setting) {
        let is_new = self.settings >> setting as u8 & 1 == 0;
        self.settings |= 1 << setting as u8;
        let feature = match setting {
            Setting::Thinking => Feature::Thinking,
            Setting::AdaptiveThinking => Feature::AdaptiveThinking,
            Setting::NoThinking => Feature::NoThinking,
            Setting::JsonMode => Feature::JsonMode,
            Setting::Citations => Feature::Citations,
            Setting::SerialCalls => return,
        };
        self.ledger.count(Section::Framing, feature, is_new.into());
    }

    #[inline]
    fn begin(&mut self, role: Role) {
        self.ledger.round();
        if self.message.is_none() && role == Role::System && self.has_header {
            self.ledger.count(Section::Framing, Feature::Header, -1);
        }
        let repeats = self
            .message
            .is_some_and(|last| last.role == role && last.framed);
        let mut message = Message {
            role,
            repeats,
            framed: false,
            blocks: 0,
            in_result: false,
            thought: None,
        };
        message.set_framed(true, &mut self.ledger);
        self.message = Some(message);
    }

    /// Notes a block of content, and returns the section that it belongs to.
    #[inline]
    fn content(&mut self) -> Section {
        let Some(message) = &mut self.message else {
            return Section::Tools;
        };
        if !message.in_result {
            message.set_framed(true, &mut self.ledger);
            message.blocks += 1;
            if message.role == Role::User {
                self.ledger.age_reasoning();
                self.calls = 0;
            }
        }
        if message.role == Role::System {
            Section::System
        } else {
            Section::Messages
        }
    }

    #[inline]
    fn content_text(&mut self, text: Text) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        let section = self.content();
        if self
            .message
            .is_some_and(|message| message.blocks > 1 && !message.in_result)
        {
            self.ledger.frame(Feature::Block);
        }
        self.text(section, Feature::Text, text)
    }

    /// Notes a part that brings its own header, and returns the message that it is in.
    #[inline]
    fn aside(&mut self) -> Option<&mut Message> {
        let message = self.message.as_mut()?;
        message.set_framed(message.blocks > 0, &mut self.ledger);
        Some(message)
    }

    #[inline]
    fn call(&mut self, name: Text, arguments: Option<Value>) -> Result<()> {
        self.aside();
        self.calls = self.calls.saturating_add(1);
        match self.calls {
            1 => self.ledger.frame(Feature::Round),
            2 => self.ledger.frame(Feature::Parallel),
            _ => {}
        }
        self.ledger.frame(Feature::Call);
        self.text(Section::Messages, Feature::CalleeText, name)?;
        if let Some(arguments) = arguments {
            let data = self
                .profile
                .rule
                .family
                .data
                .arguments(arguments, self.counter)?;
            self.data(Section::Messages, data);
        }
        Ok(())
    }

    #[inline]
    fn result(&mut self, name: Text) -> Result<()> {
        self.aside()
            .into_iter()
            .for_each(|message| message.in_result = true);
        self.calls = 0;
        self.ledger.frame(Feature::Call);
        self.text(Section::Messages, Feature::AnswererText, name)
    }

    /// Ciphertext holds the whole reasoning, of which any text beside it is a copy or a summary.
    fn reasoning(&mut self, shown: u64, sealed: Option<u64>) {
        let Some(message) = self.aside() else { return };
        let (first, unmatched) = (
            message.thought.is_none(),
            message.thought.unwrap_or(0) + shown,
        );
        message.thought = Some(if sealed.is_some() { 0 } else { unmatched });
        self.ledger
            .reason(Feature::Thought, if first { UNIT } else { 0 });
        self.ledger.reason(Feature::ThoughtText, shown);
        self.ledger.reason(
            Feature::SealedText,
            sealed.unwrap_or(0).saturating_sub(unmatched),
        );
    }

    fn media(&mut self, item: &media::Item) -> Option<&'static str> {
        self.content();
        let cost = self.profile.media.cost(item);
        self.ledger.allow(Section::Media, cost.tokens, cost.upper);
        self.ledger.count(
            Section::Media,
            Feature::File,
            (item.kind == media::Kind::Document).into(),
        );
        cost.unknown
    }
}

impl Message {
    #[inline(always)]
    fn set_framed(&mut self, framed: bool, ledger: &mut Ledger) {
        let times = i64::from(framed) - i64::from(std::mem::replace(&mut self.framed, framed));
        if times != 0 {
            ledger.count(Section::Framing, Feature::Message, times);
            match self.role {
                Role::System => ledger.count(Section::Framing, Feature::System, times),
                Role::Assistant => ledger.count(Section::Framing, Feature::Assistant, times),
                Role::User | Role::Tool => {}
            }
            if self.repeats {
                ledger.count(Section::Framing, Feature::Repeat, times);
            }
        }
    }
}

/// The `UNIT`s of text in this many base64 characters of ciphertext.
fn sealed(chars: u64) -> u64 {
    2 * UNIT * chars / SEALED_CHARS
}

impl Sink for Framed<'_> {
    fn take(&mut self, part: &Part) -> Result<Option<&'static str>> {
        let family = self.profile.rule.family;
        match *part {
            Part::Start => {
                self.ledger.frame(Feature::Request);
                return Ok(self.profile.searches.then_some(SEARCHES));
            }
            Part::Setting(setting) => self.setting(setting),
            Part::Choice(Choice::Named(_)) => self.choice = Choice::Named(Text::EMPTY),
            Part::Choice(Choice::Required) => self.choice = Choice::Required,
            Part::Choice(Choice::None) => self.choice = Choice::None,
            Part::Choice(Choice::Auto) => self.choice = Choice::Auto,
            Part::Tools(tools) => return self.tools(tools),
            Part::Hosted(kind) => {
                let (tokens, upper) = hosted::allowance(family.name, kind.word());
                self.tool_preamble();
                self.ledger.allow(Section::Tools, tokens, upper);
            }
            Part::Loaded(tools) => {
                self.aside();
                self.ledger.frame(Feature::Load);
                return self.write_tools(Feature::ToolText, tools.iter());
            }
            Part::Format(format) => return self.format(format),
            Part::System(_) => self.begin(Role::System),
            Part::Message { role, .. } => self.begin(role),
            Part::Name(name) => {
                self.ledger.frame(Feature::Name);
                self.text(Section::Messages, Feature::Text, name)?;
            }
            Part::Text(text) => self.content_text(text)?,
            Part::Json(value) => {
                let section = self.content();
                self.data(section, family.data.result(value, self.counter)?);
            }
            Part::Document => self.ledger.frame(Feature::Document),
            Part::Call {
                name, arguments, ..
            } => self.call(name, arguments)?,
            Part::Result { name, .. } => self.result(name)?,
            Part::Reasoning(text) if text.is_empty() => {}
            Part::Reasoning(text) => self.reasoning(self.counter.units(text)?, None),
            Part::Opaque(chars) => {
                self.reasoning(0, Some(sealed(chars.saturating_sub(family.envelope))))
            }
            Part::Encrypted(chars) => {
                let tokens = sealed(chars) / UNIT;
                self.ledger.allow(Section::Messages, tokens, 2 * tokens);
            }
            Part::Media(item) => return Ok(self.media(&item)),
            Part::ToolList(_) | Part::Unseen(_) => {}
        }
        Ok(None)
    }
}

impl Tally for Framed<'_> {
    fn totals(&self) -> Totals {
        self.ledger.totals()
    }
}

//! The cost of each part under a family's framing.

use super::Profile;
use crate::api::{Api, Part, Role, Sink, Tool};
use crate::error::Result;
use crate::method::{Breakdown, Section, Tally, Totals};
use crate::scratch::Scratch;
use crate::source::{Text, Value};
use crate::text::{self, Counter, UNIT};
use crate::wire;

pub struct Framed<'a> {
    profile: &'a Profile,
    counter: Counter<'a>,
    section: Section,
    /// In `UNIT`s.
    units: Breakdown,
    media_margin: u64,
}

impl<'a> Framed<'a> {
    pub fn new(profile: &'a Profile, _api: Api, counter: Counter<'a>) -> Self {
        Framed {
            profile,
            counter,
            section: Section::Tools,
            units: Breakdown::default(),
            media_margin: 0,
        }
    }

    fn text(&mut self, text: Text) -> Result<()> {
        self.units[self.section] += UNIT * text::tokens(self.counter.units(text)?);
        Ok(())
    }

    fn json(&mut self, value: Value) -> Result<()> {
        if let Some(text) = value.as_text() {
            return self.text(text);
        }
        let mut json = Scratch::take();
        wire::write_sorted(value, &mut *json);
        self.text(Text::Utf8(&json))
    }

    fn tools(&mut self, tools: &[Tool], loaded: bool) -> Result<()> {
        let mut rendered = Scratch::take();
        for tool in tools.iter().filter(|tool| loaded || !tool.deferred) {
            tool.name.append_to(&mut rendered);
            rendered.push(b'\n');
            tool.description.append_to(&mut rendered);
            if let Some(schema) = tool.schema {
                wire::write_sorted(schema, &mut *rendered);
            }
        }
        self.units[Section::Tools] += self.counter.units(Text::Utf8(&rendered))?;
        Ok(())
    }

    fn frame(&mut self, tokens: u64) {
        self.units[Section::Framing] += UNIT * tokens;
    }
}

impl Sink for Framed<'_> {
    fn take(&mut self, part: &Part) -> Result<Option<&'static str>> {
        match *part {
            Part::Start => {
                self.frame(self.profile.per_request);
                return Ok(self
                    .profile
                    .searches
                    .then_some("the model searches the web, and reads what it finds"));
            }
            Part::Tools(tools) => {
                self.frame(self.profile.per_tool_list);
                self.tools(tools, false)?;
            }
            Part::Loaded(tools) => self.tools(tools, true)?,
            Part::Format(format) => self
                .text(format.description)
                .and_then(|()| self.json(format.schema))?,
            Part::System(_)
            | Part::Message {
                role: Role::System, ..
            } => {
                self.section = Section::System;
                self.frame(self.profile.per_message);
            }
            Part::Message { .. } => {
                self.section = Section::Messages;
                self.frame(self.profile.per_message);
            }
            Part::Name(text)
            | Part::Text(text)
            | Part::Reasoning(text)
            | Part::Result { name: text, .. } => self.text(text)?,
            Part::Json(value) => self.json(value)?,
            Part::Call {
                name, arguments, ..
            } => {
                self.text(name)?;
                arguments.map_or(Ok(()), |arguments| self.json(arguments))?;
            }
            Part::Media(item) => {
                let cost = self.profile.media.cost(&item);
                self.units[Section::Media] += UNIT * cost.tokens;
                self.media_margin += cost.upper.saturating_sub(cost.tokens);
                return Ok(cost.unknown);
            }
            Part::ToolList(_)
            | Part::Choice(_)
            | Part::Thinking
            | Part::Opaque(_)
            | Part::Unseen(_) => {}
        }
        Ok(None)
    }
}

impl Tally for Framed<'_> {
    fn totals(&self) -> Totals {
        let breakdown = Breakdown(self.units.0.map(text::tokens));
        let loose = breakdown[Section::Framing] + breakdown[Section::Tools];
        let text = breakdown[Section::System] + breakdown[Section::Messages];
        let margin = loose.div_ceil(4)
            + if self.counter.is_exact() {
                0
            } else {
                text.div_ceil(8)
            };
        Totals {
            breakdown,
            upper: breakdown.sum() + margin + self.media_margin,
        }
    }
}

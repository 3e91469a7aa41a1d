//! What comes before the messages: settings, tools and the output schema.

use std::mem::take;

use super::schema::{Effort, SchemaWriter, Style};
use super::{Feature, FramingEstimator, KeepsReasoning, data, templates};
use crate::count::Family;
use crate::count::Section;
use crate::count::text::Measure;
use crate::count::text::memo;
use crate::error::Result;
use crate::input::{Text, Value, with_json_object};
use crate::shapes::{Choice, Format, Setting, Tool};

const TANGLED: &str = "the schemas' references expand too far to be followed to the end";

/// The text of tools is counted whenever it passes this many bytes, which bounds memory.
const LONGEST_PAGE: usize = 1 << 20;

/// If the cost is only an allowance, the reason to list in `unknown`.
type Doubt = Result<Option<&'static str>>;

#[derive(Clone, Default, PartialEq)]
pub struct Setup {
    /// The settings so far, a bit each.
    settings: u8,
    forbidden: bool,
    forced: bool,
    /// The `UNIT`s in the name of the tool that must be called.
    named: Option<u64>,
    keeps_reasoning: KeepsReasoning,
    has_tools: bool,
    /// How many tools `tool_choice: none` hides, and the `UNIT`s of their text.
    hidden_tools: u32,
    hidden_units: u64,
    /// Whether `Feature::Header` has been charged, for a system message that holds the tools or the
    /// schema.
    pub has_header: bool,
    /// The [`Effort`] spent so far.
    effort: u64,
}

impl Setup {
    #[inline]
    pub fn of(family: &Family) -> Self {
        Setup {
            keeps_reasoning: family.keeps_reasoning,
            ..Setup::default()
        }
    }

    /// Whether reasoning from earlier turns stays in the prompt.
    #[inline]
    pub fn keeps_reasoning(&self) -> bool {
        match self.keeps_reasoning {
            KeepsReasoning::Never => false,
            KeepsReasoning::WithTools => self.has_tools,
            KeepsReasoning::Always => true,
        }
    }

    #[inline]
    pub fn is_set(&self, setting: Setting) -> bool {
        self.settings >> setting as u8 & 1 == 1
    }
}

impl FramingEstimator<'_> {
    pub(super) fn setting(&mut self, setting: Setting) {
        let is_new = !self.setup.is_set(setting);
        self.setup.settings |= 1 << setting as u8;
        let feature = match setting {
            Setting::Thinking => Feature::Thinking,
            Setting::AdaptiveThinking => Feature::AdaptiveThinking,
            Setting::NoThinking => Feature::NoThinking,
            Setting::JsonMode => Feature::JsonMode,
            Setting::Citations => Feature::Citations,
            Setting::SerialCalls => return,
            Setting::KeepReasoning | Setting::DropReasoning => {
                self.setup.keeps_reasoning = if self.setup.is_set(Setting::KeepReasoning) {
                    KeepsReasoning::Always
                } else {
                    KeepsReasoning::Never
                };
                return;
            }
        };
        self.accumulator
            .count(Section::Framing, feature, is_new.into());
    }

    pub(super) fn choose(&mut self, choice: Choice) -> Result<()> {
        self.setup.forbidden = matches!(choice, Choice::None);
        self.setup.forced = matches!(choice, Choice::Required | Choice::Named(_));
        self.setup.named = match choice {
            Choice::Named(name) => Some(data::whole(self.counter.units(name)?)),
            _ => None,
        };
        Ok(())
    }

    pub(super) fn tools(&mut self, tools: &[Tool]) -> Doubt {
        if self.tool_tokens.is_some() {
            self.tool_tokens = Some(self.price_each(tools)?);
        }
        if self.spec.hides_tools && self.setup.forbidden {
            self.setup.hidden_tools += tools.len() as u32;
            return self.write(Feature::HiddenText, tools.iter());
        }
        self.preamble();
        let deferred = self.write(
            Feature::DeferredText,
            tools.iter().filter(|tool| tool.deferred),
        )?;
        let shown = self.write(
            Feature::ToolText,
            tools.iter().filter(|tool| !tool.deferred),
        )?;
        Ok(shown.or(deferred))
    }

    /// Charges for the tools that were hidden, if the model reads them beside a result.
    #[inline]
    pub(super) fn show_hidden_tools(&mut self) {
        if self.setup.hidden_tools > 0 && self.spec.shows_tools_with_results {
            self.preamble();
            let (tools, units) = (
                take(&mut self.setup.hidden_tools),
                take(&mut self.setup.hidden_units),
            );
            self.accumulator
                .count(Section::Tools, Feature::Tool, tools.into());
            self.accumulator
                .text(Section::Tools, Feature::ToolText, units);
        }
    }

    /// The tokens of each tool, without what is paid once for them all.
    #[cold]
    fn price_each(&mut self, tools: &[Tool]) -> Result<Vec<u64>> {
        let hidden = self.spec.hides_tools && self.setup.forbidden;
        let (state, before) = (self.state(), self.accumulator.totals().tokens());
        let mut page = SchemaWriter::new(Effort::after(self.setup.effort));
        let price = |tool: &Tool| {
            page.tool(self.spec.family.tools, tool);
            page.count(self.counter)?;
            let feature = match (hidden, tool.deferred) {
                (true, _) => Feature::HiddenText,
                (false, true) => Feature::DeferredText,
                (false, false) => Feature::ToolText,
            };
            let shown = feature == Feature::ToolText;
            self.accumulator
                .count(Section::Tools, Feature::Tool, shown.into());
            self.charge(feature, take(&mut page.counted), take(&mut page.marks));
            let after = self.accumulator.totals().tokens();
            self.resume(state.clone());
            Ok(after.saturating_sub(before))
        };
        tools.iter().map(price).collect()
    }

    pub(super) fn load(&mut self, tools: &[Tool]) -> Doubt {
        self.part_with_own_header();
        // OpenAI writes a header with each load, which `Load` stands for.
        if self.spec.family.tools != Style::TypeScript {
            self.preamble();
        }
        self.accumulator.frame(Feature::Load);
        self.write(Feature::ToolText, tools.iter())
    }

    pub(super) fn format(&mut self, format: Format) -> Doubt {
        let style = self.spec.family.output_schema;
        self.header();
        self.accumulator.frame(Feature::Schema);
        let describe = |out: &mut Vec<u8>| {
            out.extend([0, style as u8]);
            describe([format.name, format.description], Some(format.schema), out);
        };
        self.page(Feature::SchemaText, describe, |page| {
            page.line(format.name);
            page.line(format.description);
            match format.schema.as_text() {
                Some(text) => with_json_object(text, |schema| {
                    page.json(style, schema.unwrap_or(format.schema))
                }),
                None => page.json(style, format.schema),
            }
            Ok(())
        })
    }

    /// Charges, once in a request, for the instructions that come with any tool.
    pub(super) fn preamble(&mut self) {
        if std::mem::replace(&mut self.setup.has_tools, true) {
            return;
        }
        self.header();
        self.allow_for_template(templates::TOOLS);
        let (forced, serial) = (self.setup.forced, self.setup.is_set(Setting::SerialCalls));
        if let Some(units) = self.setup.named {
            self.accumulator.count(Section::Tools, Feature::Named, 1);
            self.accumulator
                .text(Section::Tools, Feature::NamedText, units);
        }
        for (feature, applies) in [
            (Feature::Tools, true),
            (Feature::Forced, forced),
            (Feature::Serial, serial && !forced),
            (Feature::ForcedSerial, serial && forced),
        ] {
            self.accumulator
                .count(Section::Tools, feature, applies.into());
        }
    }

    fn header(&mut self) {
        if !std::mem::replace(&mut self.setup.has_header, true) {
            self.accumulator.frame(Feature::Header);
        }
    }

    fn write<'t>(
        &mut self,
        feature: Feature,
        tools: impl Iterator<Item = &'t Tool<'t>> + Clone,
    ) -> Doubt {
        let (style, count) = (self.spec.family.tools, tools.clone().count());
        if count == 0 {
            return Ok(None);
        }
        match feature {
            Feature::ToolText => {
                self.accumulator
                    .count(Section::Tools, Feature::Tool, count as i64)
            }
            Feature::DeferredText => self.accumulator.count(Section::Tools, Feature::Deferred, 1),
            _ => {}
        }
        let described = tools.clone();
        let describe = |out: &mut Vec<u8>| {
            out.extend([1, style as u8]);
            described.for_each(|tool| describe([tool.name, tool.description], tool.schema, out));
        };
        let counter = self.counter;
        self.page(feature, describe, |page| {
            page.open_tools(style);
            for tool in tools {
                page.tool(style, tool);
                if page.text.len() > LONGEST_PAGE {
                    page.count(counter)?;
                }
            }
            page.close_tools(style);
            Ok(())
        })
    }

    /// Counts the text that `write` writes, as `feature`. `describe` gives the key of that text in
    /// the memo, and `write` is not called if the memo has its count.
    fn page(
        &mut self,
        feature: Feature,
        describe: impl FnOnce(&mut Vec<u8>),
        write: impl FnOnce(&mut SchemaWriter) -> Result<()>,
    ) -> Doubt {
        let (counter, before) = (self.counter, self.setup.effort);
        let describe = |out: &mut Vec<u8>| {
            out.extend(before.to_le_bytes());
            describe(out);
        };
        let [text, spent, marks @ ..] = counter.remember(describe, || {
            let mut page = SchemaWriter::new(Effort::after(before));
            write(&mut page)?;
            page.count(counter)?;
            let [a, b, c, d, e] = page.marks;
            Ok([page.counted.packed(), page.effort.spent(), a, b, c, d, e])
        })?;
        self.charge(feature, Measure::unpacked(text), marks);
        self.setup.effort = spent;
        Ok(Effort::after(spent).is_spent().then_some(TANGLED))
    }

    fn charge(&mut self, feature: Feature, text: Measure, marks: [u64; 5]) {
        self.accumulator.text(Section::Tools, feature, text.units);
        self.accumulator.widen(text.margin);
        if feature == Feature::HiddenText {
            self.setup.hidden_units += text.units;
        }
        if self.template_is_unknown {
            self.accumulator.widen(templates::for_tools(text.units));
        }
        for (mark, times) in SchemaWriter::MARKS.into_iter().zip(marks) {
            self.accumulator.count(Section::Tools, mark, times as i64);
        }
    }
}

fn describe(texts: [Text; 2], schema: Option<Value>, out: &mut Vec<u8>) {
    texts.into_iter().for_each(|text| text.describe(out));
    out.push(schema.is_some().into());
    schema.into_iter().for_each(|schema| schema.describe(out));
    memo::condense(out);
}

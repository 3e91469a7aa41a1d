//! Tools and output schemas, written as a family's prompt has them.
//!
//! Keys are taken in sorted order, so that their order in the request cannot change a count.

mod json;
mod keywords;
mod refs;
mod typescript;
mod words;

use super::Feature;
use crate::count::text::{Counter, Measure};
use crate::error::Result;
use crate::input::{Kind, Text, Value};
use crate::scratch::Scratch;
use crate::shapes::Tool;
pub use refs::Effort;
use refs::Refs;

/// A string that a style leaves out is counted all the same if it is longer than this. No keyword
/// needs one, and a provider that did read it would bill text that a budget never saw.
const LONGEST_UNREAD: usize = 80;

#[inline]
fn is_long(text: Text) -> bool {
    text.may_exceed(LONGEST_UNREAD) && text.decoded_len() > LONGEST_UNREAD as u64
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// OpenAI's namespace of function types.
    TypeScript,
    /// With a space after each comma and colon.
    Json,
    /// JSON with no spaces.
    Compact,
    /// Compact JSON, less the keywords that only constrain decoding.
    Terse,
    /// Names, descriptions and listed values, a line each.
    Words,
}

/// Writes schemas as text, and counts that text.
pub struct SchemaWriter {
    pub text: Scratch<u8>,
    /// The measure of the text that [`SchemaWriter::count`] has counted and cleared.
    pub counted: Measure,
    /// How often each of [`SchemaWriter::MARKS`] was met.
    pub marks: [u64; 5],
    /// The number of comment lines so far.
    comments: usize,
    pub effort: Effort,
}

impl SchemaWriter {
    pub const MARKS: [Feature; 5] = [
        Feature::Property,
        Feature::Description,
        Feature::Type,
        Feature::Entry,
        Feature::Object,
    ];

    pub fn new(effort: Effort) -> Self {
        SchemaWriter {
            text: Scratch::take(),
            counted: Measure::default(),
            marks: [0; 5],
            comments: 0,
            effort,
        }
    }

    /// Writes what comes before a list of tools.
    pub fn open_tools(&mut self, style: Style) {
        if style == Style::TypeScript {
            self.put("namespace functions {\n\n");
        }
    }

    pub fn tool(&mut self, style: Style, tool: &Tool) {
        match style {
            Style::TypeScript => self.tool_type(tool),
            Style::Words => self.tool_words(tool),
            Style::Json | Style::Compact | Style::Terse => self.tool_json(style, tool),
        }
    }

    pub fn close_tools(&mut self, style: Style) {
        if style == Style::TypeScript {
            self.put("} // namespace functions");
        }
    }

    /// Counts the text so far, and frees its room.
    pub fn count(&mut self, counter: Counter) -> Result<()> {
        self.counted += counter.measure(Text::Utf8(&self.text))?;
        self.text.clear();
        Ok(())
    }

    #[inline]
    fn put(&mut self, text: &str) {
        self.text.extend_from_slice(text.as_bytes());
    }

    #[inline]
    pub fn line(&mut self, text: Text) {
        if !text.is_empty() {
            text.append_to(&mut self.text);
            self.text.push(b'\n');
        }
    }

    /// Writes the long strings in a value that the style has no place for.
    #[inline]
    fn unread(&mut self, value: Value) {
        self.effort.spend(1);
        match value.kind() {
            Kind::Array => self.unread_items(value),
            Kind::Object => self.unread_members(value),
            _ => self.unread_text(value.as_text().unwrap_or(Text::EMPTY)),
        }
    }

    fn unread_items(&mut self, list: Value) {
        for item in list.children() {
            self.unread(item);
        }
    }

    fn unread_members(&mut self, object: Value) {
        for member in object.sorted() {
            self.unread_text(member.key());
            self.unread(member);
        }
    }

    #[inline]
    fn unread_text(&mut self, text: Text) {
        if is_long(text) {
            self.line(text);
        }
    }

    /// Writes what `reference` points at with `write`, or else the reference itself.
    fn follow<'a>(
        &mut self,
        refs: &mut Refs<'a>,
        reference: Value,
        write: fn(&mut Self, &mut Refs<'a>, Value<'a>),
    ) {
        let name = reference.as_text().unwrap_or(Text::EMPTY);
        let Some(target) = refs.enter(name, &mut self.effort, self.text.len()) else {
            return self.json(Style::Terse, reference);
        };
        write(self, refs, target);
        refs.leave(&mut self.effort, self.text.len());
    }

    /// Writes the definitions that no reference led to.
    fn unreached<'a>(
        &mut self,
        refs: &mut Refs<'a>,
        write: fn(&mut Self, &mut Refs<'a>, Value<'a>),
    ) {
        for definition in refs.definitions() {
            if refs.reach(definition) {
                self.line(definition.key());
                write(self, refs, definition);
            }
        }
    }
}

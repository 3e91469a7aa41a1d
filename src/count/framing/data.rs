//! A call's arguments and a tool's structured result, as a family writes them.

use super::schema::{Effort, SchemaWriter, Style};
use crate::count::Family;
use crate::count::text::{self, Counter, Measure, UNIT};
use crate::error::Result;
use crate::input::compact;
use crate::input::{Kind, Text, Value, with_json_object};
use crate::scratch::Scratch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Notation {
    Json,
    /// Each argument in a tag of its own, with a string neither quoted nor escaped.
    Tags,
    /// Only the keys and the leaves, at any depth. The punctuation around them is not known.
    Words,
}

/// The measure of some data: its text, and how many members or items it has. Their punctuation is
/// not in the text, and is priced by that number.
#[derive(Default)]
pub struct Data {
    pub text: Measure,
    pub members: i64,
    pub quoted: i64,
}

impl Family {
    /// `arguments` is an object, or a string of JSON.
    #[inline]
    pub(super) fn arguments(&self, arguments: Value, counter: Counter) -> Result<Data> {
        let mut data = Data::default();
        match arguments.as_text() {
            Some(text) if self.data == Notation::Json => {
                // A server that parses them writes `\u5217` back as one character.
                let has_escapes = || memchr::memmem::find(&text.to_utf8(), b"\\u").is_some();
                if self.parses_arguments && has_escapes() {
                    with_json_object(text, |object| {
                        data.tag_value(object.unwrap_or(arguments), counter)
                    })?;
                } else {
                    data.text = counter.measure(text)?;
                }
            }
            Some(text) => with_json_object(text, |object| match object {
                Some(object) => data.arguments(self.data, object, counter),
                None => data.text(text, counter),
            })?,
            None => data.arguments(self.data, arguments, counter)?,
        }
        Ok(data)
    }
}

impl Notation {
    pub fn result(self, value: Value, counter: Counter) -> Result<Data> {
        let mut data = Data::default();
        if self == Notation::Words {
            data.words(value, counter)
        } else {
            data.json(value, counter)
        }?;
        Ok(data)
    }
}

/// Rounds to whole tokens. A table gives a short word at least one token and often a fraction more,
/// and those fractions would add up over many keys and names.
#[inline]
pub fn whole(units: u64) -> u64 {
    UNIT * text::tokens(units)
}

impl Data {
    fn arguments(&mut self, notation: Notation, value: Value, counter: Counter) -> Result<()> {
        match notation {
            Notation::Words => self.words(value, counter),
            Notation::Tags if value.kind() == Kind::Object => {
                value.children().try_for_each(|member| {
                    self.members += 1;
                    self.text(member.key(), counter)?;
                    self.tag_value(member, counter)
                })
            }
            _ => self.json(value, counter),
        }
    }

    /// Inside a tag, a list or an object has a space after each comma and colon.
    fn tag_value(&mut self, value: Value, counter: Counter) -> Result<()> {
        if !matches!(value.kind(), Kind::Array | Kind::Object) {
            return self.json(value, counter);
        }
        let mut page = SchemaWriter::new(Effort::after(0));
        page.json(Style::Json, value);
        self.text(Text::Utf8(&page.text), counter)
    }

    fn words(&mut self, value: Value, counter: Counter) -> Result<()> {
        if !matches!(value.kind(), Kind::Array | Kind::Object) {
            return self.json(value, counter);
        }
        value.children().try_for_each(|child| {
            self.members += 1;
            self.quoted += i64::from(child.kind() == Kind::Text);
            self.text(child.key(), counter)?;
            self.words(child, counter)
        })
    }

    /// A string as it is, and anything else as compact JSON.
    fn json(&mut self, value: Value, counter: Counter) -> Result<()> {
        if let Some(text) = value.as_text() {
            return self.text(text, counter);
        }
        let mut json = Scratch::take();
        compact::write_sorted(value, &mut *json);
        self.text(Text::Utf8(&json), counter)
    }

    fn text(&mut self, text: Text, counter: Counter) -> Result<()> {
        self.text += counter.measure(text)?.whole();
        Ok(())
    }
}

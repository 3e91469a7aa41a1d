//! OpenAI's namespace of function types:
//!
//! ```text
//! namespace functions {
//!
//! // The weather in a city.
//! type weather = (_: {
//! // Title
//! // Description
//! city: string,
//! unit: "c" | "f", // default: "c"
//! }) => any;
//!
//! } // namespace functions
//! ```
//!
//! An optional property's `?:` is one token, as `:` is, so it is not told apart.

use super::keywords::{Keyword, Keywords};
use super::refs::Refs;
use super::{Page, Style};
use crate::api::Tool;
use crate::source::{Kind, Text, Value};

/// The longest object that is put on one line, which keeps the time linear in deep ones.
const LONGEST_LINE: usize = 4096;
/// JSON Schema has this many.
const TYPES: usize = 7;

impl Page<'_> {
    pub(super) fn namespace<'a>(&mut self, tools: impl Iterator<Item = &'a Tool<'a>>) {
        self.put("namespace functions {\n\n");
        for tool in tools {
            self.comment(tool.description);
            self.put("type ");
            tool.name.append_to(&mut self.text);
            self.put(" = (");
            if let Some(schema) = tool.schema {
                self.parameters(schema);
            }
            self.put(") => any;\n\n");
        }
        self.put("} // namespace functions");
    }

    fn parameters(&mut self, schema: Value) {
        let (refs, keywords) = (&mut Refs::new(schema), Keywords::of(schema, true));
        let start = self.text.len();
        self.put("_: ");
        self.notes(&keywords);
        let notes = self.text.len();
        self.typed(refs, schema, &keywords);
        if matches!(&self.text[notes..], b"object" | b"any")
            && notes - start <= super::LONGEST_UNREAD
        {
            self.text.truncate(start);
        }
        self.unreached(refs, Self::unnamed);
    }

    /// Each line is trimmed, and blank ones are left out.
    #[inline]
    fn comment(&mut self, text: Text) {
        if text.is_empty() {
            return;
        }
        let utf8 = text.to_utf8();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &utf8).chain([utf8.len()]) {
            let line = utf8[start..end].trim_ascii();
            if !line.is_empty() {
                self.put("// ");
                self.text.extend_from_slice(line);
                self.put("\n");
                self.comments += 1;
            }
            start = end + 1;
        }
        self.effort.spend(utf8.len() / 16);
    }

    /// The comments that come before a schema.
    #[inline]
    fn notes(&mut self, keywords: &Keywords) {
        self.effort.spend(1 + keywords.members);
        self.comment(keywords.text(Keyword::Title));
        self.comment(keywords.text(Keyword::Description));
        keywords.rest(|member, silent| {
            if silent {
                self.unread(member)
            } else {
                self.note(member)
            }
        });
    }

    fn note(&mut self, member: Value) {
        self.put("// ");
        member.key().append_to(&mut self.text);
        self.put(": ");
        self.json(Style::Json, member);
        self.put("\n");
        self.comments += 1;
    }

    fn unnamed<'a>(&mut self, refs: &mut Refs<'a>, schema: Value<'a>) {
        let keywords = Keywords::of(schema, false);
        self.notes(&keywords);
        keywords
            .get(Keyword::Default)
            .into_iter()
            .for_each(|default| self.note(default));
        self.typed(refs, schema, &keywords);
    }

    fn property<'a>(&mut self, refs: &mut Refs<'a>, schema: Value<'a>) {
        let keywords = Keywords::of(schema, false);
        self.notes(&keywords);
        schema.key().append_to(&mut self.text);
        self.put(": ");
        self.typed(refs, schema, &keywords);
        match keywords.get(Keyword::Default) {
            Some(default) => {
                self.put(", ");
                self.note(default);
            }
            None => self.put(",\n"),
        }
    }

    /// Writes a schema's type: every form that it has, as alternatives.
    fn typed<'a>(&mut self, refs: &mut Refs<'a>, schema: Value<'a>, keywords: &Keywords<'a>) {
        if schema.kind() != Kind::Object {
            return self.json(Style::Terse, schema);
        }
        refs.depth += 1;
        let start = self.text.len();
        let or = |page: &mut Self| page.put(if page.text.len() > start { " | " } else { "" });
        let listed = |keyword| keywords.get(keyword).into_iter().flat_map(Value::children);
        if let Some(properties) = keywords
            .get(Keyword::Properties)
            .filter(|all| all.children().next().is_some())
        {
            self.object(refs, properties);
        }
        if let Some(items) = keywords.get(Keyword::Items) {
            or(self);
            self.unnamed(refs, items);
            self.put("[]");
        }
        if let Some(reference) = keywords.get(Keyword::Ref) {
            or(self);
            self.follow(refs, reference, Self::unnamed);
        }
        for alternative in listed(Keyword::Union) {
            or(self);
            self.unnamed(refs, alternative);
        }
        for value in listed(Keyword::Enum).chain(keywords.get(Keyword::Const)) {
            or(self);
            self.json(Style::Json, value);
        }
        let spelled_out = self.text.len() > start;
        let several = (2..=TYPES).contains(&listed(Keyword::Type).count());
        for name in keywords
            .get(Keyword::Type)
            .filter(|name| name.kind() == Kind::Text)
            .into_iter()
            .chain(listed(Keyword::Type))
        {
            if !spelled_out || name.word() == b"null" {
                or(self);
                // Each of a list of types is a schema of its own, with the same description.
                self.comment(if several {
                    keywords.text(Keyword::Description)
                } else {
                    Text::EMPTY
                });
                self.type_name(name);
            } else {
                self.unread(name);
            }
        }
        if self.text.len() == start {
            self.put("any");
        }
        keywords
            .get(Keyword::Required)
            .into_iter()
            .for_each(|names| self.unread(names));
        refs.depth -= 1;
    }

    fn type_name(&mut self, name: Value) {
        match (name.word(), name.as_text()) {
            (b"integer", _) => self.put("number"),
            (b"array", _) => self.put("any[]"),
            (_, Some(text)) => text.append_to(&mut self.text),
            (_, None) => self.json(Style::Terse, name),
        }
    }

    /// An object with no comment inside stands on one line: `{ a: string, b: number }`.
    fn object<'a>(&mut self, refs: &mut Refs<'a>, properties: Value<'a>) {
        let (start, comments) = (self.text.len(), self.comments);
        self.put("{\n");
        properties
            .sorted()
            .for_each(|schema| self.property(refs, schema));
        let end = self.text.len();
        if self.comments == comments && end - start <= LONGEST_LINE {
            self.text.remove(end - 2);
            self.text[start..]
                .iter_mut()
                .filter(|byte| **byte == b'\n')
                .for_each(|byte| *byte = b' ');
        }
        self.put("}");
    }
}

//! Gemini's declarations. Google does not publish their form, and Vertex bills their words alone,
//! so the words are written and the punctuation is left to the fitted weights.

use super::keywords::{Keyword, Keywords};
use super::refs::Refs;
use super::{Feature, SchemaWriter, Style};
use crate::input::{Kind, Text, Value};
use crate::shapes::Tool;

impl SchemaWriter {
    pub(super) fn tool_words(&mut self, tool: &Tool) {
        self.line(tool.name);
        self.marked(Feature::Description, tool.description);
        if let Some(schema) = tool.schema {
            let refs = &mut Refs::new(schema);
            self.words(refs, schema);
            self.unreached(refs, Self::words);
        }
    }

    fn mark(&mut self, feature: Feature) {
        let slot = Self::MARKS.iter().position(|&mark| mark == feature);
        self.marks[slot.expect("the feature is one of MARKS")] += 1;
    }

    fn marked(&mut self, feature: Feature, text: Text) {
        if !text.is_empty() {
            self.mark(feature);
            self.line(text);
        }
    }

    fn entry(&mut self, value: Value) {
        self.mark(Feature::Entry);
        match value.as_text() {
            Some(text) => text.append_to(&mut self.text),
            None => self.json(Style::Terse, value),
        }
        self.put("\n");
    }

    fn words<'a>(&mut self, refs: &mut Refs<'a>, schema: Value<'a>) {
        if schema.kind() != Kind::Object {
            return self.entry(schema);
        }
        let keywords = Keywords::of(schema, refs.is_root(schema));
        self.effort.spend(1 + keywords.members);
        refs.depth += 1;
        self.marked(Feature::Description, keywords.text(Keyword::Description));
        if keywords.get(Keyword::Type).is_some() {
            self.mark(Feature::Type);
        }
        if keywords.get(Keyword::Properties).is_some() && refs.depth > 1 {
            self.mark(Feature::Object);
        }
        for property in keywords
            .get(Keyword::Properties)
            .into_iter()
            .flat_map(Value::sorted)
        {
            self.marked(Feature::Property, property.key());
            self.words(refs, property);
        }
        keywords.each(Keyword::Union, |inner| self.words(refs, inner));
        if let Some(items) = keywords.get(Keyword::Items) {
            self.words(refs, items);
        }
        keywords.each(Keyword::Enum, |value| self.entry(value));
        keywords.each(Keyword::Required, |name| self.entry(name));
        if let Some(value) = keywords.get(Keyword::Const) {
            self.entry(value);
        }
        if let Some(reference) = keywords.get(Keyword::Ref) {
            self.follow(refs, reference, Self::words);
        }
        let unread = [Keyword::Title, Keyword::Default, Keyword::Type];
        unread
            .into_iter()
            .filter_map(|keyword| keywords.get(keyword))
            .for_each(|value| self.unread(value));
        keywords.rest(|member, silent| match member.kind() {
            Kind::Array | Kind::Object if !silent => self.entry(member),
            _ => {
                self.unread_text(member.key());
                self.unread(member);
            }
        });
        refs.depth -= 1;
    }
}

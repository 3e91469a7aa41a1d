//! A keyed hash of the parts that the model reads.
//!
//! Key order, the form of the input, sampling settings and cache markers are not among those parts,
//! so they change nothing. The key is made anew in each process, and no fingerprint leaves it.

use std::hash::{Hash, Hasher};
use std::mem::discriminant;

use crate::count::media::{Data, Item};
use crate::count::text::{self, memo};
use crate::input::compact::{self, Output};
use crate::input::{Text, Value};
use crate::scratch::Scratch;
use crate::shapes::{Choice, Part, Tool};

#[derive(Clone, Copy)]
pub struct Fingerprint(pub(super) u64);

impl Fingerprint {
    pub(super) fn of_response(id: Text) -> Self {
        Fingerprint(hash_of_texts(&[id]))
    }
}

pub fn hash_of_texts(texts: &[Text]) -> u64 {
    let mut digest = Digest::new();
    digest.content(texts, None);
    digest.finish()
}

/// The same for any form of `value` and any order of its keys.
pub fn hash_of_value(name: &str, value: Value) -> u64 {
    let mut digest = Digest::new();
    digest.content(&[name.into()], Some(value));
    digest.finish()
}

/// A holder's conversations mostly share their tools, so each schema's keys are sorted only once.
/// That takes a new conversation with 20 tools through the middleware in 194 microseconds, not 213.
fn hash_of_schema(schema: Value) -> u64 {
    text::remember_hash(|out| schema.describe(out), || hash_of_value("", schema))
}

/// The hash of a sequence, from that of its beginning and that of its last item. Both are keyed
/// already, so no caller can aim at a collision and a plain mix will do.
#[inline]
pub fn chained(before: u64, last: u64) -> u64 {
    let mixed = (before.rotate_left(23) ^ last).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    mixed ^ (mixed >> 32)
}

/// The parts of one segment, written out to be hashed. A long text is written as its hash.
pub(super) struct Digest(Scratch<u8>);

impl Digest {
    pub fn new() -> Self {
        Digest(Scratch::take())
    }

    /// The hash of what has been read, if anything has. The digest then starts again.
    #[inline]
    pub fn finish_segment(&mut self) -> Option<u64> {
        let hash = (!self.0.is_empty()).then(|| self.finish());
        self.0.clear();
        hash
    }

    pub fn part(&mut self, part: &Part) {
        if let Part::Start | Part::Volatile(_) | Part::ToolList(_) | Part::Choice(Choice::Auto) =
            part
        {
            return;
        }
        self.variant(part);
        match *part {
            Part::Start
            | Part::Volatile(_)
            | Part::ToolList(_)
            | Part::Document
            | Part::Compaction
            | Part::System(_) => {}
            Part::Tools(tools) | Part::Loaded(tools) => self.tools(tools),
            Part::Choice(Choice::Named(name)) => self.content(&[name], None),
            Part::Choice(choice) => self.variant(&choice),
            Part::Format(format) => {
                self.content(&[format.name, format.description], Some(format.schema));
            }
            Part::Setting(setting) => self.variant(&setting),
            Part::Unseen(why) => self.variant(&why),
            Part::Message { role, label, .. } => {
                self.variant(&role);
                self.string(label);
            }
            Part::Hosted(text) | Part::Name(text) | Part::Text(text) | Part::Reasoning(text) => {
                self.string(text);
            }
            Part::Json(value) | Part::TokenIds(value) => self.content(&[], Some(value)),
            Part::Call {
                id,
                name,
                arguments,
            } => self.content(&[id, name], arguments),
            Part::Result { id, name } => self.content(&[id, name], None),
            Part::Encrypted(chars) => chars.hash(self),
            Part::EncryptedReasoning(reasoning) => (reasoning.chars, reasoning.streamed).hash(self),
            Part::Media(item) => self.media(item),
        }
    }

    fn variant<T>(&mut self, value: &T) {
        discriminant(value).hash(self);
    }

    fn content(&mut self, texts: &[Text], value: Option<Value>) {
        texts.iter().for_each(|&text| self.string(text));
        if let Some(value) = value {
            compact::write_sorted(value, self);
        }
    }

    fn tools(&mut self, tools: &[Tool]) {
        for tool in tools {
            tool.deferred.hash(self);
            self.content(&[tool.name, tool.description], None);
            tool.schema.map(hash_of_schema).hash(self);
        }
    }

    fn media(&mut self, item: Item) {
        // Taken apart in full, so that a new field cannot be left out unnoticed.
        let Item {
            kind,
            data,
            detail,
            clip,
            options,
        } = item;
        (discriminant(&kind), discriminant(&detail), options).hash(self);
        [clip.start, clip.end, clip.fps]
            .map(|figure| figure.map(f64::to_bits))
            .hash(self);
        if let Data::Base64(bytes) | Data::Bytes(bytes) = data {
            memo::hash(bytes).hash(self);
        }
    }
}

impl Hasher for Digest {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        memo::hash(&self.0) as u64
    }
}

impl Output for Digest {
    #[inline]
    fn raw(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// A short block enters after its length, and a long one as its hash.
    #[inline]
    fn string(&mut self, text: Text) {
        text.blocks(|block| match u8::try_from(block.len()) {
            Ok(len) if len < u8::MAX => {
                self.0.push(len);
                self.0.extend_from_slice(block);
            }
            _ => {
                self.0.push(u8::MAX);
                self.0.extend(memo::hash(block).to_le_bytes());
            }
        });
        self.0.push(0);
        memo::condense(&mut self.0);
    }
}

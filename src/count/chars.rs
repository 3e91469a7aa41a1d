//! The characters formula: a quarter of the code points, 4 for a message and 85 for an image.

use super::{Breakdown, Estimator, Section, Totals, wire};
use crate::count::media;
use crate::error::Result;
use crate::input::compact::{self, Output};
use crate::input::{Text, Value};
use crate::shapes::{Part, Role, Sink};

const PER_MESSAGE: u64 = 4;
const PER_IMAGE: u64 = 85;

#[derive(Clone)]
pub struct Chars {
    section: Section,
    /// The characters in each section. The sections of media and framing hold tokens instead.
    counts: Breakdown,
}

impl Default for Chars {
    fn default() -> Self {
        Chars {
            section: Section::Tools,
            counts: Breakdown::default(),
        }
    }
}

impl Chars {
    fn begin(&mut self, role: Role, label: Text) -> u64 {
        self.section = if role == Role::System {
            Section::System
        } else {
            Section::Messages
        };
        self.counts[Section::Framing] += PER_MESSAGE;
        label.chars()
    }
}

impl Sink for Chars {
    fn take(&mut self, _: Value, part: &Part) -> Result<Option<&'static str>> {
        let chars = match *part {
            Part::System(_) => self.begin(Role::System, "system".into()),
            Part::Message { role, label, .. } => self.begin(role, label),
            Part::Text(text) | Part::Volatile(text) | Part::Reasoning(text) => text.chars(),
            Part::TokenIds(ids) => 4 * ids.children().count() as u64,
            Part::Json(value) => chars_of(value),
            Part::Call {
                name, arguments, ..
            } => name.chars() + arguments.map_or(0, chars_of),
            Part::Tools(tools) => {
                for tool in tools.iter().filter(|tool| !tool.annex) {
                    let schema = tool.schema.map_or(0, chars_of);
                    self.counts[Section::Tools] +=
                        tool.name.chars() + tool.description.chars() + schema;
                }
                0
            }
            Part::Media(item) if item.kind == media::Kind::Image => {
                self.counts[Section::Media] += PER_IMAGE;
                0
            }
            Part::Media(_) => {
                return Ok(Some("the chars formula has no cost for this kind of file"));
            }
            _ => 0,
        };
        self.counts[self.section] += chars;
        Ok(None)
    }
}

impl Estimator for Chars {
    fn totals(&self) -> Totals {
        // The formula rounds once, so each section gets what it adds to the rounded total.
        let (mut breakdown, mut chars) = (self.counts, 0);
        for section in [Section::System, Section::Tools, Section::Messages] {
            let before = wire::tokens(chars);
            chars += self.counts[section];
            breakdown[section] = wire::tokens(chars) - before;
        }
        Totals::plain(breakdown)
    }
}

/// The characters of a string, or of any other value's compact JSON.
fn chars_of(value: Value) -> u64 {
    value.as_text().map(Text::chars).unwrap_or_else(|| {
        let mut count = CharCount(0);
        compact::write(value, &mut count);
        count.0
    })
}

struct CharCount(u64);

impl Output for CharCount {
    fn raw(&mut self, ascii: &[u8]) {
        self.0 += ascii.len() as u64;
    }

    fn string(&mut self, text: Text) {
        self.0 += 2;
        text.blocks(|block| self.0 += Text::Utf8(block).chars() + crate::simd::escapes_len(block));
    }
}

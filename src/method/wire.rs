//! The wire formula over a body's messages and tools.

use super::{Breakdown, Section, Tally, Totals};
use crate::api::{Part, Role, Sink};
use crate::error::Result;
use crate::source::Kind;
use crate::wire::{self, Length};

#[derive(Default)]
pub struct Wire(Breakdown);

impl Sink for Wire {
    fn take(&mut self, part: &Part) -> Result<Option<&'static str>> {
        let (section, value) = match *part {
            Part::ToolList(list)
                if list.kind() == Kind::Object || list.children().next().is_some() =>
            {
                (Section::Tools, list)
            }
            Part::System(whole)
            | Part::Message {
                whole,
                role: Role::System,
                ..
            } => (Section::System, whole),
            Part::Message { whole, .. } => (Section::Messages, whole),
            _ => return Ok(None),
        };
        let mut length = Length::default();
        wire::write(value, &mut length);
        self.0[section] += wire::tokens(length.0);
        Ok(None)
    }
}

impl Tally for Wire {
    fn totals(&self) -> Totals {
        Totals::plain(self.0)
    }
}

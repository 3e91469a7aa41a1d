//! Reads one JSON text, or several in a row.

use super::event::{EventReader, Position};
use super::findings::Findings;
use super::lexer::Lexer;
use super::template::{Recorder, Template};

#[derive(Default)]
pub struct JsonEvents {
    lexer: Lexer,
    position: Position,
    /// The latest event that later ones may differ from only in their text and running totals.
    pub(super) template: Template,
    /// Whether an event has ended. A body that is not a stream is one event, and needs no template.
    is_stream: bool,
}

impl JsonEvents {
    #[inline]
    pub fn feed(&mut self, bytes: &[u8], findings: &mut Findings) {
        self.feed_wrapper(bytes, findings, None);
    }

    /// Forgets an event that did not end, so that it cannot hide the next.
    pub fn restart(&mut self) {
        self.lexer = Lexer::default();
        self.position.restart();
    }

    /// As `feed`, adding to `encoded` the base64 of any event that these events wrap.
    pub fn feed_wrapper(
        &mut self,
        mut bytes: &[u8],
        findings: &mut Findings,
        mut encoded: Option<&mut Vec<u8>>,
    ) {
        while !bytes.is_empty() {
            let at_start = self.lexer.is_between_tokens() && self.position.is_between_events();
            if at_start {
                bytes = bytes.trim_ascii_start();
                if let Some(rest) = self.template.read(bytes, findings) {
                    bytes = rest;
                    continue;
                }
            }
            let records = at_start && self.is_stream && Recorder::may_record(bytes, findings);
            let mut reader = EventReader::new(&mut self.position, findings);
            reader.encoded = encoded.as_deref_mut();
            bytes = if records {
                let mut recorder = Recorder::new(reader, bytes);
                let rest = self.lexer.feed(bytes, &mut recorder);
                recorder.save(&bytes[..bytes.len() - rest.len()], &mut self.template);
                rest
            } else {
                self.lexer.feed(bytes, &mut reader)
            };
            self.is_stream |= self.position.is_between_events();
        }
    }
}

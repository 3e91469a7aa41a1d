//! What providers report: usage, from responses and streams, and too-long errors.
//!
//! ```text
//!                                       +-> template of the last event ---+
//! bytes -> encoding (none, sse, aws) -> json -> lexer -+-> event reader -> findings -> Usage
//!                            Python objects -> tree ---+
//! ```
//!
//! Every stage can stop at any byte and holds a bounded amount, so a stream of any length, split
//! anywhere, gives the same answer.

mod aws;
mod counts;
mod event;
mod findings;
mod json;
mod lexer;
mod messages;
mod output;
mod overflow;
mod path;
mod report;
mod sse;
mod template;
#[cfg(test)]
mod tests;
mod tree;

use std::fmt;

use crate::count::text::fast::Table;
pub use counts::Tokens;
use event::Position;
use findings::Findings;
pub use findings::most_searches_billed;
use json::JsonEvents;
pub use overflow::{Overflow, read_http_overflow, read_overflow};
pub use path::{is_echo, named_tier};
pub use report::{Pass, PassKind, Usage};
pub use tree::{KnownKeys, TreeReader};

/// Reads one response, whatever its API and encoding.
#[derive(Default)]
pub struct Scanner {
    encoding: Option<Encoding>,
    /// How far the reading of a parsed event has come.
    tree: Option<Box<Position>>,
    findings: Findings,
    /// A `Usage` that the caller fed, which wins over any that the response shows.
    given: Option<Box<Usage>>,
    unreadable: bool,
}

enum Encoding {
    Json(Box<JsonEvents>),
    Sse(Box<sse::Events>),
    Aws(Box<aws::Frames>),
}

/// All that a scanner has found, and none of the response's text.
impl fmt::Debug for Scanner {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        (out.debug_struct("Scanner"))
            .field("usage", &self.usage())
            .field("generated_bytes", &self.findings.generated_bytes())
            .field("unbilled_output", &self.unbilled_output())
            .field("unknown_output", &self.unknown_output())
            .field("response_id", &self.response_id())
            .field("model", &self.model())
            .field("ran_server_tool", &self.findings.ran_server_tool)
            .field("started", &self.started())
            .field("has_output", &self.has_output())
            .field("bill_is_next", &self.bill_is_next())
            .field("background", &self.background())
            .field("error", &self.error())
            .field("overflow", &self.overflow())
            .finish()
    }
}

impl Scanner {
    /// A scanner that counts generated text as the family of `table` does.
    pub fn counting_with(table: Table) -> Self {
        let mut scanner = Scanner::default();
        scanner.findings.table = Some(table);
        scanner
    }

    /// Reads the next bytes of the response's body.
    pub fn feed(&mut self, mut bytes: &[u8]) {
        if self.encoding.is_none() {
            let blank = |b: &&u8| b.is_ascii_whitespace() || "\u{FEFF}".as_bytes().contains(b);
            bytes = &bytes[bytes.iter().take_while(blank).count()..];
            self.encoding = bytes.first().map(|first| match first {
                b'{' | b'[' => Encoding::Json(Box::default()),
                // The top byte of a frame's length, which is at most 24 MiB.
                0 | 1 => Encoding::Aws(Box::default()),
                _ => Encoding::Sse(Box::default()),
            });
            self.findings.known_shape |= matches!(self.encoding, Some(Encoding::Aws(_)));
        }
        match &mut self.encoding {
            Some(Encoding::Json(events)) => events.feed(bytes, &mut self.findings),
            Some(Encoding::Sse(events)) => events.feed(bytes, &mut self.findings),
            Some(Encoding::Aws(frames)) => frames.feed(bytes, &mut self.findings),
            None => {}
        }
    }

    /// A reader for one whole event or response that is already parsed.
    pub fn tree_reader(&mut self) -> TreeReader<'_> {
        TreeReader::new(self.tree.get_or_insert_default(), &mut self.findings)
    }

    /// Takes figures that were read elsewhere, in place of any that the response shows.
    pub fn set_usage(&mut self, usage: Usage) {
        self.given = Some(Box::new(usage));
    }

    /// Notes that part of the response could not be read.
    pub fn mark_unreadable(&mut self) {
        self.unreadable = true;
    }

    pub fn unreadable(&self) -> bool {
        self.unreadable
    }

    /// Reads an HTTP header. For some models, Bedrock's `invoke` reports usage nowhere else.
    pub fn feed_header(&mut self, name: &str, value: &str) {
        let count = path::header(name.to_ascii_lowercase().as_bytes());
        if let (Some(count), Ok(number)) = (count, value.trim().parse()) {
            self.findings.headers.set(count, number);
        }
    }

    /// The latest figures reported, if any were.
    pub fn usage(&self) -> Option<Usage> {
        match &self.given {
            Some(given) => Some((**given).clone()),
            None => self.findings.usage(),
        }
    }

    /// The figures, if they cover the whole call.
    pub fn final_usage(&self) -> Option<Usage> {
        let is_final = |usage: &Usage| {
            let has_all_tokens = usage.tokens.input > 0
                && !self.findings.has_unbilled_output()
                && (usage.tokens.output > 0 || !self.background());
            !self.unreadable && (has_all_tokens || usage.has_other_units())
        };
        self.usage()
            .filter(|usage| self.given.is_some() || is_final(usage))
    }

    /// Whether every choice has ended. The end of an item does not show that the reply is over.
    pub fn has_finished(&self) -> bool {
        self.findings.all_choices_finished()
    }

    /// Whether the usage has not come, and may be only an event or two away: every choice has ended,
    /// or an item has ended and no other has begun.
    pub fn bill_is_next(&self) -> bool {
        self.findings.output_may_be_over() && self.final_usage().is_none()
    }

    /// Whether any output has come. A Responses stream can fail as too long after it has started.
    pub fn has_output(&self) -> bool {
        self.findings.has_output
    }

    /// Whether the response holds a generated image.
    pub fn made_images(&self) -> bool {
        self.findings.made_images
    }

    /// What the response's error says, if that is that the request was too long.
    pub fn overflow(&self) -> Option<Overflow> {
        self.findings.overflow()
    }

    /// An estimate of all the output so far, unless the reported usage already covers it.
    pub fn unbilled_output(&self) -> Option<u64> {
        self.findings.unbilled_output()
    }

    /// An estimate of the output of a body in no provider's shape; 0 for any other body.
    pub fn unknown_output(&self) -> u64 {
        self.findings.unknown_output()
    }

    /// The id by which a later request can continue from this response.
    pub fn response_id(&self) -> Option<&str> {
        self.findings.id.as_deref()
    }

    /// The model that the response names.
    pub fn model(&self) -> Option<&str> {
        self.findings.model.as_deref()
    }

    /// Whether the model began its answer. A proxy's error page or a keep-alive does not count.
    pub fn started(&self) -> bool {
        self.findings.started || self.unreadable
    }

    /// Whether this is a stored response that was cancelled.
    pub fn cancelled(&self) -> bool {
        self.findings.cancelled
    }

    /// Whether the model goes on working after the response has ended.
    pub fn background(&self) -> bool {
        self.findings.background
    }

    /// Whether the response held an error.
    pub fn error(&self) -> bool {
        self.findings.error
    }
}

//! Reported usage, from responses and streams.
//!
//! ```text
//! bytes -> framing (none, sse, aws) -> json tokens -> document, by place -> findings
//! ```
//!
//! Every stage can stop at any byte and holds a fixed amount, so a stream of any length, split
//! anywhere, gives the same answer.

mod aws;
mod document;
mod figures;
mod json;
mod keys;
mod place;
mod sse;

use crate::count::text::fast::{Table, UNIT};
use document::Document;
use figures::Figures;
pub use figures::Usage;
pub use keys::has_keys;

/// Generated text is counted in blocks of this size, since a delta is too short to count well.
/// Most replies report their usage within one block, and so are never counted at all.
const BLOCK: usize = 32 << 10;

/// Reads one response, whatever its API and framing.
#[derive(Default)]
pub struct Scanner {
    framing: Option<Framing>,
    findings: Findings,
}

enum Framing {
    Json(Document),
    Sse(sse::Events),
    Aws(Box<aws::Frames>),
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
        if self.framing.is_none() {
            let blank = |b: &&u8| b.is_ascii_whitespace() || "\u{FEFF}".as_bytes().contains(b);
            bytes = &bytes[bytes.iter().take_while(blank).count()..];
            self.framing = bytes.first().map(|first| match first {
                b'{' | b'[' => Framing::Json(Document::default()),
                // The top byte of a frame's length, which is at most 24 MiB.
                0 | 1 => Framing::Aws(Box::default()),
                _ => Framing::Sse(sse::Events::default()),
            });
        }
        match &mut self.framing {
            Some(Framing::Json(document)) => document.feed(bytes, &mut self.findings),
            Some(Framing::Sse(events)) => events.feed(bytes, &mut self.findings),
            Some(Framing::Aws(frames)) => frames.feed(bytes, &mut self.findings),
            None => {}
        }
    }

    /// Reads one whole event or response, as JSON.
    pub fn feed_event(&mut self, json: &[u8]) {
        Document::default().feed(json, &mut self.findings);
    }

    /// The latest figures reported, if any were.
    pub fn usage(&self) -> Option<Usage> {
        self.findings.figures.usage()
    }

    /// An estimate of all the output so far, unless the reported usage already covers it.
    pub fn unbilled_output(&self) -> Option<u64> {
        let found = &self.findings;
        found.unbilled.then(|| found.whole_cost().div_ceil(UNIT))
    }

    /// Whether the provider ran tools itself, so that its figures add up several model calls.
    pub fn server_loop(&self) -> bool {
        self.findings.server_loop
    }

    /// Whether the model began its answer, which a proxy's error page or a keep-alive does not show.
    pub fn started(&self) -> bool {
        self.findings.started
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

#[derive(Default)]
struct Findings {
    figures: Figures,
    table: Option<Table>,
    /// Generated text that is not in `cost` yet.
    text: Vec<u8>,
    cost: u64,
    /// Whether output has begun, or text was generated, since output was last reported.
    unbilled: bool,
    server_loop: bool,
    started: bool,
    background: bool,
    error: bool,
}

impl Findings {
    fn whole_cost(&self) -> u64 {
        let table = self.table.unwrap_or(Table::Generic);
        self.cost.saturating_add(table.cost(&self.text))
    }

    fn generated(&mut self, mut text: &[u8]) {
        while !text.is_empty() {
            self.unbilled = true;
            if self.text.len() == BLOCK {
                self.cost = self.whole_cost();
                self.text.clear();
            }
            let (head, tail) = text.split_at(text.len().min(BLOCK - self.text.len()));
            self.text.extend_from_slice(head);
            text = tail;
        }
    }
}

//! The top-level keys of a body, which tell a call to a model from an application's own JSON.

use super::lexer::{Lexer, Visitor};

/// Longer than any key of interest.
const MAX_KEY: usize = 64;

/// For each of `wanted`, whether the object that `body` starts with has that key.
///
/// The body need not be valid, so a fault that some parser would forgive hides no key.
pub fn has_keys(body: &[u8], wanted: &[String]) -> Vec<bool> {
    let mut search = Search {
        wanted,
        found: vec![false; wanted.len()],
        depth: 0,
        key: None,
    };
    let text = body.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(body);
    if text.trim_ascii_start().starts_with(b"{") {
        Lexer::default().feed(text, &mut search);
    }
    search.found
}

struct Search<'a> {
    wanted: &'a [String],
    found: Vec<bool>,
    depth: usize,
    /// The start of the current token, if that is a top-level key.
    key: Option<Vec<u8>>,
}

impl Visitor for Search<'_> {
    fn open(&mut self, _object: bool) {
        self.depth += 1;
        self.comma();
    }

    fn close(&mut self) {
        self.depth = self.depth.saturating_sub(1);
    }

    fn comma(&mut self) {
        self.key = (self.depth == 1).then(Vec::new);
    }

    fn piece(&mut self, bytes: &[u8], _quoted: bool) {
        if let Some(key) = &mut self.key {
            key.extend(bytes.iter().take(MAX_KEY - key.len()));
        }
    }

    fn end(&mut self, _quoted: bool) {
        if let Some(key) = self.key.take() {
            for (found, wanted) in self.found.iter_mut().zip(self.wanted) {
                *found |= key == wanted.as_bytes();
            }
        }
    }
}

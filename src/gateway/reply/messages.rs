//! The messages and codes in an error's body, without the prompt or the reply that it may quote.

use std::mem::take;

use super::lexer::{Lexer, Visitor};

/// The most text kept of one message, and of all together. Providers give the cause first.
const MAX_MESSAGE: usize = 8 << 10;
const MAX_TOTAL: usize = 64 << 10;
/// Deeper than any error's message.
const MAX_DEPTH: usize = 16;

/// The keys of an error's messages and codes, and of objects that hold them.
pub const MESSAGE_KEYS: &[&str] = &[
    "error", "errors", "message", "msg", "detail", "details", "code", "type", "raw",
];
/// The keys of other objects that may hold them.
pub const OUTER_KEYS: &[&str] = &["innererror", "metadata", "response", "body"];

/// The messages, in lower case, of a body in JSON or server-sent events. Any other text is one
/// message.
pub fn error_messages(body: &[u8]) -> Vec<Vec<u8>> {
    let body = body.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(body);
    let body = body.trim_ascii_start();
    let starts = |starts: &[&[u8]]| starts.iter().any(|start| body.starts_with(start));
    let is_list_of_objects = starts(&[b"["]) && body[1..].trim_ascii_start().starts_with(b"{");
    let mut search = Search::default();
    if starts(&[b"{"]) || is_list_of_objects {
        Lexer::default().feed(body, &mut search);
    } else if starts(&[b"data:", b"event:", b"id:", b":"]) {
        let lines = body.split(|byte| b"\r\n".contains(byte));
        for data in lines.filter_map(|line| line.strip_prefix(b"data:")) {
            Lexer::default().feed(data, &mut search);
        }
    }
    if search.is_json {
        search.messages
    } else {
        vec![body[..body.len().min(MAX_TOTAL)].to_ascii_lowercase()]
    }
}

#[derive(Default)]
struct Search {
    messages: Vec<Vec<u8>>,
    total: usize,
    /// Whether a key was in double quotes. If none was, the text may be a dict that Python printed.
    is_json: bool,
    /// For each container on the way to an error's message, whether it is an object.
    open: Vec<bool>,
    /// Containers entered below those.
    skipped: usize,
    /// The key of the current value; `None` when a key comes next.
    key: Option<Vec<u8>>,
    token: Vec<u8>,
}

impl Search {
    fn is_under(&self, keys: &[&str]) -> bool {
        let key = self.key.as_deref().unwrap_or_default();
        self.open.last() != Some(&true) || keys.iter().any(|each| each.as_bytes() == key)
    }

    fn keep(&mut self, message: Vec<u8>) {
        // The events of a stream each have a `type`, and must not crowd out the error at its end.
        if self.total < MAX_TOTAL && !self.messages.contains(&message) {
            self.total += message.len().max(256);
            self.messages.push(message);
        }
    }
}

impl Visitor for Search {
    fn open(&mut self, object: bool) {
        let wanted = self.is_under(MESSAGE_KEYS) || self.is_under(OUTER_KEYS);
        if self.skipped == 0 && self.open.len() < MAX_DEPTH && wanted {
            self.open.push(object);
            self.key = None;
        } else {
            self.skipped += 1;
        }
    }

    fn close(&mut self) {
        if self.skipped > 0 {
            self.skipped -= 1;
        } else {
            self.open.pop();
        }
    }

    fn comma(&mut self) {
        self.key = None;
    }

    fn piece(&mut self, bytes: &[u8], _quoted: bool) {
        if self.skipped == 0 {
            let kept = bytes.iter().take(MAX_MESSAGE - self.token.len());
            self.token.extend(kept.map(u8::to_ascii_lowercase));
        }
    }

    fn end(&mut self, quoted: bool) {
        let token = take(&mut self.token);
        match self.key.as_deref() {
            _ if self.skipped > 0 => {}
            None if self.open.last() == Some(&true) => {
                self.is_json |= quoted;
                self.key = Some(token);
            }
            // llama.cpp gives its figures as fields.
            Some(key @ (b"n_ctx" | b"n_prompt_tokens")) => self.keep([key, b" ", &token].concat()),
            _ if quoted && self.is_under(MESSAGE_KEYS) => self.keep(token),
            _ => {}
        }
    }
}

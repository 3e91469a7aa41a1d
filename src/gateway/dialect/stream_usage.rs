//! Asking for a Chat stream's usage on behalf of a client that did not, and hiding the answer.

use std::sync::LazyLock;

use memchr::memmem::{self, Finder};
use memchr::{memchr2, memrchr};

use super::body::member;
use crate::input::{Json, Kind, Value};

const OPTION: &str = "stream_options";
/// The event with the usage is shorter than this, so a longer event is passed on as it comes.
const LONGEST_EVENT: usize = 16 << 10;

static USAGE_KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\"usage\""));

/// A valid request's JSON with `stream_options.include_usage` set. Its other bytes stay as they are.
pub fn with_usage_option(body: &[u8]) -> Vec<u8> {
    // Nearly always the option is absent, and a large body is then not parsed.
    let in_place = memmem::find(body, OPTION.as_bytes()).and_then(|_| set_in_place(body));
    in_place.unwrap_or_else(|| {
        // If a key is repeated, servers take the last.
        let end = memrchr(b'}', body).unwrap_or(body.len());
        let option = br#","stream_options":{"include_usage":true}"#;
        [&body[..end], option, &body[end..]].concat()
    })
}

/// `None` if the body has no `stream_options`, or if its key has escapes or its value is invalid.
fn set_in_place(body: &[u8]) -> Option<Vec<u8>> {
    let json = Json::parse(body).ok()?;
    let tree = json.tree();
    let last = |object: Value<'_>, name: &str| {
        let named = |member: &Value| member.keyword() == name.as_bytes();
        let found = object.members().filter(named).last()?;
        Some((found.position(), value_offset(body, found)))
    };
    let (position, offset) = last(tree.root(), OPTION)?;
    let (options, start) = (tree.root().at(position), offset?);
    let splice = |at: usize, old: &str, new: &str| {
        Some([&body[..at], new.as_bytes(), &body[at + old.len()..]].concat())
    };
    match options.kind() {
        Kind::Null => splice(start, "null", r#"{"include_usage":true}"#),
        Kind::Object => match last(options, "include_usage") {
            Some((position, offset)) => match options.at(position).kind() {
                Kind::False => splice(offset?, "false", "true"),
                Kind::Null => splice(offset?, "null", "true"),
                _ => None,
            },
            None if options.members().next().is_none() => {
                splice(start, "{", r#"{"include_usage":true"#)
            }
            None => splice(start, "{", r#"{"include_usage":true,"#),
        },
        _ => None,
    }
}

/// Where a member's value begins in the `body` that it was parsed from.
fn value_offset(body: &[u8], member: Value) -> Option<usize> {
    let key = member.keyword();
    // A key that was spelt with escapes lies in a buffer of the parser's.
    let after_key = body.element_offset(key.last()?)? + 2;
    let between = |byte: &&u8| byte.is_ascii_whitespace() || **byte == b':';
    Some(after_key + body[after_key..].iter().take_while(between).count())
}

/// Whether an error says that the host does not take the option.
pub fn rejects_usage_option(status: u16, error: &[u8]) -> bool {
    let mentions = |word: &str| memmem::find(error, word.as_bytes()).is_some();
    matches!(status, 400 | 422) && (mentions(OPTION) || mentions("include_usage"))
}

/// Whether a host that rejects the option for this body would reject it for any. Otherwise one odd
/// request could switch off the metering of everybody's streams.
pub fn is_ordinary_stream(body: &[u8]) -> bool {
    Json::parse(body).is_ok_and(|json| {
        let tree = json.tree();
        let body = tree.root();
        // Azure rejects the option only beside `data_sources`.
        let is_odd = |name| member(body, name).is_some();
        body.get(b"stream").is_true() && !is_odd(OPTION) && !is_odd("data_sources")
    })
}

/// Passes a stream of server-sent events on, less the event that only reports the usage.
#[derive(Default)]
pub struct UsageFilter {
    /// The start of an event whose end has not come.
    kept: Vec<u8>,
    /// Where in a line or an event the last chunk ended.
    place: Place,
    /// The current event is too long to be the usage, and its start has been passed on.
    passing: bool,
    /// The last event was hidden, so an LF that completes its CRLF is hidden too.
    hid_last: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    LineStart,
    InLine,
    /// Just past the CR that ends a line.
    AfterLineCr,
    /// Just past the CR that ends an event.
    AfterEventCr,
}

impl UsageFilter {
    /// What the client gets for `chunk`; `None` if that is the chunk itself.
    pub fn feed(&mut self, chunk: &[u8]) -> Option<Vec<u8>> {
        let between_events = self.kept.is_empty() && self.place == Place::LineStart;
        if between_events && chunk.ends_with(b"\n\n") && !may_have_usage(chunk) {
            self.passing = false;
            return None;
        }
        let mut passed = Vec::with_capacity(self.kept.len() + chunk.len());
        let mut rest = chunk;
        while let Some(&byte) = rest.first() {
            let used = memchr2(b'\r', b'\n', rest).unwrap_or(rest.len()).max(1);
            let (bytes, before) = (&rest[..used], self.place);
            rest = &rest[used..];
            if (before, byte) == (Place::AfterEventCr, b'\n') {
                self.place = Place::LineStart;
                passed.extend(Some(b'\n').filter(|_| !self.hid_last));
                continue;
            }
            self.kept.extend_from_slice(bytes);
            let ends_event;
            (self.place, ends_event) = match (before, byte) {
                (Place::InLine | Place::AfterLineCr, b'\n') => (Place::LineStart, false),
                (Place::InLine, b'\r') => (Place::AfterLineCr, false),
                (_, b'\n') => (Place::LineStart, true),
                (_, b'\r') => (Place::AfterEventCr, true),
                _ => (Place::InLine, false),
            };
            self.passing |= self.kept.len() > LONGEST_EVENT;
            if ends_event {
                passed.extend(self.finish());
            } else if self.passing {
                passed.append(&mut self.kept);
            }
        }
        Some(passed)
    }

    /// What is left of the current event, unless that is the one to hide.
    pub fn finish(&mut self) -> Vec<u8> {
        let mut event = std::mem::take(&mut self.kept);
        self.hid_last = !std::mem::take(&mut self.passing) && is_only_usage(&event);
        if self.hid_last {
            event.clear();
        }
        event
    }
}

/// False for the `"usage":null` that every other event has once the usage is asked for.
fn may_have_usage(bytes: &[u8]) -> bool {
    USAGE_KEY.find_iter(bytes).any(|at| {
        let rest = &bytes[at + USAGE_KEY.needle().len()..];
        !(rest.starts_with(b":null") || rest.starts_with(b": null"))
    })
}

fn is_only_usage(event: &[u8]) -> bool {
    if !may_have_usage(event) {
        return false;
    }
    let lines = event.split(|byte| matches!(byte, b'\r' | b'\n'));
    let data: Vec<_> = lines
        .filter_map(|line| line.strip_prefix(b"data:"))
        .collect();
    let data = data.join(&b'\n');
    let Ok(json) = Json::parse(&data) else {
        return false;
    };
    let tree = json.tree();
    let chunk = tree.root();
    let Some(usage) = member(chunk, "usage").filter(|usage| usage.kind() == Kind::Object) else {
        return false;
    };
    // A host that reports a cost, as OpenRouter does, sends this event unasked, and clients read it.
    let sent_unasked = member(usage, "cost").is_some();
    // Some servers give the added chunk a choice with an empty delta.
    let says_something = |choice: Value| {
        let has = |name| member(choice, name).is_some_and(has_content);
        has("finish_reason") || has("text") || has("message") || {
            let delta = member(choice, "delta")
                .into_iter()
                .flat_map(Value::children);
            delta
                .into_iter()
                .any(|it| it.keyword() != b"role" && has_content(it))
        }
    };
    let mut choices = member(chunk, "choices")
        .into_iter()
        .flat_map(Value::children);
    !(sent_unasked || member(chunk, "error").is_some() || choices.any(says_something))
}

fn has_content(value: Value) -> bool {
    match value.kind() {
        Kind::Null => false,
        Kind::Array | Kind::Object => value.children().next().is_some(),
        _ => value.as_text().is_none_or(|text| !text.is_empty()),
    }
}

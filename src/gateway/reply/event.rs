//! Follows the path through a JSON text, and notes what it finds at each [`ResponsePath`].

use std::hash::{DefaultHasher, Hasher};
use std::mem::take;

use super::counts::{Count, RawCounts};
use super::findings::Findings;
use super::lexer::Visitor;
use super::path::{self, Details, Label, ResponsePath as P};
use super::report::{Pass, PassKind};
use crate::shapes::is_server_tool;

/// Deeper than anything of interest; levels below it are only counted.
const MAX_DEPTH: usize = 32;
/// Longer than any key, keyword or number of interest.
const MAX_WORD: usize = 48;
/// Longer than any id or model name.
const MAX_NAME: usize = 1024;

/// How far a reader has come in an event.
#[derive(Default)]
pub struct Position {
    open: Vec<Container>,
    /// Containers entered below the last of `open`, in which keys mean nothing.
    skipped: u64,
    /// Whether the skipped containers are at [`P::Other`], whose text may be output, and not at
    /// [`P::Ignored`].
    skipped_other: bool,
    word: Word,
    /// The current token as it is written, if it is an id or a model's name.
    name: Vec<u8>,
    /// The counts of a usage object that has not closed yet.
    counts: RawCounts,
    /// A pass or an image tool that has not closed yet, whose counts are kept apart from the call's own.
    pass: Option<Box<(Pass, RawCounts)>>,
    /// The current token, if it is a search query.
    query: Option<Box<DefaultHasher>>,
    /// The label and the count of an entry of a list that has not closed yet.
    entry: (Vec<u8>, f64),
}

/// The start of the current token, in lower case and without underscores.
#[derive(Clone, Copy)]
struct Word {
    letters: [u8; MAX_WORD],
    len: usize,
}

impl Default for Word {
    fn default() -> Self {
        let letters = [0; MAX_WORD];
        Word { letters, len: 0 }
    }
}

/// The path of the value under `key`, as it is written, in an object at `parent`.
pub fn member_path(parent: P, key: &[u8]) -> P {
    let mut word = Word::default();
    word.extend(key);
    parent.child(&word.letters[..word.len])
}

impl Word {
    #[inline]
    fn extend(&mut self, bytes: &[u8]) {
        let mut len = self.len;
        for &byte in bytes {
            let Some(slot) = self.letters.get_mut(len) else {
                break;
            };
            *slot = byte.to_ascii_lowercase();
            len += usize::from(byte != b'_');
        }
        self.len = len;
    }
}

struct Container {
    path: P,
    object: bool,
    /// The path of the next value; `None` when a key comes first.
    next: Option<P>,
}

impl Position {
    /// The path of the current token; `None` when it is a key.
    #[inline]
    pub fn path(&self) -> Option<P> {
        match self.open.last() {
            _ if self.skipped > 0 && !self.skipped_other => Some(P::Ignored),
            Some(container) if self.skipped == 0 => container.next,
            _ => Some(P::Other),
        }
    }

    /// The path of the open container; `None` where its keys mean nothing.
    #[inline]
    pub fn container(&self) -> Option<P> {
        let open = self.open.last().filter(|_| self.skipped == 0);
        open.map(|container| container.path)
    }

    /// Whether any open container has this path.
    pub fn is_in(&self, path: P) -> bool {
        self.open.iter().any(|container| container.path == path)
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    /// Whether no event is open.
    pub fn is_between_events(&self) -> bool {
        self.open.is_empty()
    }

    /// Forgets an event that did not end, so that it cannot hide the next.
    pub fn restart(&mut self) {
        self.word.len = 0;
        if !self.open.is_empty() {
            *self = Position::default();
        }
    }

    fn counts(&mut self) -> &mut RawCounts {
        match &mut self.pass {
            Some(pass) => &mut pass.1,
            None => &mut self.counts,
        }
    }
}

pub struct EventReader<'a> {
    pub at: &'a mut Position,
    pub findings: &'a mut Findings,
    /// Where to put any text at [`P::Encoded`].
    pub encoded: Option<&'a mut Vec<u8>>,
}

impl Visitor for EventReader<'_> {
    fn open(&mut self, object: bool) {
        let (at, findings) = (&mut *self.at, &mut *self.findings);
        let path = match at.path() {
            _ if at.open.is_empty() => P::Event,
            Some(path) if at.open.len() < MAX_DEPTH => path,
            _ => P::Other,
        };
        match path {
            P::Other | P::Ignored => {
                at.skipped_other = path == P::Other;
                return at.skipped += 1;
            }
            P::Event => findings.event.is_open = true,
            P::Error => (findings.error, findings.known_shape) = (true, true),
            P::Embedding => findings.known_shape = true,
            P::Choice => {
                findings.started = true;
                findings.known_shape |= !object;
            }
            P::Snapshot => (findings.started, findings.event.has_snapshot) = (true, true),
            P::Output | P::Message | P::Block => findings.started = true,
            P::Pass | P::ImageToolUsage if object => at.pass = Some(Box::default()),
            _ => {}
        }
        let next = (!object).then_some(path);
        at.open.push(Container { path, object, next });
    }

    fn close(&mut self) {
        let (at, event) = (&mut *self.at, &mut self.findings.event);
        if at.skipped > 0 {
            return at.skipped -= 1;
        }
        let Some(closed) = at.open.pop().filter(|closed| closed.object) else {
            return;
        };
        match closed.path {
            P::Usage => event.report.counts.merge(&take(&mut at.counts)),
            P::MetadataUsage => event.metadata.merge(&take(&mut at.counts)),
            // These counts cover the whole call, as Bedrock's headers do when there is no stream.
            P::InvocationMetrics => self.findings.headers.merge(&take(&mut at.counts)),
            P::Details(details) => self.end_entry(details),
            P::Pass => {
                let (pass, counts) = *at.pass.take().unwrap_or_default();
                if let Some(tokens) = counts.tokens() {
                    event.report.add_pass(Pass { tokens, ..pass });
                }
            }
            P::ImageToolUsage => {
                let (_, counts) = *at.pass.take().unwrap_or_default();
                let used = counts.tokens().filter(|tokens| tokens.total() > 0);
                self.findings.ran_server_tool |= used.is_some();
                self.findings.event.report.image_tool = used.map(Box::new);
            }
            P::Event => {
                if !at.counts.is_empty() {
                    event.report.counts.merge(&take(&mut at.counts));
                }
                self.findings.end_event();
            }
            _ => {}
        }
    }

    fn comma(&mut self) {
        if let (0, Some(container)) = (self.at.skipped, self.at.open.last_mut())
            && container.object
        {
            container.next = None;
        }
    }

    #[inline]
    fn piece(&mut self, bytes: &[u8], quoted: bool) {
        match self.at.path() {
            None => self.at.word.extend(bytes),
            Some(P::Ignored | P::Embedding | P::Image) => {}
            Some(path) => self.value_piece(path, bytes, quoted),
        }
    }

    #[inline]
    fn end(&mut self, quoted: bool) {
        match self.at.path() {
            None => self.end_key(),
            Some(P::Ignored) => {}
            Some(path) if quoted && path.is_generated() => {}
            Some(path) => {
                let word = self.at.word;
                self.at.word.len = 0;
                self.end_value(path, &word.letters[..word.len], quoted);
            }
        }
    }

    /// A reply of embeddings is nearly all numbers, and is read three times as fast without them.
    #[inline]
    fn ignores_words(&self) -> bool {
        let is_vector = |open: &Container| open.path == P::Embedding && !open.object;
        match self.at.skipped {
            0 => self.at.open.last().is_some_and(is_vector),
            _ => self.at.path() == Some(P::Ignored),
        }
    }

    fn is_done(&self) -> bool {
        self.at.is_between_events()
    }
}

impl<'a> EventReader<'a> {
    pub fn new(at: &'a mut Position, findings: &'a mut Findings) -> Self {
        EventReader {
            at,
            findings,
            encoded: None,
        }
    }

    fn end_key(&mut self) {
        let at = &mut *self.at;
        let key = &at.word.letters[..take(&mut at.word.len)];
        let Some(container) = at.open.last() else {
            return;
        };
        if container.path == P::Arguments {
            self.findings.generated(key);
        }
        let path = container.path.child(key);
        self.enter_member(path);
    }

    /// Takes the path of the open object's next value.
    #[inline]
    pub fn enter_member(&mut self, path: P) {
        let findings = &mut *self.findings;
        // Most of a stream's events repeat what is already known.
        let path = match path {
            P::Other if findings.known_shape => P::Ignored,
            P::Label(Label::Model) if findings.model.is_some() => P::Ignored,
            P::Label(Label::Id) if findings.id.is_some() => {
                findings.event.has_type_or_id = true;
                P::Ignored
            }
            P::Label(Label::Object) if findings.known_shape => {
                findings.event.has_type_or_id = true;
                P::Ignored
            }
            path => path,
        };
        if let Some(container) = self.at.open.last_mut() {
            container.next = Some(path);
        }
    }

    fn value_piece(&mut self, path: P, bytes: &[u8], quoted: bool) {
        let (at, findings) = (&mut *self.at, &mut *self.findings);
        match path {
            P::Other => findings.other_text(bytes),
            P::Encoded => self.encoded.iter_mut().for_each(|text| text.extend(bytes)),
            _ if quoted && path.is_generated() => findings.generated(bytes),
            P::SearchQuery if quoted && !bytes.is_empty() => {
                at.query.get_or_insert_default().write(bytes);
            }
            P::Error | P::ErrorText if quoted => {
                findings.error_text(bytes);
                at.word.extend(bytes);
            }
            P::Label(Label::Id | Label::Model | Label::PassModel | Label::ImageToolModel)
                if quoted =>
            {
                let room = MAX_NAME - at.name.len();
                at.name.extend_from_slice(&bytes[..bytes.len().min(room)]);
            }
            // A provider has an object at these paths, so a plain value is in some other shape.
            P::Event | P::Inner | P::Message | P::Items | P::Block | P::ReasoningOptions => {
                if quoted && path == P::Message {
                    findings.error_text(bytes);
                }
                findings.other_text(bytes);
                at.word.extend(bytes);
            }
            _ => at.word.extend(bytes),
        }
    }

    fn end_value(&mut self, path: P, word: &[u8], quoted: bool) {
        let (at, findings) = (&mut *self.at, &mut *self.findings);
        let number = || {
            let parsed = str::from_utf8(word).ok().and_then(|word| word.parse().ok());
            parsed.unwrap_or(f64::NAN)
        };
        match path {
            P::Other => findings.other_text(b" "),
            _ if word == b"null" && !quoted => {}
            P::Arguments => findings.generated(word),
            P::Count(count) => {
                at.counts().set(count, number());
                let is_tool = matches!(
                    count,
                    Count::ToolUsePrompt | Count::WebSearches | Count::FileSearches
                );
                findings.ran_server_tool |= is_tool && number() > 0.0;
            }
            P::Addend(count) => at.counts().add(count, number()),
            P::Scaled(count, scale) => at.counts().set(count, (number() * scale.factor()).round()),
            P::Duration => findings.event.duration = number(),
            P::Image => (findings.made_images, findings.known_shape) = (true, true),
            P::Header(count) => findings.headers.set(count, number()),
            P::EntryLabel => at.entry.0 = word.to_vec(),
            P::EntryCount => at.entry.1 = number(),
            P::ServerTools => findings.ran_server_tool |= quoted || number() > 0.0,
            P::SearchQuery => {
                if let Some(query) = at.query.take() {
                    findings.add_query(query.finish());
                }
            }
            P::Label(label) => self.end_label(label, word),
            P::Error if quoted && !word.is_empty() => {
                (findings.error, findings.known_shape) = (true, true);
                findings.error_text(b"\n");
            }
            P::ErrorText if quoted => findings.error_text(b"\n"),
            P::Message if quoted => {
                findings.error = true;
                findings.error_text(b"\n");
            }
            _ => {}
        }
    }

    fn end_label(&mut self, label: Label, word: &[u8]) {
        let findings = &mut *self.findings;
        let event = &mut findings.event;
        let pass = self.at.pass.as_mut().map(|pass| &mut pass.0);
        let name = take(&mut self.at.name);
        let name = (!name.is_empty()).then(|| String::from_utf8_lossy(&name).into_owned());
        match (label, pass) {
            (Label::Id, _) => {
                event.has_type_or_id = true;
                findings.id = name;
            }
            (Label::Model, _) => findings.model = name,
            (Label::EventType, _) => {
                event.has_type_or_id = true;
                event.opens_stream |= word == b"messagestart";
                event.finishes_item |= word == b"response.outputitem.done";
                event.item_edge = path::item_edge(word).or(event.item_edge);
                findings.known_shape |= path::is_provider_type(word);
            }
            (Label::Object, _) => {
                event.has_type_or_id = true;
                findings.known_shape |= path::is_provider_type(word);
            }
            (Label::ChoiceIndex, _) => {
                let index = str::from_utf8(word).ok().and_then(|word| word.parse().ok());
                findings.last_choice = findings.last_choice.max(index.unwrap_or(0));
            }
            (Label::FinishReason, _) => event.finished_choices += u64::from(!word.is_empty()),
            (Label::Done, _) => event.has_done = true,
            (Label::BatchKey, _) => event.has_key = true,
            (Label::BatchLine, _) => findings.batch = true,
            (Label::Task, _) => event.is_transcript |= matches!(word, b"transcribe" | b"translate"),
            (Label::ImageToolModel, _) => findings.image_tool_model = name,
            (Label::BlockType, _) => {
                findings.has_output = true;
                event.searches.web += u64::from(word == b"websearchcall");
                event.searches.file += u64::from(word == b"filesearchcall");
                findings.extra_passes |= word == b"compaction";
                // A call's output is in a response only when the server ran the call.
                findings.ran_server_tool |= is_server_tool(word) || word.ends_with(b"calloutput");
            }
            (Label::ActionType, _) => {
                event.searches.pages += u64::from(matches!(word, b"openpage" | b"findinpage"));
            }
            (Label::PassType, Some(pass)) => {
                pass.kind = match word {
                    b"message" => PassKind::Reply,
                    b"fallbackmessage" => PassKind::Fallback,
                    _ => PassKind::Aside,
                }
            }
            (Label::PassModel, Some(pass)) => pass.model = name,
            (Label::PassType | Label::PassModel, None) => {}
            (Label::ServiceTier, _) => event.report.set_tier(path::service_tier(word)),
            (Label::Speed, _) => event.report.fast |= word == b"fast",
            (Label::InferenceGeo, _) => event.report.us_only |= word == b"us",
            (Label::OwnKey, _) => event.report.own_key |= word == b"true",
            (Label::ReasoningMode, _) => findings.extra_passes |= word == b"pro",
            (Label::Background, _) => findings.background |= word == b"true",
            (Label::Status, _) => findings.cancelled |= word == b"cancelled",
        }
    }

    fn end_entry(&mut self, details: Details) {
        let (label, number) = take(&mut self.at.entry);
        self.findings.ran_server_tool |= details == Details::ToolUse && number > 0.0;
        if let Some(count) = details.entry(&label) {
            self.at.counts().add(count, number);
        }
    }
}

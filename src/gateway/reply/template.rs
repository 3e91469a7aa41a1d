//! Reads an event without parsing it, when it has the shape of an earlier one.
//!
//! Nearly every event of a stream differs from the one before only in its text, and in values that
//! do not matter here, such as `obfuscation` and `sequence_number`. Gemini's events also carry
//! running totals. So such an event is kept as a template, with a hole for each value that may
//! differ. An event that equals the template outside the holes would lead the parser down the same
//! paths, and only its holes need reading.
//!
//! Feeding a call 500 events takes 108 µs with this and 530 µs without for Chat, 110 and 344 for
//! Responses, and 87 and 245 for Messages. Gemini's take 150 and 500, and Ollama's 57 and 165.

use memchr::memchr2;

use super::counts::{Count, RawCounts};
use super::event::EventReader;
use super::findings::Findings;
use super::lexer::{Lexer, Visitor, is_word};
use super::path::{Label, ResponsePath as P};
use crate::simd;

/// A longer event is parsed each time.
const MAX_BYTES: usize = 4096;
/// The most generated strings in a template. Some hosts send their reasoning twice.
const MAX_TEXTS: usize = 4;
/// The counts that may differ from the template's.
const RUNNING_TOTALS: [Count; 3] = [Count::Output, Count::Thoughts, Count::Total];

#[derive(Default)]
pub struct Template {
    /// The event as it came. Empty when there is no template.
    bytes: Vec<u8>,
    holes: Vec<Hole>,
    /// The counts that the event reports, if any, other than those in its holes.
    counts: Option<Box<RawCounts>>,
    /// The service tier that the event names.
    tier: Option<&'static str>,
}

/// A value that may differ. For a string, the range is what lies between the quotes.
#[derive(Clone, Copy)]
struct Hole {
    start: usize,
    end: usize,
    kind: HoleKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum HoleKind {
    Generated,
    RunningTotal(Count),
    IgnoredString,
    /// A number, `true`, `false` or `null`.
    IgnoredWord,
    /// The spaces, of a random number, that Anthropic puts before an event's last brace.
    Padding,
}

impl Template {
    /// Reads the event at the start of `input` and returns what follows it, if it is whole and has
    /// the template's shape. Otherwise nothing is read.
    #[inline]
    pub fn read<'a>(&self, input: &'a [u8], findings: &mut Findings) -> Option<&'a [u8]> {
        if self.bytes.is_empty() || findings.event.is_open {
            return None;
        }
        let Some(counts) = &self.counts else {
            return self.read_holes(input, findings, |_, _| None);
        };
        let mut counts = RawCounts::clone(counts);
        let rest = self.read_holes(input, findings, |count, digits| {
            let number: u32 = str::from_utf8(digits).ok()?.parse().ok()?;
            counts.set(count, number.into());
            Some(())
        })?;
        findings.repeat_counts(&counts);
        Some(rest)
    }

    /// `take_total` is given each running total, and returns `None` to leave the event unread.
    #[inline]
    fn read_holes<'a>(
        &self,
        input: &'a [u8],
        findings: &mut Findings,
        mut take_total: impl FnMut(Count, &[u8]) -> Option<()>,
    ) -> Option<&'a [u8]> {
        let (mut texts, mut text_count) = ([&input[..0]; MAX_TEXTS], 0);
        // `rest` lines up with the template from `from` on, and equals it up to `equal_to`.
        let (mut rest, mut from) = (input, 0);
        let mut equal_to = common_prefix(&self.bytes, rest);
        for hole in &self.holes {
            let differs = equal_to <= hole.end;
            if !differs && !matches!(hole.kind, HoleKind::Generated | HoleKind::RunningTotal(_)) {
                continue;
            }
            if equal_to < hole.start {
                return None;
            }
            let value = &rest[hole.start - from..];
            let mut len = hole.end - hole.start;
            if differs {
                len = match hole.kind {
                    HoleKind::IgnoredWord | HoleKind::RunningTotal(_) => {
                        value.iter().position(|&byte| !is_word(byte))?
                    }
                    HoleKind::Padding => value.iter().position(|&byte| byte != b' ')?,
                    HoleKind::Generated | HoleKind::IgnoredString => string_len(value)?,
                };
                (rest, from) = (&value[len..], hole.end);
                equal_to = from + common_prefix(&self.bytes[from..], rest);
            }
            if hole.kind == HoleKind::Generated {
                texts[text_count] = &value[..len];
                text_count += 1;
            } else if let HoleKind::RunningTotal(count) = hole.kind {
                take_total(count, &value[..len])?;
            }
        }
        if equal_to < self.bytes.len() {
            return None;
        }
        for &text in &texts[..text_count] {
            if text.contains(&b'\\') {
                Lexer::in_string().feed(text, &mut GeneratedText(findings));
            } else {
                findings.generated(text);
            }
        }
        findings.repeat_tier(self.tier);
        Some(&rest[equal_to - from..])
    }
}

/// How many bytes the two have in common at their start.
#[inline(always)]
fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let mut len = 0;
    for (a, b) in a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0) {
        if a != b {
            let difference = u128::from_le_bytes(*a) ^ u128::from_le_bytes(*b);
            return len + difference.trailing_zeros() as usize / 8;
        }
        len += 16;
    }
    let tail = a[len..].iter().zip(&b[len..]);
    len + tail.take_while(|(a, b)| a == b).count()
}

/// The bytes before the quote that ends a string, given from just inside its opening quote.
#[inline]
fn string_len(bytes: &[u8]) -> Option<usize> {
    if let Some(len) = simd::short_string(bytes) {
        return Some(len);
    }
    let mut len = 0;
    loop {
        len += memchr2(b'"', b'\\', bytes.get(len..)?)?;
        if bytes[len] == b'"' {
            return Some(len);
        }
        len += 2;
    }
}

/// Takes the unescaped pieces of one generated string.
struct GeneratedText<'a>(&'a mut Findings);

impl Visitor for GeneratedText<'_> {
    fn open(&mut self, _object: bool) {}
    fn close(&mut self) {}
    fn comma(&mut self) {}
    fn piece(&mut self, bytes: &[u8], _quoted: bool) {
        self.0.generated(bytes);
    }
    fn end(&mut self, _quoted: bool) {}
}

/// Watches one event being parsed, to find its holes and whether it can be a template.
pub struct Recorder<'a> {
    reader: EventReader<'a>,
    input: &'a [u8],
    /// The range of the current token in `input`.
    token: (usize, usize),
    holes: Vec<Hole>,
    /// Whether reading the event again would add its text and its counts, and change nothing else.
    repeatable: bool,
    counts: Option<Box<RawCounts>>,
    tier: Option<&'static str>,
}

impl<'a> Recorder<'a> {
    /// Until the shape is known, text at any path may be output, and so no value can be ignored.
    pub fn may_record(input: &[u8], findings: &Findings) -> bool {
        findings.known_shape && input.starts_with(b"{") && !findings.event.is_open
    }

    pub fn new(reader: EventReader<'a>, input: &'a [u8]) -> Self {
        Recorder {
            reader,
            input,
            token: (0, 0),
            holes: Vec::new(),
            repeatable: true,
            counts: None,
            tier: None,
        }
    }

    /// Makes `event`, which is what was just parsed, the template, if it can be one.
    pub fn save(self, event: &[u8], template: &mut Template) {
        let is_text = |hole: &&Hole| hole.kind == HoleKind::Generated;
        let texts = self.holes.iter().filter(is_text).count();
        // An event with no text, such as a ping, must not displace the template of the deltas.
        if self.repeatable
            && self.is_done()
            && event.len() <= MAX_BYTES
            && (1..=MAX_TEXTS).contains(&texts)
        {
            template.bytes.clear();
            template.bytes.extend_from_slice(event);
            template.holes = self.holes;
            let end = event.len() - 1;
            let spaces = event[..end].iter().rev().take_while(|&&byte| byte == b' ');
            template.holes.push(Hole {
                start: end - spaces.count(),
                end,
                kind: HoleKind::Padding,
            });
            (template.counts, template.tier) = (self.counts, self.tier);
        }
    }

    fn note_value(&mut self, path: P, quoted: bool) {
        let (start, end) = self.token;
        let kind = match path {
            P::Ignored | P::Other if quoted => HoleKind::IgnoredString,
            P::Ignored | P::Other => HoleKind::IgnoredWord,
            _ if quoted && path.is_generated() => HoleKind::Generated,
            P::Count(count) if RUNNING_TOTALS.contains(&count) => {
                self.repeatable &= !quoted && self.reader.at.container() == Some(P::Usage);
                HoleKind::RunningTotal(count)
            }
            // These values get no hole, so an event must repeat them exactly. Each either goes to
            // the event's own findings, which `close` looks at, or changes nothing the second time.
            P::Count(_) | P::EntryLabel | P::EntryCount if self.reader.at.is_in(P::Usage) => return,
            P::Label(
                Label::EventType
                | Label::Object
                | Label::BlockType
                | Label::ChoiceIndex
                | Label::FinishReason
                | Label::Done
                | Label::ServiceTier
                | Label::Id
                | Label::Model,
            ) => return,
            _ => {
                let is_null = !quoted && &self.input[start..end] == b"null";
                self.repeatable &= is_null && path != P::Encoded;
                return;
            }
        };
        self.holes.push(Hole { start, end, kind });
    }
}

impl Visitor for Recorder<'_> {
    fn open(&mut self, object: bool) {
        self.reader.open(object);
        self.repeatable &= match self.reader.at.container() {
            None | Some(P::Event | P::Inner | P::Choice | P::Output | P::Block) => true,
            Some(P::Message | P::MessageContent) => true,
            Some(P::Usage) => object,
            Some(P::Details(_)) => self.reader.at.is_in(P::Usage),
            _ => false,
        };
    }

    fn close(&mut self) {
        if self.reader.at.container() == Some(P::Event) {
            let event = &self.reader.findings.event;
            self.repeatable &= event.is_repeatable();
            if self.repeatable && !event.report.counts.is_empty() {
                let counts = self.counts.insert(Box::new(event.report.counts.clone()));
                RUNNING_TOTALS.into_iter().for_each(|it| counts.remove(it));
            }
            self.tier = event.report.service_tier;
        }
        self.reader.close();
    }

    fn comma(&mut self) {
        self.reader.comma();
    }

    fn piece(&mut self, bytes: &[u8], quoted: bool) {
        self.reader.piece(bytes, quoted);
    }

    fn end(&mut self, quoted: bool) {
        self.repeatable &= self.token.1 <= MAX_BYTES;
        if let Some(path) = self.reader.at.path()
            && self.repeatable
        {
            self.note_value(path, quoted);
        }
        self.reader.end(quoted);
    }

    fn mark(&mut self, left: usize) {
        self.token = (self.token.1, self.input.len() - left);
    }

    fn is_done(&self) -> bool {
        self.reader.is_done()
    }
}

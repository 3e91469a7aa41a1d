//! Follows the path through a JSON text, and notes what it finds at each [`Place`].

use std::mem::take;

use super::Findings;
use super::figures::Figures;
use super::json::{Lexer, Visitor};
use super::place::{Place, is_server_tool};

/// Deeper than anything of interest; levels below it are only counted.
const MAX_DEPTH: usize = 32;
/// Longer than any key, type or number of interest.
const MAX_WORD: usize = 32;

/// One JSON text, or several in a row.
#[derive(Default)]
pub struct Document {
    lexer: Lexer,
    position: Position,
}

impl Document {
    pub fn feed(&mut self, bytes: &[u8], findings: &mut Findings) {
        self.feed_wrapper(bytes, findings, None);
    }

    /// As `feed`, adding any text at [`Place::Encoded`] to `encoded`.
    pub fn feed_wrapper(
        &mut self,
        bytes: &[u8],
        findings: &mut Findings,
        encoded: Option<&mut Vec<u8>>,
    ) {
        let at = &mut self.position;
        self.lexer.feed(
            bytes,
            &mut Walk {
                at,
                findings,
                encoded,
            },
        );
    }
}

#[derive(Default)]
struct Position {
    open: Vec<Container>,
    /// Containers entered below the last of `open`, with nothing of interest inside.
    skipped: u64,
    /// The start of the current token, in lower case and without underscores.
    word: [u8; MAX_WORD],
    word_len: usize,
    /// The figures of a usage object that has not closed yet.
    pending: Figures,
    /// Whether the current event has reported its output.
    billed: bool,
    /// Whether it opens a Messages stream, whose output figure is only a placeholder.
    opening: bool,
}

struct Container {
    place: Place,
    object: bool,
    /// The place of the next value; `None` when a key comes first.
    next: Option<Place>,
}

impl Position {
    /// The place of the current token; `None` when it is a key.
    fn place(&self) -> Option<Place> {
        match self.open.last() {
            Some(container) if self.skipped == 0 => container.next,
            _ => Some(Place::Elsewhere),
        }
    }

    fn extend_word(&mut self, bytes: &[u8]) {
        let letters = bytes.iter().filter(|&&b| b != b'_');
        for (slot, byte) in self.word[self.word_len..].iter_mut().zip(letters) {
            *slot = byte.to_ascii_lowercase();
            self.word_len += 1;
        }
    }
}

struct Walk<'a> {
    at: &'a mut Position,
    findings: &'a mut Findings,
    encoded: Option<&'a mut Vec<u8>>,
}

impl Visitor for Walk<'_> {
    fn open(&mut self, object: bool) {
        let at = &mut *self.at;
        let place = match at.place() {
            _ if at.open.is_empty() => Place::Event,
            Some(place) if at.open.len() < MAX_DEPTH => place,
            _ => Place::Elsewhere,
        };
        self.findings.error |= place == Place::Error;
        self.findings.started |= matches!(place, Place::Output | Place::Snapshot | Place::Block);
        if place == Place::Elsewhere {
            at.skipped += 1;
        } else {
            let next = (!object).then_some(place);
            at.open.push(Container {
                place,
                object,
                next,
            });
        }
    }

    fn close(&mut self) {
        let at = &mut *self.at;
        if at.skipped > 0 {
            return at.skipped -= 1;
        }
        let closed = at.open.pop().map(|container| container.place);
        if let Some(Place::Usage | Place::Event) = closed {
            at.billed |= at.pending.has_output();
            self.findings.figures.update(&take(&mut at.pending));
        }
        if closed == Some(Place::Event) {
            let (billed, opening) = (take(&mut at.billed), take(&mut at.opening));
            // An event's usage covers its own text, whichever of the two comes first.
            self.findings.unbilled = opening || (self.findings.unbilled && !billed);
        }
    }

    fn comma(&mut self) {
        if let (0, Some(container)) = (self.at.skipped, self.at.open.last_mut())
            && container.object
        {
            container.next = None;
        }
    }

    fn piece(&mut self, bytes: &[u8], quoted: bool) {
        let at = &mut *self.at;
        match at.place() {
            Some(Place::Elsewhere) => {}
            Some(Place::Encoded) => self.encoded.iter_mut().for_each(|text| text.extend(bytes)),
            Some(Place::Output | Place::Arguments) if quoted => self.findings.generated(bytes),
            _ => at.extend_word(bytes),
        }
    }

    fn end(&mut self, quoted: bool) {
        let (at, findings) = (&mut *self.at, &mut *self.findings);
        let place = at.place();
        let word = &at.word[..take(&mut at.word_len)];
        let number = || str::from_utf8(word).ok()?.parse::<f64>().ok();
        match (place, at.open.last_mut()) {
            (None, Some(container)) => {
                if container.place == Place::Arguments {
                    findings.generated(word);
                }
                container.next = Some(container.place.child(word));
            }
            (Some(Place::Arguments), _) if word != b"null" => findings.generated(word),
            (Some(Place::Figure(field)), _) => {
                if let Some(number) = number() {
                    at.pending.set(field, number);
                }
            }
            (Some(Place::ServerTools), _) => {
                findings.server_loop |= quoted || number().is_some_and(|uses| uses > 0.0);
            }
            (Some(Place::EventType), _) => at.opening = word == b"messagestart",
            (Some(Place::Background), _) => findings.background |= word == b"true",
            (Some(Place::BlockType), _) => findings.server_loop |= is_server_tool(word),
            // Bedrock's errors are a bare `message`.
            (Some(Place::Error | Place::Snapshot), _) => findings.error |= quoted,
            _ => {}
        }
    }
}

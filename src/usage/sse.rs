//! Server-sent events: passes on what the `data` lines hold.

use memchr::memchr2;

use super::Findings;
use super::document::Document;

const DATA: &[u8] = b"data:";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Line {
    #[default]
    Start,
    /// Just past a CR, where an LF ends no further line.
    AfterCr,
    /// This many bytes of `data:` have been seen. It is sought all along the line, so that a stream
    /// still reads when `iter_lines()` has stripped its line ends.
    Field(usize),
    Data,
    Comment,
}

#[derive(Default)]
pub struct Events {
    line: Line,
    data: Document,
}

impl Events {
    pub fn feed(&mut self, mut bytes: &[u8], findings: &mut Findings) {
        while let Some(&byte) = bytes.first() {
            let mut used = 1;
            self.line = match (self.line, byte) {
                (Line::AfterCr, b'\n') => Line::Start,
                (line, b'\r' | b'\n') => {
                    if matches!(line, Line::Start | Line::AfterCr) {
                        self.data = Document::default();
                    }
                    if byte == b'\r' {
                        Line::AfterCr
                    } else {
                        Line::Start
                    }
                }
                (line @ (Line::Data | Line::Comment), _) => {
                    used = memchr2(b'\r', b'\n', bytes).unwrap_or(bytes.len());
                    if line == Line::Data {
                        self.data.feed(&bytes[..used], findings);
                    }
                    line
                }
                (Line::Start | Line::AfterCr, b':') => Line::Comment,
                (Line::Field(seen), b':') if seen + 1 == DATA.len() => Line::Data,
                (Line::Field(seen), _) if byte == DATA[seen] => Line::Field(seen + 1),
                _ => Line::Field(usize::from(byte == DATA[0])),
            };
            bytes = &bytes[used..];
        }
    }
}

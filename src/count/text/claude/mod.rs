//! Claude's token counts, by the rules and vocabularies that the `ctok` package recovered from
//! Anthropic's counting endpoint. Anthropic publishes no tokenizer, and may change it.
//!
//! It is not byte-pair merging. Text is normalised ([`normalize`]), then cut into runs of one kind
//! of character ([`class`]). Markers are written for the edges of words and for capitals
//! ([`runs`], [`case`]). The count is the fewest pieces of the vocabulary that spell the result
//! ([`pieces`]).
//!
//! No piece reaches into a word from outside it, so each word is counted alone. Most of a text is a
//! few thousand words, and finding a recent word's count is far quicker than spelling it again.

mod case;
mod class;
mod normalize;
mod pieces;
mod runs;
mod trie;

use std::sync::OnceLock;

use crate::once;
use crate::scratch::Scratch;
use pieces::Pieces;

/// A way of counting, named after the first Claude model that used it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Version {
    /// Straightens curly quotes, and has a marker for words in capitals.
    V3,
    /// A vocabulary a third the size.
    V4_7,
    /// The same vocabulary, but a message's text no longer follows a space.
    V4_8,
}

impl Version {
    /// What `text` adds to an empty message. The message ends in two newlines, so a few more at
    /// the end of the text are free.
    pub fn count(self, text: &str) -> u64 {
        if text.is_empty() {
            return 0;
        }
        let mut normal = Scratch::take();
        normalize::append(text, self == Version::V3, &mut normal);
        let newlines = normal.iter().rev().take_while(|&&b| b == b'\n').count();
        let end = normal.len() - newlines;
        // Claude puts a space before the text. If the text begins with a single space, the two are
        // merged.
        let absorbed = self.follows_space()
            && text.starts_with(' ')
            && normal.get(1).is_none_or(|&next| next != b' ');
        normal.truncate(end);
        normal.extend([0; runs::PADDING]);
        let body = runs::count(self, &normal[usize::from(absorbed)..]);
        body + self.pieces().repeated(b'\n', newlines + 2) - 1
    }

    fn follows_space(self) -> bool {
        self != Version::V4_8
    }

    fn pieces(self) -> &'static Pieces {
        static OLD: OnceLock<Pieces> = OnceLock::new();
        static NEW: OnceLock<Pieces> = OnceLock::new();
        let (cell, file): (_, &[u8]) = match self {
            Version::V3 => (
                &OLD,
                include_bytes!("../../../../data/vocab/claude_old.bin"),
            ),
            Version::V4_7 | Version::V4_8 => (
                &NEW,
                include_bytes!("../../../../data/vocab/claude_new.bin"),
            ),
        };
        once::made(cell, || Pieces::new(file))
    }
}

//! The vocabularies that ship with tokguard, and which counter reads each.

use super::claude::Version;
use super::{checked, exact};
use crate::error::Result;
use crate::input::Text;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Vocabulary {
    O200k,
    Cl100k,
    /// Claude 3 to Opus 4.6.
    Claude3,
    /// Opus 4.7.
    Claude4_7,
    /// Opus 4.8 and later.
    Claude4_8,
}

impl Vocabulary {
    pub(super) fn count(self, text: Text) -> Result<u64> {
        let claude = |version: Version| Ok(version.count(checked(&text.to_utf8())?));
        match self {
            Vocabulary::O200k => openai(exact::Vocabulary::O200k, text),
            Vocabulary::Cl100k => openai(exact::Vocabulary::Cl100k, text),
            Vocabulary::Claude3 => claude(Version::V3),
            Vocabulary::Claude4_7 => claude(Version::V4_7),
            Vocabulary::Claude4_8 => claude(Version::V4_8),
        }
    }

    /// The same count, of a short text, with little memory spent on the vocabulary.
    pub(super) fn count_sample(self, text: &str) -> u64 {
        match self {
            Vocabulary::O200k => exact::Vocabulary::O200k.count_sample(text),
            Vocabulary::Cl100k => exact::Vocabulary::Cl100k.count_sample(text),
            Vocabulary::Claude3 => Version::V3.count(text),
            Vocabulary::Claude4_7 => Version::V4_7.count(text),
            Vocabulary::Claude4_8 => Version::V4_8.count(text),
        }
    }
}

fn openai(vocabulary: exact::Vocabulary, text: Text) -> Result<u64> {
    let mut tokens = 0;
    text.pieces(|piece, last| {
        let piece = checked(piece)?;
        let len = if last {
            piece.len()
        } else {
            exact::safe_cut(piece).unwrap_or(0)
        };
        tokens += vocabulary.count(&piece[..len]);
        Ok(len)
    })?;
    Ok(tokens)
}

//! Tokens in an image, document or clip, from its header.
//!
//! ```text
//! base64 -> payload -> a format's reader -> size, length or pages -> rules -> cost
//! ```

mod audio;
mod content;
mod cost;
mod image;
mod mp4;
mod office;
mod payload;
mod pdf;
mod picture;
pub mod plain;
mod work_limit;
#[rustfmt::skip]
#[path = "../../../data/media.rs"]
pub mod rates;
mod rules;
mod webm;

use std::ops::Range;

pub use audio::RawSound;
pub use rules::{Rules, Tables};

/// What the request says that a file is. Its bytes overrule this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Image,
    Audio,
    Video,
    Document,
}

/// Where a file's bytes are.
#[derive(Clone, Copy, Debug)]
pub enum Data<'a> {
    /// Either alphabet, padded or not, wrapped or not, with no data-URL prefix.
    Base64(&'a [u8]),
    Bytes(&'a [u8]),
    /// A URL or a file id.
    Remote,
}

/// OpenAI's `detail` and Gemini's media resolution.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    #[default]
    Auto,
    Low,
    Medium,
    High,
    /// Also Gemini's ultra high.
    Original,
}

/// The part of a recording to read, in seconds, and the frames to take from each second.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clip {
    pub start: Option<f64>,
    pub end: Option<f64>,
    pub fps: Option<f64>,
}

/// The first and last page to read, counted from one.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct PageRange {
    pub first: Option<u32>,
    pub last: Option<u32>,
}

impl PageRange {
    /// The indices that it picks of so many pages. A range that picks none stands for them all.
    fn within(self, pages: usize) -> Range<usize> {
        let start = self
            .first
            .map_or(0, |first| first.saturating_sub(1) as usize);
        let last = self.last.filter(|&last| last > 0);
        let end = last.map_or(pages, |last| pages.min(last as usize));
        if start < end { start..end } else { 0..pages }
    }
}

/// What the model is shown of each page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Layers {
    /// Whatever it is shown by default.
    #[default]
    Usual,
    Text,
    TextAndPicture,
}

/// What few requests say about a file.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Options {
    /// The tokens to give each picture, page or frame.
    pub tokens_each: Option<u32>,
    pub pages: PageRange,
    pub layers: Layers,
    /// The file is samples with no header.
    pub raw_sound: Option<RawSound>,
    /// The file is in a Converse tool result that has no text.
    pub in_textless_result: bool,
}

/// One file in a request.
#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    pub kind: Kind,
    pub data: Data<'a>,
    pub detail: Detail,
    pub clip: Clip,
    pub options: Options,
}

/// What a file adds to the bill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    pub tokens: u64,
    pub upper: u64,
    /// Why the file could not be measured, when the figures are only an allowance.
    pub unknown: Option<&'static str>,
}

/// The dimensions of a picture or page. Both are positive.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Size {
    width: f64,
    height: f64,
}

impl Size {
    const fn new(width: f64, height: f64) -> Self {
        Self { width, height }
    }
}

/// Text that was taken from a document. Of a long one it is a sample.
#[derive(Debug, PartialEq)]
struct Excerpt {
    text: String,
    /// The whole text's size over this one's.
    scale: f64,
}

/// A sound or video file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Recording {
    seconds: f64,
    sound: bool,
    video: bool,
}

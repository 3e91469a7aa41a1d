//! Tokens in an image, document or clip, from its header.
//!
//! ```text
//! base64 -> payload -> a format's reader -> size, length or pages -> rules -> cost
//! ```

mod audio;
mod budget;
mod cost;
mod image;
mod mp4;
mod office;
mod payload;
mod pdf;
mod picture;
pub mod plain;
#[rustfmt::skip]
#[path = "../../../data/media.rs"]
pub mod rates;
mod rules;
mod webm;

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

/// The part of a video to read, in seconds, and the frames to take from each second.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clip {
    pub start: Option<f64>,
    pub end: Option<f64>,
    pub fps: Option<f64>,
}

/// One file in a request.
#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    pub kind: Kind,
    pub data: Data<'a>,
    pub detail: Detail,
    pub clip: Clip,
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

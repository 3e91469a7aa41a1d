//! Tokens in an image, PDF or clip, from its header.

mod payload;

use payload::Payload;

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

/// How one model on one host bills media.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pixels_per_token: u64,
}

impl Rules {
    pub fn of(_host: Option<&str>, id: &str) -> Self {
        let pixels_per_token = if id.contains("claude") { 784 } else { 1024 };
        Self { pixels_per_token }
    }

    pub fn cost(&self, item: &Item) -> Cost {
        let file = match item.data {
            Data::Base64(text) => Payload::from_base64(text),
            Data::Bytes(bytes) => Payload::Bytes(bytes),
            Data::Remote => Payload::Bytes(&[]),
        };
        let png = file.le::<4>(0) == Some(0x474e_5089);
        let size = file.be::<4>(16).zip(file.be::<4>(20)).filter(|_| png);
        let (width, height) = size.unwrap_or((1024, 1024));
        let tokens = (width * height / self.pixels_per_token).min(1600);
        Cost {
            tokens,
            upper: tokens * 2,
            unknown: size.is_none().then_some("the file could not be measured"),
        }
    }
}

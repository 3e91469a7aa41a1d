//! What a request says about how a file is to be read: which part of it, and how finely.

use super::parts::one_or_many;
use crate::count::media::{Clip, Layers, Options, PageRange, RawSound};
use crate::input::{Field, Number, Value, pick};

/// From Gemini's `videoMetadata` or `audioMetadata`.
pub fn clip(part: Value) -> Clip {
    let [metadata] = pick!(
        part,
        b"videoMetadata" | b"video_metadata" | b"audioMetadata" | b"audio_metadata"
    );
    metadata.value().map_or_else(Clip::default, |metadata| {
        let fields = pick!(
            metadata,
            b"startOffset" | b"start_offset",
            b"endOffset" | b"end_offset",
            b"fps"
        );
        let [start, end, fps] = fields.map(number);
        Clip { start, end, fps }
    })
}

/// `options`, with what a Gemini part's `mediaResolution` and `documentMetadata` set.
pub fn options(part: Value, mut options: Options) -> Options {
    let [resolution, document] = pick!(
        part,
        b"mediaResolution" | b"media_resolution",
        b"documentMetadata" | b"document_metadata"
    );
    if let Some(resolution) = resolution.value() {
        let [tokens] = pick!(resolution, b"numTokens" | b"num_tokens");
        options.tokens_each = positive(tokens);
    }
    if let Some(document) = document.value() {
        let [first, last, layers] = pick!(
            document,
            b"startPage" | b"start_page",
            b"endPage" | b"end_page",
            b"contentLayers" | b"content_layers"
        );
        options.pages = PageRange {
            first: positive(first),
            last: positive(last),
        };
        let has = |layer: &[u8]| {
            let mut given = layers
                .each()
                .flat_map(one_or_many)
                .filter_map(Value::as_text);
            given.any(|name| name.head(16).eq_ignore_ascii_case(layer))
        };
        options.layers = match (has(b"PAGE_TEXT"), has(b"PAGE_IMAGE")) {
            (true, true) => Layers::TextAndPicture,
            (true, false) => Layers::Text,
            (false, _) => Layers::Usual,
        };
    }
    options
}

/// `format`, with the rate and channels that an audio block gives beside its media type.
pub fn raw_sound(block: Value, mut format: RawSound) -> RawSound {
    let [rate, channels] = pick!(block, b"sample_rate", b"channels");
    format.rate = positive(rate).unwrap_or(format.rate);
    format.channels = positive(channels).unwrap_or(format.channels);
    format
}

/// Google's JSON also takes a number in a string, and writes a duration as `"1.5s"`.
fn number(field: Field) -> Option<f64> {
    let value = field.value()?;
    match value.as_number() {
        Some(Number::Int(int)) => Some(int as f64),
        Some(Number::Float(float)) => Some(float),
        _ => str::from_utf8(&value.as_text()?.head(64))
            .ok()?
            .trim_end_matches('s')
            .parse()
            .ok(),
    }
}

fn positive(field: Field) -> Option<u32> {
    number(field)
        .map(|number| number as u32)
        .filter(|&number| number > 0)
}

//! Prices what a file holds by a model's rules, and makes allowance for what cannot be measured.

use std::ops::Add;

use super::content::Content;
use super::payload::Payload;
use super::pdf::{self, Document};
use super::picture::Picture;
use super::rates::{MOST_FPS, OFFICE_WRAPPER};
use super::{Clip, Cost, Data, Detail, Excerpt, Item, Kind, Recording, Rules, Size};
use crate::count::text::{Counter, UNIT, memo};
use crate::error::Result;
use crate::input::Text;

/// No file costs more, so that sums over a request cannot overflow.
const MOST_TOKENS: f64 = u32::MAX as f64;
/// A larger document is mostly pictures, which take longer to hash than to pass over.
const LARGEST_REMEMBERED: usize = 4 << 20;
/// No provider takes a longer recording.
const MOST_SECONDS: f64 = 24.0 * 3600.0;
/// The ratio of `upper` to `tokens` for a document's text, which each provider extracts in its own
/// way.
const PDF_TEXT_MARGIN: f64 = 1.35;
const OFFICE_TEXT_MARGIN: f64 = 2.0;

// What is assumed of a file that cannot be measured. Each pair has the figure for `tokens`, and then
// the one for `upper`.
const USUAL_IMAGE: Size = Size::new(640.0, 480.0);
/// Which of these costs most depends on the formula.
const LARGE_IMAGES: [Size; 4] = [
    Size::new(4096.0, 3072.0),
    Size::new(3072.0, 3072.0),
    Size::new(4096.0, 1536.0),
    Size::new(1540.0, 1540.0),
];
const REMOTE_PAGES: (f64, f64) = (2.0, 30.0);
const REMOTE_SECONDS: (f64, f64) = (30.0, 600.0);
const TEXT_PER_PAGE: (f64, f64) = (500.0, 1000.0);
const BYTES_PER_PAGE: (f64, f64) = (50_000.0, 8_000.0);
const SOUND_BYTES_PER_SECOND: (f64, f64) = (16_000.0, 2_000.0);
const VIDEO_BYTES_PER_SECOND: (f64, f64) = (250_000.0, 20_000.0);

#[derive(Clone, Copy, Default)]
struct Price {
    tokens: f64,
    upper: f64,
}

fn price((tokens, upper): (f64, f64), count: f64) -> Price {
    Price {
        tokens: tokens * count,
        upper: upper * count,
    }
}

impl Add for Price {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            tokens: self.tokens + other.tokens,
            upper: self.upper + other.upper,
        }
    }
}

impl Price {
    fn cost(self, unknown: Option<&'static str>) -> Cost {
        let tokens = self.tokens.min(MOST_TOKENS).round() as u64;
        let upper = self.upper.min(MOST_TOKENS).ceil() as u64;
        Cost {
            tokens,
            upper: upper.max(tokens),
            unknown,
        }
    }
}

impl Rules {
    /// `counter` is the one that counts the rest of the request, so that a text costs the same
    /// inside a document as outside.
    pub fn cost(&self, item: &Item, counter: Counter) -> Result<Cost> {
        let rules = self.with(&item.options);
        match item.data {
            Data::Base64(bytes) | Data::Bytes(bytes)
                if item.kind == Kind::Document && bytes.len() <= LARGEST_REMEMBERED =>
            {
                rules.remembered(item, bytes, counter)
            }
            _ => rules.file(item, counter),
        }
    }

    /// As [`Rules::file`], for a document that the next request may well hold again. Reading a PDF
    /// of 36 pages takes 4 milliseconds, and finding it by its hash takes 0.02.
    fn remembered(&self, item: &Item, bytes: &[u8], counter: Counter) -> Result<Cost> {
        let describe = |description: &mut Vec<u8>| {
            let is_base64 = matches!(item.data, Data::Base64(_));
            let settings = (self, item.detail, item.clip, item.options, is_base64);
            description.extend(memo::hash(bytes).to_le_bytes());
            description.extend(format!("{settings:?}").bytes());
        };
        let mut read = None;
        let [tokens, upper, is_measured] = counter.remember(describe, || {
            let cost = read.insert(self.file(item, counter)?);
            Ok([cost.tokens, cost.upper, cost.unknown.is_none().into()])
        })?;
        match read {
            Some(cost) => Ok(cost),
            // The memo holds only numbers, so the reason for an allowance must be found again.
            None if is_measured == 0 => self.file(item, counter),
            None => Ok(Cost {
                tokens,
                upper,
                unknown: None,
            }),
        }
    }

    fn file(&self, item: &Item, counter: Counter) -> Result<Cost> {
        let Some(file) = Payload::of(item.data) else {
            let reason = "the file is not in the request, so its cost is an allowance";
            return Ok(self.allowance(item, None).cost(Some(reason)));
        };
        Ok(match Content::of(&file, item, self.pages.bills_text) {
            Some(Content::Image(size)) => self.image(size, item.detail).cost(None),
            Some(Content::Recording(recording)) => self.recording(recording, item).cost(None),
            Some(Content::Office(excerpt)) => {
                let text = price((1.0, OFFICE_TEXT_MARGIN), excerpt.tokens(counter)?);
                (price(self.pages.per_file, 1.0) + price(OFFICE_WRAPPER, 1.0) + text).cost(None)
            }
            Some(Content::Pdf(document)) => self.pdf(&document, item, counter)?,
            None => {
                let reason =
                    "the file is damaged or of an unknown format, so its cost is an allowance";
                self.allowance(item, Some(file.len() as f64))
                    .cost(Some(reason))
            }
        })
    }

    fn pdf(&self, document: &Document, item: &Item, counter: Counter) -> Result<Cost> {
        let pages = self.pages(document.pages, document.size, item.detail);
        let (text, unknown) = match &document.text {
            Some(text) => {
                let scans = price(self.pages.per_scan, text.scanned_pages);
                (
                    scans + price((1.0, PDF_TEXT_MARGIN), text.excerpt.tokens(counter)?),
                    None,
                )
            }
            None if document.pages_inferred => {
                let reason = "the PDF needs a password, so its pages and text are an allowance";
                (self.unread_text(document.pages), Some(reason))
            }
            None => {
                let reason = "the PDF's text could not be read, so its cost is an allowance";
                (
                    self.unread_text(document.pages),
                    self.pages.bills_text.then_some(reason),
                )
            }
        };
        Ok(self.as_placed(pages + text, item).cost(unknown))
    }

    /// A PDF's price, given its place in the request. In some places the host does not read it, but
    /// `upper` stays whole in case it does.
    fn as_placed(&self, full: Price, item: &Item) -> Price {
        match self.pages.in_textless_result {
            Some(tokens) if item.options.in_textless_result => Price { tokens, ..full },
            _ => full,
        }
    }

    fn image(&self, size: Size, detail: Detail) -> Price {
        let rule = self.image;
        let by = |formula: Picture| formula.tokens(size, detail) + rule.markers;
        let tokens = by(rule.formula);
        Price {
            tokens,
            upper: rule.otherwise.map_or(0.0, by).max(tokens) * rule.margin,
        }
    }

    /// What a PDF costs apart from its text.
    fn pages(&self, pages: f64, size: Size, detail: Detail) -> Price {
        let rule = self.pages;
        let per_page = rule.per_page.unwrap_or_else(|| {
            let page = match (self.image.formula, detail) {
                (Picture::Fill(_), Detail::Auto) => self.image(size, Detail::Medium),
                (Picture::Fill(_), _) | (_, Detail::Low) => self.image(size, detail),
                // Only a document of one page is cut into squares. It then gets four, whatever its
                // shape.
                _ if pages > 1.0 => self.image(pdf::LETTER, Detail::Medium),
                _ => self.image(pdf::LETTER, detail),
            };
            (page.tokens, page.upper)
        });
        price(rule.per_file, 1.0) + price(per_page, pages)
    }

    /// The allowance for the text of pages that could not be read.
    fn unread_text(&self, pages: f64) -> Price {
        price(
            TEXT_PER_PAGE,
            if self.pages.bills_text { pages } else { 0.0 },
        )
    }

    fn recording(&self, recording: Recording, item: &Item) -> Price {
        let Clip { start, end, fps } = item.clip;
        let given = |value: Option<f64>| value.filter(|value| *value > 0.0);
        let whole = recording.seconds.min(MOST_SECONDS);
        let part = given(end).map_or(whole, |end| end.min(whole)) - given(start).unwrap_or(0.0);
        let seconds = if part > 0.0 { part } else { whole };

        let rule = self.sound;
        // The small term keeps 3.2 / 0.04 from rounding up to 81.
        let heard = (seconds / rule.step - 1e-6).ceil().max(1.0) * rule.step;
        let mut sound = price(rule.per_second, heard) + price((1.0, 2.0), rule.markers);
        if !recording.video {
            return sound;
        }
        // A silent video is sometimes billed for sound all the same.
        if !recording.sound {
            sound.tokens = 0.0;
        }
        let rule = self.video;
        let per_frame = rule.per_frame[match item.detail {
            Detail::Low => 0,
            Detail::Auto | Detail::Medium => 1,
            Detail::High | Detail::Original => 2,
        }];
        let frames =
            (seconds * given(fps).unwrap_or(1.0).min(MOST_FPS)).clamp(1.0, rule.most_frames);
        Price {
            tokens: sound.tokens + frames.round() * per_frame,
            upper: sound.upper + frames.ceil() * per_frame * rule.margin,
        }
    }

    /// The cost of a typical file of the kind and of a large one, going by its `bytes` if known.
    fn allowance(&self, item: &Item, bytes: Option<f64>) -> Price {
        let amounts = |remote, (usual, dense): (f64, f64)| match bytes {
            Some(bytes) => ((bytes / usual).max(1.0), (bytes / dense).max(1.0)),
            None => remote,
        };
        let recording = |per_second, video| {
            let (usual, long) = amounts(REMOTE_SECONDS, per_second);
            // A remote file is at least as long as the end of the clip that the request asks for.
            let end = item.clip.end.filter(|end| *end > 0.0 && bytes.is_none());
            let start = item
                .clip
                .start
                .filter(|_| bytes.is_none())
                .unwrap_or(0.0)
                .max(0.0);
            [usual, long].map(|seconds| {
                let seconds = end.unwrap_or(start + seconds);
                self.recording(
                    Recording {
                        seconds,
                        sound: true,
                        video,
                    },
                    item,
                )
            })
        };
        let [usual, large] = match item.kind {
            Kind::Image => {
                let large = LARGE_IMAGES.map(|size| self.image(size, item.detail).upper);
                let upper = large.into_iter().fold(0.0, f64::max);
                return Price {
                    upper,
                    ..self.image(USUAL_IMAGE, item.detail)
                };
            }
            Kind::Audio => recording(SOUND_BYTES_PER_SECOND, false),
            Kind::Video => recording(VIDEO_BYTES_PER_SECOND, true),
            Kind::Document => {
                let range = item.options.pages;
                // A remote file has at least as many pages as the end of the range that the request
                // asks for.
                let last = range.last.filter(|&last| last > 0 && bytes.is_none());
                let skipped = range
                    .first
                    .filter(|_| bytes.is_none())
                    .map_or(0, |first| first.saturating_sub(1));
                <[f64; 2]>::from(amounts(REMOTE_PAGES, BYTES_PER_PAGE)).map(|pages| {
                    let all = last.map_or(pages.ceil() + f64::from(skipped), f64::from);
                    let pages = range.within(all as usize).len() as f64;
                    let full =
                        self.pages(pages, pdf::LETTER, item.detail) + self.unread_text(pages);
                    self.as_placed(full, item)
                })
            }
        };
        Price {
            tokens: usual.tokens,
            upper: large.upper,
        }
    }
}

impl Excerpt {
    /// The tokens in the whole text.
    fn tokens(&self, counter: Counter) -> Result<f64> {
        let units = counter.units(Text::Utf8(self.text.as_bytes()))?;
        Ok(units as f64 / UNIT as f64 * self.scale)
    }
}

//! One model's rates, and what a usage comes to at them.

use std::fmt;
use std::ops::{Add, Index, IndexMut, Mul};

use crate::gateway::reply::{Tokens, Usage};

/// The decimal places of [`Dollars`], which are enough for any listed rate to be exact.
const PLACES: u32 = 21;
const DOLLAR: u128 = 10_u128.pow(PLACES);
const BILLIONTH: u128 = DOLLAR / 1_000_000_000;

/// An exact amount of money. Its sums and products stop at the largest value, and never wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dollars(u128);

impl Dollars {
    pub const ZERO: Dollars = Dollars(0);

    /// Reads a decimal such as `2.5` or `1E-7`.
    pub fn parse(text: &str) -> Option<Dollars> {
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let fraction = fraction.get(..fraction.len().min(PLACES as usize))?;
        let number: u128 = format!("{whole}{fraction}").parse().ok()?;
        let shift = i64::from(PLACES) + i64::from(exponent.parse::<i32>().ok()?);
        let shift = shift - fraction.len() as i64;
        let scale = 10_u128.saturating_pow(shift.unsigned_abs().min(99) as u32);
        Some(Dollars(match shift {
            0.. => number.saturating_mul(scale),
            _ => number / scale,
        }))
    }

    pub fn from_trillionths(trillionths: u64) -> Dollars {
        Dollars(BILLIONTH / 1000) * trillionths
    }

    pub fn from_billionths(billionths: u64) -> Dollars {
        Dollars(BILLIONTH) * billionths
    }

    /// Rounded up, so that small calls are not free.
    pub fn billionths(self) -> u64 {
        u64::try_from(self.0.div_ceil(BILLIONTH)).unwrap_or(u64::MAX)
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / DOLLAR as f64
    }

    pub fn percent(self, percent: u32) -> Dollars {
        Dollars((self * percent.into()).0 / 100)
    }

    pub fn over(self, divisor: u64) -> Dollars {
        Dollars(self.0 / u128::from(divisor))
    }

    /// This amount, changed in the ratio of `new` to `old`. `None` when `old` is zero.
    pub fn scaled(self, new: Dollars, old: Dollars) -> Option<Dollars> {
        match self.0.checked_mul(new.0) {
            _ if old.0 == 0 => None,
            Some(product) => Some(Dollars(product / old.0)),
            None if new == old => Some(self),
            None => Some(Dollars(
                (self.0 as f64 * new.0 as f64 / old.0 as f64) as u128,
            )),
        }
    }
}

impl Add for Dollars {
    type Output = Dollars;

    fn add(self, other: Dollars) -> Dollars {
        Dollars(self.0.saturating_add(other.0))
    }
}

impl Mul<u64> for Dollars {
    type Output = Dollars;

    fn mul(self, count: u64) -> Dollars {
        Dollars(self.0.saturating_mul(count.into()))
    }
}

/// A decimal with no trailing zeros.
impl fmt::Display for Dollars {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let text = format!("{}.{:021}", self.0 / DOLLAR, self.0 % DOLLAR);
        out.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

/// Something that has a price. Each comes after its [`Rate::general`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    Input,
    Output,
    CacheRead,
    CacheWrite,
    LongCacheWrite,
    InputAudio,
    InputImage,
    InputVideo,
    CachedAudio,
    CachedImage,
    Reasoning,
    OutputAudio,
    OutputImage,
    OutputVideo,
    WebSearch,
    FileSearch,
    Request,
    AudioSecond,
    Page,
    SearchUnit,
}

impl Rate {
    /// Each rate, in order, with its name in the `prices` of a registration.
    pub const ALL: [(Rate, &str); 20] = [
        (Rate::Input, "input"),
        (Rate::Output, "output"),
        (Rate::CacheRead, "cache_read"),
        (Rate::CacheWrite, "cache_write"),
        (Rate::LongCacheWrite, "long_cache_write"),
        (Rate::InputAudio, "input_audio"),
        (Rate::InputImage, "input_image"),
        (Rate::InputVideo, "input_video"),
        (Rate::CachedAudio, "cached_audio"),
        (Rate::CachedImage, "cached_image"),
        (Rate::Reasoning, "reasoning"),
        (Rate::OutputAudio, "output_audio"),
        (Rate::OutputImage, "output_image"),
        (Rate::OutputVideo, "output_video"),
        (Rate::WebSearch, "web_search"),
        (Rate::FileSearch, "file_search"),
        (Rate::Request, "request"),
        (Rate::AudioSecond, "audio_second"),
        (Rate::Page, "page"),
        (Rate::SearchUnit, "search_unit"),
    ];

    pub fn named(name: &str) -> Option<Rate> {
        let found = Rate::ALL.into_iter().find(|(_, known)| *known == name);
        found.map(|(rate, _)| rate)
    }

    /// Tokens are listed by the million, and all else by the piece.
    pub fn is_for_tokens(self) -> bool {
        (self as usize) < Rate::WebSearch as usize
    }

    /// The rate that this one is a special case of.
    fn general(self) -> Option<Rate> {
        use Rate::*;
        match self {
            CacheRead | CacheWrite | InputAudio | InputImage | InputVideo => Some(Input),
            LongCacheWrite => Some(CacheWrite),
            CachedAudio | CachedImage => Some(CacheRead),
            Reasoning | OutputAudio | OutputImage | OutputVideo => Some(Output),
            _ => None,
        }
    }
}

/// The price of one of each [`Rate`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Rates([Dollars; Rate::ALL.len()]);

impl Index<Rate> for Rates {
    type Output = Dollars;

    fn index(&self, rate: Rate) -> &Dollars {
        &self.0[rate as usize]
    }
}

impl IndexMut<Rate> for Rates {
    fn index_mut(&mut self, rate: Rate) -> &mut Dollars {
        &mut self.0[rate as usize]
    }
}

impl Rates {
    /// These rates, with the `listed` ones put in their place. A rate that is not listed keeps its
    /// ratio to its general rate, or keeps its value if it has no general rate.
    pub fn replaced(&self, listed: impl Fn(Rate) -> Option<Dollars>) -> Rates {
        let mut new = *self;
        for (rate, _) in Rate::ALL {
            new[rate] = listed(rate).unwrap_or_else(|| match rate.general() {
                Some(general) => {
                    (self[rate].scaled(new[general], self[general])).unwrap_or(new[general])
                }
                None => self[rate],
            });
        }
        new
    }

    /// Each rate changed in the ratio that it has in `new` to `old`.
    pub fn scaled(&self, new: &Rates, old: &Rates) -> Rates {
        let mut scaled = *self;
        for (rate, _) in Rate::ALL {
            scaled[rate] = (self[rate].scaled(new[rate], old[rate])).unwrap_or(self[rate]);
        }
        scaled
    }

    /// These rates in a service tier, which leaves the fees for searches and requests as they are.
    pub fn percent(&self, percent: u32) -> Rates {
        let mut scaled = *self;
        for (rate, _) in Rate::ALL {
            if !matches!(rate, Rate::WebSearch | Rate::FileSearch | Rate::Request) {
                scaled[rate] = self[rate].percent(percent);
            }
        }
        scaled
    }

    pub fn dearest(&self, rates: &[Rate]) -> Dollars {
        let prices = rates.iter().map(|&rate| self[rate]);
        prices.max().unwrap_or_default()
    }

    /// The price of the tokens. Each is priced once, at the most specific rate that it has.
    pub fn tokens(&self, tokens: &Tokens) -> Dollars {
        let generated = [
            (tokens.output_audio, Rate::OutputAudio),
            (tokens.output_image, Rate::OutputImage),
            (tokens.output_video, Rate::OutputVideo),
            (tokens.reasoning, Rate::Reasoning),
        ];
        let output = tokens.output.saturating_sub(tokens.free_output);
        self.input(tokens) + self.with_parts(output, Rate::Output, &generated)
    }

    pub fn input(&self, tokens: &Tokens) -> Dollars {
        let input = tokens.input.saturating_sub(tokens.free_input);
        let cached = tokens.cached.min(input);
        let written = tokens.cache_write.min(input - cached);
        let audio = tokens.input_audio.saturating_sub(tokens.cached_audio);
        let image = tokens.input_image.saturating_sub(tokens.cached_image);
        let fresh = [
            (audio, Rate::InputAudio),
            (image, Rate::InputImage),
            (tokens.input_video, Rate::InputVideo),
        ];
        let read = [
            (tokens.cached_audio, Rate::CachedAudio),
            (tokens.cached_image, Rate::CachedImage),
        ];
        let kept_long = [(tokens.long_cache_write, Rate::LongCacheWrite)];
        self.with_parts(input - cached - written, Rate::Input, &fresh)
            + self.with_parts(cached, Rate::CacheRead, &read)
            + self.with_parts(written, Rate::CacheWrite, &kept_long)
    }

    /// The price of a usage's seconds, pages and search units.
    pub fn other_units(&self, usage: &Usage) -> Dollars {
        let seconds = match usage.audio_millis {
            0 => Dollars::ZERO,
            millis => (self[Rate::AudioSecond] * millis).over(1000),
        };
        seconds + self[Rate::Page] * usage.pages + self[Rate::SearchUnit] * usage.search_units
    }

    /// `count` tokens at `rate`, but for the `parts` of them that have a rate of their own.
    fn with_parts(&self, mut count: u64, rate: Rate, parts: &[(u64, Rate)]) -> Dollars {
        let mut price = Dollars::ZERO;
        for &(part, own_rate) in parts.iter().filter(|(part, _)| *part > 0) {
            let part = part.min(count);
            price = price + self[own_rate] * part;
            count -= part;
        }
        price + self[rate] * count
    }
}

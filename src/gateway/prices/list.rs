//! A model's rates at one host, for each service tier and size of prompt.

use std::borrow::Cow;

use super::facts::{
    ASSUMED_TIER_PERCENT, TIER_PERCENT, TWELVE_HOUR_WRITE_PERCENT, US_ONLY_PERCENT,
};
use super::rates::{Dollars, Rate, Rates};
use super::surcharges::Surcharges;
use crate::gateway::reply::{Tokens, Usage, most_searches_billed};
use crate::models::{self, ListedPrice};

/// Anthropic's `speed: "fast"`. It is listed as a tier is, but applies on top of one.
const FAST_MODE: &str = "fast_mode";
const TIERS: [&str; 6] = ["batch", "flex", "priority", "fast", "ultrafast", FAST_MODE];

/// One figure of a price list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Price {
    pub rate: Rate,
    /// `None` for the standard tier.
    tier: Option<&'static str>,
    /// It holds for prompts of more tokens than this.
    above: u64,
    each: Dollars,
}

impl Price {
    /// `None` when the rate or the tier is not known, or the price is not a decimal.
    pub fn new(listed: &ListedPrice) -> Option<Price> {
        let (rate, dollars) = (Rate::named(&listed.rate)?, Dollars::parse(&listed.dollars)?);
        Some(Price {
            rate,
            tier: match listed.tier.as_deref() {
                Some(tier) => Some(TIERS.into_iter().find(|known| *known == tier)?),
                None => None,
            },
            above: listed.above_tokens,
            each: dollars.over(if rate.is_for_tokens() { 1_000_000 } else { 1 }),
        })
    }
}

/// The rates of one tier, by size of prompt. Each set of rates applies to prompts of more tokens than
/// the number beside it. The first number is 0.
#[derive(Clone)]
struct Bands(Vec<(u64, Rates)>);

impl Bands {
    fn at(&self, input: u64) -> &Rates {
        let reached = self.0.iter().rfind(|(above, _)| input > *above);
        &reached.unwrap_or(&self.0[0]).1
    }

    /// The `prices` of `tier`. What they leave out comes from `shortest` for short prompts, and
    /// rises for longer ones as it does in `steps`.
    fn new(prices: &[Price], tier: Option<&str>, shortest: &Rates, steps: Option<&Bands>) -> Bands {
        let own = || prices.iter().filter(|price| price.tier == tier);
        let listed = |above: u64| {
            move |rate| {
                let found = own().find(|price| price.rate == rate && price.above == above);
                found.map(|price| price.each)
            }
        };
        let stepped = steps.into_iter().flat_map(|steps| &steps.0);
        let mut starts: Vec<_> = (own().map(|price| price.above))
            .chain(stepped.map(|(above, _)| *above))
            .filter(|&above| above > 0)
            .collect();
        starts.sort_unstable();
        starts.dedup();
        let mut bands = vec![(0, shortest.replaced(listed(0)))];
        for above in starts {
            let mut rates = bands[bands.len() - 1].1;
            if let Some(steps) = steps {
                rates = rates.scaled(steps.at(above.saturating_add(1)), steps.at(above));
            }
            bands.push((above, rates.replaced(listed(above))));
        }
        Bands(bands)
    }
}

#[derive(Clone)]
struct Tier {
    bands: Bands,
    /// Whether nothing on record gives this tier's price at this host.
    assumed: bool,
}

#[derive(Clone)]
pub struct PriceList {
    standard: Bands,
    /// In the order of [`TIERS`].
    tiers: [Tier; TIERS.len()],
    most_searches: u64,
}

/// The most that a request can cost.
pub struct Worst {
    /// With no output.
    pub input: Dollars,
    pub each_output: Dollars,
}

impl PriceList {
    /// `prices`, for the model `basis` at `host`. What they leave out keeps its ratio from `pattern`.
    pub fn new(prices: &[Price], pattern: Option<&PriceList>, host: &str, basis: &str) -> Self {
        let is_listed = |rate| prices.iter().any(|price| price.rate == rate);
        let is_free = !prices.iter().any(|price| price.each > Dollars::ZERO);
        let pattern = pattern.filter(|_| !is_free);
        let has_own_steps = prices.iter().any(|price| price.above > 0);
        let steps = pattern.filter(|_| !has_own_steps).map(|it| &it.standard);
        let shortest = pattern.map_or_else(Rates::default, |it| *it.standard.at(0));
        let mut standard = Bands::new(prices, None, &shortest, steps);
        if pattern.is_none() {
            for (_, rates) in &mut standard.0 {
                complete(rates, is_listed, models::maker(basis) == Some("openai"));
            }
        }
        let tiers = std::array::from_fn(|index| {
            let (name, rates) = (TIERS[index], standard.at(0));
            let percent = tier_percent(name, host, basis);
            let (shortest, assumed) = match pattern {
                Some(pattern) if !pattern.tiers[index].assumed => {
                    let theirs = pattern.tiers[index].bands.at(0);
                    (rates.scaled(theirs, pattern.standard.at(0)), false)
                }
                _ => {
                    let assumed = percent_in(ASSUMED_TIER_PERCENT, name).unwrap_or(100);
                    (rates.percent(percent.unwrap_or(assumed)), percent.is_none())
                }
            };
            let has_own = prices.iter().any(|price| price.tier == Some(name));
            Tier {
                bands: Bands::new(prices, Some(name), &shortest, Some(&standard)),
                assumed: assumed && !has_own && !is_free,
            }
        });
        PriceList {
            standard,
            tiers,
            most_searches: most_searches_billed(basis),
        }
    }

    fn tier(&self, name: &str) -> Option<&Tier> {
        Some(&self.tiers[TIERS.iter().position(|known| *known == name)?])
    }

    fn rates(&self, tier: Option<&str>, fast: bool, input: u64) -> Cow<'_, Rates> {
        let tier = tier.and_then(|name| self.tier(name));
        let rates = tier.map_or(&self.standard, |tier| &tier.bands).at(input);
        match fast.then(|| self.tier(FAST_MODE)).flatten() {
            Some(fast) => Cow::Owned(rates.scaled(fast.bands.at(input), self.standard.at(input))),
            None => Cow::Borrowed(rates),
        }
    }

    /// Whether the price of this service tier is only assumed.
    pub fn assumes(&self, tier: &str) -> bool {
        self.tier(tier).is_some_and(|tier| tier.assumed)
    }

    pub fn is_free(&self) -> bool {
        *self.standard.at(u64::MAX) == Rates::default()
    }

    /// What the model bills by, if that is not tokens of text.
    pub fn piece(&self) -> Option<Rate> {
        let rates = self.standard.at(0);
        let makes_images = rates[Rate::OutputImage] > rates[Rate::Output];
        let mut others = [Rate::AudioSecond, Rate::Page, Rate::SearchUnit].into_iter();
        let other = others.find(|&rate| rates[rate] > Dollars::ZERO);
        other.or(makes_images.then_some(Rate::OutputImage))
    }

    /// The most that these tokens can cost, in billionths of a dollar.
    pub fn worst(&self, asked: &Surcharges, input: u64, output: u64) -> u64 {
        let worst = self.worst_rates(asked, input);
        (worst.input + worst.each_output * output).billionths()
    }

    pub fn worst_rates(&self, asked: &Surcharges, input: u64) -> Worst {
        let (mut read, mut written) = dearest(self.standard.at(input), asked);
        // The provider may serve the call at the standard tier after all, so a discount is not held.
        if asked.service_tier.is_some() || asked.fast {
            let tier = dearest(&self.rates(asked.service_tier, asked.fast, input), asked);
            (read, written) = (read.max(tier.0), written.max(tier.1));
        }
        Worst {
            input: in_region(read * input, asked.us_only) + self.standard.at(input)[Rate::Request],
            each_output: in_region(written, asked.us_only),
        }
    }

    /// The price of a prompt that is served as it asks.
    pub fn input_cost(&self, asked: &Surcharges, tokens: &Tokens) -> Dollars {
        let rates = self.rates(asked.service_tier, asked.fast, tokens.input);
        in_region(rates.input(tokens), asked.us_only)
    }

    /// The price of `tokens`, which are those of `call` or of one of its passes.
    pub fn token_cost(&self, call: &Usage, tokens: &Tokens, fast: bool) -> Dollars {
        let rates = self.rates(call.service_tier, fast, tokens.input);
        in_region(rates.tokens(tokens), call.us_only)
    }

    /// The price of all but the tokens. `None` when the bill is in a unit that has no rate here.
    pub fn fees(&self, usage: &Usage) -> Option<Dollars> {
        let rates = self.rates(usage.service_tier, false, usage.tokens.input);
        let other_units = rates.other_units(usage);
        let has_token_rates = rates[Rate::Input] + rates[Rate::Output] > Dollars::ZERO;
        let is_priced = match has_token_rates {
            true => usage.tokens.total() > 0 || !usage.has_other_units(),
            false => self.is_free() || rates[Rate::Request] > Dollars::ZERO,
        };
        (is_priced || other_units > Dollars::ZERO).then(|| {
            other_units
                + rates[Rate::WebSearch] * usage.web_searches.min(self.most_searches)
                + rates[Rate::FileSearch] * usage.file_searches
                + rates[Rate::Request]
        })
    }
}

/// A rate that is not listed defaults to its general rate. This sets those for which that is wrong.
fn complete(rates: &mut Rates, is_listed: impl Fn(Rate) -> bool, is_openai: bool) {
    let media = [
        (Rate::CachedAudio, Rate::InputAudio),
        (Rate::CachedImage, Rate::InputImage),
    ];
    for (cached, fresh) in media {
        if !is_listed(cached) && !is_listed(Rate::CacheRead) {
            rates[cached] = rates[fresh];
        }
    }
    let prices_writes = rates[Rate::CacheWrite] > rates[Rate::Input];
    if is_openai && prices_writes && !is_listed(Rate::LongCacheWrite) {
        rates[Rate::LongCacheWrite] = rates[Rate::Input].percent(TWELVE_HOUR_WRITE_PERCENT);
    }
}

fn percent_in(tiers: &[(&str, u32)], tier: &str) -> Option<u32> {
    let found = tiers.iter().find(|(name, _)| *name == tier);
    found.map(|(_, percent)| *percent)
}

fn tier_percent(tier: &str, host: &str, basis: &str) -> Option<u32> {
    let at = |host: &str| {
        let (_, tiers) = TIER_PERCENT.iter().find(|(name, _)| *name == host)?;
        percent_in(tiers, tier)
    };
    at(host).or_else(|| at(models::sole_maker(basis)?))
}

/// The highest rates that a request's input and output can be billed at.
fn dearest(rates: &Rates, asked: &Surcharges) -> (Dollars, Dollars) {
    use Rate::*;
    let mut read = rates.dearest(&[Input, CacheWrite, InputImage]);
    if asked.long_cache {
        read = read.max(rates[LongCacheWrite]);
    }
    if asked.audio_in {
        read = read.max(rates.dearest(&[InputAudio, InputVideo]));
    }
    // A model that has a price for images or video makes them without being asked.
    let mut written = rates.dearest(&[Output, Reasoning, OutputImage, OutputVideo]);
    if asked.audio_out {
        written = written.max(rates[OutputAudio]);
    }
    (read, written)
}

fn in_region(price: Dollars, us_only: bool) -> Dollars {
    match us_only {
        true => price.percent(US_ONLY_PERCENT),
        false => price,
    }
}

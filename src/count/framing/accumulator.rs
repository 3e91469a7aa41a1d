//! Amounts of features to tokens and a margin.

use super::feature::{Amounts, Feature, ONE, Weights};
use crate::count::text::UNIT;
use crate::count::{Breakdown, CurrentTurnReasoning, Section, Totals};

/// An amount in [`UNIT`]s times a weight.
const TOKEN: i64 = UNIT as i64 * ONE;

/// A file's header can claim any length. A request's allowances stop here, far past every window,
/// so that no sum overflows.
const LARGEST_ALLOWANCE: u64 = 1 << 36;

/// Each feature of recent reasoning, and what it becomes at the next user turn.
const REASONING: [(Feature, Feature); 4] = [
    (Feature::Thought, Feature::OldThought),
    (Feature::ThoughtText, Feature::OldThoughtText),
    (Feature::SealedText, Feature::OldSealedText),
    (Feature::StreamedText, Feature::OldStreamedText),
];

/// A priced amount, in parts of a [`TOKEN`].
#[derive(Clone, Copy, Default)]
struct Price {
    tokens: i64,
    margin: i64,
}

/// The running figures.
#[derive(Clone, Default)]
pub struct Sums {
    sections: [i64; 5],
    margin: i64,
    /// The whole tokens, and the margin, that [`TokenAccumulator::allow`] added.
    pub allowed: [u64; 2],
    /// The amounts of [`REASONING`] since the last user turn, and what that turn will change.
    reasoning: [i64; 4],
    ageing: Price,
    drops: u32,
}

pub struct TokenAccumulator<'a> {
    weights: &'a Weights,
    /// The margin on each token of counted text.
    text_margin: i64,
    /// The margin is half as wide again.
    cautious: bool,
    pub sums: Sums,
    /// For the fit: the amount of each feature.
    amounts: Option<&'a mut Amounts>,
}

#[inline(always)]
fn rounded(parts: i64) -> i64 {
    (parts + TOKEN / 2) & !(TOKEN - 1)
}

/// Each section hands its fraction on to the next, so that their sum is rounded once.
#[inline(always)]
fn round(sections: &mut [i64; 5]) {
    let mut fraction = 0;
    for parts in sections {
        if *parts & (TOKEN - 1) != 0 {
            let exact = *parts + fraction;
            *parts = rounded(exact);
            fraction = exact - *parts;
        }
    }
}

impl<'a> TokenAccumulator<'a> {
    #[inline]
    pub fn new(weights: &'a Weights, exact: bool, cautious: bool) -> Self {
        let text_margin = if exact {
            0
        } else {
            weights.of(Feature::Text).margin.into()
        };
        TokenAccumulator {
            weights,
            text_margin,
            cautious,
            sums: Sums::default(),
            amounts: None,
        }
    }

    /// Has the amounts noted in `amounts`, in [`UNIT`]s.
    pub fn itemise(&mut self, amounts: &'a mut Amounts) {
        self.amounts = Some(amounts);
    }

    #[inline(always)]
    fn note(&mut self, feature: Feature, units: i64) {
        if let Some(amounts) = &mut self.amounts {
            amounts[feature as usize] += units;
        }
    }

    #[inline(always)]
    fn price(&self, feature: Feature, units: i64) -> Price {
        let weight = self.weights.of(feature);
        let tokens = units * i64::from(weight.tokens);
        let own = if feature == Feature::Text {
            0
        } else {
            units * i64::from(weight.margin)
        };
        Price {
            tokens,
            margin: own
                + if feature.is_text() {
                    tokens / ONE * self.text_margin
                } else {
                    0
                },
        }
    }

    #[inline(always)]
    fn add(&mut self, section: Section, feature: Feature, units: i64) {
        let price = self.price(feature, units);
        self.sums.sections[section as usize] += price.tokens;
        self.sums.margin += price.margin;
        self.note(feature, units);
    }

    #[inline(always)]
    pub fn text(&mut self, section: Section, feature: Feature, units: u64) {
        self.add(section, feature, units as i64);
    }

    #[inline(always)]
    pub fn count(&mut self, section: Section, feature: Feature, times: i64) {
        self.add(section, feature, times * UNIT as i64);
    }

    #[inline(always)]
    pub fn frame(&mut self, feature: Feature) {
        self.count(Section::Framing, feature, 1);
    }

    /// Adds figures that come from elsewhere than the weights, and returns the tokens added.
    pub fn allow(&mut self, section: Section, tokens: u64, upper: u64) -> u64 {
        let tokens = tokens.min(LARGEST_ALLOWANCE - self.sums.allowed[0]);
        let margin = upper.min(LARGEST_ALLOWANCE).saturating_sub(tokens);
        self.sums.sections[section as usize] += tokens as i64 * TOKEN;
        self.sums.allowed = [self.sums.allowed[0] + tokens, self.sums.allowed[1] + margin];
        tokens
    }

    /// Adds to one of the features of recent reasoning.
    pub fn reason(&mut self, feature: Feature, units: u64) {
        let (place, units) = (feature as usize - Feature::Thought as usize, units as i64);
        let (now, later) = (
            self.price(feature, units),
            self.price(REASONING[place].1, units),
        );
        // Whole tokens, so that taking them off again leaves no trace.
        self.sums.sections[Section::Messages as usize] += rounded(now.tokens);
        self.sums.margin += now.margin;
        self.sums.ageing.tokens += rounded(later.tokens) - rounded(now.tokens);
        self.sums.ageing.margin += later.margin - now.margin;
        self.sums.reasoning[place] += units;
        self.note(feature, units);
    }

    /// A user turn begins, so the reasoning so far is old.
    #[inline]
    pub fn age_reasoning(&mut self) {
        if self.sums.reasoning != [0; 4] {
            let ageing = std::mem::take(&mut self.sums.ageing);
            self.sums.sections[Section::Messages as usize] += ageing.tokens;
            self.sums.margin += ageing.margin;
            self.sums.drops += 1;
            for ((recent, old), units) in REASONING
                .into_iter()
                .zip(std::mem::take(&mut self.sums.reasoning))
            {
                self.note(recent, -units);
                self.note(old, units);
            }
        }
    }

    /// Adds a string's own margin, in [`UNIT`]s.
    #[inline]
    pub fn widen(&mut self, units: u64) {
        self.sums.margin += units as i64 * ONE;
    }

    /// Rounds to whole tokens. This is done before each message, so that a message costs the same
    /// wherever it stands.
    #[inline(always)]
    pub fn round(&mut self) {
        round(&mut self.sums.sections);
    }

    #[inline]
    pub fn totals(&self) -> Totals {
        let (mut sections, mut breakdown) = (self.sums.sections, Breakdown::default());
        round(&mut sections);
        for (tokens, parts) in breakdown.0.iter_mut().zip(sections) {
            *tokens = (parts.max(0) / TOKEN) as u64;
        }
        let upper = breakdown.sum() + self.whole_margin(self.sums.margin) + self.sums.allowed[1];
        Totals { breakdown, upper }
    }

    #[inline]
    pub fn current_turn_reasoning(&self) -> CurrentTurnReasoning {
        CurrentTurnReasoning {
            tokens: (-self.sums.ageing.tokens / TOKEN).max(0) as u64,
            margin: self.whole_margin(-self.sums.ageing.margin),
            drops: self.sums.drops,
        }
    }

    #[inline]
    fn whole_margin(&self, parts: i64) -> u64 {
        let parts = parts.max(0) as u64;
        (parts + if self.cautious { parts / 2 } else { 0 }).div_ceil(TOKEN as u64)
    }
}

//! Turns amounts of features into tokens and a margin.

use super::Feature;
use super::allowance::Allowance;
use super::itemised::Itemised;
use super::weights::{ONE, Weights};
use crate::count::text::{Measure, UNIT};
use crate::count::{Breakdown, CurrentTurnReasoning, Section, Totals};

/// An amount in [`UNIT`]s times a weight gives fractions of a token. This many of them make one.
const TOKEN: i64 = UNIT as i64 * ONE;

/// A file's header can claim any length. A request's allowances stop here, far past every window,
/// so that no sum overflows.
const LARGEST_ALLOWANCE: u64 = 1 << 36;

/// A feature of reasoning in the current turn, and the feature that it becomes at the next turn.
pub type Pair = (Feature, Feature);

#[derive(Clone, Copy, Default, PartialEq)]
struct Price {
    tokens: i64,
    margin: i64,
}

/// The running figures.
#[derive(Clone, Default, PartialEq)]
pub struct Sums {
    sections: [i64; 5],
    margin: i64,
    /// The whole tokens that [`TokenAccumulator::allow`] added, and their margin.
    allowed_tokens: u64,
    allowed_margin: u64,
    /// What the next user turn changes; `None` if the current turn has no reasoning.
    at_next_turn: Option<Price>,
    /// How many times a user turn has ended a turn that had reasoning.
    drops: u32,
}

/// How far the count of text can be trusted.
#[derive(Clone, Copy)]
pub struct Trust {
    /// The text is counted with the model's own vocabulary.
    pub exact_text: bool,
    /// The model is on record. If not, its name is only a hint, and the margin is half as wide again.
    pub known_model: bool,
}

pub struct TokenAccumulator<'a> {
    weights: &'a Weights,
    /// The margin on each token of counted text. It is a plain share, with no credit for length:
    /// the errors of repeated text add up, and do not cancel.
    text_margin: i64,
    known_model: bool,
    pub sums: Sums,
    /// The amount of each feature, which only the fitting tool asks for.
    pub itemised: Option<Box<Itemised>>,
}

#[inline]
fn rounded(fractions: i64) -> i64 {
    (fractions + TOKEN / 2) & !(TOKEN - 1)
}

/// Rounds each section to whole tokens. Each hands its remainder on to the next, so that their sum
/// is rounded only once.
#[inline]
fn round(sections: &mut [i64; 5]) {
    let mut remainder = 0;
    for fractions in sections {
        if *fractions & (TOKEN - 1) != 0 {
            let exact = *fractions + remainder;
            *fractions = rounded(exact);
            remainder = exact - *fractions;
        }
    }
}

impl<'a> TokenAccumulator<'a> {
    #[inline]
    pub fn new(weights: &'a Weights, trust: Trust) -> Self {
        TokenAccumulator {
            weights,
            text_margin: if trust.exact_text {
                0
            } else {
                weights.table_margin().into()
            },
            known_model: trust.known_model,
            sums: Sums::default(),
            itemised: None,
        }
    }

    #[inline]
    fn price(&self, feature: Feature, units: i64) -> Price {
        let weight = self.weights.of(feature);
        Price {
            tokens: units * i64::from(weight.tokens),
            margin: units * i64::from(weight.margin),
        }
    }

    #[inline]
    fn price_text(&self, feature: Feature, units: i64) -> Price {
        let mut price = self.price(feature, units);
        price.margin += price.tokens / ONE * self.text_margin;
        price
    }

    #[inline]
    fn add(&mut self, section: Section, feature: Feature, units: i64, price: Price) {
        self.sums.sections[section as usize] += price.tokens;
        self.sums.margin += price.margin;
        if let Some(itemised) = &mut self.itemised {
            itemised.amounts[feature as usize] += units;
        }
    }

    /// Adds text that a table or a vocabulary counted.
    #[inline]
    pub fn text(&mut self, section: Section, feature: Feature, units: u64) {
        let units = units as i64;
        self.add(section, feature, units, self.price_text(feature, units));
    }

    /// Adds occurrences of a feature, or whole tokens that were not counted as text.
    #[inline]
    pub fn count(&mut self, section: Section, feature: Feature, times: i64) {
        let units = times * UNIT as i64;
        self.add(section, feature, units, self.price(feature, units));
    }

    /// Adds one occurrence to the framing.
    #[inline]
    pub fn frame(&mut self, feature: Feature) {
        self.count(Section::Framing, feature, 1);
    }

    /// Adds an allowance, which has its own tokens and margin and needs no weight. Returns the
    /// tokens that were added.
    pub fn allow(&mut self, section: Section, allowance: Allowance) -> u64 {
        let room = LARGEST_ALLOWANCE - self.sums.allowed_tokens;
        let tokens = allowance.tokens.min(room);
        let upper = allowance.upper.min(LARGEST_ALLOWANCE);
        let margin = upper.saturating_sub(tokens);
        self.sums.sections[section as usize] += tokens as i64 * TOKEN;
        self.sums.allowed_tokens += tokens;
        self.sums.allowed_margin += margin;
        if let Some(itemised) = &mut self.itemised {
            itemised.other_tokens += tokens;
            itemised.other_margin += margin as f64;
        }
        tokens
    }

    /// Adds reasoning of the current turn that a table or a vocabulary counted.
    pub fn reasoning_text(&mut self, pair: Pair, text: Measure) {
        let units = text.units as i64;
        let price = |feature| {
            let mut price = self.price_text(feature, units);
            // The string's own margin counts for as long as the string is billed.
            price.margin += self.price(feature, text.margin as i64).tokens;
            price
        };
        self.add_reasoning(pair, units, price(pair.0), price(pair.1));
    }

    /// Adds any other feature of reasoning in the current turn.
    pub fn reasoning(&mut self, pair: Pair, units: u64) {
        let price = |feature| self.price(feature, units as i64);
        self.add_reasoning(pair, units as i64, price(pair.0), price(pair.1));
    }

    fn add_reasoning(&mut self, (current, old): Pair, units: i64, mut now: Price, later: Price) {
        // The price is rounded to whole tokens, so that taking it off at the next turn restores the
        // earlier total exactly.
        now.tokens = rounded(now.tokens);
        self.add(Section::Messages, current, units, now);
        let change = self.sums.at_next_turn.get_or_insert_default();
        change.tokens += rounded(later.tokens) - now.tokens;
        change.margin += later.margin - now.margin;
        if let Some(itemised) = &mut self.itemised {
            itemised.at_next_turn[current as usize] -= units;
            itemised.at_next_turn[old as usize] += units;
        }
    }

    /// A user turn begins, so the reasoning so far is priced as old from here on.
    #[inline]
    pub fn end_reasoning_turn(&mut self) {
        let Some(change) = self.sums.at_next_turn.take() else {
            return;
        };
        self.sums.sections[Section::Messages as usize] += change.tokens;
        self.sums.margin += change.margin;
        self.sums.drops += 1;
        if let Some(itemised) = self.itemised.as_deref_mut() {
            for (amount, change) in itemised.amounts.iter_mut().zip(&mut itemised.at_next_turn) {
                *amount += std::mem::take(change);
            }
        }
    }

    /// Adds a string's own margin, in [`UNIT`]s.
    #[inline]
    pub fn widen(&mut self, units: u64) {
        self.sums.margin += units as i64 * ONE;
        if let Some(itemised) = &mut self.itemised {
            itemised.other_margin += units as f64 / UNIT as f64;
        }
    }

    /// Rounds to whole tokens. This is done before each message, so that a message costs the same
    /// wherever it stands.
    #[inline]
    pub fn round(&mut self) {
        round(&mut self.sums.sections);
    }

    #[inline]
    pub fn totals(&self) -> Totals {
        let (mut sections, mut breakdown) = (self.sums.sections, Breakdown::default());
        round(&mut sections);
        for (tokens, fractions) in breakdown.0.iter_mut().zip(sections) {
            *tokens = (fractions.max(0) / TOKEN) as u64;
        }
        let margin = self.whole_margin(self.sums.margin) + self.sums.allowed_margin;
        let upper = breakdown.sum() + margin;
        Totals { breakdown, upper }
    }

    #[inline]
    pub fn current_turn_reasoning(&self) -> CurrentTurnReasoning {
        let change = self.sums.at_next_turn.unwrap_or_default();
        CurrentTurnReasoning {
            tokens: (-change.tokens / TOKEN).max(0) as u64,
            margin: self.whole_margin(-change.margin),
            drops: self.sums.drops,
        }
    }

    #[inline]
    fn whole_margin(&self, fractions: i64) -> u64 {
        let fractions = fractions.max(0) as u64;
        let extra = if self.known_model { 0 } else { fractions / 2 };
        (fractions + extra).div_ceil(TOKEN as u64)
    }
}

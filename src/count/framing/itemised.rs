//! The amount of each feature in a request, which `tools/framing` fits the weights to.

use super::{Amounts, Feature, FramingEstimator};
use crate::error::Result;
use crate::input::Value;
use crate::shapes::{Part, Sink};

#[derive(Clone)]
pub struct Itemised {
    pub amounts: Amounts,
    /// What the next user turn adds to `amounts`, if it makes the reasoning old.
    pub(super) at_next_turn: Amounts,
    /// The tokens and the margin that no weight gives.
    pub other_tokens: u64,
    pub other_margin: f64,
}

impl Itemised {
    pub(super) const NOTHING: Itemised = Itemised {
        amounts: [0; Feature::COUNT],
        at_next_turn: [0; Feature::COUNT],
        other_tokens: 0,
        other_margin: 0.0,
    };
}

/// Itemises a request as cut to its first 0, 1, ... n messages.
pub struct Itemiser<'a> {
    estimator: FramingEstimator<'a>,
    cuts: Vec<Itemised>,
}

impl<'a> Itemiser<'a> {
    pub fn new(mut estimator: FramingEstimator<'a>) -> Self {
        estimator.accumulator.itemised = Some(Box::new(Itemised::NOTHING));
        let cuts = Vec::new();
        Itemiser { estimator, cuts }
    }

    pub fn finish(mut self) -> Vec<Itemised> {
        self.cut();
        self.cuts
    }

    fn cut(&mut self) {
        let so_far = self.estimator.accumulator.itemised.as_deref();
        self.cuts.extend(so_far.cloned());
    }
}

impl Sink for Itemiser<'_> {
    fn take(&mut self, at: Value, part: &Part) -> Result<Option<&'static str>> {
        if matches!(part, Part::Message { .. }) {
            self.cut();
        }
        self.estimator.take(at, part)
    }
}

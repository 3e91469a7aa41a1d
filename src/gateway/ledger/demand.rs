//! What a call may cost before it is made, and what it has cost afterwards, in each unit.

use super::{Rule, Unit};

/// A call that is about to be made. Prices are in billionths of a dollar.
#[derive(Clone, Copy, Debug, Default)]
pub struct Need {
    pub input: u64,
    /// The part of the input that is expected from the provider's cache.
    pub cached: u64,
    /// The caller's own cap on the output of each choice.
    pub cap: Option<u64>,
    /// With no cap, the largest output that the model and its window allow.
    pub largest: u64,
    /// With no cap, the output that a rate holds.
    pub default_output: u64,
    /// How many replies the request asks for. Zero counts as one.
    pub choices: u64,
    /// The lowest cap that could be written into the request, or `None` if it cannot be edited.
    pub least_cap: Option<u64>,
    /// Whether the caller's own cap may be lowered.
    pub clamp: bool,
    /// The most output to hold, over all choices.
    pub max_output_hold: Option<u64>,
    /// The worst price of the call with no output.
    pub input_price: u64,
    /// The worst price of one token of output.
    pub output_price: f64,
    /// For a call whose cost only the reply will show, what a large call of its kind costs. A quota
    /// holds that much, and a rate only asks that the account is not full.
    pub allowance: Option<Spend>,
}

/// A call that was sent. It counts as a request even if nothing was billed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spend {
    pub input: u64,
    pub cached: u64,
    pub output: u64,
    pub price: u64,
}

impl Spend {
    pub fn amount(&self, unit: Unit) -> f64 {
        (match unit {
            Unit::Tokens => self.input.saturating_add(self.output),
            Unit::Input => self.input,
            Unit::UncachedInput => self.input.saturating_sub(self.cached),
            Unit::Output => self.output,
            Unit::Requests => 1,
            Unit::Usd => self.price,
            Unit::Concurrent => 0,
        }) as f64
    }
}

/// What a call costs in one unit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// With no output.
    pub base: f64,
    /// For each token of the output cap.
    pub per_token: f64,
    /// What is charged if the hold's lease runs out.
    pub floor: f64,
    /// See [`Need::allowance`]. It is zero for any other call, and on a rate.
    pub allowance: f64,
}

impl Cost {
    pub fn with(&self, output: f64) -> f64 {
        self.base + (output * self.per_token).ceil()
    }
}

/// What a reservation asks of the ledger. Outputs are in tokens for each choice.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// The output to grant if there is room, and the least that will do.
    pub most: f64,
    pub least: f64,
    pub uncapped: bool,
    /// The output that a rate holds for an uncapped call. A quota grants such a call half of what
    /// is left, or all of it once the half would be less than this.
    pub usual: f64,
    costs: [Cost; Unit::ALL.len()],
}

impl Demand {
    /// A plain amount of any unit. No part of it is known to be output, so all of it is charged if
    /// the hold lapses.
    pub fn plain(amount: f64) -> Self {
        let costs = Unit::ALL.map(|unit| Cost {
            base: amount,
            per_token: 0.0,
            floor: if unit == Unit::Concurrent {
                0.0
            } else {
                amount
            },
            allowance: 0.0,
        });
        Demand {
            costs,
            ..Demand::default()
        }
    }

    pub fn cost(&self, rule: &Rule) -> Cost {
        let mut cost = self.costs[rule.unit as usize];
        if !rule.is_quota() {
            cost.allowance = 0.0;
        }
        cost
    }

    /// The same call, once it is known to get no more than `output`.
    pub fn lowered(mut self, output: f64) -> Self {
        self.most = self.most.min(output);
        self.usual = self.usual.min(output);
        self
    }

    /// The cap to write into the request when `output` is granted.
    pub fn cap(&self, output: f64) -> Option<u64> {
        (output < self.most).then_some(output as u64)
    }
}

impl From<&Need> for Demand {
    fn from(need: &Need) -> Self {
        let choices = need.choices.max(1) as f64;
        let holdable = (need.max_output_hold).map_or(f64::INFINITY, |all| all as f64 / choices);
        let most = (need.cap.unwrap_or(need.largest) as f64).min(holdable);
        let least = match need.least_cap {
            Some(least) if need.clamp || need.cap.is_none() => (least.max(1) as f64).min(most),
            _ => most,
        };
        let input = Spend {
            input: need.input,
            cached: need.cached,
            output: 0,
            price: need.input_price,
        };
        let costs = Unit::ALL.map(|unit| {
            let floor = input.amount(unit);
            let allowance = need.allowance.map_or(0.0, |spend| spend.amount(unit));
            // A call that costs nothing is never refused, so one that might cost something asks
            // for at least 1.
            let might_add = allowance > 0.0
                || unit == Unit::Concurrent
                || (unit == Unit::UncachedInput && need.input > 0);
            let per_token = match unit {
                Unit::Tokens | Unit::Output => choices,
                Unit::Usd => need.output_price * choices,
                _ => 0.0,
            };
            Cost {
                base: if might_add { floor.max(1.0) } else { floor },
                per_token,
                floor,
                allowance,
            }
        });
        Demand {
            most,
            least,
            uncapped: need.cap.is_none() && most > 0.0,
            usual: (need.default_output as f64).min(most),
            costs,
        }
    }
}

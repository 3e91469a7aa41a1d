//! What a budget counts and for how long, and a call's claim on one of its accounts.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::{HOUR, Micros};

/// A lease is divided into this many parts, and a hold is renewed at most once in each. A hold
/// lasts one part longer than its lease, to cover the feeds since its last renewal. It may last a
/// second part longer, so that it can share a deadline with other holds.
const LEASE_PARTS: f64 = 32.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Tokens,
    Input,
    UncachedInput,
    Output,
    Requests,
    Usd,
    Concurrent,
}

impl Unit {
    pub const ALL: [Unit; 7] = [
        Unit::Tokens,
        Unit::Input,
        Unit::UncachedInput,
        Unit::Output,
        Unit::Requests,
        Unit::Usd,
        Unit::Concurrent,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Unit::Tokens => "tokens",
            Unit::Input => "input",
            Unit::UncachedInput => "uncached_input",
            Unit::Output => "output",
            Unit::Requests => "requests",
            Unit::Usd => "usd",
            Unit::Concurrent => "concurrent",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Period {
    /// A charge counts for this long.
    Sliding(Micros),
    /// A charge counts until the day, week or month ends. Each claim brings its [`Dates`].
    Calendar,
    /// A charge counts for ever.
    Total,
}

/// A budget's settings. Its limit may differ between holders, so that is in each [`Claim`].
#[derive(Debug)]
pub struct Rule {
    pub name: String,
    pub unit: Unit,
    pub period: Period,
    /// False for a dry run.
    pub enforced: bool,
    pub lease: Micros,
    /// The shares of the limit to announce, in rising order.
    pub alerts: Vec<f64>,
}

impl Rule {
    /// A quota must never be passed. A rate may run into debt, which waiting repays.
    pub fn is_quota(&self) -> bool {
        let is_short = matches!(self.period, Period::Sliding(span) if span <= HOUR);
        !is_short && self.unit != Unit::Concurrent
    }

    pub(super) fn lease_part(&self) -> Micros {
        (self.lease / LEASE_PARTS).ceil()
    }

    /// How often a call that is being fed must renew its hold.
    pub fn renew_every(&self) -> Micros {
        match self.period {
            Period::Sliding(span) if span <= self.lease => f64::INFINITY, // the span ends first
            _ => self.lease_part(),
        }
    }
}

/// The first half of the SHA-256 of an account's name, which is often a secret such as an API key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AccountId(pub u128);

impl AccountId {
    pub fn of(name: &[u8]) -> Self {
        let mut half = [0; 16];
        half.copy_from_slice(&Sha256::digest(name)[..16]);
        AccountId(u128::from_be_bytes(half))
    }

    pub fn hex(self) -> String {
        format!("{:032x}", self.0)
    }
}

/// The current calendar period and the present moment, by the caller's wall clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dates {
    pub starts: Micros,
    pub ends: Micros,
    pub now: Micros,
}

/// One account that a call draws on.
#[derive(Clone, Debug)]
pub struct Claim {
    pub rule: Arc<Rule>,
    pub account: AccountId,
    /// Infinite for a holder with no limit.
    pub limit: f64,
    pub dates: Dates,
}

impl Claim {
    /// How long a charge that is made now will count.
    pub fn span(&self) -> Micros {
        match self.rule.period {
            Period::Sliding(span) => span,
            Period::Calendar => self.dates.ends - self.dates.now,
            Period::Total => f64::INFINITY,
        }
    }

    /// Whether a charge that was made `age` ago is part of what is spent now.
    pub fn still_counts(&self, age: Micros) -> bool {
        match self.rule.period {
            Period::Calendar => age <= self.dates.now - self.dates.starts,
            _ => age < self.span(),
        }
    }
}

//! Looking at an account: how it stands, why a call does not fit, and when it might.

use super::admission::offer;
use super::{Account, Claim, Demand, Micros, Period, SECOND, Unit};

const LEAST_WAIT_FOR_REFUNDS: Micros = SECOND;

/// An account at one moment.
#[derive(Clone, Debug)]
pub struct Balance {
    pub claim: Claim,
    pub account: Account,
}

/// An account that has no room for a call. A wait is in seconds, and infinite if none will do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortfall {
    pub needed: f64,
    pub remaining: f64,
    /// Until there is room, if the calls in flight give back the output that they hold.
    pub likely_wait: f64,
    /// Until there is room, if every hold is released.
    pub least_wait: f64,
    /// Whether the refusal shows that the account has run out, and an alert has yet to say so.
    pub sets_off_alerts: bool,
}

impl Balance {
    fn used(&self) -> f64 {
        self.account.spent() + self.account.held()
    }

    /// Whether the store has a record of the account.
    pub fn is_known(&self) -> bool {
        !self.account.buckets.is_empty()
    }

    /// The seconds until nothing that is used now counts. It is infinite for a total.
    pub fn resets_in(&self) -> f64 {
        match self.claim.rule.period {
            Period::Sliding(_) => self.time_to_free(self.used()) / SECOND,
            _ => self.claim.span() / SECOND,
        }
    }

    pub fn shortfall(&self, demand: &Demand) -> Option<Shortfall> {
        let (claim, account) = (&self.claim, &self.account);
        if offer(claim, account, demand).is_some() {
            return None;
        }
        // What the call needs with no other in flight, and what it needs beside them.
        let cost = demand.cost(&claim.rule);
        let (alone, needed) = if demand.uncapped && !claim.rule.is_quota() {
            let alone = cost.base.max(1.0);
            let beside = cost.with(demand.usual).min(claim.limit).max(alone);
            let is_beside = account.has_uncapped_calls();
            (alone, if is_beside { beside } else { alone })
        } else if cost.allowance > 0.0 {
            (cost.base, cost.allowance.min(claim.limit).max(cost.base))
        } else {
            (cost.with(demand.least), cost.with(demand.least))
        };
        let wait = |needed: f64, refund: f64| {
            if needed > claim.limit {
                return f64::INFINITY;
            }
            self.time_to_free(self.used() - refund + needed - claim.limit)
        };
        let floors = account.batches.iter().fold(0.0, |sum, it| sum + it.floor);
        // The calls in flight are expected to run for as long again as the newest has run.
        let calls_end = (account.now - account.last_hold).max(LEAST_WAIT_FOR_REFUNDS);
        let with_refunds = wait(alone, account.held() - floors).max(calls_end);
        // A request counts once it is sent, however its call ends.
        let is_refundable = claim.rule.unit != Unit::Requests;
        let releasable = if is_refundable { account.held() } else { 0.0 };
        // A budget refuses what it cannot afford, so its spend seldom reaches the limit. It has run
        // out when settled spend leaves no room, unless the call's own size is the larger cause.
        let has_run_out = account.spent() >= alone && account.spent() + alone > claim.limit;
        Some(Shortfall {
            sets_off_alerts: has_run_out && !account.unannounced(claim, claim.limit).is_empty(),
            needed,
            remaining: (claim.limit - self.used()).max(0.0),
            likely_wait: wait(needed, 0.0).min(with_refunds) / SECOND,
            least_wait: wait(alone, releasable) / SECOND,
        })
    }

    /// How long until `amount` has stopped counting.
    fn time_to_free(&self, mut amount: f64) -> Micros {
        if amount <= 0.0 {
            return 0.0;
        }
        let Period::Sliding(span) = self.claim.rule.period else {
            return self.claim.span();
        };
        // A Redis store appends the buckets of format version 1, so they may be out of order.
        let (account, mut buckets) = (&self.account, self.account.buckets.clone());
        buckets.sort_by(|a, b| a.charged.total_cmp(&b.charged));
        let mut wait = 0.0;
        for bucket in buckets {
            let own = account
                .batches
                .iter()
                .filter(|it| it.bucket == bucket.opened);
            amount -= own.fold(bucket.spent, |sum, batch| sum + batch.held);
            wait = bucket.charged + span - account.now;
            if amount <= 0.0 {
                break;
            }
        }
        wait
    }
}

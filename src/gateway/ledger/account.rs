//! One account: what it has spent, and what calls in flight hold. `account.lua` is its twin.
//!
//! Spend is a short list of buckets. Under a sliding period, charges that come within a sixtieth
//! of the span share a bucket, which leaves a whole span after its last charge. So a charge counts
//! for at least the span, and no span can admit more than the limit. Other periods have one bucket.
//!
//! Holds that belong to one bucket and lapse at one time share a batch. An account therefore
//! grows neither with its traffic nor with its calls in flight.

use super::{Claim, DAY, Micros, Period, Rule, SECOND};

const BUCKETS: f64 = 60.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Bucket {
    /// When it was opened, which also identifies it.
    pub opened: Micros,
    pub charged: Micros,
    pub spent: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Batch {
    pub bucket: Micros,
    pub deadline: Micros,
    pub calls: f64,
    pub uncapped: f64,
    pub held: f64,
    pub floor: f64,
}

/// One call's hold on one account.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stake {
    /// These two find the hold's batch.
    pub(super) bucket: Micros,
    pub(super) deadline: Micros,
    /// Whether the call has no cap of its own, so that the size of its hold is a guess.
    pub(super) uncapped: bool,
    pub held: f64,
    /// What the hold falls to when it lapses.
    pub(super) floor: f64,
    /// What the account had used once the hold was taken.
    pub(super) used: f64,
    /// Whether the account had no room. Only a dry run gives a hold then.
    pub(super) short: bool,
}

/// The calendar period that an account is in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Page {
    pub starts: Micros,
    /// When the account turned to it, by the account's own time.
    pub turned: Micros,
    /// The period that it was in before, and its spend there. They are restored if the account was
    /// turned by a wrong clock that is then put right.
    pub other_starts: Micros,
    pub other_spent: f64,
}

/// The highest share that was last announced in this period, with the spend and the time then.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Alerted {
    pub share: f64,
    pub spent: f64,
    pub at: Micros,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Account {
    /// The account's own time, which never goes back: the store's clock plus `skew`.
    pub(super) now: Micros,
    pub(super) skew: Micros,
    pub(super) last_hold: Micros,
    pub(super) page: Page,
    pub(super) alerted: Alerted,
    pub(super) batches: Vec<Batch>,
    pub(super) buckets: Vec<Bucket>,
}

impl Account {
    pub fn spent(&self) -> f64 {
        self.buckets.iter().fold(0.0, |sum, it| sum + it.spent)
    }

    pub fn held(&self) -> f64 {
        self.batches.iter().fold(0.0, |sum, it| sum + it.held)
    }

    pub(super) fn has_uncapped_calls(&self) -> bool {
        self.batches.iter().any(|batch| batch.uncapped > 0.0)
    }

    /// Brings the account up to the present, and says whether the clock has stepped back.
    pub fn advance(&mut self, claim: &Claim, clock: Micros) -> bool {
        let stepped_back = clock + self.skew < self.now - SECOND;
        if stepped_back {
            self.skew = self.now - clock;
        }
        let now = self.now.max(clock + self.skew);
        self.now = now;

        let buckets = &mut self.buckets;
        for lapsed in self.batches.extract_if(.., |batch| batch.deadline <= now) {
            if let Some(bucket) = buckets.iter_mut().find(|it| it.opened == lapsed.bucket) {
                bucket.spent += lapsed.floor;
            }
        }
        match claim.rule.period {
            Period::Sliding(span) => self.age(span),
            Period::Calendar => self.turn_page(claim),
            Period::Total => {}
        }
        stepped_back
    }

    fn age(&mut self, span: Micros) {
        let gone = (self.buckets).partition_point(|bucket| bucket.charged + span <= self.now);
        if gone > 0 {
            let last_gone = self.buckets[gone - 1].opened;
            self.buckets.drain(..gone);
            self.batches.retain(|batch| batch.bucket > last_gone);
        }
        if self.alerted.at + span <= self.now {
            self.alerted = Alerted::default();
        }
    }

    /// Moves the account to the claim's calendar period. Holds carry over, since their calls will
    /// be charged to the new period. A caller whose clock is still in the period before does not
    /// turn the account back.
    fn turn_page(&mut self, claim: &Claim) {
        let (old, dates) = (self.page, claim.dates);
        if old.starts == dates.starts || old.starts == dates.ends {
            return;
        }
        self.page = Page {
            starts: dates.starts,
            turned: self.now,
            other_starts: old.starts,
            other_spent: self.spent(),
        };
        self.alerted = Alerted::default();
        if let Some(bucket) = self.buckets.first_mut() {
            let is_back = old.other_starts == dates.starts;
            bucket.spent = if is_back { old.other_spent } else { 0.0 };
        }
    }

    /// How long a store must keep the account if nothing more happens to it.
    pub fn lifetime(&self, claim: &Claim) -> Micros {
        let until = match claim.rule.period {
            Period::Sliding(span) => self.buckets.last().map_or(0.0, |it| it.charged + span),
            // A day more, so that it outlasts its period by every process's clock.
            Period::Calendar => self.now + claim.dates.ends - claim.dates.starts + DAY,
            Period::Total => {
                if self.spent() > 0.0 || self.batches.iter().any(|batch| batch.floor > 0.0) {
                    return f64::INFINITY;
                }
                (self.batches.iter()).fold(0.0, |last, batch| batch.deadline.max(last))
            }
        };
        (until - self.now).max(0.0)
    }

    /// Adds to the newest bucket, and returns that bucket's identity.
    pub(super) fn charge(&mut self, rule: &Rule, amount: f64) -> Micros {
        let now = self.now;
        let is_open = |bucket: &&mut Bucket| match rule.period {
            Period::Sliding(span) => now < bucket.opened + span / BUCKETS,
            _ => true,
        };
        if let Some(bucket) = self.buckets.last_mut().filter(is_open) {
            bucket.charged = now;
            bucket.spent += amount;
            return bucket.opened;
        }
        self.buckets.push(Bucket {
            opened: now,
            charged: now,
            spent: amount,
        });
        now
    }

    /// Lowers what was spent, newest first, as far as there is any. Holds are untouched.
    pub(super) fn credit(&mut self, mut amount: f64) {
        for bucket in self.buckets.iter_mut().rev() {
            let taken = amount.min(bucket.spent);
            bucket.spent -= taken;
            amount -= taken;
        }
    }

    /// Forgets spend and holds. A call in flight finds its bucket gone, and is charged in full.
    pub(super) fn reset(&mut self) {
        self.buckets.clear();
        self.batches.clear();
        self.alerted = Alerted::default();
        self.page.other_spent = 0.0;
        self.now += 1.0; // a bucket is known by its time, which the next one must not share
    }

    /// Puts a hold in its bucket, for one lease from now.
    pub(super) fn hold(&mut self, rule: &Rule, stake: &mut Stake) {
        let part = rule.lease_part();
        let (earliest, bucket) = (self.now + rule.lease + part, stake.bucket);
        let shared = self.batches.iter().rposition(|batch| {
            batch.bucket == bucket && (earliest..=earliest + part).contains(&batch.deadline)
        });
        let at = shared.unwrap_or_else(|| {
            self.batches.push(Batch {
                bucket,
                deadline: earliest + part,
                ..Batch::default()
            });
            self.batches.len() - 1
        });
        self.batches[at].add(stake, 1.0);
        stake.deadline = self.batches[at].deadline;
    }

    /// Removes a hold. If the hold has lapsed, it removes the spend that the lapse left instead.
    /// Returns the hold's bucket, unless that has aged out or the store has lost it.
    pub(super) fn withdraw(&mut self, stake: &Stake) -> Option<&mut Bucket> {
        let bucket = (self.buckets.iter_mut()).rfind(|it| it.opened == stake.bucket)?;
        let is_own =
            |batch: &Batch| batch.bucket == stake.bucket && batch.deadline == stake.deadline;
        if let Some(at) = self.batches.iter().rposition(is_own) {
            self.batches[at].add(stake, -1.0);
            if self.batches[at].calls <= 0.0 {
                self.batches.remove(at);
            }
        } else if self.page.turned < stake.deadline && stake.deadline <= self.now {
            bucket.spent = (bucket.spent - stake.floor).max(0.0);
        }
        Some(bucket)
    }

    /// The shares of the limit that `spent` reaches, and that were not yet announced in this
    /// period. A share is announced again if a higher limit has put the account back below it, but
    /// not if a credit has.
    pub(super) fn unannounced(&self, claim: &Claim, spent: f64) -> Vec<f64> {
        let last = self.alerted;
        let is_new = |share: f64| share > last.share || last.spent / claim.limit < share;
        (claim.rule.alerts.iter().copied())
            .filter(|&share| spent / claim.limit >= share && is_new(share))
            .collect()
    }

    /// Returns those shares, and notes that they have been announced.
    pub(super) fn announce(&mut self, claim: &Claim, spent: f64) -> Vec<f64> {
        let shares = self.unannounced(claim, spent);
        if let Some(&share) = shares.last() {
            let at = self.now;
            self.alerted = Alerted { share, spent, at };
        }
        shares
    }
}

impl Batch {
    fn add(&mut self, stake: &Stake, sign: f64) {
        self.calls += sign;
        self.uncapped += sign * f64::from(stake.uncapped);
        self.held += sign * stake.held;
        self.floor += sign * stake.floor;
    }
}

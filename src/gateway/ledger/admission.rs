//! Reserving, renewing and settling. Each function takes claims and, in the same order, their
//! accounts, which the store has brought up to the present. Each has a Lua script of the same name
//! as its twin.

use super::{Account, Claim, Demand, SECOND, Stake, Unit};

/// What an admitted call was given.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    /// The output that every enforced budget can afford.
    pub output: f64,
    /// One for each claim.
    pub stakes: Vec<Stake>,
}

/// An account has reached a share of a budget's limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Alert {
    pub budget: String,
    pub share: f64,
}

/// An enforced limit, just after a call was admitted.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub name: String,
    pub unit: Unit,
    pub limit: u64,
    pub remaining: u64,
    /// In seconds.
    pub resets_in: Option<f64>,
    pub is_quota: bool,
}

impl Grant {
    /// The dry runs that would have refused the call.
    pub fn exceeded(&self, claims: &[Claim]) -> Vec<String> {
        let short = claims.iter().zip(&self.stakes).filter(|(_, it)| it.short);
        short.map(|(claim, _)| claim.rule.name.clone()).collect()
    }

    pub fn standings(&self, claims: &[Claim]) -> Vec<Standing> {
        (claims.iter().zip(&self.stakes))
            .filter(|(claim, _)| claim.rule.enforced && claim.limit.is_finite())
            .map(|(claim, stake)| Standing {
                name: claim.rule.name.clone(),
                unit: claim.rule.unit,
                limit: claim.limit as u64,
                remaining: (claim.limit - stake.used) as u64,
                resets_in: Some(claim.span() / SECOND).filter(|span| span.is_finite()),
                is_quota: claim.rule.is_quota(),
            })
            .collect()
    }
}

/// The output that one account can grant, or `None` if it has no room for the call.
pub(super) fn offer(claim: &Claim, account: &Account, demand: &Demand) -> Option<f64> {
    let cost = demand.cost(&claim.rule);
    if cost.with(demand.most) == 0.0 {
        return Some(demand.most); // a call that costs nothing is admitted even in debt
    }
    let left = claim.limit - (account.spent() + account.held());
    if left <= 0.0 || left < cost.base {
        return None;
    }
    // The allowance is only a guess, so it must not keep the last of a quota from being used. Calls
    // then go one at a time, and only the last can leave a debt.
    if left < cost.allowance && account.has_uncapped_calls() {
        return None;
    }
    if cost.per_token == 0.0 {
        return Some(demand.most);
    }
    let affordable = (left - cost.base) / cost.per_token;
    if demand.uncapped && !claim.rule.is_quota() {
        // One uncapped call is always admitted, or a rate below `default_output` would be unusable.
        let fits = affordable >= demand.usual || !account.has_uncapped_calls();
        return fits.then_some(demand.most);
    }
    if affordable < demand.least {
        return None;
    }
    // An uncapped call leaves half for the calls that come while it runs.
    let half = affordable / 2.0;
    let halves = demand.uncapped && half >= demand.usual.max(demand.least);
    let share = if halves { half } else { affordable };
    Some(if share >= demand.most {
        demand.most
    } else {
        share.floor()
    })
}

/// A hold on every account or, if an enforced budget has no room, on none.
pub fn reserve(claims: &[Claim], accounts: &mut [Account], demand: &Demand) -> Option<Grant> {
    let mut output = demand.most;
    for (claim, account) in claims.iter().zip(&*accounts) {
        if claim.rule.enforced {
            output = output.min(offer(claim, account, demand)?);
        }
    }
    let take = |(claim, account): (&Claim, &mut Account)| {
        let (rule, offered) = (&claim.rule, offer(claim, account, demand));
        let own = if demand.uncapped && !rule.is_quota() {
            demand.usual
        } else {
            offered.unwrap_or(demand.least)
        };
        let (cost, used) = (demand.cost(rule), account.spent() + account.held());
        let mut held = cost.with(own.min(output)).max(cost.allowance);
        if offered.is_some() {
            held = held.min((claim.limit - used).max(0.0));
        }
        let mut stake = Stake {
            bucket: account.charge(rule, 0.0),
            deadline: 0.0,
            uncapped: demand.uncapped || cost.allowance > 0.0,
            held,
            floor: cost.floor,
            used: used + held,
            short: offered.is_none(),
        };
        account.hold(rule, &mut stake);
        account.last_hold = account.now;
        stake
    };
    let stakes = claims.iter().zip(accounts).map(take).collect();
    Some(Grant { output, stakes })
}

/// Starts a hold's lease afresh, and cuts the hold to what `demand` can cost. A hold that has
/// lapsed is taken again whatever the limit, because its call is still running.
pub fn renew(claims: &[Claim], accounts: &mut [Account], grant: &mut Grant, demand: &Demand) {
    for ((claim, account), stake) in claims.iter().zip(accounts).zip(&mut grant.stakes) {
        if account.withdraw(stake).is_none() {
            stake.bucket = account.charge(&claim.rule, 0.0);
        }
        let cost = demand.cost(&claim.rule);
        stake.held = (stake.held).min(cost.with(demand.most).max(cost.allowance));
        account.hold(&claim.rule, stake);
    }
}

/// Swaps a hold, if there is one, for one amount on each account. A negative amount is a credit,
/// and an infinite credit resets the account. An infinite charge adds nothing: it says that the
/// account has run out, and sets off the alerts that reaching the limit would.
pub fn settle(
    claims: &[Claim],
    accounts: &mut [Account],
    grant: Option<&Grant>,
    amounts: impl IntoIterator<Item = f64>,
) -> Vec<Alert> {
    let mut alerts = Vec::new();
    for (at, ((claim, account), amount)) in claims.iter().zip(accounts).zip(amounts).enumerate() {
        let has_run_out = amount == f64::INFINITY;
        // The part that the hold covered counts from the admission, and any debt counts from now.
        let mut rest = if has_run_out { 0.0 } else { amount };
        if let Some(stake) = grant.and_then(|grant| grant.stakes.get(at))
            && let Some(bucket) = account.withdraw(stake)
        {
            let covered = amount.min(stake.held);
            bucket.spent += covered;
            rest -= covered;
        }
        if rest > 0.0 {
            account.charge(&claim.rule, rest);
        } else if rest == f64::NEG_INFINITY {
            account.reset();
        } else if rest < 0.0 {
            account.credit(-rest);
        }
        if amount > 0.0 && !claim.rule.alerts.is_empty() {
            let spent = (account.spent()).max(if has_run_out { claim.limit } else { 0.0 });
            alerts.extend(
                account
                    .announce(claim, spent)
                    .into_iter()
                    .map(|share| Alert {
                        budget: claim.rule.name.clone(),
                        share,
                    }),
            );
        }
    }
    alerts
}

//! Accounts and grants as the shared stores keep them, and the arguments of the Lua scripts.
//! All are big-endian doubles; `docs/maintainers/stores.md` has the layouts.

use super::account::{Alerted, Batch, Bucket, Page};
use super::{Account, Claim, Demand, Grant, Period, Stake};

fn pack(numbers: impl IntoIterator<Item = f64>, bytes: &mut Vec<u8>) {
    for number in numbers {
        bytes.extend_from_slice(&number.to_be_bytes());
    }
}

fn unpack(bytes: &[u8]) -> Option<Vec<f64>> {
    let numbers: Vec<f64> = (whole(bytes)?.iter().copied().map(f64::from_be_bytes)).collect();
    numbers.iter().all(|it| it.is_finite()).then_some(numbers)
}

/// `items` in groups of `N`, unless some are left over.
fn whole<T, const N: usize>(items: &[T]) -> Option<&[[T; N]]> {
    let (groups, rest) = items.as_chunks();
    rest.is_empty().then_some(groups)
}

pub fn write_account(account: &Account) -> Vec<u8> {
    let (page, alerted, mut bytes) = (account.page, account.alerted, Vec::with_capacity(256));
    let head = [
        account.now,
        account.skew,
        account.spent(), // for the Lua, which would be slow to add it up
        account.last_hold,
        page.starts,
        page.turned,
        page.other_starts,
        page.other_spent,
        alerted.share,
        alerted.spent,
        alerted.at,
        account.batches.len() as f64,
    ];
    pack(head, &mut bytes);
    for it in &account.batches {
        let numbers = [
            it.bucket,
            it.deadline,
            it.calls,
            it.uncapped,
            it.held,
            it.floor,
        ];
        pack(numbers, &mut bytes);
    }
    for it in &account.buckets {
        pack([it.opened, it.charged, it.spent], &mut bytes);
    }
    bytes
}

pub fn read_account(bytes: &[u8]) -> Option<Account> {
    let numbers = unpack(bytes)?;
    let (&[now, skew, _, last_hold], rest) = numbers.split_first_chunk()?;
    let (&[starts, turned, other_starts, other_spent], rest) = rest.split_first_chunk()?;
    let (&[share, spent, at, batches], rest) = rest.split_first_chunk()?;
    let (batches, buckets) = rest.split_at_checked((batches as usize).checked_mul(6)?)?;
    let batch = |&[bucket, deadline, calls, uncapped, held, floor]: &[f64; 6]| Batch {
        bucket,
        deadline,
        calls,
        uncapped,
        held,
        floor,
    };
    let bucket = |&[opened, charged, spent]: &[f64; 3]| Bucket {
        opened,
        charged,
        spent,
    };
    Some(Account {
        now,
        skew,
        last_hold,
        page: Page {
            starts,
            turned,
            other_starts,
            other_spent,
        },
        alerted: Alerted { share, spent, at },
        batches: whole(batches)?.iter().map(batch).collect(),
        buckets: whole(buckets)?.iter().map(bucket).collect(),
    })
}

pub fn write_grant(grant: &Grant) -> Vec<u8> {
    let mut bytes = grant.output.to_be_bytes().to_vec();
    for it in &grant.stakes {
        let (uncapped, short) = (it.uncapped.into(), it.short.into());
        let numbers = [
            it.bucket,
            it.deadline,
            uncapped,
            it.held,
            it.floor,
            it.used,
            short,
        ];
        pack(numbers, &mut bytes);
    }
    bytes
}

pub fn read_grant(bytes: &[u8]) -> Option<Grant> {
    let numbers = unpack(bytes)?;
    let (&output, stakes) = numbers.split_first()?;
    let stake = |&[bucket, deadline, uncapped, held, floor, used, short]: &[f64; 7]| Stake {
        bucket,
        deadline,
        uncapped: uncapped == 1.0,
        held,
        floor,
        used,
        short: short == 1.0,
    };
    let stakes = whole(stakes)?.iter().map(stake).collect();
    Some(Grant { output, stakes })
}

/// A claim, as `load_accounts` in `account.lua` takes it.
pub fn write_claim(claim: &Claim) -> Vec<u8> {
    let (rule, dates, mut bytes) = (&claim.rule, claim.dates, Vec::with_capacity(96));
    let (kind, span) = match rule.period {
        Period::Sliding(span) => (0.0, span),
        Period::Calendar => (1.0, dates.ends - dates.starts),
        Period::Total => (2.0, 0.0),
    };
    let numbers = [
        kind,
        span,
        dates.starts,
        rule.lease,
        rule.lease_part(),
        claim.limit,
        rule.enforced.into(),
        rule.is_quota().into(),
        rule.alerts.len() as f64,
    ];
    pack(
        numbers.into_iter().chain(rule.alerts.iter().copied()),
        &mut bytes,
    );
    bytes
}

/// A demand and its cost on each claim, as `reserve.lua` and `renew.lua` take them.
pub fn write_demand(demand: &Demand, claims: &[Claim]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(32 + 32 * claims.len());
    let outputs = [
        demand.most,
        demand.least,
        demand.uncapped.into(),
        demand.usual,
    ];
    pack(outputs, &mut bytes);
    for claim in claims {
        let cost = demand.cost(&claim.rule);
        pack(
            [cost.base, cost.per_token, cost.floor, cost.allowance],
            &mut bytes,
        );
    }
    bytes
}

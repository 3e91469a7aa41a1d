//! When `auto` counts exactly.

use super::{Counted, Request, SeparateInputs};
use crate::count::Method;
use crate::error::Result;
use crate::outline::size_limits::with_oversize;
use crate::window::Fit;

/// Unusual text can have this many times as many tokens as the fast table finds, whatever `upper`
/// says. The worst kind measured, UTF-16 read as UTF-8, holds 1.8 times.
const MOST_UNDER: u64 = 2;
/// On ordinary text, the table's count is too high by at most one part in this many.
const ORDINARY_OVER: u64 = 5;
/// Text is dense if its margin is more than one part in this many of its count. Dense text may have
/// only a third of the tokens counted. The worst kind measured, random control characters for
/// Claude, has 0.47 of them.
const DENSE_MARGIN: u64 = 7;

impl Request<'_> {
    /// Counts the request and applies `fit`, counting again exactly if `auto` is left in doubt.
    #[inline(always)]
    pub(super) fn judge(
        &self,
        mut method: Method,
        fit: impl Fn(u64, &Counted) -> Option<Fit>,
    ) -> Result<(Counted, Option<Fit>)> {
        loop {
            let mut counted = self.count(method)?;
            if self.api.behaviour.separate_inputs {
                counted.inputs = Some(SeparateInputs::of(self, counted.estimate.method)?);
            }
            let fit = fit(counted.largest_prompt().1, &counted);
            let (files, totals) = (counted.attachments, counted.estimate.totals);
            let fit = fit.map(|fit| with_oversize(fit, &self.spec, files, totals));
            let may_refine = method == Method::Auto && counted.estimate.method == Method::Fast;
            let is_close = |fit| in_doubt(counted.largest_prompt(), counted.reuse.billed, fit);
            let refines = may_refine && fit.is_some_and(is_close);
            if !refines || self.spec.exact().is_err() {
                return Ok((counted, fit));
            }
            method = Method::Exact;
        }
    }
}

/// Whether an exact count could change the verdict on a prompt, of which `billed` tokens are known.
#[inline]
pub fn in_doubt((tokens, upper): (u64, u64), billed: u64, fit: Fit) -> bool {
    let margin = upper - tokens;
    let spare = fit.headroom.saturating_add_unsigned(margin);
    let estimated = tokens.saturating_sub(billed);
    let doubt = if spare >= 0 {
        estimated * (MOST_UNDER - 1)
    } else if margin > estimated / DENSE_MARGIN {
        estimated - estimated / 3
    } else {
        estimated / ORDINARY_OVER
    };
    spare.unsigned_abs() <= margin.max(doubt)
}

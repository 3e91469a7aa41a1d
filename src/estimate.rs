//! From a request to its estimate and its verdict. Every gate comes through here.

use std::rc::Rc;
use std::sync::Arc;

use crate::api::{self, Api, Output, Part, Reading, Sink};
use crate::bills::{Bills, Chain, Fingerprint};
use crate::error::{Fault, Result};
use crate::family::{Amounts, Framed};
use crate::guard::Fit;
use crate::method::{Chars, Method, Tally, Totals, Wire};
use crate::scratch::Scratch;
use crate::source::{Text, Value};
use crate::target::Target;
use crate::{text, wire};

/// `auto` trusts the fast table to within this fraction of its figure, whatever `upper` says:
/// `upper` covers real traffic, and odd text strays further.
const DOUBT: u64 = 5;

/// Content that the body does not show.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Unknown {
    pub path: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Estimate {
    pub totals: Totals,
    pub unknown: Vec<Unknown>,
    pub method: Method,
    pub api: Api,
    pub model: Option<Arc<str>>,
}

/// All that one pass over a request finds.
pub struct Survey {
    pub estimate: Estimate,
    pub output: Output,
    /// What to record the bill under; `None` if the bill will cover content out of sight.
    pub fingerprint: Option<Fingerprint>,
    /// The tokens that come from a recorded bill.
    billed: u64,
}

/// A request whose model and API are settled.
pub struct Request<'a> {
    body: Value<'a>,
    pub target: Rc<Target>,
    api: Api,
    bills: Option<&'a Bills>,
}

/// The tokens in plain text.
pub fn count(text: Text, target: &Target, method: Method) -> Result<u64> {
    match method {
        Method::Auto | Method::Fast => target.fast().units(text).map(text::tokens),
        Method::Exact => target.exact()?.units(text).map(text::tokens),
        Method::Wire => Ok(wire::tokens(wire::utf8_len(text))),
        Method::Chars => Ok(wire::tokens(text.chars())),
    }
}

impl<'a> Request<'a> {
    #[inline(always)]
    pub fn new(
        body: Value<'a>,
        model: Option<Text>,
        api: Option<Api>,
        bills: Option<&'a Bills>,
    ) -> Result<Self> {
        let target = match model {
            Some(name) => Target::of(name),
            None => Target::of(api::model_of(body)?.unwrap_or(Text::EMPTY)),
        };
        let api = api.map_or_else(|| Api::detect(body, target.profile.usual_api), Ok)?;
        Ok(Request {
            body,
            target,
            api,
            bills,
        })
    }

    #[inline(always)]
    pub fn survey(&self, method: Method) -> Result<Survey> {
        let method = if method == Method::Auto {
            Method::Fast
        } else {
            method
        };
        let mut chain = self.bills.map(|_| Chain::new(&self.target, self.api));
        let (reading, mut totals) = self.tally(method, |tally| {
            let reading = match &mut chain {
                Some(chain) => self
                    .watch(tally, |part, tally| chain.take(part, tally))
                    .inspect(|_| chain.close(tally)),
                None => self.api.read(self.body, tally),
            };
            Ok((reading?, tally.totals()))
        })?;
        let (mut fingerprint, mut billed) = (None, 0);
        if let Some((bills, chain)) = self.bills.zip(chain) {
            (fingerprint, billed) = bills.apply(chain, &mut totals);
        }
        let (unknown, model) = (self.unknown(&reading), self.target.name.clone());
        let estimate = Estimate {
            totals,
            unknown,
            method,
            api: self.api,
            model,
        };
        Ok(Survey {
            estimate,
            output: reading.output,
            fingerprint,
            billed,
        })
    }

    /// The survey, and how it fits `window` or else the model's limits.
    #[inline(always)]
    pub fn check(
        &self,
        mut method: Method,
        window: Option<u64>,
        reserve: Option<u64>,
    ) -> Result<(Survey, Fit)> {
        let limits = self.target.model.limits.with_window(window);
        loop {
            let survey = self.survey(method)?;
            let reserve = reserve.or(survey.output.cap);
            let Some(fit) = limits.guard(survey.estimate.totals.upper, reserve) else {
                let name = self.target.name.as_deref().map(str::to_owned);
                return Err(Box::new(Fault::UnknownModel(name)));
            };
            if method != Method::Auto || !survey.in_doubt(fit) || self.target.exact().is_err() {
                return Ok((survey, fit));
            }
            method = Method::Exact;
        }
    }

    /// The totals of the request cut to its first 0, 1, ... n messages.
    pub fn running_totals(&self, method: Method) -> Result<Vec<Totals>> {
        self.tally(method, |tally| {
            let mut running = Vec::new();
            self.watch(tally, |part, tally| {
                if matches!(part, Part::Message { .. }) {
                    running.push(tally.totals());
                }
            })?;
            running.push(tally.totals());
            Ok(running)
        })
    }

    /// For the fit: the names of the weights that may apply, the amount of each feature, and the
    /// tokens and margin that come from elsewhere.
    pub fn itemised(&self, method: Method) -> Result<(Vec<String>, Amounts, [u64; 2])> {
        let (target, mut amounts) = (&self.target, [0; _]);
        let counter = if method == Method::Exact {
            target.exact()?
        } else {
            target.fast()
        };
        let mut framed = Framed::new(&target.profile, self.api, counter);
        framed.itemise(&mut amounts);
        self.api.read(self.body, &mut framed)?;
        let allowed = framed.allowances();
        Ok((
            target
                .profile
                .variants(target.model.host.as_deref(), self.api),
            amounts,
            allowed,
        ))
    }

    fn tally<R>(&self, method: Method, run: impl FnOnce(&mut dyn Tally) -> Result<R>) -> Result<R> {
        let framed = |counter| Framed::new(&self.target.profile, self.api, counter);
        match method {
            Method::Auto | Method::Fast => run(&mut framed(self.target.fast())),
            Method::Exact => run(&mut framed(self.target.exact()?)),
            Method::Wire => run(&mut Wire::default()),
            Method::Chars => run(&mut Chars::default()),
        }
    }

    /// Reads the request into `tally`, showing `before` each part first.
    fn watch(
        &self,
        tally: &mut dyn Tally,
        before: impl FnMut(&Part, &dyn Tally),
    ) -> Result<Reading> {
        self.api.read(self.body, &mut Watched { tally, before })
    }

    fn unknown(&self, reading: &Reading) -> Vec<Unknown> {
        if reading.unknown.is_empty() {
            return Vec::new();
        }
        let (positions, reasons): (Vec<_>, Vec<_>) = reading.unknown.iter().copied().unzip();
        let found = self.body.paths(&positions).into_iter().zip(reasons);
        found
            .map(|(path, reason): (_, &str)| Unknown {
                path,
                reason: reason.into(),
            })
            .collect()
    }
}

impl Survey {
    /// Whether an exact count could change the verdict.
    fn in_doubt(&self, fit: Fit) -> bool {
        let (tokens, upper) = (self.estimate.totals.tokens(), self.estimate.totals.upper);
        let margin = upper - tokens;
        let spare = fit.headroom.saturating_add_unsigned(margin);
        spare.unsigned_abs() <= margin.max(tokens.saturating_sub(self.billed) / DOUBT)
    }
}

struct Watched<'a, F> {
    tally: &'a mut dyn Tally,
    before: F,
}

impl<F: FnMut(&Part, &dyn Tally)> Sink for Watched<'_, F> {
    fn take(&mut self, part: &Part) -> Result<Option<&'static str>> {
        // Both may read a text, so it is decoded once.
        if let Part::Text(text) = *part
            && !matches!(text, Text::Utf8(_))
            && text.storage().0.len() <= Text::BLOCK
        {
            let mut utf8 = Scratch::take();
            text.append_to(&mut utf8);
            return self.take(&Part::Text(Text::Utf8(&utf8)));
        }
        (self.before)(part, self.tally);
        self.tally.take(part)
    }
}

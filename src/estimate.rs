//! From a request to its estimate and its verdict. Every gate comes through here.

use std::rc::Rc;
use std::sync::Arc;

use crate::bills::{Bills, Chain, Fingerprint};
use crate::count::framing::{Amounts, FramingEstimator};
use crate::count::{Chars, Estimator, Method, Totals, Wire};
use crate::count::{text, wire};
use crate::error::{Error, ErrorKind, Result};
use crate::input::compact;
use crate::input::{Text, Value};
use crate::models::ModelSpec;
use crate::scratch::Scratch;
use crate::shapes::{self, Api, Output, Part, Reading, Sink};
use crate::window::Fit;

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
    pub spec: Rc<ModelSpec>,
    api: Api,
    bills: Option<&'a Bills>,
}

/// The tokens in plain text.
pub fn count(text: Text, spec: &ModelSpec, method: Method) -> Result<u64> {
    match method {
        Method::Auto | Method::Fast => spec.fast().units(text).map(text::tokens),
        Method::Exact => spec.exact()?.units(text).map(text::tokens),
        Method::Wire => Ok(wire::tokens(compact::utf8_len(text))),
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
        let spec = match model {
            Some(name) => ModelSpec::of(name),
            None => ModelSpec::of(shapes::model_of(body)?.unwrap_or(Text::EMPTY)),
        };
        let api = api.map_or_else(|| Api::detect(body, &spec), Ok)?;
        Ok(Request {
            body,
            spec,
            api,
            bills,
        })
    }

    /// Gives `sink` the request's parts.
    #[inline]
    pub fn read(&self, sink: &mut dyn Sink) -> Result<Reading> {
        self.api.read(self.body, sink)
    }

    #[inline(always)]
    pub fn survey(&self, method: Method) -> Result<Survey> {
        let method = if method == Method::Auto {
            Method::Fast
        } else {
            method
        };
        let mut chain = self.bills.map(|_| Chain::new(&self.spec, self.api));
        let (reading, mut totals) = self.estimator(method, |estimator| {
            let reading = match &mut chain {
                Some(chain) => self
                    .watch(estimator, |part, estimator| chain.take(part, estimator))
                    .inspect(|_| chain.close(estimator)),
                None => self.read(estimator),
            };
            Ok((reading?, estimator.totals()))
        })?;
        let (mut fingerprint, mut billed) = (None, 0);
        if let Some((bills, chain)) = self.bills.zip(chain) {
            (fingerprint, billed) = bills.apply(chain, &mut totals);
        }
        let (unknown, model) = (self.unknown(&reading), self.spec.name.clone());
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
        let limits = self.spec.model.limits.with_window(window);
        loop {
            let survey = self.survey(method)?;
            let reserve = reserve.or(survey.output.cap);
            let Some(fit) = limits.guard(survey.estimate.totals.upper, reserve) else {
                let name = self.spec.name.as_deref().map(str::to_owned);
                return Err(Error::from(ErrorKind::UnknownModel(name)));
            };
            if method != Method::Auto || !survey.in_doubt(fit) || self.spec.exact().is_err() {
                return Ok((survey, fit));
            }
            method = Method::Exact;
        }
    }

    /// The totals of the request cut to its first 0, 1, ... n messages.
    pub fn running_totals(&self, method: Method) -> Result<Vec<Totals>> {
        self.estimator(method, |estimator| {
            let mut running = Vec::new();
            self.watch(estimator, |part, estimator| {
                if matches!(part, Part::Message { .. }) {
                    running.push(estimator.totals());
                }
            })?;
            running.push(estimator.totals());
            Ok(running)
        })
    }

    /// For the fit: the names of the weights that may apply, the amount of each feature, and the
    /// tokens and margin that come from elsewhere.
    pub fn itemised(&self, method: Method) -> Result<(Vec<String>, Amounts, [u64; 2])> {
        let (spec, mut amounts) = (&self.spec, [0; _]);
        let counter = if method == Method::Exact {
            spec.exact()?
        } else {
            spec.fast()
        };
        let mut framed = FramingEstimator::new(spec, self.api, counter);
        framed.itemise(&mut amounts);
        self.read(&mut framed)?;
        let allowed = framed.allowances();
        Ok((spec.weight_names(self.api), amounts, allowed))
    }

    fn estimator<R>(
        &self,
        method: Method,
        run: impl FnOnce(&mut dyn Estimator) -> Result<R>,
    ) -> Result<R> {
        let framed = |counter| FramingEstimator::new(&self.spec, self.api, counter);
        match method {
            Method::Auto | Method::Fast => run(&mut framed(self.spec.fast())),
            Method::Exact => run(&mut framed(self.spec.exact()?)),
            Method::Wire => run(&mut Wire::default()),
            Method::Chars => run(&mut Chars::default()),
        }
    }

    /// Reads the request into `estimator`, showing `before` each part first.
    fn watch(
        &self,
        estimator: &mut dyn Estimator,
        before: impl FnMut(&Part, &dyn Estimator),
    ) -> Result<Reading> {
        self.read(&mut Watched { estimator, before })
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
    estimator: &'a mut dyn Estimator,
    before: F,
}

impl<F: FnMut(&Part, &dyn Estimator)> Sink for Watched<'_, F> {
    fn take(&mut self, at: Value, part: &Part) -> Result<Option<&'static str>> {
        // Both may read a text, so it is decoded once.
        if let Part::Text(text) = *part
            && !matches!(text, Text::Utf8(_))
            && text.storage().0.len() <= Text::BLOCK
        {
            let mut utf8 = Scratch::take();
            text.append_to(&mut utf8);
            return self.take(at, &Part::Text(Text::Utf8(&utf8)));
        }
        (self.before)(part, self.estimator);
        self.estimator.take(at, part)
    }
}

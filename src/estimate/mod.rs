//! From a request to its estimate and its verdict. Every check comes through here.

mod auto;
mod open;
mod resume;
mod separate_inputs;
#[cfg(test)]
mod tests;

use std::rc::Rc;
use std::sync::Arc;

use crate::count::ModelSpec;
use crate::count::framing::{FramingEstimator, Itemised, Itemiser};
use crate::count::text::{self, Counter};
use crate::count::wire;
use crate::count::{Chars, Estimator, Method, Totals, Wire};
use crate::error::{Error, Result};
use crate::input::compact;
use crate::input::{Skipped, Text, Value};
use crate::models;
use crate::outline::{Builder, Outline};
use crate::prefixes::{Bills, History, Recorder, Reuse, Segments};
pub use crate::shapes::Unknown;
use crate::shapes::{self, Api, Output, Part, ReadMode, ReaderNotes, ReplyOptions, Sink};
use crate::window::{Attachments, Fit, Leniency, Limits};
pub use auto::in_doubt;
pub use open::Options;
use separate_inputs::SeparateInputs;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Estimate {
    pub totals: Totals,
    pub unknown: Vec<Unknown>,
    pub method: Method,
    pub api: Api,
    pub model: Option<Arc<str>>,
}

/// All that one pass over a request finds.
pub struct Counted {
    pub estimate: Estimate,
    pub output: Output,
    pub reuse: Reuse,
    pub attachments: Attachments,
    /// Set when the request was counted with a holder's bills.
    pub segments: Option<Box<Segments>>,
    /// The provider cuts a prompt that is too long, and does not refuse it.
    pub shortened: bool,
    /// Set when the request holds separate inputs.
    inputs: Option<SeparateInputs>,
}

/// A request whose model and API are settled.
pub struct Request<'a> {
    /// A request whose history is known is abridged: it has every top-level member, but only its
    /// last tool and its new messages. Code that needs the rest calls [`Request::whole`].
    pub body: Value<'a>,
    pub spec: Rc<ModelSpec>,
    pub api: Api,
    bills: Option<&'a Bills>,
    /// For a request that has been sent before, the checkpoints to resume from and to save.
    history: Option<&'a History<'a>>,
}

/// The tokens in plain text.
pub fn count(text: Text, spec: &ModelSpec, method: Method) -> Result<u64> {
    match spec.first_method(method) {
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
        let api = api.map_or_else(|| Api::detect(body, &spec.hints), Ok)?;
        Ok(Request {
            body,
            spec,
            api,
            bills,
            history: None,
        })
    }

    /// The body with nothing left out. It fails for an abridged request, which is then opened again.
    pub fn whole(&self) -> Result<Value<'a>> {
        match self.history {
            Some(History { known: Some(_), .. }) => Err(Error::abridged()),
            _ => Ok(self.body),
        }
    }

    /// Gives `sink` the request's parts.
    #[inline]
    pub fn read(&self, sink: &mut dyn Sink) -> Result<ReaderNotes> {
        self.whole()?;
        let tokens = |cleared| {
            self.estimator(Method::Fast, |estimator| {
                self.read_in(ReadMode::Measure { cleared }, estimator)?;
                Ok(estimator.totals().tokens())
            })
        };
        self.read_in(ReadMode::Full(&tokens), sink)
    }

    #[inline]
    fn read_in(&self, pass: ReadMode, sink: &mut dyn Sink) -> Result<ReaderNotes> {
        self.api.read(self.body, &self.spec.hints, pass, sink)
    }

    #[inline(always)]
    pub fn count(&self, method: Method) -> Result<Counted> {
        let method = self.spec.first_method(method);
        match self.history {
            _ if self.spec.renders(self.api, method) => self.count_rendered(),
            Some(history) => self.resume(history, method),
            None => self.count_whole(method),
        }
    }

    /// The count of the prompt that the model's own template writes, which no bill can improve.
    #[cold]
    fn count_rendered(&self) -> Result<Counted> {
        let body = self.whole()?;
        let mut counted = self.count_whole(Method::Exact)?;
        let mut estimated = counted.estimate.totals;
        if counted.reuse.billed > 0 {
            let unbilled = Request {
                spec: Rc::clone(&self.spec),
                bills: None,
                ..*self
            };
            estimated = unbilled.count_whole(Method::Exact)?.estimate.totals;
        }
        counted.estimate.totals = self.spec.rendered(body, estimated)?;
        (counted.reuse.billed, counted.reuse.unbilled) = (0, counted.estimate.totals.tokens());
        Ok(counted)
    }

    // Forcing these inlines spares a short check 6%, which it would spend moving their results.
    #[inline(always)]
    fn count_whole(&self, method: Method) -> Result<Counted> {
        if self.bills.is_none() && matches!(method, Method::Fast | Method::Exact) {
            let mut estimator = FramingEstimator::new(&self.spec, self.api, self.counter(method)?);
            let notes = self.read_in(ReadMode::Quick, &mut estimator)?;
            if !notes.looks_ahead {
                return Ok(self.counted(method, &notes, &estimator));
            }
            return self.count_recording(method, true);
        }
        self.count_recording(method, false)
    }

    /// Counts by any method, and applies the holder's bills if there are any. In a few requests a
    /// later message changes what an earlier one costs. Those are read again with `looks_ahead`.
    fn count_recording(&self, method: Method, looks_ahead: bool) -> Result<Counted> {
        self.estimator(method, |estimator| {
            let mut sink = Recording {
                estimator,
                recorder: self.recorder(),
            };
            let mut notes = self.read_looking(looks_ahead, &mut sink)?;
            if notes.looks_ahead && !looks_ahead {
                return self.count_recording(method, true);
            }
            Ok(self.billed(method, &mut notes, sink.estimator, sink.recorder))
        })
    }

    fn read_looking(&self, ahead: bool, sink: &mut dyn Sink) -> Result<ReaderNotes> {
        match ahead {
            true => self.read(sink),
            false => self.read_in(ReadMode::Quick, sink),
        }
    }

    #[inline]
    fn recorder(&self) -> Option<Recorder> {
        let bills = self.bills?;
        Some(Recorder::new(
            bills,
            &self.spec,
            self.api,
            self.terms().continues,
        ))
    }

    /// What a reading of the request has found.
    #[inline(always)]
    fn counted(
        &self,
        method: Method,
        notes: &ReaderNotes,
        estimator: &(impl Estimator + ?Sized),
    ) -> Counted {
        Counted {
            estimate: self.estimate(estimator.totals(), self.unknown(&notes.unknown), method),
            output: notes.output,
            reuse: Reuse::default(),
            attachments: estimator.attachments(),
            segments: None,
            shortened: notes.shortened,
            inputs: None,
        }
    }

    /// As [`Request::counted`], with the holder's bills applied.
    fn billed(
        &self,
        method: Method,
        notes: &mut ReaderNotes,
        estimator: &dyn Estimator,
        recorder: Option<Recorder>,
    ) -> Counted {
        let (Some(bills), Some(mut recorder)) = (self.bills, recorder) else {
            return self.counted(method, notes, estimator);
        };
        recorder.finish(self.body, estimator);
        let mut totals = estimator.totals();
        let reuse = bills.apply(&recorder, &mut totals);
        (notes.unknown).retain(|&(at, _)| Some(at) != reuse.sized_response);
        let mut counted = self.counted(method, notes, estimator);
        (counted.estimate.totals, counted.reuse) = (totals, reuse);
        counted.segments = Some(recorder.into_segments());
        counted
    }

    /// The model's limits, under `window` or else any window that the body sets.
    #[inline]
    pub fn limits(&self, window: Option<u64>) -> Limits {
        let own = self.api.behaviour.window.and_then(|find| find(self.body));
        let own = own.map(|own| own.min(self.spec.model.trained_window.unwrap_or(own)));
        let mut limits = self.spec.model.limits.with_window(window.or(own));
        if self.api.behaviour.lowers_cap {
            limits.max_output_tokens = None;
        }
        limits
    }

    /// The count, and how it fits `window` or else the model's limits.
    #[inline(always)]
    pub fn check(
        &self,
        method: Method,
        window: Option<u64>,
        reserve: Option<u64>,
    ) -> Result<(Counted, Fit)> {
        self.check_within(method, self.limits(window), reserve)
    }

    #[inline(always)]
    pub fn check_within(
        &self,
        method: Method,
        limits: Limits,
        reserve: Option<u64>,
    ) -> Result<(Counted, Fit)> {
        let fit =
            |projected, counted: &Counted| limits.check(projected, counted.output.cap, reserve);
        match self.judge(method, fit)? {
            (counted, Some(fit)) => Ok((counted, fit)),
            (_, None) => {
                let name = self.spec.name.as_deref().map(str::to_owned);
                Err(models::unknown_model(name.as_deref()))
            }
        }
    }

    /// The count, and whether the provider will serve the request; `None` if no limit is known.
    pub fn admit(&self, method: Method, limits: Limits) -> Result<(Counted, Option<Fit>)> {
        self.judge(method, |projected, counted| {
            let leniency = Leniency {
                shortens_input: counted.shortened,
                cap_past_window: self.spec.allows_cap_past_window || self.api.behaviour.lowers_cap,
            };
            // A request that `check` passes gets the same verdict here.
            let cap = counted.output.cap;
            let whole = limits.check(projected, cap, None).filter(|fit| fit.fits());
            whole.or_else(|| limits.admit(projected, cap, leniency))
        })
    }

    pub fn terms(&self) -> ReplyOptions<'a> {
        ReplyOptions::of(self.api, self.body)
    }

    /// Every output cap in the request.
    pub fn caps(&self) -> Result<Vec<Value<'a>>> {
        self.whole()?;
        let pass = ReadMode::Measure { cleared: false };
        let caps = self.read_in(pass, &mut Chars::default())?.caps;
        Ok(caps.into_iter().map(|cap| self.body.at(cap)).collect())
    }

    /// The estimate, and the blocks that make it up.
    pub fn outline(&self, method: Method) -> Result<(Outline<'a>, Estimate)> {
        let method = self.spec.first_method(method);
        let (mut outline, reading, mut totals) = self.estimator(method, |estimator| {
            let mut builder = Builder::new(self.body, self.api.history(), estimator);
            let reading = self.read(&mut builder)?;
            Ok((builder.finish(), reading, estimator.totals()))
        })?;
        if method == Method::Wire {
            outline.spread_by_length();
        }
        if self.spec.renders(self.api, method) {
            totals = self.spec.rendered(self.body, totals)?;
        }
        Ok((
            outline,
            self.estimate(totals, self.unknown(&reading.unknown), method),
        ))
    }

    fn estimate(&self, totals: Totals, unknown: Vec<Unknown>, method: Method) -> Estimate {
        Estimate {
            totals,
            unknown,
            method,
            api: self.api,
            model: self.spec.name.clone(),
        }
    }

    /// For the fitting tool: the features of the request cut to its first 0, 1, ... n messages.
    pub fn itemised(&self, method: Method) -> Result<Vec<Itemised>> {
        let mut itemiser = Itemiser::new(self.framing_estimator(method)?);
        self.read(&mut itemiser)?;
        Ok(itemiser.finish())
    }

    pub fn estimator<R>(
        &self,
        method: Method,
        run: impl FnOnce(&mut dyn Estimator) -> Result<R>,
    ) -> Result<R> {
        match self.spec.first_method(method) {
            Method::Wire => run(&mut Wire::default()),
            Method::Chars => run(&mut Chars::default()),
            method => run(&mut self.framing_estimator(method)?),
        }
    }

    #[inline]
    fn framing_estimator(&self, method: Method) -> Result<FramingEstimator<'_>> {
        Ok(FramingEstimator::new(
            &self.spec,
            self.api,
            self.counter(method)?,
        ))
    }

    #[inline]
    fn counter(&self, method: Method) -> Result<Counter<'_>> {
        match method {
            Method::Exact => self.spec.exact(),
            _ => Ok(self.spec.fast()),
        }
    }

    /// Turns the positions at which a reader noted unseen content into paths.
    #[inline]
    fn unknown(&self, noted: &[(usize, &'static str)]) -> Vec<Unknown> {
        if noted.is_empty() {
            return Vec::new();
        }
        let (positions, reasons): (Vec<_>, Vec<&str>) = noted.iter().copied().unzip();
        let skipped = self.history.map_or(Skipped::default(), |it| it.skipped);
        let paths = self.body.paths_with(&positions, skipped);
        (paths.into_iter().zip(reasons))
            .map(|(path, reason)| Unknown {
                path,
                reason: reason.into(),
            })
            .collect()
    }
}

/// Passes parts to an estimator. A guarded request's parts go through a recorder first.
struct Recording<'a> {
    estimator: &'a mut dyn Estimator,
    recorder: Option<Recorder>,
}

impl Sink for Recording<'_> {
    fn take(&mut self, at: Value, part: &Part) -> Result<Option<&'static str>> {
        match &mut self.recorder {
            Some(recorder) => recorder.take(at, part, self.estimator),
            None => self.estimator.take(at, part),
        }
    }

    fn ignored(&mut self, at: Value, part: &Part) {
        match &mut self.recorder {
            Some(recorder) => recorder.ignored(at, part, self.estimator),
            None => self.estimator.ignored(at, part),
        }
    }
}

impl Counted {
    /// The `tokens` and `upper` of what the model must read at once.
    #[inline]
    fn largest_prompt(&self) -> (u64, u64) {
        let totals = self.estimate.totals;
        match self.inputs {
            Some(inputs) if inputs.count > 1 => inputs.largest,
            _ => (totals.tokens(), totals.upper),
        }
    }

    /// The most input that can be billed: `upper`, less what the provider will cut to fit `limits`.
    pub fn input_to_hold(&self, limits: Limits) -> u64 {
        let prompts = self.inputs.map_or(1, |inputs| inputs.count.max(1));
        let each = limits.largest_input().filter(|_| self.shortened);
        let upper = self.estimate.totals.upper;
        each.map_or(upper, |each| upper.min(each.saturating_mul(prompts)))
    }
}

//! The guard's one reading of a request: its estimate, its verdict, and all else that a call needs
//! to know once the request is closed. It keeps none of the text.

use std::sync::Arc;

use super::cache::Prompt;
use super::cap::{self, CapPlace};
use super::learnt::LiveLimits;
use super::limit::{Bound, LearntLimit};
use super::prices::Surcharges;
use crate::count::text::fast::Table;
use crate::count::{Method, ModelSpec};
use crate::error::{Error, Result};
use crate::estimate::{Estimate, Request};
use crate::input::{Text, Value, pick};
use crate::models::{MAX_NAME, Model};
use crate::prefixes::Reuse;
use crate::shapes::{self, Output};
use crate::window::{Fit, Limits};

/// An id is cut to this many bytes. No provider's is as long, so a cut one matches nothing.
const MAX_RESPONSE_ID: usize = 1024;
/// Providers take only a few, and each costs a look-up of its price. A quota refuses a request that
/// names more, since one of the others could be the dearest.
const MAX_FALLBACKS: usize = 16;

/// Which verdict is wanted.
#[derive(Clone, Copy)]
pub enum Question {
    /// No verdict, only the estimate.
    Size,
    /// Whether the provider will serve the request. There is no verdict if no limit is known.
    Admission,
    /// Whether it fits with room for the whole reply, as `check` asks.
    Check {
        bound: Bound,
        window: Option<u64>,
        reserve: Option<u64>,
    },
}

/// How a request is to be read.
#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    pub question: Question,
    pub method: Method,
    pub learnt: &'a LiveLimits,
    /// A deployment's own limit on the input, which replaces the model's window.
    pub max_input: Option<u64>,
    /// Who serves the request, where its URL says so.
    pub host: Option<&'a str>,
    /// The request came as JSON text.
    pub is_text: bool,
    /// The model was given apart from the body.
    pub overrides_model: bool,
    pub stakes: Stakes,
}

/// What the guard's budgets need from a reading.
#[derive(Clone, Copy, Default)]
pub struct Stakes {
    /// The call needs a price.
    pub priced: bool,
    /// An enforced quota holds the call, so it is counted exactly if it can be.
    pub under_quota: bool,
    /// The guard has a quota, enforced or not, so the call may need a place for a cap.
    pub may_add_cap: bool,
}

pub struct Assessment {
    pub estimate: Estimate,
    pub fit: Option<Fit>,
    pub model: Arc<Model>,
    /// The name that all spellings of the model share, for a budget that goes by model.
    pub account_name: Arc<str>,
    /// The name in the body, where another was given in its place.
    pub replaced_name: Option<String>,
    /// The model's limits, before any learnt one.
    pub limits: Limits,
    pub learnt_limit: Option<LearntLimit>,
    /// The most input that can be billed.
    pub input_to_hold: u64,
    pub output: Output,
    /// Under a quota, a cap that the server may ignore. The call is held as if it had none.
    pub doubtful_cap: Option<u64>,
    /// The most that one reply can be, with no cap.
    pub largest_output: u64,
    /// Where a cap can be added. It is looked for only if one may be.
    pub cap_place: Option<CapPlace>,
    /// The body is searched for these only if the call needs a price.
    pub surcharges: Surcharges,
    pub fallbacks: Vec<Fallback>,
    pub reuse: Reuse,
    /// The request as the provider's cache sees it.
    pub prompt: Option<Prompt>,
    /// The id of the stored response that the request continues.
    continues: Option<String>,
    /// The provider keeps the response, so that a later request can continue it.
    pub stores: bool,
    pub streams: bool,
    /// The reply is a stream that will not report its usage.
    pub omits_usage: bool,
    /// How the reply's text is counted.
    pub table: Table,
}

/// A model that is tried if the requested one fails or declines: one of Anthropic's `fallbacks`, or
/// of OpenRouter's `models`.
pub struct Fallback {
    pub model: String,
    /// In place of the request's.
    pub cap: Option<u64>,
    pub fast: bool,
}

impl Assessment {
    /// What a reply with no cap is taken to reach when nothing on record bounds it.
    pub const UNKNOWN_LARGEST_OUTPUT: u64 = 32_768;

    pub fn of(request: &Request, inquiry: &Inquiry) -> Result<Self> {
        let (spec, body) = (&request.spec, request.body);
        // A margin covers real traffic, but a quota must hold against text that is made to pass it.
        let method = match inquiry.method {
            Method::Auto if inquiry.stakes.under_quota && spec.exact().is_ok() => Method::Exact,
            method => method,
        };
        let (bound, window) = match inquiry.question {
            Question::Check { bound, window, .. } => (bound, window),
            _ => (Bound::Certain, None),
        };
        let mut listed = request.limits(window);
        if inquiry.max_input.is_some() {
            (listed.context_window, listed.max_input_tokens) = (None, inquiry.max_input);
        }
        let learnt_limit = inquiry.learnt.of(&spec.model);
        let limits = learnt_limit.map_or(listed, |learnt| learnt.lower(listed, bound));
        let (mut counted, fit) = match inquiry.question {
            Question::Size => (request.count(method)?, None),
            Question::Admission => request.admit(method, limits)?,
            Question::Check { reserve, .. } => {
                let (counted, fit) = request.check_within(method, limits, reserve)?;
                (counted, Some(fit))
            }
        };

        // The body may be abridged, so what its old messages hold comes from the count.
        let mut surcharges = match inquiry.stakes.priced {
            true => Surcharges::of(body),
            false => Surcharges::default(),
        };
        surcharges.long_cache |= counted.reuse.has_long_marker;
        surcharges.audio_in |= counted.reuse.has_audio;
        let mut output = counted.output;
        output.least_cap = output.least_cap.max(cap::thinking_budget(body) + 1);
        let host = inquiry.host.or(spec.model.host.as_deref());
        let is_doubtful =
            |cap: &mut u64| inquiry.stakes.under_quota && !cap::is_binding(request.api, body, *cap);
        let doubtful_cap = output.cap.take_if(is_doubtful).filter(|&cap| cap > 0);
        let may_add_cap = inquiry.stakes.may_add_cap && output.cap.is_none();
        let replaced = inquiry.overrides_model.then(|| shapes::model_of(body).ok());
        let mut fallbacks = fallbacks(body);
        if fallbacks.len() > MAX_FALLBACKS && inquiry.stakes.under_quota {
            let reason = format!("a request may name at most {MAX_FALLBACKS} fallback models");
            return Err(Error::invalid(reason));
        }
        fallbacks.truncate(MAX_FALLBACKS);
        let terms = request.terms();
        let continues = terms.continues.and_then(Value::as_text);
        // A prompt that the provider may cut can leave any part of the window to the reply.
        let least_input = counted.estimate.totals.tokens() * u64::from(!counted.shortened);
        Ok(Assessment {
            fit,
            model: Arc::clone(&spec.model),
            account_name: Arc::clone(&spec.account_name),
            replaced_name: replaced
                .flatten()
                .flatten()
                .map(|name| owned(name, MAX_NAME)),
            limits: listed,
            learnt_limit,
            input_to_hold: counted.input_to_hold(limits),
            output,
            doubtful_cap,
            largest_output: largest_output(limits, least_input),
            cap_place: may_add_cap
                .then(|| CapPlace::of(request.api, body, host, inquiry.is_text))
                .flatten(),
            surcharges,
            fallbacks,
            reuse: counted.reuse,
            prompt: Prompt::new(request, &mut counted),
            continues: continues.map(|id| owned(id, MAX_RESPONSE_ID)),
            stores: terms.stores,
            streams: terms.streams,
            omits_usage: terms.omits_usage,
            table: spec.family.table,
            estimate: counted.estimate,
        })
    }

    /// The id of the stored response that the request continues, if its size is not known.
    pub fn missing_response(&self) -> Option<&str> {
        let id = self.continues.as_deref();
        id.filter(|_| self.reuse.sized_response.is_none())
    }

    /// Whether the request is too long, over a guard's `target`, or for a model that has been found
    /// to take less than its listed limit.
    pub fn may_not_fit(&self, target: Option<u64>) -> bool {
        self.fit.is_some_and(|fit| !fit.fits())
            || self.learnt_limit.is_some()
            || target.is_some_and(|target| self.estimate.totals.upper > target)
    }

    /// The largest cap that any attempt has.
    pub fn cap(&self) -> Option<u64> {
        let others = self.fallbacks.iter().filter_map(|fallback| fallback.cap);
        self.output.cap.map(|own| others.fold(own, u64::max))
    }

    /// The most that all the replies can be, taking each to be `uncapped` if there is no cap.
    pub fn all_output(&self, uncapped: u64) -> u64 {
        (self.cap().unwrap_or(uncapped)).saturating_mul(self.output.replies())
    }

    /// The part of the request's size that is its output cap.
    pub fn output_in_window(&self) -> u64 {
        let apart = self.limits.context_window.is_none() && self.limits.max_input_tokens.is_some();
        self.output.cap.filter(|_| !apart).unwrap_or(0)
    }

    /// Whether the server must have cut the prompt without a word, to bill so little for it.
    pub fn was_cut_to(&self, billed: u64) -> bool {
        let totals = self.estimate.totals;
        billed < totals.tokens()
            && ModelSpec::of(self.model.name.as_str().into()).must_have_cut(totals, billed)
    }
}

fn largest_output(limits: Limits, input: u64) -> u64 {
    let left = limits.context_window.map(|all| all.saturating_sub(input));
    let least = left.into_iter().chain(limits.max_output_tokens).min();
    least.unwrap_or(Assessment::UNKNOWN_LARGEST_OUTPUT)
}

fn fallbacks(body: Value) -> Vec<Fallback> {
    let [own, merged] = pick!(body, b"fallbacks" | b"models", b"extra_body");
    if !own.is_set() && !merged.is_set() {
        return Vec::new();
    }
    let nested = merged.each().flat_map(|it| {
        let [lists] = pick!(it, b"fallbacks" | b"models");
        lists.each()
    });
    let lists = own.each().chain(nested);
    // An SDK sends the `model` in `extra_body` in place of the request's own.
    let overriding = merged.each().filter(|it| it.as_text().is_none());
    let entries = overriding.chain(lists.flat_map(Value::children));
    let found = entries.filter_map(|entry| {
        let [model, cap, speed] = pick!(entry, b"model", b"max_tokens", b"speed");
        let name = entry.as_text().or_else(|| model.each().last()?.as_text())?;
        Some(Fallback {
            model: owned(name, MAX_NAME),
            cap: cap.each().filter_map(Output::tokens_in).max(),
            fast: speed.each().any(|speed| speed.word() == b"fast"),
        })
    });
    found.take(MAX_FALLBACKS + 1).collect()
}

fn owned(text: Text, most: usize) -> String {
    String::from_utf8_lossy(&text.head(most)).into_owned()
}

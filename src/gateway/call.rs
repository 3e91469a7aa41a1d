//! One call to a provider, as a state machine: assessed, entered, in flight, ended.
//!
//! It says what to hold and what to charge. Its owner takes the hold, feeds the reply's scanner
//! and looks up prices.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::assessment::Assessment;
use super::charge::{self, Expected, Outcome, Timing};
use super::learnt::{FromBill, Learnt, Served};
use super::ledger::{Need, Spend};
use super::prices::{PriceList, Rate, Surcharges};
use super::reply::{Overflow, Scanner, Tokens, Usage};

/// How often a call that is being fed offers to renew its hold. The hold decides whether to.
const RENEW_EVERY: Duration = Duration::from_millis(10);

/// What a quota holds for a call whose request is not read: tokens of input, tokens of output for
/// each choice, and the other units that such routes bill by. A high-quality picture from
/// gpt-image-1 is about 6,200 tokens.
const UNREAD_TOKENS: u64 = 16_384;
const UNREAD_AUDIO_MILLIS: u64 = 60 * 60 * 1000;
const UNREAD_PAGES: u64 = 1000;
const UNREAD_SEARCH_UNITS: u64 = 100;

/// A guard's options that bear on what a call holds and is charged.
#[derive(Clone, Copy, Default)]
pub struct Policy {
    pub default_output: u64,
    pub max_output_hold: Option<u64>,
    /// A cap that the holder cannot afford is lowered, not refused.
    pub clamps_shortfall: bool,
    pub under_quota: bool,
    /// A budget leaves out the input that the provider's cache serves.
    pub spares_cached: bool,
}

pub struct Call {
    pub learnt: Arc<Learnt>,
    /// `None` for a route whose requests do not show their cost, such as an image's.
    pub assessment: Option<Arc<Assessment>>,
    /// With no assessment, how many pictures or replies to hold an allowance for. With none, the
    /// call needs only that each account is not full.
    pub unread_choices: u64,
    /// The guard has trimmed the request.
    pub trimmed: bool,
    policy: Policy,
    stage: Stage,
    /// The provider's word that the request is too long.
    overflow: Option<Overflow>,
    /// With no assessment, the unit that the model bills by, if that is not tokens of text.
    piece: Option<Rate>,
}

enum Stage {
    Assessed,
    /// It is waiting for its hold, or was refused.
    Entered,
    InFlight {
        sent: Moment,
        last_fed: Option<Instant>,
        first_output: Option<Instant>,
        renewed: Instant,
    },
    Ended(Box<Charge>),
}

/// What follows from a part of the reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fed {
    Noted,
    /// The hold should hear that the call is alive.
    Renew,
    /// The call is not in flight.
    OutsideCall,
}

/// A time by two clocks: one to measure from, and Unix time, by which the cache is followed.
#[derive(Clone, Copy)]
pub struct Moment {
    pub instant: Instant,
    pub unix: f64,
}

/// What a call came to.
#[derive(Default)]
pub struct Charge {
    /// `None` if the provider did no work, or other calls have paid for it.
    pub usage: Option<Usage>,
    pub from_bill: FromBill,
    /// The Unix time at which the call was sent.
    pub sent_at: f64,
    /// Whether a fetch of the response may show a bill that this charge lacks.
    pub awaits_bill: bool,
}

impl Call {
    pub fn new(learnt: Arc<Learnt>, assessment: Option<Arc<Assessment>>, policy: Policy) -> Self {
        Call {
            learnt,
            assessment,
            unread_choices: 1,
            trimmed: false,
            policy,
            stage: Stage::Assessed,
            overflow: None,
            piece: None,
        }
    }

    pub fn is_new(&self) -> bool {
        matches!(self.stage, Stage::Assessed)
    }

    pub fn overflowed(&self) -> bool {
        self.overflow.is_some()
    }

    /// `None` until the call has ended.
    pub fn charge(&self) -> Option<&Charge> {
        match &self.stage {
            Stage::Ended(charge) => Some(charge),
            _ => None,
        }
    }

    /// What to ask of the budgets, with no prices yet. `editable` says that a cap may be written.
    pub fn need(&self, editable: bool, now: Moment) -> Need {
        let Some(request) = &self.assessment else {
            let output = UNREAD_TOKENS.saturating_mul(self.unread_choices);
            let allowance = Spend {
                input: output.clamp(1, UNREAD_TOKENS),
                output: output
                    .min(self.policy.max_output_hold.unwrap_or(u64::MAX))
                    .max(1),
                ..Spend::default()
            };
            return Need {
                allowance: Some(allowance),
                ..Need::default()
            };
        };
        // Lowering the request's cap would not lower a cap that a fallback has of its own.
        let takes_cap = (request.output.cap.is_some() || request.cap_place.is_some())
            && request.fallbacks.iter().all(|it| it.cap.is_none());
        let forecast = || self.learnt.forecast(request, now.unix).tokens.cached;
        Need {
            input: request.input_to_hold,
            cached: self.policy.spares_cached.then(forecast).unwrap_or(0),
            cap: request.cap(),
            largest: request.largest_output,
            default_output: self.policy.default_output,
            choices: request.output.replies(),
            least_cap: (editable && takes_cap).then_some(request.output.least_cap),
            clamp: self.policy.clamps_shortfall,
            max_output_hold: self.policy.max_output_hold,
            ..Need::default()
        }
    }

    /// Puts into `need` the prices of the dearest model that may serve the call. `own` is the list
    /// of the requested model, and `of_fallbacks` has the list of each fallback that has one.
    pub fn price(
        &mut self,
        need: &mut Need,
        own: &PriceList,
        of_fallbacks: &[Option<Arc<PriceList>>],
    ) {
        let Some(request) = &self.assessment else {
            if let Some(allowance) = &mut need.allowance {
                let price = (self.unread_choices > 0).then(|| unread_price(own, allowance));
                allowance.price = price.unwrap_or(0).max(u64::from(!own.is_free()));
            }
            self.piece = own.piece();
            return;
        };
        let cap = request.output.cap.unwrap_or(request.largest_output);
        let others = request.fallbacks.iter().zip(of_fallbacks);
        let others = others.map(|(fallback, list)| {
            let surcharges = Surcharges {
                fast: request.surcharges.fast || fallback.fast,
                ..request.surcharges
            };
            (
                list.as_deref().unwrap_or(own),
                surcharges,
                fallback.cap.unwrap_or(cap),
            )
        });
        let held = need.cap.unwrap_or(need.largest).max(1) as f64;
        for (list, surcharges, cap) in [(own, request.surcharges, cap)].into_iter().chain(others) {
            let worst = list.worst_rates(&surcharges, need.input);
            // The hold is for the largest cap, so an attempt with a lower one takes a share of it.
            let share = cap as f64 / held;
            need.input_price = need.input_price.max(worst.input.billionths());
            need.output_price = need
                .output_price
                .max(worst.each_output.as_f64() * 1e9 * share);
        }
    }

    /// The cap to write when the budgets grant `granted`. It is lowered to what the window has room
    /// for, and to any cap that the caller set in a way that the server may ignore.
    pub fn cap_to_write(&self, granted: u64) -> u64 {
        let Some(request) = &self.assessment else {
            return granted;
        };
        let fitting = request.fit.and_then(|fit| fit.max_output);
        let bounds = fitting.into_iter().chain(request.doubtful_cap);
        bounds.fold(granted, |cap, bound| {
            cap.min(bound.max(request.output.least_cap))
        })
    }

    /// False if the call has been entered before.
    pub fn enter(&mut self) -> bool {
        let is_new = self.is_new();
        if is_new {
            self.stage = Stage::Entered;
        }
        is_new
    }

    /// The call has its hold, and is about to be sent.
    pub fn send(&mut self, now: Moment) {
        self.stage = Stage::InFlight {
            sent: now,
            last_fed: None,
            first_output: None,
            renewed: now.instant,
        };
    }

    /// Notes that a part of the reply has come.
    pub fn fed(&mut self, now: Instant) -> Fed {
        let Stage::InFlight {
            last_fed, renewed, ..
        } = &mut self.stage
        else {
            return Fed::OutsideCall;
        };
        *last_fed = Some(now);
        if now < *renewed + RENEW_EVERY {
            return Fed::Noted;
        }
        *renewed = now;
        Fed::Renew
    }

    /// Notes that the part that was fed last had the reply's first output.
    pub fn began_to_write(&mut self) {
        if let Stage::InFlight {
            last_fed,
            first_output,
            ..
        } = &mut self.stage
        {
            *first_output = *last_fed;
        }
    }

    /// Learns from the provider's too-long error. `now` is by the clock of learnt limits.
    pub fn take_overflow(&mut self, overflow: Overflow, now: f64) {
        if let (None, Some(request)) = (self.overflow.replace(overflow), &self.assessment) {
            self.learnt.take_overflow(request, overflow, now);
        }
    }

    /// Decides the charge, and learns from the bill. `None` unless the call was in flight.
    pub fn end(&mut self, reply: &Scanner, outcome: Outcome) -> Option<&Charge> {
        let Stage::InFlight {
            sent,
            last_fed,
            first_output,
            ..
        } = self.stage
        else {
            return None;
        };
        let since_sent = |moment: Instant| (moment - sent.instant).as_secs_f64();
        let fed_for = last_fed.map_or(0.0, since_sent);
        let usage = reply.final_usage().or_else(|| {
            // A caller who feeds nothing has most likely read the reply without showing it.
            let worked_unseen = (outcome == Outcome::CutShort && !reply.bill_is_next())
                || (outcome == Outcome::Left && last_fed.is_none());
            let timing = Timing {
                worked: if worked_unseen {
                    since_sent(Instant::now())
                } else {
                    fed_for
                },
                before_output: first_output
                    .filter(|_| reply.has_finished())
                    .map(since_sent),
            };
            self.estimated(reply, outcome, sent.unix, timing)
        });
        let mut charge = Charge::default();
        if let (Some(usage), Some(request)) = (&usage, &self.assessment) {
            // A stream that was cut short may still have reported its input.
            let partial = usage.estimated.then(|| reply.usage()).flatten();
            let bill = partial
                .as_ref()
                .filter(|it| it.tokens.input > 0)
                .unwrap_or(usage);
            let served = Served {
                bill,
                response_id: reply.response_id(),
                at: sent.unix,
                trimmed: self.trimmed,
            };
            charge.from_bill = self.learnt.take_bill(request, &served);
            self.learnt.take_timing(request, usage, fed_for);
            charge.awaits_bill = (usage.estimated || usage.tokens.output == 0)
                && (request.stores || reply.background())
                && reply.response_id().is_some();
        }
        (charge.usage, charge.sent_at) = (usage, sent.unix);
        if outcome == Outcome::PaidElsewhere {
            (charge.usage, charge.awaits_bill) = (None, false);
        }
        self.stage = Stage::Ended(Box::new(charge));
        self.charge()
    }

    fn estimated(
        &self,
        reply: &Scanner,
        outcome: Outcome,
        at: f64,
        timing: Timing,
    ) -> Option<Usage> {
        let default_output = self.policy.default_output;
        let Some(request) = &self.assessment else {
            let expected = Expected {
                unseen_output: default_output,
                awaited_output: default_output,
                most_output: Assessment::UNKNOWN_LARGEST_OUTPUT,
                replies: 1,
                timing,
                ..Expected::default()
            };
            let is_empty =
                !reply.unreadable() && !reply.has_output() && reply.unknown_output() == 0;
            let images = reply.made_images().then_some(Rate::OutputImage);
            return match images.or(self.piece) {
                Some(piece) => charge::estimated_pieces(reply, outcome, &expected, piece),
                // A whole reply with neither usage nor text has no tokens to guess at.
                None if outcome == Outcome::Complete && is_empty => reply.usage(),
                None => charge::estimated(reply, outcome, &expected),
            };
        };
        let all = |uncapped: u64| request.all_output(uncapped.min(request.largest_output));
        let mut input = self.learnt.forecast(request, at).tokens;
        if input.input > request.input_to_hold {
            // The provider will cut the prompt, which also moves it off what was cached.
            input = Tokens {
                input: request.input_to_hold,
                ..Tokens::default()
            };
        }
        let expected = Expected {
            input,
            unseen_output: all(default_output),
            // A quota must still have room for the bill when it comes.
            awaited_output: match self.policy.under_quota {
                true => all(request.largest_output),
                false => all(default_output),
            },
            most_output: all(request.largest_output),
            replies: request.output.replies(),
            streams: request.streams,
            timing,
            pace: self.learnt.pace(&request.model),
        };
        let mut usage = charge::estimated(reply, outcome, &expected)?;
        if reply.usage().is_none() {
            let asked = request.surcharges;
            usage.service_tier = asked.service_tier;
            (usage.fast, usage.us_only) = (asked.fast, asked.us_only);
        }
        Some(usage)
    }
}

/// The price of a call's allowance, in billionths of a dollar.
fn unread_price(list: &PriceList, allowance: &Spend) -> u64 {
    let may_have_audio = Surcharges {
        audio_in: true,
        audio_out: true,
        ..Surcharges::default()
    };
    let pieces = Usage {
        audio_millis: UNREAD_AUDIO_MILLIS,
        pages: UNREAD_PAGES,
        search_units: UNREAD_SEARCH_UNITS,
        ..Usage::default()
    };
    let tokens = list.worst(&may_have_audio, allowance.input, allowance.output);
    tokens.saturating_add(list.fees(&pieces).map_or(0, |fees| fees.billionths()))
}

/// What `usage` takes from the budgets, with no price yet.
pub fn spend(usage: Option<&Usage>) -> Spend {
    let tokens = usage.map(|usage| usage.tokens).unwrap_or_default();
    Spend {
        input: tokens.input,
        cached: tokens.cached,
        output: tokens.output,
        price: 0,
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;
    use crate::count::Method;
    use crate::estimate::Request;
    use crate::gateway::assessment::{Inquiry, Question, Stakes};
    use crate::input::Json;

    const HI: &str = r#""messages": [{"role": "user", "content": "Hi"}]"#;

    fn call_of(learnt: &Arc<Learnt>, settings: &str) -> Call {
        let body = format!("{{{settings}, {HI}}}");
        let json = Json::parse(body.as_bytes()).unwrap();
        let tree = json.tree();
        let request = Request::new(tree.root(), None, None, Some(&learnt.bills)).unwrap();
        let inquiry = Inquiry {
            question: Question::Admission,
            method: Method::Fast,
            learnt: &learnt.live_limits(|| Ok::<_, Infallible>(0.0)).unwrap(),
            max_input: None,
            host: None,
            is_text: true,
            overrides_model: false,
            stakes: Stakes {
                priced: false,
                under_quota: true,
                may_add_cap: true,
            },
        };
        let found = Assessment::of(&request, &inquiry).unwrap();
        Call::new(Arc::clone(learnt), Some(Arc::new(found)), Policy::default())
    }

    fn now() -> Moment {
        Moment {
            instant: Instant::now(),
            unix: 0.0,
        }
    }

    #[test]
    fn a_call_is_entered_once_fed_in_flight_and_ended_once() {
        let (mut call, start) = (call_of(&Arc::default(), r#""model": "gpt-4o""#), now());
        let mut reply = Scanner::default();
        reply.feed(br#"{"usage": {"prompt_tokens": 8, "completion_tokens": 12}}"#);
        assert!(call.enter() && !call.enter());
        assert_eq!(call.fed(start.instant), Fed::OutsideCall);
        assert!(call.end(&reply, Outcome::Left).is_none());
        call.send(start);
        let fed = [0, 1, 1].map(|steps| call.fed(start.instant + RENEW_EVERY * steps));
        assert_eq!(fed, [Fed::Noted, Fed::Renew, Fed::Noted]);
        let charged = spend(call.end(&reply, Outcome::Left).unwrap().usage.as_ref());
        assert_eq!((charged.input, charged.output), (8, 12));
        assert!(call.end(&reply, Outcome::Left).is_none());
        assert_eq!(call.fed(start.instant), Fed::OutsideCall);
    }

    #[test]
    fn a_cap_may_be_written_only_where_it_would_hold() {
        let least_cap = |settings, editable| {
            let call = call_of(&Arc::default(), settings);
            call.need(editable, now()).least_cap
        };
        assert_eq!(least_cap(r#""model": "gpt-4o""#, true), Some(1));
        assert_eq!(least_cap(r#""model": "gpt-4o""#, false), None);
        assert_eq!(least_cap(r#""thinking_budget": 99"#, true), Some(100));
        let own_cap = r#""max_tokens": 9, "fallbacks": [{"model": "m", "max_tokens": 9}]"#;
        assert_eq!(least_cap(own_cap, true), None);
    }

    #[test]
    fn the_cap_counts_against_a_learnt_limit_only_once_an_error_has_shown_it() {
        let fits_after = |tokens, shared| {
            let (learnt, settings) = (Arc::default(), r#""model": "ours", "max_tokens": 4096"#);
            let overflow = Overflow {
                tokens: Some(tokens),
                limit: Some(4096),
                shared,
                ..Overflow::default()
            };
            call_of(&learnt, &format!(r#"{settings}, "system": "Other""#))
                .take_overflow(overflow, 0.0);
            let next = call_of(&learnt, settings).assessment.unwrap();
            next.fit.unwrap().fits()
        };
        assert!(fits_after(5000, false));
        assert!(!fits_after(5000, true));
        assert!(!fits_after(4000, false));
    }
}

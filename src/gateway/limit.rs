//! What a provider's too-long error says about a model's real limit.

use super::assessment::Assessment;
use super::reply::Overflow;
use crate::window::Limits;

/// A deployment can be enlarged, so a learnt limit is tried again after this many seconds.
const LIFETIME: f64 = 30.0 * 60.0;
/// An error with no figures says only that the limit is under the request's size, so the limit is
/// guessed to be this share of that size. One guess is then enough for a deployment whose limit is
/// a third below the listed one.
const GUESS: f64 = 0.6;
/// If the provider counts more than this multiple of the estimate, the cause is content that the
/// body does not show. That says nothing about how far other text is undercounted.
const MAX_UNDERCOUNT: f64 = 2.0;
/// A body that is under a tenth of the model's limit is unlikely to be why a request was too long.
const SMALL_BODY: u64 = 10;

/// A model's limit for one holder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LearntLimit {
    /// A larger request is known to fail. Only this figure ever causes a refusal.
    pub certain: Option<u64>,
    /// A request of this size should get through. It is a guess when the error had no figures.
    pub likely: u64,
    /// The provider's count over the estimate, at least 1.
    pub undercount: f64,
    /// The limit may be on input and output together.
    maybe_shared: bool,
    /// The provider is known to count the output cap against it.
    surely_shared: bool,
    pub expires: f64,
}

/// What one error teaches.
pub struct Lesson {
    pub limit: LearntLimit,
    /// The size of the request that failed, if that is now known.
    pub input_tokens: Option<u64>,
}

/// Which figure of a learnt limit a request is judged by.
#[derive(Clone, Copy, Debug)]
pub enum Bound {
    Certain,
    Likely,
    /// This many tokens in place of `likely`, or no learnt limit at all.
    Tokens(Option<u64>),
}

impl LearntLimit {
    /// `None` if the error is most likely about content that the body does not show.
    pub fn lesson(
        request: &Assessment,
        overflow: Overflow,
        largest_served: u64,
        earlier: Option<LearntLimit>,
        now: f64,
    ) -> Option<Lesson> {
        if blames_hidden_content(request, overflow) {
            return None;
        }
        let (totals, listed) = (request.estimate.totals, request.limits);
        let has_hidden_content = !request.estimate.unknown.is_empty();
        let stated = overflow.limit.filter(|&limit| limit > 0);
        let has_one_limit = overflow.shared || listed.max_input_tokens.is_none();
        let maybe_shared =
            has_one_limit || (listed.context_window.is_some() && stated != listed.max_input_tokens);
        let output = request.output.cap.filter(|_| maybe_shared).unwrap_or(0);
        let mut size = stated_size(request, overflow);
        let input = size.unwrap_or(totals.upper);
        let total = input + output;

        let (mut certain, mut likely);
        if let Some(stated) = stated.filter(|&stated| total > stated) {
            (certain, likely) = (Some(stated), stated);
        } else {
            let most = listed.window().map_or(total, |window| window.min(total));
            let served = Some(largest_served).filter(|&served| served < total);
            likely = ((most as f64 * GUESS) as u64).max(served.unwrap_or(0).max(1));
            if size.is_none() && (has_hidden_content || overflow.bytes) {
                certain = stated; // it may not be the tokens in the body that were too many
            } else {
                (certain, size) = (stated.or(Some(total.max(2) - 1)), Some(input));
            }
        }
        if let Some(known) = earlier
            .and_then(|it| it.certain)
            .filter(|_| stated.is_none())
        {
            let least = certain.map_or(known, |certain| certain.min(known));
            (certain, likely) = (Some(least), likely.min(least));
        }
        let counted = size.filter(|_| overflow.tokens.is_some() && !has_hidden_content);
        let undercount = counted.map_or(1.0, |size| {
            (size as f64 / request.reuse.unbilled.max(1) as f64).clamp(1.0, MAX_UNDERCOUNT)
        });
        // A prompt that is too long by itself does not show that the cap counts too. Some servers,
        // such as llama.cpp, take any cap and stop the reply at the window.
        let cap_counts = overflow.shared
            || stated.is_none_or(|stated| input <= stated)
            || earlier.is_some_and(|it| it.surely_shared && it.certain == stated)
            || listed.context_window.is_some();
        Some(Lesson {
            limit: LearntLimit {
                certain,
                likely,
                undercount,
                maybe_shared,
                surely_shared: has_one_limit && cap_counts && !overflow.stops_at_limit,
                expires: now + LIFETIME,
            },
            input_tokens: size,
        })
    }

    /// `limits`, lowered to this one. It may be unclear whether the output cap counts against the
    /// learnt figure. `check` and `trim` then assume that it does, and a refusal that it does not.
    pub fn lower(self, limits: Limits, bound: Bound) -> Limits {
        let (tokens, shared) = match bound {
            Bound::Certain => (self.certain, self.surely_shared),
            Bound::Likely => (Some(self.likely), self.maybe_shared),
            Bound::Tokens(tokens) => (tokens, self.maybe_shared),
        };
        if shared {
            return limits.within(tokens);
        }
        Limits {
            max_input_tokens: limits.max_input_tokens.into_iter().chain(tokens).min(),
            ..limits
        }
    }

    /// The limit once a prompt of this size has been served; `None` if that disproves it.
    pub fn after_serving(self, prompt: u64) -> Option<Self> {
        let holds = self.certain.is_none_or(|certain| prompt <= certain);
        holds.then_some(LearntLimit {
            likely: self.likely.max(prompt),
            ..self
        })
    }
}

/// Whether an error has no figures, and is most likely about what the body does not show.
fn blames_hidden_content(request: &Assessment, overflow: Overflow) -> bool {
    let listed = request.limits.largest_input();
    let shown = request.estimate.totals.tokens() + request.output_in_window();
    overflow.tokens.or(overflow.limit).is_none()
        && !request.estimate.unknown.is_empty()
        && listed.is_some_and(|listed| shown < listed / SMALL_BODY)
}

/// The request's input tokens by the error's figures.
fn stated_size(request: &Assessment, overflow: Overflow) -> Option<u64> {
    let cap = request.output.cap.filter(|_| overflow.includes_output);
    let size = overflow.tokens?.checked_sub(cap.unwrap_or(0))?;
    let totals = request.estimate.totals;
    // vLLM stops counting just past the limit, and not every release says that its figure is only
    // a lower bound.
    let just_over = overflow
        .limit
        .is_some_and(|limit| size <= limit + 1 && limit + 1 < totals.tokens());
    if size == 0 || just_over || (overflow.at_least && size <= totals.upper) {
        return None;
    }
    if !overflow.at_least {
        return Some(size);
    }
    // The figure is a lower bound that is above the estimate, so the real size is unknown. Adding a
    // quarter reaches it in a few calls, where trusting the bound would gain one token a call. At
    // most half of the room under the limit is added, so that some is left for a reply.
    let room = overflow.limit.and_then(|limit| limit.checked_sub(size));
    Some(size + room.map_or(size / 4, |room| (size / 4).min(room / 2)))
}

//! What a guard has learnt from the providers' answers, kept apart for each holder. It holds no
//! prompt text.
//!
//! The binding takes these locks only while it is attached to the interpreter. Python forks only
//! when no other thread is attached, so a child never inherits a lock that is taken.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::assessment::Assessment;
use super::cache::{Billed, Forecast, Miss, PromptCache};
use super::limit::LearntLimit;
use super::reply::{Overflow, Tokens, Usage};
use crate::models::Model;
use crate::prefixes::Bills;

/// At least this many of the latest holders are remembered, and at most twice as many.
const KEPT_HOLDERS: usize = 32 << 10;
/// How many models each holder keeps a record of.
const MAX_MODELS: usize = 32;
/// A shorter or quicker reply shows the latency of a call more than the pace of its model.
const LEAST_TIMED_TOKENS: u64 = 200;
const LEAST_TIMED_SECONDS: f64 = 0.5;

/// One holder's bills, stored responses, limits and view of the prompt cache.
#[derive(Default)]
pub struct Learnt {
    pub bills: Bills,
    cache: PromptCache,
    /// The oldest first.
    models: Mutex<Vec<ModelRecord>>,
    /// Most holders have no learnt limit, and this lets their calls skip the lock and the clock.
    has_limits: AtomicBool,
}

struct ModelRecord {
    model: Arc<Model>,
    limit: Option<LearntLimit>,
    /// The largest request that was served. The limit is never guessed to be lower.
    largest_served: u64,
    pace: Option<Pace>,
}

/// How quickly a model wrote its latest long reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    pub tokens_a_second: f64,
    /// Whether that reply had reasoning, which a stream may not show.
    pub reasons: bool,
}

/// A call that the provider served.
pub struct Served<'a> {
    pub bill: &'a Usage,
    pub response_id: Option<&'a str>,
    /// The Unix time at which it was sent.
    pub at: f64,
    /// The guard trimmed its request.
    pub trimmed: bool,
}

/// What a bill shows.
#[derive(Default)]
pub struct FromBill {
    /// The size of the response, if the provider keeps it for a later request to continue.
    pub stored_size: Option<u64>,
    pub miss: Option<Miss>,
}

/// A holder's limits at one moment.
#[derive(Default)]
pub struct LiveLimits(Vec<(Arc<Model>, LearntLimit)>);

impl LiveLimits {
    pub fn of(&self, model: &Model) -> Option<LearntLimit> {
        let found = self.0.iter().find(|(own, _)| is_same(own, model));
        found.map(|&(_, limit)| limit)
    }
}

/// Snapshots of a model can differ in their windows, so each has its own record.
fn is_same(one: &Model, other: &Model) -> bool {
    std::ptr::eq(one, other) || (one.id == other.id && one.host == other.host)
}

impl Learnt {
    pub fn has_limits(&self) -> bool {
        self.has_limits.load(Relaxed)
    }

    /// The limits that have not expired. `now` gives seconds, and is asked only if there are any.
    pub fn live_limits<E>(&self, now: impl FnOnce() -> Result<f64, E>) -> Result<LiveLimits, E> {
        if !self.has_limits() {
            return Ok(LiveLimits::default());
        }
        let now = now()?;
        let mut models = lock(&self.models);
        let mut live = Vec::new();
        for record in models.iter_mut() {
            record.limit.take_if(|limit| limit.expires <= now);
            live.extend(record.limit.map(|limit| (Arc::clone(&record.model), limit)));
        }
        self.has_limits.store(!live.is_empty(), Relaxed);
        Ok(LiveLimits(live))
    }

    pub fn take_bill(&self, request: &Assessment, call: &Served) -> FromBill {
        let last = call.bill.last_pass().filter(|_| !call.bill.estimated);
        let stored_response = call.response_id.filter(|_| request.stores);
        let mut found = FromBill::default();
        if let Some(last) =
            last.filter(|it| !call.bill.server_work && !request.was_cut_to(it.input))
        {
            if let Some(fingerprint) = request.reuse.fingerprint {
                self.bills.record(fingerprint, last.input);
                self.served(request, last.input);
            }
            let billed = Billed {
                tokens: last,
                at: call.at,
                stored_response,
                trimmed: call.trimmed,
            };
            found.miss = (request.prompt.as_ref()).and_then(|it| self.cache.record(it, &billed));
        }
        let size = match last {
            Some(last) => Some(last.input + last.output),
            None if request.missing_response().is_some() => None,
            None => Some(request.estimate.totals.tokens() + call.bill.tokens.output),
        };
        if let Some((id, size)) = stored_response.zip(size) {
            // Instructions and tools are not stored: a follow-up sends its own.
            let size = size.saturating_sub(request.reuse.preamble);
            self.bills.record_response(id.into(), size);
            found.stored_size = Some(size);
        }
        found
    }

    /// What the request would read from the provider's cache and write to it, at a Unix time.
    pub fn forecast(&self, request: &Assessment, at: f64) -> Forecast {
        let uncached = || Forecast {
            tokens: Tokens {
                input: request.estimate.totals.tokens(),
                ..Tokens::default()
            },
            miss: None,
        };
        (request.prompt.as_ref()).map_or_else(uncached, |prompt| self.cache.forecast(prompt, at))
    }

    /// Learns a request's size and its model's limit from the provider's too-long error.
    pub fn take_overflow(&self, request: &Assessment, overflow: Overflow, now: f64) {
        let size = self.with_record(&request.model, |record| {
            let earlier = record.limit.filter(|limit| limit.expires > now);
            let lesson =
                LearntLimit::lesson(request, overflow, record.largest_served, earlier, now)?;
            (record.limit, record.largest_served) = (Some(lesson.limit), 0);
            self.has_limits.store(true, Relaxed);
            lesson.input_tokens
        });
        if let (Some(size), Some(fingerprint)) = (size, request.reuse.fingerprint) {
            self.bills.record(fingerprint, size);
        }
    }

    /// Learns the model's pace from a whole reply that took `seconds`.
    pub fn take_timing(&self, request: &Assessment, bill: &Usage, seconds: f64) {
        let tokens = bill.tokens.output / request.output.replies();
        if tokens >= LEAST_TIMED_TOKENS && seconds >= LEAST_TIMED_SECONDS && !bill.estimated {
            let pace = Pace {
                tokens_a_second: tokens as f64 / seconds,
                reasons: bill.tokens.reasoning > 0,
            };
            self.with_record(&request.model, |record| record.pace = Some(pace));
        }
    }

    pub fn pace(&self, model: &Model) -> Option<Pace> {
        let models = lock(&self.models);
        models.iter().find(|it| is_same(&it.model, model))?.pace
    }

    fn served(&self, request: &Assessment, prompt: u64) {
        self.with_record(&request.model, |record| {
            let total = prompt + request.output_in_window();
            record.largest_served = record.largest_served.max(total);
            record.limit = record.limit.and_then(|limit| limit.after_serving(prompt));
        });
    }

    fn with_record<R>(&self, model: &Arc<Model>, work: impl FnOnce(&mut ModelRecord) -> R) -> R {
        let mut models = lock(&self.models);
        let known = models.iter().position(|it| is_same(&it.model, model));
        let place = known.unwrap_or_else(|| {
            if models.len() == MAX_MODELS {
                // A limit cost a failed call to learn, so other records go first.
                let spare = models.iter().position(|it| it.limit.is_none());
                models.remove(spare.unwrap_or(0));
            }
            models.push(ModelRecord {
                model: Arc::clone(model),
                limit: None,
                largest_served: 0,
                pace: None,
            });
            models.len() - 1
        });
        work(&mut models[place])
    }
}

/// What was learnt for each of the latest holders. One holder's calls never evict another's bills.
#[derive(Default)]
pub struct Holders(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    newer: HashMap<Box<[u8]>, Arc<Learnt>>,
    older: HashMap<Box<[u8]>, Arc<Learnt>>,
}

impl Holders {
    pub fn of(&self, holder: &[u8]) -> Arc<Learnt> {
        let mut all = lock(&self.0);
        if let Some(learnt) = all.newer.get(holder) {
            return Arc::clone(learnt);
        }
        let learnt = all.older.remove(holder).unwrap_or_default();
        if all.newer.len() == KEPT_HOLDERS {
            all.older = std::mem::take(&mut all.newer);
        }
        all.newer.insert(holder.into(), Arc::clone(&learnt));
        learnt
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_that_keeps_calling_is_kept_and_an_idle_one_is_forgotten() {
        let holders = Holders::default();
        let (busy, idle) = (holders.of(b"busy"), holders.of(b"idle"));
        for other in 0..3 * KEPT_HOLDERS {
            holders.of(&other.to_le_bytes());
            if other % (KEPT_HOLDERS / 2) == 0 {
                assert!(Arc::ptr_eq(&busy, &holders.of(b"busy")));
            }
        }
        assert!(!Arc::ptr_eq(&idle, &holders.of(b"idle")));
    }
}

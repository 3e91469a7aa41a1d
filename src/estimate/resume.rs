//! Counting a request's messages from where an earlier request's count stood.

use super::{Counted, Request};
use crate::count::framing::FramingEstimator;
use crate::count::{Estimator, Method, Totals};
use crate::error::{Error, Result};
use crate::input::Value;
use crate::prefixes::{Count, History, Recorder};
use crate::shapes::{MOST_UNKNOWN, Part, ReadMode, Role, Sink};

impl Request<'_> {
    /// Adds the messages on the tape to the count in the history's checkpoint, and saves the count
    /// for the next checkpoint.
    pub(super) fn resume(&self, history: &History, method: Method) -> Result<Counted> {
        let known = (history.known.iter().flat_map(|known| &known.counts))
            .find(|count| count.method == method);
        if !matches!(method, Method::Fast | Method::Exact)
            || self.api.history().is_none()
            || known.is_some() != history.known.is_some()
            // What is known of a stored response can change between two requests.
            || (self.bills.is_some() && self.terms().continues.is_some())
        {
            self.whole()?;
            return self.count_whole(method);
        }
        let new_sink = || -> Result<_> {
            Ok(Resuming {
                estimator: self.framing_estimator(method)?,
                recorder: self.recorder(),
                method,
                known,
                first: Some(history.list.position() + 1),
                save_before: history.next.map(|cut| cut.before.position()),
                may_be_joined: false,
                compactions: 0,
                saved: None,
            })
        };
        let mut sink = new_sink()?;
        let mut notes = self.read_in(ReadMode::Quick, &mut sink)?;
        if notes.looks_ahead {
            sink = new_sink()?;
            notes = self.read(&mut sink)?;
            // A compaction changes only the messages before it, so a checkpoint after it stays
            // right. Any other look ahead may give another result for the next request, so nothing
            // is saved.
            sink.saved.take_if(|_| notes.look_aheads > sink.compactions);
        }
        if sink.first.is_some() || notes.repeats_keys {
            self.whole()?;
            sink.saved = None;
        }

        let list = history.list.span();
        let (before, after) = known.map_or((&[][..], &[][..]), |known| {
            (notes.unknown).retain(|&(at, _)| at > list.start && at < list.end);
            (&known.unknown_before, &known.unknown_after)
        });
        let place = |end| before.len() + notes.unknown.partition_point(|&(at, _)| at < end);
        let (cut, end) = (
            history.next.map(|cut| place(cut.before.position())),
            place(list.end),
        );
        let mut counted = self.billed(method, &mut notes, &sink.estimator, sink.recorder);
        let unknown = &mut counted.estimate.unknown;
        unknown.splice(..0, before.iter().cloned());
        unknown.extend_from_slice(after);
        if unknown.len() >= MOST_UNKNOWN {
            self.whole()?;
        } else if let (Some(count), Some(cut)) = (sink.saved, cut) {
            let mut saved = history.saved.borrow_mut();
            saved.retain(|count| count.method != method);
            saved.push(Count {
                unknown_before: unknown[..cut].to_vec(),
                unknown_after: unknown[end..].to_vec(),
                ..count
            });
        }
        Ok(counted)
    }

    /// The totals of the request up to a checkpoint.
    pub(super) fn totals_at(&self, count: &Count) -> Totals {
        let mut estimator = FramingEstimator::new(&self.spec, self.api, self.spec.fast());
        estimator.resume(count.state.clone());
        estimator.totals()
    }
}

struct Resuming<'a> {
    estimator: FramingEstimator<'a>,
    recorder: Option<Recorder>,
    method: Method,
    known: Option<&'a Count>,
    /// The position of the first message on the tape, until it is reached.
    first: Option<usize>,
    save_before: Option<usize>,
    may_be_joined: bool,
    /// How many compactions come before `save_before`.
    compactions: usize,
    saved: Option<Count>,
}

impl Resuming<'_> {
    fn before_message(&mut self, message: Value, may_be_joined: bool) -> Result<()> {
        let position = message.position();
        if let Some(first) = self.first.take() {
            match self.known {
                // The provider may join this message to the one before it, which is not on the
                // tape.
                Some(known) if position != first || (known.may_be_joined && may_be_joined) => {
                    return Err(Error::abridged());
                }
                Some(known) => self.restore(known),
                None if position != first => self.save_before = None,
                None => {}
            }
        }
        if self.save_before == Some(position) && !(self.may_be_joined && may_be_joined) {
            self.save(message);
        }
        self.may_be_joined = may_be_joined;
        Ok(())
    }

    fn restore(&mut self, known: &Count) {
        self.estimator.resume(known.state.clone());
        if let Some((recorder, saved)) = self.recorder.as_mut().zip(known.recorded.as_ref()) {
            recorder.restore(saved);
        }
    }

    fn save(&mut self, message: Value) {
        self.save_before = None;
        self.saved = Some(Count {
            method: self.method,
            state: self.estimator.state(),
            recorded: (self.recorder.as_mut())
                .map(|recorder| recorder.save(message, &self.estimator)),
            may_be_joined: self.may_be_joined,
            unknown_before: Vec::new(),
            unknown_after: Vec::new(),
        });
    }
}

impl Sink for Resuming<'_> {
    fn take(&mut self, at: Value, part: &Part) -> Result<Option<&'static str>> {
        match *part {
            Part::Message {
                whole, role, label, ..
            } => self.before_message(whole, role == Role::User && label.is_empty())?,
            // The checkpoint holds all that comes before the messages.
            _ if self.known.is_some() && self.first.is_some() => return Ok(None),
            // Whether a tool is still to be loaded depends on messages that are not on the tape.
            Part::Loaded(_) if self.known.is_some() => return Err(Error::abridged()),
            Part::Compaction => self.compactions += usize::from(self.save_before.is_some()),
            _ => {}
        }
        match &mut self.recorder {
            Some(recorder) => recorder.take(at, part, &mut self.estimator),
            None => self.estimator.take(at, part),
        }
    }

    fn ignored(&mut self, at: Value, part: &Part) {
        match *part {
            Part::Message { whole, .. } => {
                _ = self.first.take_if(|first| *first == whole.position())
            }
            Part::Compaction => self.compactions += usize::from(self.save_before.is_some()),
            _ => {}
        }
        if let Some(recorder) = &mut self.recorder {
            recorder.ignored(at, part, &self.estimator);
        }
    }
}

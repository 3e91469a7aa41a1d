//! Notes a guarded request's segments, and its fingerprint and estimate up to each of its messages.

use std::ops::Range;
use std::sync::Arc;

use super::Bills;
use super::fingerprint::{Fingerprint, hash_of_texts};
use super::segments::{Cut, Cutter, Segment, Segments};
use crate::count::{CurrentTurnReasoning, Estimator, ModelSpec, Totals};
use crate::error::Result;
use crate::file::{self, Data};
use crate::input::{Kind, Text, Value};
use crate::scratch::Scratch;
use crate::shapes::{Api, Part, Unseen};

/// A request cut between two messages.
#[derive(Clone, Copy)]
pub(super) struct Prefix {
    pub fingerprint: Fingerprint,
    pub totals: Totals,
    pub reasoning: CurrentTurnReasoning,
    /// How many segments it has.
    segments: u32,
}

impl Prefix {
    pub fn margin(&self) -> u64 {
        self.totals.upper - self.totals.tokens()
    }
}

/// What the parts so far have shown, besides their hashes and estimates.
#[derive(Clone, Copy, Default)]
pub(super) struct Seen {
    /// The provider may cut the prompt, or add to it something that can change.
    pub hidden_content: bool,
    pub audio_or_video: bool,
}

pub struct Recorder {
    pub(super) cutter: Cutter,
    /// From the shortest to the whole request.
    pub(super) list: Vec<Prefix>,
    pub(super) seen: Seen,
    /// The position of the id of the stored response that the request continues.
    pub(super) continues_at: Option<usize>,
    /// The size of that response, if it is on record.
    pub(super) stored: Option<u32>,
    continues: Option<u64>,
    history_key: &'static str,
}

/// A recorder's state just before a message. It holds no text and nothing of the tape.
#[derive(Clone)]
pub struct Saved(Arc<(Cut, Vec<Prefix>, Seen)>);

impl Saved {
    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let (cut, prefixes, _) = &*self.0;
        let paths = cut.paths.iter().flat_map(|paths| paths.iter());
        let paths: usize = paths
            .map(|path| size_of::<String>() + path.capacity())
            .sum();
        cut.list.len() * size_of::<Segment>() + prefixes.len() * size_of::<Prefix>() + paths
    }
}

impl Recorder {
    pub fn new(bills: &Bills, spec: &ModelSpec, api: Api, continues: Option<Value>) -> Self {
        let id = continues.and_then(Value::as_text);
        let [model, api_name] = [spec.model.name.as_str(), api.name()].map(Text::from);
        Recorder {
            cutter: Cutter::new(hash_of_texts(&[model, api_name, id.unwrap_or(Text::EMPTY)])),
            list: Vec::new(),
            seen: Seen::default(),
            continues_at: continues.map(Value::position),
            stored: id.and_then(|id| bills.response(id)),
            continues: id.map(|id| hash_of_texts(&[id])),
            history_key: api.history().map_or("prompt", |rules| rules.messages_key),
        }
    }

    /// Records a part, and passes it on to `estimator`.
    #[inline]
    pub fn take(
        &mut self,
        at: Value,
        part: &Part,
        estimator: &mut dyn Estimator,
    ) -> Result<Option<&'static str>> {
        match *part {
            // Both the hash and the estimator read a text, so it is decoded once.
            Part::Text(text)
                if !matches!(text, Text::Utf8(_)) && text.storage().0.len() <= Text::BLOCK =>
            {
                let mut utf8 = Scratch::take();
                text.append_to(&mut utf8);
                return self.take(at, &Part::Text(Text::Utf8(&utf8)), estimator);
            }
            Part::Message { whole, role, .. } => {
                self.end_prefix(at, estimator);
                self.cutter.begin_message(whole, role);
            }
            Part::Tools(tools) if self.cutter.in_setup() => {
                let before = estimator.totals().tokens();
                let doubt = estimator.take(at, part)?;
                let after = estimator.totals().tokens();
                self.cutter.take_tools(tools, before, after);
                return Ok(doubt);
            }
            // A stored response never changes, and its real size replaces the allowance.
            Part::Unseen(_) if self.continues_at == Some(at.position()) => {
                if self.stored.is_some() {
                    return Ok(None);
                }
                return estimator.take(at, part);
            }
            // A server tool adds the same definition each time. The reply shows whether it ran.
            Part::Unseen(Unseen::Block | Unseen::ServerTool) => {}
            Part::Unseen(_) => self.seen.hidden_content = true,
            Part::Media(item) => {
                self.seen.hidden_content |= matches!(item.data, Data::Remote);
                self.seen.audio_or_video |=
                    matches!(item.kind, file::Kind::Audio | file::Kind::Video);
            }
            _ => {}
        }
        self.cutter.take(at, part, estimator);
        estimator.take(at, part)
    }

    /// Records a part that is in the body but that the model will not read.
    pub fn ignored(&mut self, at: Value, part: &Part, estimator: &dyn Estimator) {
        if let Part::Message { .. } = part {
            self.cutter.end_entry(at, estimator.totals().tokens());
            self.cutter.skip_message();
        }
    }

    /// Comes after the last part.
    pub fn finish(&mut self, body: Value, estimator: &dyn Estimator) {
        self.end_prefix(body, estimator);
        if body.kind() == Kind::Array {
            self.history_key = "";
        }
    }

    /// The state just before `message` is taken. Saving changes no result.
    pub fn save(&mut self, message: Value, estimator: &dyn Estimator) -> Saved {
        self.cutter.end_entry(message, estimator.totals().tokens());
        Saved(Arc::new((
            self.cutter.cut.clone(),
            self.list.clone(),
            self.seen,
        )))
    }

    /// Makes a new recorder go on from `saved`. The next part must be the message that came next.
    pub fn restore(&mut self, saved: &Saved) {
        /// Room for the new messages, so that the lists are copied only once.
        const SPARE: usize = 16;
        let (cut, prefixes, seen) = &*saved.0;
        self.cutter.cut.list.reserve(cut.list.len() + SPARE);
        self.cutter.cut.resume(cut);
        self.list.reserve(prefixes.len() + SPARE);
        self.list.extend_from_slice(prefixes);
        self.seen = *seen;
    }

    pub fn into_segments(self) -> Box<Segments> {
        let rewritten = self.rewritten().unwrap_or_default();
        let Cut { list, paths, .. } = self.cutter.cut;
        Box::new(Segments {
            list,
            paths,
            history_key: self.history_key,
            continues: self.continues,
            rewritten,
        })
    }

    /// See [`Segments::rewritten`].
    fn rewritten(&self) -> Option<Range<usize>> {
        let drops = self.list.last()?.reasoning.drops.checked_sub(1)?;
        let since = (self.list).partition_point(|it| it.reasoning.drops <= drops);
        let mut earlier = self.list[..since].iter().rev();
        let end = earlier.next().filter(|it| it.reasoning.tokens > 0)?;
        let start = earlier.find(|it| it.reasoning.tokens == 0 || it.reasoning.drops < drops)?;
        Some(start.segments as usize..end.segments as usize)
    }

    fn end_prefix(&mut self, tape: Value, estimator: &dyn Estimator) {
        let totals = estimator.totals();
        self.list.push(Prefix {
            fingerprint: self.cutter.end_entry(tape, totals.tokens()),
            totals,
            reasoning: estimator.current_turn_reasoning(),
            segments: self.cutter.cut.list.len() as u32,
        });
    }
}

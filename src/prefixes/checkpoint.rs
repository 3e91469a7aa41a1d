//! Where the count of a request stood before one of its messages.

use crate::count::Method;
use crate::count::framing::State;
use crate::shapes::{Api, Detection, Unknown};

use super::Saved;

pub struct Checkpoint {
    /// The hash of the rest of the body, which the counts depend on as well.
    pub(super) setup: u128,
    pub api: Api,
    /// What the messages so far show of the API. `None` if the caller named it.
    pub detection: Option<Detection>,
    /// One for each method that the conversation has needed.
    pub counts: Vec<Count>,
    /// The memory that it takes.
    pub(super) bytes: usize,
}

/// The state of a count by one method, between two messages.
pub struct Count {
    pub method: Method,
    pub state: State,
    /// `None` without a holder's bills.
    pub recorded: Option<Saved>,
    /// The last message was the user's and named no role, so the next may be a part of it.
    pub may_be_joined: bool,
    /// The unseen content before the checkpoint, and that in the members of the body after its
    /// messages.
    pub unknown_before: Vec<Unknown>,
    pub unknown_after: Vec<Unknown>,
}

impl Checkpoint {
    pub(super) fn new(
        setup: u128,
        api: Api,
        detection: Option<Detection>,
        counts: Vec<Count>,
    ) -> Self {
        Checkpoint {
            setup,
            api,
            detection,
            bytes: size_of::<Self>() + counts.iter().map(Count::bytes).sum::<usize>(),
            counts,
        }
    }
}

impl Count {
    fn bytes(&self) -> usize {
        let unknown = self.unknown_before.iter().chain(&self.unknown_after);
        let unknown =
            unknown.map(|each| size_of::<Unknown>() + each.path.len() + each.reason.len());
        size_of::<Self>() + self.recorded.as_ref().map_or(0, Saved::bytes) + unknown.sum::<usize>()
    }
}

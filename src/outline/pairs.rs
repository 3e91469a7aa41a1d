//! Which call a result answers.

use std::collections::{HashMap, VecDeque};

use crate::input::Text;

/// The index of a call's message, and that of its block.
type CallIndices = (usize, usize);

/// The calls that have no result yet, by id or, where the API has no ids, by name.
#[derive(Default)]
pub struct OpenCalls(HashMap<Vec<u8>, VecDeque<CallIndices>>);

impl OpenCalls {
    pub fn open(&mut self, id: Text, name: Text, call: CallIndices) {
        let waiting = self
            .0
            .entry(key(id, name).to_utf8().into_owned())
            .or_default();
        // Some clients use an id again in each round. A call that was never answered must not take
        // the result of a later one.
        if waiting.back().is_some_and(|earlier| earlier.0 != call.0) {
            waiting.clear();
        }
        waiting.push_back(call);
    }

    pub fn close(&mut self, id: Text, name: Text) -> Option<CallIndices> {
        self.0.get_mut(&*key(id, name).to_utf8())?.pop_front()
    }
}

fn key<'t>(id: Text<'t>, name: Text<'t>) -> Text<'t> {
    if id.is_empty() { name } else { id }
}

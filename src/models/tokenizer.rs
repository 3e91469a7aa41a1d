//! A vocabulary and a chat template that the caller supplies.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::Result;

type Count = dyn Fn(&str) -> Result<u64> + Send + Sync;
/// Renders a template for a host, given a Chat request as lines of JSON. It returns `None` if the
/// request holds content that is not for a Chat template.
type Render = dyn Fn(&ChatTemplate, Option<&str>, &[u8]) -> Result<Option<Prompt>> + Send + Sync;

pub struct Tokenizer {
    /// It must always give the same string the same number of tokens.
    pub count: Box<Count>,
    pub render: Box<Render>,
    /// The template that was saved with it.
    pub template: Option<Arc<ChatTemplate>>,
    /// Tells its counts from those of a later tokenizer, which may get its name or address.
    pub serial: u64,
}

impl Tokenizer {
    pub fn new(count: Box<Count>, render: Box<Render>, template: Option<ChatTemplate>) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        Tokenizer {
            count,
            render,
            template: template.map(Into::into),
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
        }
    }
}

/// Jinja source with its settings, as JSON that only [`Tokenizer::render`] reads.
pub struct ChatTemplate {
    pub json: String,
    /// A hash of `json`, so that loading the same template again keeps what was remembered of it.
    pub digest: u128,
}

impl ChatTemplate {
    pub fn new(json: String) -> Self {
        let digest = twox_hash::XxHash3_128::oneshot(json.as_bytes());
        ChatTemplate { json, digest }
    }
}

/// What a template makes of a request.
pub struct Prompt {
    pub text: Vec<u8>,
    pub cuts: Vec<Cut>,
}

/// A place where a prompt can be cut without splitting a token: `at` bytes into each `marker`.
pub struct Cut {
    pub marker: Vec<u8>,
    pub at: usize,
}

impl Prompt {
    /// The text, in pieces whose counts add up. It is cut here because Python takes 0.8 milliseconds
    /// to cut 100 KB.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let mut ends = vec![self.text.len()];
        for cut in &self.cuts {
            let found = memchr::memmem::find_iter(&self.text, &cut.marker);
            ends.extend(found.map(|start| start + cut.at));
        }
        ends.sort_unstable();
        let mut start = 0;
        (ends.into_iter()).map(move |end| &self.text[std::mem::replace(&mut start, end)..end])
    }
}

//! One request's use of the table: the checkpoint that its count starts from, and the one that it
//! leaves for the next request.

use std::cell::RefCell;
use std::convert::Infallible;
use std::sync::Arc;

use super::lookup::{End, JsonList, Lookup};
use super::table::{Prefix, TABLE};
use super::{Checkpoint, Count, Marker, Spelling};
use crate::error::{Error, Result};
use crate::input::{Kind, Skipped, Text, Value};
use crate::shapes::{Api, BillingLine, Detection};

/// The last messages are often edited or replaced, so a checkpoint stands before this many.
pub const UNSETTLED: usize = 2;
/// Clients move cache markers along this many messages at the end.
const MARKED: usize = 8;

/// The keys under which the shapes have their messages.
pub const HISTORY_KEYS: [&str; 3] = ["messages", "input", "contents"];
pub const TOOLS_KEY: &str = "tools";

/// What was found out about a request before it was laid out on a tape.
pub struct Search {
    pub history: Lookup,
    pub tools: Tools,
    /// Roughly how much was hashed and left off the tape.
    pub hashed_bytes: usize,
    /// Set when a framework's messages were looked up and their translation is on the tape. It
    /// holds the index on the tape of the message before which to save, and the matching end in the
    /// framework's list.
    pub given_end: Option<(usize, End)>,
}

/// Where the request's tools are, apart from the last one, which is always on the tape.
pub enum Tools {
    /// They are on the tape.
    Present,
    /// They are on the tape, because the table did not know their JSON. The look-up has the keys
    /// under which to keep it.
    Unknown(Box<Lookup>),
    /// They were left out, and this is their hash.
    Skipped(u128),
}

/// A request's list of messages, and where in it counting starts and is saved.
pub struct History<'a> {
    /// The messages on the tape, which are those after the `known` checkpoint.
    pub list: Value<'a>,
    pub known: Option<Arc<Checkpoint>>,
    pub skipped: Skipped,
    /// The message before which to save.
    pub next: Option<Cut<'a>>,
    /// The counts that have been saved there.
    pub saved: RefCell<Vec<Count>>,
    setup: u128,
}

#[derive(Clone, Copy)]
pub struct Cut<'a> {
    pub before: Value<'a>,
    after: Value<'a>,
    items: usize,
    length: usize,
    key: u64,
}

impl Search {
    #[inline]
    pub fn new() -> Self {
        Search {
            history: Lookup::new(),
            tools: Tools::Present,
            hashed_bytes: 0,
            given_end: None,
        }
    }

    /// Whether anything is to be left off the tape.
    pub fn abridges(&self) -> bool {
        self.history.known.is_some() || matches!(self.tools, Tools::Skipped(_))
    }

    /// Gives up on the known prefix, so that the request is read whole and counted afresh.
    pub fn start_again(&mut self) {
        self.hashed_bytes = 0;
        if let Some(known) = self.history.known.take() {
            TABLE.forget(&known);
            TABLE.note_seen(known.key);
        }
        if let Tools::Skipped(_) = self.tools {
            self.tools = Tools::Present;
        }
    }

    /// `None` if the table has nothing to give or take. It fails if `body` is abridged and does not
    /// fit its checkpoint.
    pub fn history<'a>(&mut self, body: Value<'a>) -> Result<Option<History<'a>>> {
        let list = history_of(body);
        let Some(prefix) = &self.history.known else {
            if self.abridges() {
                return Err(Error::abridged());
            }
            return Ok(list.and_then(|list| self.first_history(body, list)));
        };
        let (list, known) = list
            .zip(prefix.checkpoint.clone())
            .ok_or_else(Error::abridged)?;
        if self.setup_hash(body, list) != Some(known.setup) {
            self.history.has_changed = true;
            return Err(Error::abridged());
        }
        Ok(Some(History {
            list,
            skipped: Skipped {
                list: list.position(),
                items: prefix.items,
            },
            next: self.cut(list, prefix.items),
            saved: RefCell::default(),
            setup: known.setup,
            known: Some(known),
        }))
    }

    /// Keeping a prefix costs a pass over it. So a prefix is kept only if it has been seen before
    /// and has not just changed. A prompt with a clock in it changes on every call.
    fn first_history<'a>(&mut self, body: Value<'a>, list: Value<'a>) -> Option<History<'a>> {
        let cut = self.cut(list, 0)?;
        let keys = [Some(cut.key), self.history.key(cut.length / 2)];
        if self.history.has_changed || !keys.into_iter().flatten().any(|key| TABLE.was_seen(key)) {
            TABLE.note_seen(cut.key);
            return None;
        }
        self.history.spelling.clear();
        Some(History {
            list,
            known: None,
            skipped: Skipped::default(),
            next: Some(cut),
            saved: RefCell::default(),
            setup: self.setup_hash(body, list)?,
        })
    }

    /// The end of what the next request is likely to begin with, if that is past the `skipped` items.
    fn cut<'a>(&self, list: Value<'a>, skipped: usize) -> Option<Cut<'a>> {
        let index = match self.given_end {
            Some((index, _)) => index,
            None => settled(list)?,
        };
        let mut around = list.children().skip(index.checked_sub(1)?);
        let (after, before) = (around.next()?, around.next()?);
        if before.kind() != Kind::Object {
            return None;
        }
        let items = skipped + index;
        let length = match self.given_end {
            Some((_, end)) => end.length,
            None => list.json_before(before).map_or(items, <[u8]>::len),
        };
        Some(Cut {
            before,
            after,
            items,
            length,
            key: self.history.key(length)?,
        })
    }

    /// The hash of the members of `body` that can change the count, other than its messages. `None`
    /// if tools were left off the tape and their hash is not known.
    fn setup_hash(&self, body: Value, history: Value) -> Option<u128> {
        let tools = last_tool(body);
        let earlier_tools = match (&self.tools, tools) {
            (&Tools::Skipped(hash), Some((list, last)))
                if last.position() == list.position() + 1 =>
            {
                hash
            }
            (Tools::Skipped(_), _) if !body.is_json() || tools.is_none() => return None,
            _ => tools.map_or(0, |(list, last)| {
                hash_before(list, last, &mut Spelling::new())
            }),
        };
        let mut spelling = Spelling::new();
        spelling.kind(body.kind());
        for member in body.children().filter(|_| body.kind() == Kind::Object) {
            spelling.text(member.key());
            match (member.keyword(), tools) {
                _ if member.position() == history.position() => spelling.kind(Kind::Array),
                (_, Some((list, last))) if member.position() == list.position() => {
                    spelling.bytes(&earlier_tools.to_le_bytes());
                    spelling.value(last);
                }
                (b"system", _) => write_system(member, &mut spelling),
                (key, _) if is_uncounted(key) => spelling.kind(member.kind()),
                _ => spelling.value(member),
            }
        }
        Some(spelling.hash())
    }

    /// Keeps the counts that `history` has saved.
    pub fn keep(&mut self, history: &History, api: Api, detection: Option<Detection>) {
        let (counts, Some(cut)) = (history.saved.take(), history.next) else {
            return;
        };
        let (list, lookup) = (history.list, &mut self.history);
        let end = match self.given_end {
            Some((_, end)) => end,
            None => end_at(list, cut, &mut lookup.spelling),
        };
        let checkpoint = Checkpoint::new(history.setup, api, detection, counts);
        let prefix = Prefix {
            key: cut.key,
            end,
            items: cut.items,
            parent: lookup.known_hash(),
            checkpoint: Some(Arc::new(checkpoint)),
        };
        // The parent stays, for a conversation that goes back a turn.
        TABLE.keep(prefix, lookup.known.as_ref().and_then(|known| known.parent));
        if let Tools::Unknown(lookup) = &self.tools {
            keep_tools(list.at(0), lookup);
        }
    }
}

/// How many of the messages on the tape the next request is likely to have unchanged.
fn settled(list: Value) -> Option<usize> {
    let count = list.children().count();
    let tail = list
        .children()
        .enumerate()
        .skip(count.saturating_sub(MARKED));
    let mut marked = tail.filter(|&(_, message)| has_marker(message));
    let settled = count.checked_sub(UNSETTLED)?;
    Some(
        marked
            .next()
            .map_or(settled, |(index, _)| index.min(settled)),
    )
}

/// The end of the prefix before `cut`. The prefix is hashed from the tape, which no other thread
/// can change, so the hash covers exactly what was counted. `spelling` holds the items that are not
/// on the tape.
fn end_at(list: Value, cut: Cut, spelling: &mut Spelling) -> End {
    let hash = hash_before(list, cut.before, spelling);
    let last_message = || {
        let Ok(sample) = spelling.sample(|spelling| {
            spelling.value(cut.after);
            Ok::<_, Infallible>(())
        });
        sample
    };
    End {
        length: cut.length,
        sample: (list.json_before(cut.before)).map_or_else(last_message, JsonList::sample_of),
        hash,
    }
}

/// Keeps the JSON of the tools as a prefix, so that the parser can jump over it next time.
fn keep_tools(body: Value, lookup: &Lookup) -> Option<()> {
    let (list, last) = last_tool(body)?;
    let json = list.json_before(last)?;
    let prefix = Prefix {
        key: lookup.key(json.len())?,
        end: End {
            length: json.len(),
            sample: JsonList::sample_of(json),
            hash: Spelling::new().hash_json(json),
        },
        items: list.children().count() - 1,
        parent: None,
        checkpoint: None,
    };
    TABLE.keep(prefix, None);
    Some(())
}

/// The body's one list of messages, which may be the body itself.
fn history_of(body: Value<'_>) -> Option<Value<'_>> {
    let is_history = |member: &Value| HISTORY_KEYS.map(str::as_bytes).contains(&member.keyword());
    let list = match body.kind() {
        Kind::Object => only(body.members().filter(is_history))?,
        _ => body,
    };
    (list.kind() == Kind::Array).then_some(list)
}

/// The body's one list of tools, and the last of them.
fn last_tool(body: Value<'_>) -> Option<(Value<'_>, Value<'_>)> {
    let list = only(body.get(TOOLS_KEY.as_bytes()).each())?;
    let last = list
        .children()
        .last()
        .filter(|last| last.kind() == Kind::Object)?;
    (list.kind() == Kind::Array).then_some((list, last))
}

fn only<T>(mut all: impl Iterator<Item = T>) -> Option<T> {
    all.next().filter(|_| all.next().is_none())
}

/// The hash of the items of `list` before `end`. `spelling` holds any that are not on the tape.
fn hash_before(list: Value, end: Value, spelling: &mut Spelling) -> u128 {
    if let Some(json) = list.json_before(end) {
        return spelling.hash_json(json);
    }
    let items = list.at(list.position() + 1).siblings_before(end.position());
    items.for_each(|item| spelling.value(item));
    spelling.hash()
}

/// Members that change from call to call, and whose values change neither a count nor the API.
fn is_uncounted(key: &[u8]) -> bool {
    matches!(
        key,
        b"max_tokens"
            | b"max_completion_tokens"
            | b"max_output_tokens"
            | b"temperature"
            | b"top_p"
            | b"seed"
            | b"stream"
            | b"stream_options"
            | b"metadata"
            | b"user"
            | b"extra_headers"
            | b"timeout"
    )
}

fn has_marker(message: Value) -> bool {
    let blocks = message.get(b"content").each().flat_map(Value::children);
    blocks
        .chain([message])
        .any(|each| Marker::on(each).is_some())
}

/// Writes a system prompt. A billing line at its start is counted without its checksum.
fn write_system(prompt: Value, spelling: &mut Spelling) {
    let Some(line) = BillingLine::of(prompt) else {
        return spelling.value(prompt);
    };
    for value in prompt.span().map(|position| prompt.at(position)) {
        spelling.text(value.key());
        match value.kind() {
            _ if value.position() == line.at.position() => {
                spelling.text(Text::Utf8(&line.without_checksum()));
                spelling.text(line.rest());
            }
            kind @ (Kind::Array | Kind::Object) => {
                spelling.kind(kind);
                spelling.bytes(&value.span().len().to_le_bytes());
            }
            _ => spelling.value(value),
        }
    }
}

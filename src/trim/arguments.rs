//! Takes the bulky arguments out of a call.
//!
//! No note is put in their place, because models imitate their earlier calls. A call that lacks an
//! argument only gets an error from its tool. A call that copied a note could overwrite a file with
//! it.

use super::shorten::strings_in;
use super::{Change, Trimmer};
use crate::error::Result;
use crate::input::compact::{self, Output};
use crate::input::{Kind, NewValue, Text, Value, with_json_object};
use crate::outline::{Block, name_of};

/// An argument of more tokens than this is content, such as a file to write. A shorter one says
/// what was done.
const BULKY_TOKENS: i64 = 128;
/// A note names this many arguments at the most.
const MOST_NAMES: usize = 3;

#[derive(Default)]
pub struct Bulk<'a> {
    /// Such as `"old_string", "new_string"`.
    pub names: String,
    pub tokens: i64,
    pub changes: Vec<(Value<'a>, Change<'a>)>,
    count: usize,
}

impl Bulk<'_> {
    fn add(&mut self, name: Text, tokens: i64) {
        if self.count < MOST_NAMES && !name.is_empty() {
            let comma = if self.names.is_empty() { "" } else { ", " };
            self.names += &format!("{comma}\"{}\"", name_of(name));
        }
        self.count += 1;
        self.tokens += tokens;
    }
}

/// The bulky arguments of a call, if it has any.
pub fn bulk<'a>(trimmer: &Trimmer<'a>, call: &Block<'a>) -> Result<Option<Bulk<'a>>> {
    let Some(arguments) = call
        .arguments
        .filter(|_| call.lasting.tokens > BULKY_TOKENS && !trimmer.is_stored(call))
    else {
        return Ok(None);
    };
    let mut bulk = Bulk::default();
    if let Some(text) = arguments.as_text() {
        let rest = with_json_object(text, |object| match object {
            Some(object) => json_without_bulk(trimmer, object, &mut bulk),
            // The input of a custom tool, such as a patch.
            None => {
                bulk.add("input".into(), trimmer.tokens(text)?);
                Ok(String::new())
            }
        })?;
        bulk.changes
            .push((arguments, Change::Set(NewValue::Text(rest))));
    } else if arguments.kind() == Kind::Object {
        // The provider checks the form of a call to a tool that it defines, so its strings are
        // emptied and nothing is removed.
        let is_built_in =
            call.place.get(b"type").tag().ends_with(b"_call") && !call.place.get(b"name").is_set();
        let members = match is_built_in {
            true => strings_in(arguments),
            false => arguments.children().collect(),
        };
        for member in members {
            let tokens = value_tokens(trimmer, member)?;
            if tokens > BULKY_TOKENS {
                let (name, change) = match is_built_in {
                    true => (Text::EMPTY, Change::Set("".into())),
                    false => (member.key(), Change::Remove),
                };
                bulk.add(name, tokens);
                bulk.changes.push((member, change));
            }
        }
    }
    Ok((bulk.tokens > BULKY_TOKENS).then_some(bulk))
}

fn json_without_bulk(trimmer: &Trimmer, object: Value, bulk: &mut Bulk) -> Result<String> {
    let mut out = b"{".to_vec();
    for member in object.children() {
        let tokens = value_tokens(trimmer, member)?;
        if tokens > BULKY_TOKENS {
            bulk.add(member.key(), tokens);
            continue;
        }
        if out.len() > 1 {
            out.raw(b",");
        }
        out.string(member.key());
        out.raw(b":");
        compact::write(member, &mut out);
    }
    out.raw(b"}");
    Ok(String::from_utf8_lossy(&out).into_owned())
}

fn value_tokens(trimmer: &Trimmer, value: Value) -> Result<i64> {
    match value.as_text() {
        Some(text) => trimmer.tokens(text),
        None => {
            let mut json = Vec::new();
            compact::write(value, &mut json);
            trimmer.tokens(Text::Utf8(&json))
        }
    }
}

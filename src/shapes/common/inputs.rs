//! Prompts with no chat template, as embeddings and completions have them.

use super::{Part, Reader};
use crate::error::Result;
use crate::input::{Kind, Value};

/// Reads one input or a list of them, and returns how many there are. An input is a string, a list
/// of token ids, or whatever else `other` takes.
pub fn read<'a>(
    reader: &mut Reader<'a, '_>,
    value: Value<'a>,
    other: impl Fn(&mut Reader<'a, '_>, Value<'a>) -> Result<()>,
) -> Result<u64> {
    let mut one = |input: Value<'a>| {
        reader.begin_input(input)?;
        match input.as_text() {
            Some(text) => reader.emit(input, Part::Text(text)),
            None if is_token_ids(input) => reader.emit(input, Part::TokenIds(input)),
            None => other(reader, input),
        }
    };
    if value.kind() != Kind::Array || is_token_ids(value) {
        return one(value).map(|()| 1);
    }
    value.children().try_for_each(one)?;
    Ok(value.children().count() as u64)
}

fn is_token_ids(value: Value) -> bool {
    value.kind() == Kind::Array && value.children().all(|id| id.kind() == Kind::Number)
}

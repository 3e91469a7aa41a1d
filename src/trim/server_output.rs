//! The output of tools that the provider ran. It is edited only inside its strings, since the
//! provider checks the form around them.

use super::Trimmer;
use crate::error::Result;
use crate::input::{Kind, Text, Value, compact};
use crate::outline::{Block, BlockKind, Content};
use crate::shapes::server_output;

/// A string of output, and what it adds to its block.
pub struct Output<'a> {
    pub place: Value<'a>,
    pub text: Text<'a>,
    pub tokens: i64,
}

/// Whether a block holds such output that can be edited.
pub fn is_in(trimmer: &Trimmer, block: &Block) -> bool {
    block.place.kind() == Kind::Object
        && !server_output(block.place).is_empty()
        && !trimmer.is_stored(block)
}

pub fn of<'a>(trimmer: &Trimmer, block: &Block<'a>) -> Result<Vec<Output<'a>>> {
    // A block of no known kind is counted as its JSON, escapes and all.
    let mut contents = trimmer.outline.contents[block.contents.clone()].iter();
    let is_json =
        block.kind == BlockKind::Unknown || contents.any(|it| matches!(it, Content::Decoded(_)));
    let mut found = Vec::new();
    for place in server_output(block.place) {
        let text = place.text()?;
        let tokens = if is_json {
            let mut json = Vec::new();
            compact::write(place, &mut json);
            trimmer.tokens(Text::Utf8(&json))?
        } else {
            trimmer.tokens(text)?
        };
        found.push(Output {
            place,
            text,
            tokens,
        });
    }
    Ok(found)
}

/// The tokens of a block that no edit of `outputs` can remove.
pub fn rest(block: &Block, outputs: &[Output]) -> i64 {
    let total: i64 = outputs.iter().map(|output| output.tokens).sum();
    (block.lasting.tokens - total).max(0)
}

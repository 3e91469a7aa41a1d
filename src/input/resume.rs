//! The start of a long list in raw JSON, kept so that it need not be parsed again.

use std::ops::Range;

use super::json::opening;
use super::{Json, Kind, Node, Source, Value};

/// The first items of a list at the top of a body. It holds offsets, and none of their text.
pub struct ParsedItems {
    /// From just after the list's opening bracket to the brace that opens the next item.
    pub(super) bytes: Range<usize>,
    pub(super) count: usize,
    first_position: usize,
    pub(super) nodes: Vec<Node>,
}

impl ParsedItems {
    /// The items hold for any body with the same bytes up to here, and an item here.
    pub fn end(&self) -> usize {
        self.bytes.end + 1
    }

    pub fn positions(&self) -> Range<usize> {
        self.first_position..self.first_position + self.nodes.len()
    }
}

impl Json<'_> {
    /// All but the `last` items of the body's longest list of objects, unless they take over
    /// `most_nodes`.
    pub fn parsed_items(&self, last: usize, most_nodes: usize) -> Option<ParsedItems> {
        let (tree, tape) = (self.tree(), self.tape());
        let start = |value: Value| opening(tape.get(value.position()));
        let cut = |list| {
            let count = Value::children(list).count().checked_sub(last)?;
            let next = list.children().nth(count)?;
            (count > 0 && next.kind() == Kind::Object).then_some((list, count, next))
        };
        // Respelled strings lie in a buffer of text, which must not outlive the call.
        if tree.root().kind() != Kind::Object || self.has_respelled() {
            return None;
        }
        let lists = (tree.root().children()).filter(|member| member.kind() == Kind::Array);
        let cuts = lists.filter_map(cut);
        let (list, count, next) = cuts.max_by_key(|&(list, _, next)| start(next) - start(list))?;
        let positions = list.position() + 1..next.position();
        (positions.len() <= most_nodes).then(|| ParsedItems {
            bytes: start(list) + 1..start(next),
            count,
            first_position: positions.start,
            nodes: tape.range(positions).collect(),
        })
    }
}

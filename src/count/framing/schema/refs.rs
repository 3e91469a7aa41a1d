//! `$ref`, for styles that write a definition out wherever it is used.
//!
//! References can loop, or fan out so that a kilobyte stands for terabytes. A loop is cut where it
//! closes, and a request's references are followed only while its [`Effort`] lasts.

use std::collections::BTreeSet;

use crate::input::{Kind, Text, Value, pick};

/// The most work that a request's references may cause, in bytes written. Visiting a value counts
/// as [`STEP`] bytes. No window holds this much text.
const EFFORT: usize = 8 << 20;
const STEP: usize = 16;
/// No reference is followed from deeper in a schema than this, which bounds the stack.
const DEEPEST: usize = 64;

/// The work that a request has put into following references.
pub struct Effort {
    spent: usize,
    /// While a reference is being followed, the length of the text when it was last charged for.
    charged: Option<usize>,
}

impl Effort {
    pub fn after(spent: u64) -> Self {
        Effort {
            spent: spent as usize,
            charged: None,
        }
    }

    pub fn spent(&self) -> u64 {
        self.spent as u64
    }

    /// Charges for visiting values, if a reference led to them.
    #[inline]
    pub fn spend(&mut self, values: usize) {
        self.spent += if self.charged.is_some() {
            values * STEP
        } else {
            0
        };
    }

    pub fn is_spent(&self) -> bool {
        self.spent > EFFORT
    }

    fn charge(&mut self, written: usize) {
        self.spent += self
            .charged
            .map_or(0, |charged| written.saturating_sub(charged));
        self.charged = self.charged.map(|_| written);
    }
}

pub struct Refs<'a> {
    root: Value<'a>,
    /// The positions of the targets that are being written, outermost first.
    open: Vec<usize>,
    reached: BTreeSet<usize>,
    /// How many schemas the one at hand is inside.
    pub depth: usize,
}

impl<'a> Refs<'a> {
    #[inline]
    pub fn new(root: Value<'a>) -> Self {
        Refs {
            root,
            open: Vec::new(),
            reached: BTreeSet::new(),
            depth: 0,
        }
    }

    /// The target of a JSON pointer, if it is to be written out. `written` is the text's length.
    pub fn enter(
        &mut self,
        pointer: Text,
        effort: &mut Effort,
        written: usize,
    ) -> Option<Value<'a>> {
        effort.charge(written);
        if effort.is_spent() || self.depth > DEEPEST {
            return None;
        }
        let target = self
            .find(pointer, effort)
            .filter(|target| !self.open.contains(&target.position()))?;
        self.open.push(target.position());
        self.reach(target);
        effort.charged = Some(written);
        Some(target)
    }

    pub fn leave(&mut self, effort: &mut Effort, written: usize) {
        effort.charge(written);
        self.open.pop();
        if self.open.is_empty() {
            effort.charged = None;
        }
    }

    fn find(&self, pointer: Text, effort: &mut Effort) -> Option<Value<'a>> {
        let pointer = pointer.to_utf8();
        effort.spent += pointer.len();
        let mut steps = pointer.strip_prefix(b"#/")?.split(|&byte| byte == b'/');
        steps.try_fold(self.root, |parent, step| {
            let index = str::from_utf8(step).ok().and_then(|step| step.parse().ok());
            let children = parent
                .children()
                .enumerate()
                .inspect(|_| effort.spent += STEP / 4);
            let wanted = |&(place, child): &(usize, Value)| match parent.kind() {
                Kind::Array => index == Some(place),
                _ => *child.key().head(step.len() + 1) == *step,
            };
            children.filter(wanted).last().map(|(_, child)| child)
        })
    }

    pub fn is_root(&self, schema: Value) -> bool {
        schema.position() == self.root.position()
    }

    /// Notes that a definition has been written, and says whether that is new.
    pub fn reach(&mut self, definition: Value) -> bool {
        self.reached.insert(definition.position())
    }

    pub fn definitions(&self) -> impl Iterator<Item = Value<'a>> + use<'a> {
        let lists = pick!(self.root, b"$defs", b"definitions", b"defs");
        lists
            .into_iter()
            .flat_map(|list| list.each())
            .flat_map(Value::sorted)
    }
}

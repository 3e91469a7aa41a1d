//! From a value to the containers around it, which a tape does not record.

use super::{Kind, Value};
use crate::input::Step;

/// Finds the containers around one value after another. Values that lie close together share most
/// of their containers, so a pass over a request takes linear time.
pub struct Locator<'a> {
    /// From the root to the value that was last sought.
    way: Vec<Level<'a>>,
    /// The positions of the children of each container on the way, one container after another.
    children: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Level<'a> {
    pub value: Value<'a>,
    /// Its index in its container.
    index: usize,
    /// No value inside it has this position or a later one.
    end: usize,
    /// Where its children begin in [`Locator::children`].
    first_child: usize,
}

impl<'a> Locator<'a> {
    pub fn new(root: Value<'a>) -> Self {
        let root = Level {
            value: root,
            index: 0,
            end: usize::MAX,
            first_child: 0,
        };
        Locator {
            way: vec![root],
            children: Vec::new(),
        }
    }

    /// The root, each container below it, and last the value itself.
    pub fn way_to(&mut self, target: Value) -> &[Level<'a>] {
        let target = target.position();
        while let Some(left) = self
            .way
            .pop_if(|level| !(level.value.position()..level.end).contains(&target))
        {
            self.children.truncate(left.first_child);
        }
        while let Some(&level) = self
            .way
            .last()
            .filter(|level| level.value.position() < target)
        {
            if self.children.len() == level.first_child {
                self.children
                    .extend(level.value.children().map(Value::position));
            }
            let children = &self.children[level.first_child..];
            let index = children.partition_point(|&position| position <= target) - 1;
            self.way.push(Level {
                value: level.value.at(children[index]),
                index,
                end: children.get(index + 1).copied().unwrap_or(level.end),
                first_child: self.children.len(),
            });
        }
        &self.way
    }

    /// The container that holds a value; `None` for the root.
    pub fn parent(&mut self, target: Value) -> Option<Value<'a>> {
        let above = self.way_to(target).iter().rev().nth(1);
        above.map(|level| level.value)
    }

    pub fn steps(&mut self, target: Value) -> impl Iterator<Item = Step<'a>> {
        self.way_to(target)
            .windows(2)
            .map(|pair| match pair[0].value.kind() {
                Kind::Object => Step::Key(pair[1].value.key()),
                _ => Step::Index(pair[1].index),
            })
    }

    /// Such as `messages[7].content[1]`.
    pub fn path(&mut self, target: Value) -> String {
        let mut path = String::with_capacity(32);
        self.steps(target)
            .for_each(|step| step.append_to(&mut path));
        path
    }
}

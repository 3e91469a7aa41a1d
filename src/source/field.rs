//! An object's members by name.
//!
//! Raw JSON can repeat a key, and parsers differ on which value wins. A reader either takes
//! [`Field::each`] of them, or takes the last and leaves the others to be counted as JSON.

use super::{Kind, Text, Value};
use crate::error::Result;

/// `let [role, text] = pick!(message, b"role", b"text" | b"content")`, in one pass.
macro_rules! pick {
    ($object:expr, $($key:pat),+ $(,)?) => {
        $object.pick(|key| [$(matches!(key, $key)),+])
    };
}
pub(crate) use pick;

/// The members with one name that are not null: usually none or one.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// The last of them. Its index is 0, the root's, when there is none.
    last: Value<'a>,
    first: usize,
}

impl<'a> Value<'a> {
    /// See [`pick!`]. Anything but an object has no fields.
    #[inline(always)]
    pub fn pick<const N: usize>(self, matches: impl Fn(&[u8]) -> [bool; N]) -> [Field<'a>; N] {
        let mut fields = [Field {
            last: Value { index: 0, ..self },
            first: 0,
        }; N];
        if self.kind() == Kind::Object {
            for member in self.members() {
                if let Some(slot) = matches(member.keyword()).iter().position(|&found| found) {
                    let field = &mut fields[slot];
                    field.last.index = member.index;
                    field.first = if field.first == 0 {
                        member.index
                    } else {
                        field.first
                    };
                }
            }
        }
        fields
    }

    #[inline]
    pub fn get(self, key: &[u8]) -> Field<'a> {
        let [field] = self.pick(|found| [found == key]);
        field
    }
}

impl<'a> Field<'a> {
    #[inline]
    pub fn is_set(self) -> bool {
        self.first != 0
    }

    /// Every value. Names that one pattern joins may differ only in case and underscores.
    #[inline]
    pub fn each(self) -> impl Iterator<Item = Value<'a>> + Clone {
        let end = if self.is_set() {
            self.last.index + 1
        } else {
            0
        };
        let span = Value {
            index: self.first,
            ..self.last
        }
        .siblings_before(end);
        span.filter(move |&value| value.index == self.last.index || self.holds(value))
    }

    #[cold]
    fn holds(self, value: Value<'a>) -> bool {
        let letters = |value: Value<'a>| {
            value
                .key()
                .word()
                .iter()
                .filter(|&&byte| byte != b'_')
                .map(u8::to_ascii_lowercase)
        };
        value.kind() != Kind::Null && letters(value).eq(letters(self.last))
    }

    /// The last value.
    #[inline]
    pub fn value(self) -> Option<Value<'a>> {
        if self.first != self.last.index {
            self.shadow();
        }
        self.is_set().then_some(self.last)
    }

    #[cold]
    fn shadow(self) {
        let earlier = self
            .each()
            .map(Value::position)
            .filter(|&index| index != self.last.index);
        self.last.document.shadowed.borrow_mut().extend(earlier);
    }

    /// The last value's field `key`.
    #[inline]
    pub fn get(self, key: &[u8]) -> Field<'a> {
        self.value().map_or(self, |value| value.get(key))
    }

    /// The last value, which must be a string; empty when there is none.
    #[inline]
    pub fn text(self) -> Result<Text<'a>> {
        self.value().map_or(Ok(Text::EMPTY), Value::text)
    }

    /// The keyword that says how to read the object. One that is repeated says nothing, and gives
    /// `?`; one that is missing gives the empty word.
    #[inline]
    pub fn tag(self) -> &'a [u8] {
        if !self.is_set() {
            return b"";
        }
        let word = self.last.word();
        if self.first == self.last.index && !word.is_empty() {
            word
        } else {
            b"?"
        }
    }

    #[inline]
    pub fn is_true(self) -> bool {
        self.is_set() && self.each().all(|value| value.kind() == Kind::True)
    }
}

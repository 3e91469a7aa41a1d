//! Python objects whose history may have been sent before. What is known of it is only hashed, and
//! never laid out on a tape.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};

use crate::error::Result;
use crate::input::{Kind, Number};
use crate::prefixes::{HISTORY_KEYS, List, Search, Spelling, TOOLS_KEY, Tools};
use crate::python::storage;
use crate::python::walk::{Abridgement, Converter, Shortened, Str, Visitor, Walk};

/// No shorter history is looked up.
const FEWEST_MESSAGES: usize = 6;
/// Looking up a new history takes as long as reading three short messages, so one with no tools to
/// skip as well must have this many.
const FEWEST_WITHOUT_TOOLS: usize = 16;

/// A request's list of messages.
pub struct Messages<'a, 'py> {
    root: &'a Bound<'py, PyAny>,
    /// `None` if the list is the request.
    pub key: Option<&'static str>,
    list: Bound<'py, PyList>,
}

impl<'a, 'py> Messages<'a, 'py> {
    /// `None` if there are only a few.
    #[inline]
    pub fn of(root: &'a Bound<'py, PyAny>) -> Option<Self> {
        let py = root.py();
        let (key, list) = match root.cast_exact::<PyDict>() {
            Ok(body) => {
                let keys = [
                    intern!(py, HISTORY_KEYS[0]),
                    intern!(py, HISTORY_KEYS[1]),
                    intern!(py, HISTORY_KEYS[2]),
                ];
                let mut keys = HISTORY_KEYS.into_iter().zip(keys);
                keys.find_map(|(name, key)| Some((Some(name), list_in(body, key)?)))?
            }
            Err(_) => (None, root.cast::<PyList>().ok()?.clone()),
        };
        (list.len() >= FEWEST_MESSAGES).then_some(Messages { root, key, list })
    }

    pub fn is_worth_looking_up(&self) -> bool {
        self.len() >= FEWEST_WITHOUT_TOOLS || self.tools().is_some()
    }

    /// The request's tools, if there are some before the last.
    fn tools(&self) -> Option<Bound<'py, PyList>> {
        let body = self.root.cast_exact::<PyDict>().ok()?;
        list_in(body, intern!(body.py(), TOOLS_KEY)).filter(|tools| tools.len() > 1)
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn items(&self, converter: &'static Converter) -> Items<'a, 'py> {
        Items {
            root: self.root,
            converter,
            list: self.list.clone(),
            hashed: 0,
            work: 0,
        }
    }

    /// Looks the messages up. If they begin with a known prefix, says what to leave off the tape.
    pub fn search(
        &self,
        scope: u64,
        converter: &'static Converter,
        search: &mut Search,
    ) -> Result<Option<Abridgement<'py>>> {
        let mut messages = self.items(converter);
        let Some(known) = search.history.search(scope, &mut messages)? else {
            return Ok(None);
        };
        let mut abridgement = Abridgement {
            lists: vec![Shortened {
                key: self.key,
                list: messages.list,
                from: known.items,
            }],
            work: messages.work,
        };
        if let Some(list) = self.tools() {
            let mut tools = Items {
                list,
                ..self.items(converter)
            };
            let from = tools.list.len().saturating_sub(1);
            search.tools = Tools::Skipped(tools.hash(from, &mut Spelling::new())?);
            abridgement.work = abridgement.work.saturating_add(tools.work);
            abridgement.lists.push(Shortened {
                key: Some(TOOLS_KEY),
                list: tools.list,
                from,
            });
        }
        search.hashed_bytes = abridgement.work;
        Ok(Some(abridgement))
    }
}

#[inline]
fn list_in<'py>(
    body: &Bound<'py, PyDict>,
    key: &Bound<'py, PyString>,
) -> Option<Bound<'py, PyList>> {
    body.get_item(key).ok()??.cast_into().ok()
}

pub struct Items<'a, 'py> {
    root: &'a Bound<'py, PyAny>,
    converter: &'static Converter,
    list: Bound<'py, PyList>,
    /// How many items the spelling holds.
    hashed: usize,
    /// The [`Walk::work`] of the last walk.
    work: usize,
}

impl Items<'_, '_> {
    fn write(&mut self, indices: std::ops::Range<usize>, spelling: &mut Spelling) -> Result<()> {
        let mut walk = Walk::new(self.root.as_borrowed(), spelling);
        walk.converter = self.converter;
        // Items are two levels down in a body. A list that has shrunk meanwhile matches nothing.
        for item in indices.map_while(|index| self.list.get_item(index).ok()) {
            walk.value(item.as_borrowed(), 2)?;
        }
        self.work = walk.work();
        Ok(())
    }
}

impl List for Items<'_, '_> {
    const SAMPLE: usize = 1;
    const SHORTEST: usize = 2;
    /// Each try walks a message, and few histories more than double in one call.
    const TRIES: usize = 2;

    fn longest_prefix(&self) -> usize {
        self.list.len().saturating_sub(1)
    }

    fn sample(&mut self, length: usize, spelling: &mut Spelling) -> Result<u64> {
        self.hashed = 0;
        spelling.sample(|spelling| self.write(length - 1..length, spelling))
    }

    fn hash(&mut self, length: usize, spelling: &mut Spelling) -> Result<u128> {
        if length < self.hashed {
            self.hashed = 0;
            spelling.clear();
        }
        let start = std::mem::replace(&mut self.hashed, length);
        self.write(start..length, spelling)
            .map(|()| spelling.hash())
    }
}

impl Visitor for &mut Spelling {
    #[inline(always)]
    fn literal(&mut self, kind: Kind) -> Result<()> {
        self.kind(kind);
        Ok(())
    }

    fn number(&mut self, number: Number) -> Result<()> {
        Spelling::number(self, number);
        Ok(())
    }

    #[inline(always)]
    fn text(&mut self, text: Str) -> Result<()> {
        self.key(text);
        Ok(())
    }

    fn bytes(&mut self, bytes: Borrowed<PyBytes>) -> Result<()> {
        Spelling::bytes(self, bytes.as_bytes());
        Ok(())
    }

    #[inline(always)]
    fn key(&mut self, key: Str) {
        match storage::word(key) {
            Some((padded, len)) => self.word(padded, len),
            None => Spelling::text(self, storage::text(key)),
        }
    }

    #[inline(always)]
    fn open(&mut self, kind: Kind) -> Result<usize> {
        self.kind(kind);
        Ok(0)
    }

    #[inline(always)]
    fn comma(&mut self) {}

    #[inline(always)]
    fn close(&mut self, _: Kind, _: usize) {
        self.end();
    }
}

//! Python objects as JSON values, one visit each.
//!
//! Another thread, or an SDK object's own code, may change a container during the walk. So each
//! container is held while it is read, its items are fetched one by one up to the size it began
//! with, and an item is borrowed only until other code could run. PyO3's iterators would panic
//! instead, and count references on every item.

#![allow(unsafe_code)]

pub mod pydantic;

use std::ops::Range;
use std::ptr::null_mut;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use pyo3::{Borrowed, PyTypeInfo, ffi};

use super::error::foreign;
use super::{size, storage};
use crate::error::{Error, ErrorKind, MAX_DEPTH, Result};
use crate::input::{Kind, Number, Step};
use pydantic::{FieldNames, Fields};

/// A container that is referred to many times expands that many times. After this much work, in
/// bytes of text and [`NODE_WORK`] for a value, the walk stops to measure the whole. Nothing
/// smaller can be over the limit, even at six bytes of JSON to a character.
const UNCHECKED_WORK: i64 = 32 << 20;
const NODE_WORK: i64 = 64;

pub type Object<'a, 'py> = Borrowed<'a, 'py, PyAny>;
pub type Str<'a, 'py> = Borrowed<'a, 'py, PyString>;

pub trait Visitor: Sized {
    /// Takes only what orjson would: no bytes, no key but a `str`, no integer past 64 bits.
    const STRICT: bool = false;

    fn literal(&mut self, kind: Kind) -> Result<()>;
    fn number(&mut self, number: Number) -> Result<()>;
    fn text(&mut self, text: Str) -> Result<()>;
    fn bytes(&mut self, bytes: Borrowed<PyBytes>) -> Result<()>;
    fn key(&mut self, key: Str);
    /// Returns a mark to hand to `close`.
    fn open(&mut self, kind: Kind) -> Result<usize>;
    /// Comes between two items or members.
    fn comma(&mut self);
    fn close(&mut self, kind: Kind, mark: usize);

    /// Wraps the visit of a container or an SDK object.
    #[inline(always)]
    fn nested(
        walk: &mut Walk<Self>,
        _object: Object,
        visit: impl FnOnce(&mut Walk<Self>) -> Result<()>,
    ) -> Result<()> {
        visit(walk)
    }
}

/// The `plain` function of a Python module, which turns other objects into built-in ones.
pub struct Converter {
    module: &'static str,
    plain: PyOnceLock<Py<PyAny>>,
    /// For the objects that are read in place, without a call to `plain`.
    fields: Option<FieldNames>,
}

impl Converter {
    pub const fn new(module: &'static str) -> Self {
        Converter {
            module,
            plain: PyOnceLock::new(),
            fields: None,
        }
    }

    /// `fields` is the module for [`FieldNames`].
    pub const fn in_place(module: &'static str, fields: &'static str) -> Self {
        Converter {
            module,
            plain: PyOnceLock::new(),
            fields: Some(FieldNames::new(fields)),
        }
    }
}

pub static REQUESTS: Converter =
    Converter::in_place("tokguard._objects", "tokguard._objects.models");

/// What a walk leaves out of a request, because it has been visited already.
pub struct Abridgement<'py> {
    pub lists: Vec<Shortened<'py>>,
    /// The [`Walk::work`] of that earlier visit.
    pub work: usize,
}

/// A list that is visited only `from` an item on.
pub struct Shortened<'py> {
    /// Its key in the root; `None` if it is the root.
    pub key: Option<&'static str>,
    pub list: Bound<'py, PyList>,
    pub from: usize,
}

pub struct Walk<'a, 'py, V> {
    pub visitor: V,
    pub converter: &'static Converter,
    root: Object<'a, 'py>,
    /// Counts down to the check on size.
    allowance: i64,
    checked: bool,
}

impl<'a, 'py, V: Visitor> Walk<'a, 'py, V> {
    #[inline]
    pub fn new(root: Object<'a, 'py>, visitor: V) -> Self {
        Walk {
            visitor,
            converter: &REQUESTS,
            root,
            allowance: UNCHECKED_WORK,
            checked: false,
        }
    }

    /// A walk whose visitor keeps to the limit on size by itself.
    pub fn unchecked(root: Object<'a, 'py>, visitor: V) -> Self {
        Walk {
            visitor,
            converter: &REQUESTS,
            root,
            allowance: i64::MAX,
            checked: true,
        }
    }

    /// Roughly the bytes of text that were visited.
    pub fn work(&self) -> usize {
        if self.checked {
            usize::MAX
        } else {
            (UNCHECKED_WORK - self.allowance) as usize
        }
    }

    #[inline(always)]
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.allowance -= NODE_WORK + bytes as i64;
        if self.allowance < 0 {
            self.check_size()
        } else {
            Ok(())
        }
    }

    #[cold]
    fn check_size(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.checked, true) {
            return Err(Error::too_long()); // it grew after it was measured
        }
        self.allowance =
            size::check(self.root, self.converter)? as i64 * NODE_WORK + UNCHECKED_WORK;
        Ok(())
    }

    /// Visits the root or something in it. `object` may be borrowed, because no Python code runs
    /// until the walk has finished with it or holds a reference to it.
    #[inline(always)]
    pub fn value(&mut self, object: Object, depth: usize) -> Result<()> {
        match exactly(object) {
            Some(text) => self.text(text),
            None => self.other(&object.to_owned(), depth),
        }
    }

    /// Visits the root without what `abridgement` leaves out, and returns the [`Walk::work`] done.
    pub fn abridged(&mut self, abridgement: &Abridgement) -> Result<usize> {
        match abridgement.lists[..] {
            [
                Shortened {
                    key: None,
                    ref list,
                    from,
                },
            ] => self.list(list, from, 0)?,
            _ => self.abridged_body(&abridgement.lists)?,
        }
        let work = self.work();
        // The limit on size is for the whole request.
        if !self.checked && abridgement.work.saturating_add(work) > UNCHECKED_WORK as usize {
            self.check_size()?;
        }
        Ok(work)
    }

    fn abridged_body(&mut self, lists: &[Shortened]) -> Result<()> {
        let body = exactly::<PyDict>(self.root).ok_or_else(Error::abridged)?;
        let (mark, mut is_first, mut met) = (self.visitor.open(Kind::Object)?, true, 0);
        each_member(&body, |key, value| {
            let found = exactly(key).and_then(|key: Str| {
                let name = Some(storage::text(key).word());
                let mut lists = lists.iter().filter(|each| each.list.is(value));
                Some((key, lists.find(|each| each.key.map(str::as_bytes) == name)?))
            });
            let Some((key, shortened)) = found else {
                return self.any_member(key, value, 1, &mut is_first);
            };
            met += 1;
            self.key(key);
            self.list(&shortened.list, shortened.from, 1)
        })?;
        self.visitor.close(Kind::Object, mark);
        // Another thread may have replaced a list since it was hashed.
        (met == lists.len())
            .then_some(())
            .ok_or_else(Error::abridged)
    }

    #[inline(always)]
    fn text(&mut self, text: Str) -> Result<()> {
        let len = storage::text(text).storage().0.len();
        self.visitor.text(text)?;
        self.spend(len)
    }

    fn other(&mut self, object: &Bound<PyAny>, depth: usize) -> Result<()> {
        self.spend(0)?;
        let borrowed = object.as_borrowed();
        if let Some(dict) = exactly(borrowed) {
            V::nested(self, borrowed, |walk| walk.dict(&dict, depth))
        } else if let Some(list) = exactly(borrowed) {
            V::nested(self, borrowed, |walk| walk.list(&list, 0, depth))
        } else if object.is_none() {
            self.visitor.literal(Kind::Null)
        } else if let Some(truth) = exactly::<PyBool>(borrowed) {
            self.visitor.literal(if truth.is_true() {
                Kind::True
            } else {
                Kind::False
            })
        } else if let Some(int) = exactly(borrowed) {
            self.int(&int)
        } else {
            self.rare(object, depth)
        }
    }

    fn int(&mut self, int: &Bound<PyInt>) -> Result<()> {
        let number = int
            .extract::<i64>()
            .map_or_else(|_| self.long(int), |int| Ok(Number::Int(int.into())))?;
        self.visitor.number(number)
    }

    #[inline(never)]
    fn rare(&mut self, object: &Bound<PyAny>, depth: usize) -> Result<()> {
        if let Some(float) = exactly::<PyFloat>(object.as_borrowed()) {
            self.visitor.number(Number::Float(float.value()))
        } else if let Ok(int) = object.cast::<PyInt>() {
            self.int(int)
        } else if let Ok(list) = object.cast::<PyList>() {
            V::nested(self, object.as_borrowed(), |walk| walk.list(list, 0, depth))
        } else if let Ok(text) = object.cast::<PyString>() {
            self.text(text.as_borrowed())
        } else if let Ok(tuple) = object.cast::<PyTuple>() {
            V::nested(self, object.as_borrowed(), |walk| {
                walk.items(
                    depth,
                    |index| tuple.as_slice().get(index).map(Bound::as_borrowed),
                    0..tuple.len(),
                )
            })
        } else if let Ok(bytes) = object.cast::<PyBytes>() {
            if V::STRICT {
                return Err(not_json("bytes have no JSON form"));
            }
            self.visitor.bytes(bytes.as_borrowed())?;
            self.spend(bytes.as_bytes().len())
        } else if let Some(in_place) = &self.converter.fields
            && let Some((fields, names)) = in_place.of(object).map_err(foreign)?
        {
            V::nested(self, object.as_borrowed(), |walk| {
                walk.model(&fields, &names, depth)
            })
        } else if let Ok(float) = object.cast::<PyFloat>() {
            self.visitor.number(Number::Float(float.value()))
        } else {
            V::nested(self, object.as_borrowed(), |walk| {
                let Converter { module, plain, .. } = walk.converter;
                let plain = plain.import(object.py(), module, "plain");
                let plain = plain
                    .and_then(|plain| plain.call1((object,)))
                    .map_err(foreign)?;
                if plain.is(object) {
                    let name = object.get_type().name().map_err(foreign)?;
                    return Err(not_json(&format!(
                        "an object of type {name} has no JSON form"
                    )));
                }
                walk.other(&plain, depth)
            })
        }
    }

    #[cold]
    fn long(&mut self, int: &Bound<PyInt>) -> Result<Number> {
        match (int.extract::<u64>(), int.extract::<i128>()) {
            (Ok(int), _) => Ok(Number::Int(int.into())),
            _ if V::STRICT => Err(not_json("an integer of over 64 bits has no JSON form here")),
            (_, Ok(int)) => Ok(Number::Int(int)),
            _ => {
                let digits = int.repr().and_then(|digits| digits.len());
                let len = digits.map_err(|_| not_json("the integer has too many digits"))?;
                self.spend(len).map(|()| Number::Huge(len))
            }
        }
    }

    /// Visits `list` as if it began at the item `from`.
    #[inline(always)]
    fn list(&mut self, list: &Bound<PyList>, from: usize, depth: usize) -> Result<()> {
        with_critical_section(list, || {
            // SAFETY: the list is held and locked, and the index is within its size at this moment.
            // The item stays in the list until other code runs.
            let item = |index: usize| unsafe {
                let index = index as isize;
                (index < ffi::PyList_GET_SIZE(list.as_ptr())).then(|| {
                    Borrowed::from_ptr(list.py(), ffi::PyList_GET_ITEM(list.as_ptr(), index))
                })
            };
            self.items(depth, item, from..list.len())
        })
    }

    #[inline(always)]
    fn items<'i, 'p>(
        &mut self,
        depth: usize,
        item: impl Fn(usize) -> Option<Object<'i, 'p>>,
        indices: Range<usize>,
    ) -> Result<()> {
        let depth = deeper(depth)?;
        let mark = self.visitor.open(Kind::Array)?;
        for index in indices.clone() {
            let Some(item) = item(index) else { break };
            if index > indices.start {
                self.visitor.comma();
            }
            self.value(item, depth)
                .map_err(|error| error.within(Step::Index(index)))?;
        }
        self.visitor.close(Kind::Array, mark);
        Ok(())
    }

    #[inline(always)]
    fn dict(&mut self, dict: &Bound<PyDict>, depth: usize) -> Result<()> {
        let (depth, mut is_first) = (deeper(depth)?, true);
        let mark = self.visitor.open(Kind::Object)?;
        each_member(
            dict,
            #[inline(always)]
            |key, value| self.any_member(key, value, depth, &mut is_first),
        )?;
        self.visitor.close(Kind::Object, mark);
        Ok(())
    }

    /// Visits what `model_dump(by_alias=True, exclude_none=True)` would return.
    fn model(&mut self, fields: &Fields, names: &Bound<PyDict>, depth: usize) -> Result<()> {
        let (depth, mut is_first) = (deeper(depth)?, true);
        let mark = self.visitor.open(Kind::Object)?;
        each_member(&fields.declared, |key, value| -> Result<()> {
            // Looking up a plain `str` runs no other code, so `value` stays valid.
            if !value.is_none()
                && exactly::<PyString>(key).is_some()
                && let Some(name) = names.get_item(key).map_err(foreign)?
            {
                self.any_member(name.as_borrowed(), value, depth, &mut is_first)?;
            }
            Ok(())
        })?;
        if let Some(extra) = &fields.extra {
            each_member(extra, |key, value| match value.is_none() {
                true => Ok(()),
                false => self.any_member(key, value, depth, &mut is_first),
            })?;
        }
        self.visitor.close(Kind::Object, mark);
        Ok(())
    }

    #[inline(always)]
    fn any_member(
        &mut self,
        key: Object,
        value: Object,
        depth: usize,
        is_first: &mut bool,
    ) -> Result<()> {
        if !std::mem::take(is_first) {
            self.visitor.comma();
        }
        match (exactly(key), exactly(value)) {
            (Some(key), Some(text)) => {
                self.key(key);
                self.text(text)
            }
            (Some(key), None) => self.member(&key.to_owned(), value, depth),
            (None, _) => self.odd_member(&key.to_owned(), &value.to_owned(), depth),
        }
    }

    #[inline(always)]
    fn member(&mut self, key: &Bound<PyString>, value: Object, depth: usize) -> Result<()> {
        self.key(key.as_borrowed());
        let visited = self.other(&value.to_owned(), depth);
        visited.map_err(|error| error.within(Step::Key(storage::text(key.as_borrowed()))))
    }

    #[inline(always)]
    fn key(&mut self, key: Str) {
        self.allowance -= storage::text(key).storage().0.len() as i64;
        self.visitor.key(key);
    }

    /// `json.dumps`, and so the SDKs, take numbers as keys, as in `logit_bias`.
    #[cold]
    fn odd_member(&mut self, key: &Bound<PyAny>, value: &Bound<PyAny>, depth: usize) -> Result<()> {
        static KEY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if let Ok(key) = key.cast::<PyString>() {
            return self.member(key, value.as_borrowed(), depth);
        }
        let spelled = KEY
            .import(key.py(), "tokguard._objects", "key")
            .and_then(|spell| spell.call1((key,)));
        match spelled.map_err(foreign)?.cast::<PyString>() {
            Ok(key) if !V::STRICT => self.member(key, value.as_borrowed(), depth),
            _ => Err(not_json("a key must be a str")),
        }
    }
}

/// Whether anything refers to an object that is being visited, but its container and the walk.
pub fn is_shared(object: Object) -> bool {
    // SAFETY: the object is alive.
    unsafe { ffi::Py_REFCNT(object.as_ptr()) > 2 }
}

/// `cast_exact`, less the cost of describing a failure.
#[inline(always)]
fn exactly<'a, 'py, T: PyTypeInfo>(object: Object<'a, 'py>) -> Option<Borrowed<'a, 'py, T>> {
    // SAFETY: the object is of that very type.
    T::is_exact_type_of(&object).then(|| unsafe { object.cast_unchecked() })
}

#[inline(always)]
fn deeper(depth: usize) -> Result<usize> {
    if depth < MAX_DEPTH {
        Ok(depth + 1)
    } else {
        Err(Error::too_deep())
    }
}

#[cold]
fn not_json(reason: &str) -> Error {
    Error::from(ErrorKind::NotJson {
        path: String::new(),
        reason: reason.into(),
    })
}

/// Shows `visit` each key and value, which are borrowed only until other code runs.
#[inline(always)]
pub fn each_member<E>(
    dict: &Bound<PyDict>,
    mut visit: impl FnMut(Object, Object) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    with_critical_section(dict, || {
        let (mut place, mut key, mut value) = (0, null_mut(), null_mut());
        for _ in 0..dict.len() {
            // SAFETY: the dict is held and locked. `PyDict_Next` checks `place` against the dict as
            // it is now, and its key and value stay in it until other code runs.
            let (key, value) = unsafe {
                if ffi::PyDict_Next(dict.as_ptr(), &mut place, &mut key, &mut value) == 0 {
                    break;
                }
                let borrowed = |object| Borrowed::from_ptr(dict.py(), object);
                (borrowed(key), borrowed(value))
            };
            visit(key, value)?;
        }
        Ok(())
    })
}

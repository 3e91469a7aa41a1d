//! Pydantic models and dataclasses, read in place. `model_dump` takes ten times as long as reading
//! what it returns.

#![allow(unsafe_code)]

use std::ptr::null_mut;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use pyo3::{ffi, intern};

/// Some programs make a class for each request, so the cache of classes starts again at this size.
const MOST_CLASSES: usize = 1024;

/// The dicts in which a model keeps its values, by attribute name.
pub struct Fields<'py> {
    pub declared: Bound<'py, PyDict>,
    /// The members that its class does not declare.
    pub extra: Option<Bound<'py, PyDict>>,
}

impl<'py> Fields<'py> {
    /// `None` if `object` is not a model of pydantic 2.
    #[inline]
    pub fn of(object: &Bound<'py, PyAny>) -> Option<Self> {
        let (py, model) = (object.py(), object.as_ptr());
        let name = intern!(py, "__pydantic_extra__").as_ptr();
        // SAFETY: it takes any live object, and returns a new reference or sets an error. Unlike
        // `getattr`, it does not go through the model's own `__getattr__`.
        let extra =
            unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyObject_GenericGetAttr(model, name)) };
        Self::in_dict(object, extra.ok()?.cast_into().ok())
    }

    #[inline]
    fn in_dict(object: &Bound<'py, PyAny>, extra: Option<Bound<'py, PyDict>>) -> Option<Self> {
        // SAFETY: it takes any live object, and returns a new reference or sets an error.
        let declared = unsafe {
            let dict = ffi::PyObject_GenericGetDict(object.as_ptr(), null_mut());
            Bound::from_owned_ptr_or_err(object.py(), dict)
        };
        let declared = declared.ok()?.cast_into().ok()?;
        Some(Fields { declared, extra })
    }
}

/// The `field_names` function of a Python module, which is asked once for each class. It says under
/// which name to read each field, or gives `None` if the class cannot be read in place.
pub struct FieldNames {
    module: &'static str,
    by_class: PyOnceLock<Py<PyDict>>,
}

impl FieldNames {
    pub const fn new(module: &'static str) -> Self {
        let by_class = PyOnceLock::new();
        FieldNames { module, by_class }
    }

    /// The fields of `object`, and their names.
    #[inline]
    pub fn of<'py>(
        &self,
        object: &Bound<'py, PyAny>,
    ) -> PyResult<Option<(Fields<'py>, Bound<'py, PyDict>)>> {
        let (py, class) = (object.py(), object.get_type());
        let by_class = self.by_class.get_or_init(py, || PyDict::new(py).unbind());
        let by_class = by_class.bind(py);
        let entry = match by_class.get_item(&class)? {
            Some(entry) => entry,
            None => {
                let names = py
                    .import(self.module)?
                    .call_method1("field_names", (&class,))?;
                let is_model = class.hasattr("__pydantic_extra__")?;
                let entry = (names, is_model).into_pyobject(py)?.into_any();
                if by_class.len() >= MOST_CLASSES {
                    by_class.clear();
                }
                by_class.set_item(class, &entry)?;
                entry
            }
        };
        let (names, is_model): (Bound<PyAny>, bool) = entry.extract()?;
        let Ok(names) = names.cast_into() else {
            return Ok(None);
        };
        let fields = if is_model {
            Fields::of(object)
        } else {
            Fields::in_dict(object, None)
        };
        Ok(fields.map(|fields| (fields, names)))
    }
}

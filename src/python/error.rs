//! The core's errors as Python's.

use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::import_exception;
use pyo3::prelude::*;

use crate::error::{Error, Fault};
use crate::models;

import_exception!(tokguard._errors, InvalidRequestError);
import_exception!(tokguard._errors, NotJsonError);
import_exception!(tokguard._errors, RequestTooLargeError);
import_exception!(tokguard._errors, UnknownModelError);
import_exception!(tokguard._errors, NoTokenizerError);

/// Carries an error of the caller's own code through the core.
#[cold]
pub fn foreign(error: PyErr) -> Error {
    Box::new(Fault::Foreign(Box::new(error)))
}

#[cold]
pub fn wrong_type(name: &str, expected: &str, found: &Bound<PyAny>) -> PyErr {
    let found = found.get_type().name();
    found.map_or_else(
        |error| error,
        |found| PyTypeError::new_err(format!("{name} must be {expected}, not {found}")),
    )
}

impl From<Error> for PyErr {
    #[cold]
    fn from(error: Error) -> Self {
        match *error {
            Fault::Invalid { path, reason } => InvalidRequestError::new_err((reason, path)),
            Fault::NotJson { path, reason } => NotJsonError::new_err((reason, path)),
            Fault::TooLarge { path, reason } => RequestTooLargeError::new_err((reason, path)),
            Fault::UnknownModel(Some(name)) => {
                UnknownModelError::new_err(models::unknown_message(&name))
            }
            Fault::UnknownModel(None) => {
                UnknownModelError::new_err("the request names no model; pass `model` or `window`")
            }
            Fault::NoTokenizer(Some(name)) => NoTokenizerError::new_err(format!(
                "no vocabulary is at hand for {name:?}; use method=\"fast\", or give one with \
                 tokguard.models.register({name:?}, tokenizer=...)"
            )),
            Fault::NoTokenizer(None) => {
                NoTokenizerError::new_err("an exact count needs a model; pass `model`")
            }
            Fault::Foreign(error) => error.downcast().map_or_else(
                |other| PyRuntimeError::new_err(other.to_string()),
                |error| *error,
            ),
        }
    }
}

//! The core's errors as Python's.

use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::import_exception;
use pyo3::prelude::*;

use crate::error::{Error, ErrorKind};

import_exception!(tokguard._errors, InvalidRequestError);
import_exception!(tokguard._errors, NotJsonError);
import_exception!(tokguard._errors, RequestTooLargeError);
import_exception!(tokguard._errors, UnknownModelError);
import_exception!(tokguard._errors, NoTokenizerError);

/// Carries an error of the caller's own code through the core.
#[cold]
pub fn foreign(error: PyErr) -> Error {
    Error::from(ErrorKind::Foreign(Box::new(error)))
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
        let message = error.to_string();
        match error.into_kind() {
            ErrorKind::Invalid { path, reason } => InvalidRequestError::new_err((reason, path)),
            ErrorKind::NotJson { path, reason } => NotJsonError::new_err((reason, path)),
            ErrorKind::TooLarge { path, reason } => RequestTooLargeError::new_err((reason, path)),
            ErrorKind::UnknownModel(_) => UnknownModelError::new_err(message),
            ErrorKind::NoTokenizer(_) => NoTokenizerError::new_err(message),
            ErrorKind::Foreign(error) => error
                .downcast()
                .map_or_else(|_| PyRuntimeError::new_err(message), |error| *error),
        }
    }
}

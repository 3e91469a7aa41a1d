//! The options that most functions take.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt, PyString};

use super::error::wrong_type;
use super::storage;
use crate::count::Method;
use crate::input::Text;
use crate::shapes::Api;
use crate::window::MAX_COUNT;

pub type Name<'a, 'py> = Option<&'a Bound<'py, PyString>>;

pub fn text<'a>(string: &'a Bound<PyString>) -> Text<'a> {
    storage::text(string.as_borrowed())
}

fn one_of<T: Copy>(
    argument: &str,
    given: Borrowed<PyAny>,
    all: &[T],
    name: fn(T) -> &'static str,
) -> PyResult<T> {
    let string = given
        .cast::<PyString>()
        .map_err(|_| wrong_type(argument, "a str", &given))?;
    let word = storage::text(string).word();
    all.iter()
        .copied()
        .find(|&each| name(each).as_bytes() == word)
        .ok_or_else(|| {
            let names: Vec<_> = all.iter().map(|&each| name(each)).collect();
            let given = storage::text(string).head(40);
            let given = String::from_utf8_lossy(&given);
            PyValueError::new_err(format!(
                "{argument} must be one of {}, not {given:?}",
                names.join(", ")
            ))
        })
}

impl FromPyObject<'_, '_> for Method {
    type Error = PyErr;

    fn extract(given: Borrowed<PyAny>) -> PyResult<Self> {
        one_of("method", given, &Method::ALL, Method::name)
    }
}

impl FromPyObject<'_, '_> for Api {
    type Error = PyErr;

    fn extract(given: Borrowed<PyAny>) -> PyResult<Self> {
        one_of("api", given, Api::ALL, Api::name)
    }
}

/// A number of tokens, from `least` up. A larger one than any window counts as [`MAX_COUNT`].
pub fn count(argument: &str, given: &Bound<PyAny>, least: u64) -> PyResult<u64> {
    let int = match given.cast_exact::<PyInt>() {
        Ok(_) => given.clone(),
        Err(_) if given.is_instance_of::<PyBool>() || !given.hasattr("__index__")? => {
            return Err(wrong_type(argument, "an int", given));
        }
        Err(_) => given.call_method0("__index__")?,
    };
    match int.extract::<u64>() {
        Ok(count) if count >= least => Ok(count.min(MAX_COUNT)),
        Err(_) if int.gt(0)? => Ok(MAX_COUNT),
        _ => Err(PyValueError::new_err(format!(
            "{argument} must be {least} or more"
        ))),
    }
}

/// `window` and `reserve`.
pub fn room(
    window: Option<&Bound<PyAny>>,
    reserve: Option<&Bound<PyAny>>,
) -> PyResult<(Option<u64>, Option<u64>)> {
    let window = window
        .map(|window| count("window", window, 1))
        .transpose()?;
    Ok((
        window,
        reserve
            .map(|reserve| count("reserve", reserve, 0))
            .transpose()?,
    ))
}

/// A number of tokens that appears in the answer, so a large one is not lowered to [`MAX_COUNT`].
pub fn exact_count(argument: &str, given: &Bound<PyAny>) -> PyResult<u64> {
    match count(argument, given, 0)? {
        MAX_COUNT => Err(PyValueError::new_err(format!(
            "{argument} must be under 2**60"
        ))),
        count => Ok(count),
    }
}

//! `count`, `estimate` and `check`.

use pyo3::prelude::*;
use pyo3::types::PyString;

use super::arguments::{self, Name};
use super::request::{Options, detached_if_long};
use super::results::{Estimate, Verdict};
use crate::count::Method;
use crate::input::Text;
use crate::models::ModelSpec;
use crate::shapes::Api;

/// The number of tokens in `text`, with no framing.
#[pyfunction]
#[pyo3(signature = (text, model=None, *, method=Method::Auto), text_signature = "(text, model=None, *, method='auto')")]
fn count(text: &Bound<PyString>, model: Name, method: Method) -> PyResult<u64> {
    let model = model.map_or(Text::EMPTY, arguments::text);
    let (py, text) = (text.py(), arguments::text(text));
    Ok(detached_if_long(
        py,
        text.storage().0.len(),
        method,
        || crate::estimate::count(text, &ModelSpec::of(model), method),
    )?)
}

/// What the provider will bill as input for `request`: a dict, a list of messages or JSON text.
#[pyfunction]
#[pyo3(
    signature = (request, *, model=None, api=None, method=Method::Auto),
    text_signature = "(request, *, model=None, api=None, method='auto')"
)]
fn estimate(
    request: &Bound<PyAny>,
    model: Name,
    api: Option<Api>,
    method: Method,
) -> PyResult<Estimate> {
    let survey =
        Options::new(model, api, method).open(request, |request| request.survey(method))?;
    Ok(Estimate(survey.estimate))
}

/// Whether `request` fits the model's window, with room left for the reply.
#[pyfunction]
#[pyo3(
    signature = (request, *, model=None, api=None, method=Method::Auto, window=None, reserve=None),
    text_signature = "(request, *, model=None, api=None, method='auto', window=None, reserve=None)"
)]
fn check(
    request: &Bound<PyAny>,
    model: Name,
    api: Option<Api>,
    method: Method,
    window: Option<&Bound<PyAny>>,
    reserve: Option<&Bound<PyAny>>,
) -> PyResult<Verdict> {
    let (window, reserve) = arguments::room(window, reserve)?;
    let (survey, fit) = Options::new(model, api, method)
        .open(request, |request| request.check(method, window, reserve))?;
    Ok(Verdict::new(survey.estimate, fit))
}

/// A quarter of the characters of each message's role and text, each tool call's name and
/// arguments and each tool's name, description and schema, plus 4 a message and 85 an image.
#[pyfunction]
fn estimate_prompt_tokens(request: &Bound<PyAny>) -> PyResult<u64> {
    Ok(estimate(request, None, None, Method::Chars)?
        .0
        .totals
        .tokens())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(count, module)?)?;
    module.add_function(wrap_pyfunction!(estimate, module)?)?;
    module.add_function(wrap_pyfunction!(check, module)?)?;
    module.add_function(wrap_pyfunction!(estimate_prompt_tokens, module)?)
}

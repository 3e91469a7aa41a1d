//! The native half of `tokguard.models`.

use std::rc::Rc;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::arguments::{count, exact_count, text};
use super::tokenizer;
use crate::count::{Method, ModelSpec};
use crate::models::{self, ChatTemplate, ListedPrice, LoadedRow, MAX_NAME, Registration};
use crate::shapes::Api;
use crate::window::Limits;

/// The fields of `tokguard.models.Model`, in order.
type Fields = (
    String,
    Option<String>,
    Option<u64>,
    Option<u64>,
    Option<u64>,
    &'static str,
);

fn fields(spec: &ModelSpec) -> Fields {
    let model = &spec.model;
    (
        model.id.clone(),
        model.host.clone(),
        model.limits.context_window,
        model.limits.max_input_tokens,
        model.limits.max_output_tokens,
        spec.family.name,
    )
}

fn known(name: &Bound<'_, PyString>) -> PyResult<Rc<ModelSpec>> {
    let spec = ModelSpec::of(text(name));
    if !spec.model.known {
        let name = Some(spec.model.name.clone());
        return Err(models::unknown_model(name.as_deref()).into());
    }
    Ok(spec)
}

fn limit(argument: &str, given: Option<&Bound<'_, PyAny>>) -> PyResult<Option<u64>> {
    let checked = |given| count(argument, given, 1).and_then(|_| exact_count(argument, given));
    given.map(checked).transpose()
}

#[pyfunction]
fn get_model(name: &Bound<'_, PyString>) -> PyResult<Fields> {
    known(name).map(|spec| fields(&spec))
}

/// Whether `get_model` finds it. The error that `get_model` raises is slow to write, since it
/// searches the whole table for near matches.
#[pyfunction]
fn is_known_model(name: &Bound<'_, PyString>) -> bool {
    ModelSpec::of(text(name)).model.known
}

#[pyfunction]
#[pyo3(signature = (name, *, like, context_window, max_input_tokens, max_output_tokens, tokenizer, template))]
fn register_model(
    name: &Bound<'_, PyString>,
    like: Option<&Bound<'_, PyString>>,
    context_window: Option<&Bound<'_, PyAny>>,
    max_input_tokens: Option<&Bound<'_, PyAny>>,
    max_output_tokens: Option<&Bound<'_, PyAny>>,
    tokenizer: Option<&Bound<'_, PyAny>>,
    template: Option<String>,
) -> PyResult<Fields> {
    let limits = Limits {
        context_window: limit("context_window", context_window)?,
        max_input_tokens: limit("max_input_tokens", max_input_tokens)?,
        max_output_tokens: limit("max_output_tokens", max_output_tokens)?,
    };
    // With a window of its own, a model can be like one whose window depends on its host.
    let needs_limits = |like: &&Bound<PyString>| {
        limits.window().is_none() || !models::is_listed_anywhere(&like.to_string_lossy())
    };
    like.filter(needs_limits).map(known).transpose()?;
    let registration = Registration {
        name: name.to_string_lossy().into_owned(),
        like: like.map(|like| like.to_string_lossy().into_owned()),
        limits,
        tokenizer: tokenizer
            .map(tokenizer::from_python)
            .transpose()?
            .map(Arc::new),
        template: template.map(|json| Arc::new(ChatTemplate::new(json))),
    };
    if !models::register(registration) {
        let message = format!("a model's name must be 1 to {MAX_NAME} bytes");
        return Err(PyValueError::new_err(message));
    }
    Ok(fields(&ModelSpec::of(text(name))))
}

/// A `tokguard._models.rows.Price`.
#[derive(FromPyObject)]
struct Price {
    rate: String,
    tier: Option<String>,
    above_tokens: u64,
    dollars: String,
}

/// A `tokguard._models.rows.Row`.
#[derive(FromPyObject)]
struct Row {
    host: String,
    id: String,
    window: Option<u64>,
    input: Option<u64>,
    output: Option<u64>,
    output_is_doubtful: bool,
    is_embedding: bool,
    needs_host: bool,
    prices: Vec<Price>,
    template: Option<String>,
    base_model: Option<String>,
    trained_window: Option<u64>,
}

impl From<Row> for LoadedRow {
    fn from(row: Row) -> Self {
        let has_prices = !row.prices.is_empty();
        let prices = row.prices.into_iter().map(|price| ListedPrice {
            rate: price.rate,
            tier: price.tier,
            above_tokens: price.above_tokens,
            dollars: price.dollars,
        });
        LoadedRow {
            host: row.host,
            id: row.id,
            limits: Limits {
                context_window: row.window,
                max_input_tokens: row.input,
                max_output_tokens: row.output,
            },
            trained_window: row.trained_window,
            output_is_doubtful: row.output_is_doubtful,
            base_model: row.base_model,
            is_embedding: row.is_embedding,
            needs_host: row.needs_host,
            prices: has_prices.then(|| prices.collect()),
            template: row.template.map(|json| Arc::new(ChatTemplate::new(json))),
        }
    }
}

/// Adds the rows, each under its key, at one moment, and returns the model that each now stands for.
#[pyfunction]
fn load_models(py: Python, rows: Vec<(String, Row)>) -> Vec<Fields> {
    let rows = rows.into_iter().map(|(key, row)| (key, row.into()));
    let rows: Vec<(String, LoadedRow)> = rows.collect();
    let names: Vec<String> = rows.iter().map(|(_, row)| row.name()).collect();
    models::load(rows);
    // Thousands of look-ups would otherwise hold up the threads that serve requests.
    py.detach(|| {
        let fields_of = |name: &String| fields(&ModelSpec::uncached(name));
        names.iter().map(fields_of).collect()
    })
}

/// The host that a prefix in lower case names, such as `together` for `together_ai`.
#[pyfunction]
fn host_named(prefix: &str) -> Option<&'static str> {
    models::named(prefix)
}

/// The family that estimates for a name go by, whether or not the name is known.
#[pyfunction]
fn family_of(name: &Bound<'_, PyString>) -> &'static str {
    ModelSpec::of(text(name)).family.name
}

#[pyfunction]
fn has_tokenizer(name: &Bound<'_, PyString>) -> bool {
    ModelSpec::of(text(name)).model.tokenizer.is_some()
}

#[pyfunction]
fn account_name(name: &Bound<'_, PyString>) -> String {
    ModelSpec::of(text(name)).account_name.to_string()
}

/// Whether a request's count is that of its prompt as the model's chat template renders it.
#[pyfunction]
fn renders(model: &Bound<'_, PyString>, api: Api, method: Method) -> bool {
    let spec = ModelSpec::of(text(model));
    spec.renders(api, spec.first_method(method))
}

/// See [`models::generation`].
#[pyfunction]
fn models_generation() -> u64 {
    models::generation()
}

#[pyfunction]
fn model_names() -> Vec<String> {
    models::names()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(account_name, module)?)?;
    module.add_function(wrap_pyfunction!(family_of, module)?)?;
    module.add_function(wrap_pyfunction!(has_tokenizer, module)?)?;
    module.add_function(wrap_pyfunction!(get_model, module)?)?;
    module.add_function(wrap_pyfunction!(is_known_model, module)?)?;
    module.add_function(wrap_pyfunction!(host_named, module)?)?;
    module.add_function(wrap_pyfunction!(load_models, module)?)?;
    module.add_function(wrap_pyfunction!(models_generation, module)?)?;
    module.add_function(wrap_pyfunction!(register_model, module)?)?;
    module.add_function(wrap_pyfunction!(renders, module)?)?;
    module.add_function(wrap_pyfunction!(model_names, module)?)
}

//! The native half of `Conversation`.

use std::collections::HashMap;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyString};

use super::arguments::{self, Name};
use super::new_value::Template;
use super::objects;
use super::request::Options;
use crate::conversation::{self, Addition, ReplyBill, Size};
use crate::count::Method;
use crate::count::ModelSpec;
use crate::error::Result;
use crate::estimate::in_doubt;
use crate::input::{Kind, Locator, NewValue, Value};
use crate::outline::size_limits::with_oversize;
use crate::shapes::{Api, HistoryRules, Role};
use crate::window::MAX_COUNT;

/// Where a conversation stands after one message. A new one stands before the system prompt.
#[pyclass(frozen, module = "tokguard._core")]
struct Checkpoint(conversation::Checkpoint);

/// Tokens, their margin, how many of them a provider reported, and whether the figure is exact.
type SizeFields = (i64, i64, i64, bool);

fn size_fields(size: Size, turn_is_over: bool) -> SizeFields {
    let size = if turn_is_over {
        size.after_turn()
    } else {
        size
    };
    (
        size.tokens.max(0),
        size.margin,
        size.reported,
        size.is_exact,
    )
}

/// From a `Usage`.
impl FromPyObject<'_, '_> for ReplyBill {
    type Error = PyErr;

    fn extract(usage: Borrowed<PyAny>) -> PyResult<Self> {
        // Bounded, so that no sum of them overflows.
        let tokens = |name| {
            Ok::<_, PyErr>(
                arguments::count(name, &usage.getattr(name)?, 0)?.min(MAX_COUNT >> 2) as i64,
            )
        };
        Ok(ReplyBill {
            input: tokens("input_tokens")?,
            output: tokens("output_tokens")?,
            reasoning: tokens("reasoning_tokens")?,
            is_estimated: usage.getattr("estimated")?.is_truthy()?,
        })
    }
}

#[pymethods]
impl Checkpoint {
    #[new]
    fn new() -> Self {
        Checkpoint(conversation::Checkpoint::default())
    }

    /// With `last`, that many messages at the end of a whole request are new. Without it, `request`
    /// lists the unsettled messages and the new ones, and the result is `None` if that is too little.
    fn after(
        &self,
        request: &Bound<PyAny>,
        last: Option<usize>,
        bill: Option<ReplyBill>,
        model: Name,
        api: Option<Api>,
        method: Method,
    ) -> PyResult<Option<Checkpoint>> {
        let addition = last.map_or(Addition::Alone, Addition::Last);
        let next = Options::new(model, api, method).open(request, |request| {
            self.0.after(request, method, addition, bill)
        })?;
        Ok(next.map(Checkpoint))
    }

    fn estimated(&self, turn_is_over: bool) -> SizeFields {
        size_fields(self.0.estimated, turn_is_over)
    }

    fn billed(&self, turn_is_over: bool) -> Option<SizeFields> {
        self.0.billed.map(|size| size_fields(size, turn_is_over))
    }

    #[getter]
    fn began_turn(&self) -> bool {
        self.0.began_turn
    }

    #[getter]
    fn awaits_user(&self) -> bool {
        self.0.awaits_user
    }

    #[getter]
    fn unsettled(&self) -> usize {
        self.0.unsettled
    }

    /// The estimate's breakdown, scaled to sum to `tokens`.
    fn breakdown<'py>(&self, py: Python<'py>, tokens: u64) -> PyResult<Bound<'py, PyDict>> {
        let scaled = self.0.totals.breakdown.scaled_to(tokens);
        scaled.named().into_py_dict(py)
    }

    /// The headroom that `check` gives a request of this size with no output cap, and whether `auto`
    /// would count it again exactly. `None` if the model has no limit on record.
    fn headroom(
        &self,
        model: &Bound<PyString>,
        tokens: u64,
        margin: u64,
        reported: u64,
    ) -> Option<(i64, bool)> {
        let spec = ModelSpec::of(arguments::text(model));
        let upper = tokens.saturating_add(margin);
        let fit = spec.model.limits.check(upper, None, None)?;
        let can_refine = spec.first_method(Method::Auto) == Method::Fast && spec.exact().is_ok();
        // Too many images or bytes cannot be sent, however many tokens are left.
        let headroom = match with_oversize(fit, &spec, self.0.attachments, self.0.totals).oversize {
            Some(_) => fit.headroom.min(-1),
            None => fit.headroom,
        };
        Some((
            headroom,
            can_refine && in_doubt((tokens, upper), reported, fit),
        ))
    }
}

/// The API that `estimate` would take a list of messages for, and whether they leave no doubt.
#[pyfunction]
fn api_of_messages(messages: &Bound<PyAny>, model: Name) -> PyResult<(&'static str, bool)> {
    Options::new(model, None, Method::Fast).open(messages, |request| {
        Ok((request.api.name(), Api::of_messages(request.body).is_some()))
    })
}

fn history_of(api: Api) -> PyResult<&'static HistoryRules> {
    api.history().ok_or_else(|| {
        PyValueError::new_err(format!("a request for {} is no conversation", api.name()))
    })
}

fn read_setup<R>(setup: &Bound<PyDict>, read: impl FnOnce(Value) -> R) -> Result<R> {
    objects::with(setup.as_any().as_borrowed(), |objects, _| {
        Ok(read(objects.tree().root()))
    })
}

/// The APIs that `setup["tools"]` and `setup["system"]` are written for, where they show it.
#[pyfunction]
fn apis_of_setup(
    setup: &Bound<PyDict>,
    model: &Bound<PyString>,
) -> PyResult<HashMap<&'static str, &'static str>> {
    let spec = ModelSpec::of(arguments::text(model));
    Ok(read_setup(setup, |setup| {
        let shown = ["tools", "system"].into_iter().filter_map(|key| {
            let value = setup
                .get(key.as_bytes())
                .value()
                .filter(|value| value.kind() != Kind::Text)?;
            let value = value.get(b"tools").value().unwrap_or(value);
            Some((
                key,
                Api::of_member(key.as_bytes(), value, &spec.hints)
                    .filter(|api| api.history().is_some())?
                    .name(),
            ))
        });
        shown.collect()
    })?)
}

/// A request with the `system` and `tools` of `setup`, and the key that its messages go under.
#[pyfunction]
fn empty_request(setup: &Bound<PyDict>, api: Api) -> PyResult<(Template, &'static str)> {
    let history = history_of(api)?;
    let body = read_setup(setup, |setup| {
        // Converse's `toolConfig` holds the list, and one tool may stand for a list of one.
        let tools = setup
            .get(b"tools")
            .value()
            .map(|tools| match tools.get(b"tools").value() {
                _ if tools.kind() != Kind::Object => NewValue::Existing(tools),
                Some(list) if !tools.get(b"type").is_set() => NewValue::Existing(list),
                _ => NewValue::list_of(NewValue::Existing(tools)),
            });
        let members = (history.body)(setup.get(b"system").value().map(NewValue::Existing), tools);
        Template::of(NewValue::Object(members), &mut Locator::new(setup))
    })?;
    Ok((body, history.messages_key))
}

/// A user's message of plain text, with the empty path in place of the text.
#[pyfunction]
fn user_message(py: Python, api: Api) -> PyResult<Template> {
    let history = history_of(api)?;
    Ok(read_setup(&PyDict::new(py), |text| {
        let message = history.text_message(Role::User, NewValue::Existing(text), false);
        Template::of(message, &mut Locator::new(text))
    })?)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Checkpoint>()?;
    module.add_function(wrap_pyfunction!(api_of_messages, module)?)?;
    module.add_function(wrap_pyfunction!(apis_of_setup, module)?)?;
    module.add_function(wrap_pyfunction!(empty_request, module)?)?;
    module.add_function(wrap_pyfunction!(user_message, module)?)
}

//! The native half of `Guard`: the gates again, starting from recorded bills.

use pyo3::prelude::*;

use super::arguments::{self, Name};
use super::request::Options;
use super::results::{Estimate, Verdict};
use super::usage::UsageScanner;
use crate::bills::{self, Fingerprint};
use crate::count::Method;
use crate::count::text::fast::Table;
use crate::shapes::Api;
use crate::usage::Scanner;

#[pyclass(frozen, module = "tokguard._core")]
struct Bills(bills::Bills);

/// What `Guard.admit` needs of a request, so that it keeps none of the text.
#[pyclass(frozen, module = "tokguard._core")]
struct Admission {
    #[pyo3(get)]
    estimate: Py<Estimate>,
    #[pyo3(get)]
    verdict: Option<Py<Verdict>>,
    #[pyo3(get)]
    output_cap: Option<u64>,
    #[pyo3(get)]
    choices: u64,
    fingerprint: Option<Fingerprint>,
    table: Table,
}

#[pymethods]
impl Admission {
    /// A scanner for the response, which counts its text as the request's model does.
    fn scanner(&self) -> UsageScanner {
        Scanner::counting_with(self.table).into()
    }
}

impl Bills {
    fn options<'a>(&'a self, model: Name<'a, '_>, api: Option<Api>, method: Method) -> Options<'a> {
        let mut options = Options::new(model, api, method);
        options.bills = Some(&self.0);
        options
    }

    fn keep(&self, fingerprint: Option<Fingerprint>, input_tokens: &Bound<PyAny>) -> PyResult<()> {
        let tokens = arguments::count("input_tokens", input_tokens, 0)?;
        if let Some(fingerprint) = fingerprint {
            self.0.record(fingerprint, tokens);
        }
        Ok(())
    }
}

#[pymethods]
impl Bills {
    #[new]
    fn new() -> Self {
        Bills(bills::Bills::default())
    }

    #[pyo3(signature = (request, *, model, api, method))]
    fn estimate(
        &self,
        request: &Bound<PyAny>,
        model: Name,
        api: Option<Api>,
        method: Method,
    ) -> PyResult<Estimate> {
        Ok(Estimate(
            self.options(model, api, method)
                .open(request, |request| request.survey(method))?
                .estimate,
        ))
    }

    #[pyo3(signature = (request, *, model, api, method, window, reserve))]
    fn check(
        &self,
        request: &Bound<PyAny>,
        model: Name,
        api: Option<Api>,
        method: Method,
        window: Option<&Bound<PyAny>>,
        reserve: Option<&Bound<PyAny>>,
    ) -> PyResult<Verdict> {
        let (window, reserve) = arguments::room(window, reserve)?;
        let checked = self
            .options(model, api, method)
            .open(request, |request| request.check(method, window, reserve));
        checked.map(|(survey, fit)| Verdict::new(survey.estimate, fit))
    }

    #[pyo3(signature = (request, input_tokens, *, model, api))]
    fn record(
        &self,
        request: &Bound<PyAny>,
        input_tokens: &Bound<PyAny>,
        model: Name,
        api: Option<Api>,
    ) -> PyResult<()> {
        let survey = self
            .options(model, api, Method::Fast)
            .open(request, |request| request.survey(Method::Fast))?;
        self.keep(survey.fingerprint, input_tokens)
    }

    #[pyo3(signature = (request, *, model, api, method, check_window))]
    fn admit(
        &self,
        request: &Bound<PyAny>,
        model: Name,
        api: Option<Api>,
        method: Method,
        check_window: bool,
    ) -> PyResult<Admission> {
        let (survey, fit, table) = self.options(model, api, method).open(request, |request| {
            let table = request.spec.family.table;
            if check_window {
                let (survey, fit) = request.admit(method, request.limits(None))?;
                Ok((survey, fit, table))
            } else {
                Ok((request.survey(method)?, None, table))
            }
        })?;
        let verdict =
            fit.map(|fit| Py::new(request.py(), Verdict::new(survey.estimate.clone(), fit)));
        Ok(Admission {
            verdict: verdict.transpose()?,
            estimate: Py::new(request.py(), Estimate(survey.estimate))?,
            output_cap: survey.output.cap,
            choices: survey.output.choices.unwrap_or(1).max(1),
            fingerprint: survey.fingerprint,
            table,
        })
    }

    fn settle(&self, admission: &Admission, input_tokens: &Bound<PyAny>) -> PyResult<()> {
        self.keep(admission.fingerprint, input_tokens)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Bills>()?;
    module.add_class::<Admission>()
}

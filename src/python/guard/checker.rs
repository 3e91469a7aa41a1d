//! What a guard does for a holder outside a call: it estimates, checks, quotes and takes bills.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyString;

use super::{Assessment, Assessor, monotonic, unix_time};
use crate::count::Method;
use crate::count::text::Scope;
use crate::gateway::assessment::{Question, Stakes};
use crate::gateway::learnt::Served;
use crate::gateway::limit::Bound as LimitBound;
use crate::gateway::reply::Tokens;
use crate::python::cache::{CacheMiss, Quote};
use crate::python::results::Verdict;
use crate::python::usage::{self, UsageScanner};
use crate::python::{arguments, prices};
use crate::shapes::Api;

/// Estimates and checks with what a guard knows of one holder.
#[pyclass(frozen, module = "tokguard._core")]
pub struct Checker {
    assessor: Assessor,
    missing_response: Mutex<Option<String>>,
}

impl From<Assessor> for Checker {
    fn from(assessor: Assessor) -> Self {
        Checker {
            assessor,
            missing_response: Mutex::default(),
        }
    }
}

impl Checker {
    fn assess(
        &self,
        request: &Bound<PyAny>,
        question: Question,
        method: Option<Method>,
    ) -> PyResult<Assessment> {
        self.assess_at_stake(request, question, method, Stakes::default())
    }

    fn assess_at_stake(
        &self,
        request: &Bound<PyAny>,
        question: Question,
        method: Option<Method>,
        stakes: Stakes,
    ) -> PyResult<Assessment> {
        let found = self
            .assessor
            .assess(request, question, method, stakes, None)?;
        let missing = self.missing_response.lock();
        *missing.unwrap_or_else(PoisonError::into_inner) = found.missing_response().map(Into::into);
        Ok(Assessment(found))
    }

    fn check_by(
        &self,
        request: &Bound<PyAny>,
        bound: LimitBound,
        window: Option<&Bound<PyAny>>,
        reserve: Option<&Bound<PyAny>>,
    ) -> PyResult<Option<Verdict>> {
        let (window, reserve) = arguments::room(window, reserve)?;
        let question = Question::Check {
            bound,
            window,
            reserve,
        };
        Ok(self.assess(request, question, None)?.verdict())
    }
}

#[pymethods]
impl Checker {
    #[getter]
    fn model(&self) -> Option<&Py<PyString>> {
        self.assessor.model.as_ref()
    }

    #[getter]
    fn api(&self) -> Option<&'static str> {
        self.assessor.api.map(Api::name)
    }

    #[getter]
    fn method(&self) -> &'static str {
        self.assessor.method.name()
    }

    /// Whether the holder may have learnt a limit for any model.
    #[getter]
    fn has_limits(&self) -> bool {
        self.assessor.learnt.has_limits()
    }

    /// The id of the stored response that the latest request continues, if its size is not known.
    #[getter]
    fn missing_response(&self) -> Option<String> {
        let missing = self.missing_response.lock();
        missing.unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Calls `work`, whose counts are kept with the holder's own. See [`Scope`].
    fn scoped<'py>(&self, work: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let _scope = Scope::enter(self.assessor.learnt.bills.id());
        work.call0()
    }

    /// An assessment with no verdict.
    #[pyo3(signature = (request, method=None))]
    fn estimate(&self, request: &Bound<PyAny>, method: Option<Method>) -> PyResult<Assessment> {
        self.assess(request, Question::Size, method)
    }

    /// The verdict with room for the whole reply, under the limit that is likely to hold.
    #[pyo3(signature = (request, window=None, reserve=None))]
    fn check(
        &self,
        request: &Bound<PyAny>,
        window: Option<&Bound<PyAny>>,
        reserve: Option<&Bound<PyAny>>,
    ) -> PyResult<Option<Verdict>> {
        self.check_by(request, LimitBound::Likely, window, reserve)
    }

    /// `check`, with `tokens` in place of the learnt limit.
    fn check_under(
        &self,
        request: &Bound<PyAny>,
        tokens: Option<u64>,
        window: Option<&Bound<PyAny>>,
        reserve: Option<&Bound<PyAny>>,
    ) -> PyResult<Option<Verdict>> {
        self.check_by(request, LimitBound::Tokens(tokens), window, reserve)
    }

    /// What the request is expected to cost if it is sent at the Unix time `at`.
    fn quote(&self, request: &Bound<PyAny>, at: Option<f64>) -> PyResult<Quote> {
        let (py, assessor) = (request.py(), &self.assessor);
        let stakes = Stakes {
            priced: true,
            ..Stakes::default()
        };
        let Assessment(found) = self.assess_at_stake(request, Question::Size, None, stakes)?;
        let forecast = assessor.learnt.forecast(&found, unix_time(py, at)?);
        let list = prices::price_list(py, assessor.requested(found.estimate.model.as_deref()))?;
        let price = |it: &Tokens| {
            Some(
                list.as_ref()?
                    .input_cost(&found.surcharges, it)
                    .billionths(),
            )
        };
        let output = found.all_output(found.largest_output);
        let worst =
            (list.as_ref()).map(|it| it.worst(&found.surcharges, found.input_to_hold, output));
        Ok(Quote {
            estimate: found.estimate.clone(),
            figures: forecast.priced(price, worst),
        })
    }

    /// Learns from the bill in `reply`, for a call that was sent at the Unix time `at`.
    fn take_bill(
        &self,
        request: &Bound<PyAny>,
        reply: &UsageScanner,
        at: Option<f64>,
    ) -> PyResult<FromBill> {
        let (py, assessor) = (request.py(), &self.assessor);
        let Assessment(found) = self.assess(request, Question::Size, Some(Method::Fast))?;
        let (at, reply) = (unix_time(py, at)?, reply.lock(py));
        let bill = reply.usage().unwrap_or_default();
        let served = Served {
            bill: &bill,
            response_id: reply.response_id(),
            at,
            trimmed: false,
        };
        let learnt = assessor.learnt.take_bill(&found, &served);
        drop(reply);
        let priced = |miss| assessor.priced_miss(py, &found, miss, &bill);
        Ok(FromBill {
            stored_size: learnt.stored_size,
            miss: learnt.miss.map(priced).transpose()?,
        })
    }

    /// Learns from `error`, if it is the provider's word that the request is too long.
    fn take_error(&self, request: &Bound<PyAny>, error: &Bound<PyAny>) -> PyResult<()> {
        if let Some(overflow) = usage::overflow_in(error)? {
            let found = self.assess(request, Question::Size, None)?;
            (self.assessor.learnt).take_overflow(&found.0, overflow, monotonic(request.py())?);
        }
        Ok(())
    }

    /// Keeps the tokens that a request takes on by continuing a stored response.
    fn take_size(&self, response_id: &Bound<PyString>, tokens: u64) {
        let id = arguments::text(response_id);
        self.assessor.learnt.bills.record_response(id, tokens);
    }
}

/// See [`crate::gateway::learnt::FromBill`].
#[pyclass(frozen, get_all, module = "tokguard._core")]
pub struct FromBill {
    stored_size: Option<u64>,
    miss: Option<CacheMiss>,
}

//! How a guard reads a request, and the reading as Python sees it.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView, PyString};

use super::monotonic;
use crate::count::Method;
use crate::estimate::Request;
use crate::gateway::assessment::{self, Inquiry, Question, Stakes};
use crate::gateway::cache::Miss;
use crate::gateway::learnt::Learnt;
use crate::gateway::prices::{Requested, Surcharges};
use crate::gateway::reply::{Tokens, Usage};
use crate::models;
use crate::python::cache::CacheMiss;
use crate::python::prices;
use crate::python::request::Options;
use crate::python::results::{Estimate, Verdict};
use crate::shapes::Api;

/// Reads a request, and the edited versions of it, for one holder and under the same options.
pub struct Assessor {
    pub learnt: Arc<Learnt>,
    pub model: Option<Py<PyString>>,
    pub api: Option<Api>,
    pub method: Method,
    pub max_input: Option<u64>,
    /// The domain of the URL to which the request goes.
    pub domain: Option<String>,
}

impl Assessor {
    /// With `most_new`, the request is read only as [`Options::open_known`] would.
    pub fn assess(
        &self,
        request: &Bound<PyAny>,
        question: Question,
        method: Option<Method>,
        stakes: Stakes,
        most_new: Option<usize>,
    ) -> PyResult<Arc<assessment::Assessment>> {
        let py = request.py();
        let inquiry = Inquiry {
            question,
            method: method.unwrap_or(self.method),
            learnt: &self.learnt.live_limits(|| monotonic(py))?,
            max_input: self.max_input,
            host: self.host().filter(|_| stakes.may_add_cap),
            is_text: stakes.may_add_cap && is_json_text(request),
            overrides_model: self.model.is_some(),
            stakes,
        };
        let model = self.model.as_ref().map(|model| model.bind(py));
        let mut options = Options::new(model, self.api, inquiry.method);
        options.bills = Some(&self.learnt.bills);
        let work = |request: &Request| assessment::Assessment::of(request, &inquiry).map(Arc::new);
        match most_new {
            Some(most_new) => options.open_known(request, most_new, work),
            None => options.open_abridged(request, work),
        }
    }

    pub fn host(&self) -> Option<&'static str> {
        self.domain.as_deref().and_then(models::host_at)
    }

    pub fn requested<'a>(&'a self, model: Option<&'a str>) -> Requested<'a> {
        Requested {
            model: model.unwrap_or_default(),
            domain: self.domain.as_deref(),
        }
    }

    /// `miss`, with what it cost at the rates of `bill`.
    pub fn priced_miss(
        &self,
        py: Python,
        request: &assessment::Assessment,
        miss: Miss,
        bill: &Usage,
    ) -> PyResult<CacheMiss> {
        let list = prices::price_list(py, self.requested(request.estimate.model.as_deref()))?;
        let rates = Surcharges {
            service_tier: bill.service_tier,
            fast: bill.fast,
            us_only: bill.us_only,
            ..request.surcharges
        };
        let price = |it: &Tokens| Some(list.as_ref()?.input_cost(&rates, it).billionths());
        Ok(CacheMiss(miss.priced(price)))
    }

    pub fn clone_ref(&self, py: Python) -> Self {
        Assessor {
            learnt: Arc::clone(&self.learnt),
            model: self.model.as_ref().map(|model| model.clone_ref(py)),
            domain: self.domain.clone(),
            ..*self
        }
    }
}

pub fn is_json_text(request: &Bound<PyAny>) -> bool {
    request.is_instance_of::<PyBytes>()
        || request.is_instance_of::<PyString>()
        || request.is_instance_of::<PyByteArray>()
        || request.is_instance_of::<PyMemoryView>()
}

/// A guard's reading of a request.
#[pyclass(frozen, module = "tokguard._core")]
pub struct Assessment(pub Arc<assessment::Assessment>);

#[pymethods]
impl Assessment {
    #[getter]
    pub fn estimate(&self) -> Estimate {
        Estimate(self.0.estimate.clone())
    }

    #[getter]
    pub fn verdict(&self) -> Option<Verdict> {
        (self.0.fit).map(|fit| Verdict::new(self.0.estimate.clone(), fit))
    }

    fn may_not_fit(&self, target: Option<u64>) -> bool {
        self.0.may_not_fit(target)
    }

    #[getter]
    fn output_cap(&self) -> Option<u64> {
        self.0.output.cap
    }

    /// The lowest cap that the provider would take for this request.
    #[getter]
    fn least_cap(&self) -> u64 {
        self.0.output.least_cap
    }

    /// The most that one reply can be, with no cap.
    #[getter]
    fn largest_output(&self) -> u64 {
        self.0.largest_output
    }

    #[getter]
    fn learnt_limit(&self) -> Option<LearntLimit> {
        self.0.learnt_limit.map(|limit| LearntLimit {
            certain: limit.certain,
            likely: limit.likely,
            undercount: limit.undercount,
        })
    }

    /// The id of the stored response that the request continues, if its size is not known.
    #[getter]
    fn missing_response(&self) -> Option<&str> {
        self.0.missing_response()
    }

    /// The system prompt and tools, which are billed but not stored with the response.
    #[getter]
    fn preamble_tokens(&self) -> u64 {
        self.0.reuse.preamble
    }
}

/// See [`crate::gateway::limit::LearntLimit`].
#[pyclass(frozen, get_all, module = "tokguard._core")]
pub struct LearntLimit {
    certain: Option<u64>,
    likely: u64,
    undercount: f64,
}

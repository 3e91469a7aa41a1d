//! The native half of `Guard`: its options and its holders.

mod assessor;
mod checker;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyMapping, PyString};
use pyo3::{PyTraverseError, PyVisit, intern};

pub use self::assessor::{Assessment, Assessor, is_json_text};
pub use self::checker::Checker;
use super::arguments;
use super::error::wrong_type;
use super::ledger::{LocalBudgets, read_clock};
use crate::count::Method;
use crate::gateway::assessment::Stakes;
use crate::gateway::call::Policy;
use crate::gateway::learnt::{Holders, Learnt};
use crate::shapes::Api;

/// Callers choose the names of models, so both their number and their length in the log are
/// bounded.
const MAX_LOGGED_MODELS: usize = 1024;
const MAX_LOGGED_NAME: usize = 200;

#[pyclass(frozen, module = "tokguard._core")]
pub struct GuardCore {
    /// The `Options` of `tokguard._guard.call`.
    #[pyo3(get)]
    options: Py<PyAny>,
    method: Method,
    pub check_window: bool,
    /// Whether the guard has an `on_decision`.
    #[pyo3(get)]
    pub has_listener: bool,
    /// The guard's `target`, if `admit` trims towards it.
    pub target: Option<u64>,
    pub policy: Policy,
    pub budgets: Option<Budgets>,
    holders: Holders,
    logged: Mutex<HashSet<(&'static str, String)>>,
}

/// What the core needs to know of a guard's budgets.
#[derive(FromPyObject)]
pub struct Budgets {
    /// Set if a call can be held with no I/O and no Python.
    pub local: Option<Py<LocalBudgets>>,
    pub priced: bool,
    has_quota: bool,
    members: Vec<Member>,
}

#[derive(FromPyObject)]
struct Member {
    unit: String,
    is_quota: bool,
}

#[derive(FromPyObject)]
struct GivenOptions<'py> {
    budgets: Option<Budgets>,
    method: Method,
    check_window: bool,
    default_output: Bound<'py, PyAny>,
    max_output_hold: Option<Bound<'py, PyAny>>,
    on_overflow: String,
    on_shortfall: String,
    target: Option<Bound<'py, PyAny>>,
    on_decision: Option<Bound<'py, PyAny>>,
}

#[pymethods]
impl GuardCore {
    #[new]
    fn new(options: Bound<PyAny>) -> PyResult<Self> {
        let given: GivenOptions = options.extract()?;
        let count = |name, given: Option<_>| given.map(|it| arguments::count(name, &it, 0));
        let target = given.target.filter(|_| given.on_overflow == "trim");
        Ok(GuardCore {
            options: options.unbind(),
            method: given.method,
            check_window: given.check_window,
            has_listener: given.on_decision.is_some(),
            target: count("target", target).transpose()?,
            policy: Policy {
                default_output: arguments::count("default_output", &given.default_output, 0)?,
                max_output_hold: count("max_output_hold", given.max_output_hold).transpose()?,
                clamps_shortfall: given.on_shortfall == "clamp",
                under_quota: given.budgets.as_ref().is_some_and(|it| it.has_quota),
                spares_cached: (given.budgets.iter().flat_map(|it| &it.members))
                    .any(|budget| budget.unit == "uncached_input"),
            },
            budgets: given.budgets,
            holders: Holders::default(),
            logged: Mutex::default(),
        })
    }

    fn checker(
        &self,
        holder: &Bound<PyAny>,
        model: Option<Py<PyString>>,
        api: Option<Api>,
        method: Option<Method>,
    ) -> PyResult<Checker> {
        let mut assessor = self.assessor(holder, model, api)?;
        assessor.method = method.unwrap_or(self.method);
        Ok(assessor.into())
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        visit.call(&self.options)
    }
}

impl GuardCore {
    pub fn priced(&self) -> bool {
        self.budgets.as_ref().is_some_and(|budgets| budgets.priced)
    }

    pub fn stakes(&self) -> Stakes {
        let mut members = self.budgets.iter().flat_map(|budgets| &budgets.members);
        Stakes {
            priced: self.priced(),
            may_add_cap: members.any(|budget| budget.is_quota),
            under_quota: self.policy.under_quota,
        }
    }

    pub fn assessor(
        &self,
        holder: &Bound<PyAny>,
        model: Option<Py<PyString>>,
        api: Option<Api>,
    ) -> PyResult<Assessor> {
        Ok(Assessor {
            learnt: self.learnt(holder)?,
            model,
            api,
            method: self.method,
            max_input: None,
            domain: None,
        })
    }

    fn learnt(&self, holder: &Bound<PyAny>) -> PyResult<Arc<Learnt>> {
        if let Ok(name) = holder.cast::<PyString>() {
            return Ok(self.holders.of(&arguments::text(name).to_utf8()));
        }
        let fields = holder.cast::<PyMapping>();
        let fields = fields.map_err(|_| wrong_type("holder", "a str or a mapping", holder))?;
        // The fields are sorted, so their order does not matter. No UTF-8 text holds the byte 0xFF
        // that separates them.
        let mut entries = Vec::new();
        for field in fields.items()? {
            let mut entry = Vec::with_capacity(64);
            for part in field.extract::<[Bound<PyAny>; 2]>()? {
                entry.push(0xFF);
                arguments::text(&part.str()?).append_to(&mut entry);
            }
            entries.push(entry);
        }
        entries.sort_unstable();
        Ok(self.holders.of(&entries.concat()))
    }

    /// Logs `message`, which has a `%r` for the model, the first time that it is true of the model.
    #[cold]
    pub fn warn_once(&self, py: Python, message: &'static str, model: &str) -> PyResult<()> {
        let model = &model[..model.floor_char_boundary(MAX_LOGGED_NAME)];
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        let is_new = logged.len() < MAX_LOGGED_MODELS && logged.insert((message, model.into()));
        drop(logged);
        if is_new {
            let log = py
                .import("logging")?
                .call_method1("getLogger", ("tokguard",))?;
            log.call_method1("warning", (message, model))?;
        }
        Ok(())
    }
}

/// The clock by which learnt limits expire.
pub fn monotonic(py: Python) -> PyResult<f64> {
    read_clock(intern!(py, "monotonic"))
}

/// The Unix time that a caller gives as `at`, or else now.
pub fn unix_time(py: Python, at: Option<f64>) -> PyResult<f64> {
    match at {
        Some(at) if at.is_finite() => Ok(at),
        Some(_) => Err(PyValueError::new_err(
            "at must be a Unix time, as time.time() gives",
        )),
        None => read_clock(intern!(py, "time")),
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Assessment>()?;
    module.add_class::<Checker>()?;
    module.add_class::<checker::FromBill>()?;
    module.add_class::<GuardCore>()?;
    module.add_class::<assessor::LearntLimit>()
}

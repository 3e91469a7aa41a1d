//! The native base of `Call`. With every budget in process, a plain call runs here from admission
//! to settlement, and its results become Python objects only when they are read.

mod pricing;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyMapping, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit, intern};

use super::cache::CacheMiss;
use super::guard::{self, Assessment, Assessor, Checker, GuardCore};
use super::ledger::{LocalHold, PyDemand, PySpend};
use super::results::{Estimate, Verdict};
use super::usage::{self, UsageScanner};
use super::{arguments, prices};
use crate::count::ModelSpec;
use crate::gateway::assessment::{self, Question};
use crate::gateway::call::{self, Call, Fed, Moment};
use crate::gateway::charge;
use crate::gateway::ledger::{Alert, Demand, Need, Standing};
use crate::gateway::reply::{self, Overflow, Scanner};
use crate::models::Model;
use crate::shapes::Api;

const NO_WINDOW: &str = "no window is on record for the model %r, so its requests are admitted at \
    any size; give it one with tokguard.models.register";
const NO_PRICE: &str = "no price is on record for the model %r, so its calls add nothing to a \
    budget in dollars, and an enforced limit would refuse them; give it one with \
    tokguard.models.register";

/// How a call ended. See [`charge::Outcome`].
#[pyclass(
    frozen,
    eq,
    from_py_object,
    rename_all = "SCREAMING_SNAKE_CASE",
    module = "tokguard._core"
)]
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Complete,
    CutShort,
    Failed,
    Left,
    PaidElsewhere,
}

impl From<Outcome> for charge::Outcome {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Complete => Self::Complete,
            Outcome::CutShort => Self::CutShort,
            Outcome::Failed => Self::Failed,
            Outcome::Left => Self::Left,
            Outcome::PaidElsewhere => Self::PaidElsewhere,
        }
    }
}

enum Hold {
    Local(Py<LocalHold>),
    /// A `Hold` of `tokguard._budget`, which Python settles.
    InPython(Py<PyAny>),
}

#[pyclass(frozen, subclass, module = "tokguard._core")]
pub struct CallCore {
    #[pyo3(get)]
    core: Py<GuardCore>,
    /// The request before any edit; `None` if it is not read.
    #[pyo3(get)]
    given: Py<PyAny>,
    #[pyo3(get)]
    holder: Py<PyAny>,
    #[pyo3(get)]
    pub scanner: Py<UsageScanner>,
    #[pyo3(get)]
    editable: bool,
    #[pyo3(get)]
    learns_limit: bool,
    /// Whether `on_overflow` must be applied before the call is entered.
    #[pyo3(get)]
    may_not_fit: bool,
    assessor: Assessor,
    hold: OnceLock<Hold>,
    /// No Python code runs while this is locked.
    state: Mutex<State>,
}

struct State {
    call: Call,
    /// In billionths of a dollar, once it has been looked up and found.
    price: Option<u64>,
    alerts: Vec<Alert>,
    /// The call has ended, and Python has yet to take its settlement.
    is_owed: bool,
}

/// What is left to do for a call that has ended.
#[pyclass(frozen, get_all, module = "tokguard._core")]
struct Settlement {
    /// `None` if the core has settled the hold.
    spend: Option<Py<PySpend>>,
    /// The size of the response, if the provider keeps it for a later request to continue.
    stored_size: Option<u64>,
    /// Whether a fetch of the response may show a bill that the charge lacks.
    awaits_bill: bool,
}

#[pymethods]
impl CallCore {
    #[new]
    #[pyo3(signature = (
        core, request, holder, model, api,
        domain=None, editable=true, max_input=None, learns_limit=true, unread_choices=None,
        most_new=None, /
    ))]
    #[expect(clippy::too_many_arguments, reason = "a record would cost each call")]
    fn new(
        core: Bound<GuardCore>,
        request: Bound<PyAny>,
        holder: Bound<PyAny>,
        model: Option<Py<PyString>>,
        api: Option<Api>,
        domain: Option<String>,
        editable: bool,
        max_input: Option<u64>,
        learns_limit: bool,
        unread_choices: Option<u64>,
        most_new: Option<usize>,
    ) -> PyResult<Self> {
        let (py, guard) = (core.py(), core.get());
        let mut assessor = guard.assessor(&holder, model, api)?;
        (assessor.domain, assessor.max_input) = (domain, max_input);
        let found = (unread_choices.is_none())
            .then(|| assess(guard, &assessor, &request, most_new))
            .transpose()?;
        let may_not_fit = found
            .as_ref()
            .is_some_and(|it| it.may_not_fit(guard.target));
        let scanner = found
            .as_ref()
            .map_or_else(Scanner::default, |it| Scanner::counting_with(it.table));
        let mut call = Call::new(Arc::clone(&assessor.learnt), found, guard.policy);
        call.unread_choices = unread_choices.unwrap_or(1);
        Ok(CallCore {
            scanner: Py::new(py, UsageScanner::from(scanner))?,
            state: Mutex::new(State {
                call,
                price: None,
                alerts: Vec::new(),
                is_owed: false,
            }),
            core: core.unbind(),
            given: request.unbind(),
            holder: holder.unbind(),
            editable,
            learns_limit,
            may_not_fit,
            assessor,
            hold: OnceLock::new(),
        })
    }

    /// Reads `request` in place of the one that was read before.
    fn reassess(&self, request: &Bound<PyAny>, trimmed: bool) -> PyResult<()> {
        let found = assess(self.core.get(), &self.assessor, request, None)?;
        let mut state = self.state();
        (state.call.assessment, state.call.trimmed) = (Some(found), trimmed);
        Ok(())
    }

    fn checker(&self, py: Python) -> Checker {
        self.assessor.clone_ref(py).into()
    }

    // A guarded chat takes 7.1 microseconds with this and `__exit__` here, and 7.4 with them in
    // Python.
    fn __enter__(slf: Bound<Self>) -> PyResult<Bound<Self>> {
        if !slf.get().try_enter(slf.py())? {
            slf.call_method0(intern!(slf.py(), "enter_blocking"))?;
        }
        Ok(slf)
    }

    #[pyo3(signature = (_kind, error, _traceback, /))]
    fn __exit__(
        slf: &Bound<Self>,
        _kind: &Bound<PyAny>,
        error: &Bound<PyAny>,
        _traceback: &Bound<PyAny>,
    ) -> PyResult<()> {
        let is_plain = error.is_none() && !slf.get().core.get().has_listener;
        if !(is_plain && slf.get().try_finish(slf.py(), Outcome::Left)?) {
            slf.call_method1(intern!(slf.py(), "exit_blocking"), (error,))?;
        }
        Ok(())
    }

    /// Enters the call if that takes no I/O, no edit and no refusal. If not, nothing has changed.
    fn try_enter(&self, py: Python) -> PyResult<bool> {
        if self.may_not_fit || !self.state().call.is_new() {
            return Ok(false);
        }
        let now = moment(py)?;
        if let Some(budgets) = &self.core.get().budgets {
            let Some(local) = &budgets.local else {
                return Ok(false);
            };
            let Some(need) = self.priced_need(py, now)? else {
                return Ok(false);
            };
            let (holder, model) = (self.holder.bind(py), self.account(py));
            let Some(hold) = local.get().try_reserve(holder, model.as_deref(), &need)? else {
                return Ok(false);
            };
            let hold = Py::new(py, hold)?;
            if hold.get().cap().is_some() || !self.state().call.enter() {
                hold.get().settle(py, None)?;
                return Ok(false);
            }
            self.hold.get_or_init(|| Hold::Local(hold));
        }
        self.state().call.send(now);
        Ok(true)
    }

    /// The first step of entering a call in Python.
    fn begin(&self) -> PyResult<()> {
        let message = "a call is entered once; use `admit` again for a retry";
        let is_first = self.state().call.enter();
        is_first
            .then_some(())
            .ok_or_else(|| PyRuntimeError::new_err(message))
    }

    /// What to ask of the budgets; `None` if they are in dollars and the model has no price.
    fn demand(&self, py: Python) -> PyResult<Option<PyDemand>> {
        let need = self.priced_need(py, moment(py)?)?;
        Ok(need.map(|need| PyDemand(Demand::from(&need))))
    }

    /// `demand` for a model with no price, which is an error if a budget `insists` on one.
    fn unpriced_demand(&self, py: Python, insists: bool) -> PyResult<PyDemand> {
        let model = self.name(py);
        if insists {
            return Err(prices::no_price(py, model.as_deref()));
        }
        (self.core.get()).warn_once(py, NO_PRICE, model.as_deref().unwrap_or_default())?;
        Ok(PyDemand(Demand::from(&self.bare_need(py, moment(py)?))))
    }

    /// The cap to write when the budgets grant `granted`.
    fn cap_to_write(&self, granted: u64) -> u64 {
        self.state().call.cap_to_write(granted)
    }

    /// The path and the value that add `cap` to a request that has none.
    fn added_cap<'py>(
        &self,
        py: Python<'py>,
        cap: u64,
    ) -> PyResult<Option<(Bound<'py, PyTuple>, Bound<'py, PyAny>)>> {
        let Some(place) = self.found().and_then(|found| found.cap_place) else {
            return Ok(None);
        };
        let (path, value) = match place.settings {
            Some(name) if !place.has_settings => {
                (vec![name], [(place.key, cap)].into_py_dict(py)?.into_any())
            }
            settings => {
                let path = settings.into_iter().chain([place.key]);
                (path.collect(), cap.into_bound_py_any(py)?)
            }
        };
        Ok(Some((PyTuple::new(py, path)?, value)))
    }

    /// The last step of entering a call in Python: it has its hold, if the guard has budgets.
    fn send(&self, py: Python, hold: Option<Bound<PyAny>>) -> PyResult<()> {
        if let Some(hold) = hold {
            self.hold.get_or_init(|| Hold::InPython(hold.unbind()));
        }
        let now = moment(py)?;
        self.state().call.send(now);
        Ok(())
    }

    /// Take what the provider answered: the whole response, its next chunk or event, or a `Usage`
    /// that was read elsewhere.
    pub fn feed(&self, response: &Bound<PyAny>) -> PyResult<()> {
        let py = response.py();
        self.note_feed(py)?;
        let mut scanner = self.scanner.get().lock(py);
        let was_silent = !scanner.has_output();
        usage::feed(&mut scanner, response)?;
        if was_silent && scanner.has_output() {
            self.state().call.began_to_write();
        }
        if scanner.error() {
            let overflow = scanner.overflow();
            drop(scanner);
            self.take_overflow(py, overflow)?;
        }
        Ok(())
    }

    fn feed_header(&self, py: Python, name: &str, value: &str) {
        self.scanner.get().lock(py).feed_header(name, value);
    }

    /// Learns from an exception or an error's body, if it says that the request is too long.
    #[pyo3(signature = (error, status=None))]
    fn read_error(&self, error: &Bound<PyAny>, status: Option<u16>) -> PyResult<()> {
        let overflow = match (error.cast::<PyBytes>(), status) {
            (Ok(body), Some(status)) => reply::read_http_overflow(status, body.as_bytes()),
            _ => usage::overflow_in(error)?,
        };
        self.take_overflow(error.py(), overflow)
    }

    /// Notes that part of a successful response cannot be read.
    fn lose_track(&self, py: Python) {
        self.scanner.get().lock(py).mark_unreadable();
    }

    /// Ends the call. False if `take_settlement` then has something for Python to do.
    pub fn try_finish(&self, py: Python, outcome: Outcome) -> PyResult<bool> {
        let guard = self.core.get();
        let scanner = self.scanner.get().lock(py);
        let mut state = self.state();
        let Some(charge) = state.call.end(&scanner, outcome.into()) else {
            return Ok(!state.is_owed);
        };
        let (mut spend, awaits_bill) = (call::spend(charge.usage.as_ref()), charge.awaits_bill);
        drop((state, scanner));
        let Some(hold) = self.hold.get() else {
            return Ok(true);
        };
        if guard.priced() {
            spend.price = self.price(py, true)?.unwrap_or(0);
        }
        let (alerts, is_owed) = match hold {
            Hold::Local(hold) => (hold.get().settle(py, Some(spend))?, awaits_bill),
            Hold::InPython(_) => (Vec::new(), true),
        };
        if is_owed || !alerts.is_empty() {
            let mut state = self.state();
            (state.alerts, state.is_owed) = (alerts, is_owed);
        }
        Ok(!is_owed)
    }

    /// What is left to do after `try_finish`. Only the first caller gets it.
    fn take_settlement(&self, py: Python) -> PyResult<Option<Settlement>> {
        let mut state = self.state();
        let is_owed = std::mem::take(&mut state.is_owed);
        let Some(charge) = state.call.charge().filter(|_| is_owed) else {
            return Ok(None);
        };
        let (stored_size, awaits_bill) = (charge.from_bill.stored_size, charge.awaits_bill);
        let mut spend = call::spend(charge.usage.as_ref());
        spend.price = state.price.unwrap_or(0);
        drop(state);
        let in_python = matches!(self.hold.get(), Some(Hold::InPython(_)));
        Ok(Some(Settlement {
            spend: in_python.then(|| Py::new(py, PySpend(spend))).transpose()?,
            stored_size,
            awaits_bill,
        }))
    }

    /// The price of what was charged, in billionths of a dollar. Unless it may `load` the published
    /// prices, which takes a second, it goes by those that are at hand.
    fn price(&self, py: Python, load: bool) -> PyResult<Option<u64>> {
        self.price_of_charge(py, load)
    }

    /// What was reported so far; after the block, what was charged, or `None` if nothing was.
    #[getter]
    fn usage<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let charged = self.state().call.charge().map(|it| it.usage.clone());
        let usage = charged.unwrap_or_else(|| self.scanner.get().lock(py).usage());
        usage.map(|usage| usage::to_python(py, &usage)).transpose()
    }

    /// After the block, why the provider's prompt cache missed, if it did.
    #[getter]
    fn cache_miss(&self, py: Python) -> PyResult<Option<CacheMiss>> {
        let charge = |it: &call::Charge| it.from_bill.miss.clone().zip(it.usage.clone());
        let missed = self.state().call.charge().and_then(charge);
        let (Some((miss, bill)), Some(found)) = (missed, self.found()) else {
            return Ok(None);
        };
        self.assessor.priced_miss(py, &found, miss, &bill).map(Some)
    }

    #[getter]
    fn assessment(&self) -> Option<Assessment> {
        self.found().map(Assessment)
    }

    /// The estimate of `request`.
    #[getter]
    fn estimate(&self) -> Option<Estimate> {
        Some(self.assessment()?.estimate())
    }

    /// How `request` fits the window; `None` when that was not checked.
    #[getter]
    fn verdict(&self) -> Option<Verdict> {
        self.assessment()?.verdict()
    }

    /// After the block, the Unix time at which the call was sent.
    #[getter]
    fn sent_at(&self) -> Option<f64> {
        Some(self.state().call.charge()?.sent_at)
    }

    /// The output cap that `request` has.
    #[getter]
    fn output_cap(&self) -> Option<u64> {
        self.state().call.assessment.as_ref()?.output.cap
    }

    #[getter]
    fn streams(&self) -> bool {
        (self.state().call.assessment.as_ref()).is_some_and(|found| found.streams)
    }

    /// Whether the reply is a stream that will not report its usage.
    #[getter]
    fn omits_usage(&self) -> bool {
        (self.state().call.assessment.as_ref()).is_some_and(|found| found.omits_usage)
    }

    #[getter]
    fn ended(&self) -> bool {
        self.state().call.charge().is_some()
    }

    /// Whether the provider said that the request is too long.
    #[getter]
    fn overflowed(&self) -> bool {
        self.state().call.overflowed()
    }

    #[getter]
    fn held(&self) -> bool {
        self.hold.get().is_some()
    }

    #[getter]
    fn hold(&self) -> Option<&Py<PyAny>> {
        self.hold.get().map(|hold| match hold {
            Hold::Local(hold) => hold.as_any(),
            Hold::InPython(hold) => hold,
        })
    }

    /// The alerts of a hold that the core settled, as budgets' names and shares.
    #[getter]
    fn local_alerts(&self) -> Vec<(String, f64)> {
        let state = self.state();
        (state
            .alerts
            .iter()
            .map(|alert| (alert.budget.clone(), alert.share)))
        .collect()
    }

    /// The model's name as it was given.
    #[getter]
    fn model(&self, py: Python) -> Option<String> {
        self.name(py).as_deref().map(Into::into)
    }

    /// The name that all spellings of the model share, for a budget that goes by model.
    #[getter]
    fn account_name(&self, py: Python) -> Option<String> {
        self.account(py).as_deref().map(Into::into)
    }

    #[getter]
    fn domain(&self) -> Option<&str> {
        self.assessor.domain.as_deref()
    }

    #[getter]
    fn max_input(&self) -> Option<u64> {
        self.assessor.max_input
    }

    /// Who serves the model, by the URL or else by the model's name.
    #[getter]
    fn host(&self, py: Python) -> Option<String> {
        let of_model = |model: Arc<Model>| model.host.clone();
        self.assessor
            .host()
            .map(Into::into)
            .or_else(|| match self.found() {
                Some(found) => of_model(Arc::clone(&found.model)),
                None => of_model(Arc::clone(&self.given_spec(py)?.model)),
            })
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        visit.call(&self.core)?;
        visit.call(&self.given)?;
        visit.call(&self.holder)
    }
}

impl CallCore {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn found(&self) -> Option<Arc<assessment::Assessment>> {
        self.state().call.assessment.clone()
    }

    /// The model that was given apart from the request.
    fn given_spec(&self, py: Python) -> Option<std::rc::Rc<ModelSpec>> {
        let name = self.assessor.model.as_ref()?.bind(py);
        Some(ModelSpec::of(arguments::text(name)))
    }

    fn name(&self, py: Python) -> Option<Arc<str>> {
        let read = self
            .state()
            .call
            .assessment
            .as_ref()
            .map(|it| it.estimate.model.clone());
        read.unwrap_or_else(|| self.given_spec(py)?.name.clone())
    }

    fn account(&self, py: Python) -> Option<Arc<str>> {
        let read = self
            .state()
            .call
            .assessment
            .as_ref()
            .map(|it| Arc::clone(&it.account_name));
        let name = read.or_else(|| Some(Arc::clone(&self.given_spec(py)?.account_name)));
        name.filter(|name| !name.is_empty())
    }

    /// How the budgets stood just after `try_enter` admitted the call.
    pub fn local_standings(&self) -> Vec<Standing> {
        match self.hold.get() {
            Some(Hold::Local(hold)) => hold.get().standings(),
            _ => Vec::new(),
        }
    }

    fn bare_need(&self, py: Python, now: Moment) -> Need {
        // The guard does not know where a cap would go in a framework's own request object.
        let given = self.given.bind(py);
        let editable =
            self.editable && (given.cast::<PyMapping>().is_ok() || guard::is_json_text(given));
        self.state().call.need(editable, now)
    }

    /// Renews the hold's lease, since the call is alive.
    fn note_feed(&self, py: Python) -> PyResult<()> {
        let fed = self.state().call.fed(Instant::now());
        match (fed, self.hold.get()) {
            (Fed::OutsideCall, _) => Err(PyRuntimeError::new_err(
                "feed the response inside the `with` block, which settles the call",
            )),
            (Fed::Renew, Some(Hold::Local(hold))) => hold.get().renew(py),
            (Fed::Renew, Some(Hold::InPython(hold))) => {
                hold.call_method0(py, intern!(py, "renew")).map(drop)
            }
            _ => Ok(()),
        }
    }

    fn take_overflow(&self, py: Python, overflow: Option<Overflow>) -> PyResult<()> {
        if let Some(overflow) = overflow.filter(|_| self.learns_limit) {
            let now = guard::monotonic(py)?;
            self.state().call.take_overflow(overflow, now);
        }
        Ok(())
    }
}

fn moment(py: Python) -> PyResult<Moment> {
    Ok(Moment {
        instant: Instant::now(),
        unix: guard::unix_time(py, None)?,
    })
}

fn assess(
    guard: &GuardCore,
    assessor: &Assessor,
    request: &Bound<PyAny>,
    most_new: Option<usize>,
) -> PyResult<Arc<assessment::Assessment>> {
    let question = match guard.check_window {
        true => Question::Admission,
        false => Question::Size,
    };
    let found = assessor.assess(request, question, None, guard.stakes(), most_new)?;
    if guard.check_window && found.fit.is_none() {
        guard.warn_once(request.py(), NO_WINDOW, &found.model.name)?;
    }
    Ok(found)
}

/// See [`charge::usually_written`].
#[pyfunction]
fn usually_written(seconds: f64) -> u64 {
    charge::usually_written(seconds)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(pricing::late_price, module)?)?;
    module.add_function(wrap_pyfunction!(usually_written, module)?)?;
    module.add_class::<CallCore>()?;
    module.add_class::<Outcome>()?;
    module.add_class::<Settlement>()
}

//! The values that pass between budgets, stores and the guard. Times are seconds here.

use std::sync::{Arc, Mutex};

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyString};

use crate::gateway::ledger::memory::{Book, lock};
use crate::gateway::ledger::{
    AccountId, Alert, Balance, Claim, Dates, Demand, Grant, Micros, Period, Rule, SECOND, Spend,
    Standing, Unit, format,
};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyBalance>()?;
    module.add_class::<PyClaim>()?;
    module.add_class::<PyDemand>()?;
    module.add_class::<PyGrant>()?;
    module.add_class::<PyRule>()?;
    module.add_class::<PyShortfall>()?;
    module.add_class::<PySpend>()?;
    module.add_class::<PyStanding>()?;
    module.add_function(wrap_pyfunction!(account_id, module)?)
}

/// Reads one of Python's clocks, so that an application's tests can set the time of its budgets.
pub fn read_clock(name: &Bound<'_, PyString>) -> PyResult<f64> {
    static TIME: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let py = name.py();
    let time = TIME.get_or_try_init(py, || py.import("time").map(Bound::unbind))?;
    time.bind(py).call_method0(name)?.extract()
}

pub fn id_of(name: &Bound<'_, PyString>) -> PyResult<AccountId> {
    if let Ok(text) = name.to_str() {
        return Ok(AccountId::of(text.as_bytes()));
    }
    let bytes = name.call_method1("encode", ("utf-8", "surrogatepass"))?;
    Ok(AccountId::of(bytes.cast::<PyBytes>()?.as_bytes()))
}

/// What stores call the account of this name.
#[pyfunction]
fn account_id(name: &Bound<'_, PyString>) -> PyResult<String> {
    Ok(id_of(name)?.hex())
}

pub fn pairs(alerts: Vec<Alert>) -> Vec<(String, f64)> {
    (alerts.into_iter().map(|it| (it.budget, it.share))).collect()
}

/// A budget's rule. It also carries the accounts of a budget that lives in this process.
#[pyclass(name = "Rule", module = "tokguard._core", frozen)]
pub struct PyRule {
    pub rule: Arc<Rule>,
    pub book: Book,
    calendar: Option<Py<PyAny>>,
    dates: Mutex<Dates>,
    /// The end of each account's key. Budgets that share their accounts have the same one.
    #[pyo3(get)]
    pub key: Py<PyBytes>,
    /// Gives what version 1 of the Redis format has in the place of `key` at this moment.
    #[pyo3(get)]
    former_key: Py<PyAny>,
    /// Whether a call goes ahead when the store is away.
    #[pyo3(get)]
    fail_open: bool,
}

impl PyRule {
    pub fn dates(&self, py: Python<'_>) -> PyResult<Dates> {
        let Some(calendar) = &self.calendar else {
            return Ok(Dates::default());
        };
        let now = read_clock(intern!(py, "time"))?;
        let mut dates = *lock(&self.dates);
        if !(dates.starts..dates.ends).contains(&(now * SECOND)) {
            let (starts, ends): (f64, f64) = calendar.call1(py, (now,))?.extract(py)?;
            (dates.starts, dates.ends) = (starts * SECOND, ends * SECOND);
            *lock(&self.dates) = dates;
        }
        dates.now = now * SECOND;
        Ok(dates)
    }

    pub fn claim(&self, py: Python<'_>, account: AccountId, limit: f64) -> PyResult<Claim> {
        Ok(Claim {
            rule: self.rule.clone(),
            account,
            limit,
            dates: self.dates(py)?,
        })
    }
}

#[pymethods]
impl PyRule {
    /// `calendar` gives the start and the end of the period that a Unix time falls in.
    #[new]
    #[pyo3(signature = (
        *, name, key, former_key, unit, span, calendar, enforced, fail_open, lease, alerts
    ))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        name: &Bound<'_, PyString>,
        key: Py<PyBytes>,
        former_key: Py<PyAny>,
        unit: &str,
        span: Option<f64>,
        calendar: Option<Py<PyAny>>,
        enforced: bool,
        fail_open: bool,
        lease: f64,
        alerts: Vec<f64>,
    ) -> PyResult<Self> {
        let unit = (Unit::ALL.into_iter().find(|it| it.name() == unit))
            .ok_or_else(|| PyValueError::new_err("no such unit"))?;
        let period = match span {
            Some(span) => Period::Sliding((span * SECOND).round()),
            None if calendar.is_some() => Period::Calendar,
            None => Period::Total,
        };
        let rule = Rule {
            name: name.to_string_lossy().into_owned(),
            unit,
            period,
            enforced,
            lease: (lease * SECOND).round(),
            alerts,
        };
        Ok(PyRule {
            rule: Arc::new(rule),
            book: Book::default(),
            calendar,
            dates: Mutex::default(),
            key,
            former_key,
            fail_open,
        })
    }

    #[getter]
    fn name(&self) -> &str {
        &self.rule.name
    }

    #[getter]
    fn unit(&self) -> &'static str {
        self.rule.unit.name()
    }

    #[getter]
    fn enforced(&self) -> bool {
        self.rule.enforced
    }

    #[getter]
    fn is_quota(&self) -> bool {
        self.rule.is_quota()
    }

    #[getter]
    fn renew_every(&self) -> f64 {
        self.rule.renew_every() / SECOND
    }

    /// The length of a sliding period, or of the current calendar period. A total's is infinite.
    #[getter]
    fn length(&self, py: Python<'_>) -> PyResult<f64> {
        Ok(match self.rule.period {
            Period::Sliding(span) => span / SECOND,
            Period::Calendar => self.dates(py).map(|it| (it.ends - it.starts) / SECOND)?,
            Period::Total => f64::INFINITY,
        })
    }
}

/// One account that a call draws on.
#[pyclass(name = "Claim", module = "tokguard._core", frozen)]
pub struct PyClaim {
    #[pyo3(get)]
    pub rule: Py<PyRule>,
    id: AccountId,
    #[pyo3(get)]
    limit: f64,
    /// The ids that the same account may have in version 1 of the Redis format.
    #[pyo3(get)]
    former_accounts: Vec<String>,
}

impl PyClaim {
    /// The claim, with the calendar period of this moment.
    pub fn current(&self, py: Python<'_>) -> PyResult<Claim> {
        self.rule.get().claim(py, self.id, self.limit)
    }
}

pub fn current(py: Python<'_>, claims: &[Py<PyClaim>]) -> PyResult<Vec<Claim>> {
    claims.iter().map(|claim| claim.get().current(py)).collect()
}

#[pymethods]
impl PyClaim {
    #[new]
    #[pyo3(signature = (rule, account, limit, former_accounts=Vec::new()))]
    fn new(
        rule: Py<PyRule>,
        account: &str,
        limit: f64,
        former_accounts: Vec<String>,
    ) -> PyResult<Self> {
        Ok(PyClaim {
            rule,
            id: AccountId(u128::from_str_radix(account, 16)?),
            limit,
            former_accounts,
        })
    }

    #[getter]
    fn account(&self) -> String {
        self.id.hex()
    }

    /// Equal for claims on one account of one budget.
    #[getter]
    fn key(&self, py: Python<'_>) -> Vec<u8> {
        key_of(py, self.rule.get(), self.id)
    }

    fn still_counts(&self, py: Python<'_>, age: f64) -> PyResult<bool> {
        Ok(self.current(py)?.still_counts(age * SECOND))
    }

    /// As the Lua takes it.
    fn packed(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        Ok(format::write_claim(&self.current(py)?))
    }
}

pub fn key_of(py: Python<'_>, rule: &PyRule, account: AccountId) -> Vec<u8> {
    [account.hex().as_bytes(), rule.key.as_bytes(py)].concat()
}

/// What a reservation asks of the ledger.
#[pyclass(name = "Demand", module = "tokguard._core", frozen)]
pub struct PyDemand(pub Demand);

#[pymethods]
impl PyDemand {
    /// A plain amount of any unit.
    #[new]
    fn new(amount: f64) -> Self {
        PyDemand(Demand::plain(amount))
    }

    fn lowered(&self, output: f64) -> Self {
        PyDemand(self.0.lowered(output))
    }

    fn cap(&self, output: f64) -> Option<u64> {
        self.0.cap(output)
    }

    /// What a claim would hold for the least output that will do.
    fn least(&self, claim: &PyClaim) -> f64 {
        self.0.cost(&claim.rule.get().rule).with(self.0.least)
    }

    /// As the Lua takes it.
    fn packed(&self, py: Python<'_>, claims: Vec<Py<PyClaim>>) -> PyResult<Vec<u8>> {
        Ok(format::write_demand(&self.0, &current(py, &claims)?))
    }
}

/// What a call that was sent has cost.
#[pyclass(name = "Spend", module = "tokguard._core", frozen)]
pub struct PySpend(pub Spend);

#[pymethods]
impl PySpend {
    #[new]
    fn new(input: u64, cached: u64, output: u64, price: u64) -> Self {
        PySpend(Spend {
            input,
            cached,
            output,
            price,
        })
    }

    /// In the unit of a claim's budget.
    fn amount(&self, claim: &PyClaim) -> f64 {
        self.0.amount(claim.rule.get().rule.unit)
    }
}

/// An enforced limit, just after a call was admitted. Dollars are in billionths.
#[pyclass(name = "Standing", module = "tokguard._core", frozen, get_all)]
pub struct PyStanding {
    pub name: String,
    pub unit: &'static str,
    pub limit: u64,
    pub remaining: u64,
    pub resets_in: Option<f64>,
    pub is_quota: bool,
}

impl From<Standing> for PyStanding {
    fn from(it: Standing) -> Self {
        PyStanding {
            name: it.name,
            unit: it.unit.name(),
            limit: it.limit,
            remaining: it.remaining,
            resets_in: it.resets_in,
            is_quota: it.is_quota,
        }
    }
}

/// What one store gave an admitted call.
#[pyclass(name = "Grant", module = "tokguard._core", frozen)]
pub struct PyGrant {
    pub claims: Vec<Claim>,
    pub grant: Grant,
}

pub fn damaged() -> PyErr {
    pyo3::import_exception!(tokguard._errors, StoreUnavailableError);
    StoreUnavailableError::new_err("the store has a damaged account")
}

#[pymethods]
impl PyGrant {
    /// From a store's receipt.
    #[new]
    fn new(py: Python<'_>, claims: Vec<Py<PyClaim>>, receipt: &[u8]) -> PyResult<Self> {
        Ok(PyGrant {
            claims: current(py, &claims)?,
            grant: format::read_grant(receipt).ok_or_else(damaged)?,
        })
    }

    #[getter]
    fn output(&self) -> f64 {
        self.grant.output
    }

    #[getter]
    fn held(&self) -> Vec<f64> {
        self.grant.stakes.iter().map(|stake| stake.held).collect()
    }

    #[getter]
    fn exceeded(&self) -> Vec<String> {
        self.grant.exceeded(&self.claims)
    }

    fn standings(&self) -> Vec<PyStanding> {
        let standings = self.grant.standings(&self.claims);
        standings.into_iter().map(PyStanding::from).collect()
    }
}

/// An account at one moment.
#[pyclass(name = "Balance", module = "tokguard._core", frozen)]
pub struct PyBalance(pub Balance);

#[pymethods]
impl PyBalance {
    /// From an account that the Lua has brought up to the present.
    #[new]
    fn new(py: Python<'_>, claim: &PyClaim, account: &[u8]) -> PyResult<Self> {
        Ok(PyBalance(Balance {
            claim: claim.current(py)?,
            account: format::read_account(account).ok_or_else(damaged)?,
        }))
    }

    #[getter]
    fn spent(&self) -> f64 {
        self.0.account.spent()
    }

    #[getter]
    fn held(&self) -> f64 {
        self.0.account.held()
    }

    #[getter]
    fn resets_in(&self) -> f64 {
        self.0.resets_in()
    }

    #[getter]
    fn is_known(&self) -> bool {
        self.0.is_known()
    }

    fn shortfall(&self, demand: &PyDemand) -> Option<PyShortfall> {
        self.0.shortfall(&demand.0).map(|it| PyShortfall {
            needed: it.needed,
            remaining: it.remaining,
            likely_wait: it.likely_wait,
            least_wait: it.least_wait,
            sets_off_alerts: it.sets_off_alerts,
        })
    }
}

/// Why an account has no room for a call, and for how long.
#[pyclass(name = "Shortfall", module = "tokguard._core", frozen, get_all)]
pub struct PyShortfall {
    needed: f64,
    remaining: f64,
    likely_wait: f64,
    least_wait: f64,
    sets_off_alerts: bool,
}

/// Nanoseconds as the ledger's time.
pub fn micros(nanoseconds: f64) -> Micros {
    (nanoseconds / 1000.0).floor()
}

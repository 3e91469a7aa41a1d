//! Budgets that live in this process, which the guard uses with no call into Python.
//!
//! No lock is held here while Python code runs, or while detached from the interpreter. Python
//! forks only when no other thread is attached, so a child never inherits a lock that is taken.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use super::values::{
    PyBalance, PyClaim, PyDemand, PyGrant, PyRule, PyStanding, current, id_of, key_of, micros,
    pairs, read_clock,
};
use crate::gateway::ledger::memory::{lock, update};
use crate::gateway::ledger::{
    Account, AccountId, Alert, Balance, Claim, Demand, Grant, Micros, Need, SECOND, Spend,
    Standing, admission,
};

/// Whether any call in this process is waiting for room. `waiting.py` keeps it up to date.
static SOMEONE_WAITS: AtomicBool = AtomicBool::new(false);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<LocalBudgets>()?;
    module.add_class::<LocalHold>()?;
    module.add_function(wrap_pyfunction!(set_someone_waits, module)?)?;
    module.add_function(wrap_pyfunction!(local_adjust, module)?)?;
    module.add_function(wrap_pyfunction!(local_balances, module)?)?;
    module.add_function(wrap_pyfunction!(local_reserve, module)?)
}

#[pyfunction]
fn set_someone_waits(waits: bool) {
    SOMEONE_WAITS.store(waits, Ordering::SeqCst);
}

fn clock(py: Python<'_>) -> PyResult<Micros> {
    read_clock(intern!(py, "monotonic_ns")).map(micros)
}

/// Runs `change` on the accounts of `claims`, whose rules are `rules`.
fn change<R>(
    rules: &[Py<PyRule>],
    claims: &[Claim],
    clock: Micros,
    change: impl FnOnce(&mut [Account]) -> R,
) -> R {
    update(rules.iter().map(|it| &it.get().book), claims, clock, change)
}

fn rules_of(py: Python<'_>, claims: &[Py<PyClaim>]) -> Arc<[Py<PyRule>]> {
    (claims.iter().map(|claim| claim.get().rule.clone_ref(py))).collect()
}

/// A hold, or else each account's balance at the moment of the refusal.
#[pyfunction]
fn local_reserve(
    py: Python<'_>,
    claims: Vec<Py<PyClaim>>,
    demand: &PyDemand,
) -> PyResult<Py<PyAny>> {
    use pyo3::IntoPyObjectExt;

    let (rules, claims) = (rules_of(py, &claims), current(py, &claims)?);
    let outcome = change(&rules, &claims, clock(py)?, |accounts| {
        admission::reserve(&claims, accounts, &demand.0).ok_or_else(|| accounts.to_vec())
    });
    match outcome {
        Ok(grant) => LocalHold::new(rules, claims, demand.0, grant).into_py_any(py),
        Err(accounts) => (claims.into_iter().zip(accounts))
            .map(|(claim, account)| PyBalance(Balance { claim, account }))
            .collect::<Vec<_>>()
            .into_py_any(py),
    }
}

#[pyfunction]
fn local_balances(py: Python<'_>, claims: Vec<Py<PyClaim>>) -> PyResult<Vec<PyBalance>> {
    let clock = clock(py)?;
    let look = |own: &Py<PyClaim>| {
        let claim = own.get().current(py)?;
        let account = own.get().rule.get().book.look(&claim, clock);
        Ok(PyBalance(Balance { claim, account }))
    };
    claims.iter().map(look).collect()
}

/// Charges or credits accounts with no hold. Returns what they had spent before, and any alerts.
#[pyfunction]
fn local_adjust(
    py: Python<'_>,
    claims: Vec<Py<PyClaim>>,
    amounts: Vec<f64>,
) -> PyResult<(f64, Vec<(String, f64)>)> {
    let (rules, claims) = (rules_of(py, &claims), current(py, &claims)?);
    Ok(change(&rules, &claims, clock(py)?, |accounts| {
        let before = accounts.iter().map(Account::spent).sum();
        (
            before,
            pairs(admission::settle(&claims, accounts, None, amounts)),
        )
    }))
}

/// A guard's budgets, when all of them are in this process and have fixed limits.
#[pyclass(module = "tokguard._core", frozen)]
pub struct LocalBudgets {
    rules: Arc<[Py<PyRule>]>,
    limits: Vec<f64>,
    /// The fields that pick each budget's account, or `None` where a holder is its own account.
    fields: Vec<Option<Vec<Py<PyString>>>>,
}

#[pymethods]
impl LocalBudgets {
    #[new]
    fn new(
        rules: Vec<Py<PyRule>>,
        limits: Vec<f64>,
        fields: Vec<Option<Vec<Py<PyString>>>>,
    ) -> Self {
        LocalBudgets {
            rules: rules.into(),
            limits,
            fields,
        }
    }

    #[pyo3(name = "try_reserve")]
    fn py_try_reserve(
        &self,
        holder: &Bound<'_, PyAny>,
        model: Option<&str>,
        demand: &PyDemand,
    ) -> PyResult<Option<LocalHold>> {
        self.try_demand(holder, model, demand.0)
    }
}

impl LocalBudgets {
    /// A hold, or `None` if Python must take over: to refuse, to queue behind other calls, or to
    /// read an unusual holder.
    pub fn try_reserve(
        &self,
        holder: &Bound<'_, PyAny>,
        model: Option<&str>,
        need: &Need,
    ) -> PyResult<Option<LocalHold>> {
        self.try_demand(holder, model, Demand::from(need))
    }

    fn try_demand(
        &self,
        holder: &Bound<'_, PyAny>,
        model: Option<&str>,
        demand: Demand,
    ) -> PyResult<Option<LocalHold>> {
        if SOMEONE_WAITS.load(Ordering::SeqCst) {
            return Ok(None);
        }
        let (py, mut claims) = (holder.py(), Vec::with_capacity(self.rules.len()));
        for ((rule, &limit), fields) in self.rules.iter().zip(&self.limits).zip(&self.fields) {
            let Some(account) = plain_account(fields.as_deref(), holder, model) else {
                return Ok(None);
            };
            claims.push(rule.get().claim(py, account, limit)?);
        }
        let grant = change(&self.rules, &claims, clock(py)?, |accounts| {
            admission::reserve(&claims, accounts, &demand)
        });
        Ok(grant.map(|grant| LocalHold::new(self.rules.clone(), claims, demand, grant)))
    }
}

/// What `account_of` in `accounts.py` gives, for a holder that is a string or a dict of strings.
fn plain_account(
    fields: Option<&[Py<PyString>]>,
    holder: &Bound<'_, PyAny>,
    model: Option<&str>,
) -> Option<AccountId> {
    let Some(fields) = fields else {
        return id_of(holder.cast_exact().ok()?).ok();
    };
    let dict = holder.cast_exact::<PyDict>().ok();
    if dict.is_none() && !holder.is_exact_instance_of::<PyString>() {
        return None;
    }
    let mut name = String::new();
    for field in fields {
        let (field, value) = (field.bind(holder.py()), &mut None);
        let text = match model {
            Some(model) if field == "model" => model,
            _ => (value
                .insert(dict?.get_item(field).ok()??)
                .cast_exact::<PyString>()
                .ok()?)
            .to_str()
            .ok()?,
        };
        if fields.len() == 1 {
            return Some(AccountId::of(text.as_bytes()));
        }
        name.push_str(itoa::Buffer::new().format(text.chars().count()));
        name.push(':');
        name.push_str(text);
    }
    Some(AccountId::of(name.as_bytes()))
}

/// A hold on budgets in this process.
#[pyclass(module = "tokguard._core", frozen)]
pub struct LocalHold {
    rules: Arc<[Py<PyRule>]>,
    claims: Vec<Claim>,
    demand: Demand,
    /// In seconds.
    renew_every: f64,
    state: Mutex<State>,
}

struct State {
    grant: Grant,
    renewed: Instant,
    is_open: bool,
}

impl LocalHold {
    fn new(rules: Arc<[Py<PyRule>]>, claims: Vec<Claim>, demand: Demand, grant: Grant) -> Self {
        let every = claims.iter().map(|claim| claim.rule.renew_every());
        LocalHold {
            renew_every: every.fold(f64::INFINITY, f64::min) / SECOND,
            rules,
            claims,
            demand,
            state: Mutex::new(State {
                grant,
                renewed: Instant::now(),
                is_open: true,
            }),
        }
    }

    /// The cap to write into the request, for each choice.
    pub fn cap(&self) -> Option<u64> {
        self.demand.cap(lock(&self.state).grant.output)
    }

    /// Says that the call is alive. It does more than read a clock only when a renewal is due.
    pub fn renew(&self, py: Python<'_>) -> PyResult<()> {
        let is_due = || lock(&self.state).renewed.elapsed().as_secs_f64() >= self.renew_every;
        if self.renew_every.is_finite() && is_due() {
            self.extend(py, &self.demand)?;
        }
        Ok(())
    }

    pub fn exceeded(&self) -> Vec<String> {
        lock(&self.state).grant.exceeded(&self.claims)
    }

    pub fn standings(&self) -> Vec<Standing> {
        lock(&self.state).grant.standings(&self.claims)
    }

    /// Swaps the hold for `spend`, or with `None` releases it. Only the first time counts.
    pub fn settle(&self, py: Python<'_>, spend: Option<Spend>) -> PyResult<Vec<Alert>> {
        let amount = |claim: &Claim| spend.map_or(0.0, |spend| spend.amount(claim.rule.unit));
        let alerts = self.swap(py, self.claims.iter().map(amount))?;
        if !alerts.is_empty() || SOMEONE_WAITS.load(Ordering::SeqCst) {
            let both = self.rules.iter().zip(&self.claims);
            let keys: Vec<_> =
                (both.map(|(rule, it)| key_of(py, rule.get(), it.account))).collect();
            let holds = py.import("tokguard._budget.admission")?;
            holds.call_method1("announce", (keys, pairs(alerts.clone())))?;
        }
        Ok(alerts)
    }

    fn swap(&self, py: Python<'_>, amounts: impl Iterator<Item = f64>) -> PyResult<Vec<Alert>> {
        let (claims, clock) = (self.current_claims(py)?, clock(py)?);
        let mut state = lock(&self.state);
        if !std::mem::take(&mut state.is_open) {
            return Ok(Vec::new());
        }
        Ok(change(&self.rules, &claims, clock, |accounts| {
            admission::settle(&claims, accounts, Some(&state.grant), amounts)
        }))
    }

    fn extend(&self, py: Python<'_>, demand: &Demand) -> PyResult<()> {
        let (claims, clock) = (self.current_claims(py)?, clock(py)?);
        let mut state = lock(&self.state);
        state.renewed = Instant::now();
        if state.is_open {
            change(&self.rules, &claims, clock, |accounts| {
                admission::renew(&claims, accounts, &mut state.grant, demand);
            });
        }
        Ok(())
    }

    /// A call that ends in a new calendar period is charged to that one.
    fn current_claims(&self, py: Python<'_>) -> PyResult<Vec<Claim>> {
        (self.rules.iter().zip(&self.claims))
            .map(|(rule, claim)| rule.get().claim(py, claim.account, claim.limit))
            .collect()
    }
}

#[pymethods]
impl LocalHold {
    /// The accounts, as `Budgets.amend` takes them.
    pub fn accounts(&self) -> String {
        let ids: Vec<_> = self.claims.iter().map(|it| it.account.hex()).collect();
        ids.join(" ")
    }

    #[classattr]
    fn unchecked() -> bool {
        false
    }

    #[getter(exceeded)]
    fn py_exceeded<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.exceeded())
    }

    #[pyo3(name = "standings")]
    fn py_standings(&self) -> Vec<PyStanding> {
        self.standings().into_iter().map(PyStanding::from).collect()
    }

    // The rest serve the memory store, whose caller logs alerts and wakes waiters.

    #[getter]
    fn grant(&self) -> PyGrant {
        PyGrant {
            claims: self.claims.clone(),
            grant: lock(&self.state).grant.clone(),
        }
    }

    fn renew_now(&self, py: Python<'_>, demand: &PyDemand) -> PyResult<()> {
        self.extend(py, &demand.0)
    }

    fn settle_amounts(&self, py: Python<'_>, amounts: Vec<f64>) -> PyResult<Vec<(String, f64)>> {
        self.swap(py, amounts.into_iter()).map(pairs)
    }
}

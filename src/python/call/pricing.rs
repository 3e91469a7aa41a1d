//! What a call holds and is charged in dollars. All prices are in billionths of a dollar.

use pyo3::prelude::*;

use super::CallCore;
use crate::gateway::call::Moment;
use crate::gateway::ledger::Need;
use crate::gateway::prices::Requested;
use crate::gateway::reply::Usage;
use crate::python::{prices, usage};

impl CallCore {
    /// What to ask of the budgets; `None` if they are in dollars and the model has no price.
    pub(super) fn priced_need(&self, py: Python, now: Moment) -> PyResult<Option<Need>> {
        let mut need = self.bare_need(py, now);
        if !self.core.get().priced() {
            return Ok(Some(need));
        }
        let list_of = |model| prices::price_list(py, self.assessor.requested(model));
        let (name, found) = (self.name(py), self.found());
        let Some(own) = list_of(name.as_deref())? else {
            return Ok(None);
        };
        let fallbacks = found.iter().flat_map(|found| &found.fallbacks);
        let others: PyResult<Vec<_>> = fallbacks.map(|it| list_of(Some(&it.model))).collect();
        let others = others?;
        self.state().call.price(&mut need, &own, &others);
        Ok(Some(need))
    }

    pub(super) fn price_of_charge(&self, py: Python, load: bool) -> PyResult<Option<u64>> {
        let state = self.state();
        let usage = state.call.charge().and_then(|charge| charge.usage.clone());
        let (Some(usage), None) = (usage, state.price) else {
            return Ok(state.price);
        };
        drop(state);
        let (name, found) = (self.name(py), self.found());
        // A gateway that serves one name with another model may put the first name in its reply.
        let replaced = found.as_ref().and_then(|it| it.replaced_name.as_deref());
        let served = self.scanner.get().lock(py).model().map(str::to_owned);
        let served = served.filter(|served| Some(served.as_str()) != replaced);
        let requested = self.assessor.requested(name.as_deref());
        let mut price = charge_of(py, requested, served.as_deref(), &usage, load)?;
        if let (None, true, Some(found)) = (price, self.core.get().priced(), found) {
            // Part of the reply came from a model with no price. The provider bills it, so it is
            // charged at the dearest rates of the requested model.
            let (input, output) = (usage.tokens.input, usage.tokens.output);
            let list = prices::price_list(py, requested)?;
            price = list.map(|list| list.worst(&found.surcharges, input, output));
        }
        self.state().price = price;
        Ok(price)
    }
}

fn charge_of(
    py: Python,
    requested: Requested,
    served: Option<&str>,
    usage: &Usage,
    load: bool,
) -> PyResult<Option<u64>> {
    match load {
        true => prices::charge(py, requested, served, usage),
        false => prices::charge_if_loaded(py, requested, served, usage),
    }
}

/// The price of the bill in a fetched response. See `CallCore.price`.
#[pyfunction]
pub fn late_price(
    bill: &Bound<PyAny>,
    served: Option<&str>,
    model: Option<&str>,
    domain: Option<&str>,
    load: bool,
) -> PyResult<Option<u64>> {
    let (usage, model) = (usage::from_python(bill)?, model.unwrap_or_default());
    charge_of(bill.py(), Requested { model, domain }, served, &usage, load)
}

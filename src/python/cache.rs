//! `Quote` and `CacheMiss`: the forecast of a provider's prompt cache, with its prices.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};

use super::results::Estimate;
use crate::estimate;
use crate::gateway::cache::{Cause, PricedMiss, PricedQuote};
use crate::gateway::prices::Dollars;

/// Tokens that were sent before and are paid for again, and why.
#[pyclass(frozen, eq, hash, module = "tokguard")]
#[derive(Clone, PartialEq, Hash)]
pub struct CacheMiss(pub PricedMiss);

/// What a request is expected to read from the provider's cache, to write to it, and to cost.
#[pyclass(frozen, eq, hash, module = "tokguard")]
#[derive(PartialEq, Hash)]
pub struct Quote {
    pub estimate: estimate::Estimate,
    pub figures: PricedQuote,
}

/// What `__reduce__` gives: a way to make the object, and the arguments.
type Recipe<'py> = (Bound<'py, PyAny>, Bound<'py, PyTuple>);

fn decimal(py: Python<'_>, billionths: Option<u64>) -> PyResult<Option<Bound<'_, PyAny>>> {
    let decimal = |sum| py.import("decimal")?.call_method1("Decimal", (exact(sum),));
    billionths.map(decimal).transpose()
}

fn exact(billionths: u64) -> String {
    Dollars::from_billionths(billionths).to_string()
}

fn repr(object: &Bound<PyAny>, class: &str, names: &[&str]) -> PyResult<String> {
    let field = |name: &&str| Ok(format!("{name}={}", object.getattr(*name)?.repr()?));
    let fields = names.iter().map(field).collect::<PyResult<Vec<_>>>()?;
    Ok(format!("{class}({})", fields.join(", ")))
}

#[pymethods]
impl CacheMiss {
    /// `changed`, `expired`, `unmarked` or, once the bill is in, `unexplained`.
    #[getter]
    fn cause(&self) -> &'static str {
        self.0.cause.name()
    }

    /// For `changed`, the first tool, system block, message or setting that differs.
    #[getter]
    fn path(&self) -> Option<&str> {
        self.0.path.as_deref()
    }

    /// Whether the change is a trim of the history.
    #[getter]
    fn trimmed(&self) -> bool {
        self.0.trimmed
    }

    /// What is paid for again.
    #[getter]
    fn tokens(&self) -> u64 {
        self.0.tokens
    }

    /// The dollars that a hit would have saved; `None` with no price.
    #[getter]
    fn cost<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        decimal(py, self.0.cost)
    }

    /// The fields, ready for JSON. Dollars are a decimal string.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let fields = [("cause", Some(self.cause())), ("path", self.path())].into_py_dict(py)?;
        fields.set_item("trimmed", self.0.trimmed)?;
        fields.set_item("tokens", self.0.tokens)?;
        fields.set_item("cost", self.0.cost.map(exact))?;
        Ok(fields)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(slf: &Bound<Self>) -> PyResult<String> {
        repr(
            slf,
            "CacheMiss",
            &["cause", "path", "trimmed", "tokens", "cost"],
        )
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Recipe<'py>> {
        let miss = &slf.get().0;
        let fields = (
            miss.cause.name(),
            &miss.path,
            miss.trimmed,
            miss.tokens,
            miss.cost,
        );
        Ok((
            slf.get_type().getattr("_restore_v1")?,
            fields.into_pyobject(slf.py())?,
        ))
    }

    #[staticmethod]
    fn _restore_v1(
        cause: &str,
        path: Option<String>,
        trimmed: bool,
        tokens: u64,
        cost: Option<u64>,
    ) -> PyResult<Self> {
        let cause = Cause::ALL.into_iter().find(|known| known.name() == cause);
        Ok(CacheMiss(PricedMiss {
            cause: cause.ok_or_else(|| PyValueError::new_err("not a cause of a cache miss"))?,
            path,
            trimmed,
            tokens,
            cost,
        }))
    }
}

#[pymethods]
impl Quote {
    /// As `Guard.estimate` gives it.
    #[getter]
    fn estimate(&self) -> Estimate {
        Estimate(self.estimate.clone())
    }

    /// What the provider is expected to read from its cache.
    #[getter]
    fn cached_tokens(&self) -> u64 {
        self.figures.cached_tokens
    }

    /// What it is expected to bill as written to its cache.
    #[getter]
    fn cache_write_tokens(&self) -> u64 {
        self.figures.cache_write_tokens
    }

    /// The dollars for the input, as expected; `None` with no price.
    #[getter]
    fn cost<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        decimal(py, self.figures.cost)
    }

    /// The dollars with no hit and the whole output cap; `None` with no price.
    #[getter]
    fn worst_cost<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        decimal(py, self.figures.worst_cost)
    }

    /// Set if much that this holder sent before will be paid for again.
    #[getter]
    fn miss(&self) -> Option<CacheMiss> {
        self.figures.miss.clone().map(CacheMiss)
    }

    /// The fields, ready for JSON. Dollars are decimal strings.
    fn to_dict<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyDict>> {
        let (py, quote) = (slf.py(), slf.get());
        let estimate = slf.getattr("estimate")?.call_method0("to_dict")?;
        let fields = [("estimate", estimate)].into_py_dict(py)?;
        fields.set_item("cached_tokens", quote.cached_tokens())?;
        fields.set_item("cache_write_tokens", quote.cache_write_tokens())?;
        fields.set_item("cost", quote.figures.cost.map(exact))?;
        fields.set_item("worst_cost", quote.figures.worst_cost.map(exact))?;
        fields.set_item("miss", quote.miss().map(|it| it.to_dict(py)).transpose()?)?;
        Ok(fields)
    }

    fn __str__(&self) -> String {
        self.figures.to_string()
    }

    fn __repr__(slf: &Bound<Self>) -> PyResult<String> {
        let names = [
            "estimate",
            "cached_tokens",
            "cache_write_tokens",
            "cost",
            "worst_cost",
            "miss",
        ];
        repr(slf, "Quote", &names)
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Recipe<'py>> {
        let (quote, figures) = (slf.get(), &slf.get().figures);
        let fields = (
            quote.estimate(),
            figures.cached_tokens,
            figures.cache_write_tokens,
            figures.cost,
            figures.worst_cost,
            quote.miss(),
        );
        Ok((
            slf.get_type().getattr("_restore_v1")?,
            fields.into_pyobject(slf.py())?,
        ))
    }

    #[staticmethod]
    fn _restore_v1(
        estimate: &Estimate,
        cached_tokens: u64,
        cache_write_tokens: u64,
        cost: Option<u64>,
        worst_cost: Option<u64>,
        miss: Option<&CacheMiss>,
    ) -> Self {
        Quote {
            estimate: estimate.0.clone(),
            figures: PricedQuote {
                input_tokens: estimate.0.totals.tokens(),
                cached_tokens,
                cache_write_tokens,
                cost,
                worst_cost,
                miss: miss.map(|miss| miss.0.clone()),
            },
        }
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<CacheMiss>()?;
    module.add_class::<Quote>()
}

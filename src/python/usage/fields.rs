//! The core's [`Usage`] as Python's, and back.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};

use crate::gateway::prices::Dollars;
use crate::gateway::reply::{Pass, PassKind, Tokens, Usage, named_tier};

/// Python's `Usage` always holds the first of its counts, even when they are zero.
const ALWAYS_SET: usize = 4;

/// Each count of tokens, with its name in Python.
fn counts(tokens: &mut Tokens) -> [(&'static str, &mut u64); 16] {
    [
        ("input_tokens", &mut tokens.input),
        ("output_tokens", &mut tokens.output),
        ("cached_tokens", &mut tokens.cached),
        ("reasoning_tokens", &mut tokens.reasoning),
        ("cache_write_tokens", &mut tokens.cache_write),
        ("long_cache_write_tokens", &mut tokens.long_cache_write),
        ("input_audio_tokens", &mut tokens.input_audio),
        ("input_image_tokens", &mut tokens.input_image),
        ("input_video_tokens", &mut tokens.input_video),
        ("cached_audio_tokens", &mut tokens.cached_audio),
        ("cached_image_tokens", &mut tokens.cached_image),
        ("output_audio_tokens", &mut tokens.output_audio),
        ("output_image_tokens", &mut tokens.output_image),
        ("output_video_tokens", &mut tokens.output_video),
        ("free_input_tokens", &mut tokens.free_input),
        ("free_output_tokens", &mut tokens.free_output),
    ]
}

fn usage_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static USAGE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    USAGE.import(py, "tokguard._usage", "Usage")
}

pub fn is_usage(object: &Bound<PyAny>) -> PyResult<bool> {
    object.is_instance(usage_class(object.py())?)
}

/// A Python `Usage` under construction. A field that is not set has the class's default.
struct NewUsage<'py> {
    object: Bound<'py, PyAny>,
    fields: Bound<'py, PyDict>,
}

impl<'py> NewUsage<'py> {
    /// The core's figures need none of the constructor's checks, so it is not run.
    fn with(py: Python<'py>, mut tokens: Tokens) -> PyResult<Self> {
        static NAMES: PyOnceLock<Py<PyTuple>> = PyOnceLock::new();
        let counts = counts(&mut tokens);
        let names = NAMES.get_or_try_init(py, || {
            let names = counts.iter().map(|(name, _)| PyString::intern(py, name));
            PyTuple::new(py, names).map(Bound::unbind)
        })?;
        let class = usage_class(py)?;
        let object = class.call_method1(intern!(py, "__new__"), (class,))?;
        let fields: Bound<PyDict> = object.getattr(intern!(py, "__dict__"))?.cast_into()?;
        for (index, (name, (_, count))) in names.bind(py).iter().zip(counts).enumerate() {
            if index < ALWAYS_SET || *count > 0 {
                fields.set_item(name, *count)?;
            }
        }
        Ok(NewUsage { object, fields })
    }

    fn set(&self, name: &str, value: Option<impl IntoPyObject<'py>>) -> PyResult<()> {
        value.map_or(Ok(()), |value| self.fields.set_item(name, value))
    }
}

/// `usage` as a `tokguard.Usage`.
pub fn to_python<'py>(py: Python<'py>, usage: &Usage) -> PyResult<Bound<'py, PyAny>> {
    static DECIMAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let new = NewUsage::with(py, usage.tokens)?;
    let nonzero = |count| (count > 0).then_some(count);
    let seconds = nonzero(usage.audio_millis).map(|millis| millis as f64 / 1000.0);
    new.set("estimated", usage.estimated.then_some(true))?;
    new.set("web_searches", nonzero(usage.web_searches))?;
    new.set("file_searches", nonzero(usage.file_searches))?;
    new.set("audio_seconds", seconds)?;
    new.set("pages", nonzero(usage.pages))?;
    new.set("search_units", nonzero(usage.search_units))?;
    new.set("service_tier", usage.service_tier)?;
    new.set("speed", usage.fast.then_some("fast"))?;
    new.set("inference_geo", usage.us_only.then_some("us"))?;
    new.set("server_work", usage.server_work.then_some(true))?;
    if let Some(cost) = usage.reported_cost {
        let decimal = DECIMAL.import(py, "decimal", "Decimal")?;
        let dollars = Dollars::from_trillionths(cost).to_string();
        new.set("reported_cost", Some(decimal.call1((dollars,))?))?;
    }
    if let Some(tool) = &usage.image_tool {
        new.set("image_tool", Some(pass_to_python(py, tool)?))?;
    }
    if !usage.passes.is_empty() {
        let passes = usage.passes.iter().map(|pass| pass_to_python(py, pass));
        let passes = PyTuple::new(py, passes.collect::<PyResult<Vec<_>>>()?)?;
        new.set("passes", Some(passes))?;
    }
    Ok(new.object)
}

fn pass_to_python<'py>(py: Python<'py>, pass: &Pass) -> PyResult<Bound<'py, PyAny>> {
    let new = NewUsage::with(py, pass.tokens)?;
    let is_aside = pass.kind == PassKind::Aside;
    new.set("server_work", is_aside.then_some(true))?;
    new.set("model", pass.model.as_deref())?;
    Ok(new.object)
}

/// A `tokguard.Usage` as the core's.
pub fn from_python(object: &Bound<PyAny>) -> PyResult<Usage> {
    let mut usage = Usage::default();
    let fields = object.getattr(intern!(object.py(), "__dict__"))?;
    for (name, value) in fields.cast::<PyDict>()?.copy()? {
        if !value.is_truthy()? && !name.eq(intern!(object.py(), "reported_cost"))? {
            continue;
        }
        // The constructor has checked that each count is an int, and not negative.
        let count = || value.extract().unwrap_or(u64::MAX).min(1 << 60);
        match name.cast::<PyString>()?.to_str()? {
            "estimated" => usage.estimated = true,
            "web_searches" => usage.web_searches = count(),
            "file_searches" => usage.file_searches = count(),
            "pages" => usage.pages = count(),
            "search_units" => usage.search_units = count(),
            "audio_seconds" => usage.audio_millis = (value.extract::<f64>()? * 1e3).round() as u64,
            "service_tier" => usage.service_tier = named_tier(value.extract::<&str>()?.as_bytes()),
            "speed" => usage.fast = value.eq("fast")?,
            "inference_geo" => usage.us_only = value.eq("us")?,
            "server_work" => usage.server_work = true,
            "reported_cost" if !value.is_none() => {
                usage.reported_cost = Some((value.extract::<f64>()? * 1e12).round() as u64);
            }
            "image_tool" => usage.image_tool = Some(Box::new(pass_from_python(&value)?)),
            "passes" => {
                let passes = value.try_iter()?.map(|pass| pass_from_python(&pass?));
                usage.passes = passes.collect::<PyResult<_>>()?;
            }
            name => {
                let mut counts = counts(&mut usage.tokens).into_iter();
                if let Some((_, slot)) = counts.find(|(known, _)| *known == name) {
                    *slot = count();
                }
            }
        }
    }
    Ok(usage)
}

fn pass_from_python(object: &Bound<PyAny>) -> PyResult<Pass> {
    let usage = from_python(object)?;
    Ok(Pass {
        kind: match usage.server_work {
            true => PassKind::Aside,
            false => PassKind::Reply,
        },
        model: object.getattr(intern!(object.py(), "model"))?.extract()?,
        tokens: usage.tokens,
    })
}

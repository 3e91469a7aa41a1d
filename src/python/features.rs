//! A private view of the framing model, for `tools/framing`.

use std::collections::BTreeMap;

use pyo3::prelude::*;

use super::arguments::Name;
use super::request::Options;
use crate::count::Method;
use crate::count::framing::Feature;
use crate::count::text::UNIT;
use crate::shapes::Api;

type Itemised = (Vec<String>, BTreeMap<&'static str, f64>, u64, u64);

/// The names of the weights that may apply to `request`, the amount of each feature in it, and
/// the tokens and margin of its media and allowances.
#[pyfunction]
fn framing_features(
    request: &Bound<PyAny>,
    model: Name,
    api: Api,
    method: Method,
) -> PyResult<Itemised> {
    let options = Options::new(model, Some(api), method);
    let (names, amounts, [tokens, margin]) =
        options.open(request, |request| request.itemised(method))?;
    let amounts = amounts.map(|units| units as f64 / UNIT as f64);
    Ok((
        names,
        Feature::NAMES.iter().copied().zip(amounts).collect(),
        tokens,
        margin,
    ))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(framing_features, module)?)
}

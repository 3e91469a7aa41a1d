//! A private view of the framing model, for `tools/framing`.

use pyo3::prelude::*;

use super::arguments::Name;
use super::request::Options;
use crate::count::Method;
use crate::count::framing::{Feature, Itemised};
use crate::count::text::UNIT;
use crate::shapes::Api;

/// The amount of each feature, then the tokens and the margin that do not come from a weight.
type CutFields = (Vec<f64>, u64, f64);

/// The names of the weights that may apply to `request`, the names of the features, and the
/// request's figures when it is cut to its first 0, 1, ... n messages.
#[pyfunction]
fn framing_features(
    request: &Bound<PyAny>,
    model: Name,
    api: Api,
    method: Method,
) -> PyResult<(Vec<String>, Vec<&'static str>, Vec<CutFields>)> {
    let cut = |itemised: &Itemised| {
        let amounts = itemised.amounts.map(|units| units as f64 / UNIT as f64);
        (
            amounts.to_vec(),
            itemised.other_tokens,
            itemised.other_margin,
        )
    };
    Options::new(model, Some(api), method).open(request, |request| {
        let cuts = request.itemised(method)?.iter().map(cut).collect();
        Ok((
            request.spec.weight_names(api),
            Feature::NAMES.to_vec(),
            cuts,
        ))
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(framing_features, module)?)
}

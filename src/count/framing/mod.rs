//! What a family of models adds around a request's own text.
//!
//! [`rules`] finds a model's family, which says how tools and data are written into the prompt.
//! [`estimator`] turns a request's parts into amounts of each [`Feature`], and [`accumulator`] prices them
//! with weights that `tools/framing` fits to real bills.

mod accumulator;
mod data;
mod estimator;
mod feature;
mod hosted;
mod rules;
mod schema;
mod setup;
mod turns;

pub use estimator::{FramingEstimator, State};
pub use feature::{Amounts, Feature};

use crate::count::media;
use crate::count::text::exact::Vocabulary;
use crate::count::text::fast::Table;
use crate::models::Model;
use crate::shapes::{self, Api};
use feature::Weights;
use rules::Rule;

pub struct Profile {
    pub family: &'static str,
    pub table: Table,
    pub vocabulary: Option<Vocabulary>,
    pub media: media::Rules,
    rule: &'static Rule,
    weights: WeightsByApi,
    /// The model is on record, so its name is more than a hint at its family.
    known: bool,
    /// Why any request to this model is billed for more than its body shows.
    unseen: Option<&'static str>,
    /// `tool_choice: none` takes the tools out of the prompt.
    hides_tools: bool,
}

impl Profile {
    pub fn of(model: &Model) -> Self {
        let (host, id) = (model.host.as_deref(), model.basis.as_str());
        let rule = rules::find(id);
        let family = rule.family;
        Profile {
            family: family.name,
            table: family.table,
            vocabulary: family.vocabulary,
            media: media::Rules::of(host, id),
            rule,
            weights: WeightsByApi::new(|api| Weights::first_of(&rule.variants(host, api))),
            known: model.known,
            unseen: unseen(model),
            hides_tools: host == Some("groq") || family.hides_tools,
        }
    }

    /// The names under which this model's weights are looked for, the most specific first.
    pub fn variants(&self, host: Option<&str>, api: Api) -> Vec<String> {
        self.rule.variants(host, api)
    }
}

/// A model's weights, for the few APIs whose prompt differs and for the rest.
pub struct WeightsByApi {
    special: Vec<(Api, &'static Weights)>,
    usual: &'static Weights,
}

impl WeightsByApi {
    pub fn new(find: impl Fn(Api) -> &'static Weights) -> Self {
        let usual = find(Api::ALL[0]);
        let all = Api::ALL.iter().map(|&api| (api, find(api)));
        let special = all.filter(|found| !std::ptr::eq(found.1, usual)).collect();
        WeightsByApi { special, usual }
    }

    #[inline]
    pub fn get(&self, api: Api) -> &'static Weights {
        let special = self.special.iter().find(|found| found.0 == api);
        special.map_or(self.usual, |found| found.1)
    }
}

fn unseen(model: &Model) -> Option<&'static str> {
    if shapes::is_prompt_arn(model.name.as_bytes()) {
        return Some("the model id names a prompt that the provider stores");
    }
    let searches = model.host.as_deref() == Some("perplexity")
        || rules::searches(&model.basis)
        || model.name.ends_with(":online");
    searches.then_some("the model searches the web, and reads what it finds")
}

//! The one answer to "what is this model?", for limits, text, framing and media alike.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::families::{self, Family, Rule};
use crate::count::framing::Weights;
use crate::count::text::Counter;
use crate::count::{Method, media};
use crate::error::{Error, ErrorKind, Result};
use crate::input::Text;
use crate::models::pattern::{Identity, Pattern};
use crate::models::{self, MAX_NAME, Model, facts};
use crate::shapes::{self, Api, ModelHints};

/// How many specs each thread keeps.
const CACHED: usize = 32;

/// The model that a request is for.
pub struct ModelSpec {
    /// As the caller wrote it.
    pub name: Option<Arc<str>>,
    /// See [`models::account_name`].
    pub account_name: Arc<str>,
    /// What the table or a registration says of it.
    pub model: Arc<Model>,
    pub family: &'static Family,
    pub media: media::Rules,
    /// Its chat template or its host refuses two user or two assistant messages side by side.
    pub strict_alternation: bool,
    /// The provider serves a request whose input and output cap together pass the window.
    pub allows_cap_past_window: bool,
    pub hints: ModelHints,
    /// `tool_choice: none` takes the tools out of the prompt.
    pub hides_tools: bool,
    /// Hidden tools are put back once the history holds a tool's result.
    pub shows_tools_with_results: bool,
    /// The caller serves it, with a chat template that no bill here was fitted to.
    pub is_self_served: bool,
    /// Why any request to this model is billed for more than its body shows.
    pub hidden_input: Option<&'static str>,
    rule: &'static Rule,
    weights: WeightsByApi,
    /// The registry's generation when this was made.
    pub generation: u64,
}

thread_local! {
    static RECENT: RefCell<Vec<Rc<ModelSpec>>> = const { RefCell::new(Vec::new()) };
}

impl ModelSpec {
    pub fn of(name: Text) -> Rc<ModelSpec> {
        let name = name.head(MAX_NAME + 1);
        // This is read first, so that a registration during `resolve` makes the entry stale.
        let generation = models::generation();
        let fresh = |spec: &&Rc<ModelSpec>| {
            spec.model.name.as_bytes() == &*name && spec.generation == generation
        };
        if let Ok(Some(spec)) =
            RECENT.try_with(|recent| recent.borrow().iter().rev().find(fresh).cloned())
        {
            return spec;
        }
        let model = models::resolve(&String::from_utf8_lossy(&name));
        let spec = Rc::new(ModelSpec::new(model, generation));
        // The oldest is dropped outside the borrow, since dropping a tokenizer can run its code.
        let _oldest = RECENT.try_with(|recent| {
            let mut recent = recent.borrow_mut();
            recent.push(Rc::clone(&spec));
            (recent.len() > CACHED).then(|| recent.remove(0))
        });
        spec
    }

    /// As [`ModelSpec::of`], for a name that is asked about once.
    pub fn uncached(name: &str) -> Self {
        let generation = models::generation();
        ModelSpec::new(models::resolve(name), generation)
    }

    fn new(model: Arc<Model>, generation: u64) -> Self {
        let host = model.host.as_deref();
        let identity = Identity::new(host, &model.basis);
        let rule = families::find(identity);
        ModelSpec {
            name: (!model.name.is_empty()).then(|| model.name.as_str().into()),
            account_name: models::account_name(&model.name).into(),
            family: rule.family,
            media: rule.family.media.rules_for(identity),
            // Many templates refuse a history that does not alternate, and none refuses one that does.
            strict_alternation: model.template.is_some()
                || identity.matches_any(facts::STRICT_ALTERNATION),
            allows_cap_past_window: identity.look_up(facts::ALLOWS_CAP_PAST_WINDOW) == Some(true),
            hints: ModelHints {
                family: rule.family.name,
                host: model.host.clone(),
                is_embedding: model.is_embedding || identity.matches_any(facts::EMBEDDING),
            },
            hides_tools: identity
                .look_up(facts::HIDES_TOOLS)
                .unwrap_or(rule.family.hides_tools),
            shows_tools_with_results: identity.matches_any(facts::SHOWS_TOOLS_WITH_RESULTS),
            is_self_served: is_self_served(&model),
            hidden_input: hidden_input(&model.name, identity),
            rule,
            weights: WeightsByApi::new(|api| Weights::first_of(&rule.weight_names(host, api))),
            generation,
            model,
        }
    }

    pub fn matches(&self, models: &Pattern) -> bool {
        Identity::new(self.model.host.as_deref(), &self.model.basis).matches(models)
    }

    /// What each feature of a request costs through `api`.
    #[inline]
    pub fn weights(&self, api: Api) -> &'static Weights {
        self.weights.get(api)
    }

    /// For the fit: the names under which those weights are looked for, the most specific first.
    pub fn weight_names(&self, api: Api) -> Vec<String> {
        self.rule.weight_names(self.model.host.as_deref(), api)
    }

    /// `method`, with `auto` replaced by the method that it starts with. A registered tokenizer is
    /// always used, since no table and no margin was fitted to it.
    #[inline]
    pub fn first_method(&self, method: Method) -> Method {
        match method {
            Method::Auto if self.model.tokenizer.is_some() => Method::Exact,
            Method::Auto => Method::Fast,
            _ => method,
        }
    }

    pub fn fast(&self) -> Counter<'_> {
        Counter::Fast(self.family.table)
    }

    pub fn exact(&self) -> Result<Counter<'_>> {
        let custom = self.model.tokenizer.as_deref().map(Counter::Custom);
        let counter = custom.or(self.family.vocabulary.map(Counter::Exact));
        counter.ok_or_else(|| {
            Error::from(ErrorKind::NoTokenizer(
                self.name.as_deref().map(str::to_owned),
            ))
        })
    }
}

/// A model's weights, for the few APIs whose prompt differs and for the rest.
struct WeightsByApi {
    special: Vec<(Api, &'static Weights)>,
    usual: &'static Weights,
}

impl WeightsByApi {
    fn new(find: impl Fn(Api) -> &'static Weights) -> Self {
        let usual = find(Api::ALL[0]);
        let all = Api::ALL.iter().map(|&api| (api, find(api)));
        let special = all.filter(|found| !std::ptr::eq(found.1, usual)).collect();
        WeightsByApi { special, usual }
    }

    #[inline]
    fn get(&self, api: Api) -> &'static Weights {
        let special = self.special.iter().find(|found| found.0 == api);
        special.map_or(self.usual, |found| found.1)
    }
}

fn is_self_served(model: &Model) -> bool {
    let is_own_server = match model.host.as_deref() {
        // Clients call any server that speaks OpenAI's API `openai`.
        Some(host) => host == "openai" || models::is_self_hosted(host),
        None => model.known,
    };
    let is_open = models::sole_maker(&model.basis).is_none() && !model.is_embedding;
    is_open && (is_own_server || model.tokenizer.is_some())
}

fn hidden_input(name: &str, identity: Identity) -> Option<&'static str> {
    if shapes::is_prompt_arn(name.as_bytes()) {
        return Some("the model id names a prompt that the provider stores");
    }
    let searches = identity.matches_any(facts::SEARCHES) || name.ends_with(":online");
    searches.then_some("the model searches the web, and reads what it finds")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_holds(fact: fn(&ModelSpec) -> bool, holds_for: &[&str], not_for: &[&str]) {
        for name in holds_for.iter().chain(not_for) {
            let spec = ModelSpec::of((*name).into());
            assert_eq!(fact(&spec), holds_for.contains(name), "{name}");
        }
    }

    #[test]
    fn who_needs_roles_to_alternate() {
        assert_holds(
            |spec| spec.strict_alternation,
            &[
                "gemma-3-27b-it",
                "hosted_vllm/mistralai/Mistral-7B-Instruct-v0.3",
                "us.meta.llama3-3-70b-instruct-v1:0",
                "deepseek-reasoner",
                "sonar-pro",
                "amazon.nova-pro-v1:0",
            ],
            &[
                "gpt-4o",
                "claude-sonnet-4-5",
                "gemini-2.5-flash",
                "deepseek-chat",
                "groq/llama-3.3-70b-versatile",
            ],
        );
    }

    #[test]
    fn who_takes_a_cap_past_the_window() {
        assert_holds(
            |spec| spec.allows_cap_past_window,
            &[
                "claude-haiku-4-5",
                "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
                "claude-opus-5-6",
                "ollama/qwen3:8b",
            ],
            &[
                "claude-opus-4-1",
                "claude-sonnet-4-20250514",
                "openrouter/anthropic/claude-haiku-4.5",
                "gpt-4o",
                "unheard-of",
            ],
        );
    }

    #[test]
    fn which_models_embed() {
        assert_holds(
            |spec| spec.hints.is_embedding,
            &[
                "text-embedding-3-large",
                "voyage/voyage-3",
                "ollama/nomic-embed-text",
            ],
            &["gpt-4o", "davinci-002"],
        );
    }
}

//! What a model's name means: its host, its limits, and what was registered for it.

#[path = "../../data/models-facts.rs"]
pub mod facts;
mod hosts;
mod loaded;
mod name;
pub mod pattern;
mod registry;
mod suggest;
mod table;
mod tokenizer;

use std::sync::Arc;

use crate::window::Limits;
pub use hosts::{host_at, is_self_hosted, maker, named, sole_maker};
use loaded::Loaded;
pub use loaded::{ListedPrice, LoadedRow};
use name::Name;
use registry::Models;
pub use registry::generation;
pub use suggest::unknown_model;
pub use tokenizer::{ChatTemplate, Cut, Prompt, Tokenizer};

/// The longest name that can be known, in bytes. Callers choose names, so this bounds the work.
pub const MAX_NAME: usize = 512;

#[derive(Clone, Default)]
pub struct Model {
    /// As the caller wrote it.
    pub name: String,
    /// As its host lists it, or as it was registered.
    pub id: String,
    pub limits: Limits,
    /// The largest window that a request can set for itself. Ollama lowers a larger one to this.
    pub trained_window: Option<u64>,
    /// Whether the model is bundled, loaded or registered.
    pub known: bool,
    /// The table lists it as an embedding model.
    pub is_embedding: bool,
    /// The host that the name gives or implies: `openai`, `azure`, `vertex`, `bedrock`, ...
    pub host: Option<String>,
    /// The id in lower case without host, vendor, region, date or version: `claude-sonnet-4-5`.
    pub basis: String,
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub template: Option<Arc<ChatTemplate>>,
    /// From a document that the caller loaded.
    pub prices: Option<Arc<[ListedPrice]>>,
}

/// What the caller registered for a name. Whatever is left out is looked up on each use, so that
/// later loads update it.
#[derive(Clone, Default)]
pub struct Registration {
    /// As the caller wrote it.
    pub name: String,
    /// The name of the model that supplies the rest.
    pub like: Option<String>,
    pub limits: Limits,
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub template: Option<Arc<ChatTemplate>>,
}

/// What is on record for a name. An unknown one has no limits, and a best guess at its basis.
pub fn resolve(name: &str) -> Arc<Model> {
    let models = registry::snapshot();
    let found = normalise(name).map(|text| {
        let parsed = Name::parse(&text);
        match registration_for(&text, &parsed, &models) {
            Some(registration) => registered(registration, &parsed, &models.loaded),
            None => published(&parsed.with_spelling(name), &models.loaded),
        }
    });
    Arc::new(Model {
        name: name.to_owned(),
        ..found.unwrap_or_default()
    })
}

/// Makes a name known, in place of any earlier registration. `false` when the name is blank or
/// longer than [`MAX_NAME`].
pub fn register(mut new: Registration) -> bool {
    let Some(text) = normalise(&new.name) else {
        return false;
    };
    // A registered `like` is copied now, so that no chain of them can form a circle.
    let before = registry::snapshot();
    if let Some(like) = new.like.as_deref().and_then(normalise)
        && let Some(other) = registration_for(&like, &Name::parse(&like), &before)
    {
        let like = other.like.clone().unwrap_or_else(|| other.name.clone());
        new = Registration {
            like: Some(like),
            limits: table::either(new.limits, other.limits),
            tokenizer: new.tokenizer.or_else(|| other.tokenizer.clone()),
            template: new.template.or_else(|| other.template.clone()),
            ..new
        };
    }
    drop(before);
    registry::update(|models| Arc::make_mut(&mut models.registered).insert(text, Arc::new(new)));
    true
}

/// Adds the rows of a document, each under its key, all at one moment.
pub fn load(rows: Vec<(String, LoadedRow)>) {
    registry::update(|models| {
        let loaded = Arc::make_mut(&mut models.loaded);
        rows.into_iter()
            .for_each(|(key, row)| loaded.insert(key, row));
    });
}

pub fn has_loaded_prices() -> bool {
    registry::snapshot().loaded.has_prices
}

/// The host that a name itself gives, as `azure/gpt-4o` does and `gpt-4o` does not.
pub fn stated_host(name: &str) -> Option<&'static str> {
    Name::parse(&normalise(name)?).host
}

/// Whether any host lists the model that a name ends with, whatever its window there.
pub fn is_listed_anywhere(name: &str) -> bool {
    let loaded = registry::snapshot().loaded;
    let is_listed = |text: String| {
        !table::listed(Name::parse(&text).id, &loaded)
            .concat()
            .is_empty()
    };
    normalise(name).is_some_and(is_listed)
}

/// One name for all spellings and dated snapshots of a model at one host, such as `gpt-4o` at OpenAI
/// and `azure/gpt-4o` at Azure. Budgets keep their accounts under this name, so registrations and
/// loads do not affect it.
pub fn account_name(name: &str) -> String {
    let Some(text) = normalise(name) else {
        return name.trim().to_lowercase();
    };
    let parsed = Name::parse(&text);
    let model = published(&parsed, &Loaded::default());
    let maker = hosts::maker(&model.basis);
    let id = if is_fine_tune(&text) || !model.known && parsed.path.contains('/') {
        parsed.path
    } else {
        name::undated(&model.basis)
    };
    match model.host.filter(|host| Some(host.as_str()) != maker) {
        Some(host) => format!("{host}/{id}"),
        None => id.to_owned(),
    }
}

/// The model's host, and the ids under which a list of prices may have the model. The ids are in
/// lower case, with the most exact first. A model that the caller serves has none.
pub fn listed_names(name: &str) -> (Option<String>, Vec<String>) {
    let Some(text) = normalise(name) else {
        return (None, Vec::new());
    };
    let (parsed, model) = (Name::parse(&text), resolve(name));
    if model.host.as_deref().is_some_and(is_self_hosted) {
        return (model.host.clone(), Vec::new());
    }
    let mut ids = vec![parsed.path.to_owned()];
    // A fine-tune has the limits of its base model, but not its prices.
    if !is_fine_tune(&text) {
        ids.extend([model.id.to_lowercase(), model.basis.clone()]);
    }
    ids.dedup();
    (model.host.clone(), ids)
}

/// Every bundled, loaded and registered model, each by a name that resolves to it.
pub fn names() -> Vec<String> {
    let mut names: Vec<_> = table::rows().map(|(_, row)| row.name()).collect();
    let models = registry::snapshot();
    names.extend(models.registered.keys().cloned());
    names.extend(models.loaded.names());
    names.sort_unstable();
    names.dedup();
    names
}

fn normalise(name: &str) -> Option<String> {
    let name = name.trim();
    (1..=MAX_NAME)
        .contains(&name.len())
        .then(|| name.to_lowercase())
}

fn is_fine_tune(text: &str) -> bool {
    text.starts_with("ft:")
        || ["/ft:", ":ft:", ".ft-"]
            .iter()
            .any(|mark| text.contains(mark))
}

fn registration_for<'a>(text: &str, name: &Name, models: &'a Models) -> Option<&'a Registration> {
    let spellings = [text, name.text, name.path].into_iter();
    let mut found = spellings.filter_map(|text| models.registered.get(text));
    found.next().map(Arc::as_ref)
}

/// The model for the name `asked`, which matched the registration `own`.
fn registered(own: &Registration, asked: &Name, loaded: &Loaded) -> Model {
    let (own_text, base_name) = (
        own.name.trim().to_lowercase(),
        own.like.as_deref().unwrap_or(&own.name).trim(),
    );
    let base_text = base_name.to_lowercase();
    let mut base = Name::parse(&base_text).with_spelling(base_name);
    // Someone who sets the window of `vendor/model` serves it, and pays no router's prices.
    let is_open = hosts::sole_maker(&name::makers_id(base.id)).is_none();
    let sets_window = own.like.is_none() && own.limits.context_window.is_some();
    if sets_window && is_open && base.host.is_none() && base.path.contains('/') {
        base.host = Some(hosts::OWN_SERVER);
    }
    let base = published(&base, loaded);
    // If a server's settings were loaded under the registered name, they win over those of `like`.
    let own_name = Name::parse(&own_text);
    let served = loaded.named(&own_name).and_then(|row| row.loaded);
    let limits = match served {
        // A server's limit on input is derived from its window, so a registered window replaces
        // both.
        Some(_) if own.limits.context_window.is_some() => Limits::default(),
        Some(row) => row.limits,
        None => base.limits,
    };
    let limits = table::either(own.limits, limits);
    let host = served
        .map(|row| row.host.as_str())
        .or(asked.host)
        .or(own_name.host);
    // Ollama writes prompts with templates of its own, so a saved one would not be exact.
    let saved = own.tokenizer.as_ref().filter(|_| host != Some("ollama"));
    // A running server's template is the one in use, whatever was saved with the tokenizer.
    let template = (own.template.clone())
        .or_else(|| served?.template.clone())
        .or(base.template)
        .or_else(|| saved?.template.clone());
    Model {
        id: own.name.trim().to_owned(),
        limits: if own_name.window.is_some() {
            limits
        } else {
            as_stated(limits, asked)
        },
        known: true,
        host: host.map(str::to_owned).or(base.host),
        tokenizer: own.tokenizer.clone(),
        template,
        ..base
    }
}

/// `limits`, with the window that the name states if it states one.
fn as_stated(limits: Limits, name: &Name) -> Limits {
    Limits {
        context_window: name.window.or(limits.context_window),
        ..limits
    }
}

/// The model as the bundled and loaded rows describe it, whatever is registered.
fn published(name: &Name, loaded: &Loaded) -> Model {
    let row = table::find(name, loaded);
    let id = row.map_or(name.path, |row| row.id);
    let base_model = row.and_then(|row| row.loaded?.base_model.as_deref());
    let basis = name::basis(&base_model.unwrap_or(id).to_lowercase());
    // The host of a row that was loaded under this whole name wins over the one that the name implies.
    let host = (loaded.named(name).map(|row| row.host))
        .or(name.host)
        .or(row.map(|row| row.host))
        .or_else(|| hosts::sole_maker(&basis));
    // A reseller may have the maker's limits, and a fine-tune its base model's, but not its prices.
    let own_row = row.filter(|row| Some(row.host) == host && !is_fine_tune(name.text));
    let own_row = own_row.and_then(|row| row.loaded);
    Model {
        id: id.to_owned(),
        limits: row.map_or_else(Limits::default, |row| as_stated(row.limits, name)),
        trained_window: own_row.and_then(|row| row.trained_window),
        known: row.is_some(),
        is_embedding: row.is_some_and(|row| row.is_embedding),
        host: host.map(str::to_owned),
        basis: table::spelling(&basis, loaded).unwrap_or(basis),
        template: own_row.and_then(|row| row.template.clone()),
        prices: own_row.and_then(|row| row.prices.clone()),
        ..Model::default()
    }
}

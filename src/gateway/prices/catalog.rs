//! Finds the prices for a model's name, and decides which model a bill is priced as.
//!
//! Registered prices win over loaded ones, and those over published ones. A rate that one source
//! leaves out keeps the ratio that it has in the next.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use super::facts::PRICES_PARTED;
use super::list::{Price, PriceList};
use super::rates::Dollars;
use crate::gateway::reply::{Pass, PassKind, Tokens, Usage};
use crate::models::{self, MAX_NAME};

/// Callers choose the names of models, so the cache of their prices is bounded.
const MAX_CACHED: usize = 1024;

/// The model that a request was for.
#[derive(Clone, Copy)]
pub struct Requested<'a> {
    pub model: &'a str,
    /// Where it was sent, such as `api.groq.com`, if that is known.
    pub domain: Option<&'a str>,
}

impl<'a> Requested<'a> {
    /// A model whose host only its name can give.
    pub fn named(model: &'a str) -> Self {
        Requested {
            model,
            domain: None,
        }
    }
}

/// How to find a model's provider in a published list.
#[derive(Clone, Copy)]
pub enum Query<'a> {
    /// By the name that `models` has for the host.
    Host(&'a str),
    /// By the prefix of a name, for a host that `models` does not know.
    Prefix(&'a str),
    Domain(&'a str),
    /// By the model's id.
    Maker,
}

pub enum Found {
    NoProvider,
    NoModel,
    Prices(Vec<Price>),
}

/// A published list of prices.
pub trait Published {
    type Error;

    /// A number that changes whenever [`Published::find`] may give other answers.
    fn edition(&self) -> u64;

    /// The prices of the first of `ids` that is listed. They are today's, unless the Unix time
    /// `until` has passed, in which case they are those of that time.
    fn find(&self, query: Query, ids: &[String], until: Option<u64>) -> Result<Found, Self::Error>;
}

#[derive(Clone, Default)]
struct Registration {
    /// The prices of the registered model that it is like, if any, and then its own.
    layers: Vec<Vec<Price>>,
    /// The model that it is `like`, followed by that model's own `like`.
    likes: Vec<String>,
}

#[derive(Default)]
struct Shared {
    /// By name in lower case.
    registered: BTreeMap<String, Registration>,
    /// Counts the changes to `registered`.
    generation: u64,
    /// By the requested name, the domain and the served name. `None` for a model with no price.
    cache: HashMap<String, Option<Arc<PriceList>>>,
    /// The generations of prices and models, and the published edition, that `cache` is for.
    cached_for: [u64; 3],
}

fn shared() -> MutexGuard<'static, Shared> {
    static SHARED: LazyLock<Mutex<Shared>> = LazyLock::new(Mutex::default);
    SHARED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn lower(name: &str) -> String {
    name.trim().to_lowercase()
}

/// Gives `name` these prices, or those of `like`, in place of any that it was registered with.
pub fn register(name: &str, prices: Option<Vec<Price>>, like: Option<&str>) {
    let mut new = like.and_then(registration).unwrap_or_default();
    // A name may be registered like itself any number of times, so both lists are bounded.
    new.layers.drain(..new.layers.len().saturating_sub(2));
    new.likes.drain(..new.likes.len().saturating_sub(1));
    new.layers.extend(prices);
    new.likes.splice(..0, like.map(lower));
    let mut shared = shared();
    shared.generation += 1;
    if new.layers.is_empty() && new.likes.is_empty() {
        shared.registered.remove(&lower(name));
    } else {
        shared.registered.insert(lower(name), new);
    }
}

pub fn has_registered() -> bool {
    (shared().registered.values()).any(|registration| !registration.layers.is_empty())
}

fn registration(name: &str) -> Option<Registration> {
    let (id, (_, ids)) = (lower(&models::resolve(name).id), models::listed_names(name));
    // A fine-tune resolves to its base model's id, which `ids` leaves out on purpose.
    let own_server_id = ids.is_empty().then_some(id);
    let mut names = [lower(name)].into_iter().chain(ids).chain(own_server_id);
    let shared = shared();
    names.find_map(|name| shared.registered.get(&name).cloned())
}

/// What a call came to.
pub struct Cost {
    pub dollars: Dollars,
    /// The model of a pass that has no price. That pass was priced as the call's own model.
    pub unpriced: Option<String>,
    /// The call's service tier, if its price is only assumed.
    pub assumed_tier: Option<&'static str>,
}

pub struct Catalog<P>(pub P);

type Listed<P> = Result<Option<Arc<PriceList>>, <P as Published>::Error>;

impl<P: Published> Catalog<P> {
    /// The prices for a call to `requested` whose reply names `served`.
    pub fn price_list(&self, requested: Requested, served: Option<&str>) -> Listed<P> {
        let served = served.filter(|served| served.len() <= MAX_NAME);
        let domain = requested.domain.filter(|domain| domain.len() <= MAX_NAME);
        if requested.model.len() > MAX_NAME {
            return Ok(None);
        }
        let names = [Some(requested.model), domain, served];
        let key = names.map(Option::unwrap_or_default).join("\n");
        let state = {
            let mut shared = shared();
            let state = [shared.generation, models::generation(), self.0.edition()];
            if shared.cached_for != state || shared.cache.len() > MAX_CACHED {
                shared.cache.clear();
                shared.cached_for = state;
            }
            if let Some(found) = shared.cache.get(&key) {
                return Ok(found.clone());
            }
            state
        };
        let domain = domain.map(lower);
        let requested = Requested {
            domain: domain.as_deref(),
            ..requested
        };
        let mut found = match served {
            Some(served) => self.of_other_model(requested, served)?,
            None => None,
        };
        if found.is_none() {
            found = self.look_up(requested)?;
        }
        // The domain may be that of a proxy which runs in a cloud. If only one company makes the
        // model, the proxy must be reselling it, so the name alone gives the price.
        if found.is_none() && domain.is_some() && has_one_maker(requested.model) {
            found = self.price_list(Requested::named(requested.model), served)?;
        }
        let mut shared = shared();
        if shared.cached_for == state {
            shared.cache.insert(key, found.clone());
        }
        Ok(found)
    }

    /// The price of a call. `None` when its model has none.
    pub fn cost(
        &self,
        requested: Requested,
        served: Option<&str>,
        usage: &Usage,
    ) -> Result<Option<Cost>, P::Error> {
        let mut cost = Cost {
            dollars: Dollars::from_trillionths(usage.reported_cost.unwrap_or(0)),
            unpriced: None,
            assumed_tier: None,
        };
        if usage.reported_cost.is_some() {
            return Ok(Some(cost));
        }
        let Some(list) = self.price_list(requested, served)? else {
            return Ok(None);
        };
        let Some(fees) = list.fees(usage) else {
            return Ok(None);
        };
        cost.assumed_tier = usage.service_tier.filter(|tier| list.assumes(tier));
        // Output that was estimated for a stream that was cut short is in no pass.
        let mut in_no_pass = usage.tokens;
        if !usage.passes.is_empty() {
            let outputs = usage.passes.iter().map(|pass| pass.tokens.output);
            in_no_pass = Tokens {
                output: outputs.fold(usage.tokens.output, u64::saturating_sub),
                ..Tokens::default()
            };
        }
        cost.dollars = fees + list.token_cost(usage, &in_no_pass, usage.fast);
        for pass in &usage.passes {
            let own = self.of_pass(requested, pass, &mut cost)?;
            let is_advisor = pass.kind == PassKind::Aside && pass.model.is_some();
            let list = own.as_ref().unwrap_or(&list);
            let fast = usage.fast && !is_advisor;
            cost.dollars = cost.dollars + list.token_cost(usage, &pass.tokens, fast);
        }
        if let Some(tool) = &usage.image_tool {
            let own = self.of_pass(requested, tool, &mut cost)?;
            let list = own.as_ref().unwrap_or(&list);
            cost.dollars = cost.dollars + list.token_cost(&Usage::default(), &tool.tokens, false);
        }
        Ok(Some(cost))
    }

    /// The prices of the model that a pass names.
    fn of_pass(&self, requested: Requested, pass: &Pass, cost: &mut Cost) -> Listed<P> {
        let Some(model) = pass.model.as_deref() else {
            return Ok(None);
        };
        let alone = Requested::named(model);
        if !is_same_model(requested.model, model) && self.price_list(alone, None)?.is_none() {
            cost.unpriced = Some(model.to_owned());
        }
        self.price_list(requested, Some(model))
    }

    /// The prices of `served` at the host that `requested` went to, if it is another model.
    fn of_other_model(&self, requested: Requested, served: &str) -> Listed<P> {
        if is_same_model(requested.model, served) {
            return Ok(None);
        }
        let own_server = models::resolve(requested.model).host.clone();
        let own_server = own_server.filter(|host| models::is_self_hosted(host));
        let stated = models::stated_host(requested.model).filter(|_| requested.domain.is_none());
        let host = own_server.as_deref().or(stated);
        let found = self.look_up(Requested {
            model: &at_host(served, host),
            ..requested
        })?;
        // A proxy may answer with a model that this host does not sell. If only one company makes
        // that model, its price applies. Open weights have a different price at each host.
        if found.is_none() && own_server.is_none() && has_one_maker(served) {
            return self.look_up(Requested::named(served));
        }
        Ok(found)
    }

    fn look_up(&self, requested: Requested) -> Listed<P> {
        let name = at_host(requested.model, requested.domain.and_then(models::host_at));
        let model = models::resolve(&name);
        let registered = registration(&name).or_else(|| registration(requested.model));
        let Registration { layers, likes } = registered.unwrap_or_default();
        let published = self.published(&name, likes.last(), requested.domain)?;
        let loaded = model.prices.as_ref();
        let loaded = loaded.map(|prices| prices.iter().filter_map(Price::new).collect());
        let host = model.host.as_deref().unwrap_or_default();
        let layers = published.into_iter().chain(loaded).chain(layers);
        let list = layers.fold(None, |below: Option<PriceList>, prices| {
            Some(PriceList::new(&prices, below.as_ref(), host, &model.basis))
        });
        Ok(list.map(Arc::new))
    }

    fn published(
        &self,
        name: &str,
        like: Option<&String>,
        domain: Option<&str>,
    ) -> Result<Option<Vec<Price>>, P::Error> {
        let (model, base) = (models::resolve(name), lower(like.map_or(name, |it| it)));
        let host = model.host.as_deref();
        let strange_domain = domain.filter(|domain| models::host_at(domain).is_none());
        // The published list knows hosts that `models` does not.
        let prefixed = (base.split_once('/')).filter(|(prefix, _)| models::named(prefix).is_none());
        let by_domain = strange_domain.map(|domain| (Query::Domain(domain), &*base));
        let by_prefix = prefixed.map(|(prefix, id)| (Query::Prefix(prefix), id));
        for (query, id) in by_domain.into_iter().chain(by_prefix) {
            match self.0.find(query, &[id.to_owned()], None)? {
                Found::NoProvider => {}
                // A model with one maker is only resold, and so has that maker's price.
                Found::NoModel if models::sole_maker(&model.basis).is_some() => {}
                Found::NoModel => return Ok(None),
                Found::Prices(prices) => return Ok(Some(prices)),
            }
        }
        // `models` may have found the name at some host that merely lists the same weights. That
        // host's price applies only if the caller named it, if it is the maker, or if the name is
        // its own id for the model and the call did not go to an unknown domain.
        let is_named = models::stated_host(name).is_some() || like.is_some();
        let is_maker = host.is_some() && host == models::maker(&model.basis);
        let is_own_id = strange_domain.is_none() && base == lower(&model.id);
        let is_only_listed = match host {
            Some(_) => !(is_named || is_maker || is_own_id),
            None => prefixed.is_some(),
        };
        // OpenAI does not serve its open models, though the published list has a price for them.
        let is_not_served =
            matches!(host, None | Some("openai")) && model.basis.starts_with("gpt-oss");
        if is_only_listed || is_not_served || host.is_some_and(models::is_self_hosted) {
            return Ok(None);
        }
        let parted = (PRICES_PARTED.iter())
            .find(|(at, start, _)| host == Some(at) && model.basis.starts_with(start));
        let (query, (_, ids)) = (
            host.map_or(Query::Maker, Query::Host),
            models::listed_names(like.map_or(name, |it| it)),
        );
        Ok(match self.0.find(query, &ids, parted.map(|it| it.2))? {
            Found::Prices(prices) => Some(prices),
            Found::NoProvider | Found::NoModel => None,
        })
    }
}

fn has_one_maker(name: &str) -> bool {
    models::sole_maker(&models::resolve(name).basis).is_some()
}

/// `name` with the prefix of `host`. Without that, Groq's own id `openai/gpt-oss-120b` would be
/// taken for a model at OpenAI.
fn at_host(name: &str, host: Option<&str>) -> String {
    match host.filter(|&host| models::stated_host(name) != Some(host)) {
        // `models` has no prefix for a server whose program is unknown, and treats them all alike.
        Some(host) if models::named(host).is_none() => format!("vllm/{name}"),
        Some(host) => format!("{host}/{name}"),
        None => name.to_owned(),
    }
}

/// Whether `served` is `requested`, in any spelling or snapshot, or the model that it is like.
fn is_same_model(requested: &str, served: &str) -> bool {
    let own = registration(requested).unwrap_or_default();
    let served_text = lower(served);
    if served_text == lower(requested) || own.likes.contains(&served_text) {
        return true;
    }
    let (asked, other) = (models::resolve(requested), models::resolve(served));
    // Two registered names may be like one model, and still have a price each.
    let has_own_prices =
        (shared().registered.get(&served_text)).is_some_and(|other| other.layers != own.layers);
    // A fine-tune has the basis of its base model, and prices of its own.
    let is_fine_tune = |name: &str| name.contains("ft:");
    asked.basis == other.basis
        && !has_own_prices
        && (is_fine_tune(requested) || !is_fine_tune(served))
}

//! The rows that `tokguard.models.load` read from documents. They win over the bundled table.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::ChatTemplate;
use super::hosts;
use super::name::Name;
use super::table::Row;
use crate::window::Limits;

/// One rate of a model, as a document lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedPrice {
    /// A name that the `prices` of `register` take, such as `input`.
    pub rate: String,
    /// The service tier, such as `batch`; `None` for the standard one.
    pub tier: Option<String>,
    /// The price holds for prompts of more tokens than this.
    pub above_tokens: u64,
    /// Decimal text, so that nothing is lost to rounding.
    pub dollars: String,
}

/// A model as a document lists it.
#[derive(Clone)]
pub struct LoadedRow {
    /// As [`hosts::named`] gives it, if that knows the host.
    pub host: String,
    /// The id that the host takes.
    pub id: String,
    pub limits: Limits,
    /// See [`super::Model::trained_window`].
    pub trained_window: Option<u64>,
    /// The listed largest output may be a placeholder, so the bundled row's figure is used.
    pub output_is_doubtful: bool,
    /// The real name of the model that a server offers under the alias `id`.
    pub base_model: Option<String>,
    pub is_embedding: bool,
    /// The row is found only under a name that includes its host.
    pub needs_host: bool,
    pub prices: Option<Arc<[ListedPrice]>>,
    pub template: Option<Arc<ChatTemplate>>,
}

impl LoadedRow {
    /// A name under which this row is found.
    pub fn name(&self) -> String {
        match hosts::is_self_hosted(&self.host) {
            true => self.id.clone(),
            false => format!("{}/{}", self.host, self.id),
        }
    }

    pub fn as_row(&self) -> Row<'_> {
        Row {
            host: &self.host,
            id: &self.id,
            limits: self.limits,
            is_embedding: self.is_embedding,
            needs_host: self.needs_host,
            loaded: Some(self),
            corrected: None,
        }
    }
}

#[derive(Clone, Default)]
pub struct Loaded {
    /// The rows of hosts that a name can give, by the key of their id and then by host.
    hosted: BTreeMap<String, BTreeMap<String, Arc<LoadedRow>>>,
    /// The other rows, by their whole name in lower case: those of the caller's own servers, and
    /// those of hosts that this release has not heard of.
    by_name: BTreeMap<String, Arc<LoadedRow>>,
    pub has_prices: bool,
}

impl Loaded {
    /// Adds a row, in place of any earlier one for the same model at the same host.
    pub fn insert(&mut self, key: String, mut row: LoadedRow) {
        let is_hosted = hosts::named(&row.host).is_some() && !hosts::is_self_hosted(&row.host);
        self.has_prices |= row.prices.is_some();
        if !is_hosted {
            let name = row.name().to_lowercase();
            self.by_name.insert(name, Arc::new(row));
            return;
        }
        let at_hosts = self.hosted.entry(key).or_default();
        // A row that lacks prices or limits does not take away those of an earlier document.
        if let Some(earlier) = at_hosts.get(&row.host) {
            row.prices = row.prices.or_else(|| earlier.prices.clone());
            if row.limits.window().is_none() {
                row.limits = earlier.limits;
            }
        }
        at_hosts.insert(row.host.clone(), Arc::new(row));
    }

    pub fn under(&self, key: &str) -> impl Iterator<Item = Row<'_>> {
        let at_hosts = self.hosted.get(key).into_iter().flatten();
        at_hosts.map(|(_, row)| row.as_row())
    }

    /// The row that was loaded under this very name.
    pub fn named(&self, name: &Name) -> Option<Row<'_>> {
        // Clients reach a server of their own as `hosted_vllm/NAME`, `openai/NAME` and the like.
        let is_own_server = |host| host == "openai" || hosts::is_self_hosted(host);
        let path = name.host.is_some_and(is_own_server).then_some(name.path);
        let spellings = [name.text].into_iter().chain(path).flat_map(|text| {
            // To Ollama, a name with no tag is that name with the tag `latest`.
            let untagged = text.strip_suffix(":latest").map(str::to_owned);
            [
                text.to_owned(),
                untagged.unwrap_or(format!("{text}:latest")),
            ]
        });
        let mut rows = spellings.filter_map(|text| self.by_name.get(&text));
        rows.next().map(|row| row.as_row())
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        let hosted = self.hosted.values().flat_map(BTreeMap::values);
        hosted.chain(self.by_name.values()).map(|row| row.name())
    }
}

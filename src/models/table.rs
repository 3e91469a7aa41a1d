//! The published limits, searched in place: there is nothing to load.

use memchr::memmem;

use super::hosts;
use super::name::{self, Name};
use crate::window::Limits;

/// Lines of `key, host, id, window, input, output, kind, names`, under a header of `#` comments.
const TABLE: &str = include_str!("../../data/models.tsv");

#[derive(Clone, Copy)]
pub struct Row {
    pub key: &'static str,
    pub host: &'static str,
    pub id: &'static str,
    pub limits: Limits,
    pub is_embedding: bool,
    /// Only a name that gives the host means this row.
    needs_host: bool,
}

impl Row {
    fn parse(line: &'static str) -> Option<Self> {
        let mut cells = line.split('\t');
        Some(Row {
            key: cells.next()?,
            host: cells.next()?,
            id: cells.next()?,
            limits: Limits {
                context_window: cells.next()?.parse().ok(),
                max_input_tokens: cells.next()?.parse().ok(),
                max_output_tokens: cells.next()?.parse().ok(),
            },
            is_embedding: cells.next()? == "embedding",
            needs_host: cells.next()? == "hosted",
        })
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.host, self.id)
    }

    pub fn window(&self) -> Option<u64> {
        self.limits.window()
    }
}

pub fn rows() -> impl Iterator<Item = Row> {
    let lines = TABLE.lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(Row::parse)
}

/// An id with its punctuation made uniform, since `claude-haiku-4.5` is `claude-haiku-4-5`.
pub fn key(id: &str) -> String {
    id.replace(['.', '_', ':', '@', ' '], "-")
}

/// The row for a name. Only whole ids match: a shared prefix says nothing about a window.
pub fn find(name: &Name) -> Option<Row> {
    if name.host.is_some_and(hosts::is_self_hosted) {
        return None;
    }
    let mut own = listed(name.id);
    own.retain(|row| !row.needs_host || name.host == Some(row.host));
    if let Some(host) = name.host.filter(|host| hosts::is_subscription(host)) {
        return at(&own, host);
    }
    let makers_id = name::makers_id(name.id);
    let made_by = |maker: Option<&str>| at(&listed(&makers_id), maker?);
    if name.host.is_none() && !name.path.contains('/') {
        return made_by(hosts::maker(&makers_id)).or_else(|| agreed(&own, &own));
    }
    let whole: Vec<_> = (own.iter().copied())
        .filter(|row| name::shortenings(name.text).any(|text| text == row.id))
        .collect();
    (name.host.and_then(|host| at(&own, host)))
        .or_else(|| made_by(hosts::sole_maker(&makers_id)))
        // `vendor/model` is itself an id, at OpenRouter and at hosts of open weights.
        .or_else(|| at(&whole, "openrouter"))
        .or_else(|| agreed(&whole, &own))
}

/// How a model's maker punctuates its id: `gpt-5.4` for `gpt-5-4`.
pub fn spelling(basis: &str) -> Option<String> {
    let row = at(&listed(basis), hosts::sole_maker(basis)?)?;
    Some(name::basis(row.id))
}

/// The rows for an id at every host, those for its very snapshot first.
pub fn listed(id: &str) -> Vec<Row> {
    let mut rows = Vec::new();
    for key in name::shortenings(id).map(key) {
        let start = format!("\n{key}\t");
        let lines = memmem::find_iter(TABLE.as_bytes(), &start)
            .filter_map(|at| TABLE[at + 1..].lines().next());
        rows.extend(lines.filter_map(Row::parse).filter(|row| row.key == key));
    }
    rows
}

fn at(rows: &[Row], host: &str) -> Option<Row> {
    rows.iter().find(|row| row.host == host).copied()
}

/// With no host named, a window holds only if all who list the model give it, however they write
/// its vendor. Hosts may differ as 1,048,576 does from 1,000,000, and then the least is taken.
fn agreed(rows: &[Row], everywhere: &[Row]) -> Option<Row> {
    let key = rows.first()?.key;
    let same_model = |row: &&Row| row.key == key;
    let windows = everywhere.iter().filter(same_model).filter_map(Row::window);
    let (least, most) = (windows.clone().min()?, windows.max()?);
    let row = rows
        .iter()
        .filter(same_model)
        .min_by_key(|row| row.window());
    row.copied()
        .filter(|_| most * 1_000_000 <= least * 1_048_576)
}

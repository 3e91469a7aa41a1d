//! The published limits, searched in place: there is nothing to load.

use super::hosts;
use super::loaded::{Loaded, LoadedRow};
use super::name::{self, Name};
use crate::window::Limits;

/// Lines of `key, host, id, window, input, output, kind, names, listed`, under a header of `#` comments.
const TABLE: &str = include_str!("../../data/models.tsv");

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub host: &'a str,
    pub id: &'a str,
    pub limits: Limits,
    pub is_embedding: bool,
    /// The row is found only under a name that includes its host.
    pub needs_host: bool,
    /// The rest of the row, if it is from a document that the caller loaded.
    pub loaded: Option<&'a LoadedRow>,
    /// The limits that the lists give, where the table corrects them.
    pub corrected: Option<Limits>,
}

impl Row<'_> {
    /// A line's key, and its row.
    fn parse(line: &str) -> Option<(&str, Row<'_>)> {
        let mut cells = line.split('\t');
        let key = cells.next()?;
        let row = Row {
            host: cells.next()?,
            id: cells.next()?,
            limits: parse_limits(&mut cells)?,
            is_embedding: cells.next()? == "embedding",
            needs_host: cells.next()? == "hosted",
            loaded: None,
            corrected: parse_limits(&mut cells),
        };
        Some((key, row))
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.host, self.id)
    }

    pub fn window(&self) -> Option<u64> {
        self.limits.window()
    }
}

fn parse_limits<'a>(cells: &mut impl Iterator<Item = &'a str>) -> Option<Limits> {
    Some(Limits {
        context_window: cells.next()?.parse().ok(),
        max_input_tokens: cells.next()?.parse().ok(),
        max_output_tokens: cells.next()?.parse().ok(),
    })
}

/// The bundled rows, each with its key.
pub fn rows() -> impl Iterator<Item = (&'static str, Row<'static>)> {
    let lines = TABLE.lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(Row::parse)
}

/// An id with its punctuation made uniform, since `claude-haiku-4.5` is `claude-haiku-4-5`.
pub fn key(id: &str) -> String {
    id.replace(['.', '_', ':', '@', ' '], "-")
}

/// The row for a name. Only whole ids match: a shared prefix says nothing about a window.
pub fn find<'a>(name: &Name, loaded: &'a Loaded) -> Option<Row<'a>> {
    if let Some(row) = loaded.named(name) {
        return Some(row);
    }
    let mut own = listed(name.id, loaded);
    for rows in &mut own {
        rows.retain(|row| !row.needs_host || name.host == Some(row.host));
    }
    let is_whole = |row: &Row| name::shortenings(name.text).any(|text| text == row.id);
    if name.host == Some(hosts::OWN_SERVER) {
        // A window on which several hosts agree is the model's own. Their other limits are not.
        own.retain(|rows| rows.len() > 1);
        let row = agreed(&own, is_whole)?;
        let limits = Limits {
            max_output_tokens: None,
            ..row.limits
        };
        return Some(Row { limits, ..row });
    }
    if name.host.is_some_and(hosts::is_self_hosted) {
        return None;
    }
    if let Some(host) = name.host.filter(|host| hosts::is_subscription(host)) {
        return at(&own, host);
    }
    let makers_id = name::makers_id(name.id);
    let made_by = |maker: Option<&str>| at(&listed(&makers_id, loaded), maker?);
    if name.host.is_none() && !name.path.contains('/') {
        return made_by(hosts::maker(&makers_id)).or_else(|| agreed(&own, |_| true));
    }
    let is_routed = |row: &&Row| row.host == "openrouter" && is_whole(row);
    // Bedrock prices each region apart, so a document may have a row for the id with its region.
    let with_regions_prices = |row: Row<'a>| {
        let regional = loaded
            .under(&key(name.path))
            .find(|own| own.host == row.host);
        let loaded = regional.and_then(|own| own.loaded).or(row.loaded);
        Row { loaded, ..row }
    };
    (name
        .host
        .and_then(|host| at(&own, host))
        .map(with_regions_prices))
    .or_else(|| made_by(hosts::sole_maker(&makers_id)))
    // `vendor/model` is itself an id, at OpenRouter and at hosts of open weights.
    .or_else(|| own.iter().flatten().find(is_routed).copied())
    .or_else(|| agreed(&own, is_whole))
}

/// How a model's maker punctuates its id: `gpt-5.4` for `gpt-5-4`.
pub fn spelling(basis: &str, loaded: &Loaded) -> Option<String> {
    let row = at(&listed(basis, loaded), hosts::sole_maker(basis)?)?;
    Some(name::basis(row.id))
}

/// The rows for an id at every host, then those for each shorter form of the id.
pub fn listed<'a>(id: &str, loaded: &'a Loaded) -> Vec<Vec<Row<'a>>> {
    let under = |key: String| {
        let mut rows: Vec<Row> = loaded.under(&key).collect();
        for bundled in bundled_under(&key) {
            match rows.iter_mut().find(|row| row.host == bundled.host) {
                Some(row) => row.limits = completed(row, bundled),
                None => rows.push(bundled),
            }
        }
        rows
    };
    name::shortenings(id).map(key).map(under).collect()
}

/// The table is sorted by key, so this is a binary search over its bytes. A name resolves in 25
/// microseconds, against 111 with a scan, which matters when a document of thousands is loaded.
fn bundled_under(key: &str) -> impl Iterator<Item = Row<'static>> {
    let line_start =
        |at: usize| memchr::memrchr(b'\n', &TABLE.as_bytes()[..at]).map_or(0, |end| end + 1);
    let (mut low, mut high) = (0, TABLE.len());
    while low < high {
        let start = line_start(low.midpoint(high));
        let line = TABLE[start..].lines().next().unwrap_or_default();
        if line.starts_with('#') || line.split('\t').next() < Some(key) {
            low = start + line.len() + 1;
        } else {
            high = start;
        }
    }
    let rows = TABLE[low..].lines().map_while(Row::parse);
    rows.map_while(move |(own, row)| (own == key).then_some(row))
}

/// A loaded row's limits. Those that it lacks come from the bundled row, unless the two give
/// different windows.
fn completed(loaded: &Row, bundled: Row) -> Limits {
    // A document that repeats a known mistake does not undo its correction.
    if bundled.corrected == Some(loaded.limits) {
        return bundled.limits;
    }
    let (mut limits, bundled) = (loaded.limits, bundled.limits);
    if loaded.loaded.is_some_and(|row| row.output_is_doubtful) {
        limits.max_output_tokens = bundled.max_output_tokens;
    }
    match limits.window() {
        Some(window) if Some(window) != bundled.window() => limits,
        _ => either(limits, bundled),
    }
}

fn at<'a>(forms: &[Vec<Row<'a>>], host: &str) -> Option<Row<'a>> {
    forms.iter().flatten().find(|row| row.host == host).copied()
}

/// The row for a name that gives no host. It needs all the hosts that list the model to agree on
/// its window, however they write its vendor. Figures as close as 1,048,576 and 1,000,000 count as
/// agreeing, and the least is taken.
fn agreed<'a>(forms: &[Vec<Row<'a>>], is_wanted: impl Fn(&Row) -> bool) -> Option<Row<'a>> {
    let rows = forms.iter().find(|rows| rows.iter().any(&is_wanted))?;
    let windows = rows.iter().filter_map(Row::window);
    let (least, most) = (windows.clone().min()?, windows.max()?);
    let wanted = rows.iter().filter(|row| is_wanted(row));
    let row = wanted.min_by_key(|row| row.window().unwrap_or(u64::MAX));
    row.copied()
        .filter(|_| u128::from(most) * 1_000_000 <= u128::from(least) * 1_048_576)
}

/// Each limit of `first`, or else that of `second`.
pub fn either(first: Limits, second: Limits) -> Limits {
    Limits {
        context_window: first.context_window.or(second.context_window),
        max_input_tokens: first.max_input_tokens.or(second.max_input_tokens),
        max_output_tokens: first.max_output_tokens.or(second.max_output_tokens),
    }
}

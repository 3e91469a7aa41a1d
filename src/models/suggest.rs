//! What to tell someone whose model has no limit on record.

use super::name::Name;
use super::table::{self, Row};
use super::{hosts, registry, resolve};
use crate::error::{Error, ErrorKind};
use crate::thousands::grouped;

/// Characters of a name that a message repeats, and that are compared with known names.
const SHOWN: usize = 120;
const SUGGESTIONS: usize = 3;

/// The error for a model with no limit on record, or for a request that names none.
pub fn unknown_model(name: Option<&str>) -> Error {
    let unnamed = || "the request names no model; pass `model` or `window`".to_owned();
    ErrorKind::UnknownModel(name.map_or_else(unnamed, unknown_message)).into()
}

/// Names near matches, and shows how to register the model.
fn unknown_message(name: &str) -> String {
    let mut shown: String = name.chars().take(SHOWN).collect();
    if shown.len() < name.len() {
        shown.push_str("...");
    }
    let register = format!("tokguard.models.register({shown:?}, context_window=...)");
    if resolve(name).known {
        return format!("model {shown:?} has no window on record; give one with {register}");
    }
    let text = shown.trim().to_lowercase();
    let parsed = Name::parse(&text);
    let is_repository = Name::parse(&text).with_spelling(name).host == Some(hosts::OWN_SERVER);
    let unnamed_host = || is_repository.then(|| ": its window depends on the host".to_owned());
    let why = cause(&parsed).or_else(unnamed_host).unwrap_or_default();
    let near = near_matches(&parsed);
    let hint = match near.is_empty() {
        true => String::new(),
        false => format!(" (near matches: {})", near.join(", ")),
    };
    format!(
        "unknown model {shown:?}{why}{hint}; add it with {register} or like=\"a known model\", or load a newer list with tokguard.models.load"
    )
}

/// Why a name that may be spelt right has no window.
fn cause(name: &Name) -> Option<String> {
    if let Some(host) = name.host.filter(|host| hosts::is_self_hosted(host)) {
        return Some(format!(": on {host} the window is your own setting"));
    }
    if let Some(host) = name.host.filter(|host| hosts::is_subscription(host)) {
        return Some(format!(
            ": {host} has limits of its own, and none on record for it"
        ));
    }
    let models = registry::snapshot();
    let rows = table::listed(name.id, &models.loaded);
    let windows = rows.iter().flatten().filter_map(Row::window);
    let (least, most) = (windows.clone().min()?, windows.max()?);
    let (least, most) = (least != most).then(|| (grouped(least), grouped(most)))?;
    Some(format!(
        ": its window depends on the host, from {least} to {most}"
    ))
}

fn near_matches(name: &Name) -> Vec<String> {
    let wanted = table::key(name.id);
    let mut near: Vec<_> = (registry::snapshot().registered.keys().cloned())
        .filter_map(|known| Some((distance_between(name.text, &known)?, false, known)))
        .collect();
    // No published window holds on the caller's own server.
    let self_hosted = name.host.is_some_and(hosts::is_self_hosted);
    for (key, row) in table::rows().filter(|_| !self_hosted) {
        let made_here = hosts::maker(row.id) == Some(row.host);
        let same_host = name.host.map_or(made_here, |host| host == row.host);
        // Other hosts have too many rows to suggest, so only one with exactly this id is offered.
        if (same_host || made_here || key == wanted)
            && let Some(distance) = distance_between(&wanted, key)
        {
            let bare = made_here && name.host.is_none();
            near.push((
                distance,
                !same_host,
                if bare { row.id.to_owned() } else { row.name() },
            ));
        }
    }
    near.sort_unstable();
    let mut names = Vec::new();
    for (_, _, name) in near {
        if names.len() < SUGGESTIONS && !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// How far apart two names are, if one is a slip for the other, is part of it or reorders it.
fn distance_between(wanted: &str, known: &str) -> Option<usize> {
    let gap = wanted.len().abs_diff(known.len());
    let aliased = matches!(known.strip_prefix(wanted), Some("-latest" | "-preview"));
    if aliased || (gap == 0 && sorted_words(wanted) == sorted_words(known)) {
        return Some(0);
    }
    if wanted.len().min(known.len()) > 3 && (wanted.contains(known) || known.contains(wanted)) {
        return Some(gap.div_ceil(2));
    }
    let slips = (wanted.len() / 3).min(4);
    (gap <= slips)
        .then(|| edit_distance(wanted.as_bytes(), known.as_bytes()))
        .filter(|&distance| distance <= slips)
}

fn sorted_words(id: &str) -> Vec<&str> {
    let mut words: Vec<_> = id.split('-').collect();
    words.sort_unstable();
    words
}

fn edit_distance(a: &[u8], b: &[u8]) -> usize {
    let mut row: Vec<usize> = (0..=b.len()).collect();
    for (i, x) in a.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], i + 1);
        for (j, y) in b.iter().enumerate() {
            let best = (diagonal + usize::from(x != y)).min(row[j].min(row[j + 1]) + 1);
            diagonal = std::mem::replace(&mut row[j + 1], best);
        }
    }
    row[b.len()]
}

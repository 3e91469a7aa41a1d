//! What to tell someone whose model has no limit on record.

use super::name::Name;
use super::{hosts, registry, resolve, table};

/// Characters of a name that a message repeats, and that are compared with known names.
const SHOWN: usize = 120;
const SUGGESTIONS: usize = 3;

/// Names near matches, and shows how to register the model.
pub fn unknown_message(name: &str) -> String {
    let mut shown: String = name.chars().take(SHOWN).collect();
    if shown.len() < name.len() {
        shown.push_str("...");
    }
    let register = format!("tokguard.models.register({shown:?}, context_window=...)");
    if resolve(name).known {
        return format!("model {shown:?} was registered with no window; give one with {register}");
    }
    let near = near_matches(&shown.trim().to_lowercase());
    let hint = match near.is_empty() {
        true => String::new(),
        false => format!(" (near matches: {})", near.join(", ")),
    };
    format!("unknown model {shown:?}{hint}; add it with {register} or like=\"a known model\"")
}

fn near_matches(text: &str) -> Vec<String> {
    let name = Name::parse(text);
    let wanted = table::key(name.id);
    let mut near: Vec<_> = (registry::names().into_iter())
        .filter_map(|known| Some((remoteness(text, &known)?, false, known)))
        .collect();
    for row in table::rows() {
        let made_here = hosts::maker(row.id) == Some(row.host);
        let same_host = name.host.map_or(made_here, |host| host == row.host);
        // Other hosts' rows are too many to offer, but for the very id that was asked for.
        if (same_host || made_here || row.key == wanted)
            && let Some(remoteness) = remoteness(&wanted, row.key)
        {
            let bare = made_here && name.host.is_none();
            near.push((
                remoteness,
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

/// How far apart two names are, if one is a slip for the other or is part of it.
fn remoteness(wanted: &str, known: &str) -> Option<usize> {
    let gap = wanted.len().abs_diff(known.len());
    if wanted.len().min(known.len()) > 3 && (wanted.contains(known) || known.contains(wanted)) {
        return Some(gap.div_ceil(2));
    }
    let slips = (wanted.len() / 3).min(4);
    (gap <= slips)
        .then(|| edit_distance(wanted.as_bytes(), known.as_bytes()))
        .filter(|&distance| distance <= slips)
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

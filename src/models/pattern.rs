//! Picks out models by name, version and host. Every table of facts about models is keyed by these.

/// A major and a minor version.
pub type Version = (u32, u32);

/// What a name with no number in it counts as, so that an alias gets the newest rules.
pub const UNVERSIONED: Version = (u32::MAX, 0);

/// What a [`Pattern`] looks at.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    /// Empty when the name gives or implies none.
    host: &'a str,
    id: &'a str,
    version: Version,
}

impl<'a> Identity<'a> {
    /// `id` is in lower case, without host, vendor or date.
    pub fn new(host: Option<&'a str>, id: &'a str) -> Self {
        Identity {
            host: host.unwrap_or_default(),
            id,
            version: version(id),
        }
    }

    pub fn matches(self, pattern: &Pattern) -> bool {
        let Pattern { words, hosts, .. } = pattern;
        self.version >= pattern.since
            && pattern.before.is_none_or(|before| self.version < before)
            && (words.is_empty() || words.iter().any(|word| holds(self.id, word)))
            && (hosts.is_empty() || hosts.contains(&self.host))
    }

    pub fn matches_any(self, patterns: &[Pattern]) -> bool {
        patterns.iter().any(|pattern| self.matches(pattern))
    }

    /// The value in the first row that matches.
    pub fn look_up<T: Copy>(self, rows: &[(Pattern, T)]) -> Option<T> {
        let (_, value) = rows.iter().find(|(pattern, _)| self.matches(pattern))?;
        Some(*value)
    }
}

/// A set of models. A model is in it when it meets every condition.
#[derive(Clone, Copy)]
pub struct Pattern {
    words: &'static [&'static str],
    since: Version,
    before: Option<Version>,
    hosts: &'static [&'static str],
}

pub const ALL: Pattern = Pattern {
    words: &[],
    since: (0, 0),
    before: None,
    hosts: &[],
};

/// The models whose id holds one of `words`. In a word that begins with `^`, that stands for the
/// start of the id, and `#` for a digit.
pub const fn named(words: &'static [&'static str]) -> Pattern {
    Pattern { words, ..ALL }
}

impl Pattern {
    pub const fn since(self, major: u32, minor: u32) -> Self {
        Pattern {
            since: (major, minor),
            ..self
        }
    }

    pub const fn before(self, major: u32, minor: u32) -> Self {
        Pattern {
            before: Some((major, minor)),
            ..self
        }
    }

    /// `""` stands for a name that gives or implies no host.
    pub const fn on(self, hosts: &'static [&'static str]) -> Self {
        Pattern { hosts, ..self }
    }
}

fn holds(id: &str, word: &str) -> bool {
    let Some(start) = word.strip_prefix('^') else {
        return id.contains(word);
    };
    let same =
        |(found, wanted): (u8, u8)| found == wanted || (wanted == b'#' && found.is_ascii_digit());
    id.len() >= start.len() && id.bytes().zip(start.bytes()).all(same)
}

/// The first number in an id, and the minor version after it: `4-5` or `4.5`, but not `3-8b`.
/// An id whose first number is a size or a date is of the oldest generation.
fn version(id: &str) -> Version {
    fn number(text: &str, longest: usize) -> Option<(u32, &str)> {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = &text[..text.len() - rest.len()];
        let plain = digits.len() <= longest && !rest.starts_with(['b', 'k', 'x']);
        Some((digits.parse().ok().filter(|_| plain)?, rest))
    }
    let Some(first_digit) = id.find(|c: char| c.is_ascii_digit()) else {
        return UNVERSIONED;
    };
    let Some((major, rest)) = number(&id[first_digit..], 2) else {
        return (0, 0);
    };
    let minor = match rest.split_at_checked(1) {
        Some((".", rest)) => number(rest, 2),
        Some(("-" | "p", rest)) => number(rest, 1),
        _ => None,
    };
    (major, minor.map_or(0, |(minor, _)| minor))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_dates_are_not_versions() {
        assert_eq!(version("claude-3-5-haiku"), (3, 5));
        assert_eq!(version("qwen2.5-vl-72b"), (2, 5));
        assert_eq!(version("qwen3-8b"), (3, 0));
        assert_eq!(version("gpt-4-1106-vision"), (4, 0));
        assert_eq!(version("gpt-4o-mini"), (4, 0));
        assert_eq!(version("gpt-oss-120b"), (0, 0));
        assert_eq!(version("gpt-99999999999"), (0, 0));
        assert_eq!(version("gemini-flash"), UNVERSIONED);
    }
}

//! The path of a URL, read as loosely as any router might read it, so that no spelling of a paid
//! route gets past a gateway.

/// The segments of a path, without empty ones, dots and `;parameters`.
pub struct UrlPath<'a>(Vec<&'a str>);

impl<'a> UrlPath<'a> {
    pub fn parse(path: &'a str) -> Self {
        let mut segments = Vec::new();
        for segment in path.split('/') {
            match segment.split(';').next().unwrap_or_default().trim() {
                "" | "." => {}
                ".." => drop(segments.pop()),
                segment => segments.push(segment),
            }
        }
        UrlPath(segments)
    }

    /// What comes before `tail`, if the path ends with it in any case. `*` stands for one segment.
    pub fn before(&self, tail: &str) -> Option<&[&'a str]> {
        let mut rest = &self.0[..];
        for wanted in tail.rsplit('/') {
            let (last, others) = rest.split_last()?;
            if wanted != "*" && !last.eq_ignore_ascii_case(wanted) {
                return None;
            }
            rest = others;
        }
        Some(rest)
    }

    /// The model in `/model/{id}/action` or `/models/{id}:action`; `action` begins with its `/` or
    /// `:`. An id can be an ARN, with slashes and colons of its own.
    pub fn model_before(&self, action: &str) -> Option<String> {
        if let Some(action) = action.strip_prefix('/') {
            return after_models(self.before(action)?).map(|id| id.join("/"));
        }
        let (last, others) = self.0.split_last()?;
        let (name, verb) = last.split_at_checked(last.len().checked_sub(action.len())?)?;
        if name.is_empty() || !verb.eq_ignore_ascii_case(action) {
            return None;
        }
        let segments = [others, &[name]].concat();
        Some(after_models(&segments).map_or(name.to_owned(), |id| id.join("/")))
    }

    /// Whether the last segment asks for a stream.
    pub fn streams(&self) -> bool {
        let last = self.0.last().copied().unwrap_or_default();
        let action = last.rsplit(':').next().unwrap_or_default();
        action.to_ascii_lowercase().contains("stream")
    }
}

fn after_models<'s, 'a>(segments: &'s [&'a str]) -> Option<&'s [&'a str]> {
    let is_marker = |segment: &&str| is_one_of(segment, &["model", "models"]);
    let marker = segments.split_last()?.1.iter().rposition(is_marker)?;
    Some(&segments[marker + 1..])
}

/// The name in Azure's `/deployments/{name}`, if those are the last of `segments`.
pub fn deployment<'a>(segments: &[&'a str]) -> Option<&'a str> {
    match segments {
        [.., marker, name] if is_one_of(marker, &["deployments", "engines"]) => Some(name),
        _ => None,
    }
}

/// Whether `segments` end where a provider's API begins: `/v1`, `/v1beta`, `/openai`, ...
pub fn is_api_root(segments: &[&str]) -> bool {
    let last = segments.last().copied().unwrap_or_default();
    let is_version = match last.as_bytes() {
        [b'v' | b'V', b'0'..=b'9', rest @ ..] => rest.iter().all(u8::is_ascii_alphanumeric),
        _ => false,
    };
    let in_vertex = matches!(segments, [.., "projects", _, "locations", _]);
    is_version || in_vertex || is_one_of(last, &["openai"]) || deployment(segments).is_some()
}

fn is_one_of(segment: &str, words: &[&str]) -> bool {
    words.iter().any(|word| segment.eq_ignore_ascii_case(word))
}

/// What `find` makes of a path, as it stands or as it reads once an application has pasted it into
/// an upstream URL.
pub fn read_loosely<T>(path: &str, find: impl Fn(&UrlPath) -> Option<T>) -> Option<T> {
    find(&UrlPath::parse(path)).or_else(|| {
        if !path.contains(['%', '?', '#']) {
            return None;
        }
        let pasted = path.split(['?', '#']).next().unwrap_or_default();
        let pasted = percent_encoding::percent_decode_str(pasted).decode_utf8_lossy();
        find(&UrlPath::parse(&pasted))
    })
}

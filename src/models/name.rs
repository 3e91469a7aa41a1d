//! Takes apart a model name as people write it. All text here is in lower case.

use super::hosts;

const BEDROCK_REGIONS: &[&str] = &[
    "global", "us", "us-gov", "ca", "eu", "apac", "au", "in", "jp",
];
const BEDROCK_VENDORS: &[&str] = &[
    "ai21",
    "amazon",
    "anthropic",
    "cohere",
    "deepseek",
    "google",
    "meta",
    "minimax",
    "mistral",
    "moonshot",
    "moonshotai",
    "nvidia",
    "openai",
    "qwen",
    "writer",
    "xai",
    "zai",
];
/// Endings that pick an alias or a route to the same model.
const TAGS: &[&str] = &[
    "-latest",
    "@latest",
    "@default",
    ":free",
    ":nitro",
    ":floor",
    ":exacto",
    ":online",
    ":thinking",
    ":batch",
];
/// Endings that pick a snapshot; `#` is a digit. A short date (`-0613`, `-2407`) is not among
/// them: it often marks a model with another window.
const SNAPSHOTS: &[&str] = &[
    "-20##-##-##",
    "-20######",
    "@20######",
    "-00#",
    "@00#",
    "-v#:#",
    "-#:#",
];

/// Endings that a host adds to a repository's name for a build of its own.
const HOSTS_OWN_BUILDS: &[&str] = &["-turbo", "-tput", "-fast", "-free", "-lite"];
/// Endings that are a short date, which [`SNAPSHOTS`] leaves on.
const SHORT_DATES: &[&str] = &["-##-20##", "-##-##", "-####"];

/// Claude Code's ending for a model with its long window, and that window.
const LONG_WINDOW: (&str, u64) = ("[1m]", 1_000_000);

pub struct Name<'a> {
    /// The name less a proxy's prefix and a stated window.
    pub text: &'a str,
    /// The host that a prefix or the shape of the id gives.
    pub host: Option<&'static str>,
    /// The name less that prefix, and less the path of an ARN or a Google resource.
    pub path: &'a str,
    /// The last part of the path, less a Bedrock region; for a fine-tune, its base model.
    pub id: &'a str,
    /// The window that the name itself states.
    pub window: Option<u64>,
}

impl<'a> Name<'a> {
    pub fn parse(text: &'a str) -> Self {
        let behind_proxy = hosts::PROXIES
            .iter()
            .find_map(|proxy| text.strip_prefix(proxy));
        let text = behind_proxy.unwrap_or(text);
        let (text, window) = match text.strip_suffix(LONG_WINDOW.0) {
            Some(text) => (text, Some(LONG_WINDOW.1)),
            None => (text, None),
        };
        let prefixed = text
            .split_once(['/', ':'])
            .and_then(|(prefix, rest)| Some((hosts::named(prefix)?, rest)));
        let rest = prefixed.map_or(text, |(_, rest)| rest);
        let owner = resource_owner(rest);
        let path = if owner.is_some() {
            last_part(rest)
        } else {
            rest
        };
        let id = own_id(path);
        let host = (prefixed.map(|(host, _)| host))
            .or(owner)
            .or(bedrock_model(id).map(|_| "bedrock"))
            .or(id.contains('@').then_some("vertex"))
            .or_else(|| has_ollama_tag(id).then_some("ollama"));
        Name {
            text,
            host,
            path,
            id,
            window,
        }
    }

    /// Refines the host from the name as it was `written`. Routers write `vendor/model` in lower
    /// case, so such a name with capitals is a Hugging Face repository, which anyone may serve.
    pub fn with_spelling(mut self, written: &str) -> Self {
        let is_repository = self.path.matches('/').count() == 1
            && written.contains(|c: char| c.is_ascii_uppercase())
            && hosts::sole_maker(&makers_id(self.id)).is_none()
            && !HOSTS_OWN_BUILDS
                .iter()
                .any(|ending| self.id.ends_with(ending));
        if self.host.is_none() && is_repository {
            self.host = Some(hosts::OWN_SERVER);
        }
        self
    }
}

/// An id, then the same with each tag, version and date taken off in turn.
pub fn shortenings(id: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(id), |id| shorten(id)).take(4)
}

/// An id without its vendor, and with the spelling that the maker gives it.
pub fn makers_id(id: &str) -> String {
    let id = own_id(id);
    let id = match bedrock_model(id) {
        Some(model) if id.starts_with("deepseek.") => return format!("deepseek-{model}"),
        Some(model) => model,
        None => id,
    };
    let resold = ["databricks-", "system.ai.", "openai-"];
    let id = resold
        .iter()
        .find_map(|start| id.strip_prefix(start))
        .unwrap_or(id);
    if id.starts_with("claude-") {
        id.replace('.', "-")
    } else {
        id.replace("gpt-35-", "gpt-3.5-")
    }
}

/// The id from which a model's framing is inferred.
pub fn basis(id: &str) -> String {
    let id = makers_id(id);
    shortenings(&id).last().unwrap_or(&id).replace(':', "-")
}

/// A basis without a short date: `gpt-4` for `gpt-4-0613`.
pub fn undated(basis: &str) -> &str {
    let mut shorter = SHORT_DATES
        .iter()
        .filter_map(|date| strip_ending(basis, date));
    let basis = shorter.next().unwrap_or(basis);
    // `claude-sonnet-4-0` is Anthropic's alias for `claude-sonnet-4`.
    let alias_of = basis.strip_suffix("-0");
    alias_of
        .filter(|_| basis.starts_with("claude-"))
        .unwrap_or(basis)
}

fn resource_owner(path: &str) -> Option<&'static str> {
    match path.split_once(['/', ':'])?.0 {
        "arn" => Some("bedrock"),
        "projects" | "publishers" => Some("vertex"),
        "models" | "tunedmodels" => Some("gemini"),
        "accounts" => Some("fireworks"),
        _ => None,
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, last)| last)
}

fn own_id(path: &str) -> &str {
    let id = last_part(path);
    if let Some(tuned) = id.strip_prefix("ft:") {
        return tuned.split_once(':').map_or(tuned, |(base, _)| base);
    }
    match id.split_once('.') {
        Some((region, rest)) if BEDROCK_REGIONS.contains(&region) => rest,
        _ => id.split_once(".ft-").map_or(id, |(base, _)| base),
    }
}

/// The model in a Bedrock id, `vendor.model`.
fn bedrock_model(id: &str) -> Option<&str> {
    let (vendor, model) = id.split_once('.')?;
    BEDROCK_VENDORS.contains(&vendor).then_some(model)
}

/// Whether an id is `model:size` or `model:latest`, as Ollama alone writes it.
fn has_ollama_tag(id: &str) -> bool {
    id.contains(':') && shortenings(id).all(|id| id.contains(':'))
}

fn shorten(id: &str) -> Option<&str> {
    let mut endings = TAGS.iter().chain(SNAPSHOTS);
    endings
        .find_map(|ending| strip_ending(id, ending))
        .or_else(|| {
            // `-v2` is a revision of `claude-3-5-sonnet`, but a model in `claude-v2` or `deepseek-v2`.
            strip_ending(id, "-v#").filter(|rest| rest.contains("claude-"))
        })
}

fn strip_ending<'a>(id: &'a str, pattern: &str) -> Option<&'a str> {
    let (rest, ending) = id.split_at_checked(id.len().checked_sub(pattern.len())?)?;
    let fits = |(byte, wanted): (u8, u8)| match wanted {
        b'#' => byte.is_ascii_digit(),
        _ => byte == wanted,
    };
    ending
        .bytes()
        .zip(pattern.bytes())
        .all(fits)
        .then_some(rest)
}

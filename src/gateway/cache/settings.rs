//! The members of a request, besides its prompt, that bear on the cache.

use super::rules::Setting;
use crate::input::{Kind, Value, pick};
use crate::prefixes::{Marker, hash_of_value};

/// A setting that a request gives.
#[derive(Clone, Copy, PartialEq)]
pub struct Given {
    pub setting: Setting,
    pub path: &'static str,
    pub hash: u64,
}

#[derive(Clone, Default)]
pub struct Settings {
    /// In the order of their paths, so that the order of the request's keys does not matter.
    pub given: Vec<Given>,
    /// A top-level `cache_control`, which marks the last block.
    pub last_block: Option<Marker>,
    /// The lifetime that `prompt_cache_options` asks for.
    pub ttl: Option<Marker>,
    /// The lifetime that `prompt_cache_retention` asks for.
    pub retention: Option<Marker>,
    /// The provider is asked to cache only at markers.
    pub only_markers: bool,
}

impl Settings {
    pub fn of(body: Value) -> Self {
        let mut settings = Settings::default();
        settings.read(body);
        settings.given.sort_by_key(|given| given.path);
        settings
    }

    fn read(&mut self, body: Value) {
        if body.kind() != Kind::Object {
            return;
        }
        for member in body.members() {
            match member.keyword() {
                b"cache_control" => self.last_block = Some(Marker::of(member)),
                b"prompt_cache_retention" => {
                    self.retention = Some(match member.word() {
                        b"24h" => Marker::Long,
                        _ => Marker::Short,
                    });
                }
                b"prompt_cache_options" => {
                    self.ttl = Some(Marker::of(member));
                    self.only_markers = member.get(b"mode").tag() == b"explicit";
                }
                key @ (b"text"
                | b"toolConfig"
                | b"tool_config"
                | b"config"
                | b"additionalModelRequestFields") => {
                    for inner in member.members() {
                        self.note(inner, nested(key, inner.keyword()));
                    }
                }
                // An SDK merges `extra_body` into the body, but not one that is nested in another.
                b"extra_body" if body.position() == 0 => self.read(member),
                key => self.note(member, top_level(key)),
            }
        }
    }

    fn note(&mut self, value: Value, found: Option<(&'static str, Setting)>) {
        if let Some((path, setting)) = found.filter(|&(_, setting)| !is_default(setting, value)) {
            // A raw body can repeat a key any number of times.
            self.given.retain(|given| given.path != path);
            let hash = hash_of_value(path, value);
            self.given.push(Given {
                setting,
                path,
                hash,
            });
        }
    }

    /// The path of a setting that differs between two requests.
    pub fn difference(&self, other: &Settings) -> Option<&'static str> {
        let only_in = |one: &Settings, other: &Settings| {
            let given = one.given.iter().find(|given| !other.given.contains(given));
            given.map(|given| given.path)
        };
        only_in(self, other).or_else(|| only_in(other, self))
    }
}

fn top_level(key: &[u8]) -> Option<(&'static str, Setting)> {
    Some(match key {
        b"tool_choice" => ("tool_choice", Setting::ToolChoice),
        b"parallel_tool_calls" => ("parallel_tool_calls", Setting::ToolChoice),
        b"thinking" => ("thinking", Setting::Reasoning),
        b"reasoning" => ("reasoning", Setting::Reasoning),
        b"reasoning_effort" => ("reasoning_effort", Setting::Reasoning),
        b"output_config" => ("output_config", Setting::Reasoning),
        b"outputConfig" => ("outputConfig", Setting::Format),
        b"output_format" => ("output_format", Setting::Format),
        b"response_format" => ("response_format", Setting::Format),
        b"text_format" => ("text_format", Setting::Format),
        b"verbosity" => ("verbosity", Setting::Verbosity),
        b"speed" => ("speed", Setting::Speed),
        b"service_tier" => ("service_tier", Setting::Tier),
        b"prompt_cache_key" => ("prompt_cache_key", Setting::CacheKey),
        b"cachedContent" => ("cachedContent", Setting::StoredContent),
        b"cached_content" => ("cached_content", Setting::StoredContent),
        _ => return None,
    })
}

fn nested(outer: &[u8], key: &[u8]) -> Option<(&'static str, Setting)> {
    const BEDROCK: &[u8] = b"additionalModelRequestFields";
    Some(match (outer, key) {
        (b"text", b"format") => ("text.format", Setting::Format),
        (b"text", b"verbosity") => ("text.verbosity", Setting::Verbosity),
        (b"toolConfig", b"toolChoice") => ("toolConfig.toolChoice", Setting::ToolChoice),
        (b"toolConfig", b"functionCallingConfig") => ("toolConfig", Setting::ToolChoice),
        (b"tool_config", b"function_calling_config") => ("tool_config", Setting::ToolChoice),
        (b"config", b"tool_config") => ("config.tool_config", Setting::ToolChoice),
        (b"config", b"toolConfig") => ("config.toolConfig", Setting::ToolChoice),
        (b"config", b"cached_content") => ("config.cached_content", Setting::StoredContent),
        (b"config", b"cachedContent") => ("config.cachedContent", Setting::StoredContent),
        (BEDROCK, b"thinking") => ("additionalModelRequestFields.thinking", Setting::Reasoning),
        (BEDROCK, b"output_config") => (
            "additionalModelRequestFields.output_config",
            Setting::Reasoning,
        ),
        _ => return None,
    })
}

/// Whether the value asks for what the provider does when it is left out.
fn is_default(setting: Setting, value: Value) -> bool {
    let [kind, converse_auto, other] = pick!(value, b"type", b"auto", _);
    let word = match value.kind() {
        Kind::Object if !other.is_set() => kind.tag(),
        _ => value.word(),
    };
    match setting {
        Setting::ToolChoice => {
            word == b"auto" || converse_auto.is_set() || value.kind() == Kind::True
        }
        Setting::Reasoning => word == b"disabled",
        Setting::Format => word == b"text",
        Setting::Speed | Setting::Tier => matches!(word, b"auto" | b"default" | b"standard"),
        Setting::Verbosity => word == b"medium",
        Setting::CacheKey | Setting::StoredContent => false,
    }
}

//! What a guard must know to write an output cap into a request: where it goes, and how low it may
//! be.

use crate::input::{Kind, Value, pick};
use crate::shapes::{Api, Output};

/// Where the cap goes in a request that sets none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CapPlace {
    /// The top-level member that holds the settings, if they are not in the body itself.
    pub settings: Option<&'static str>,
    /// Whether the request has that member already.
    pub has_settings: bool,
    pub key: &'static str,
}

impl CapPlace {
    /// `None` if no cap can safely be added. `host` is who serves the model, and `is_text` says
    /// that the request came as JSON text, and so is no SDK's arguments.
    pub fn of(api: Api, body: Value, host: Option<&str>, is_text: bool) -> Option<Self> {
        if body.kind() != Kind::Object {
            return None;
        }
        let has = |key: &str| body.get(key.as_bytes()).is_set();
        let (settings, key) = match api.name() {
            // OpenAI's reasoning models refuse `max_tokens`, while many other hosts know only that.
            "openai-chat" if has("max_completion_tokens") => (None, "max_completion_tokens"),
            // OpenAI refuses `max_completion_tokens` beside a predicted output.
            "openai-chat" if has("prediction") => (None, "max_tokens"),
            "openai-chat" if matches!(host, Some("openai" | "azure")) && !has("max_tokens") => {
                (None, "max_completion_tokens")
            }
            "openai-chat" | "anthropic-messages" => (None, "max_tokens"),
            "openai-responses" => (None, "max_output_tokens"),
            "gemini" if has("generationConfig") => (Some("generationConfig"), "maxOutputTokens"),
            "gemini" if has("generation_config") => {
                (Some("generation_config"), "max_output_tokens")
            }
            // The SDK's arguments name the model, where a REST call has it in the path.
            "gemini" if has("config") || (has("model") && !is_text) => {
                (Some("config"), "max_output_tokens")
            }
            "gemini" => (Some("generationConfig"), "maxOutputTokens"),
            "gemini-interactions" => (Some("generation_config"), "max_output_tokens"),
            "bedrock-converse" => (Some("inferenceConfig"), "maxTokens"),
            "ollama-chat" => (Some("options"), "num_predict"),
            // Legacy completions get no cap. Each provider has its own name for one, and a low
            // default that a written cap would raise.
            _ => return None,
        };
        let found = settings.and_then(|name| body.get(name.as_bytes()).each().last());
        if found.is_some_and(|settings| settings.kind() != Kind::Object) {
            return None;
        }
        Some(CapPlace {
            settings,
            has_settings: found.is_some(),
            key,
        })
    }
}

/// Whether a request's cap is one that its server is sure to obey. A server may ignore another
/// API's name for the cap, and may take zero for "not set".
pub fn is_binding(api: Api, body: Value, cap: u64) -> bool {
    let has = |holder: Value, keys: &[&str]| {
        let values = keys
            .iter()
            .flat_map(|key| holder.get(key.as_bytes()).each());
        values.filter_map(Output::tokens_in).any(|cap| cap > 0)
    };
    let in_body = |keys| {
        has(body, keys)
            || body
                .get(b"extra_body")
                .each()
                .any(|merged| has(merged, keys))
    };
    match api.name() {
        "openai-chat" => in_body(&["max_tokens", "max_completion_tokens"]),
        "openai-responses" => in_body(&["max_output_tokens"]),
        "ollama-chat" => body
            .get(b"options")
            .each()
            .any(|it| has(it, &["num_predict"])),
        "gemini" | "gemini-interactions" => cap > 0,
        _ => true,
    }
}

/// The largest thinking budget that a request sets, or 0. Thinking counts against the cap, so a cap
/// that is not above it is refused or leaves no room for an answer.
pub fn thinking_budget(settings: Value) -> u64 {
    let [budgets, reasoning, nested] = pick!(
        settings,
        // Anthropic, DashScope and Gemini, vLLM, Cohere
        b"budget_tokens"
            | b"thinking_budget"
            | b"thinkingBudget"
            | b"thinking_token_budget"
            | b"token_budget",
        b"reasoning",
        b"thinking"
            | b"thinkingConfig"
            | b"thinking_config"
            | b"generationConfig"
            | b"generation_config"
            | b"config"
            | b"additionalModelRequestFields"
            | b"chat_template_kwargs"
            | b"extra_body"
            | b"google",
    );
    let of_openrouter = reasoning.each().flat_map(|it| it.get(b"max_tokens").each());
    let own = budgets.each().chain(of_openrouter);
    own.filter_map(Output::tokens_in)
        .chain(nested.each().map(thinking_budget))
        .max()
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::Json;

    #[test]
    fn a_thinking_budget_is_found_in_each_providers_place() {
        for (body, budget) in [
            (r#"{"thinking": {"budget_tokens": 2000}}"#, 2000),
            (r#"{"thinking_budget": 4096}"#, 4096),
            (r#"{"extra_body": {"thinking_budget": "4096"}}"#, 4096),
            (r#"{"reasoning": {"max_tokens": 3000}}"#, 3000),
            (r#"{"thinking": {"token_budget": 500}}"#, 500),
            (
                r#"{"config": {"thinking_config": {"thinking_budget": 128}}}"#,
                128,
            ),
            (
                r#"{"generationConfig": {"thinkingConfig": {"thinkingBudget": -1}}}"#,
                0,
            ),
            (
                r#"{"max_tokens": 9, "metadata": {"thinking_budget": 7}}"#,
                0,
            ),
        ] {
            let json = Json::parse(body.as_bytes()).unwrap();
            assert_eq!(thinking_budget(json.tree().root()), budget, "{body}");
        }
    }
}

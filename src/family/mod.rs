//! What a family of models adds around a request's own text.

mod tally;

pub use tally::Framed;

use crate::api::Api;
use crate::media;
use crate::text::exact::Vocabulary;
use crate::text::fast::Table;

#[derive(Clone, Copy)]
pub struct Profile {
    pub family: &'static str,
    pub table: Table,
    pub vocabulary: Option<Vocabulary>,
    pub media: media::Rules,
    /// The API of a list of messages that Chat and Messages would both take.
    pub usual_api: Api,
    /// The model searches the web of its own accord.
    searches: bool,
    per_request: u64,
    per_message: u64,
    per_tool_list: u64,
}

impl Profile {
    /// For a model's host and basis; see [`crate::models::Model`].
    pub fn of(host: Option<&str>, id: &str) -> Self {
        let has = |words: &[&str]| words.iter().any(|word| id.contains(word));
        let old_gpt = id == "gpt-4" || has(&["gpt-3", "gpt-4-"]);
        let new_gpt =
            has(&["gpt-"]) || ["o1", "o3", "o4"].iter().any(|start| id.starts_with(start));
        let (family, table, vocabulary) = match () {
            () if old_gpt => ("cl100k", Table::Cl100k, Some(Vocabulary::Cl100k)),
            () if new_gpt => ("o200k", Table::O200k, Some(Vocabulary::O200k)),
            () if has(&["claude"]) => ("claude", Table::ClaudeOld, None),
            () if has(&["gemini", "gemma"]) => ("gemini", Table::Gemini, None),
            () if has(&["qwen"]) => ("qwen", Table::Qwen, None),
            () if has(&["deepseek"]) => ("deepseek", Table::DeepSeek, None),
            () if has(&["stral"]) => ("mistral", Table::Mistral, None),
            () if has(&["llama"]) => ("llama", Table::Llama, None),
            () => ("generic", Table::Generic, None),
        };
        let (usual_api, per_request, per_message, per_tool_list) = match family {
            "claude" => (Api::Messages, 4, 3, 496),
            "gemini" => (Api::Chat, 0, 1, 0),
            _ => (Api::Chat, 3, 4, 10),
        };
        let searches = host == Some("perplexity") || has(&["sonar", "compound", "-search"]);
        let media = media::Rules::of(host, id);
        Profile {
            family,
            table,
            vocabulary,
            media,
            usual_api,
            searches,
            per_request,
            per_message,
            per_tool_list,
        }
    }
}

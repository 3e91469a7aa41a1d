//! The paid routes whose requests no reader can count: media, batches, sessions and hosted agents.

use super::body::Fields;
use super::path::{self, UrlPath};
use super::routes::Billing::{self, Doubtful, Reply, Unseen};
use crate::shapes::Dialect::{self, Anthropic, Aws, Google, Ollama, OpenAi};

/// Paths that are billed alike.
pub struct Listed {
    pub billing: Billing,
    pub dialect: Dialect,
    /// How the paths end. `*` stands for one segment.
    tails: &'static [&'static str],
    /// For paths that an application may have for itself: the fields that show a provider's request.
    signs: &'static [&'static str],
}

const fn paths(billing: Billing, dialect: Dialect, tails: &'static [&'static str]) -> Listed {
    Listed {
        billing,
        dialect,
        tails,
        signs: &[],
    }
}

impl Listed {
    const fn shown_by(self, signs: &'static [&'static str]) -> Self {
        Listed { signs, ..self }
    }
}

/// Mistral's conversations run a model. OpenAI's, at the same path, only store items, for nothing.
const CONVERSATIONS: &[&str] = &[
    "conversations",
    "conversations/*",
    "conversations/*/restart",
];
/// Perplexity serves this at its top level.
const SEARCH: &[&str] = &["search"];

#[rustfmt::skip]
const LISTED: &[Listed] = &[
    paths(Reply, OpenAi, &[
        "images/generations", "images/edits", "audio/transcriptions", "rerank", "ocr",
        "contextualizedembeddings", "multimodalembeddings", "chat/classifications", "systemone",
    ]),
    paths(Reply, OpenAi, CONVERSATIONS).shown_by(&["inputs", "tool_confirmations", "from_entry_id"]),
    paths(Reply, OpenAi, &["decisions", "classifications"]).shown_by(&["model"]),
    // Cohere
    paths(Reply, OpenAi, &["v1/chat", "v1/generate", "v1/classify", "v1/summarize", "v2/parse"])
        .shown_by(&["model", "preamble", "connectors", "prompt_truncation", "num_generations"]),

    paths(Unseen, Anthropic, &["messages/batches", "deployments/*/run"]),
    paths(Unseen, Anthropic, &["sessions", "deployments"]).shown_by(&["agent", "environment_id", "gpu_type"]),
    paths(Unseen, Anthropic, &["sessions/*/events"]).shown_by(&["events"]),
    // The replies of Anthropic's old `complete` have no usage.
    paths(Unseen, Anthropic, &["complete", "dreams"]).shown_by(&["model"]),
    paths(Unseen, OpenAi, &[
        "evals/*/runs", "fine_tuning/jobs", "fine_tuning/jobs/*/resume", "fine_tuning/alpha/graders/run",
        "realtime/calls", "realtime/calls/*/accept", "realtime/client_secrets", "realtime/sessions",
        "realtime/transcription_sessions", "realtime/translations", "realtime/translations/client_secrets",
        "live/sessions", "live/sessions/*/accept", "live/sessions/*/fork", "chatkit/sessions",
        "threads/runs", "threads/*/runs", "threads/*/runs/*/submit_tool_outputs",
        "agents/sessions", "agents/sessions/*/events", "agents/automations",
        "agents/automations/*/invocations", "agents/automations/*/resume", "vector_stores/*/search",
        "images/variations", "audio/speech", "audio/translations", "audio/voices",
        "videos/edits", "videos/extensions", "videos/generations", "videos/*/remix", "video/generations/jobs",
        // Mistral
        "batch/jobs", "audio/sessions", "client/sessions", "azure/ocr", "workflows/*/execute",
        "workflows/registrations/*/execute", "workflows/schedules", "workflows/schedules/*/trigger",
        "libraries/*/documents", "libraries/*/documents/*/reprocess",
        // Cohere, Perplexity and Together
        "embed-jobs", "finetuning/finetuned-models", "browser/sessions", "fine-tunes", "queue/submit",
        "compute/clusters", "rl/model-resources", "rl/training-sessions", "rl/training-sessions/*/operations/*",
    ]),
    paths(Unseen, OpenAi, &["batches"])
        .shown_by(&["input_file_id", "input_dataset_id", "endpoint", "requests", "model"]),
    paths(Unseen, OpenAi, &["videos", "realtime"]).shown_by(&["prompt", "model", "sdp"]),
    paths(Unseen, OpenAi, &["containers"]).shown_by(&["expires_after", "memory_limit", "file_ids"]),
    paths(Unseen, OpenAi, &["evaluation"]).shown_by(&["parameters"]),
    paths(Unseen, OpenAi, &["projects/*/endpoints/*/deployments"]),
    // Perplexity
    paths(Unseen, OpenAi, SEARCH).shown_by(&[
        "max_tokens_per_page", "search_domain_filter", "search_recency_filter", "search_mode",
        "search_language_filter", "search_after_date_filter", "search_before_date_filter",
    ]),
    paths(Unseen, Ollama, &["api/web_search", "api/web_fetch"]).shown_by(&["max_results"]),
    paths(Unseen, Google, &[
        "cachedContents", "batchPredictionJobs", "tuningJobs", "tunedModels", "auth_tokens",
        "triggers/*/executions", "interactions/*/auth_tokens",
    ]),
    paths(Unseen, Google, &["triggers"]).shown_by(&["interaction", "agent", "agent_id", "model"]),
    paths(Unseen, Aws, &[
        "async-invoke", "model-invocation-job", "retrieveAndGenerate", "retrieveAndGenerateStream",
        "agenticRetrieveStream", "generateQuery", "optimize-prompt",
        "agents/*/agentAliases/*/sessions/*/text", "flows/*/aliases/*", "flows/*/aliases/*/executions",
        "guardrail/*/version/*/apply", "guardrail-checks/invoke", "knowledgebases/*/retrieve",
    ]),
];

/// Actions that follow a model's name, and whose replies have no usage.
const UNSEEN_ACTIONS: &[(&str, Dialect)] = &[
    (":predict", Google),
    (":serverStreamingPredict", Google),
    (":streamQuery", Google),
    (":predictLongRunning", Google),
    (":batchGenerateContent", Google),
    (":asyncBatchEmbedContent", Google),
    (":importFile", Google),
    (":uploadToFileSearchStore", Google),
    ("/invoke-with-bidirectional-stream", Aws),
];

/// Words in the names of models that are billed by the picture, and so report no usage.
const BILLED_BY_PICTURE: &[&str] = &["dall-e", "flux", "imagen", "stable-diffusion", "sdxl"];
/// Forms of a transcript that have no place for the usage.
const BARE_TRANSCRIPTS: &[&str] = &["text", "srt", "vtt"];

/// The row for a path, and the segments before the part that matched.
pub fn listed<'p, 'a>(path: &'p UrlPath<'a>) -> Option<(&'static Listed, &'p [&'a str])> {
    LISTED.iter().find_map(|listed| {
        let root = listed.tails.iter().find_map(|tail| {
            // Bedrock's paths have no `/v1` before them, and are too unusual to be an application's.
            let anywhere = listed.dialect == Aws || has_own_root(tail);
            let root = path.before(tail)?;
            (anywhere || root.is_empty() || path::is_api_root(root)).then_some(root)
        })?;
        Some((listed, root))
    })
}

fn has_own_root(tail: &str) -> bool {
    ["v1/", "v2/", "api/", "azure/"]
        .iter()
        .any(|root| tail.starts_with(root))
}

impl Listed {
    pub fn depends_on_body(&self) -> bool {
        self.billing == Reply || !self.signs.is_empty()
    }

    /// How a request with these fields is billed; `None` if it is free.
    pub fn billing_of(
        &self,
        fields: &Fields,
        root: &[&str],
        model: Option<&str>,
    ) -> Option<Billing> {
        let shown = self.signs.is_empty() || self.signs.iter().any(|sign| fields.has(sign));
        let at_top = root.is_empty() && self.tails != SEARCH && !has_own_root(self.tails[0]);
        if !shown && (at_top || self.tails == CONVERSATIONS) {
            return None;
        }
        // Providers serve at `/v1/sessions`. An application more often has `/api/v1/sessions`.
        let as_a_provider_does = root.len() == 1 && path::is_api_root(root) && fields.is_empty();
        if !(shown || as_a_provider_does) {
            return Some(Doubtful);
        }
        let model = model.map(str::to_ascii_lowercase);
        let reports_usage = model.is_some_and(|model| {
            let format = fields.text("response_format").unwrap_or_default();
            let is_bare = fields.has("file") && BARE_TRANSCRIPTS.contains(&format.as_str());
            !is_bare && !BILLED_BY_PICTURE.iter().any(|word| model.contains(word))
        });
        // A conversation that goes on has its model from the request that began it.
        let continues = self.tails == CONVERSATIONS;
        Some(match self.billing {
            Reply if reports_usage || continues => Reply,
            _ => Unseen,
        })
    }
}

/// The model before an action whose cost cannot be seen.
pub fn unseen_action(path: &UrlPath) -> Option<(String, Dialect)> {
    let mut actions = UNSEEN_ACTIONS.iter();
    actions.find_map(|&(action, dialect)| Some((path.model_before(action)?, dialect)))
}

/// How the responses on a WebSocket are billed. `names_model` says that the URL's query has a model.
pub fn socket(path: &UrlPath, names_model: bool) -> Option<(Billing, Dialect)> {
    let served_at = |tail: &&str| {
        let root = path.before(tail);
        root.is_some_and(|root| names_model || path::is_api_root(root))
    };
    let has_action = |action: &&str| path.model_before(action).is_some();
    let live = [".BidiGenerateContent", ".BidiGenerateContentConstrained"];
    let unseen = [
        "realtime/translations",
        "audio/transcriptions/realtime",
        "audio/speech/websocket",
        "live",
        "live/sessions",
        "live/sessions/*/*",
    ];
    if ["realtime", "responses"].iter().any(served_at) {
        Some((Reply, OpenAi))
    } else if live.iter().any(has_action) || path.before("BidiGenerateContent").is_some() {
        Some((Reply, Google))
    } else if has_action(&".BidiGenerateMusic") {
        Some((Unseen, Google))
    } else {
        unseen.iter().any(served_at).then_some((Unseen, OpenAi))
    }
}

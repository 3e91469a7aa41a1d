//! What a provider demands of a request beyond its tokens, each fact with its source.

use crate::models::pattern::{ALL, Pattern, named};

/// These refuse a thinking block once anything before it has changed: "The block is bound to a
/// different conversation". From Anthropic's guide to preserved thinking, and the Anthropic profile
/// of pydantic-ai 2.85. The 5.5 models and Fable 5.1 refuse only for newer accounts, which a request
/// does not show. A name with no version counts as the newest.
pub const BINDS_THINKING: &[Pattern] = &[
    named(&["claude"]).since(5, 2),
    named(&["fable"]).since(5, 1),
];

/// These take an earlier reply without the reasoning that led to it. Anthropic's guide to thinking
/// lets earlier blocks be left out, and the others' chat templates write reasoning only where a
/// message has it. DeepSeek, Kimi and OpenAI can refuse such a reply, so no other model is
/// assumed to take it.
pub const OLD_REASONING_IS_OPTIONAL: &[Pattern] = &[named(&["claude", "qwen", "glm", "gpt-oss"])];

/// These store the items of a response unless the request has `store: false`. When an item is sent
/// back with its id, they read their own copy and ignore the content beside the id. From the notes
/// on `TextPart.id` and on rewriting a tool's arguments in pydantic-ai 2.85.
pub const READS_STORED_ITEMS: Pattern = ALL.on(&["openai", "azure"]);

const MB: u64 = 1_000_000;

/// The largest body, in bytes. The first row that matches holds.
pub const MOST_BYTES: &[(Pattern, u64)] = &[
    // Anthropic's API overview, "Request size limits".
    (named(&["claude"]).on(&["bedrock"]), 20 * MB),
    (named(&["claude"]).on(&["vertex"]), 30 * MB),
    (named(&["claude"]), 32 * MB),
    // OpenAI's guide to images and vision, "Image input requirements".
    (ALL.on(&["openai"]), 512 * MB),
];

/// The most images in one request. The first row that matches holds.
pub const MOST_IMAGES: &[(Pattern, u64)] = &[
    // Anthropic's guide to vision, "General limits".
    (named(&["claude"]), 600),
    // OpenAI's guide to images and vision, "Image input requirements".
    (ALL.on(&["openai"]), 1_500),
    // Google's guide to image understanding, "File limit".
    (named(&["gemini"]), 3_600),
];

/// The same guide of Anthropic's gives a lower limit "for models with a 200k-token context window".
pub const SMALL_CLAUDE_WINDOW: u64 = 200_000;
pub const MOST_IMAGES_IN_SMALL_CLAUDE: u64 = 100;

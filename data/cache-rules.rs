//! How each provider caches prompts, with the source of each rule.

use crate::gateway::cache::rules::{Hits, Level, Rules, Setting};
use crate::models::pattern::{Pattern, named};
use crate::prefixes::Marker;

const MINUTE: u32 = 60;
const HOUR: u32 = 60 * MINUTE;

/// The first row that matches a model gives its rules. A model in no row has [`UNKNOWN`].
pub const RULES: &[(Pattern, Rules)] = &[
    // The least sizes are from Anthropic's guide to prompt caching, and agree with
    // `prompt_cache_min_tokens` in LiteLLM's table of models.
    (named(&["claude"]).before(3, 0), UNKNOWN),
    (named(&["mythos", "fable"]), claude(512)),
    (named(&["haiku"]).before(4, 5), claude(2048)),
    (named(&["haiku"]).before(5, 0), claude(4096)),
    (named(&["opus"]).since(4, 5).before(4, 7), claude(4096)),
    (named(&["opus"]).since(4, 7).before(4, 8), claude(2048)),
    (named(&["opus"]).since(5, 0), claude(512)),
    (named(&["claude"]).since(5, 5), claude(512)),
    (named(&["claude"]), claude(1024)),
    // Bedrock's guide to prompt caching: Nova is cached at each `cachePoint`, for 5 minutes.
    // Recorded bills show that another tool choice loses all of it.
    (
        named(&["^nova-"]),
        Rules {
            settings: &[(Setting::ToolChoice, Level::First)],
            ..claude(1000)
        },
    ),
    // Open weights: each host caches in its own way, or not at all.
    (named(&["gpt-oss"]), UNKNOWN),
    (named(&["^gpt-"]).since(5, 6), OPENAI),
    // OpenAI's guide to prompt caching: gpt-5.5 has only extended retention, and caches at every
    // 2,048th token.
    (
        named(&["^gpt-"]).since(5, 5),
        Rules {
            step: 2048,
            lifetime: EXTENDED_OPENAI.long_lifetime,
            ..EXTENDED_OPENAI
        },
    ),
    // The same guide lists the models with extended retention, and these are not among them. It is
    // the default at OpenAI, except under Zero Data Retention. Azure's guide says that it is not
    // the default there.
    (
        named(&[
            "^gpt-#-mini",
            "^gpt-#.#-mini",
            "^gpt-#-nano",
            "^gpt-#.#-nano",
            "^gpt-#-pro",
            "^gpt-#.#-pro",
            "^gpt-#-chat",
        ])
        .since(4, 1),
        OLDER_OPENAI,
    ),
    (
        named(&["^gpt-"]).since(4, 1).on(&["", "openai"]),
        EXTENDED_OPENAI,
    ),
    // OpenAI's guide to prompt caching: "gpt-4o and newer".
    (named(&["^gpt-"]).since(4, 1), OLDER_OPENAI),
    (named(&["gpt-4o", "^o#", "^codex-"]), OLDER_OPENAI),
    // Google's guide to context caching: implicit caching begins with 2.5.
    (named(&["^gemini-"]).since(3, 1), gemini(4096)),
    (named(&["^gemini-"]).since(2, 5), gemini(2048)),
    // Bedrock's guide does not list DeepSeek's models among those that it caches, a local server
    // has rules of its own, and a distilled model is another maker's.
    (
        named(&["deepseek"]).on(&["bedrock", "ollama", "lm-studio", "vllm"]),
        UNKNOWN,
    ),
    (named(&["distill"]), UNKNOWN),
    (named(&["deepseek"]), DEEPSEEK),
];

/// For any other model, only what its bills show is believed.
pub const UNKNOWN: Rules = Rules {
    hits: Hits::AsBilled,
    least: 0,
    step: 1,
    bills_writes: false,
    rereads_turns: false,
    lifetime: 10 * MINUTE,
    long_lifetime: HOUR,
    default_marker: Marker::Short,
    longest_lifetime: HOUR,
    settings: &[],
};

/// Anthropic's guide to prompt caching. Bedrock's and Vertex's guides give the same rules.
/// Recorded runs hit from further back than 20 blocks when those are parallel calls or results.
/// They also read a turn from the cache after its thinking has been dropped.
const fn claude(least: u32) -> Rules {
    Rules {
        hits: Hits::AtMarkers { lookback: 20 },
        least,
        step: 1,
        bills_writes: true,
        rereads_turns: false,
        lifetime: 5 * MINUTE,
        long_lifetime: HOUR,
        settings: &[
            (Setting::Speed, Level::AfterTools),
            (Setting::Format, Level::AfterSystem),
            (Setting::ToolChoice, Level::AfterSystem),
            (Setting::Reasoning, Level::AfterSystem),
        ],
        ..UNKNOWN
    }
}

/// The `openai` package, on `prompt_cache_options`. The settings are the reasons for a miss that
/// its `prompt_cache_diagnostics` can give.
const OPENAI: Rules = Rules {
    hits: Hits::AtEnds,
    least: 1024,
    step: 1,
    bills_writes: true,
    rereads_turns: true,
    lifetime: 30 * MINUTE,
    long_lifetime: 12 * HOUR,
    default_marker: Marker::Short,
    longest_lifetime: 24 * HOUR,
    settings: &[
        (Setting::CacheKey, Level::First),
        (Setting::Tier, Level::First),
        (Setting::Reasoning, Level::First),
        (Setting::Verbosity, Level::First),
        (Setting::Format, Level::AfterTools),
    ],
};

/// OpenAI's guide to prompt caching: an entry lasts 5 to 10 idle minutes, and reads are reported in
/// steps of 128. With extended retention (`prompt_cache_retention: "24h"`) it typically lasts 30
/// minutes, and 24 hours is only the most.
const OLDER_OPENAI: Rules = Rules {
    hits: Hits::AtAnyPrefix,
    step: 128,
    bills_writes: false,
    lifetime: 10 * MINUTE,
    long_lifetime: 30 * MINUTE,
    ..OPENAI
};

const EXTENDED_OPENAI: Rules = Rules {
    default_marker: Marker::Long,
    ..OLDER_OPENAI
};

/// Google's guide to context caching, which promises no hit and states no lifetime. OpenAI's
/// lifetime stands in for it until a bill shows a later hit.
const fn gemini(least: u32) -> Rules {
    Rules {
        hits: Hits::AtAnyPrefix,
        least,
        settings: &[(Setting::StoredContent, Level::First)],
        ..UNKNOWN
    }
}

/// DeepSeek's guide to context caching: a hit needs a whole earlier input, and an entry lasts "a
/// few hours to a few days". Recorded bills read in steps of 128.
const DEEPSEEK: Rules = Rules {
    hits: Hits::AtEnds,
    least: 128,
    step: 128,
    rereads_turns: true,
    lifetime: 3 * HOUR,
    long_lifetime: 3 * HOUR,
    longest_lifetime: 3 * HOUR,
    ..UNKNOWN
};

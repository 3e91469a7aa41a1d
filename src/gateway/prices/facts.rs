//! What `genai-prices` leaves out of providers' prices.

/// A service tier's rates as a percentage of the standard ones, for a model whose own row lacks the
/// tier. The host is looked up first, and then the model's maker.
///
/// Each is the ratio that most of that host's rows have in genai-prices 0.4.1 (MIT) or, for Azure,
/// Bedrock and Vertex AI, in the price table of LiteLLM 1.114.2 (MIT). `fast_mode` is Anthropic's
/// `speed: "fast"`.
pub const TIER_PERCENT: &[(&str, &[(&str, u32)])] = &[
    // Anthropic's guide to service tiers: the priority tier is capacity that is bought ahead under
    // a contract. A call draws it down in the ratios of the standard prices, and has no list price.
    ("anthropic", &[("batch", 50), ("priority", 100), ("fast_mode", 200)]),
    ("azure", &[("batch", 50), ("flex", 50), ("priority", 200)]),
    ("bedrock", &[("batch", 50), ("flex", 50), ("priority", 175), ("ultrafast", 600)]),
    ("fireworks", &[("priority", 125)]),
    ("gemini", &[("batch", 50), ("flex", 50), ("priority", 180)]),
    ("groq", &[("batch", 50)]),
    ("mistral", &[("batch", 50)]),
    ("openai", &[("batch", 50), ("flex", 50), ("priority", 200), ("fast", 200), ("ultrafast", 300)]),
    ("vertex", &[("batch", 50), ("flex", 50), ("priority", 180)]),
    ("xai", &[("batch", 80)]),
];

/// The same where neither the host nor the maker is on record: no discount, and the usual premium.
pub const ASSUMED_TIER_PERCENT: &[(&str, u32)] =
    &[("priority", 200), ("fast", 200), ("ultrafast", 600), ("fast_mode", 200)];

/// Anthropic's pricing page: inference in the United States alone costs 1.1 times, on all tokens.
pub const US_ONLY_PERCENT: u32 = 110;

/// OpenAI's cache writes that last 12 hours, as a percentage of its input rate, by its guide to
/// prompt caching.
pub const TWELVE_HOUR_WRITE_PERCENT: u32 = 250;

/// Models whose listed price stops applying at one host. Each row has the host, the start of the
/// models' ids, and the last Unix time at which it applied.
///
/// `genai-prices` has one list for Vertex AI and the Gemini API, and its
/// comments say that only the Gemini API serves these names with other models from 2026-12-01.
pub const PRICES_PARTED: &[(&str, &str, u64)] = &[
    ("vertex", "gemini-2.5-pro", 1_796_083_199),
    ("vertex", "gemini-2.5-flash", 1_796_083_199),
];

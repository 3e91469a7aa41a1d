//! Who serves models, and what people call them.

/// Each host, then the other prefixes that LiteLLM, LangChain, Pydantic AI and OpenRouter give it.
const HOSTS: &[&[&str]] = &[
    &["anthropic"],
    &["azure", "azure-ai", "azure-openai"],
    &["baseten"],
    &[
        "bedrock",
        "bedrock-converse",
        "bedrock-mantle",
        "amazon-bedrock",
        "aws",
    ],
    &["cerebras"],
    &["cohere", "cohere-chat"],
    &["crusoe"],
    &["dashscope", "alibaba"],
    &["databricks"],
    &["deepinfra"],
    &["deepseek"],
    &["fireworks", "fireworks-ai"],
    &["gemini", "google", "google-gla", "google-genai"],
    &["github-copilot"],
    &["groq"],
    &["huggingface"],
    &["lm-studio", "lmstudio"],
    &["meta"],
    &["minimax"],
    &["mistral", "mistralai"],
    &["moonshot", "moonshotai"],
    &["nebius"],
    &["novita"],
    &["ollama", "ollama-chat"],
    &["ollama-cloud"],
    &["openai", "openai-chat", "openai-responses"],
    &["openrouter"],
    &["perplexity"],
    &["sambanova"],
    &["snowflake"],
    &["together", "together-ai"],
    &["vercel", "vercel-ai-gateway"],
    &[
        "vertex",
        "vertex-ai",
        "vertex-ai-beta",
        "google-vertex",
        "google-vertexai",
    ],
    &["vllm", "hosted-vllm"],
    &["xai", "x-ai"],
    &["zai", "z-ai"],
];

/// Hosts that make models, each with how the ids of its own begin.
const MAKERS: &[(&str, &[&str])] = &[
    ("openai", &["gpt-", "chatgpt-", "codex-", "o1", "o3", "o4"]),
    ("anthropic", &["claude-"]),
    ("gemini", &["gemini-", "gemma-"]),
    ("xai", &["grok-"]),
    ("cohere", &["command-"]),
    ("dashscope", &["qwen", "qwq-"]),
    ("deepseek", &["deepseek-"]),
    ("meta", &["muse-"]),
    ("minimax", &["minimax-"]),
    (
        "mistral",
        &[
            "mistral-",
            "ministral-",
            "magistral-",
            "codestral-",
            "devstral-",
            "pixtral-",
        ],
    ),
    ("moonshot", &["kimi-", "moonshot-"]),
    ("perplexity", &["sonar"]),
    ("zai", &["glm-"]),
];

/// The host that a lower-case prefix names.
pub fn named(prefix: &str) -> Option<&'static str> {
    let prefix = prefix.replace('_', "-");
    let names = HOSTS.iter().find(|names| names.contains(&&*prefix))?;
    Some(names[0])
}

/// Whether a host is the caller's own server, which serves any model under any name and window.
pub fn self_run(host: &str) -> bool {
    matches!(host, "lm-studio" | "ollama" | "vllm")
}

/// The host that makes a model, which is the one that a bare id means.
pub fn maker(basis: &str) -> Option<&'static str> {
    let makes = |starts: &[&str]| starts.iter().any(|start| basis.starts_with(start));
    let (host, _) = MAKERS.iter().find(|(_, starts)| makes(starts))?;
    Some(host)
}

/// The maker of a model whose weights are not published. Other hosts only resell such a model, so
/// the maker's limits hold unless they list their own. Open weights are served with any window.
pub fn sole_maker(basis: &str) -> Option<&'static str> {
    let open = basis.starts_with("gpt-oss") || basis.starts_with("gemma");
    maker(basis).filter(|&host| !open && matches!(host, "openai" | "anthropic" | "gemini" | "xai"))
}

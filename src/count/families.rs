//! The families of models, and which family and generation a name stands for.
//!
//! To add a family, give it a [`Family`] and a line in `RULES`. Its tables are in `data/`: text in
//! `text/`, framing weights in `framing.rs` and media rates in `media.rs`.

use crate::count::framing::{Ciphertext, KeepsReasoning, Notation, Style, ciphertexts};
use crate::count::media::{self, rates};
use crate::count::text::Vocabulary;
use crate::count::text::fast::Table;
use crate::models::pattern::{Identity, Pattern, UNVERSIONED, Version, named};
use crate::shapes::Api;

/// Models that share a tokenizer, a way to write tools and data, and rules for media.
pub struct Family {
    pub name: &'static str,
    pub table: Table,
    pub vocabulary: Option<Vocabulary>,
    pub media: &'static media::Tables,
    pub tools: Style,
    pub output_schema: Style,
    pub data: Notation,
    /// Its servers parse a call's arguments, and write them as JSON of their own.
    pub parses_arguments: bool,
    pub ciphertext: Ciphertext,
    /// A summary of reasoning that is sent back is billed as well as the reasoning itself.
    pub reads_summaries: bool,
    /// `tool_choice: none` takes the tools out of the prompt.
    pub hides_tools: bool,
    /// Its template takes a reply's leading `<think>` element for reasoning.
    pub think_tags: bool,
    pub keeps_reasoning: KeepsReasoning,
}

/// The chat templates of open models mostly hold tools and calls as JSON.
const fn open(name: &'static str, table: Table) -> Family {
    Family {
        name,
        table,
        vocabulary: None,
        media: &rates::GENERIC,
        tools: Style::Json,
        output_schema: Style::Json,
        data: Notation::Json,
        parses_arguments: true,
        ciphertext: ciphertexts::UNKNOWN,
        reads_summaries: false,
        hides_tools: false,
        think_tags: false,
        keeps_reasoning: KeepsReasoning::Never,
    }
}

const fn tagged(family: Family) -> Family {
    Family {
        data: Notation::Tags,
        ..family
    }
}

const fn keeping_reasoning(family: Family) -> Family {
    Family {
        keeps_reasoning: KeepsReasoning::Always,
        ..family
    }
}

const O200K: Family = Family {
    vocabulary: Some(Vocabulary::O200k),
    tools: Style::TypeScript,
    output_schema: Style::Terse,
    parses_arguments: false,
    ciphertext: ciphertexts::OPENAI,
    media: &rates::OPENAI,
    ..open("o200k", Table::O200k)
};
const GPT_OSS: Family = Family {
    parses_arguments: true,
    ..O200K
};
const CL100K: Family = Family {
    name: "cl100k",
    table: Table::Cl100k,
    vocabulary: Some(Vocabulary::Cl100k),
    ..O200K
};
const CLAUDE: Family = Family {
    vocabulary: Some(Vocabulary::Claude3),
    ciphertext: ciphertexts::CLAUDE_OLD,
    media: &rates::CLAUDE,
    ..tagged(open("claude", Table::ClaudeOld))
};
const CLAUDE_4_7: Family = Family {
    table: Table::ClaudeNew,
    vocabulary: Some(Vocabulary::Claude4_7),
    ciphertext: ciphertexts::CLAUDE_NEW,
    keeps_reasoning: KeepsReasoning::Always,
    ..CLAUDE
};
const NEW_CLAUDE: Family = Family {
    vocabulary: Some(Vocabulary::Claude4_8),
    ..CLAUDE_4_7
};
const GEMINI: Family = Family {
    tools: Style::Words,
    data: Notation::Words,
    ciphertext: ciphertexts::GEMINI,
    reads_summaries: true,
    media: &rates::GEMINI,
    ..open("gemini", Table::Gemini)
};
const GEMMA: Family = Family {
    media: &rates::GEMMA,
    ..GEMINI
};
const DEEPSEEK: Family = Family {
    parses_arguments: false,
    hides_tools: true,
    think_tags: true,
    ..open("deepseek", Table::DeepSeek)
};
const DEEPSEEK_4: Family = Family {
    keeps_reasoning: KeepsReasoning::WithTools,
    ..tagged(DEEPSEEK)
};
const MISTRAL: Family = Family {
    hides_tools: true,
    media: &rates::MISTRAL,
    ..open("mistral", Table::Mistral)
};
const LLAMA: Family = Family {
    tools: Style::Compact,
    media: &rates::LLAMA,
    ..open("llama", Table::Llama)
};
const QWEN: Family = Family {
    think_tags: true,
    media: &rates::QWEN,
    ..open("qwen", Table::Qwen)
};
const QWEN_3_5: Family = tagged(Family {
    table: Table::Qwen35,
    ..QWEN
});
const KIMI: Family = Family {
    parses_arguments: false,
    tools: Style::Compact,
    ..open("kimi", Table::Kimi)
};
const KIMI_2_5: Family = Family {
    tools: Style::TypeScript,
    ..KIMI
};
// These have no table of their own, and take that of a similar tokenizer.
const GROK: Family = tagged(Family {
    media: &rates::GROK,
    ..open("grok", Table::O200k)
});
const GLM: Family = tagged(Family {
    name: "glm",
    media: &rates::GLM,
    ..QWEN
});
const NOVA: Family = Family {
    media: &rates::NOVA,
    ..open("nova", Table::Mistral)
};

/// One generation of a family.
pub struct Rule {
    models: Pattern,
    pub family: &'static Family,
    /// The name of its weights in `data/framing.rs`.
    weights: &'static str,
}

const fn rule(
    words: &'static [&'static str],
    since: Version,
    family: &'static Family,
    weights: &'static str,
) -> Rule {
    Rule {
        models: named(words).since(since.0, since.1),
        family,
        weights,
    }
}

const ANY: Version = (0, 0);
const MISTRALS: &[&str] = &["stral", "mixtral", "pixtral", "voxtral"];
/// Those whose template is version 7 or older.
#[rustfmt::skip]
const OLD_MISTRALS: &[&str] = &[
    "mixtral", "pixtral", "voxtral", "codestral", "mistral-nemo", "mistral-7b", "mistral-large-24",
    "mistral-small-24", "mistral-small-3.1", "mistral-small-2501", "mistral-small-2503",
];

/// The first rule that matches is used. A name with a later version than any here, or with no
/// version, therefore gets its family's newest rule.
#[rustfmt::skip]
static RULES: &[Rule] = &[
    rule(&["gpt-oss"], ANY, &GPT_OSS, "gpt-oss"),
    rule(&["gpt-35"], ANY, &CL100K, "gpt-3.5"),
    rule(&["gpt-4o", "gpt-audio", "gpt-realtime"], ANY, &O200K, "gpt-4o"),
    rule(&["^o#", "^codex-", "computer-use-preview"], ANY, &O200K, "o1"),
    rule(&["gpt-"], (5, 6), &keeping_reasoning(O200K), "gpt-5.4"),
    rule(&["gpt-"], (5, 4), &O200K, "gpt-5.4"),
    rule(&["gpt-"], (5, 0), &O200K, "gpt-5"),
    rule(&["gpt-"], (4, 1), &O200K, "gpt-4o"),
    rule(&["gpt-3", "gpt-4", "text-embedding-3", "text-embedding-ada", "davinci-002", "babbage-002"], ANY, &CL100K, "gpt-3.5"),

    rule(&["claude-sonnet"], (5, 0), &NEW_CLAUDE, "claude-sonnet-5"),
    rule(&["claude"], (4, 8), &NEW_CLAUDE, "claude-4.8"),
    rule(&["claude"], (4, 7), &CLAUDE_4_7, "claude-4.7"),
    rule(&["claude"], (4, 6), &keeping_reasoning(CLAUDE), "claude-4.6"),
    rule(&["claude-opus"], (4, 5), &keeping_reasoning(CLAUDE), "claude-4.6"),
    rule(&["claude"], (4, 5), &CLAUDE, "claude-4.5"),
    rule(&["claude-3-haiku", "claude-3-5-haiku", "claude-3.5-haiku"], ANY, &CLAUDE, "claude-3-haiku"),
    rule(&["claude-3-sonnet"], ANY, &CLAUDE, "claude-3-sonnet"),
    rule(&["claude-3-opus"], ANY, &CLAUDE, "claude-3-opus"),
    rule(&["claude"], (3, 7), &CLAUDE, "claude-4"),
    rule(&["claude"], ANY, &CLAUDE, "claude-3.5"),

    rule(&["gemini"], (3, 5), &GEMINI, "gemini-3.5"),
    rule(&["gemini"], (3, 1), &GEMINI, "gemini-3.1"),
    rule(&["gemini", "nano-banana"], (3, 0), &GEMINI, "gemini-3"),
    rule(&["gemini"], (2, 5), &GEMINI, "gemini-2.5"),
    rule(&["gemini"], ANY, &GEMINI, "gemini-2"),
    rule(&["gemma"], (4, 0), &GEMMA, "gemma-4"),
    rule(&["gemma"], ANY, &GEMMA, "gemma"),

    rule(&["grok"], (4, 2), &GROK, "grok-4.2"),
    rule(&["grok-code", "grok-4-fast", "grok-4-1-fast", "grok-4.1-fast"], ANY, &GROK, "grok-4-fast"),
    rule(&["grok"], (4, 0), &GROK, "grok-4"),
    rule(&["grok-2"], ANY, &GROK, "grok-2"),
    rule(&["grok"], ANY, &GROK, "grok"),
    rule(&["^nova-#"], ANY, &NOVA, "nova-2"),
    rule(&["^nova-"], ANY, &NOVA, "nova"),
    rule(&["distill-llama"], ANY, &Family { think_tags: true, ..LLAMA }, "deepseek"),
    rule(&["llama"], (4, 0), &LLAMA, "llama-4"),
    rule(&["llama"], (3, 1), &LLAMA, "llama-3.1"),
    rule(&["llama"], ANY, &LLAMA, "llama"),
    rule(&["qwen3-coder", "qwen-3-coder"], ANY, &tagged(QWEN), "qwen-coder"),
    rule(&["qwen", "qwq", "qvq"], (3, 5), &QWEN_3_5, "qwen-coder"),
    rule(&["qwen", "qwq", "qvq"], ANY, &QWEN, "qwen"),
    rule(&["deepseek-chat", "deepseek-reasoner"], UNVERSIONED, &DEEPSEEK_4, "deepseek-3.2"),
    rule(&["deepseek"], (4, 0), &DEEPSEEK_4, "deepseek-4"),
    rule(&["deepseek"], (3, 2), &tagged(DEEPSEEK), "deepseek-3.2"),
    rule(&["deepseek"], ANY, &DEEPSEEK, "deepseek"),
    rule(OLD_MISTRALS, ANY, &MISTRAL, "mistral-7"),
    rule(&["mistral-small", "magistral-small"], ANY, &MISTRAL, "mistral-small"),
    rule(MISTRALS, ANY, &MISTRAL, "mistral"),
    rule(&["glm"], (5, 0), &GLM, "glm-5"),
    rule(&["glm"], ANY, &GLM, "glm"),
    rule(&["kimi"], (3, 0), &keeping_reasoning(tagged(KIMI)), "kimi-3"),
    rule(&["kimi"], (2, 7), &keeping_reasoning(KIMI_2_5), "kimi-2.5"),
    rule(&["kimi"], (2, 5), &KIMI_2_5, "kimi-2.5"),
    rule(&["kimi"], ANY, &KIMI, "kimi"),
    rule(&["minimax"], ANY, &tagged(open("minimax", Table::O200k)), "minimax"),
];

static GENERIC: Rule = rule(&[], ANY, &open("generic", Table::Generic), "generic");

pub fn find(model: Identity) -> &'static Rule {
    let found = RULES.iter().find(|rule| model.matches(&rule.models));
    found.unwrap_or(&GENERIC)
}

impl Rule {
    /// The names under which weights are looked for, the most specific first: a host or an API may
    /// have its own.
    pub fn weight_names(&self, host: Option<&str>, api: Api) -> Vec<String> {
        let hosted = host.map(|host| format!("{}@{host}", self.weights));
        let names = hosted.into_iter().chain([self.weights.to_owned()]);
        names
            .flat_map(|name| [format!("{name}/{}", api.name()), name])
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::count::framing::Weights;

    #[test]
    fn every_rule_has_weights() {
        for rule in RULES.iter().chain([&GENERIC]) {
            assert!(Weights::named(rule.weights).is_some(), "{}", rule.weights);
        }
    }

    #[test]
    fn names_find_their_generation() {
        for (id, weights) in [
            ("gpt-4-32k", "gpt-3.5"),
            ("gpt-4-1106-preview", "gpt-3.5"),
            ("gpt-4.1-mini", "gpt-4o"),
            ("gpt-12", "gpt-5.4"),
            ("kimi-k2-0905", "kimi"),
            ("kimi-k2p6", "kimi-2.5"),
            ("kimi-for-coding", "kimi-3"),
            ("mistral-large-2411", "mistral-7"),
            ("mistral-large-2512", "mistral"),
            ("o4-mini", "o1"),
            ("olmo-2", "generic"),
            ("claude-3-7-sonnet", "claude-4"),
            ("claude-haiku-4.5", "claude-4.5"),
            ("claude-opus-4-5", "claude-4.6"),
            ("claude-haiku-7", "claude-4.8"),
            ("gemini-flash", "gemini-3.5"),
            ("gemini-2.0-flash", "gemini-2"),
            ("llama3-8b-8192", "llama"),
            ("llama-v3p1-8b-instruct", "llama-3.1"),
            ("qwq-32b", "qwen"),
            ("deepseek-r1-0528", "deepseek"),
            ("deepseek-chat", "deepseek-3.2"),
            ("deepseek-chat-v3-0324", "deepseek"),
            ("deepseek-chat-v3.1", "deepseek"),
            ("nova-pro", "nova"),
            ("nova-2-lite", "nova-2"),
            ("", "generic"),
        ] {
            assert_eq!(find(Identity::new(None, id)).weights, weights, "{id}");
        }
    }
}

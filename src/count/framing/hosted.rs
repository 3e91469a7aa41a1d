//! Allowances for tools that the provider defines, whose prompts and results the body does not show.

/// A family, a word in the tool's type, the tokens of its definition, and a cautious figure that
/// leaves room for a few results. They are round figures read off recorded bills.
#[rustfmt::skip]
static ALLOWANCES: &[(&str, &str, u64, u64)] = &[
    // Gemini reports what its tools read apart from the prompt.
    ("gemini", "", 0, 600),
    ("claude", "tool_search", 170, 1_500),
    ("claude", "code_execution", 4_100, 10_000),
    ("claude", "web_search", 1_650, 45_000),
    ("claude", "web_fetch", 650, 25_000),
    ("claude", "mcp", 2_000, 10_000),
    ("", "tool_search", 400, 1_500),
    ("", "web_search_options", 0, 2_500),
    ("", "web_search_preview", 280, 10_000),
    ("", "web_search", 4_300, 25_000),
    ("", "file_search", 800, 20_000),
    ("", "code_interpreter", 1_300, 4_000),
    ("", "image_generation", 1_700, 3_000),
    ("", "bash", 250, 500),
    ("", "text_editor", 700, 1_400),
    ("", "computer", 1_200, 2_400),
    ("", "memory", 1_000, 1_500),
];
const OTHER: (u64, u64) = (800, 4_000);

/// The tokens and the upper figure for a hosted tool of this type.
pub fn allowance(family: &str, kind: &[u8]) -> (u64, u64) {
    let fits = |row: &&(&str, &str, u64, u64)| {
        (row.0.is_empty() || row.0 == family)
            && memchr::memmem::find(kind, row.1.as_bytes()).is_some()
    };
    ALLOWANCES
        .iter()
        .find(fits)
        .map_or(OTHER, |row| (row.2, row.3))
}

//! Allowances for what a request's body does not show, each with its source.
//!
//! "Bills" are those of the projects in licenses/recorded-requests.txt.

use super::Allowance;
use crate::models::pattern::{ALL, Pattern, named};

const fn about(tokens: u64, upper: u64) -> Allowance {
    Allowance { tokens, upper }
}

const CLAUDE: Pattern = named(&["claude"]);

/// The models, a word in the tool's type, and the allowance; the first row that matches holds.
/// `tokens` is the tool's definition, without the preamble that comes with any tool. Where the
/// provider runs the tool, `upper` leaves room for a few results.
pub const HOSTED_TOOLS: &[(Pattern, &str, Allowance)] = &[
    // Anthropic's page on pricing. With the preamble, the toolsets are 4,520 and 6,610, and the
    // browser's optional members add 880.
    (ALL, "computer_toolset", about(4_220, 4_400)),
    (ALL, "browser_toolset", about(6_310, 7_300)),
    (CLAUDE.since(4, 7), "bash", about(325, 400)),
    (CLAUDE.since(4, 7), "text_editor", about(974, 1_100)),
    (ALL, "bash", about(245, 400)),
    (ALL, "text_editor", about(745, 1_100)),
    // The same page: 735 for the definition, and up to 499 for a system prompt.
    (ALL, "computer", about(1_200, 2_400)),
    // A guess from the two toolsets above.
    (ALL, "toolset", about(4_220, 7_300)),

    // Bills. Gemini reports what its tools read apart from the prompt.
    (named(&["gemini"]), "", about(10, 700)),
    (CLAUDE, "tool_search", about(170, 1_500)),
    (CLAUDE, "code_execution", about(4_100, 10_000)),
    (CLAUDE, "web_search", about(1_650, 45_000)),
    (CLAUDE, "web_fetch", about(650, 25_000)),
    (CLAUDE, "mcp", about(2_000, 10_000)),
    (ALL, "tool_search", about(400, 1_500)),
    (ALL, "web_search_options", about(10, 2_500)),
    (ALL, "web_search_preview", about(280, 10_000)),
    (ALL, "web_search", about(4_300, 25_000)),
    (ALL, "file_search", about(800, 20_000)),
    (ALL, "code_interpreter", about(1_300, 4_500)),
    (ALL, "image_generation", about(1_700, 3_000)),
    (ALL, "memory", about(1_000, 1_500)),

    // No bills: other searches, such as Grok's `x_search`, are taken to be like a web search.
    (ALL, "search", about(4_300, 25_000)),
];

/// A guess, in the range of the rows above.
pub const OTHER_HOSTED_TOOL: Allowance = about(800, 4_000);

/// A model that searches of its own accord, or a prompt that the model's id names. Bills: most hosts
/// charge nothing for the pages, and one charged 5,000.
pub const HIDDEN_INPUT: Allowance = about(10, 5_000);

/// An earlier response, a conversation, a prompt or a cache that the provider stores. It may be of
/// any size. Bills: 20 to 100 for a response, and from 1,080 for a cache.
pub const STORED_CONTEXT: Allowance = about(200, 2_000);

/// One stored item of the history. A guess, kept low since a request may refer to hundreds.
pub const STORED_ITEM: Allowance = about(200, 500);

/// The tokens of reasoning that is given by its id. Bills: up to 400.
pub const STORED_REASONING: u64 = 150;

/// The provider may shorten the history, which is counted whole. Bills: its instructions add up to 90.
pub const SHORTENING: Allowance = about(0, 100);

/// Bills: 1,510 to 1,990 more, for prompts of up to 150 tokens. The passes on the server each read the
/// prompt, so a longer one is billed several times over, but takes no more of the window.
pub const PRO_MODE: Allowance = about(1_550, 2_100);

/// A chat template that the request brings. A guess, from the preambles of the open models.
pub const OWN_TEMPLATE: Allowance = about(20, 300);

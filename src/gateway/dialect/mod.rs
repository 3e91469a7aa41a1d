//! What each API looks like over HTTP: its routes, error bodies, wording and headers.

mod body;
mod count;
pub mod headers;
mod other_routes;
mod path;
mod refusal;
mod routes;
mod socket;
mod stream_usage;
#[cfg(test)]
mod tests;

pub use body::queued_request;
pub use count::{CountRoute, find_count_route};
use headers::LimitHeaders;
pub use refusal::{Cause, Refusal};
pub use routes::{Billing, Route, fetches_stored_response, find_route, find_socket_route};
pub use socket::{SocketEvent, read_socket_event};
pub use stream_usage::{UsageFilter, is_ordinary_stream, rejects_usage_option, with_usage_option};

use crate::gateway::ledger::Unit;
use crate::shapes::Dialect;

/// How one provider refuses a request, which is what its SDK and its users' code expect.
struct Manner {
    /// An error's body. Each `<word>` stands for a JSON value.
    error: &'static str,
    /// The kind of error for status 400, and for any other status that `kinds` leaves out.
    invalid: &'static str,
    kinds: &'static [(u16, &'static str)],
    /// A header that repeats the kind of error.
    kind_header: Option<&'static str>,
    /// Clients know a too-long error by these words.
    too_long: &'static str,
    /// The same, when the input would fit but for its output cap.
    too_long_with_cap: &'static str,
    /// The rate-limit headers that its clients get beside `COMMON_LIMITS`.
    limits: &'static [LimitHeaders],
}

fn manner(dialect: Dialect) -> &'static Manner {
    match dialect {
        Dialect::OpenAi => &OPENAI,
        Dialect::Anthropic => &ANTHROPIC,
        Dialect::Google => &GOOGLE,
        Dialect::Aws => &AWS,
        Dialect::Ollama => &OLLAMA,
    }
}

const OPENAI: Manner = Manner {
    error: r#"{"error":{"message":<message>,"type":<kind>,"param":null,"code":<code>}}"#,
    invalid: "invalid_request_error",
    kinds: &[
        (403, "permission_error"),
        (429, "rate_limit_error"),
        (503, "server_error"),
    ],
    kind_header: None,
    too_long: "This model's maximum context length is <limit> tokens. However, your messages \
        resulted in <input> tokens.",
    too_long_with_cap: "This model's maximum context length is <limit> tokens. However, you \
        requested <total> tokens (<input> in the messages, <output> in the completion).",
    limits: &[],
};

const ANTHROPIC: Manner = Manner {
    error: r#"{"type":"error","error":{"type":<kind>,"message":<message>,"code":<code>}}"#,
    invalid: "invalid_request_error",
    kinds: &[
        (403, "permission_error"),
        (413, "request_too_large"),
        (429, "rate_limit_error"),
        (503, "api_error"),
    ],
    kind_header: None,
    too_long: "prompt is too long: <input> tokens > <limit> maximum.",
    too_long_with_cap: "prompt is too long: input length and `max_tokens` exceed context limit: \
        <input> + <output> > <limit>.",
    limits: &[
        anthropic_limits!("tokens", ANY_TOKENS),
        anthropic_limits!("input-tokens", &[Unit::Input, Unit::UncachedInput]),
        anthropic_limits!("output-tokens", &[Unit::Output]),
        anthropic_limits!("requests", &[Unit::Requests]),
    ],
};

const GOOGLE: Manner = Manner {
    error: r#"{"error":{"code":<status>,"message":<message>,"status":<kind>,"details":<details>}}"#,
    invalid: "INVALID_ARGUMENT",
    kinds: &[
        (403, "PERMISSION_DENIED"),
        (429, "RESOURCE_EXHAUSTED"),
        (503, "UNAVAILABLE"),
    ],
    kind_header: None,
    too_long: GEMINI_TOO_LONG,
    too_long_with_cap: GEMINI_TOO_LONG,
    limits: &[],
};
const GEMINI_TOO_LONG: &str =
    "The input token count (<input>) exceeds the maximum number of tokens allowed (<room>).";

const AWS: Manner = Manner {
    error: r#"{"message":<message>,"code":<code>}"#,
    invalid: "ValidationException",
    kinds: &[
        (403, "AccessDeniedException"),
        (429, "ThrottlingException"),
        (503, "ServiceUnavailableException"),
    ],
    kind_header: Some("x-amzn-errortype"),
    too_long: "Input is too long for requested model: prompt is too long: <input> tokens > \
        <limit> maximum.",
    too_long_with_cap: "Input is too long for requested model: prompt is too long: input length \
        and `max_tokens` exceed context limit: <input> + <output> > <limit>.",
    limits: &[],
};

const OLLAMA: Manner = Manner {
    error: r#"{"error":<message>,"code":<code>}"#,
    ..OPENAI
};

const ANY_TOKENS: &[Unit] = &[Unit::Tokens, Unit::Input, Unit::UncachedInput, Unit::Output];

/// OpenAI's headers, which most clients read. No provider has any for dollars or calls in flight,
/// so those follow the same pattern.
const COMMON_LIMITS: &[LimitHeaders] = &[
    openai_limits!("tokens", ANY_TOKENS),
    openai_limits!("requests", &[Unit::Requests]),
    openai_limits!("usd", &[Unit::Usd]),
    openai_limits!("concurrent", &[Unit::Concurrent]),
];

macro_rules! openai_limits {
    ($what:literal, $units:expr) => {
        LimitHeaders {
            units: $units,
            names: [
                concat!("x-ratelimit-limit-", $what),
                concat!("x-ratelimit-remaining-", $what),
                concat!("x-ratelimit-reset-", $what),
            ],
            resets_at_moment: false,
        }
    };
}
use openai_limits;

macro_rules! anthropic_limits {
    ($what:literal, $units:expr) => {
        LimitHeaders {
            units: $units,
            names: [
                concat!("anthropic-ratelimit-", $what, "-limit"),
                concat!("anthropic-ratelimit-", $what, "-remaining"),
                concat!("anthropic-ratelimit-", $what, "-reset"),
            ],
            resets_at_moment: true,
        }
    };
}
use anthropic_limits;

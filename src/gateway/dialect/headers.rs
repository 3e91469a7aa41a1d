//! The HTTP headers that a gateway reads, drops and writes.

use super::manner;
use crate::gateway::ledger::Unit;
use crate::shapes::Dialect;

/// Says that the guard changed the request, and how.
pub const EDITED: &str = "x-tokguard-edited";

/// Headers with these prefixes describe the operator's account with the provider. LiteLLM repeats
/// them under a prefix of its own.
const OPERATORS_LIMITS: &[&str] = &[
    "x-ratelimit-",
    "anthropic-ratelimit-",
    "anthropic-priority-",
    "anthropic-fast-",
];
const LITELLMS_PREFIX: &str = "llm_provider-";

/// Headers with these prefixes are true only of the exact bytes of a body.
const ABOUT_THE_BYTES: &[&str] = &[
    "content-length",
    "content-encoding",
    "transfer-encoding",
    "content-digest",
    "repr-digest",
    "digest",
    "content-md5",
    "etag",
    "x-amz-content-sha256",
    "x-amz-checksum-",
    "x-amzn-content-sha256",
    "x-goog-hash",
];

/// The codings that a gateway can undo as a reply streams by.
const READABLE_CODINGS: &[&str] = &["gzip", "x-gzip", "deflate", "identity"];

fn starts_with(bytes: &[u8], prefix: &str) -> bool {
    let start = bytes.get(..prefix.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}

pub fn is_operators_limit(name: &[u8]) -> bool {
    let name = match starts_with(name, LITELLMS_PREFIX) {
        true => &name[LITELLMS_PREFIX.len()..],
        false => name,
    };
    // LiteLLM's own limits for a key, such as `x-ratelimit-api_key-limit-tokens`, are the tenant's.
    let tenants = [
        "api_key",
        "user",
        "team",
        "end_user",
        "model_per",
        "organization",
    ];
    let is_tenants = |rest: &[u8]| tenants.iter().any(|word| starts_with(rest, word));
    let mut prefixes = OPERATORS_LIMITS.iter();
    prefixes.any(|prefix| starts_with(name, prefix) && !is_tenants(&name[prefix.len()..]))
}

/// Whether a header becomes false when the body is edited.
pub fn is_about_the_bytes(name: &[u8]) -> bool {
    ABOUT_THE_BYTES.iter().any(|start| starts_with(name, start))
}

/// What the headers of a request or a response say about its body.
#[derive(Default)]
pub struct Framing {
    pub length: Option<u64>,
    /// The `Content-Encoding`, unless that is the identity.
    pub coding: Vec<u8>,
    accepted: Option<Vec<u8>>,
    /// A signature covers the body, so that no byte of it may change.
    pub signed: bool,
}

impl Framing {
    pub fn read(&mut self, name: &[u8], value: &[u8]) {
        let is = |wanted: &str| name.eq_ignore_ascii_case(wanted.as_bytes());
        let add = |list: &mut Vec<u8>| {
            list.extend(Some(b',').filter(|_| !list.is_empty()));
            list.extend_from_slice(value);
        };
        if is("content-length") {
            let digits = str::from_utf8(value).ok();
            let digits =
                digits.filter(|it| !it.is_empty() && it.bytes().all(|b| b.is_ascii_digit()));
            self.length = digits.map(|digits| digits.parse().unwrap_or(u64::MAX));
        } else if is("content-encoding") {
            if !value.trim_ascii().eq_ignore_ascii_case(b"identity") {
                add(&mut self.coding);
            }
        } else if is("accept-encoding") {
            add(self.accepted.get_or_insert_default());
        } else if is("authorization") {
            // AWS's Signature Version 4, and the draft for HTTP signatures that Oracle follows.
            self.signed |= starts_with(value, "AWS4-") || starts_with(value, "Signature ");
        } else if is("signature-input") {
            // RFC 9421 signs a body by way of its digest.
            self.signed |= memchr::memmem::find(value, b"-digest\"").is_some();
        }
    }

    /// The `Accept-Encoding` to send in place of one with codings that would hide the reply's usage.
    pub fn readable_codings(&self) -> Option<Vec<u8>> {
        let offers = self.accepted.as_ref()?.split(|&byte| byte == b',');
        let is_readable = |offer: &&[u8]| {
            let name = offer.split(|&byte| byte == b';').next().unwrap_or_default();
            let mut readable = READABLE_CODINGS.iter();
            readable.any(|coding| name.trim_ascii().eq_ignore_ascii_case(coding.as_bytes()))
        };
        if offers.clone().all(|offer| is_readable(&offer)) {
            return None;
        }
        let kept = offers.filter(is_readable).collect::<Vec<_>>().join(&b',');
        Some(match kept.trim_ascii() {
            b"" => b"identity".to_vec(),
            kept => kept.to_vec(),
        })
    }
}

/// How much of one budget a holder has left. Dollars are in billionths.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub unit: Unit,
    pub limit: u64,
    pub remaining: u64,
    /// The seconds until the account is whole again.
    pub reset: Option<f64>,
}

/// Three headers, which describe the tightest of the budgets with these units.
pub struct LimitHeaders {
    pub units: &'static [Unit],
    /// The names for the limit, what remains of it, and its reset.
    pub names: [&'static str; 3],
    /// The reset is a moment, in RFC 3339, and not a span such as `12s`.
    pub resets_at_moment: bool,
}

/// Gives `write` each rate-limit header that a client of `dialect` reads. `now` is Unix time.
pub fn limit_headers(
    rooms: &[Room],
    dialect: Dialect,
    now: impl Fn() -> f64,
    mut write: impl FnMut(&'static str, &[u8]),
) {
    for headers in super::COMMON_LIMITS.iter().chain(manner(dialect).limits) {
        let described = rooms.iter().filter(|it| headers.units.contains(&it.unit));
        let Some(room) = described.min_by_key(|room| room.remaining) else {
            continue;
        };
        let [limit, remaining, reset] = headers.names;
        for (name, amount) in [(limit, room.limit), (remaining, room.remaining)] {
            match room.unit {
                Unit::Usd => write(name, decimal_dollars(amount).as_bytes()),
                _ => write(name, itoa::Buffer::new().format(amount).as_bytes()),
            }
        }
        match room.reset {
            Some(seconds) if headers.resets_at_moment => {
                write(reset, rfc3339((now() + seconds).ceil() as u64).as_bytes());
            }
            Some(seconds) => {
                let mut digits = itoa::Buffer::new();
                let digits = digits.format(seconds.ceil() as u64).as_bytes();
                let mut span = [b's'; 21];
                span[..digits.len()].copy_from_slice(digits);
                write(reset, &span[..=digits.len()]);
            }
            None => {}
        }
    }
}

/// `0.50` or `12.000125`: whole cents at least, and no more than millionths, rounded down.
pub fn decimal_dollars(billionths: u64) -> String {
    let millionths = billionths / 1000;
    let mut text = format!("{}.{:06}", millionths / 1_000_000, millionths % 1_000_000);
    text.truncate(text.trim_end_matches('0').len().max(text.len() - 4));
    text
}

fn rfc3339(unix_time: u64) -> String {
    let is_leap = |year: u64| {
        year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400))
    };
    const LAST_MOMENT: u64 = 253_402_300_799;
    let unix_time = unix_time.min(LAST_MOMENT);
    let (mut days, seconds) = (unix_time / 86_400, unix_time % 86_400);
    let (mut year, mut month) = (1970, 1);
    while days >= 365 + u64::from(is_leap(year)) {
        days -= 365 + u64::from(is_leap(year));
        year += 1;
    }
    let february = 28 + u64::from(is_leap(year));
    for length in [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30] {
        if days < length {
            break;
        }
        (days, month) = (days - length, month + 1);
    }
    let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    format!(
        "{year}-{month:02}-{:02}T{hour:02}:{minute:02}:{second:02}Z",
        days + 1
    )
}

//! Any bytes as a path, a header, a body, a stream or a WebSocket's message. The last byte chooses
//! how a stream is split.
#![no_main]

use serde_json::{Map, Value};
use tokguard::internal::dialect::headers::Framing;
use tokguard::internal::dialect::{self, UsageFilter};

/// One of each way in which a route's body is read.
const PATHS: [&str; 6] = [
    "/app/responses",
    "/model/m/invoke",
    "/v1/audio/transcriptions",
    "/v1/images/generations",
    "/v1/rerank",
    "/v1/batches",
];
const COUNT_PATHS: [&str; 3] = [
    "/v1/messages/count_tokens",
    "/v1beta/models/m:countTokens",
    "/model/m/count-tokens",
];

fn filtered(stream: &[u8], size: usize) -> Vec<u8> {
    let (mut filter, mut passed) = (UsageFilter::default(), Vec::new());
    for chunk in stream.chunks(size) {
        passed.extend(filter.feed(chunk).as_deref().unwrap_or(chunk));
    }
    passed.extend(filter.finish());
    passed
}

/// Asking for the usage sets the option, and changes no other member.
fn check_usage_option(body: &[u8]) {
    let sent = dialect::with_usage_option(body);
    let parse = serde_json::from_slice::<Map<String, Value>>;
    let Some(mut before) = parse(body).ok().filter(|body| body.contains_key("stream")) else {
        return;
    };
    let mut after = parse(&sent).expect("the edited body is JSON");
    before.remove("stream_options");
    let options = after.remove("stream_options").unwrap();
    assert_eq!(options["include_usage"], true);
    assert_eq!(after, before);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&size, bytes)) = input.split_last() else {
        return;
    };
    let path = String::from_utf8_lossy(bytes);
    dialect::find_route(&path, None);
    dialect::find_count_route(&path);
    dialect::find_socket_route(&path, size % 2 == 0);
    dialect::fetches_stored_response("GET", &path);

    let mut framing = Framing::default();
    for name in [
        "accept-encoding",
        "content-encoding",
        "content-length",
        "content-type",
    ] {
        framing.read(name.as_bytes(), bytes);
    }
    framing.readable_codings();

    for path in PATHS {
        assert!(dialect::find_route(path, Some(bytes)).is_none_or(|route| !route.needs_body));
    }
    for path in COUNT_PATHS {
        let _ = dialect::find_count_route(path).unwrap().question(bytes);
    }
    dialect::queued_request(bytes);
    dialect::is_ordinary_stream(bytes);
    check_usage_option(bytes);
    dialect::read_socket_event(bytes);

    let whole = filtered(bytes, usize::MAX);
    assert_eq!(filtered(bytes, 1), whole);
    assert_eq!(filtered(bytes, usize::from(size) + 2), whole);
});

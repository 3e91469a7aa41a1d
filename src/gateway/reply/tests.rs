//! Holds the template's short cut equal to the parser, which alone reads a stream fed byte by byte.

use super::findings::Findings;
use super::json::JsonEvents;
use super::*;

/// A delta of each API, with `TEXT`, `PAD`, `GAP` and `SEQ` for what changes from one to the next.
const DELTAS: &[&str] = &[
    r#"{"id":"c1","object":"chat.completion.chunk","created":SEQ,"model":"m","service_tier":"flex","choices":[{"index":0,"delta":{"content":"TEXT"},"logprobs":null,"finish_reason":null}],"usage":null,"obfuscation":"PAD"}"#,
    r#"{"id": "c1", "object": "chat.completion.chunk", "choices": [{"index": 1, "delta": {"reasoning": "TEXT", "content": "TEXT"}}]}"#,
    r#"{"object":"chat.completion.chunk","choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"TEXT"}}]}}]}"#,
    r#"{"type":"response.output_text.delta","sequence_number":SEQ,"item_id":"m1","delta":"TEXT","logprobs":[],"obfuscation":"PAD"}"#,
    r#"{"type":"content_block_delta","index":SEQ,"delta":{"type":"text_delta","text":"TEXT"}GAP}"#,
    r#"{"candidates": [{"content": {"parts": [{"text": "TEXT"}],"role": "model"},"index": 0}],"usageMetadata": {"promptTokenCount": 6,"candidatesTokenCount": SEQ,"totalTokenCount": 2SEQ,"promptTokensDetails": [{"modality": "AUDIO","tokenCount": 4}],"thoughtsTokenCount": 35,"serviceTier": "flex"},"modelVersion": "m","responseId": "r1"}"#,
    r#"{"candidates":[{"content":{"role":"model","parts":[{"text":"TEXT"}]}}],"usageMetadata":{"trafficType":"ON_DEMAND"},"createTime":"PAD"}"#,
    r#"{"model":"m","created_at":"PAD","message":{"role":"assistant","content":"aTEXT"},"done":false}"#,
    r#"{"model":"m","created_at":"PAD","response":"","thinking":"aTEXT","done":false}"#,
];
const OTHER_EVENTS: &[&str] = &[
    r#"{"type":"ping"}"#,
    r#"{"type":"message_start","message":{"id":"m","usage":{"input_tokens":SEQ}}}"#,
    r#"{"service_tier":"priority","choices":[{"delta":{"content":"TEXT"},"finish_reason":"stop"}]}"#,
    r#"{"choices":[{"delta":{"content":"TEXT"}}],"usage":{"prompt_tokens":9,"completion_tokens":SEQ}}"#,
    r#"{"type":"response.output_item.done","item":{"type":"web_search_call"},"delta":"TEXT"}"#,
    r#"{"delta":"TEXT","error":{"message":"prompt is too long: SEQ tokens > 5 maximum"}}"#,
    r#"{"delta":"TEXT","usage":{"output_tokens":null,"total_tokens":SEQ.5},"eval_count":SEQ}"#,
    r#"{"delta":"TEXT","usage":{"output_tokens":SEQ,"input_tokens":7},"usage":{"output_tokens":50}}"#,
    r#"{"type":"content_block_stop","delta":"TEXT"}"#,
    r#"{"metadata":{"usage":{"inputTokens":SEQ}},"delta":"TEXT"}"#,
];
const TEXTS: &[&str] = &[
    "",
    " word",
    " words",
    "明天",
    r"\n\\",
    r#"\"},\"usage\":{"#,
    r"\ud83d\ude86",
    r"\ud83d",
];

fn filled(event: &str, rng: &mut fastrand::Rng) -> String {
    let mut text = || TEXTS[rng.usize(..TEXTS.len())];
    let event = event.replacen("TEXT", text(), 1).replace("TEXT", text());
    let event = event.replace("GAP", &" ".repeat(rng.usize(..4)));
    (event.replace("PAD", &"xy7"[..rng.usize(..4)])).replace("SEQ", &rng.u32(1..120).to_string())
}

fn read<'a>(chunks: impl Iterator<Item = &'a [u8]>) -> String {
    let mut scanner = Scanner::default();
    chunks.for_each(|chunk| scanner.feed(chunk));
    format!("{scanner:?}")
}

#[test]
fn each_kind_of_delta_takes_the_short_cut() {
    let mut rng = fastrand::Rng::with_seed(1);
    for delta in DELTAS {
        let (mut events, mut findings) = (JsonEvents::default(), Findings::default());
        for _ in 0..2 {
            events.feed(filled(delta, &mut rng).as_bytes(), &mut findings);
        }
        for _ in 0..50 {
            let next = filled(delta, &mut rng);
            let rest = events.template.read(next.as_bytes(), &mut findings);
            assert_eq!(rest, Some(&b""[..]), "{next}");
        }
    }
}

#[test]
fn the_short_cut_agrees_with_the_parser_on_damaged_streams() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..5000 {
        let (before, after) = match rng.u8(..3) {
            0 => ("", "\n"),
            1 => ("data: ", "\n\n"),
            _ => ("event: delta\r\ndata:", "\r\n\r\n"),
        };
        let (mut stream, mut event) = (Vec::new(), Vec::new());
        let mut kind = DELTAS[rng.usize(..DELTAS.len())].as_bytes().to_vec();
        for _ in 0..10 {
            event.clone_from(&kind);
            match rng.u8(..12) {
                0 => event = OTHER_EVENTS[rng.usize(..OTHER_EVENTS.len())].into(),
                1 => kind = OTHER_EVENTS[rng.usize(..OTHER_EVENTS.len())].into(),
                2 => kind = DELTAS[rng.usize(..DELTAS.len())].into(),
                // A damaged event may become the template too.
                3 => damage(&mut kind, &mut rng),
                _ => {}
            }
            event = filled(&String::from_utf8_lossy(&event), &mut rng).into();
            if rng.u8(..6) == 0 {
                damage(&mut event, &mut rng);
            }
            stream.extend([before.as_bytes(), &event, after.as_bytes()].concat());
        }
        let parsed = read(stream.chunks(1));
        for size in [stream.len(), rng.usize(100..600)] {
            let shown = String::from_utf8_lossy(&stream);
            assert_eq!(read(stream.chunks(size)), parsed, "{shown}");
        }
    }
}

fn damage(event: &mut Vec<u8>, rng: &mut fastrand::Rng) {
    const BYTES: &[u8] = b"{}[]\",:\\u9 \n";
    let at = rng.usize(..=event.len());
    let end = event.len().min(at + rng.usize(..5));
    let new = BYTES[rng.usize(..BYTES.len())];
    event.splice(at..end, std::iter::repeat_n(new, rng.usize(..2)));
}

#[test]
fn the_bill_is_next_once_every_choice_has_ended() {
    let ended = |index| format!(r#"{{"choices":[{{"index":{index},"finish_reason":"stop"}}]}}"#);
    let mut scanner = Scanner::default();
    scanner.feed(br#"{"choices":[{"index":1,"delta":{"content":"a"},"finish_reason":""}]}"#);
    scanner.feed(ended(0).as_bytes());
    assert!(!scanner.bill_is_next());
    scanner.feed(ended(1).as_bytes());
    assert!(scanner.bill_is_next());
    scanner.feed(br#"{"choices":[],"usage":{"prompt_tokens":5,"completion_tokens":2}}"#);
    assert!(!scanner.bill_is_next());
}

#[test]
fn the_bill_may_be_next_between_items() {
    let responses = [
        (r#""response.output_item.added""#, false),
        (r#""response.output_text.done","text":"a""#, true),
        (r#""response.output_item.done""#, true),
        (r#""response.output_item.added""#, false),
        (r#""response.function_call_arguments.done""#, true),
        (
            r#""response.completed","response":{"usage":{"input_tokens":5,"output_tokens":2}}"#,
            false,
        ),
    ];
    let messages = [
        (
            r#""message_start","message":{"usage":{"input_tokens":5,"output_tokens":1}}"#,
            false,
        ),
        (r#""content_block_stop""#, true),
        (r#""content_block_start""#, false),
        (r#""content_block_stop""#, true),
        (r#""content_block_delta","delta":{"text":"a"}"#, false),
        (r#""content_block_stop""#, true),
        (r#""ping""#, true),
        (r#""message_delta","usage":{"output_tokens":2}"#, false),
    ];
    for events in [&responses[..], &messages] {
        let mut scanner = Scanner::default();
        for (event, expected) in events {
            scanner.feed(format!("data: {{\"type\":{event}}}\n\n").as_bytes());
            assert_eq!(scanner.bill_is_next(), *expected, "{event}");
        }
    }
}

#[test]
fn a_stream_can_fail_as_too_long_before_it_has_output() {
    let stream = br#"data: {"type":"response.created","response":{"output":[],"error":null}}

data: {"type":"response.failed","response":{"error":{"code":"context_length_exceeded"}}}
"#;
    let mut scanner = Scanner::default();
    stream.chunks(7).for_each(|chunk| scanner.feed(chunk));
    assert_eq!(scanner.overflow(), Some(Overflow::default()));
    assert!(scanner.started() && !scanner.has_output());
    scanner.feed(br#"data: {"type":"response.output_item.added","item":{"type":"reasoning"}}"#);
    assert!(scanner.has_output());
}

#[test]
fn usage_is_found_behind_vectors_of_any_length() {
    let bodies = [
        r#"{"data":[{"embedding":[NUMBERS]},{"embedding":[NUMBERS]}],"usage":{"prompt_tokens":7}}"#,
        r#"{"embeddings":[{"values":[NUMBERS],"statistics":{"token_count":7}}]}"#,
        r#"{"embeddings":{"float":[[NUMBERS]],"a":{"b":1,"c":"}"}},"usage":{"prompt_tokens":7}}"#,
        r#"{"embeddings":[[NUMBERS],[NUMBERS, "]", {"a":[1]}]],"prompt_eval_count":7}"#,
    ];
    for (body, count) in bodies
        .iter()
        .flat_map(|body| (0..40).map(move |count| (body, count)))
    {
        let body = body.replace("NUMBERS", &format!("{}0", "-1.5e-3, ".repeat(count)));
        for size in [1, 50, body.len()] {
            let mut scanner = Scanner::default();
            (body.as_bytes().chunks(size)).for_each(|chunk| scanner.feed(chunk));
            assert_eq!(scanner.usage().unwrap().tokens.input, 7, "{body}");
        }
    }
}

#[test]
fn long_text_with_escapes_reads_as_it_does_byte_by_byte() {
    let mut rng = fastrand::Rng::with_seed(3);
    let rare = [r"\u00e9", r"\ud83d", r"\ude86", r"\q", "\n", "明"];
    let usual = [r"\n", r#"\""#, r"\\", r"\/", "a", " some words"];
    for _ in 0..100 {
        let rarity = rng.u32(2..3000);
        let text: String = (0..rng.usize(..3000))
            .map(|_| (if rng.u32(..rarity) == 0 { rare } else { usual })[rng.usize(..6)])
            .collect();
        let body = format!(r#"{{"choices":[{{"message":{{"content":"{text}"}}}}],"model":"m"}}"#);
        let parsed = read(body.as_bytes().chunks(1));
        for size in [body.len(), rng.usize(64..600)] {
            assert_eq!(read(body.as_bytes().chunks(size)), parsed, "{body}");
        }
    }
}

//! Any bytes as a file. The last four choose the model and what the request says of the file.
#![no_main]

use tokguard::internal::ModelSpec;
use tokguard::internal::media::{Clip, Data, Detail, Item, Kind, Options};
use tokguard_fuzz::check_file;

const MODELS: [&str; 16] = [
    "gpt-4o",
    "gpt-4.1-mini",
    "gpt-5.4",
    "gpt-5.6",
    "claude-sonnet-4-5",
    "claude-opus-4-7",
    "gemini-2.0-flash",
    "gemini-2.5-flash",
    "gemini-3-flash",
    "nova-pro",
    "nova-2-lite",
    "mistral-small",
    "llama-4-scout",
    "qwen3-vl",
    "grok-4",
    "unheard-of",
];
const KINDS: [Kind; 4] = [Kind::Image, Kind::Audio, Kind::Video, Kind::Document];
const DETAILS: [Detail; 5] = [
    Detail::Auto,
    Detail::Low,
    Detail::Medium,
    Detail::High,
    Detail::Original,
];
const NUMBERS: [f64; 7] = [0.0, -1.0, 1e-300, 2.5, 1e300, f64::INFINITY, f64::NAN];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((file, choices)) = input.split_last_chunk::<4>() else {
        return;
    };
    let [model, detail, span, fps] = choices.map(usize::from);
    let number = |index: usize| NUMBERS.get(index % 8).copied();
    let spec = ModelSpec::of(MODELS[model % 16].into());
    let cost = |item| spec.media.cost(&item, spec.fast()).unwrap();
    let item = Item {
        kind: KINDS[model / 16 % 4],
        data: Data::Remote,
        detail: DETAILS[detail % 5],
        clip: Clip {
            start: number(span),
            end: number(span / 8),
            fps: number(fps),
        },
        options: Options::default(),
    };
    check_file(&spec, item, file, choices[3] / 8);
    assert!(cost(item).unknown.is_some());
    // The same bytes as base64, which they mostly are not.
    let damaged = cost(Item {
        data: Data::Base64(file),
        ..item
    });
    assert!(damaged.tokens <= damaged.upper);
});

//! Holds the raw JSON reader to serde_json. The fuzz target compiles this file too.

use serde::de::IgnoredAny;
use tokguard::ErrorKind;
use tokguard::internal::{Json, Kind, Number, Value};

/// Both accept `input` or both refuse it, and they read the same values. Returns whether values
/// were compared.
pub fn assert_agrees(input: &[u8]) -> bool {
    let ours = Json::parse(input);
    if matches!(&ours, Err(error) if matches!(error.kind(), ErrorKind::TooLarge { .. })) {
        assert!(input.iter().filter(|byte| b"[{".contains(byte)).count() > 200);
        return false;
    }
    let text = str::from_utf8(input).map(|text| text.strip_prefix('\u{FEFF}').unwrap_or(text));
    // Skipping checks the grammar alone. Building values also refuses lone surrogates, numbers
    // past a float's range and depths past 128, which tokguard takes.
    let is_json = text.is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
    assert_eq!(ours.is_ok(), is_json, "{}", input.escape_ascii());
    let theirs = text.ok().and_then(|text| serde_json::from_str(text).ok());
    let (Ok(ours), Some(theirs)) = (ours, theirs) else {
        return false;
    };
    assert!(
        is_same(ours.tree().root(), &theirs),
        "{}",
        input.escape_ascii()
    );
    true
}

fn is_same(ours: Value, theirs: &serde_json::Value) -> bool {
    use serde_json::Value as Theirs;
    match (ours.kind(), theirs) {
        (Kind::Null, Theirs::Null)
        | (Kind::False, Theirs::Bool(false))
        | (Kind::True, Theirs::Bool(true)) => true,
        (Kind::Text, Theirs::String(text)) => *ours.text().unwrap().to_utf8() == *text.as_bytes(),
        (Kind::Number, Theirs::Number(number)) => {
            match (ours.as_number().unwrap(), number.as_i128()) {
                (Number::Int(int), Some(other)) => int == other,
                (Number::Int(int), None) => Some(int as f64) == number.as_f64(),
                (Number::Float(float), _) => Some(float) == number.as_f64(),
                (Number::Huge(_), _) => number.as_f64().unwrap().abs() >= i128::MAX as f64,
            }
        }
        (Kind::Array, Theirs::Array(items)) => {
            ours.children().count() == items.len()
                && ours.children().zip(items).all(|(a, b)| is_same(a, b))
        }
        (Kind::Object, Theirs::Object(members)) => {
            // Of a repeated key, both maps keep the last value.
            let ours = ours.children().map(|each| (each.key().to_utf8(), each));
            let ours: std::collections::BTreeMap<_, _> = ours.collect();
            ours.len() == members.len()
                && (members.iter())
                    .all(|(key, b)| ours.get(key.as_bytes()).is_some_and(|&a| is_same(a, b)))
        }
        _ => false,
    }
}

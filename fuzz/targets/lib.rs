//! What the media and PDF targets both check.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use tokguard::internal::ModelSpec;
use tokguard::internal::media::{Cost, Data, Item};

/// Prices `file` as `item` describes it. It must cost the same as bytes and as base64, of which
/// `spelling` picks the kind.
pub fn check_file(spec: &ModelSpec, item: Item, file: &[u8], spelling: u8) -> Cost {
    let cost = |data| {
        spec.media
            .cost(&Item { data, ..item }, spec.fast())
            .unwrap()
    };
    let text = match spelling % 3 {
        0 => STANDARD.encode(file).into_bytes(),
        1 => URL_SAFE_NO_PAD.encode(file).into_bytes(),
        _ => STANDARD
            .encode(file)
            .as_bytes()
            .chunks(76)
            .collect::<Vec<_>>()
            .join(&b"\r\n"[..]),
    };
    let found = cost(Data::Bytes(file));
    assert_eq!(cost(Data::Base64(&text)), found);
    assert!(found.tokens <= found.upper);
    assert!((1..=u64::from(u32::MAX)).contains(&found.upper));
    found
}

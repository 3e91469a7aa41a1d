//! Any bytes as a PDF. What lies between `{{` and `}}` is compressed first, so that mutations reach
//! the inside of a stream.
#![no_main]

use miniz_oxide::deflate::compress_to_vec_zlib;
use tokguard::internal::ModelSpec;
use tokguard::internal::media::{Clip, Data, Detail, Item, Kind, Options};
use tokguard_fuzz::check_file;

fn split<'a>(bytes: &'a [u8], mark: &[u8; 2]) -> Option<(&'a [u8], &'a [u8])> {
    let at = bytes.windows(2).position(|pair| pair == mark)?;
    Some((&bytes[..at], &bytes[at + 2..]))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut file, mut rest) = (b"%PDF-".to_vec(), input);
    for _ in 0..4 {
        let Some((before, after)) = split(rest, b"{{") else {
            break;
        };
        let Some((inside, after)) = split(after, b"}}") else {
            break;
        };
        file.extend(before);
        file.extend(compress_to_vec_zlib(inside, 1));
        rest = after;
    }
    file.extend(rest);
    let model = ["claude-sonnet-4-5", "gemini-3-flash"][usize::from(input.len().is_multiple_of(8))];
    let item = Item {
        kind: Kind::Document,
        data: Data::Remote,
        detail: Detail::Auto,
        clip: Clip::default(),
        options: Options::default(),
    };
    let cost = check_file(&ModelSpec::of(model.into()), item, &file, input.len() as u8);
    assert!(cost.tokens > 0);
});

//! Any bytes as a response or an error. However it is split, it must read the same.
#![no_main]

use tokguard::internal::{Json, Scanner, Usage, read_overflow};

fn read<'a>(
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> (Option<Usage>, Option<u64>, u64, bool, bool) {
    let mut scanner = Scanner::default();
    chunks.into_iter().for_each(|chunk| scanner.feed(chunk));
    (
        scanner.usage(),
        scanner.unbilled_output(),
        scanner.unknown_output(),
        scanner.ran_server_tool(),
        scanner.error(),
    )
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((body, &[high, low])) = input.split_last_chunk() else {
        return;
    };
    let whole = read([body]);
    let (head, tail) =
        body.split_at(usize::from(u16::from_be_bytes([high, low])) % (body.len() + 1));
    assert_eq!(read([head, &[], tail]), whole);
    assert_eq!(read(body.chunks(1)), whole);
    assert_eq!(read(body.chunks(usize::from(low) + 2)), whole);
    read_overflow(body);
    if let Ok(json) = Json::parse(body) {
        Scanner::default().feed_event(json.tree().root());
    }
});

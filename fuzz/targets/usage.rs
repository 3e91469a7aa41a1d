//! Any bytes as a response or an error. However it is split, it must read the same.
//!
//! A whole event may be read by the template of an earlier one, and a single byte never is. So this
//! also holds that short cut equal to the parser.
#![no_main]

use tokguard::internal::{Scanner, read_http_overflow};

fn read<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut scanner = Scanner::default();
    chunks.into_iter().for_each(|chunk| scanner.feed(chunk));
    format!("{scanner:?}")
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
    read_http_overflow([200, 400, 413][usize::from(high % 3)], body);
});

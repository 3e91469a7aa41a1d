//! A large file must not be decoded whole. This is its own program so that it can count allocations.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokguard::internal::ModelSpec;
use tokguard::internal::media::{Clip, Data, Detail, Item, Kind, Options};

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(
            LIVE.fetch_add(layout.size(), Relaxed) + layout.size(),
            Relaxed,
        );
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn ten_megabytes_are_measured_in_less_than_one() {
    let around = |head: &[u8], tail: &[u8]| [head, &vec![7; 10_000_000], tail].concat();
    let files = [
        around(b"GIF89a\x00\x04\x00\x04", b""),
        around(b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0data\0\0\0\0", b""),
        // The stream's length is not at hand, so its end has to be searched for.
        around(
            b"%PDF-1.7\n3 0 obj<</Length 4 0 R>>stream\n",
            b"\nendstream endobj 1 0 obj<</Pages 2 0 R>>endobj 2 0 obj<</Type/Page>>endobj \
              trailer<</Root 1 0 R>>",
        ),
    ];
    let spec = ModelSpec::of("claude-sonnet-4-5".into());
    for file in files {
        let plain = STANDARD.encode(file).into_bytes();
        let wrapped = plain.chunks(76).collect::<Vec<_>>().join(&b'\n');
        for text in [plain, wrapped] {
            let item = Item {
                kind: Kind::Document,
                data: Data::Base64(&text),
                detail: Detail::Auto,
                clip: Clip::default(),
                options: Options::default(),
            };
            let before = LIVE.load(Relaxed);
            PEAK.store(before, Relaxed);
            assert_eq!(spec.media.cost(&item, spec.fast()).unwrap().unknown, None);
            assert!(PEAK.load(Relaxed) - before < 1_000_000);
        }
    }
}

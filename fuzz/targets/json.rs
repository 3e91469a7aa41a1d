//! Any bytes as JSON, read by tokguard and by serde_json.
#![no_main]

#[path = "../../tests/json/oracle.rs"]
mod oracle;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    oracle::assert_agrees(input);
});

//! Every back end equals its twin, at every length and offset.

use super::scalar::{self, Unit};
use super::{portable, storage};

/// Bytes that matter to JSON, some that nearly do, and plain ones in varying measure.
fn samples() -> impl Iterator<Item = Vec<u8>> {
    const ODD: &[u8] =
        b"\\\\\\\\\"\"nnrtbf/u\n\t\x00\x0B\x1F\x20\x21\x23\x5B\x5D\x7F\x80\xA2\xDC\xFF";
    let mut rng = fastrand::Rng::with_seed(1);
    let random = (0..40_000).map(move |round| {
        let (mut bytes, rarity) = (Vec::new(), 1 << (round % 9));
        while bytes.len() < round % 300 {
            match rng.usize(..rarity + 3) {
                0 if round % 2 == 0 => bytes.push(ODD[rng.usize(..ODD.len())]),
                0 | 1 => bytes.extend([b'\\', b"\"\\/btnfr"[rng.usize(..8)]]),
                _ => bytes.push(rng.alphanumeric() as u8),
            }
        }
        bytes
    });
    let after_backslash =
        (0..=255).map(|byte| [&[b'a'; 63][..], &[b'\\', byte], &[b'a'; 70]].concat());
    let runs = ODD.iter().map(|&byte| vec![byte; 20_001]);
    random.chain(after_backslash).chain(runs)
}

fn lengths_agree<T: Unit, const JSON: bool, const ENCODED: bool>(units: &[T]) {
    let expected = scalar::extra_len::<T, JSON, ENCODED>(units);
    assert_eq!(portable::extra_len::<T, JSON, ENCODED>(units), expected);
    assert_eq!(super::extra_len::<T, JSON, ENCODED>(units), expected);
}

#[test]
fn lengths() {
    for bytes in samples() {
        lengths_agree::<u8, true, true>(&bytes);
        assert_eq!(portable::escapes_len(&bytes), super::escapes_len(&bytes));
        lengths_agree::<u8, true, false>(&bytes);
        lengths_agree::<u8, false, false>(&bytes);
        assert_eq!(
            super::escapes_len(&bytes),
            scalar::extra_len::<u8, true, true>(&bytes)
        );
        let wide: Vec<u16> = bytes
            .iter()
            .map(|&byte| u16::from(byte) << (byte % 3 * 4))
            .collect();
        lengths_agree::<u16, true, false>(&wide);
        lengths_agree::<u16, false, false>(&wide);
        let wider: Vec<u32> = bytes
            .iter()
            .map(|&byte| u32::from(byte) << (byte % 4 * 4))
            .collect();
        lengths_agree::<u32, true, false>(&wider);
        lengths_agree::<u32, false, false>(&wider);
    }
}

#[test]
fn string_runs() {
    for bytes in samples() {
        let run = scalar::string_run(&bytes);
        assert_eq!(portable::string_run(&bytes), run);
        assert_eq!(super::string_run(&bytes), run);
        let plain = !(run.escapes || run.wide) && bytes.get(run.len) == Some(&b'"');
        let short = (plain && run.len < 16 && bytes.len() >= 16).then_some(run.len);
        assert_eq!(portable::short_string(&bytes), short);
        assert_eq!(super::short_string(&bytes), short);
    }
}

#[test]
fn unescaping() {
    for (round, bytes) in samples().enumerate() {
        let bytes = &bytes[..scalar::string_run(&bytes).len];
        let middle = if round % 3 == 0 { &b"\\u0041"[..] } else { b"" };
        let bytes = [bytes, middle, bytes].concat();
        for take in [round % 100, bytes.len()] {
            let run = |unescape: fn(&[u8], usize, &mut Vec<u8>) -> usize| {
                let mut out = b"before".to_vec();
                (unescape(&bytes, take, &mut out), out)
            };
            assert_eq!(run(portable::unescape), run(scalar::unescape));
            assert_eq!(run(super::unescape), run(scalar::unescape));
        }
    }
}

#[test]
fn top_bits() {
    for bytes in samples() {
        if let Some(block) = bytes.first_chunk() {
            assert_eq!(super::top_two_bits(block), scalar::top_two_bits(block));
        }
    }
}

#[test]
fn storage_is_the_units_own_bytes() {
    assert_eq!(
        storage(&[1u16, 2]),
        [1u16.to_ne_bytes(), 2u16.to_ne_bytes()].concat()
    );
}

#[test]
fn narrowing() {
    for (round, bytes) in samples().enumerate().step_by(5) {
        let units: Vec<u16> = bytes
            .iter()
            .map(|&byte| u16::from(byte) << (byte >> 7 << 3))
            .collect();
        let take = round % 400;
        let len = bytes
            .iter()
            .take(take)
            .take_while(|byte| byte.is_ascii())
            .count();
        for narrow in [scalar::narrow, portable::narrow, super::narrow] {
            let mut out = Vec::new();
            assert_eq!(
                (narrow(&units, take, &mut out), &out[..]),
                (len, &bytes[..len])
            );
        }
    }
}

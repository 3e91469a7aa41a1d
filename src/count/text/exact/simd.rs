//! Picks the build of the counter that suits the processor, and gives it that processor's masks.

#![allow(unsafe_code)]

use super::ascii::Masks;
use super::tables::Tables;
use super::{Vocabulary, counter};

pub fn count(vocabulary: Vocabulary, tables: &Tables, text: &str) -> u64 {
    #[cfg(target_arch = "x86_64")]
    if avx2::available() {
        // SAFETY: the line above found every feature that the callee needs.
        return unsafe { avx2::count(vocabulary, tables, text) };
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every 64-bit Arm processor has NEON.
    let masks = |block: &_| unsafe { neon::masks(block) };
    #[cfg(not(target_arch = "aarch64"))]
    let masks = Masks::new;
    counter::count(vocabulary, tables, text, masks)
}

#[cfg(target_arch = "aarch64")]
mod neon {
    use std::arch::aarch64::vorrq_u8;

    use super::super::ascii::WIDTH;
    use super::Masks;
    use crate::simd::neon::{between, equals, mask, top_bit};

    #[inline]
    #[target_feature(enable = "neon")]
    pub fn masks(block: &[u8; WIDTH]) -> Masks {
        let equal = |byte| mask(block, |row| equals(row, byte));
        let range = |first, last| mask(block, |row| between(row, first, last));
        let newline = mask(block, |row| {
            vorrq_u8(equals(row, b'\n'), equals(row, b'\r'))
        });
        let space = equal(b' ');
        Masks {
            upper: range(b'A', b'Z'),
            lower: range(b'a', b'z'),
            digit: range(b'0', b'9'),
            newline,
            blank: range(b'\t', b'\r') & !newline | space,
            space,
            slash: equal(b'/'),
            apostrophe: equal(b'\''),
            non_ascii: mask(block, |row| top_bit(row)),
        }
    }

    #[test]
    fn masks_equal_their_scalar_twin() {
        for shift in 0..=u8::MAX {
            let block = std::array::from_fn(|at| shift.wrapping_add(at as u8));
            // SAFETY: every 64-bit Arm processor has NEON.
            assert_eq!(unsafe { masks(&block) }, Masks::new(&block));
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::asm;
    use std::arch::x86_64::*;

    use super::super::ascii::WIDTH;
    use super::{Masks, Tables, Vocabulary, counter};

    pub fn available() -> bool {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt")
    }

    /// The counter's hot code is `inline(always)` so that it is compiled here with these features.
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
    pub fn count(vocabulary: Vocabulary, tables: &Tables, text: &str) -> u64 {
        counter::count(vocabulary, tables, text, |block| masks(block))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn masks(block: &[u8; WIDTH]) -> Masks {
        // SAFETY: the sizes are equal, and any bytes are a valid vector.
        let [low, high] = unsafe { std::mem::transmute::<[u8; WIDTH], [__m256i; 2]>(*block) };
        let splat = |byte: u8| _mm256_set1_epi8(byte.cast_signed());
        let bits = |half| opaque(_mm256_movemask_epi8(half).cast_unsigned().into());
        let equal = |byte| {
            let test = |half| bits(_mm256_cmpeq_epi8(half, splat(byte)));
            test(low) | test(high) << 32
        };
        let between = |first: u8, last: u8| {
            // Moves `first` to -128, so that one signed comparison checks both ends.
            let (shift, bound) = (splat(0x80 - first), splat(0x81 + (last - first)));
            let test = |half| bits(_mm256_cmpgt_epi8(bound, _mm256_add_epi8(half, shift)));
            test(low) | test(high) << 32
        };
        let (newline, space) = (equal(b'\n') | equal(b'\r'), equal(b' '));
        Masks {
            upper: between(b'A', b'Z'),
            lower: between(b'a', b'z'),
            digit: between(b'0', b'9'),
            newline,
            blank: between(b'\t', b'\r') & !newline | space,
            space,
            slash: equal(b'/'),
            apostrophe: equal(b'\''),
            non_ascii: bits(low) | bits(high) << 32,
        }
    }

    /// Hides where a mask came from. The compiler would otherwise move the arithmetic on masks back
    /// into vectors, a byte at a time, which makes a count of code about a fifth slower.
    #[inline(always)]
    fn opaque(mut mask: u64) -> u64 {
        // SAFETY: the assembly is only a comment.
        unsafe {
            asm!("/* {} */", inout(reg) mask, options(pure, nomem, nostack, preserves_flags))
        };
        mask
    }

    #[test]
    fn masks_equal_their_scalar_twin() {
        for shift in 0..=u8::MAX {
            let block = std::array::from_fn(|at| shift.wrapping_add(at as u8));
            if available() {
                // SAFETY: the line above found AVX2.
                assert_eq!(unsafe { masks(&block) }, Masks::new(&block));
            }
        }
    }
}

//! The loops that touch every byte of JSON text. Each has a scalar twin, which is its
//! specification; AVX2 is picked at run time. On Arm the routines in `neon` always run, and the
//! compiler vectorises those in `portable`.
//!
//! Inlining is forced here and in `count::text`. Left to the compiler, the wire formula and a check
//! of Chinese text take 19% longer, and an exact count of Chinese 13%.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod escapes;
#[cfg(target_arch = "aarch64")]
pub mod neon;
#[cfg_attr(
    target_arch = "aarch64",
    allow(dead_code, reason = "`neon` replaces some")
)]
mod portable;
mod scalar;
#[cfg(test)]
mod tests;

pub use scalar::{Run, Unit};

macro_rules! dispatch {
    ($name:ident $(::<$($generic:tt),*>)? ($($argument:expr),*)) => {{
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the callee needs only AVX2, which the line above found.
            return unsafe { avx2::$name$(::<$($generic),*>)?($($argument),*) };
        }
        portable::$name$(::<$($generic),*>)?($($argument),*)
    }};
}

/// As `dispatch!`, for a routine that `neon` has too.
macro_rules! dispatch_with_neon {
    ($name:ident($($argument:expr),*)) => {{
        #[cfg(target_arch = "aarch64")]
        // SAFETY: every 64-bit Arm processor has NEON.
        return unsafe { neon::$name($($argument),*) };
        #[cfg(not(target_arch = "aarch64"))]
        dispatch!($name($($argument),*))
    }};
}

/// For a routine that needs only what every processor of its kind has, and so can be inlined.
macro_rules! baseline {
    ($twin:ident::$name:ident($argument:expr)) => {{
        #[cfg(target_arch = "x86_64")]
        return avx2::$name($argument);
        #[cfg(target_arch = "aarch64")]
        // SAFETY: every 64-bit Arm processor has NEON.
        return unsafe { neon::$name($argument) };
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        $twin::$name($argument)
    }};
}

/// The length of a JSON string of plain ASCII that closes within 16 bytes.
#[inline(always)]
pub fn short_string(bytes: &[u8]) -> Option<usize> {
    baseline!(portable::short_string(bytes))
}

/// A mask of the top bit of each byte, and one of the bit below it.
#[inline(always)]
pub fn top_two_bits(block: &[u8; 64]) -> [u64; 2] {
    baseline!(scalar::top_two_bits(block))
}

/// Runs `work` as compiled for AVX2, if the processor has it. That reaches only the code
/// that is inlined into `work`.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("popcnt")
    {
        #[target_feature(enable = "avx2,bmi1,popcnt")]
        fn run<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the lines above found every feature that the callee needs.
        return unsafe { run(work) };
    }
    work()
}

/// Marks the branch that calls it as seldom taken.
#[cold]
#[inline(always)]
pub fn rarely() {}

/// How many bytes more than one each the units take, as UTF-8 or, with `JSON`, inside a JSON
/// string. With `ENCODED` the units are UTF-8 already.
#[inline]
pub fn extra_len<T: Unit, const JSON: bool, const ENCODED: bool>(units: &[T]) -> u64 {
    dispatch!(extra_len::<T, JSON, ENCODED>(units))
}

/// [`extra_len`] of UTF-8 inside a JSON string, with a short cut for keys and other short words.
#[inline(always)]
pub fn escapes_len(utf8: &[u8]) -> u64 {
    #[inline(never)]
    fn long(utf8: &[u8]) -> u64 {
        dispatch!(escapes_len(utf8))
    }
    if portable::is_short_and_plain(utf8) {
        0
    } else {
        long(utf8)
    }
}

/// How far a JSON string runs in plain bytes and two-byte escapes. It stops at a quote, a control
/// byte or any other backslash.
#[inline]
pub fn string_run(bytes: &[u8]) -> Run {
    dispatch_with_neon!(string_run(bytes))
}

/// Unescapes the first `take` bytes of a JSON string, or one more to complete an escape, and
/// returns how many it read. It stops early at a `\u` escape.
#[inline]
pub fn unescape(bytes: &[u8], take: usize, out: &mut Vec<u8>) -> usize {
    dispatch_with_neon!(unescape(bytes, take, out))
}

/// Of the first `take` units, appends those that come before any outside ASCII, as bytes, and
/// returns how many that was.
#[inline]
pub fn narrow<T: Unit>(units: &[T], take: usize, out: &mut Vec<u8>) -> usize {
    dispatch!(narrow(units, take, out))
}

/// The bytes that a string of any width is stored as.
pub fn storage<T: Unit>(units: &[T]) -> &[u8] {
    // SAFETY: `Unit` is implemented only for integers, all of whose bytes are initialised, and
    // the result covers the same memory for the same lifetime.
    unsafe { std::slice::from_raw_parts(units.as_ptr().cast(), size_of_val(units)) }
}

/// Starts to fetch the cache line of `place`, where the processor has a way to.
#[inline(always)]
pub fn prefetch<T>(place: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch reads nothing that a program can see.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(place).cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch reads nothing that a program can see.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) place, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = place;
}

/// Brings a table into the processor's cache, by calling `read` on one item of each cache line.
/// Reading it in order is much faster than missing the cache on one look-up at a time. With
/// [`prefetch`] in place of the reads, an exact count of new text takes about 8% longer.
pub fn warm<T, R>(table: &[T], read: impl Fn(&T) -> R) {
    const CACHE_LINE: usize = 64;
    for item in table.iter().step_by(CACHE_LINE / size_of::<T>()) {
        std::hint::black_box(read(item));
    }
}

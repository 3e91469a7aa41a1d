//! The loops that touch every byte of JSON text. Each has a scalar twin, which is its
//! specification; AVX2 or AVX-512 is picked at run time.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;
mod scalar;
#[cfg(test)]
mod tests;

#[cfg(target_arch = "x86_64")]
pub use avx2::short_string;
pub use portable::plain_len;
#[cfg(not(target_arch = "x86_64"))]
pub use portable::short_string;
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
    dispatch!(string_run(bytes))
}

/// Unescapes the first `take` bytes of a JSON string, or one more to complete an escape, and
/// returns how many it read. It stops early at a `\u` escape.
#[inline]
pub fn unescape(bytes: &[u8], take: usize, out: &mut Vec<u8>) -> usize {
    #[cfg(target_arch = "x86_64")]
    if avx512::available() {
        // SAFETY: the line above found every feature that the callee needs.
        return unsafe { avx512::unescape(bytes, take, out) };
    }
    unescape_in_rows(bytes, take, out)
}

#[inline]
fn unescape_in_rows(bytes: &[u8], take: usize, out: &mut Vec<u8>) -> usize {
    dispatch!(unescape(bytes, take, out))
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
    #[cfg(not(target_arch = "x86_64"))]
    let _ = place;
}

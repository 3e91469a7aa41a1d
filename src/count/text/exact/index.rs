//! A perfect hash: each of a fixed set of hashes gets a slot to itself.
//!
//! Hashes fall into small buckets. Each bucket stores a one-byte "pilot", found by trial, that
//! sends all its members to free slots. A look-up never probes twice, whatever the input.

use std::cmp::Reverse;

use crate::simd;

pub const SLOTS: usize = 1 << 18;
const BUCKETS: usize = 1 << 16;

pub struct Index {
    pilots: Box<[u8; BUCKETS]>,
}

impl Index {
    /// Panics if some bucket has no pilot. The sets are fixed, and the tests build them all.
    pub fn new(hashes: &[u64]) -> Self {
        // A counting sort, which leaves bucket `n` in `members[starts[n]..starts[n + 1]]`.
        let mut starts = vec![0_u32; BUCKETS + 1];
        for &hash in hashes {
            starts[bucket(hash)] += 1;
        }
        for n in 0..BUCKETS {
            starts[n + 1] += starts[n];
        }
        let mut members = vec![0; hashes.len()];
        for &hash in hashes {
            let start = &mut starts[bucket(hash)];
            *start -= 1;
            members[*start as usize] = hash as u32;
        }
        let members = |n: usize| &members[starts[n] as usize..starts[n + 1] as usize];

        let mut largest_first: Vec<_> = (0..BUCKETS)
            .map(|n| (members(n).len() as u8, n as u16))
            .collect();
        largest_first.sort_unstable_by_key(|&(size, _)| Reverse(size));
        let mut pilots = filled(0);
        let mut taken = filled(false);
        for (_, n) in largest_first {
            let members = members(n.into());
            pilots[usize::from(n)] = (0..=u8::MAX)
                .find(|&pilot| Self::claim(members, pilot, &mut taken))
                .expect("every bucket of a shipped vocabulary has a pilot");
        }
        Self { pilots }
    }

    pub fn warm(&self) {
        simd::warm(&*self.pilots, u8::clone);
    }

    /// The slot of a hash in the set, or some slot for any other.
    #[inline(always)]
    pub fn slot(&self, hash: u64) -> usize {
        self.finder()(hash)
    }

    /// [`Self::slot`] as a function that holds the address of the pilots, for use in a loop.
    #[inline(always)]
    pub fn finder(&self) -> impl Fn(u64) -> usize {
        let pilots = &*self.pilots;
        move |hash| Self::steer(hash as u32, pilots[bucket(hash)])
    }

    /// Takes the slots that `pilot` gives to `members`, if they are all free and distinct.
    fn claim(members: &[u32], pilot: u8, taken: &mut [bool; SLOTS]) -> bool {
        let slots = members.iter().map(|&member| Self::steer(member, pilot));
        if slots.clone().fold(false, |any, slot| any | taken[slot]) {
            return false;
        }
        let clash = slots
            .clone()
            .position(|slot| std::mem::replace(&mut taken[slot], true));
        slots
            .take(clash.unwrap_or(0))
            .for_each(|slot| taken[slot] = false);
        clash.is_none()
    }

    #[inline(always)]
    fn steer(member: u32, pilot: u8) -> usize {
        ((member ^ u32::from(pilot)).wrapping_mul(0x9E37_79B1) >> (32 - SLOTS.ilog2())) as usize
    }
}

#[inline(always)]
fn bucket(hash: u64) -> usize {
    (hash >> (64 - BUCKETS.ilog2())) as usize
}

/// An array that never passes through the stack.
pub fn filled<T: Clone, const N: usize>(value: T) -> Box<[T; N]> {
    let Ok(array) = vec![value; N].try_into() else {
        unreachable!("the vector has N elements")
    };
    array
}

/// A quick hash of 128 bits.
#[inline(always)]
pub fn mix(low: u64, high: u64) -> u64 {
    let product =
        u128::from(low ^ 0x243F_6A88_85A3_08D3) * u128::from(high ^ 0x9E37_79B9_7F4A_7C15);
    product as u64 ^ (product >> 64) as u64
}

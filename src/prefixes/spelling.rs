//! A keyed hash of values exactly as they were given.
//!
//! It is far quicker than a bill's fingerprint, because nothing is decoded, sorted or understood.
//! The same value in another form or key order has another hash, which costs only a second reading.

use crate::count::text::memo;
use crate::input::{Kind, Number, Text, Value};

/// The buffer is replaced by its hash once it holds more than this.
const FULL: usize = 4 << 10;
/// A longer string is hashed where it lies, and a shorter one is copied to the buffer.
const SHORT: usize = 512;
const HEADER: usize = 4;
/// A sample reads at most this many bytes of each string.
const SAMPLED: usize = 8 << 10;
/// JSON is hashed in blocks of this size, so that the hash of a longer prefix goes on from that of a
/// shorter one.
const BLOCK: usize = 16 << 10;

// A header's low three bits say what follows it. The values 0 to 4 are the forms of a `Text`.
const BYTES: u8 = 5;
const NUMBER: u8 = 6;
const NOTHING: u8 = 7;
/// The header of the end of a container holds this number, where others hold a [`Kind`].
const END: usize = 8;
/// The header of a short string is one byte, and holds this number plus the string's length.
const WORDS: usize = 16;
/// The bytes that a short string takes in the buffer, with its header.
const WORD: usize = 16;

pub struct Spelling {
    buffer: [u8; FULL + HEADER + SHORT],
    len: usize,
    /// How much of each string is read.
    longest: usize,
    /// How many bytes of JSON are in the buffer, as the hashes of their blocks.
    json_len: usize,
}

impl Spelling {
    #[inline]
    pub fn new() -> Self {
        Spelling {
            buffer: [0; _],
            len: 0,
            longest: usize::MAX,
            json_len: 0,
        }
    }

    pub fn clear(&mut self) {
        (self.len, self.json_len) = (0, 0);
    }

    /// The hash of all that has been written. More can be written afterwards.
    pub fn hash(&self) -> u128 {
        memo::hash(&self.buffer[..self.len])
    }

    /// A hash of only what `write` writes, which leaves out the ends of long strings. It can rule a
    /// match out, but not prove one. What was written before is lost.
    pub fn sample<E>(&mut self, write: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<u64, E> {
        self.clear();
        self.longest = SAMPLED;
        let sample = write(self).map(|()| self.hash() as u64);
        self.longest = usize::MAX;
        self.clear();
        sample
    }

    /// The hash of `json`. If this was called before, `json` must begin with what that call was
    /// given.
    pub fn hash_json(&mut self, json: &[u8]) -> u128 {
        let (blocks, rest) = json[self.json_len..].as_chunks::<BLOCK>();
        blocks.iter().for_each(|block| self.bytes(block));
        self.json_len += blocks.len() * BLOCK;
        let halves = [self.hash(), memo::hash(rest)];
        memo::hash(halves.map(u128::to_le_bytes).as_flattened())
    }

    /// Writes a value of a tape as a walk over the caller's objects would write it.
    pub fn value(&mut self, value: Value) {
        match value.kind() {
            Kind::Text => self.text(value.as_text().unwrap_or(Text::EMPTY)),
            Kind::Bytes => self.bytes(value.as_bytes().unwrap_or_default()),
            Kind::Number => value.as_number().map_or((), |number| self.number(number)),
            kind @ (Kind::Null | Kind::False | Kind::True) => self.kind(kind),
            kind @ (Kind::Array | Kind::Object) => {
                self.kind(kind);
                for child in value.children() {
                    if kind == Kind::Object {
                        self.text(child.key());
                    }
                    self.value(child);
                }
                self.end();
            }
        }
    }

    /// Writes a literal, or the start of a container.
    #[inline(always)]
    pub fn kind(&mut self, kind: Kind) {
        self.header(kind as usize, NOTHING);
    }

    /// Writes the end of a container.
    #[inline(always)]
    pub fn end(&mut self) {
        self.header(END, NOTHING);
    }

    /// Writes a string or a key.
    #[inline(always)]
    pub fn text(&mut self, text: Text) {
        match text.storage() {
            (word, 0) if word.len() < WORD => {
                let mut padded = [0; WORD];
                padded[WORD - word.len()..].copy_from_slice(word);
                self.word(padded, word.len());
            }
            (stored, form) => self.stored(stored, form),
        }
    }

    /// As [`Spelling::text`], for a string in the last `len` bytes of `padded`. `len` is less than
    /// 16. Most strings are keys and keywords, and this takes them with no branch on their length,
    /// which makes a resent history 5% quicker.
    #[inline(always)]
    pub fn word(&mut self, padded: [u8; WORD], len: usize) {
        static MASKS: [[u8; WORD]; 2] = [[0; WORD], [u8::MAX; WORD]];
        let mask = MASKS.as_flattened()[len % WORD..]
            .first_chunk()
            .expect("there is room");
        let word = u128::from_le_bytes(padded) & u128::from_le_bytes(*mask);
        let header = (WORDS + len) << 3 | usize::from(NOTHING);
        let start = self.reserve(WORD);
        self.buffer[start..start + WORD].copy_from_slice(&(word | header as u128).to_le_bytes());
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.stored(bytes, BYTES);
    }

    pub fn number(&mut self, number: Number) {
        let (form, bits) = match number {
            Number::Int(int) => (0, int),
            Number::Float(float) => (1, float.to_bits().into()),
            Number::Huge(len) => (2, len as i128),
        };
        *self
            .header(form, NUMBER)
            .first_chunk_mut()
            .expect("there is room") = bits.to_le_bytes();
        self.len += size_of::<i128>();
    }

    /// Returns where the next `len` bytes go.
    #[inline(always)]
    fn reserve(&mut self, len: usize) -> usize {
        let start = if self.len > FULL {
            self.condense().min(FULL)
        } else {
            self.len
        };
        self.len = start + len;
        start
    }

    /// Writes a header, and returns the room after it.
    #[inline(always)]
    fn header(&mut self, len: usize, what: u8) -> &mut [u8] {
        let start = self.reserve(HEADER);
        let (header, room) = self.buffer[start..start + HEADER + SHORT].split_at_mut(HEADER);
        header.copy_from_slice(&((len as u32) << 3 | u32::from(what)).to_le_bytes());
        room
    }

    #[inline(never)]
    fn stored(&mut self, stored: &[u8], what: u8) {
        if stored.len() > SHORT {
            return self.long(stored, what);
        }
        self.header(stored.len(), what)[..stored.len()].copy_from_slice(stored);
        self.len += stored.len();
    }

    fn long(&mut self, stored: &[u8], what: u8) {
        let hash = memo::hash(&stored[..stored.len().min(self.longest)]);
        let room = self.header(stored.len().min(u32::MAX as usize >> 3), what);
        room[..size_of::<u128>()].copy_from_slice(&hash.to_le_bytes());
        self.len += size_of::<u128>();
    }

    /// Replaces the buffer by its hash, and returns the length of that.
    #[cold]
    fn condense(&mut self) -> usize {
        let hash = self.hash().to_le_bytes();
        self.buffer[..hash.len()].copy_from_slice(&hash);
        hash.len()
    }
}

//! What Claude's tokenizer makes of each character. `tools/vocab/claude.py` writes the table.

/// One kind in the low three bits, and flags above it.
#[derive(Clone, Copy)]
pub struct Class(u8);

/// Characters of one kind form a run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Letters and vowel signs, outside Han, Hangul and the astral planes.
    Letter,
    Blank,
    /// ASCII and Arabic digits.
    Digit,
    /// ASCII punctuation, and two dozen common signs.
    Punctuation,
    /// Other signs, and accents that are not part of a letter.
    Symbol,
    /// Other digits and numerals.
    Numeral,
    /// Han, Hangul, emoji and all else.
    Other,
    /// The NUL after the text. Normalised text has none of its own.
    End,
}

const TABLE: &[u8] = match include_bytes!("../../../../data/vocab/claude_classes.bin").split_at(8) {
    (b"classes1", table) => table,
    _ => panic!("claude_classes.bin has an unknown format"),
};
static BASIC_PLANE: &[u8; 1 << 16] = TABLE.first_chunk().expect("a class for each code point");

impl Class {
    const UPPER: u8 = 1 << 3;
    const PREVENTS_ALL_CAPS: u8 = 1 << 4;
    const SIGN: u8 = 1 << 5;
    const DECIMAL: u8 = 1 << 6;
    const UNSTABLE: u8 = 1 << 7;
    const ASTRAL: Class = Class(6 | Self::UNSTABLE);

    /// The class of the character that starts at `utf8[at]`, and where it ends.
    #[inline]
    pub fn read(utf8: &[u8], at: usize) -> (Class, usize) {
        let lead = usize::from(utf8[at]);
        let tail = |n: usize| usize::from(utf8[at + n] & 0x3F);
        let (code, len) = match lead {
            ..0x80 => (lead, 1),
            0x80..0xE0 => ((lead & 0x1F) << 6 | tail(1), 2),
            0xE0..0xF0 => ((lead & 0x0F) << 12 | tail(1) << 6 | tail(2), 3),
            _ => return (Self::ASTRAL, at + 4),
        };
        (Class(BASIC_PLANE[code]), at + len)
    }

    pub fn of(character: char) -> Class {
        let class = BASIC_PLANE.get(character as usize);
        class.map_or(Self::ASTRAL, |&class| Class(class))
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self.0 & 7 {
            0 => Kind::Letter,
            1 => Kind::Blank,
            2 => Kind::Digit,
            3 => Kind::Punctuation,
            4 => Kind::Symbol,
            5 => Kind::Numeral,
            6 => Kind::Other,
            _ => Kind::End,
        }
    }

    /// A capital that has a small form.
    pub fn is_upper(self) -> bool {
        self.0 & Self::UPPER != 0
    }

    /// A small letter, or a letter without case.
    pub fn prevents_all_caps(self) -> bool {
        self.0 & Self::PREVENTS_ALL_CAPS != 0
    }

    /// At the edge of a run that is not a word, it takes a marker for a space beside it.
    #[inline]
    pub fn is_sign(self) -> bool {
        self.0 & Self::SIGN != 0
    }

    /// A digit, unlike a fraction or a superscript.
    pub fn is_decimal(self) -> bool {
        self.0 & Self::DECIMAL != 0
    }

    /// Normalising may change it, or join it to the character before.
    #[inline]
    pub fn is_unstable(self) -> bool {
        self.0 & Self::UNSTABLE != 0
    }

    /// A variation selector, which stays with a symbol or numeral before it.
    #[inline]
    pub fn is_selector(self) -> bool {
        self.kind() == Kind::Other && self.is_sign()
    }
}

//! Estimates from a small fitted table.

/// Costs are fixed-point numbers with this many units to a token.
pub const UNIT: u64 = 64;

/// The tokenizer family that a table was fitted to.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Table {
    O200k,
    Cl100k,
    Gemini,
    ClaudeOld,
    ClaudeNew,
    Qwen,
    DeepSeek,
    Mistral,
    Llama,
    Generic,
}

static PAIRS: &[u8; 1 << 16] = include_bytes!("../../../data/text/o200k.bin");

impl Table {
    /// The estimated tokens in `utf8`, in [`UNIT`]s.
    pub fn cost(self, utf8: &[u8]) -> u64 {
        let weight = |pair: &[u8]| PAIRS[usize::from(u16::from_le_bytes([pair[0], pair[1]]))];
        let rest: u64 = utf8.windows(2).map(|pair| u64::from(weight(pair))).sum();
        if utf8.is_empty() { 0 } else { UNIT + rest }
    }
}

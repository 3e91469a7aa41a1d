//! Nodes in as few bits as they need. Neighbours have nearly equal handles, so each page of nodes
//! stores only how they differ. Any node can still be read by its index.

use std::collections::TryReserveError;

use super::tape::Node;

/// As many nodes as a word has bits, so that a column of `n` bits a node takes `n` words.
pub const PAGE: usize = u64::BITS as usize;
/// The halves of a node's two words.
const COLUMNS: usize = 4;

struct Page {
    first_word: u32,
    /// What is added to each stored number of a column, except to 0, which stands for itself.
    bases: [u32; COLUMNS],
    /// The bits in each stored number of a column.
    widths: [u8; COLUMNS],
}

#[derive(Default)]
pub struct PackedNodes {
    pages: Vec<Page>,
    words: Vec<u64>,
}

impl PackedNodes {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.pages.len() * PAGE
    }

    /// Appends whole pages of nodes: all of them or, without the memory, none.
    pub fn extend(&mut self, nodes: &[Node]) -> Result<(), TryReserveError> {
        self.pages.try_reserve(nodes.len() / PAGE)?;
        self.words.try_reserve(2 * nodes.len())?;
        for nodes in nodes.as_chunks::<PAGE>().0 {
            let mut page = Page {
                first_word: self.words.len() as u32,
                bases: [0; COLUMNS],
                widths: [0; COLUMNS],
            };
            let columns = [
                nodes.map(|node| node.key as u32),
                nodes.map(|node| (node.key >> 32) as u32),
                nodes.map(|node| node.value as u32),
                nodes.map(|node| (node.value >> 32) as u32),
            ];
            for (column, numbers) in columns.iter().enumerate() {
                (page.bases[column], page.widths[column]) = self.push_column(numbers);
            }
            self.pages.push(page);
        }
        Ok(())
    }

    /// Returns the column's base and width.
    fn push_column(&mut self, numbers: &[u32; PAGE]) -> (u32, u8) {
        let below = numbers.iter().map(|number| number.wrapping_sub(1));
        let base = below.fold(u32::MAX, u32::min);
        let stored = numbers.map(|number| number.saturating_sub(base));
        let width = u32::BITS - stored.iter().fold(0, |all, one| all | one).leading_zeros();
        let (mut bits, mut filled) = (0, 0);
        for number in stored {
            bits |= u128::from(number) << filled;
            filled += width;
            if filled >= u64::BITS {
                self.words.push(bits as u64);
                (bits, filled) = (bits >> u64::BITS, filled - u64::BITS);
            }
        }
        (base, width as u8)
    }

    pub fn get(&self, index: usize) -> Node {
        let page = &self.pages[index / PAGE];
        let word = |at: usize| u128::from(self.words.get(at).copied().unwrap_or(0));
        let mut start = page.first_word as usize;
        let [key_low, key_high, low, high] = std::array::from_fn(|column| {
            let width = usize::from(page.widths[column]);
            let bit = index % PAGE * width;
            let bits = word(start + bit / 64) | word(start + bit / 64 + 1) << 64;
            start += width;
            match (bits >> (bit % 64)) as u64 & ((1 << width) - 1) {
                0 => 0,
                stored => stored + u64::from(page.bases[column]),
            }
        });
        Node {
            key: key_high << 32 | key_low,
            value: high << 32 | low,
        }
    }
}

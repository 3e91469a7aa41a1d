//! The figures that providers report, and what they come to.

/// A provider's bill, with one meaning for every API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Cache reads and writes included.
    pub input_tokens: u64,
    /// Reasoning included.
    pub output_tokens: u64,
    pub cached_tokens: u64,
    pub reasoning_tokens: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    /// All input.
    Prompt,
    /// Input, less any `CacheRead` and `CacheWrite`.
    Input,
    CacheRead,
    CacheWrite,
    /// Cache reads that the input figure already holds.
    CachedWithin,
    /// Audio input.
    Audio,
    Output,
    /// Reasoning that `Output` already holds.
    Reasoning,
    /// Reasoning that `Output` leaves out.
    Thoughts,
    Total,
}

const INPUT_FIELDS: usize = Field::Output as usize;
const FIELDS: usize = Field::Total as usize + 1;
/// Far above any bill, and low enough that no sum of figures overflows.
const LARGEST: u64 = 1 << 40;

#[derive(Default)]
pub struct Figures([Option<u64>; FIELDS]);

impl Figures {
    /// Takes `number` for `field`, if it is a count.
    pub fn set(&mut self, field: Field, number: f64) {
        if number >= 0.0 && number.fract() == 0.0 {
            self.0[field as usize] = Some((number as u64).min(LARGEST));
        }
    }

    /// Takes in a later report. Streams send running totals, so later figures replace earlier ones,
    /// but some hosts fill the side that they have nothing to say about with zeros.
    pub fn update(&mut self, later: &Figures) {
        for side in [0..INPUT_FIELDS, INPUT_FIELDS..FIELDS] {
            let filler = later.0[side.clone()].iter().flatten().all(|&n| n == 0);
            for i in side {
                let (old, new) = (self.0[i], later.0[i]);
                self.0[i] = if filler { old.or(new) } else { new.or(old) };
            }
        }
    }

    pub fn has_output(&self) -> bool {
        self.count(Field::Output) > 0
    }

    pub fn usage(&self) -> Option<Usage> {
        use Field::*;
        let get = |field| self.0[field as usize];
        [Prompt, Input, Output, Total].into_iter().find_map(get)?;

        let output = self.count(Output) + self.count(Thoughts);
        let beside_output = self.count(Total).saturating_sub(output);
        let (input, unlisted) = match (get(Prompt), get(Input)) {
            // Chat at xAI and Google shows reasoning in the total alone; Mistral does so for audio.
            (Some(all), _) => (all, beside_output.saturating_sub(all + self.count(Audio))),
            (_, Some(fresh)) => (fresh + self.count(CacheRead) + self.count(CacheWrite), 0),
            _ => (beside_output, 0),
        };
        let output = output + unlisted;
        let reasoning = self.count(Reasoning).max(self.count(Thoughts) + unlisted);
        Some(Usage {
            input_tokens: input,
            output_tokens: output,
            cached_tokens: self
                .count(CacheRead)
                .max(self.count(CachedWithin))
                .min(input),
            reasoning_tokens: reasoning.min(output),
        })
    }

    fn count(&self, field: Field) -> u64 {
        self.0[field as usize].unwrap_or(0)
    }
}

//! Token counts as providers report them, and their sum with one meaning for every API.

/// A count that a provider reports, under any of its names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Count {
    /// Input in the APIs that count cache reads and writes inside it.
    Prompt,
    /// Input in the APIs that may report `CacheRead` and `CacheWrite` beside it.
    Input,
    CacheRead,
    CacheWrite,
    /// Cache reads that the input count already holds.
    CacheReadInside,
    CacheWriteInside,
    /// The cache writes that last an hour or more.
    LongCacheWrite,
    /// What server-run tools added to the prompt, reported beside the input count.
    ToolUsePrompt,
    InputAudio,
    InputImage,
    InputVideo,
    CachedAudio,
    CachedImage,
    Output,
    /// Reasoning that `Output` already holds.
    Reasoning,
    /// Reasoning that is reported beside `Output`.
    Thoughts,
    OutputAudio,
    OutputImage,
    OutputVideo,
    Total,
    /// The part of the input and output that Cohere charges for.
    BilledInput,
    BilledOutput,
    AudioMillis,
    Pages,
    SearchUnits,
    WebSearches,
    FileSearches,
    /// The price of the call, in [`PICODOLLARS`].
    Cost,
    /// What OpenRouter's host charged, which is paid apart when the caller brought its own key.
    UpstreamCost,
}

/// Trillionths of a dollar in a dollar.
pub const PICODOLLARS: f64 = 1e12;

/// At least the number of variants of [`Count`].
const SLOTS: usize = 32;
/// Far above any bill, and low enough that no sum overflows.
const MAX_TOKENS: u64 = 1 << 40;
const MAX_COST: u64 = 1 << 60;

const INPUT_SIDE: u32 = mask(&[
    Count::Prompt,
    Count::Input,
    Count::CacheRead,
    Count::CacheWrite,
    Count::CacheReadInside,
    Count::CacheWriteInside,
    Count::LongCacheWrite,
    Count::InputAudio,
    Count::InputImage,
    Count::InputVideo,
    Count::CachedAudio,
    Count::CachedImage,
    Count::BilledInput,
]);
/// Without one of these, nothing was reported.
const MAIN_COUNTS: u32 = mask(&[
    Count::Prompt,
    Count::Input,
    Count::Output,
    Count::Total,
    Count::BilledInput,
    Count::BilledOutput,
    Count::AudioMillis,
    Count::Pages,
    Count::SearchUnits,
]);

const fn mask(counts: &[Count]) -> u32 {
    match counts {
        [] => 0,
        [first, rest @ ..] => 1 << *first as u32 | mask(rest),
    }
}

/// The counts of one report, which may overlap and may be missing.
#[derive(Clone, Default)]
pub struct RawCounts {
    values: [u64; SLOTS],
    /// One bit for each count that was reported, even as zero.
    present: u32,
}

/// What one call or pass used. The fields are those of Python's `Usage`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    /// Cache reads and writes included.
    pub input: u64,
    /// Reasoning included.
    pub output: u64,
    pub cached: u64,
    pub reasoning: u64,
    pub cache_write: u64,
    pub long_cache_write: u64,
    pub input_audio: u64,
    pub input_image: u64,
    pub input_video: u64,
    pub cached_audio: u64,
    pub cached_image: u64,
    pub output_audio: u64,
    pub output_image: u64,
    pub output_video: u64,
    /// Tokens that fill the window but are not charged for.
    pub free_input: u64,
    pub free_output: u64,
}

impl RawCounts {
    pub fn is_empty(&self) -> bool {
        self.present == 0
    }

    pub fn get(&self, count: Count) -> u64 {
        self.values[count as usize]
    }

    pub fn reported(&self, count: Count) -> Option<u64> {
        (self.present & mask(&[count]) != 0).then(|| self.get(count))
    }

    /// Takes `number`, if it is a count. Of several names for one count the largest wins, since
    /// some proxies add the other APIs' names with zeros.
    pub fn set(&mut self, count: Count, number: f64) {
        if let Some(number) = whole(number) {
            let most = match count {
                Count::Cost | Count::UpstreamCost => MAX_COST,
                _ => MAX_TOKENS,
            };
            self.values[count as usize] = self.get(count).max(number.min(most));
            self.present |= mask(&[count]);
        }
    }

    pub fn remove(&mut self, count: Count) {
        self.values[count as usize] = 0;
        self.present &= !mask(&[count]);
    }

    /// Adds one entry of a list to `count`.
    pub fn add(&mut self, count: Count, number: f64) {
        if whole(number).is_some() {
            self.set(count, self.get(count) as f64 + number);
        }
    }

    /// Takes in another report of the same moment, whichever of the two came first.
    pub fn merge(&mut self, other: &RawCounts) {
        for slot in slots(other.present) {
            self.values[slot] = self.values[slot].max(other.values[slot]);
        }
        self.present |= other.present;
    }

    /// Takes in a later report. Streams send running totals, so later counts replace earlier ones,
    /// but some hosts fill the side that they have nothing to say about with zeros.
    pub fn update(&mut self, later: &RawCounts) {
        if later.is_empty() {
            return;
        }
        if later.get(Count::Output) > 0 {
            self.values[Count::Total as usize] = 0; // it was the total of the earlier counts
        }
        for side in [INPUT_SIDE, !INPUT_SIDE].map(|side| side & later.present) {
            if slots(side).any(|slot| later.values[slot] > 0) {
                slots(side).for_each(|slot| self.values[slot] = later.values[slot]);
            }
        }
        self.present |= later.present;
    }

    /// What the counts come to, or `None` when they say nothing of the bill.
    pub fn tokens(&self) -> Option<Tokens> {
        use Count::*;
        if self.present & MAIN_COUNTS == 0 {
            return None;
        }
        let (input, output, unlisted) = self.input_and_output();
        let input = input.max(self.get(BilledInput));
        let output = output.max(self.get(BilledOutput));
        let free = |all: u64, billed| self.reported(billed).map_or(0, |billed| all - billed);
        let reasoning = self.get(Reasoning).max(self.get(Thoughts) + unlisted);
        let cached = self.get(CacheRead).max(self.get(CacheReadInside));
        let cached = cached.min(input);
        let written = self.get(CacheWrite).max(self.get(CacheWriteInside));
        let cache_write = written.min(input - cached);
        Some(Tokens {
            input,
            output,
            cached,
            reasoning: reasoning.min(output),
            cache_write,
            long_cache_write: self.get(LongCacheWrite).min(cache_write),
            input_audio: self.get(InputAudio).min(input),
            input_image: self.get(InputImage).min(input),
            input_video: self.get(InputVideo).min(input),
            cached_audio: self.get(CachedAudio).min(cached),
            cached_image: self.get(CachedImage).min(cached),
            output_audio: self.get(OutputAudio).min(output),
            output_image: self.get(OutputImage).min(output),
            output_video: self.get(OutputVideo).min(output),
            free_input: free(input, BilledInput),
            free_output: free(output, BilledOutput),
        })
    }

    /// Input, output, and the part of that output which only the total shows.
    ///
    /// Hosts differ on which counts lie inside others. Where there is a total, it decides.
    fn input_and_output(&self) -> (u64, u64, u64) {
        use Count::*;
        let (cache, tools) = (
            self.get(CacheRead) + self.get(CacheWrite),
            self.get(ToolUsePrompt),
        );
        let (listed, usual_input) = match self.get(Prompt) {
            0 => (self.get(Input), self.get(Input) + cache + tools),
            prompt => (prompt, prompt + tools),
        };
        let usual_output = self.get(Output) + self.get(Thoughts);
        let total = self.get(Total);
        if total == 0 {
            return (usual_input, usual_output, 0);
        }
        let inputs = [
            usual_input,
            listed + cache,
            listed + self.get(CacheReadInside) + self.get(CacheWriteInside),
            listed + self.get(InputAudio), // Mistral
            listed,
        ];
        for output in [usual_output, self.get(Output)] {
            // An input that is smaller than the cache counts cannot be one that includes them.
            let agrees = |&input: &u64| input + output == total && input >= cache;
            if let Some(input) = inputs.into_iter().find(agrees) {
                return (input, output, 0);
            }
        }
        let unlisted = total.saturating_sub(usual_input + usual_output);
        if listed == 0 {
            (usual_input + unlisted, usual_output, 0)
        } else {
            // Chat at xAI and Google shows reasoning in the total alone.
            (usual_input, usual_output + unlisted, unlisted)
        }
    }
}

impl Tokens {
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// For a reply that is an image: where it gives no breakdown, all of its output is that image.
    pub fn of_images(mut self) -> Tokens {
        if self.output_image == 0 {
            self.output_image = self.output - self.reasoning;
        }
        self
    }

    /// Adds another pass. Passes report no media.
    pub fn add(&mut self, pass: &Tokens) {
        self.input = self.input.saturating_add(pass.input);
        self.output = self.output.saturating_add(pass.output);
        self.cached = self.cached.saturating_add(pass.cached);
        self.cache_write = self.cache_write.saturating_add(pass.cache_write);
        self.long_cache_write = self.long_cache_write.saturating_add(pass.long_cache_write);
    }
}

fn whole(number: f64) -> Option<u64> {
    (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
}

/// The positions of the bits that are set.
fn slots(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let slot = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(slot)
    })
}

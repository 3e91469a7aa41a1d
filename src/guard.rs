//! The one formula behind every verdict.

/// What a model accepts. A limit that the model lacks, or that is not on record, is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Shared by input and output.
    pub context_window: Option<u64>,
    pub max_input_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
}

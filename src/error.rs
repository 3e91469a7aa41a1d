//! What can go wrong. No message holds prompt text.

/// The largest request, as JSON.
pub const MAX_BYTES: usize = 256 << 20;
/// The deepest nesting of arrays and objects.
pub const MAX_DEPTH: usize = 200;

pub type Result<T> = std::result::Result<T, Error>;

/// Boxed, so that a `Result` on the hot path stays two words wide.
pub type Error = Box<Fault>;

#[derive(Debug)]
pub enum Fault {
    /// The request is malformed at `path`.
    Invalid { path: String, reason: String },
    /// The request is past [`MAX_BYTES`] or [`MAX_DEPTH`].
    TooLarge { path: String, reason: String },
    /// No limit is on record for the model; `None` when no model was named.
    UnknownModel(Option<String>),
    /// An exact count was asked of a model whose vocabulary is not at hand.
    NoTokenizer(Option<String>),
    /// An error raised by the caller's own code, to be handed back unchanged.
    Foreign(Box<dyn std::error::Error + Send + Sync>),
}

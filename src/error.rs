//! What can go wrong. No message holds prompt text.

use crate::source::Text;

/// The largest request, as JSON.
pub const MAX_BYTES: usize = 256 << 20;
/// The deepest nesting of arrays and objects.
pub const MAX_DEPTH: usize = 200;

const MAX_PATH: usize = 160;

pub type Result<T> = std::result::Result<T, Error>;

/// Boxed, so that a `Result` on the hot path stays two words wide.
pub type Error = Box<Fault>;

#[derive(Debug)]
pub enum Fault {
    /// The request is malformed at `path`.
    Invalid { path: String, reason: String },
    /// The object at `path` has no JSON form.
    NotJson { path: String, reason: String },
    /// The request is past [`MAX_BYTES`] or [`MAX_DEPTH`].
    TooLarge { path: String, reason: String },
    /// No limit is on record for the model; `None` when no model was named.
    UnknownModel(Option<String>),
    /// An exact count was asked of a model whose vocabulary is not at hand.
    NoTokenizer(Option<String>),
    /// An error raised by the caller's own code, to be handed back unchanged.
    Foreign(Box<dyn std::error::Error + Send + Sync>),
}

/// One step of a path into a request.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    Key(Text<'a>),
    Index(usize),
}

impl Step<'_> {
    /// Appends `.key` or `[index]`. A key that could be prose is shown as `*`.
    pub fn append_to(self, path: &mut String) {
        match self {
            Step::Index(index) => path.push_str(&format!("[{index}]")),
            Step::Key(key) => {
                let word = key.word();
                let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-$".contains(byte);
                let shown = (1..=40).contains(&word.len()) && word.iter().all(plain);
                path.push_str(if path.is_empty() { "" } else { "." });
                path.push_str(&String::from_utf8_lossy(if shown { word } else { b"*" }));
            }
        }
    }
}

impl Fault {
    #[cold]
    pub fn invalid(reason: impl Into<String>) -> Error {
        Box::new(Fault::Invalid {
            path: String::new(),
            reason: reason.into(),
        })
    }

    #[cold]
    pub fn too_large(reason: &str) -> Error {
        Box::new(Fault::TooLarge {
            path: String::new(),
            reason: reason.into(),
        })
    }

    pub fn too_long() -> Error {
        Fault::too_large("the request is over 256 MiB as JSON")
    }

    pub fn too_deep() -> Error {
        Fault::too_large("the request is over 200 levels deep, or holds a cycle")
    }

    /// The same fault, as seen from one step further out.
    #[cold]
    pub fn within(mut self: Box<Self>, step: Step<'_>) -> Error {
        if let Fault::Invalid { path, .. }
        | Fault::NotJson { path, .. }
        | Fault::TooLarge { path, .. } = &mut *self
        {
            let mut outer = String::new();
            step.append_to(&mut outer);
            if !path.is_empty() && !path.starts_with('[') {
                outer.push('.');
            }
            path.insert_str(0, &outer);
            if path.len() > MAX_PATH {
                path.truncate(MAX_PATH - 3);
                path.push_str("...");
            }
        }
        self
    }
}

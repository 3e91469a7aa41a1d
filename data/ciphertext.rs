//! How the size of encrypted reasoning gives its tokens, each with its source.
//!
//! "Bills" and "runs" are those of the projects in licenses/recorded-requests.txt. The fit corrects
//! the ratio for each generation, with the weight of `EncryptedText` in framing.rs.

use super::Ciphertext;

/// English takes about 4.1 bytes a token in most vocabularies. The envelope is not known.
pub const UNKNOWN: Ciphertext = Ciphertext { envelope: 0, bytes_per_100_tokens: 412 };

/// Bills: the envelope is what `encrypted_content` takes for next to no reasoning.
pub const OPENAI: Ciphertext = Ciphertext { envelope: 860, ..UNKNOWN };

/// Bills: the same, for a thought signature.
pub const GEMINI: Ciphertext = Ciphertext { envelope: 75, ..UNKNOWN };

/// Runs: apart from its header, a signature is 103 bytes longer than thinking that is shown whole.
/// The ratio is that of such thinking.
pub const CLAUDE_OLD: Ciphertext = Ciphertext { envelope: 103, bytes_per_100_tokens: 396 };

/// Runs: the growth of the bill over steps whose thinking is not shown.
pub const CLAUDE_NEW: Ciphertext = Ciphertext { bytes_per_100_tokens: 278, ..CLAUDE_OLD };

//! What the shapes share: the [`Shape`] that each one fills in, the parts that readers report, and
//! readers for the pieces that several APIs spell alike.

mod billing_line;
pub mod blocks;
mod detect;
mod encrypted;
pub mod extras;
pub mod files;
pub mod history;
pub mod ignored;
pub mod inputs;
pub mod messages;
mod metadata;
pub mod output;
mod part;
pub mod parts;
mod reader;
mod reply_options;
mod server_tools;
pub mod settings;
mod shape;
pub mod tools;
pub mod unknown;

pub use billing_line::BillingLine;
pub use detect::{Detection, ModelHints, Sign, Signs, has_block, has_tool_key};
pub use encrypted::EncryptedReasoning;
pub use history::HistoryRules;
pub use ignored::ReadMode;
pub use output::Output;
pub use part::{Choice, Format, Part, Role, Setting, Sink, Tool, Unseen};
pub use reader::{MOST_UNKNOWN, Reader, ReaderNotes, Unknown};
pub use reply_options::ReplyOptions;
pub use server_tools::{is_server_tool, server_output};
pub use shape::{Api, Behaviour, Dialect, Endpoint, Shape, model_of};

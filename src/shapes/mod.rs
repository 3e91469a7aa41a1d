//! The request shapes, one file for each API. A shape's reader says what each part of a request
//! is, never what it costs. What several shapes share is in [`common`].

mod common;

mod anthropic;
mod chat;
mod converse;
mod gemini;
mod responses;

pub use common::{
    Api, Choice, EncryptedReasoning, Format, Output, Part, Reading, Role, Route, Setting, Sink,
    Tool, Unseen, find_route, is_server_tool, model_of,
};
pub use converse::is_prompt_arn;

impl Api {
    /// Every shape. When a body shows equally strong signs of several, the first of them is taken.
    pub const ALL: &[Api] = &[
        Api::of(&gemini::SHAPE),
        Api::of(&responses::SHAPE),
        Api::of(&converse::SHAPE),
        Api::of(&chat::SHAPE),
        Api::of(&anthropic::SHAPE),
    ];
}

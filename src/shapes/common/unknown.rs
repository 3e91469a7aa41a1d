//! Values that no reader knows. Each is counted as its JSON and listed, so that none is free.

use std::collections::HashSet;

use super::files::{self, File};
use super::reader::{Reader, is_blank};
use super::{Part, Unseen};
use crate::count::media;
use crate::error::Result;
use crate::input::compact::{self, Output};
use crate::input::{Kind, Text, Value};
use crate::scratch::Scratch;

pub fn block(reader: &mut Reader, value: Value) -> Result<()> {
    reader.unseen(value, Unseen::Block)?;
    // With `type` repeated, a parser downstream may take what looks like a file for text.
    if value.get(b"type").each().nth(1).is_some() {
        reader.data(value)?;
    } else {
        without_files(reader, value)?;
    }
    embedded_files(reader, value, value)
}

/// The members of `holder` that hold something, and whose keys `stray` picks.
#[cold]
pub fn members(reader: &mut Reader, holder: Value, stray: impl Fn(&[u8]) -> bool) -> Result<()> {
    holder
        .sorted()
        .filter(|member| stray(member.keyword()) && !is_blank(*member))
        .try_for_each(|member| block(reader, member))
}

/// The members of a body that carry a prompt in some other API than the one whose keys are `own`.
/// Gateways translate some of them, and SDKs merge `extra_body` into the body.
pub fn foreign(reader: &mut Reader, body: Value, own: &[&[u8]]) -> Result<()> {
    if body.kind() != Kind::Object {
        return Ok(());
    }
    let stray = |key: &[u8]| carries_prompt(key) && !own.contains(&key);
    if body.members().any(|member| stray(member.keyword())) {
        members(reader, body, stray)?;
    }
    extra_body(reader, body)
}

/// What a caller has already merged into the body is sent once.
fn extra_body(reader: &mut Reader, body: Value) -> Result<()> {
    let is_prompt = |member: &Value| {
        let key = member.keyword();
        let list = matches!(key, b"messages" | b"input" | b"contents");
        (list || carries_prompt(key)) && !is_blank(*member)
    };
    let json = |member: Value| {
        let mut json = member.keyword().to_vec();
        compact::write_sorted(member, &mut json);
        json
    };
    let mut merged: Option<HashSet<_>> = None;
    let extras = body.get(b"extra_body").each().flat_map(Value::sorted);
    for member in extras.filter(is_prompt) {
        let merged =
            merged.get_or_insert_with(|| body.members().filter(is_prompt).map(json).collect());
        if !merged.contains(&json(member)) {
            block(reader, member)?;
        }
    }
    Ok(())
}

fn carries_prompt(key: &[u8]) -> bool {
    matches!(
        key,
        b"system"
            | b"instructions"
            | b"systemInstruction"
            | b"system_instruction"
            | b"tools"
            | b"functions"
            | b"toolConfig"
            | b"documents"
    )
}

/// Counts a value as its JSON, less the files in it and its cache marker.
pub fn without_files(reader: &mut Reader, value: Value) -> Result<()> {
    let mut json = WithoutFiles(Scratch::take());
    if value.kind() == Kind::Object {
        compact::write_members(
            value.sorted().filter(|&member| !is_marker(member)),
            &mut json,
        );
    } else {
        compact::write_sorted(value, &mut json);
    }
    reader.emit(value, Part::Text(Text::Utf8(&json.0)))
}

/// A marker moves from turn to turn and is not read. Anything more under its key is counted.
fn is_marker(member: Value) -> bool {
    let is_setting = |field: Value| {
        matches!(
            (field.keyword(), field.word()),
            (b"type", b"ephemeral") | (b"ttl", b"5m" | b"1h")
        )
    };
    member.keyword() == b"cache_control"
        && member.as_text().is_none()
        && member.members().all(is_setting)
}

fn embedded_files(reader: &mut Reader, block: Value, value: Value) -> Result<()> {
    if value.kind() == Kind::Bytes || value.as_text().is_some_and(files::is_encoded) {
        return File::of(media::Kind::Image).given(reader, block, value, false);
    }
    value
        .children()
        .try_for_each(|child| embedded_files(reader, block, child))
}

struct WithoutFiles(Scratch<u8>);

impl Output for WithoutFiles {
    fn raw(&mut self, bytes: &[u8]) {
        self.0.raw(bytes);
    }

    fn string(&mut self, text: Text) {
        self.0.string(if files::is_encoded(text) {
            Text::EMPTY
        } else {
            text
        });
    }

    fn bytes(&mut self, _: &[u8]) {
        self.0.string(Text::EMPTY);
    }
}

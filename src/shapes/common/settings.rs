//! The settings that change the prompt.

use super::reader::Reader;
use super::{Choice, Format, Part, Setting, Unseen, output};
use crate::error::Result;
use crate::input::{Field, Kind, Value, pick};

/// `tool_choice` of Chat, Responses or Messages.
#[inline]
pub fn choice(reader: &mut Reader, field: Field) -> Result<()> {
    field.each().try_for_each(|value| {
        let [kind, name, function, mode, serial] = pick!(
            value,
            b"type",
            b"name",
            b"function" | b"custom",
            b"mode",
            b"disable_parallel_tool_use"
        );
        if serial.is_true() {
            reader.emit(value, Part::Setting(Setting::SerialCalls))?;
        }
        let name = if name.is_set() {
            name
        } else {
            function.get(b"name")
        };
        reader.labels(name)?;
        let word = [mode, kind]
            .into_iter()
            .find(|field| field.is_set())
            .map_or(value.word(), Field::tag);
        let choice = match word {
            _ if name.is_set() => Choice::Named(name.text()?),
            b"none" => Choice::None,
            b"required" | b"any" => Choice::Required,
            _ => Choice::Auto,
        };
        reader.emit(value, Part::Choice(choice))
    })
}

/// `parallel_tool_calls`.
#[inline]
pub fn parallel(reader: &mut Reader, field: Field) -> Result<()> {
    let mut off = field.each().filter(|value| value.kind() == Kind::False);
    off.try_for_each(|value| reader.emit(value, Part::Setting(Setting::SerialCalls)))
}

/// The format of the reply.
pub fn format(reader: &mut Reader, field: Field) -> Result<()> {
    field.each().try_for_each(|value| {
        let [kind, nested, name, description, schema, keyword] = pick!(
            value,
            b"type",
            b"json_schema",
            b"name",
            b"description",
            b"schema",
            b"properties" | b"items" | b"anyOf" | b"oneOf" | b"allOf" | b"enum" | b"$ref"
        );
        if kind.tag() == b"json_object" {
            reader.emit(value, Part::Setting(Setting::JsonMode))?;
        }
        let (name, description) = (name.text()?, description.text()?);
        let found = match schema.value() {
            Some(schema) => Format {
                name,
                description,
                schema,
            },
            // An SDK's `parse` takes a model class, which arrives here as its bare schema.
            None if keyword.is_set() || !name.is_empty() || !description.is_empty() => {
                return reader.emit(value, Part::Format(Format::of(value)));
            }
            None => return format(reader, nested),
        };
        format(reader, nested)?;
        reader.emit(value, Part::Format(found))
    })
}

/// `thinking`, `reasoning` or `reasoning_effort`.
#[inline]
pub fn thinking(reader: &mut Reader, field: Field) -> Result<()> {
    field.each().try_for_each(|value| {
        let [context, clear, mode, budget] = pick!(
            value,
            b"context" | b"keep",
            b"clear_thinking",
            b"mode",
            b"budget_tokens"
        );
        if mode.tag() == b"pro" {
            reader.unseen_fields(mode, Unseen::ProMode)?;
        }
        // The thinking counts against the cap, which must leave room for an answer.
        for budget in budget
            .each()
            .filter_map(|it| output::count(it).ok().flatten())
        {
            reader.least_cap(budget + 1);
        }
        if matches!(context.tag(), b"all_turns" | b"all") || (clear.is_set() && !clear.is_true()) {
            reader.emit(value, Part::Setting(Setting::KeepReasoning))?;
        } else if context.tag() == b"current_turn" {
            reader.emit(value, Part::Setting(Setting::DropReasoning))?;
        }
        reader.emit(value, Part::Setting(thinking_mode(value)))
    })
}

fn thinking_mode(value: Value) -> Setting {
    let [kind, effort, enabled] = pick!(value, b"type", b"effort", b"enabled");
    match [kind.tag(), effort.tag(), value.word()] {
        [b"disabled", ..] | [_, b"none", _] | [.., b"none"] => Setting::NoThinking,
        _ if enabled.is_set() && !enabled.is_true() => Setting::NoThinking,
        [b"adaptive", ..] => Setting::AdaptiveThinking,
        _ => Setting::Thinking,
    }
}

/// `context_management`: a list of edits, or an object that holds one.
#[inline]
pub fn context(reader: &mut Reader, field: Field) -> Result<()> {
    field.each().try_for_each(|value| {
        value
            .get(b"edits")
            .value()
            .unwrap_or(value)
            .children()
            .try_for_each(|edit| {
                if edit.get(b"type").tag().starts_with(b"clear_thinking") {
                    reader.emit(edit, Part::Setting(Setting::KeepReasoning))
                } else {
                    reader.unseen(edit, Unseen::Compaction)
                }
            })
    })
}

/// A document's `citations`.
pub fn citations(reader: &mut Reader, field: Field) -> Result<()> {
    let mut on = field.each().filter(|value| value.get(b"enabled").is_true());
    on.try_for_each(|value| reader.emit(value, Part::Setting(Setting::Citations)))
}

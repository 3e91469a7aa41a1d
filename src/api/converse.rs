//! Bedrock's Converse.

use super::files::File;
use super::reader::Reader;
use super::{Choice, Format, Part, Tool, Unseen, blocks, settings, tools};
use crate::error::Result;
use crate::media;
use crate::source::{Field, Kind, Value, pick};

pub fn read<'a>(reader: &mut Reader<'a, '_>, body: Value<'a>) -> Result<()> {
    let [
        messages,
        system,
        config,
        inference,
        output,
        extra,
        variables,
    ] = pick!(
        body,
        b"messages",
        b"system",
        b"toolConfig",
        b"inferenceConfig",
        b"outputConfig",
        b"additionalModelRequestFields",
        b"promptVariables",
    );
    let only_stored = variables.is_set() && !messages.is_set();
    let lists = if only_stored {
        None
    } else {
        Some(reader.lists(messages, "messages")?)
    };
    inference
        .each()
        .try_for_each(|each| reader.cap(each.object()?.get(b"maxTokens")))?;
    reader.unseen_fields(variables, Unseen::ServerState)?;
    for variable in variables.each().flat_map(Value::sorted) {
        block(reader, variable)?;
    }
    for fields in extra.each() {
        let [thinking, config] = pick!(
            fields,
            b"thinking",
            b"reasoning_config" | b"reasoningConfig"
        );
        settings::thinking(reader, thinking)?;
        settings::thinking(reader, config)?;
    }
    tools::define(reader, extra.get(b"tools").each(), tools::typed)?;
    for config in config.each() {
        let [listed, chosen] = pick!(config.object()?, b"tools", b"toolChoice");
        choice(reader, chosen)?;
        tools::define(reader, listed.each(), tool)?;
    }
    for format in output
        .get(b"textFormat")
        .get(b"structure")
        .get(b"jsonSchema")
        .each()
    {
        let [name, description, schema] = pick!(format, b"name", b"description", b"schema");
        let schema = schema.value().ok_or_else(|| format.missing("schema"))?;
        reader.emit(
            format,
            Part::Format(Format {
                name: name.text()?,
                description: description.text()?,
                schema,
            }),
        )?;
    }
    for prompt in system.each() {
        reader.emit(prompt, Part::System(prompt))?;
        content(reader, prompt)?;
    }
    for list in lists.into_iter().flatten() {
        for message in list.items()? {
            let [role, blocks] = pick!(message.object()?, b"role", b"content");
            reader.begin_as(message, role)?;
            if !blocks.is_set() {
                return Err(message.missing("content"));
            }
            blocks.each().try_for_each(|each| content(reader, each))?;
        }
    }
    Ok(())
}

fn tool<'a>(reader: &mut Reader<'a, '_>, tool: Value<'a>) -> Result<()> {
    for member in tool.members() {
        match member.keyword() {
            b"toolSpec" => {
                let [name, description, schema] =
                    pick!(member.object()?, b"name", b"description", b"inputSchema");
                let schema = schema.get(b"json").value().or(schema.value());
                reader.tools.push(Tool {
                    name: name.text()?,
                    description: description.text()?,
                    schema,
                    deferred: false,
                });
            }
            b"cachePoint" => {}
            b"systemTool" => reader.hosted(member, member.get(b"name").text()?)?,
            _ => blocks::unknown(reader, member)?,
        }
    }
    Ok(())
}

fn choice(reader: &mut Reader, chosen: Field) -> Result<()> {
    chosen.each().try_for_each(|chosen| {
        let choice = match pick!(chosen, b"any", b"tool") {
            [_, tool] if tool.is_set() => Choice::Named(tool.get(b"name").text()?),
            [any, _] if any.is_set() => Choice::Required,
            _ => Choice::Auto,
        };
        reader.emit(chosen, Part::Choice(choice))
    })
}

fn content(reader: &mut Reader, content: Value) -> Result<()> {
    match content.kind() {
        Kind::Text => reader.data(content),
        _ => content.items()?.try_for_each(|each| block(reader, each)),
    }
}

fn block(reader: &mut Reader, block: Value) -> Result<()> {
    for member in block
        .object()?
        .sorted()
        .filter(|member| member.kind() != Kind::Null)
    {
        match member.keyword() {
            b"text" => reader.emit(member, Part::Text(member.text()?))?,
            b"json" => reader.emit(member, Part::Json(member))?,
            b"cachePoint" => {}
            b"toolUse" => {
                let [id, name, input] = pick!(member.object()?, b"toolUseId", b"name", b"input");
                reader.call(member, id, name, input)?;
            }
            b"toolResult" => {
                let [id, name, blocks] = pick!(member.object()?, b"toolUseId", b"name", b"content");
                reader.result(member, id, name)?;
                blocks.each().try_for_each(|each| content(reader, each))?;
            }
            b"reasoningContent" => {
                let [thought, redacted] =
                    pick!(member.object()?, b"reasoningText", b"redactedContent");
                reader.reasoning(thought.get(b"text"))?;
                reader.opaque(thought.get(b"signature"))?;
                reader.opaque(redacted)?;
            }
            b"guardContent" => {
                let [text, image] = pick!(member.object()?, b"text", b"image");
                reader.texts(text.get(b"text"))?;
                image
                    .each()
                    .try_for_each(|each| file(reader, each, media::Kind::Image))?;
            }
            b"searchResult" | b"citationsContent" => {
                let [title, source, blocks] =
                    pick!(member.object()?, b"title", b"source", b"content");
                settings::citations(reader, member.get(b"citations"))?;
                reader.texts(title)?;
                reader.texts(source)?;
                blocks.each().try_for_each(|each| content(reader, each))?;
            }
            b"image" => file(reader, member, media::Kind::Image)?,
            b"audio" => file(reader, member, media::Kind::Audio)?,
            b"video" => file(reader, member, media::Kind::Video)?,
            b"document" => file(reader, member, media::Kind::Document)?,
            _ => blocks::unknown(reader, member)?,
        }
    }
    Ok(())
}

fn file(reader: &mut Reader, file: Value, kind: media::Kind) -> Result<()> {
    let [format, name, context, source, citations] = pick!(
        file.object()?,
        b"format",
        b"name",
        b"context",
        b"source",
        b"citations"
    );
    settings::citations(reader, citations)?;
    reader.texts(name)?;
    reader.texts(context)?;
    let source = source.value().ok_or_else(|| file.missing("source"))?;
    let [bytes, text, blocks] = pick!(source, b"bytes", b"text", b"content");
    reader.texts(text)?;
    blocks.each().try_for_each(|each| content(reader, each))?;
    if !bytes.is_set() && (text.is_set() || blocks.is_set()) {
        return reader.emit(file, Part::Document);
    }
    let textual = matches!(format.tag(), b"txt" | b"md" | b"csv" | b"html");
    File {
        textual,
        ..File::of(kind)
    }
    .inline_or_remote(reader, file, bytes)
}

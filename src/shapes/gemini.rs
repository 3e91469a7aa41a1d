//! Gemini's `generateContent`, in camelCase or snake_case, and the arguments of its SDK.

use super::common::files::{self, File};
use super::common::{
    Choice, Dialect, Endpoint, Format, Part, Reader, Role, Shape, Sign, Signs, Unseen, tools,
    unknown,
};
use crate::count::media::{Clip, Detail};
use crate::error::Result;
use crate::input::{Field, Kind, Number, Text, Value, pick};

pub static SHAPE: Shape = Shape {
    name: "gemini",
    read,
    signs: Signs {
        member: member_sign,
        message: |message| Sign::strong_if(message.get(b"parts").is_set()),
        model: |_| Sign::None,
    },
    endpoints: &[
        Endpoint::ModelAction(":generateContent"),
        Endpoint::ModelAction(":streamGenerateContent"),
    ],
    dialect: Dialect::Google,
};

fn member_sign(key: &[u8], _: Value) -> Sign {
    match key {
        b"contents" | b"generateContentRequest" | b"generate_content_request" => Sign::StrongPrompt,
        _ => Sign::None,
    }
}

fn read<'a>(reader: &mut Reader<'a, '_>, body: Value<'a>) -> Result<()> {
    let [contents, wrapped, generation, config] = pick!(
        body,
        b"contents",
        b"generateContentRequest" | b"generate_content_request",
        b"generationConfig" | b"generation_config",
        b"config",
    );
    for wrapped in wrapped.each() {
        read(reader, wrapped.object()?)?;
    }
    if wrapped.is_set() && !contents.is_set() {
        return Ok(());
    }
    let lists = reader.lists(contents, "contents")?;
    let mut detail = Detail::Auto;
    for settings in generation.each().chain(config.each()) {
        detail = output(reader, settings.object()?)?.unwrap_or(detail);
    }
    let own: [&[u8]; 4] = [
        b"systemInstruction",
        b"system_instruction",
        b"tools",
        b"toolConfig",
    ];
    unknown::foreign(reader, body, &own)?;
    for holder in [body].into_iter().chain(config.each()) {
        setup(reader, holder, detail)?;
    }
    for list in lists {
        one_or_many(list).try_for_each(|each| {
            let role = each.get(b"role");
            if role.is_set() {
                reader.begin_as(each, role).map(drop)
            } else {
                reader.begin(each, Role::User, Text::EMPTY)
            }?;
            content(reader, each, detail)
        })?;
    }
    Ok(())
}

/// Google's JSON takes a single value in place of a list of one.
fn one_or_many(value: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    let many = value.kind() == Kind::Array;
    (!many)
        .then_some(value)
        .into_iter()
        .chain(value.children().take_while(move |_| many))
}

/// Reads a generation config, and returns the media resolution that it sets.
fn output(reader: &mut Reader, settings: Value) -> Result<Option<Detail>> {
    let [cap, choices, schema, json_schema, resolution] = pick!(
        settings,
        b"maxOutputTokens" | b"max_output_tokens",
        b"candidateCount" | b"candidate_count",
        b"responseSchema" | b"response_schema",
        b"responseJsonSchema" | b"response_json_schema",
        b"mediaResolution" | b"media_resolution",
    );
    reader.cap(cap)?;
    reader.choices(choices)?;
    for schema in schema.each().chain(json_schema.each()) {
        reader.emit(schema, Part::Format(Format::of(schema)))?;
    }
    Ok(resolution.is_set().then(|| files::detail(resolution)))
}

fn setup<'a>(reader: &mut Reader<'a, '_>, holder: Value<'a>, detail: Detail) -> Result<()> {
    let [system, listed, config, cached, continued] = pick!(
        holder,
        b"systemInstruction" | b"system_instruction",
        b"tools",
        b"toolConfig" | b"tool_config",
        b"cachedContent" | b"cached_content",
        b"continuationToken" | b"continuation_token",
    );
    reader.unseen_fields(cached, Unseen::ServerState)?;
    reader.unseen_fields(continued, Unseen::ServerState)?;
    for config in config.each() {
        let [calling] = pick!(
            config,
            b"functionCallingConfig" | b"function_calling_config"
        );
        let choice = match calling.get(b"mode").tag() {
            b"ANY" | b"any" => Choice::Required,
            b"NONE" | b"none" => Choice::None,
            _ => Choice::Auto,
        };
        reader.emit(config, Part::Choice(choice))?;
    }
    for list in listed.each() {
        reader.emit(list, Part::ToolList(list))?;
        one_or_many(list).try_for_each(|each| tool(reader, each.object()?))?;
    }
    tools::flush(reader, holder)?;
    system.each().try_for_each(|prompt| {
        reader.emit(prompt, Part::System(prompt))?;
        content(reader, prompt, detail)
    })
}

fn tool<'a>(reader: &mut Reader<'a, '_>, tool: Value<'a>) -> Result<()> {
    for member in tool.members() {
        if !matches!(
            member.keyword(),
            b"functionDeclarations" | b"function_declarations"
        ) {
            reader.hosted(member, member.key())?;
            continue;
        }
        for declaration in one_or_many(member) {
            let [name, description, parameters, schema, reply, reply_schema] = pick!(
                declaration.object()?,
                b"name",
                b"description",
                b"parameters",
                b"parametersJsonSchema" | b"parameters_json_schema",
                b"response",
                b"responseJsonSchema" | b"response_json_schema",
            );
            tools::push(reader, [name, description], &[parameters, schema], false)?;
            tools::annex(reader, reply, false);
            tools::annex(reader, reply_schema, false);
        }
    }
    Ok(())
}

/// A `Content`, or what the SDK takes for one: a string, a part, or a list of those.
fn content(reader: &mut Reader, content: Value, detail: Detail) -> Result<()> {
    let [parts, role, chat, other] = pick!(content, b"parts", b"role", b"content", _);
    if !parts.is_set() && (chat.is_set() || (role.is_set() && other.is_set())) {
        return Err(content.missing("parts"));
    }
    if parts.is_set() && (chat.is_set() || other.is_set()) {
        unknown::members(reader, content, |key| !matches!(key, b"parts" | b"role"))?;
    }
    let bare = (!parts.is_set() && !role.is_set()).then_some(content);
    bare.into_iter()
        .chain(parts.each())
        .flat_map(one_or_many)
        .try_for_each(|each| part(reader, each, detail))
}

fn part(reader: &mut Reader, part: Value, detail: Detail) -> Result<()> {
    if part.kind() == Kind::Text {
        return reader.data(part);
    }
    let [thought, resolution, video, uploaded] = pick!(
        part.object()?,
        b"thought",
        b"mediaResolution" | b"media_resolution",
        b"videoMetadata" | b"video_metadata",
        b"uri",
    );
    // The SDK takes the record of an uploaded file for a part.
    if uploaded.is_set() {
        let [mime] = pick!(part, b"mimeType" | b"mime_type");
        let file = File {
            detail,
            ..File::of_type(mime.text()?)
        };
        file.remote(reader, part)?;
        return unknown::without_files(reader, part);
    }
    let (thought, level, clip) = (thought.is_true(), resolution.get(b"level"), clip(video));
    let detail_here = if level.is_set() {
        files::detail(level)
    } else {
        detail
    };
    for member in part.sorted().filter(|member| member.kind() != Kind::Null) {
        match member.keyword() {
            b"text" if thought => reader.emit(member, Part::Reasoning(member.text()?))?,
            b"text" => reader.emit(member, Part::Text(member.text()?))?,
            b"functionCall" | b"function_call" => {
                let [id, name, arguments] = pick!(member.object()?, b"id", b"name", b"args");
                reader.call(member, id, name, arguments)?;
            }
            b"functionResponse" | b"function_response" => {
                let [id, name, response, parts] =
                    pick!(member.object()?, b"id", b"name", b"response", b"parts");
                reader.result(member, id, name)?;
                response.each().try_for_each(|each| reader.data(each))?;
                parts
                    .each()
                    .flat_map(one_or_many)
                    .try_for_each(|each| self::part(reader, each, detail))?;
            }
            b"inlineData" | b"inline_data" | b"fileData" | b"file_data" => {
                let [mime, data] = pick!(member.object()?, b"mimeType" | b"mime_type", b"data");
                let file = File {
                    detail: detail_here,
                    clip,
                    ..File::of_type(mime.text()?)
                };
                file.inline_or_remote(reader, member, data)?;
            }
            b"executableCode" | b"executable_code" => reader.texts(member.get(b"code"))?,
            b"codeExecutionResult" | b"code_execution_result" => {
                reader.texts(member.get(b"output"))?
            }
            b"thoughtSignature" | b"thought_signature" | b"thought" | b"mediaResolution"
            | b"media_resolution" | b"videoMetadata" | b"video_metadata" | b"partMetadata"
            | b"part_metadata" => {}
            _ => unknown::block(reader, member)?,
        }
    }
    let [signature] = pick!(part, b"thoughtSignature" | b"thought_signature");
    reader.encrypted_reasoning(signature)
}

fn clip(metadata: Field) -> Clip {
    let number = |field: Field| {
        let value = field.value()?;
        match value.as_number() {
            Some(Number::Int(int)) => Some(int as f64),
            Some(Number::Float(float)) => Some(float),
            _ => str::from_utf8(&value.as_text()?.head(64))
                .ok()?
                .trim_end_matches('s')
                .parse()
                .ok(),
        }
    };
    metadata.value().map_or_else(Clip::default, |metadata| {
        let fields = pick!(
            metadata,
            b"startOffset" | b"start_offset",
            b"endOffset" | b"end_offset",
            b"fps"
        );
        let [start, end, fps] = fields.map(number);
        Clip { start, end, fps }
    })
}

//! OpenAI's Embeddings, and the same job as Gemini, Bedrock and Ollama spell it.

use super::common::files::File;
use super::common::{
    Behaviour, Dialect, Endpoint, Reader, Shape, Sign, Signs, blocks, extras, inputs, parts,
    unknown,
};
use crate::error::Result;
use crate::file::{self, Detail};
use crate::input::{Kind, Value, pick};

pub static SHAPE: Shape = Shape {
    name: "openai-embeddings",
    read,
    signs: Signs {
        member: member_sign,
        message: |_| Sign::None,
        model: |model| {
            if model.is_embedding {
                Sign::Only
            } else {
                Sign::None
            }
        },
    },
    history: None,
    endpoints: &[
        Endpoint::CommonPath("embeddings"),
        Endpoint::ModelAction(":embedContent"),
        Endpoint::ModelAction(":batchEmbedContents"),
        // The first of these is Ollama's, and the second Cohere's.
        Endpoint::CommonPath("api/embed"),
        Endpoint::CommonPath("embed"),
    ],
    dialect: Dialect::OpenAi,
    behaviour: Behaviour {
        separate_inputs: true,
        ..Behaviour::USUAL
    },
};

fn member_sign(key: &[u8], value: Value) -> Sign {
    let has_parts = |content: Value| content.get(b"parts").is_set();
    let first = || value.children().next();
    match key {
        b"input"
            if value.kind() == Kind::Array
                && first().is_some_and(|it| it.kind() != Kind::Object) =>
        {
            Sign::StrongPrompt
        }
        b"input" | b"contents" => Sign::Prompt,
        b"prompt" | b"inputText" if value.kind() == Kind::Text => Sign::FallbackPrompt,
        b"texts" | b"inputImage" => Sign::FallbackPrompt,
        b"content" if has_parts(value) => Sign::FallbackPrompt,
        b"requests" if first().is_some_and(|it| it.get(b"content").each().any(has_parts)) => {
            Sign::FallbackPrompt
        }
        b"encoding_format" | b"dimensions" | b"input_type" => Sign::Strong,
        _ => Sign::None,
    }
}

fn read<'a>(reader: &mut Reader<'a, '_>, body: Value<'a>) -> Result<()> {
    let [texts, images, contents, batch] = pick!(
        body,
        b"input" | b"inputs" | b"texts" | b"inputText" | b"prompt",
        b"inputImage" | b"images",
        b"content" | b"contents",
        b"requests",
    );
    reader.no_output();
    extras::read(reader, body, &[b"prompt"])?;
    if texts.is_set() || !(images.is_set() || contents.is_set() || batch.is_set()) {
        for list in reader.lists(texts, "input")? {
            inputs::read(reader, list, rich_input)?;
        }
    }
    for image in images.each().flat_map(parts::one_or_many) {
        reader.begin_input(image)?;
        File::of(file::Kind::Image).given(reader, image, image, false)?;
    }
    if contents.is_set() {
        gemini_request(reader, body)?;
    }
    for list in batch.each() {
        (list.items()?).try_for_each(|request| gemini_request(reader, request.object()?))?;
    }
    Ok(())
}

/// An input to a model that also embeds images.
fn rich_input(reader: &mut Reader, input: Value) -> Result<()> {
    let [kind, content] = pick!(input, b"type", b"content");
    match content.value() {
        _ if kind.is_set() => blocks::content(reader, input),
        Some(content) => blocks::content(reader, content),
        None if input.kind() == Kind::Object => unknown::block(reader, input),
        None => Err(input.expected("a string or a list of token ids")),
    }
}

fn gemini_request(reader: &mut Reader, request: Value) -> Result<()> {
    let [contents, config] = pick!(
        request,
        b"content" | b"contents",
        b"config" | b"embedContentConfig" | b"embed_content_config"
    );
    let settings = || [request].into_iter().chain(config.each());
    // Gemini cuts an input that is too long, unless it is told not to.
    let mut switches =
        settings().flat_map(|it| pick!(it, b"autoTruncate" | b"auto_truncate")[0].each());
    if switches.all(|switch| switch.kind() != Kind::False) {
        reader.truncates_by_default()?;
    }
    for (index, content) in contents.each().flat_map(parts::one_or_many).enumerate() {
        reader.begin_input(content)?;
        if index == 0 {
            settings().try_for_each(|it| reader.texts(it.get(b"title")))?;
        }
        parts::content(reader, content, Detail::Auto)?;
    }
    Ok(())
}

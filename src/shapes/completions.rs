//! OpenAI's older Completions, and the models on Bedrock that take a plain prompt.

use super::common::{Behaviour, Dialect, Endpoint, Reader, Shape, Sign, Signs, extras, inputs};
use crate::error::Result;
use crate::input::{Kind, Value, pick};

pub static SHAPE: Shape = Shape {
    name: "openai-completions",
    read,
    signs: Signs {
        member: member_sign,
        message: |_| Sign::None,
        model: |_| Sign::Weak,
    },
    history: None,
    endpoints: &[
        Endpoint::CommonPath("completions"),
        // Mistral's.
        Endpoint::Path("fim/completions"),
    ],
    dialect: Dialect::OpenAi,
    behaviour: Behaviour {
        separate_inputs: true,
        streams_usage_on_request: true,
        ..Behaviour::USUAL
    },
};

fn member_sign(key: &[u8], value: Value) -> Sign {
    match (key, value.kind()) {
        (b"prompt", Kind::Text | Kind::Array) => Sign::FallbackPrompt,
        // Amazon's Titan, and Cohere's Command.
        (b"inputText" | b"message", Kind::Text) => Sign::FallbackPrompt,
        _ => Sign::None,
    }
}

fn read<'a>(reader: &mut Reader<'a, '_>, body: Value<'a>) -> Result<()> {
    let [prompt, suffix, cap, titan, choices] = pick!(
        body,
        b"prompt" | b"inputText" | b"message",
        b"suffix",
        b"max_tokens",
        b"textGenerationConfig",
        b"n" | b"best_of" | b"num_generations",
    );
    let lists = reader.lists(prompt, "prompt")?;
    reader.cap(cap)?;
    reader.cap(titan.get(b"maxTokenCount"))?;
    reader.choices(choices)?;
    extras::read(reader, body, &[b"prompt"])?;
    let mut prompts = 0;
    for list in lists {
        prompts += inputs::read(reader, list, |_, other| {
            Err(other.expected("a string or a list of token ids"))
        })?;
    }
    reader.repeat_choices(prompts);
    // Servers take a suffix with one prompt only, so it belongs to the last.
    reader.texts(suffix)
}

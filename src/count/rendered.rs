//! The count of a request as the model's own chat template renders it.

use std::time::SystemTime;

use super::text::{self, Counter};
use super::{Method, ModelSpec, Section, Totals};
use crate::error::Result;
use crate::input::compact::{self, Output};
use crate::input::{Kind, Text, Value};
use crate::shapes::Api;

/// How long a rendered count is reused. Many templates write today's date, and midnight falls on a
/// quarter of an hour in every time zone.
const SECONDS_REMEMBERED: u64 = 15 * 60;

impl ModelSpec {
    /// Whether [`ModelSpec::rendered`] gives the count. `method` is from
    /// [`ModelSpec::first_method`].
    #[inline]
    pub fn renders(&self, api: Api, method: Method) -> bool {
        self.model.template.is_some()
            && self.model.tokenizer.is_some()
            && method == Method::Exact
            && api.name() == "openai-chat"
    }

    /// The totals of the whole request `body`. `estimated` supplies the breakdown, and the figures
    /// for media, which a template does not show.
    pub fn rendered(&self, body: Value, estimated: Totals) -> Result<Totals> {
        let Some(tokens) = self.prompt_tokens(body)? else {
            // This request cannot be rendered. Its estimate has no margin for what the template
            // adds, because a render was expected, so one is added here.
            let upper = estimated.upper + estimated.upper / 4;
            return Ok(Totals { upper, ..estimated });
        };
        let mut breakdown = estimated.breakdown;
        let media = std::mem::take(&mut breakdown[Section::Media]);
        breakdown[Section::Framing] = 0;
        match tokens.checked_sub(breakdown.sum()) {
            Some(framing) => breakdown[Section::Framing] = framing,
            // The template leaves something out, such as tools that the model cannot call.
            None => breakdown = breakdown.scaled_to(tokens),
        }
        breakdown[Section::Media] = media;
        let margin = match media {
            0 => 0,
            _ => estimated.upper - estimated.tokens(),
        };
        Ok(Totals {
            breakdown,
            upper: breakdown.sum() + margin,
        })
    }

    /// `None` if the request holds content that is not for a Chat template.
    fn prompt_tokens(&self, body: Value) -> Result<Option<u64>> {
        let Some((tokenizer, template)) =
            (self.model.tokenizer.as_deref()).zip(self.model.template.as_deref())
        else {
            return Ok(None);
        };
        let counter = Counter::Custom(tokenizer);
        let host = self.model.host.as_deref();
        let describe = |description: &mut Vec<u8>| {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            description.extend(template.digest.to_le_bytes());
            description.extend((now.as_secs() / SECONDS_REMEMBERED).to_le_bytes());
            description.extend(host.unwrap_or_default().bytes().chain([0]));
            body.describe(description);
        };
        // A message can render differently once a later one arrives, so the whole request is rendered
        // whenever it changes. The count of each piece is remembered, so only new ones are encoded.
        let [units, is_chat] = counter.remember(describe, || {
            let Some(prompt) = (tokenizer.render)(template, host, &as_lines(body))? else {
                return Ok([0, 0]);
            };
            let units = prompt
                .pieces()
                .map(|piece| counter.units(Text::Utf8(piece)));
            Ok([units.sum::<Result<u64>>()?, 1])
        })?;
        Ok((is_chat == 1).then(|| text::tokens(units)))
    }
}

/// A Chat request as lines of JSON: a number for its holder, its other fields, its tools or an empty
/// line, then each message. The renderer remembers each line, so it parses only what is new.
fn as_lines(body: Value) -> Vec<u8> {
    let is_list = body.kind() == Kind::Array;
    let (mut messages, mut tools) = (is_list.then_some(body), None);
    let mut lines = format!("{}\n{{", text::Scope::current()).into_bytes();
    for field in body.members().filter(|_| !is_list) {
        match field.keyword() {
            b"messages" => messages = Some(field),
            b"tools" => tools = field.children().next().map(|_| field),
            _ => {
                if !lines.ends_with(b"\n{") {
                    lines.push(b',');
                }
                lines.string(field.key());
                lines.push(b':');
                compact::write(field, &mut lines);
            }
        }
    }
    lines.extend(b"}\n");
    if let Some(tools) = tools {
        compact::write(tools, &mut lines);
    }
    for message in messages.into_iter().flat_map(Value::children) {
        lines.push(b'\n');
        compact::write(message, &mut lines);
    }
    lines
}

/// Makes the estimated tokens of a request's parts add up to `total`, which a template gave. What
/// the template adds goes to the part at `framing`. What it leaves out comes off all parts alike.
pub fn share_out(parts: &mut [u64], framing: Option<usize>, total: u64) {
    let estimated: u64 = parts.iter().sum();
    if estimated > total {
        let spared = framing.map_or(0, |at| parts[at].min(estimated - total));
        parts[framing.unwrap_or(0)] -= spared;
        for part in &mut *parts {
            *part = (u128::from(*part) * u128::from(total)
                / u128::from((estimated - spared).max(1))) as u64;
        }
    }
    let rest = total - parts.iter().sum::<u64>();
    if let Some(part) = parts.get_mut(framing.unwrap_or(0)) {
        *part += rest;
    }
}

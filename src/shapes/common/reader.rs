//! What the readers share: the sink, and what is learned beside the parts.

use std::collections::HashMap;

use super::encrypted::{EncryptedReasoning, base64_len};
use super::{Part, Role, Sink, Tool, Unseen, files};
use crate::error::Result;
use crate::input::{Field, Kind, Number, Text, Value};
use crate::window::MAX_COUNT;

const LONGEST_ROLE: u64 = 16;
/// No id or name needs more, so a longer one is text that a chat template may write out.
const LONGEST_LABEL: usize = 256;
/// LiteLLM appends a Gemini signature to a call's id after this, and takes it off before sending.
const SIGNATURE_MARK: &[u8] = b"__thought__";
/// A path can be hundreds of times the size of the value that it names.
const MOST_UNKNOWN: usize = 1000;
const MORE_UNKNOWN: &str = "from here on, content that is out of sight is counted but not listed";

/// What the request asks of the reply.
#[derive(Clone, Copy, Debug, Default)]
pub struct Output {
    pub cap: Option<u64>,
    pub choices: Option<u64>,
}

#[derive(Default)]
pub struct Reading {
    pub output: Output,
    /// The position of each value whose cost the body does not show, and why.
    pub unknown: Vec<(usize, &'static str)>,
    /// What a message costs depends on the messages after it.
    pub looks_ahead: bool,
}

pub struct Reader<'a, 's> {
    request: Value<'a>,
    sink: &'s mut dyn Sink,
    reading: Reading,
    /// The model will not read the parts that come now.
    ignoring: bool,
    /// Tools that were defined and not yet given to the sink.
    pub tools: Vec<Tool<'a>>,
    /// Deferred tools by name, until a reference loads them.
    pub deferred: Option<HashMap<Vec<u8>, Vec<Tool<'a>>>>,
}

impl<'a, 's> Reader<'a, 's> {
    #[inline(always)]
    pub fn new(request: Value<'a>, sink: &'s mut dyn Sink) -> Self {
        Reader {
            request,
            sink,
            reading: Reading::default(),
            ignoring: false,
            tools: Vec::new(),
            deferred: None,
        }
    }

    /// The model's name alone says that more will be billed than the body shows.
    #[cold]
    fn unseen_model(&mut self, reason: &'static str) -> Result<()> {
        let at = super::shape::model_member(self.request).unwrap_or(self.request);
        self.flag(at, reason);
        self.emit(at, Part::Unseen(Unseen::ServerState))
    }

    #[inline(always)]
    pub fn start(&mut self) -> Result<()> {
        let reason = self.sink.take(self.request, &Part::Start)?;
        reason.map_or(Ok(()), |reason| self.unseen_model(reason))
    }

    #[inline(always)]
    pub fn finish(&mut self) -> Result<Reading> {
        for value in self.request.take_shadowed() {
            self.data(value)?;
        }
        if self.reading.unknown.len() > 1 {
            let unknown = &mut self.reading.unknown;
            unknown.sort_by_key(|entry| entry.0);
            unknown.dedup_by_key(|entry| entry.0);
            if unknown.len() > MOST_UNKNOWN {
                unknown.truncate(MOST_UNKNOWN);
                unknown[MOST_UNKNOWN - 1].1 = MORE_UNKNOWN;
            }
        }
        Ok(std::mem::take(&mut self.reading))
    }

    /// Gives the sink a part that was found at `at`.
    #[inline(always)]
    pub fn emit(&mut self, at: Value, part: Part) -> Result<()> {
        if self.ignoring {
            self.sink.ignored(at, &part);
        } else if let Some(reason) = self.sink.take(at, &part)? {
            self.flag(at, reason);
        }
        Ok(())
    }

    /// Runs `read`. If `ignored`, what it finds is content that the model will not read.
    #[inline]
    pub fn ignoring(
        &mut self,
        ignored: bool,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let before = self.ignoring;
        self.ignoring |= ignored;
        self.reading.looks_ahead |= ignored;
        let result = read(self);
        self.ignoring = before;
        result
    }

    pub fn flag(&mut self, at: Value, reason: &'static str) {
        if !self.ignoring {
            self.reading.unknown.push((at.position(), reason));
        }
    }

    pub fn unseen(&mut self, at: Value, why: Unseen) -> Result<()> {
        self.flag(at, why.reason());
        self.emit(at, Part::Unseen(why))
    }

    #[inline(always)]
    pub fn unseen_fields(&mut self, field: Field, why: Unseen) -> Result<()> {
        field
            .each()
            .filter(|&value| !is_blank(value))
            .try_for_each(|value| self.unseen(value, why))
    }

    /// A tool of type `kind` that the provider defines.
    pub fn hosted(&mut self, at: Value, kind: Text) -> Result<()> {
        self.unseen(at, Unseen::ServerTool)?;
        self.emit(at, Part::Hosted(kind))
    }

    /// A member of the body that switches such a tool on.
    pub fn hosted_field(&mut self, member: Value) -> Result<()> {
        if is_blank(member) {
            Ok(())
        } else {
            self.hosted(member, member.key())
        }
    }

    /// The body's lists of messages, or the request itself if it is a bare list.
    #[inline(always)]
    pub fn lists(
        &self,
        field: Field<'a>,
        key: &str,
    ) -> Result<impl Iterator<Item = Value<'a>> + use<'a>> {
        let bare = Some(self.request).filter(|request| request.kind() == Kind::Array);
        if bare.is_none() && !field.is_set() {
            return Err(self.request.object()?.missing(key));
        }
        Ok(bare.into_iter().chain(field.each()))
    }

    #[inline(always)]
    pub fn begin(&mut self, whole: Value, role: Role, label: Text) -> Result<()> {
        self.emit(whole, Part::Message { whole, role, label })
    }

    /// Begins a message with the role that it names.
    #[inline(always)]
    pub fn begin_as(&mut self, whole: Value, role: Field) -> Result<Role> {
        let label = role.value().ok_or_else(|| whole.missing("role"))?.text()?;
        let role = match label.word() {
            b"system" | b"developer" => Role::System,
            b"assistant" | b"model" => Role::Assistant,
            b"tool" | b"function" => Role::Tool,
            _ => Role::User,
        };
        self.begin(whole, role, label)?;
        // A chat template writes out a role that it does not know.
        if role == Role::User && label.word() != b"user" && label.decoded_len() > LONGEST_ROLE {
            self.emit(whole, Part::Name(label))?;
        }
        Ok(role)
    }

    #[inline(always)]
    pub fn texts(&mut self, field: Field) -> Result<()> {
        field
            .each()
            .try_for_each(|value| self.emit(value, Part::Text(value.text()?)))
    }

    /// Ids and names, which the weights allow for unless they are long.
    #[inline]
    pub fn labels(&mut self, field: Field) -> Result<()> {
        field
            .each()
            .try_for_each(|value| self.label(value, value.as_text().unwrap_or(Text::EMPTY)))
    }

    #[inline(always)]
    pub fn label(&mut self, at: Value, text: Text) -> Result<()> {
        if text.may_exceed(LONGEST_LABEL) {
            self.long_label(at, text)?;
        }
        Ok(())
    }

    #[cold]
    fn long_label(&mut self, at: Value, text: Text) -> Result<()> {
        let text = text.to_utf8();
        let end = memchr::memmem::find(&text, SIGNATURE_MARK)
            .filter(|&mark| files::is_encoded(Text::Utf8(&text[mark..])))
            .unwrap_or(text.len());
        if end > LONGEST_LABEL {
            self.emit(at, Part::Name(Text::Utf8(&text[..end])))?;
        }
        Ok(())
    }

    /// A string as text, and anything else as JSON.
    pub fn data(&mut self, value: Value) -> Result<()> {
        self.emit(value, value.as_text().map_or(Part::Json(value), Part::Text))
    }

    pub fn reasoning(&mut self, field: Field) -> Result<()> {
        field
            .each()
            .try_for_each(|value| self.emit(value, Part::Reasoning(value.text()?)))
    }

    pub fn encrypted_reasoning(&mut self, field: Field) -> Result<()> {
        field.each().try_for_each(|value| {
            self.emit(
                value,
                Part::EncryptedReasoning(EncryptedReasoning::of(value)?),
            )
        })
    }

    pub fn encrypted(&mut self, field: Field) -> Result<()> {
        field
            .each()
            .try_for_each(|value| self.emit(value, Part::Encrypted(base64_len(value)?)))
    }

    pub fn call(&mut self, at: Value, id: Field, name: Field, arguments: Field) -> Result<()> {
        let id = id.text()?;
        self.label(at, id)?;
        self.emit(
            at,
            Part::Call {
                id,
                name: name.text()?,
                arguments: arguments.value(),
            },
        )
    }

    #[inline(always)]
    pub fn result(&mut self, at: Value, id: Field, name: Field) -> Result<()> {
        let (id, name) = (id.text()?, name.text()?);
        self.label(at, id)?;
        self.emit(at, Part::Result { id, name })
    }

    /// Notes an output cap. Of several, the largest holds.
    #[inline(always)]
    pub fn cap(&mut self, field: Field) -> Result<()> {
        largest(field, &mut self.reading.output.cap)
    }

    #[inline(always)]
    pub fn choices(&mut self, field: Field) -> Result<()> {
        largest(field, &mut self.reading.output.choices)
    }
}

pub fn is_blank(value: Value) -> bool {
    matches!(value.kind(), Kind::Null | Kind::Array) && value.children().next().is_none()
}

#[inline(always)]
fn largest(field: Field, so_far: &mut Option<u64>) -> Result<()> {
    for value in field.each() {
        *so_far = (*so_far).max(Some(count(value)?));
    }
    Ok(())
}

fn count(value: Value) -> Result<u64> {
    Ok(match value.as_number() {
        Some(Number::Int(int)) if int >= 0 => int.min(MAX_COUNT.into()) as u64,
        Some(Number::Float(float)) if float >= 0.0 && float.fract() == 0.0 => {
            (float as u64).min(MAX_COUNT)
        }
        Some(Number::Huge(_)) => MAX_COUNT,
        Some(_) => return Err(value.invalid("expected a whole number, 0 or more")),
        None => return Err(value.expected("a whole number")),
    })
}

//! What the readers share: the sink, and what is learned beside the parts.

use std::collections::HashMap;

use super::encrypted::{EncryptedReasoning, base64_len};
use super::ignored::Ignored;
use super::{Output, Part, ReadMode, Role, Sink, Tool, Unseen, files, output};
use crate::error::Result;
use crate::input::{Field, Kind, Text, Value};
use crate::shapes::ModelHints;
use crate::window::MAX_COUNT;

const LONGEST_ROLE: u64 = 16;
/// No id or name needs more, so a longer one is text that a chat template may write out.
const LONGEST_LABEL: usize = 256;
/// LiteLLM appends a Gemini signature to a call's id after this, and takes it off before sending.
const SIGNATURE_MARK: &[u8] = b"__thought__";
/// The most entries that `unknown` lists. It needs a limit, because a path can be hundreds of times
/// the size of the value that it names.
pub const MOST_UNKNOWN: usize = 1000;
const MORE_UNKNOWN: &str = "from here on, content that is out of sight is counted but not listed";

/// What the model reads in place of a tool result that a context edit has cleared.
const CLEARED_RESULT: &str = "[Tool result was cleared to save space in the context]";

/// Content that the body does not show.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Unknown {
    pub path: String,
    pub reason: String,
}

#[derive(Default)]
pub struct ReaderNotes {
    pub output: Output,
    /// The position of each value whose cost the body does not show, and why.
    pub unknown: Vec<(usize, &'static str)>,
    /// What a message costs depends on the messages after it.
    pub looks_ahead: bool,
    /// How many times `look_ahead` was called.
    pub look_aheads: usize,
    /// A value was passed over because its key came again, and was counted after all the messages.
    pub repeats_keys: bool,
    /// The provider cuts a prompt that is too long, and does not refuse it.
    pub shortened: bool,
    /// The position of each output cap. A quick pass leaves it empty.
    pub caps: Vec<usize>,
}

pub struct Reader<'a, 's> {
    request: Value<'a>,
    sink: &'s mut dyn Sink,
    reading: ReaderNotes,
    pub model: &'s ModelHints,
    pub pass: ReadMode<'s>,
    pub ignored: Ignored,
    /// Ollama keeps a message's reasoning under `thinking`, and its SDK leaves out empty content.
    pub is_ollama: bool,
    /// Tools that were defined and not yet given to the sink.
    pub tools: Vec<Tool<'a>>,
    /// Deferred tools by name, until a reference loads them.
    pub deferred: Option<HashMap<Vec<u8>, Vec<Tool<'a>>>>,
}

impl<'a, 's> Reader<'a, 's> {
    #[inline]
    pub fn new(
        request: Value<'a>,
        model: &'s ModelHints,
        pass: ReadMode<'s>,
        sink: &'s mut dyn Sink,
    ) -> Self {
        Reader {
            request,
            sink,
            reading: ReaderNotes::default(),
            model,
            pass,
            ignored: Ignored::default(),
            is_ollama: false,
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

    #[inline]
    pub fn start(&mut self) -> Result<()> {
        let reason = self.sink.take(self.request, &Part::Start)?;
        reason.map_or(Ok(()), |reason| self.unseen_model(reason))
    }

    #[inline]
    pub fn finish(&mut self) -> Result<ReaderNotes> {
        // A measurement can run inside another pass, which must still find these.
        if !matches!(self.pass, ReadMode::Measure { .. }) {
            for value in self.request.take_shadowed() {
                self.reading.repeats_keys = true;
                self.data(value)?;
            }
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
    #[inline]
    pub fn emit(&mut self, at: Value, part: Part) -> Result<()> {
        if self.ignored.contains(at) {
            self.sink.ignored(at, &part);
        } else if let Some(reason) = self.sink.take(at, &part)? {
            self.flag(at, reason);
        }
        Ok(())
    }

    /// Notes that what a message costs may depend on later ones. Returns whether the caller should
    /// look at those now, which a quick pass does not.
    pub fn look_ahead(&mut self) -> bool {
        self.reading.looks_ahead = true;
        self.reading.look_aheads += 1;
        !self.is_quick()
    }

    #[inline]
    pub fn is_quick(&self) -> bool {
        matches!(self.pass, ReadMode::Quick)
    }

    pub fn flag(&mut self, at: Value, reason: &'static str) {
        if !self.ignored.contains(at) {
            self.reading.unknown.push((at.position(), reason));
        }
    }

    pub fn unseen(&mut self, at: Value, why: Unseen) -> Result<()> {
        self.flag(at, why.reason());
        self.emit(at, Part::Unseen(why))
    }

    #[inline]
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

    /// The setting at `at` lets the provider cut a prompt that is too long.
    pub fn truncation(&mut self, at: Value) -> Result<()> {
        self.reading.shortened = true;
        self.unseen(at, Unseen::Truncation)
    }

    /// The provider cuts a prompt that is too long without being asked, so there is no setting to
    /// list in `unknown`.
    pub fn truncates_by_default(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.reading.shortened, true) {
            return Ok(());
        }
        self.emit(self.request, Part::Unseen(Unseen::Truncation))
    }

    /// The body's lists of messages, or the request itself if it is a bare list.
    #[inline]
    pub fn lists(
        &self,
        field: Field<'a>,
        key: &str,
    ) -> Result<impl Iterator<Item = Value<'a>> + Clone + use<'a>> {
        let bare = Some(self.request).filter(|request| request.kind() == Kind::Array);
        if bare.is_none() && !field.is_set() {
            return Err(self.request.object()?.missing(key));
        }
        Ok(bare.into_iter().chain(field.each()))
    }

    #[inline]
    pub fn begin(&mut self, whole: Value, role: Role, label: Text) -> Result<()> {
        let message = Part::Message {
            whole,
            role,
            label,
            joins_previous: false,
        };
        self.emit(whole, message)
    }

    /// Begins an entry with no role, which the SDK sends as more of the user's message before it.
    pub fn join(&mut self, whole: Value) -> Result<()> {
        let message = Part::Message {
            whole,
            role: Role::User,
            label: Text::EMPTY,
            joins_previous: true,
        };
        self.emit(whole, message)
    }

    /// Reads each message of `list`.
    #[inline]
    pub fn messages(
        &mut self,
        list: Value<'a>,
        read: fn(&mut Self, Value<'a>) -> Result<()>,
    ) -> Result<()> {
        (list.items()?).try_for_each(|message| read(self, message.object()?))
    }

    /// Begins one of several separate inputs.
    pub fn begin_input(&mut self, whole: Value) -> Result<()> {
        self.begin(whole, Role::User, Text::EMPTY)
    }

    /// Begins a message with the role that it names.
    #[inline]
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

    #[inline]
    pub fn texts(&mut self, field: Field) -> Result<()> {
        field
            .each()
            .try_for_each(|value| self.emit(value, Part::Text(value.text()?)))
    }

    /// Reads ids and names. The framing's weights already allow for a short one, so only a long one
    /// is counted as text.
    #[inline]
    pub fn labels(&mut self, field: Field) -> Result<()> {
        field
            .each()
            .try_for_each(|value| self.label(value, value.as_text().unwrap_or(Text::EMPTY)))
    }

    #[inline]
    pub fn label(&mut self, at: Value, text: Text) -> Result<()> {
        if text.may_exceed(LONGEST_LABEL) {
            self.long_label(at, text)?;
        }
        Ok(())
    }

    #[cold]
    fn long_label(&mut self, at: Value, text: Text) -> Result<()> {
        let text = text.to_utf8();
        let label = split_signature(&text).map_or(&*text, |(id, _)| id);
        if label.len() > LONGEST_LABEL {
            self.emit(at, Part::Name(Text::Utf8(label)))?;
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

    /// Reads the signature in a call's id, and says whether there is one.
    pub fn signature_in_id(&mut self, call: Value, id: Text) -> Result<bool> {
        let id = id.to_utf8();
        let Some((_, signature)) = split_signature(&id) else {
            return Ok(false);
        };
        let signature = EncryptedReasoning::of_text(Text::Utf8(signature));
        self.emit(call, Part::EncryptedReasoning(signature))?;
        Ok(true)
    }

    pub fn call(&mut self, at: Value, id: Field, name: Field, arguments: Field) -> Result<()> {
        let id = id.text()?;
        if id.may_exceed(LONGEST_LABEL) {
            self.long_label(at, id)?;
            self.signature_in_id(at, id)?;
        }
        self.emit(
            at,
            Part::Call {
                id,
                name: name.text()?,
                arguments: arguments.value().filter(|&it| !self.ignored.contains(it)),
            },
        )
    }

    #[inline]
    pub fn result(&mut self, at: Value, id: Field, name: Field) -> Result<()> {
        let (id, name) = (id.text()?, name.text()?);
        self.label(at, id)?;
        self.emit(at, Part::Result { id, name })
    }

    /// Ends a result whose `content` has been read. A note stands for content that was cleared.
    #[inline]
    pub fn end_result(&mut self, at: Value, content: Field) -> Result<()> {
        if content.each().any(|content| self.ignored.contains(content)) {
            self.emit(at, Part::Text(CLEARED_RESULT.into()))?;
        }
        Ok(())
    }

    /// Notes an output cap. Of several, the largest holds.
    #[inline]
    pub fn cap(&mut self, field: Field) -> Result<()> {
        field.each().try_for_each(|value| self.cap_at(value))
    }

    #[inline]
    pub fn cap_at(&mut self, value: Value) -> Result<()> {
        self.reading.output.cap = self.reading.output.cap.max(output::count(value)?);
        if !self.is_quick() {
            self.reading.caps.push(value.position());
        }
        Ok(())
    }

    #[inline]
    pub fn least_cap(&mut self, tokens: u64) {
        self.reading.output.least_cap = self.reading.output.least_cap.max(tokens);
    }

    /// Nothing is generated.
    pub fn no_output(&mut self) {
        self.reading.output.cap = Some(0);
    }

    #[inline]
    pub fn choices(&mut self, field: Field) -> Result<()> {
        for value in field.each() {
            self.reading.output.choices = self.reading.output.choices.max(output::count(value)?);
        }
        Ok(())
    }

    /// Multiplies the number of replies by `prompts`, since each prompt gets all the choices.
    pub fn repeat_choices(&mut self, prompts: u64) {
        let each = self.reading.output.choices.unwrap_or(1).max(1);
        self.reading.output.choices = Some(each.saturating_mul(prompts).min(MAX_COUNT));
    }
}

/// A call's id and the signature that LiteLLM has appended to it.
fn split_signature(id: &[u8]) -> Option<(&[u8], &[u8])> {
    let (id, rest) = id.split_at(memchr::memmem::find(id, SIGNATURE_MARK)?);
    files::is_base64_run(rest).then(|| (id, &rest[SIGNATURE_MARK.len()..]))
}

pub fn is_blank(value: Value) -> bool {
    matches!(value.kind(), Kind::Null | Kind::Array) && value.children().next().is_none()
}

//! The top-level fields of a body that no shape's reader takes: JSON, or a multipart form.

use memchr::memmem;

use crate::input::{Json, Kind, Value, compact};

/// No name of a model or a format is longer.
const LONGEST_TEXT: usize = 1024;

pub enum Fields<'a> {
    Json(Json<'a>),
    /// A form, or anything else. It may be only the start of an upload.
    Form(&'a [u8]),
}

impl<'a> Fields<'a> {
    pub fn of(body: &'a [u8]) -> Self {
        Json::parse(body).map_or(Fields::Form(body), Fields::Json)
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Fields::Json(json) => json.tree().root().children().next().is_none(),
            Fields::Form(bytes) => bytes.is_empty(),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        match self {
            Fields::Json(json) => member(json.tree().root(), name).is_some(),
            // This may be invalid JSON that the provider's more forgiving parser reads.
            Fields::Form(bytes) => memmem::find(bytes, format!("\"{name}\"").as_bytes()).is_some(),
        }
    }

    /// The field as a whole number, even if it is written as text, which servers accept.
    pub fn count(&self, name: &str) -> Option<u64> {
        let number = match self {
            Fields::Json(json) => {
                String::from_utf8(as_json(member(json.tree().root(), name)?)).ok()
            }
            Fields::Form(_) => self.text(name),
        };
        Some(number?.trim_matches(['"', ' ']).parse::<f64>().ok()? as u64)
    }

    /// The field, if it is a short text.
    pub fn text(&self, name: &str) -> Option<String> {
        match self {
            Fields::Json(json) => text(member(json.tree().root(), name)?),
            Fields::Form(bytes) => {
                // Of a repeated field, servers take the last.
                let start = memmem::rfind(bytes, format!("; name=\"{name}\"\r\n").as_bytes())?;
                let part = &bytes[start..bytes.len().min(start + LONGEST_TEXT)];
                let value = &part[memmem::find(part, b"\r\n\r\n")? + 4..];
                let value = &value[..memmem::find(value, b"\r\n")?];
                Some(String::from_utf8_lossy(value).into_owned())
            }
        }
    }
}

/// The last member of this name, unless it is null.
pub fn member<'a>(object: Value<'a>, name: &str) -> Option<Value<'a>> {
    let named = |member: &Value| member.keyword() == name.as_bytes();
    let found = object.children().filter(named).last();
    found.filter(|value| object.kind() == Kind::Object && value.kind() != Kind::Null)
}

/// A string of at most `LONGEST_TEXT` bytes.
pub fn text(value: Value) -> Option<String> {
    let text = value.as_text()?.to_utf8();
    (text.len() <= LONGEST_TEXT).then(|| String::from_utf8_lossy(&text).into_owned())
}

pub fn as_json(value: Value) -> Vec<u8> {
    let mut json = Vec::new();
    compact::write(value, &mut json);
    json
}

/// The request inside a job's body, as JSON; `None` if the body has no `request`.
pub fn queued_request(body: &[u8]) -> Option<Vec<u8>> {
    let json = Json::parse(body).ok()?;
    let tree = json.tree();
    member(tree.root(), "request").map(as_json)
}

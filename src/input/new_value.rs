//! A value to be written into a request.

use super::Value;

pub enum NewValue<'a> {
    Text(String),
    List(Vec<NewValue<'a>>),
    Object(Vec<(&'static str, NewValue<'a>)>),
    /// A value that the request already has, which stays the caller's own object.
    Existing(Value<'a>),
}

impl<'a> NewValue<'a> {
    pub fn object<const N: usize>(members: [(&'static str, NewValue<'a>); N]) -> Self {
        NewValue::Object(members.into())
    }

    pub fn list_of(item: NewValue<'a>) -> Self {
        NewValue::List(vec![item])
    }
}

impl From<&str> for NewValue<'_> {
    fn from(text: &str) -> Self {
        NewValue::Text(text.into())
    }
}

//! The line of billing data with which Claude Code begins its system prompt. It differs in every
//! request.

use std::borrow::Cow;

use crate::input::{Kind, Text, Value};

pub struct BillingLine<'a> {
    /// The string that begins with it.
    pub at: Value<'a>,
    text: Cow<'a, [u8]>,
    len: usize,
}

impl<'a> BillingLine<'a> {
    const START: &'static [u8] = b"x-anthropic-billing-header:";
    const LONGEST: usize = 512;

    #[inline]
    pub fn of(prompt: Value<'a>) -> Option<Self> {
        let first = prompt
            .children()
            .next()
            .filter(|_| prompt.kind() == Kind::Array);
        let at = first.and_then(|block| block.get(b"text").value());
        let at = at.unwrap_or(prompt);
        let is_billing = |text: &Text| {
            text.storage().0.first() == Self::START.first()
                && *text.head(Self::START.len()) == *Self::START
        };
        let text = at.as_text().filter(is_billing)?.to_utf8();
        let len = memchr::memchr(b'\n', &text).unwrap_or(text.len());
        (len <= Self::LONGEST).then_some(BillingLine { at, text, len })
    }

    /// The line with a fixed stand-in for its checksum, which is the part that changes. Counting
    /// this lets each request of a conversation go on from the count of the last.
    pub fn without_checksum(&self) -> Vec<u8> {
        const CHECKSUM: &[u8] = b" cch=";
        let mut line = self.text[..self.len].to_vec();
        if let Some(start) = memchr::memmem::find(&line, CHECKSUM) {
            let digits = line[start + CHECKSUM.len()..].iter_mut();
            let digits = digits.take_while(|byte| byte.is_ascii_hexdigit());
            digits
                .zip(b"7c41e")
                .for_each(|(digit, &same)| *digit = same);
        }
        line
    }

    /// The rest of the string.
    pub fn rest(&self) -> Text<'_> {
        Text::Utf8(&self.text[self.len..])
    }
}

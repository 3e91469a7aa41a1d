//! Repairs where dropping rounds has brought together messages that an API wants apart.

use super::drop::Fate;
use super::{Entry, Trimmer};
use crate::input::{Kind, NewValue, Text, Value};
use crate::outline::MessageKind;
use crate::shapes::{ReplyForm, Role};

/// Stands between two messages of one role that may not be joined.
const GAP_NOTE: &str = "[earlier turns removed to save space]";

/// One entry of the history that is left.
#[derive(Clone, Copy)]
pub enum Piece<'a> {
    Message(usize),
    Summary(Text<'a>),
}

pub struct Seams<'s, 'a> {
    pub trimmer: &'s Trimmer<'a>,
    pub fates: &'s [Fate],
}

impl<'a> Seams<'_, 'a> {
    fn kind(&self, piece: Piece) -> MessageKind {
        match piece {
            Piece::Message(index) if self.fates[index] == Fate::Stays => {
                self.trimmer.outline.messages[index].kind
            }
            _ => MessageKind::User,
        }
    }

    /// A system message within a Claude conversation must be last, or come just before a reply.
    pub fn with_system_before_replies(&self, pieces: Vec<Piece<'a>>) -> Vec<Piece<'a>> {
        let (mut ordered, mut waiting, mut has_begun) = (Vec::new(), Vec::new(), false);
        for piece in pieces {
            match self.kind(piece) {
                MessageKind::Standing if has_begun => {
                    waiting.push(piece);
                    continue;
                }
                MessageKind::Standing => {}
                kind => {
                    has_begun = true;
                    if kind == MessageKind::Reply {
                        ordered.append(&mut waiting);
                    }
                }
            }
            ordered.push(piece);
        }
        ordered.append(&mut waiting);
        ordered
    }

    /// The role that the API or the model's template wants between two entries, if dropping has
    /// brought them together.
    fn missing_role(&self, before: Piece, after: Piece) -> Option<Role> {
        use MessageKind::{Reply, Result, User};
        if matches!((before, after), (Piece::Message(a), Piece::Message(b)) if a + 1 == b) {
            return None;
        }
        let (must_alternate, form) = (self.trimmer.must_alternate, self.trimmer.history.reply_form);
        match (self.kind(before), self.kind(after)) {
            (User | Result, User) if must_alternate => Some(Role::Assistant),
            // Two replies would be taken for the chunks of one.
            (Reply, Reply) if must_alternate || form == ReplyForm::Chunks => Some(Role::User),
            _ => None,
        }
    }

    fn can_join(&self, piece: Piece) -> bool {
        let Piece::Message(index) = piece else {
            return true;
        };
        // Only the content is carried over, and Ollama keeps a message's images beside it.
        let outline = self.trimmer.outline;
        let mut blocks = outline.blocks_of(&outline.messages[index]).iter();
        let is_all_content = self.content(index).is_some_and(|content| {
            blocks.all(|block| content.span().contains(&block.place.position()))
        });
        self.kind(piece) == MessageKind::User && is_all_content && !self.trimmer.is_kept(index)
    }

    pub fn joined(
        &self,
        pieces: &[Piece<'a>],
        repairs: &mut Vec<(Value<'a>, NewValue<'a>)>,
    ) -> Vec<Entry<'a>> {
        let mut entries = Vec::with_capacity(pieces.len());
        let mut before = None;
        let joins = |&a: &Piece, &b: &Piece| {
            self.missing_role(a, b).is_some() && self.can_join(a) && self.can_join(b)
        };
        for group in pieces.chunk_by(joins) {
            if let Some(role) = before.and_then(|before| self.missing_role(before, group[0])) {
                entries.push(Entry::New(self.new_message(role, GAP_NOTE.into())));
            }
            before = group.last().copied();
            let first_message = group.iter().find_map(|piece| match *piece {
                Piece::Message(index) => Some(index),
                Piece::Summary(_) => None,
            });
            entries.push(match (first_message, group) {
                (Some(index), _) => {
                    if group.len() > 1 || self.fates[index] == Fate::LosesResults {
                        repairs.extend(
                            self.content(index)
                                .map(|place| (place, self.joined_content(group))),
                        );
                    }
                    Entry::Kept(index)
                }
                (None, _) => Entry::New(self.new_message(
                    Role::User,
                    NewValue::Text(self.text(group[0]).unwrap_or_default()),
                )),
            });
        }
        entries
    }

    /// Its content is a string or a list of blocks, as that of the first user message is.
    fn new_message(&self, role: Role, text: NewValue<'a>) -> NewValue<'a> {
        let model = self.trimmer.task().and_then(|task| self.content(task));
        let has_blocks = model.is_some_and(|content| content.kind() != Kind::Text);
        self.trimmer.history.text_message(role, text, has_blocks)
    }

    fn content(&self, message: usize) -> Option<Value<'a>> {
        let place = self.trimmer.outline.messages[message].place;
        place
            .get(self.trimmer.history.content_key.as_bytes())
            .each()
            .last()
    }

    /// The piece's text, if it is a plain string.
    fn text(&self, piece: Piece<'a>) -> Option<String> {
        let text = match piece {
            Piece::Summary(text) => text,
            Piece::Message(index) => self.content(index)?.as_text()?,
        };
        Some(String::from_utf8_lossy(&text.to_utf8()).into_owned())
    }

    fn joined_content(&self, group: &[Piece<'a>]) -> NewValue<'a> {
        let history = self.trimmer.history;
        // Many chat templates take only a string.
        let texts: Option<Vec<_>> = group.iter().map(|&piece| self.text(piece)).collect();
        if let Some(texts) = texts.filter(|_| history.content_may_be_text) {
            return NewValue::Text(texts.join("\n\n"));
        }
        let mut blocks = Vec::new();
        for &piece in group {
            match (piece, self.text(piece)) {
                (_, Some(text)) => {
                    blocks.push((history.text_block)(Role::User, NewValue::Text(text)))
                }
                (Piece::Message(index), None) => {
                    blocks.extend(self.blocks(index).map(NewValue::Existing))
                }
                (Piece::Summary(_), None) => {}
            }
        }
        NewValue::List(blocks)
    }

    /// The entries of a message's content that stay.
    fn blocks(&self, message: usize) -> impl Iterator<Item = Value<'a>> {
        let outline = self.trimmer.outline;
        let all = outline.blocks_of(&outline.messages[message]).iter();
        let lost: Vec<_> = all
            .filter(|block| !self.fates[message].keeps(block))
            .map(|block| block.place.position())
            .collect();
        let entries: Vec<_> = match self.content(message) {
            Some(list) if list.kind() == Kind::Array => list.children().collect(),
            single => single.into_iter().collect(),
        };
        entries
            .into_iter()
            .filter(move |entry| lost.binary_search(&entry.position()).is_err())
    }
}

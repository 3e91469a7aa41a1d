//! The step that removes the oldest rounds, and repairs the history where they were.

use super::replay::Outcome;
use super::rounds::Rounds;
use super::{Action, Edit, Entry, Plan, Trimmer};
use crate::input::{Kind, NewValue, Text, Value};
use crate::outline::{Block, BlockKind, Cost, MessageKind};
use crate::shapes::Role;

/// The model's side of the conversation, between two user messages that may not be joined.
const GAP_NOTE: &str = "[earlier turns removed to save space]";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Stays,
    /// The user's words in it stay. Its results go with their calls.
    LosesResults,
    Goes,
}

impl Fate {
    pub fn keeps(self, block: &Block) -> bool {
        self == Fate::Stays || (self == Fate::LosesResults && block.kind != BlockKind::Result)
    }
}

/// What becomes of each message.
pub fn fates(trimmer: &Trimmer, rounds: &Rounds, outcome: &Outcome) -> Vec<Fate> {
    let mut fates = vec![Fate::Stays; rounds.pinned.len()];
    for (number, round) in rounds.all[..outcome.marks.dropped].iter().enumerate() {
        if !outcome.carried.rounds.contains(&Some(number)) {
            for index in round
                .messages
                .clone()
                .filter(|&index| !rounds.pinned[index])
            {
                fates[index] = Fate::Goes;
            }
        }
    }
    for index in outcome.carried.messages.into_iter().flatten() {
        fates[index] = match trimmer.outline.messages[index].kind {
            MessageKind::Result => Fate::LosesResults,
            _ => Fate::Stays,
        };
    }
    fates
}

/// Adds the dropped messages to `plan`, which has the edits of the other steps.
pub fn edit<'a>(trimmer: &Trimmer<'a>, fates: &[Fate], plan: &mut Plan<'a>) {
    let outline = trimmer.outline;
    let dropped = |place, saved| Edit {
        place,
        action: Action::Dropped,
        saved,
        changes: Vec::new(),
    };
    let mut kept = Vec::with_capacity(fates.len());
    let mut summary = trimmer.summary;
    for (index, (message, &fate)) in outline.messages.iter().zip(fates).enumerate() {
        let blocks = outline.blocks_of(message);
        let cost = blocks
            .iter()
            .fold(Cost::default(), |sum, block| sum + block.now());
        if fate == Fate::Goes {
            plan.edits.push(dropped(message.place, cost));
            plan.dropped.push(index);
            kept.extend(summary.take().map(Piece::Summary));
            continue;
        }
        let lost = blocks.iter().filter(|block| !fate.keeps(block));
        plan.edits
            .extend(lost.map(|block| dropped(block.place, block.now())));
        kept.push(Piece::Message(index));
    }
    if !plan.dropped.is_empty() {
        let seams = Seams { trimmer, fates };
        if trimmer.history.system_precedes_reply {
            kept = seams.with_system_before_replies(kept);
        }
        plan.messages = Some(seams.joined(&kept, &mut plan.repairs));
    }
}

#[derive(Clone, Copy)]
enum Piece<'a> {
    Message(usize),
    Summary(Text<'a>),
}

struct Seams<'s, 'a> {
    trimmer: &'s Trimmer<'a>,
    fates: &'s [Fate],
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
    fn with_system_before_replies(&self, pieces: Vec<Piece<'a>>) -> Vec<Piece<'a>> {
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

    /// Whether dropping has put a user's message straight after another, or after a result, where
    /// the model's template wants a reply between them.
    fn clashes(&self, before: Piece, after: Piece) -> bool {
        let were_neighbours =
            matches!((before, after), (Piece::Message(a), Piece::Message(b)) if a + 1 == b);
        self.trimmer.must_alternate
            && !were_neighbours
            && self.kind(after) == MessageKind::User
            && matches!(self.kind(before), MessageKind::User | MessageKind::Result)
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

    fn joined(
        &self,
        pieces: &[Piece<'a>],
        repairs: &mut Vec<(Value<'a>, NewValue<'a>)>,
    ) -> Vec<Entry<'a>> {
        let history = self.trimmer.history;
        let mut entries = Vec::with_capacity(pieces.len());
        let mut before = None;
        let joins =
            |&a: &Piece, &b: &Piece| self.clashes(a, b) && self.can_join(a) && self.can_join(b);
        for group in pieces.chunk_by(joins) {
            if before.is_some_and(|before| self.clashes(before, group[0])) {
                entries.push(Entry::New(
                    history.text_message(Role::Assistant, GAP_NOTE.into()),
                ));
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
                (None, _) => Entry::New(history.text_message(
                    Role::User,
                    NewValue::Text(self.text(group[0]).unwrap_or_default()),
                )),
            });
        }
        entries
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

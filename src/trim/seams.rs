//! Marks the gaps that dropped rounds leave, and joins the messages that an API will not take side
//! by side.

use super::drop::Fate;
use super::{Action, Edit, Entry, Plan, Trimmer, moments, notes};
use crate::input::{Kind, NewValue, Text, Value};
use crate::outline::{Cost, MessageKind};
use crate::shapes::Role;

/// What separates the texts that are joined into one string.
const PARAGRAPH: &str = "\n\n";

/// One entry of the history that is left.
#[derive(Clone, Copy)]
enum Piece<'a> {
    Message(usize),
    Mark(&'static str),
    Summary(Text<'a>),
}

/// A piece of the content of a message that is being joined.
enum Item<'a> {
    Text(String),
    Block(Value<'a>),
}

struct Seams<'s, 'a> {
    trimmer: &'s Trimmer<'a>,
    fates: &'s [Fate],
}

/// Gives `plan` its new list of messages. Returns how many marks that has.
pub fn close<'a>(trimmer: &Trimmer<'a>, fates: &[Fate], plan: &mut Plan<'a>) -> usize {
    let seams = Seams { trimmer, fates };
    let mut pieces = seams.marked();
    if trimmer.history.system_precedes_reply {
        pieces = seams.with_system_before_replies(pieces);
    }
    let joins = |&a: &Piece, &b: &Piece| seams.must_join(a, b);
    let entries = pieces.chunk_by(joins).map(|group| seams.entry(group, plan));
    plan.messages = Some(entries.collect());
    pieces
        .iter()
        .filter(|piece| matches!(piece, Piece::Mark(_)))
        .count()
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

    /// The messages that stay, with the summary at the first gap and a mark at each other.
    fn marked(&self) -> Vec<Piece<'a>> {
        let mut pieces = Vec::with_capacity(self.fates.len());
        let mut summary = self.trimmer.summary.map(Piece::Summary);
        // The last piece that is part of a turn, and the place ahead of it where a mark can go.
        let (mut last, mut before_replies) = (None, None);
        let mut is_after_gap = false;
        for (index, &fate) in self.fates.iter().enumerate() {
            let piece = Piece::Message(index);
            match (fate, self.kind(piece)) {
                (Fate::Emptied, _) => {}
                (Fate::Goes, _) => is_after_gap = true,
                (_, MessageKind::Standing) => pieces.push(piece),
                (_, kind) => {
                    let last_kind = last.map(|last| self.kind(last));
                    let opens_turn = kind == MessageKind::Reply
                        && last_kind.is_none_or(|kind| kind == MessageKind::User);
                    if std::mem::take(&mut is_after_gap) {
                        // A user's message after a result would end the turn, and with it the
                        // model's reasoning. Some templates refuse it too.
                        let is_in_loop =
                            last_kind == Some(MessageKind::Result) && kind != MessageKind::User;
                        let (place, mark) = match before_replies {
                            Some(place) if is_in_loop => (place, notes::GAP_AHEAD),
                            _ => (pieces.len(), notes::GAP),
                        };
                        let mut beside = pieces[place.saturating_sub(1)..].iter().take(2);
                        let is_marked = beside.any(|&piece| self.ends_with_mark(piece));
                        let new = summary.take().or((!is_marked).then_some(Piece::Mark(mark)));
                        pieces.splice(place..place, new);
                    }
                    // Where roles must alternate, a mark here would be joined to the message before
                    // it, which the caller may want untouched.
                    let would_touch = self.trimmer.must_alternate
                        && matches!(last, Some(Piece::Message(at)) if self.trimmer.is_kept(at));
                    if opens_turn && !(would_touch && before_replies.is_some()) {
                        before_replies = Some(pieces.len());
                    }
                    pieces.push(piece);
                    last = Some(piece);
                }
            }
        }
        pieces
    }

    fn ends_with_mark(&self, piece: Piece<'a>) -> bool {
        match piece {
            Piece::Message(_) if self.kind(piece) != MessageKind::User => false,
            Piece::Message(_) => self.items(piece).last().is_some_and(Item::is_mark),
            _ => true,
        }
    }

    /// A system message within a Claude conversation must be last, or come just before a reply.
    /// Those with which the caller's history opens stay where they are.
    fn with_system_before_replies(&self, pieces: Vec<Piece<'a>>) -> Vec<Piece<'a>> {
        let messages = self.trimmer.outline.messages.iter();
        let opening = messages
            .take_while(|message| message.kind == MessageKind::Standing)
            .count();
        let (mut ordered, mut waiting) = (Vec::new(), Vec::new());
        for piece in pieces {
            match (piece, self.kind(piece)) {
                (Piece::Message(index), MessageKind::Standing) if index >= opening => {
                    waiting.push(piece);
                    continue;
                }
                (_, MessageKind::Reply) => ordered.append(&mut waiting),
                _ => {}
            }
            ordered.push(piece);
        }
        ordered.append(&mut waiting);
        ordered
    }

    /// Whether dropping has brought together two of the user's messages, where roles must alternate.
    fn must_join(&self, before: Piece, after: Piece) -> bool {
        let history = self.trimmer.history;
        let is_from_user = |piece| match (piece, self.kind(piece)) {
            (Piece::Message(index), MessageKind::Result) => {
                let message = self.trimmer.outline.messages[index].place;
                message.get(history.role_key.as_bytes()).tag() == history.user_role.as_bytes()
            }
            (_, kind) => kind == MessageKind::User,
        };
        let were_neighbours =
            matches!((before, after), (Piece::Message(a), Piece::Message(b)) if a + 1 == b);
        self.trimmer.must_alternate
            && !were_neighbours
            && is_from_user(before)
            && self.kind(after) == MessageKind::User
            // A join carries over only the second message's content, and would lose the rest.
            && !matches!(after, Piece::Message(index) if !self.is_all_content(index))
    }

    /// Whether all of a message's blocks are in its content. Ollama keeps images beside the content,
    /// and its server joins such messages itself.
    fn is_all_content(&self, message: usize) -> bool {
        let outline = self.trimmer.outline;
        let mut blocks = outline.blocks_of(&outline.messages[message]).iter();
        self.content(message).is_some_and(|content| {
            blocks.all(|block| content.span().contains(&block.place.position()))
        })
    }

    /// The one message that stands for `group`.
    fn entry(&self, group: &[Piece<'a>], plan: &mut Plan<'a>) -> Entry<'a> {
        let mut messages = group.iter().filter_map(|piece| match *piece {
            Piece::Message(index) => Some(index),
            _ => None,
        });
        let Some(first) = messages.next() else {
            return Entry::New(self.new_message(group));
        };
        let is_rewritten = group.len() > 1 || self.fates[first] == Fate::LosesResults;
        if let Some(content) = self.content(first).filter(|_| is_rewritten) {
            let mut items = Vec::new();
            for &piece in group {
                items.extend(self.items(piece));
                if matches!(piece, Piece::Message(index) if index == first) {
                    self.forget_joined(first, messages.clone(), &mut items, plan);
                }
            }
            items.dedup_by(|a, b| a.is_mark() && b.is_mark());
            plan.repairs.push((content, self.joined(items)));
        }
        Entry::Kept(first)
    }

    /// An earlier trim may have joined a later question to the first user message, after a mark.
    /// That question is removed when `newer` ones are joined, or the message would grow for ever.
    fn forget_joined(
        &self,
        message: usize,
        mut newer: impl Iterator<Item = usize> + Clone,
        items: &mut Vec<Item>,
        plan: &mut Plan<'a>,
    ) {
        let trimmer = self.trimmer;
        let is_empty = newer.clone().next().is_none();
        if is_empty || trimmer.is_kept(message) || trimmer.task != Some(message) {
            return;
        }
        // After "Go on", the agent still follows the question that was joined before, so it stays.
        let states_task = |index| trimmer.is_question(index) && !moments::is_brief(trimmer, index);
        let mut marks = (1..items.len()).filter(|&at| items[at].is_mark());
        let last_kept = marks.nth(usize::from(!newer.any(states_task)));
        if let Some(mark) = last_kept.filter(|&mark| mark + 1 < items.len()) {
            items.truncate(mark + 1);
            plan.edits.push(Edit {
                place: trimmer.outline.messages[message].place,
                action: Action::Shortened,
                saved: Cost::default(),
            });
        }
    }

    /// A user's message that holds only marks or the summary. Its content takes the same form, a
    /// string or a list of blocks, as that of the first user message.
    fn new_message(&self, group: &[Piece<'a>]) -> NewValue<'a> {
        let items: Vec<_> = group.iter().flat_map(|&piece| self.items(piece)).collect();
        let text = NewValue::Text(one_string(&items).unwrap_or_default());
        let model = self.trimmer.task.and_then(|task| self.content(task));
        let has_blocks = model.is_some_and(|content| content.kind() != Kind::Text);
        self.trimmer
            .history
            .text_message(Role::User, text, has_blocks)
    }

    fn content(&self, message: usize) -> Option<Value<'a>> {
        let place = self.trimmer.outline.messages[message].place;
        place
            .get(self.trimmer.history.content_key.as_bytes())
            .each()
            .last()
    }

    /// What stays of a piece's content. A string is split at the marks that were joined into it.
    fn items(&self, piece: Piece<'a>) -> Vec<Item<'a>> {
        let string = |text: Text| String::from_utf8_lossy(&text.to_utf8()).into_owned();
        let index = match piece {
            Piece::Mark(mark) => return vec![Item::Text(mark.into())],
            Piece::Summary(text) => return vec![Item::Text(string(text))],
            Piece::Message(index) => index,
        };
        let entries: Vec<_> = match self.content(index) {
            Some(list) if list.kind() == Kind::Array => list.children().collect(),
            Some(single) => match single.as_text() {
                Some(text) => return split_at_marks(&string(text)),
                None => vec![single],
            },
            None => Vec::new(),
        };
        let outline = self.trimmer.outline;
        let blocks = outline.blocks_of(&outline.messages[index]).iter();
        let lost = blocks.filter(|block| !self.fates[index].keeps(block));
        let lost: Vec<_> = lost.map(|block| block.place.position()).collect();
        let stays = |entry: &Value| lost.binary_search(&entry.position()).is_err();
        entries.into_iter().filter(stays).map(Item::Block).collect()
    }

    fn joined(&self, items: Vec<Item<'a>>) -> NewValue<'a> {
        let history = self.trimmer.history;
        // Many chat templates take only a string.
        if let Some(text) = one_string(&items).filter(|_| history.content_may_be_text) {
            return NewValue::Text(text);
        }
        let block = |item| match item {
            Item::Text(text) => (history.text_block)(Role::User, NewValue::Text(text)),
            Item::Block(block) => NewValue::Existing(block),
        };
        NewValue::List(items.into_iter().map(block).collect())
    }
}

impl Item<'_> {
    fn is_mark(&self) -> bool {
        match self {
            Item::Text(text) => is_mark(text),
            Item::Block(block) => notes::is_gap(*block),
        }
    }
}

fn is_mark(text: &str) -> bool {
    text == notes::GAP || text == notes::GAP_AHEAD
}

fn split_at_marks<'a>(text: &str) -> Vec<Item<'a>> {
    let paragraphs: Vec<_> = text.split(PARAGRAPH).collect();
    let runs = paragraphs.chunk_by(|a, b| !is_mark(a) && !is_mark(b));
    runs.map(|run| Item::Text(run.join(PARAGRAPH))).collect()
}

/// The items as paragraphs, if all are plain text.
fn one_string(items: &[Item]) -> Option<String> {
    let texts = items.iter().map(|item| match item {
        Item::Text(text) => Some(text.as_str()),
        Item::Block(_) => None,
    });
    Some(texts.collect::<Option<Vec<_>>>()?.join(PARAGRAPH))
}

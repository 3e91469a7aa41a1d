//! Keeps a reply's citations true to the sources that are left.
//!
//! Claude refuses a citation whose source is not in the request. A citation names its source by its
//! number among all of that kind, so the others move up when one goes. When the caller keeps the
//! whole history, an old reply's numbers may refer to a request that was trimmed. A citation's
//! source is therefore found by its name and its quotation, and not by its number.

use std::collections::HashMap;

use memchr::memmem;

use super::drop::Fate;
use super::shorten::strings_in;
use super::{Action, Change, Edit, Plan, Trimmer};
use crate::input::{Field, Kind, NewValue, Value, pick};
use crate::outline::{Block, BlockKind, Cost};
use crate::shapes::Role;

/// When several sources have the same name, a citation is compared with this many of the nearest.
const MOST_COMPARED: usize = 32;
/// It is compared by this many bytes from the start of its quotation.
const QUOTE_BYTES: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SourceKind {
    Document,
    SearchResult,
    WebPage,
}

/// A kind of source, and its title or address.
type Name = (SourceKind, Vec<u8>);

struct Source<'a> {
    place: Value<'a>,
    /// Its number in the trimmed request. `None` if it is gone, or its text has changed.
    number: Option<usize>,
}

#[derive(Default)]
struct Sources<'a> {
    by_name: HashMap<Name, Vec<Source<'a>>>,
    /// For each kind, how many are left so far, and whether any is gone or changed.
    left: [usize; 3],
    is_disturbed: [bool; 3],
}

/// Adds to `plan` the changes to citations that its other edits call for.
pub fn mend<'a>(trimmer: &Trimmer<'a>, fates: &[Fate], plan: &mut Plan<'a>) {
    let outline = trimmer.outline;
    let kept_replies = outline.messages.iter().zip(fates);
    let mut kept_replies =
        kept_replies.filter(|(message, fate)| message.is_from_model && **fate == Fate::Stays);
    let cites = |block: &Block| citations_of(block).is_some();
    if !kept_replies.any(|(message, _)| outline.blocks_of(message).iter().any(cites)) {
        return;
    }
    let mut changed: Vec<_> = plan.changes.iter().map(|(old, _)| old.span()).collect();
    changed.sort_by_key(|span| span.start);
    let mut sources = Sources::default();
    for (message, fate) in outline.messages.iter().zip(fates) {
        for block in outline.blocks_of(message) {
            if let Some(list) = citations_of(block).filter(|_| message.is_from_model) {
                if fate.keeps(block) {
                    sources.mend_list(trimmer, block, list, plan);
                }
                continue;
            }
            if matches!(block.kind, BlockKind::Call | BlockKind::Reasoning) {
                continue;
            }
            for place in block.place.span().map(|at| block.place.at(at)) {
                let Some(name) = source_name(place) else {
                    continue;
                };
                let next = changed.partition_point(|span| span.end <= place.position());
                let change = changed
                    .get(next)
                    .filter(|span| span.start < place.span().end);
                let is_replaced = change.is_some_and(|span| span.start <= place.position());
                let is_left = fate.keeps(block) && !is_replaced;
                sources.add(name, place, is_left, change.is_none());
            }
        }
    }
}

impl<'a> Sources<'a> {
    fn add(&mut self, name: Name, place: Value<'a>, is_left: bool, is_unchanged: bool) {
        let kind = name.0 as usize;
        let number = (is_left && is_unchanged).then_some(self.left[kind]);
        self.left[kind] += usize::from(is_left);
        self.is_disturbed[kind] |= number.is_none();
        self.by_name
            .entry(name)
            .or_default()
            .push(Source { place, number });
    }

    fn mend_list(
        &self,
        trimmer: &Trimmer<'a>,
        block: &Block<'a>,
        list: Value<'a>,
        plan: &mut Plan<'a>,
    ) {
        let (mut changes, mut removed) = (Vec::new(), 0);
        for value in list.children() {
            let citation = Citation::of(value);
            let Some(citation) = citation.filter(|each| self.is_disturbed[each.name.0 as usize])
            else {
                continue;
            };
            match self.number_for(&citation) {
                Some(number) => {
                    changes.extend(citation.number.map(|at| (at, Change::Number(number))))
                }
                None => {
                    removed += 1;
                    changes.push((value, Change::Remove));
                }
            }
        }
        if removed > 0 && removed == list.children().count() {
            changes = vec![match block.place.get(b"citationsContent").value() {
                Some(cited) => (block.place, Change::Set(plain_text(trimmer, cited))),
                None => (list, Change::Remove),
            }];
        }
        if !changes.is_empty() {
            plan.changes.extend(changes);
            plan.edits.push(Edit {
                place: list,
                action: Action::Cleared,
                saved: Cost::default(),
            });
        }
    }

    /// The new number of the source that a citation quotes, if that source is left as it was.
    fn number_for(&self, citation: &Citation) -> Option<usize> {
        let named = self.by_name.get(&citation.name)?;
        if let [only] = &named[..] {
            return only.number;
        }
        let quote = citation.quote.as_text()?.head(QUOTE_BYTES);
        let quote = quote.trim_ascii().split(|&byte| byte == b'\n').next()?;
        let holds_quote = |source: &&Source| {
            let mut texts = strings_in(source.place)
                .into_iter()
                .filter_map(Value::as_text);
            citation.name.0 == SourceKind::WebPage
                || (!quote.is_empty()
                    && texts.any(|text| memmem::find(&text.to_utf8(), quote).is_some()))
        };
        let nearest = named.iter().rev().take(MOST_COMPARED);
        nearest
            .filter(|source| source.number.is_some())
            .find(holds_quote)?
            .number
    }
}

struct Citation<'a> {
    name: Name,
    number: Option<Value<'a>>,
    quote: Value<'a>,
}

impl<'a> Citation<'a> {
    fn of(citation: Value<'a>) -> Option<Self> {
        // LangChain wraps a citation that it cannot put in its own form.
        let citation = citation.get(b"value").value().unwrap_or(citation);
        let [title, source, url, quote, converse_quote, location, extras] = pick!(
            citation,
            b"document_title" | b"title",
            b"source",
            b"url",
            b"cited_text",
            b"sourceContent",
            b"location",
            b"extras"
        );
        // Converse keeps the number under the kind of location, and LangChain under `extras`.
        let in_location = location.each().flat_map(Value::members).next();
        let holder = in_location.or(extras.value()).unwrap_or(citation);
        let [document, result, page, inner_source] = pick!(
            holder,
            b"document_index" | b"documentIndex",
            b"search_result_index" | b"searchResultIndex",
            b"encrypted_index",
            b"source"
        );
        let source = if source.is_set() {
            source
        } else {
            inner_source
        };
        let is_page = page.is_set() || citation.get(b"type").tag() == b"web_search_result_location";
        let (name, number) = if document.is_set() {
            (name(SourceKind::Document, title), document.value())
        } else if result.is_set() {
            (name(SourceKind::SearchResult, source), result.value())
        } else if is_page {
            (name(SourceKind::WebPage, url), None)
        } else {
            return None;
        };
        let first_part = || {
            converse_quote
                .value()?
                .children()
                .next()?
                .get(b"text")
                .value()
        };
        let quote = quote.value().or_else(first_part).unwrap_or(citation);
        Some(Citation {
            name,
            number,
            quote,
        })
    }
}

fn name(kind: SourceKind, label: Field) -> Name {
    let text = label.value().and_then(Value::as_text);
    (
        kind,
        text.map(|text| text.to_utf8().into_owned())
            .unwrap_or_default(),
    )
}

fn source_name(value: Value) -> Option<Name> {
    if value.kind() != Kind::Object {
        return None;
    }
    let [kind, title, source, url, document, result] = pick!(
        value,
        b"type",
        b"title",
        b"source",
        b"url",
        b"document",
        b"searchResult"
    );
    match kind.tag() {
        // LangChain sends its `file` to Claude as a document.
        b"document" | b"file" => Some(name(SourceKind::Document, title)),
        b"search_result" => Some(name(SourceKind::SearchResult, source)),
        b"web_search_result" => Some(name(SourceKind::WebPage, url)),
        b"" if document.get(b"source").is_set() => {
            Some(name(SourceKind::Document, document.get(b"name")))
        }
        b"" if result.is_set() => Some(name(SourceKind::SearchResult, result.get(b"source"))),
        _ => None,
    }
}

fn citations_of<'a>(block: &Block<'a>) -> Option<Value<'a>> {
    if block.kind != BlockKind::Text {
        return None;
    }
    let [own, converse] = pick!(
        block.place,
        b"citations" | b"annotations",
        b"citationsContent"
    );
    let list = own.value().or(converse.get(b"citations").value());
    let cites_source = |list: &Value| list.children().any(|each| Citation::of(each).is_some());
    list.filter(|list| list.kind() == Kind::Array && cites_source(list))
}

/// The words of a Converse `citationsContent`, as a block of text.
fn plain_text<'a>(trimmer: &Trimmer<'a>, cited: Value<'a>) -> NewValue<'a> {
    let mut utf8 = Vec::new();
    for part in cited.get(b"content").each().flat_map(Value::children) {
        let text = part.get(b"text").value().and_then(Value::as_text);
        text.inspect(|text| text.append_to(&mut utf8));
    }
    let text = NewValue::Text(String::from_utf8_lossy(&utf8).into_owned());
    (trimmer.history.text_block)(Role::Assistant, text)
}

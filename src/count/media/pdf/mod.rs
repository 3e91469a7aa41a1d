//! A PDF's pages, and an estimate of its text.

mod cipher;
mod font;
mod objects;
mod syntax;
mod text;

use std::collections::HashSet;
use std::rc::Rc;

use super::payload::Payload;
use super::{Excerpt, PageRange, Size};
use objects::Objects;
use syntax::Object;

pub const LETTER: Size = Size::new(612.0, 792.0);
/// Far more than any provider takes.
const MOST_PAGES: usize = 100_000;
/// The most pages whose text is read. The rest are taken to be like them.
const SAMPLE: usize = 64;
/// A page with a picture and fewer bytes of text than this is taken for a scan.
const CAPTION: usize = 32;

#[derive(Debug, PartialEq)]
pub struct Document {
    pub pages: f64,
    /// The page tree is encrypted, so `pages` is inferred from the rest of the file.
    pub pages_inferred: bool,
    /// The size of the first page.
    pub size: Size,
    /// `None` when it was not asked for or cannot be read.
    pub text: Option<Text>,
}

#[derive(Debug, PartialEq)]
pub struct Text {
    pub excerpt: Excerpt,
    pub scanned_pages: f64,
}

/// What a page takes from the nodes above it, unless it has its own.
#[derive(Clone, Default)]
struct Inherited {
    resources: Rc<Object>,
    bounds: Rc<Object>,
}

struct Leaf {
    contents: Object,
    inherited: Inherited,
}

/// Reads the pages in `range`, and their text too if it is wanted.
pub fn read(file: &Payload, range: PageRange, with_text: bool) -> Option<Document> {
    let objects = Objects::read(file)?;
    let catalogue = objects.resolve(objects.trailer.get(b"Root"));
    let root = catalogue.get(b"Pages");
    let stated = objects
        .resolve(objects.resolve(root).get(b"Count"))
        .number();
    let (leaves, whole) = leaves(&objects, root);
    let pages_inferred = !whole && stated.is_none() && objects.needs_password();
    let all = match (whole, pages_inferred) {
        (true, _) => leaves.len(),
        (_, true) => content_streams(&objects).clamp(1, MOST_PAGES),
        _ => (stated? as usize).clamp(leaves.len(), MOST_PAGES),
    };
    let chosen = range.within(all);
    let pages = chosen.len();
    let leaves = leaves.get(chosen).unwrap_or(&leaves);
    let size = leaves
        .first()
        .and_then(|leaf| size(&objects.resolve(&leaf.inherited.bounds)));
    let readable = with_text && !objects.needs_password();
    (pages > 0).then(|| Document {
        pages: pages as f64,
        pages_inferred,
        size: size.unwrap_or(LETTER),
        text: readable.then(|| sample(&objects, leaves, pages)).flatten(),
    })
}

/// How many streams could be a page's content, of which most pages have one. Images, fonts and the
/// like say what they are in their dictionaries.
fn content_streams(objects: &Objects) -> usize {
    let keys: [&[u8]; 5] = [b"Type", b"Subtype", b"Length1", b"N", b"FunctionType"];
    let is_bare = |stream: &Object| keys.iter().all(|key| *stream.get(key) == Object::Null);
    objects.stream_dictionaries().filter(is_bare).count()
}

/// The pages in order, and whether the tree was sound and read to its end.
fn leaves(objects: &Objects, root: &Object) -> (Vec<Leaf>, bool) {
    let (mut leaves, mut whole) = (Vec::new(), true);
    let mut branches = HashSet::new();
    let mut pending = vec![(root.clone(), Inherited::default())];
    while let Some((reference, mut inherited)) = pending.pop() {
        let node = objects.resolve(&reference);
        if let (&Object::Reference(number), Object::Dictionary(_)) = (&reference, &*node)
            && !branches.contains(&number)
            && leaves.len() < MOST_PAGES
        {
            let Inherited { resources, bounds } = &mut inherited;
            for (slot, own) in [
                (resources, node.get(b"Resources")),
                (bounds, node.get(b"MediaBox")),
            ] {
                if *own != Object::Null {
                    *slot = Rc::new(own.clone());
                }
            }
            if *node.get(b"Kids") == Object::Null {
                leaves.push(Leaf {
                    contents: node.get(b"Contents").clone(),
                    inherited,
                });
            } else {
                branches.insert(number);
                let kids = objects.resolve(node.get(b"Kids"));
                pending.extend(
                    kids.items()
                        .iter()
                        .rev()
                        .map(|kid| (kid.clone(), inherited.clone())),
                );
            }
        } else {
            whole = false;
        }
    }
    (leaves, whole && !objects.work_limit.is_spent())
}

fn size(bounds: &Object) -> Option<Size> {
    let [left, bottom, right, top] = bounds.items() else {
        return None;
    };
    let side = |from: &Object, to: &Object| {
        Some((to.number()? - from.number()?).abs()).filter(|side| *side >= 1.0)
    };
    Some(Size::new(side(left, right)?, side(bottom, top)?))
}

/// The pages, sorted by the size of their content. A sample taken evenly from this order is typical
/// of the document, however its full and empty pages alternate. Of pages of one size, the odd come
/// before the even.
fn by_size<'a>(objects: &Objects, leaves: &'a [Leaf]) -> Vec<&'a Leaf> {
    let stored = |leaf: &Leaf| {
        objects.stored_len(&leaf.contents).unwrap_or_else(|| {
            let streams = objects.resolve(&leaf.contents);
            streams
                .items()
                .iter()
                .filter_map(|stream| objects.stored_len(stream))
                .sum()
        })
    };
    let mut numbered: Vec<_> = leaves.iter().enumerate().collect();
    numbered.sort_by_cached_key(|(index, leaf)| (stored(leaf), index % 2));
    numbered.into_iter().map(|(_, leaf)| leaf).collect()
}

fn sample(objects: &Objects, leaves: &[Leaf], pages: usize) -> Option<Text> {
    let leaves = by_size(objects, leaves);
    let count = leaves.len().min(SAMPLE);
    // If the work limit runs out part of the way, this order leaves the pages read spread evenly.
    let mut order: Vec<_> = (0..count).collect();
    order.sort_unstable_by_key(|index| index.reverse_bits());
    let mut reader = text::Reader::new(objects);
    let (mut text, mut read, mut scans) = (String::new(), 0, 0);
    for index in order {
        let leaf = leaves[(2 * index + 1) * leaves.len() / (2 * count)];
        match reader.page(&leaf.contents, &leaf.inherited.resources) {
            Some(page) => {
                read += 1;
                text += &page.text;
                scans += usize::from(page.has_image && page.text.len() < CAPTION);
            }
            // Too few pages have been read to stand in for this one.
            None if read < SAMPLE / 16 => return None,
            None => {}
        }
    }
    let scale = pages as f64 / read as f64;
    (read > 0).then_some(Text {
        excerpt: Excerpt { text, scale },
        scanned_pages: scans as f64 * scale,
    })
}

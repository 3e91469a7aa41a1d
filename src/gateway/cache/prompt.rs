//! A request as a provider's cache sees it: a chain of blocks, some of them marked.

use std::sync::Arc;

use super::rules::{Hits, Level, Rules};
use super::settings::Settings;
use crate::estimate::{Counted, Request};
use crate::models::Model;
use crate::prefixes::{Marker, SegmentKind, Segments, chained, hash_of_texts};
use crate::shapes::Role;

/// A request with more blocks than this is not followed, which bounds what one request can keep.
const MAX_BLOCKS: usize = 32 << 10;

/// What is taken from a request while it is open. It holds no text, and is cheap to make: the
/// [`Chain`] is built only for a forecast, or for a bill that is large enough to be cached.
pub struct Prompt {
    pub(super) model: Arc<Model>,
    segments: Box<Segments>,
    settings: Settings,
    /// The request's estimate, which builds on the bill of an earlier request where there is one.
    pub(super) tokens: u64,
    /// The request refers to content that its body does not show. The estimate then takes no
    /// account of bills, and may be far from them.
    pub(super) hides_content: bool,
}

impl Prompt {
    /// Takes the segments out of `counted`. `None` for a request that no provider caches.
    pub fn new(request: &Request, counted: &mut Counted) -> Option<Prompt> {
        let segments = counted.segments.take()?;
        if request.api.behaviour.separate_inputs || segments.list.len() > MAX_BLOCKS {
            return None;
        }
        Some(Prompt {
            model: Arc::clone(&request.spec.model),
            segments,
            settings: Settings::of(request.body),
            tokens: counted.estimate.totals.tokens(),
            hides_content: counted.reuse.fingerprint.is_none(),
        })
    }
}

#[derive(Clone, Copy)]
pub struct Block {
    /// The hash of this block alone.
    pub hash: u64,
    /// The hash of the request up to the end of this block.
    pub prefix: u64,
    /// The estimate of the request up to the end of this block, from its text alone.
    pub tokens: u32,
    /// The number of its message, or else its place in [`Chain::paths`] or among the settings.
    index: u32,
    pub level: Level,
    /// Set for a block of a message.
    pub role: Option<Role>,
    pub marker: Option<Marker>,
    /// It is a tool call that follows another, or a result that follows another.
    joins_run: bool,
    /// The provider has since dropped reasoning from this block or from one before it in its turn,
    /// so an entry that ended here no longer matches.
    pub is_rewritten: bool,
}

impl Block {
    pub fn is_reply(&self) -> bool {
        self.role == Some(Role::Assistant)
    }
}

pub struct Chain {
    /// Never empty: the first block stands for the model.
    pub blocks: Vec<Block>,
    pub rules: Rules,
    pub settings: Settings,
    /// The size of the whole request, as billed or as estimated.
    pub input: u64,
    /// The position of the first block that is neither a setting, a tool nor the system prompt.
    pub history: usize,
    /// The history begins with a response that the provider stores.
    pub continues: bool,
    /// The paths of the tools and of the blocks of the system prompt.
    paths: Arc<[String]>,
    history_key: &'static str,
}

impl Chain {
    pub fn new(prompt: &Prompt, rules: Rules, input: u64) -> Chain {
        let Prompt {
            model, segments, ..
        } = prompt;
        let mut chain = Chain {
            blocks: Vec::with_capacity(segments.list.len() + prompt.settings.given.len() + 2),
            rules,
            settings: prompt.settings.clone(),
            input,
            history: 0,
            continues: segments.continues.is_some(),
            paths: segments.paths.clone().unwrap_or_default(),
            history_key: segments.history_key,
        };
        let host = model.host.as_deref().unwrap_or_default();
        let name = hash_of_texts(&[host.into(), model.id.as_str().into()]);
        chain.push(Level::Model, 0, name, 0);
        chain.push_settings(Level::First);
        let mut rest = segments.list.iter().enumerate().peekable();
        let mut step_before = None;
        let mut push_while = |chain: &mut Chain, level, belongs: fn(SegmentKind) -> bool| {
            while let Some((number, segment)) = rest.next_if(|(_, it)| belongs(it.kind)) {
                let block = chain.push(level, segment.index, segment.hash, segment.tokens);
                (block.role, block.marker) = (segment.kind.role(), segment.marker);
                let before = std::mem::replace(&mut step_before, segment.tool_step);
                block.joins_run = before.is_some() && before == segment.tool_step;
                block.is_rewritten = rules.rereads_turns && segments.rewritten.contains(&number);
            }
        };
        push_while(&mut chain, Level::Tools, |kind| kind == SegmentKind::Tool);
        chain.push_settings(Level::AfterTools);
        push_while(&mut chain, Level::System, |kind| {
            matches!(kind.role(), None | Some(Role::System))
        });
        chain.push_settings(Level::AfterSystem);
        chain.history = chain.blocks.len();
        if let Some(response) = segments.continues {
            let shown: u64 = segments.list.iter().map(|it| u64::from(it.tokens)).sum();
            let stored = u32::try_from(input.saturating_sub(shown)).unwrap_or(u32::MAX);
            chain.push(Level::Messages, 0, response, stored);
        }
        push_while(&mut chain, Level::Messages, |_| true);
        chain.settle_markers();
        chain
    }

    fn push(&mut self, level: Level, index: u32, hash: u64, tokens: u32) -> &mut Block {
        let before = self.blocks.last();
        let (prefix, so_far) = before.map_or((0, 0), |block| (block.prefix, block.tokens));
        let position = self.blocks.len();
        self.blocks.push(Block {
            hash,
            prefix: chained(prefix, hash),
            tokens: so_far.saturating_add(tokens),
            index,
            level,
            role: None,
            marker: None,
            joins_run: false,
            is_rewritten: false,
        });
        &mut self.blocks[position]
    }

    fn push_settings(&mut self, level: Level) {
        for index in 0..self.settings.given.len() {
            let given = self.settings.given[index];
            if self.rules.settings.contains(&(given.setting, level)) {
                self.push(level, index as u32, given.hash, 0);
            }
        }
    }

    /// Adds the markers that the provider places by itself, so that from here on a marker means
    /// "an entry is written here" for every provider.
    fn settle_markers(&mut self) {
        let last = self.blocks.len() - 1;
        let (setup, settings) = (self.history, &self.settings);
        // OpenAI's newer models ignore the option of the older ones, and the other way round.
        let asked = match self.rules.hits {
            Hits::AtAnyPrefix => settings.retention,
            _ => settings.ttl,
        };
        let usual = asked.unwrap_or(self.rules.default_marker);
        for (position, block) in self.blocks.iter_mut().enumerate() {
            let is_last = position == last;
            block.marker = match self.rules.hits {
                Hits::AtMarkers { .. } => block.marker.or(settings.last_block.filter(|_| is_last)),
                Hits::AtEnds => {
                    let implicit = (is_last && !settings.only_markers).then_some(usual);
                    block.marker.map(|marker| marker.max(usual)).or(implicit)
                }
                // Other prefixes are found by comparing conversations.
                Hits::AtAnyPrefix => {
                    let may_be_shared = block.level == Level::System || position + 1 == setup;
                    (is_last || may_be_shared).then_some(usual)
                }
                Hits::AsBilled => None,
            };
        }
    }

    pub fn last(&self) -> &Block {
        &self.blocks[self.blocks.len() - 1]
    }

    /// Corrects the estimate of a part of this request, by the ratio of `input` to the estimate of
    /// the whole.
    pub fn scaled(&self, tokens: u64) -> u64 {
        let whole = u128::from(self.last().tokens.max(1));
        let scaled = u128::from(tokens) * u128::from(self.input) / whole;
        u64::try_from(scaled).unwrap_or(u64::MAX)
    }

    /// The size of the request up to the end of the block at `position`.
    pub fn tokens_to(&self, position: usize) -> u64 {
        self.scaled(self.blocks[position].tokens.into())
    }

    /// The estimate of the block at `position` alone.
    pub fn own_tokens(&self, position: usize) -> u64 {
        let before = position
            .checked_sub(1)
            .map_or(0, |it| self.blocks[it].tokens);
        (self.blocks[position].tokens - before).into()
    }

    /// The position of the last marker that lives at least as long as `least`.
    pub fn last_marker(&self, least: Marker) -> Option<usize> {
        self.blocks.iter().rposition(|it| it.marker >= Some(least))
    }

    /// How much the provider keeps up to [`Chain::last_marker`].
    pub fn marked_tokens(&self, least: Marker) -> u64 {
        let last = self.last_marker(least);
        last.map_or(0, |position| self.rules.cacheable(self.tokens_to(position)))
    }

    /// Each position from the last to the first, and whether the provider looks for an entry there.
    pub fn searched(&self) -> impl Iterator<Item = (usize, bool)> {
        let mut steps_left = None;
        let blocks = self.blocks.iter().enumerate().rev();
        blocks.map(move |(position, block)| {
            if block.marker.is_some() {
                steps_left = Some(self.rules.lookback());
            }
            let is_searched = steps_left.is_some();
            steps_left = steps_left.and_then(|left| left.checked_sub((!block.joins_run).into()));
            (position, is_searched)
        })
    }

    /// How many blocks this request and `other` begin with in common.
    pub fn shared_with(&self, other: &Chain) -> usize {
        let pairs = self.blocks.iter().zip(&other.blocks);
        pairs.take_while(|(a, b)| a.hash == b.hash).count()
    }

    /// Whether the last block of `earlier`, which this request extends, has since been rewritten.
    pub fn rewrites_end_of(&self, earlier: &Chain) -> bool {
        let end = self.blocks.get(earlier.blocks.len() - 1);
        end.is_some_and(|block| block.is_rewritten)
    }

    /// The position of the last block that this request and `earlier` begin with in common, as the
    /// model reads them.
    pub fn last_read_alike(&self, earlier: &Chain) -> Option<usize> {
        let pairs = self.blocks.iter().zip(&earlier.blocks);
        let alike = pairs.take_while(|(new, old)| {
            new.hash == old.hash && (old.is_rewritten || !new.is_rewritten)
        });
        alike.count().checked_sub(1)
    }

    /// How many replies of the model begin at `start` or later.
    pub fn replies_from(&self, start: usize) -> usize {
        replies_in(self.blocks.get(start..).unwrap_or_default())
    }

    /// The path of the first difference, given that the two requests share `shared` blocks and both
    /// go on. If a part was removed, only the request that has it can name it.
    pub fn path_of_difference(&self, earlier: &Chain, shared: usize) -> String {
        let (new, old) = (&self.blocks[shared], &earlier.blocks[shared]);
        let old_comes_first = match (new.level, new.role.and(old.role)) {
            _ if old.level != new.level => old.level < new.level,
            (_, Some(_)) => old.index < new.index,
            (Level::First | Level::AfterTools | Level::AfterSystem, _) => {
                earlier.path(old) < self.path(new)
            }
            _ => false,
        };
        match old_comes_first {
            true => earlier.path(old),
            false => self.path(new),
        }
    }

    pub fn names_message(&self, path: &str) -> bool {
        let index = path.strip_prefix(self.history_key);
        index.is_some_and(|index| index.starts_with('['))
    }

    fn path(&self, block: &Block) -> String {
        let index = block.index as usize;
        match (block.level, block.role) {
            (_, Some(_)) => format!("{}[{index}]", self.history_key),
            (Level::Model, _) => "model".into(),
            (Level::First | Level::AfterTools | Level::AfterSystem, _) => {
                self.settings.given[index].path.into()
            }
            _ => self.paths.get(index).cloned().unwrap_or_default(),
        }
    }
}

/// Counts replies. One reply can be several blocks in a row, or several items of Responses.
pub fn replies_in(blocks: &[Block]) -> usize {
    let runs = blocks.chunk_by(|a, b| a.is_reply() == b.is_reply());
    runs.filter(|run| run[0].is_reply()).count()
}

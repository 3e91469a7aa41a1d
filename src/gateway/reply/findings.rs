//! What the events of one response have shown so far.

use super::counts::{Count, RawCounts};
use super::output::OutputText;
use super::overflow::{Overflow, in_messages};
use super::path::ItemEdge;
use super::report::{Report, Usage};
use crate::count::text::fast::Table;

/// Bounds on what a reply can make a scanner keep.
const MAX_QUERIES: usize = 1024;
const MAX_ERROR_TEXT: usize = 16 << 10;
/// The model of a Responses image tool that names none, by OpenAI's API reference.
const DEFAULT_IMAGE_MODEL: &str = "gpt-image-1";

#[derive(Default)]
pub struct Findings {
    pub table: Option<Table>,
    /// The reports of the events that have ended.
    report: Report,
    pub event: EventFindings,
    /// Bedrock's own counts of the whole call, which serve when the model reports less.
    pub headers: RawCounts,
    /// Some providers show searches only as items of the output. This is the most that one event
    /// has listed.
    listed: Searches,
    /// The searches that events have announced one by one.
    announced: Searches,
    /// A hash of each of Gemini's search queries. One that is made twice is billed once.
    queries: Vec<u64>,
    pub id: Option<String>,
    pub model: Option<String>,
    pub image_tool_model: Option<String>,

    generated: OutputText,
    /// Text at unknown paths, which is the output if the body is in no provider's shape.
    other: OutputText,
    /// Whether output has begun, or text was generated, since output was last reported.
    unbilled: bool,
    /// The messages and codes of errors, one a line, in lower case.
    error_text: Vec<u8>,
    /// The highest index of a choice, and how many choices have given their reason for ending.
    pub last_choice: u64,
    finished_choices: u64,
    /// Whether an item of the output has ended, and nothing has come after it.
    between_items: bool,

    pub known_shape: bool,
    pub ran_server_tool: bool,
    /// Whether the server compacted the history, or sampled several answers.
    pub extra_passes: bool,
    pub started: bool,
    pub has_output: bool,
    pub made_images: bool,
    /// Whether this is a line of a batch's results, whose body may name the standard tier.
    pub batch: bool,
    pub background: bool,
    pub cancelled: bool,
    pub error: bool,
}

/// What the current event has shown. It takes effect when the event ends, so that the order of its
/// keys cannot matter.
#[derive(Default)]
pub struct EventFindings {
    /// An event that is cut short stays open, and what it showed takes effect with the next one.
    pub is_open: bool,
    pub report: Report,
    /// Counts under `metadata`, which are the caller's own labels if the event has a type or an id.
    pub metadata: RawCounts,
    pub has_type_or_id: bool,
    /// Whether it opens a Messages stream, whose output count is only a placeholder.
    pub opens_stream: bool,
    /// Whether it announces one finished item. Other events may list all the items again.
    pub finishes_item: bool,
    pub item_edge: Option<ItemEdge>,
    pub searches: Searches,
    pub finished_choices: u64,
    pub has_done: bool,
    /// A `key` beside a `response` marks a line of the Gemini API's batch results.
    pub has_key: bool,
    pub has_snapshot: bool,
    pub is_transcript: bool,
    /// The length of the transcribed recording, in seconds.
    pub duration: f64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Searches {
    pub web: u64,
    /// Web search items that only opened or read a page, which is free.
    pub pages: u64,
    pub file: u64,
}

impl Searches {
    fn with(self, other: Searches, combine: fn(u64, u64) -> u64) -> Searches {
        Searches {
            web: combine(self.web, other.web),
            pages: combine(self.pages, other.pages),
            file: combine(self.file, other.file),
        }
    }
}

/// Before Gemini 3, a prompt is billed as one search however many queries it led to.
pub fn most_searches_billed(model: &str) -> u64 {
    let per_prompt = model.contains("gemini-1") || model.contains("gemini-2");
    if per_prompt { 1 } else { u64::MAX }
}

impl EventFindings {
    /// Whether ending the event would change nothing but the counts and the tier.
    pub fn is_repeatable(&self) -> bool {
        let report = &self.report;
        report.passes.is_empty()
            && report.image_tool.is_none()
            && !(report.fast || report.us_only || report.own_key)
            && self.metadata.is_empty()
            && !(self.opens_stream || self.finishes_item || self.is_transcript)
            && self.item_edge.is_none()
            && self.searches == Searches::default()
            && self.finished_choices == 0
            && self.duration == 0.0
    }
}

impl Findings {
    #[inline]
    pub fn generated(&mut self, text: &[u8]) {
        if !text.is_empty() {
            (self.unbilled, self.has_output, self.between_items) = (true, true, false);
            self.generated.push(text, self.table());
        }
    }

    pub fn generated_bytes(&self) -> usize {
        self.generated.uncounted_bytes()
    }

    pub fn other_text(&mut self, text: &[u8]) {
        if !self.known_shape {
            self.other.push(text, self.table());
        }
    }

    pub fn retract_other_text(&mut self, len: usize) {
        self.other.retract(len);
    }

    pub fn error_text(&mut self, text: &[u8]) {
        let kept = text.iter().take(MAX_ERROR_TEXT - self.error_text.len());
        self.error_text.extend(kept.map(u8::to_ascii_lowercase));
    }

    pub fn add_query(&mut self, hash: u64) {
        if self.queries.len() < MAX_QUERIES && !self.queries.contains(&hash) {
            self.queries.push(hash);
        }
    }

    /// Takes the counts of an event that a template has read.
    pub fn repeat_counts(&mut self, counts: &RawCounts) {
        self.unbilled &= counts.get(Count::Output) == 0;
        self.report.counts.update(counts);
    }

    /// Takes the tier of an event that a template has read.
    pub fn repeat_tier(&mut self, tier: Option<&'static str>) {
        self.report.service_tier = tier.or(self.report.service_tier);
    }

    pub fn end_event(&mut self) {
        let event = &mut self.event;
        if event.is_transcript && event.report.counts.is_empty() {
            let millis = (event.duration * 1000.0).round();
            event.report.counts.set(Count::AudioMillis, millis);
        }
        self.batch |= event.has_key && event.has_snapshot;
        // Ollama's events have no type. Only their `done` flag beside some output shows their shape.
        self.known_shape |= event.has_done && self.has_output;
        self.finished_choices += event.finished_choices;
        if let Some(edge) = event.item_edge {
            self.between_items = edge == ItemEdge::End;
        }
        if !event.has_type_or_id {
            event.report.counts.merge(&event.metadata);
        }
        self.unbilled &= event.report.counts.get(Count::Output) == 0;
        self.unbilled |= event.opens_stream;
        self.report.update(&event.report);
        if event.finishes_item {
            self.announced = self.announced.with(event.searches, u64::saturating_add);
        } else {
            self.listed = self.listed.with(event.searches, u64::max);
        }
        *event = EventFindings::default();
    }

    pub fn usage(&self) -> Option<Usage> {
        // A stream that is cut short may have given its usage without ending the event.
        let mut report = self.report.clone();
        report.update(&self.event.report);
        if self.batch {
            report.service_tier = Some("batch");
        }
        if report.passes.is_empty() && self.headers_know_more(&report) {
            report.counts.merge(&self.headers);
        }
        let mut usage = report.usage()?;
        let searches = self.listed.with(self.announced, u64::max);
        if report.counts.reported(Count::WebSearches).is_none() {
            let most = most_searches_billed(self.model.as_deref().unwrap_or(""));
            let queries = most.min(self.queries.len() as u64);
            usage.web_searches = searches.web.saturating_sub(searches.pages) + queries;
        }
        if self.made_images {
            usage.tokens = usage.tokens.of_images();
        }
        if let Some(tool) = &mut usage.image_tool {
            let model = self.image_tool_model.as_deref();
            tool.model = Some(model.unwrap_or(DEFAULT_IMAGE_MODEL).into());
        }
        usage.file_searches = usage.file_searches.max(searches.file);
        usage.server_work |= self.ran_server_tool || self.extra_passes;
        Some(usage)
    }

    fn headers_know_more(&self, report: &Report) -> bool {
        if self.headers.is_empty() {
            return false;
        }
        let total = |counts: &RawCounts| counts.tokens().map(|all| all.total());
        total(&self.headers) > total(&report.counts)
    }

    pub fn has_unbilled_output(&self) -> bool {
        self.unbilled && self.headers.get(Count::Output) == 0
    }

    pub fn unbilled_output(&self) -> Option<u64> {
        self.has_unbilled_output()
            .then(|| self.generated.tokens(self.table()))
    }

    pub fn all_choices_finished(&self) -> bool {
        self.finished_choices > self.last_choice
    }

    pub fn output_may_be_over(&self) -> bool {
        self.between_items || self.all_choices_finished()
    }

    pub fn overflow(&self) -> Option<Overflow> {
        let messages = self.error_text.split(|&byte| byte == b'\n');
        self.error.then(|| in_messages(messages))?
    }

    pub fn unknown_output(&self) -> u64 {
        if self.known_shape || self.usage().is_some() {
            return 0;
        }
        self.generated.tokens(self.table()) + self.other.tokens(self.table())
    }

    fn table(&self) -> Table {
        self.table.unwrap_or(Table::Generic)
    }
}

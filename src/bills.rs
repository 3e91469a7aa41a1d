//! Bills that providers reported, by the fingerprint of the request.
//!
//! A fingerprint is a keyed hash chained over the parts that the model reads. Key order, the form
//! of the input, sampling settings and cache markers are not among them, so they change nothing.

use crate::count::media::Data;
use crate::count::text::memo::{self, Memo};
use crate::count::{CurrentTurnReasoning, Estimator, Section, Totals};
use crate::input::compact::{self, Output};
use crate::input::{Text, Value};
use crate::models::ModelSpec;
use crate::scratch::Scratch;
use crate::shapes::{Api, Choice, Part, Tool, Unseen};

/// Half a megabyte.
const ENTRIES: usize = 32 << 10;

#[derive(Clone, Copy)]
pub struct Fingerprint(u128);

pub struct Bills(Memo);

impl Default for Bills {
    fn default() -> Self {
        Bills(Memo::new(ENTRIES))
    }
}

impl Bills {
    pub fn record(&self, fingerprint: Fingerprint, input_tokens: u64) {
        self.0.put(fingerprint.0, input_tokens);
    }

    /// Replaces the estimate of a billed start of the request with its bill. Returns the whole
    /// request's fingerprint, and that bill or 0.
    ///
    /// The longest such start leaves the least to estimate, unless its bill holds reasoning that
    /// has since been dropped: then an earlier one may.
    pub fn apply(&self, chain: Chain, totals: &mut Totals) -> (Option<Fingerprint>, u64) {
        let Some(whole) = chain.starts.last() else {
            return (None, 0);
        };
        let mut best: Option<(u64, &Start, u64)> = None;
        for start in chain.starts.iter().rev() {
            let Some(bill) = self.0.get(start.key) else {
                continue;
            };
            let dropped = if start.current_turn_reasoning.drops < whole.current_turn_reasoning.drops
            {
                start.current_turn_reasoning.margin
            } else {
                0
            };
            // What is taken off the bill is an estimate too, so its margin is added.
            let margin = (whole.margin() + dropped).abs_diff(start.margin()) + dropped;
            if best.is_none_or(|(.., least)| margin < least) {
                best = Some((bill, start, margin));
            }
            if dropped == 0 {
                break;
            }
        }
        if let Some((bill, start, margin)) = best {
            *totals = extend(bill, start.totals, whole.totals, margin);
        }
        (
            (!chain.unseen).then_some(Fingerprint(whole.key)),
            best.map_or(0, |found| found.0),
        )
    }
}

/// The totals of a request estimated at `whole`, whose start was estimated at `start` and billed.
fn extend(bill: u64, start: Totals, whole: Totals, margin: u64) -> Totals {
    let tokens = (bill + whole.tokens()).saturating_sub(start.tokens());
    // The bill has no breakdown, so the estimate's is scaled to it.
    let mut breakdown = whole.breakdown;
    for share in &mut breakdown.0 {
        *share =
            (u128::from(*share) * u128::from(tokens) / u128::from(whole.tokens().max(1))) as u64;
    }
    breakdown[Section::Messages] += tokens - breakdown.sum();
    Totals {
        breakdown,
        upper: tokens + margin,
    }
}

/// The fingerprint and the estimate of a request cut between two messages.
struct Start {
    key: u128,
    totals: Totals,
    current_turn_reasoning: CurrentTurnReasoning,
}

impl Start {
    fn margin(&self) -> u64 {
        self.totals.upper - self.totals.tokens()
    }
}

/// Each start of a request, and last the whole of it.
pub struct Chain {
    digest: Digest,
    starts: Vec<Start>,
    /// The bill will include what the provider adds during the call, which a later one does not.
    unseen: bool,
}

impl Chain {
    pub fn new(spec: &ModelSpec, api: Api) -> Self {
        let mut digest = Digest(Scratch::take());
        digest.string(spec.model.name.as_str().into());
        digest.string(api.name().into());
        Chain {
            digest,
            starts: Vec::new(),
            unseen: false,
        }
    }

    /// Notes what has been read as a start; after the last part, as the whole.
    pub fn close(&mut self, estimator: &dyn Estimator) {
        let key = self.digest.fold();
        self.starts.push(Start {
            key,
            totals: estimator.totals(),
            current_turn_reasoning: estimator.current_turn_reasoning(),
        });
    }

    pub fn take(&mut self, part: &Part, estimator: &dyn Estimator) {
        match part {
            Part::Message { .. } => self.close(estimator),
            Part::Unseen(Unseen::Block | Unseen::ServerTool) => {}
            Part::Unseen(_) => self.unseen = true,
            Part::Hosted(kind) => self.unseen |= !is_run_by_caller(&kind.head(32)),
            Part::Media(item) => self.unseen |= matches!(item.data, Data::Remote),
            _ => {}
        }
        self.digest.part(part);
    }
}

/// Whether a tool that the provider defines adds only its definition, the same on every call.
fn is_run_by_caller(kind: &[u8]) -> bool {
    [
        "apply_patch",
        "bash_",
        "computer",
        "local_shell",
        "memory_",
        "text_editor_",
    ]
    .iter()
    .any(|start| kind.starts_with(start.as_bytes()))
}

/// What has been read since the last fold, after that fold's hash. Long strings enter as hashes.
struct Digest(Scratch<u8>);

impl Digest {
    fn fold(&mut self) -> u128 {
        let hash = memo::hash(&self.0);
        self.0.clear();
        self.0.extend(hash.to_le_bytes());
        hash
    }

    fn texts(&mut self, tag: u8, texts: &[Text], value: Option<Value>) {
        self.raw(&[tag]);
        texts.iter().for_each(|&text| self.string(text));
        if let Some(value) = value {
            compact::write_sorted(value, self);
        }
    }

    fn tools(&mut self, tag: u8, tools: &[Tool]) {
        for tool in tools {
            self.texts(
                tag + u8::from(tool.deferred),
                &[tool.name, tool.description],
                tool.schema,
            );
        }
    }

    fn part(&mut self, part: &Part) {
        match *part {
            Part::Start | Part::Volatile(_) | Part::ToolList(_) | Part::Choice(Choice::Auto) => {}
            Part::Tools(tools) => self.tools(0, tools),
            Part::Loaded(tools) => self.tools(2, tools),
            Part::Choice(Choice::None) => self.raw(&[4]),
            Part::Choice(Choice::Required) => self.raw(&[5]),
            Part::Choice(Choice::Named(name)) => self.texts(6, &[name], None),
            Part::Format(format) => {
                self.texts(7, &[format.name, format.description], Some(format.schema))
            }
            Part::Setting(setting) => self.raw(&[8, setting as u8]),
            Part::Hosted(kind) => self.texts(23, &[kind], None),
            Part::Encrypted(len) => self.raw(format!("\x18{len}").as_bytes()),
            Part::Document => self.raw(&[25]),
            Part::Compaction => self.raw(&[26]),
            Part::System(_) => self.raw(&[9]),
            Part::Message { role, label, .. } => self.texts(10 + role as u8, &[label], None),
            Part::Name(name) => self.texts(14, &[name], None),
            Part::Text(text) => self.texts(15, &[text], None),
            Part::Json(value) | Part::TokenIds(value) => self.texts(16, &[], Some(value)),
            Part::Call {
                id,
                name,
                arguments,
            } => self.texts(17, &[id, name], arguments),
            Part::Result { id, name } => self.texts(18, &[id, name], None),
            Part::Reasoning(text) => self.texts(19, &[text], None),
            Part::EncryptedReasoning(len) => self.raw(format!("\x14{len}").as_bytes()),
            Part::Unseen(why) => self.raw(&[21, why as u8]),
            Part::Media(item) => {
                self.raw(format!("\x16{:?}", (item.kind, item.detail, item.clip)).as_bytes());
                if let Data::Base64(bytes) | Data::Bytes(bytes) = item.data {
                    self.raw(&memo::hash(bytes).to_le_bytes());
                }
            }
        }
    }
}

impl Output for Digest {
    #[inline]
    fn raw(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    #[inline]
    fn string(&mut self, text: Text) {
        text.blocks(|block| match u8::try_from(block.len()) {
            Ok(len) if len < u8::MAX => {
                self.0.push(len);
                self.0.extend_from_slice(block);
            }
            _ => {
                self.0.push(u8::MAX);
                self.0.extend(memo::hash(block).to_le_bytes());
            }
        });
        self.0.push(0);
        if self.0.len() > Text::BLOCK {
            self.fold();
        }
    }
}

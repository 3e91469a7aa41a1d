//! Where a conversation stands after one more message, worked out without reading it all again.

use crate::count::framing::{self, FramingEstimator};
use crate::count::{Chars, Estimator, Method, Totals, Wire};
use crate::error::Result;
use crate::estimate::Request;
use crate::input::Value;
use crate::outline::{BlockKind, Builder, Cost, Message, MessageKind, Outline};
use crate::shapes::{BilledReasoning, HistoryRules, Part, ReplyForm, Sink, is_server_tool};
use crate::window::Attachments;

/// Reasoning that a model does not read may still cost this many tokens of framing.
const REASONING_FRAMING: i64 = 2;
/// A stored reply is not the one that was billed when their sizes differ by a quarter and by this
/// many tokens more, which allow for the markup around a reply and its tool calls.
const REPLY_SLACK: i64 = 48;

#[derive(Clone, Default)]
pub struct Checkpoint {
    /// What `estimate` gives for the request so far.
    pub totals: Totals,
    pub attachments: Attachments,
    /// The size of the history by that estimate alone.
    pub estimated: Size,
    /// The size of the history by its latest bill, plus an estimate of what came after that bill.
    pub billed: Option<Size>,
    /// The last message began a turn of the user's.
    pub began_turn: bool,
    /// The last message is a reply that calls no tool.
    pub awaits_user: bool,
    /// How many of the last messages must be read again with the next one. They begin with a system
    /// message that will expire, after which its tokens no longer count.
    pub unsettled: usize,
    /// A reply that is being added item by item. Its bill comes with the last item.
    reply: Option<Reply>,
    /// The estimator before the unsettled messages. `None` until the system prompt has been read.
    state: Option<State>,
}

/// What an estimator needs to go on from the last message.
#[derive(Clone)]
enum State {
    Framing(framing::State),
    Wire(Wire),
    Chars(Chars),
}

/// The tokens of a history.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub tokens: i64,
    pub margin: i64,
    /// The part of `tokens` that a provider reported.
    pub reported: i64,
    pub is_exact: bool,
    /// The part that is reasoning, and that leaves the context at the user's next turn.
    current_turn: i64,
    current_turn_is_estimated: bool,
}

/// The last pass of the call that wrote a reply.
#[derive(Clone, Copy)]
pub struct ReplyBill {
    pub input: i64,
    pub output: i64,
    pub reasoning: i64,
    pub is_estimated: bool,
}

/// What is known of a reply from its blocks.
#[derive(Clone, Copy, Default)]
struct Reply {
    /// The size of the history before the reply.
    before: Size,
    /// The estimate of the prompt that the reply answers.
    prompt: Totals,
    without_reasoning: i64,
    margin: i64,
    /// Reasoning that the model goes on reading in later turns.
    lasting_reasoning: i64,
    /// Reasoning that the model reads only until the turn ends.
    current_turn: i64,
    reasons: bool,
    ran_server_tool: bool,
    calls_tool: bool,
}

/// The messages to add.
#[derive(Clone, Copy)]
pub enum Addition {
    /// The request is a list of the unsettled messages and then the new ones.
    Alone,
    /// The request is whole, and this many messages at its end are new.
    Last(usize),
}

impl Checkpoint {
    /// The checkpoint after the new messages. `None` if they were given [`Addition::Alone`], and
    /// cannot be counted without the whole request.
    pub fn after(
        &self,
        request: &Request,
        method: Method,
        addition: Addition,
        bill: Option<ReplyBill>,
    ) -> Result<Option<Self>> {
        let resumed = match (addition, &self.state) {
            (Addition::Alone, None) => return Ok(None),
            (Addition::Alone, Some(state)) => Some(state.clone()),
            (Addition::Last(_), _) => None,
        };
        let read = Read::of(request, method, resumed)?;
        let all = &read.outline.messages;
        let new = match addition {
            Addition::Alone if read.needs_earlier_messages() => return Ok(None),
            Addition::Alone => all.len().saturating_sub(self.unsettled),
            Addition::Last(count) => count,
        };
        let messages = &all[all.len().saturating_sub(new)..];
        let (unsettled, state) = match read.awaits_expiry() {
            true => (self.unsettled + new, self.state.clone()),
            false => (0, Some(read.state)),
        };
        let compacts = messages.iter().any(|message| message.compacts);
        let began_turn = messages
            .iter()
            .any(|message| message.kind == MessageKind::User || message.drops_reasoning);

        // What the messages add, apart from the reasoning that a new turn takes off.
        let ended = |size: Size| if began_turn { size.after_turn() } else { size };
        let before = ended(self.estimated);
        let grown = |size: Size| Size {
            tokens: size.tokens + read.size.tokens - before.tokens,
            margin: size.margin + (read.size.margin - before.margin).max(0),
            is_exact: false,
            current_turn: size.current_turn + read.size.current_turn - before.current_turn,
            current_turn_is_estimated: size.current_turn_is_estimated
                || read.size.current_turn != before.current_turn,
            ..size
        };
        let earlier_bill = self.billed.filter(|_| !compacts).map(ended);
        let mut next = Checkpoint {
            totals: read.totals,
            attachments: read.attachments,
            estimated: read.size,
            billed: earlier_bill.map(grown),
            began_turn,
            unsettled,
            state,
            ..Checkpoint::default()
        };
        let last_is_reply = messages
            .last()
            .is_some_and(|last| last.is_from_model && last.kind != MessageKind::Result);
        if let Some(history) = request.api.history().filter(|_| last_is_reply) {
            let mut reply = self.reply.unwrap_or(Reply {
                before: earlier_bill.unwrap_or(before),
                prompt: self.totals,
                ..Reply::default()
            });
            messages
                .iter()
                .for_each(|message| reply.add(&read.outline, message));
            reply.margin += (read.size.margin - before.margin).max(0);
            next.awaits_user = !reply.calls_tool;
            // The bill of a loop on the server adds up several prompts.
            let is_of_prompt = |bill: ReplyBill| {
                !reply.ran_server_tool
                    && (compacts || !request.spec.must_have_cut(reply.prompt, bill.input as u64))
            };
            match bill {
                Some(bill) if is_of_prompt(bill) => next.billed = Some(reply.size(bill, history)),
                None if history.reply_form == ReplyForm::Items => next.reply = Some(reply),
                _ => {}
            }
        }
        Ok(Some(next))
    }
}

impl Size {
    /// The size once the user's next turn has begun.
    pub fn after_turn(self) -> Size {
        Size {
            tokens: (self.tokens - self.current_turn).max(0),
            is_exact: self.is_exact && !self.current_turn_is_estimated,
            current_turn: 0,
            current_turn_is_estimated: false,
            ..self
        }
    }
}

impl Reply {
    fn add(&mut self, outline: &Outline, message: &Message) {
        let names_server_tool = |value: Value| {
            is_server_tool(value.get(b"type").tag())
                || value.members().any(|member| {
                    is_server_tool(member.keyword()) && member.children().next().is_some()
                })
        };
        self.ran_server_tool |= names_server_tool(message.place);
        for block in outline.blocks_of(message) {
            let is_servers = names_server_tool(block.place);
            self.ran_server_tool |= is_servers;
            self.calls_tool |= block.kind == BlockKind::Call && !is_servers;
            self.reasons |=
                block.kind == BlockKind::Reasoning || block.current_turn != Cost::default();
            self.current_turn += block.current_turn.tokens;
            match block.kind {
                BlockKind::Reasoning => self.lasting_reasoning += block.lasting.tokens,
                _ => self.without_reasoning += block.lasting.tokens,
            }
        }
    }

    /// Whether the application must have cut or extended the reply after it was billed.
    fn was_rewritten(self, billed: i64, billed_reasoning: i64) -> bool {
        let is_far_above = |more: i64, less: i64| more > less + less / 4 + REPLY_SLACK;
        let billed_answer = billed - billed_reasoning;
        // If a bill does not list its reasoning, that reasoning may explain a bill far above the
        // reply.
        let may_be_reasoning = self.reasons && billed_reasoning == 0;
        is_far_above(self.without_reasoning, billed_answer)
            || (is_far_above(billed_answer, self.without_reasoning) && !may_be_reasoning)
    }

    /// The history with this reply: the whole bill, less reasoning that the model will not read.
    fn size(self, mut bill: ReplyBill, history: &HistoryRules) -> Size {
        let reasoning = bill.reasoning.min(bill.output);
        let mut margin = 0;
        if self.was_rewritten(bill.output, reasoning) {
            let held_reasoning = self.lasting_reasoning + self.current_turn;
            bill.output = self.without_reasoning
                + if reasoning > 0 {
                    reasoning
                } else {
                    held_reasoning
                };
            bill.is_estimated = true;
            margin = self.margin;
        }
        let mut size = Size {
            tokens: bill.input + bill.output,
            margin,
            reported: bill.input,
            is_exact: !bill.is_estimated,
            ..self.before
        };
        let summarised = history.billed_reasoning == BilledReasoning::ListedButSummarised;
        if !self.reasons
            || (summarised && self.lasting_reasoning.max(self.current_turn) <= REASONING_FRAMING)
        {
            size.tokens -= reasoning;
        } else if summarised && self.lasting_reasoning > REASONING_FRAMING {
            size.tokens += self.lasting_reasoning + self.current_turn - reasoning;
            size.current_turn += self.current_turn;
            size.current_turn_is_estimated |= self.current_turn > 0;
            size.is_exact = false;
        } else if self.lasting_reasoning > self.current_turn {
            // The model reads this reasoning in later turns too, so nothing is taken off.
        } else if reasoning == 0 && history.billed_reasoning == BilledReasoning::MaybeListed {
            // The bill does not list its reasoning, and the message may hold only a summary of it.
            // So the reasoning is taken to be the billed output less the estimate of the rest of
            // the reply.
            size.current_turn += (bill.output - self.without_reasoning).max(0);
            size.current_turn_is_estimated = true;
        } else {
            size.current_turn += reasoning;
        }
        size
    }
}

/// One reading of a request, or of messages that go on from a saved state.
struct Read<'a> {
    outline: Outline<'a>,
    totals: Totals,
    attachments: Attachments,
    size: Size,
    /// How often the reader met something whose cost depends on other messages.
    look_aheads: usize,
    state: State,
}

fn expires(message: &Message) -> bool {
    message.place.get(b"clear_at").is_set()
}

impl<'a> Read<'a> {
    /// Whether the messages hold something that depends on those before them, such as a compaction.
    /// A message that expires depends only on those after it.
    fn needs_earlier_messages(&self) -> bool {
        let expiring = self.outline.messages.iter().filter(|it| expires(it));
        self.look_aheads > 0 && self.look_aheads > expiring.count()
    }

    /// Whether a system message will expire at the user's next message.
    fn awaits_expiry(&self) -> bool {
        let latest = self.outline.messages.iter().rev();
        let mut since_user = latest.take_while(|it| it.place.get(b"role").tag() != b"user");
        self.look_aheads > 0 && since_user.any(expires)
    }

    fn of(request: &Request<'a>, method: Method, resumed: Option<State>) -> Result<Self> {
        let is_resumed = resumed.is_some();
        let counter = match request.spec.first_method(method) {
            Method::Exact => request.spec.exact()?,
            Method::Auto | Method::Fast => request.spec.fast(),
            Method::Wire => {
                let wire = match resumed {
                    Some(State::Wire(wire)) => wire,
                    _ => Wire::default(),
                };
                return Self::with(request, wire, is_resumed, State::Wire);
            }
            Method::Chars => {
                let chars = match resumed {
                    Some(State::Chars(chars)) => chars,
                    _ => Chars::default(),
                };
                return Self::with(request, chars, is_resumed, State::Chars);
            }
        };
        let mut estimator = FramingEstimator::new(&request.spec, request.api, counter);
        if let Some(State::Framing(state)) = resumed {
            estimator.resume(state);
        }
        Self::with(request, estimator, is_resumed, |estimator| {
            State::Framing(estimator.state())
        })
    }

    fn with<E: Estimator>(
        request: &Request<'a>,
        mut estimator: E,
        is_resumed: bool,
        save: impl FnOnce(E) -> State,
    ) -> Result<Self> {
        let mut sink = StartSkipper {
            builder: Builder::new(request.body, request.api.history(), &mut estimator),
            is_resumed,
        };
        let look_aheads = request.read(&mut sink)?.look_aheads;
        let outline = sink.builder.finish();
        let (totals, current_turn) = (
            estimator.totals(),
            estimator.current_turn_reasoning().tokens as i64,
        );
        let size = Size {
            tokens: totals.tokens() as i64,
            margin: (totals.upper - totals.tokens()) as i64,
            current_turn,
            current_turn_is_estimated: current_turn > 0,
            ..Size::default()
        };
        Ok(Read {
            outline,
            totals,
            attachments: estimator.attachments(),
            size,
            look_aheads,
            state: save(estimator),
        })
    }
}

struct StartSkipper<'a, 'e> {
    builder: Builder<'a, 'e>,
    is_resumed: bool,
}

impl Sink for StartSkipper<'_, '_> {
    fn take(&mut self, at: Value, part: &Part) -> Result<Option<&'static str>> {
        // The saved state already includes the request's own framing.
        if self.is_resumed && matches!(part, Part::Start) {
            self.builder.ignored(at, part);
            return Ok(None);
        }
        self.builder.take(at, part)
    }

    fn ignored(&mut self, at: Value, part: &Part) {
        self.builder.ignored(at, part);
    }
}

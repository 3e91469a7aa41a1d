//! Where each API puts its usage and its generated text.
//!
//! A value's meaning follows from the path to it, so a `usage` key inside a tool call's arguments
//! means nothing. Keys and keywords arrive in lower case without underscores, which makes one name
//! of the wire's `usageMetadata` and an SDK's `usage_metadata`.

use super::counts::{Count, PICODOLLARS};
use super::messages::{MESSAGE_KEYS, OUTER_KEYS};
use super::report::STANDARD;
use crate::shapes::is_server_tool;

/// What a value means, given the keys that lead to it. An array's items share the array's path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ResponsePath {
    /// A whole response, or one event of a stream.
    Event,
    /// An event inside another object, as boto3 and the SDKs' stream helpers hand them over.
    Inner,
    /// The response so far, as an event repeats it. A string here is Ollama's output.
    Snapshot,
    /// A snapshot, or Ollama's reply. A string here is Bedrock's error.
    Message,
    /// Ollama's output if a string, else blocks that an event repeats.
    MessageContent,
    /// `metadata`. In a Converse stream it holds the usage, and elsewhere the caller's own labels.
    Metadata,
    /// boto3's `ResponseMetadata`, and the HTTP headers in it.
    Transport,
    Header(Count),
    /// An event in base64, as Bedrock wraps those of a hosted model.
    Encoded,

    Usage,
    /// The usage under [`Self::Metadata`].
    MetadataUsage,
    /// Bedrock's own counts, which end a hosted model's stream.
    InvocationMetrics,
    /// An object inside a usage object whose keys are those of a usage object.
    UsagePart,
    /// Cohere's counts of what it charges for.
    BilledUnits,
    /// llama.cpp's counts.
    Timings,
    /// The usage of a hosted image tool.
    ImageToolUsage,
    Pass,
    Details(Details),
    Count(Count),
    /// One of several counts that add up.
    Addend(Count),
    /// A number with a fraction, such as a price, and what to multiply it by to make a count.
    Scaled(Count, Scale),
    /// The `duration` of a reply, which is billed only if the reply is a transcript.
    Duration,
    /// The label and the count of an entry of a list of [`Details`].
    EntryLabel,
    EntryCount,
    /// How often the provider ran a tool of its own.
    ServerTools,

    /// A choice, a candidate or a delta, which may hold usage beside its output.
    Choice,
    /// Every string here was generated.
    Output,
    /// A tool call's arguments: keys and numbers were generated too.
    Arguments,
    /// Output whose text also comes as deltas, so only its type is of interest.
    Block,
    Grounding,
    SearchQuery,
    /// What a web search did, which decides whether it is billed.
    Action,
    /// A list of embeddings, or of anything else under `data`.
    Items,
    Embedding,
    /// A generated image.
    Image,
    ReasoningOptions,
    /// The request's tools, as a response repeats them.
    Tools,

    Label(Label),
    Error,
    /// An error's message or code, or an object that holds them.
    ErrorText,
    /// Known to hold nothing of interest.
    Ignored,
    /// Unknown. In a body of no provider's shape, this is taken for output.
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    Dollars,
    /// xAI's unit, a ten-billionth of a dollar.
    Ticks,
    Seconds,
}

impl Scale {
    pub fn factor(self) -> f64 {
        match self {
            Scale::Dollars => PICODOLLARS,
            Scale::Ticks => PICODOLLARS / 1e10,
            Scale::Seconds => 1000.0,
        }
    }
}

/// A breakdown of a count: an object, or a list of labelled entries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Details {
    Input,
    Cached,
    CacheWrite,
    Output,
    ToolUse,
    WebSearch,
}

/// A short string or a flag.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Label {
    Id,
    Model,
    EventType,
    /// The `object` field, which only serves to show that the response is in a provider's shape.
    Object,
    ChoiceIndex,
    FinishReason,
    /// The flag that each of Ollama's events has.
    Done,
    /// A key that only a line of a batch's results has.
    BatchLine,
    /// The `key` that stands beside the `response` in a line of the Gemini API's batch results.
    BatchKey,
    /// What a transcription was asked to do.
    Task,
    ImageToolModel,
    BlockType,
    ActionType,
    PassType,
    PassModel,
    ServiceTier,
    Speed,
    InferenceGeo,
    ReasoningMode,
    OwnKey,
    /// Whether the model goes on working after the response has ended.
    Background,
    Status,
}

impl ResponsePath {
    /// The path of the value under `key`.
    pub fn child(self, key: &[u8]) -> ResponsePath {
        use ResponsePath as P;
        match (self, key) {
            (P::Event | P::Inner, _) => in_event(key),
            (P::Message, b"content") => P::MessageContent,
            (P::Message, b"thinking" | b"toolcalls") => P::Output,
            (P::Snapshot | P::Message, b"output" | b"content" | b"steps" | b"outputs") => P::Block,
            (P::Snapshot, b"body") => P::Snapshot,
            (P::Snapshot | P::Message, _) => in_response(key).unwrap_or(P::Other),
            (P::Metadata, b"usage") => P::MetadataUsage,
            (P::Metadata, b"totalusage") => P::Usage,
            (P::Metadata, b"servicetier") => P::Label(Label::ServiceTier),
            (P::Transport, b"httpheaders") => P::Transport,
            (P::Transport, _) => header(key).map_or(P::Ignored, P::Header),

            (P::Pass, b"type") => P::Label(Label::PassType),
            (P::Pass, b"model") => P::Label(Label::PassModel),
            (P::Pass, b"iterations") => P::Ignored,
            // Outside a usage object, `seconds` is the length of a video that was asked for.
            (P::Usage, b"seconds" | b"promptaudioseconds") => {
                P::Scaled(Count::AudioMillis, Scale::Seconds)
            }
            (
                P::Usage
                | P::MetadataUsage
                | P::InvocationMetrics
                | P::UsagePart
                | P::Pass
                | P::ImageToolUsage,
                _,
            ) => in_usage(key).unwrap_or(P::Ignored),
            (P::BilledUnits, b"inputtokens") => P::Count(Count::BilledInput),
            (P::BilledUnits, b"outputtokens") => P::Count(Count::BilledOutput),
            (P::BilledUnits, b"searchunits") => P::Count(Count::SearchUnits),
            (P::Timings, b"promptn") => P::Count(Count::Input),
            (P::Timings, b"cachen") => P::Count(Count::CacheRead),
            (P::Timings, b"predictedn") => P::Count(Count::Output),
            (P::Details(details), _) => details.child(key),
            (P::Scaled(..), b"totalcost") | (P::Label(Label::ServiceTier), b"type") => self,

            (P::Choice, b"usage") => P::Usage,
            (P::Choice, b"index") => P::Label(Label::ChoiceIndex),
            (P::Choice, b"finishreason") => P::Label(Label::FinishReason),
            (P::Choice, b"groundingmetadata") => P::Grounding,
            (P::Grounding, b"websearchqueries") => P::SearchQuery,
            (P::Choice | P::Output | P::Block | P::MessageContent, b"type") => {
                P::Label(Label::BlockType)
            }
            (P::Output | P::Block, b"action") => P::Action,
            (P::Action, b"type") => P::Label(Label::ActionType),
            (P::Choice | P::Output, _) => in_output(key),
            (P::Items, b"embedding") | (P::Embedding, b"statistics") => P::Embedding,
            (P::Items, b"tokencount") => P::Addend(Count::Output), // Titan
            (P::Items, b"outputtext") => P::Output,
            (P::Items, b"b64json") => P::Image,
            (P::Tools, b"model") => P::Label(Label::ImageToolModel),
            (P::Error | P::ErrorText, _) if holds_error_text(key) => P::ErrorText,
            (P::Embedding, b"tokencount") => P::Addend(Count::Prompt),
            (P::ReasoningOptions, b"mode") => P::Label(Label::ReasoningMode),
            (P::Arguments | P::ServerTools, _) => self,
            (P::Embedding | P::Grounding | P::Action | P::Tools, _)
            | (P::Error | P::ErrorText | P::BilledUnits | P::Timings, _) => P::Ignored,
            _ => P::Other,
        }
    }

    /// Whether a string here is text that the model generated.
    pub fn is_generated(self) -> bool {
        use ResponsePath as P;
        matches!(
            self,
            P::Output | P::Choice | P::Arguments | P::Snapshot | P::MessageContent
        )
    }
}

fn holds_error_text(key: &[u8]) -> bool {
    (MESSAGE_KEYS.iter().chain(OUTER_KEYS)).any(|known| known.as_bytes() == key)
}

fn in_event(key: &[u8]) -> ResponsePath {
    use ResponsePath as P;
    match key {
        b"type" | b"eventtype" => P::Label(Label::EventType),
        b"object" => P::Label(Label::Object),
        // OpenAI, Anthropic and Mistral; Bedrock; Vertex AI
        b"customid" | b"recordid" | b"processedtime" => P::Label(Label::BatchLine),
        b"key" => P::Label(Label::BatchKey),
        b"stopreason" => P::Label(Label::FinishReason),
        b"task" => P::Label(Label::Task),
        b"duration" => P::Duration,
        b"timings" => P::Timings,
        b"b64json" => P::Image,
        b"code" => P::ErrorText,
        b"delta" => P::Choice,
        b"content" | b"output" | b"outputs" | b"steps" | b"generation" | b"generations"
        | b"outputtext" | b"completion" | b"thinking" => P::Output,
        b"item" | b"contentblock" | b"step" => P::Block,
        b"message" => P::Message,
        b"response" | b"interaction" | b"xgroq" => P::Snapshot,
        b"chunk" | b"contentblockdelta" | b"messagestop" | b"result" | b"modeloutput" => P::Inner,
        b"metadata" => P::Metadata,
        b"responsemetadata" => P::Transport,
        b"bytes" => P::Encoded,
        b"data" | b"results" => P::Items,
        b"embedding" | b"embeddings" => P::Embedding,
        b"amazon-bedrock-invocationmetrics" => P::InvocationMetrics,
        b"done" => P::Label(Label::Done),
        b"created" | b"createdat" | b"index" => P::Ignored,
        // A count-tokens reply is a bare usage object, and Ollama's counts stand beside its text.
        _ => in_response(key)
            .or_else(|| in_usage(key))
            .unwrap_or(P::Other),
    }
}

/// The keys that mean the same in a response and in an event's copy of it.
fn in_response(key: &[u8]) -> Option<ResponsePath> {
    use ResponsePath as P;
    Some(match key {
        b"usage" | b"usagemetadata" | b"meta" | b"usageinfo" => P::Usage,
        b"choices" | b"candidates" => P::Choice,
        b"id" | b"responseid" => P::Label(Label::Id),
        b"model" | b"modelversion" => P::Label(Label::Model),
        b"servicetier" => P::Label(Label::ServiceTier),
        b"background" => P::Label(Label::Background),
        b"status" => P::Label(Label::Status),
        b"reasoning" => P::ReasoningOptions,
        b"toolusage" => P::Details(Details::ToolUse),
        b"tools" => P::Tools,
        b"error" => P::Error,
        _ => return None,
    })
}

fn in_usage(key: &[u8]) -> Option<ResponsePath> {
    use ResponsePath as P;
    Some(match key {
        b"prompttokensdetails"
        | b"inputtokensdetails"
        | b"inputtokendetails"
        | b"inputtokensbymodality"
        | b"tooluseprompttokensdetails"
        | b"toolusetokensbymodality" => P::Details(Details::Input),
        b"cachetokensdetails" | b"cachedtokensbymodality" => P::Details(Details::Cached),
        b"cachecreation" | b"cachedetails" => P::Details(Details::CacheWrite),
        b"completiontokensdetails"
        | b"outputtokensdetails"
        | b"outputtokendetails"
        | b"candidatestokensdetails"
        | b"responsetokensdetails"
        | b"outputtokensbymodality" => P::Details(Details::Output),
        b"servertooluse"
        | b"servertoolusedetails"
        | b"servertoolusage"
        | b"serversidetoolusagedetails"
        | b"groundingtoolcount" => P::Details(Details::ToolUse),
        b"numserversidetoolsused" => P::ServerTools,
        b"tokens" | b"costdetails" => P::UsagePart,
        b"billedunits" => P::BilledUnits,
        b"iterations" => P::Pass,
        b"cost" => P::Scaled(Count::Cost, Scale::Dollars),
        b"costinusdticks" => P::Scaled(Count::Cost, Scale::Ticks),
        b"upstreaminferencecost" => P::Scaled(Count::UpstreamCost, Scale::Dollars),
        b"isbyok" => P::Label(Label::OwnKey),
        b"servicetier" | b"traffictype" => P::Label(Label::ServiceTier),
        b"speed" => P::Label(Label::Speed),
        b"inferencegeo" => P::Label(Label::InferenceGeo),
        _ => P::Count(count_named(key)?),
    })
}

fn count_named(key: &[u8]) -> Option<Count> {
    Some(match key {
        b"prompttokens"
        | b"prompttokencount"
        | b"totalinputtokens"
        | b"promptevalcount"
        | b"inputtexttokencount"
        | b"tokensevaluated" => Count::Prompt,
        b"inputtokens" | b"inputtokencount" => Count::Input,
        b"cachereadinputtokens" | b"cachereadinputtokencount" => Count::CacheRead,
        b"cachecreationinputtokens" | b"cachewriteinputtokens" | b"cachewriteinputtokencount" => {
            Count::CacheWrite
        }
        b"cachedtokens"
        | b"cachereadtokens"
        | b"cachedcontenttokencount"
        | b"promptcachehittokens"
        | b"promptevalcachedcount"
        | b"numcachedtokens"
        | b"totalcachedtokens" => Count::CacheReadInside,
        b"cachewritetokens" => Count::CacheWriteInside,
        b"tooluseprompttokencount" | b"totaltoolusetokens" => Count::ToolUsePrompt,
        b"completiontokens"
        | b"outputtokens"
        | b"outputtokencount"
        | b"candidatestokencount"
        | b"responsetokencount"
        | b"totaloutputtokens"
        | b"evalcount"
        | b"generationtokencount"
        | b"totaloutputtexttokencount"
        | b"tokenspredicted" => Count::Output,
        b"reasoningtokens" => Count::Reasoning,
        b"thoughtstokencount" | b"totalthoughttokens" | b"totalreasoningtokens" => Count::Thoughts,
        b"totaltokens" | b"totaltokencount" => Count::Total,
        b"pagesprocessed" => Count::Pages,
        _ => return None,
    })
}

fn in_output(key: &[u8]) -> ResponsePath {
    match key {
        b"delta" | b"message" | b"content" | b"parts" | b"text" | b"refusal" | b"thinking"
        | b"reasoning" | b"reasoningcontent" | b"reasoningtext" | b"summary" | b"toolcalls"
        | b"tooluse" | b"function" | b"functioncall" | b"name" | b"partialjson" | b"custom"
        | b"audio" | b"transcript" | b"executablecode" | b"code" | b"toolplan" => {
            ResponsePath::Output
        }
        b"arguments" | b"args" | b"input" => ResponsePath::Arguments,
        b"role" | b"id" | b"index" | b"finishreason" | b"logprobs" => ResponsePath::Ignored,
        _ if is_server_tool(key) => ResponsePath::ServerTools,
        _ => ResponsePath::Other,
    }
}

impl Details {
    fn child(self, key: &[u8]) -> ResponsePath {
        use ResponsePath as P;
        P::Count(match (self, key) {
            (_, b"modality" | b"ttl" | b"type") => return P::EntryLabel,
            (_, b"tokencount" | b"tokens" | b"inputtokens" | b"count") => return P::EntryCount,
            (Self::Input, b"cachedtokensdetails") => return P::Details(Self::Cached),
            (Self::Input, b"cachewritetokensdetails" | b"cachecreationtokendetails") => {
                return P::Details(Self::CacheWrite);
            }
            (Self::Input, b"cachedtokens" | b"cacheread") => Count::CacheReadInside,
            (Self::Input, b"cachewritetokens" | b"cachecreationtokens" | b"cachecreation") => {
                Count::CacheWriteInside
            }
            (Self::CacheWrite, b"ephemeral1hinputtokens" | b"ttl12htokens") => {
                Count::LongCacheWrite
            }
            (Self::Output, b"reasoningtokens" | b"thinkingtokens" | b"reasoning") => {
                Count::Reasoning
            }
            (Self::ToolUse, b"imagegen") => return P::ImageToolUsage,
            (Self::ToolUse, b"websearch") => return P::Details(Self::WebSearch),
            (Self::ToolUse, b"websearchrequests" | b"websearchcalls")
            | (Self::WebSearch, b"numrequests") => Count::WebSearches,
            (Self::ToolUse, b"filesearchcalls") => Count::FileSearches,
            (Self::ToolUse, _) => return P::ServerTools,
            _ => match self.entry(key.strip_suffix(b"tokens").unwrap_or(key)) {
                Some(count) => count,
                None => return P::Ignored,
            },
        })
    }

    /// The count that an entry with this label adds to.
    pub fn entry(self, label: &[u8]) -> Option<Count> {
        Some(match (self, label) {
            (Self::Input, b"audio") => Count::InputAudio,
            (Self::Input, b"image" | b"document") => Count::InputImage,
            (Self::Input, b"video") => Count::InputVideo,
            (Self::Cached, b"audio") => Count::CachedAudio,
            (Self::Cached, b"image" | b"document") => Count::CachedImage,
            (Self::CacheWrite, b"1h") => Count::LongCacheWrite,
            (Self::Output, b"audio") => Count::OutputAudio,
            (Self::Output, b"image") => Count::OutputImage,
            (Self::Output, b"video") => Count::OutputVideo,
            (Self::ToolUse, b"googlesearch") => Count::WebSearches,
            _ => return None,
        })
    }
}

/// The count in one of the headers of Bedrock's `invoke`, by its name in lower case.
pub fn header(name: &[u8]) -> Option<Count> {
    Some(match name.strip_prefix(b"x-amzn-bedrock-")? {
        b"input-token-count" => Count::Input,
        b"output-token-count" => Count::Output,
        b"cache-read-input-token-count" => Count::CacheRead,
        b"cache-write-input-token-count" => Count::CacheWrite,
        _ => return None,
    })
}

/// The tier that a request or a `Usage` names, as it is written; `None` for the standard one.
pub fn named_tier(name: &[u8]) -> Option<&'static str> {
    let letters = name.iter().filter(|&&byte| byte != b'_');
    let word: Vec<_> = letters.take(32).map(u8::to_ascii_lowercase).collect();
    Some(service_tier(&word)).filter(|&tier| tier != STANDARD)
}

/// One name for a service tier. Those that no price list tells apart are the standard one.
pub fn service_tier(word: &[u8]) -> &'static str {
    // Vertex AI writes `ON_DEMAND_FLEX`, and Gemini's SDK `SERVICE_TIER_FLEX`.
    let prefixes = [&b"ondemand"[..], b"servicetier"];
    let word = (prefixes
        .iter()
        .find_map(|prefix| word.strip_prefix(*prefix)))
    .unwrap_or(word);
    let tiers = ["batch", "flex", "priority", "fast", "ultrafast"];
    (tiers.into_iter().find(|tier| tier.as_bytes() == word)).unwrap_or(STANDARD)
}

/// Whether an event or a response of this `type` or `object` is in a provider's own shape.
pub fn is_provider_type(word: &[u8]) -> bool {
    let starts = [
        &b"response."[..],
        b"chat.completion",
        b"textcompletion",
        b"messagestart",
        b"message-start",
        b"contentblock",
        b"interaction",
        b"step.",
        b"ping",
    ];
    starts.iter().any(|start| word.starts_with(start))
}

/// The start or the end of a block of Messages, or of an item of Responses or a part of one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ItemEdge {
    Start,
    End,
}

pub fn item_edge(event_type: &[u8]) -> Option<ItemEdge> {
    match event_type.strip_prefix(b"response.") {
        Some(rest) if rest.ends_with(b".added") => Some(ItemEdge::Start),
        Some(rest) if rest.ends_with(b".done") => Some(ItemEdge::End),
        None if event_type == b"contentblockstart" => Some(ItemEdge::Start),
        None if event_type == b"contentblockstop" => Some(ItemEdge::End),
        _ => None,
    }
}

/// Whether an event of this type is one that an SDK's `stream()` helper adds, to repeat a raw one.
pub fn is_echo(event_type: &[u8]) -> bool {
    let starts = [&b"content."[..], b"refusal.", b"tool_calls.", b"logprobs."];
    starts.iter().any(|start| event_type.starts_with(start))
}

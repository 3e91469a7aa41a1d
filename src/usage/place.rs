//! Where each API puts its usage and its generated text.
//!
//! A value's meaning follows from the path to it, so a `usage` key inside a tool call's arguments
//! means nothing. Keys arrive in lower case without underscores, which makes one name of the wire's
//! `usageMetadata` and an SDK's `usage_metadata`.

use super::figures::Field;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// A whole response, or one event of a stream.
    Event,
    EventType,
    /// The response so far, as an event repeats it.
    Snapshot,
    Usage,
    InputDetails,
    OutputDetails,
    Figure(Field),
    /// Every string here was generated.
    Output,
    /// A tool call's arguments: keys and numbers were generated too.
    Arguments,
    /// Output whose text also comes as deltas, so only its type is of interest.
    Block,
    BlockType,
    /// How often the provider ran a tool of its own.
    ServerTools,
    Error,
    /// Whether the model goes on working after the response has ended.
    Background,
    /// An event in base64, as Bedrock wraps those of a hosted model.
    Encoded,
    Elsewhere,
}

impl Place {
    /// The place of the value under `key`. An array's items share the place of the array.
    pub fn child(self, key: &[u8]) -> Place {
        use Place::*;
        match (self, key) {
            (Event | Snapshot, b"usage" | b"usagemetadata") => Usage,
            (Event | Snapshot, b"error") => Error,
            (Event | Snapshot, b"background") => Background,
            (Event, b"type") => EventType,
            (Event, b"message" | b"response" | b"xgroq") => Snapshot,
            (Event, b"choices" | b"candidates" | b"content" | b"output" | b"delta") => Output,
            (Event, b"item" | b"contentblock") | (Snapshot, b"output" | b"content") => Block,
            (Event, b"bytes") => Encoded,
            // A count-tokens reply is a bare usage object.
            (Event | Usage, _) => in_usage(key),
            (InputDetails, b"cachedtokens") => Figure(Field::CachedWithin),
            (InputDetails, b"audiotokens") => Figure(Field::Audio),
            (OutputDetails, b"reasoningtokens" | b"thinkingtokens") => Figure(Field::Reasoning),
            (Output | Block, b"type") => BlockType,
            (Output, _) => in_output(key),
            (Arguments | ServerTools, _) => self,
            _ => Elsewhere,
        }
    }
}

fn in_usage(key: &[u8]) -> Place {
    Place::Figure(match key {
        b"prompttokens" | b"prompttokencount" | b"totalinputtokens" => Field::Prompt,
        b"inputtokens" => Field::Input,
        b"cachereadinputtokens" => Field::CacheRead,
        b"cachecreationinputtokens" | b"cachewriteinputtokens" => Field::CacheWrite,
        b"cachedcontenttokencount"
        | b"promptcachehittokens"
        | b"numcachedtokens"
        | b"totalcachedtokens" => Field::CachedWithin,
        b"completiontokens" | b"outputtokens" | b"candidatestokencount" | b"totaloutputtokens" => {
            Field::Output
        }
        b"thoughtstokencount" | b"totalthoughttokens" => Field::Thoughts,
        b"totaltokens" => Field::Total,
        b"prompttokensdetails" | b"inputtokensdetails" => return Place::InputDetails,
        b"completiontokensdetails" | b"outputtokensdetails" => return Place::OutputDetails,
        b"servertooluse"
        | b"servertoolusedetails"
        | b"servertoolusage"
        | b"numserversidetoolsused"
        | b"tooluseprompttokencount" => return Place::ServerTools,
        _ => return Place::Elsewhere,
    })
}

fn in_output(key: &[u8]) -> Place {
    match key {
        b"delta" | b"message" | b"content" | b"parts" | b"text" | b"refusal" | b"thinking"
        | b"reasoning" | b"reasoningcontent" | b"reasoningtext" | b"summary" | b"toolcalls"
        | b"tooluse" | b"function" | b"functioncall" | b"name" | b"partialjson" | b"custom"
        | b"audio" | b"transcript" | b"executablecode" | b"code" => Place::Output,
        b"arguments" | b"args" | b"input" => Place::Arguments,
        b"executedtools" => Place::ServerTools,
        _ => Place::Elsewhere,
    }
}

/// Whether a block of this type is a call that the provider answered itself, or that answer.
pub fn is_server_tool(block_type: &[u8]) -> bool {
    block_type.ends_with(b"calloutput")
        || matches!(
            block_type,
            b"servertooluse"
                | b"programoutput"
                | b"mcptooluse"
                | b"mcpcall"
                | b"websearchcall"
                | b"xsearchcall"
                | b"filesearchcall"
                | b"toolsearchcall"
                | b"codeinterpretercall"
                | b"imagegenerationcall"
        )
}

//! Whether a reply is streamed, stored and given its usage. Only a gateway needs to know, so this is
//! kept out of the shapes' readers.

use super::Api;
use crate::input::{Field, Kind, Number, Value, pick};

pub struct ReplyOptions<'a> {
    /// The id of the stored response that this request continues, a string. A stored conversation
    /// does not count, since it changes.
    pub continues: Option<Value<'a>>,
    /// The provider keeps the response, so that a later request can continue it.
    pub stores: bool,
    pub streams: bool,
    /// The reply is a stream that will not report its usage.
    pub omits_usage: bool,
}

impl<'a> ReplyOptions<'a> {
    pub fn of(api: Api, body: Value<'a>) -> Self {
        let [previous, store, stream, options] = pick!(
            body,
            b"previous_response_id" | b"previous_interaction_id",
            b"store",
            b"stream",
            b"stream_options",
        );
        let behaviour = &api.behaviour;
        let streams = last(stream).map_or(behaviour.streams_by_default, is_on);
        let asks_for_usage = last(options).is_some_and(|it| it.get(b"include_usage").is_true());
        ReplyOptions {
            continues: last(previous).filter(|id| {
                behaviour.stores_responses && id.as_text().is_some_and(|id| !id.is_empty())
            }),
            stores: behaviour.stores_responses && last(store).is_none_or(is_on),
            streams,
            omits_usage: streams && behaviour.streams_usage_on_request && !asks_for_usage,
        }
    }
}

fn last(field: Field<'_>) -> Option<Value<'_>> {
    field.each().last()
}

/// Servers that validate loosely take `1`, `"true"` or `"yes"` for `true`, so a switch counts as on
/// unless it is plainly off.
fn is_on(switch: Value) -> bool {
    const OFF: [&[u8]; 7] = [b"", b"0", b"f", b"false", b"n", b"no", b"off"];
    match (switch.as_number(), switch.as_text()) {
        (Some(Number::Int(number)), _) => number != 0,
        (Some(Number::Float(number)), _) => number != 0.0,
        (_, Some(text)) => !OFF.iter().any(|off| text.head(8).eq_ignore_ascii_case(off)),
        _ => switch.kind() != Kind::False,
    }
}

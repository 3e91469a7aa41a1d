//! How a request is served and priced. Only a gateway asks, so no reader spends time on it.

use super::Api;
use crate::input::{Field, Kind, Text, Value, pick};

pub struct Terms<'a> {
    /// The id of the stored response or conversation that this request continues.
    pub continues: Option<Text<'a>>,
    /// The provider keeps the response, so that a later request can continue it.
    pub stores: bool,
    pub streams: bool,
    /// The reply is a stream that will not report its usage.
    pub omits_usage: bool,
    pub service_tier: Option<Text<'a>>,
    pub speed: Option<Text<'a>>,
    pub inference_geo: Option<Text<'a>>,
}

impl<'a> Terms<'a> {
    pub fn of(api: Api, body: Value<'a>) -> Self {
        let [previous, store, stream, options, tier, speed, geo] = pick!(
            body,
            b"previous_response_id" | b"previous_interaction_id" | b"conversation",
            b"store",
            b"stream",
            b"stream_options",
            b"service_tier" | b"serviceTier",
            b"speed",
            b"inference_geo",
        );
        let behaviour = &api.behaviour;
        let streams = last(stream).map_or(behaviour.streams_by_default, is_true);
        let asks_for_usage = last(options).is_some_and(|it| it.get(b"include_usage").is_true());
        Terms {
            continues: name(previous, b"id").filter(|_| behaviour.stores_responses),
            stores: behaviour.stores_responses && last(store).is_none_or(is_true),
            streams,
            omits_usage: streams && behaviour.streams_usage_on_request && !asks_for_usage,
            service_tier: name(tier, b"type"),
            speed: name(speed, b"type"),
            inference_geo: name(geo, b"type"),
        }
    }
}

fn last(field: Field<'_>) -> Option<Value<'_>> {
    field.each().last()
}

fn is_true(value: Value) -> bool {
    value.kind() == Kind::True
}

/// A string, or the string under `key` in an object.
fn name<'a>(field: Field<'a>, key: &[u8]) -> Option<Text<'a>> {
    let value = last(field)?;
    value.as_text().or_else(|| last(value.get(key))?.as_text())
}

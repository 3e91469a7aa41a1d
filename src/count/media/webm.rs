//! The length and tracks of WebM and Matroska files.

use super::Recording;
use super::payload::{Payload, big_endian};

/// The most elements that are read. A file with more, and no stated length, is assumed to continue
/// at the same rate.
const ELEMENTS: usize = 1 << 16;

const SEGMENT: u64 = 0x1853_8067;
const INFO: u64 = 0x1549_a966;
const TIMESTAMP_SCALE: u64 = 0x2a_d7b1;
const DURATION: u64 = 0x4489;
const TRACKS: u64 = 0x1654_ae6b;
const TRACK_ENTRY: u64 = 0xae;
const TRACK_TYPE: u64 = 0x83;
const CLUSTER: u64 = 0x1f43_b675;
const TIMESTAMP: u64 = 0xe7;
const BLOCK_GROUP: u64 = 0xa0;
const BLOCK: u64 = 0xa1;
const SIMPLE_BLOCK: u64 = 0xa3;

pub fn recording(file: &Payload) -> Option<Recording> {
    let mut found = Recording::default();
    let (mut nanoseconds, mut stated, mut cluster, mut latest) = (1e6, 0.0, 0.0, 0f64);
    let mut at = 0;
    // A container's children are read as if they followed it, so its size may be unknown.
    for _ in 0..ELEMENTS {
        let Some((id, body, size)) = header(file, at) else {
            break;
        };
        at = file.after(body, size);
        let integer = || Some(big_endian(&file.slice(body, size.min(8) as usize)?));
        match id {
            CLUSTER if stated > 0.0 => break,
            SEGMENT | INFO | TRACKS | TRACK_ENTRY | CLUSTER | BLOCK_GROUP => at = body,
            TIMESTAMP_SCALE => nanoseconds = integer()? as f64,
            DURATION if size == 4 => stated = f32::from_be_bytes(file.array(body)?).into(),
            DURATION => stated = f64::from_be_bytes(file.array(body)?),
            TRACK_TYPE => {
                found.video |= integer()? == 1;
                found.sound |= integer()? == 2;
            }
            // A browser's recorder states no length, so the time of the last block is used instead.
            TIMESTAMP => cluster = integer()? as f64,
            BLOCK | SIMPLE_BLOCK => {
                let offset = file.array(body + 1).map_or(0, i16::from_be_bytes);
                latest = latest.max(cluster + f64::from(offset));
            }
            _ => {}
        }
    }
    let ticks = if stated > 0.0 {
        stated
    } else {
        latest * file.len() as f64 / at as f64
    };
    found.seconds = ticks * nanoseconds / 1e9;
    Some(found)
}

/// An element's id, where its body starts, and the body's size.
fn header(file: &Payload, at: usize) -> Option<(u64, usize, u64)> {
    let bytes = file.slice(at, 12)?;
    // Each number's leading zeros give its width.
    let width = |at: usize| Some(bytes.get(at)?.leading_zeros() as usize + 1).filter(|it| *it <= 8);
    let id_len = width(0)?;
    let size_len = width(id_len)?;
    let size = big_endian(bytes.get(id_len..id_len + size_len)?) & ((1 << (7 * size_len)) - 1);
    Some((big_endian(&bytes[..id_len]), at + id_len + size_len, size))
}

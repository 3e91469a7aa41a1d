//! The length and tracks of MP4, MOV, M4A and 3GP files.

use super::Recording;
use super::payload::{Payload, big_endian};

/// The most boxes that are read. A fragmented file with more is assumed to continue at the same
/// rate.
const BOXES: usize = 1 << 16;
/// The most samples in one fragment whose durations are read.
const SAMPLES: usize = 256;

/// The first track of a fragmented file, whose header leaves the length out.
#[derive(Default)]
struct Track {
    id: Option<u64>,
    timescale: Option<u64>,
    usual_ticks: u64,
    /// The default duration of a sample, while the open fragment is this track's.
    open: Option<u64>,
    ticks: f64,
}

pub fn recording(file: &Payload) -> Option<Recording> {
    let (mut found, mut track, mut at) = (Recording::default(), Track::default(), 0);
    // A container's children are read as if they followed it, so nesting needs no stack.
    for _ in 0..BOXES {
        let Some((name, body, end)) = header(file, at) else {
            break;
        };
        at = end;
        // Version 1 widens the times that come first.
        let wide = || file.be::<1>(body) == Some(1);
        let after_times = || body + if wide() { 20 } else { 12 };
        match &name {
            b"moov" | b"trak" | b"mdia" | b"mvex" | b"moof" | b"traf" => at = body,
            b"mvhd" => {
                let ticks = if wide() {
                    file.be::<8>(body + 24)
                } else {
                    file.be::<4>(body + 16)
                };
                let ticks = ticks.filter(|it| *it != u64::MAX && *it != u64::from(u32::MAX));
                found.seconds = ticks.unwrap_or(0) as f64 / file.be::<4>(after_times())? as f64;
            }
            b"hdlr" => {
                let kind = file.array(body + 8)?;
                found.sound |= &kind == b"soun";
                found.video |= &kind == b"vide";
            }
            b"tkhd" => track.id = track.id.or(file.be::<4>(after_times())),
            b"mdhd" => track.timescale = track.timescale.or(file.be::<4>(after_times())),
            b"trex" if file.be::<4>(body + 4) == track.id => {
                track.usual_ticks = file.be::<4>(body + 12)?;
            }
            b"tfhd" => track.open = track.default_ticks(file, body),
            b"trun" => track.ticks += track.run_ticks(file, body, end).unwrap_or(0.0),
            _ => {}
        }
    }
    let fragments = track.ticks / track.timescale? as f64 * file.len() as f64 / at as f64;
    found.seconds = found.seconds.max(fragments);
    Some(found)
}

/// A box's name, and where its body starts and ends.
fn header(file: &Payload, at: usize) -> Option<([u8; 4], usize, usize)> {
    let [a, b, c, d, name @ ..] = file.array::<8>(at)?;
    let (body, size) = match big_endian(&[a, b, c, d]) {
        0 => (at + 8, u64::MAX),
        1 => (at + 16, file.be::<8>(at + 8)?),
        size => (at + 8, size),
    };
    let end = file.after(at, size);
    (end >= body).then_some((name, body, end))
}

impl Track {
    fn default_ticks(&self, file: &Payload, body: usize) -> Option<u64> {
        let flags = file
            .be::<4>(body)
            .filter(|_| file.be::<4>(body + 4) == self.id)? as usize;
        match flags & 8 {
            0 => Some(self.usual_ticks),
            _ => file.be::<4>(body + 8 + (flags & 1) * 8 + (flags & 2) * 2),
        }
    }

    fn run_ticks(&self, file: &Payload, body: usize, end: usize) -> Option<f64> {
        let default = self.open?;
        let (flags, count) = (file.be::<4>(body)?, file.be::<4>(body + 4)?);
        if flags & 0x100 == 0 {
            return Some(count as f64 * default as f64);
        }
        let fields = |mask: u64| 4 * (flags & mask).count_ones() as usize;
        let (first, width) = (body + 8 + fields(0x5), fields(0xf00));
        let table = file.slice(first, end.checked_sub(first)?.min(SAMPLES * width))?;
        let rows = table.chunks_exact(width);
        let read = rows.len().max(1) as f64;
        Some(rows.map(|row| big_endian(&row[..4])).sum::<u64>() as f64 * count as f64 / read)
    }
}

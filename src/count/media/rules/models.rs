//! Each model's rules. `docs/media.md` gives the evidence for them.

use super::{
    EXTRACTED, GENERIC, Images, Pages, RENDERED, Rules, Sound, Video, grid, images, sound,
};
use crate::count::media::picture::{GEMINI_LOW_TILE, GEMINI_TILE, PatchLimits, Picture};
use crate::count::text::fast::Table;

impl Rules {
    /// `id` is in lower case, without host or date. A name with no version is taken for the newest.
    pub fn of(host: Option<&str>, id: &str) -> Self {
        let has = |words: &[&str]| words.iter().any(|word| id.contains(word));
        let (host, version) = (host.unwrap_or_default(), version(id));
        let reasoning = matches!(id.as_bytes(), [b'o', b'1'..=b'9', ..]);
        let mut rules = if has(&["claude"]) {
            claude(host, version.unwrap_or(NEWEST))
        } else if has(&["gemini"]) {
            gemini(host, version.unwrap_or(NEWEST))
        } else if reasoning || has(&["gpt-", "codex", "computer-use"]) {
            openai(id, version.unwrap_or(NEWEST), reasoning)
        } else if id.starts_with("nova") {
            nova(version.unwrap_or((1, 0)))
        } else if has(&["stral", "xtral"]) {
            mistral(host, id)
        } else {
            other(host, id, version.unwrap_or(NEWEST))
        };
        // Bedrock extracts the text for any model that cannot read pages itself.
        if host == "bedrock" && !has(&["claude", "nova", "gpt-"]) {
            rules.pages = EXTRACTED;
        }
        rules
    }
}

type Version = (u32, u32);
const NEWEST: Version = (u32::MAX, 0);

/// The first number in `id`, and a minor number after `.` or `-` unless that is a size or a date.
fn version(id: &str) -> Option<Version> {
    let rest = &id[id.find(|c: char| c.is_ascii_digit())?..];
    let (major, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    let minor = rest
        .strip_prefix(['.', '-'])
        .and_then(|rest| rest.split(['.', '-']).next());
    let minor = minor
        .filter(|minor| minor.len() <= 2)
        .and_then(|minor| minor.parse().ok());
    Some((major.parse().ok()?, minor.unwrap_or(0)))
}

fn claude(host: &str, version: Version) -> Rules {
    let mut rules = Rules {
        image: images(grid(28.0, 1568.0, 1568.0), 3.0, 1.06),
        pages: Pages {
            per_file: (32.0, 80.0),
            per_page: Some((1555.0, 1620.0)),
            bills_text: true,
            ..RENDERED
        },
        table: Table::ClaudeOld,
        ..GENERIC
    };
    if version >= (4, 7) {
        rules.image.formula = grid(28.0, 2576.0, 4784.0);

        rules.table = Table::ClaudeNew;
    } else if host == "bedrock" && version < (4, 0) {
        // Converse shows these models the pages only when citations are on.
        rules.pages.per_page = Some((12.0, 1620.0));
    }
    rules
}

fn gemini(host: &str, version: Version) -> Rules {
    let video = |per_frame| Video {
        per_frame,
        margin: 1.1,
        ..GENERIC.video
    };
    let base = Rules {
        pages: RENDERED,
        table: Table::Gemini,
        ..GENERIC
    };
    if version >= (3, 0) {
        return Rules {
            image: images(Picture::Fill(1120.0), 0.0, 1.04),
            sound: sound(25.0, 0.04, 0.0),
            video: video([64.0, 64.0, 264.0]),
            ..base
        };
    }
    // Google's own API stopped cropping with 2.5. Vertex, and the routers that use it, did not.
    let crops = version == (2, 0) || (version > (2, 0) && !matches!(host, "gemini" | ""));
    let (timestamp, sound) = match crops {
        true => (
            0.0,
            Sound {
                per_second: (25.0, 33.0),
                ..sound(25.0, 1.0, 0.0)
            },
        ),
        false => (5.0, sound(32.0, 1.0 / 32.0, 0.0)),
    };
    Rules {
        image: Images {
            otherwise: Some(Picture::PanAndScan { crops: true }),
            ..images(Picture::PanAndScan { crops }, 0.0, 1.0)
        },
        sound,
        video: video([GEMINI_LOW_TILE, GEMINI_TILE, GEMINI_TILE].map(|tile| tile + timestamp)),
        ..base
    }
}

fn openai(id: &str, version: Version, reasoning: bool) -> Rules {
    let tiles = |base, tile| images(Picture::Tiles { base, tile }, 0.0, 1.0);
    let patches = |factor, limits| images(Picture::Patches { factor, limits }, 1.0, 1.03);
    let fixed = |factor| patches(factor, PatchLimits::Fixed);
    let (mini, nano) = (id.contains("-mini"), id.contains("-nano"));
    let image = match version {
        _ if id.starts_with("computer-use") => tiles(65.0, 129.0),
        _ if id.starts_with("o4-mini") || id.starts_with("codex-mini") => fixed(1.72),
        _ if reasoning => tiles(75.0, 150.0),
        (4, 0) if mini => tiles(2833.0, 5667.0),
        (4, 1) if mini => fixed(1.62),
        (4, 1) if nano => fixed(2.46),
        (..=4, _) => tiles(85.0, 170.0),
        (5, 0) if nano => fixed(1.5),
        (5, 0 | 1) if !mini => tiles(70.0, 140.0),
        (5, ..=3) => fixed(1.2),
        (5, 4) => patches(1.2, PatchLimits::High),
        (5, 5) => patches(1.2, PatchLimits::Original),
        _ => patches(1.2, PatchLimits::Unshrunk),
    };
    // A picture of each page is billed on some routes only.
    let page_picture = match version {
        _ if reasoning => 300.0,
        (..=4, _) | (5, ..=3) => 300.0,
        (5, 4 | 5) => 1000.0,
        _ => 3000.0,
    };
    Rules {
        image,
        pages: Pages {
            per_file: (4.0, 40.0),
            per_page: Some((0.0, page_picture)),
            per_scan: (765.0, 1600.0),
            bills_text: true,
        },
        sound: sound(10.0, 0.1, 3.0),
        table: Table::O200k,
        ..GENERIC
    }
}

fn nova(version: Version) -> Rules {
    let (formula, page) = match version {
        (..=1, _) => (Picture::Shapes, 1820.0),
        _ => (
            Picture::Grid {
                side: 28.0,
                edge: 8000.0,
                least: 0.0,
                most: 2560.0,
                row_ends: true,
                nearest: true,
            },
            2570.0,
        ),
    };
    Rules {
        image: Images {
            // Nova 2's documented price. Its reported usage grows with the picture instead.
            otherwise: Some(Picture::Flat(230.0)),
            ..images(formula, 2.0, 1.45)
        },
        pages: Pages {
            per_page: Some((page, 2700.0)),
            ..RENDERED
        },
        video: Video {
            per_frame: [288.0; 3],
            most_frames: 960.0,
            margin: 1.25,
        },
        ..GENERIC
    }
}

fn mistral(host: &str, id: &str) -> Rules {
    let (side, edge) = if id.contains("pixtral") {
        (16.0, 1024.0)
    } else {
        (28.0, 1540.0)
    };
    let formula = Picture::Grid {
        side,
        edge,
        least: 0.0,
        most: f64::MAX,
        row_ends: true,
        nearest: false,
    };
    // Mistral's own API leaves sound out of the prompt's tokens, though it fills the window.
    let billed = if host == "mistral" { 0.0 } else { 12.5 };
    Rules {
        image: images(formula, 0.0, 1.03),
        pages: Pages {
            per_file: (18.0, 60.0),
            ..EXTRACTED
        },
        sound: Sound {
            per_second: (billed, 12.5),
            step: 30.0,
            markers: 1.0,
        },
        table: Table::Mistral,
        ..GENERIC
    }
}

fn other(host: &str, id: &str, version: Version) -> Rules {
    let canvas = |side, most, tile| Picture::Canvas { side, most, tile };
    let nearest = |side, least, most| {
        images(
            Picture::Grid {
                side,
                edge: 65_535.0,
                least,
                most,
                row_ends: false,
                nearest: true,
            },
            2.0,
            1.15,
        )
    };
    let (image, table) = if id.contains("llama") {
        let image = match version {
            (..=3, _) => images(canvas(560.0, 4, 1280.0), 1.0, 1.3),
            // Bedrock has billed twice what the model's own processor gives.
            _ => images(
                canvas(336.0, 16, 145.0),
                2.0,
                if host == "bedrock" { 2.1 } else { 1.15 },
            ),
        };
        (image, Table::Llama)
    } else if id.contains("qwen") || id.contains("qvq") {
        let (side, least, hosted) = if version < (3, 0) {
            (28.0, 4.0, 1280.0)
        } else {
            (32.0, 64.0, 2560.0)
        };
        (
            nearest(
                side,
                least,
                if host == "dashscope" {
                    hosted
                } else {
                    16_384.0
                },
            ),
            Table::Qwen,
        )
    } else if id.contains("glm") {
        (nearest(28.0, 0.0, 6144.0), Table::Generic)
    } else if id.contains("grok") {
        let formula = if version < (4, 2) {
            canvas(448.0, 6, 256.0)
        } else {
            grid(32.0, 8192.0, 2560.0)
        };
        (images(formula, 2.0, 1.5), Table::Generic)
    } else if id.contains("gemma") {
        let formula = if version < (4, 0) {
            Picture::Flat(256.0)
        } else {
            Picture::Fill(280.0)
        };
        (images(formula, 2.0, 1.1), Table::Gemini)
    } else {
        return GENERIC;
    };
    Rules {
        image,
        table,
        ..GENERIC
    }
}

#[cfg(test)]
mod tests {
    use super::version;

    #[test]
    fn sizes_and_dates_are_not_minor_versions() {
        assert_eq!(version("claude-3-5-haiku"), Some((3, 5)));
        assert_eq!(version("qwen2.5-vl-72b"), Some((2, 5)));
        assert_eq!(version("qwen3-8b"), Some((3, 0)));
        assert_eq!(version("gpt-4-1106-vision"), Some((4, 0)));
        assert_eq!(version("gpt-4o-mini"), Some((4, 0)));
        assert_eq!(version("gemini-flash"), None);
        assert_eq!(version("gpt-99999999999"), None);
    }
}

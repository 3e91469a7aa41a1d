//! What each family bills for images, PDFs, sound and video, with the source of each row.
//!
//! "Bills" are the recorded requests that `docs/accuracy.md` describes. They hold few large images,
//! so the sizes at which a picture is shrunk come from documents. Margins are ours.

use super::picture::{ByDetail, Grid, PatchLimit, Picture};
use super::rules::{Images, Pages, Rules, Sound, Tables, Video};
use crate::models::pattern::{ALL, Pattern, named};

/// For a model of no known family: the most common rules, with wide margins.
pub(super) const DEFAULT: Rules = Rules {
    image: Images {
        otherwise: Some(Picture::Flat(1400.0)),
        ..images(Picture::Grid(grid(28.0, 4096.0, 2560.0)), 2.0, 2.0)
    },
    pages: Pages { per_page: Some((2.0, 2600.0)), ..EXTRACTED },
    sound: Sound { per_second: (25.0, 50.0), step: 1.0, markers: 2.0 },
    video: Video { per_frame: [300.0; 3], most_frames: f64::MAX, margin: 2.5 },
};

/// A PDF that the host turns into text, scans included. Bills of Llama on Bedrock.
pub(super) const EXTRACTED: Pages = Pages {
    per_file: (40.0, 80.0),
    per_page: Some((2.0, 20.0)),
    per_scan: (500.0, 1500.0),
    bills_text: true,
    in_textless_result: None,
};

/// A PDF whose pages are pictures and nothing else.
const RENDERED: Pages = Pages {
    per_file: (0.0, 0.0),
    per_page: None,
    per_scan: (0.0, 0.0),
    bills_text: false,
    in_textless_result: None,
};

/// Bills: Bedrock extracts the text for a model that cannot read pages itself.
pub(super) const PAGES_BY_HOST: &[(Pattern, Pages)] = &[(ALL.on(&["bedrock"]), EXTRACTED)];

/// Bills: what a host puts around the text of an office file, beyond what it puts around a PDF's.
pub(super) const OFFICE_WRAPPER: (f64, f64) = (12.0, 60.0);

/// google-genai's `VideoMetadata`: the highest frame rate that can be asked for.
pub(super) const MOST_FPS: f64 = 24.0;

pub const GENERIC: Tables = Tables { images: &[], pages: &[], sound: &[], video: &[] };

pub const OPENAI: Tables = Tables {
    // OpenAI's guide "Images and vision". Bills agree for GPT-4o, 4.1 and 5, their mini and nano
    // models and o4-mini, and show the marker.
    images: &[
        (named(&["computer-use"]), tiles(65.0, 129.0)),
        (named(&["^o4-mini", "^codex-mini"]), undocumented_patches(1.72)),
        (named(&["^o#"]), tiles(75.0, 150.0)),
        (named(&["4o-mini"]), tiles(2833.0, 5667.0)),
        (named(&["-mini"]).since(4, 1).before(5, 0), patches(1.62, &always(LARGE))),
        (named(&["-nano"]).before(5, 0), undocumented_patches(2.46)),
        (ALL.before(5, 0), tiles(85.0, 170.0)),
        (named(&["-nano"]).before(5, 1), undocumented_patches(1.5)),
        (named(&["-mini"]).before(5, 2), undocumented_patches(1.2)),
        (ALL.before(5, 2), tiles(70.0, 140.0)),
        (ALL.before(5, 4), patches(1.2, &always(LARGE))),
        (ALL.before(5, 5), patches(1.2, &ByDetail { low: LARGE, original: ORIGINAL, ..always(HIGH) })),
        (ALL.before(5, 6), patches(1.2, &original_by_default(HIGH, ORIGINAL))),
        (ALL.before(6, 0), patches(1.2, &original_by_default(HIGH, UNSHRUNK))),
        (ALL, patches(1.2, &original_by_default(PatchLimit { edge: UNSHRUNK.edge, ..HIGH }, UNSHRUNK))),
    ],
    // Bills to GPT-5.5: the text. Some routes add a picture of each page, which was 780 on GPT-5.4.
    pages: &[
        (named(&["^o#"]), openai_pages(300.0)),
        (ALL.before(5, 4), openai_pages(300.0)),
        (ALL.before(5, 6), openai_pages(1000.0)),
        (ALL, openai_pages(3000.0)),
    ],
    // Bills of the audio models.
    sound: &[(ALL, sound(10.0, 0.1, 3.0))],
    ..GENERIC
};

const LOW: PatchLimit = PatchLimit { edge: 512.0, most: 256.0 };
const SMALL: PatchLimit = PatchLimit { edge: 2048.0, most: 1536.0 };
const HIGH: PatchLimit = PatchLimit { edge: 2048.0, most: 2500.0 };
const LARGE: PatchLimit = PatchLimit { edge: 2048.0, most: 6144.0 };
const ORIGINAL: PatchLimit = PatchLimit { edge: 6000.0, most: 10_000.0 };
const UNSHRUNK: PatchLimit = PatchLimit { edge: 65_535.0, most: 30_000.0 };

const fn original_by_default(high: PatchLimit, original: PatchLimit) -> ByDetail<PatchLimit> {
    ByDetail { auto: original, low: LOW, medium: high, high, original }
}

const fn tiles(base: f64, tile: f64) -> Images {
    images(Picture::Tiles { edge: 2048.0, short_edge: 768.0, side: 512.0, base, tile }, 0.0, 1.0)
}

const fn patches(factor: f64, limits: &'static ByDetail<PatchLimit>) -> Images {
    images(Picture::Patches { side: 32.0, factor, limits }, 1.0, 1.03)
}

/// The guide no longer gives these models' limit. It was 1,536, and `upper` allows for 6,144.
const fn undocumented_patches(factor: f64) -> Images {
    Images {
        otherwise: Some(patches(factor, &const { always(LARGE) }).formula),
        ..patches(factor, &const { always(SMALL) })
    }
}

const fn openai_pages(picture: f64) -> Pages {
    Pages { per_file: (4.0, 40.0), per_page: Some((0.0, picture)), per_scan: (765.0, 1600.0), ..EXTRACTED }
}

pub const CLAUDE: Tables = Tables {
    // Anthropic's guide "Vision". Bills agree up to 4.6.
    images: &[
        (ALL.since(4, 7), images(Picture::Grid(grid(28.0, 2576.0, 4784.0)), 3.0, 1.06)),
        (ALL, images(Picture::Grid(grid(28.0, 1568.0, 1568.0)), 3.0, 1.06)),
    ],
    pages: &[
        // Anthropic's guide "PDF support": Converse shows these the pages only with citations on.
        (ALL.before(4, 0).on(&["bedrock"]), claude_pages(12.0)),
        // Bills up to 4.6.
        (ALL, claude_pages(1555.0)),
    ],
    ..GENERIC
};

/// Four bills of Sonnet 4.5 on Bedrock: a PDF with no text beside it in a tool result costs the same
/// few tokens whatever it holds. With text beside it, it is billed in full.
const fn claude_pages(picture: f64) -> Pages {
    Pages {
        per_file: (32.0, 80.0),
        per_page: Some((picture, 1620.0)),
        bills_text: true,
        in_textless_result: Some(7.0),
        ..RENDERED
    }
}

/// Bills: Google's own API stopped cropping with 2.5. Vertex, and the routers that use it, did not.
const GEMINI_2_5_DIRECT: Pattern = ALL.since(2, 1).on(&["gemini", ""]);
const GEMINI_1: Pattern = ALL.before(2, 0);

/// Google's guides "Media resolution" and "Understand and count tokens". Bills agree at the default
/// resolution, and give the rates for sound and video.
pub const GEMINI: Tables = Tables {
    images: &[
        (ALL.since(3, 0), images(Picture::Fill(&GEMINI_3_BUDGETS), 0.0, 1.04)),
        (GEMINI_2_5_DIRECT, gemini_2_images(false)),
        (GEMINI_1, gemini_2_images(false)),
        (ALL, gemini_2_images(true)),
    ],
    pages: &[(ALL, RENDERED)],
    sound: &[
        (ALL.since(3, 0), sound(25.0, 0.04, 0.0)),
        (GEMINI_2_5_DIRECT, sound(32.0, 1.0 / 32.0, 0.0)),
        (GEMINI_1, sound(32.0, 1.0 / 32.0, 0.0)),
        (ALL, Sound { per_second: (25.0, 33.0), step: 1.0, markers: 0.0 }),
    ],
    video: &[
        (ALL.since(3, 0), gemini_video([64.0, 64.0, 264.0])),
        // A tile and a timestamp of five tokens.
        (GEMINI_2_5_DIRECT, gemini_video([71.0, 263.0, 263.0])),
        (GEMINI_1, gemini_video([71.0, 263.0, 263.0])),
        (ALL, gemini_video([66.0, 258.0, 258.0])),
    ],
};

const GEMINI_3_BUDGETS: ByDetail<f64> =
    ByDetail { auto: 1120.0, low: 280.0, medium: 560.0, high: 1120.0, original: 2240.0 };

const fn gemini_2_images(crops: bool) -> Images {
    const fn formula(crops: bool) -> Picture {
        Picture::PanAndScan { crops, tile: 258.0, low_tile: 66.0 }
    }
    Images { otherwise: Some(formula(true)), ..images(formula(crops), 0.0, 1.0) }
}

const fn gemini_video(per_frame: [f64; 3]) -> Video {
    Video { per_frame, most_frames: f64::MAX, margin: 1.1 }
}

/// Google's model cards.
pub const GEMMA: Tables = Tables {
    images: &[
        (ALL.since(4, 0), images(Picture::Fill(&ByDetail { auto: 280.0, ..GEMINI_3_BUDGETS }), 2.0, 1.1)),
        (ALL, images(Picture::Flat(256.0), 2.0, 1.1)),
    ],
    ..GENERIC
};

pub const NOVA: Tables = Tables {
    images: &[
        // Bills.
        (NOVA_2, nova_images(Picture::Grid(Grid { row_ends: true, nearest: true, ..grid(28.0, 8000.0, 2560.0) }))),
        // The table of sizes in Nova's user guide, and one bill.
        (ALL, nova_images(Picture::Shapes { side: 448.0, tile: 260.0 })),
    ],
    pages: &[
        // Bills.
        (NOVA_2, Pages { per_page: Some((2570.0, 2700.0)), ..RENDERED }),
        // Seven tiles, as for a picture of a page's shape.
        (ALL, Pages { per_page: Some((1820.0, 2700.0)), ..RENDERED }),
    ],
    // Nova's user guide.
    video: &[(ALL, Video { per_frame: [288.0; 3], most_frames: 960.0, margin: 1.25 })],
    ..GENERIC
};

/// Nova 1's ids have no number.
const NOVA_2: Pattern = named(&["^nova-#"]).since(2, 0);

/// AWS prices Nova 2's images at a flat 230, though the reported usage grows with the picture.
const fn nova_images(formula: Picture) -> Images {
    Images { otherwise: Some(Picture::Flat(230.0)), ..images(formula, 2.0, 1.45) }
}

pub const MISTRAL: Tables = Tables {
    // The image encoder in mistral-common. Bills agree.
    images: &[(named(&["pixtral"]), mistral_images(16.0, 1024.0)), (ALL, mistral_images(28.0, 1540.0))],
    // Bills.
    pages: &[(ALL.on(&["bedrock"]), EXTRACTED), (ALL, Pages { per_file: (18.0, 60.0), ..EXTRACTED })],
    // Bills. Mistral's own API leaves sound out of the prompt's tokens, though it fills the window.
    sound: &[
        (ALL.on(&["mistral"]), Sound { per_second: (0.0, 12.5), step: 30.0, markers: 1.0 }),
        (ALL, Sound { per_second: (12.5, 12.5), step: 30.0, markers: 1.0 }),
    ],
    ..GENERIC
};

const fn mistral_images(side: f64, edge: f64) -> Images {
    images(Picture::Grid(Grid { row_ends: true, ..grid(side, edge, f64::MAX) }), 0.0, 1.03)
}

/// The image processors in llama-models. Bills agree for Llama 4.
pub const LLAMA: Tables = Tables {
    images: &[
        (ALL.before(4, 0), images(Picture::Canvas { side: 560.0, most: 4, tile: 1280.0 }, 1.0, 1.3)),
        // Bedrock has billed twice what the processor gives.
        (ALL.on(&["bedrock"]), images(LLAMA_4, 2.0, 2.1)),
        (ALL, images(LLAMA_4, 2.0, 1.15)),
    ],
    ..GENERIC
};

const LLAMA_4: Picture = Picture::Canvas { side: 336.0, most: 16, tile: 145.0 };

/// The models' published processor settings, DashScope's documented defaults, and a few bills.
pub const QWEN: Tables = Tables {
    images: &[
        (ALL.before(3, 0).on(&["dashscope"]), nearest_grid(28.0, 4.0, 1280.0)),
        (ALL.before(3, 0), nearest_grid(28.0, 4.0, 16_384.0)),
        (ALL.on(&["dashscope"]), nearest_grid(32.0, 64.0, 2560.0)),
        (ALL, nearest_grid(32.0, 64.0, 16_384.0)),
    ],
    ..GENERIC
};

/// The models' published processor settings, and a few bills.
pub const GLM: Tables = Tables { images: &[(ALL, nearest_grid(28.0, 0.0, 6144.0))], ..GENERIC };

/// xAI's documentation of tiles, and bills of small images.
pub const GROK: Tables = Tables {
    images: &[
        (ALL.before(4, 2), images(Picture::Canvas { side: 448.0, most: 6, tile: 256.0 }, 2.0, 1.5)),
        (ALL, images(Picture::Grid(grid(32.0, 8192.0, 2560.0)), 2.0, 1.5)),
    ],
    ..GENERIC
};

const fn images(formula: Picture, markers: f64, margin: f64) -> Images {
    Images { formula, otherwise: None, markers, margin }
}

const fn grid(side: f64, edge: f64, most: f64) -> Grid {
    Grid { side, edge, least: 0.0, most, row_ends: false, nearest: false }
}

const fn nearest_grid(side: f64, least: f64, most: f64) -> Images {
    images(Picture::Grid(Grid { least, nearest: true, ..grid(side, 65_535.0, most) }), 2.0, 1.15)
}

const fn sound(per_second: f64, step: f64, markers: f64) -> Sound {
    Sound { per_second: (per_second, per_second * 1.05), step, markers }
}

const fn always<T: Copy>(value: T) -> ByDetail<T> {
    ByDetail { auto: value, low: value, medium: value, high: value, original: value }
}

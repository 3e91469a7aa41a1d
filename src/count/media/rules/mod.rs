//! The formulas and rates by which a model bills media.

mod models;

use super::picture::Picture;
use crate::count::text::fast::Table;

/// How one model on one host bills media.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub(super) image: Images,
    pub(super) pages: Pages,
    pub(super) sound: Sound,
    pub(super) video: Video,
    /// Counts the text of documents.
    pub(super) table: Table,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Images {
    pub formula: Picture,
    /// Another formula that the model may be billed by, for `upper`.
    pub otherwise: Option<Picture>,
    /// The markers around a picture.
    pub markers: f64,
    /// `upper` over `tokens`.
    pub margin: f64,
}

/// Pairs are `tokens` and `upper`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pages {
    pub per_file: (f64, f64),
    /// `None` when a page is billed by the formula for images.
    pub per_page: Option<(f64, f64)>,
    /// More, for a page that is only a picture.
    pub per_scan: (f64, f64),
    pub bills_text: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sound {
    /// `tokens` and `upper`.
    pub per_second: (f64, f64),
    /// The length is rounded up to a multiple of this many seconds.
    pub step: f64,
    pub markers: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Video {
    /// At low, default and high resolution.
    pub per_frame: [f64; 3],
    pub most_frames: f64,
    /// `upper` over `tokens`.
    pub margin: f64,
}

impl Rules {
    /// The rules for a request's later files. Gemini 2 crops a picture only when it is alone.
    pub fn after_first(mut self) -> Self {
        if let Picture::PanAndScan { crops } = &mut self.image.formula {
            *crops = false;
        }
        self
    }
}

const fn images(formula: Picture, markers: f64, margin: f64) -> Images {
    Images {
        formula,
        otherwise: None,
        markers,
        margin,
    }
}

const fn grid(side: f64, edge: f64, most: f64) -> Picture {
    Picture::Grid {
        side,
        edge,
        least: 0.0,
        most,
        row_ends: false,
        nearest: false,
    }
}

const fn sound(per_second: f64, step: f64, markers: f64) -> Sound {
    Sound {
        per_second: (per_second, per_second * 1.05),
        step,
        markers,
    }
}

/// A PDF that the host turns into text, reading scans too.
const EXTRACTED: Pages = Pages {
    per_file: (40.0, 80.0),
    per_page: Some((2.0, 20.0)),
    per_scan: (500.0, 1500.0),
    bills_text: true,
};

/// A PDF whose pages are pictures and nothing else.
const RENDERED: Pages = Pages {
    per_file: (0.0, 0.0),
    per_page: None,
    per_scan: (0.0, 0.0),
    bills_text: false,
};

const GENERIC: Rules = Rules {
    image: Images {
        otherwise: Some(Picture::Flat(1400.0)),
        ..images(grid(28.0, 4096.0, 2560.0), 2.0, 2.0)
    },
    pages: Pages {
        per_page: Some((2.0, 2600.0)),
        ..EXTRACTED
    },
    sound: Sound {
        per_second: (25.0, 50.0),
        step: 1.0,
        markers: 2.0,
    },
    video: Video {
        per_frame: [300.0; 3],
        most_frames: f64::MAX,
        margin: 2.5,
    },
    table: Table::Generic,
};

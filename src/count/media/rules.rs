//! The kinds of rule by which a model bills media. The figures are in `data/media.rs`.

use super::picture::Picture;
use super::{Layers, Options, rates};
use crate::models::pattern::{Identity, Pattern};

/// How one model on one host bills media.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub(super) image: Images,
    pub(super) pages: Pages,
    pub(super) sound: Sound,
    pub(super) video: Video,
}

/// A family's rules. In each list the first row that matches a model holds, and a model that
/// matches none is billed as one of no known family is.
pub struct Tables {
    pub(super) images: &'static [(Pattern, Images)],
    pub(super) pages: &'static [(Pattern, Pages)],
    pub(super) sound: &'static [(Pattern, Sound)],
    pub(super) video: &'static [(Pattern, Video)],
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Images {
    pub formula: Picture,
    /// Another formula that the model may be billed by, for `upper`.
    pub otherwise: Option<Picture>,
    /// The tokens that mark a picture's start and end.
    pub markers: f64,
    /// `upper` over `tokens`.
    pub margin: f64,
}

/// What a PDF costs. Pairs are `tokens` and `upper`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pages {
    pub per_file: (f64, f64),
    /// `None` when a page is billed by the formula for images.
    pub per_page: Option<(f64, f64)>,
    /// Added for a page that is only a picture.
    pub per_scan: (f64, f64),
    pub bills_text: bool,
    /// What is billed in place of the file, in a Converse tool result that has no text.
    pub in_textless_result: Option<f64>,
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

impl Tables {
    pub fn rules_for(&self, model: Identity) -> Rules {
        let pages = model.look_up(self.pages);
        let pages = pages.or_else(|| model.look_up(rates::PAGES_BY_HOST));
        Rules {
            image: model.look_up(self.images).unwrap_or(rates::DEFAULT.image),
            pages: pages.unwrap_or(rates::DEFAULT.pages),
            sound: model.look_up(self.sound).unwrap_or(rates::DEFAULT.sound),
            video: model.look_up(self.video).unwrap_or(rates::DEFAULT.video),
        }
    }
}

impl Rules {
    /// The rules for one file, where the request overrules the model's.
    pub(super) fn with(mut self, options: &Options) -> Self {
        if let Some(tokens) = options.tokens_each.map(f64::from) {
            self.image = Images {
                formula: Picture::Flat(tokens),
                otherwise: None,
                ..self.image
            };
            self.video.per_frame = [tokens; 3];
        }
        match options.layers {
            Layers::Usual => {}
            Layers::Text => self.pages = rates::EXTRACTED,
            Layers::TextAndPicture => self.pages.bills_text = true,
        }
        self
    }

    /// The rules for a request's later files. Gemini 2 crops a picture only when it is alone.
    pub fn after_first(mut self) -> Self {
        if let Picture::PanAndScan { crops, .. } = &mut self.image.formula {
            *crops = false;
        }
        self
    }
}

//! The formulas by which providers turn a picture into tokens.

use super::{Detail, Size};

#[derive(Clone, Copy, Debug)]
pub enum Picture {
    Flat(f64),
    /// OpenAI: 512-pixel tiles over a picture shrunk to a short side of 768.
    Tiles {
        base: f64,
        tile: f64,
    },
    /// OpenAI: 32-pixel patches times a factor, under limits that depend on `detail`.
    Patches {
        factor: f64,
        limits: PatchLimits,
    },
    /// A token for each square of `side` pixels, in a picture shrunk to a longest edge and a most
    /// tokens. Some models end each row with a token, and some round to the nearest square and
    /// enlarge a picture of fewer than `least`.
    Grid {
        side: f64,
        edge: f64,
        least: f64,
        most: f64,
        row_ends: bool,
        nearest: bool,
    },
    /// Up to `most` tiles of `side` pixels, and an overview when there are several.
    Canvas {
        side: f64,
        most: u32,
        tile: f64,
    },
    /// Nova 1: 448-pixel tiles in the nearest of a few shapes, and an overview.
    Shapes,
    /// Gemini 1 and 2: an overview, and with `crops` also squares cut from a large picture.
    PanAndScan {
        crops: bool,
    },
    /// Gemini 3: the picture is scaled, up or down, to fill a grid of at most so many tokens.
    Fill(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchLimits {
    /// 1,536 patches, whatever the detail.
    Fixed,
    /// GPT-5.4: `auto` is `high`.
    High,
    /// GPT-5.5: `auto` is `original`.
    Original,
    /// From GPT-5.6: `original` does not shrink the picture.
    Unshrunk,
}

/// Gemini 1 and 2 bill this for a tile, a page or a frame.
pub const GEMINI_TILE: f64 = 258.0;
pub const GEMINI_LOW_TILE: f64 = 66.0;

impl Picture {
    pub fn tokens(self, size: Size, detail: Detail) -> f64 {
        match self {
            Self::Flat(tokens) => tokens,
            Self::Tiles { base, .. } if detail == Detail::Low => base,
            Self::Tiles { base, tile } => {
                let size = size.within(2048.0);
                base + tile * size.scaled(768.0 / size.short()).squares(512.0)
            }
            Self::Patches { factor, limits } => {
                // The small term keeps 300 x 1.2 from rounding up to 361.
                (patches(size, limits, detail) * factor - 1e-6).ceil()
            }
            Self::Grid {
                side,
                edge,
                least,
                most,
                row_ends,
                nearest,
            } => {
                let mut size = size.within(edge);
                if nearest {
                    let round = |length: f64| (length / side).round().max(1.0) * side;
                    let rounded = Size::new(round(size.width), round(size.height));
                    size = if rounded.squares(side) < least {
                        size.grown_to(least, side)
                    } else {
                        rounded
                    };
                }
                let size = size.shrunk_to(most, side);
                size.squares(side)
                    + if row_ends {
                        (size.height / side).ceil()
                    } else {
                        0.0
                    }
            }
            Self::Canvas { side, most, tile } => with_overview(canvas(size, side, most)) * tile,
            Self::Shapes => with_overview(shape(size)) * 260.0,
            Self::PanAndScan { crops } => match detail {
                Detail::Low => GEMINI_LOW_TILE,
                Detail::Medium => GEMINI_TILE,
                Detail::Auto if !crops => GEMINI_TILE,
                _ => with_overview(crops_of(size)) * GEMINI_TILE,
            },
            Self::Fill(usual) => {
                let most = match detail {
                    Detail::Auto => usual,
                    Detail::Low => 280.0,
                    Detail::Medium => 560.0,
                    Detail::High => 1120.0,
                    Detail::Original => 2240.0,
                };
                let along = |ratio: f64| (most * ratio).sqrt().floor().clamp(1.0, most);
                along(size.width / size.height) * along(size.height / size.width)
            }
        }
    }
}

fn with_overview(tiles: f64) -> f64 {
    if tiles > 1.0 { tiles + 1.0 } else { 1.0 }
}

fn patches(size: Size, limits: PatchLimits, detail: Detail) -> f64 {
    use PatchLimits::{Fixed, High, Original, Unshrunk};
    let (edge, most) = match (limits, detail) {
        (Fixed, _) => (2048.0, 1536.0),
        (Original | Unshrunk, Detail::Low) => (512.0, 256.0),
        (Unshrunk, Detail::Auto | Detail::Original) => (65_535.0, 30_000.0),
        (Original, Detail::Auto) | (High | Original, Detail::Original) => (6000.0, 10_000.0),
        _ => (2048.0, 2500.0),
    };
    let size = size.within(edge);
    if size.squares(32.0) <= most {
        return size.squares(32.0);
    }
    // Shrink to the area allowed, then further until one side is a whole number of patches.
    let scale = (most / (size.width * size.height)).sqrt();
    let whole = |length: f64| (length * scale).floor().max(1.0) * 32.0 / length;
    size.scaled(whole(size.width).min(whole(size.height)))
        .squares(32.0)
        .min(most)
}

/// The fewest tiles that hold the picture, else the arrangement that shrinks it least.
fn canvas(size: Size, side: f64, most: u32) -> f64 {
    let scale = |across: u32| {
        let down = most / across;
        (f64::from(across) / size.width).min(f64::from(down) / size.height) * side
    };
    size.scaled((1..=most).map(scale).fold(0.0, f64::max))
        .squares(side)
}

fn shape(size: Size) -> f64 {
    let ratio = size.long() / size.short();
    let (long, short) = match ratio {
        ..1.25 => (1.0, 1.0),
        ..1.75 => (3.0, 2.0),
        _ => (ratio.round().min(9.0), 1.0),
    };
    let least = if long > 1.0 { 1.0 } else { 2.0 };
    let most = (9.0 / (long * short)).sqrt().floor();
    let times = (size.short() / 448.0 / short).round().clamp(least, most);
    long * short * times * times
}

fn crops_of(size: Size) -> f64 {
    let size = size.within(3072.0);
    match size.long() {
        ..=384.0 => 1.0,
        _ => size.squares((size.short() / 1.5).floor().clamp(256.0, 768.0)),
    }
}

impl Size {
    fn long(self) -> f64 {
        self.width.max(self.height)
    }

    fn short(self) -> f64 {
        self.width.min(self.height)
    }

    /// Made smaller by `scale`, in whole pixels, and never larger.
    fn scaled(self, scale: f64) -> Self {
        let side = |length: f64| (length * scale.min(1.0)).round().max(1.0);
        Self::new(side(self.width), side(self.height))
    }

    fn within(self, edge: f64) -> Self {
        self.scaled(edge / self.long())
    }

    /// How many squares of `side` pixels cover it.
    fn squares(self, side: f64) -> f64 {
        (self.width / side).ceil() * (self.height / side).ceil()
    }

    /// This shape with the area of `least` squares, each side rounded up to whole squares.
    fn grown_to(self, least: f64, side: f64) -> Self {
        let along = |ratio: f64| (least * ratio).sqrt().ceil() * side;
        Self::new(
            along(self.width / self.height),
            along(self.height / self.width),
        )
    }

    /// The largest size of this shape that `most` squares cover.
    fn shrunk_to(self, most: f64, side: f64) -> Self {
        if self.squares(side) <= most {
            return self;
        }
        let (mut fits, mut over) = (1.0, self.long());
        while over - fits > 1.0 {
            let edge = f64::midpoint(fits, over).floor();
            *if self.within(edge).squares(side) <= most {
                &mut fits
            } else {
                &mut over
            } = edge;
        }
        self.within(fits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_shape_costs_nothing_or_passes_its_formulas_limit() {
        let grid = |nearest| Picture::Grid {
            side: 28.0,
            edge: 1568.0,
            least: 64.0,
            most: 1568.0,
            row_ends: false,
            nearest,
        };
        let patches = |limits| Picture::Patches {
            factor: 1.0,
            limits,
        };
        let limits = [
            (
                Picture::Tiles {
                    base: 85.0,
                    tile: 170.0,
                },
                1445.0,
            ),
            (patches(PatchLimits::Fixed), 1536.0),
            (patches(PatchLimits::Unshrunk), 30_000.0),
            (grid(false), 1568.0),
            (grid(true), 1568.0),
            (
                Picture::Canvas {
                    side: 336.0,
                    most: 16,
                    tile: 1.0,
                },
                17.0,
            ),
            (Picture::Shapes, 2600.0),
            (Picture::PanAndScan { crops: true }, 25.0 * GEMINI_TILE),
            (Picture::Fill(1120.0), 1120.0),
        ];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let [width, height] = [(); 2].map(|()| (random.f64() * 32.0).exp2().floor());
            for (formula, most) in limits {
                let tokens = formula.tokens(Size::new(width, height), Detail::Auto);
                assert!(
                    (1.0..=most).contains(&tokens),
                    "{formula:?} {width}x{height}: {tokens}"
                );
            }
        }
    }
}

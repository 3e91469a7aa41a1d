//! Least squares by seeded stochastic descent (AdaGrad), for all families at once.

use crate::examples::{Doc, Examples};
use crate::features::grams;
use crate::format::{
    DIGIT_GROUP, GRAMS, LEVELS, MISSES, RUNS, SINGLES, START, Section, UNIT, WEIGHTS, WIDE_GRAMS,
};
use std::array;

const SECTIONS: [Section; 7] = [GRAMS, WIDE_GRAMS, SINGLES, RUNS, MISSES, DIGIT_GROUP, START];
const PASSES: usize = 3;
const RATE: f32 = 0.2;
/// How much a row is pulled by the mean error of its document, beside its own. Errors that a
/// whole language or format shares do not average out, so they matter more than a word's.
const DOC_PULL: f32 = 3.0;

/// One number for each family, padded to whole vectors.
type Lanes = [f32; 12];

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Weight {
    tokens: Lanes,
    /// The sum of squared errors so far. Infinity holds the weight still.
    inertia: f32,
    least: f32,
    most: f32,
}

pub struct Model(Vec<Weight>);

fn tokens(section: Section, stored: f32) -> f32 {
    (stored - section.zero as f32) * section.step as f32 / UNIT as f32
}

fn stored(section: Section, tokens: f32) -> f32 {
    (tokens * UNIT as f32 / section.step as f32).round() + section.zero as f32
}

impl Model {
    fn new(examples: &Examples) -> Self {
        let section = |section: Section| {
            let weight = Weight {
                tokens: [if section.start == GRAMS.start {
                    0.3
                } else {
                    0.0
                }; _],
                inertia: 4.0,
                least: tokens(section, 0.0),
                most: tokens(section, f32::from(LEVELS - 1)),
            };
            vec![weight; section.len]
        };
        let mut weights = SECTIONS.map(section).concat();
        assert_eq!(weights.len(), WEIGHTS);
        // A character that no text holds keeps what it costs alone.
        for (place, labels) in examples.lone_characters() {
            for (tokens, label) in weights[SINGLES.start + place].tokens.iter_mut().zip(labels) {
                *tokens = tokens.max(*label);
            }
            weights[RUNS.start + place] = weights[SINGLES.start + place];
        }
        // So the bytes inside a run of wide characters must add nothing.
        let mut slots = Vec::new();
        grams("😀".as_bytes(), |gram| {
            slots.push(usize::from(gram.key.slot))
        });
        let inside = &mut weights[GRAMS.start + slots[2]];
        (inside.tokens, inside.inertia) = ([0.0; _], f32::INFINITY);
        Self(weights)
    }

    fn error(&self, (indices, labels): (&[u32], &[f32])) -> Lanes {
        let mut sum: Lanes = array::from_fn(|lane| -labels.get(lane).unwrap_or(&labels[0]));
        for &index in indices {
            sum = array::from_fn(|lane| sum[lane] + self.0[index as usize].tokens[lane]);
        }
        sum
    }

    fn learn(&mut self, examples: &Examples, doc: &Doc, rate: f32) {
        let share = DOC_PULL / (doc.rows.len() + 10) as f32;
        let pull = doc.rows.clone().fold([0.0; _], |pull: Lanes, row| {
            let error = self.error(examples.row(row));
            array::from_fn(|lane| pull[lane] + share * error[lane])
        });
        for row in doc.rows.clone().map(|row| examples.row(row)) {
            let own = self.error(row);
            let error: Lanes = array::from_fn(|lane| own[lane] + pull[lane]);
            let square = error.iter().map(|e| e * e).sum::<f32>() / error.len() as f32;
            for &index in row.0 {
                let weight = &mut self.0[index as usize];
                weight.inertia += square;
                let step = rate / weight.inertia.sqrt();
                weight.tokens = array::from_fn(|lane| {
                    let moved = weight.tokens[lane] - step * error[lane];
                    moved.max(weight.least).min(weight.most)
                });
            }
        }
    }

    /// Rounds the coarsest weights for good, so that the last pass can make up for it.
    fn settle(&mut self, section: Section) {
        for weight in &mut self.0[section.start..][..section.len] {
            weight.tokens = weight.tokens.map(|w| tokens(section, stored(section, w)));
            weight.inertia = f32::INFINITY;
        }
    }

    pub fn stored(&self, family: usize) -> Vec<u8> {
        let section = |section: Section| {
            let weights = self.0[section.start..][..section.len].iter();
            weights.map(move |weight| stored(section, weight.tokens[family]) as u8)
        };
        SECTIONS.into_iter().flat_map(section).collect()
    }
}

pub fn fit(examples: &Examples) -> Model {
    let mut model = Model::new(examples);
    let docs = examples.input.docs.iter();
    let mut order: Vec<&Doc> = docs.flat_map(|doc| vec![doc; doc.visits]).collect();
    let mut random = fastrand::Rng::with_seed(0);
    for pass in 0..PASSES {
        if pass == PASSES - 1 {
            model.settle(SINGLES);
            model.settle(RUNS);
            model.settle(DIGIT_GROUP);
        }
        random.shuffle(&mut order);
        for (i, doc) in order.iter().enumerate() {
            let left = 1.0 - (pass as f32 + i as f32 / order.len() as f32) / PASSES as f32;
            model.learn(examples, doc, RATE * (1.5 * left).min(1.0));
        }
    }
    model
}

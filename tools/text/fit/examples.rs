//! Turns labelled text into rows of weight indices.

use crate::features::{Key, grams, single, wide_chars};
use crate::format::{DIGIT_GROUP, GRAMS, MISSES, RUNS, SINGLES, SLOTS, START, WIDE_GRAMS};
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::{fs, io};

/// A pair of wide characters says more than a triple, so it wins a slot more easily.
const WIDE_PRIORITY: [f32; 2] = [1.0, 0.6];

pub struct Doc {
    pub rows: Range<usize>,
    /// How much its n-grams count towards owning a slot.
    priority: f32,
    /// How many times it is seen in each pass.
    pub visits: usize,
}

pub struct Input {
    text: Vec<u8>,
    /// Where each row starts in `text`, and where the last one ends.
    cuts: Vec<usize>,
    /// For each row, its tokens in each family.
    labels: Vec<f32>,
    families: usize,
    pub docs: Vec<Doc>,
}

pub struct Examples<'a> {
    pub input: &'a Input,
    indices: Vec<u32>,
    ends: Vec<u32>,
}

impl Examples<'_> {
    pub fn row(&self, row: usize) -> (&[u32], &[f32]) {
        let Input {
            labels, families, ..
        } = self.input;
        let indices = self.ends[row] as usize..self.ends[row + 1] as usize;
        (
            &self.indices[indices],
            &labels[row * families..][..*families],
        )
    }

    /// The place and the tokens of each wide character that is a document by itself.
    pub fn lone_characters(&self) -> impl Iterator<Item = (usize, &[f32])> {
        self.input.docs.iter().filter_map(|doc| {
            let mut chars = str::from_utf8(self.input.text_of(doc)).ok()?.chars();
            let lone = chars
                .next()
                .filter(|c| !c.is_ascii() && chars.next().is_none())?;
            let place = usize::from(single(lone.into()));
            Some((place, self.row(doc.rows.start).1))
        })
    }
}

fn numbers<T>(path: &Path, parse: fn([u8; 4]) -> T) -> io::Result<Vec<T>> {
    Ok(fs::read(path)?
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(parse)
        .collect())
}

impl Input {
    pub fn read(folder: &Path, families: usize) -> io::Result<Self> {
        let offsets = |name| numbers(&folder.join(name), |n| u32::from_le_bytes(n) as usize);
        let floats = |name| numbers(&folder.join(name), f32::from_le_bytes);
        let (first_rows, priorities) = (offsets("first_rows")?, floats("priorities")?);
        let doc = |(i, visits)| Doc {
            rows: first_rows[i]..first_rows[i + 1],
            priority: priorities[i],
            visits,
        };
        Ok(Self {
            text: fs::read(folder.join("text"))?,
            cuts: offsets("cuts")?,
            labels: floats("labels")?,
            families,
            docs: offsets("visits")?
                .into_iter()
                .enumerate()
                .map(doc)
                .collect(),
        })
    }

    fn text_of(&self, doc: &Doc) -> &[u8] {
        &self.text[self.cuts[doc.rows.start]..self.cuts[doc.rows.end]]
    }

    pub fn has_priorities(&self) -> bool {
        self.docs.iter().any(|doc| doc.priority > 0.0)
    }

    /// Gives each slot to the most frequent of the n-grams that hash to it.
    pub fn choose_keys(&self) -> Vec<u16> {
        let mut counts = HashMap::<u64, f32>::new();
        for doc in self.docs.iter().filter(|doc| doc.priority > 0.0) {
            let mut note = |start: usize, key: Key, share: f32| {
                let id = ((start + usize::from(key.slot)) as u64) << 16 | u64::from(key.check);
                *counts.entry(id).or_default() += doc.priority * share;
            };
            grams(self.text_of(doc), |gram| note(GRAMS.start, gram.key, 1.0));
            wide_chars(self.text_of(doc), |wide| {
                for (key, share) in wide.keys.into_iter().flatten().zip(WIDE_PRIORITY) {
                    note(WIDE_GRAMS.start, key, share);
                }
            });
        }
        let mut best = vec![(0.0, 0); 2 * SLOTS];
        for (id, count) in counts {
            let (owner, rival) = (&mut best[(id >> 16) as usize], (count, id as u16));
            if rival > *owner {
                *owner = rival;
            }
        }
        best.into_iter().map(|(_, check)| check).collect()
    }

    /// A check that is near the owner's but not equal to it reads a shifted weight at run time.
    /// That happens to one in 512 of the grams with no slot, and the fit counts those as misses.
    pub fn examples(&self, checks: &[u16]) -> Examples<'_> {
        let owned = |start: usize, key: Key| {
            Some(start + usize::from(key.slot)).filter(|&index| checks[index] == key.check)
        };
        let (mut indices, mut ends) = (Vec::new(), vec![0]);
        for doc in &self.docs {
            let mut found = vec![(0, START.start)];
            let (mut offset, mut missed) = (0, false);
            grams(self.text_of(doc), |gram| {
                let index = owned(GRAMS.start, gram.key);
                let miss = MISSES.start + 16 * usize::from(missed) + usize::from(gram.classes);
                found.push((offset, index.unwrap_or(miss)));
                found.extend(
                    gram.starts_digit_group
                        .then_some((offset, DIGIT_GROUP.start)),
                );
                (offset, missed) = (offset + 1, index.is_none());
            });
            wide_chars(self.text_of(doc), |wide| {
                let section = if wide.keys.is_some() { SINGLES } else { RUNS };
                found.push((wide.offset, section.start + usize::from(wide.single)));
                let joined = wide
                    .keys
                    .into_iter()
                    .flatten()
                    .filter_map(|key| owned(WIDE_GRAMS.start, key));
                found.extend(joined.map(|index| (wide.offset, index)));
            });
            found.sort_by_key(|&(offset, _)| offset);
            let mut found = found.into_iter().peekable();
            for row in doc.rows.clone() {
                let end = self.cuts[row + 1] - self.cuts[doc.rows.start];
                while let Some((_, index)) = found.next_if(|&(offset, _)| offset < end) {
                    indices.push(index as u32);
                }
                ends.push(indices.len() as u32);
            }
        }
        Examples {
            input: self,
            indices,
            ends,
        }
    }
}

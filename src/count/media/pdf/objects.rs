//! Finds a PDF's objects by number.
//!
//! The file is read from the front, passing over the bodies of streams, and a later object replaces
//! an earlier one. That follows incremental updates, and needs no cross-reference table, which is
//! the part that careless writers get wrong.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use super::cipher::Cipher;
use super::syntax::{Lexer, Object, is_space};
use crate::count::media::payload::Payload;
use crate::count::media::work_limit::WorkLimit;

/// The work of noting where one object is.
const ENTRY: usize = 64;

#[derive(Clone, Copy)]
pub struct ObjectId {
    pub number: u32,
    pub generation: u32,
}

/// Where the body of a stream lies in the file.
#[derive(Clone)]
struct Stream {
    id: ObjectId,
    bytes: Range<usize>,
}

enum Location {
    File {
        at: usize,
        stream: Option<Stream>,
    },
    /// In an object stream.
    Packed {
        pack: usize,
        at: usize,
    },
}

pub struct Objects<'a> {
    file: &'a Payload<'a>,
    pub work_limit: WorkLimit,
    /// `None` when the file needs a password, so that no stream can be read.
    cipher: Option<Cipher>,
    locations: HashMap<u32, Location>,
    /// The contents of object streams.
    packs: Vec<Vec<u8>>,
    /// The last trailer that names a catalogue.
    pub trailer: Object,
}

impl<'a> Objects<'a> {
    /// `None` when the file is too much work to read to its end.
    pub fn read(file: &'a Payload<'a>) -> Option<Self> {
        // Only the trailer tells that a file is encrypted, so such a file is read twice.
        let plain = Self::read_with(file, Some(Cipher::Identity))?;
        let settings = plain.trailer.get(b"Encrypt");
        if *settings == Object::Null {
            return Some(plain);
        }
        let ids = plain.resolve(plain.trailer.get(b"ID"));
        let file_id = ids.items().first().and_then(Object::text);
        let cipher = Cipher::open(&plain.resolve(settings), file_id.unwrap_or_default());
        Self::read_with(file, cipher)
    }

    fn read_with(file: &'a Payload<'a>, cipher: Option<Cipher>) -> Option<Self> {
        let mut objects = Self {
            file,
            work_limit: WorkLimit::for_file(file.len()),
            cipher,
            locations: HashMap::new(),
            packs: Vec::new(),
            trailer: Object::Null,
        };
        let mut at = 0;
        while let Some(next) = objects.scan(at) {
            at = next;
        }
        (!objects.work_limit.is_spent()).then_some(objects)
    }

    pub fn needs_password(&self) -> bool {
        self.cipher.is_none()
    }

    /// The dictionary of every stream. These are never encrypted.
    pub fn stream_dictionaries(&self) -> impl Iterator<Item = Object> {
        let numbers = self
            .locations
            .keys()
            .map(|&number| Object::Reference(number));
        numbers
            .filter(|reference| self.stream_at(reference).is_some())
            .map(|reference| self.resolve(&reference).into_owned())
    }

    /// Notes what lies from `at` to the end of the next stream, and returns that end.
    fn scan(&mut self, at: usize) -> Option<usize> {
        let mut lexer = Lexer::new(self.file, at, &self.work_limit);
        let (mut recent, mut open) = (0u64, None);
        // The latest two whole numbers, which before `obj` are its number and generation.
        let mut numbers = [0u32; 2];
        loop {
            let byte = lexer.byte()?;
            if byte.is_ascii_digit() {
                if !(recent as u8).is_ascii_digit() {
                    numbers = [numbers[1], 0];
                }
                numbers[1] = numbers[1]
                    .saturating_mul(10)
                    .saturating_add((byte - b'0').into());
            }
            recent = recent << 8 | u64::from(byte);
            match recent.to_be_bytes() {
                [.., b'e', b'n', b'd', b'o', b'b', b'j'] => open = None,
                [.., b'0'..=b'9', b' ' | b'\n' | b'\r', b'o', b'b', b'j']
                | [.., b'0'..=b'9', b'o', b'b', b'j']
                    if open.is_none() || numbers[1] == 0 =>
                {
                    self.work_limit.spend(ENTRY)?;
                    self.locations.insert(
                        numbers[0],
                        Location::File {
                            at: lexer.at,
                            stream: None,
                        },
                    );
                    let [number, generation] = numbers;
                    open = Some((ObjectId { number, generation }, lexer.at));
                }
                [_, b't', b'r', b'a', b'i', b'l', b'e', b'r'] if open.is_none() => {
                    let trailer = lexer.object().filter(|it| *it.get(b"Root") != Object::Null);
                    self.trailer = trailer.unwrap_or(std::mem::take(&mut self.trailer));
                }
                [_, b'>' | 0..=b' ', b's', b't', b'r', b'e', b'a', b'm'] => {
                    if let Some((id, at)) = open {
                        let after = lexer.at;
                        return Some(self.note_stream(id, at).unwrap_or(0).max(after));
                    }
                }
                _ => {}
            }
        }
    }

    /// Returns the end of the stream, if the object at `at` is one.
    fn note_stream(&mut self, id: ObjectId, at: usize) -> Option<usize> {
        let mut lexer = Lexer::new(self.file, at, &self.work_limit);
        let dictionary = lexer.object()?;
        lexer
            .object()
            .filter(|word| word.word() == Some(b"stream"))?;
        lexer.take(|byte| byte == b'\r');
        lexer.take(|byte| byte == b'\n');
        let start = lexer.at;
        let stated = dictionary
            .get(b"Length")
            .number()
            .map(|len| self.file.after(start, len as u64));
        let closes = |end: &usize| {
            let next = self.file.slice(*end, 16);
            next.is_some_and(|next| next.trim_ascii_start().starts_with(b"endstream"))
        };
        let end = stated
            .filter(closes)
            .or_else(|| self.file.find(start, b"endstream"));
        let end = end.unwrap_or(self.file.len());
        let stream = Stream {
            id,
            bytes: start..end,
        };
        self.locations.insert(
            id.number,
            Location::File {
                at,
                stream: Some(stream.clone()),
            },
        );
        if dictionary.get(b"Type").is(b"ObjStm") {
            self.unpack(&dictionary, &stream);
        } else if dictionary.get(b"Type").is(b"XRef") && *dictionary.get(b"Root") != Object::Null {
            self.trailer = dictionary;
        }
        Some(end)
    }

    fn unpack(&mut self, dictionary: &Object, stream: &Stream) -> Option<()> {
        let first = dictionary.get(b"First").number()?;
        let count = dictionary.get(b"N").number()? as usize;
        let pack = self.packs.len();
        self.packs.push(self.decode(dictionary, stream)?);
        let contents = Payload::Bytes(&self.packs[pack]);
        let mut lexer = Lexer::new(&contents, 0, &self.work_limit);
        for _ in 0..count {
            self.work_limit.spend(ENTRY)?;
            let number = lexer.object()?.number()? as u32;
            let at = contents.after(0, (first + lexer.object()?.number()?) as u64);
            self.locations.insert(number, Location::Packed { pack, at });
        }
        Some(())
    }

    /// What `object` refers to, or itself. A missing object is `Null`.
    pub fn resolve<'o>(&self, object: &'o Object) -> Cow<'o, Object> {
        let Object::Reference(number) = object else {
            return Cow::Borrowed(object);
        };
        let found = self
            .locations
            .get(number)
            .and_then(|location| match *location {
                Location::File { at, .. } => Lexer::new(self.file, at, &self.work_limit).object(),
                Location::Packed { pack, at } => {
                    Lexer::new(&Payload::Bytes(&self.packs[pack]), at, &self.work_limit).object()
                }
            });
        Cow::Owned(found.unwrap_or_default())
    }

    fn stream_at(&self, reference: &Object) -> Option<&Stream> {
        let Object::Reference(number) = reference else {
            return None;
        };
        match self.locations.get(number)? {
            Location::File { stream, .. } => stream.as_ref(),
            Location::Packed { .. } => None,
        }
    }

    /// The bytes that the stream which `reference` names takes in the file.
    pub fn stored_len(&self, reference: &Object) -> Option<usize> {
        Some(self.stream_at(reference)?.bytes.len())
    }

    /// The decoded body of the stream that `reference` names.
    pub fn stream(&self, reference: &Object) -> Option<Vec<u8>> {
        let stream = self.stream_at(reference)?;
        self.decode(&self.resolve(reference), stream)
    }

    fn decode(&self, dictionary: &Object, stream: &Stream) -> Option<Vec<u8>> {
        let cipher = self.cipher.as_ref()?;
        self.work_limit.spend(stream.bytes.len())?;
        let stored = self.file.slice(stream.bytes.start, stream.bytes.len())?;
        let mut bytes = cipher.decrypt(stream.id, stored.into_owned())?;
        for filter in self.resolve(dictionary.get(b"Filter")).items() {
            bytes = if filter.is(b"FlateDecode") {
                // The first two bytes are zlib's header.
                self.work_limit
                    .inflate(bytes.get(2..)?)
                    .filter(|(_, share)| *share == 1.0)?
                    .0
            } else if filter.is(b"ASCII85Decode") {
                self.work_limit.spend(4 * bytes.len() + ENTRY)?;
                ascii85(&bytes)
            } else {
                return None;
            };
        }
        Some(bytes)
    }
}

fn ascii85(text: &[u8]) -> Vec<u8> {
    let mut digits = Vec::new();
    for &byte in text.iter().take_while(|byte| **byte != b'~') {
        match byte {
            b'z' => digits.extend([0; 5]),
            _ if is_space(byte) => {}
            _ => digits.push(byte.wrapping_sub(b'!')),
        }
    }
    let group = |digits: &[u8]| {
        let padded = digits.iter().chain(&[84; 4]).take(5);
        let value = padded.fold(0, |n, digit| n * 85 + u64::from(*digit)) as u32;
        value.to_be_bytes().into_iter().take(digits.len() - 1)
    };
    digits.chunks(5).flat_map(group).collect()
}

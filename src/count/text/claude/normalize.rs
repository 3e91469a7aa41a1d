//! Text as Claude's tokenizer reads it: in NFC, without control or private-use characters, and
//! with one kind of space.

use unicode_normalization::UnicodeNormalization;

use super::class::Class;

// Thai's vowel `ำ` may be typed in two parts, which NFC leaves apart and Claude joins.
const NIKHAHIT: char = '\u{E4D}';
const SARA_AA: char = '\u{E32}';
const SARA_AM: char = '\u{E33}';

/// Appends `text`, normalised, as UTF-8.
pub fn append(mut text: &str, straighten_quotes: bool, out: &mut Vec<u8>) {
    loop {
        let stable = stable_len(text.as_bytes());
        if stable == text.len() {
            return out.extend_from_slice(text.as_bytes());
        }
        // The character before may combine with what follows it.
        let start = text.floor_char_boundary(stable.saturating_sub(1));
        let end = text[stable..]
            .find(|c| !Class::of(c).is_unstable() && c != SARA_AA)
            .map_or(text.len(), |len| stable + len);
        out.extend_from_slice(&text.as_bytes()[..start]);
        rewrite(&text[start..end], straighten_quotes, out);
        text = &text[end..];
    }
}

/// How many bytes at the start need no change.
fn stable_len(utf8: &[u8]) -> usize {
    const BLOCK: usize = 16;
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) | (byte == b'\n') | (byte == b'\t');
    let mut at = 0;
    while at < utf8.len() {
        let end = utf8.len().min(at + BLOCK);
        // Without an early exit, the test of a block compiles to a few vector instructions.
        if let Some(block) = utf8[at..].first_chunk::<BLOCK>()
            && block.iter().fold(true, |all, &byte| all & is_plain(byte))
        {
            at = end;
        }
        while at < end {
            let (class, next) = Class::read(utf8, at);
            if class.is_unstable() {
                return at;
            }
            at = next;
        }
    }
    at
}

fn rewrite(text: &str, straighten_quotes: bool, out: &mut Vec<u8>) {
    let is_kept = |c: &char| !c.is_control() || matches!(c, '\t' | '\n' | '\0');
    let mut characters = text.nfc().filter(is_kept).peekable();
    while let Some(character) = characters.next() {
        let normal = match character {
            NIKHAHIT if characters.next_if_eq(&SARA_AA).is_some() => SARA_AM,
            '\u{E000}'..='\u{F8FF}' => continue,
            '‘' | '’' if straighten_quotes => '\'',
            '“' | '”' if straighten_quotes => '"',
            '\t' | '\n' | '\u{3000}' => character,
            _ if character == '\0' || character.is_whitespace() => ' ',
            _ => character,
        };
        out.extend_from_slice(normal.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

//! The markers around a word, and the one for its capitals.

use super::Version;
use super::class::Class;
use super::pieces::{ALL_CAPS, CAPITAL, WORD_END, WORD_START};

/// The fewest letters in a word that takes the marker [`ALL_CAPS`].
const SHORTEST_ALL_CAPS: usize = 4;

/// A word that is capitalised, or all in capitals, becomes a marker and small letters. Any other
/// mixture of cases stays as it is.
pub fn mark_word(utf8: &[u8], version: Version, out: &mut Vec<u8>) {
    // Most words are small ASCII letters, and need not be decoded.
    let cased = (!utf8.iter().all(u8::is_ascii_lowercase))
        .then(|| str::from_utf8(utf8).expect("runs are whole characters"))
        .and_then(|word| Some((word, case_marker(word, version)?)));
    if let Some((word, marker)) = cased {
        out.extend([marker, WORD_START]);
        for letter in word.chars() {
            let small = match letter {
                ..'\u{80}' => {
                    out.push(letter.to_ascii_lowercase() as u8);
                    continue;
                }
                'İ' | 'ϴ' => letter,
                _ => letter.to_lowercase().next().unwrap_or(letter),
            };
            out.extend(small.encode_utf8(&mut [0; 4]).as_bytes());
        }
    } else {
        out.push(WORD_START);
        out.extend(utf8);
    }
    out.push(WORD_END);
}

/// `ẞ` and `İ` do not survive a change of case and back, so they have rules of their own.
fn case_marker(word: &str, version: Version) -> Option<u8> {
    let is_upper = |letter| letter != 'İ' && Class::of(letter).is_upper();
    let all_caps = version == Version::V3
        && !word.contains(|letter| Class::of(letter).prevents_all_caps() || letter == 'İ')
        && word.contains(is_upper)
        && word.chars().count() >= SHORTEST_ALL_CAPS;
    let capitalised = word.starts_with(is_upper) && !word.chars().skip(1).any(is_upper);
    let marker = if all_caps { ALL_CAPS } else { CAPITAL };
    ((all_caps || capitalised) && !word.contains('ẞ')).then_some(marker)
}

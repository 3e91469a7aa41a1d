use super::{Field, Json, Text, Value, pick};
use crate::error::ErrorKind;

fn blocks(text: Text) -> Vec<Vec<u8>> {
    let mut blocks = Vec::new();
    text.blocks(|block| blocks.push(block.to_vec()));
    blocks
}

#[test]
fn every_form_of_a_text_gives_the_same_blocks() {
    let mut rng = fastrand::Rng::with_seed(2);
    for len in [0, 1, 15, 16, 17, 100, 30_000, 65_536, 65_537, 200_000] {
        for alphabet in ["ab \n\"\\", "aaaaaaaaaaaaaaaaaaaaaaaaaé", "é語😀a\u{1}"] {
            let letters: Vec<char> = alphabet.chars().collect();
            let text: String = (0..len)
                .map(|_| letters[rng.usize(..letters.len())])
                .collect();
            let expected = blocks(text.as_str().into());
            assert_eq!(expected.concat(), text.as_bytes());
            assert!(expected.iter().all(|block| str::from_utf8(block).is_ok()));

            let wide: Vec<u16> = text.encode_utf16().collect();
            let wider: Vec<u32> = text.chars().map(u32::from).collect();
            let spelled: String = wide.iter().map(|unit| format!("\\u{unit:04x}")).collect();
            let escaped = text
                .replace('\\', "\\\\")
                .replace('\n', "\\n")
                .replace('"', "\\\"");
            let [spelled, escaped] =
                [&spelled, &escaped].map(|json| Text::Escaped(json.as_bytes()));
            for form in [Text::Ucs2(&wide), Text::Ucs4(&wider), spelled, escaped] {
                assert!(blocks(form) == expected);
                let mut pieces = String::new();
                let whole = form.pieces(|piece, _| {
                    pieces.push_str(str::from_utf8(piece).unwrap());
                    Ok(piece.len())
                });
                assert!(whole.is_ok() && pieces == text);
            }
        }
    }
}

#[test]
fn every_code_is_encoded_alone_and_in_a_row() {
    for code in 0..0x1_1000 {
        let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
        for (other, times) in [('a', 9), ('語', 17)] {
            let units = [vec![code], vec![other.into(); times]].concat();
            let expected = format!("{character}{}", other.to_string().repeat(times));
            assert_eq!(&*Text::Ucs4(&units).to_utf8(), expected.as_bytes());
        }
    }
}

#[test]
fn a_lone_surrogate_is_the_replacement_character() {
    for text in [
        Text::Ucs2(&[0xD83D, 0x61, 0xDE00]),
        Text::Escaped(br"\ud83da\ude00"),
    ] {
        assert_eq!(&*text.to_utf8(), "\u{FFFD}a\u{FFFD}".as_bytes());
    }
}

#[test]
fn a_repeated_key_is_read_whole_or_set_aside() {
    let json = Json::parse(br#"{"a":1,"b":2,"\u0061":[3],"a":null,"a":"x"}"#).unwrap();
    let tree = json.tree();
    let [a, missing] = pick!(tree.root(), b"a", b"c");
    assert_eq!(
        (a.each().count(), missing.each().count(), a.tag()),
        (3, 0, &b"?"[..])
    );
    assert_eq!(tree.root().take_shadowed().len(), 0);
    assert_eq!(a.text().unwrap().word(), b"x");
    assert_eq!(tree.root().take_shadowed().len(), 2);
}

#[test]
fn between_repeats_only_the_fields_own_names_are_read() {
    let json = Json::parse(br#"{"a_b":1,"A_B":2,"aB":3,"other":4,"ab":5,"a_b":6}"#).unwrap();
    let tree = json.tree();
    let positions = |field: Field| field.each().map(Value::position).collect::<Vec<_>>();
    let [joined] = pick!(tree.root(), b"a_b" | b"aB" | b"other");
    assert_eq!(positions(joined), [1, 3, 4, 6]);
    assert_eq!(positions(tree.root().get(b"a_b")), [1, 6]);
}

#[test]
fn an_error_names_the_place() {
    let Err(error) = Json::parse("{\"a\": [1,\n {\"é b\": tru}]}".as_bytes()) else {
        panic!()
    };
    let ErrorKind::Invalid { path, reason } = error.into_kind() else {
        panic!()
    };
    assert_eq!(path, "a[1].*");
    assert_eq!(
        reason,
        "malformed JSON at line 2, column 10: expected a value"
    );
}

//! The raw JSON reader against serde_json, on seeded documents, whole and damaged.

mod oracle;

use fastrand::Rng;

const SCALARS: &str = "null true false 0 -0 7 -12 1.5 0.1e-7 2E+3 1e999 18446744073709551616 \
    -170141183460469231731687303715884105729";
const IN_STRINGS: &[&str] = &[
    "a",
    "role",
    "a run of plain text ",
    "é",
    "語",
    "😀",
    "\x7f",
    r#"\""#,
    r"\\",
    r"\/",
    r"\n",
    r"\b\f\r\t",
    r"\u0041",
    r"\u0000",
    r"\u8A9e",
    r"\ud83d\ude00",
    "u",
];
const DAMAGE: &[u8] = b"{}[],:\"\\ue.-+0d \n\x00\x0B\x1F\x80\xC0\xED\xF5";

fn string(rng: &mut Rng) -> String {
    let longest = 1 << rng.usize(..7);
    let pieces = (0..rng.usize(..longest)).map(|_| IN_STRINGS[rng.usize(..IN_STRINGS.len())]);
    format!("\"{}\"", pieces.collect::<String>())
}

fn document(rng: &mut Rng, depth: usize) -> String {
    let count = rng.usize(..4);
    let value = match rng.u8(..if depth == 0 { 2 } else { 5 }) {
        0 => string(rng),
        1 => (rng.choice(SCALARS.split(' ').collect::<Vec<_>>()).unwrap()).to_owned(),
        2 => {
            let items: Vec<_> = (0..count).map(|_| document(rng, depth - 1)).collect();
            format!("[{}]", items.join(","))
        }
        _ => {
            let member = |_| format!("{}:{}", string(rng), document(rng, depth - 1));
            let members: Vec<_> = (0..count).map(member).collect();
            format!("{{{}}}", members.join(", "))
        }
    };
    let space = ["", "", " ", "\r\n\t"][rng.usize(..4)];
    format!("{space}{value}{space}")
}

#[test]
fn the_reader_agrees_with_serde_json() {
    let (mut rng, mut compared) = (Rng::with_seed(1), [0; 4]);
    for _ in 0..10_000 {
        let mut bytes = document(&mut rng, 4).into_bytes();
        for compared in &mut compared {
            *compared += usize::from(oracle::assert_agrees(&bytes));
            let at = rng.usize(..=bytes.len());
            let removed = at..bytes.len().min(at + rng.usize(..2));
            let added = rng.bool().then(|| DAMAGE[rng.usize(..DAMAGE.len())]);
            bytes.splice(removed, added);
        }
    }
    assert!(
        compared[0] > 8000 && (500..5000).contains(&compared[3]),
        "{compared:?}"
    );
}

//! Fits the text tables to labelled rows. `build.py` writes the input and runs this program.
//!
//! Usage: `fit INPUT_FOLDER OUTPUT_FOLDER FAMILY...`. If no text has a priority, the keys in the
//! output folder are kept.

mod descent;
mod examples;
#[allow(dead_code, reason = "the fit has no use for what only the floors read")]
#[path = "../../../src/count/text/fast/features.rs"]
mod features;
#[path = "../../../src/count/text/fast/format.rs"]
mod format;

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [input, output, families @ ..] = &arguments[..] else {
        return Err(io::Error::other("usage: fit INPUT OUTPUT FAMILY..."));
    };
    let write = |name: &str, bytes: Vec<u8>| {
        let path = Path::new(output).join(name).with_extension("bin");
        fs::write(path, [vec![format::VERSION], bytes].concat())
    };
    let input = examples::Input::read(Path::new(input), families.len())?;
    let checks = if input.has_priorities() {
        input.choose_keys()
    } else {
        let keys = fs::read(Path::new(output).join("keys.bin"))?;
        let checks = keys[1..].as_chunks().0.iter();
        checks.map(|&check| u16::from_le_bytes(check)).collect()
    };
    let model = descent::fit(&input.examples(&checks));
    write(
        "keys",
        checks
            .iter()
            .flat_map(|check| check.to_le_bytes())
            .collect(),
    )?;
    for (family, name) in families.iter().enumerate() {
        write(name, model.stored(family))?;
    }
    Ok(())
}

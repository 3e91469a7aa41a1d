//! Fits the text tables to labelled rows. `build.py` writes the input and runs this program.
//!
//! Usage: `fit INPUT_FOLDER OUTPUT_FOLDER FAMILY...`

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
    let checks = input.choose_keys();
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

//! Figures as people read them.

/// `21,904`
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `~21,904 tok`
pub fn approximate(tokens: u64) -> String {
    format!("~{} tok", grouped(tokens))
}

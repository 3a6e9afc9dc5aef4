//! Writing to a terminal that may be closed, and text that must not steer it.

use std::io::Write;

/// Spells out control characters, so that a file's name or a compiler's message cannot hold an escape code.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() && !['\n', '\t'].contains(&letter) {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// Writes a line to standard error. If nobody is listening, the work still counts.
pub fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(line));
}

//! Users' text, made safe for a terminal.

pub fn one_line(text: &str) -> String {
    escape(text, &[])
}

/// Spells out the control characters, other than those `kept`.
pub fn escape(text: &str, kept: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() && !kept.contains(&letter) {
            escaped.extend(letter.escape_default());
        } else {
            escaped.push(letter);
        }
    }
    escaped
}

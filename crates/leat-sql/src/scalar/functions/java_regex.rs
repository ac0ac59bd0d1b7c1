//! Reads Java's regular expressions. What needs backtracking is refused, so matching takes linear time.

use std::str::Chars;

use leat_core::text::quoted;
use leat_core::{Error, Result};
use regex::{Regex, RegexBuilder};

pub(super) fn compile(pattern: &str) -> Result<Regex> {
    let refuse =
        |cause: &str| Error::invalid(format!("cannot use the regular expression {}: {cause}", quoted(pattern)));
    // With `crlf`, a dot matches neither of the two line ends, as in Java.
    RegexBuilder::new(&translate(pattern).map_err(refuse)?).crlf(true).build().map_err(|error| {
        let report = error.to_string();
        refuse(report.lines().last().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// Respells the constructs that both syntaxes have but read differently.
fn translate(pattern: &str) -> Result<String, &'static str> {
    let (mut out, mut rest) = (String::new(), pattern.chars());
    let (mut open_classes, mut follows_repetition) = (0, false);
    while let Some(ch) = rest.next() {
        let is_repetition = open_classes == 0 && matches!(ch, '*' | '+' | '?' | '}');
        match ch {
            '\\' => translate_escape(&mut rest, &mut out),
            '+' if follows_repetition => return Err("possessive quantifiers are not supported"),
            '[' => {
                open_classes += 1;
                let literal_start = ["^]", "]", ":"].into_iter().find(|start| rest.as_str().starts_with(start));
                out.push('[');
                if let Some(start) = literal_start {
                    out.push_str(&start.replace(']', r"\]").replace(':', r"\:"));
                    rest = rest.as_str()[start.len()..].chars();
                }
            }
            ']' if open_classes > 0 => {
                open_classes -= 1;
                out.push(']');
            }
            '~' => out.push_str(r"\~"),
            '(' if open_classes == 0 && sets_unicode_flag(rest.as_str()) => return Err("the flag U is not supported"),
            _ => out.push(ch),
        }
        follows_repetition = is_repetition;
    }
    Ok(out)
}

fn sets_unicode_flag(group: &str) -> bool {
    group.strip_prefix('?').is_some_and(|flags| flags.chars().take_while(char::is_ascii_alphabetic).any(|ch| ch == 'U'))
}

fn translate_escape(rest: &mut Chars<'_>, out: &mut String) {
    const POSIX_CLASSES: &str = "Alnum Alpha ASCII Blank Cntrl Digit Graph Lower Print Punct Space Upper XDigit";
    let Some(ch) = rest.next() else { return out.push('\\') };
    let ascii_class = |name: &str| format!("[[:{}{}:]]", if ch.is_uppercase() { "^" } else { "" }, name.to_lowercase());
    match ch {
        'd' | 'D' => out.push_str(&ascii_class("digit")),
        'w' | 'W' => out.push_str(&ascii_class("word")),
        's' | 'S' => out.push_str(&ascii_class("space")),
        'v' => out.push_str(r"[\n-\r\x85\u2028\u2029]"),
        '<' | '>' => out.push(ch),
        'Q' => {
            let (literal, after) = rest.as_str().split_once(r"\E").unwrap_or((rest.as_str(), ""));
            out.push_str(&regex::escape(literal));
            *rest = after.chars();
        }
        'p' | 'P'
            if let Some((name, after)) = rest.as_str().strip_prefix('{').and_then(|name| name.split_once('}')) =>
        {
            let is_posix = POSIX_CLASSES.split(' ').any(|class| class == name);
            out.push_str(&if is_posix { ascii_class(name) } else { format!(r"\{ch}{{{name}}}") });
            *rest = after.chars();
        }
        _ if !ch.is_ascii() => out.push(ch),
        _ => out.extend(['\\', ch]),
    }
}

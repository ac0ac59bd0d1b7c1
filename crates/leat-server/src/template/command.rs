//! Parameters in a command. Each word stays one argument, and no shell is involved unless the template names one.

use std::path::Path;

use leat_core::{Error, Result};

use super::parameter::Type;
use super::{Values, placeholders};

/// Programs that take code as an argument. A version may follow the name.
const INTERPRETERS: [&str; 17] = [
    "ash", "awk", "bash", "csh", "dash", "fish", "gawk", "ksh", "lua", "node", "perl", "php", "python", "ruby", "sh",
    "tcsh", "zsh",
];
/// Programs that run another one, which their arguments name.
const LAUNCHERS: [&str; 17] = [
    "busybox", "chroot", "doas", "env", "flock", "ionice", "nice", "nohup", "setsid", "ssh", "stdbuf", "su", "sudo",
    "taskset", "time", "timeout", "xargs",
];

fn is_one_of(word: &str, programs: &[&str]) -> bool {
    let name = Path::new(word).file_name().and_then(|name| name.to_str()).unwrap_or_default();
    programs.contains(&name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.'))
}

/// How many of the first words say what is run, and not what it is run with.
fn code_words(words: &[String]) -> usize {
    if is_one_of(&words[0], &LAUNCHERS) {
        return words.len();
    }
    let Some(interpreter) = words.iter().position(|word| is_one_of(word, &INTERPRETERS)) else { return 1 };
    // Its script is the first word after its options. Since an option may have a value, a later `-c` counts too.
    let is_option = |at: usize| words[at].starts_with(['-', '+']);
    let operand_after = |start: usize| (start + 1..words.len()).find(|&at| !is_option(at));
    let takes_code = |&at: &usize| match words[at].strip_prefix('-') {
        Some("-command" | "-eval") => true,
        Some(letters) => !letters.starts_with('-') && letters.contains(['c', 'e']),
        None => false,
    };
    let start = (interpreter + 1..words.len()).rfind(takes_code).unwrap_or(interpreter);
    operand_after(start).map_or(words.len(), |script| script + 1)
}

/// The names of the parameters that the command uses.
pub fn check(words: &[String]) -> Result<Vec<&str>> {
    if !words.first().is_some_and(|program| program.starts_with('/')) {
        return Err(Error::invalid("a command must start with the absolute path of its executable"));
    }
    if words.iter().any(|word| word.contains('\0')) {
        return Err(Error::invalid("a command cannot contain NUL"));
    }
    if let Some((_, name)) = words[..code_words(words)].iter().flat_map(|word| placeholders(word)).next() {
        return Err(Error::invalid(format!(
            "{{{{{name}}}}} could change what is run. Name the executable itself, and give a script its values as \
             later arguments, as in [\"/bin/sh\", \"-c\", \"echo \\\"$1\\\"\", \"sh\", \"{{{{{name}}}}}\"]"
        )));
    }
    Ok(words.iter().flat_map(|word| placeholders(word)).map(|(_, name)| name).collect())
}

pub fn fill(words: &[String], values: &mut Values) -> Result<Vec<String>> {
    let mut filled: Vec<String> = Vec::new();
    for word in words {
        let (mut text, mut copied) = (String::new(), 0);
        for (range, name) in placeholders(word) {
            text += &word[copied..range.start];
            copied = range.end;
            let value = values.take(name)?;
            let is_option = text.is_empty() && value.kind == Type::String && value.text.starts_with('-');
            if is_option && !words[..filled.len()].iter().any(|earlier| earlier == "--") {
                let cause = "a value that starts with `-` would be taken for an option";
                return Err(Error::invalid(format!("the parameter `{name}`: {cause}")));
            }
            text += &value.text;
        }
        filled.push(text + &word[copied..]);
    }
    Ok(filled)
}

//! Matches an object's keys with columns, by predicting that each key follows the one it last followed.

use hashbrown::HashMap;
use leat_core::arrow::datatypes::Fields;

use super::syntax::{Parsed, Step, next_member};

/// The key before an object's first.
pub const START: usize = 0;
/// Stands for a key that there was no room to remember. It is never predicted.
const UNKNOWN: usize = 1;
/// Bounds the memory for objects whose keys are data.
const MAX_KEYS: usize = 4096;

pub struct Keys<'a> {
    keys: Vec<Key<'a>>,
    by_spelling: HashMap<&'a [u8], usize>,
    columns: HashMap<&'a str, usize>,
}

struct Key<'a> {
    /// All that stood between two values, such as `, "price": `. The same bytes need no parsing again.
    spelling: &'a [u8],
    /// The first 16 bytes of the spelling, and which of them it has.
    head: u128,
    mask: u128,
    column: Option<usize>,
    next: usize,
}

impl<'a> Key<'a> {
    const UNMATCHABLE: Self = Self { spelling: &[], head: 1, mask: 0, column: None, next: UNKNOWN };

    fn new(spelling: &'a [u8], column: Option<usize>) -> Self {
        let (mut head, len) = ([0; 16], spelling.len().min(16));
        head[..len].copy_from_slice(&spelling[..len]);
        Self { spelling, head: u128::from_le_bytes(head), mask: u128::MAX >> (128 - 8 * len), column, next: UNKNOWN }
    }

    #[inline(always)]
    fn starts(&self, bytes: &[u8]) -> bool {
        bytes.first_chunk().is_some_and(|head| u128::from_le_bytes(*head) & self.mask == self.head)
            && (self.spelling.len() <= 16 || bytes.starts_with(self.spelling))
    }
}

impl<'a> Keys<'a> {
    pub fn new(fields: &'a Fields) -> Self {
        Self {
            keys: vec![Key::UNMATCHABLE, Key::UNMATCHABLE],
            by_spelling: HashMap::new(),
            columns: fields.iter().enumerate().map(|(column, field)| (field.name().as_str(), column)).collect(),
        }
    }

    /// Steps to the value after that of `key`, which ends at `at`, and gives its column if it has one.
    /// For [`START`], `at` is the opening brace.
    #[inline(always)]
    pub fn advance(&mut self, key: &mut usize, text: &'a str, at: usize) -> Parsed<Step<Option<usize>>> {
        let rest = &text.as_bytes()[at..];
        let next = self.keys[*key].next;
        let predicted = &self.keys[next];
        if predicted.starts(rest) {
            *key = next;
            return Ok(Step::Value(predicted.column, at + predicted.spelling.len()));
        }
        if rest.first() == Some(&b'}') {
            return Ok(Step::Close(at + 1));
        }
        Ok(match self.learn(*key, text, at)? {
            Step::Value(found, value) => {
                *key = found;
                Step::Value(self.keys[found].column, value)
            }
            Step::Close(end) => Step::Close(end),
        })
    }

    #[inline(never)]
    fn learn(&mut self, previous: usize, text: &'a str, at: usize) -> Parsed<Step<usize>> {
        let (name, value) = match next_member(text, at, previous == START)? {
            Step::Value(name, value) => (name, value),
            Step::Close(end) => return Ok(Step::Close(end)),
        };
        let spelling = &text.as_bytes()[at..value];
        let key = self.by_spelling.get(spelling).copied().unwrap_or_else(|| {
            let column = self.columns.get(&*name).copied();
            if self.keys.len() == MAX_KEYS {
                self.keys[UNKNOWN].column = column;
                return UNKNOWN;
            }
            self.by_spelling.insert(spelling, self.keys.len());
            self.keys.push(Key::new(spelling, column));
            self.keys.len() - 1
        });
        self.keys[previous].next = key;
        Ok(Step::Value(key, value))
    }
}

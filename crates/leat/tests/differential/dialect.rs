//! One text for both engines. Where they differ it holds `«leat's form¦SQLite's form»`.

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Leat,
    Sqlite,
}

pub fn either(leat: impl AsRef<str>, sqlite: impl AsRef<str>) -> String {
    format!("«{}¦{}»", leat.as_ref(), sqlite.as_ref())
}

/// A span of time, which for SQLite is a number of milliseconds as times are.
pub fn interval(millis: i64) -> String {
    either(format!("INTERVAL '{}' SECOND", millis as f64 / 1000.0), format!("({millis})"))
}

impl Dialect {
    pub fn render(self, text: &str) -> String {
        let (mut rendered, mut branches) = (String::new(), Vec::new());
        for character in text.chars() {
            match character {
                '«' => branches.push(Self::Leat),
                '¦' => *branches.last_mut().unwrap() = Self::Sqlite,
                '»' => drop(branches.pop()),
                _ if branches.iter().all(|&branch| branch == self) => rendered.push(character),
                _ => {}
            }
        }
        rendered
    }
}

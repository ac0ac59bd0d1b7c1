//! Prometheus's text format.

use std::fmt::Display;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

/// The answer to one scrape.
///
/// ```
/// let mut metrics = leat_http::Metrics::default();
/// metrics.gauge("jobs", "Jobs.").with(&[("status", "a \"b\"\\\n")], 2);
/// metrics.counter("starts_total", "Starts.").value(0.5);
/// assert_eq!(
///     metrics.text(),
///     r#"# HELP jobs Jobs.
/// ## TYPE jobs gauge
/// jobs{status="a \"b\"\\\n"} 2
/// ## HELP starts_total Starts.
/// ## TYPE starts_total counter
/// starts_total 0.5
/// "#
/// );
/// ```
#[derive(Default)]
pub struct Metrics(String);

/// One metric, to add samples to.
pub struct Family<'a> {
    name: &'static str,
    text: &'a mut String,
}

impl Metrics {
    /// Starts a metric that goes up and down.
    pub fn gauge(&mut self, name: &'static str, help: &'static str) -> Family<'_> {
        self.family("gauge", name, help)
    }

    /// Starts a metric that only grows. Its name should end in `_total`.
    pub fn counter(&mut self, name: &'static str, help: &'static str) -> Family<'_> {
        self.family("counter", name, help)
    }

    /// All of it.
    pub fn text(&self) -> &str {
        &self.0
    }

    fn family(&mut self, kind: &str, name: &'static str, help: &str) -> Family<'_> {
        self.0 += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        Family { name, text: &mut self.0 }
    }
}

impl Family<'_> {
    /// Adds the only sample.
    pub fn value(self, number: impl Display) {
        *self.text += &format!("{} {number}\n", self.name);
    }

    /// Adds a sample for each value of one label.
    pub fn by(mut self, label: &'static str, samples: impl IntoIterator<Item = (impl AsRef<str>, impl Display)>) {
        for (value, number) in samples {
            self.with(&[(label, value.as_ref())], number);
        }
    }

    /// Adds a sample with labels, whose values may be any text.
    pub fn with(&mut self, labels: &[(&'static str, &str)], number: impl Display) -> &mut Self {
        let escape = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> = labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect();
        *self.text += &format!("{}{{{}}} {number}\n", self.name, labels.join(","));
        self
    }
}

impl IntoResponse for Metrics {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], self.0).into_response()
    }
}

//! The console's files, which are compiled in.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;

/// Whose console it is.
#[derive(Clone, Copy, Debug)]
pub enum Site {
    /// A job server's: the list of jobs, the form that submits one, and a page for each.
    Server,
    /// A worker's: the page of its one job.
    Worker,
}

macro_rules! assets {
    ($($kind:literal: $($name:literal)+;)+) => {
        &[$($((concat!("/assets/", $name), $kind, include_str!(concat!("../pages/", $name))),)+)+]
    };
}

/// The path, media type and text of each file that the pages load.
const ASSETS: &[(&str, &str, &str)] = assets! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "base.css" "controls.css" "job.css";
    "text/javascript; charset=utf-8":
        "api.js" "dom.js" "editor.js" "format.js" "graph.js" "job.js" "lists.js" "live.js" "log.js" "plot.js"
        "plots.js" "server.js" "sign-in.js" "submit.js" "tasks.js" "widgets.js" "worker.js";
};

/// Serves the console at `/` and its files under `/assets/`. They hold no data, so they need no token.
pub fn pages<S: Clone + Send + Sync + 'static>(site: Site) -> Router<S> {
    let page = Html(match site {
        Site::Server => include_str!("../pages/server.html"),
        Site::Worker => include_str!("../pages/worker.html"),
    });
    let router = Router::new().route("/", get(page));
    ASSETS.iter().fold(router, |router, &(path, kind, text)| router.route(path, get(([(CONTENT_TYPE, kind)], text))))
}

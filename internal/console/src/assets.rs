//! Files that are part of the program.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::LazyLock,
};

use axum::{
    Router,
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    routing::get,
};

use crate::state::Console;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";

macro_rules! assets {
    ($($name:literal: $type:expr),*) => { &[$(($name, $type, include_str!(concat!("../assets/", $name)))),*] };
}

const ASSETS: &[(&str, &str, &str)] = assets![
    "charts.js": SCRIPT, "console.css": STYLE, "fields.js": SCRIPT,
    "forms.js": SCRIPT, "icon.svg": "image/svg+xml", "live.js": SCRIPT,
    "request.js": SCRIPT,
    "wording.js": SCRIPT,
    "vendor/idiomorph.min.js": SCRIPT,
    "vendor/idiomorph.LICENSE": TEXT,
    "vendor/uPlot.iife.min.js": SCRIPT, "vendor/uPlot.min.css": STYLE, "vendor/uPlot.LICENSE": TEXT
];

/// It changes with the files, so that browsers can keep them. Modules import their neighbours, so
/// the version is a folder.
pub(crate) fn link(name: &str) -> String {
    static VERSION: LazyLock<u64> = LazyLock::new(|| {
        let mut hasher = DefaultHasher::new();
        ASSETS.hash(&mut hasher);
        hasher.finish()
    });
    format!("assets/{:x}/{name}", *VERSION)
}

pub(crate) fn routes() -> Router<Console> {
    ASSETS.iter().fold(Router::new(), |routes, &(name, media_type, text)| {
        let headers = [(CONTENT_TYPE, media_type), (CACHE_CONTROL, "private, max-age=86400")];
        // Any version, since during an upgrade a page and its files may come from two consoles.
        let file = get((headers, text));
        routes.route(&format!("/assets/{{version}}/{name}"), file)
    })
}

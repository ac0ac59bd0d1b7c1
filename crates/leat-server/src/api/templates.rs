//! Registering and reading templates.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use leat_core::text::quoted;
use serde::{Deserialize, Serialize};

use super::failure::{Answer, Body, Failure, Options, Segment};
use super::{App, cut_page, page_size};
use crate::server::Server;
use crate::template::{Template, is_name};

const MAX_TEMPLATES: u32 = 1000;

#[derive(Deserialize)]
pub struct ListOptions {
    limit: Option<u32>,
    cursor: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct TemplatePage {
    pub templates: Vec<Template>,
    pub next: Option<String>,
}

fn missing(name: &str) -> Failure {
    Failure::not_found(format!("there is no template {}", quoted(name)))
}

pub fn find(server: &Server, name: &str) -> Answer<Template> {
    if is_name(name) { server.store.template(name)? } else { None }.ok_or_else(|| missing(name))
}

pub async fn list(State(app): State<App>, Options(options): Options<ListOptions>) -> Answer<Json<TemplatePage>> {
    let size = page_size(options.limit)?;
    if options.cursor.as_deref().is_some_and(|cursor| !is_name(cursor)) {
        return Err(Failure::malformed("`cursor` must be the `next` of an earlier page"));
    }
    app.blocking(move |server| {
        let mut templates = server.store.templates_after(&options.cursor.unwrap_or_default(), size + 1)?;
        let next = cut_page(&mut templates, size).map(|last| last.name.clone());
        Ok(Json(TemplatePage { templates, next }))
    })
    .await
}

pub async fn show(State(app): State<App>, Segment(name): Segment) -> Answer<Json<Template>> {
    app.blocking(move |server| find(server, &name).map(Json)).await
}

pub async fn put(
    State(app): State<App>,
    Segment(name): Segment,
    Body(template): Body<Template>,
) -> Answer<Json<Template>> {
    if !template.name.is_empty() && template.name != name {
        return Err(Failure::invalid("the template's `name` differs from the one in the path"));
    }
    let template = Template { name, ..template };
    app.blocking(move |server| {
        template.check()?;
        if server.store.put_template(&template, MAX_TEMPLATES)? {
            Ok(Json(template))
        } else {
            Err(Failure::conflict(format!("there are already {MAX_TEMPLATES} templates")))
        }
    })
    .await
}

pub async fn delete(State(app): State<App>, Segment(name): Segment) -> Answer<StatusCode> {
    app.blocking(move |server| {
        let was_there = is_name(&name) && server.store.delete_template(&name)?;
        if was_there { Ok(StatusCode::NO_CONTENT) } else { Err(missing(&name)) }
    })
    .await
}

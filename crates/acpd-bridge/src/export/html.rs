//! One HTML file. Markup in a message shows as text, and the page's policy forbids whatever might still get through.

use super::items::{Body, Item, Speaker};
use super::{Writer, markdown};
use crate::Summary;
use base64::prelude::{BASE64_STANDARD, Engine};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd, html::push_html};
use sha2::{Digest, Sha256};

const STYLE: &str = include_str!("style.css");
const LINKS: [&str; 3] = ["https://", "http://", "mailto:"];
const IMAGES: [&str; 4] = ["data:image/png;", "data:image/jpeg;", "data:image/gif;", "data:image/webp;"];

pub(super) struct Html(pub Summary);

impl Writer for Html {
    fn begin(&mut self, out: &mut String) {
        let style_hash = BASE64_STANDARD.encode(Sha256::digest(STYLE));
        let policy = format!(
            "default-src 'none'; style-src 'sha256-{style_hash}'; img-src data:; base-uri 'none'; form-action 'none'"
        );
        out.push_str(&format!(
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta http-equiv="x-dns-prefetch-control" content="off">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>{STYLE}</style>
<title>"#
        ));
        push_text(out, self.0.title.as_deref().unwrap_or(&self.0.session_id));
        out.push_str("</title>\n<header>\n");
        push_markdown(out, &markdown::preamble(&self.0));
        out.push_str("</header>\n<main>\n");
    }

    fn write(&mut self, out: &mut String, item: &Item) {
        let class = match item.body {
            Body::Text(Speaker::User, _) | Body::Attachment(Speaker::User, _) => "user",
            Body::Text(Speaker::Agent, _) | Body::Attachment(Speaker::Agent, _) => "agent",
            _ => "aside",
        };
        out.extend([r#"<section class=""#, class, "\">\n"]);
        push_markdown(out, &markdown::heading(item));
        match &item.body {
            Body::Text(Speaker::User, text) => {
                out.push_str(r#"<p class="typed">"#);
                push_text(out, text);
                out.push_str("</p>\n");
            }
            _ => push_markdown(out, &markdown::body(item)),
        }
        out.push_str("</section>\n");
    }

    fn end(&mut self, out: &mut String) {
        out.push_str("</main>\n</html>\n");
    }
}

fn push_text(out: &mut String, text: &str) {
    push_html(out, [Event::Text(text.into())].into_iter());
}

fn push_markdown(out: &mut String, text: &str) {
    let begins = |url: &str, prefixes: &[&str]| prefixes.iter().any(|prefix| url.starts_with(prefix));
    // For each open link or image, the address to show as text in its place, if it is refused.
    let mut refused = Vec::new();
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let events = Parser::new_ext(text, options).filter_map(|event| match event {
        Event::Html(markup) | Event::InlineHtml(markup) => Some(Event::Text(markup)),
        Event::Start(Tag::Link { ref dest_url, .. } | Tag::Image { ref dest_url, .. }) => {
            let allowed: &[&str] = if matches!(event, Event::Start(Tag::Link { .. })) { &LINKS } else { &IMAGES };
            let is_allowed = begins(dest_url, allowed);
            refused.push((!is_allowed).then(|| format!(" ({dest_url})")));
            is_allowed.then_some(event)
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            Some(refused.pop().flatten().map_or(event, |address| Event::Text(address.into())))
        }
        Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))),
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::CodeBlock)),
        // An alignment would be a `style` attribute.
        Event::Start(Tag::Table(columns)) => Some(Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))),
        other => Some(other),
    });
    push_html(out, events);
}

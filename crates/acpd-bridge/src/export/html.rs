//! One HTML file. Markup in a message shows as text, and the page's policy forbids whatever might still get through.

use super::Writer;
use super::items::{Body, Item, Speaker};
use super::markdown::{self, Block};
use crate::Summary;
use acpd_wire::Chunks;
use base64::prelude::{BASE64_STANDARD, Engine};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd, html::push_html};
use sha2::{Digest, Sha256};
use std::borrow::Cow;

/// Parsing Markdown can take fifty times its size, so a longer text is shown as it is.
const MARKDOWN_BYTES: usize = 256 * 1024;
const STYLE: &str = include_str!("style.css");
const LINKS: [&str; 3] = ["https://", "http://", "mailto:"];
const IMAGES: [&str; 4] = ["data:image/png;", "data:image/jpeg;", "data:image/gif;", "data:image/webp;"];

pub(super) struct Html(pub Summary);

impl Writer for Html {
    fn begin(&self, out: &mut Chunks) {
        let style_hash = BASE64_STANDARD.encode(Sha256::digest(STYLE));
        let policy = format!(
            "default-src 'none'; style-src 'sha256-{style_hash}'; img-src data:; base-uri 'none'; form-action 'none'"
        );
        out.push([&format!(
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta http-equiv="x-dns-prefetch-control" content="off">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>{STYLE}</style>
<title>"#
        )]);
        out.push([&escaped(self.0.title.as_deref().unwrap_or(&self.0.session_id)), "</title>\n<header>\n"]);
        out.push([&rendered(&markdown::preamble(&self.0)), "</header>\n<main>\n"]);
    }

    fn write(&self, out: &mut Chunks, item: Item, _: bool) {
        let class = match item.body {
            Body::Text(Speaker::User, _) | Body::Attachment(Speaker::User, _) => "user",
            Body::Text(Speaker::Agent, _) | Body::Attachment(Speaker::Agent, _) => "agent",
            _ => "aside",
        };
        out.push([r#"<section class=""#, class, "\">\n"]);
        push_block(out, &Block::Prose(markdown::heading(&item).into()));
        match item.body {
            Body::Text(Speaker::User, text) => push_plain(out, &Block::Prose(text.into())),
            body => markdown::blocks(body).iter().for_each(|block| push_block(out, block)),
        }
        out.push(["</section>\n"]);
    }

    fn end(&self, out: &mut Chunks) {
        out.push(["</main>\n</html>\n"]);
    }
}

fn push_block(out: &mut Chunks, block: &Block) {
    if block.text().len() > MARKDOWN_BYTES {
        return push_plain(out, block);
    }
    let mut source = Chunks::default();
    block.write(&mut source);
    out.push([&rendered(&source.into_string())]);
}

fn push_plain(out: &mut Chunks, block: &Block) {
    let (before, after) = match block {
        Block::Image(media_type, _) if IMAGES.contains(&&*format!("data:{media_type};")) => {
            (format!(r#"<p><img src="data:{media_type};base64,"#), "\" alt=\"image\" /></p>\n")
        }
        Block::Prose(_) => (r#"<p class="typed">"#.into(), "</p>\n"),
        _ => ("<pre><code>".into(), "</code></pre>\n"),
    };
    out.push([&before]);
    out.push_escaped(block.text().clone(), escaped);
    out.push([after]);
}

fn escaped(text: &str) -> Cow<'_, str> {
    let mut html = String::with_capacity(text.len());
    push_html(&mut html, [Event::Text(text.into())].into_iter());
    html.into()
}

fn rendered(text: &str) -> String {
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
    let mut html = String::new();
    push_html(&mut html, events);
    html
}

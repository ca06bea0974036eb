//! The stretch of a text that shows best why it was found.

use super::query::Place;

/// Needles that are this near count as being together.
const NEAR_BYTES: usize = 120;
/// With no more than this between them, they read as a phrase.
const GAP_BYTES: usize = 2;
const BYTES_BEFORE: usize = 50;
const BYTES: usize = 200;

pub struct Snippet {
    /// Context and matches in turn, beginning with context.
    pub pieces: Vec<String>,
    /// 2 if all needles follow each other, 1 if they are near, and else 0.
    pub closeness: u32,
}

impl Snippet {
    pub fn of(text: &str, places: &[Place], needles: usize) -> Snippet {
        let rate = |first: usize| {
            let (mut seen, mut is_phrase, mut end) = (Vec::new(), true, places[first].source.start);
            let reach = end + NEAR_BYTES;
            for place in places[first..].iter().take_while(|place| place.source.start <= reach) {
                if !seen.contains(&place.needle) {
                    seen.push(place.needle);
                    is_phrase &= place.source.start <= end + GAP_BYTES;
                    end = place.source.end;
                }
            }
            (seen.len(), is_phrase, places[first].is_whole)
        };
        let best = (0..places.len()).rev().map(|first| (rate(first), first)).max_by_key(|(rating, _)| *rating);
        let Some(((together, is_phrase, _), first)) = best else { return Snippet { pieces: Vec::new(), closeness: 0 } };
        let closeness = if together < needles { 0 } else { 1 + u32::from(is_phrase) };
        Snippet { pieces: pieces(text, places, &places[first]), closeness }
    }
}

fn pieces(text: &str, places: &[Place], first: &Place) -> Vec<String> {
    let mut start = text.ceil_char_boundary(first.source.start.saturating_sub(BYTES_BEFORE));
    let mut end = text.floor_char_boundary(start + BYTES);
    // It is cut between words where there are any.
    if start > 0 {
        start += text[start..first.source.start].find([' ', '\n']).map_or(0, |space| space + 1);
    }
    if end < text.len() {
        end = text[..end].rfind([' ', '\n']).filter(|&space| space >= first.source.end).unwrap_or(end);
    }
    let (mut pieces, mut at) = (Vec::new(), start);
    for place in places {
        if (at..end).contains(&place.source.start) {
            let until = place.source.end.min(end);
            pieces.extend([&text[at..place.source.start], &text[place.source.start..until]].map(on_one_line));
            at = until;
        }
    }
    pieces.push(on_one_line(&text[at..end]).trim_end().to_owned() + if end < text.len() { "…" } else { "" });
    pieces[0] = format!("{}{}", if start > 0 { "…" } else { "" }, pieces[0].trim_start());
    pieces
}

fn on_one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        match c.is_whitespace() {
            true if line.ends_with(' ') => {}
            true => line.push(' '),
            false => line.push(c),
        }
    }
    line
}

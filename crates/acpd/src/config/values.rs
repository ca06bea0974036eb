//! Checks the text of a setting and turns it into its value.

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use jiff::{Span, SpanRelativeTo};
use reqwest::Url;
use serde::de::DeserializeOwned;
use std::time::Duration;

/// One of `names`, as the type's own serde names spell them.
pub fn choice<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.into()))
}

pub fn count(least: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..)
}

/// Up to 24 days, as in `qwen serve`.
pub fn millis(least: u64) -> impl TypedValueParser<Value = Duration> {
    RangedU64ValueParser::<u64>::new().range(least..=i32::MAX as u64).map(Duration::from_millis)
}

pub fn period(text: &str) -> Result<Duration, &'static str> {
    let period = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let period = period.ok().and_then(|period| Duration::try_from(period).ok());
    period.filter(|period| !period.is_zero()).ok_or("write a time such as 90s, 15m, 12h, 30d or 2w")
}

pub fn http_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("write a URL that starts with http:// or https://")
}

pub fn public_url(text: &str) -> Result<String, &'static str> {
    let url = http_url(text)?;
    let plain = format!("{}{}", url.origin().ascii_serialization(), url.path());
    let is_plain = plain == url.as_str();
    is_plain.then(|| plain.trim_end_matches('/').to_owned()).ok_or("leave out the user, the query and the fragment")
}

pub fn origin(text: &str) -> Result<String, &'static str> {
    let Ok(url) = Url::parse(text) else {
        return (text == "*").then(|| text.to_owned()).ok_or("write an origin such as https://app.example, or *");
    };
    // Not `Url::origin`, which knows nothing of the schemes of editors and browser extensions.
    let origin = format!("{}://{}", url.scheme(), url.authority());
    let is_origin = url.has_host() && !origin.contains(['@', '*']) && url.as_str().trim_end_matches('/') == origin;
    is_origin.then_some(origin).ok_or("write only a scheme, a host and a port, such as https://app.example:8443")
}

pub fn http_origin(text: &str) -> Result<String, &'static str> {
    http_url(text).and_then(|_| origin(text))
}

pub fn domain(text: &str) -> Result<String, &'static str> {
    let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let is_name = text.split('.').all(is_label) && text.parse::<std::net::IpAddr>().is_err();
    is_name.then(|| text.to_ascii_lowercase()).ok_or("write one name such as hub.example.com, with no port or wildcard")
}

pub fn acme_directory(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "https");
    url.map(String::from).ok_or("write a URL that starts with https://")
}

pub fn host(text: &str) -> Result<String, &'static str> {
    let name = text.strip_prefix("*.").unwrap_or(text);
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c));
    (is_name || text == "*").then(|| text.to_owned()).ok_or("write a name such as box.example or *.example, not a URL")
}

pub fn host_name(text: &str) -> Result<String, &'static str> {
    acpd_wire::hub::is_host_name(text).then(|| text.to_owned()).ok_or("a host's name has 1 to 63 of a-z, 0-9 and -")
}

pub fn base_path(text: &str) -> Result<String, &'static str> {
    let is_plain = |part: &str| {
        !matches!(part, "." | "..") && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~@".contains(c))
    };
    let parts = text.split('/').filter(|part| !part.is_empty());
    let path = parts.map(|part| is_plain(part).then(|| format!("/{part}"))).collect::<Option<_>>();
    path.ok_or("write a path such as /agent, of letters, digits and -_.~@")
}

/// `; did you mean …?`, if one of `known` is close to `wrong`.
pub fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let likeness = |name: &str| strsim::jaro_winkler(wrong, name) + f64::from(name.ends_with(&format!("-{wrong}")));
    let best = known.into_iter().map(|name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(likeness, _)| *likeness > 0.75).map_or(String::new(), |(_, name)| format!("; did you mean `{name}`?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_brought_into_one_form() {
        assert_eq!(origin("HTTPS://App.Example:443/").unwrap(), "https://app.example");
        assert_eq!(origin("vscode-webview://abc").unwrap(), "vscode-webview://abc");
        assert_eq!(public_url("https://box.example:8443/a/").unwrap(), "https://box.example:8443/a");
        assert_eq!([base_path("a//b/").unwrap(), base_path("/").unwrap()], ["/a/b", ""]);
        assert_eq!(period("2w").unwrap(), Duration::from_secs(14 * 86_400));
    }

    #[test]
    fn what_could_never_match_is_refused() {
        for text in ["null", "app.example", "localhost:3000", "https://app.example/page", "https://*.example", ""] {
            assert!(origin(text).is_err(), "{text}");
        }
        assert!(public_url("https://box.example/?a").is_err() && public_url("box.example").is_err());
        assert!(host("https://box.example").is_err() && base_path("/a/../b").is_err());
        assert!(period("30").is_err() && period("-1d").is_err() && period("0s").is_err());
    }
}

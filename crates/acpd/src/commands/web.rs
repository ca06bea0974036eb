//! `acpd web`.

use super::remote::{self, Finder};
use super::status::hub_link;
use crate::locate::Target;
use crate::text::{Paint, encoded, note, print, safe_line, str_of};
use anyhow::Context;
use clap::builder::styling::AnsiColor;
use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};
use reqwest::{Method, Url};
use std::net::IpAddr;

const FOR_A_PHONE: &str = "Only this machine can open this link. Give a phone an HTTPS address, in one of these ways:\n  \
                           A hub, for all your machines: on a server, run `acpd hub serve --acme-domain NAME` and\n    \
                           `acpd hub invite laptop`. Here, run the `acpd hub join` that this prints, then `acpd web`.\n  \
                           With no server: run `tailscale serve --bg PORT`, and set `public-url` to what it prints.\n  \
                           If this machine has a public name: set `acme-domain`, `hostname` and `port = 443`.\n\
                           Settings go at the top of ~/.config/acpd/acpd.toml. Then run `acpd restart` and `acpd web`.";

/// Print a link and a QR code that sign a browser in to the console
///
/// The link works once, within five minutes, and gives the browser no more rights than you have.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd web\n  acpd web --session 3f2a")]
pub struct Web {
    /// Open this session; the start of its id is enough
    #[arg(long, short, value_name = "ID")]
    session: Option<String>,
    /// Sign in a browser on the daemon's own machine, whose votes count as local even behind a proxy
    #[arg(long)]
    local: bool,
    /// Print only the link
    #[arg(long)]
    no_qr: bool,
    #[command(flatten)]
    target: Target,
}

impl Web {
    pub async fn run(self) -> anyhow::Result<()> {
        let (finder, mut opens) = (Finder::new(&self.target, None)?, String::new());
        if let Some(id) = &self.session {
            let session = remote::find(&mut finder.connect().await?, id).await?;
            opens = format!("&session={}", encoded(&session.session_id));
            opens.extend(session.host.map(|host| format!("&host={}", encoded(&host))));
        }
        let mut endpoint = finder.endpoint()?;
        if self.local {
            anyhow::ensure!(endpoint.socket.is_some(), "--local works only on the daemon's machine, as its user");
            endpoint.token = None;
        }
        let route = if self.local { "/acpd/sign-in-codes?local=true" } else { "/acpd/sign-in-codes?hub=true" };
        let made = endpoint.call(Method::POST, route, None).await?;
        // A daemon without --public-url does not know the tunnel or the name by which it was reached.
        let link = safe_line(&match str_of(&made["url"]) {
            url if made["throughHub"] == true => format!("{url}{opens}"),
            url if self.local || is_local(url) => format!("{}/#code={}{opens}", endpoint.base(), str_of(&made["code"])),
            url => format!("{url}{opens}"),
        });
        print(&link)?;
        warn_unless_connected(&finder, &link).await;
        if is_local(&link) && !self.local {
            note(FOR_A_PHONE);
        }
        if self.no_qr || self.local {
            return Ok(());
        }
        print_qr_code(&link)?;
        note("The link works once, within five minutes.");
        Ok(())
    }
}

/// A link whose code names a host leads through the hub.
pub(super) async fn warn_unless_connected(finder: &Finder, link: &str) {
    if link.contains('@')
        && let Ok(endpoint) = finder.endpoint()
        && let Ok(status) = endpoint.call(Method::GET, "/acpd/status", None).await
        && status["hub"]["connected"] == false
    {
        note(safe_line(&format!("The link does not work now, since this daemon is {}", hub_link(&status["hub"]))));
    }
}

pub(super) fn print_qr_code(link: &str) -> anyhow::Result<()> {
    // The light modules are the ones drawn, which suits a dark terminal if colours are off.
    let code =
        QrCode::with_error_correction_level(link, EcLevel::L).ok().context("the link is too long for a QR code")?;
    let picture = code.render().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build();
    let (paint, style) = (Paint::of(&std::io::stdout()), AnsiColor::BrightWhite.on(AnsiColor::Black));
    Ok(picture.lines().try_for_each(|line| print(paint.with(style, line)))?)
}

pub fn is_local(url: &str) -> bool {
    let url = Url::parse(url).ok();
    let host = url.as_ref().and_then(Url::host_str).unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

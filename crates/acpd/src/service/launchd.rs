//! A launch agent for macOS.

use super::{Manager, Service, words};
use std::path::Path;

/// launchd reads no file of variables, so a shell does. It is given that file's name as `$0`.
const SCRIPT: &str = r#"set -a; [ ! -r "$0" ] || . "$0"; exec "$@" >>~/Library/Logs/acpd.log 2>&1"#;

pub(super) fn manager(home: &Path) -> Manager {
    let file = home.join("Library/LaunchAgents/acpd.plist");
    let domain = format!("gui/{}", rustix::process::getuid().as_raw());
    // A job that is loaded keeps its earlier file, so it is unloaded first.
    let start = format!(r#"launchctl bootout {domain}/acpd 2>/dev/null; launchctl bootstrap {domain} "$0""#);
    Manager {
        text: property_list,
        enable: vec![words(&format!("launchctl enable {domain}/acpd"))],
        start: vec!["/bin/sh".into(), "-c".into(), start, file.to_string_lossy().into()],
        disable: words(&format!("launchctl bootout {domain}/acpd")),
        log: "~/Library/Logs/acpd.log".into(),
        advice: None,
        file,
    }
}

fn property_list(service: &Service) -> String {
    let tagged = |tag: &str, text: &str| {
        format!("<{tag}>{}</{tag}>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let command = ["/bin/sh", "-c", SCRIPT, &service.keys_file, &service.program, "serve"];
    let command = command.into_iter().chain(service.arguments.iter().map(String::as_str));
    let command = String::from_iter(command.map(|word| format!("    {}\n", tagged("string", word))));
    let variable =
        |(name, value): &(String, String)| format!("    {}{}\n", tagged("key", name), tagged("string", value));
    let variables = String::from_iter(service.variables.iter().map(variable));
    let directory = tagged("string", &service.directory);
    // Unless it is interactive, macOS slows the daemon and every build that an agent runs.
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key><string>acpd</string>
  <key>ProgramArguments</key>
  <array>
{command}  </array>
  <key>EnvironmentVariables</key>
  <dict>
{variables}  </dict>
  <key>WorkingDirectory</key>{directory}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ProcessType</key><string>Interactive</string>
  <key>ExitTimeOut</key><integer>30</integer>
</dict>
</plist>
"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_in_a_name_stays_text() {
        let odd = || String::from("a&b</string><true/>");
        let (arguments, variables) = (vec![odd()], vec![(odd(), odd())]);
        let service =
            Service { program: odd(), arguments, directory: odd(), data_dir: odd(), variables, keys_file: odd() };
        let text = property_list(&service);
        assert_eq!(text.matches("a&amp;b&lt;/string&gt;&lt;true/&gt;").count(), 6, "{text}");
        assert_eq!(text.matches("<true/>").count(), 1, "{text}");
    }
}

//! A user unit for systemd.

use super::{Manager, Service, words};
use etcetera::BaseStrategy;

/// The packages install this as it is. Its last paragraph says what to run.
const PACKAGED: &str = include_str!("acpd.service");

pub(super) fn manager() -> anyhow::Result<Manager> {
    Ok(Manager {
        file: etcetera::choose_base_strategy()?.config_dir().join("systemd/user/acpd.service"),
        text: unit,
        enable: vec![words("systemctl --user daemon-reload"), words("systemctl --user enable acpd")],
        start: words("systemctl --user restart acpd"),
        disable: words("systemctl --user disable --now acpd"),
        log: "`journalctl --user -u acpd`".into(),
        advice: Some("To keep it running after you log out, run `loginctl enable-linger`."),
    })
}

fn unit(service: &Service) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', r#"\""#).replace('%', "%%"));
    let argument = |text: &String| format!(" {}", quoted(text).replace('$', "$$"));
    let variable = |(name, value): &(String, String)| format!("Environment={}\n", quoted(&format!("{name}={value}")));
    let (common, program) = (PACKAGED.rsplit_once("\n\n").unwrap_or_default().0, quoted(&service.program));
    let variables = String::from_iter(service.variables.iter().map(variable));
    // This setting takes no quotes. The last slash keeps a space or a backslash from ending the line.
    let directory = service.directory.replace('%', "%%");
    let arguments = String::from_iter(service.arguments.iter().map(argument));
    let data_dir = argument(&service.data_dir);
    format!(
        "{common}\n\n{variables}WorkingDirectory={directory}/\nExecStart={program} serve{arguments}\n\
         ExecReload={program} restart --data-dir{data_dir}\n"
    )
}

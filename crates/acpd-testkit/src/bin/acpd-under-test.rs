//! acpd itself, built with the suites so that they can start it.

#[path = "../panic_on_signal.rs"]
mod panic_on_signal;

fn main() -> std::process::ExitCode {
    panic_on_signal::install();
    acpd::main()
}

//! acpd itself, built with the suites so that they can start it.

fn main() -> std::process::ExitCode {
    acpd::main()
}

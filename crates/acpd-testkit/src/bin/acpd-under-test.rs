//! acpd itself, built with the suites so that they can start it.

#[path = "../faulty_libc.rs"]
mod faulty_libc;
#[path = "../panic_on_signal.rs"]
mod panic_on_signal;

fn main() -> std::process::ExitCode {
    panic_on_signal::install();
    acpd::main()
}

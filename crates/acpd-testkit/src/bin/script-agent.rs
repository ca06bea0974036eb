//! The scripted agent, built with the suites so that they can start it.

fn main() -> std::io::Result<()> {
    acpd_script_agent::main()
}

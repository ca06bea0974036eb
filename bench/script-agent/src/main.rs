//! The scripted agent of the test suites, built without the daemon.

fn main() -> std::io::Result<()> {
    acpd_script_agent::main()
}

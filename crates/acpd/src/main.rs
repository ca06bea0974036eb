fn main() -> std::process::ExitCode {
    acpd::main()
}

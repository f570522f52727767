//! The `bpfhone` command.

fn main() -> std::process::ExitCode {
    bpfhone::cli::main()
}

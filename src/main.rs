//! The `gpustore` command.

fn main() -> std::process::ExitCode {
    gpustore::cli::main()
}

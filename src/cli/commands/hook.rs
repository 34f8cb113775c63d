use anyhow::Result;

use crate::activate::syntax::{fish_word, sh_word};
use crate::cli::args::Flags;
use crate::cli::output;
use crate::common::fill;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
    /// Defines `use gpustore`, for `~/.config/direnv/direnvrc`
    Direnv,
}

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: &Args, _: Flags) -> Result<()> {
    let program = std::env::current_exe()?.to_string_lossy().into_owned();
    let (script, program) = match args.shell {
        Shell::Bash => (include_str!("../../../embedded/shell/hook.bash"), sh_word(&program)?),
        Shell::Zsh => (include_str!("../../../embedded/shell/hook.zsh"), sh_word(&program)?),
        Shell::Fish => (include_str!("../../../embedded/shell/hook.fish"), fish_word(&program)),
        Shell::Direnv => (include_str!("../../../embedded/shell/hook.direnv"), sh_word(&program)?),
    };
    output::print(&fill(script, |name| (name == "gpustore").then(|| program.clone())))
}

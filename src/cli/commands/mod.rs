//! One module for each command, exporting its `Args` and `run`.

mod add;
mod adopt;
mod allow;
mod build;
mod bundle;
mod completions;
mod default;
mod diff;
mod doctor;
mod du;
mod env;
mod export;
mod gc;
mod hook;
mod hook_env;
mod import;
mod info;
mod init;
mod install;
mod keep_lease;
mod key;
mod list;
mod lock;
mod man;
mod push;
mod reactivate;
mod remove;
mod rollback;
mod run;
mod search;
mod shell;
mod unbundle;
mod uninstall;
mod update;
mod verify;
mod why;

use anyhow::Result;

use super::args::Flags;

/// Declares each command once: its text, its variant and its dispatch.
macro_rules! commands {
    ($($(#[$attribute:meta])* $variant:ident $module:ident,)*) => {
        // Arguments are defined only for the command that runs. They bring their own text, which this one replaces.
        $(#[derive(clap::Args)] #[group(skip)] $(#[$attribute])* pub struct $variant {
            #[command(flatten)]
            args: $module::Args,
        })*

        #[derive(clap::Subcommand)]
        #[command(defer = true)]
pub enum Command {
            $($(#[$attribute])* $variant($variant),)*
        }

        impl Command {
            /// Returns the exit status.
            pub fn run(self, flags: Flags) -> Result<u8> {
                match self {
                    $(Self::$variant($variant { args }) => $module::run(&args, flags).map(Status::code),)*
                }
            }
        }
    };
}

/// A command returns nothing, or the status to exit with.
trait Status {
    fn code(self) -> u8;
}

impl Status for () {
    fn code(self) -> u8 {
        0
    }
}

impl Status for u8 {
    fn code(self) -> u8 {
        self
    }
}

commands! {
    /// Start a shell in a profile; `exit` leaves it
    Shell shell,
    /// Run a command in a profile
    Run run,
    /// Print a profile's activation
    Env env,
    /// Make a profile and print its path; that of a spec stays until it is uninstalled
    Install install,
    /// Remove what was installed, adopted or unbundled
    Uninstall uninstall,
    /// Run a command or a task where nothing but the profile exists
    Build build,
    /// Start a project, or add a profile to one
    Init init,
    /// Add packages to a project's profile, or change them
    Add add,
    /// Remove packages from a project's profile
    Remove remove,
    /// Bring the lock up to date, keeping its pins
    Lock lock,
    /// Move pins to the newest that fit, and print what changed
    Update update,
    /// Go back to an earlier generation of the lock
    Rollback rollback,
    /// Compare two generations of the lock
    Diff diff,
    /// List the installed profiles
    List list,
    /// List the packages in the catalog
    Search search,
    /// Show what a spec resolves to, in every edition
    Info info,
    /// Say why a package is in the project or in the store
    Why why,
    /// Show the space that the store takes
    Du du,
    /// Check this machine against a profile, or say what a binary or wheel needs
    Doctor doctor,
    /// Remove what can be made again, and is neither installed nor used by a project or a running program
    Gc gc,
    /// Check every file in the store
    Verify verify,
    /// Generate pins from a publisher's index
    Import import,
    /// Take an installed toolkit or a downloaded archive into the store
    Adopt adopt,
    /// Send profiles and task outputs to a binary cache
    Push push,
    /// Print the public key that checks what `push` signs, making a key pair if there is none
    Key key,
    /// Write one file that holds whole profiles
    Bundle bundle,
    /// Check a bundle and install its profiles, with no network
    Unbundle unbundle,
    /// Write a profile as a container image or a modulefile
    Export export,
    /// Print a shell hook that activates a project on entering its folder
    Hook hook,
    /// Name the profile that the shell hook gives outside any project
    Default default,
    /// Trust this project as it is now, for the shell hook and for bare specs
    Allow allow,
    /// Print a shell's completion script
    Completions completions,
    /// Write the man pages
    Man man,
    /// What the shell hook runs at each prompt
    #[command(hide = true)]
    HookEnv hook_env,
    /// What `gpustore shell` runs after the user's start-up files
    #[command(hide = true)]
    Reactivate reactivate,
    /// What keeps a site's profile while a shell has it
    #[command(hide = true)]
    KeepLease keep_lease,
}

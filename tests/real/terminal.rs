//! Interactive shells, typed into through tmux.

use crate::support::site::{Site, assert_lacks};
use crate::support::wait_for;
use crate::{CUDA_11, SANDBOXES, SMALL, site};

struct Terminal<'a>(&'a Site);

impl<'a> Terminal<'a> {
    fn open(site: &'a Site, command: &str) -> Self {
        site.ok(&format!(
            "tmux -S ../tmux -f /dev/null new-session -d -x 300 -y 100 {}",
            shlex::try_quote(command).unwrap()
        ));
        Self(site)
    }

    fn press(&self, key: &str) {
        self.0.ok(&format!("tmux -S ../tmux send-keys {key}"));
    }

    fn enter(&self, line: &str) {
        self.press(&format!("{} Enter", shlex::try_quote(line).unwrap()));
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        wait_for(text, || self.screen().contains(text));
    }

    fn screen(&self) -> String {
        self.0.ok("tmux -S ../tmux capture-pane -p")
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.screen());
        }
        self.0.spawn("tmux -S ../tmux kill-server").output();
    }
}

/// Each shell, its start-up file, and how it sets a variable.
const SHELLS: [(&str, &str, &str); 3] = [
    ("bash", ".bashrc", "export CUDA_HOME=/wrong PATH=/usr/bin:/bin OWN=kept; PS1='mine> '"),
    ("zsh", ".zshrc", "export CUDA_HOME=/wrong PATH=/usr/bin:/bin OWN=kept; PROMPT='mine> '"),
    (
        "fish",
        ".config/fish/config.fish",
        "set -gx CUDA_HOME /wrong; set -gx PATH /usr/bin /bin; set -gx OWN kept; function fish_prompt; echo 'mine> '; end",
    ),
];

#[test]
fn the_prompt_shows_the_profile_and_start_up_files_do_not_undo_it() {
    for (shell, start_up, text) in SHELLS {
        let site = site(&[CUDA_11]);
        site.ok(&format!("gpustore install {CUDA_11}"));
        site.write(format!("../home/{start_up}"), text);
        let terminal =
            Terminal::open(&site, &format!("SHELL=$(which {shell}) gpustore shell {CUDA_11}; echo left with $?; cat"));
        terminal.shows("(cuda-11.8+cudnn-8.9) mine>");
        terminal.enter("test $CUDA_HOME/bin/nvcc = $(which nvcc) && nvcc --version && echo $OWN");
        terminal.shows("kept");
        terminal.enter("exit 3");
        terminal.shows("left with 3");
    }
}

#[test]
fn the_hook_follows_the_folder_in_every_shell() {
    for (shell, start_up, _) in SHELLS {
        let site = Site::new();
        site.tool("hello", "1.0");
        site.ok("mkdir project; cd project; gpustore init hello; gpustore install");
        let hook = if shell == "fish" {
            "gpustore hook fish | source".into()
        } else {
            format!("eval \"$(gpustore hook {shell})\"")
        };
        site.write(format!("../home/{start_up}"), hook);
        let terminal = Terminal::open(&site, shell);
        for line in [
            "cd .",
            "env | sort > before",
            "cd project",
            "hello",
            "cd ..",
            "env | sort > after",
            "echo at the end | rev",
        ] {
            terminal.enter(line);
        }
        terminal.shows("hello 1.0");
        terminal.shows("dne eht ta");
        site.ok("diff <(grep -v ^OLDPWD= before) <(grep -v ^OLDPWD= after)");
    }
}

#[test]
fn direnv_activates_a_project() {
    let site = Site::new();
    site.tool("hello", "1.0");
    let script = "gpustore init hello; mkdir ~/.config/direnv; gpustore hook direnv > ~/.config/direnv/direnvrc
        echo 'use gpustore' > .envrc; direnv allow; direnv exec . hello";
    assert_eq!(site.ok(script), "hello 1.0");
}

#[test]
fn values_stay_text_in_zsh_and_fish() {
    let site = Site::new();
    site.project_with_awkward_value();
    for script in [
        r#"zsh -c 'eval "$(gpustore env)"; printenv AWKWARD'"#,
        "fish -c 'gpustore env --format fish | source; printenv AWKWARD'",
    ] {
        assert_eq!(site.ok(script), crate::support::archive::AWKWARD);
    }
}

#[test]
fn job_control_works_in_a_sandboxed_shell() {
    for (kind, word) in SANDBOXES.into_iter().zip(["(sealed ", "(confined "]) {
        let site = site(&[SMALL]);
        let terminal = Terminal::open(&site, "bash --norc");
        terminal.enter(&format!("GPUSTORE_SANDBOX={kind} gpustore shell --sealed {SMALL}"));
        terminal.shows(word);
        terminal.enter("sh -c 'echo $((40 + 2)) running; exec sleep 1000'");
        terminal.shows("42 running");
        terminal.press("C-z");
        terminal.shows("Stopped");
        terminal.enter("kill %1; wait; sh -c 'echo $((40 + 3)) running; exec sleep 1000'");
        terminal.shows("43 running");
        terminal.press("C-c");
        terminal.enter("echo status $?");
        terminal.shows("status 130");
        terminal.enter("exit 5");
        terminal.enter("echo outside $?");
        terminal.shows("outside 5");
        assert_lacks(&terminal.screen(), &["no job control"]);
    }
}

//! One user's machine: a home, a store, a mirror and a folder to work in.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;

use gpustore::common::files::remove_tree;
use nix::unistd::Uid;

/// Started as root, the tests become these two users. Otherwise both are the caller, with a site each; a test that is
/// about ownership asks for [`Site::as_user`], which fails then.
pub const USERS: [u32; 2] = [60_001, 60_002];

/// Holds the sites, and the real suite's mirror and store. Every user can reach it.
pub static TEST_DIR: LazyLock<PathBuf> = LazyLock::new(|| {
    let default = || format!("/var/tmp/gpustore-tests-{}", Uid::effective()).into();
    let folder: PathBuf = std::env::var_os("GPUSTORE_TEST_DIR").map_or_else(default, PathBuf::from);
    fs::create_dir_all(&folder).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o1777)).unwrap();
    folder.canonicalize().unwrap()
});

/// A copy of the binary, since the checkout may be closed to other users.
pub static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder =
        TEST_DIR.join(format!("bin-{}", &blake3::hash(env!("CARGO_BIN_EXE_gpustore").as_bytes()).to_hex()[..8]));
    // By another process: a descriptor open for writing here could be inherited, and make the copy "busy".
    let script = r#"mkdir -p "$1" && install "$0" "$1/.$$" && mv "$1/.$$" "$1/gpustore""#;
    assert!(
        Command::new("sh")
            .args(["-c", script, env!("CARGO_BIN_EXE_gpustore")])
            .arg(&folder)
            .status()
            .unwrap()
            .success()
    );
    folder.join("gpustore")
});

pub struct Site {
    root: PathBuf,
    user: Option<u32>,
    env: BTreeMap<String, String>,
}

impl Site {
    pub fn new() -> Self {
        Self::of(USERS[0])
    }

    pub fn of(user: u32) -> Self {
        let root = tempfile::Builder::new().prefix("site-").tempdir_in(&*TEST_DIR).unwrap().keep();
        let mut site = Self { root, user: Uid::effective().is_root().then_some(user), env: BTreeMap::new() };
        fs::set_permissions(&site.root, Permissions::from_mode(0o755)).unwrap();
        for folder in ["", "home", "mirror", "work"] {
            site.make_folder(&site.root.join(folder));
        }
        let root = site.root.display().to_string();
        site.set("SITE", &root).set("HOME", format!("{root}/home")).set("GPUSTORE_HOME", format!("{root}/store"));
        site.set("GPUSTORE_MIRROR", format!("file://{root}/mirror")).set("LANG", "C.UTF-8").set("TERM", "xterm");
        site.set("PATH", format!("{}:/usr/bin:/bin", BINARY.parent().unwrap().display()));
        site
    }

    /// Runs `script` here as another user, who has a home of their own.
    #[track_caller]
    pub fn as_user(&self, user: u32, script: &str) -> Running {
        assert!(self.user.is_some(), "this test needs two users, so it must be started as root");
        let home = self.root.join(format!("home-{user}"));
        fs::create_dir_all(&home).unwrap();
        chown(&home, Some(user), Some(user)).unwrap();
        let own = format!("export XDG_CONFIG_HOME=$HOME/.config HOME={}", home.display());
        self.spawn_as(Some(user), &format!("{own}; {script}"))
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<str>) -> &mut Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn get(&self, name: &str) -> &str {
        &self.env[name]
    }

    /// A path from the working folder; `../home`, `../mirror` and `../store` lie beside it.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join("work").join(path)
    }

    fn make_folder(&self, folder: &Path) {
        if !folder.exists() {
            self.make_folder(folder.parent().unwrap());
            fs::create_dir_all(folder).unwrap();
        }
        chown(folder, self.user, self.user).unwrap();
    }

    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.path(path);
        self.make_folder(path.parent().unwrap());
        fs::write(&path, bytes).unwrap();
        chown(&path, self.user, self.user).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Copies a folder of this repository to `to`.
    pub fn copy(&self, from: &str, to: &str) {
        let from = Path::new(env!("CARGO_MANIFEST_DIR")).join(from);
        for file in walkdir::WalkDir::new(&from).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file()) {
            self.write(Path::new(to).join(file.path().strip_prefix(&from).unwrap()), fs::read(file.path()).unwrap());
        }
    }

    /// Runs `script` in bash, in a session of its own. Any failing command in it ends it.
    pub fn spawn(&self, script: &str) -> Running {
        self.spawn_as(self.user, script)
    }

    fn spawn_as(&self, user: Option<u32>, script: &str) -> Running {
        let mut command = Command::new("bash");
        command
            .args(["--norc", "-euo", "pipefail", "-c", script])
            .current_dir(self.path(""))
            .env_clear()
            .envs(&self.env);
        if let Some(user) = user {
            command.uid(user).gid(user);
        }
        // SAFETY: `setsid` is safe between `fork` and `exec`.
        unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Running { script: script.into(), child: command.spawn().unwrap() }
    }

    /// The trimmed output of a script that must succeed.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        self.spawn(script).ok()
    }

    /// What a script that must succeed says on standard error.
    #[track_caller]
    pub fn says(&self, script: &str) -> String {
        self.ok(&format!("exec 2>&1 >/dev/null\n{script}"))
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(script)).unwrap()
    }

    /// Checks that a script fails with a message that holds each of `words`, and returns the message.
    #[track_caller]
    pub fn fails(&self, script: &str, words: &[&str]) -> String {
        let output = self.spawn(script).output();
        let message = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(!output.status.success(), "`{script}` succeeded:\n{message}");
        assert!(!message.contains("panicked"), "{message}");
        assert_holds(&message, words);
        message
    }

    pub fn use_cache(&self, address: &str, key: &str) {
        self.write(
            "../home/.config/gpustore/config.toml",
            format!("caches = ['{address}']\ntrusted-keys = ['{key}']\n"),
        );
    }

    /// The names on the store's shelf of objects, hidden ones included.
    pub fn objects(&self) -> Vec<String> {
        let shelf = Path::new(self.get("GPUSTORE_HOME")).join("store");
        gpustore::common::files::children(&shelf)
            .unwrap()
            .iter()
            .map(|path| gpustore::common::files::file_name(path))
            .collect()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = remove_tree(&self.root);
    }
}

pub struct Running {
    script: String,
    pub child: Child,
}

impl Running {
    /// Closes its input and waits for it.
    pub fn output(self) -> Output {
        self.child.wait_with_output().unwrap()
    }

    #[track_caller]
    pub fn ok(self) -> String {
        let script = self.script.clone();
        let output = self.output();
        let [out, error] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success(), "{script}\n{}\n--- stdout\n{out}\n--- stderr\n{error}", output.status);
        out.trim().to_owned()
    }

    /// Signals the script's own process.
    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }
}

#[track_caller]
pub fn assert_holds(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "`{word}` is not in:\n{text}");
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, words: &[&str]) {
    for word in words {
        assert!(!text.contains(word), "`{word}` is in:\n{text}");
    }
}

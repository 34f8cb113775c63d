//! A profile as a modulefile. Unloading it puts back what each variable was.

use std::fmt::Write;

use anyhow::Result;

use crate::activate::{Activation, Gpu, JOB_COUNTS};
use crate::common::error::refuse;

/// Stands for the user's home in default values, and cannot occur in a path.
const HOME: &str = "\0";

/// The language of a modulefile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// For Lmod.
    Lua,
    /// For Environment Modules 5.1 and later.
    Tcl,
}

impl Language {
    /// `text` as one string, in which nothing is substituted.
    fn quote(self, text: &str) -> String {
        let escape = |c: char| match self {
            _ if c.is_alphanumeric() || !c.is_ascii() || " /._+-=,:;".contains(c) => c.to_string(),
            Self::Lua => format!("\\{:03}", u32::from(c)),
            Self::Tcl => format!("\\{:03o}", u32::from(c)),
        };
        format!("\"{}\"", text.chars().map(escape).collect::<String>())
    }

    /// `text` as an expression that looks up the user's home.
    fn quote_with_home(self, text: &str) -> String {
        let parts: Vec<String> = text.split(HOME).map(|part| self.quote(part)).collect();
        match self {
            Self::Lua => parts.join(r#" .. (os.getenv("HOME") or "/tmp") .. "#),
            Self::Tcl => format!("[join [list {}] [getenv HOME /tmp]]", parts.join(" ")),
        }
    }
}

/// The modulefile of a profile that is built for the host.
pub fn text(activation: &Activation, language: Language) -> Result<String> {
    let id = &activation.summary.id;
    let mut changes = activation.over_any_host(format!("{HOME}/.cache/gpustore/{id}").as_ref(), Gpu::Unknown)?;
    changes.defaults.retain(|name, _| !JOB_COUNTS.contains(&name.as_str()) && !changes.set.contains_key(name));
    changes.clear.retain(|name| !changes.set.contains_key(name) && !changes.defaults.contains_key(name));
    if let Some((name, _)) = changes.set.iter().find(|(_, value)| value.contains(['\n', '\0'])) {
        refuse!("`{name}` holds a line break or a NUL, which module systems do not pass on whole"; "leave it out of `env`");
    }

    let is_lua = language == Language::Lua;
    let title = language.quote(&format!("gpustore profile {id}"));
    let mut text = if is_lua {
        format!("whatis({title})\nfamily(\"gpustore\")\n")
    } else {
        format!("#%Module5.1\nmodule-whatis {title}\nfamily gpustore\n")
    };
    let mut line = |lua: String, tcl: String| writeln!(text, "{}", if is_lua { lua } else { tcl });
    for name in &changes.clear {
        line(
            format!("pushenv(\"{name}\", false)"),
            format!("if {{[info exists env({name})]}} {{ pushenv {name} \"\" }}"),
        )?;
    }
    for (name, value) in &changes.defaults {
        let value = language.quote_with_home(value);
        line(
            format!("pushenv(\"{name}\", os.getenv(\"{name}\") or {value})"),
            format!("pushenv {name} [getenv --return-value {name} {value}]"),
        )?;
    }
    let paths = changes.paths.iter().map(|(name, entries)| (name, entries.join(":"), ":"));
    for (name, entries, separator) in paths.chain(changes.flags.iter().map(|(name, flags)| (name, flags.clone(), " ")))
    {
        let entries = language.quote(&entries);
        line(
            format!("prepend_path(\"{name}\", {entries}, \"{separator}\")"),
            format!("prepend-path -d \"{separator}\" {name} {entries}"),
        )?;
    }
    for (name, value) in changes.set.iter().map(|(name, value)| (name, language.quote(value))) {
        line(format!("pushenv(\"{name}\", {value})"), format!("pushenv {name} {value}"))?;
    }
    Ok(text)
}

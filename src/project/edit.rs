//! Changes a project file's text and keeps the rest of it: comments, order, line ends and byte-order mark.

use anyhow::Result;
use toml_edit::{Array, DocumentMut, Item, Table, Value, value};

use crate::common::error::refuse;
use crate::common::names::Name;
use crate::host::Platform;
use crate::spec::{Request, Spec};

const BOM: &str = "\u{feff}";

/// The text of a new project file.
pub fn new_file() -> String {
    let platforms = if Platform::HOST == Platform::X86_64 {
        String::new()
    } else {
        format!("platforms = [\"{}\"]\n", Platform::HOST)
    };
    format!("format = 1\n{platforms}")
}

fn edit(text: &str, change: impl FnOnce(&mut Item) -> Result<()>) -> Result<String> {
    let (bom, body) = text.strip_prefix(BOM).map_or(("", text), |body| (BOM, body));
    let mut document: DocumentMut = body.replace("\r\n", "\n").parse()?;
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    change(document.entry("profiles").or_insert(Item::Table(implicit)))?;
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Ok(format!("{bom}{}", document.to_string().replace('\n', ending)))
}

/// Adds a profile.
pub fn add_profile(text: &str, name: &Name, request: &Request) -> Result<String> {
    edit(text, |profiles| {
        if profiles.get(&**name).is_some() {
            refuse!("the project already has a profile `{name}`"; "change it with `gpustore add`, or name a new one with `-p`");
        }
        let mut table = Table::new();
        table["spec"] = value(request.spec.to_string());
        if !request.arch.is_empty() {
            table["arch"] = value(request.arch.iter().map(ToString::to_string).collect::<Array>());
        }
        if request.slim {
            table["slim"] = value(true);
        }
        if let Some(driver) = &request.driver {
            table["driver"] = value(driver.to_string());
        }
        profiles[&**name] = Item::Table(table);
        Ok(())
    })
}

/// Replaces a profile's spec.
pub fn set_spec(text: &str, name: &Name, spec: &Spec) -> Result<String> {
    edit(text, |profiles| {
        let table = profiles.as_table_like_mut().and_then(|profiles| profiles.get_mut(name)?.as_table_like_mut());
        let Some(old) = table.and_then(|table| table.get_mut("spec")?.as_value_mut()) else {
            refuse!("the profile `{name}` comes from a matrix"; "edit the matrix by hand, then run `gpustore lock`");
        };
        let decor = old.decor().clone();
        *old = Value::from(spec.to_string());
        *old.decor_mut() = decor;
        Ok(())
    })
}

//! Writes TOML for people to read in a diff: short tables stay on one line, long ones unfold.

use anyhow::Result;
use serde::Serialize;
use toml_edit::{Item, Table, Value};

/// Wide enough for a pinned source, so that each is one line.
const WIDTH: usize = 320;
const ARRAY_WIDTH: usize = 100;

/// `value` as a TOML document.
pub fn to_toml(value: &impl Serialize) -> Result<String> {
    let mut document = toml_edit::ser::to_document(value)?;
    unfold(&mut document, 2);
    Ok(document.to_string())
}

/// The top `forced` levels unfold whatever their width.
fn unfold(table: &mut Table, forced: usize) {
    table.set_implicit(true);
    for (mut key, item) in table.iter_mut() {
        let width = item.to_string().len();
        if width > WIDTH || forced > 0 {
            *item = match std::mem::take(item).into_table().map_err(Item::into_array_of_tables) {
                Ok(table) => Item::Table(table),
                Err(Ok(tables)) => Item::ArrayOfTables(tables),
                Err(Err(other)) => other,
            };
            key.fmt();
        }
        match item {
            Item::Table(table) => unfold(table, forced.saturating_sub(1)),
            Item::ArrayOfTables(tables) => tables.iter_mut().for_each(|table| unfold(table, forced.saturating_sub(1))),
            Item::Value(Value::Array(array)) if width > ARRAY_WIDTH => {
                array.iter_mut().for_each(|value| value.decor_mut().set_prefix("\n  "));
                array.set_trailing_comma(true);
                array.set_trailing("\n");
            }
            _ => {}
        }
    }
}

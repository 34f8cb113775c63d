//! The order of the modules.

use std::path::Path;

#[test]
fn no_module_imports_a_later_one() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let library = std::fs::read_to_string(source.join("lib.rs")).unwrap();
    let order: Vec<&str> =
        library.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';')).collect();
    assert_eq!(order[order.len() - 2..], ["engine", "cli"]);
    let import = regex::Regex::new(r"crate::(\w+|\{[^;]*)").unwrap();
    for (at, module) in order.iter().enumerate() {
        let files = walkdir::WalkDir::new(source.join(module)).into_iter().map(Result::unwrap);
        for file in files.filter(|file| file.file_type().is_file()) {
            let text = std::fs::read_to_string(file.path()).unwrap();
            for found in import.captures_iter(&text) {
                let later = found[1].split(|c: char| !c.is_alphabetic()).find(|word| order[at + 1..].contains(word));
                assert_eq!(later, None, "in {}", file.path().display());
            }
            let depth = file.depth() + usize::from(file.file_name() != "mod.rs");
            assert!(!text.contains(&"super::".repeat(depth)), "{} climbs out of its module", file.path().display());
        }
    }
    let table =
        include_str!("../../ARCHITECTURE.md").lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert_eq!(table.take(order.len()).collect::<Vec<_>>(), order);
}

//! Seeded properties of the parsers.

use std::io::{BufReader, Read};

use gpustore::activate::changes::{Changes, Env, undo};
use gpustore::common::names::RelPath;
use gpustore::host::elf::Elf;
use gpustore::spec::Spec;
use gpustore::spec::arch::Archs;
use gpustore::unpack::decode::decompress;
use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const TERM_END: &str = "(-[0-9]{1,2}(\\.[0-9]{1,2}){0,2})?(@[a-z]{1,5})?(:[a-z]{1,4}(,[a-z]{1,4})?)?";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_spec_ignores_order_case_and_spaces(ends in btree_map("[a-z]{1,6}", TERM_END, 1..5)) {
        let terms: Vec<String> = ends.iter().map(|(name, end)| format!("{name}{end}")).collect();
        let other: Vec<String> = terms.iter().rev().map(|term| term.to_uppercase()).collect();
        prop_assert_eq!(terms.join("+").parse::<Spec>().unwrap(), other.join(" + ").parse::<Spec>().unwrap());
    }

    #[test]
    fn what_parses_prints_as_itself(text in "[a-cA-C0-9+@:,.=_ é-]{0,16}|(sm_?|gfx|h)?[0-9.]{1,4}[af]?(\\+PTX)?") {
        if let Ok(spec) = text.parse::<Spec>() {
            prop_assert_eq!(spec.to_string().parse::<Spec>().unwrap(), spec);
        }
        if let Ok(archs) = text.parse::<Archs>() {
            prop_assert_eq!(gpustore::common::commas(archs.iter()).parse::<Archs>().unwrap(), archs);
        }
    }

    #[test]
    fn a_link_never_leads_out_and_its_text_leads_back(path in "[ab./]{1,12}", text in "[ab./]{0,12}") {
        if let Ok(path) = path.parse::<RelPath>() && let Ok(target) = path.follow(&text) {
            prop_assert!(!target.starts_with('/') && target.split('/').all(|part| part != ".."));
            prop_assert_eq!(path.follow(&path.link_text(&target)).unwrap(), target);
        }
    }

    #[test]
    fn activation_is_undone_exactly(
        env in btree_map("[A-D](PATH)?", ".{0,6}", 0..6),
        set in btree_map("[A-D]", ".{0,6}", 0..3),
        paths in btree_map("[A-D]PATH", vec("[a-c:]{0,3}", 0..3), 0..3),
        clear in btree_set("[A-D]", 0..3),
    ) {
        let (env, changes): (Env, _) = (env, Changes { clear, paths, set, ..Changes::default() });
        let once = changes.apply(&env).unwrap();
        prop_assert_eq!(changes.apply(&once).unwrap(), once.clone());
        prop_assert_eq!(undo(&once), env);
    }

    #[test]
    fn bzip2_streams_decode_whole_or_not_at_all(parts in vec(vec(0..4_u8, 0..300), 1..4), cut in 1..12_usize) {
        let mut packed = Vec::new();
        for part in &parts {
            bzip2::read::BzEncoder::new(part.as_slice(), bzip2::Compression::fast()).read_to_end(&mut packed).unwrap();
        }
        let decode = |bytes| {
            let mut decoded = Vec::new();
            decompress("bz2", BufReader::with_capacity(7, bytes)).unwrap().read_to_end(&mut decoded).map(|_| decoded)
        };
        prop_assert_eq!(decode(packed.as_slice()).unwrap(), parts.concat());
        prop_assert!(decode(&packed[..cut]).is_err() || parts[0].is_empty());
    }

    #[test]
    fn a_damaged_binary_is_read_or_refused(edits in vec((0..4096_usize, any::<u8>()), 0..40)) {
        let mut bytes = std::fs::read("/bin/true").unwrap();
        let size = bytes.len();
let is_whole = edits.is_empty();
        // Its headers are at both ends.
        for (at, byte) in edits {
            bytes[if at % 2 == 0 { at / 2 } else { size - 1 - at / 2 }] = byte;
        }
        let read = Elf::read(std::io::Cursor::new(bytes));
        prop_assert!(!is_whole || read.unwrap().unwrap().needed.iter().any(|name| name.starts_with("libc.")));
    }
}

//! Specs, architectures, ranges and paths print as something that parses to the same.
#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use gpustore::common::names::RelPath;
use gpustore::spec::{Spec, arch::Archs, version::Range};

fn round_trip<T: FromStr + Display + PartialEq + Debug>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse::<T>().ok(), Some(value));
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    round_trip::<Spec>(text);
    round_trip::<Range>(text);
    round_trip::<RelPath>(text);
    if let Ok(archs) = text.parse::<Archs>() {
        assert_eq!(gpustore::common::commas(archs.iter()).parse::<Archs>().ok(), Some(archs));
    }
});

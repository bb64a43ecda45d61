//! Shipped packages.

use std::sync::atomic::{AtomicUsize, Ordering};

use wavemend::container::{self, ContainerError, Destination, Input, Member, Selection};

use super::build::grow;
use super::rewrite;
use crate::support::{Scratch, vendor};

/// From an independent survey of the same packages.
const OBJECTS: [(&str, usize); 8] = [
    ("librocrand1", 7),
    ("libhsa-runtime64-1", 29),
    ("jax-rocm10-plugin", 162),
    ("pennylane-lightning-amdgpu", 30),
    ("bitsandbytes", 218),
    ("amd-aiter", 2613),
    ("cupy-rocm-5-0", 27),
    ("librocsparse0", 777),
];

#[test]
#[ignore = "needs vendor packages"]
fn every_shipped_object_is_found() {
    for (name, objects) in
        OBJECTS.into_iter().filter(|(name, _)| vendor::names().any(|it| it == *name))
    {
        let input = Input::open(vendor::package(name)).unwrap();
        let check = |member: &Member<'_>| {
            assert!(member.bytes.is_ok() && member.location.target.is_some(), "{}", member.location)
        };
        let tallies =
            container::visit(&[input], &Selection::default(), check, Ok::<_, ContainerError>);
        assert_eq!(tallies.unwrap()[0].as_ref().unwrap().objects, objects, "{name}");
    }
}

#[test]
#[ignore = "needs vendor packages"]
fn shipped_files_come_back_unchanged_and_take_larger_code() {
    // The runtime's objects are arrays in its data, so they cannot grow.
    for name in vendor::names().filter(|&name| name != "libhsa-runtime64-1") {
        let (scratch, package) = (Scratch::new(), vendor::package(name));
        let input = Input::open(&package).unwrap();
        rewrite(&input, Destination::Path(&scratch.path("copy")), <[u8]>::to_vec).unwrap();
        scratch
            .run("diff", ["-r", "--no-dereference", "copy", &package.to_string_lossy()])
            .exits(0);

        let changed = AtomicUsize::new(0);
        let count_and_grow = |bytes: &[u8]| {
            changed.fetch_add(1, Ordering::Relaxed);
            grow(5000)(bytes)
        };
        rewrite(&input, Destination::Nowhere, count_and_grow).unwrap();
        assert!(OBJECTS.contains(&(name, changed.into_inner())), "{name}");
    }
}

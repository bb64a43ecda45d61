//! Real compiler output for every family.

use std::fs;

use wavemend::container::{ContainerError, Input, Selection, visit};

use crate::support::{is_full_campaign, libclc, llvm, repository, vendor};

pub(crate) struct Sample {
    pub name: String,
    pub object: Vec<u8>,
}

/// The code objects of a vendor package for one processor.
pub(crate) fn shipped(package: &str, processor: &str) -> Vec<Sample> {
    let (mut selection, mut samples) = (Selection::default(), Vec::new());
    selection.targets.push(processor.parse().unwrap());
    let keep = |object| {
        samples.push(Sample { name: format!("{package} {processor} {}", samples.len()), object });
        Ok::<(), ContainerError>(())
    };
    let input = Input::open(vendor::package(package)).unwrap();
    visit(&[input], &selection, |member| member.bytes.unwrap().to_vec(), keep).unwrap();
    samples
}

pub(crate) fn libclc(target: &str) -> Sample {
    Sample {
        name: format!("libclc {target}"),
        object: llvm::assemble(target, &libclc::assembly(target, "-O2")),
    }
}

/// libclc, and in a full campaign Triton's matrix kernels and what LLVM 24 made of JAX's.
pub(crate) fn all() -> Vec<Sample> {
    let mut samples: Vec<_> = llvm::FAMILIES.into_iter().map(libclc).collect();
    if is_full_campaign() {
        let kernels =
            fs::read_dir(repository(".cache/triton")).expect("run scripts/compile-triton");
        let mut paths: Vec<_> = kernels.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        samples.extend(paths.iter().map(|path| Sample {
            name: format!("triton {}", path.file_stem().unwrap().display()),
            object: fs::read(path).unwrap(),
        }));
        for processor in ["gfx942", "gfx1030", "gfx1200", "gfx1250"] {
            samples.extend(shipped("jax-rocm10-plugin", processor));
        }
    }
    samples
}

use wavemend::{CodeObject, NameFilter};

use super::{REDUCE, SAXPY, apply_script, with_samples};
use crate::support::{Scratch, llvm};

/// Each function that differs, and its changed lines with their signs.
fn changes(old: &[u8], new: &[u8]) -> Vec<String> {
    let [old, new] = [old, new].map(|it| CodeObject::parse(it).unwrap());
    let mut changes = Vec::new();
    for function in wavemend::diff(&old, &new, &NameFilter::default()) {
        changes.push(function.name);
        let lines =
            function.hunks.into_iter().flatten().filter(|it| it.old.is_none() || it.new.is_none());
        changes.extend(
            lines.map(|it| format!("{}{}", if it.old.is_none() { '+' } else { '-' }, it.text)),
        );
    }
    changes
}

const GROW: &str = "[[edit]]\nfunction = 'scale'\nmatch = 'v_fma*'\ninsert_before = 's_sleep 1'";

#[test]
fn code_that_only_moved_is_no_difference() {
    let many = GROW.replace("'s_sleep 1'", &format!("{:?}", ["s_sleep 1"; 100]));
    let changes = changes(SAXPY, &apply_script(SAXPY, &many).unwrap());
    assert_eq!(
        (changes[0].as_str(), &changes[1..]),
        ("scale", &vec!["+s_sleep 1".to_owned(); 100][..])
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_branch_differs_if_it_leads_elsewhere() {
    let build = |body: &str| {
        llvm::assemble("gfx900", &llvm::kernel("gfx900", "k", &body.replace("; ", "\n")))
    };
    let old = build("s_cbranch_scc0 .Lx; s_sleep 1; .Lx: s_sleep 2; s_endpgm");
    let longer =
        build("s_cbranch_scc0 .Lx; .Ly: s_sleep 1; s_cbranch_scc1 .Ly; .Lx: s_sleep 2; s_endpgm");
    let elsewhere = build("s_cbranch_scc0 .Lx; s_sleep 1; s_sleep 2; .Lx: s_endpgm");
    assert_eq!(changes(&old, &longer), ["k", "+s_cbranch_scc1 .L1"]);
    assert_eq!(changes(&old, &elsewhere), ["k", "-s_cbranch_scc0 .L1", "+s_cbranch_scc0 .L1"]);
}

#[test]
fn a_dry_run_shows_what_diff_would_and_writes_nothing() {
    let scratch = with_samples();
    scratch.write("p.toml", GROW);
    let dry = scratch
        .wavemend("patch samples/saxpy.co --script p.toml -o out.co --dry-run")
        .exits(0)
        .stdout;
    assert!(!scratch.path("out.co").exists());
    scratch.wavemend("patch samples/saxpy.co --script p.toml -o out.co").exits(0);
    let diff = scratch.wavemend("diff samples/saxpy.co out.co").exits(1).stdout;
    let function = diff.split("\n\n").nth(1).unwrap();
    assert!(
        function.starts_with("scale: 16 -> 20 bytes (+4)\n") && dry.contains(function),
        "{dry}{diff}"
    );
    scratch.wavemend("diff samples/saxpy.co out.co --function saxpy").exits(0);
    scratch.wavemend("diff samples/saxpy.co out.co --function saxpi").exits(2);
    scratch.wavemend("diff out.co out.co").exits(0);
}

#[test]
fn members_and_functions_that_come_or_go_are_differences() {
    let scratch = with_samples();
    for (path, object) in [("old/a", SAXPY), ("old/b", SAXPY), ("new/a", SAXPY), ("new/c", REDUCE)]
    {
        scratch.write(path, object);
    }
    let json = scratch.wavemend("diff old new --format json").exits(1).json();
    let objects = json["objects"].as_array().unwrap().iter();
    let states: Vec<_> =
        objects.map(|it| ["member", "state"].map(|key| it[key].as_str().unwrap())).collect();
    assert_eq!(states, [["a", "same"], ["c", "added"], ["b", "removed"]]);
    assert_eq!(changes(SAXPY, REDUCE), ["reduce", "scale", "saxpy"]);
    scratch.wavemend("diff old p.toml").exits(2);
}

/// The names of the resources and properties that differ.
fn declarations(old: &[u8], new: &[u8]) -> Vec<String> {
    let [old, new] = [old, new].map(|it| CodeObject::parse(it).unwrap());
    let mut names = Vec::new();
    for function in wavemend::diff(&old, &new, &NameFilter::default()) {
        names.extend(function.resources.iter().map(|it| it.resource.to_owned()));
        names.extend(function.properties.into_iter().map(|it| it.property));
    }
    names
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_field_of_the_descriptor_has_the_name_of_its_directive() {
    let fields = "float_round_mode_32 float_round_mode_16_64 float_denorm_mode_32 \
                  float_denorm_mode_16_64 fp16_overflow kernarg_size uses_dynamic_stack \
                  system_sgpr_workgroup_id_y system_vgpr_workitem_id exception_int_div_zero \
                  user_sgpr_dispatch_ptr user_sgpr_kernarg_segment_ptr enable_private_segment";
    for (target, own) in [
        ("gfx942", "ieee_mode dx10_clamp tg_split user_sgpr_kernarg_preload_length"),
        ("gfx1200", "round_robin_scheduling memory_ordered forward_progress inst_pref_size"),
    ] {
        for field in fields.split_whitespace().chain(own.split_whitespace()) {
            let [old, new] = [0, 1].map(|value| {
                let directives = format!(
                    ".amdhsa_next_free_vgpr 64\n.amdhsa_next_free_sgpr 64\n\
                     .amdhsa_user_sgpr_count 8\n.amdhsa_{field} {value}"
                );
                let source = llvm::kernel_with(target, "k", "s_endpgm", &directives);
                llvm::assemble_relocatable(target, &source)
            });
            assert_eq!(declarations(&old, &new), [field], "{target}");
        }
    }
}

#[test]
fn every_bit_of_a_descriptor_counts() {
    use object::{Object, ObjectSection, ObjectSymbol};
    let file = object::File::parse(REDUCE).unwrap();
    let (symbol, section) = (file.symbol_by_name("reduce.kd"), file.section_by_name(".rodata"));
    let (symbol, section) = (symbol.unwrap(), section.unwrap());
    let start = (section.file_range().unwrap().0 + symbol.address() - section.address()) as usize;
    let entry_offset = 16..24;
    for bit in (0..64 * 8).filter(|bit| !entry_offset.contains(&(bit / 8))) {
        let mut changed = REDUCE.to_vec();
        changed[start + bit / 8] ^= 1 << (bit % 8);
        assert!(!declarations(REDUCE, &changed).is_empty(), "bit {bit}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_metadata_counts_unless_it_only_describes_the_source() {
    let kernel = llvm::kernel("gfx900", "k", "s_endpgm");
    let build = |keys: &str| llvm::assemble("gfx900", &(kernel.clone() + &llvm::note("k", keys)));
    let argument = ".args: [{.name: n, .offset: 0, .size: 4, .value_kind: by_value}]";
    let old = build(argument);
    for (keys, expected) in [
        (argument.replace(".size: 4", ".size: 8"), &[".args[0]"][..]),
        (String::new(), &[".args[0]"]),
        (format!("{argument}\n.kernarg_segment_size: 8"), &[".kernarg_segment_size"]),
        (format!("{argument}\n.reqd_workgroup_size: [16, 16, 1]"), &[".reqd_workgroup_size"]),
        (format!("{argument}\n.vgpr_spill_count: 1"), &[".vgpr_spill_count"]),
        (argument.replace(".name: n", ".name: count") + "\n.language: HIP", &[]),
    ] {
        assert_eq!(declarations(&old, &build(&keys)), expected, "{keys}");
    }
    let plain = llvm::assemble("gfx900", &llvm::function("k", "s_endpgm"));
    assert_eq!(declarations(&old, &plain), ["kind"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn another_target_and_a_kernel_without_code_of_its_own_are_differences() {
    let build = |target, size| {
        let directives = format!(
            ".amdhsa_next_free_vgpr 8\n.amdhsa_next_free_sgpr 8\n.amdhsa_kernarg_size {size}"
        );
        let source = llvm::kernel_with(target, "empty", "", &directives);
        llvm::assemble(target, &(source + &llvm::kernel(target, "k", "s_endpgm")))
    };
    let scratch = Scratch::new();
    scratch.write("old", build("gfx900", 0));
    for (new, expected) in [
        (build("gfx900", 8), "empty: 0 bytes, kernarg_size 0 -> 8\n"),
        (build("gfx902", 0), "  target gfx900 -> gfx902\n"),
    ] {
        scratch.write("new", new);
        let report = scratch.wavemend("diff old new").exits(1).stdout;
        assert!(report.contains(expected), "{report}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn functions_pair_up_in_any_link_order() {
    // Each has a local function of the same name, and a call through the GOT.
    let [a, b] = [("a", 3), ("b", 5)].map(|(name, factor)| {
        let module = format!(
            "define internal i32 @local(i32 %x) noinline {{
               %y = mul i32 %x, {factor}
               ret i32 %y
             }}
             define i32 @shared_{name}(i32 %x) noinline {{ ret i32 %x }}
             define amdgpu_kernel void @{name}(ptr %out, i32 %x) {{
               %y = call i32 @local(i32 %x)
               %z = call i32 @shared_{name}(i32 %y)
               store i32 %z, ptr %out
               ret void
             }}"
        );
        llvm::assemble_relocatable("gfx900", &llvm::compile_ir("gfx900", module.as_bytes(), ""))
    });
    for options in ["", "--strip-all"] {
        let changes = changes(&llvm::link(&[&a, &b], options), &llvm::link(&[&b, &a], options));
        assert!(changes.is_empty(), "{options}: {changes:?}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn bundles_pair_up_in_any_link_order() {
    let scratch = Scratch::new();
    let kernel = |name: &str, value: u32| {
        format!("extern \"C\" __attribute__((global)) void {name}(int *p) {{ *p = {value}; }}\n")
    };
    let launch = "struct dim3 { unsigned x, y, z; };\nextern \"C\" int \
                  hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);\n";
    for (unit, source) in
        [("a", kernel("a", 1)), ("b", kernel("b", 2)), ("c", kernel("b", 3) + &kernel("c", 4))]
    {
        scratch.write(&format!("{unit}.hip"), format!("{launch}{source}"));
        scratch.tool(&format!(
            "clang-22 -xhip -nogpuinc -nogpulib --offload-arch=gfx900 -O2 -fPIC -c {unit}.hip"
        ));
    }
    for (library, units) in [("ab", "a.o b.o"), ("ba", "b.o a.o"), ("ca", "c.o a.o")] {
        scratch.tool(&format!("ld.lld-22 --threads=1 -shared {units} -o {library}"));
    }
    scratch.wavemend("diff ab ba").exits(0);
    scratch.wavemend("diff ab ca --function a").exits(0);
    let report = scratch.wavemend("diff ab ca --format json").exits(1).json();
    let functions = report["objects"][0]["functions"].as_array().unwrap().iter();
    let found: Vec<_> =
        functions.map(|it| (it["name"].as_str().unwrap(), it["old_size"].is_null())).collect();
    assert_eq!(
        (found, &report["summary"]["changed"]),
        (vec![("b", false), ("c", true)], &1.into())
    );
}

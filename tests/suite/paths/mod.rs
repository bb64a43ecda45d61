//! Findings are dropped only where no wave can meet them.

mod machine;
mod programs;

use wavemend::analysis::Analyses;
use wavemend::ir::Program;
use wavemend::{AuditOptions, CodeObject, FixOptions, NameFilter, audit, decode_functions, fix};

use self::machine::{Breach, Kernel};
use crate::control_flow::{NOTHING, verdicts};
use crate::support::llvm::{assemble, assemble_relocatable, kernel};
use crate::support::{is_full_campaign, random};

const TARGET: &str = "gfx906 -xnack";
/// What each of the two inputs may be: every small value, and the ends of both orders.
const INPUTS: [u32; 10] = [0, 1, 2, 3, 4, 5, 0x7fff_ffff, 0x8000_0000, u32::MAX - 1, u32::MAX];

fn kernels(bytes: &[u8]) -> Vec<Kernel> {
    let object = CodeObject::parse(bytes).unwrap();
    decode_functions(&object, &NameFilter::default()).map(Kernel::new).collect()
}

fn breaches(kernel: &Kernel) -> Vec<Breach> {
    INPUTS.iter().flat_map(|&a| INPUTS.iter().filter_map(move |&b| kernel.run([a, b]))).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn every_breach_that_some_input_meets_is_reported_and_repaired() {
    let (mut programs, mut with_breach, mut cleared) = (0, 0, 0);
    for seed in 0..if is_full_campaign() { 200 } else { 8 } {
        let mut random = random(seed);
        let bodies: Vec<String> =
            (0..250).map(|number| programs::generate(&mut random, number)).collect();
        let source: String = bodies
            .iter()
            .enumerate()
            .map(|(number, body)| kernel(TARGET, &format!("k{number}"), body))
            .collect();
        let bytes = assemble(TARGET, &source);
        let object = CodeObject::parse(&bytes).unwrap();

        let mut options = AuditOptions::default();
        let found = audit(&object, &options);
        assert_eq!(found.unanalysed, []);
        options.every_path = true;
        let on_every_path = audit(&object, &options).findings;
        let repaired = kernels(&fix(&object, &FixOptions::default()).unwrap().bytes);

        for ((kernel, repaired), body) in kernels(&bytes).iter().zip(&repaired).zip(&bodies) {
            let findings: Vec<_> =
                found.findings.iter().filter(|it| it.function == kernel.name).collect();
            let breaches = breaches(kernel);
            for breach in &breaches {
                // One missing wait is one finding, so it may stand at an earlier consumer.
                let is_reported = findings.iter().any(|it| {
                    breach.path.contains(&it.address)
                        && (it.rule.id() == "valu-sgpr-vmem") == breach.is_hazard
                });
                assert!(is_reported, "seed {seed}: {breach:x?} is not reported in\n{body}");
            }
            assert_eq!(
                self::breaches(repaired).first(),
                None,
                "seed {seed}: after the repair of\n{body}"
            );
            programs += 1;
            with_breach += usize::from(!breaches.is_empty());
            cleared += usize::from(
                findings.len()
                    < on_every_path.iter().filter(|it| it.function == kernel.name).count(),
            );
        }
    }
    println!(
        "{programs} programs: {with_breach} meet a breach, and {cleared} lose a finding by proof"
    );
    assert!(with_breach > programs / 5 && cleared > programs / 10);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_subroutine_returns_to_its_own_caller_through_nested_calls() {
    let body = |after_second: &str| {
        format!(
            "s_call_b64 s[10:11], .Louter; v_mov_b32 v3, v2; global_load_dword v2, v0, s[0:1]; \
             s_call_b64 s[10:11], .Louter; {after_second}; v_mov_b32 v4, v2; s_endpgm; \
             .Louter:; s_call_b64 s[12:13], .Linner; s_setpc_b64 s[10:11]; .Linner:; s_setpc_b64 s[12:13]"
        )
    };
    assert_eq!(verdicts(TARGET, &body("s_waitcnt vmcnt(0)")), NOTHING);
    assert_eq!(verdicts(TARGET, &body("s_nop 0")), ["error load-raw v_mov_b32_e32"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_constant_index_names_one_register() {
    let read = |index: &str| {
        let body = format!(
            "s_mov_b32 m0, {index}; global_load_b32 v7, v1, s[4:5]; v_movrels_b32 v2, v4; s_endpgm"
        );
        verdicts("gfx1100", &body)
    };
    assert_eq!(read("3"), ["error load-raw v_movrels_b32_e32"]);
    assert_eq!(read("2"), NOTHING);
    assert_eq!(read("s6"), ["note load-raw v_movrels_b32_e32"]);

    let indexed = |index: u8| {
        let body = format!(
            "global_load_dword v7, v1, s[4:5]; s_set_gpr_idx_on {index}, gpr_idx(SRC0); v_mov_b32 v2, v4; s_set_gpr_idx_off; s_endpgm"
        );
        verdicts(TARGET, &body)
    };
    assert_eq!(indexed(3), ["error load-raw v_mov_b32_e32"]);
    assert_eq!(indexed(4), NOTHING);
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_rest_of_a_partly_read_result_is_followed_across_a_branch() {
    let body = "s_setreg_imm32_b32 hwreg(26, 0, 2), 2; v_add_f64 v[2:3], v[6:7], v[8:9]; v_mov_b32 v5, v2; \
                s_cbranch_scc1 1; s_nop 0; global_store_b32 v[0:1], v3, off; s_endpgm";
    assert!(
        verdicts("gfx1201", body).contains(&"error expert-valu-result global_store_b32".to_owned())
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_value_that_may_have_changed_unseen_proves_nothing() {
    let guarded = |test: &str, between: &str| {
        let body = format!(
            "{test}; s_cbranch_scc1 .Lskipped; global_load_b32 v1, v0, s[0:1]; .Lskipped:; {between}; \
             s_cbranch_scc1 .Luse; s_wait_loadcnt 0; .Luse:; v_mov_b32 v2, v1; s_endpgm"
        );
        verdicts("gfx1201", &body)
    };
    let (test, error) = ("s_cmp_eq_u32 s6, 0", ["error load-raw v_mov_b32_e32"]);
    assert_eq!(guarded(test, test), NOTHING);
    assert_eq!(guarded(test, "s_setreg_b32 hwreg(4, 9, 1), s7"), error);
    assert_eq!(guarded(test, &format!("s_movreld_b32 s4, s7; {test}")), error);
    assert_eq!(guarded("s_cmp_eq_u32 ttmp2, 0", "s_trap 3; s_cmp_eq_u32 ttmp2, 0"), error);
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_sign_of_a_relocated_literal_is_unknown() {
    let body = "s_getpc_b64 s[8:9]; s_mov_b32 s10, elsewhere@abs32@lo; s_cmp_ge_i32 s10, 0; \
                s_cbranch_scc1 .Lend; s_setpc_b64 s[8:9]; .Lend:; s_endpgm";
    let bytes = assemble_relocatable(TARGET, &kernel(TARGET, "k", &body.replace("; ", "\n")));
    let object = CodeObject::parse(&bytes).unwrap();
    let program = Program::new(&object);
    let function = program.function(program.find("k").unwrap());
    assert!(!Analyses::new(&program, &function).loops().is_empty(), "the jump back is lost");
}

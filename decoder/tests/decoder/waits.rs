//! Waits, and the other instructions that repairs make.

use wavemend_decoder::{Counter, Family, Processor, Wait};

use crate::{assemble, isa};

#[test]
fn any_limits_survive_being_made_into_instructions() {
    let mut rng = fastrand::Rng::with_seed(1);
    for processor in Processor::all() {
        for _ in 0..100 {
            let mut wanted = Wait::NONE;
            for counter in Counter::ALL {
                if let Some(most) = processor.counter_max(counter).filter(|_| rng.bool()) {
                    wanted = wanted.with(counter, rng.u8(..most));
                }
            }
            let made =
                isa(processor.name()).waits(wanted).map(|instruction| instruction.wait().unwrap());
            assert_eq!(made.fold(Wait::NONE, Wait::and), wanted, "{processor}");
        }
    }
}

#[test]
fn limits_are_read_from_every_kind_of_wait() {
    let only = |counter, limit| Some(Wait::NONE.with(counter, limit));
    let cases = [
        ("gfx803", "s_waitcnt 0xc07f", only(Counter::Lgkm, 0)),
        ("gfx900", "s_waitcnt 0x0f7f", only(Counter::Vm, 15)),
        ("gfx1030", "s_waitcnt_vscnt null, 2", only(Counter::Store, 2)),
        ("gfx1030", "s_waitcnt_vscnt s0, 2", Some(Wait::NONE)),
        ("gfx1010", "s_waitcnt_depctr 0xffe3", only(Counter::VmVsrc, 0)),
        ("gfx1100", "v_interp_p10_f32 v0, v1, v2, v3 wait_exp:2", only(Counter::Exp, 2)),
        (
            "gfx1200",
            "ds_param_load v0, attr0.x wait_va_vdst:15 wait_vm_vsrc:0",
            only(Counter::VmVsrc, 0),
        ),
        ("gfx1200", "s_wait_kmcnt 0x40", Some(Wait::NONE)),
        ("gfx1200", "s_nop 0", None),
    ];
    for (processor, line, expected) in cases {
        assert_eq!(assemble(processor, line).wait(), expected, "{line}");
    }
    assert_eq!(assemble("gfx1250", "s_wait_idle").wait().unwrap().limit(Counter::Tensor), Some(0));
}

#[test]
fn a_wait_takes_only_limits_that_it_can_hold() {
    let wait = assemble("gfx1030", "s_waitcnt vmcnt(1)");
    assert_eq!(
        wait.with_wait(Wait::NONE.with(Counter::Lgkm, 3)).unwrap().to_string(),
        "s_waitcnt lgkmcnt(3)"
    );
    assert_eq!(wait.with_wait(Wait::NONE.with(Counter::Store, 0)), None);
    assert_eq!(assemble("gfx1200", "s_wait_idle").with_wait(Wait::NONE), None);
}

#[test]
fn every_processor_has_the_instructions_of_repairs() {
    for processor in Processor::all() {
        let isa = isa(processor.name());
        assert_eq!(isa.nop(3).to_string(), "s_nop 2");
        assert_eq!(isa.nop(u8::MAX).wait_states(), processor.longest_nop());
        assert_eq!(isa.branch(-3).branch_offset(), Some(-12));
        assert_eq!(isa.vector_nop().words(), [0x7e00_0000]);
        assert_eq!(isa.vector_move(263).to_string(), "v_mov_b32_e32 v7, v7");
        if processor.family() >= Family::Gfx101 {
            assert_eq!(isa.scalar_move_to_null().to_string(), "s_mov_b32 null, 0");
            assert_eq!(isa.rewrite_vcc().to_string(), "s_mov_b32 vcc_lo, vcc_lo");
        } else {
            assert_eq!(isa.rewrite_vcc().to_string(), "s_mov_b64 vcc, vcc");
        }
        assert_eq!(
            isa.scalar_writeback().is_some(),
            (Family::Gfx8..=Family::Gfx101).contains(&processor.family())
        );
    }
}

#[test]
fn the_old_wait_on_gfx12_keeps_its_text_and_waits_for_idle() {
    let wait = assemble("gfx1200", "s_waitcnt vmcnt(3)");
    assert_eq!(wait.to_string(), "s_waitcnt vmcnt(3)");
    assert_eq!(wait.wait(), assemble("gfx1200", "s_wait_idle").wait());
}

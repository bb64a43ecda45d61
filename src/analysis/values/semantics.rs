//! What scalar instructions compute. One that has no row here writes an unknown value.

use super::terms::BinaryOp::{self, *};

#[derive(Clone, Copy, Debug)]
pub(super) enum Meaning {
    Move,
    /// SCC chooses between the two sources.
    Select,
    /// Of a 64-bit result, only the low word is followed.
    Arithmetic(BinaryOp, Scc),
    /// Word by word, perhaps with the second source inverted. SCC says whether the result is not 0.
    Logic(BinaryOp, bool),
    /// The destination gets EXEC, and EXEC the result on the source and EXEC.
    SaveExec(BinaryOp),
    Minimum(Order),
    Maximum(Order),
    Compare(Comparison, Order),
    /// SCC says whether the bit is set, or for `false`, clear.
    TestBit(bool),
    /// The low byte of the source becomes the index of `s_set_gpr_idx_on`.
    SetIndex,
}

/// What SCC becomes, where that is followed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Scc {
    Other,
    Carry,
    Borrow,
    Nonzero,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Order {
    Unsigned,
    Signed,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// By mnemonic, without `s_`.
#[rustfmt::skip]
const MEANINGS: &[(&[&str], Meaning)] = {
    use Meaning::*;
    &[
        (&["mov_b32", "mov_b64", "movk_i32"],                         Move),
        (&["cselect_b32", "cselect_b64"],                             Select),
        (&["add_u32", "add_co_u32"],                                  Arithmetic(Add, Scc::Carry)),
        (&["add_i32", "add_co_i32", "addk_i32", "addk_co_i32", "add_nc_u64"], Arithmetic(Add, Scc::Other)),
        (&["sub_u32", "sub_co_u32"],                                  Arithmetic(Subtract, Scc::Borrow)),
        (&["sub_i32", "sub_co_i32"],                                  Arithmetic(Subtract, Scc::Other)),
        (&["mul_i32", "mulk_i32"],                                    Arithmetic(Multiply, Scc::Other)),
        (&["lshl_b32"],                                               Arithmetic(ShiftLeft, Scc::Nonzero)),
        (&["lshr_b32"],                                               Arithmetic(ShiftRight, Scc::Nonzero)),
        (&["and_b32", "and_b64"],                                     Logic(And, false)),
        (&["andn2_b32", "andn2_b64", "and_not1_b32", "and_not1_b64"], Logic(And, true)),
        (&["or_b32", "or_b64"],                                       Logic(Or, false)),
        (&["xor_b32", "xor_b64"],                                     Logic(Xor, false)),
        (&["and_saveexec_b32", "and_saveexec_b64"],                   SaveExec(And)),
        (&["or_saveexec_b32", "or_saveexec_b64"],                     SaveExec(Or)),
        (&["min_u32"],                                                Minimum(Order::Unsigned)),
        (&["min_i32"],                                                Minimum(Order::Signed)),
        (&["max_u32"],                                                Maximum(Order::Unsigned)),
        (&["max_i32"],                                                Maximum(Order::Signed)),
        (&["bitcmp0_b32"],                                            TestBit(false)),
        (&["bitcmp1_b32"],                                            TestBit(true)),
        (&["set_gpr_idx_on", "set_gpr_idx_idx"],                      SetIndex),
    ]
};

/// The parts of `s_cmp_*` and `s_cmpk_*`.
const COMPARISONS: [(&str, Comparison); 6] = {
    use Comparison::*;
    [("eq", Eq), ("lg", Ne), ("lt", Lt), ("le", Le), ("gt", Gt), ("ge", Ge)]
};
const COMPARED_TYPES: [(&str, Order); 3] =
    [("u32", Order::Unsigned), ("i32", Order::Signed), ("u64", Order::Unsigned)];

pub(super) fn meaning(mnemonic: &str) -> Option<Meaning> {
    let name = mnemonic.strip_prefix("s_")?;
    if let Some(rest) = name.strip_prefix("cmp_").or(name.strip_prefix("cmpk_")) {
        let (comparison, compared) = rest.split_once('_')?;
        let comparison = COMPARISONS.iter().find(|row| row.0 == comparison)?.1;
        return Some(Meaning::Compare(
            comparison,
            COMPARED_TYPES.iter().find(|row| row.0 == compared)?.1,
        ));
    }
    MEANINGS.iter().find(|row| row.0.contains(&name)).map(|row| row.1)
}

//! Runs one wave of a generated kernel from its text, and stops at the first rule that it breaks.

use std::collections::{HashMap, VecDeque};

use wavemend::DecodedFunction;

/// Some loops never end, or take billions of trips.
const MAX_STEPS: usize = 400;
const VCC: usize = 106;
/// Between a VALU's write of an SGPR and a memory instruction's read of it.
const HAZARD_WAIT_STATES: u64 = 5;
const MAX_VMCNT: usize = 63;

#[derive(PartialEq, Eq, Debug)]
pub(super) struct Breach {
    pub is_hazard: bool,
    pub inputs: [u32; 2],
    /// The instructions after the producer, up to and including the consumer.
    pub path: Vec<u64>,
}

#[derive(Clone, Copy)]
enum Operand {
    /// The first register, and whether it is a pair.
    Scalar(usize, bool),
    Vector(u8),
    Number(u64),
}

struct Line {
    mnemonic: String,
    operands: Vec<Operand>,
    next: u64,
}

pub(super) struct Kernel {
    pub name: String,
    entry: u64,
    lines: HashMap<u64, Line>,
}

fn operand(text: &str) -> Operand {
    if text == "vcc" {
        Operand::Scalar(VCC, true)
    } else if let Some(pair) = text.strip_prefix("s[") {
        Operand::Scalar(pair.split(':').next().unwrap().parse().unwrap(), true)
    } else if let Some(number) = text.strip_prefix('s') {
        Operand::Scalar(number.parse().unwrap(), false)
    } else if let Some(number) = text.strip_prefix("vmcnt(").or(text.strip_prefix("lit(")) {
        operand(number.trim_end_matches(')'))
    } else if let Some(number) = text.strip_prefix('v') {
        Operand::Vector(number.parse().unwrap())
    } else if let Some(digits) = text.strip_prefix("0x") {
        Operand::Number(u64::from_str_radix(digits, 16).unwrap())
    } else {
        Operand::Number(text.parse::<i64>().expect(text) as u64)
    }
}

/// The result and the new SCC of an instruction with two 32-bit sources.
fn arithmetic(name: &str, a: u32, b: u32, scc: bool) -> (u32, bool) {
    let nonzero = |result: u32| (result, result != 0);
    let choose = |is_first: bool| (if is_first { a } else { b }, is_first);
    match name {
        "s_add_u32" => a.overflowing_add(b),
        "s_addc_u32" => (
            a.wrapping_add(b).wrapping_add(scc.into()),
            u64::from(a) + u64::from(b) + u64::from(scc) > u32::MAX.into(),
        ),
        "s_sub_u32" => a.overflowing_sub(b),
        "s_add_i32" => (a.wrapping_add(b), (a as i32).checked_add(b as i32).is_none()),
        "s_sub_i32" => (a.wrapping_sub(b), (a as i32).checked_sub(b as i32).is_none()),
        "s_mul_i32" => (a.wrapping_mul(b), scc),
        "s_lshl_b32" => nonzero(a << (b % 32)),
        "s_lshr_b32" => nonzero(a >> (b % 32)),
        "s_and_b32" => nonzero(a & b),
        "s_andn2_b32" => nonzero(a & !b),
        "s_or_b32" => nonzero(a | b),
        "s_xor_b32" => nonzero(a ^ b),
        "s_min_u32" => choose(a < b),
        "s_max_u32" => choose(a > b),
        "s_min_i32" => choose((a as i32) < b as i32),
        "s_max_i32" => choose(a as i32 > b as i32),
        _ => panic!("{name} is not modelled"),
    }
}

fn compare(name: &str, a: u64, b: u64) -> bool {
    let [_, kind, comparison, order] = name.split('_').collect::<Vec<_>>()[..] else {
        panic!("{name}")
    };
    let ordering = match (kind, order) {
        ("cmpk", "i32") => (a as i32).cmp(&(b as i16).into()),
        (_, "i32") => (a as i32).cmp(&(b as i32)),
        (_, "u32") => (a as u32).cmp(&(b as u32)),
        _ => a.cmp(&b),
    };
    match comparison {
        "eq" => ordering.is_eq(),
        "lg" => ordering.is_ne(),
        "lt" => ordering.is_lt(),
        "le" => ordering.is_le(),
        "gt" => ordering.is_gt(),
        _ => ordering.is_ge(),
    }
}

impl Kernel {
    pub(super) fn new(function: DecodedFunction) -> Self {
        let line = |&(address, instruction): &(u64, wavemend::decoder::Instruction)| {
            let text = instruction.to_string();
            let (mnemonic, operands) = text.split_once(' ').unwrap_or((&text, ""));
            let operands = operands.split(", ").filter(|it| !it.is_empty()).map(operand).collect();
            (
                address,
                Line {
                    mnemonic: mnemonic.to_owned(),
                    operands,
                    next: address + 4 * instruction.words().len() as u64,
                },
            )
        };
        Self {
            lines: function.instructions.iter().map(line).collect(),
            entry: function.address,
            name: function.name,
        }
    }

    pub(super) fn run(&self, inputs: [u32; 2]) -> Option<Breach> {
        let (mut scalars, mut scc, mut pc) = ([0; 108], false, self.entry);
        scalars[4..6].copy_from_slice(&inputs);
        // The step of each operation in flight, and the register that it loads.
        let mut in_flight: VecDeque<(usize, Option<u8>)> = VecDeque::new();
        let (mut trace, mut wait_states, mut lane_read) = (Vec::new(), 0, None);
        for step in 0..MAX_STEPS {
            let Line { mnemonic, operands, next } = &self.lines[&pc];
            trace.push(pc);
            pc = *next;
            let breach = |is_hazard, producer: usize| {
                Some(Breach { is_hazard, inputs, path: trace[producer + 1..].to_vec() })
            };
            let value = |position: usize| match operands[position] {
                Operand::Scalar(first, true) => {
                    u64::from(scalars[first]) | u64::from(scalars[first + 1]) << 32
                }
                Operand::Scalar(register, false) => scalars[register].into(),
                Operand::Vector(register) => register.into(),
                Operand::Number(number) => number,
            };
            let target = |position| next.wrapping_add_signed(4 * i64::from(value(position) as i16));
            let has_vcc = scalars[VCC] | scalars[VCC + 1] != 0;
            let mut result = None;
            match mnemonic.as_str() {
                "s_endpgm" => return None,
                "s_nop" => wait_states += value(0),
                "s_waitcnt" => {
                    _ = in_flight.drain(..in_flight.len().saturating_sub(value(0) as usize))
                }
                "global_load_dword" => in_flight.push_back((step, Some(value(0) as u8))),
                "global_store_dword" => match lane_read {
                    Some((producer, done)) if wait_states - done < HAZARD_WAIT_STATES => {
                        return breach(true, producer);
                    }
                    _ => in_flight.push_back((step, None)),
                },
                "v_readfirstlane_b32" => lane_read = Some((step, wait_states + 1)),
                "v_mov_b32_e32" => {
                    if let Some(load) = in_flight.iter().rfind(|it| it.1 == Some(value(1) as u8)) {
                        return breach(false, load.0);
                    }
                }
                "s_branch" => pc = target(0),
                "s_cbranch_scc0" | "s_cbranch_scc1" => {
                    pc = if scc == mnemonic.ends_with('1') { target(0) } else { pc }
                }
                "s_cbranch_vccz" | "s_cbranch_vccnz" => {
                    pc = if has_vcc == mnemonic.ends_with("nz") { target(0) } else { pc }
                }
                "s_call_b64" => (result, pc) = (Some(pc), target(1)),
                "s_swappc_b64" => (result, pc) = (Some(pc), value(1)),
                "s_setpc_b64" => pc = value(0),
                "s_getpc_b64" => result = Some(pc),
                "s_mov_b32" => result = Some(value(1)),
                "s_cselect_b32" | "s_cselect_b64" => result = Some(value(if scc { 1 } else { 2 })),
                "s_bitcmp0_b32" | "s_bitcmp1_b32" => {
                    scc = (value(0) >> value(1) & 1 == 1) == mnemonic.contains('1')
                }
                name if name.starts_with("s_cmp") => scc = compare(name, value(0), value(1)),
                name => {
                    let (number, flag) = arithmetic(name, value(1) as u32, value(2) as u32, scc);
                    (result, scc) = (Some(number.into()), flag);
                }
            }
            if let (Some(result), Some(&Operand::Scalar(first, is_pair))) =
                (result, operands.first())
            {
                scalars[first] = result as u32;
                if is_pair {
                    scalars[first + 1] = (result >> 32) as u32;
                }
            }
            if in_flight.len() > MAX_VMCNT {
                in_flight.pop_front();
            }
            wait_states += 1;
        }
        None
    }
}

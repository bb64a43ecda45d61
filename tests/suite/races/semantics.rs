//! The integer semantics against an outside judge: clang compiles seeded expressions of the thread
//! ID, and each lane must get what the host computes.

use fastrand::Rng;
use wavemend::CodeObject;
use wavemend::analysis::workgroup::Workgroup;
use wavemend::ir::Program;

use crate::support::llvm::{FAMILIES, assemble, compile};
use crate::support::snippets::assert_none;
use crate::support::{is_full_campaign, random};

const THREADS: u32 = 128;
const ARGUMENT: u32 = 0x8123_4567;

/// OpenCL C with `A`, `B` and `C` for three `uint`s, and the same in Rust.
type Operator = (&'static str, fn(u32, u32, u32) -> u32);

fn wide(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[rustfmt::skip]
const OPERATORS: &[Operator] = &[
    ("A + B", |a, b, _| a.wrapping_add(b)),
    ("A - B", |a, b, _| a.wrapping_sub(b)),
    ("A * B", |a, b, _| a.wrapping_mul(b)),
    ("A * B + C", |a, b, c| a.wrapping_mul(b).wrapping_add(c)),
    ("A / (B | 1)", |a, b, _| a / (b | 1)),
    ("A % (B | 1)", |a, b, _| a % (b | 1)),
    ("A / 7", |a, _, _| a / 7),
    ("(int)A / (int)(B >> 1 | 1)", |a, b, _| (a as i32 / (b >> 1 | 1) as i32) as u32),
    ("(int)A % 100", |a, _, _| (a as i32 % 100) as u32),
    ("(A & 0xfff) / (B & 0xff | 1)", |a, b, _| (a & 0xfff) / (b & 0xff | 1)),
    ("(ushort)A / 6", |a, _, _| u32::from(a as u16 / 6)),
    ("(uchar)A % 5", |a, _, _| u32::from(a as u8 % 5)),
    ("A & B", |a, b, _| a & b),
    ("A | B", |a, b, _| a | b),
    ("A ^ B", |a, b, _| a ^ b),
    ("~(A & B)", |a, b, _| !(a & b)),
    ("A & B | ~A & C", |a, b, c| a & b | !a & c),
    ("(A ^ B) + C", |a, b, c| (a ^ b).wrapping_add(c)),
    ("A << B", |a, b, _| a.wrapping_shl(b)),
    ("A >> B", |a, b, _| a.wrapping_shr(b)),
    ("(int)A >> B", |a, b, _| (a as i32).wrapping_shr(b) as u32),
    ("(A << 3) + B", |a, b, _| (a << 3).wrapping_add(b)),
    ("(A + B) << 2", |a, b, _| a.wrapping_add(b) << 2),
    ("A >> 5 & 0x7f", |a, _, _| a >> 5 & 0x7f),
    ("(int)(A << 9) >> 20", |a, _, _| ((a << 9) as i32 >> 20) as u32),
    ("(A >> 8 & 0xff) + (B >> 16)", |a, b, _| (a >> 8 & 0xff) + (b >> 16)),
    ("A & 0xffff | B << 16", |a, b, _| a & 0xffff | b << 16),
    ("(char)A * (short)B", |a, b, _| (i32::from(a as i8) * i32::from(b as i16)) as u32),
    ("(A & 0xffffff) * (B & 0xffffff)", |a, b, _| (a & 0xff_ffff).wrapping_mul(b & 0xff_ffff)),
    ("(ushort)(A * B + C)", |a, b, c| (a.wrapping_mul(b).wrapping_add(c) as u16).into()),
    ("(short)((short)A >> (B & 15))", |a, b, _| i32::from(a as i16 >> (b & 15)) as u32),
    ("(ulong)A * B >> 32", |a, b, _| ((u64::from(a) * u64::from(b)) >> 32) as u32),
    ("(long)(int)A * (int)B >> 29", |a, b, _| ((i64::from(a as i32) * i64::from(b as i32)) >> 29) as u32),
    ("((ulong)A << 32 | B) >> (C & 63)", |a, b, c| (wide(a, b) >> (c & 63)) as u32),
    ("(long)((ulong)A << 32 | B) >> (C & 63)", |a, b, c| (wide(a, b) as i64 >> (c & 63)) as u32),
    ("((ulong)A << 32 | B) + ((ulong)C << 7) >> 30", |a, b, c| (wide(a, b).wrapping_add(u64::from(c) << 7) >> 30) as u32),
    ("((ulong)A << 32 | B) - C >> 17", |a, b, c| (wide(a, b).wrapping_sub(c.into()) >> 17) as u32),
    ("((ulong)A << 32 | B) < ((ulong)A << 32 | C)", |_, b, c| (b < c).into()),
    ("(long)((ulong)A << 32 | B) > (int)C", |a, b, c| (wide(a, b) as i64 > (c as i32).into()).into()),
    ("A < B ? A : B", |a, b, _| a.min(b)),
    ("(int)A > (int)B ? A : B", |a, b, _| (a as i32).max(b as i32) as u32),
    ("A <= B ? C : A", |a, b, c| if a <= b { c } else { a }),
    ("(int)A >= (int)B || (C & 4) == 0 ? B : C", |a, b, c| if a as i32 >= b as i32 || c & 4 == 0 { b } else { c }),
    ("(ushort)A < (ushort)B", |a, b, _| ((a as u16) < b as u16).into()),
    ("(int)A < 0 ? -A : A", |a, _, _| (a as i32).unsigned_abs()),
    ("A > B ? A - B : 0", |a, b, _| a.saturating_sub(b)),
    ("__builtin_popcount(A) + B", |a, b, _| a.count_ones().wrapping_add(b)),
    ("__builtin_clz(A | 1)", |a, _, _| (a | 1).leading_zeros()),
    ("__builtin_ctz(A | 0x1000000)", |a, _, _| (a | 0x100_0000).trailing_zeros()),
    ("__builtin_bitreverse32(A)", |a, _, _| a.reverse_bits()),
    ("__builtin_bswap32(A)", |a, _, _| a.swap_bytes()),
    ("__builtin_rotateleft32(A, B)", |a, b, _| a.rotate_left(b)),
    ("branch(A, B, C)", |a, b, c| if a & 2 != 0 { b.wrapping_add(c) } else { b ^ 5 }),
    ("loop(A, B)", |a, b, _| (0..a % 3).fold(b, |it, trip| it.wrapping_mul(3) ^ trip)),
];

/// The empty statements keep the compiler from turning control flow into arithmetic.
const PRELUDE: &str = r#"
#define INLINE static inline __attribute__((always_inline))
typedef unsigned char uchar; typedef unsigned short ushort; typedef unsigned uint; typedef unsigned long ulong;
INLINE uint branch(uint a, uint b, uint c) {
    if (a & 2) { __asm volatile("; then"); return b + c; }
    __asm volatile("; else");
    return b ^ 5;
}
INLINE uint loop(uint a, uint b) {
    _Pragma("nounroll") for (uint trip = 0; trip < a % 3; trip++) { __asm volatile(""); b = b * 3 ^ trip; }
    return b;
}
"#;

/// Statements that each name one value, and the last value in each thread. With `is_uniform` it
/// depends on the argument alone, and so is worked out in scalar registers.
fn expression(random: &mut Rng, is_uniform: bool) -> (String, Vec<u32>) {
    let spread = |id: u32| id.wrapping_mul(0x9e37_79b1) ^ ARGUMENT;
    let id = |thread| if is_uniform { ARGUMENT >> 20 } else { thread };
    let constant = random.u32(..) >> random.u32(..30);
    let first = if is_uniform { "n >> 20" } else { "__builtin_amdgcn_workitem_id_x()" };
    let mut code =
        format!("uint x0 = {first}, x1 = x0 * 0x9e3779b1u ^ n, x2 = n, x3 = {constant}u;\n");
    let mut values: Vec<Vec<u32>> = vec![
        (0..THREADS).map(id).collect(),
        (0..THREADS).map(id).map(spread).collect(),
        vec![ARGUMENT; THREADS as usize],
        vec![constant; THREADS as usize],
    ];
    for _ in 0..6 {
        let (text, apply) = *random.choice(OPERATORS).unwrap();
        let last = if values.len() == 4 { 1 } else { values.len() - 1 };
        let mut inputs = [last, random.usize(..values.len()), random.usize(..values.len())];
        inputs.swap(0, random.usize(..2));
        let named = ['A', 'B', 'C'].iter().zip(inputs);
        let text = named.fold(text.to_owned(), |text, (letter, input)| {
            text.replace(*letter, &format!("x{input}"))
        });
        // Adding the last value keeps every step alive.
        code += &format!("uint x{} = (uint)({text}) + x{last};\n", values.len());
        let value = |at: usize| {
            let [a, b, c] = inputs.map(|input| values[input][at]);
            apply(a, b, c).wrapping_add(values[last][at])
        };
        values.push((0..THREADS as usize).map(value).collect());
    }
    (code + &format!("uint result = x{};", values.len() - 1), values.pop().unwrap())
}

#[test]
#[ignore = "needs LLVM 22"]
fn every_lane_gets_what_the_host_computes() {
    let count = if is_full_campaign() { 1000 } else { 12 };
    let mut complaints = Vec::new();
    let wave64 = ["gfx1030", "gfx1200"].map(|it| (it, "-mwavefrontsize64", "+wavefrontsize64"));
    let true16 = ("gfx1100", "-Xclang -target-feature -Xclang +real-true16", "+real-true16");
    let targets = FAMILIES.into_iter().map(|it| (it, "", "")).chain(wave64).chain([true16]);
    for (seed, (processor, options, features)) in (0..).zip(targets) {
        let mut random = random(seed);
        let expressions: Vec<_> =
            (0..count).map(|it| expression(&mut random, it % 4 == 3)).collect();
        let kernel = |(number, (code, _)): (usize, &(String, _))| {
            format!(
                "kernel void k{number}(uint n) {{\n{code}\n*(volatile local char *)(ulong)(result & 0xffff) = 0;\n\
                 *(volatile local char *)(ulong)(result >> 16) = 0;\n}}\n"
            )
        };
        let source =
            PRELUDE.to_owned() + &expressions.iter().enumerate().map(kernel).collect::<String>();
        let assembly = compile(processor, &source, &format!("-O2 -w {options}"));
        let bytes = assemble(&format!("{processor} {features}"), &assembly);
        let object = CodeObject::parse(&bytes).unwrap();
        let program = Program::new(&object);
        for (number, (code, expected)) in expressions.iter().enumerate() {
            let kernel = program.function(program.find(&format!("k{number}")).unwrap());
            let trace = Workgroup::new(&program, &kernel).unwrap().run([THREADS, 1, 1], ARGUMENT);
            let halves = trace.accesses().chunks_exact(2);
            let found: Vec<u32> = halves
                .flat_map(|pair| trace.addresses(&pair[0]).zip(trace.addresses(&pair[1])))
                .map(|(low, high)| high << 16 | low)
                .collect();
            if found != *expected {
                let verdict = if found.len() < expected.len() { "unknown" } else { "wrong" };
                complaints.push(format!("{processor} {features} k{number} is {verdict}:\n{code}"));
            }
        }
    }
    assert_none(&complaints);
}

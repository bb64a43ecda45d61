//! Every cell of the table of MFMA distances, from gfx90a, as rows for `table.rs`.

const CONSUMERS: [&str; 9] = [
    "mfma-c-same",
    "mfma-c-overlap-x",
    "mfma-c-overlap-s",
    "mfma-c-overlap-d",
    "mfma-ab",
    "mfma-valu-read",
    "mfma-mem-read",
    "mfma-waw",
    "mfma-c-war",
];

/// The target, the producer, how many registers its result and its A take, and then the wait states
/// before each of [`CONSUMERS`]. A `-` is a consumer that the target lacks, and `w` marks a distance
/// that only the manual asks for.
const DISTANCES: &str = "\
    90a f32_4x4x1f32        4 1   0  2  -  3  5  5  5      5      1
    90a f32_16x16x16f16     4 2   0  8  -  9  11 11 11     11     7..11
    90a f32_32x32x2f32      16 1  0  16 -  17 19 19 19     19     15..19
    90a f64_4x4x4f64        2 2   4  0  -  4  6  6  9      6      0
    90a f64_16x16x4f64      8 2   0  0  -  9  11 11 18     11     0
    942 f32_4x4x1_16b_f32   4 1   2  2w 2  2  4  4  4      4      0
    942 f32_16x16x4_f32     4 1   0  8w 8  8  10 10 10     10     0
    942 f32_32x32x2_f32     16 1  0 16w 16 16 18 18 18     18     0
    942 f32_4x4x4_16b_f16   4 2   2  3  3  3  5  5  5      5      1
    942 f32_16x16x16_f16    4 2   0  5  5  5  7  7  7      7      3
    942 f32_32x32x8_f16     16 2  0  9  9  9  11 11 11     11     7
    942 f32_32x32x4_2b_f16  32 2  0  17 17 17 19 19 19     19     15
    942 f64_4x4x4_4b_f64    2 2   4  0  4  4  6  6  9      6      0
    942 f64_16x16x4_f64     8 2   0  0  9  9  11 11 18     11     0
    950 f32_4x4x1_16b_f32   4 1   2  0  2  2  4  4  4      4      0
    950 f32_16x16x4_f32     4 1   0  0  8  8  10 10 10     10     0
    950 f32_32x32x2_f32     16 1  0  0  16 16 18 18 18     18     0
    950 f32_4x4x4_16b_f16   4 2   2  4  3  3  5  5  5      5      1
    950 f32_16x16x16_f16    4 2   0  6  6  6  8  8  8      8      3
    950 f32_32x32x8_f16     16 2  0  10 10 10 12 12 12     12     7
    950 f32_32x32x4_2b_f16  32 2  0  18 18 18 20 20 20     20     15
    950 f64_4x4x4_4b_f64    2 2   4  0  4  4  6  6  9      6      0
    950 f64_16x16x4_f64     8 2   0  0  17 17 19 19 18..19 11..19 0";

fn vgprs(first: u16, count: u16) -> String {
    format!("v[{first}:{}]", first + count - 1)
}

/// The producer writes from v16 and reads its C from v48. Each consumer's other choice is at v84.
pub(super) fn table() -> String {
    let mut table = String::new();
    for line in DISTANCES.lines() {
        let [target, opcode, size, input, ref cells @ ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            panic!("a short row: {line}")
        };
        let (size, input) = (size.parse().unwrap(), vgprs(0, input.parse().unwrap()));
        let mfma = |result, c: &str| {
            format!("v_mfma_{opcode} {}, {input}, {input}, {c}", vgprs(result, size))
        };
        let choice = |first, count| format!("{{{}/{}}}", vgprs(first, count), vgprs(84, count));
        let last = choice(16 + size - 1, 1);
        let consumers = [
            mfma(16, &choice(16, size)),
            format!("v_mfma_f32_4x4x4f16 v[4:7], v[0:1], v[2:3], {}", choice(14, 4)),
            format!("v_mfma_f32_4x4x1f32 v[4:7], v0, v1, {}", choice(14, 4)),
            format!("v_mfma_f64_16x16x4f64 v[120:127], v[0:1], v[2:3], {}", choice(10, 8)),
            format!("v_mfma_f32_4x4x1f32 v[4:7], v0, {last}, v[4:7]"),
            format!("v_mov_b32 v4, {last}"),
            format!("ds_write_b32 v4, {last}"),
            format!("v_mov_b32 {last}, 0"),
            format!("v_mov_b32 {}, 0", choice(48 + size - 1, 1)),
        ];
        let producer = mfma(16, &vgprs(48, size));
        for ((rule, consumer), &cell) in CONSUMERS.iter().zip(consumers).zip(cells) {
            table += &match cell {
                "-" => continue,
                "0" => format!("[{rule}]\n{target}:- | {producer}; {consumer}\n"),
                _ if cell.ends_with('w') => {
                    let cell = cell.trim_end_matches('w');
                    format!("[{rule}]\n{target}:w | {producer}; <{cell}>; {consumer}\n")
                }
                _ => format!("[{rule}]\n{target} | {producer}; <{cell}>; {consumer}\n"),
            };
        }
    }
    // gfx908 has rules of its own, and on gfx90a every MFMA that is not 64-bit is an XDL one.
    let first = "v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[4:7]";
    for (rule, target, consumer) in [
        ("mfma-c-same", "908", "v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[0:3]"),
        ("mfma-c-overlap-x", "908", "v_mfma_f32_4x4x1f32 a[8:11], v0, v1, a[2:5]"),
        ("mfma-c-overlap-s", "90a", "v_mfma_f32_4x4x1f32 a[8:11], v0, v1, a[2:5]"),
        ("mfma-ab", "908", "v_mfma_f32_4x4x1f32 a[8:11], a0, v1, a[8:11]"),
        ("mfma-valu-read", "908", "v_accvgpr_read_b32 v2, a0"),
        ("mfma-waw", "908", "v_accvgpr_write_b32 a0, 0"),
        ("mfma-c-war", "908", "v_accvgpr_write_b32 a4, 0"),
    ] {
        table += &format!("[{rule}]\n{target}:- | {first}; {consumer}\n");
    }
    table
}

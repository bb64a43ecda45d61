//! Random kernels whose loads, waits and uses stand under scalar tests, in loops and subroutines.
//!
//! s4 and s5 are the inputs. Every other scalar register is set before it is read.

use fastrand::Rng;

const SUBROUTINES: usize = 3;
const CONSTANTS: [&str; 9] = ["0", "0", "1", "1", "2", "3", "4", "-1", "0x7fffffff"];
const ARITHMETIC: [&str; 16] = [
    "add_u32",
    "add_i32",
    "sub_u32",
    "sub_i32",
    "mul_i32",
    "lshl_b32",
    "lshr_b32",
    "and_b32",
    "andn2_b32",
    "or_b32",
    "xor_b32",
    "min_u32",
    "min_i32",
    "max_u32",
    "max_i32",
    "cselect_b32",
];

struct Writer<'a> {
    random: &'a mut Rng,
    kernel: usize,
    lines: Vec<String>,
    labels: usize,
    /// The tests so far. Repeating one is what makes paths impossible.
    tests: Vec<String>,
    /// Code calls only the subroutines from this one on, so nothing is recursive.
    first_callable: usize,
}

pub(super) fn generate(random: &mut Rng, kernel: usize) -> String {
    let lines =
        ["s_mov_b32 s6, s4", "s_mov_b32 s7, 0", "s_cmp_eq_u32 s5, 0"].map(String::from).into();
    let mut writer =
        Writer { random, kernel, lines, labels: 0, tests: Vec::new(), first_callable: 0 };
    // A return address is followed through a nested call only if every path to that call has set it.
    let nests = writer.random.bool();
    if nests {
        writer.write(format!("s_call_b64 {}, .Lroutine{kernel}_0", return_pair(0)));
    }
    let length = writer.random.usize(3..10);
    writer.statements(length, 0);
    writer.write("s_endpgm".into());
    for routine in 0..SUBROUTINES {
        writer.first_callable = if nests { routine + 1 } else { SUBROUTINES };
        writer.write(format!(".Lroutine{kernel}_{routine}:"));
        let length = writer.random.usize(0..3);
        writer.statements(length, 2);
        writer.write(format!("s_setpc_b64 {}", return_pair(routine)));
    }
    writer.lines.join("\n")
}

/// The last two share a pair and do not call each other, so one call may choose between them.
fn return_pair(routine: usize) -> &'static str {
    if routine == 0 { "s[30:31]" } else { "s[32:33]" }
}

impl Writer<'_> {
    fn write(&mut self, line: String) {
        self.lines.push(line);
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn register(&mut self) -> &'static str {
        self.pick(&["s4", "s4", "s5", "s6", "s6", "s7"])
    }

    fn operand(&mut self) -> &'static str {
        if self.random.u8(..4) == 0 { self.register() } else { self.pick(&CONSTANTS) }
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!(".L{}_{}", self.kernel, self.labels)
    }

    fn statements(&mut self, count: usize, depth: usize) {
        (0..count).for_each(|_| self.statement(depth));
    }

    fn statement(&mut self, depth: usize) {
        let vector = self.random.u8(1..3);
        match self.random.u8(if depth < 3 { 0..24 } else { 0..14 }) {
            0..3 => self.write(format!("global_load_dword v{vector}, v0, s[0:1]")),
            3..5 => {
                let count = self.pick(&[0, 0, 1]);
                self.write(format!("s_waitcnt vmcnt({count})"));
            }
            5..8 => self.write(format!("v_mov_b32 v9, v{vector}")),
            8 => self.write("v_readfirstlane_b32 s20, v0".into()),
            9 => self.write("global_store_dword v0, v0, s[20:21]".into()),
            10 => {
                let (to, from) = (self.register(), self.operand());
                self.write(format!("s_mov_b32 {to}, {from}"));
            }
            11..14 => {
                let (name, to, a, b) =
                    (self.pick(&ARITHMETIC), self.register(), self.register(), self.operand());
                let (a, b) = if self.random.u8(..4) == 0 { (b, a) } else { (a, b) };
                self.write(format!("s_{name} {to}, {a}, {b}"));
            }
            14..20 => self.choice(depth),
            20 | 21 => self.repetition(depth),
            _ => self.call(),
        }
    }

    fn test(&mut self) {
        let test = match self.random.u8(..10) {
            0 => return,
            1..5 if !self.tests.is_empty() => {
                self.tests[self.random.usize(..self.tests.len())].clone()
            }
            5 => format!(
                "s_bitcmp{}_b32 {}, {}",
                self.random.u8(..2),
                self.register(),
                self.pick(&[0, 1, 31])
            ),
            6 => format!(
                "s_cmp_eq_u64 {}, {}",
                self.pick(&["s[4:5]", "s[6:7]"]),
                self.pick(&["0", "1", "-1", "s[4:5]"])
            ),
            kind => {
                let (comparison, order) =
                    (self.pick(&["eq", "lg", "lt", "le", "gt", "ge"]), self.pick(&["u32", "i32"]));
                match kind {
                    7 => format!(
                        "s_cmpk_{comparison}_{order} {}, {}",
                        self.register(),
                        self.pick(&["0", "2", "0xffff"])
                    ),
                    _ => format!(
                        "s_cmp_{comparison}_{order} {}, {}",
                        self.register(),
                        self.operand()
                    ),
                }
            }
        };
        self.tests.push(test.clone());
        self.write(test);
    }

    fn branch_to(&mut self, label: &str) {
        self.test();
        let condition = self.pick(&["scc0", "scc1", "scc0", "scc1", "vccz", "vccnz"]);
        if condition.starts_with("vcc") {
            self.write("s_cselect_b64 vcc, -1, 0".into());
        }
        self.write(format!("s_cbranch_{condition} {label}"));
    }

    fn choice(&mut self, depth: usize) {
        let (otherwise, end, length) = (self.label(), self.label(), self.random.usize(1..3));
        self.branch_to(&otherwise);
        self.statements(length, depth + 1);
        let has_else = self.random.u8(..3) == 0;
        if has_else {
            self.write(format!("s_branch {end}"));
        }
        self.write(format!("{otherwise}:"));
        self.statements(has_else.into(), depth + 1);
        self.write(format!("{end}:"));
    }

    fn repetition(&mut self, depth: usize) {
        let (top, end, length, counter) =
            (self.label(), self.label(), self.random.usize(1..4), self.register());
        self.write(format!("{top}:"));
        if self.random.bool() {
            self.branch_to(&end);
        }
        self.statements(length, depth + 1);
        let (step, test) = self.pick(&[
            ("sub", "gt_i32"),
            ("sub", "lg_u32"),
            ("add", "lt_u32"),
            ("add", "le_i32"),
        ]);
        let bound = if step == "sub" { 0 } else { self.pick(&[1, 2, 8]) };
        self.write(format!("s_{step}_u32 {counter}, {counter}, 1\ns_cmp_{test} {counter}, {bound}\ns_cbranch_scc1 {top}\n{end}:"));
    }

    fn call(&mut self) {
        if self.first_callable > 1 {
            return;
        }
        let (kernel, routine) = (self.kernel, self.random.usize(self.first_callable..SUBROUTINES));
        if routine == 0 || self.random.bool() {
            return self.write(format!(
                "s_call_b64 {}, .Lroutine{kernel}_{routine}",
                return_pair(routine)
            ));
        }
        let chosen = self.label();
        self.take_address(1);
        self.branch_to(&chosen);
        self.take_address(2);
        self.write(format!("{chosen}:\ns_swappc_b64 s[32:33], s[34:35]"));
    }

    /// The sum changes SCC in a way that depends on layout, so a test follows.
    fn take_address(&mut self, routine: usize) {
        let (base, kernel) = (self.label(), self.kernel);
        self.write(format!(
            "s_getpc_b64 s[34:35]\n{base}:\ns_add_u32 s34, s34, .Lroutine{kernel}_{routine}-{base}\ns_addc_u32 s35, s35, 0\ns_cmp_eq_u32 s6, 1"
        ));
    }
}

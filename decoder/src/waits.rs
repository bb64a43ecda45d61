//! Reads and writes the limits in wait instructions.

use crate::table::Bits;
use crate::{Class, Counter, Instruction, Isa, Operand, Property, Role, Wait};

/// The wait instructions that code should use, those with the most counters first.
const BEFORE_GFX12: &[&str] = &["s_waitcnt", "s_waitcnt_vscnt", "s_waitcnt_depctr"];
const FROM_GFX12: &[&str] = &[
    "s_wait_loadcnt_dscnt",
    "s_wait_storecnt_dscnt",
    "s_wait_loadcnt",
    "s_wait_dscnt",
    "s_wait_expcnt",
    "s_wait_storecnt",
    "s_wait_samplecnt",
    "s_wait_bvhcnt",
    "s_wait_kmcnt",
    "s_wait_xcnt",
    "s_wait_asynccnt",
    "s_wait_tensorcnt",
    "s_wait_alu",
];

impl Instruction {
    /// The counters that it can wait on, each with its field and the least value that means no limit.
    pub(crate) fn wait_fields(&self) -> impl Iterator<Item = (Counter, Bits, u32)> + use<> {
        let family = self.isa.family;
        self.row.semantics().waits.iter().filter_map(move |&(counter, bits)| {
            let most = u32::from(counter.all_ones(family)?);
            Some((counter, bits, if bits.count() == 0 { most } else { most.min(bits.all_ones()) }))
        })
    }

    /// A SOPK wait adds a register to its limit, so only one with `null` has a known limit.
    fn has_known_limits(&self) -> bool {
        self.row.semantics().class & (Class::WAIT | Class::SOPP) != Class::WAIT
            || !matches!(self.operand(Role::Src2), Some(Operand::Registers(_)))
    }

    /// What it waits for: a wait instruction's limits, or those inside an interpolation or an LDS direct load.
    ///
    /// ```
    /// use wavemend_decoder::{Counter, Isa, Wait, WaveSize};
    ///
    /// let isa = Isa::new("gfx900".parse()?, WaveSize::Wave64);
    /// let wait = isa.assemble("s_waitcnt vmcnt(2)")?;
    /// assert_eq!(wait.wait(), Some(Wait::NONE.with(Counter::Vm, 2)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn wait(&self) -> Option<Wait> {
        (!self.row.semantics().waits.is_empty()).then(|| self.limits())
    }

    fn limits(&self) -> Wait {
        if !self.has_known_limits() {
            return Wait::NONE;
        }
        // From gfx12, `s_waitcnt` ignores its fields and waits for idle.
        if self.isa.processor().has(Property::ExtendedWaitCounts) && self.mnemonic() == "s_waitcnt"
        {
            return self
                .isa
                .encode_with_codes("s_wait_idle", &[])
                .map_or(Wait::NONE, |idle| idle.limits());
        }
        self.wait_fields().fold(Wait::NONE, |wait, (counter, bits, no_limit)| {
            match bits.get(&self.words) {
                limit if limit < no_limit => wait.with(counter, limit as u8),
                _ => wait,
            }
        })
    }

    /// The same instruction with exactly these limits, if it can hold them.
    pub fn with_wait(&self, wait: Wait) -> Option<Instruction> {
        let mut changed = *self;
        for (counter, bits, no_limit) in self.wait_fields() {
            bits.set(&mut changed.words, wait.limit(counter).map_or(no_limit, u32::from));
        }
        (self.has_known_limits() && changed.wait()? == self.isa.effective_limits(wait))
            .then_some(changed)
    }
}

impl Isa {
    /// The limits that can block: those below the largest value of a counter that the processor has.
    fn effective_limits(self, wait: Wait) -> Wait {
        let can_block = |&(counter, limit): &(Counter, u8)| {
            counter.all_ones(self.family).is_some_and(|most| limit < most)
        };
        wait.limits()
            .filter(can_block)
            .fold(Wait::NONE, |wait, (counter, limit)| wait.with(counter, limit))
    }

    /// The fewest instructions that wait for all of `wait`.
    ///
    /// ```
    /// use wavemend_decoder::{Counter, Isa, Wait, WaveSize};
    ///
    /// let isa = Isa::new("gfx1200".parse()?, WaveSize::Wave32);
    /// let wait = Wait::NONE.with(Counter::Vm, 1).with(Counter::Lgkm, 0).with(Counter::Km, 0);
    /// let texts: Vec<_> = isa.waits(wait).map(|instruction| instruction.to_string()).collect();
    /// assert_eq!(texts, ["s_wait_loadcnt_dscnt 0x100", "s_wait_kmcnt 0x0"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn waits(self, wait: Wait) -> impl Iterator<Item = Instruction> {
        let is_split = self.processor().has(Property::ExtendedWaitCounts);
        let mut rest = self.effective_limits(wait);
        if is_split { FROM_GFX12 } else { BEFORE_GFX12 }.iter().filter_map(move |mnemonic| {
            if rest.is_empty() {
                return None;
            }
            let blank = self.encode_with_codes(mnemonic, &[crate::codes::NULL])?;
            let limits = blank
                .wait_fields()
                .filter_map(|(counter, ..)| Some((counter, rest.limit(counter)?)));
            let own = limits.fold(Wait::NONE, |own, (counter, limit)| own.with(counter, limit));
            let is_half_used =
                is_split && blank.wait_fields().count() == 2 && own.limits().count() == 1;
            if own.is_empty() || is_half_used {
                return None;
            }
            rest = own.limits().fold(rest, |rest, (counter, _)| rest.without(counter));
            blank.with_wait(own)
        })
    }
}

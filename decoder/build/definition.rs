//! Joins a table's line with its format and the rules that pick it.

use crate::source::bits::Bits;
use crate::source::formats::{Format, Slot, option};
use crate::source::number;

/// Everything that is known of one form of an instruction.
#[derive(Clone, Default)]
pub(crate) struct Definition {
    pub(crate) suffix: String,
    /// In the order of the text, with the implicit registers last.
    pub(crate) slots: Vec<Slot>,
    pub(crate) fill: u128,
    pub(crate) classes: Vec<String>,
    /// `op`, `passes`, `raises` and `waits`, as the options of a slot.
    pub(crate) facts: Slot,
}

impl Definition {
    pub(crate) fn new(format: &Format, items: &str, facts: &[&str]) -> Definition {
        let mut definition =
            Definition { classes: format.classes.clone(), ..Definition::default() };
        for item in items.split_whitespace() {
            if item.starts_with('_') {
                definition.suffix = item.to_owned();
            } else if let Some(fill) = item.strip_prefix("fill=") {
                definition.fill = number(fill);
            } else {
                definition.slots.push(slot(format, item));
            }
        }
        for fact in facts {
            definition.apply(format, fact);
        }
        if definition.is("ATOMIC") && definition.slots.iter().any(|slot| slot.has("written")) {
            definition.classes.push("LOAD".to_owned());
        }
        if ["DPP", "SDWA", "VOPD"].iter().any(|class| definition.is(class)) {
            definition.facts.options.retain(|(key, _)| key != "op");
        }
        definition
    }

    pub(crate) fn is(&self, class: &str) -> bool {
        self.classes.iter().any(|own| own == class)
    }

    fn apply(&mut self, format: &Format, fact: &str) {
        let (key, value) = option(fact);
        if let Some(removed) = fact.strip_prefix('-') {
            self.classes.retain(|class| class != removed);
            self.slots.retain(|slot| slot.get("implicit") != Some(removed));
            for Slot { name, options, .. } in &mut self.slots {
                options.retain(|(key, _)| removed.split_once('.') != Some((name, key)));
            }
        } else if fact.starts_with(['<', '>']) {
            self.slots.retain(|slot| slot.get("implicit") != Some(fact));
            self.slots.push(slot(format, fact));
        } else if fact.starts_with(char::is_uppercase) {
            self.classes.push(key);
        } else if let Some((name, key)) = key.split_once('.') {
            let mut known = SETTABLE.split_whitespace();
            assert!(known.any(|it| it == key), "`{fact}` sets an option that a slot does not have");
            for slot in self.slots.iter_mut().filter(|slot| slot.name == name) {
                slot.options.push((key.to_owned(), value.clone()));
            }
        } else {
            self.facts.options.push((key, value));
        }
    }

    /// The dual instruction that has `self` as its X and `other`, called `name`, as its Y.
    pub(crate) fn pair(&self, name: &str, other: &Definition) -> Definition {
        let mut pair = self.clone();
        pair.classes.extend_from_slice(&other.classes);
        pair.slots.push(Slot {
            name: name.to_owned(),
            kind: "second".to_owned(),
            ..Slot::default()
        });
        let is_new = |slot: &&Slot| {
            !slot.has("implicit")
                || self.slots.iter().all(|own| own.get("implicit") != slot.get("implicit"))
        };
        pair.slots.extend(other.slots.iter().filter(is_new).cloned());
        pair
    }
}

/// The options of a slot that a rule may set. A misspelt one would drop an effect unseen.
const SETTABLE: &str = "bank bias compare components fixed g16 gradients half level lit \
    no-coordinates no-vgpr odd partial ray reads returns-ray role signed splat-f16 texel-offset \
    tied unit width writes written";

/// The options of a register slot that hold only where the table names them.
const PROBED: [&str; 8] = ["neg", "abs", "sext", "high", "acc", "plus", "enable", "format"];

fn slot(format: &Format, item: &str) -> Slot {
    let text = item.trim_start_matches(['=', '+', '<', '>']);
    let (name, options) = text.split_once(':').unwrap_or((text, ""));
    let is_implicit = item.starts_with(['<', '>']);
    let mut slot = match name {
        "off" | "null" => {
            Slot { name: name.to_owned(), kind: "word".to_owned(), ..Slot::default() }
        }
        "vcc" if !is_implicit => fixed_register(name, &["role=Mask"]),
        "vcc-carry" => fixed_register("vcc", &["writes=CarryOut"]),
        _ if is_implicit => {
            fixed_register(name, &["role=Implicit", "writes=Implicit", &format!("implicit={item}")])
        }
        _ => format
            .slots
            .iter()
            .find(|slot| slot.name == name)
            .cloned()
            .unwrap_or_else(|| panic!("{} has no {name}", format.name)),
    };

    let possible = slot.clone();
    slot.options.retain(|(key, _)| !PROBED.contains(&&**key));
    for (key, value) in options.split(',').filter(|text| !text.is_empty()).map(option) {
        slot.options.push(match possible.get(&key) {
            _ if key.starts_with(|c: char| c.is_ascii_digit()) => ("width".to_owned(), key),
            Some(position) if value.is_empty() => (key, position.to_owned()),
            _ => (key, value),
        });
    }
    if item.starts_with(['=', '+', '>']) {
        slot.options.push(option("written"));
    }
    if item.starts_with('+') {
        slot.options.push(option("also-read"));
    }
    slot
}

fn fixed_register(name: &str, options: &[&str]) -> Slot {
    let width = if matches!(name, "vcc" | "exec") { "width=1/2" } else { "width=1" };
    let options = options.iter().copied().chain([width]).map(option).collect();
    Slot { name: name.to_owned(), kind: "fixed".to_owned(), bits: Bits::default(), options }
}

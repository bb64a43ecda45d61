//! Turns definitions into the Rust expressions of `src/table/layout.rs`.

use crate::definition::Definition;
use crate::pool::{Lists, Pool};
use crate::source::bits::Bits;
use crate::source::formats::{Format, Slot};
use crate::source::number;

/// The arrays that all families share.
#[derive(Default)]
pub(crate) struct Arrays {
    pub(crate) forms: Pool,
    pub(crate) semantics: Pool,
    pub(crate) items: Pool,
    pub(crate) slots: Pool,
    pub(crate) lists: Lists<u16>,
}

/// A rule may add a type to the generated one, in which case the one listed later here wins.
const CONSTANT_TYPES: [&str; 10] =
    ["b32", "i64", "f64", "i16", "f16", "bf16", "pk-i16", "pk-f16", "pk-bf16", "splat-f16"];

impl Arrays {
    /// `mask` and `value` are the bits that select the form.
    pub(crate) fn form(
        &mut self,
        format: &Format,
        definition: &Definition,
        mask: u128,
        value: u128,
    ) -> u16 {
        let (mut items, mut registers) = (Vec::new(), Vec::new());
        for slot in &definition.slots {
            let item = if slot.is_register() || slot.kind == "fixed" {
                registers.push(self.slots.add(register_slot(slot)));
                format!("Item::Slot({})", registers[registers.len() - 1])
            } else {
                item(slot)
            };
            if !slot.has("implicit") {
                items.push(self.items.add(item));
            }
        }
        let slots = || definition.slots.iter();
        let immediate = slots().find(|slot| slot.get("field") == Some("Immediate"));
        assert!(immediate.is_none_or(|slot| slot.bits.mask() == 0xffff), "an immediate is 15:0");
        let literal_words = slots()
            .filter(|slot| slot.kind == "literal")
            .map(|slot| 1 + u8::from(slot.has("f64")))
            .max();
        let (partial_mask, partial_value) =
            slots().filter_map(partial).fold((0, 0), |all, one| (all.0 | one.0, all.1 | one.1));
        let fields = [
            format!("upper_mask: {:#x}, upper_value: {:#x}", mask >> 64, value >> 64),
            format!("fill: {:?}", [0, 32, 64, 96].map(|shift| (definition.fill >> shift) as u32)),
            format!("partial_mask: {partial_mask:#x}, whole_value: {partial_value:#x}"),
            format!("words: {}, extra_words: {}", format.words, run(&format.extra_words)),
            format!("literal_words: {}", literal_words.unwrap_or(0)),
            format!("takes_literal: {}", slots().any(|slot| slot.has("lit"))),
            format!("has_immediate: {}", immediate.is_some()),
            format!("items: {:?}, slots: {:?}", self.lists.add(items), self.lists.add(registers)),
        ];
        self.forms.add(format!("Form {{ {} }}", fields.join(", ")))
    }

    pub(crate) fn semantics(&mut self, definition: &Definition) -> u16 {
        let facts = &definition.facts;
        let mut classes: Vec<_> =
            definition.classes.iter().map(|class| format!("Class::{class}.bits()")).collect();
        classes.sort();
        classes.dedup();
        let wait = |field: &str| {
            let (counter, position) = field
                .split_once('/')
                .map_or((field, Bits::default()), |(counter, text)| (counter, Bits::parse(text)));
            format!("(Counter::{counter}, {})", bits(&position))
        };
        let waits: Vec<_> =
            facts.get("waits").iter().flat_map(|fields| fields.split(',')).map(wait).collect();
        self.semantics.add(format!(
            "Semantics {{ class: Class::from_bits_retain({}), operation: Operation::{}, passes: {}, raises: {}, waits: &[{}] }}",
            classes.join(" | "),
            facts.get("op").unwrap_or("Other"),
            facts.get("passes").unwrap_or("0"),
            variant("Counter", facts.get("raises")),
            waits.join(", "),
        ))
    }
}

/// The shifts and masks of the fields in the first two words that hold operand codes.
pub(crate) fn sources(definition: &Definition) -> [(u8, u16); 3] {
    let mut slots = definition.slots.iter().filter(|slot| is_source(slot));
    let field = |slot: &Slot| (slot.bits.positions[0], slot.bits.all_ones() as u16);
    let sources = [(); 3].map(|()| slots.next().map_or((0, 0), field));
    assert!(slots.next().is_none(), "an instruction has at most three sources");
    sources
}

/// Whether the field holds a operand code, which may ask for a literal or be reserved.
fn is_source(slot: &Slot) -> bool {
    let takes_codes = slot.kind == "source" || slot.kind == "scalar" && constants(slot).is_some();
    takes_codes && slot.bits.mask() >> 64 == 0
}

/// The bits that say whether the whole destination is written, and their value if it is.
fn partial(slot: &Slot) -> Option<(u128, u128)> {
    let position = slot.get("partial")?;
    if position.is_empty() {
        return Some((slot.bits.mask(), slot.bits.place(slot.number("default").unwrap_or(0))));
    }
    let listed = slot.get("bits")?.split('.').filter(|bit| *bit != "_");
    Some((listed.map(|bit| 1 << number(bit)).sum::<u128>() & Bits::parse(position).mask(), 0))
}

fn camel_case(name: &str) -> String {
    name.split('-').flat_map(|word| [word[..1].to_uppercase(), word[1..].to_owned()]).collect()
}

fn variant(enumeration: &str, name: Option<&str>) -> String {
    name.map_or("None".to_owned(), |name| format!("Some({enumeration}::{name})"))
}

fn constants(slot: &Slot) -> Option<String> {
    CONSTANT_TYPES.into_iter().rfind(|name| slot.has(name)).map(camel_case)
}

fn run(bits: &Bits) -> String {
    bits.positions.first().map_or("NO_BITS".to_owned(), |low| {
        format!("BitRange {{ low: {low}, count: {} }}", bits.positions.len())
    })
}

fn bits(bits: &Bits) -> String {
    let runs = bits.positions.chunk_by(|low, high| low + 1 == *high);
    let runs: Vec<_> = runs.map(|positions| run(&Bits { positions: positions.to_vec() })).collect();
    assert!(runs.len() <= 3, "a field has at most three runs");
    format!(
        "Bits([{}])",
        [0, 1, 2].map(|index| runs.get(index).map_or("NO_BITS", String::as_str)).join(", ")
    )
}

fn register_slot(slot: &Slot) -> String {
    let is_written = slot.has("written");
    let own_role = slot.get("role").unwrap_or("Src2");
    let tied_role =
        || slot.get("tied").unwrap_or(if slot.has("writes") { own_role } else { "Kept" });
    let read = slot
        .get("reads")
        .or(slot.has("also-read").then(tied_role))
        .or((!is_written).then_some(own_role));
    let write = is_written.then(|| slot.get("writes").unwrap_or("Dst"));
    let bank = match slot.get("bank").or(slot.get("role")).filter(|_| write != Some("Dst")) {
        Some("Src0" | "Address") => 0,
        Some("Src1" | "Data") => 1,
        Some("Src2" | "Data1" | "src2") => 2,
        Some("dst") | None => 3,
        _ => 4,
    };
    let base = match (&*slot.kind, &*slot.name) {
        ("fixed", "vcc") => 106,
        ("fixed", "m0") => 124,
        ("fixed", "exec") => 126,
        ("fixed", "scc") => 253,
        ("scalar" | "source", _) => 0,
        _ => 256,
    };
    let width = slot.get("width").unwrap_or("1");
    let (narrow, wide) = width.split_once('/').unwrap_or((width, width));
    let bit = |key| slot.number(key);
    let is_plain = slot.options.iter().all(|(key, _)| {
        !["high", "acc", "agpr", "scalar", "enable", "keeps", "opposite", "plus", "format", "half"]
            .contains(&&**key)
    });
    let mut fields = vec![
        format!("field: {}, shift: {}, base: {base}", run(&slot.bits), bit("shift").unwrap_or(0)),
        format!("count: [{narrow}, {wide}], width: {}", width_rule(slot)),
        format!("read: {}, write: {}", variant("Role", read), variant("Role", write)),
        format!("half: Half::{}, bank: {bank}", slot.get("half").unwrap_or("Whole")),
        format!("constants: {}", variant("Constants", constants(slot).as_deref())),
        format!("takes_vgpr: {}", (base == 256 || slot.kind == "source") && !slot.has("no-vgpr")),
        format!("takes_sgpr: {}", (base != 256 || slot.has("scalar")) && !slot.has("no-sgpr")),
        format!("is_agpr: {}, is_signed: {}", slot.has("agpr"), slot.has("signed")),
        format!(
            "modifier_mask: {:#x}",
            ["neg", "abs", "sext"]
                .into_iter()
                .filter_map(bit)
                .fold(0u64, |mask, bit| mask | 1 << bit)
        ),
        format!("may_be_odd: {}", slot.has("odd")),
        format!("is_plain: {}", is_plain && !slot.kind.starts_with("image")),
    ];
    let options = ["neg", "abs", "sext", "high", "acc", "scalar", "enable", "keeps", "opposite"];
    fields.extend(options.map(|key| format!("{key}: {:?}", bit(key))));
    format!("Slot {{ {} }}", fields.join(", "))
}

fn width_rule(slot: &Slot) -> String {
    let plus: Vec<_> =
        slot.options.iter().filter(|(key, _)| key == "plus").map(|(_, bit)| &**bit).collect();
    match (&*slot.kind, slot.get("format")) {
        ("image-data", _) if !slot.has("fixed") => {
            format!("Width::ImageData {{ components: {:?} }}", slot.number("components"))
        }
        ("image-address", _) => {
            let flags = ["gradients", "g16", "level", "no-coordinates", "returns-ray"];
            format!(
                "Width::ImageAddress(&ImageAddress {{ more: &[{}], extras: {}, ray: &[{}], {} }})",
                slot.get("more").unwrap_or_default(),
                ["texel-offset", "bias", "compare"].iter().filter(|key| slot.has(key)).count(),
                slot.get("ray").unwrap_or_default().replace('.', ","),
                flags
                    .map(|flag| format!("{}: {}", flag.replace('-', "_"), slot.has(flag)))
                    .join(", "),
            )
        }
        (_, Some(format)) => format!("Width::MatrixFormat({})", bits(&Bits::parse(format))),
        _ if plus.is_empty() => "Width::Fixed".to_owned(),
        _ => format!("Width::Plus(&[{}])", plus.join(", ")),
    }
}

fn item(slot: &Slot) -> String {
    let style = match &*slot.kind {
        "word" => return format!("Item::Word({:?})", slot.name),
        "second" => return format!("Item::Second({:?})", slot.name),
        "literal" => {
            let constants = constants(slot).expect("a literal has a type");
            return format!(
                "Item::Literal(Constants::{constants}, Role::{})",
                slot.get("role").unwrap_or("Src2")
            );
        }
        "names" => format!(
            "Names(&{:?})",
            slot.get("names").unwrap_or_default().split(',').collect::<Vec<_>>()
        ),
        "list" => {
            let elements = slot.get("bits").unwrap_or_default().split('.');
            format!("List(&{:?})", elements.map(|bit| bit.parse::<u8>().ok()).collect::<Vec<_>>())
        }
        kind => camel_case(kind),
    };
    let label = if slot.has("operand") || slot.has("bare") { "" } else { slot.label() };
    let fields = [
        format!("label: {label:?}, style: Style::{style}, bits: {}", bits(&slot.bits)),
        format!(
            "default: {}, unit: {}",
            slot.number("default").unwrap_or(slot.has("ones").into()),
            slot.get("unit").unwrap_or("1")
        ),
        format!("is_operand: {}, is_always_shown: {}", slot.has("operand"), slot.has("always")),
        format!("is_signed: {}", slot.has("signed") || slot.kind.starts_with("signed")),
        format!(
            "role: {}, field: {}",
            variant("Role", slot.get("role")),
            variant("Field", slot.get("field"))
        ),
    ];
    format!("Item::Value(Value {{ {} }})", fields.join(", "))
}

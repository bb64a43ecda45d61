//! Immediates and modifiers.

use super::{Subject, Use, constant_type, item};
use crate::source::formats::Slot;

impl Subject<'_> {
    pub(super) fn flag(&self, slot: &Slot) -> Option<Use> {
        let bits = slot.bits.mask();
        let is_shown = self.lab.tokens(self.words | bits).contains(&slot.label());
        is_shown.then(|| Use { position: None, item: slot.name.clone(), bits })
    }

    /// A constant that always follows the instruction.
    pub(super) fn literal(&self, slot: &Slot) -> Option<Use> {
        let position = self.tokens.iter().position(|token| token.ends_with("5678"))?;
        let operand = self
            .answer
            .operands
            .iter()
            .find(|it| it.value.len() > 4 && it.value.parse::<u64>().is_ok())?;
        let constants = constant_type(operand.operand_type).unwrap_or("b32");
        Some(Use {
            position: Some(position),
            item: item(&slot.name, &[constants.to_owned()]),
            bits: 0,
        })
    }

    pub(super) fn value(&self, slot: &Slot) -> Option<Use> {
        let is_operand = slot.has("operand");
        let label = if is_operand || slot.has("bare") {
            String::new()
        } else {
            format!("{}:", slot.label())
        };
        let find = |value, is_it: &dyn Fn(&str) -> bool| {
            self.lab.tokens(self.with(slot, value)).into_iter().position(is_it)
        };
        let position = match slot.get("shows") {
            Some(start) => find(slot.number("try")?, &|token| token.starts_with(start)),
            None => {
                let places = samples(slot).into_iter().map(|(value, text)| {
                    find(value, &|token| token.strip_prefix(&label) == Some(&text))
                });
                places.collect::<Vec<_>>().into_iter().reduce(|first, next| first.and(next))?
            }
        }?;
        Some(Use {
            position: is_operand.then_some(position),
            item: slot.name.clone(),
            bits: slot.bits.mask(),
        })
    }

    /// A list of bits such as `op_sel:[0,1,0]`. The item gives the bit behind each element, or `_`.
    pub(super) fn list(&self, slot: &Slot) -> Option<Use> {
        let start = format!("{}:[", slot.label());
        let shown = |words| -> Option<Vec<bool>> {
            let elements =
                self.lab.tokens(words).into_iter().find_map(|token| token.strip_prefix(&start))?;
            Some(elements.split(',').map(|element| element.starts_with('1')).collect())
        };
        let flipped: Vec<_> =
            slot.bits.positions.iter().map(|&bit| (bit, shown(self.words ^ 1 << bit))).collect();
        let (first_bit, first) =
            flipped.iter().find_map(|(bit, list)| Some((bit, list.as_ref()?)))?;

        // LLVM leaves a list out when it has its default.
        let is_set = self.words >> first_bit & 1 != 0;
        let unflipped = shown(self.words);
        let defaults_to_ones = unflipped.is_some() != is_set;
        let default = vec![defaults_to_ones; first.len()];
        let unflipped = unflipped.unwrap_or(default.clone());

        let mut elements = vec!["_".to_owned(); first.len()];
        let mut bits = 0;
        for (bit, list) in
            flipped.iter().filter(|(bit, _)| self.lab.ask(self.words ^ 1 << bit).is_some())
        {
            let list = list.as_ref().unwrap_or(&default);
            if let Some(index) = list.iter().zip(&unflipped).position(|(new, old)| new != old) {
                elements[index] = bit.to_string();
                bits |= 1 << bit;
            }
        }
        let mut options = vec![format!("bits={}", elements.join("."))];
        options.extend((defaults_to_ones && !slot.has("always")).then(|| "ones".to_owned()));
        (bits != 0).then(|| Use { position: None, item: item(&slot.name, &options), bits })
    }
}

/// Values of the field, each with the text that it has if the slot's kind and size are right.
fn samples(slot: &Slot) -> Vec<(u128, String)> {
    let ones = slot.bits.all_ones();
    let plain = |value: u128| (value, value.to_string());
    match &*slot.kind {
        "decimal" => vec![plain(1), plain(ones)],
        "small" => vec![plain(1)],
        "hex" => vec![(1, "0x1".to_owned()), (ones, format!("{ones:#x}"))],
        "signed" => vec![(ones, "-1".to_owned())],
        "signed-hex" => vec![(ones, "-0x1".to_owned())],
        "lanes" => vec![(1, "[1,0,0,0,0,0,0,0]".to_owned())],
        "dimension" => vec![(1, "SQ_RSRC_IMG_2D".to_owned())],
        "names" => slot
            .get("names")
            .and_then(|names| names.split(',').nth(1))
            .map(|name| (1, name.to_owned()))
            .into_iter()
            .collect(),
        kind => panic!("formats.txt: a slot of kind `{kind}` needs `try` and `shows`"),
    }
}

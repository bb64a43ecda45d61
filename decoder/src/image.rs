//! The sizes of an image instruction's data and address, which its modifiers decide.

use crate::table::{BitRange, ImageAddress, Slot};
use crate::{Class, Family, Field, Instruction, Property, Registers, Role};

/// Each value of `dim`: its name, and how many coordinates and gradients it has.
pub(crate) const DIMENSIONS: [(&str, u16, u16); 8] = [
    ("1D", 1, 2),
    ("2D", 2, 4),
    ("3D", 3, 6),
    ("CUBE", 3, 4),
    ("1D_ARRAY", 2, 2),
    ("2D_ARRAY", 3, 4),
    ("2D_MSAA", 3, 4),
    ("2D_MSAA_ARRAY", 4, 4),
];

/// With `a16`, a ray's direction and inverse direction share three registers.
const PACKED_RAY_PARTS: usize = 4;

impl Instruction {
    pub(crate) fn image_data_count(&self, components: Option<u8>) -> u16 {
        let enabled = || self.field(Field::Dmask).unwrap_or(0).count_ones().max(1) as u16;
        let components = components.map_or_else(enabled, u16::from);
        let is_packed =
            self.has_flag(Field::D16) && !self.isa.processor().has(Property::UnpackedD16);
        components.div_ceil(if is_packed { 2 } else { 1 }) + u16::from(self.has_flag(Field::Tfe))
    }

    /// With `lwe` alone, the text leaves out the status register that follows the result.
    pub(crate) fn has_unnamed_status(&self) -> bool {
        self.has_flag(Field::Lwe) && !self.has_flag(Field::Tfe)
    }

    /// How many registers the whole address has.
    pub(crate) fn image_address_count(&self, address: &ImageAddress) -> u16 {
        if !address.ray.is_empty() {
            return self.ray_parts(address).iter().copied().map(u16::from).sum();
        }
        let (_, coordinates, gradients) =
            DIMENSIONS[self.field(Field::Dimension).unwrap_or(0) as usize];
        let components =
            if address.no_coordinates { 0 } else { coordinates } + u16::from(address.level);
        let gradients = match (address.gradients, address.g16) {
            (false, _) => 0,
            (true, false) => gradients,
            (true, true) => (gradients / 2).next_multiple_of(2),
        };
        u16::from(address.extras)
            + gradients
            + components.div_ceil(if self.has_flag(Field::A16) { 2 } else { 1 })
    }

    fn ray_parts(&self, address: &ImageAddress) -> &'static [u8] {
        if self.has_flag(Field::A16) { &address.ray[..PACKED_RAY_PARTS] } else { address.ray }
    }

    /// Whether assembly text may give the slot more registers than the instruction is known to read.
    pub(crate) fn is_open_ended(&self, slot: &Slot) -> bool {
        self.class().contains(Class::IMAGE)
            && slot.read == Some(Role::Address)
            && !self.lists_addresses()
    }

    /// Whether the address is a list of fields, not one run of registers.
    pub(crate) fn lists_addresses(&self) -> bool {
        self.isa.family >= Family::Gfx120 || self.length > self.form().words
    }

    /// The runs of registers in the address, one for each field that is used.
    pub(crate) fn image_address(
        &self,
        slot: &Slot,
        address: &'static ImageAddress,
    ) -> impl Iterator<Item = Registers> {
        let more =
            address.more.iter().filter(|&&low| self.lists_addresses() && low / 32 < self.length);
        let mut fields = [slot.field.low].into_iter().chain(more.copied()).peekable();
        let has_parts = self.isa.family >= Family::Gfx110 && !address.ray.is_empty();
        let mut parts = if has_parts { self.ray_parts(address) } else { &[] }.iter();
        let mut rest = self.image_address_count(address);
        std::iter::from_fn(move || {
            let first =
                self.words.get(BitRange { low: fields.next().filter(|_| rest > 0)?, count: 8 });
            // The last field names all that remains.
            let count = if fields.peek().is_some() {
                parts.next().map_or(1, |&part| part.into())
            } else {
                rest
            };
            rest -= count;
            Some(Registers::vector(first as u16, count))
        })
    }
}

//! Words to try, many of which are instructions.

use fastrand::Rng;
use wavemend_decoder::Isa;

const WORDS: usize = 6;

/// Source codes that a uniform choice would seldom put in all the right places.
const TELLING_CODES: [u32; 12] = [255, 255, 254, 106, 124, 125, 126, 127, 128, 193, 242, 248];
const SOURCE_FIELDS: [(usize, u32, u32); 6] =
    [(0, 0, 9), (0, 0, 8), (0, 8, 8), (1, 0, 9), (1, 9, 9), (1, 18, 9)];
const TELLING_LITERALS: [u32; 10] =
    [0, 1, 64, 65, !0, 0xffff, 0x3c00, 0x3f80, 0x3f80_0000, 0x3ff0_0000];

fn size(isa: Isa, specimen: &[u8]) -> usize {
    isa.decode(specimen).map_or(0, |instruction| instruction.size())
}

pub(crate) fn is_long(isa: Isa, specimen: &[u8]) -> bool {
    size(isa, specimen) >= 16
}

/// The specimen with each of its bits flipped in turn.
pub(crate) fn neighbours(isa: Isa, specimen: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..8 * size(isa, specimen)).map(move |bit| {
        let mut bytes = specimen.to_vec();
        bytes.resize(4 * WORDS, 0);
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes
    })
}

/// Either fresh words, or a specimen with some of its bits flipped.
pub(crate) fn random(rng: &mut Rng, specimens: &[Vec<u8>]) -> Vec<u8> {
    let thinning = rng.usize(1..=5);
    let mut words: [u32; WORDS] =
        std::array::from_fn(|_| (0..thinning).fold(!0, |bits, _| bits & rng.u32(..)));
    if rng.u8(..4) == 0 {
        words[0] ^= rng.u32(..) << 14;
    } else {
        words[0] &= 0x01ff_ffff;
        let specimen = specimens[rng.usize(..specimens.len())].as_chunks().0;
        for (word, bytes) in words.iter_mut().zip(specimen) {
            *word ^= u32::from_le_bytes(*bytes);
        }
        if rng.u8(..4) == 0 {
            words[specimen.len() - 2] = TELLING_LITERALS[rng.usize(..TELLING_LITERALS.len())];
            words[specimen.len() - 1] *= rng.u32(..2);
        }
    }
    if rng.u8(..3) == 0 {
        let (word, shift, count) = SOURCE_FIELDS[rng.usize(..SOURCE_FIELDS.len())];
        let code = TELLING_CODES[rng.usize(..TELLING_CODES.len())];
        words[word] = words[word] & !(((1 << count) - 1) << shift) | code << shift;
    }
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

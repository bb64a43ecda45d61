//! Which targets code can move between.

use wavemend_decoder::{Family, Feature, Processor, Property, Target};

use super::RetargetError;

/// Each family that code can leave, with the families of the processors that it can go to. It can
/// also go to its own generic target, and from there to any member.
const MOVES: [(Family, &[Family]); 6] = [
    (Family::Gfx942, &[Family::Gfx942, Family::Gfx950]),
    (Family::Gfx103, &[Family::Gfx103]),
    (Family::Gfx110, &[Family::Gfx110]),
    (Family::Gfx115, &[Family::Gfx115]),
    (Family::Gfx117, &[Family::Gfx117]),
    (Family::Gfx120, &[Family::Gfx120]),
];

/// `wanted`, with the settings that it leaves open taken from `from`.
pub(super) fn destination(from: Target, wanted: Target) -> Result<Target, RetargetError> {
    let refuse = |cause| RetargetError::Unsupported { from, to: wanted, cause };
    check_processors(from.processor, wanted.processor).map_err(refuse)?;
    let setting = |name, built, asked| match (built, asked) {
        (_, Feature::Any) => Ok(built),
        (Feature::On, Feature::Off) | (Feature::Off, Feature::On) => {
            Err(refuse(format!("it was built for the other setting of {name}")))
        }
        _ => Ok(asked),
    };
    let sramecc = setting("sramecc", from.sramecc, wanted.sramecc)?;
    Ok(Target::new(wanted.processor, sramecc, setting("xnack", from.xnack, wanted.xnack)?))
}

fn check_processors(from: Processor, to: Processor) -> Result<(), String> {
    if from == to || can_move(from, to) {
        return Ok(());
    }
    if from.family() == to.family() && to.has(Property::ForcedStoreScope) {
        return Err(format!("on {to} every store needs the cache-policy bits sc0 and sc1"));
    }
    let others = Processor::all().filter(|&it| it != from && can_move(from, it));
    match others.map(Processor::name).collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => Err(format!("no move from {from} is known to be safe")),
        others => Err(format!("code for {from} can go only to {others}")),
    }
}

fn can_move(from: Processor, to: Processor) -> bool {
    // The later stepping has all that the first has. The way back needs workarounds that no rule knows.
    if from.has(Property::Gfx1250Strict) {
        return to.name() == "gfx1250";
    }
    let Some((_, families)) = MOVES.iter().find(|it| it.0 == from.family()) else { return false };
    if from.is_generic() {
        from.members().any(|member| member == to)
    } else if to.is_generic() {
        to.members().any(|member| member.family() == from.family())
    } else {
        families.contains(&to.family()) && !to.has(Property::ForcedStoreScope)
    }
}

/// Smaller for a processor whose code suits `to` better.
pub(super) fn distance(from: Processor, to: Processor) -> impl Ord {
    let properties = Property::ALL.iter().filter(|&&it| from.has(it) != to.has(it)).count();
    (from.is_generic(), properties, !has_same_vgpr_file(from, to), from)
}

pub(super) fn has_same_vgpr_file(from: Processor, to: Processor) -> bool {
    let waves = |it: Processor| it.waves_with_vgprs(256, it.default_wave_size());
    waves(from) == waves(to)
}

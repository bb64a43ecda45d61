//! The shape of a workgroup and the size of its LDS: known, or guessed in every plausible way.

use std::cell::LazyCell;

use super::survey::{Overrun, Plan, Survey};
use super::{reference, violation_at, witness};
use crate::analysis::workgroup::Workgroup;
use crate::code_object::CodeObject;
use crate::ir::Function;
use crate::rules::registry::LDS_OUT_OF_BOUNDS;
use crate::rules::{Remedy, Severity, Violation};

/// The most work-items in a workgroup. It is also what a compiler notes if it is told nothing.
pub(crate) const MAX_WORK_ITEMS: u32 = 1024;
/// What a kernel with that default is mostly launched with.
const COMMON_SIZES: [u32; 2] = [256, 128];
/// The X of a workgroup in two dimensions.
const COMMON_WIDTHS: [u32; 4] = [16, 32, 64, 1];

/// What the user says of a launch.
#[derive(Clone, Copy, Default, Hash, Debug)]
pub(crate) struct LaunchSettings {
    pub workgroup: Option<[u32; 3]>,
    pub dynamic_lds: Option<u32>,
}

pub(super) struct Shapes {
    known: Option<[u32; 3]>,
    /// The cheapest and likeliest first.
    guesses: Vec<[u32; 3]>,
    one_wave: [u32; 3],
    has_note: bool,
    static_lds: u32,
    /// `None` if a launch may add any amount.
    dynamic_lds: Option<u32>,
    is_lds_stated: bool,
    max_lds_bytes: u32,
}

/// Whether a workgroup can have this X, Y and Z.
pub(crate) fn is_possible_workgroup(shape: &[u32; 3]) -> bool {
    let size = shape.iter().try_fold(1u32, |all, &it| all.checked_mul(it));
    size.is_some_and(|size| (1..=MAX_WORK_ITEMS).contains(&size))
}

impl Shapes {
    pub(super) fn new(
        object: &CodeObject<'_>,
        kernel: &Function,
        settings: LaunchSettings,
    ) -> Self {
        let (note, descriptor) = (object.kernel_note(kernel.name()), kernel.descriptor());
        let required = note.and_then(|it| it.required_workgroup_size);
        let most = note.and_then(|it| it.max_workgroup_size).filter(|&it| it > 0);
        let most = most.unwrap_or(MAX_WORK_ITEMS).min(MAX_WORK_ITEMS);

        let common = COMMON_SIZES.into_iter().filter(|_| most == MAX_WORK_ITEMS);
        let mut guesses: Vec<_> = common.chain([most]).map(|size| [size, 1, 1]).collect();
        if descriptor.is_some_and(|it| it.work_item_ids() > 1) {
            let size = most.min(COMMON_SIZES[0]);
            let widths = COMMON_WIDTHS.into_iter().filter(|&x| x < size && size.is_multiple_of(x));
            guesses.extend(widths.map(|x| [x, size / x, 1]));
        }
        let is_static = object.rules_out_dynamic_lds(kernel.name())
            && note.is_some_and(|it| it.lds_bytes > Some(0));
        // Nothing says how a launch divides its LDS among several arguments.
        let arguments = note.and_then(|it| it.arguments.as_deref()).unwrap_or_default();
        let shares = arguments.iter().filter(|it| it.kind == "dynamic_shared_pointer").count();
        Self {
            known: settings.workgroup.or(required).filter(is_possible_workgroup),
            guesses,
            has_note: note.is_some(),
            one_wave: [descriptor.map_or(most, |it| it.lanes().min(most)), 1, 1],
            static_lds: descriptor.map_or(0, |it| it.lds_bytes()),
            dynamic_lds: settings.dynamic_lds.filter(|_| shares < 2).or(is_static.then_some(0)),
            is_lds_stated: settings.dynamic_lds.is_some(),
            max_lds_bytes: kernel.isa.processor().max_workgroup_lds_bytes(),
        }
    }

    pub(super) fn is_known(&self) -> bool {
        self.known.is_some()
    }

    fn lds_bytes(&self) -> u32 {
        self.static_lds.saturating_add(self.dynamic_lds.unwrap_or(0))
    }

    /// With a guessed shape, a race counts only if it occurs under each guess that fits the LDS.
    /// With no note to say that there are several waves, a guess must also give each its own copies.
    pub(super) fn survey(&self, workgroup: &Workgroup<'_>, level: Severity) -> Survey {
        let has_size = self.lds_bytes() > 0 || self.dynamic_lds.is_some();
        let survey_until = |shape, is_enough: &dyn Fn(&Survey) -> bool| {
            let (lds_bytes, is_shape_known) = (has_size.then(|| self.lds_bytes()), self.is_known());
            let max_lds_bytes = self.max_lds_bytes;
            let seeks_twin_copies = !is_shape_known && !self.has_note;
            let plan =
                Plan { shape, is_shape_known, level, seeks_twin_copies, lds_bytes, max_lds_bytes };
            Survey::new(workgroup, plan, is_enough)
        };
        let survey = |shape| survey_until(shape, &|_| false);
        if let Some(shape) = self.known {
            return survey(shape);
        }
        let (single, mut common) = (LazyCell::new(|| survey(self.one_wave)), None::<Survey>);
        for &shape in &self.guesses {
            // A guess that shows all the races so far changes nothing, whatever else it shows.
            let confirms = |next: &Survey| {
                common
                    .as_ref()
                    .is_some_and(|it| it.races.keys().all(|key| next.races.contains_key(key)))
            };
            let next = survey_until(shape, &confirms);
            if confirms(&next) {
                continue;
            }
            // If even one wave overruns, the shape is not to blame.
            let overruns = next.overrun.is_some() && single.overrun.is_none();
            if overruns || next.has_twin_copies && !self.has_note {
                continue;
            }
            match &mut common {
                // A run that was cut short clears nothing.
                Some(_) if !workgroup.has_steps_left() => break,
                Some(common) => common.races.retain(|key, _| next.races.contains_key(key)),
                None => common = Some(next),
            }
            if common.as_ref().is_some_and(|it| it.races.is_empty()) {
                break;
            }
        }
        common.unwrap_or_else(|| survey(self.one_wave))
    }

    pub(super) fn out_of_bounds(
        &self,
        overrun: &Overrun,
        context: &witness::Context<'_>,
    ) -> Option<Violation> {
        self.dynamic_lds?;
        let Overrun { access, launch } = overrun;
        let is_sure = self.is_known() && self.is_lds_stated && access.is_write && !access.is_forced;
        let severity = if is_sure { Severity::Error } else { Severity::Warning };
        let bytes = self.lds_bytes().max(access.hull.start)..access.hull.end;
        let remark = format!("it needs {} bytes, and has {}", bytes.end, self.lds_bytes());
        let violation = violation_at(LDS_OUT_OF_BOUNDS, severity, &access.moment, Remedy::Manual);
        let place = access.moment.place;
        Some(Violation {
            consumer: place.callee.map(|_| reference(place)),
            witness: Some(context.of_access(access, bytes, launch).into()),
            ..violation.remarking(remark)
        })
    }
}

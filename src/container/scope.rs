//! What a run looked at, so that a stored entry is not missed where nobody looked for it.

use wavemend_decoder::Target;

use crate::text::NameFilter;

/// The filters of a run. The default covers everything.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Scope {
    /// Target selectors; none means every target.
    pub targets: Vec<Target>,
    /// Globs over members.
    pub members: NameFilter,
    /// Globs over functions.
    pub functions: NameFilter,
}

impl Scope {
    /// Whether the run would have met the function that an entry describes, if it existed.
    pub(crate) fn covers(
        &self,
        target: Option<Target>,
        member: Option<&str>,
        function: Option<&str>,
    ) -> bool {
        let is_selected = |target| self.targets.iter().any(|selector| selector.selects(target));
        (self.targets.is_empty() || target.is_none_or(is_selected))
            && member.map_or(self.members.is_unrestricted(), |it| self.members.matches_text(it))
            && function.map_or(self.functions.is_unrestricted(), |it| self.functions.matches(it))
    }
}

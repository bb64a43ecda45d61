//! Where the audit differs from LLVM 22 on purpose.

use wavemend::Finding;

use crate::model::Function;
use crate::support::mutants::Mutation;

pub(super) fn missed_by_llvm(_function: &Function, _error: &Finding) -> Option<&'static str> {
    None
}

pub(super) fn needless(_function: &Function, _mutation: &Mutation) -> Option<&'static str> {
    None
}

//! Remembers what the rules found, so that a function which is shipped many times is checked once.
//!
//! A function that refers to nothing outside itself is known by its code, its descriptor and its
//! note. Any other is known by all the bytes of its code object, and its address there.

use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{Xxh3, xxh3_128_with_seed};

use super::checked::Checked;
use crate::ir::{Exit, Extent, Function, FunctionKind};
use crate::rules::Rules;

/// When the entries take more than this, they are all forgotten.
const MAX_BYTES: usize = 64 << 20;

/// What earlier audits found in their functions. Clones share it, and it takes at most 64 MiB.
/// It saves time, and changes no result.
#[derive(Clone, Default)]
pub struct AuditCache(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    by_key: FxHashMap<u128, Entry>,
    bytes: usize,
}

#[derive(Clone)]
enum Entry {
    /// With the largest workgroup, if the rules have asked for that.
    Known(Arc<Checked>, Option<Option<u32>>),
    /// Code with these bytes refers to the rest of its object.
    DependsOnObject,
}

impl AuditCache {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, key: u128) -> Option<Entry> {
        self.entries().by_key.get(&key).cloned()
    }

    fn insert(&self, key: u128, entry: Entry) {
        let held = if let Entry::Known(checked, _) = &entry { checked.bytes() } else { 0 };
        let (bytes, mut entries) = (2 * size_of::<(u128, Entry)>() + held, self.entries());
        if entries.bytes + bytes > MAX_BYTES {
            *entries = Entries::default();
        }
        if bytes <= MAX_BYTES {
            entries.bytes += bytes;
            entries.by_key.insert(key, entry);
        }
    }
}

impl fmt::Debug for AuditCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AuditCache").field("entries", &self.entries().by_key.len()).finish()
    }
}

/// The cache, as the audit of one code object uses it.
pub(super) struct ObjectCache<'a> {
    cache: &'a AuditCache,
    rules: &'a Rules<'a>,
    settings: u128,
    has_relocated_code: bool,
    object_digest: &'a OnceLock<u128>,
}

impl<'a> ObjectCache<'a> {
    pub(super) fn new(
        cache: &'a AuditCache,
        rules: &'a Rules<'a>,
        lists_masked: bool,
        object_digest: &'a OnceLock<u128>,
    ) -> Self {
        let object = rules.program().object();
        let mut sections = object.code_sections().iter();
        Self {
            cache,
            rules,
            settings: digest((rules.settings(), lists_masked)),
            has_relocated_code: sections.any(|it| !object.relocations_in(it.index).is_empty()),
            object_digest,
        }
    }

    /// What `check` gives, for this function or for one like it.
    pub(super) fn get_or_check<'f>(
        &self,
        extent: &Extent<'_>,
        check: impl FnOnce() -> (&'f Function, Checked),
    ) -> Arc<Checked> {
        let own_key = self.stands_apart(extent).then(|| self.key_by_code(extent));
        let entry = match own_key.map(|key| self.cache.get(key)) {
            None | Some(Some(Entry::DependsOnObject)) => self.cache.get(self.key_by_object(extent)),
            Some(entry) => entry,
        };
        let workgroup_size = || self.rules.workgroup_size(extent.symbol);
        if let Some(Entry::Known(checked, size)) = entry
            && size.is_none_or(|size| size == workgroup_size())
        {
            return checked;
        }

        let (function, checked) = check();
        let checked = Arc::new(checked);
        let size = self.rules.has_read_workgroup_sizes().then(workgroup_size);
        let key = match own_key {
            Some(key) if is_self_contained(extent, function) => key,
            _ => {
                own_key.into_iter().for_each(|key| self.cache.insert(key, Entry::DependsOnObject));
                self.key_by_object(extent)
            }
        };
        self.cache.insert(key, Entry::Known(checked.clone(), size));
        checked
    }

    /// Whether nothing else in the object names or changes a place inside the function.
    fn stands_apart(&self, extent: &Extent<'_>) -> bool {
        let object = self.rules.program().object();
        let is_inside = |address: Option<u64>| address.is_some_and(|it| it < extent.end);
        let (symbols, pointers) = (object.function_symbols(), object.code_pointers());
        let symbol = symbols.get(symbols.partition_point(|it| it.address <= extent.symbol));
        let pointer = pointers.get(pointers.partition_point(|&it| it <= extent.start));
        !(self.has_relocated_code
            || object.has_data_in(extent.start..extent.end)
            || is_inside(symbol.map(|it| it.address))
            || is_inside(pointer.copied()))
    }

    fn key_by_code(&self, extent: &Extent<'_>) -> u128 {
        let object = self.rules.program().object();
        let descriptor = match &extent.kind {
            FunctionKind::Kernel(descriptor) => Some(descriptor.without_entry()),
            _ => None,
        };
        let note = (extent.is_kernel() && self.rules.reads_notes()).then(|| {
            (object.kernel_note(&extent.name), object.rules_out_dynamic_lds(&extent.name))
        });
        let Extent { is_sized, wave_size, is_wave_size_assumed, is_cut_short, .. } = *extent;
        let shape = (is_sized, wave_size, is_wave_size_assumed, is_cut_short);
        let kind = (std::mem::discriminant(&extent.kind), descriptor, note);
        let code = xxh3_128_with_seed(extent.bytes, seed());
        digest((self.settings, code, extent.start - extent.symbol, shape, kind))
    }

    fn key_by_object(&self, extent: &Extent<'_>) -> u128 {
        let bytes = self.rules.program().object().bytes();
        let object = self.object_digest.get_or_init(|| xxh3_128_with_seed(bytes, seed()));
        digest((self.settings, object, extent.start))
    }
}

fn is_self_contained(extent: &Extent<'_>, function: &Function) -> bool {
    let stays = |exit| matches!(exit, Exit::Local | Exit::Return | Exit::ReturnOrTailCall);
    function.obstacles.is_empty()
        && function.cfg.exits().all(stays)
        && function.references.iter().all(|it| (extent.start..extent.end).contains(&it.target))
        && function.last_insts_before_its_end().next().is_none()
}

/// New in each process, so that nobody can prepare two functions with one key.
fn seed() -> u64 {
    static SEED: OnceLock<u64> = OnceLock::new();
    *SEED.get_or_init(|| RandomState::new().hash_one(()))
}

fn digest(value: impl Hash) -> u128 {
    let mut hasher = Xxh3::with_seed(seed());
    value.hash(&mut hasher);
    hasher.digest128()
}

//! Pairs the variables of the two versions, so that the original's threads can use the patched kernel's addresses.

use syncwise_ir::{Kernel, Object, Space};

/// Far beyond any real variable of its space, so that an access there matches none of the patch's.
const NOWHERE: u64 = 0x00f0_0000;

fn is_placed(object: &Object) -> bool {
    object.address != 0 && object.space != Space::Local
}

/// The compiler makes up the symbols of strings, and those of a function's own variables hold its parameters' types.
pub(crate) fn may_be_renamed(object: &Object) -> bool {
    object.space == Space::Shared
        || object.name.starts_with('$')
        || object.name.starts_with("_ZZ")
        || object.name.starts_with("__")
}

/// For each object of the original, the patched kernel's that stands for it.
pub(crate) fn counterparts<'k>(original: &Kernel, patched: &'k Kernel) -> Vec<Option<&'k Object>> {
    let is_alike = |old: &Object, new: &Object| {
        (old.space, old.bytes, old.is_dynamic) == (new.space, new.bytes, new.is_dynamic)
    };
    let is_same = |old: &Object, new: &Object| {
        old.name == new.name && (old.init == new.init || !may_be_renamed(old))
    };
    let is_renamed = |old: &Object, new: &Object| {
        may_be_renamed(old) && may_be_renamed(new) && old.init == new.init
    };

    let mut unpaired: Vec<&Object> = patched
        .objects
        .iter()
        .filter(|object| is_placed(object))
        .collect();
    let mut found = vec![None; original.objects.len()];
    for fits in [is_same, is_renamed] {
        for (old, slot) in original.objects.iter().zip(&mut found) {
            if is_placed(old)
                && slot.is_none()
                && let Some(place) = unpaired
                    .iter()
                    .position(|new| is_alike(old, new) && fits(old, new))
            {
                *slot = Some(unpaired.remove(place));
            }
        }
    }
    found
}

/// The address that each object of the original has in a replay.
pub(crate) fn addresses(original: &Kernel, counterparts: &[Option<&Object>]) -> Vec<u64> {
    let address = |(old, new): (&Object, &Option<&Object>)| match new {
        Some(new) => new.address,
        None if is_placed(old) => old.address + NOWHERE,
        None => old.address,
    };
    original
        .objects
        .iter()
        .zip(counterparts)
        .map(address)
        .collect()
}

/// The object of a kernel that holds an address.
pub(crate) fn object_at(kernel: &Kernel, address: u64) -> Option<&Object> {
    let holds = |object: &&Object| {
        is_placed(object)
            && object.address <= address
            && (object.is_dynamic || address - object.address < object.bytes)
    };
    kernel.objects.iter().find(holds)
}

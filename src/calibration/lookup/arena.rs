//! Memory for many tables, side by side on huge pages. Rows that each go to another table would
//! otherwise spend half their time on translating addresses.

use std::fmt::Debug;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use memmap2::{MmapMut, MmapRaw};

const HUGE_PAGE: usize = 2 << 20;
/// Only the pages that are written take memory.
const REGION: usize = 16 * HUGE_PAGE;

/// A slice that never changes, on the heap or in an [`Arena`].
#[derive(Debug)]
pub struct Slab<T> {
    items: NonNull<[T]>,
    _owner: Arc<dyn Debug + Send + Sync>,
}

// SAFETY: it gives out only shared references, and its owner may go to any thread.
unsafe impl<T: Sync> Send for Slab<T> {}
// SAFETY: it gives out only shared references, and nothing writes to the items.
unsafe impl<T: Sync> Sync for Slab<T> {}

impl<T: Debug + Send + Sync + 'static> From<Vec<T>> for Slab<T> {
    fn from(items: Vec<T>) -> Self {
        let owner = Arc::new(items);
        Self { items: NonNull::from(owner.as_slice()), _owner: owner }
    }
}

impl<T> Deref for Slab<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the owner keeps the items in place, and nothing writes to them again.
        unsafe { self.items.as_ref() }
    }
}

#[derive(Default)]
pub struct Arena {
    region: Option<Arc<MmapRaw>>,
    used: usize,
}

impl Arena {
    /// Moves a slab here. It stays where it is if the system has no room.
    pub fn take<T: Copy>(&mut self, slab: &mut Slab<T>) {
        let (bytes, mut start) =
            (size_of_val::<[T]>(slab), self.used.next_multiple_of(align_of::<T>()));
        if self.region.as_ref().is_none_or(|region| start + bytes > region.len()) {
            (self.region, start) = (map(bytes.max(REGION).next_multiple_of(HUGE_PAGE)), 0);
        }
        let Some(region) = &self.region else { return };
        self.used = start + bytes;
        debug_assert!(self.used <= region.len());
        debug_assert!(region.as_ptr().wrapping_add(start).cast::<T>().is_aligned());
        // SAFETY: a region starts on a page, so the place is aligned. It lies within the region,
        // and after every place that was given out.
        let place = unsafe {
            let place = region.as_mut_ptr().add(start).cast::<T>();
            place.copy_from_nonoverlapping(slab.as_ptr(), slab.len());
            NonNull::new_unchecked(place)
        };
        *slab = Slab {
            items: NonNull::slice_from_raw_parts(place, slab.len()),
            _owner: region.clone(),
        };
    }
}

fn map(bytes: usize) -> Option<Arc<MmapRaw>> {
    let region = MmapMut::map_anon(bytes).ok()?;
    #[cfg(target_os = "linux")]
    let _ = region.advise(memmap2::Advice::HugePage);
    Some(Arc::new(region.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slabs_outlive_their_arena_across_regions() {
        let (mut arena, mut byte) = (Arena::default(), Slab::from(vec![7u8]));
        arena.take(&mut byte);
        let lengths = [0, 3, REGION / 8 - 4, 1, REGION / 8 + 1];
        let mut slabs = lengths.map(|len| Slab::from(vec![len; len]));
        slabs.iter_mut().for_each(|slab| arena.take(slab));
        drop(arena);
        assert_eq!(*byte, [7]);
        for (slab, len) in slabs.iter().zip(lengths) {
            assert!(slab.as_ptr().is_aligned() && **slab == vec![len; len]);
        }
    }
}

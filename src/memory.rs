//! Allocation that fails with an error rather than an abort.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::{Error, Result};

/// A cache line, and the widest vector.
const ALIGNMENT: usize = 64;
/// From this size a buffer asks for huge pages, which cost far less to touch first and to stream.
const MAPPED_BYTES: usize = 8 << 20;

/// A zeroed slice that starts on a cache line.
pub struct Buffer<T> {
    storage: Storage<T>,
    len: usize,
}

enum Storage<T> {
    Heap { items: Vec<T>, start: usize },
    Mapped(MmapMut),
}

impl<T: Pod> Buffer<T> {
    pub fn zeroed(len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>());
        let storage = if bytes < MAPPED_BYTES {
            let items: Vec<T> = zeroed(len + ALIGNMENT / size_of::<T>())?;
            let start = items.as_ptr().align_offset(ALIGNMENT);
            Storage::Heap { items, start }
        } else {
            let map = MmapMut::map_anon(bytes).map_err(|_| Error::OutOfMemory(bytes))?;
            // A refusal leaves ordinary pages, which work as well.
            #[cfg(target_os = "linux")]
            let _ = map.advise(memmap2::Advice::HugePage);
            Storage::Mapped(map)
        };
        Ok(Self { storage, len })
    }

    /// Grows the buffer toward `len` values, halving that until the system grants it. Pages that
    /// are never written take no memory.
    pub fn grow_toward(&mut self, mut len: usize) {
        while len > self.len && self.reuse::<T>(len).is_err() {
            len /= 2;
        }
    }

    /// A view of `len` values of any type, with unspecified contents. Grows the buffer if needed.
    pub fn reuse<U: Pod>(&mut self, len: usize) -> Result<&mut [U]> {
        let needed = len.saturating_mul(size_of::<U>()).div_ceil(size_of::<T>());
        if needed > self.len {
            *self = Self::default();
            *self = Self::zeroed(needed)?;
        }
        Ok(&mut bytemuck::cast_slice_mut(&mut self[..needed])[..len])
    }
}

impl<T> Default for Buffer<T> {
    fn default() -> Self {
        Self { storage: Storage::Heap { items: Vec::new(), start: 0 }, len: 0 }
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match &self.storage {
            Storage::Heap { items, start } => &items[*start..*start + self.len],
            Storage::Mapped(map) => bytemuck::cast_slice(map),
        }
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.storage {
            Storage::Heap { items, start } => &mut items[*start..*start + self.len],
            Storage::Mapped(map) => bytemuck::cast_slice_mut(map),
        }
    }
}

/// A vector of zeros.
pub fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| failure::<T>(len))
}

/// A vector of copies of `value`.
pub fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut items = reserved(len)?;
    items.resize(len, value);
    Ok(items)
}

/// An empty vector with room for `len` items.
pub fn reserved<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map_err(|_| failure::<T>(len))?;
    Ok(items)
}

/// Checks that `bytes` more are to be had, ahead of a step that allocates them in small pieces.
pub fn ensure(bytes: usize) -> Result<()> {
    reserved::<u8>(bytes).map(|probe| drop(std::hint::black_box(probe)))
}

fn failure<T>(len: usize) -> Error {
    Error::OutOfMemory(len.saturating_mul(size_of::<T>()))
}

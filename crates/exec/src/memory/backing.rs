//! Host memory behind an allocation, and the range of addresses that the host cannot touch.

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

const HUGE_PAGE: usize = 2 << 20;
/// Smaller allocations come from the heap, which spares them a system call.
const SMALLEST_MAPPING: usize = 256 << 10;
/// CUDA promises 256 bytes, and textures want 512.
const ALIGNMENT: usize = 512;
const PRIVATE: libc::c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
const READ_WRITE: libc::c_int = libc::PROT_READ | libc::PROT_WRITE;

/// Pages, committed when first touched.
pub(crate) struct Mapping {
    start: NonNull<u8>,
    length: usize,
}

// SAFETY: a mapping is plain memory that belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: as above; it hands out only raw pointers.
unsafe impl Sync for Mapping {}

impl Mapping {
    fn new(length: usize, protection: libc::c_int, flags: libc::c_int, file: libc::c_int) -> Option<Self> {
        // SAFETY: a new mapping, at an address of the kernel's choice, replaces nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), length, protection, flags, file, 0) };
        (start != libc::MAP_FAILED).then(|| NonNull::new(start.cast()).map(|start| Self { start, length }))?
    }

    /// Addresses that nothing else in the process will get, and that crash whoever touches them.
    pub fn inaccessible(length: usize) -> Option<Self> {
        Self::new(length, libc::PROT_NONE, PRIVATE, -1)
    }

    pub fn zeroed(length: usize) -> Option<Self> {
        Self::new(length, READ_WRITE, PRIVATE, -1)
    }

    pub fn of_file(length: usize, file: libc::c_int) -> Option<Self> {
        Self::new(length, READ_WRITE, libc::MAP_SHARED, file)
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn len(&self) -> usize {
        self.length
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole of a mapping that we own.
        unsafe { libc::munmap(self.start().cast(), self.length) };
    }
}

/// Bytes that may get huge pages. Those are faster, but one touched byte commits 2 MB, so they are rationed.
struct HugePages(usize);

static HUGE_BYTES_LEFT: LazyLock<AtomicUsize> = LazyLock::new(|| {
    // SAFETY: these calls have no preconditions.
    let host = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) };
    AtomicUsize::new(host.max(0) as usize / 8)
});

impl HugePages {
    fn claim(size: usize) -> Option<Self> {
        HUGE_BYTES_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(size)).ok().map(|_| Self(size))
    }
}

impl Drop for HugePages {
    fn drop(&mut self) {
        HUGE_BYTES_LEFT.fetch_add(self.0, Relaxed);
    }
}

enum Owner {
    Heap(Layout),
    Pages {
        mapping: Mapping,
        _huge: Option<HugePages>,
    },
    /// This many bytes of a reserved range's twin.
    Window(Arc<Mapping>, usize),
    Caller,
}

/// The bytes of one allocation.
pub(super) struct Backing {
    start: *mut u8,
    owner: Owner,
}

// SAFETY: the bytes belong to no thread.
unsafe impl Send for Backing {}
// SAFETY: as above; it hands out only raw pointers.
unsafe impl Sync for Backing {}

impl Backing {
    pub fn zeroed(size: usize) -> Option<Self> {
        if size < SMALLEST_MAPPING {
            let layout = Layout::from_size_align(size.max(1), ALIGNMENT).ok()?;
            // SAFETY: the layout is not empty.
            let start = unsafe { alloc::alloc_zeroed(layout) };
            return (!start.is_null()).then(|| Self { start, owner: Owner::Heap(layout) });
        }
        let mapping = Mapping::zeroed(size.checked_add(HUGE_PAGE)?)?;
        let start = mapping.start().map_addr(|address| address.next_multiple_of(HUGE_PAGE));
        let huge = HugePages::claim(size);
        let advice = if huge.is_some() { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
        // SAFETY: advice about pages inside the mapping, which changes no contents. It may be ignored.
        unsafe { libc::madvise(start.cast(), size / HUGE_PAGE * HUGE_PAGE, advice) };
        Some(Self { start, owner: Owner::Pages { mapping, _huge: huge } })
    }

    /// Shows the first `length` bytes of the shared `pages` at an offset in `twin`. Both must have room for that.
    pub fn window(twin: &Arc<Mapping>, offset: usize, length: usize, pages: &Mapping) -> Option<Self> {
        let start = twin.start().wrapping_add(offset);
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: an old size of 0 maps the same pages again. They replace part of the twin, which stays valid memory.
        let mapped = unsafe { libc::mremap(pages.start().cast(), 0, length, flags, start) };
        (mapped != libc::MAP_FAILED).then(|| Self { start, owner: Owner::Window(twin.clone(), length) })
    }

    /// Whether `next` is the following part of the same reserved range.
    pub fn continues_in(&self, next: &Backing) -> bool {
        matches!((&self.owner, &next.owner), (Owner::Window(own, length), Owner::Window(other, _))
            if Arc::ptr_eq(own, other) && self.start.wrapping_add(*length) == next.start)
    }

    /// Gives what it can back to the system. The bytes stay valid, but their values are lost.
    pub fn discard(&self) {
        let (start, length) = match &self.owner {
            Owner::Pages { mapping, .. } => (mapping.start(), mapping.len()),
            Owner::Window(_, length) => (self.start, *length),
            Owner::Heap(_) | Owner::Caller => return,
        };
        // SAFETY: this replaces pages of our own with fresh ones.
        unsafe { libc::mmap(start.cast(), length, READ_WRITE, PRIVATE | libc::MAP_FIXED, -1, 0) };
    }

    pub fn is_window(&self) -> bool {
        matches!(self.owner, Owner::Window(..))
    }

    pub fn borrowed(start: *mut u8) -> Self {
        Self { start, owner: Owner::Caller }
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        if let Owner::Heap(layout) = self.owner {
            // SAFETY: allocated in `zeroed` with this layout.
            unsafe { alloc::dealloc(self.start, layout) };
        }
    }
}

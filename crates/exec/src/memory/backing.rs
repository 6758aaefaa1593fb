//! Host memory behind an allocation, and the range of addresses that the host cannot touch.

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};

const HUGE_PAGE: usize = 2 << 20;
/// Smaller allocations come from the heap, which spares them a system call.
const SMALLEST_MAPPING: usize = 256 << 10;
/// CUDA promises 256 bytes, and textures want 512.
const ALIGNMENT: usize = 512;

/// Anonymous pages, committed when first touched.
pub(crate) struct Mapping {
    start: NonNull<u8>,
    length: usize,
}

// SAFETY: a mapping is plain memory that belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: as above; it hands out only raw pointers.
unsafe impl Sync for Mapping {}

impl Mapping {
    fn new(length: usize, protection: libc::c_int) -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping, at an address of the kernel's choice, aliases nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), length, protection, flags, -1, 0) };
        (start != libc::MAP_FAILED).then(|| NonNull::new(start.cast()).map(|start| Self { start, length }))?
    }

    /// Addresses that nothing else in the process will get, and that crash whoever touches them.
    pub fn inaccessible(length: usize) -> Option<Self> {
        Self::new(length, libc::PROT_NONE)
    }

    pub fn zeroed(length: usize) -> Option<Self> {
        Self::new(length, libc::PROT_READ | libc::PROT_WRITE)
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

enum Owner {
    Heap(Layout),
    Pages { _mapping: Mapping },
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
        #[cfg(target_os = "linux")]
        // SAFETY: advice about pages inside the mapping, which changes no contents. It may be ignored.
        unsafe {
            libc::madvise(start.cast(), size / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE);
        }
        Some(Self { start, owner: Owner::Pages { _mapping: mapping } })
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

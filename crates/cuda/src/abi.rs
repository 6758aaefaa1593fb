//! Pointers as C callers pass them.
//!
//! Only a foreign caller can make one of these types, and by calling it promises that the pointer is null or valid as
//! CUDA's reference describes. That promise is what makes their methods safe.

use std::ffi::{CStr, c_char};

use device::{Error, Result, Status};

/// Where a call puts a result, or several.
#[repr(transparent)]
pub struct Out<T>(*mut T);

/// Where a call finds a value, or several.
#[repr(transparent)]
pub struct In<T>(*const T);

/// A string that ends with a zero.
pub type Text = In<c_char>;

/// Pointers that CUDA requires to outlast the call that passed them, and that any thread may then follow.
#[derive(Clone, Copy)]
pub struct Lasting<T>(T);

// SAFETY: the caller's promise.
unsafe impl<T> Send for Lasting<T> {}
// SAFETY: the caller's promise.
unsafe impl<T> Sync for Lasting<T> {}

impl<T> Lasting<T> {
    pub fn new(pointers: T) -> Self {
        Lasting(pointers)
    }

    pub fn get(self) -> T {
        self.0
    }
}

/// CUDA's `dim3`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Dim3(pub [u32; 3]);

impl<T> Clone for Out<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Clone for In<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Out<T> {}
impl<T> Copy for In<T> {}

fn null() -> Error {
    Status::InvalidValue.because("a pointer is null")
}

impl<T> Out<T> {
    /// For a result that this form of a call does not give.
    pub const DECLINED: Self = Out(std::ptr::null_mut());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn set(self, value: T) -> Result<()> {
        self.create(|| Ok(value))
    }

    /// For a result that the caller may decline with a null pointer.
    pub fn offer(self, value: T) {
        let _ = self.set(value);
    }

    /// Makes the value only if there is a place for it, so that nothing is created and then lost.
    pub fn create(self, make: impl FnOnce() -> Result<T>) -> Result<()> {
        if self.0.is_null() {
            return Err(null());
        }
        let value = make()?;
        // SAFETY: the caller's promise.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// The place of a later element of an array.
    pub fn at(self, index: usize) -> Out<T> {
        Out(if self.0.is_null() { self.0 } else { self.0.wrapping_add(index) })
    }

    pub fn set_all(self, values: impl IntoIterator<Item = T>) -> Result<()> {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.at(index).set(value))
    }

    /// For a `void *`, whose type another argument tells.
    pub fn cast<U>(self) -> Out<U> {
        Out(self.0.cast())
    }

    /// For an argument that is read as well as written.
    pub fn input(self) -> In<T> {
        In(self.0)
    }
}

impl Out<u8> {
    /// Writes as much of `text` as fits before a final zero, and gives the bytes used, that zero included.
    pub fn set_text(self, capacity: usize, text: &str) -> Result<usize> {
        let length = text.len().min(capacity.checked_sub(1).ok_or(Status::InvalidValue.because("a buffer is empty"))?);
        self.set_all(text.bytes().take(length).chain([0])).map(|()| length + 1)
    }
}

impl<T> In<T> {
    /// For an argument that this form of a call does not take.
    pub const ABSENT: Self = In(std::ptr::null());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn get(self) -> Result<T>
    where
        T: Copy,
    {
        // SAFETY: the caller's promise.
        if self.0.is_null() { Err(null()) } else { Ok(unsafe { self.0.read_unaligned() }) }
    }

    pub fn at(self, index: usize) -> In<T> {
        In(if self.0.is_null() { self.0 } else { self.0.wrapping_add(index) })
    }

    pub fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }

    /// An array, which must not be kept beyond the call.
    pub fn slice<'a>(self, length: usize) -> Result<&'a [T]> {
        if length == 0 {
            return Ok(&[]);
        }
        let possible = self.0.is_aligned() && length <= isize::MAX as usize / size_of::<T>();
        Status::InvalidValue.unless(!self.0.is_null() && possible, "an array is null, misaligned or too long")?;
        // SAFETY: the caller's promise.
        Ok(unsafe { std::slice::from_raw_parts(self.0, length) })
    }
}

impl Text {
    /// The string, which must not be kept beyond the call.
    pub fn c_str<'a>(self) -> Result<&'a CStr> {
        // SAFETY: the caller's promise.
        if self.0.is_null() { Err(null()) } else { Ok(unsafe { CStr::from_ptr(self.0) }) }
    }

    pub fn string(self) -> Result<String> {
        Ok(self.c_str()?.to_string_lossy().into_owned())
    }
}

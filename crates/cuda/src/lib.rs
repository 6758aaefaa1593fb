//! The C ABI of libcuda and libcudart, on the virtual device.

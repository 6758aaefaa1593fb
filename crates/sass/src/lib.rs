//! NVIDIA's instruction sets as data.

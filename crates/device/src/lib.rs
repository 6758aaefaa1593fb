//! A virtual GPU as a safe Rust API.

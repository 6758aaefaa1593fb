//! What each arithmetic operation computes.

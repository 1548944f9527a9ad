//! A whole chat as plain data, to take out of a store and into another.

mod branches;
mod checks;
mod form;
mod packing;
mod unpacking;

pub use form::Archive;

//! All integration tests, in one binary so that the crate is linked once.
//!
//! Tests marked `ignore` read other people's files from the folder in `RETAKE_TEST_DATA`.

mod bad_input;
mod batch;
mod chat;
mod chat_files;
mod constraints;
mod correctness;
mod crowd;
mod devices;
mod dialects;
mod disk;
mod drafts;
mod evaluation;
mod exactness;
mod fields;
mod finding;
mod forget;
#[cfg(target_os = "linux")]
mod forget_faults;
mod formats;
mod gate;
mod gguf;
mod history;
mod host;
mod hub;
mod library;
mod paths;
mod pty;
mod released;
mod requests;
mod schemas;
mod screens;
mod secret;
mod serve;
mod served_models;
mod store;
mod support;
mod takes;
mod terminal;
mod text;
mod tools;

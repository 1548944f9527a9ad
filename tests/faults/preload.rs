//! A library for `LD_PRELOAD` that spoils one call on the files under a folder. The tests compile it themselves.
//!
//! `FAULT_FOLDER` is that folder, and `FAULT_STEP` the number of the call, counted from 0. `FAULT_KIND` is `kill`,
//! `once` to fail that call, or `onward` to fail all later ones too. It prints `FAULT` when it strikes. With
//! `FAULT_AFTER`, counting begins only when that file exists.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const NEXT_LIBRARY: *mut c_void = -1_isize as *mut c_void;
const EIO: c_int = 5;
const SIGKILL: c_int = 9;

static CALLS: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn raise(signal: c_int) -> c_int;
    fn __errno_location() -> *mut c_int;
}

trait Subject {
    fn path(self) -> std::path::PathBuf;
}

impl Subject for *const c_char {
    fn path(self) -> std::path::PathBuf {
        // SAFETY: the caller passes a C string.
        unsafe { CStr::from_ptr(self) }.to_string_lossy().into_owned().into()
    }
}

impl Subject for c_int {
    fn path(self) -> std::path::PathBuf {
        std::fs::read_link(format!("/proc/self/fd/{self}")).unwrap_or_default()
    }
}

fn fails(subject: impl Subject) -> bool {
    let variable = |name| std::env::var(name).unwrap();
    let is_armed = std::env::var("FAULT_AFTER").map_or(true, |path| std::fs::exists(path).unwrap());
    if !is_armed || !subject.path().starts_with(variable("FAULT_FOLDER")) {
        return false;
    }
    let call = CALLS.fetch_add(1, SeqCst);
    let step: usize = variable("FAULT_STEP").parse().unwrap();
    if call == step {
        eprintln!("FAULT");
    }
    let kind = variable("FAULT_KIND");
    if call == step && kind == "kill" {
        // SAFETY: it takes no pointer.
        unsafe { raise(SIGKILL) };
    }
    call == step || (call > step && kind == "onward")
}

macro_rules! spoil {
    ($($name:ident($subject:ident: $first:ty $(, $argument:ident: $type:ty)*) -> $result:ty = $failure:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($subject: $first $(, $argument: $type)*) -> $result {
            // SAFETY: the real function has this signature, and gets the caller's own arguments.
            unsafe {
                if fails($subject) {
                    *__errno_location() = EIO;
                    return $failure;
                }
                let real = dlsym(NEXT_LIBRARY, concat!(stringify!($name), "\0").as_ptr().cast());
                let real: unsafe extern "C" fn($first $(, $type)*) -> $result = std::mem::transmute(real);
                real($subject $(, $argument)*)
            }
        }
    )*};
}

spoil! {
    open(path: *const c_char, flags: c_int, mode: c_int) -> c_int = -1;
    open64(path: *const c_char, flags: c_int, mode: c_int) -> c_int = -1;
    opendir(path: *const c_char) -> *mut c_void = std::ptr::null_mut();
    unlink(path: *const c_char) -> c_int = -1;
    rename(from: *const c_char, to: *const c_char) -> c_int = -1;
    pwrite64(file: c_int, bytes: *const c_void, len: usize, at: i64) -> isize = -1;
    ftruncate64(file: c_int, len: i64) -> c_int = -1;
    fsync(file: c_int) -> c_int = -1;
    fdatasync(file: c_int) -> c_int = -1;
    flock(file: c_int, how: c_int) -> c_int = -1;
}

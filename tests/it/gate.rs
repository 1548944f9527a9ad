//! Ways to act on the engine's own thread, through the waker that it calls when it has news.

use crate::support::*;
use retake::{Handle, Prompt, Request, Runtime, Update};
use std::sync::{Arc, Barrier};
use std::task::{Context, Poll, Wake, Waker};

/// Keeps an engine from taking another step until it is opened.
pub struct Gate(Barrier);

impl Wake for Gate {
    fn wake(self: Arc<Self>) {
        self.0.wait();
        self.0.wait();
    }
}

impl Gate {
    pub fn hold(runtime: &Runtime) -> Arc<Self> {
        let mut request = Request::new(Prompt::tokens(vec![7]), &seeded(1, 60));
        request.storing = retake::Storing::Never;
        Self::hold_in_reply(runtime, &request).0
    }

    /// Holds it within the first tokens of this request's reply, however fast it is.
    pub fn hold_in_reply(runtime: &Runtime, request: &Request) -> (Arc<Self>, Handle) {
        loop {
            let gate = Arc::new(Self(Barrier::new(2)));
            let mut handle = runtime.submit(request.clone()).unwrap();
            if gate.catch(&mut handle) {
                return (gate, handle);
            }
        }
    }

    pub fn open(&self) {
        self.0.wait();
    }

    /// Lets the engine go on to the next token of the reply that it is held in. A step begins between two tokens.
    pub fn pass_token(self: &Arc<Self>, handle: &mut Handle) {
        let waker = Waker::from(self.clone());
        let mut has_passed = false;
        loop {
            match handle.poll_update(&mut Context::from_waker(if has_passed { Waker::noop() } else { &waker })) {
                Poll::Ready(update) => has_passed |= matches!(update.unwrap(), Update::Token { .. }),
                Poll::Pending if has_passed => return,
                Poll::Pending => {
                    self.open();
                    self.0.wait();
                }
            }
        }
    }

    /// Fails if the reply got too far before this thread ran.
    fn catch(self: &Arc<Self>, handle: &mut Handle) -> bool {
        let waker = Waker::from(self.clone());
        let mut is_holding = false;
        let mut tokens = 0;
        loop {
            match handle.poll_update(&mut Context::from_waker(&waker)) {
                Poll::Ready(Some(update)) => tokens += usize::from(matches!(update, Update::Token { .. })),
                Poll::Pending if is_holding && (1..10).contains(&tokens) => {
                    // The gate mustn't be left as the waker.
                    let _ = handle.poll_update(&mut Context::from_waker(Waker::noop()));
                    return true;
                }
                polled => {
                    if is_holding {
                        self.open();
                    }
                    if polled.is_ready() {
                        return false;
                    }
                    self.0.wait();
                    is_holding = true;
                }
            }
        }
    }
}

/// Makes the engine panic.
pub fn break_engine(runtime: &Runtime) {
    struct Bomb;
    impl Wake for Bomb {
        fn wake(self: Arc<Self>) {
            panic!("this panic is part of a test");
        }
    }
    let (gate, mut handle) = Gate::hold_in_reply(runtime, &Request::new(Prompt::tokens(vec![7]), &seeded(1, 60)));
    assert!(handle.poll_update(&mut Context::from_waker(&Waker::from(Arc::new(Bomb)))).is_pending());
    gate.open();
    assert_eq!(refusal(handle.wait()), retake::ErrorKind::Device);
}

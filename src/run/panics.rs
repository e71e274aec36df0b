//! A panic on any thread ends the run like any other stop: with its processes ended and its results saved.

use std::panic::{self, AssertUnwindSafe};

use super::message::{Message, ToMainLoop};
use super::stop::Stop;

pub fn report_to(main_loop: ToMainLoop) {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let thread = std::thread::current();
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        let (name, what) =
            (thread.name().unwrap_or("unnamed"), panic.payload_as_str().unwrap_or("no message"));
        main_loop.send(Message::Stop(Stop::Panic(format!("thread `{name}` panicked{place}: {what}"))));
        print(panic);
    }));
}

/// None after a panic, of which the main loop has then been told.
pub fn catch<T>(work: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).ok()
}

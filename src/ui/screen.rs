//! The run's end of the display. A thread does the writing, so that a paused terminal or a full
//! pipe holds up no experiment.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;

use super::painter::Painter;
use super::{Activity, Frame, Tone, keyboard, output};

type Stroke = Box<dyn FnOnce(&mut Painter) + Send>;

/// Dropping it waits until all has been written, or nobody reads any more.
pub struct Screen {
    strokes: Option<mpsc::Sender<Stroke>>,
    /// Disconnected once the thread has ended.
    ended: Mutex<mpsc::Receiver<()>>,
    frame_is_waiting: Arc<AtomicBool>,
}

impl Screen {
    pub fn open() -> std::io::Result<Self> {
        let (sender, strokes) = mpsc::channel::<Stroke>();
        let (is_painting, ended) = mpsc::channel();
        let paint = move || {
            let _until_the_end = is_painting;
            let mut painter = Painter::new();
            strokes.into_iter().for_each(|stroke| stroke(&mut painter));
        };
        std::thread::Builder::new().name("screen".into()).spawn(paint)?;
        Ok(Self { strokes: Some(sender), ended: Mutex::new(ended), frame_is_waiting: Arc::default() })
    }

    fn paint(&self, stroke: impl FnOnce(&mut Painter) + Send + 'static) {
        // The thread is gone only after a panic, which is ending the run.
        let _ = self.strokes.as_ref().map(|sender| sender.send(Box::new(stroke)));
    }

    /// Writes a line that stays.
    pub fn say(&self, tone: Tone, line: &str) {
        let line = line.to_owned();
        self.paint(move |painter| painter.say(tone, &line));
    }

    /// Frames are dropped while the display is behind.
    pub fn draw(&self, frame: Frame) {
        let is_waiting = self.frame_is_waiting.clone();
        if !is_waiting.swap(true, SeqCst) {
            self.paint(move |painter| {
                is_waiting.store(false, SeqCst);
                painter.draw(&frame);
            });
        }
    }

    /// What was typed before a gap began does not skip it.
    pub fn begin_gap(&self, lane: String, gap: Activity) {
        self.enter_was_pressed();
        keyboard::discard();
        self.paint(move |painter| painter.announce_gap(&lane, &gap));
    }

    pub fn enter_was_pressed(&self) -> bool {
        let lines = keyboard::take_lines();
        if lines > 0 && keyboard::echoes() {
            self.paint(move |painter| painter.undo_echoed_lines(lines));
        }
        lines > 0
    }

    /// For an llem that is about to exit without dropping the screen.
    pub fn flush_briefly(&self) {
        let (done, written) = mpsc::channel::<()>();
        self.paint(move |_| drop(done));
        // Either way there is nothing more to wait for.
        let _ = written.recv_timeout(std::time::Duration::from_millis(500));
    }

    /// The shell has written below the live lines, so they can no longer be erased.
    pub fn was_suspended(&self) {
        self.paint(Painter::forget_live_lines);
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.strokes = None;
        output::wait_while_read(|patience| {
            self.ended.lock().recv_timeout(patience) != Err(mpsc::RecvTimeoutError::Timeout)
        });
    }
}

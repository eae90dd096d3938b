use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{Code, Error, Result};

/// An attempt that lasts longer was connected, so that its failure begins a new outage.
const STEADY: Duration = Duration::from_secs(30);

/// What a call does, which decides when it may be repeated.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Read,
    /// It carries a request id.
    Write,
    Unknown,
}

impl Effect {
    /// Whether a write that is sent now could arrive after the 5 minutes for which its id is kept.
    pub fn is_too_old(self, began: Instant) -> bool {
        self == Self::Write && began.elapsed() > Duration::from_secs(240)
    }
}

/// Repeats one client's calls while their failures may pass.
pub(crate) struct Retrier {
    window: Option<Duration>,
    answered: AtomicBool,
}

impl Retrier {
    pub fn new(window: Option<Duration>) -> Self {
        Self { window, answered: AtomicBool::new(false) }
    }

    pub async fn run<T, F>(&self, effect: Effect, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let began = Instant::now();
        let mut outage = None;
        let mut backoff = Duration::from_millis(20);
        loop {
            let tried = Instant::now();
            let outcome = attempt().await;
            if !outcome.as_ref().is_err_and(|error| error.reason() == "UNAVAILABLE") {
                self.answered.store(true, Relaxed);
            }
            let error = match outcome {
                Err(error) if may_pass(&error, effect) => error,
                outcome => return outcome,
            };
            outage.take_if(|_| tried.elapsed() > STEADY);
            let usual = Duration::from_secs(if self.answered.load(Relaxed) { 120 } else { 30 });
            let pause = backoff.mul_f64(1. - fastrand::f64() / 2.);
            if outage.get_or_insert_with(Instant::now).elapsed() + pause
                > self.window.unwrap_or(usual)
            {
                return Err(error);
            }
            sleep(pause).await;
            if effect.is_too_old(began) {
                return Err(error);
            }
            backoff = Duration::from_secs(1).min(2 * backoff);
        }
    }
}

fn may_pass(error: &Error, effect: Effect) -> bool {
    let had_no_effect = matches!(error.reason(), "DRAINING" | "OVERLOADED" | "SESSION_MOVING");
    let unavailable = error.code() == Code::Unavailable && !error.tls_refusal;
    had_no_effect || (unavailable && effect != Effect::Unknown)
}

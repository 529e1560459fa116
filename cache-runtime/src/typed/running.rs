//! A cached function's future.
//!
//! This is compiled for each function. So it matches by hand where a combinator would be one more function to compile.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
};

use super::{
    answers::AnswersTo,
    driver::{Driver, Handover},
    output::{Ended, ErrorRule, Output},
};
use crate::error::Error;

/// A call that has borrowed all it needs of the arguments, which can now move into the body.
pub struct Begun<A> {
    pub(crate) answers: A,
    pub(crate) driver: Driver,
}

/// `C` starts the body `B`, whose output `R` is a value `V` or a failure `F`.
#[must_use]
pub struct Running<'r, A, R, V, F, C, B> {
    start: Option<C>,
    /// Boxed, so that a hit doesn't carry its state, and nested cached calls don't add up.
    body: Option<Pin<Box<B>>>,
    /// After those, so that a cancelled body has ended before its keys are released or evicted.
    call: TypedCall<'r, A, R, V, F>,
}

/// All but the body. Functions with the same output share its code.
struct TypedCall<'r, A, R, V, F> {
    begun: Begun<A>,
    failure: Option<F>,
    output: Output<R, V, F>,
    rule: Option<&'r ErrorRule<'r, R>>,
}

/// Starts the body if need be, and polls it.
type PollBody<'a, A, R> = &'a mut dyn FnMut(&A, &mut Context<'_>) -> Poll<R>;

impl<A> Begun<A> {
    /// `rule` is a reader's `stale_if`, or a put's `unless_err`.
    #[inline]
    pub fn finish<'r, R, V, F, C: FnOnce(A::Missing) -> B, B: Future<Output = R>>(
        self,
        rule: Option<&'r ErrorRule<'r, R>>,
        output: Output<R, V, F>,
        start: C,
    ) -> Running<'r, A, R, V, F, C, B>
    where
        A: AnswersTo<V>,
    {
        Running {
            start: Some(start),
            body: None,
            call: TypedCall {
                begun: self,
                failure: None,
                output,
                rule,
            },
        }
    }

    /// For a call that has no body.
    pub(crate) async fn peek<V>(mut self) -> Result<Option<V>, Error>
    where
        A: AnswersTo<V>,
    {
        poll_fn(|cx| self.driver.poll(cx, &mut self.answers)).await;
        self.driver
            .error()
            .map_or_else(|| Ok(self.answers.take()), Err)
    }
}

impl<A: AnswersTo<V>, R, V, F> TypedCall<'_, A, R, V, F> {
    /// Stops when the call is over, or with an output that has to be returned at once.
    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>, poll_body: PollBody<'_, A, R>) -> Poll<Option<R>> {
        while let Handover::RunBody = ready!(self.begun.driver.poll(cx, &mut self.begun.answers)) {
            let (Begun { answers, driver }, mut polled) = (&mut self.begun, Poll::Pending);
            driver.poll_body(&mut || polled = poll_body(answers, cx));
            if let unheld @ Some(_) = self.end_body(ready!(polled)) {
                return Poll::Ready(unheld);
            }
        }
        Poll::Ready(None)
    }

    fn end_body(&mut self, output: R) -> Option<R> {
        let Begun { answers, driver } = &mut self.begun;
        #[expect(clippy::manual_map, reason = "see the top of this file")]
        let verdict = match self.rule {
            Some(rule) => Some(rule(&output)),
            None => None,
        };
        match (self.output.split)(output) {
            Ended::Value(value) => {
                answers.set_loaded(value);
                driver.end_with_values(answers);
            }
            Ended::Failure(failure) => {
                driver.end_with_failure(answers, verdict, (self.output.describe)(&failure));
                self.failure = Some(failure);
            }
            Ended::Unheld(output) => {
                driver.end_with_failure(answers, verdict, None);
                if !answers.is_complete() {
                    return Some(output);
                }
            }
        }
        None
    }

    #[inline]
    fn poll_output(&mut self, cx: &mut Context<'_>, poll_body: PollBody<'_, A, R>) -> Poll<R> {
        if let Some(unheld) = ready!(self.poll(cx, poll_body)) {
            return Poll::Ready(unheld);
        }
        if let Some(value) = self.begun.answers.take() {
            return Poll::Ready((self.output.value)(value));
        }
        match self.failure.take() {
            Some(failure) => Poll::Ready((self.output.failure)(failure)),
            None => unreachable!("a read or a put runs its body unless it has every value"),
        }
    }
}

impl<A, R, V, F, C, B> Future for Running<'_, A, R, V, F, C, B>
where
    A: AnswersTo<V>,
    C: FnOnce(A::Missing) -> B,
    B: Future<Output = R>,
{
    type Output = R;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<R> {
        let Self { start, body, call } = self.get_mut();
        call.poll_output(cx, &mut |answers, cx| {
            if let Some(start) = start.take() {
                *body = Some(Box::pin(start(answers.missing())));
            }
            match body {
                Some(body) => body.as_mut().poll(cx),
                None => Poll::Pending,
            }
        })
    }
}

// Only the body is pinned, and that is in a box.
impl<A, R, V, F, C, B> Unpin for Running<'_, A, R, V, F, C, B> {}

impl<A: Send + 'static> Begun<A> {
    /// Like [`finish`](Self::finish), and starts a reload in another task if the call is a hit that is close to its end.
    pub(crate) async fn finish_ahead<R: 'static, V: 'static, F: Send + 'static, B>(
        self,
        rule: Option<Box<ErrorRule<'static, R>>>,
        output: Output<R, V, F>,
        start: impl FnOnce(()) -> B,
    ) -> R
    where
        A: AnswersTo<V, Missing = ()>,
        B: Future<Output = R> + Send + 'static,
    {
        let mut running = self.finish(rule.as_deref(), output, start);
        let returned = (&mut running).await;
        let TypedCall {
            mut begun, output, ..
        } = running.call;
        if let (Some(start), Some(runtime)) = (running.start, begun.driver.detach()) {
            let mut body = Box::pin(start(()));
            runtime.spawn(async move {
                let (failure, rule) = (None, rule.as_deref());
                let mut call = TypedCall {
                    begun,
                    failure,
                    output,
                    rule,
                };
                poll_fn(|cx| call.poll(cx, &mut |_, cx| body.as_mut().poll(cx)).map(drop)).await;
            });
        }
        returned
    }
}

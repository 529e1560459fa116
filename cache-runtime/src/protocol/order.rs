//! Which keys of a call act first.

use super::action::Action;

/// A call makes the first of these that any of its keys needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Move {
    Settle,
    /// A failure is covered only if every key has an old value, so one without ends the call.
    Fail,
    Evict,
    ReloadAhead,
    Read,
    Check,
    Serve,
    /// For the keys before this place.
    MakeTags(usize),
    /// For the keys before this place.
    Acquire(usize),
    /// For the key at this place, once the later ones are postponed.
    Wait(usize),
    Share,
    RunBody,
    Done,
}

/// The next move of a call whose keys, in the order of their names, have these actions.
///
/// A call takes leases only before the first key that it has to wait for. So it never waits while it
/// holds a later key, and overlapping batches can't deadlock.
#[inline]
pub(crate) fn next_move(actions: impl ExactSizeIterator<Item = Action> + Clone) -> Move {
    let is_wait = |action| matches!(action, Action::Wait(..));
    let end = actions.clone().position(is_wait).unwrap_or(actions.len());
    let wanted = |(place, action)| match action {
        Action::Settle(..) => Move::Settle,
        Action::Fail => Move::Fail,
        Action::Evict => Move::Evict,
        Action::ReloadAhead => Move::ReloadAhead,
        Action::Read => Move::Read,
        Action::Check(_) => Move::Check,
        Action::Serve(_) => Move::Serve,
        Action::MakeTags if place < end => Move::MakeTags(end),
        Action::Acquire(_) if place < end => Move::Acquire(end),
        Action::MakeTags | Action::Acquire(_) | Action::Wait(..) => Move::Wait(end),
        Action::Share => Move::Share,
        Action::RunBody(_) | Action::Audit => Move::RunBody,
        Action::Done => Move::Done,
    };
    actions.enumerate().map(wanted).min().unwrap_or(Move::Done)
}

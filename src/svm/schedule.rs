//! Shares a fit's binary problems among the threads, and its time limit among the problems.
//!
//! Under a limit there are two passes. In the first, each problem gets a share of the time that
//! remains, so that every one has a model. In the second, those that were cut short go on in turn
//! with all that is left.
//!
//! With many threads, the first pass is tried in less [`Room`] before the problems that need more
//! get it.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::plan::tuning::{CROWDED_SHARE, LEAST_SECONDS, MEASURING_SECONDS, MEASURING_SHARE};
use crate::plan::{Plan, Room};
use crate::runtime::{Context, lock};
use crate::{Error, Result};

/// The time and the memory that one solve has.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    /// Its deadline is when the solve must stop improving.
    pub context: Context<'a>,
    /// The time after that for measuring the result.
    pub grace: Option<Duration>,
    pub room: Room,
}

impl<'a> Turn<'a> {
    /// The turn of a whole fit that begins now.
    pub fn of_fit(context: &Context<'a>, max_time: Option<Duration>) -> Self {
        let deadline = max_time.and_then(|time| Instant::now().checked_add(time));
        let grace = |time: Duration| {
            time.mul_f64(MEASURING_SHARE) + Duration::from_secs_f64(MEASURING_SECONDS)
        };
        Self {
            context: context.until(deadline),
            grace: deadline.and(max_time).map(grace),
            room: Room::AMPLE,
        }
    }

    /// A share of what remains of this turn.
    pub fn share(self, share: f64) -> Self {
        let Some(deadline) = self.context.deadline().filter(|_| share < 1.0) else { return self };
        let now = Instant::now();
        let time = deadline.saturating_duration_since(now).mul_f64(share);
        let end = deadline.min(now + time.max(Duration::from_secs_f64(LEAST_SECONDS)));
        let grace =
            time.mul_f64(MEASURING_SHARE) + Duration::from_secs_f64(share * MEASURING_SECONDS);
        Self { context: self.context.until(Some(end)), grace: Some(grace), ..self }
    }

    /// This turn, ending so many seconds earlier. It keeps half of its time, so that repeated warm
    /// starts under any limit make progress.
    pub fn sooner(self, seconds: f64) -> Self {
        let sooner = |end: Instant| {
            let half = end.saturating_duration_since(Instant::now()) / 2;
            end - half.min(Duration::from_secs_f64(seconds))
        };
        Self { context: self.context.until(self.context.deadline().map(sooner)), ..self }
    }

    /// The seconds that remain, with those for measuring.
    pub fn seconds_left(&self) -> Option<f64> {
        let end = self.measuring().deadline()?;
        Some(end.saturating_duration_since(Instant::now()).as_secs_f64())
    }

    /// The context for measuring a solve that has just stopped.
    pub fn measuring(&self) -> Context<'a> {
        self.context.until(self.context.deadline().zip(self.grace).map(|(end, grace)| end + grace))
    }
}

/// The problems of a fit, by number. `R` is what one needs in order to go on.
pub struct Queue<R> {
    /// Those that have not begun.
    pub fresh: Vec<u32>,
    pub unfinished: Vec<(u32, R)>,
}

/// Why a problem that was tried in less room is not finished.
enum Crowded<R> {
    Stopped(R),
    Outgrown,
}

/// Runs `solve` on every problem, and returns those that are still unfinished.
///
/// `solve` gets the turn, the problem, where it stopped before, and a workspace that lasts from
/// one problem to the next. `cost` tells the problems' relative sizes.
pub fn solve_all<R: Send, W: Default + Send>(
    whole: Turn,
    plan: &Plan,
    Queue { mut fresh, mut unfinished }: Queue<R>,
    cost: impl Fn(u32) -> f64 + Sync,
    solve: impl Fn(Turn, u32, Option<R>, &mut W) -> Result<Option<R>> + Sync,
) -> Result<Vec<(u32, R)>> {
    let (threads, mut stopped) = (whole.context.threads(), Vec::new());
    let lanes = threads.min(plan.concurrent_problems).min(fresh.len() + unfinished.len());
    if let Some((lanes, room)) = plan.crowd(threads.min(fresh.len())) {
        let turn = Turn { room, ..whole.share(CROWDED_SHARE) };
        let outcomes = begin(turn, lanes, fresh, &cost, |turn, problem, workspace| {
            match solve(turn, problem, None, workspace) {
                Err(Error::OutOfMemory(_)) => Ok(Some(Crowded::Outgrown)),
                other => Ok(other?.map(Crowded::Stopped)),
            }
        })?;
        fresh = Vec::new();
        for (problem, outcome) in outcomes {
            match outcome {
                Crowded::Stopped(rest) => stopped.push((problem, rest)),
                Crowded::Outgrown => fresh.push(problem),
            }
        }
    }
    let start = |turn: Turn, problem, workspace: &mut W| solve(turn, problem, None, workspace);
    stopped.extend(begin(whole, lanes, fresh, &cost, start)?);
    if whole.context.deadline().is_none() && unfinished.is_empty() {
        return Ok(stopped);
    }
    unfinished.extend(stopped);
    unfinished.sort_by_key(|entry| entry.0);
    in_lanes(&whole.context, lanes, unfinished.into_iter(), |(problem, rest), workspace| {
        let rest = if whole.context.is_late() {
            Some(rest)
        } else {
            solve(whole, problem, Some(rest), workspace)?
        };
        Ok(rest.map(|rest| (problem, rest)))
    })
}

/// Runs `start` on each problem with its share of the turn, and collects what that returns.
fn begin<R: Send, W: Default + Send>(
    turn: Turn,
    lanes: usize,
    mut problems: Vec<u32>,
    cost: &(impl Fn(u32) -> f64 + Sync),
    start: impl Fn(Turn, u32, &mut W) -> Result<Option<R>> + Sync,
) -> Result<Vec<(u32, R)>> {
    // The largest go first, so that no thread is left alone with one at the end.
    problems.sort_by(|&a, &b| cost(b).total_cmp(&cost(a)));
    let mut remaining: f64 = problems.iter().map(|&problem| cost(problem)).sum();
    let with_shares = problems.into_iter().map(|problem| {
        let share = lanes as f64 * cost(problem) / remaining.max(f64::MIN_POSITIVE);
        remaining -= cost(problem);
        (problem, share)
    });
    in_lanes(&turn.context, lanes, with_shares, |(problem, share), workspace| {
        Ok(start(turn.share(share), problem, workspace)?.map(|rest| (problem, rest)))
    })
}

/// Runs `task` on the items in order, so many at a time, and collects what it returns.
fn in_lanes<I, R: Send, W: Default + Send>(
    context: &Context,
    lanes: usize,
    items: impl ExactSizeIterator<Item = I> + Send,
    task: impl Fn(I, &mut W) -> Result<Option<R>> + Sync,
) -> Result<Vec<R>> {
    let (context, queue) = (context.until(None), Mutex::new(items));
    let (idle_workspaces, results) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let count = lock(&queue).len();
    context.fork(count, lanes.max(1), &|_| {
        context.check_interrupt()?;
        let (item, workspace) = (lock(&queue).next(), lock(&idle_workspaces).pop());
        let mut workspace = workspace.unwrap_or_default();
        let result = item.map_or(Ok(None), |item| task(item, &mut workspace))?;
        lock(&results).extend(result);
        lock(&idle_workspaces).push(workspace);
        Ok(())
    })?;
    Ok(std::mem::take(&mut *lock(&results)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_ends_within_its_turn_and_leaves_time_to_measure() {
        let whole = Turn::of_fit(&Context::default(), Some(Duration::from_secs(1000)));
        let (quarter, end) = (whole.share(0.25), |context: Context| context.deadline().unwrap());
        let spared = (end(whole.context) - end(quarter.context)).as_secs_f64();
        assert!((700.0..=750.0).contains(&spared));
        assert!(end(quarter.measuring()) > end(quarter.context));
        assert_eq!(Turn::of_fit(&Context::default(), None).share(0.25).context.deadline(), None);
    }
}

//! The constants that trade one kind of work for another. None affects whether a result is right.
//!
//! Where one separates two methods, it lies where they take about the same time;
//! `benches/cliffs.py` checks that. Costs are in multiply-adds of the float32 tile.

// What is kept

/// From this cost, a kernel value is read from the cache sooner than it is computed again.
pub const CACHE_COST: usize = 128;
/// The same for values that are copied in whole lines.
pub const COPY_COST: usize = 40;
/// From so many solves of one problem, they need most columns of its matrix between them.
pub const KEPT_SOLVES: usize = 5;
/// From this share of rows that float32 cannot compute, starting in float64 is cheaper.
pub const UNFIT_SHARE: f64 = 0.25;
/// Under this many rows, a panel of columns spans too many cells for any to be skipped.
pub const CELL_ROWS: usize = 10_000;
/// Past this many features, the cells' bounding boxes overlap too often to be of use.
pub const CELL_FEATURES: usize = 256;
/// The memory for one entry of a block at most: its float64 value, and its share of a factor.
pub const BLOCK_ENTRY_BYTES: usize = 12;
/// The same with Newton steps, which keep multipliers for up to this share of the largest block.
pub const NEWTON_ENTRY_BYTES: usize = 17;
pub const MULTIPLIER_SHARE: f64 = 0.45;
/// A problem is expected to need the columns of one row in so many. More lets more problems run
/// side by side, and has more of them start again for want of room.
pub const ROWS_PER_KEPT_COLUMN: usize = 6;
/// The memory that blocks may take beyond the cache's budget.
pub const BLOCK_ALLOWANCE: usize = 32 << 20;

// Blocks

/// Up to this many variables, one float64 block is faster than rounds of smaller ones.
pub const ONE_BLOCK: usize = 320;
/// The same where there are twice as many features as variables.
pub const WIDE_ONE_BLOCK: usize = 1024;
/// Up to this many rows, solving to full precision costs next to nothing.
pub const FULL_PRECISION_ROWS: usize = 256;
/// The usual block, which stays near L2.
pub const SMO_BLOCK: usize = 1024;
/// The same for gradient methods, each step of which reads the whole block.
pub const GRADIENT_BLOCK: usize = 384;
/// The largest block that fits [`BLOCK_ALLOWANCE`].
pub const MODEST_BLOCK: usize = 1536;
/// Past this, a block's steps slow down more than their number falls.
pub const LARGEST_BLOCK: usize = 4096;
/// A block may have one variable for so many active rows. It then costs less than their update.
pub const ROWS_PER_VARIABLE: usize = 16;
/// Fewer new violators than this would not repay a round's passes over the rows.
pub const FEWEST_VIOLATORS: usize = 64;
/// The cost of those passes for each active row.
pub const ROW_OVERHEAD: f64 = 600.0;
/// A block is solved to this share of the gap. Solving further is undone by the next violators.
pub const SMO_SHARE: f64 = 0.1;
pub const GRADIENT_SHARE: f64 = 0.3;
/// A block that takes so many steps for each variable is ill-conditioned, and later ones grow.
pub const HARD_STEPS: u64 = 8;
/// How many times the active-set method's cost a solver that the user named may spend first.
pub const NAMED_SOLVER_PATIENCE: f64 = 20.0;
/// The share of a violation that chance may take away. More spreads a block over the data.
pub const SELECTION_CHANCE: f64 = 0.5;
/// Blocks of neighbours begin once each free variable has moved so often, and so often again for
/// each digit that the gap has gained. A well-conditioned problem is faster than that.
pub const SCATTERED_SWEEPS: f64 = 2.0;
pub const SWEEPS_PER_DIGIT: f64 = 3.0;
/// From then on one round in so many still takes scattered violators, which even out the level.
pub const SCATTERED_EVERY: u32 = 3;

// Blocks of neighbours that are solved side by side

/// Each has so many variables, of which so many are scattered violators. Those link the blocks,
/// which each keep their own sum, but are also where they interact.
pub const SIDE_BLOCK: usize = 768;
pub const SIDE_VIOLATORS: usize = 24;
/// Each is solved to this share of the gap. Most start well under the gap, which is the worst
/// one's.
pub const SIDE_SHARE: f64 = 0.03;
/// They are so few that their interaction loses about this share of what they gain each for itself.
pub const TOLERATED_LOSS: f64 = 0.15;
/// Their number at first. Once it has fallen to one, it aims this many times higher each round.
pub const FIRST_SIDE_BLOCKS: f64 = 4.0;
pub const SIDE_RECOVERY: f64 = 1.04;

// Newton steps on blocks

/// They begin once a round's first-order steps cost this share of them, over the share of their
/// block that is free. They take far fewer rounds, and share their work among threads.
pub const NEWTON_SHARE: f64 = 0.085;
/// On a smaller block the active-set method is as fast.
pub const FEWEST_NEWTON_VARIABLES: usize = 256;
/// The variables on a bound in such a block, at most, for each free one. More make fewer rounds,
/// each of which costs the cube of the block's size.
pub const NEWTON_CANDIDATES: f64 = 0.3;
/// The usual number of such rounds, over which the cost of leaving float32 for them is spread.
pub const NEWTON_ROUNDS: usize = 4;
/// They are given up after so many failures in a row, as on an indefinite kernel or equal rows.
pub const MOST_NEWTON_FAILURES: u32 = 2;

// Starts from a smaller box

/// A cold solve starts again once a round's first-order steps cost this share of Newton steps,
pub const CONTINUATION_SHARE: f64 = 0.05;
/// unless its gap is already under this share of the first.
pub const CONTINUATION_GAP: f64 = 0.3;
/// A smaller block than this says too little about the whole problem.
pub const FEWEST_CONTINUED_VARIABLES: usize = 512;
/// The box is this many times smaller, a power of two. More makes fewer solves from worse starts.
pub const CONTINUATION_FACTOR: f64 = 16.0;

// Shrinking and precision

/// A pass to find rows to shrink pays once the updates have taken so many columns.
pub const SHRINK_COLUMNS: usize = 128;
/// The least share of the active rows that is worth the product which restores them later.
pub const SHRINK_SHARE: f64 = 0.1;
/// The share of `tol` at which rounds aim, leaving the rest for their rounding errors.
pub const AIM: f64 = 0.9;
/// The same for one block in float64, which has next to no rounding error to leave room for.
pub const ONE_BLOCK_AIM: f64 = 0.999;
/// The tile's error bounds overstate its real errors by about this factor.
pub const BOUND_EXCESS: f64 = 1000.0;
/// The factor assumed where rounds cost more than a certificate, which then should come early.
pub const HARD_BOUND_EXCESS: f64 = 100.0;
/// The factor for bounds that count only the rounding of the coefficients.
pub const TIGHT_BOUND_EXCESS: f64 = 32.0;

// Starts from a subsample

/// Under this many rows, the rounds that a subsample would spare are few anyway.
pub const SUBSAMPLE_ROWS: usize = 2500;
/// A subsample takes one row in so many.
pub const THINNING: u32 = 4;
/// It is solved to so many `tol`s, as is a problem in a smaller box. Its sampling error is larger
/// still.
pub const GUIDE_TOLS: f64 = 300.0;
/// It pays if it has fewer free support vectors than this for each bound one.
pub const FREE_ODDS: f64 = 1.1;
/// Those odds rise by about this factor with each further thinning.
pub const ODDS_GROWTH: f64 = 2.8;
/// A subsample that has been thinned more often than this is too small to rule out the larger ones.
pub const TELLING_DEPTH: i32 = 1;
/// The band's size, in units of √(free × support vectors), with at least so many counted free.
pub const BAND_WIDTH: f64 = 3.0;
pub const BAND_LEAST_FREE: usize = 16;
/// The share of the band whose variables start between their bounds.
pub const BAND_INTERIOR: f64 = 0.1;
/// The gap, in `tol`s, at which the rows outside the band are first checked, since the band
/// may be misplaced.
pub const BAND_CHECK_TOLS: f64 = 400.0;

// Linear methods

/// A start whose gap is within so many `tol`s is left to the rounds.
pub const WARM_TOLS: f64 = 100.0;
/// Coordinate descent may spend this share of Newton's estimated cost before it gives way.
pub const COORDINATE_SHARE: f64 = 0.3;
/// That share shrinks by up to this factor, as its own rate predicts a multiple of Newton's cost.
pub const COORDINATE_HASTE: f64 = 3.0;
/// It is not tried where that cost is under so many full passes, since it would not finish in
/// fewer.
pub const FEWEST_PASSES: f64 = 16.0;
/// It goes on up to this multiple while its own rate says that it will finish sooner.
pub const COORDINATE_LIMIT: f64 = 3.0;
/// Its shrunk rows are checked each time that the gap has fallen by this factor.
pub const CHECK_FALL: f64 = 0.01;
/// It shrinks a variable whose score presses it onto its bound by this share of the gap.
pub const SHRINK_MARGIN: f64 = 0.5;
/// After a pass, it visits again the rows that gained this many times the mean, and does so for at
/// most so many passes' worth of visits.
pub const REVISITED_GAIN: f64 = 1.0;
pub const MOST_REVISITS: usize = 2;
/// The weight of the equality's penalty in coordinate descent, as a share of the mean squared
/// norm. More holds the sum tighter and shortens each step.
pub const EQUALITY_PENALTY: f64 = 0.05;
/// Each coordinate moves this many times as far as its own minimum. Any factor under 2 converges.
/// This one saves a fifth of the passes on text and on embeddings.
pub const OVER_RELAXATION: f64 = 1.3;
/// The Newton steps of a usual solve, with a squared loss and with a linear one.
pub const SMOOTH_NEWTON_STEPS: f64 = 8.0;
pub const HINGE_NEWTON_STEPS: f64 = 30.0;
/// A linear loss takes one more step for so many variables that end free.
pub const FOUND_IN_A_STEP: f64 = 3.0;
/// Before any pass has counted them, one variable in so many is taken to be free under that loss.
pub const HINGE_ROWS_PER_FREE: usize = 16;
/// The free variables in a typical one of its Newton steps, at most, for each weight.
pub const STAGE_FREE_PER_WEIGHT: usize = 3;
/// The interior-point steps of a usual solve.
pub const INTERIOR_STEPS: f64 = 20.0;
/// The gain from threads that is assumed for them, at least and at most, whatever the machine has.
pub const NEWTON_SHARING: [f64; 2] = [2.0, 32.0];
/// The most that several problems share. Their coordinate descents already keep some threads busy,
/// at about half of Newton's work.
pub const THREADS_FOR_SEVERAL: f64 = 8.0;
/// A thread counts toward that gain if it has so many values of the data.
pub const FEWEST_SHARED_VALUES: usize = 2_000_000;
/// The conjugate-gradient steps assumed for each of them where nothing is factored.
pub const SMOOTH_CONJUGATE_STEPS: f64 = 40.0;
pub const HINGE_CONJUGATE_STEPS: f64 = 100.0;
/// The smoothing is centred on zero until its width is this share of the scores. A centre that
/// follows β from the start keeps many rows free that will end on a bound.
pub const CENTRED_WIDTH: f64 = 1e-2;
/// The factor by which each stage narrows the smoothing. More makes fewer stages of more steps.
pub const NARROWING: f64 = 8.0;
/// An L1 step's quadratic model is solved to this share of its gap.
pub const LASSO_SHARE: f64 = 0.01;

// Time limits

/// The share of a time limit, and the seconds beside it, for measuring an early stop.
pub const MEASURING_SHARE: f64 = 0.1;
pub const MEASURING_SECONDS: f64 = 0.04;
/// No problem gets fewer seconds than this while time remains, since stopping has its own cost.
pub const LEAST_SECONDS: f64 = 2e-4;
/// The share of the time for problems that run side by side in less room than they may need.
pub const CROWDED_SHARE: f64 = 0.5;
/// The share of a problem's time that may go to models of samples, which stand in if it stops
/// early.
pub const FALLBACK_SHARE: f64 = 0.25;
/// The samples have at least so many rows. Larger ones take at most one row in so many.
pub const FEWEST_FALLBACK_ROWS: usize = 48;
pub const FALLBACK_THINNING: usize = 16;
/// They are solved to this `tol`, or given up after so many steps for each row.
pub const FALLBACK_TOL: f64 = 0.05;
pub const FALLBACK_STEPS: u64 = 100;
/// The rows on which the models of an early stop are compared, at least and at most.
pub const FEWEST_JUDGED_ROWS: usize = 96;
pub const MOST_JUDGED_ROWS: usize = 4096;
/// The seconds that a slow core takes to begin a solve and to end it, for each variable. No
/// deadline can cut these short.
pub const OPENING_SECONDS: f64 = 1.5e-7;
pub const CLOSING_SECONDS: f64 = 2e-7;
/// The same for entering the constant machine of a pair that the deadline has passed over.
pub const PAIR_SECONDS: f64 = 1.5e-6;
/// A problem too large to begin and end in its time is replaced by a sample, of which those two
/// take this share of the time.
pub const SAMPLE_HANDLING_SHARE: f64 = 0.25;
/// Multiply-adds in a second on a slow core, from which that number of rows is chosen.
pub const SLOW_RATE: f64 = 1e10;

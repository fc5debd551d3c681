//! The work that a fit has counted. It shows which path ran.

use std::fmt;
use std::ops::AddAssign;

/// Declares [`Work`], with the words that report each count.
macro_rules! counts {
    ($($name:ident: $words:literal,)+) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
        pub struct Work {
            $(pub $name: u64,)+
        }

        impl AddAssign for Work {
            fn add_assign(&mut self, other: Self) {
                $(self.$name += other.$name;)+
            }
        }

        impl fmt::Display for Work {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                let counts = [$(($words, self.$name),)+].into_iter().filter(|count| count.1 > 0);
                let counts: Vec<_> = counts.map(|(words, count)| format!("{words} {count}")).collect();
                write!(out, "work: {}", counts.join(", "))
            }
        }
    };
}

counts! {
    solves: "solves",
    problems_with_cells: "problems with distant cells",
    subsample_starts: "subsample starts",
    continuations: "starts from a smaller C",
    coordinate_passes: "coordinate passes",
    interior_steps: "interior-point steps",
    newton_steps: "Newton steps",
    conjugate_steps: "conjugate-gradient steps",
    factorisations: "factorisations",
    rounds: "rounds",
    neighbourhoods: "neighbourhood rounds",
    side_blocks: "blocks solved beside another",
    smo_steps: "SMO steps",
    gradient_steps: "projected-gradient steps",
    active_set_steps: "active-set steps",
    block_entries: "block entries",
    single_entries: "float32 entries",
    double_entries: "float64 entries",
    exact_entries: "exact entries",
    cached_entries: "cached entries",
    shrunk_rows: "shrunk rows",
    certificates: "certificates",
    failed_audits: "failed audits",
}

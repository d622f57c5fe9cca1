//! Shares the memory for reading ahead among the merges of an engine.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// What all merges together may read ahead.
const BUDGET_BYTES: usize = 192 << 20;
/// One merge leaves this much to those that begin after it.
const MOST_ALLOWANCE_BYTES: usize = BUDGET_BYTES / 2;
/// With less than this, a merge would spend its time decoding chunks again.
const LEAST_ALLOWANCE_BYTES: usize = 512 << 10;

/// The sums over all allowances.
#[derive(Default)]
pub struct Budget {
    wanted_bytes: AtomicUsize,
    reserved_bytes: AtomicUsize,
}

/// One merge's share of the budget.
pub struct Allowance {
    budget: Arc<Budget>,
    wanted_bytes: usize,
    reserved_bytes: usize,
}

impl Allowance {
    pub fn none(budget: Arc<Budget>) -> Allowance {
        Allowance { budget, wanted_bytes: 0, reserved_bytes: 0 }
    }

    /// Gives how much the merge may hold from now on. If the merges want more than the budget, each gets
    /// the same part of what it wants, as soon as the others have asked again and so made room.
    pub fn ask_for(&mut self, wanted: usize) -> usize {
        let wanted = wanted.min(MOST_ALLOWANCE_BYTES);
        let all_wanted = replace_part(&self.budget.wanted_bytes, &mut self.wanted_bytes, wanted);
        let fair = wanted / all_wanted.div_ceil(BUDGET_BYTES).max(1);
        let reserved = &self.budget.reserved_bytes;
        let others = reserved.load(Ordering::Relaxed).saturating_sub(self.reserved_bytes);
        let allowance = fair.min(BUDGET_BYTES.saturating_sub(others)).max(LEAST_ALLOWANCE_BYTES);
        replace_part(reserved, &mut self.reserved_bytes, allowance);
        allowance
    }

    /// Keeps only what an idle merge still holds.
    pub fn shrink_to(&mut self, held_bytes: usize) {
        replace_part(&self.budget.wanted_bytes, &mut self.wanted_bytes, 0);
        replace_part(&self.budget.reserved_bytes, &mut self.reserved_bytes, held_bytes);
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

/// Changes one part of a sum, and gives the new sum.
fn replace_part(sum: &AtomicUsize, part: &mut usize, new: usize) -> usize {
    let change = new.wrapping_sub(std::mem::replace(part, new));
    sum.fetch_add(change, Ordering::Relaxed).wrapping_add(change)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_merges_come_to_equal_shares_and_never_pass_the_budget_on_the_way() {
        let budget = Arc::<Budget>::default();
        let mut merges: Vec<_> = (0..20).map(|_| Allowance::none(budget.clone())).collect();
        let mut round = || Vec::from_iter(merges.iter_mut().map(|it| it.ask_for(usize::MAX)));
        assert!(round().iter().sum::<usize>() <= BUDGET_BYTES + 20 * LEAST_ALLOWANCE_BYTES);
        round();
        assert_eq!(round(), [BUDGET_BYTES / 20; 20]);

        merges.truncate(2);
        merges[1].shrink_to(0);
        assert_eq!(merges[0].ask_for(usize::MAX), MOST_ALLOWANCE_BYTES);
    }
}

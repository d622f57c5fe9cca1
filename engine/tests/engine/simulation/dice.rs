//! The one source of choices.

use parking_lot::Mutex;

pub struct Dice(Mutex<(std::vec::IntoIter<u8>, fastrand::Rng)>);

impl Dice {
    /// The first choices come from `script`, so that a fuzzer can steer them.
    pub fn new(seed: u64, script: &[u8]) -> Dice {
        Dice(Mutex::new((Vec::from(script).into_iter(), fastrand::Rng::with_seed(seed))))
    }

    pub fn below(&self, bound: usize) -> usize {
        let (script, random) = &mut *self.0.lock();
        script.next().map_or_else(|| random.usize(..bound), |byte| usize::from(byte) % bound)
    }

    pub fn one_in(&self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

//! `deadlock`

use super::{Note, Violation, Waiter};
use syncwise_ir::Rule;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Deadlock {
    pub waiters: Vec<Waiter>,
    /// If the first of them waits for registers, how many it wants, and how many it could have.
    pub registers: Option<(u32, u32)>,
}

impl Violation for Deadlock {
    fn rule(&self) -> Rule {
        Rule::Deadlock
    }

    fn message(&self) -> String {
        match self.registers {
            Some((wanted, available)) => format!(
                "nothing can go on: this warp waits for {wanted} registers, but can only have {available}"
            ),
            None => "nothing can go on: every thread waits for another".into(),
        }
    }

    fn notes(&self) -> Vec<Note> {
        Waiter::notes(&self.waiters)
    }

    fn help(&self) -> &'static str {
        let mut phases = self
            .waiters
            .iter()
            .filter_map(|waiter| waiter.awaits.as_ref());
        match self.registers {
            Some(_) => {
                "ask for no more registers than the other warpgroups give back with `setmaxnreg.dec`"
            }
            None if phases.clone().any(|phase| phase.pending == 0) => {
                "give `expect_tx` the bytes that the phase's copies bring"
            }
            None if phases.next().is_some() => {
                "check each mbarrier's count against the threads that arrive, and the parity that each wait asks for"
            }
            None => "send each signal before its sender waits for the threads that need it",
        }
    }
}

pub(super) const PAGE: &str = r#"
Nothing can go on, spin loops included, and no other rule names the cause.

A spin hangs if all that can decide its end comes back to the same state, whatever else it counts or writes. One that
reads the clock hangs if hours would not end it. So does a `setmaxnreg.inc` that asks for more registers than the
block's other warps give back.

The finding lists every place where threads wait. A spin on memory that nothing in the launch writes is not reported,
since the host or another kernel may write it. Such a kernel is `unproven`.

Faulty: the thread that would raise the flag waits at the barrier for those that wait for the flag.

```cuda
__global__ void signal(int* out) {
  __shared__ volatile int ready;
  if (threadIdx.x == 0) ready = 0;
  __syncthreads();
  if (threadIdx.x >= 32) while (ready == 0) {}
  __syncthreads();
  if (threadIdx.x == 0) ready = 1;
}
```

Correct:

```cuda
__global__ void signal(int* out) {
  __shared__ volatile int ready;
  if (threadIdx.x == 0) ready = 0;
  __syncthreads();
  if (threadIdx.x == 0) ready = 1;
  if (threadIdx.x >= 32) while (ready == 0) {}
}
```
"#;

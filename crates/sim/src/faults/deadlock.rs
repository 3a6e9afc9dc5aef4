//! `deadlock`

use super::{Note, Violation, Waiter};
use syncwise_ir::Rule;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Deadlock {
    pub waiters: Vec<Waiter>,
}

impl Violation for Deadlock {
    fn rule(&self) -> Rule {
        Rule::Deadlock
    }

    fn message(&self) -> String {
        "nothing can go on: every thread waits for another".into()
    }

    fn notes(&self) -> Vec<Note> {
        Waiter::notes(&self.waiters)
    }

    fn help(&self) -> &'static str {
        "send each signal before its sender waits for the threads that need it"
    }
}

pub(super) const PAGE: &str = r#"
Nothing can go on, spin loops included, and no other rule names the cause.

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

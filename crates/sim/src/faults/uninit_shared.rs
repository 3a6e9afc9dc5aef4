//! `uninit-shared`

use super::{Note, UndefinedUse, Violation};
use syncwise_ir::Rule;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UninitShared(pub UndefinedUse);

impl Violation for UninitShared {
    fn rule(&self) -> Rule {
        Rule::UninitShared
    }

    fn message(&self) -> String {
        "a value from shared memory that nobody wrote is used".into()
    }

    fn notes(&self) -> Vec<Note> {
        self.0
            .notes("this reads a place that no thread has written")
    }

    fn consequence(&self) -> &'static str {
        "the GPU finishes, with whatever an earlier block left there"
    }

    fn help(&self) -> &'static str {
        "write a neutral value to every slot that is read, or do not read the unwritten ones"
    }
}

pub(super) const PAGE: &str = r#"
A value from shared memory that nobody wrote is used.

"Used" means that it reaches global memory, an address, a branch or a barrier. Reading and discarding is fine. Shared
memory holds what an earlier block left there, which is often zero in a small test. The finding points at the read.

Bits are followed one by one, so bit fields work. Copying a struct to global memory does not use its padding. PTX does
not say which bytes those are, so an unwritten field that lies where padding could is missed.

Faulty:

```cuda
__global__ void mirror(int* out) {
  __shared__ int cell[64];
  int t = threadIdx.x;
  if (t < 48) cell[t] = t;
  __syncthreads();
  out[t] = cell[63 - t];
}
```

Correct:

```cuda
__global__ void mirror(int* out) {
  __shared__ int cell[64];
  int t = threadIdx.x;
  cell[t] = t < 48 ? t : 0;
  __syncthreads();
  out[t] = cell[63 - t];
}
```
"#;

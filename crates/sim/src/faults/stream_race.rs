//! `stream-race`, which lies between launches. The runtime finds it, so only its page is here.

pub(super) const PAGE: &str = r#"
Two launches, copies or frees, or one of them and the host, use the same memory, one writes, and nothing orders them.

Only `exec` reports it. Work is ordered by its stream, by events, by a graph's edges, and by the host's waits. The default
stream waits for other streams unless they are non-blocking. A dependent launch comes after the kernel ahead of it only
once it has called `cudaGridDependencySynchronize`.

Faulty:

```cuda
__global__ void fill(int* out) { out[threadIdx.x] = 1; }

int main() {
  int *data, host[32];
  cudaStream_t side;
  cudaMalloc(&data, sizeof host);
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  fill<<<1, 32, 0, side>>>(data);
  cudaMemcpy(host, data, sizeof host, cudaMemcpyDeviceToHost);
}
```

Correct:

```cuda
__global__ void fill(int* out) { out[threadIdx.x] = 1; }

int main() {
  int *data, host[32];
  cudaStream_t side;
  cudaMalloc(&data, sizeof host);
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  fill<<<1, 32, 0, side>>>(data);
  cudaStreamSynchronize(side);
  cudaMemcpy(host, data, sizeof host, cudaMemcpyDeviceToHost);
}
```
"#;

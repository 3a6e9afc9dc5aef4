// Many small launches, with no wait until the last.
#include <cstdlib>

__global__ void bump(int* cells) { cells[threadIdx.x] += 1; }

int main(int, char** words) {
  int launches = atoi(words[1]), *cells, last;
  cudaMalloc(&cells, 32 * sizeof(int));
  cudaMemset(cells, 0, 32 * sizeof(int));
  for (int i = 0; i < launches; i++) bump<<<1, 32>>>(cells);
  cudaMemcpy(&last, cells + 31, sizeof last, cudaMemcpyDeviceToHost);
  return last != launches;
}

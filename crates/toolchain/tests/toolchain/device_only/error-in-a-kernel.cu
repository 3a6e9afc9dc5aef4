// error: "BLOCK_SIZE" is undefined
// error: `-- -DBLOCK_SIZE=256`
const int THREADS = BLOCK_SIZE;
__global__ void k(int* out) { out[THREADS] = 1; }

// launch: grid=1,1,1 block=1,1,1 args=buf
// expect: clean
// PTX's constant expressions as operands.
extern "C" __global__ void k(int* out) {
  asm volatile("mov.u32 %0, (3);" : "=r"(out[0]));
  asm volatile("mov.u32 %0, -8 / 2U >> 60;" : "=r"(out[1]));
  asm volatile("mov.u32 %0, -7 %% 4;" : "=r"(out[2]));
  asm volatile("add.u32 %0, (WARP_SZ > 16 ? 5 : 6), -WARP_SZ;" : "=r"(out[3]));
  asm volatile("mov.u32 %0, (.s64)~0 >> 40;" : "=r"(out[4]));
  asm volatile("mov.f32 %0, 1.0 / 4.0 + (2.5);" : "=f"(*(float*)(out + 5)));
}

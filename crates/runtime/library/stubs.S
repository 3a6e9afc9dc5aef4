// Each exported function puts its number in r11 and comes to `enter`, which gathers its arguments.
#include "protocol.h"

  .text
enter:
  .cfi_startproc
  sub $56, %rsp
  .cfi_adjust_cfa_offset 56
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  mov %rdx, 16(%rsp)
  mov %rcx, 24(%rsp)
  mov %r8, 32(%rsp)
  mov %r9, 40(%rsp)
  mov %r11, %rdi
  mov %rsp, %rsi
  lea 56(%rsp), %rdx
  call forward
  add $56, %rsp
  .cfi_adjust_cfa_offset -56
  ret
  .cfi_endproc

  .p2align 4
  .globl first_stub
  .hidden first_stub
first_stub:
#include "stubs.inc"

  .section .note.GNU-stack, "", @progbits

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for module in syncwise_toolchain::embedded_ptx(bytes).unwrap_or_default() {
        let _ = module.unpack(&bytes[module.stored.clone()]);
    }
});

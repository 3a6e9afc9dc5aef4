#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = syncwise_ptx::parse(&String::from_utf8_lossy(bytes));
});

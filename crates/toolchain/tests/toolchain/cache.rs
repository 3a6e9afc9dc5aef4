//! The cache never answers for a compilation that would now go differently.

use crate::Folder;
use syncwise_toolchain::Cache;

const KERNEL: &str = "extern \"C\" __global__ void NAME() {}\n";

/// Compiles, writes a header that names the kernel `later`, and compiles again.
fn notices(folder: &Folder, flags: &str, header: &str) -> bool {
    let (cache, flags) = (Cache::open().unwrap(), folder.flags(flags));
    let is_later = || {
        folder
            .compile(&flags, &cache)
            .unwrap()
            .0
            .contains(".entry later")
    };
    assert!(!is_later());
    folder.write(header, "#define NAME later");
    is_later()
}

#[test]
fn a_header_that_appears_earlier_on_the_include_path() {
    for (directive, header) in [
        ("<lib/name.h>", "first/lib/name.h"),
        ("\"lib/name.h\"", "lib/name.h"),
        ("HEADER", "lib/name.h"),
    ] {
        let folder = Folder::new();
        folder
            .write(
                "k.cu",
                format!("#define HEADER \"lib/name.h\"\n#include {directive}\n{KERNEL}"),
            )
            .write("second/lib/name.h", "#define NAME earlier");
        assert!(notices(&folder, "-Ifirst -Isecond", header), "{directive}");
    }
}

#[test]
fn a_header_that_was_only_asked_about_or_missed() {
    for source in [
        "#if __has_include(<name.h>)\n#include <name.h>\n#endif",
        "#include <name.h>",
    ] {
        let folder = Folder::new();
        folder.write("k.cu", format!("{source}\n{KERNEL}"));
        assert!(notices(&folder, "-Iinclude", "include/name.h"), "{source}");
    }
}

//! Compiles the one part that Rust cannot express.

fn main() {
    println!("cargo::rerun-if-changed=src/jump.c");
    // DuckDB's exceptions pass through its frame.
    cc::Build::new().file("src/jump.c").flag("-fexceptions").compile("lasthop_jump");
}

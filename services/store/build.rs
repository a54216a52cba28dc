//! Stops the build early, with advice, when DuckDB's library has not been fetched.

use std::env;
use std::path::Path;

fn main() {
    println!("cargo::rerun-if-env-changed=DUCKDB_LIB_DIR");
    if env::var_os("CARGO_FEATURE_BUNDLED").is_some() {
        return;
    }
    let dir = env::var("DUCKDB_LIB_DIR").unwrap_or_default();
    let has = |name: &str| Path::new(&dir).join(name).is_file();
    if !has("libduckdb.so") && !has("libduckdb.dylib") {
        println!(
            "cargo::error=DuckDB's library is missing. In a checkout, run scripts/setup. For \
             cargo install, run `scripts/fetch-duckdb DIR` and set DUCKDB_LIB_DIR=DIR."
        );
    }
}
